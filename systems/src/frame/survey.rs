//! One pass over a function for all that its frame depends on.

use mirecs_engine::ir::{
    Columns, FrameIndex, Function, Inst, Operand, OperandKind, OperandPattern, StoredOperand,
};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, OpcodeFlags, PhysReg, Target};

use super::{Architecture, unsupported};
use crate::Diagnostic;

/// What becomes of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    /// An operand names a stack object.
    Address { operand: usize, object: FrameIndex },
    /// It only informed the layout.
    Drop,
    /// An epilogue goes before it.
    Return,
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    /// In layout order.
    pub tasks: Vec<(Inst, Task)>,
    /// The roots that the function or its callees may write.
    pub written: u128,
    /// It makes a call other than a tail call.
    pub has_calls: bool,
    /// The most that any call has of arguments on the stack.
    pub outgoing_bytes: u64,
}

impl Survey {
    pub(super) fn take<A: Architecture>(&mut self, function: &Function) -> Result<(), Diagnostic> {
        if !function.virtual_registers.is_empty() {
            return Err(unsupported("virtual registers: allocate first"));
        }
        self.tasks.clear();
        (self.written, self.has_calls, self.outgoing_bytes) = (0, false, 0);
        let (target, columns) = (function.target(), function.columns());
        let pointers = target.roots_of([target.stack_pointer(), target.frame_pointer()]);
        for (inst, &opcode) in function.all_insts().zip(columns.opcodes) {
            let outcome = match opcode {
                _ if opcode.is_debug() => continue,
                Opcode::CFI_INSTRUCTION => {
                    Err("a function with unwind directives of its own".into())
                }
                Opcode::LIFETIME_START | Opcode::LIFETIME_END => {
                    self.tasks.push((inst, Task::Drop));
                    continue;
                }
                _ if A::CALL_FRAME.contains(&opcode) => self.call_frame(function, inst),
                _ => self.instruction::<A>(function, target, &columns, inst, pointers),
            };
            outcome.map_err(|what| unsupported(what).at(function, inst))?;
        }
        Ok(())
    }

    fn call_frame(&mut self, function: &Function, inst: Inst) -> Result<(), String> {
        let number = |index| function.operand(inst, index).and_then(Operand::as_imm);
        let (Some(bytes @ 0..), Some(0)) = (number(0), number(1)) else {
            return Err("arguments that are pushed, or that the callee pops".into());
        };
        self.outgoing_bytes = self.outgoing_bytes.max(bytes as u64);
        self.tasks.push((inst, Task::Drop));
        Ok(())
    }

    /// `pointers` are the roots of the stack and frame pointers.
    #[inline(always)]
    fn instruction<A: Architecture>(
        &mut self,
        function: &Function,
        target: &Target,
        columns: &Columns,
        inst: Inst,
        pointers: u128,
    ) -> Result<(), String> {
        let opcode = columns.opcodes[inst.index()];
        let flags = target.flags(opcode);
        let (returns, is_call) =
            (flags.contains(OpcodeFlags::RETURN), flags.contains(OpcodeFlags::CALL));
        let (rows, mut written, mut has_object) = (columns.rows(inst), 0, false);
        let mut first = rows.start;
        loop {
            let pattern = columns.pattern(first..rows.end);
            for row in pattern.indices_of(OperandKind::Frame).map(|lane| first + lane) {
                let (operand, object) = (row - rows.start, FrameIndex(columns.row(row).payload));
                if returns | std::mem::replace(&mut has_object, true)
                    || !A::is_base(function, columns, inst, operand)
                {
                    let name = target.opcode_name(opcode);
                    return Err(format!("a stack object as operand {operand} of {name}"));
                }
                self.tasks.push((inst, Task::Address { operand, object }));
            }
            for row in pattern.indices_written().map(|lane| first + lane) {
                written |= match columns.row(row) {
                    StoredOperand { kind: OperandKind::Physical, payload, .. } => {
                        target.written_roots(PhysReg((payload >> 8) as u16))
                    }
                    _ => written_by(function, inst, row - rows.start),
                };
            }
            first += OperandPattern::LANES;
            if first >= rows.end {
                break;
            }
        }
        if returns {
            // What a tail call destroys is no longer ours to keep.
            self.tasks.push((inst, Task::Return));
            return Ok(());
        }
        if written & pointers != 0
            && (!is_call || written & target.written_roots(target.frame_pointer()) != 0)
        {
            return Err("an instruction that changes the stack or frame pointer".into());
        }
        self.written |= written;
        self.has_calls |= is_call;
        Ok(())
    }
}

/// The roots that a definition or mask writes.
#[inline(never)]
fn written_by(function: &Function, inst: Inst, index: usize) -> u128 {
    let target = function.target();
    match function.operand(inst, index) {
        Some(Operand::Mask(mask)) => target.mask_effect(mask).clobbered,
        Some(Operand::CustomMask(mask)) => {
            target.custom_mask_effect(&function.custom_masks[mask]).clobbered
        }
        other => other.and_then(Operand::as_physical).map_or(0, |reg| target.written_roots(reg)),
    }
}
