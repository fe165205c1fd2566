//! Pseudo expansion, on cases whose results are written down.

use std::fs;
use std::process::Command;

use anyhow::Result;
use mirecs::ecs::prelude::*;
use mirecs::ecs::system::RunSystemOnce;
use mirecs_engine::ir::{Block, BlockId, Function, Inst};
use mirecs_engine::mir;
use mirecs_engine::target::Triple;
use mirecs_systems::Failure;
use mirecs_systems::cfg::Cfg;
use mirecs_systems::dominators::Dominators;
use mirecs_systems::expand::{
    Change, Expander, Pass, Subtarget, TargetOptions, expand_aarch64_pseudos,
};
use mirecs_tests::expansion::{CASE_FILES, Case, code, expand, resolve_references};
use mirecs_tests::{constants, paths, run};

const SWAP: &str = "early-clobber $w8, dead early-clobber $w9 = CMP_SWAP_32 $x0, $w1, $w2";

/// A result as the files of cases show it.
fn shown(case: &Case) -> String {
    let (text, functions) = match case.expand() {
        Ok(result) => result,
        Err(error) if error.is::<mir::Error>() => panic!("{error}"),
        Err(error) => return format!("error: {error}\n"),
    };
    let (function, (_, body)) =
        (&functions[0], text.split_once("  bb.0:\n").expect("it has a block"));
    let lines = body.lines().map(str::trim).filter(|line| !["", "..."].contains(line));
    let constants =
        function.constants.iter().map(|it| format!("constant {}", &function.strings[it.value]));
    let substitutions = function.substitutions().iter().map(|it| match it.subreg {
        0 => format!("{} becomes {}", it.from, it.to),
        part => format!("{} becomes part {part} of {}", it.from, it.to),
    });
    lines.map(str::to_owned).chain(constants).chain(substitutions).map(|line| line + "\n").collect()
}

/// With `UPDATE_CASES` set, this rewrites the expected lines instead.
#[test]
fn each_case_expands_as_written() -> Result<()> {
    for file in CASE_FILES {
        let cases = Case::read_all(file)?;
        assert!(cases.len() > 50, "{file}");
        if std::env::var_os("UPDATE_CASES").is_none() {
            cases.iter().for_each(|case| assert_eq!(shown(case), case.output, "{}", case.input));
            continue;
        }
        let (path, mut cases) = (paths::fixture("expand").join(file), cases.iter());
        let text = fs::read_to_string(&path)?;
        let paragraphs = text.split("\n\n").map(|paragraph| {
            let kept = paragraph.lines().filter(|line| !line.starts_with("> "));
            let mut new: String = kept.map(|line| format!("{line}\n")).collect();
            if paragraph.lines().any(|line| line.starts_with("< ")) {
                new.extend(shown(cases.next().unwrap()).lines().map(|line| format!("> {line}\n")));
            }
            new
        });
        fs::write(&path, paragraphs.collect::<Vec<_>>().join("\n"))?;
    }
    Ok(())
}

#[test]
fn a_reference_leads_to_the_instruction_that_completes_its_value() -> Result<()> {
    let cases = [
        ("c02-expand-addxrr", "ADDXrs", "x0"),
        ("l08-expand-movi64imm", "MOVKXi", "x0"),
        ("l10-expand-bsp", "BSLv8i8", "d0"),
    ];
    for (name, opcode, reg) in cases {
        let text = fs::read_to_string(paths::fixture(format!("expand/{name}.mir")))?;
        let (_, functions) = expand(&text, "aarch64-expand-pseudo", &TargetOptions::default())?;
        let (function, target) = (&functions[0], functions[0].target());
        let [Some(resolved)] = resolve_references(function)[..] else { panic!("{name} lost it") };
        let before_return = code(function).nth(code(function).count() - 2);
        assert_eq!(Some(resolved.inst), before_return, "{name}");
        assert_eq!(target.opcode_name(function.opcode(resolved.inst)), opcode);
        assert_eq!(resolved.reg, target.reg_by_name(reg), "{name}");
    }
    Ok(())
}

