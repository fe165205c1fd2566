//! What `run` and `verify` share: one file through one pipeline.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use mirecs::engine::mir::Module;
use mirecs::{Pipeline, Timings, Workers, text};

use crate::input::{Input, Reading};
use crate::output::Output;
use crate::progress::Progress;

/// The input, and how to work through it.
#[derive(clap::Args)]
pub struct Job {
    /// A MIR file, or - for standard input
    input: PathBuf,
    #[command(flatten)]
    reading: Reading,
    /// The most threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Write the seconds spent in parsing, printing and each system to a JSON file
    #[arg(long, value_name = "FILE")]
    timings: Option<PathBuf>,
}

impl Job {
    /// Runs the pipeline that `choose` picks for the input, and writes what it emits to `output`.
    pub fn run(&self, output: &Path, choose: impl FnOnce(&Module) -> Pipeline) -> Result<()> {
        let (started, progress) = (Instant::now(), Progress::start());
        let input = Input::read(&self.input)?;
        let module = self.reading.module(&input)?;
        let advance = |function| progress.advance(&module, function);
        let text = self.reading.select(&module)?.with_progress(&advance);
        progress.expect(&module, text.functions());
        let mut timings = Timings::default();
        timings.add("parse", started.elapsed());

        let mut output = Output::create(output)?;
        let timings_file = self.timings.as_deref().map(Output::create).transpose()?;
        let threads = self.threads.or_else(|| std::thread::available_parallelism().ok());
        let mut workers = Workers::new(choose(&module).with_timing(timings_file.is_some()))
            .with_threads(threads.unwrap_or(NonZeroUsize::MIN));
        text.compile(&mut workers, output.writer()).map_err(|error| match error {
            text::Error::Invalid(problems) => problems.into(),
            text::Error::Object(error) => error.into(),
            text::Error::Write(error) => output.blame(error),
        })?;
        timings.merge(&workers.timings());
        drop(progress);

        let started = Instant::now();
        output.commit()?;
        timings.add("print", started.elapsed());
        let Some(mut file) = timings_file else { return Ok(()) };
        let json = serde_json::to_string(&timings)?;
        writeln!(file.writer(), "{json}").map_err(|error| file.blame(error))?;
        file.commit()
    }
}
