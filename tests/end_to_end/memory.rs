//! Memory budgets, and `mirecs bench`, which shows them. Allocation is deterministic, so these are exact.

use std::io::{self, Write};
use std::process::Command;

use allocation_counter::{AllocationInfo, measure};
use mirecs::text::Text;
use mirecs::{Emit, Pass, Pipeline, Workers};
use mirecs_engine::mir::Module;
use mirecs_engine::target::Triple;
use mirecs_systems::generate::{Generator, Options, Pattern, Stage};
use mirecs_systems::live_debug_values::{DebugValueInserter, LocationFinder, Locations};
use mirecs_tests::locations::VARIANTS;
use mirecs_tests::paths::{fixture, mirecs};
use mirecs_tests::run;
use serde_json::Value;
use tempfile::NamedTempFile;

fn mir(options: Options) -> String {
    let functions: Vec<_> = Generator::new(options).unwrap().functions().collect();
    mirecs_engine::mir::print_standalone(&functions)
}

/// Options for a batch on each target, in the form that llc uses there, with every pipeline that suits it.
fn batches(functions: usize, instructions: usize) -> impl Iterator<Item = (Options, Pipeline)> {
    VARIANTS[..2].iter().flat_map(move |&(triple, form)| {
        let (pattern, blocks) = (Pattern::Diamonds, instructions / 10);
        let small = Options::new(triple, 0);
        let options = Options { pattern, form, functions, blocks, instructions, ..small };
        let standard = Pipeline::new(Pass::standard(triple.arch));
        [
            (Stage::Ssa, Pipeline::new([Pass::Verify, Pass::Sink])),
            (Stage::Pseudos, standard.clone().with_emit(Emit::Ranges)),
            (Stage::Pseudos, standard),
        ]
        .map(|(stage, pipeline)| (Options { stage, ..options }, pipeline))
    })
}

/// What new workers allocate on the way from a module that has been read to text.
fn allocated((options, pipeline): (Options, Pipeline)) -> AllocationInfo {
    let text = mir(options);
    let module = Module::read("batch", text.as_bytes(), None).unwrap();
    // The module indexes its IR when first asked, which is no part of the work in flight.
    let first = Text::only(&module, &["f0"]).unwrap();
    first.compile(&mut Workers::new(pipeline.clone()), &mut io::sink()).unwrap();
    let (text, mut workers) = (Text::new(&module), Workers::new(pipeline));
    measure(|| text.compile(&mut workers, &mut io::sink()).unwrap())
}

#[test]
fn a_warm_batch_allocates_little_for_a_function_and_nothing_for_an_instruction() {
    const FUNCTIONS: usize = 64;
    for instructions in [50, 200] {
        let longer = batches(2 * FUNCTIONS, instructions).map(allocated);
        for (batch, longer) in batches(FUNCTIONS, instructions).zip(longer) {
            let options = batch.0;
            let each = (longer.count_total - allocated(batch).count_total) / FUNCTIONS as u64;
            assert!(each <= 10, "{each} allocations a function in {options:?}");
        }
    }
}

#[test]
fn a_longer_batch_needs_no_more_memory() {
    let peak = |functions| allocated(batches(functions, 50).nth(1).unwrap()).bytes_max;
    let (short, long) = (peak(200), peak(1600));
    assert!(long < short + short / 4 && long < 2 << 20, "{short} bytes, then {long}");
}

#[test]
fn a_batch_prints_the_same_on_any_number_of_threads() {
    for (options, pipeline) in batches(100, 50) {
        let text = mir(Options { pattern: Pattern::Random, ..options });
        let module = Module::read("batch", text.as_bytes(), None).unwrap();
        let [one, three] = [1, 3].map(|threads: usize| {
            let mut workers =
                Workers::new(pipeline.clone()).with_threads(threads.try_into().unwrap());
            let mut output = Vec::new();
            Text::new(&module).compile(&mut workers, &mut output).unwrap();
            output
        });
        assert!(!one.is_empty() && one == three, "{options:?}");
    }
}

/// Keeps the longest write that it was given, and fails once, at the write numbered `failure`.
#[derive(Default)]
struct Recorder {
    text: Vec<u8>,
    writes: usize,
    longest: usize,
    failure: usize,
}

