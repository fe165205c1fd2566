//! Immediates in addresses fit their encodings.

use mirecs_engine::ir::{Inst, Operand};
use mirecs_engine::target::{Arch, Opcode, PhysReg, Target};

use super::rules::{Check, Rule};
use super::{aarch64, x86};

/// How an opcode encodes an address.
#[derive(Clone, Copy)]
pub(super) enum AddressForm {
    None,
    /// The operand is an offset from `min` to `max`, and follows the base.
    Offset {
        operand: u8,
        min: i16,
        max: i16,
    },
    /// The operand is a scale, followed by an index register and a 32-bit displacement.
    Scaled {
        operand: u8,
    },
}

/// Each opcode's form, worked out when it is first met.
#[derive(Default)]
pub(super) struct Immediates {
    arch: Option<Arch>,
    /// One more than the opcode's row of `forms`, or 0.
    rows: Vec<u16>,
    forms: Vec<AddressForm>,
}

impl Immediates {
    pub(super) fn begin(&mut self, target: &Target) {
        if self.arch != Some(target.arch()) {
            let rows = vec![0; target.opcode_count()];
            *self = Self { arch: Some(target.arch()), rows, forms: Vec::new() };
        }
    }

    pub(super) fn apply_to(&mut self, target: &Target, opcode: Opcode) -> bool {
        !matches!(self.form(target, opcode), AddressForm::None)
    }

    #[inline(always)]
    fn form(&mut self, target: &Target, opcode: Opcode) -> AddressForm {
        let row = &mut self.rows[opcode.index()];
        if *row == 0 {
            self.forms.push(match target.arch() {
                Arch::X86_64 => x86::address_form(opcode),
                Arch::AArch64 => aarch64::address_form(opcode),
            });
            *row = self.forms.len() as u16;
        }
        self.forms[usize::from(*row) - 1]
    }

    #[inline(always)]
    pub(super) fn check(&mut self, check: &mut Check, inst: Inst) {
        let function = check.function;
        match self.form(check.target, function.opcode(inst)) {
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

#[inline(always)]
fn check_range(check: &mut Check, inst: Inst, index: usize, min: i64, max: i64) {
    let value = check.function.operand(inst, index).and_then(Operand::as_imm);
    if value.is_some_and(|value| !(min..=max).contains(&value)) {
        check.report(Rule::ImmediateRange, inst, move |check| {
            format!("operand {index} of {} must be from {min} to {max}", check.opcode(inst))
        });
    }
}
