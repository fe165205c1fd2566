//! Random Toy programs, judged by the checkers, the interpreter and gdb.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use mirecs::engine::target::Triple;
use mirecs::jit::Algorithm;
use mirecs_tests::toy::generator::{Shape, generate};
use mirecs_tests::toy::running::{ALGORITHMS, Judge, judge_on_aarch64};
use mirecs_tests::toy::{Bump, parse, random_source, stepping};
use rayon::prelude::*;

use crate::report::{Report, Row, Table};

/// How many instructions of one program gdb steps through.
const MOST_STEPS: usize = 1500;

/// Which programs to judge.
#[derive(clap::Args)]
pub struct Options {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs to check for both targets, and to run in this process
    #[arg(long, default_value_t = 10_000)]
    count: u64,
    /// How many to run on AArch64, under qemu
    #[arg(long, default_value_t = 100)]
    qemu: u64,
    /// How many to step through under gdb, on both targets
    #[arg(long, default_value_t = 10)]
    gdb: u64,
    /// The `jit-host` program of the tests, for gdb to run [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    host: Option<PathBuf>,
    /// Only print the source of the first program
    #[arg(long)]
    show: bool,
}

/// Judges the programs under both algorithms.
pub fn judge(options: &Options) -> Result<Report> {
    let mut report = Report::default();
    if options.show {
        print!("{}", random_source(options.seed));
        return Ok(report);
    }
    let beside = std::env::current_exe()?.with_file_name("jit-host");
    let host = options.host.as_ref().unwrap_or(&beside);
    let seeds = |count| options.seed..options.seed.saturating_add(count);
    let mut rows = Vec::new();
    for algorithm in ALGORITHMS {
        let mut trial = Trial { algorithm, rows: &mut rows, failures: &mut report.failures };
        trial.run("checkers, and run in process", seeds(options.count), |judge, seed| {
            judge.judge(&parse(&random_source(seed), &Bump::new())?).map(|()| 0)
        });
        trial.run("run under qemu", seeds(options.qemu), |_, seed| {
            judge_on_aarch64(&parse(&random_source(seed), &Bump::new())?, algorithm).map(|()| 0)
        });
        for triple in [Triple::HOST, Triple::AARCH64_LINUX] {
            trial.run(&format!("stepped on {triple}"), seeds(options.gdb), |_, seed| {
                let source = generate(seed, Shape { prints: false, ..Shape::varied(seed) });
                let transcript = stepping::record(&source, triple, algorithm, host, MOST_STEPS)?;
                Ok(stepping::judge(&parse(&source, &Bump::new())?, &transcript)?.values)
            });
        }
    }
    report.tables.push(Table { title: "Random programs".into(), rows });
    Ok(report)
}

struct Trial<'a> {
    algorithm: Algorithm,
    rows: &'a mut Vec<Row>,
    failures: &'a mut Vec<String>,
}

impl Trial<'_> {
    /// Adds a row. `check` says how many values gdb showed.
    fn run(
        &mut self,
        name: &str,
        seeds: Range<u64>,
        check: impl Fn(&mut Judge, u64) -> Result<usize> + Sync,
    ) {
        let algorithm = self.algorithm;
        let verdict = |judge: &mut Judge, seed| {
            check(judge, seed)
                .map_err(|error| format!("seed {seed}, {algorithm:?}, {name}: {error:#}"))
        };
        let verdicts: Vec<_> =
            seeds.into_par_iter().map_init(|| Judge::new(algorithm), verdict).collect();
        let row = Row::default().with("allocator", format!("{algorithm:?}")).with("check", name);
        self.rows.push(
            row.with("programs", verdicts.len())
                .with("failed", verdicts.iter().filter(|verdict| verdict.is_err()).count())
                .with("values that gdb showed", verdicts.iter().flatten().sum::<usize>()),
        );
        self.failures.extend(verdicts.into_iter().filter_map(Result::err).take(5));
    }
}
