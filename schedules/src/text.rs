//! The batch that is a MIR file: parse, run the schedule and print, a few functions at a time.

mod destination;
mod object;

use std::io::{self, Write};
use std::time::Instant;
use std::{fmt, mem};

use bevy_ecs::prelude::*;
use mirecs_engine::ir::Function;
use mirecs_engine::mir::{self, Module, Outlet, Parser, Printer};
use mirecs_systems::expand::{Subtarget, TargetOptions};

use crate::ranges::write_ranges_in_parts;
use crate::workers::CHUNK_INSTRUCTIONS;
use crate::{Batch, Emit, Fault, Report, Workers};
use destination::Destination;

/// About how much text an instruction takes.
const BYTES_PER_INSTRUCTION: usize = 64;
/// A larger buffer is freed after use, so that a few huge functions do not make every buffer huge.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// Some or all of a module's functions.
pub struct Text<'a, 'file> {
    module: &'a Module<'file>,
    /// Their indices in the module, ascending.
    functions: Vec<usize>,
    on_done: &'a (dyn Fn(usize) + Sync),
}

impl<'a, 'file> Text<'a, 'file> {
    /// Every function of `module`.
    pub fn new(module: &'a Module<'file>) -> Self {
        Self { module, functions: (0..module.function_count()).collect(), on_done: &drop }
    }

    /// The functions with these names, in the module's order.
    pub fn only(
        module: &'a Module<'file>,
        names: &[impl AsRef<str>],
    ) -> Result<Self, NoSuchFunction> {
        let find = |name: &str| {
            let found = (0..module.function_count()).find(|&at| module.function_name(at) == name);
            found.ok_or_else(|| {
                let symbols = (0..module.function_count()).map(|at| module.function_name(at));
                let alike = symbols.filter(|symbol| symbol.contains(name)).take(MOST_SUGGESTIONS);
                NoSuchFunction { name: name.to_owned(), alike: alike.map(Into::into).collect() }
            })
        };
        let found = names.iter().map(|name| find(name.as_ref()));
        let mut functions = found.collect::<Result<Vec<_>, _>>()?;
        functions.sort_unstable();
        functions.dedup();
        Ok(Self { module, functions, on_done: &drop })
    }

    /// Has `on_done` called with each function's index in the module, once that function is finished.
    pub fn with_progress(self, on_done: &'a (dyn Fn(usize) + Sync)) -> Self {
        Self { on_done, ..self }
    }

    /// The functions' indices in the module.
    pub fn functions(&self) -> &[usize] {
        &self.functions
    }

    /// Runs the workers' pipeline on each function, and writes what it emits to `out`.
    ///
    /// Writing stops at the first bad function, but the rest still run, so that the error holds every problem.
    pub fn compile(
        &self,
        workers: &mut Workers,
        out: &mut (impl Write + Send),
    ) -> Result<(), Error> {
        let emit = workers.pipeline().emit();
        if emit == Emit::Code {
            return self.compile_object(workers, out);
        }
        let mut problems = Vec::new();
        let started = Instant::now();
        if emit == Emit::Mir {
            let mut head = Vec::new();
            self.module.print_head(&mut head);
            out.write_all(&head)?;
        }
        let mut writing = started.elapsed();
        let target_options = workers.pipeline().subtarget_options().cloned();
        let destination = Destination::new(out);
        let view = View { text: self, emit, target_options, destination: Some(&destination) };
        workers.run(&view, |index, result| {
            (self.on_done)(self.functions[index]);
            match result {
                Ok(output) if problems.is_empty() => {
                    let started = Instant::now();
                    destination.finish_turn(output)?;
                    if output.capacity() > KEPT_BUFFER_BYTES {
                        mem::take(output);
                    }
                    writing += started.elapsed();
                }
                Ok(_) => {}
                Err(fault) => self.describe(index, fault, &mut problems),
            }
            Ok::<(), io::Error>(())
        })?;
        workers.count_time(View::FINISH, writing);
        if problems.is_empty() { Ok(()) } else { Err(Error::Invalid(Problems(problems))) }
    }

