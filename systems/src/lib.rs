//! The passes and analyses of mirecs.
