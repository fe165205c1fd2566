//! One pass over a function for all that its frame depends on.

use std::ops::Range;

use mirecs_engine::ir::{
    Columns, FrameIndex, Function, Inst, Operand, OperandKind, OperandPattern,
};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, OpcodeFlags, PhysReg};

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
        let mut rows = 0..function.inst_count();
        while let Some(inst) = self.ordinary_run::<A>(function, &columns, &mut rows, pointers) {
            let opcode = function.opcode(inst);
            let outcome = match opcode {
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

    /// Surveys the first of `rows`, while they have nothing unusual about them. Returns the one that has.
    #[inline(never)]
    fn ordinary_run<A: Architecture>(
        &mut self,
        function: &Function,
        columns: &Columns,
        rows: &mut Range<usize>,
        pointers: u128,
    ) -> Option<Inst> {
        let target = function.target();
        rows.map(Inst::new).find(|&inst| {
            let (opcode, rows) = (columns.opcodes[inst.index()], columns.rows(inst));
            if opcode <= Opcode::G_PHI {
                return !opcode.is_debug();
            } else if target.flags(opcode).intersects(OpcodeFlags::RETURN | OpcodeFlags::CALL)
                | (rows.len() > OperandPattern::LANES)
                | A::CALL_FRAME.contains(&opcode)
            {
                return true;
            }
            let (pattern, mut written) = (columns.pattern(rows.clone()), 0);
            for def in pattern.indices_written().map(|index| columns.row(rows.start + index)) {
                if def.kind != OperandKind::Physical {
                    return true;
                }
                written |= target.written_roots(PhysReg((def.payload >> 8) as u16));
            }
            if written & pointers != 0 {
                return true;
            }
            self.written |= written;
            let mut objects = pattern.indices_of(OperandKind::Frame);
            let Some(operand) = objects.next() else { return false };
            if objects.next().is_some() || !A::is_base(function, columns, inst, operand) {
                return true;
            }
            let object = FrameIndex(columns.row(rows.start + operand).payload);
            self.tasks.push((inst, Task::Address { operand, object }));
            false
        })
    }

    /// `pointers` are the roots of the stack and frame pointers.
    fn instruction<A: Architecture>(
        &mut self,
        function: &Function,
        columns: &Columns,
        inst: Inst,
        pointers: u128,
    ) -> Result<(), String> {
        let (target, opcode) = (function.target(), function.opcode(inst));
        let flags = target.flags(opcode);
        let (returns, is_call) =
            (flags.contains(OpcodeFlags::RETURN), flags.contains(OpcodeFlags::CALL));
        for (rank, (operand, object)) in function.frame_operands(inst).enumerate() {
            if returns || rank != 0 || !A::is_base(function, columns, inst, operand) {
                let name = target.opcode_name(opcode);
                return Err(format!("a stack object as operand {operand} of {name}"));
            }
            self.tasks.push((inst, Task::Address { operand, object }));
        }
        if returns {
            // What a tail call destroys is no longer ours to keep.
            self.tasks.push((inst, Task::Return));
            return Ok(());
        }
        let written = written_by(function, inst);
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

/// The roots that an instruction's definitions and masks write.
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
