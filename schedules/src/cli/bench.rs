//! `mirecs bench`.

use std::fmt;
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use mirecs::ecs::prelude::*;
use mirecs::engine::ir::Function;
use mirecs::{Cost, Heap, Mark, Pipeline, Stage, Timings, Workers, text};
use serde::Serialize;

use crate::heap;
use crate::input::{Input, Reading};
use crate::output::Output;
use crate::run::Recipe;

#[derive(clap::Args)]
pub struct Arguments {
    /// A MIR file, or - for standard input
    input: PathBuf,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    reading: Reading,
    /// How many times to run, each from scratch; each system's best time counts
    #[arg(long, value_name = "N", default_value = "1")]
    runs: NonZeroU32,
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
}

/// What one run cost.
#[derive(Serialize)]
struct Profile {
    #[serde(flatten)]
    stored: Stored,
    input_bytes: usize,
    output_bytes: usize,
    systems: Vec<SystemCost>,
    total: SystemCost,
}

/// The functions as they were read.
#[derive(Default, Serialize)]
struct Stored {
    functions: usize,
    instructions: usize,
    tables: Vec<TableSize>,
}

#[derive(Serialize)]
struct TableSize {
    name: &'static str,
    rows: usize,
    bytes: usize,
}

#[derive(Serialize)]
struct SystemCost {
    name: &'static str,
    seconds: f64,
    instructions_per_second: f64,
    #[serde(flatten)]
    heap: Heap,
}

/// Counts bytes and drops them.
struct Counter(usize);

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn main(arguments: &Arguments) -> Result<()> {
    let input = Input::read(&arguments.input)?;
    let profile = heap::record(|| {
        let mut best = Run::new(arguments, &input)?;
        for _ in 1..arguments.runs.get() {
            best.keep_shorter_times(&Run::new(arguments, &input)?);
        }
        anyhow::Ok(best.into_profile(input.size()))
    })?;
    let text = match arguments.json {
        true => serde_json::to_string(&profile)? + "\n",
        false => profile.to_string(),
    };
    Output::print(&text)
}

/// One run on one thread, from text in memory to output that is dropped.
struct Run {
    stored: Stored,
    output_bytes: usize,
    costs: Vec<(&'static str, Cost)>,
}

impl Run {
    fn new(arguments: &Arguments, input: &Input) -> Result<Self> {
        let started = Mark::now(heap::totals);
        let module = arguments.reading.module(input)?;
        let text = arguments.reading.select(&module)?;
        let mut timings = Timings::default();
        timings.add_cost("parse", started.cost());

        let stored = Arc::<Mutex<Stored>>::default();
        let pipeline = arguments.recipe.pipeline(&module).with_timing(true);
        let mut workers = Workers::new(weighing(pipeline, &stored).with_heap_gauge(heap::totals));
        let mut output = Counter(0);
        text.compile(&mut workers, &mut output).map_err(|error| match error {
            text::Error::Invalid(problems) => anyhow::Error::from(problems),
            other => other.into(),
        })?;
        timings.merge(&workers.timings());
        let stored = std::mem::take(&mut *stored.lock().expect("weighing does not panic"));
        Ok(Self { stored, output_bytes: output.0, costs: timings.costs().collect() })
    }

    fn keep_shorter_times(&mut self, other: &Self) {
        for ((_, best), (_, cost)) in self.costs.iter_mut().zip(&other.costs) {
            best.time = best.time.min(cost.time);
        }
    }

    fn into_profile(self, input_bytes: usize) -> Profile {
        let Self { stored, output_bytes, costs } = self;
        let row = |(name, Cost { time, heap })| {
            let seconds = time.as_secs_f64();
            let rate = if seconds == 0.0 { 0.0 } else { stored.instructions as f64 / seconds };
            SystemCost { name, seconds, instructions_per_second: rate, heap }
        };
        let mut total = Cost::default();
        costs.iter().for_each(|&(_, cost)| total += cost);
        let (systems, total) = (costs.into_iter().map(row).collect(), row(("total", total)));
        Profile { stored, input_bytes, output_bytes, systems, total }
    }
}

/// `pipeline` with a first system that adds each function's tables to `stored`.
fn weighing(pipeline: Pipeline, stored: &Arc<Mutex<Stored>>) -> Pipeline {
    let stored = stored.clone();
    pipeline.with_setup(move |_, schedule| {
        let stored = stored.clone();
        let weigh = move |functions: Query<&Function>| {
            let mut stored = stored.lock().expect("weighing does not panic");
            functions.iter().for_each(|function| stored.add(function));
        };
        schedule.add_systems(weigh.in_set(Stage::Prepare));
    })
}

impl Stored {
    fn add(&mut self, function: &Function) {
        let sizes = function.table_sizes();
        if self.functions == 0 {
            self.tables.extend(sizes.map(|(name, _)| TableSize { name, rows: 0, bytes: 0 }));
        }
        self.functions += 1;
        self.instructions += function.inst_count();
        for (total, (_, size)) in self.tables.iter_mut().zip(sizes) {
            total.rows += size.rows;
            total.bytes += size.used;
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Stored { functions, instructions, tables } = &self.stored;
        writeln!(out, "functions: {functions}\ninstructions: {instructions}")?;
        writeln!(out, "bytes read: {}\nbytes written: {}\n", self.input_bytes, self.output_bytes)?;

        let headings = ["system", "ms", "M instr/s", "allocations", "KiB allocated", "KiB kept"];
        write_row(out, &headings)?;
        for system in self.systems.iter().chain([&self.total]) {
            let Heap { allocations, allocated_bytes, kept_bytes } = system.heap;
            let cells = [
                system.name.to_owned(),
                format!("{:.3}", system.seconds * 1e3),
                format!("{:.2}", system.instructions_per_second / 1e6),
                allocations.to_string(),
                (allocated_bytes / 1024).to_string(),
                (kept_bytes / 1024).to_string(),
            ];
            write_row(out, &cells)?;
        }

        writeln!(out)?;
        write_row(out, &["table", "rows", "bytes", "bytes/instr"])?;
        let rows = tables.iter().map(|table| (table.name, table.rows.to_string(), table.bytes));
        let total = ("total", String::new(), tables.iter().map(|table| table.bytes).sum());
        for (name, rows, bytes) in rows.chain([total]) {
            let share = bytes as f64 / *instructions.max(&1) as f64;
            write_row(out, &[name.to_owned(), rows, bytes.to_string(), format!("{share:.2}")])?;
        }
        Ok(())
    }
}

fn write_row(out: &mut fmt::Formatter, cells: &[impl fmt::Display]) -> fmt::Result {
    write!(out, "{:<22}", cells[0])?;
    cells[1..].iter().try_for_each(|cell| write!(out, "{cell:>15}"))?;
    writeln!(out)
}
