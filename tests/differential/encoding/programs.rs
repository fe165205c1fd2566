//! Whole functions against llc: branches, padding, relocations, constants and jump tables.

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;

use anyhow::Result;
use fastrand::Rng;
use mirecs_engine::mir;
use mirecs_tests::encoding::{Reference, encode};
use mirecs_tests::{Flavour, paths, run};

use super::{TUNING, emit_with_llc};

/// clang's options and llc's.
#[rustfmt::skip]
const BUILDS: &[(Flavour, &str, &str)] = &[
    (Flavour::X86, "", ""),
    (Flavour::X86, "-O0", "-O0"),
    (Flavour::X86, "-Os -fno-pic", "-relocation-model=static"),
    (Flavour::X86, "-march=haswell -fno-plt -ftls-model=initial-exec", ""),
    (Flavour::X86, "-march=skylake-avx512 -mtls-dialect=gnu2", "-enable-tlsdesc"),
    (Flavour::X86, "-mcmodel=large -fno-pic", "-relocation-model=static"),
    (Flavour::A64, "", ""),
    (Flavour::A64, "-O0 -fno-jump-tables", "-O0"),
    (Flavour::A64, "-Os -fno-pic -march=armv8.2-a+fp16", "-relocation-model=static"),
    (Flavour::A64, "-mcmodel=large -fno-pic", "-relocation-model=static"),
    (Flavour::A64, "-mcmodel=tiny", ""),
];

#[test]
fn compiled_programs_encode_as_in_llvm() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [bitcode, mir, object] = ["a.bc", "a.mir", "a.o"].map(|name| folder.path().join(name));
    let (source, mut kinds) = (paths::fixture("encoding/addresses.c"), HashSet::new());
    let mut failures = String::new();
    for &(flavour, clang_options, llc_options) in BUILDS {
        let mut clang = flavour.clang_to_bitcode(&source, &bitcode);
        run(clang.arg("-g0").args(clang_options.split_whitespace()))?;
        let llc = || {
            let mut llc = std::process::Command::new("llc-22");
            llc.args(["-relocation-model=pic", "-function-sections"]);
            llc.args(llc_options.split_whitespace()).arg(&bitcode);
            llc
        };
        run(llc().args(["-stop-before=livedebugvalues", "-o"]).arg(&mir))?;
        run(llc().args(["-filetype=obj", "-o"]).arg(&object))?;
        let reference = Reference::read(&object)?;
        for function in mir::read("a.mir", &fs::read(&mir)?, None)?.1 {
            let outcome = encode(&function).and_then(|code| {
                kinds.extend(code.relocations.iter().map(|relocation| relocation.kind));
                reference.compare(&function, &code)
            });
            if let Err(error) = outcome {
                writeln!(failures, "{flavour} {clang_options}: {error:#}")?;
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(kinds.len() >= 30, "{kinds:?}");
    Ok(())
}

#[test]
fn x86_branches_and_padding_settle_as_in_llvm() -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let (mut definitions, mut documents) = (String::new(), String::new());
    for function in 0..200 {
        writeln!(definitions, "  define void @f{function}() nounwind {TUNING} {{ unreachable }}")?;
        writeln!(documents, "---\nname: f{function}\nalignment: 32\nfailedISel: true\nbody: |")?;
        for block in 0..40i32 {
            let align = if rng.u8(..8) == 0 { 4 << rng.u8(..4) } else { 1 };
            writeln!(documents, "  bb.{block} (align {align}):")?;
            documents += &"    $rax = MOV64ri 81985529216486895\n".repeat(rng.usize(..3));
            documents += &"    NOOP\n".repeat(rng.usize(..4));
            // About eight blocks are as far as a short branch goes.
            let to = (block + rng.i32(-10..10)).clamp(0, 39);
            writeln!(documents, "    JCC_1 %bb.{to}, {}, implicit $eflags", rng.u8(..16))?;
            if rng.u8(..4) == 0 || block == 39 {
                writeln!(documents, "    JMP_1 %bb.{}", rng.u8(..40))?;
            }
        }
    }
    let text =
        format!("--- |\n  target triple = \"x86_64-linux-gnu\"\n{definitions}...\n{documents}");
    let reference = emit_with_llc(&text, &[])?;
    let (_, functions) = mir::read("branches.mir", &text, None)?;
    functions.iter().try_for_each(|function| reference.compare(function, &encode(function)?))
}
