//! How each side of a comparison is run, and how its MIR becomes an object.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use mirecs_engine::ir::Function;
use mirecs_engine::mir;
use mirecs_tests::dwarf::{self, Coverage};
use mirecs_tests::llvm::{Start, llc_ready, machine_code};
use mirecs_tests::run;
use tempfile::TempDir;

use crate::corpus::{Cache, File};

/// Past these limits llc would skip work, and so look faster and cover less.
const LIFTED_CUT_OFFS: [&str; 3] = [
    "-livedebugvalues-input-bb-limit=4294967295",
    "-livedebugvalues-input-dbg-value-limit=4294967295",
    "-livedebugvalues-max-stack-slots=4294967295",
];

/// Options for `prlimit`: 6 GB and ten minutes. Restarted from early MIR, llc can reuse an
/// instruction number and then follow a cycle of substitutions for ever.
const LLC_LIMITS: [&str; 3] = ["--as=6000000000", "--cpu=600", "--core=0"];

/// A sed script that leaves memory operands without their address where it is an IR constant.
/// llc copies its whole metadata table to parse each one, which takes minutes on all of SQLite.
const DROP_CONSTANT_ADDRESSES: &str = "/ :: /s/ (from|into|on) `[^`]*`( [+-] [0-9]+)?//g";

/// A sed script that drops the label that llc prints in a few CFI instructions and then rejects.
const DROP_CFI_LABELS: &str = "/ CFI_INSTRUCTION /s/<mcsymbol [^>]*>//";

/// The two programs to compare, and the folders that they work in.
pub struct Sides {
    pub(super) cache: Cache,
    pub(super) mirecs: PathBuf,
    pub(super) shared: PathBuf,
    scratch: TempDir,
}

/// An object file that llc made from one side's MIR.
pub(super) struct Object {
    path: PathBuf,
    pub coverage: Coverage,
}

impl Sides {
    /// Prepares to compare the program `mirecs` with llc. `shared` holds tools/llc-ready.
    pub fn new(cache: Cache, mirecs: PathBuf, shared: &Path) -> Result<Self> {
        let shared = shared.canonicalize().with_context(|| {
            format!("cannot find {}, which should hold tools/llc-ready", shared.display())
        })?;
        Ok(Self { cache, mirecs, shared, scratch: tempfile::tempdir()? })
    }

    /// A path for a file that lasts only for this run.
    pub(super) fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The MIR that mirecs reads: exactly what llc printed.
    pub(crate) fn raw_mir(&self, file: File) -> Result<PathBuf> {
        file.mir(&self.cache)
    }

    /// The MIR that llc reads.
    pub(super) fn ready_mir(&self, file: File) -> Result<PathBuf> {
        let raw = self.raw_mir(file)?;
        let tool = PathBuf::from(llc_ready(&self.shared, &raw, &raw).get_program());
        let command = |ready: &Path| self.make_ready(file, &raw, ready);
        self.cache.make(&format!("llc/{file}.ready.mir"), &[&raw, &tool], command)
    }

    /// llc-ready, followed on a huge input by [`DROP_CONSTANT_ADDRESSES`] and [`DROP_CFI_LABELS`].
    fn make_ready(&self, file: File, mir: &Path, ready: &Path) -> Command {
        let tool = llc_ready(&self.shared, mir, ready);
        if !file.input.is_huge() {
            return tool;
        }
        let mut both = Command::new("sh");
        both.args(["-c", r#""$0" "$1" "$2" && LC_ALL=C sed -i -E "$3" "$2""#]);
        both.arg(tool.get_program()).args(tool.get_args());
        both.arg([DROP_CONSTANT_ADDRESSES, DROP_CFI_LABELS].join(";"));
        both
    }

    /// Runs `pass` of mirecs on `raw`, with further `options`, and returns the path of its output.
    pub(super) fn run_mirecs(&self, pass: &str, raw: &Path, options: &[&Path]) -> Result<PathBuf> {
        let output = self.scratch("ours.mir");
        // An earlier file's output must not stand in for one that is never written.
        fs::write(&output, "")?;
        let mut mirecs = Command::new(&self.mirecs);
        run(mirecs.args(["run", "-p", pass]).args(options).arg("-o").arg(&output).arg(raw))?;
        Ok(output)
    }

    /// Has llc read `mir`, which mirecs wrote for `file`. It verifies each function as it does so.
    pub(super) fn verify_with_llc(&self, file: File, mir: &Path) -> Result<()> {
        let ready = self.scratch("ours.ready.mir");
        run(&mut self.make_ready(file, mir, &ready))?;
        let mut llc = file.flavour.llc();
        llc.arg(Start::Before(file.stage).to_string()).arg(format!("-stop-before={}", file.stage));
        run(llc.arg("-filetype=null").arg(&ready)).map(drop)
    }

    /// The object that llc makes of `ready`, the [`Self::ready_mir`] of `file`, by itself.
    pub(super) fn llvm_object(&self, file: File, ready: &Path) -> Result<Object> {
        let path = self.cache.make(&format!("llc/{file}.o"), &[ready], |object| {
            llc_to_object(file, ready, Start::Before(file.stage), object)
        })?;
        let statistics = self.cache.make(&format!("llc/{file}.json"), &[&path], |json| {
            let mut dwarfdump = dwarf::statistics(&path);
            dwarfdump.arg("-o").arg(json);
            dwarfdump
        })?;
        Ok(Object { path, coverage: serde_json::from_slice(&fs::read(statistics)?)? })
    }

    /// The object that llc makes of `mir`, which mirecs wrote for `file`.
    pub(super) fn our_object(&self, file: File, mir: &Path, start: Start) -> Result<Object> {
        let (ready, path) = (self.scratch("ours.ready.mir"), self.scratch("ours.o"));
        run(&mut self.make_ready(file, mir, &ready))?;
        run(&mut llc_to_object(file, &ready, start, &path))?;
        Ok(Object { coverage: dwarf::coverage(&path)?, path })
    }
}

/// The functions of a MIR file.
pub(super) fn functions(path: &Path) -> Result<Vec<Function>> {
    Ok(mir::read(&path.to_string_lossy(), &fs::read(path)?, None)?.1)
}

fn llc_to_object(file: File, ready: &Path, start: Start, object: &Path) -> Command {
    let mut llc = file.flavour.llc_to_object(ready, start, object);
    if file.stage == "finalize-isel" {
        // MIR ties a stack object to its alloca by name, and this pass crashes on unnamed ones.
        llc.arg("-no-stack-coloring");
    }
    unhindered(&llc)
}

/// `llc` with its own cut-offs lifted, and bounded instead by limits that fail loudly.
pub(super) fn unhindered(llc: &Command) -> Command {
    let mut bounded = Command::new("prlimit");
    bounded.args(LLC_LIMITS).arg(llc.get_program()).args(llc.get_args()).args(LIFTED_CUT_OFFS);
    bounded
}

/// Fails with the first difference between the machine code of two objects.
pub(super) fn check_same_code(llvm: &Object, ours: &Object) -> Result<()> {
    let (llvm, ours) = (machine_code(&llvm.path)?, machine_code(&ours.path)?);
    if llvm == ours {
        return Ok(());
    }
    let difference = llvm.lines().zip(ours.lines()).find(|(llvm, ours)| llvm != ours);
    let Some((llvm, ours)) = difference else { bail!("the machine code differs in length") };
    bail!("the machine code differs\nLLVM:   {llvm}\nmirecs: {ours}")
}
