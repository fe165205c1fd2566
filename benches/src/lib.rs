//! Benchmarks, the corpus builder and comparisons with LLVM.
