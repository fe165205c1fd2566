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
    let (commands, socket) = (scratch.path().join("commands"), scratch.path().join("socket"));
    fs::write(&commands, script)?;
    let gdb = |start: &str| {
        let mut gdb = Command::new("gdb-multiarch");
        run(gdb.args(["-batch", "-nx", "-ex", start, "-x"]).arg(&commands).arg(executable))
    };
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