    fn describe(&self, index: usize, fault: Fault<mir::Error>, problems: &mut Vec<Problem>) {
        match fault {
            Fault::Load(error) => problems.push(Problem::Unreadable(error)),
            Fault::Rejected(function, failure) => {
                let report = |diagnostic| Report::new(&function, diagnostic, Some(self.module));
                problems.extend(failure.0.into_iter().map(report).map(Problem::Rejected));
            }
            Fault::Panic(message) => {
                let name = self.module.function_name(self.functions[index]);
                let file = Some(self.module.name().to_owned());
                problems
                    .push(Problem::Rejected(Report { file, ..Report::of_panic(&name, &message) }));
            }
        }
    }
}

/// Functions on their way from text to one kind of output.
struct View<'a, 'file, 'out> {
    text: &'a Text<'a, 'file>,
    emit: Emit,
    target_options: Option<TargetOptions>,
    destination: Option<&'a Destination<'out>>,
}

#[derive(Default)]
struct Scratch {
    parser: Parser,
    printer: Printer,
}

impl Batch for View<'_, '_, '_> {
    type Scratch = Scratch;
    type Output = Vec<u8>;
    type Error = mir::Error;

    const LOAD: &'static str = "parse";
    const FINISH: &'static str = "print";

    fn function_count(&self) -> usize {
        self.text.functions.len()
    }

    fn size(&self, index: usize) -> usize {
        self.text.module.function_bytes(self.text.functions[index]) / BYTES_PER_INSTRUCTION
    }

    fn load(
        &self,
        index: usize,
        scratch: &mut Scratch,
        function: &mut Function,
    ) -> Result<(), mir::Error> {
        scratch.parser.parse_into(self.text.module, self.text.functions[index], function)
    }

    fn equip(&self, _: usize, entity: &mut EntityWorldMut) {
        if let (Some(options), Some(function)) = (&self.target_options, entity.get()) {
            let subtarget = Subtarget::of(self.text.module, function, options);
            entity.insert(subtarget);
        }
    }

    fn finish(&self, index: usize, scratch: &mut Scratch, entity: EntityRef, out: &mut Vec<u8>) {
        let function = entity.components::<&Function>();
        out.clear();
        // One that shares its chunk may be finished twice, so none of it can go out early.
        let destination = self.destination.filter(|_| self.size(index) > CHUNK_INSTRUCTIONS);
        let consumer =
            &mut |part: &mut Vec<u8>| destination.iter().for_each(|it| it.take_part(index, part));
        match self.emit {
            Emit::Mir => scratch.printer.print_in_parts(function, out, consumer),
            Emit::Ranges => {
                if let Some(locations) = entity.get() {
                    write_ranges_in_parts(function, locations, out, Outlet::new(consumer));
                }
            }
            Emit::Code | Emit::Nothing => {}
        }
    }
}

/// A name that no function of the module has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no function named '{name}'{}", suggestion(alike))]
pub struct NoSuchFunction {
    /// The name.
    pub name: String,
    /// Some symbols that contain it, as a mangled one does.
    pub alike: Vec<String>,
}

const MOST_SUGGESTIONS: usize = 8;

fn suggestion(alike: &[String]) -> String {
    match alike {
        [] => String::new(),
        _ => format!("; functions go by their symbols, such as {}", alike.join(", ")),
    }
}

/// Why [`Text::compile`] has no complete output.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Some functions are bad.
    #[error(transparent)]
    Invalid(Problems),
    /// The functions cannot be joined into one object.
    #[error(transparent)]
    Object(#[from] mirecs_systems::object::ObjectError),
    /// The output cannot be written.
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// One thing that is wrong with a module.
#[derive(Debug)]
pub enum Problem {
    /// The reader refused a function.
    Unreadable(mir::Error),
    /// A system did.
    Rejected(Report),
}

/// All that is wrong with a module, function by function.
#[derive(Debug)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// Every problem with its place, with or without a terminal's colours.
    ///
    /// The wrong stage or target is a fault of the whole file, so only its first report is shown.
    pub fn render(&self, colour: bool) -> String {
        let mut has_blamed_file = false;
        let rendered = self.0.iter().filter_map(|problem| match problem {
            Problem::Unreadable(error) => Some(error.render(colour)),
            Problem::Rejected(report) => {
                let blames_file = matches!(report.rule, "wrong-stage" | "wrong-target");
                let is_repeat = blames_file && mem::replace(&mut has_blamed_file, true);
                (!is_repeat).then(|| report.render(colour))
            }
        });
        rendered.collect::<Vec<_>>().join("\n\n")
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(false))
    }
}

impl std::error::Error for Problems {}
