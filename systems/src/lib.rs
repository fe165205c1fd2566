//! The passes and analyses of mirecs.
//!
//! Each is a library call on one function, whose receiver holds scratch memory to reuse,
//! and a bevy system that makes that call for every function entity without a [`Failure`].

pub mod allocate;
pub mod cfg;
pub mod check;
pub mod dominators;
pub mod encode;
pub mod expand;
pub mod explain;
mod failure;
pub mod frame;
pub mod generate;
pub mod live_debug_values;
pub mod object;
mod second_return;
pub mod sink;
mod spares;
mod stage;
pub mod uses;
pub mod verify;
mod window;

pub use failure::{Diagnostic, Failure};
pub use spares::{Recyclable, Spares};
