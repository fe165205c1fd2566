//! Compile time, run time and variable coverage on Toy programs, for each compiler and allocator.

use anyhow::{Result, ensure};
use mirecs::jit::Algorithm;
use mirecs_tests::toy::ast::Module;
use mirecs_tests::toy::generator::{Shape, generate};
use mirecs_tests::toy::interpreter::{Number, expected_output};
use mirecs_tests::toy::running::ALGORITHMS;
use mirecs_tests::toy::{Bump, DEMO, parse};

use super::best_of;
use super::coverage::{self, Layout};
use super::ours::Ours;
use crate::report::{Report, Row, Table};

/// A JIT for Toy. It keeps whatever memory it can from one module to the next.
pub(super) trait Compiler {
    /// Callable code.
    type Loaded;

    fn new(algorithm: Algorithm, verifies: bool) -> Self;
    fn compile(&mut self, module: &Module) -> Result<Self::Loaded>;
    fn run(loaded: &Self::Loaded) -> Result<Vec<Number>>;
    /// Compiles again, and says for each function where its lines and variables went.
    fn layouts(&mut self, module: &Module) -> Result<Vec<Layout>>;
}

/// Which programs to compile.
#[derive(clap::Args)]
pub struct Options {
    /// The seed of the random programs
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many small functions there are
    #[arg(long, default_value_t = 5000)]
    functions: usize,
    /// About how many statements the huge function has
    #[arg(long, default_value_t = 20_000)]
    statements: usize,
    /// Only this program
    #[arg(long, value_parser = ["small", "huge", "demo"])]
    only: Option<String>,
}

struct Measurement {
    name: String,
    compile_seconds: f64,
    row: Row,
}

/// Measures every compiler on every program, and checks each one's output against the interpreter.
pub fn measure(options: &Options, runs: u32) -> Result<Report> {
    let Options { seed, functions, statements, .. } = *options;
    let small =
        Shape { functions, statements: 8, most_parameters: 4, most_variables: 8, prints: false };
    let huge = Shape { functions: 1, statements, most_variables: 20, ..small };
    let programs = [
        ("small", format!("{functions} small functions"), generate(seed, small)),
        ("huge", format!("One function of {statements} statements"), generate(seed, huge)),
        ("demo", "The example's program".to_owned(), DEMO.to_owned()),
    ];
    let mut report = Report::default();
    for (key, title, source) in programs {
        if options.only.as_ref().is_some_and(|only| only != key) {
            continue;
        }
        let arena = Bump::new();
        let module = parse(&source, &arena)?;
        for (verifies, setting) in [(true, "verifiers on"), (false, "verifiers off")] {
            report.tables.extend(compare(format!("{title}, {setting}"), &module, verifies, runs)?);
        }
    }
    Ok(report)
}

/// A table of each compiler's figures, and one of the pairings.
fn compare(title: String, module: &Module, verifies: bool, runs: u32) -> Result<[Table; 2]> {
    let mut entrants = Vec::from(enter::<Ours>("mirecs", verifies));
    #[cfg(feature = "cranelift")]
    entrants.extend(enter::<super::cranelift::Cranelift>("Cranelift", verifies));
    // They take turns, so that a change in the machine's load meets them all.
    for _ in 0..runs {
        entrants.iter_mut().try_for_each(|entrant| entrant.take_turn(module))?;
    }
    let measured = entrants.iter_mut().map(|entrant| entrant.judge(module, runs));
    let mut ours = measured.collect::<Result<Vec<_>>>()?;
    let theirs = ours.split_off(ALGORITHMS.len());
    let pairs = ours.iter().flat_map(|ours| theirs.iter().map(move |theirs| (ours, theirs)));
    let pairings = pairs.map(|(ours, theirs)| {
        let row = Row::default().with("ours", &*ours.name).with("theirs", &*theirs.name);
        row.with("times faster", theirs.compile_seconds / ours.compile_seconds)
    });
    let pairings = Table { title: format!("{title}: compile time"), rows: pairings.collect() };
    let rows = ours.into_iter().chain(theirs).map(|measured| measured.row).collect();
    Ok([Table { title, rows }, pairings])
}

/// One compiler with one allocator, and its best time so far.
struct Entrant<C> {
    name: String,
    compiler: C,
    compile_seconds: f64,
}

/// An [`Entrant`] of any compiler.
trait Entered {
    /// Times compiling.
    fn take_turn(&mut self, module: &Module) -> Result<()>;
    /// Checks and times the code, and measures its coverage.
    fn judge(&mut self, module: &Module, runs: u32) -> Result<Measurement>;
}

fn enter<C: Compiler + 'static>(
    name: &str,
    verifies: bool,
) -> [Box<dyn Entered>; ALGORITHMS.len()] {
    ALGORITHMS.map(|algorithm| -> Box<dyn Entered> {
        let (name, compiler) = (format!("{name}, {algorithm:?}"), C::new(algorithm, verifies));
        Box::new(Entrant { name, compiler, compile_seconds: f64::INFINITY })
    })
}

impl<C: Compiler> Entered for Entrant<C> {
    fn take_turn(&mut self, module: &Module) -> Result<()> {
        // A short run would mostly time the caches that the last entrant left.
        let runs = if self.compile_seconds < 0.01 { 5 } else { 1 };
        let (seconds, _) = best_of(runs, || self.compiler.compile(module))?;
        self.compile_seconds = self.compile_seconds.min(seconds);
        Ok(())
    }

    fn judge(&mut self, module: &Module, runs: u32) -> Result<Measurement> {
        let Self { name, compiler, compile_seconds } = self;
        let (expected, loaded) = (expected_output(module), compiler.compile(module)?);
        let (run_seconds, output) = best_of(runs, || C::run(&loaded))?;
        ensure!(output == expected, "{name} gave {output:?}, and the interpreter {expected:?}");
        let layouts = compiler.layouts(module)?;
        let row = Row::default()
            .with("compiler", &**name)
            .with("compile ms", *compile_seconds * 1e3)
            .with("run ms", run_seconds * 1e3)
            .with("bytes of code", layouts.iter().map(|layout| layout.bytes).sum::<usize>())
            .with("coverage %", 100.0 * coverage::share(module, layouts));
        Ok(Measurement { name: name.clone(), compile_seconds: *compile_seconds, row })
    }
}
