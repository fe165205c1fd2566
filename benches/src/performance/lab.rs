//! Generating inputs, and running a program for its time and peak memory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use mirecs_tests::{Flavour, run};
use tempfile::TempDir;

use crate::compare::speed::{Timers, take_timers};

/// Each machine, in the form that llc gives it by default. `mirecs gen` has the same defaults.
pub(super) const FLAVOURS: [Flavour; 2] = [Flavour::X86, Flavour::A64];

/// What to measure, and where.
pub struct Lab {
    /// The `mirecs` program.
    pub mirecs: PathBuf,
    /// The folder that holds tools/llc-ready.
    pub shared: PathBuf,
    /// The folder for plots.
    pub plots: PathBuf,
    /// The folder for inputs, which takes up to 2 GB.
    pub scratch: TempDir,
    /// How many times each thing runs.
    pub runs: u32,
    /// What divides each size; 1 for the real figures.
    pub shrink: usize,
}

/// What a run of mirecs took.
pub(super) struct Usage {
    pub timers: Timers,
    /// The most resident memory of the whole process, which holds the input's text.
    pub peak_bytes: f64,
}

impl Default for Usage {
    fn default() -> Self {
        Self { timers: BTreeMap::new(), peak_bytes: f64::INFINITY }
    }
}

impl Usage {
    /// The time in every system: all but reading and writing text.
    pub fn system_seconds(&self) -> f64 {
        let systems =
            self.timers.iter().filter(|(name, _)| !matches!(name.as_str(), "parse" | "print"));
        systems.map(|(_, seconds)| seconds).sum()
    }
}

impl Lab {
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Runs `mirecs gen` with options that are separated by spaces. The file lasts until the next call.
    pub(super) fn generate(&self, flavour: Flavour, options: &str) -> Result<PathBuf> {
        self.generate_as("generated.mir", flavour, options)
    }

    /// The same, into a file of this name.
    pub(super) fn generate_as(
        &self,
        name: &str,
        flavour: Flavour,
        options: &str,
    ) -> Result<PathBuf> {
        eprintln!("measuring {flavour} {options}");
        let (path, mut mirecs) = (self.file(name), Command::new(&self.mirecs));
        run(mirecs
            .args(["gen", "--triple", flavour.triple()])
            .args(options.split(' '))
            .arg("-o")
            .arg(&path))?;
        Ok(path)
    }

    /// Runs `command`, and returns its most resident memory in bytes.
    pub(super) fn peak_bytes(&self, command: &Command) -> Result<f64> {
        let (report, mut time) = (self.file("peak"), Command::new("time"));
        run(time
            .args(["-f", "%M", "-o"])
            .arg(&report)
            .arg(command.get_program())
            .args(command.get_args()))?;
        let kibibytes: f64 =
            fs::read_to_string(report)?.trim().parse().context("GNU time gave no size")?;
        Ok(kibibytes * 1024.0)
    }

    /// Each timer's best, and the least peak, in `runs` of `mirecs run` on one thread. The output is dropped.
    pub(super) fn usage(&self, input: &Path, options: &str, runs: u32) -> Result<Usage> {
        let mut best = Usage::default();
        (0..runs).try_for_each(|_| self.improve(&mut best, input, options))?;
        Ok(best)
    }

    /// Adds one more run to `best`.
    pub(super) fn improve(&self, best: &mut Usage, input: &Path, options: &str) -> Result<()> {
        let (timings, mut mirecs) = (self.file("timings.json"), Command::new(&self.mirecs));
        mirecs.args(["run", "--threads", "1", "-o", "/dev/null"]).args(options.split_whitespace());
        mirecs.arg("--timings").arg(&timings).arg(input);
        best.peak_bytes = best.peak_bytes.min(self.peak_bytes(&mirecs)?);
        for (name, seconds) in take_timers(&timings)? {
            let best = best.timers.entry(name).or_insert(seconds);
            *best = best.min(seconds);
        }
        Ok(())
    }
}
