//! Real programs as MIR, built on demand into a cache.

mod cache;
mod inputs;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use mirecs_tests::{Flavour, run};

pub use cache::Cache;
pub use inputs::{INPUTS, Input, LUA_WITH_SWITCH};

/// The passes that MIR is taken before, in pipeline order.
pub const STAGES: [&str; 6] = [
    "finalize-isel",
    "machine-sink",
    "postrapseudos",
    "x86-expand-pseudo",
    "aarch64-expand-pseudo",
    "livedebugvalues",
];

/// Opens the corpus in `folder`, for the installed compilers.
pub fn open(folder: &Path) -> Result<Cache> {
    let llvm = run(Command::new("llvm-config-22").arg("--version"))?;
    let rustc = run(Command::new("rustc").arg("--version"))?;
    Cache::open(folder, format!("LLVM {llvm}{rustc}"))
}

/// One MIR file of the corpus. Displays as its path in the cache, less the extension.
#[derive(Clone, Copy)]
pub struct File {
    /// The program.
    pub input: &'static Input,
    /// The target.
    pub flavour: Flavour,
    /// The pass that it stops before: one of [`STAGES`].
    pub stage: &'static str,
}

impl File {
    /// The file for this combination, if the corpus has one.
    pub fn new(input: &'static Input, flavour: Flavour, stage: &'static str) -> Option<Self> {
        let runs_on_target = !stage.ends_with("-expand-pseudo") || stage == flavour.expand_pseudo();
        (runs_on_target && input.supports(flavour)).then_some(Self { input, flavour, stage })
    }

    /// Returns the path of the bitcode that it comes from, made if need be.
    pub fn bitcode(&self, cache: &Cache) -> Result<PathBuf> {
        self.input.bitcode(cache, self.flavour)
    }

    /// Returns the path of the MIR as llc prints it, made if need be.
    pub fn mir(&self, cache: &Cache) -> Result<PathBuf> {
        let bitcode = self.bitcode(cache)?;
        // llc copies the path that it is given into the MIR.
        let bare_name = PathBuf::from(format!("{}.bc", self.input.name));
        cache.make(&format!("{self}.mir"), &[&bitcode], |output| {
            let mut llc = self.flavour.llc_to_mir(&bare_name, self.stage, output);
            llc.current_dir(bitcode.parent().expect("bitcode is inside the cache"));
            if self.input.unwinds() {
                // Otherwise EH labels print without names, and llc cannot tell them apart again.
                llc.arg("-save-temp-labels");
            }
            llc
        })
    }
}

impl fmt::Display for File {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}.{}", self.flavour, self.input.name, self.stage)
    }
}