fn document(keys: &str, lines: &[&str]) -> String {
    format!("---\nname: f\n{keys}\nbody: |\n  bb.0:\n    {}\n...\n", lines.join("\n    "))
}

fn function(keys: &str, lines: &[&str]) -> Function {
    let text = document(keys, lines);
    mir::read("case.mir", &text, Some(Triple::AARCH64_LINUX)).unwrap().1.remove(0)
}

fn run_late_pass(function: &mut Function) -> Result<Change, Failure> {
    Expander::default().run(Pass::AArch64, function, &Subtarget::default())
}

fn printed(function: &Function) -> String {
    let mut text = Vec::new();
    mir::Printer::default().print(function, &mut text);
    String::from_utf8(text).unwrap()
}

#[test]
fn a_failure_names_each_opcode_once_and_leaves_the_function_whole() {
    let sve = "$z0 = FADD_ZPZZ_S_UNDEF $p0, $z0, $z1";
    let constant = "$x0 = MOVi64imm 81985529216486895, debug-instr-number 1";
    let lines = [constant, SWAP, sve, sve, "$z0 = EXT_ZZI_CONSTRUCTIVE $z2, 1", "RET_ReallyLR"];
    let mut function = function("debugInstrRef: true", &lines);
    let before = printed(&function);
    let Failure(diagnostics) = run_late_pass(&mut function).unwrap_err();
    let found: Vec<_> = diagnostics.iter().map(|it| (it.source_line, &*it.message)).collect();
    let expected = [
        (8, "cannot expand FADD_ZPZZ_S_UNDEF: it is not supported"),
        (10, "cannot expand EXT_ZZI_CONSTRUCTIVE: it is not supported"),
    ];
    assert_eq!(found, expected);
    assert_eq!(printed(&function), before);
}

#[test]
fn running_out_of_numbers_is_a_failure() {
    let constant = "$w0 = MOVi32imm 6730598, debug-instr-number 4294967295";
    let mut function = function("debugInstrRef: true", &[constant]);
    let before = printed(&function);
    assert_eq!(
        run_late_pass(&mut function).unwrap_err().0[0].message,
        "no instruction number is left"
    );
    assert_eq!(printed(&function), before);
}

#[test]
fn records_and_handles_follow_their_calls_into_new_blocks() {
    let call = "@callee, csr_aarch64_aapcs, implicit-def $lr, implicit $sp, implicit $x0";
    let keys = "callSites:\n  - { bb: 0, offset: 2, fwdArgRegs: [ { arg: 0, reg: '$x0' } ] }";
    let lines = [&format!("BL {call}"), SWAP, &format!("BLR_BTI {call}"), "RET_ReallyLR"];
    let mut function = function(keys, &lines);
    let id = |base| BlockId { base, clone: 0 };
    function.attributes_mut(Block(0)).id = Some(id(7));
    let handle = function.handle(Inst(2));

    assert_eq!(run_late_pass(&mut function), Ok(Change::Blocks));
    let call = function.resolve(handle).unwrap();
    assert_eq!(function.target().opcode_name(function.opcode(call)), "BL");
    assert_eq!(function.block_of(call), Block(3));
    assert_eq!(function.call_site(call).map(<[_]>::len), Some(1));
    let ids: Vec<_> = function.blocks().map(|block| function.attributes(block).id).collect();
    assert_eq!(ids, [7, 8, 9, 10].map(|base| Some(id(base))));
}

#[test]
fn the_system_drops_stale_analyses_and_fails_only_the_bad_function() {
    let mut world = World::new();
    let mut spawn = |line| {
        let function = function("", &[line]);
        world.spawn((Cfg::new(&function), Dominators::default(), function)).id()
    };
    let entities = ["$z0 = EXT_ZZI_CONSTRUCTIVE $z2, 1", SWAP, "RET_ReallyLR"].map(&mut spawn);
    world.run_system_once(expand_aarch64_pseudos).unwrap();
    let found = entities.map(|entity| {
        let entity = world.entity(entity);
        (entity.contains::<Failure>(), entity.contains::<Cfg>(), entity.contains::<Dominators>())
    });
    assert_eq!(found, [(true, true, true), (false, false, false), (false, true, true)]);
}

