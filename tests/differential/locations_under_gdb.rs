//! What gdb shows of address-taken variables, after `longjmp` and in landing pads, given our locations.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mirecs_engine::mir;
use mirecs_systems::check::check;
use mirecs_tests::llvm::{Start, compile_mir};
use mirecs_tests::locations::Pass;
use mirecs_tests::paths::fixture;
use mirecs_tests::{Flavour, gdb, run};

/// How many probes a run of subject.cpp passes.
const PROBES: usize = 17;

/// Keeps the code at one address, whatever tables stand before it.
const LINK_OPTIONS: [&str; 2] = ["-lstdc++", "-Wl,--section-start=.text=0x1000000"];

/// Prints `probe KIND NAME EXPECTED SHOWN` at each probe, with the debug information of `symbols`.
fn script(symbols: &Path) -> String {
    let breakpoint = |kind| {
        format!(
            r#"break {kind}_show
            commands
              silent
              printf "probe {kind} %s %ld ", name, value
              set $name = name
              up-silently
              eval "output %s", $name
              echo \n
              continue
            end
            "#
        )
    };
    let (must, may) = (breakpoint("must"), breakpoint("may"));
    format!("symbol-file {}\n{must}{may}continue\n", symbols.display())
}

/// Builds the same code twice: by LLVM alone, to run, and with our locations, for gdb to read.
///
/// The second cannot catch exceptions, because MIR has no place for the table of call sites.
fn build(flavour: Flavour, folder: &Path) -> Result<[PathBuf; 2]> {
    let [bitcode, mir, theirs, ours, probes] =
        ["subject.bc", "subject.mir", "theirs.o", "ours.o", "probes.o"].map(|it| folder.join(it));
    run(&mut flavour.clang_to_bitcode(&fixture("gdb/subject.cpp"), &bitcode))?;
    // Otherwise EH labels print without names, and llc cannot tell them apart again.
    run(flavour.llc_to_mir(&bitcode, "livedebugvalues", &mir).arg("-save-temp-labels"))?;
    let text = fs::read(&mir)?;
    let (module, before) = mir::read("subject.mir", &text, None)?;
    let after: Vec<_> = before.iter().map(|function| Pass::default().run(function)).collect();
    for (before, after) in before.iter().zip(&after) {
        assert_eq!(check(before, after)?.wrong, [], "{flavour}: {}", before.name());
    }
    fs::write(&mir, mir::print(&module, &after))?;
    compile_mir(flavour, &mir, Start::After("livedebugvalues"), &ours)?;
    run(flavour.llc().arg("-filetype=obj").arg(&bitcode).arg("-o").arg(&theirs))?;
    run(flavour.clang().args(["-O0", "-c"]).arg(fixture("gdb/probes.cpp")).arg("-o").arg(&probes))?;
    let link = |object: PathBuf| {
        let ([library, layout], program) = (LINK_OPTIONS.map(Path::new), object.with_extension(""));
        flavour.link(&[&object, &probes, library, layout], &program).map(|()| program)
    };
    Ok([link(theirs)?, link(ours)?])
}

#[test]
fn gdb_shows_homes_second_returns_and_landing_pads_rightly() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    for flavour in Flavour::ALL {
        let [program, symbols] = build(flavour, scratch.path())?;
        check_probes(flavour, &program, &symbols)?;
    }
    Ok(())
}

/// Runs a build of subject.cpp, and judges what gdb shows with the debug information of `symbols`.
pub fn check_probes(flavour: Flavour, program: &Path, symbols: &Path) -> Result<()> {
    let printed = gdb::debug(flavour, program, &script(symbols))?;
    let probes: Vec<_> = printed.lines().filter_map(|it| it.strip_prefix("probe ")).collect();
    assert_eq!(probes.len(), PROBES, "{flavour}:\n{printed}");
    let is_wrong = |probe: &&str| match probe.splitn(4, ' ').collect::<Vec<_>>()[..] {
        ["may", _, _, "<optimized out>"] => false,
        [_, _, expected, shown] => expected != shown,
        _ => true,
    };
    assert_eq!(probes.into_iter().filter(is_wrong).collect::<Vec<_>>(), [""; 0], "{flavour}");
    Ok(())
}
