//! One pass over a function for all that its frame depends on.

use mirecs_engine::ir::{FrameIndex, Function, Inst, Operand, Reg};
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
    /// It calls, or reads the frame pointer.
    pub needs_record: bool,
    /// The most that any call has of arguments on the stack.
    pub outgoing_bytes: u64,
}

impl Survey {
    pub(super) fn take<A: Architecture>(&mut self, function: &Function) -> Result<(), Diagnostic> {
        self.tasks.clear();
        (self.written, self.needs_record, self.outgoing_bytes) = (0, false, 0);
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
        let (mut written, mut has_address) = (0, false);
        for (index, operand) in function.operands(inst).enumerate() {
            match operand {
                Operand::Reg(register) => match register.reg {
                    Reg::Virtual(_) => return Err("virtual registers: allocate first".into()),
                    Reg::Physical(reg) if register.is_def() => written |= target.written_roots(reg),
                    Reg::Physical(reg) => self.needs_record |= reg == target.frame_pointer(),
                },
                Operand::Mask(mask) => written |= target.mask_effect(mask).clobbered,
                Operand::CustomMask(mask) => {
                    written |= target.custom_mask_effect(&function.custom_masks[mask]).clobbered;
                }
                Operand::Frame(object) => {
                    if returns || has_address || !A::is_base(function, inst, index) {
                        let name = target.opcode_name(function.opcode(inst));
                        return Err(format!("a stack object as operand {index} of {name}"));
                    }
                    has_address = true;
                    self.tasks.push((inst, Task::Address { operand: index, object }));
                }
                _ => {}
            }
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
        self.needs_record |= is_call;
        Ok(())
    }
}
