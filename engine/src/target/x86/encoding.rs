//! How x86-64's opcodes are encoded. The build script derives the tables from LLVM's `TSFlags`.

pub use super::form::{Form, FormFlags, NO_OPERAND, RegCode, Shortcut};
use crate::target::rows::ABSENT;
use crate::target::{Opcode, PhysReg};

struct Tables {
    /// For each opcode, its row of `forms`.
    opcode_forms: &'static [u16],
    forms: &'static [Form],
    reg_codes: &'static [RegCode],
}

static TABLES: Tables = include!(concat!(env!("OUT_DIR"), "/x86/encoding.rs"));

/// The form that encodes an opcode with any operands, if it has one.
#[inline]
pub fn form(opcode: Opcode) -> Option<&'static Form> {
    let row = TABLES.opcode_forms[opcode.index()];
    (row != ABSENT).then(|| &TABLES.forms[usize::from(row)])
}

/// The form that a shortcut leads to.
#[inline]
pub fn shortcut_form(shortcut: Shortcut) -> &'static Form {
    &TABLES.forms[usize::from(shortcut.form)]
}

/// A register's number and kind.
#[inline]
pub fn reg_code(reg: PhysReg) -> RegCode {
    TABLES.reg_codes[reg.index()]
}
