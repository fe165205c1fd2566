//! Whether llc makes the same object from MIR that mirecs has only read and printed.

use anyhow::{Result, ensure};
use mirecs_tests::llvm::Start;

use super::sides::check_same_code;
use super::{Measurements, Sides};
use crate::corpus::File;
use crate::report::Report;

/// Adds the round trip of `files`, all of one `stage`, to `report`.
pub fn compare(sides: &Sides, stage: &str, files: &[File], report: &mut Report) {
    let outcomes = Measurements::take(files, report, |file| check(sides, file));
    let title = format!("Round trip before {stage}");
    report.tables.push(outcomes.by_file(&title, |row, outcome| row.with("result", &**outcome)));
}

/// Says how the round trip went, unless it failed.
fn check(sides: &Sides, file: File) -> Result<String> {
    let mir = sides.run_mirecs("none", &sides.raw_mir(file)?, &[])?;
    let llvm = match sides.llvm_object(file, &sides.ready_mir(file)?) {
        Ok(object) => object,
        Err(error) => {
            let reason = gist(&error.to_string()).to_owned();
            return Ok(format!("not compared, as llc fails on the original: {reason}"));
        }
    };
    let ours = sides.our_object(file, &mir, Start::Before(file.stage))?;
    check_same_code(&llvm, &ours)?;
    let (llvm, ours) = (llvm.coverage, ours.coverage);
    ensure!(llvm == ours, "the coverage differs\nLLVM:   {llvm:?}\nmirecs: {ours:?}");
    Ok("same code and coverage".to_owned())
}

/// The line of llc's output that names its error or, after a crash, the pass that was running.
fn gist(failure: &str) -> &str {
    let telling =
        |line: &&str| ["error:", "ERROR:", "on function"].iter().any(|sign| line.contains(sign));
    failure.lines().find(telling).or(failure.lines().next()).unwrap_or_default()
}
