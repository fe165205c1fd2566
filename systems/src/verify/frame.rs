//! Stack objects and memory operands.

use mirecs_engine::ir::{Inst, MemoryAccess, MemoryFlags, MemoryList, MemoryTarget, ObjectKind};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, OpcodeFlags};

use super::forms;
use super::rules::{Check, Place, Rule};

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
pub(super) fn check_memory(check: &mut Check, inst: Inst) {
    let list = check.function.memory_list(inst);
    if list != MemoryList::default() {
        check_accesses(check, inst, list);
    }
}

fn check_accesses(check: &mut Check, inst: Inst, list: MemoryList) {
    let function = check.function;
    if list.index() >= function.memory_lists.id_count() {
        return check.report_unknown(inst, || "the list of memory operands".into());
    }
    let allowed = match function.opcode(inst) {
        // It repeats its members' memory operands.
        Opcode::BUNDLE => OpcodeFlags::all(),
        opcode if forms::is_inline_asm(opcode) => forms::asm_access(check, inst),
        opcode => check.target.flags(opcode),
    };
    for access in &function.memory_lists[list] {
        let kinds = [
            (MemoryFlags::LOAD, OpcodeFlags::MAY_LOAD, "load"),
            (MemoryFlags::STORE, OpcodeFlags::MAY_STORE, "store"),
        ];
        for (does, may, verb) in kinds {
            if access.flags.contains(does) && !allowed.contains(may) {
                check.report(Rule::MemoryOperand, inst, move |check| {
                    format!(
                        "a memory operand is a {verb}, but {} cannot {verb}",
                        check.opcode(inst)
                    )
                });
            }
        }
        check_bounds(check, inst, access);
    }
}

/// Only spill slots are held to their size: a program may well overrun its own variables.
fn check_bounds(check: &mut Check, inst: Inst, access: &MemoryAccess) {
    let MemoryTarget::Frame(index) = access.target else { return };
    let Some(object) = check.function.frame.objects.get(index.index()) else {
        return check.report_unknown(inst, || "a memory operand's stack object".into());
    };
    let size = object.size;
    let end = i128::from(access.offset) + i128::from(access.bytes.unwrap_or(0));
    if object.kind == ObjectKind::SpillSlot && (access.offset < 0 || end > size.into()) {
        check.report(Rule::FrameObject, inst, move |_| {
            format!("a memory operand reaches outside its spill slot of {size} bytes")
        });
    }
}
