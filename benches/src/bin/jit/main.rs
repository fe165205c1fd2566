//! Measures and judges the JIT. See docs/jit.md and docs/embedding.md.

mod coverage;
#[cfg(feature = "cranelift")]
mod cranelift;
mod ours;
mod programs;
// Linking the library would bring its counting allocator, which slows whichever side allocates more.
#[path = "../../report.rs"]
mod report;
mod speed;
mod throughput;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Measures and judges the JIT, on x86-64 Linux. It exits 1 if a check fails.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    task: Task,
    /// How many times each side runs when timed; the best run counts
    #[arg(long, global = true, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Print JSON instead of Markdown
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Task {
    /// Time a batch of small functions, built and loaded with debug info on one thread
    Throughput {
        /// How many functions it has
        #[arg(long, default_value_t = 10_000)]
        functions: u32,
    },
    /// Judge random programs by the checkers and the interpreter
    Programs(programs::Options),
    /// Time Toy programs from tree to callable code; with `--features cranelift`, beside Cranelift
    Compile(speed::Options),
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let report = match &options.task {
        Task::Throughput { functions } => throughput::measure(*functions, options.runs)?,
        Task::Programs(task) => programs::judge(task)?,
        Task::Compile(task) => speed::measure(task, options.runs)?,
    };
    match options.json {
        true => println!("{}", serde_json::to_string_pretty(&report)?),
        false => print!("{report}"),
    }
    Ok(ExitCode::from(u8::from(!report.failures.is_empty())))
}

/// The fewest seconds that `work` takes in so many runs, and its last result. Dropping a result is not timed.
fn best_of<T>(runs: u32, mut work: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let mut best = f64::INFINITY;
    for run in 1.. {
        let started = Instant::now();
        let result = work()?;
        best = best.min(started.elapsed().as_secs_f64());
        if run >= runs {
            return Ok((best, result));
        }
    }
    unreachable!("the last run returns")
}
