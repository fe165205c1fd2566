//! The target tables against LLVM, and the instruction effects against LLVM and real execution.

mod cases;
mod execution;
mod hooks;
mod model;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use mirecs_tests::paths::workspace;
use mirecs_tests::run;

/// Compiles one of the C++ programs in engine/tools into `folder`.
pub fn build_tool(name: &str, folder: &Path) -> Result<PathBuf> {
    let flags = run(Command::new("llvm-config-22").args(["--cxxflags", "--ldflags", "--libs"]))?;
    let tool = folder.join(name);
    run(Command::new("clang++-22")
        .arg(workspace().join(format!("engine/tools/{name}.cpp")))
        .args(flags.split_whitespace())
        .arg("-o")
        .arg(&tool))?;
    Ok(tool)
}

#[test]
fn the_dump_tool_regenerates_the_committed_descriptions() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tool = build_tool("dump-target", folder.path())?;
    for (arch, name) in [("x86_64", "x86"), ("aarch64", "aarch64")] {
        let path = workspace().join(format!("engine/src/target/{name}/description.txt"));
        let is_same = run(Command::new(&tool).arg(arch))? == std::fs::read_to_string(&path)?;
        ensure!(is_same, "{} is not what the tool prints: see docs/targets.md", path.display());
    }
    Ok(())
}
