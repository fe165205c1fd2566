//! What kind of instruction one is, and what it writes.

use mirecs_engine::ir::{Function, Inst, InstFlags, Operand};
use mirecs_engine::target::{Opcode, OpcodeFlags};

/// Whether the instruction exists only for the debugger.
pub fn is_debug(function: &Function, inst: Inst) -> bool {
    use Opcode as O;
    matches!(
        function.opcode(inst),
        O::DBG_VALUE | O::DBG_VALUE_LIST | O::DBG_INSTR_REF | O::DBG_PHI | O::DBG_LABEL
    )
}

fn opcode_flags(function: &Function, inst: Inst) -> OpcodeFlags {
    function.target().flags(function.opcode(inst))
}

/// Whether the instruction becomes no code.
pub fn is_meta(function: &Function, inst: Inst) -> bool {
    opcode_flags(function, inst).contains(OpcodeFlags::META)
}

/// Whether the instruction is a call, tail calls included.
pub fn is_call(function: &Function, inst: Inst) -> bool {
    opcode_flags(function, inst).contains(OpcodeFlags::CALL)
}

/// Whether the instruction is a call that leaves a return address into this function.
pub fn is_returning_call(function: &Function, inst: Inst) -> bool {
    is_call(function, inst) && !opcode_flags(function, inst).contains(OpcodeFlags::RETURN)
}

/// Whether the instruction is inside a bundle, behind its head.
pub fn is_member(function: &Function, inst: Inst) -> bool {
    function.flags(inst).contains(InstFlags::BUNDLED_WITH_PREVIOUS)
}

/// Whether a debugger can stop before the instruction.
pub fn is_stop(function: &Function, inst: Inst) -> bool {
    !is_meta(function, inst) && !is_member(function, inst)
}

/// `head` and the instructions that are bundled behind it.
pub fn bundle(function: &Function, head: Inst) -> impl Iterator<Item = Inst> + Clone + '_ {
    let later = (head.0 + 1..function.inst_count() as u32).map(Inst);
    std::iter::once(head).chain(later.take_while(|&inst| is_member(function, inst)))
}

/// The registers that survive the instruction, for each mask that it has.
pub fn masks(function: &Function, inst: Inst) -> impl Iterator<Item = &[u32]> {
    function.operands(inst).filter_map(|operand| match operand {
        Operand::Mask(mask) => Some(function.target().mask_bits(mask)),
        Operand::CustomMask(mask) => Some(&function.custom_masks[mask]),
        _ => None,
    })
}

/// The instruction's effects on values.
pub fn effects(
    function: &Function,
    inst: Inst,
) -> smallvec::SmallVec<[mirecs_engine::target::effects::Effect; 4]> {
    let mut list = smallvec::SmallVec::new();
    mirecs_engine::target::effects::effects(function, inst, |effect| list.push(effect));
    list
}
