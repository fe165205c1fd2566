//! Adding instructions.

use super::fit::Fitter;
use super::forms::{Pending, Shape};
use super::pools::RecordedInst;
use super::program::Scratch;
use super::{FunctionBuilder, Named, Operands, Value};
use crate::debug::{DebugLoc, InstNumber};
use crate::ir::{Cfi, CfiKind, InstFlags, Operand, OperandKind, Reg, StoredOperand, Str};
use crate::table::Span;
use crate::target::{Opcode, PhysReg, RegClass, SubRegIndex};

/// A register that an instruction has written, for [`FunctionBuilder::assign`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstResult {
    pub(super) row: u32,
    pub(super) rank: usize,
}

impl InstResult {
    /// The instruction's result of this rank, from 0: explicit ones come first, then its opcode's, then [`super::implicit_def`]s.
    pub fn nth(self, rank: usize) -> Self {
        Self { rank, ..self }
    }
}

impl FunctionBuilder<'_> {
    /// Adds an instruction with its explicit operands, definitions first, and returns its first result.
    ///
    /// A tied operand is written twice, as in MIR. The opcode's implicit operands are added.
    #[inline]
    #[track_caller]
    pub fn inst(&mut self, opcode: impl Named<Opcode>, operands: impl Operands) -> InstResult {
        let opcode = self.resolve(opcode);
        let first = (self.scratch.operands.len(), self.scratch.trailing.len());
        operands.add_to(self);
        self.complete(opcode, first)
    }

    /// Adds an instruction whose first operand is a new virtual register, of the class that the opcode asks for.
    #[inline]
    #[track_caller]
    pub fn value(&mut self, opcode: impl Named<Opcode>, operands: impl Operands) -> Value {
        let opcode = self.resolve(opcode).unwrap_or_default();
        let value = self.result_register(opcode);
        self.inst(opcode, (value, operands));
        value
    }

    #[inline]
    #[track_caller]
    fn result_register(&mut self, opcode: Opcode) -> Value {
        let descriptor = self.target.descriptor(opcode);
        let result = descriptor.operands()[..descriptor.def_count()].first();
        let class = result.and_then(|result| result.class());
        if class.is_none() {
            let name = self.target.opcode_name(opcode);
            self.fail_with(format_args!(
                "{name} states no class for a result: use `register` and `inst`"
            ));
        }
        self.register(class.unwrap_or_default())
    }

    /// Copies what a physical register holds now to a new value: an argument, or a result in a fixed register.
    #[track_caller]
    pub fn read(&mut self, register: impl Named<PhysReg>, class: impl Named<RegClass>) -> Value {
        let (register, value) = (self.resolve(register).unwrap_or_default(), self.register(class));
        self.inst(Opcode::COPY, (value, register));
        value
    }

    /// Gives the instructions that `body` adds some flags, such as [`InstFlags::FRAME_SETUP`] in a prologue.
    pub fn with_flags<T>(&mut self, flags: InstFlags, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.flags;
        self.flags |= flags;
        let result = body(self);
        self.flags = outer;
        result
    }

    /// Tells unwinders that from here on the canonical frame address is `register + offset`.
    #[track_caller]
    pub fn cfa_is(&mut self, register: impl Named<PhysReg>, offset: i32) {
        self.cfi(CfiKind::DefCfa, register, offset);
    }

    /// Tells unwinders that from here on the caller's `register` is at `offset` from the canonical frame address.
    #[track_caller]
    pub fn saved_at(&mut self, register: impl Named<PhysReg>, offset: i32) {
        self.cfi(CfiKind::Offset, register, offset);
    }

    /// Adds a call-frame directive. Give [`super::NO_REG`] and 0 for what its kind does not take.
    #[track_caller]
    pub fn cfi(&mut self, kind: CfiKind, register: impl Named<PhysReg>, offset: i32) {
        use CfiKind::*;
        let Some(register) = self.resolve(register) else { return };
        let takes_register = matches!(
            kind,
            SameValue | Offset | RelOffset | DefCfaRegister | DefCfa | Restore | Undefined
        );
        if matches!(kind, Register | Escape) {
            return self.fail(format!("the builder has no {kind:?} directive"));
        } else if takes_register && self.target.dwarf_number(register).is_none() {
            let name = self.target.reg_name(register);
            return self.fail(format!("unwinders have no number for ${name}"));
        }
        let registers = [register, PhysReg::NONE];
        let cfi = self.pools.cfi.intern(Cfi {
            kind,
            registers,
            offset: offset.into(),
            escape: Str::EMPTY,
        });
        self.record(Opcode::CFI_INSTRUCTION, &[Operand::Cfi(cfi)], DebugLoc::NONE);
    }

    /// Adds an instruction that needs no checking.
    pub(super) fn record(&mut self, opcode: Opcode, operands: &[Operand], location: DebugLoc) {
        let start = self.pools.operands.len();
        operands.iter().for_each(|&operand| self.record_operand(operand));
        self.push(opcode, start, location);
    }

    #[inline(always)]
    pub(super) fn record_operand(&mut self, operand: Operand) {
        self.pools.push_operand(StoredOperand::new(operand, &mut self.scratch.wide));
    }

    /// Gives the instruction that is being put together its next explicit operand.
    #[inline(always)]
    pub(super) fn pend(&mut self, operand: Operand) {
        let StoredOperand { kind, flags, payload } =
            StoredOperand::new(operand, &mut self.scratch.wide);
        let detail = match operand.as_reg().map(|it| (it.reg, it.sub)) {
            Some((Reg::Physical(reg), _)) => reg.0,
            Some((Reg::Virtual(reg), SubRegIndex::NONE)) => self.class(reg).0,
            _ => Shape::NO_DETAIL,
        };
        self.scratch.operands.push(Pending { payload, shape: Shape { kind, flags, detail } });
    }

    /// Gives it an operand that follows the explicit ones, wherever the host wrote it.
    #[inline(always)]
    pub(super) fn pend_trailing(&mut self, operand: Operand) {
        self.scratch.trailing.push(StoredOperand::new(operand, &mut self.scratch.wide));
    }

    /// Makes an instruction of the recorded operands from `start` on.
    #[inline]
    pub(super) fn push(&mut self, opcode: Opcode, start: usize, location: DebugLoc) {
        let (first_operand, operand_count) =
            (start as u32, (self.pools.operands.len() - start) as u16);
        let (flags, number) = (self.flags, InstNumber(0));
        self.pools.insts.push(RecordedInst {
            opcode,
            operand_count,
            first_operand,
            flags,
            location,
            number,
        });
    }

    /// Makes an instruction of the pending operands from these rows on.
    #[track_caller]
    fn complete(
        &mut self,
        opcode: Option<Opcode>,
        (first, first_trailing): (usize, usize),
    ) -> InstResult {
        let (row, start) = (self.pools.insts.len() as u32, self.pools.operands.len());
        if let (Some(opcode), None) = (opcode, &self.error) {
            let block = Span { start: self.pools.blocks.last().copied().unwrap_or(0), end: row };
            let Scratch { operands, trailing, definitions, exposure, forms, .. } =
                &mut *self.scratch;
            let explicit = &operands[first..];
            let is_repeat = trailing.len() == first_trailing
                && forms.candidate(opcode, explicit).is_some_and(|form| {
                    form.repeat(explicit, block, self.pools, definitions, exposure)
                });
            if is_repeat || self.fit(opcode, block, first, first_trailing) {
                let location = self.current_location();
                self.push(opcode, start, location);
            }
        }
        self.scratch.operands.truncate(first);
        self.scratch.trailing.truncate(first_trailing);
        InstResult { row, rank: 0 }
    }

    /// Checks and records the pending operands, and says whether they fit.
    #[inline(never)]
    #[track_caller]
    fn fit(&mut self, opcode: Opcode, block: Span, first: usize, first_trailing: usize) -> bool {
        let Scratch { operands, trailing, definitions, exposure, forms, .. } = &mut *self.scratch;
        let (explicit, trailing) = (&operands[first..], &trailing[first_trailing..]);
        let (triple, target, pools) = (self.triple, self.target, &mut *self.pools);
        let (start, first_value) = (pools.operands.len(), self.function.rows.values.start as usize);
        let outcome = Fitter {
            triple,
            target,
            opcode,
            block,
            exposure,
            explicit,
            trailing,
            definitions,
            first_value,
            pools,
        }
        .record();
        // A part of a value has no class, so it counts as narrowed.
        let is_narrowed = |operand: &Pending| {
            operand.shape.kind == OperandKind::Virtual
                && pools.values[first_value + (operand.payload >> 8) as usize].0
                    != operand.shape.detail
        };
        if outcome.is_ok() && trailing.is_empty() && !explicit.iter().any(is_narrowed) {
            forms.learn(triple, opcode, explicit, &pools.operands[start..]);
        }
        self.accept(outcome).is_some()
    }
}
