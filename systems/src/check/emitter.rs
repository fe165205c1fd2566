//! Which `DBG_VALUE` llc's DWARF emitter applies to each variable at each instruction.
//!
//! One lasts until the end of its block, the next one for an overlapping fragment, or just after an instruction that
//! defines or masks one of its registers. The emitter knows nothing of memory, sees only the head of a bundle, and
//! overlooks the prologue's and epilogue's changes to the frame register.

use std::collections::BTreeMap;

use mirecs_engine::debug::dw;
use mirecs_engine::ir::{Block, Function, Inst, InstFlags, Operand, Reg};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, PhysReg};

use super::code::{bundle, is_call, is_member, is_meta, masks};
use super::report::Cause;
use super::variables::Part;

/// A `DBG_VALUE` or `DBG_VALUE_LIST` that is in force.
pub struct Description {
    pub inst: Inst,
    /// What would be to blame if it were wrong now.
    pub suspect: Cause,
    /// It was right when last judged.
    pub was_right: bool,
}

/// Walks one block of the output.
pub struct Emitter<'a> {
    after: &'a Function,
    described: &'a [Option<Part>],
    frame_register: PhysReg,
    next: Inst,
    pub open: BTreeMap<Part, Description>,
}

impl<'a> Emitter<'a> {
    /// Starts at the top of `block`. `described` gives the part that each instruction names.
    pub fn new(
        after: &'a Function,
        described: &'a [Option<Part>],
        has_frame_pointer: bool,
        block: Block,
    ) -> Self {
        let target = after.target();
        let frame_register =
            if has_frame_pointer { target.frame_pointer() } else { target.stack_pointer() };
        let next = Inst::new(after.inst_range(block).start);
        Self { after, described, frame_register, next, open: BTreeMap::new() }
    }

    /// Reads every instruction before `stop`.
    pub fn advance(&mut self, stop: Inst) {
        let after = self.after;
        let insts = (std::mem::replace(&mut self.next, stop).0..stop.0).map(Inst);
        for inst in insts.filter(|&inst| !is_member(after, inst)) {
            match self.described[inst.index()] {
                Some(_) if after.opcode(inst) == Opcode::DBG_INSTR_REF => {}
                Some(part) => {
                    part.end_overlapping(&mut self.open);
                    if registers(after, inst).all(|reg| reg != PhysReg::NONE) {
                        let suspect = Cause::NeverRight;
                        self.open.insert(part, Description { inst, suspect, was_right: false });
                    }
                }
                None if is_meta(after, inst) => {}
                None => self.clobber(inst),
            }
        }
    }

    fn clobber(&mut self, inst: Inst) {
        let (after, target) = (self.after, self.after.target());
        let sp = target.stack_pointer();
        let is_call = bundle(after, inst).any(|member| is_call(after, member));
        let is_frame_code =
            after.flags(inst).intersects(InstFlags::FRAME_SETUP | InstFlags::FRAME_DESTROY);
        let defs = after.defs(inst).filter_map(|def| match def.reg {
            Reg::Physical(reg) if is_call && reg == sp => None,
            Reg::Physical(reg) if is_frame_code && reg == self.frame_register => None,
            Reg::Physical(reg) => Some(reg),
            Reg::Virtual(_) => None,
        });
        let (defs, masks): (Vec<_>, Vec<_>) = (defs.collect(), masks(after, inst).collect());
        let is_clobbered = |reg: PhysReg| {
            defs.iter().any(|&def| target.overlap(def, reg))
                || reg != sp && masks.iter().any(|mask| !reg.is_preserved_by(mask))
        };
        self.open.retain(|_, &mut Description { inst, .. }| {
            !registers(after, inst).any(is_clobbered) || is_entry_value(after, inst)
        });
    }
}

/// The registers among the values of a debug instruction.
pub fn registers(side: &Function, inst: Inst) -> impl Iterator<Item = PhysReg> {
    let values = side.debug_value(inst).map_or(0..0, |value| value.values);
    values.filter_map(move |index| side.operand(inst, index).and_then(Operand::as_physical))
}

/// Whether a debug instruction uses the value that a register had on entry.
pub fn is_entry_value(side: &Function, inst: Inst) -> bool {
    side.debug_value(inst).is_some_and(|value| {
        let first = side.expressions[value.expression].get(usize::from(value.is_variadic));
        first.is_some_and(|op| op.code == dw::LLVM_ENTRY_VALUE)
    })
}
