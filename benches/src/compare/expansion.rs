//! How many instructions each side's expansion gives, and how many references it keeps.

use anyhow::{Result, ensure};
use mirecs_engine::ir::Function;
use mirecs_engine::target::PhysReg;
use mirecs_tests::expansion::{code, resolve_references};

use super::sides::functions;
use super::{Measurements, Sides};
use crate::corpus::File;
use crate::report::{Report, Row};

/// The passes. Each reads the stage of its own name.
pub const PASSES: [&str; 3] = ["postrapseudos", "x86-expand-pseudo", "aarch64-expand-pseudo"];

#[derive(Clone, Copy, Default)]
struct Side {
    instructions: usize,
    lost_references: usize,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    references: usize,
    llvm: Side,
    ours: Side,
}

/// Adds the counts for `files`, all before `pass`, to `report`. A file fails if llc's verifier rejects
/// our result, or if any function loses a reference or has more instructions than llc's.
pub fn compare(sides: &Sides, pass: &str, files: &[File], report: &mut Report) {
    let counts = Measurements::take(files, report, |file| measure(sides, file));
    let with_totals = |row: Row, counts: &[&Counts]| {
        let total = |part: fn(&Counts) -> usize| counts.iter().map(|it| part(it)).sum::<usize>();
        row.with("LLVM instructions", total(|it| it.llvm.instructions))
            .with("mirecs instructions", total(|it| it.ours.instructions))
            .with("references", total(|it| it.references))
            .with("LLVM loses", total(|it| it.llvm.lost_references))
            .with("mirecs loses", total(|it| it.ours.lost_references))
    };
    let title = format!("After {pass}");
    report.tables.push(counts.by_file(&title, |row, counts| with_totals(row, &[counts])));
    report.tables.push(counts.by_target(&title, with_totals));
}

/// The register that each reference names: `None` if it leads nowhere, and `Some(None)` for a slot.
fn named_registers(function: &Function) -> Vec<Option<Option<PhysReg>>> {
    resolve_references(function).into_iter().map(|found| Some(found?.reg)).collect()
}

fn measure(sides: &Sides, file: File) -> Result<Counts> {
    let raw = sides.raw_mir(file)?;
    let ours = sides.run_mirecs(file.stage, &raw, &[])?;
    sides.verify_with_llc(file, &ours)?;
    let input = sides.ready_mir(file)?;
    let theirs = sides.cache.make(&format!("llc/{file}.expanded.mir"), &[&input], |output| {
        let mut llc = file.flavour.llc();
        llc.arg(format!("-run-pass={}", file.stage)).arg(&input).arg("-o").arg(output);
        llc
    })?;

    let (before, theirs, ours) = (functions(&raw)?, functions(&theirs)?, functions(&ours)?);
    ensure!(before.len() == theirs.len() && before.len() == ours.len(), "the functions differ");
    let mut counts = Counts::default();
    for (before, (theirs, ours)) in before.iter().zip(theirs.iter().zip(&ours)) {
        let (name, wanted) = (before.name(), named_registers(before));
        counts.references += wanted.iter().flatten().count();
        let [theirs, ours] = [theirs, ours].map(|after| {
            let mut found = named_registers(after).into_iter();
            let is_lost = |&wanted: &&_| found.next() != Some(*wanted) && Option::is_some(wanted);
            Side {
                instructions: code(after).count(),
                lost_references: wanted.iter().filter(is_lost).count(),
            }
        });
        ensure!(ours.lost_references == 0, "{name} loses {} references", ours.lost_references);
        ensure!(
            ours.instructions <= theirs.instructions,
            "{name} has more instructions than in llc"
        );
        for (total, side) in [(&mut counts.llvm, theirs), (&mut counts.ours, ours)] {
            total.instructions += side.instructions;
            total.lost_references += side.lost_references;
        }
    }
    Ok(counts)
}
