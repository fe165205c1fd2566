//! The generator makes valid functions of the size that is asked for, with everything that it promises.

use std::collections::HashSet;

use mirecs_engine::ir::Function;
use mirecs_engine::mir;
use mirecs_engine::target::Triple;
use mirecs_systems::cfg::Cfg;
use mirecs_systems::generate::{Generator, Options, Pattern};
use mirecs_systems::verify::Verifier;
use mirecs_tests::locations::{every_shape, random_options};

fn generate(options: Options) -> Vec<Function> {
    Generator::new(options).unwrap().functions().collect()
}

#[test]
fn every_function_is_valid_and_reads_back() {
    let mut verifier = Verifier::default();
    let tiny = |options| Options { blocks: 1, instructions: 1, variables: 1, ..options };
    for options in every_shape().flat_map(|options| [options, tiny(options)]) {
        let text = mir::print_standalone(&generate(options));
        for function in mir::read("generated", &text, None).unwrap().1 {
            assert_eq!(verifier.verify(&function), Ok(()), "{options:?}");
        }
    }
}

#[test]
fn the_seed_decides_the_output() {
    let text = |seed| mir::print_standalone(&generate(Options::new(Triple::X86_64_LINUX, seed)));
    assert_eq!(text(1), text(1));
    assert_ne!(text(1), text(2));
}

#[test]
fn sizes_are_near_those_asked_for() {
    for options in every_shape() {
        let (functions, blocks, instructions) = (1, 2_000, 30_000);
        let function = &generate(Options { functions, blocks, instructions, ..options })[0];
        assert!(function.inst_count().abs_diff(instructions) < 1_000, "{options:?}");
        let is_giant = matches!(options.pattern, Pattern::Straight | Pattern::DebugUsers);
        let expected = if is_giant { 1 } else { blocks };
        assert!(function.block_count().abs_diff(expected) < 4, "{options:?}");
    }
}

#[test]
fn nests_are_as_deep_as_their_blocks_allow() {
    for pattern in [Pattern::WhileNest, Pattern::DoNest] {
        let small = Options::new(Triple::AARCH64_LINUX, 0);
        let function = &generate(Options { pattern, blocks: 2_002, ..small })[0];
        let cfg = Cfg::new(function);
        assert_eq!(function.blocks().map(|block| cfg.loop_depth(block)).max(), Some(1_000));
    }
}

#[test]
fn random_functions_hold_every_awkward_case() {
    let mut missing = HashSet::from([
        "landing-pad",
        "BUNDLE",
        "STPXi",
        "LDPXi",
        "STURXi",
        "ADD64mr",
        "XCHG64rr",
        "MOVKXi",
        "MOVZX32rr8",
        "MOV8ri",
        "PUSH64r",
        "AND64ri32",
        "SUBXrx64",
        "DW_OP_LLVM_fragment",
        "DBG_VALUE_LIST",
        "DBG_PHI %stack",
        "DBG_VALUE $ch",
        ", 1000000)",
        "inlinedAt",
        "DILexicalBlockFile",
        "debug-info-variable",
        "exposesReturnsTwice: true",
        "JMP64r",
    ]);
    let (mut has_unreachable, mut has_narrowing) = (false, false);
    for seed in 0..400 {
        let functions = generate(random_options(seed));
        let (text, function) = (mir::print_standalone(&functions), &functions[0]);
        missing.retain(|wanted| !text.contains(wanted));
        has_unreachable |= Cfg::new(function).order().len() < function.block_count();
        has_narrowing |= function.substitutions().iter().any(|link| link.subreg != 0);
    }
    assert_eq!((missing, has_unreachable, has_narrowing), (HashSet::new(), true, true));
}
