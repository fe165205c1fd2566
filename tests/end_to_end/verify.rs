//! The verifier's rules. A fixture is named after its rule, and marks each line at fault with `error`.

use std::collections::BTreeSet;
use std::fs;

use mirecs::engine::ir::{Block, Edge, FrameIndex, Function, Inst, InstFlags, Operand, VirtReg};
use mirecs::engine::ir::{Reg, RegFlags};
use mirecs::engine::mir::{self, Module};
use mirecs::engine::table::Id;
use mirecs::engine::target::{Opcode, PhysReg, Triple};
use mirecs::systems::verify::{Rule, Verifier};
use mirecs::text::{Error, Problem, Text};
use mirecs::{Emit, Pass, Pipeline, Report, Workers};
use mirecs_tests::Flavour;
use mirecs_tests::paths::{fixture, workspace};
use mirecs_tests::sinking::random_module;

/// The rules that the reader enforces.
const READER_RULES: [&str; 4] =
    ["substitution-zero", "substitution-self", "substitution-second-target", "substitution-cycle"];
/// The rules that only a built function can break. Each has a test below.
const BUILT_RULES: [Rule; 3] = [Rule::UnknownId, Rule::Bundle, Rule::ImplicitOperand];

/// Each fixture's rule and text.
fn fixtures() -> impl Iterator<Item = (String, String)> {
    fs::read_dir(fixture("verify")).unwrap().map(|entry| {
        let path = entry.unwrap().path();
        (path.file_prefix().unwrap().to_str().unwrap().into(), fs::read_to_string(path).unwrap())
    })
}

