//! From the MIR before LiveDebugValues to an object with DWARF: whether ours is sound, and how long it takes.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use mirecs_tests::dwarf::{self, Coverage};
use mirecs_tests::llvm::Start;
use mirecs_tests::{objects, run};

use super::sides::unhindered;
use super::speed::{our_seconds, take_timers};
use super::{Measurements, Sides, encoding, with_mean_and_minimum};
use crate::corpus::File;
use crate::report::Report;

/// Adds what LLVM's tools make of our object of each of `files`.
pub fn check(sides: &Sides, files: &[File], report: &mut Report) {
    let found = Measurements::take(files, report, |file| {
        let (llvm, ours) = (encoding::llvm_object(sides, file)?, sides.scratch("ours.o"));
        objects::emit(&sides.mirecs, &sides.raw_mir(file)?, &ours)?;
        objects::verify(&ours)?;
        let rows = objects::check_same_unwinding(&llvm, &ours)?;
        Ok((rows, dwarf::coverage(&llvm)?, dwarf::coverage(&ours)?))
    });
    let title = "Objects that llvm-dwarfdump verifies, and that unwind as llc's do";
    report.tables.push(found.by_file(title, |row, &(rows, llvm, ours)| {
        let bytes = |side: Coverage| side.covered as usize;
        row.with("unwind rows", rows)
            .with("LLVM covered bytes", bytes(llvm))
            .with("mirecs covered bytes", bytes(ours))
    }));
}

/// Adds each side's best time in `runs` runs on each of `files`.
pub fn time(sides: &Sides, files: &[File], runs: u32, report: &mut Report) {
    let timings = Measurements::take(files, report, |file| {
        let (raw, ready) = (sides.raw_mir(file)?, sides.ready_mir(file)?);
        let (mut llvm, mut ours) = (f64::INFINITY, f64::INFINITY);
        // The sides take turns, so that a slow spell of the machine falls on both.
        for _ in 0..runs {
            ours = ours.min(time_mirecs(sides, &raw)?);
            llvm = llvm.min(time_llc(sides, file, &ready)?);
        }
        Ok((llvm, ours))
    });
    let title = format!("Time from livedebugvalues to an object, best of {runs}");
    report.tables.push(timings.by_file(&title, |row, &(llvm, ours)| {
        row.with("LLVM ms", llvm * 1e3).with("mirecs ms", ours * 1e3).with("ratio", llvm / ours)
    }));
    report.tables.push(timings.by_target(&title, |row, timings| {
        with_mean_and_minimum(row, timings.iter().map(|(llvm, ours)| llvm / ours))
    }));
}

/// Everything but reading the text counts, up to the last byte of the object.
fn time_mirecs(sides: &Sides, raw: &Path) -> Result<f64> {
    let timers = sides.scratch("timings.json");
    let mut mirecs = Command::new(&sides.mirecs);
    mirecs.args(["run", "-p", "livedebugvalues", "--emit", "obj", "--threads", "1", "--timings"]);
    run(mirecs.arg(&timers).arg("-o").arg(sides.scratch("ours.o")).arg(raw))?;
    Ok(our_seconds(take_timers(&timers)?)?.pass)
}

/// Only llc's pass timers count. They leave out its work at the end of the module, where it writes most of the DWARF.
fn time_llc(sides: &Sides, file: File, ready: &Path) -> Result<f64> {
    let object = sides.scratch("llc.o");
    let mut llc = file.flavour.llc_to_object(ready, Start::Before(file.stage), &object);
    run(&mut unhindered(llc.args(["-time-passes", "-save-stats=obj"])))?;
    let timers = take_timers(&sides.scratch("llc.stats"))?;
    ensure!(timers.keys().any(|name| name.ends_with("asm-printer.wall")), "llc timed no printer");
    let is_pass = |name: &str| name.starts_with("time.pass.") && name.ends_with(".wall");
    Ok(timers.iter().filter(|(name, _)| is_pass(name)).map(|(_, seconds)| seconds).sum())
}