/// Each pseudo, with too few operands and with operands of the wrong kinds, gives an error or code.
#[test]
fn no_operands_make_a_rule_panic() {
    use mirecs_engine::ir::Operand;
    use mirecs_engine::target::PhysReg;

    let mut random = fastrand::Rng::with_seed(1);
    let (mut expander, mut expanded) = (Expander::default(), 0);
    for triple in [Triple::X86_64_LINUX, Triple::AARCH64_LINUX] {
        let target = triple.target();
        for pass in [Pass::PostRa, Pass::of_target(triple.arch)] {
            let pseudos = target.opcodes().filter(|&opcode| pass.handles(triple.arch, opcode));
            for opcode in pseudos.flat_map(|opcode| [opcode; 100]) {
                let mut function = Function::new("f", triple, Default::default());
                function.properties.tracks_liveness = true;
                function.push_block(Default::default(), 0);
                let declared = target.descriptor(opcode).operands();
                let operands: Vec<_> = (0..declared.len() + random.usize(..3))
                    .take(if random.u8(..10) == 0 { random.usize(..4) } else { usize::MAX })
                    .map(|index| {
                        let is_register = declared.get(index).is_none_or(|info| {
                            info.class().is_some() || declared.len() == 2 && random.bool()
                        });
                        if is_register == (random.u8(..20) > 0) {
                            Operand::read(PhysReg(random.u16(..target.reg_count() as u16)))
                        } else {
                            Operand::Imm(
                                random.choice([0, 1, -16, 64, i64::MIN, i64::MAX]).unwrap(),
                            )
                        }
                    })
                    .collect();
                let row = function.new_row(opcode, &operands);
                function.push(row);
                let before = printed(&function);
                match expander.run(pass, &mut function, &Subtarget::default()) {
                    Ok(_) => expanded += 1,
                    Err(_) => assert_eq!(printed(&function), before),
                }
            }
        }
    }
    assert!(expanded > 10_000, "{expanded}");
}

#[test]
fn the_command_line_expands_by_default_and_takes_llcs_options() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let input = scratch.path().join("in.mir");
    let lines = ["$x1 = COPY $x0", "$x8 = MOVbaseTLS", "$x9 = LOADgot &g", "RET_ReallyLR"];
    fs::write(&input, document("", &lines))?;
    let mirecs = |options: &[&str]| {
        run(Command::new(paths::mirecs())
            .args(["run", "--triple=aarch64"])
            .args(options)
            .arg(&input))
    };
    let output = mirecs(&["--mattr", "-sve,+tpidr-el2", "--code-model=tiny"])?;
    for expected in ["ORRXrs $xzr, $x0, 0", "MRS 59010", "LDRXl &g", "RET undef $lr"] {
        assert!(output.contains(expected), "{expected} is not in {output}");
    }
    let output = mirecs(&["-p", "postrapseudos"])?;
    assert!(output.contains("ORRXrr") && output.contains("RET_ReallyLR"), "{output}");
    let error = mirecs(&["-p", "x86-expand-pseudo"]).unwrap_err().to_string();
    assert!(error.contains("x86-expand-pseudo does not run on aarch64"), "{error}");
    Ok(())
}

#[test]
fn every_constant_gets_its_value() -> Result<()> {
    let constants = constants::sample(2, 50_000);
    let text = constants::module(&constants);
    let (_, functions) = expand(&text, "aarch64-expand-pseudo", &TargetOptions::default())?;
    let values: Vec<_> =
        constants::evaluate(&functions[0]).iter().map(|built| built.value).collect();
    assert_eq!(values.len(), constants.len());
    for (constant, value) in constants.iter().zip(values) {
        assert_eq!(value, constant.value, "{constant:x?}");
    }
    Ok(())
}
