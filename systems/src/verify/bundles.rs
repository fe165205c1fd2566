//! Bundles, and the other rule about an instruction's own flags. Few functions have such flags.

use mirecs_engine::ir::{Inst, InstFlags};
use mirecs_engine::target::OpcodeFlags;

use super::rules::{Check, Rule};
use super::{debug, forms};
use crate::window::Window;

#[derive(Default)]
pub(super) struct Bundles {
    /// For each instruction, the first of its bundle. Empty if there is no bundle.
    leaders: Vec<Inst>,
}

impl Bundles {
    pub(super) fn begin(&mut self, check: &mut Check) {
        const UNUSUAL: InstFlags = InstFlags::BUNDLED_WITH_PREVIOUS
            .union(InstFlags::BUNDLED_WITH_NEXT)
            .union(InstFlags::NOCONVERGENT);
        let function = check.function;
        self.leaders.clear();
        if !InstFlags::from_iter(function.columns().inst_flags.iter().copied()).intersects(UNUSUAL)
        {
            return;
        }
        for block in function.blocks() {
            let mut open = None;
            for inst in function.insts(block) {
                let flags = function.flags(inst);
                if open.is_some() != flags.contains(InstFlags::BUNDLED_WITH_PREVIOUS) {
                    report_broken(check, inst);
                }
                let leader = open.unwrap_or(inst);
                self.leaders.push(leader);
                open = flags.contains(InstFlags::BUNDLED_WITH_NEXT).then_some(leader);
                if flags.contains(InstFlags::NOCONVERGENT) {
                    check_convergent(check, inst);
                }
            }
            if let Some(last) = open.and(function.insts(block).next_back()) {
                report_broken(check, last);
            }
        }
    }

    /// The step that each lane is part of: one more than the row of its bundle's first instruction, or than its own.
    /// A step reads all that it reads before it writes anything.
    pub(super) fn find_steps(&self, window: Window, steps: &mut [u32; Window::SIZE]) {
        if self.leaders.is_empty() {
            *steps = std::array::from_fn(|lane| window.inst(lane).0 + 1);
        } else {
            let leaders = window.of(&self.leaders);
            steps.iter_mut().zip(leaders).for_each(|(step, leader)| *step = leader.0 + 1);
        }
    }
}

fn report_broken(check: &mut Check, inst: Inst) {
    check.report(Rule::Bundle, inst, |_| "the bundle flags disagree with the neighbour's");
}

fn check_convergent(check: &mut Check, inst: Inst) {
    let opcode = check.function.opcode(inst);
    if !check.target.flags(opcode).contains(OpcodeFlags::CONVERGENT)
        && !forms::is_inline_asm(opcode)
        && !debug::is_debug(opcode)
    {
        let message = |_: &Check| "noconvergent is only for a convergent instruction";
        check.report(Rule::OperandFlags, inst, message);
    }
}
