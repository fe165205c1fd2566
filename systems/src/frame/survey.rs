//! One pass over a function for all that its frame depends on.

use mirecs_engine::ir::{
    Columns, FrameIndex, Function, Inst, Operand, OperandKind, OperandPattern,
};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, OpcodeFlags};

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
                _ => self.instruction::<A>(function, &columns, inst, pointers),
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
        columns: &Columns,
        inst: Inst,
        pointers: u128,
    ) -> Result<(), String> {
        let (target, opcode) = (function.target(), columns.opcodes[inst.index()]);
        let flags = target.flags(opcode);
        let (returns, is_call) =
            (flags.contains(OpcodeFlags::RETURN), flags.contains(OpcodeFlags::CALL));
        let rows = columns.rows(inst);
        if rows.len() > OperandPattern::LANES
            || columns.pattern(rows).indices_of(OperandKind::Frame).next().is_some()
        {
            self.addresses::<A>(function, inst, returns)?;
        }
        if returns {
            // What a tail call destroys is no longer ours to keep.
            self.tasks.push((inst, Task::Return));
            return Ok(());
        }
        let written = match function.plain_defs(inst) {
            Some(defs) => target.roots_of(defs),
            None => written_by(function, inst),
        };
        if written & pointers != 0
            && (!is_call || written & target.written_roots(target.frame_pointer()) != 0)
        {
            return Err("an instruction that changes the stack or frame pointer".into());
        }
        self.written |= written;
        self.has_calls |= is_call;
        Ok(())
    }

    #[inline(always)]
    fn addresses<A: Architecture>(
        &mut self,
        function: &Function,
        inst: Inst,
        returns: bool,
    ) -> Result<(), String> {
        for (rank, (operand, object)) in function.frame_operands(inst).enumerate() {
            if returns || rank != 0 || !A::is_base(function, inst, operand) {
                let name = function.target().opcode_name(function.opcode(inst));
                return Err(format!("a stack object as operand {operand} of {name}"));
            }
            self.tasks.push((inst, Task::Address { operand, object }));
        }
        Ok(())
    }
}

/// The roots that an instruction's definitions and masks write.
#[inline(never)]
fn written_by(function: &Function, inst: Inst) -> u128 {
    let target = function.target();
    let roots = |operand| match operand {
        Operand::Mask(mask) => target.mask_effect(mask).clobbered,
        Operand::CustomMask(mask) => {
            target.custom_mask_effect(&function.custom_masks[mask]).clobbered
        }
        other => other.as_physical().map_or(0, |reg| target.written_roots(reg)),
    };
    function.writes(inst).map(roots).fold(0, |all, roots| all | roots)
}
