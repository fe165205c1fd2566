//! Whether the encoder gives each function the bytes, relocations and data that llc gives it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use mirecs_tests::encoding::{OtherLayout, Reference, encode};

use super::sides::functions;
use super::{Measurements, Sides};
use crate::corpus::File;
use crate::report::Report;

/// Adds the comparison of `files`, which are ready to be emitted, to `report`.
pub fn compare(sides: &Sides, files: &[File], report: &mut Report) {
    let counts = Measurements::take(files, report, |file| measure(sides, file));
    report.tables.push(counts.by_file("Encoded as in llc", |row, &[functions, bytes, others]| {
        row.with("functions", functions).with("bytes", bytes).with("laid out otherwise", others)
    }));
}

/// The object that llc makes of the whole program that `file` is from.
pub(super) fn llvm_object(sides: &Sides, file: File) -> Result<PathBuf> {
    let bitcode = file.bitcode(&sides.cache)?;
    sides.cache.make(&format!("llc/{file}.sections.o"), &[&bitcode], |object| {
        let mut llc = file.flavour.llc();
        // In sections of their own, functions are laid out as ours are: apart from each other.
        llc.args(["-function-sections", "-filetype=obj"]).arg(&bitcode).arg("-o").arg(object);
        llc
    })
}

fn measure(sides: &Sides, file: File) -> Result<[usize; 3]> {
    let object = llvm_object(sides, file)?;
    let (reference, functions) = (Reference::read(&object)?, functions(&sides.raw_mir(file)?)?);
    let (mut bytes, mut differences) = (0, Vec::new());
    for function in &functions {
        let code = encode(function).with_context(|| format!("in {}", function.name()))?;
        bytes += code.bytes.len();
        differences.extend(reference.compare(function, &code).err());
    }
    // Padding can shrink as branches grow, so a few functions have more than one right layout.
    differences.sort_by_key(|error| error.is::<OtherLayout>());
    let (count, all) = (differences.len(), functions.len());
    let are_few_layouts =
        count <= all.div_ceil(100) && differences.iter().all(|it| it.is::<OtherLayout>());
    ensure!(are_few_layouts, "{count} of {all} functions differ: {:#}", differences[0]);
    Ok([all, bytes, count])
}
