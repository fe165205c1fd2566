//! A data-oriented machine-IR compiler core that reads and writes LLVM's MIR.
//!
//! A [`Pipeline`] says which passes run. [`Workers`] run it on a [`Batch`] of functions, and
//! [`text`] is the batch that comes from a MIR file.
//!
//! ```
//! use mirecs::engine::{mir::Module, target::Triple};
//! use mirecs::{Pass, Pipeline, Workers, text::Text};
//!
//! let input = "---\nname: f\nbody: |\n  bb.0:\n    RET64\n...\n";
//! let module = Module::read("f.mir", input.as_bytes(), Some(Triple::X86_64_LINUX))?;
//! let mut workers = Workers::new(Pipeline::new(Pass::standard(module.triple().arch)));
//! let mut output = Vec::new();
//! Text::new(&module).compile(&mut workers, &mut output)?;
//! assert!(String::from_utf8(output)?.contains("RET64"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod built;
#[cfg(all(feature = "jit", target_os = "linux", target_env = "gnu"))]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub mod jit;
mod passes;
mod pipeline;
mod ranges;
mod report;
pub mod text;
mod timings;
mod workers;

pub use batch::{Batch, Fault};
pub use bevy_ecs as ecs;
pub use built::{Built, CompileError, ProgramError};
pub use mirecs_engine as engine;
pub use mirecs_engine::builder;
pub use mirecs_systems as systems;
pub use passes::{Pass, UnknownPass};
pub use pipeline::{Emit, Pipeline, Stage};
pub use ranges::write_ranges;
pub use report::Report;
pub use timings::{Cost, Heap, HeapGauge, Mark, Timings};
pub use workers::Workers;
