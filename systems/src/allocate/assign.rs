//! Puts the registers of regalloc2's answer in place of virtual ones.

use mirecs_engine::ir::{Function, Inst, Operand, Reg, RegFlags, RegOperand};
use mirecs_engine::table::Id;
use mirecs_engine::target::{PhysReg, SubRegIndex, Target};
use regalloc2::{Output, PReg};

use super::problem::{Mention, Problem};
use super::registers::{Class, Registers, Role};

/// Leaves the function with no virtual registers, except in the instructions that are to be dropped.
pub(super) fn assign_registers(
    function: &mut Function,
    problem: &Problem,
    output: &Output,
    widths: &mut Vec<u8>,
) {
    let (target, registers) = (function.target(), Registers::of(function.triple.arch));
    let classes = function.virtual_registers.iter().map(|info| registers.class(info.class?));
    widths.clear();
    widths.extend(classes.map(|class| class.map_or(0, |class| class.bytes)));

    // One flat list spares a loop over each instruction's operands, whose end is hard to predict.
    let mut operands = function.own_operands();
    for &Mention { inst, step, operand, rank } in &problem.mentions {
        let place = output.allocs[(output.inst_alloc_offsets[step.index()] + rank) as usize];
        let preg = place.as_reg().expect("an operand has a register");
        operands.assign(
            inst,
            operand as usize,
            #[inline(always)]
            |reg, sub| part(target, registers.sized(preg, widths[reg.index()]), sub),
        );
    }
    for &(inst, index) in &problem.undefined {
        let Some(Operand::Reg(old @ RegOperand { reg: Reg::Virtual(reg), .. })) =
            function.operand(inst, index)
        else {
            unreachable!("posing has found a virtual register here");
        };
        let class =
            function.virtual_registers[reg.index()].class.and_then(|it| registers.class(it));
        let class = class.expect("posing has checked the class");
        let preg = undefined_input(function, inst, index, old, class);
        let (reg, flags) = (
            part(target, registers.sized(preg, class.bytes), old.sub).into(),
            old.flags - RegFlags::LAST,
        );
        let new = RegOperand { reg, flags, sub: SubRegIndex::NONE, ..old };
        function.set_operands(inst, [(index, Operand::Reg(new))]);
    }
    function.virtual_registers.clear();
}

#[inline(always)]
fn part(target: &Target, whole: PhysReg, sub: SubRegIndex) -> PhysReg {
    if sub == SubRegIndex::NONE { whole } else { target.sub_reg(whole, sub).unwrap_or(whole) }
}

/// A register for an `undef` input. It is the result's if possible, so that `xor` gets one twice.
fn undefined_input(
    function: &Function,
    inst: Inst,
    index: usize,
    input: RegOperand,
    class: &Class,
) -> PReg {
    let info = function.target().descriptor(function.opcode(inst)).operands().get(index);
    let tied_to = info.and_then(|info| info.tied_to()).or(input.tied_def.map(usize::from));
    if let Some(Operand::Reg(result)) = function.operand(inst, tied_to.unwrap_or(0))
        && let (Reg::Physical(reg), true) = (result.reg, result.is_def())
        && let Role::Managed(part) = Registers::of(function.triple.arch).role(reg)
        && (tied_to.is_some() || class.members.contains(part.preg))
    {
        return part.preg;
    }
    class.members.iter().next().expect("a class that can be allocated has a member")
}
