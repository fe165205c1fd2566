//! Pseudo expansion against llc's, and programs built with it.

mod immediates;
mod llvm_tests;
mod opcodes;
mod programs;

use std::fs;
use std::process::Command;

use anyhow::Result;
use mirecs_engine::ir::{Function, Operand, RegFlags};
use mirecs_engine::mir;
use mirecs_tests::expansion::{CASE_FILES, Case, code};
use mirecs_tests::run;

/// What llc prints after running `pass` on `text`. It verifies what it reads.
fn llc(text: &str, pass: &str, options: &[String]) -> Result<String> {
    let file = tempfile::Builder::new().suffix(".mir").tempfile()?;
    fs::write(&file, text)?;
    let mut llc = Command::new("llc-22");
    run(llc.arg(format!("-run-pass={pass}")).args(options).arg(file.path()).args(["-o", "-"]))
}

fn functions_of(text: &str) -> Result<Vec<Function>> {
    Ok(mir::read("llc.mir", text, None)?.1)
}

/// Each instruction's opcode and explicit operands: what decides the machine code.
fn essence(function: &Function) -> Vec<String> {
    let explicit = |operand: Operand| match operand.as_reg() {
        Some(reg) if reg.flags.contains(RegFlags::IMPLICIT) => None,
        Some(reg) => Some(mir::reg_text(function, reg.reg)),
        None => Some(mir::operand_text(function, operand)),
    };
    let line = |inst| {
        let operands: Vec<_> = function.operands(inst).filter_map(explicit).collect();
        format!("{} {}", function.target().opcode_name(function.opcode(inst)), operands.join(", "))
    };
    code(function).map(line).collect()
}

#[test]
fn each_case_verifies_and_gives_llcs_code_unless_it_says_why_not() -> Result<()> {
    let mut faults = Vec::new();
    for file in CASE_FILES {
        for case in Case::read_all(file)? {
            let check = || -> Result<()> {
                let Ok((text, ours)) = case.expand() else {
                    anyhow::ensure!(case.differs_from_llc, "mirecs fails");
                    return Ok(());
                };
                llc(&text, "none", &case.options)?;
                let ours = essence(&ours[0]);
                let theirs =
                    essence(&functions_of(&llc(&case.mir(), &case.pass, &case.options)?)?[0]);
                anyhow::ensure!(
                    (ours != theirs) == case.differs_from_llc,
                    "{ours:?}\nllc: {theirs:?}"
                );
                Ok(())
            };
            faults.extend(check().err().map(|error| format!("{}{error}", case.input)));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    Ok(())
}
