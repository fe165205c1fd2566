//! Time spent in one pass, on one thread.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mirecs_tests::llvm::Start;
use mirecs_tests::{Flavour, run};

use super::sides::unhindered;
use super::{Measurements, Sides, with_mean_and_minimum};
use crate::corpus::File;
use crate::report::{Report, Row};

/// The one pass that runs at any stage. Each other pass is timed on the stage of its own name.
pub const VERIFIER: &str = "machineverifier";

/// Seconds by timer name, which is how both sides write their timings.
pub(crate) type Timers = BTreeMap<String, f64>;

/// The best of several runs on one file.
pub(crate) struct Timing {
    llvm_seconds: f64,
    ours: OurSeconds,
    bytes_read: u64,
    bytes_written: u64,
}

#[derive(Debug, PartialEq)]
pub(super) struct OurSeconds {
    pub pass: f64,
    parse: f64,
    print: f64,
}

impl Timing {
    pub(crate) fn ratio(&self) -> f64 {
        self.llvm_seconds / self.ours.pass
    }

    /// Adds its figures to `row`.
    pub(crate) fn fill(&self, row: Row) -> Row {
        let row = row
            .with("LLVM ms", self.llvm_seconds * 1e3)
            .with("mirecs ms", self.ours.pass * 1e3)
            .with("ratio", self.ratio());
        with_text_rates(row, &[self])
    }
}

/// Adds to `report` each side's best time in `runs` runs of `pass` on `files`, all of one `stage`.
pub fn compare(
    sides: &Sides,
    pass: &str,
    stage: &str,
    files: &[File],
    runs: u32,
    report: &mut Report,
) {
    let timings = Measurements::take(files, report, |file| measure(sides, pass, file, runs));
    let place = if pass == stage { String::new() } else { format!(" before {stage}") };
    let title = format!("Time in {pass}{place}, best of {runs}");
    report.tables.push(timings.by_file(&title, |row, timing| timing.fill(row)));
    report.tables.push(timings.by_target(&title, |row, timings| {
        let ratios = timings.iter().map(|timing| timing.ratio());
        with_text_rates(with_mean_and_minimum(row, ratios), timings)
    }));
}

fn with_text_rates(row: Row, timings: &[&Timing]) -> Row {
    let (read, written) = text_rates(timings);
    row.with("parse MB/s", read).with("print MB/s", written)
}

/// The megabytes that were read, and written, in a second.
pub(crate) fn text_rates(timings: &[&Timing]) -> (f64, f64) {
    let total = |part: fn(&Timing) -> f64| timings.iter().map(|timing| part(timing)).sum::<f64>();
    let read = total(|timing| timing.bytes_read as f64) / total(|timing| timing.ours.parse);
    let written = total(|timing| timing.bytes_written as f64) / total(|timing| timing.ours.print);
    (read / 1e6, written / 1e6)
}

/// Times `pass` on both sides.
pub(crate) fn measure(sides: &Sides, pass: &str, file: File, runs: u32) -> Result<Timing> {
    const NEVER: f64 = f64::INFINITY;
    let (raw, ready) = (sides.raw_mir(file)?, sides.ready_mir(file)?);
    let mut best = Timing {
        llvm_seconds: NEVER,
        ours: OurSeconds { pass: NEVER, parse: NEVER, print: NEVER },
        bytes_read: fs::metadata(&raw)?.len(),
        bytes_written: 0,
    };
    let timers = sides.scratch("timings.json");
    let options = ["--threads".as_ref(), "1".as_ref(), "--timings".as_ref(), timers.as_path()];
    // The sides take turns, so that a slow spell of the machine falls on both.
    for _ in 0..runs {
        best.bytes_written = fs::metadata(sides.run_mirecs(pass, &raw, &options)?)?.len();
        let ours = our_seconds(take_timers(&timers)?)?;
        best.ours.pass = best.ours.pass.min(ours.pass);
        best.ours.parse = best.ours.parse.min(ours.parse);
        best.ours.print = best.ours.print.min(ours.print);
        run(&mut timed_llc(file.flavour, pass, file.stage, &ready, &sides.scratch("llc.out")))?;
        let llvm = llvm_seconds(pass, &take_timers(&sides.scratch("llc.stats"))?)?;
        best.llvm_seconds = best.llvm_seconds.min(llvm);
    }
    Ok(best)
}

