//! `machine-sink` and the use lists that it stands on.

mod code;
mod debug;
mod huge;
mod uses;

use std::fs;

use mirecs_engine::ir::{Function, Operand, RegFlags, RegOperand};
use mirecs_engine::mir;
use mirecs_engine::target::Opcode;
use mirecs_tests::sinking::{count_sunk, judge, listing, module, random_module, sink_and_judge};
use mirecs_tests::{Flavour, paths};

fn read(text: &str) -> Function {
    mir::read("test.mir", text, None).unwrap().1.remove(0)
}

fn x86(body: &str) -> Function {
    read(&module(Flavour::X86, body.contains("DBG_INSTR_REF"), body))
}

fn case(name: &str) -> Function {
    read(&fs::read_to_string(paths::fixture(format!("sinking/{name}.mir"))).unwrap())
}

/// The text of each block after sinking, which the judge has accepted.
fn sunk(function: &Function) -> Vec<Vec<String>> {
    listing(&sink_and_judge(function, 16).unwrap())
}

/// The blocks that hold an instruction which starts with `text`, once for each.
fn blocks_with(listing: &[Vec<String>], text: &str) -> Vec<usize> {
    let lines =
        listing.iter().enumerate().flat_map(|(at, lines)| lines.iter().map(move |it| (at, it)));
    lines.filter(|(_, line)| line.starts_with(text)).map(|(at, _)| at).collect()
}

/// `head` runs first. Then control goes to `taken`, in bb.1, or straight to `join`, in bb.2. `%0` is an argument.
fn triangle(head: &str, taken: &str, join: &str) -> Function {
    x86(&format!(
        "bb.0:
         liveins: $rdi
         %0:gr64 = COPY $rdi
         {head}
         TEST64rr %0, %0, implicit-def $eflags
         JCC_1 %bb.2, 4, implicit $eflags
         bb.1:
         {taken}
         bb.2:
         {join}
         RET64"
    ))
}

#[test]
fn random_functions_satisfy_the_judge() {
    let (mut moved, mut restated) = (0, 0);
    for seed in 0..800 {
        let flavour = [Flavour::X86, Flavour::A64][seed as usize % 2];
        let text = random_module(flavour, seed % 8 < 2, seed);
        let before = read(&text);
        let after = sink_and_judge(&before, 24);
        let after = after.unwrap_or_else(|error| panic!("seed {seed}: {error:#}\n{text}"));
        moved += count_sunk(&before, &after);
        let assignments =
            |it: &Function| it.all_insts().filter_map(|at| it.debug_value(at)).count();
        restated += assignments(&after) - assignments(&before);
    }
    assert!(moved > 800 && restated > 50, "{moved} sunk, {restated} restated");
}

#[test]
fn the_judge_rejects_a_wrong_variable_a_wrong_effect_and_a_wrong_kill() {
    let before = triangle(
        "%1:gr64 = MOV64ri 1\nDBG_VALUE %1, $noreg, !7, !DIExpression(), debug-location !10",
        "MOV64mr %1, 1, $noreg, 0, $noreg, %1 :: (store (s64))",
        "",
    );
    let verdict = |opcode: &str, new: Operand| {
        let (mut after, opcode): (_, Opcode) =
            (before.clone(), before.target().expect_opcode(opcode));
        let inst = before.all_insts().find(|&inst| before.opcode(inst) == opcode).unwrap();
        after.map_operands(inst, |index, old| if index == 0 { new } else { old });
        format!("{:#}", judge(&before, &after, 8).unwrap_err())
    };
    let argument = before.defs(before.all_insts().next().unwrap()).next().unwrap();
    assert!(verdict("DBG_VALUE", Operand::read(argument.reg)).contains("!7 has a wrong value"));
    assert!(verdict("MOV64mr", Operand::read(argument.reg)).contains("the effects differ"));
    let killed = Operand::Reg(RegOperand { flags: RegFlags::LAST, ..argument });
    let before = triangle("", "TEST64rr %0, %0, implicit-def $eflags", "");
    let mut after = before.clone();
    after.map_operands(
        before.all_insts().nth(1).unwrap(),
        |at, old| if at == 0 { killed } else { old },
    );
    assert!(judge(&before, &after, 8).unwrap_err().to_string().contains("reads the killed %0"));
}
