//! The committed sample is what LLVM makes of sample.c, and it is a working program.

use std::fs;
use std::path::Path;

use anyhow::Result;
use mirecs_tests::llvm::{Start, compile_mir};
use mirecs_tests::{Flavour, dwarf, paths, run};

/// What sample.c prints.
pub const OUTPUT: &str = "energy 10975413, bounces 33, checksum 3ffcc75e67aeada0\n";

/// With `UPDATE_SAMPLE` set, this remakes the MIR files first.
#[test]
fn the_sample_mir_is_made_from_the_sample_source() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (bitcode, mir) = (Path::new("sample.bc"), Path::new("sample.mir"));
    fs::copy(paths::fixture("sample/sample.c"), scratch.path().join("sample.c"))?;
    for flavour in Flavour::ALL {
        let mut clang = flavour.clang_to_bitcode(Path::new("sample.c"), bitcode);
        run(clang.arg("-fno-ident").current_dir(&scratch))?;
        run(flavour.llc_to_mir(bitcode, "livedebugvalues", mir).current_dir(&scratch))?;
        let fresh = fs::read_to_string(scratch.path().join(mir))?;
        let committed = paths::fixture(format!("sample/{flavour}.mir"));
        if std::env::var_os("UPDATE_SAMPLE").is_some() {
            fs::write(&committed, &fresh)?;
        }
        assert!(fresh == fs::read_to_string(&committed)?, "{flavour}.mir is out of date");
    }
    Ok(())
}

#[test]
fn llc_turns_the_sample_into_a_working_program_with_variable_locations() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (object, program) = (scratch.path().join("sample.o"), scratch.path().join("sample"));
    for flavour in Flavour::ALL {
        let mir = paths::fixture(format!("sample/{flavour}.mir"));
        compile_mir(flavour, &mir, Start::Before("livedebugvalues"), &object)?;
        flavour.link(&[&object], &program)?;
        assert_eq!(run(&mut flavour.execute(&program))?, OUTPUT, "{flavour}");
        let coverage = dwarf::coverage(&object)?;
        assert!(coverage.covered > coverage.scope / 2, "{flavour}: {coverage:?}");
    }
    Ok(())
}
