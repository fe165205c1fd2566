//! Immediates in addresses fit their encodings.

use mirecs_engine::ir::{Inst, Operand, OperandKind, StoredOperands};
use mirecs_engine::target::{Arch, Opcode, PhysReg, Target};

use super::rules::{Check, Rule};
use super::{aarch64, x86};

/// How an opcode encodes an address.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum AddressForm {
    #[default]
    None,
    /// The operand is an offset from `min` to `max`, and follows the base.
    Offset { operand: u8, min: i16, max: i16 },
    /// The operand is a scale, followed by an index register and a 32-bit displacement.
    Scaled { operand: u8 },
}

impl AddressForm {
    pub(super) fn of(target: &Target, opcode: Opcode) -> Self {
        match target.arch() {
            // LLVM numbers the opcodes that all targets share first.
            _ if opcode <= Opcode::G_PHI => Self::None,
            Arch::X86_64 => x86::address_form(opcode),
            Arch::AArch64 => aarch64::address_form(opcode),
        }
    }

    #[inline(always)]
    pub(super) fn check(self, check: &mut Check, operands: StoredOperands, inst: Inst) {
        let is_plain = match self {
            Self::Offset { operand, min, max } if usize::from(operand) < operands.count() => {
                let (offset, range) = (operands.at(operand.into()), i32::from(min)..=max.into());
                let is_in_range = range.contains(&(offset.payload as i32));
                (offset.kind == OperandKind::Imm) & is_in_range
                    | (offset.kind == OperandKind::Symbol)
            }
            Self::Scaled { operand } if usize::from(operand) + 2 < operands.count() => {
                let scale = operands.at(operand.into());
                (scale.kind == OperandKind::Imm)
                    & matches!(scale.payload, 1 | 2 | 4 | 8)
                    & (operands.at(usize::from(operand) + 2).kind != OperandKind::WideImm)
            }
            _ => false,
        };
        if !is_plain {
            self.check_closely(check, inst);
        }
    }

    #[cold]
    fn check_closely(self, check: &mut Check, inst: Inst) {
        let function = check.function;
        match self {
            AddressForm::None => {}
            AddressForm::Offset { operand, min, max } => {
                // An offset from a stack object is made to fit when the frame is laid out.
                let operand = usize::from(operand);
                if !matches!(function.operand(inst, operand - 1), Some(Operand::Frame(_))) {
                    check_range(check, inst, operand, min.into(), max.into());
                }
            }
            AddressForm::Scaled { operand } => {
                let operand = usize::from(operand);
                let scale = function.operand(inst, operand).and_then(Operand::as_imm);
                let index = || function.operand(inst, operand + 1)?.as_physical();
                if !matches!(scale, Some(1 | 2 | 4 | 8)) && index() != Some(PhysReg::NONE) {
                    check.report(Rule::ImmediateRange, inst, move |_| {
                        format!("operand {operand} is a scale, so it must be 1, 2, 4 or 8")
                    });
                }
                check_range(check, inst, operand + 2, i32::MIN.into(), i32::MAX.into());
            }
        }
    }
}

fn check_range(check: &mut Check, inst: Inst, index: usize, min: i64, max: i64) {
    let value = check.function.operand(inst, index).and_then(Operand::as_imm);
    if value.is_some_and(|value| !(min..=max).contains(&value)) {
        check.report(Rule::ImmediateRange, inst, move |check| {
            format!("operand {index} of {} must be from {min} to {max}", check.opcode(inst))
        });
    }
}
