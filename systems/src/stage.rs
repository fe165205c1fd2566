//! Telling MIR from the wrong point of llc's pipeline, and how to get the right one.

use mirecs_engine::ir::{Function, Inst, Operand, Reg};
use mirecs_engine::target::OpcodeFlags;

use crate::Diagnostic;

fn wrong_stage(pass: &str, need: &str) -> Diagnostic {
    let remedy = format!("make the MIR with `llc-22 -stop-before={pass}`");
    Diagnostic::new("wrong-stage", format!("{pass} needs {need}: {remedy}"))
}

/// Fails if any register is virtual.
pub(crate) fn require_allocation(function: &Function, pass: &str) -> Result<(), Diagnostic> {
    if function.virtual_registers.is_empty() {
        return Ok(());
    }
    let is_virtual = |operand: Operand| {
        operand.as_reg().is_some_and(|operand| matches!(operand.reg, Reg::Virtual(_)))
    };
    match function.all_insts().find(|&inst| function.operands(inst).any(is_virtual)) {
        Some(inst) => Err(wrong_stage(pass, "allocated registers").at(function, inst)),
        None => Ok(()),
    }
}

/// Fails if an instruction still names a stack object, in a function that has no frame yet.
pub(crate) fn require_frame(function: &Function, pass: &str) -> Result<(), Diagnostic> {
    if function.frame.stack_size != 0 || function.frame.objects.is_empty() {
        return Ok(());
    }
    let is_unplaced = |&inst: &Inst| {
        function.frame_operands(inst).next().is_some()
            && !function.target().flags(function.opcode(inst)).contains(OpcodeFlags::META)
    };
    match function.all_insts().find(is_unplaced) {
        Some(inst) => Err(wrong_stage(pass, "a frame that is laid out").at(function, inst)),
        None => Ok(()),
    }
}

/// Fails unless the function is in SSA form, or a host built it with physical registers alone:
/// one pipeline serves a batch that has both kinds.
pub(crate) fn require_ssa(function: &Function, pass: &str) -> Result<(), Diagnostic> {
    let Some(entry) = function.blocks().next() else { return Ok(()) };
    let is_built = function.block_source_line(entry) == 0;
    if function.properties.is_ssa || is_built && function.virtual_registers.is_empty() {
        return Ok(());
    }
    Err(wrong_stage(pass, "SSA form").in_block(function, entry))
}
