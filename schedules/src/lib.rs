//! A data-oriented machine-IR compiler core that reads and writes LLVM's MIR.
