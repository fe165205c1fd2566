//! Machine code from allocated, expanded MIR.

mod code;
mod relocation;

pub use code::{Code, Label};
pub use relocation::{Destination, PatchError, Relocation, RelocationKind, Route};
