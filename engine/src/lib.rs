//! Machine IR tables, targets, debug metadata and MIR text for mirecs.

pub mod builder;
pub mod debug;
pub mod ir;
pub mod mir;
pub mod table;
pub mod target;
