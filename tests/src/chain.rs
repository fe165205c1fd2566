//! Compiling a program with mirecs in place of some of llc's passes.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::llvm::{Start, llc_ready};
use crate::{Flavour, run};

/// A compiler in which mirecs runs `passes`, and llc all that lies before, between and after.
/// llc verifies each file that it reads.
pub struct Chain<'a> {
    /// The target.
    pub flavour: Flavour,
    /// The `mirecs` program.
    pub mirecs: &'a Path,
    /// The folder that holds tools/llc-ready.
    pub shared: &'a Path,
    /// LLVM's names for the passes, in the order of its pipeline.
    pub passes: &'a [&'a str],
    /// Further options for llc.
    pub llc_options: &'a [&'a str],
}

impl Chain<'_> {
    /// Compiles `bitcode` and returns the path of the object. It and each stage are left in `folder`.
    pub fn compile(&self, bitcode: &Path, folder: &Path) -> Result<PathBuf> {
        let (mut input, mut start) = (bitcode.to_owned(), None);
        let llc = |input: &Path, start: Option<Start>, goal: &str, output: &Path| {
            let mut llc = self.flavour.llc();
            llc.args(self.llc_options).args(start.map(|start| start.to_string()));
            run(llc.arg(goal).arg(input).arg("-o").arg(output))
        };
        for pass in self.passes {
            let [before, after, ready] = ["before", "after", "ready"]
                .map(|stage| folder.join(format!("{pass}.{stage}.mir")));
            llc(&input, start, &format!("-stop-before={pass}"), &before)?;
            run(Command::new(self.mirecs).args(["run", "-p", pass, "-o"]).args([&after, &before]))?;
            run(&mut llc_ready(self.shared, &after, &ready))?;
            (input, start) = (ready, Some(Start::After(pass)));
        }
        let object = folder.join("chained.o");
        llc(&input, start, "-filetype=obj", &object)?;
        Ok(object)
    }
}
