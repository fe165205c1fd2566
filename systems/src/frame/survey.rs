//! One pass over a function for all that its frame depends on.

use mirecs_engine::ir::{FrameIndex, Function, Inst, Operand, Reg, RegFlags, RegOperand};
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
        for inst in function.all_insts() {
            let opcode = function.opcode(inst);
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
                _ => self.instruction::<A>(function, inst),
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

    #[inline]
    fn instruction<A: Architecture>(
        &mut self,
        function: &Function,
        inst: Inst,
    ) -> Result<(), String> {
        let target = function.target();
        let flags = target.flags(function.opcode(inst));
        let returns = flags.contains(OpcodeFlags::RETURN);
        let (mut written, mut object, mut second) = (0, None, None);
        function.each_operand(
            inst,
            #[inline(always)]
            |index, operand| match operand {
                Operand::Reg(RegOperand { reg: Reg::Physical(reg), flags, .. })
                    if flags.contains(RegFlags::DEF) =>
                {
                    written |= target.written_roots(reg);
                }
                Operand::Frame(named) if object.is_none() => object = Some((index, named)),
                Operand::Frame(_) => second = second.or(Some(index)),
                Operand::Mask(mask) => written |= target.mask_effect(mask).clobbered,
                Operand::CustomMask(mask) => {
                    written |= target.custom_mask_effect(&function.custom_masks[mask]).clobbered;
                }
                _ => {}
            },
        );
        if let Some((operand, object)) = object {
            let is_base = !returns && A::is_base(function, inst, operand);
            if let Some(misplaced) = if is_base { second } else { Some(operand) } {
                let name = target.opcode_name(function.opcode(inst));
                return Err(format!("a stack object as operand {misplaced} of {name}"));
            }
            self.tasks.push((inst, Task::Address { operand, object }));
        }
        if returns {
            // What a tail call destroys is no longer ours to keep.
            self.tasks.push((inst, Task::Return));
            return Ok(());
        }
        let is_call = flags.contains(OpcodeFlags::CALL);
        let stack = if is_call { 0 } else { target.written_roots(target.stack_pointer()) };
        if written & (stack | target.written_roots(target.frame_pointer())) != 0 {
            return Err("an instruction that changes the stack or frame pointer".into());
        }
        self.written |= written;
        self.has_calls |= is_call;
        Ok(())
    }
}
