//! Each system, the parser, the printer, cloning and whole schedules, on small and huge inputs.
//!
//! A benchmark is named `INPUT/PART`, and its throughput is in instructions read.

use std::collections::HashSet;
use std::hint::black_box;
use std::time::Duration;
use std::{fs, io};

use criterion::{BatchSize, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use mirecs::text::Text;
use mirecs::{Emit, Pass, Pipeline, Workers};
use mirecs_engine::ir::Function;
use mirecs_engine::mir;
use mirecs_engine::target::Triple;
use mirecs_systems::generate::{Form, Generator, Options, Pattern, Stage};
use mirecs_tests::paths::fixture;

/// A name, and the functions, instructions and variables of each size of generated input.
const SIZES: [(&str, usize, usize, usize); 2] = [("small", 200, 50, 6), ("huge", 1, 200_000, 50)];
const TARGETS: [(&str, Triple, Form); 2] =
    [("x86", Triple::X86_64_LINUX, Form::References), ("a64", Triple::AARCH64_LINUX, Form::Values)];

fn generated(criterion: &mut Criterion) {
    for (target, triple, form) in TARGETS {
        for (size, functions, instructions, variables) in SIZES {
            for (stage_name, stage) in [("ssa", Stage::Ssa), ("pseudos", Stage::Pseudos)] {
                let (pattern, blocks) =
                    (Pattern::Diamonds, instructions / Options::INSTRUCTIONS_PER_BLOCK);
                let options = Options {
                    seed: 0,
                    triple,
                    pattern,
                    form,
                    stage,
                    functions,
                    blocks,
                    instructions,
                    variables,
                };
                let functions: Vec<_> = Generator::new(options).unwrap().functions().collect();
                let name = format!("{target}-{size}-{stage_name}");
                every_part(criterion, &name, &mir::print_standalone(&functions));
            }
        }
    }
}

/// A small C program, as llc gave it.
fn sample(criterion: &mut Criterion) {
    for target in ["x86", "a64", "a64ir"] {
        let text = fs::read_to_string(fixture(format!("sample/{target}.mir"))).unwrap();
        every_part(criterion, &format!("{target}-sample"), &text);
    }
}

/// The schedules that suit a function's stage, the usual one first.
fn schedules(function: &Function) -> Vec<(&'static str, Pipeline)> {
    if function.properties.is_ssa {
        return vec![
            ("schedule-to-sunk", Pipeline::new([Pass::Verify, Pass::Sink])),
            ("schedule-to-allocated", Pipeline::new([Pass::Allocate, Pass::LayOutFrame])),
        ];
    }
    let standard = |emit| Pipeline::new(Pass::standard(function.triple.arch)).with_emit(emit);
    vec![
        ("schedule-to-mir", standard(Emit::Mir)),
        ("schedule-to-ranges", standard(Emit::Ranges)),
        ("schedule-to-object", standard(Emit::Code)),
    ]
}

fn every_part(criterion: &mut Criterion, name: &str, text: &str) {
    let (module, functions) = mir::read(name, text, None).unwrap();
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    group.throughput(Throughput::Elements(
        functions.iter().map(Function::inst_count).sum::<usize>() as u64,
    ));

    let batch = Text::new(&module);
    let compile = |workers: &mut Workers| batch.compile(workers, &mut io::sink()).unwrap();
    let (schedules, mut measured) = (schedules(&functions[0]), HashSet::new());
    for (schedule, pipeline) in &schedules {
        let mut workers = Workers::new(pipeline.clone().with_timing(true));
        compile(&mut workers);
        // A system is timed within its schedule, on the functions and analyses that it really gets.
        for (system, _) in workers.timings().iter().filter(|&(system, _)| measured.insert(system)) {
            group.bench_function(system, |bencher| {
                bencher
                    .iter_custom(|runs| spent(&mut workers, runs, compile, |part| part == system));
            });
        }
        let is_system = |part: &str| !matches!(part, "parse" | "print");
        group.bench_function(*schedule, |bencher| {
            bencher.iter_custom(|runs| spent(&mut workers, runs, compile, is_system));
        });
    }

    let mut workers = Workers::new(schedules[0].1.clone());
    group.bench_function("text-to-text", |bencher| {
        bencher.iter(|| {
            let module = mir::Module::read(name, text.as_bytes(), None).unwrap();
            Text::new(&module).compile(&mut workers, &mut io::sink()).unwrap();
        });
    });
    group.bench_function("clone-functions", |bencher| bencher.iter(|| functions.clone()));
    group.bench_function("clone-instructions", |bencher| {
        let clone_each = |functions: &mut Vec<Function>| {
            for function in functions {
                function
                    .all_insts()
                    .for_each(|inst| _ = black_box(function.clone_instruction(inst)));
            }
        };
        bencher.iter_batched_ref(|| functions.clone(), clone_each, BatchSize::LargeInput);
    });
}

/// The time that `runs` of `compile` spend in the parts for which `counts` holds.
fn spent(
    workers: &mut Workers,
    runs: u64,
    compile: impl Fn(&mut Workers),
    counts: impl Fn(&str) -> bool,
) -> Duration {
    let total = |workers: &Workers| -> Duration {
        workers.timings().iter().filter(|(part, _)| counts(part)).map(|(_, time)| time).sum()
    };
    let before = total(workers);
    (0..runs).for_each(|_| compile(workers));
    total(workers) - before
}

criterion_group! {
    name = benchmarks;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    targets = sample, generated
}
criterion_main!(benchmarks);
