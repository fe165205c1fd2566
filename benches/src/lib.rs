//! Benchmarks, the corpus builder and comparisons with LLVM.

pub mod compare;
pub mod corpus;
pub mod performance;
pub mod report;
