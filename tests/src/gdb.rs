//! Running a program under gdb.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};

use crate::{Flavour, run};

/// Stops `executable` at its first instruction, runs the commands of `script`, and returns what was printed.
///
/// The script starts the program with `continue`.
pub fn debug(flavour: Flavour, executable: &Path, script: &str) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let socket = scratch.path().join("socket");
    let gdb = |start: &str| gdb(start, script, executable, &[]);
    let mut program = flavour.execute(executable);
    if program.get_program() == executable {
        return gdb("starti");
    }
    program.env("QEMU_GDB", &socket).stdout(Stdio::null()).stderr(Stdio::null());
    let mut qemu = program.spawn().context("cannot start qemu")?;
    while !socket.exists() && qemu.try_wait()?.is_none() {
        thread::sleep(Duration::from_millis(5));
    }
    let printed = gdb(&format!("target remote {}", socket.display()));
    qemu.kill()?;
    qemu.wait()?;
    printed
}

/// [`debug`] for a program of this machine that takes arguments.
pub fn debug_with_arguments(executable: &Path, arguments: &[&str], script: &str) -> Result<String> {
    gdb("starti", script, executable, arguments)
}

fn gdb(start: &str, script: &str, executable: &Path, arguments: &[&str]) -> Result<String> {
    let commands = tempfile::NamedTempFile::new()?;
    fs::write(&commands, script)?;
    let mut gdb = Command::new("gdb-multiarch");
    gdb.args(["-batch", "-nx", "-ex", start, "-x"]).arg(commands.path());
    run(gdb.arg("--args").arg(executable).args(arguments))
}
