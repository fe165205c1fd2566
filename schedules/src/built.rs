//! The batch that is a [`Program`] from the builder.

use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;

use bevy_ecs::prelude::*;
use mirecs_engine::builder::{FunctionId, Loader, Program};
use mirecs_engine::ir::Function;
use mirecs_engine::table::Id;
use mirecs_systems::encode::Code;
use mirecs_systems::object::{Description, Linkage, ObjectError, ObjectWriter};

use crate::{Batch, Emit, Fault, Report, Workers};

/// Why one function of a program has no result.
#[derive(Clone, PartialEq, Eq)]
pub struct CompileError {
    /// All that is wrong with it.
    pub reports: Vec<Report>,
}

impl CompileError {
    fn new(name: &str, fault: Fault<Infallible>) -> Self {
        match fault {
            Fault::Rejected(function, failure) => {
                let report = |diagnostic| Report::new(&function, diagnostic, None);
                Self { reports: failure.0.into_iter().map(report).collect() }
            }
            Fault::Panic(message) => Report::of_panic(name, &message).into(),
        }
    }
}

impl From<Report> for CompileError {
    fn from(report: Report) -> Self {
        Self { reports: vec![report] }
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reports: Vec<_> = self.reports.iter().map(Report::to_string).collect();
        formatter.write_str(&reports.join("\n\n"))
    }
}

// This is what `unwrap`, and a `main` that returns an error, show.
impl fmt::Debug for CompileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for CompileError {}

/// Why a program cannot become an object file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProgramError {
    /// The first of its functions that failed.
    #[error(transparent)]
    Function(#[from] CompileError),
    /// The functions cannot be joined.
    #[error(transparent)]
    Object(#[from] ObjectError),
    /// The pipeline is not one with [`Emit::Code`].
    #[error("an object needs a pipeline that emits code")]
    NoCode,
}

type Equip<'a> = Box<dyn Fn(FunctionId, &mut EntityWorldMut) + Sync + 'a>;

/// A program, and the host's own components for its functions. A `&Program` converts to one with none.
pub struct Built<'a> {
    pub(crate) program: &'a Program,
    equipment: Vec<Equip<'a>>,
}

impl<'a> From<&'a Program> for Built<'a> {
    fn from(program: &'a Program) -> Self {
        Self { program, equipment: Vec::new() }
    }
}

impl<'a> Built<'a> {
    /// Gives each function's entity what `components` returns for it, before the schedule runs.
    pub fn with_components<B: Bundle>(
        mut self,
        components: impl Fn(FunctionId) -> B + Sync + 'a,
    ) -> Self {
        self.equipment.push(Box::new(move |id, entity| _ = entity.insert(components(id))));
        self
    }

    /// Runs the pipeline. `finish` fills a reused output on a worker, and `deliver` takes each in order.
    pub(crate) fn run<S: Default, O: Default + Send>(
        &self,
        workers: &mut Workers,
        finish: impl Fn(FunctionId, &mut S, EntityRef, &mut O) + Sync,
        mut deliver: impl FnMut(FunctionId, Result<&mut O, CompileError>) + Send,
    ) {
        let batch = Finishing { built: self, finish, types: PhantomData };
        let Ok(()) = workers.run(&batch, |index, result| {
            let id = FunctionId::new(index);
            deliver(id, result.map_err(|fault| CompileError::new(self.program.name(id), fault)));
            Ok::<(), Infallible>(())
        });
    }
}

struct Finishing<'a, F, S, O> {
    built: &'a Built<'a>,
    finish: F,
    types: PhantomData<fn(S, O)>,
}

impl<F, S: Default, O: Default + Send> Batch for Finishing<'_, F, S, O>
where
    F: Fn(FunctionId, &mut S, EntityRef, &mut O) + Sync,
{
    type Scratch = (Loader, S);
    type Output = O;
    type Error = Infallible;

    fn function_count(&self) -> usize {
        self.built.program.functions().len()
    }

    fn size(&self, index: usize) -> usize {
        self.built.program.inst_count(FunctionId::new(index))
    }

    fn load(
        &self,
        index: usize,
        (loader, _): &mut Self::Scratch,
        function: &mut Function,
    ) -> Result<(), Infallible> {
        loader.load(self.built.program, FunctionId::new(index), function);
        Ok(())
    }

    fn equip(&self, index: usize, entity: &mut EntityWorldMut) {
        self.built.equipment.iter().for_each(|equip| equip(FunctionId::new(index), entity));
    }

    fn finish(&self, index: usize, (_, own): &mut Self::Scratch, entity: EntityRef, out: &mut O) {
        (self.finish)(FunctionId::new(index), own, entity, out);
    }
}

impl Workers {
    /// Runs the pipeline on a program, and gives a result or an error for each function, in order.
    ///
    /// `finish` makes the result from the function's entity, on a worker's thread. The entity has the
    /// [`Function`], what the passes left (such as its `Locations`), and the host's own components.
    ///
    /// ```
    /// use mirecs::builder::{Program, Scalar, implicit};
    /// use mirecs::engine::target::Triple;
    /// use mirecs::systems::live_debug_values::Locations;
    /// use mirecs::{Emit, Pass, Pipeline, Workers};
    ///
    /// let mut program = Program::new(Triple::X86_64_LINUX);
    /// let mut f = program.function("seven");
    /// f.line(1);
    /// let result = f.inst("MOV32ri", ("$eax", 7));
    /// let n = f.variable("n", Scalar::I32);
    /// f.assign(n, result);
    /// f.inst("RET64", implicit("$eax"));
    /// f.finish()?;
    ///
    /// let pipeline = Pipeline::new([Pass::Verify, Pass::LiveDebugValues]).with_emit(Emit::Ranges);
    /// let counts = Workers::new(pipeline)
    ///     .compile(&program, |_, entity| entity.components::<&Locations>().ranges().len());
    /// assert_eq!(counts, [Ok(1)]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn compile<'a, T: Send>(
        &mut self,
        program: impl Into<Built<'a>>,
        finish: impl Fn(FunctionId, EntityRef) -> T + Sync,
    ) -> Vec<Result<T, CompileError>> {
        let built = program.into();
        let mut results = Vec::with_capacity(built.program.functions().len());
        built.run(
            self,
            |id, (): &mut (), entity, out: &mut Option<T>| *out = Some(finish(id, entity)),
            |_, result| results.push(result.map(|out| out.take().expect("it has been finished"))),
        );
        results
    }

    /// Runs the pipeline on a program, and gives a relocatable ELF object in which each function is global.
    pub fn compile_to_object<'a>(
        &mut self,
        program: impl Into<Built<'a>>,
    ) -> Result<Vec<u8>, ProgramError> {
        if self.pipeline().emit() != Emit::Code {
            return Err(ProgramError::NoCode);
        }
        let built = program.into();
        let program = built.program;
        let mut writer = ObjectWriter::new(program.triple().arch);
        let pieces = self.compile(built, |_, entity| {
            let (code, description) = entity.components::<(&Code, &Description)>();
            (code.clone(), description.clone())
        });
        for (id, piece) in program.functions().zip(pieces) {
            let (code, description) = piece?;
            writer.add(program.name(id), &code, &description)?;
        }
        Ok(writer.finish(program.metadata(), |_| Linkage::default())?)
    }
}
