//! Machine IR tables, targets, debug metadata and MIR text for mirecs.

pub mod target;
