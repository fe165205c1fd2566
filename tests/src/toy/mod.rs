//! The language of the `batch_jit` example, with random programs and an interpreter to judge its JIT by.

pub mod generator;
pub mod interpreter;
#[path = "../../../schedules/examples/batch_jit/toy/mod.rs"]
mod language;
pub mod running;
pub mod stepping;

pub use language::*;

/// The program that the example comes with.
pub const DEMO: &str = include_str!("../../../schedules/examples/batch_jit/demo.toy");

/// The source of the random program of this seed.
pub fn random_source(seed: u64) -> String {
    generator::generate(seed, generator::Shape::varied(seed))
}
