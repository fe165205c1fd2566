//! C programs built through both expansion passes behave as they do when clang builds them alone.

use std::fs;

use anyhow::Result;
use mirecs_tests::chain::Chain;
use mirecs_tests::{Flavour, paths, run};

/// Builds a fixture at an optimisation `level`, checks that our passes met each of `pseudos`,
/// and returns what the program prints.
fn through_mirecs(
    flavour: Flavour,
    file: &str,
    level: &str,
    options: &[&str],
    pseudos: &[&str],
) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let (bitcode, program) = (scratch.path().join("program.bc"), scratch.path().join("program"));
    run(flavour
        .clang_to_bitcode(&paths::fixture("expand").join(file), &bitcode)
        .arg(level)
        .args(options))?;
    let passes = &["postrapseudos", flavour.expand_pseudo()];
    let llc_options = &[if level == "-Oz" { "-O2" } else { level }];
    let chain =
        Chain { flavour, mirecs: paths::mirecs(), shared: &paths::shared(), passes, llc_options };
    let object = chain.compile(&bitcode, scratch.path())?;
    let stages =
        passes.map(|pass| fs::read_to_string(scratch.path().join(format!("{pass}.before.mir"))));
    let met = stages.into_iter().collect::<Result<String, _>>()?;
    for pseudo in pseudos {
        assert!(
            met.split_whitespace().any(|word| word == *pseudo),
            "{file} has no {pseudo} at {level} {options:?}"
        );
    }
    flavour.link(&[&object], &program)?;
    run(&mut flavour.execute(&program))
}

#[test]
fn threads_lose_no_update_through_compare_and_swap() -> Result<()> {
    let orderings =
        ["CMP_SWAP_128", "CMP_SWAP_128_ACQUIRE", "CMP_SWAP_128_RELEASE", "CMP_SWAP_128_MONOTONIC"];
    let all =
        [&["CMP_SWAP_8", "CMP_SWAP_16", "CMP_SWAP_32", "CMP_SWAP_64"], &orderings[..]].concat();
    for (flavour, level, pseudos) in
        [(Flavour::A64, "-O0", &all[..]), (Flavour::A64Ir, "-O2", &orderings)]
    {
        let output = through_mirecs(flavour, "swap.c", level, &["-mno-outline-atomics"], pseudos)?;
        assert_eq!(output, "8 of 8 counters are right\n", "{level}");
    }
    Ok(())
}

fn same_as_clang(flavour: Flavour, level: &str, options: &[&str], pseudos: &[&str]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let program = scratch.path().join("program");
    flavour.link(&[&paths::fixture("expand/variety.c")], &program)?;
    let expected = run(&mut flavour.execute(&program))?;
    let options = [&["-fstack-protector-all"], options].concat();
    let output = through_mirecs(flavour, "variety.c", level, &options, pseudos)?;
    assert_eq!(output, expected, "{flavour} {level} {options:?}");
    Ok(())
}

#[test]
fn an_x86_program_runs_right() -> Result<()> {
    same_as_clang(Flavour::X86, "-O0", &[], &["VASTART_SAVE_XMM_REGS"])?;
    same_as_clang(
        Flavour::X86,
        "-O2",
        &[],
        &["TCRETURNdi64", "TCRETURNri64", "MOV32r0", "V_SET0"],
    )?;
    same_as_clang(Flavour::X86, "-Oz", &[], &["MOV32ImmSExti8"])?;
    same_as_clang(Flavour::X86, "-O3", &["-march=native"], &["COPY"])
}

#[test]
fn an_aarch64_program_runs_right() -> Result<()> {
    same_as_clang(Flavour::A64, "-O0", &[], &["LOAD_STACK_GUARD", "LOADgot"])?;
    same_as_clang(Flavour::A64Ir, "-O2", &[], &["MOVbaseTLS", "MOVi64imm", "BSPv16i8"])?;
    let options = ["-march=armv8.5-a", "-mbranch-protection=bti"];
    same_as_clang(Flavour::A64Ir, "-O3", &options, &["BLR_BTI"])
}
