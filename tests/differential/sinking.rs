//! `machine-sink` against llc's verifier and LLVM's own tests.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use mirecs_engine::mir;
use mirecs_engine::target::Triple;
use mirecs_tests::sinking::{random_module, sink_and_judge};
use mirecs_tests::{Flavour, paths, run};

/// Sinks the module `text` into the file `output`.
fn sink_module(text: &str, triple: Option<Triple>, output: &Path) -> Result<()> {
    let (module, functions) = mir::read("input.mir", text, triple)?;
    let sunk: Result<Vec<_>> = functions.iter().map(|it| sink_and_judge(it, 8)).collect();
    Ok(fs::write(output, mir::print(&module, &sunk?))?)
}

#[test]
fn llc_verifies_sunk_random_functions() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("sunk.mir");
    for flavour in Flavour::ALL {
        for seed in 0..40 {
            sink_module(&random_module(flavour, flavour != Flavour::A64, seed), None, &output)?;
            run(flavour.llc().args(["-run-pass=machineverifier", "-filetype=null"]).arg(&output))?;
        }
    }
    Ok(())
}

#[test]
fn llvms_tests_pass() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("sunk.mir");
    for name in ["machinesink.mir", "machinesink-subreg.mir", "sink-leaves-undef.mir"] {
        let test = paths::shared().join("llvm-tests/machine-sink").join(name);
        sink_module(&fs::read_to_string(&test)?, Some(Triple::X86_64_LINUX), &output)?;
        run(Command::new("FileCheck-22").arg(&test).stdin(File::open(&output)?))?;
    }
    Ok(())
}
