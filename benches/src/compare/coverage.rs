//! How many bytes of their scopes the variables cover after each side's LiveDebugValues.

use anyhow::Result;
use mirecs_tests::dwarf::Coverage;
use mirecs_tests::llvm::Start;

use super::sides::check_same_code;
use super::{Measurements, Sides, with_mean_and_minimum};
use crate::corpus::File;
use crate::report::{Report, Row};

/// The pass whose result is measured, and so the stage of the files to give [`compare`].
pub const PASS: &str = "livedebugvalues";

struct Pair {
    llvm: Coverage,
    ours: Coverage,
}

/// Adds both sides' coverage of `files` to `report`. Different machine code is a failure.
pub fn compare(sides: &Sides, files: &[File], report: &mut Report) {
    const TITLE: &str = "Covered bytes";
    let pairs = Measurements::take(files, report, |file| measure(sides, file));
    report.tables.push(pairs.by_file(TITLE, |row, pair| with_totals(row, &[pair])));
    report.tables.push(pairs.by_target(TITLE, |row, pairs| {
        let ratios = pairs.iter().map(|pair| ratio(pair.ours.covered, pair.llvm.covered));
        with_mean_and_minimum(with_totals(row, pairs), ratios)
    }));
}

fn measure(sides: &Sides, file: File) -> Result<Pair> {
    let mir = sides.run_mirecs(PASS, &sides.raw_mir(file)?, &[])?;
    let ours = sides.our_object(file, &mir, Start::After(PASS))?;
    let llvm = sides.llvm_object(file, &sides.ready_mir(file)?)?;
    check_same_code(&llvm, &ours)?;
    Ok(Pair { llvm: llvm.coverage, ours: ours.coverage })
}

fn with_totals(row: Row, pairs: &[&Pair]) -> Row {
    let total = |bytes: fn(&Pair) -> u64| pairs.iter().map(|pair| bytes(pair)).sum::<u64>();
    let (llvm, llvm_entry) =
        (total(|pair| pair.llvm.covered), total(|pair| pair.llvm.entry_values));
    let (ours, our_entry) = (total(|pair| pair.ours.covered), total(|pair| pair.ours.entry_values));
    row.with("in scope", total(|pair| pair.llvm.scope))
        .with("LLVM", llvm)
        .with("LLVM entry values", llvm_entry)
        .with("mirecs", ours)
        .with("mirecs entry values", our_entry)
        .with("ratio without entry values", ratio(ours - our_entry, llvm - llvm_entry))
        .with("ratio", ratio(ours, llvm))
}

fn ratio(ours: u64, llvm: u64) -> f64 {
    ours as f64 / llvm as f64
}
