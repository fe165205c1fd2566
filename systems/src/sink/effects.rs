//! What an instruction does, as far as moving it, or moving a load past it, is concerned.

use mirecs_engine::ir::{
    Block, Function, Inst, InstFlags, MemoryAccess, MemoryFlags, MemoryTarget, RegFlags,
    RegOperand, Str, VirtReg,
};
use mirecs_engine::target::{Opcode, OpcodeFlags, SubRegIndex};

use crate::uses::{is_debug, virtual_operand};

/// Opcodes that may change memory, or do anything else that their operands do not show.
const DISTURBS: OpcodeFlags =
    OpcodeFlags::MAY_STORE.union(OpcodeFlags::CALL).union(OpcodeFlags::SIDE_EFFECTS);

/// How far an instruction may move, its registers aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Freedom {
    /// It stays.
    Fixed,
    /// It reads memory that may change.
    UntilStore,
    /// Its result depends on its operands alone.
    Free,
}

#[inline]
pub(super) fn is_phi(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::PHI | Opcode::G_PHI)
}

/// Whether no load may move down past `inst`.
#[inline(always)]
pub(super) fn stops_loads(function: &Function, inst: Inst) -> bool {
    let opcode = function.opcode(inst);
    let flags = function.target().flags(opcode);
    let is_inline_asm = matches!(opcode, Opcode::INLINEASM | Opcode::INLINEASM_BR);
    let may_stop = flags.intersects(DISTURBS | OpcodeFlags::MAY_LOAD) | is_inline_asm;
    if !may_stop | is_debug(opcode) | is_phi(opcode) {
        return false;
    }
    // Without memory operands, a load may be an ordered one.
    let is_ordered = |access: &MemoryAccess| {
        access.flags.intersects(MemoryFlags::VOLATILE | MemoryFlags::ORDERED | MemoryFlags::STORE)
    };
    flags.intersects(DISTURBS)
        || is_inline_asm
        || function.memory(inst).is_empty()
        || function.memory(inst).iter().any(is_ordered)
}

pub(super) fn freedom(function: &Function, inst: Inst) -> Freedom {
    let opcode = function.opcode(inst);
    let flags = function.target().flags(opcode);
    let may_raise = flags.contains(OpcodeFlags::MAY_RAISE_FP_EXCEPTION)
        && !function.flags(inst).contains(InstFlags::NOFPEXCEPT);
    if is_phi(opcode)
        || may_raise
        || flags.intersects(OpcodeFlags::TERMINATOR | OpcodeFlags::CONVERGENT)
        || stops_loads(function, inst)
        || is_tied_to_its_place(function, inst)
    {
        Freedom::Fixed
    } else if flags.contains(OpcodeFlags::MAY_LOAD)
        && !function.memory(inst).iter().all(|access| never_changes(function, access))
    {
        Freedom::UntilStore
    } else {
        Freedom::Free
    }
}

fn never_changes(function: &Function, access: &MemoryAccess) -> bool {
    match access.target {
        MemoryTarget::ConstantPool | MemoryTarget::Got | MemoryTarget::JumpTable => true,
        MemoryTarget::Frame(object) if function.frame[object].is_immutable => true,
        _ => access.flags.contains(MemoryFlags::INVARIANT | MemoryFlags::DEREFERENCEABLE),
    }
}

/// Whether `inst` is part of a bundle, a prologue or an epilogue, or carries a label.
pub(super) fn is_tied_to_its_place(function: &Function, inst: Inst) -> bool {
    let tying = InstFlags::BUNDLED_WITH_PREVIOUS
        | InstFlags::BUNDLED_WITH_NEXT
        | InstFlags::FRAME_SETUP
        | InstFlags::FRAME_DESTROY;
    function.flags(inst).intersects(tying)
        || function.annotations(inst).is_some_and(|annotations| {
            annotations.pre_symbol != Str::EMPTY || annotations.post_symbol != Str::EMPTY
        })
}

/// For a copy to the whole of one virtual register from another: both registers, and the source operand.
#[inline]
pub(super) fn plain_copy(
    function: &Function,
    inst: Inst,
) -> Option<(VirtReg, VirtReg, RegOperand)> {
    if function.opcode(inst) != Opcode::COPY || function.operand_count(inst) != 2 {
        return None;
    }
    let (to, destination) = virtual_operand(function.operand(inst, 0)?)?;
    let (from, source) = virtual_operand(function.operand(inst, 1)?)?;
    let is_plain = destination.is_def()
        && destination.sub == SubRegIndex::NONE
        && !source.flags.intersects(RegFlags::DEF | RegFlags::UNDEF);
    is_plain.then_some((to, from, source))
}

/// Whether control comes to `block` from the middle of another: by an exception or an `asm goto`.
#[inline]
pub(super) fn is_entered_abruptly(function: &Function, block: Block) -> bool {
    let attributes = function.attributes(block);
    attributes.is_landing_pad || attributes.is_inline_asm_target
}
