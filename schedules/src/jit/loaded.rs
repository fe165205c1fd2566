//! A batch in executable memory.

use std::fmt;

use memmap2::Mmap;
use mirecs_engine::builder::{FunctionId, FunctionNames, Program};
use mirecs_engine::table::Id;
use mirecs_systems::object::Image;

use super::Entry;
use super::link::Placed;
use super::process::Registration;
use crate::CompileError;

/// Why a batch has no entry for a function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FunctionError {
    /// The program had no such function.
    #[error("there is no function {0}")]
    Unknown(String),
    /// It could not be compiled or linked.
    #[error(transparent)]
    Failed(CompileError),
}

/// A program that can be run, on any thread. Dropping it unregisters and frees the code.
pub struct Loaded {
    names: FunctionNames,
    functions: Vec<Placed>,
    // In this order, so that nothing is told of code that is no longer there.
    registration: Registration,
    memory: Mmap,
}

impl Loaded {
    pub(super) fn new(
        program: &Program,
        functions: Vec<Placed>,
        memory: Mmap,
        image: Image,
    ) -> Self {
        let names = program.names().clone();
        Self { names, functions, registration: Registration::new(image), memory }
    }

    /// The function of this name, to be called as an `F`, such as `fn(i64, f64) -> i64`.
    pub fn function<F>(&self, name: &str) -> Result<Entry<'_, F>, FunctionError> {
        let found = self.names.find(name);
        let id = found.ok_or_else(|| FunctionError::Unknown(format!("named '{name}'")))?;
        self.function_by_id(id)
    }

    /// [`Self::function`], by the id that the builder returned.
    pub fn function_by_id<F>(&self, id: FunctionId) -> Result<Entry<'_, F>, FunctionError> {
        match self.functions.get(id.index()) {
            Some(Ok(code)) => Ok(Entry::new(&self.memory[code.start as usize..code.end as usize])),
            Some(Err(error)) => Err(FunctionError::Failed(error.clone())),
            None => Err(FunctionError::Unknown(format!("number {}", id.0))),
        }
    }

    /// The functions that cannot be run, and why.
    pub fn errors(&self) -> impl Iterator<Item = (FunctionId, &CompileError)> {
        let functions = (0..).map(FunctionId).zip(&self.functions);
        functions.filter_map(|(id, placed)| Some((id, placed.as_ref().err()?)))
    }

    /// The ELF file that gdb reads: symbols, DWARF and unwind tables, without the code.
    pub fn debug_image(&self) -> &[u8] {
        self.registration.image()
    }

    /// The name and code of each function that can be run.
    pub(super) fn code(&self) -> impl Iterator<Item = (&str, &[u8])> {
        (0..).map(FunctionId).zip(&self.functions).filter_map(|(id, placed)| {
            let code = placed.as_ref().ok()?;
            Some((self.names.name(id), &self.memory[code.start as usize..code.end as usize]))
        })
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Loaded");
        fields.field("functions", &self.functions.len()).field("memory", &self.memory).finish()
    }
}
