//! Our objects, as linkers, unwinders, gdb and llvm-dwarfdump see them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use mirecs_tests::objects::{Halves, check_same_unwinding, dwarfdump, emit, verify};
use mirecs_tests::paths::{fixture, mirecs};
use mirecs_tests::{Flavour, gdb, run};
use tempfile::TempDir;

use crate::locations_under_gdb::check_probes;
use crate::sample;

const TARGETS: [Flavour; 2] = [Flavour::X86, Flavour::A64];

/// A source file, with its functions compiled by mirecs and by llc.
struct Build {
    flavour: Flavour,
    folder: TempDir,
    halves: Halves,
    theirs: PathBuf,
}

impl Build {
    /// Also checks the DWARF and the unwind table.
    fn new(flavour: Flavour, source: &str, options: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let [bitcode, theirs] = ["whole.bc", "theirs.o"].map(|name| folder.path().join(name));
        run(flavour.clang_to_bitcode(&fixture(source), &bitcode).args(options))?;
        let halves = Halves::compile(flavour, mirecs(), &bitcode, folder.path())?;
        run(flavour.llc().arg("-filetype=obj").arg(&halves.bitcode).arg("-o").arg(&theirs))?;
        verify(&halves.functions)?;
        assert_ne!(check_same_unwinding(&theirs, &halves.functions)?, 0);
        Ok(Self { flavour, folder, halves, theirs })
    }

    fn link(&self, functions: &Path, others: &[&Path]) -> Result<PathBuf> {
        let program = functions.with_extension("");
        let inputs = [&[functions, &self.halves.data], others, &["-lstdc++".as_ref()]].concat();
        self.flavour.link(&inputs, &program).map(|()| program)
    }

    /// llc's program, and ours.
    fn programs(&self) -> Result<[PathBuf; 2]> {
        Ok([self.link(&self.theirs, &[])?, self.link(&self.halves.functions, &[])?])
    }
}

/// Block 3 is reached with and without the prologue, and block 4 through block 3. The search may come either way first.
#[test]
fn a_block_that_may_skip_the_prologue_has_no_saved_registers() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [mir, object] = ["in.mir", "out.o"].map(|name| folder.path().join(name));
    for successors in ["%bb.1, %bb.2", "%bb.2, %bb.1"] {
        let text = format!(
            "--- |
  target triple = \"x86_64-linux-gnu\"
  define void @f() {{ ret void }}
...
---
name: f
body: |
  bb.0:
    successors: {successors}
    JCC_1 %bb.2, 4, implicit $eflags
  bb.1:
    JMP_1 %bb.3
  bb.2:
    PUSH64r $rbx, implicit-def $rsp, implicit $rsp
    CFI_INSTRUCTION def_cfa_offset 16
    CFI_INSTRUCTION offset $rbx, -16
    $rbx = POP64r implicit-def $rsp, implicit $rsp
    CFI_INSTRUCTION def_cfa_offset 8
  bb.3:
    NOOP
  bb.4:
    RET64
...
"
        );
        std::fs::write(&mir, text)?;
        emit(mirecs(), &mir, &object)?;
        let table = dwarfdump("--eh-frame", &object)?;
        let last = table.lines().rfind(|line| line.starts_with("  0x"));
        assert_eq!(last, Some("  0x6: CFA=RSP+8: RIP=[CFA-8]"), "{successors}: {table}");
    }
    Ok(())
}

#[test]
fn the_sample_runs_from_our_object() -> Result<()> {
    for flavour in TARGETS {
        let build = Build::new(flavour, "sample/sample.c", &[])?;
        let program = build.link(&build.halves.functions, &[])?;
        assert_eq!(run(&mut flavour.execute(&program))?, sample::OUTPUT, "{flavour}");
    }
    Ok(())
}