impl Write for Recorder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.writes, self.longest) = (self.writes + 1, self.longest.max(bytes.len()));
        if self.writes == self.failure {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.text.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_huge_functions_text_leaves_in_parts() {
    let options = Options { variables: 60, ..batches(3, 4_000).next().unwrap().0 };
    let text = mir(Options { stage: Stage::Final, ..options });
    let (module, mut functions) = mirecs_engine::mir::read("huge", &text, None).unwrap();
    let (mut finder, mut locations) = (LocationFinder::default(), Locations::default());
    for function in &mut functions {
        finder.find(function, &mut locations).unwrap();
        DebugValueInserter::default().insert(function, &locations);
    }
    let whole = mirecs_engine::mir::print(&module, &functions);
    let compile = |threads: usize, failure| {
        let workers = Workers::new(Pipeline::new([Pass::LiveDebugValues]));
        let mut out = Recorder { failure, ..Recorder::default() };
        let mut workers = workers.with_threads(threads.try_into().unwrap());
        Text::new(&module).compile(&mut workers, &mut out).map(|()| out)
    };
    let (one, three) = (compile(1, 0).unwrap(), compile(3, 0).unwrap());
    assert!(one.text == whole.as_bytes() && three.text == one.text);
    assert!(one.longest < whole.len() / 9, "{} of {} bytes at once", one.longest, whole.len());
    assert!(matches!(compile(1, 2), Err(mirecs::text::Error::Write(_))));
}

/// What `mirecs bench --json` says of a generated file.
fn bench(options: Options) -> Value {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(mir(options).as_bytes()).unwrap();
    let passes = (options.stage == Stage::Ssa).then_some("-p=machineverifier,machine-sink");
    let json = run(Command::new(mirecs()).args(["bench", "--json"]).args(passes).arg(file.path()));
    serde_json::from_str(&json.unwrap()).unwrap()
}

fn systems(profile: &Value) -> &[Value] {
    profile["systems"].as_array().unwrap()
}

#[test]
fn every_system_keeps_to_its_budget_in_every_shape() {
    /// The most that any one system may allocate for an instruction, in bytes.
    const BUDGET: u64 = 512;
    /// The most that the stored IR may take. Virtual registers, slots and substitutions each add a table.
    const STORED_BUDGET: u64 = 84;
    const INSTRUCTIONS: usize = 6_000;
    let variants = VARIANTS.into_iter().cycle();
    for (&(name, pattern), (triple, form)) in Pattern::NAMED.iter().zip(variants) {
        // One is always in SSA form. The other's edges each enter many loops, all of which the location analysis notes.
        let is_allocated_too = !matches!(pattern, Pattern::DebugUsers | Pattern::Random);
        for stage in [Stage::Ssa].into_iter().chain(is_allocated_too.then_some(Stage::Pseudos)) {
            let (blocks, instructions) = (INSTRUCTIONS / 10, INSTRUCTIONS);
            let small = Options::new(triple, 0);
            let profile = bench(Options { pattern, form, stage, blocks, instructions, ..small });
            let tables = profile["tables"].as_array().unwrap().iter();
            let stored: u64 = tables.map(|table| table["bytes"].as_u64().unwrap()).sum();
            assert!(
                stored <= STORED_BUDGET * INSTRUCTIONS as u64,
                "{name} at {stage:?}: {stored} bytes"
            );
            for system in systems(&profile) {
                let each = system["allocated_bytes"].as_u64().unwrap() / INSTRUCTIONS as u64;
                let count = system["allocations"].as_u64().unwrap();
                assert!(each <= BUDGET && count < 1000, "{name} at {stage:?}: {system}");
            }
        }
    }
}

#[test]
fn bench_accounts_for_every_system_and_table() {
    let options = Options { functions: 3, ..Options::new(Triple::X86_64_LINUX, 0) };
    let (profile, generator) = (bench(options), Generator::new(options).unwrap());
    let instructions: usize = generator.functions().map(|function| function.inst_count()).sum();
    assert_eq!(
        (&profile["functions"], &profile["instructions"]),
        (&3.into(), &instructions.into())
    );
    assert_eq!(profile["tables"][0]["rows"], instructions);
    for name in ["parse", "machineverifier", "livedebugvalues", "print"] {
        let system = systems(&profile).iter().find(|system| system["name"] == name).unwrap();
        assert!(system["seconds"].as_f64() > Some(0.0) && system["allocations"] != 0, "{system}");
    }

    let table =
        run(Command::new(mirecs()).args(["bench", "--runs=2"]).arg(fixture("sample/x86.mir")));
    let table = table.unwrap();
    for start in ["functions: 5", "livedebugvalues  ", "operands  ", "total  "] {
        assert!(table.lines().any(|line| line.starts_with(start)), "no {start} in\n{table}");
    }
}