/// Reads a file of timers and removes it, so that no later run can be credited with them.
pub(crate) fn take_timers(path: &Path) -> Result<Timers> {
    let json = fs::read(path).with_context(|| format!("no timings in {}", path.display()))?;
    fs::remove_file(path)?;
    Ok(serde_json::from_slice(&json)?)
}

/// llc, set to run only `pass` on MIR from before `stage`, and to leave its timers beside `output` as `.stats`.
/// Unlike `-run-pass`, this spares it printing the result, which is slow.
pub(crate) fn timed_llc(
    flavour: Flavour,
    pass: &str,
    stage: &str,
    ready: &Path,
    output: &Path,
) -> Command {
    let mut llc = flavour.llc();
    llc.arg(Start::Before(stage).to_string());
    if pass == VERIFIER {
        llc.arg(format!("-stop-before={stage}")).arg("-verify-machineinstrs");
    } else {
        llc.arg(format!("-stop-after={pass}"));
    }
    // mirecs neither splits edges nor folds while sinking, so llc is not charged for them.
    llc.args(["-machine-sink-split=false", "-aarch64-enable-sink-fold=false"]);
    // The printed report rounds to 0.1 ms; the saved statistics hold the same timers in full.
    llc.args(["-time-passes", "-save-stats=obj", "-filetype=null"]);
    unhindered(llc.arg(ready).arg("-o").arg(output))
}

/// Everything but reading and writing text counts against mirecs.
pub(super) fn our_seconds(mut timers: Timers) -> Result<OurSeconds> {
    let mut take = |key| timers.remove(key).with_context(|| format!("--timings lacks `{key}`"));
    let (parse, print) = (take("parse")?, take("print")?);
    let pass = timers.values().sum();
    ensure!(pass > 0.0, "--timings shows no time in any system");
    Ok(OurSeconds { pass, parse, print })
}

/// Only the pass counts against llc, with the analyses that its pipeline runs for that pass alone.
pub(crate) fn llvm_seconds(pass: &str, timers: &Timers) -> Result<f64> {
    let own_analyses: &[&str] = match pass {
        "machine-sink" => &["machinepostdomtree", "machine-cycles"],
        _ => &[],
    };
    let seconds = |name| {
        let timer = timers.get(&format!("time.pass.{name}.wall"));
        timer.copied().with_context(|| format!("llc did not time {name}"))
    };
    own_analyses.iter().copied().chain([pass]).map(seconds).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timers(entries: &[(&str, f64)]) -> Timers {
        entries.iter().map(|&(name, seconds)| (name.to_owned(), seconds)).collect()
    }

    #[test]
    fn every_system_counts_against_mirecs() {
        let all = timers(&[("parse", 1.0), ("scopes", 2.0), ("locations", 4.0), ("print", 8.0)]);
        assert_eq!(our_seconds(all).unwrap(), OurSeconds { pass: 6.0, parse: 1.0, print: 8.0 });
        assert!(our_seconds(timers(&[("parse", 1.0), ("print", 8.0)])).is_err());
    }

    #[test]
    fn shared_analyses_do_not_count_against_llc() {
        let timers = timers(&[
            ("time.pass.machine-sink.wall", 1.0),
            ("time.pass.machine-sink.user", 2.0),
            ("time.pass.machinepostdomtree.wall", 4.0),
            ("time.pass.machine-cycles.wall", 8.0),
            ("time.pass.machinedomtree.wall", 16.0),
        ]);
        assert_eq!(llvm_seconds("machine-sink", &timers).unwrap(), 13.0);
        assert!(llvm_seconds("livedebugvalues", &timers).is_err());
    }
}
