//! An independent judge of `machine-sink`, and random functions for it to judge.

mod machine;
mod random;

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use mirecs_engine::debug::ValueRef;
use mirecs_engine::ir::{Block, Function, Inst, Operand, Reg, Rewrite, VirtReg};
use mirecs_engine::mir;
use mirecs_engine::target::Opcode;
use mirecs_systems::cfg::Cfg;
use mirecs_systems::dominators::Dominators;
use mirecs_systems::sink::sink;

pub use random::{module, random_module};

/// Sinks a function that was read from text, and returns the result if it is right:
///
/// - along `walks` random paths it has the same effects, and each variable is as before or undefined;
/// - no debug instruction has come to stand before a definition that it names;
/// - each instruction reference names the same value;
/// - its code is what sinking gives without debug instructions.
pub fn sink_and_judge(before: &Function, walks: u64) -> Result<Function> {
    let mut after = before.clone();
    sink(&mut after)?;
    judge(before, &after, walks).with_context(|| format!("in {}", before.name()))?;
    let mut plain = without_debug_instructions(before);
    sink(&mut plain)?;
    let same_code = listing(&plain) == listing(&without_debug_instructions(&after));
    ensure!(same_code, "debug instructions change the code of {}", before.name());
    Ok(after)
}

/// Judges `after`, an edited clone of `before`. Instructions are matched by their source lines.
pub fn judge(before: &Function, after: &Function, walks: u64) -> Result<()> {
    let excused = early_debug_users(before);
    let early = early_debug_users(after);
    let line = early.difference(&excused).min();
    ensure!(line.is_none(), "the debug instruction of line {line:?} stands before a definition");
    ensure!(referenced_values(before) == referenced_values(after), "a reference has changed");
    machine::compare_along_paths(before, after, &excused, walks)
}

/// How many instructions define their virtual registers in another block than they did.
pub fn count_sunk(before: &Function, after: &Function) -> usize {
    let old = definitions(before);
    let moved = definitions(after)
        .into_iter()
        .filter(|(reg, (block, _))| old.get(reg).is_some_and(|(old_block, _)| old_block != block));
    moved.map(|(_, (_, inst))| inst).collect::<HashSet<_>>().len()
}

/// The text of each block's instructions.
pub fn listing(function: &Function) -> Vec<Vec<String>> {
    let text = |block| function.insts(block).map(|inst| mir::inst_text(function, inst)).collect();
    function.blocks().map(text).collect()
}

fn is_debug(function: &Function, inst: Inst) -> bool {
    function.target().opcode_name(function.opcode(inst)).starts_with("DBG_")
}

fn placed(function: &Function) -> impl Iterator<Item = (Block, Inst)> + '_ {
    function.blocks().flat_map(|block| function.insts(block).map(move |inst| (block, inst)))
}

fn virtual_register(operand: Operand) -> Option<VirtReg> {
    if let Reg::Virtual(reg) = operand.as_reg()?.reg { Some(reg) } else { None }
}

fn without_debug_instructions(function: &Function) -> Function {
    let (mut plain, mut rewrite) = (function.clone(), Rewrite::default());
    for block in function.blocks() {
        rewrite.begin(block);
        let real = function.insts(block).filter(|&inst| !is_debug(function, inst));
        real.for_each(|inst| rewrite.place(function.row(inst)));
    }
    plain.apply(&mut rewrite);
    plain
}

fn definitions(function: &Function) -> HashMap<VirtReg, (Block, Inst)> {
    let defined = |place: (Block, Inst)| {
        let registers = function.defs(place.1).map(Operand::Reg).filter_map(virtual_register);
        registers.map(move |reg| (reg, place))
    };
    placed(function).flat_map(defined).collect()
}

/// The source lines of the debug instructions that name a register whose definition does not dominate them.
fn early_debug_users(function: &Function) -> HashSet<u32> {
    let dominators = Dominators::new(function, &Cfg::new(function));
    let definitions = definitions(function);
    let is_early = |&(block, user): &(Block, Inst)| {
        let mut registers = function.operands(user).filter_map(virtual_register);
        is_debug(function, user)
            && !registers.all(|reg| {
                definitions.get(&reg).is_some_and(|&(home, def)| {
                    dominators.dominates(home, block) && (home != block || def < user)
                })
            })
    };
    placed(function).filter(is_early).map(|(_, user)| function.source_line(user)).collect()
}

/// For each reference in order, the line and operand that compute its value, looking through whole copies.
fn referenced_values(function: &Function) -> Vec<Option<(u32, u32)>> {
    let numbered = function.all_insts().filter_map(|inst| Some((function.number(inst)?, inst)));
    let (numbered, definitions): (HashMap<_, _>, _) = (numbered.collect(), definitions(function));
    let resolve = |mut value: ValueRef| {
        while let Some(row) = function.substitutions().row_of(value) {
            value = function.substitutions().get(row).to;
        }
        let (mut inst, mut operand) = (*numbered.get(&value.number)?, value.operand);
        while function.opcode(inst) == Opcode::COPY
            && let Some(reg) = function.operand(inst, 1).and_then(virtual_register)
        {
            inst = definitions.get(&reg)?.1;
            operand =
                function.operands(inst).position(|it| virtual_register(it) == Some(reg))? as u32;
        }
        (function.opcode(inst) != Opcode::IMPLICIT_DEF)
            .then(|| (function.source_line(inst), operand))
    };
    let operands = function.all_insts().flat_map(|inst| function.operands(inst));
    let references = operands.filter_map(|operand| match operand {
        Operand::ValueRef(value) => Some(value),
        _ => None,
    });
    references.map(resolve).collect()
}
