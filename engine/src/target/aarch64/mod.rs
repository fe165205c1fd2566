//! What is particular to AArch64.

pub mod encoding;
mod form;
pub mod immediates;

pub(super) mod shapes;

crate::registers!(AARCH64: pub X19, FP, LR, SP, WSP, XZR, WZR, NZCV);
