//! What is particular to AArch64.

pub mod immediates;

crate::registers!(AARCH64: pub X19, FP, LR, SP, WSP, XZR, WZR, NZCV);