#[test]
fn exceptions_take_the_paths_that_they_take_in_llcs_code() -> Result<()> {
    for flavour in TARGETS {
        let build = Build::new(flavour, "objects/exceptions.cpp", &["-std=c++14", "-w"])?;
        let [theirs, ours] = build.programs()?.map(|program| run(&mut flavour.execute(&program)));
        let expected = theirs?;
        assert!(expected.contains("derived 4 base 4") && expected.ends_with("terminated\n"));
        assert_eq!(ours?, expected, "{flavour}");

        if flavour == Flavour::X86 {
            // GNU ld, which refuses to make the loader patch code or tables.
            let (Halves { functions, data, .. }, folder) = (&build.halves, build.folder.path());
            let [library, program] = ["libwhole.so", "dynamic"].map(|name| folder.join(name));
            let clang = || {
                let mut clang = flavour.clang();
                clang
                    .args(["-fuse-ld=bfd", "-Wl,-z,text,--fatal-warnings"])
                    .args([functions, data]);
                clang.arg("-lstdc++");
                clang
            };
            run(clang().args(["-shared", "-o"]).arg(library))?;
            run(clang().args(["-pie", "-o"]).arg(&program))?;
            assert_eq!(run(&mut Command::new(program))?, expected);
        }
    }
    Ok(())
}

#[test]
fn gdb_shows_homes_second_returns_and_landing_pads_from_our_dwarf() -> Result<()> {
    for flavour in TARGETS {
        let build = Build::new(flavour, "gdb/subject.cpp", &[])?;
        let probes = build.folder.path().join("probes.o");
        let mut clang = flavour.clang();
        run(clang.args(["-O0", "-c"]).arg(fixture("gdb/probes.cpp")).arg("-o").arg(&probes))?;
        let program = build.link(&build.halves.functions, &[&probes])?;
        check_probes(flavour, &program, &program)?;
    }
    Ok(())
}

/// What comes before the dashes must be as from llc's DWARF.
const TYPES_SCRIPT: &str = "set print address off
    set print frame-arguments none
    set print entry-values no
    set print static-members off
    set filename-display basename
    break shapes::measure
    break probe
    continue
    continue
    echo ====\\n
    backtrace 5
    up-silently
    print record
    print this->id
    print this->items
    print *this
    ptype Record
    ptype/o Pun
    ptype shapes::Root
    up-silently
    print scale
    down-silently
    ptype Colour
    ptype Mask
    whatis field
    whatis record.pun.bytes[0]
    whatis shapes::measure
    echo ----\\n
    up-silently 2
    info args
    up-silently
    print pair
    print negative
    print widened
    print scoped
    print constant
    print kept
    print *address
    print passed_on
    backtrace
";

#[test]
fn gdb_shows_types_scopes_pieces_and_entry_values() -> Result<()> {
    for flavour in Flavour::ALL {
        let programs = Build::new(flavour, "objects/types.cpp", &[])?;
        let [theirs, ours] = programs.programs()?;
        let shared_script = TYPES_SCRIPT.split("echo ----").next().expect("it has a start");
        let theirs = gdb::debug(flavour, &theirs, shared_script)?;
        let ours = gdb::debug(flavour, &ours, TYPES_SCRIPT)?;
        let after_stop = |text: &str| text.split_once("====").expect("gdb stopped").1.to_owned();
        let ours = after_stop(&ours);
        let (types, values) = ours.split_once("----\n").expect("the script ran");
        assert!(types.contains("grid = {{1, 2, 3}, {4, 5, 6}}, colour = Red"), "{types}");
        assert_eq!(types, after_stop(&theirs), "{flavour}");

        let shown: Vec<_> =
            values.lines().filter_map(|line| Some(line.split_once(" = ")?.1)).collect();
        let pair = "{low = 1234567890188, high = 20}";
        let expected = ["16", pair, "-5", "-5", "8", "1234567890123", "-6", "30", "41"];
        assert_eq!(shown, expected, "{flavour}: {values}");
        assert!(values.contains("tail_calls"), "{flavour}: {values}");
    }
    Ok(())
}

#[test]
fn a_location_ends_inside_the_call_and_before_the_padding() -> Result<()> {
    let object = tempfile::NamedTempFile::new()?;
    emit(mirecs(), &fixture("objects/points.mir"), object.path())?;
    let location = |name: &str| -> Result<Vec<String>> {
        let entry = dwarfdump(&format!("--name={name}"), object.path())?;
        let ranges = entry.lines().map(str::trim).filter(|line| line.starts_with('['));
        Ok(ranges.map(|range| range.replace("0x000000000000000", "")).collect())
    };
    // The call takes bytes 3 to 7, the second load 8 to 10, and the padding the rest up to 16.
    assert_eq!(location("doomed")?, ["[3, 4): DW_OP_reg2 RCX)"]);
    assert_eq!(location("late")?, ["[8, b): DW_OP_reg0 RAX)"]);
    Ok(())
}
