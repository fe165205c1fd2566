//! The checker, the generator, and our LiveDebugValues under both.

mod cases;
mod command_line;
mod generator;
mod mutations;
mod property;
mod rules;