fn problems(workers: &mut Workers, text: &str) -> Vec<Problem> {
    let module = Module::read("test.mir", text.as_bytes(), None).unwrap();
    match Text::new(&module).compile(workers, &mut std::io::sink()) {
        Ok(()) => Vec::new(),
        Err(Error::Invalid(problems)) => problems.0,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn each_fixture_breaks_its_rule_on_the_marked_lines_and_nothing_else() {
    // One verifier serves all, which exposes stale scratch memory.
    let mut workers = Workers::new(Pipeline::new([Pass::Verify]).with_emit(Emit::Nothing));
    let mut wrong = Vec::new();
    for (rule, text) in fixtures() {
        let marked = (1..).zip(text.lines()).filter(|(_, line)| line.ends_with(" error"));
        let expected: Vec<_> = marked
            .map(|(number, line)| (true, (!line.starts_with("name:")).then_some(number)))
            .collect();
        let problems = problems(&mut workers, &text);
        let found = problems.iter().map(|problem| match problem {
            Problem::Rejected(report) => (report.rule == rule, report.line),
            Problem::Unreadable(error) => {
                (error.message().ends_with(&format!("[{rule}]")), Some(error.line()))
            }
        });
        if expected.is_empty() || !found.eq(expected) {
            wrong.push(format!("{rule}:\n{}", mirecs::text::Problems(problems)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn the_code_the_manual_and_the_fixtures_list_the_same_rules() {
    let names = Rule::ALL.iter().map(|rule| rule.name()).chain(READER_RULES);
    let in_code: BTreeSet<_> = names.map(String::from).collect();
    let manual = fs::read_to_string(workspace().join("docs/verifier.md")).unwrap();
    let rows = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split_once('`'));
    assert_eq!(rows.map(|(rule, _)| rule.to_owned()).collect::<BTreeSet<_>>(), in_code);
    let built = BUILT_RULES.map(|rule| rule.name().to_owned());
    assert_eq!(fixtures().map(|(rule, _)| rule).chain(built).collect::<BTreeSet<_>>(), in_code);
}

#[test]
fn the_sample_is_valid() {
    let mut workers = Workers::new(Pipeline::new([Pass::Verify]));
    for name in ["x86", "a64", "a64ir"] {
        let text = fs::read_to_string(fixture(format!("sample/{name}.mir"))).unwrap();
        let problems = problems(&mut workers, &text);
        assert!(problems.is_empty(), "{problems:#?}");
    }
}

/// The rules that a valid function breaks after `edit`. Each report must also be printable.
fn broken_by(edit: impl FnOnce(&mut Function)) -> Vec<&'static str> {
    let text = "---\nname: f\nbody: |\n  bb.0 (bb_id 3):\n    $eax = MOV32ri 1\n    RET64\n...\n";
    let mut function = mir::read("f.mir", text, Some(Triple::X86_64_LINUX)).unwrap().1.remove(0);
    let mut verifier = Verifier::default();
    assert_eq!(verifier.verify(&function), Ok(()));
    edit(&mut function);
    let found = verifier.verify(&function).err().map_or(Vec::new(), |failure| failure.0);
    found.into_iter().map(|found| Report::new(&function, found, None).rule).collect()
}

#[test]
fn an_id_that_names_nothing_is_an_error_and_no_panic() {
    let first = Inst(0);
    let operands = [
        Operand::read(PhysReg(9999)),
        Operand::read(VirtReg(5)),
        Operand::Block(Block(1)),
        Operand::Frame(FrameIndex(0)),
    ];
    for operand in operands {
        let replace = |index, old| if index == 1 { operand } else { old };
        assert_eq!(broken_by(|function| function.map_operands(first, replace)), ["unknown-id"]);
    }
    let set_opcode = |function: &mut Function| {
        function.set_row(first, function.row(first).with_opcode(Opcode(u16::MAX)));
    };
    assert_eq!(broken_by(set_opcode), ["unknown-id"]);
    let add_edge =
        |function: &mut Function| function.set_successors(Block(0), &[Edge::to(Block(1))]);
    assert_eq!(broken_by(add_edge), ["unknown-id"]);
}

#[test]
fn half_a_bundle_is_an_error() {
    for inst in [Inst(0), Inst(1)] {
        for flags in [InstFlags::BUNDLED_WITH_NEXT, InstFlags::BUNDLED_WITH_PREVIOUS] {
            let mark = |function: &mut Function| {
                function.set_row(inst, function.row(inst).with_flags(flags));
            };
            assert_eq!(broken_by(mark), ["bundle"]);
        }
    }
}

#[test]
fn a_built_instruction_needs_its_implicit_operands() {
    let set_opcode = |function: &mut Function| {
        let reads_flags = function.target().expect_opcode("ADC32i32");
        let row = function.new_row(reads_flags, &[Operand::Imm(1)]);
        function.set_row(Inst(0), row);
    };
    assert_eq!(broken_by(set_opcode), ["implicit-operand"; 4]);
}

#[test]
fn a_verifier_finds_faults_after_more_patterns_than_it_keeps() {
    // The bits of each number choose the kinds of a variadic instruction's operands.
    let line = |number: u32| {
        let operands = (0..13).map(|bit| ["0", "$edi"][(number >> bit & 1) as usize]);
        format!("    KILL {}\n", Vec::from_iter(operands).join(", "))
    };
    let text = format!(
        "name: f\ntracksRegLiveness: true\nbody: |\n  bb.0:\n    liveins: $edi\n{}    RET64 $eax\n",
        String::from_iter((0..5000).chain(0..100).map(line))
    );
    let (_, functions) = mir::read("f.mir", &text, Some(Triple::X86_64_LINUX)).unwrap();
    let found = Verifier::default().verify(&functions[0]).unwrap_err().0;
    let found = Vec::from_iter(found.iter().map(|it| (it.rule, it.inst)));
    assert_eq!(found, [("undefined-physical", Some(Inst(5100)))]);
}

/// The same kind of operand with another value, which may not exist.
fn altered(operand: Operand, rng: &mut fastrand::Rng) -> Operand {
    let mut other = |old: u32| [old + 1, old / 2, rng.u32(..400), 5000][rng.usize(..4)];
    match operand {
        Operand::Reg(mut register) => {
            match (other(0) % 5, &mut register.reg) {
                (2, _) => register.sub.0 = other(0) as u8,
                (3, _) => register.flags ^= RegFlags::LAST,
                (4, _) => register.flags ^= RegFlags::RENAMABLE,
                (_, Reg::Physical(reg)) => reg.0 = other(reg.0.into()) as u16,
                (_, Reg::Virtual(reg)) => reg.0 = other(reg.0),
            }
            Operand::Reg(register)
        }
        Operand::Imm(_) => Operand::Imm(other(2).into()),
        Operand::Block(id) => Operand::Block(Id::new(other(id.0) as usize)),
        Operand::Symbol(id) => Operand::Symbol(Id::new(other(id.0) as usize)),
        Operand::Metadata(id) => Operand::Metadata(Id::new(other(id.0) as usize)),
        Operand::Expression(id) => Operand::Expression(Id::new(other(id.0) as usize)),
        _ => operand,
    }
}

#[test]
fn a_verifier_that_knows_the_patterns_finds_what_a_new_one_finds() {
    let (mut rng, mut rejected) = (fastrand::Rng::with_seed(1), 0);
    let mut practised = Verifier::default();
    for flavour in [Flavour::X86, Flavour::A64] {
        let sample = fs::read_to_string(fixture(format!("sample/{flavour}.mir"))).unwrap();
        let texts = (0..5).map(|seed| random_module(flavour, seed == 0, seed)).chain([sample]);
        for original in texts.flat_map(|text| mir::read("f.mir", &text, None).unwrap().1) {
            assert_eq!(practised.verify(&original), Ok(()));
            for inst in original.all_insts() {
                for chosen in 0..original.operand_count(inst) {
                    let mut mutant = original.clone();
                    mutant.map_operands(inst, |at, old| {
                        if at == chosen { altered(old, &mut rng) } else { old }
                    });
                    let verdict = Verifier::default().verify(&mutant);
                    assert_eq!(practised.verify(&mutant), verdict);
                    rejected += usize::from(verdict.is_err());
                }
            }
        }
    }
    assert!(rejected > 1000, "{rejected}");
}
