//! Programs whose functions mirecs emits, and what LLVM's tools make of its objects.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Flavour, run};

/// A module in two halves, in which every symbol is external.
pub struct Halves {
    /// The bitcode of its functions.
    pub bitcode: PathBuf,
    /// mirecs's object of its functions.
    pub functions: PathBuf,
    /// llc's object of its data.
    pub data: PathBuf,
}

impl Halves {
    /// Compiles `whole`, which is bitcode, as docs/objects.md says. The files go in `folder`.
    pub fn compile(flavour: Flavour, mirecs: &Path, whole: &Path, folder: &Path) -> Result<Self> {
        let [bitcode, mir, functions, data_bitcode, data] =
            ["functions.bc", "functions.mir", "functions.o", "data.bc", "data.o"]
                .map(|name| folder.join(name));
        let extract = |options: &[&str], output: &Path| {
            let mut extract = Command::new("llvm-extract-22");
            run(extract.args(["--rfunc=.*"]).args(options).arg(whole).arg("-o").arg(output))
        };
        extract(&[], &bitcode)?;
        extract(&["--delete"], &data_bitcode)?;
        run(flavour.llc().arg("-filetype=obj").arg(&data_bitcode).arg("-o").arg(&data))?;
        run(&mut flavour.llc_to_mir(&bitcode, "livedebugvalues", &mir))?;
        emit(mirecs, &mir, &functions)?;
        Ok(Self { bitcode, functions, data })
    }
}

/// Has `mirecs` find the locations in `mir` and write an object.
pub fn emit(mirecs: &Path, mir: &Path, object: &Path) -> Result<()> {
    let mut command = Command::new(mirecs);
    command.args(["run", "-p", "livedebugvalues", "--emit", "obj"]);
    run(command.arg(mir).arg("-o").arg(object)).map(drop)
}

/// Runs llvm-dwarfdump on `object`.
pub fn dwarfdump(option: &str, object: &Path) -> Result<String> {
    run(Command::new("llvm-dwarfdump-22").arg(option).arg(object))
}

/// Fails if LLVM's verifier has an error or a warning about an object's DWARF.
pub fn verify(object: &Path) -> Result<()> {
    let report = dwarfdump("--verify", object)?;
    let warning = report.lines().find(|line| line.contains("warning:"));
    ensure!(warning.is_none() && report.contains("Verifying unit"), "{warning:?} in {report:.999}");
    Ok(())
}

/// Fails unless two objects of the same code unwind alike at every address. Returns how many rows they have.
pub fn check_same_unwinding(llvm: &Path, ours: &Path) -> Result<usize> {
    let (llvm, ours) = (unwind_rows(llvm)?, unwind_rows(ours)?);
    for (llvm, ours) in llvm.iter().zip(&ours) {
        let difference = llvm.iter().zip(ours).find(|(llvm, ours)| llvm != ours);
        ensure!(llvm == ours, "a function of {:x?} unwinds otherwise: {difference:x?}", llvm[0]);
    }
    ensure!(llvm.len() == ours.len(), "{} functions unwind, not {}", ours.len(), llvm.len());
    Ok(ours.iter().map(|rows| rows.len() - 1).sum())
}

/// For each function that has code, its size and then each offset at which its rules change, with the new rules.
/// They are sorted, because llc does not keep the functions' order.
fn unwind_rows(object: &Path) -> Result<Vec<Vec<(u64, String)>>> {
    let number = |text| u64::from_str_radix(text, 16).context("an address should be hexadecimal");
    let (mut functions, mut code) = (Vec::<Vec<(u64, String)>>::new(), 0..0);
    for line in dwarfdump("--eh-frame", object)?.lines() {
        if let Some((start, end)) = line.split_once(" pc=").and_then(|it| it.1.split_once("...")) {
            code = number(start)?..number(end)?;
            functions.extend(
                (!code.is_empty()).then(|| vec![(code.end - code.start, "bytes".to_owned())]),
            );
        } else if let Some((address, rules)) =
            line.strip_prefix("  0x").and_then(|it| it.split_once(": "))
            && code.contains(&number(address)?)
        {
            let (offset, rows) =
                (number(address)? - code.start, functions.last_mut().expect("it has code"));
            // A register that has no rule also keeps its value.
            // Once an x86 frame is gone, llc may keep its rules even in a block that is also reached without it.
            let has_no_frame = rules.starts_with("CFA=RSP+8:");
            let is_stale =
                |rule: &str| has_no_frame && rule.contains("=[") && !rule.contains("RIP");
            let rules =
                rules.split([':', ',']).filter(|rule| !rule.ends_with("=same") && !is_stale(rule));
            let rules: String = rules.collect();
            rows.pop_if(|last| last.0 == offset);
            if rows.last().is_none_or(|last| last.1 != rules) {
                rows.push((offset, rules));
            }
        }
    }
    functions.sort();
    Ok(functions)
}
