//! How many instructions each side sinks, and whether our result is right.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use mirecs_engine::ir::Function;
use mirecs_engine::mir;
use mirecs_tests::llvm::llc_ready;
use mirecs_tests::run;
use mirecs_tests::sinking::{count_sunk, sink_and_judge};

use super::{Measurements, Sides};
use crate::corpus::File;
use crate::report::{Report, Row};

/// The pass, which is also the stage that it reads.
pub const PASS: &str = "machine-sink";

/// The least share of llc's count that we must reach.
const LEAST_SHARE: f64 = 0.9;

/// How many paths the judge follows through each function.
const WALKS: u64 = 16;

/// How many instructions end up in another block.
struct Sunk {
    llvm: usize,
    ours: usize,
}

/// Adds the counts for `files` to `report`. A file fails if the judge or llc's verifier rejects our result.
pub fn compare(sides: &Sides, files: &[File], report: &mut Report) {
    let counts = Measurements::take(files, report, |file| measure(sides, file));
    for (file, Sunk { llvm, ours }) in &counts.0 {
        if (*ours as f64) < *llvm as f64 * LEAST_SHARE {
            report.failures.push(format!("{file}: mirecs sinks {ours} instructions, llc {llvm}"));
        }
    }
    let with_totals = |row: Row, counts: &[&Sunk]| {
        let llvm: usize = counts.iter().map(|count| count.llvm).sum();
        let ours: usize = counts.iter().map(|count| count.ours).sum();
        row.with("LLVM", llvm).with("mirecs", ours).with("ratio", ours as f64 / llvm as f64)
    };
    let title = "Instructions sunk, with llc's edge splitting and sink-and-fold off";
    report.tables.push(counts.by_file(title, |row, count| with_totals(row, &[count])));
    report.tables.push(counts.by_target(title, with_totals));
}

fn functions(path: &Path) -> Result<Vec<Function>> {
    Ok(mir::read(&path.to_string_lossy(), &fs::read(path)?, None)?.1)
}

fn total_sunk(before: &[Function], after: &Path) -> Result<usize> {
    let after = functions(after)?;
    let shape = |function: &Function| (function.name().to_owned(), function.block_count());
    ensure!(before.iter().map(shape).eq(after.iter().map(shape)), "functions or blocks differ");
    Ok(before.iter().zip(&after).map(|(before, after)| count_sunk(before, after)).sum())
}

fn measure(sides: &Sides, file: File) -> Result<Sunk> {
    let raw = sides.raw_mir(file)?;
    let before = functions(&raw)?;
    before.iter().try_for_each(|function| sink_and_judge(function, WALKS).map(drop))?;

    let (ours, ready) = (sides.run_mirecs(PASS, &raw, &[])?, sides.scratch("ours.ready.mir"));
    run(&mut llc_ready(&sides.shared, &ours, &ready))?;
    // llc verifies each function as it reads it.
    let mut verify = file.flavour.llc();
    verify.args(["-start-before=machine-sink", "-stop-before=machine-sink", "-filetype=null"]);
    run(verify.arg(&ready))?;

    let input = sides.ready_mir(file)?;
    let theirs = sides.cache.make(&format!("llc/{file}.sunk.mir"), &[&input], |output| {
        let mut llc = file.flavour.llc();
        llc.args(["-run-pass=machine-sink", "-machine-sink-split=false"]);
        llc.arg("-aarch64-enable-sink-fold=false").arg(&input).arg("-o").arg(output);
        llc
    })?;
    Ok(Sunk { llvm: total_sunk(&before, &theirs)?, ours: total_sunk(&before, &ours)? })
}
