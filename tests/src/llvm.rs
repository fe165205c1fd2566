//! Compiling, linking and running programs with LLVM 22.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::run;

/// A target, with the form that its debug instructions take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// x86-64, which uses instruction references.
    X86,
    /// AArch64 with `DBG_VALUE`, LLVM's default there.
    A64,
    /// AArch64 with instruction references.
    A64Ir,
}

impl Flavour {
    /// Every flavour.
    pub const ALL: [Self; 3] = [Self::X86, Self::A64, Self::A64Ir];

    /// The name used in paths and on command lines.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86 => "x86",
            Self::A64 => "a64",
            Self::A64Ir => "a64ir",
        }
    }

    /// The target triple.
    pub fn triple(self) -> &'static str {
        match self {
            Self::X86 => "x86_64-linux-gnu",
            Self::A64 | Self::A64Ir => "aarch64-linux-gnu",
        }
    }

    /// The name of the target's own pseudo-expansion pass.
    pub fn expand_pseudo(self) -> &'static str {
        match self {
            Self::X86 => "x86-expand-pseudo",
            Self::A64 | Self::A64Ir => "aarch64-expand-pseudo",
        }
    }

    /// clang, set to optimise for this target and to record no path of this machine.
    pub fn clang(self) -> Command {
        let mut clang = Command::new("clang-22");
        clang.arg(format!("--target={}", self.triple()));
        clang.args(["-O2", "-g", "-fPIC", "-fdebug-compilation-dir=."]);
        clang
    }

    /// clang, set to compile `source` to `bitcode`. A relative `source` is recorded as given.
    pub fn clang_to_bitcode(self, source: &Path, bitcode: &Path) -> Command {
        let mut clang = self.clang();
        clang.args(["-emit-llvm", "-c"]).arg(source).arg("-o").arg(bitcode);
        clang
    }

    /// llc, with the options that both writing and reading this flavour's MIR need.
    pub fn llc(self) -> Command {
        let mut llc = Command::new("llc-22");
        llc.args(["-O2", "-relocation-model=pic", "-emit-call-site-info"]);
        if self == Self::A64Ir {
            llc.arg("-experimental-debug-variable-locations=true");
        }
        llc
    }

    /// llc, set to write the MIR that `bitcode` has become just before `pass`.
    pub fn llc_to_mir(self, bitcode: &Path, pass: &str, mir: &Path) -> Command {
        let mut llc = self.llc();
        llc.arg(format!("-stop-before={pass}")).arg(bitcode).arg("-o").arg(mir);
        llc
    }

    /// llc, set to finish compiling `ready`, an output of [`llc_ready`], to an object file.
    pub fn llc_to_object(self, ready: &Path, start: Start, object: &Path) -> Command {
        let mut llc = self.llc();
        llc.arg(start.to_string()).arg("-filetype=obj").arg(ready).arg("-o").arg(object);
        llc
    }

    /// Links objects and C sources into a static executable.
    pub fn link(self, inputs: &[&Path], executable: &Path) -> Result<()> {
        let mut clang = self.clang();
        clang.args(["-static", "-fuse-ld=lld"]).args(inputs).args(["-lm", "-o"]).arg(executable);
        run(&mut clang).map(drop)
    }

    /// The command that runs `executable`: itself on a host of its kind, otherwise under qemu.
    pub fn execute(self, executable: &Path) -> Command {
        let (architecture, _) = self.triple().split_once('-').expect("a triple has parts");
        if architecture == std::env::consts::ARCH {
            return Command::new(executable);
        }
        let mut qemu = Command::new(format!("qemu-{architecture}"));
        qemu.arg(executable);
        qemu
    }
}

impl fmt::Display for Flavour {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Flavour {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|flavour| flavour.name() == name);
        found.context("expected x86, a64 or a64ir")
    }
}

/// Where llc takes up its pipeline when it reads MIR. Displays as llc's option.
#[derive(Clone, Copy, Debug)]
pub enum Start<'a> {
    /// With the named pass.
    Before(&'a str),
    /// With the pass that follows the named one.
    After(&'a str),
}

impl fmt::Display for Start<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Before(pass) => write!(formatter, "-start-before={pass}"),
            Self::After(pass) => write!(formatter, "-start-after={pass}"),
        }
    }
}

/// The `shared` folder's llc-ready, set to rewrite `mir` so that llc can read it, and quickly.
pub fn llc_ready(shared: &Path, mir: &Path, ready: &Path) -> Command {
    let mut tool = Command::new(shared.join("tools/llc-ready"));
    tool.arg(mir).arg(ready);
    tool
}

/// Compiles `mir` to `object` through llc-ready, whose output is left beside `object`.
pub fn compile_mir(flavour: Flavour, mir: &Path, start: Start, object: &Path) -> Result<()> {
    let ready = object.with_extension("ready.mir");
    run(&mut llc_ready(&crate::paths::shared(), mir, &ready))?;
    run(&mut flavour.llc_to_object(&ready, start, object)).map(drop)
}

/// The code of `object`, disassembled with its bytes and relocations: equal for equal code.
pub fn machine_code(object: &Path) -> Result<String> {
    let listing =
        run(Command::new("llvm-objdump-22").args(["--disassemble", "--reloc"]).arg(object))?;
    // What comes before the first section is the file's name.
    let start = listing.find("Disassembly of section");
    Ok(listing[start.with_context(|| format!("{} holds no code", object.display()))?..].to_owned())
}
