//! Stack objects and memory operands.

use mirecs_engine::ir::{Inst, MemoryAccess, MemoryFlags, MemoryList, MemoryTarget, ObjectKind};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, OpcodeFlags};

use super::rules::{Check, Place, Rule};
use super::{Known, forms};

pub(super) fn check_objects(check: &mut Check) {
    let function = check.function;
    let name = |index: usize| {
        let object = &function.frame.objects[index];
        format!("%{}stack.{}", if object.is_fixed { "fixed-" } else { "" }, object.id)
    };
    for (index, object) in function.frame.objects.iter().enumerate() {
        if object.alignment != 0 && !object.alignment.is_power_of_two() {
            check.report(Rule::FrameObject, Place::Function, |_| {
                format!("the alignment of {} is not a power of two", name(index))
            });
        }
    }
    for variable in &function.frame.variables {
        if function.metadata.variable(variable.variable).is_none() {
            check.report(Rule::FrameObject, Place::Function, |_| {
                format!("the variable of {} is no DILocalVariable", name(variable.object.index()))
            });
        }
    }
}

#[inline(always)]
pub(super) fn check_memory(check: &mut Check, inst: Inst, list: MemoryList) -> Known {
    let function = check.function;
    (list.index() < function.memory_lists.id_count()).then_some(())?;
    let forbidden = forbidden_by(check.target.flags(function.opcode(inst)));
    let is_inline_asm = forms::is_inline_asm(function.opcode(inst));
    for access in &function.memory_lists[list] {
        if access.flags.intersects(forbidden) | is_inline_asm {
            check_kind(check, inst, access.flags);
        }
        check_bounds(check, inst, access)?;
    }
    Some(())
}

#[inline(always)]
fn forbidden_by(allowed: OpcodeFlags) -> MemoryFlags {
    let mut forbidden = MemoryFlags::empty();
    forbidden.set(MemoryFlags::LOAD, !allowed.contains(OpcodeFlags::MAY_LOAD));
    forbidden.set(MemoryFlags::STORE, !allowed.contains(OpcodeFlags::MAY_STORE));
    forbidden
}

#[cold]
fn check_kind(check: &mut Check, inst: Inst, made: MemoryFlags) {
    let forbidden = forbidden_by(match check.function.opcode(inst) {
        // It repeats its members' memory operands.
        Opcode::BUNDLE => OpcodeFlags::all(),
        opcode if forms::is_inline_asm(opcode) => forms::asm_access(check, inst),
        opcode => check.target.flags(opcode),
    });
    for (kind, verb) in [(MemoryFlags::LOAD, "load"), (MemoryFlags::STORE, "store")] {
        if (made & forbidden).contains(kind) {
            check.report(Rule::MemoryOperand, inst, move |check| {
                format!("a memory operand is a {verb}, but {} cannot {verb}", check.opcode(inst))
            });
        }
    }
}

/// Only spill slots are held to their size: a program may well overrun its own variables.
#[inline(always)]
fn check_bounds(check: &mut Check, inst: Inst, access: &MemoryAccess) -> Known {
    let MemoryTarget::Frame(index) = access.target else { return Some(()) };
    let object = check.function.frame.objects.get(index.index())?;
    let size = object.size;
    let end = i128::from(access.offset) + i128::from(access.bytes.unwrap_or(0));
    if (access.offset < 0 || end > size.into()) && object.kind == ObjectKind::SpillSlot {
        check.report(Rule::FrameObject, inst, move |_| {
            format!("a memory operand reaches outside its spill slot of {size} bytes")
        });
    }
    Some(())
}
