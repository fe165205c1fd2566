//! The encoder against LLVM's assembler, disassembler and linker.

mod decoded;
mod opcodes;
mod programs;
mod relocations;

use std::fs;
use std::process::Command;

use anyhow::Result;
use mirecs_tests::encoding::Reference;
use mirecs_tests::run;

/// clang's default, under which a no-operation may take 15 bytes.
const TUNING: &str = r#""tune-cpu"="generic""#;

/// What llc emits for MIR that is ready for it.
fn emit_with_llc(text: &str, options: &[&str]) -> Result<Reference> {
    let folder = tempfile::tempdir()?;
    let (mir, object) = (folder.path().join("code.mir"), folder.path().join("code.o"));
    fs::write(&mir, text)?;
    let mut llc = Command::new("llc-22");
    llc.args(["-start-after=livedebugvalues", "-filetype=obj"]).args(options);
    run(llc.arg(mir).arg("-o").arg(&object))?;
    Reference::read(&object)
}

#[test]
fn the_probe_regenerates_the_committed_encodings() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let probe = crate::targets::build_tool("probe-aarch64", folder.path())?;
    let path = mirecs_tests::paths::workspace().join("engine/src/target/aarch64/encodings.txt");
    assert!(run(&mut Command::new(probe))? == fs::read_to_string(path)?, "see docs/encoding.md");
    Ok(())
}
