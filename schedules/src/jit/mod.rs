//! Compiling a [`Program`] into this process, where gdb and unwinders see it.
//!
//! ```
//! # #[cfg(target_arch = "x86_64")] {
//! use mirecs::builder::{Program, implicit};
//! use mirecs::{engine::target::Triple, jit::Jit};
//!
//! let mut program = Program::new(Triple::HOST);
//! let mut f = program.function("add");
//! f.inst("MOV64rr", ("$rax", "$rdi"));
//! f.inst("ADD64rr", ("$rax", "$rax", "$rsi"));
//! f.inst("RET64", implicit("$rax"));
//! f.finish()?;
//!
//! let loaded = Jit::new().load(&program)?;
//! let add = loaded.function::<fn(i64, i64) -> i64>("add")?;
//! // SAFETY: the function has this signature, and touches no memory.
//! assert_eq!(unsafe { add.call(2, 3) }, 5);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod entry;
mod jitdump;
mod link;
mod loaded;
mod process;

use std::io;
use std::num::NonZeroUsize;

use bevy_ecs::prelude::*;
use memmap2::MmapOptions;
use mirecs_engine::builder::{FunctionId, Program};
use mirecs_engine::ir::Function;
use mirecs_engine::target::Triple;
use mirecs_systems::allocate::AllocateOptions;
use mirecs_systems::encode::Code;
use mirecs_systems::object::{Description, ImageWriter, ObjectError};
use rustc_hash::FxHashMap;

pub use entry::Entry;
pub use jitdump::JitDump;
pub use loaded::{FunctionError, Loaded};
pub use mirecs_systems::allocate::Algorithm;

use crate::{Built, CompileError, Emit, Pass, Pipeline, Report, Workers};
use link::{Linker, Piece, Referent};

/// Why none of a program could be loaded. A fault of one function is a [`FunctionError`].
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The program is for another machine.
    #[error("the program is for {0}, but this process runs on {host}", host = Triple::HOST)]
    WrongTarget(Triple),
    /// The system gave no memory, or did not make it executable.
    #[error("cannot map the code: {0}")]
    Memory(io::Error),
    /// The debugger's image cannot be made.
    #[error(transparent)]
    Image(#[from] ObjectError),
    /// The [`JitDump`] cannot be written.
    #[error("cannot write the jitdump: {0}")]
    JitDump(io::Error),
}

/// Compiles and loads programs. It keeps its memory from one to the next, so reuse it.
pub struct Jit {
    workers: Workers,
    symbols: FxHashMap<Box<str>, u64>,
    linker: Linker,
    image: ImageWriter,
    jitdump: Option<JitDump>,
}

impl Default for Jit {
    fn default() -> Self {
        Self::new()
    }
}

impl Jit {
    /// A JIT that runs [`Self::pipeline`] on the calling thread.
    pub fn new() -> Self {
        Self {
            workers: Workers::new(Self::pipeline()),
            symbols: FxHashMap::default(),
            linker: Linker::new(Triple::HOST.arch),
            image: ImageWriter::new(Triple::HOST.arch),
            jitdump: None,
        }
    }

    /// Every pass from the builder's functions to machine code.
    pub fn pipeline() -> Pipeline {
        Pipeline::new(Pass::from_ssa(Triple::HOST.arch)).with_emit(Emit::Code)
    }

    /// Runs another pipeline, such as [`Self::pipeline`] with the host's own systems. It is made to emit code.
    pub fn with_pipeline(self, pipeline: Pipeline) -> Self {
        Self { workers: self.workers.with_pipeline(pipeline.with_emit(Emit::Code)), ..self }
    }

    /// Chooses how the current pipeline allocates registers.
    pub fn with_algorithm(self, algorithm: Algorithm) -> Self {
        let options = AllocateOptions { algorithm, ..AllocateOptions::default() };
        let pipeline = self.workers.pipeline().clone().with_resource(options);
        self.with_pipeline(pipeline)
    }

    /// Sets the most threads to use, the calling one included. The code does not depend on it.
    pub fn with_threads(self, threads: NonZeroUsize) -> Self {
        Self { workers: self.workers.with_threads(threads), ..self }
    }

    /// Tells perf of each function that is loaded.
    pub fn with_jitdump(self, jitdump: JitDump) -> Self {
        Self { jitdump: Some(jitdump), ..self }
    }

    /// Makes `@name` mean `address` in the programs loaded from now on, unless they have a function of that name.
    pub fn define(&mut self, name: &str, address: *const ()) {
        self.symbols.insert(name.into(), address.expose_provenance() as u64);
    }

    /// Compiles a program, links it, and registers it with gdb and the unwinder.
    ///
    /// A function that fails takes only those that refer to it with it. [`Loaded`] has their errors.
    pub fn load<'a>(&mut self, program: impl Into<Built<'a>>) -> Result<Loaded, LoadError> {
        let built = program.into();
        let program = built.program;
        if program.triple() != Triple::HOST {
            return Err(LoadError::WrongTarget(program.triple()));
        }
        self.compile(&built);
        // Every page is about to be written, and one call is quicker than a fault for each.
        let mapped = MmapOptions::new().len(self.linker.len().max(1)).populate().map_anon();
        // Even without memory, so that the writer is left empty.
        let address = mapped.as_ref().map_or(0, |memory| memory.as_ptr().addr() as u64);
        let image = self.image.finish(address, program.metadata());
        let mut memory = mapped.map_err(LoadError::Memory)?;
        let functions = self.linker.link(program, &mut memory, address);
        let memory = process::make_executable(memory).map_err(LoadError::Memory)?;
        let loaded = Loaded::new(program, functions, memory, image?);
        if let Some(jitdump) = &self.jitdump {
            jitdump.record(&loaded).map_err(LoadError::JitDump)?;
        }
        Ok(loaded)
    }

    /// Fills the linker and the image.
    fn compile(&mut self, built: &Built) {
        let Self { workers, symbols, linker, image, .. } = self;
        let program = built.program;
        let resolve = |name: &str| resolve(program, symbols, name);
        let finish = |_, (): &mut (), entity: EntityRef, out: &mut Compiled| {
            out.error = out.fill(entity, resolve).err();
        };
        linker.clear();
        built.run(workers, finish, |id: FunctionId, result| {
            let compiled = result.and_then(|out| out.error.take().map_or(Ok(&*out), Err));
            match compiled {
                Ok(Compiled { piece, description, .. }) => {
                    if let Some(offset) = linker.add(program.name(id), piece) {
                        image.add(program.name(id), offset, description);
                    }
                }
                Err(error) => linker.add_failure(error),
            }
        });
    }
}

fn resolve(program: &Program, symbols: &FxHashMap<Box<str>, u64>, name: &str) -> Option<Referent> {
    let in_host = || symbols.get(name).copied().map(Referent::Host);
    program.find(name).map(Referent::Function).or_else(in_host)
}

/// What a worker makes of one function.
#[derive(Default)]
struct Compiled {
    piece: Piece,
    description: Description,
    error: Option<CompileError>,
}

impl Compiled {
    fn fill(
        &mut self,
        entity: EntityRef,
        resolve: impl Fn(&str) -> Option<Referent>,
    ) -> Result<(), CompileError> {
        let (function, code, description) = entity.components::<(&Function, &Code, &Description)>();
        self.description.clone_from(description);
        self.piece
            .fill(code, resolve)
            .map_err(|diagnostic| Report::new(function, diagnostic, None).into())
    }
}
