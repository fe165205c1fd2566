//! How AArch64's opcodes are encoded. The build script lays the tables out from `encodings.txt`.

pub use super::form::Field;
use super::form::FormRow;
use crate::target::Opcode;
use crate::target::rows::ABSENT;

struct Tables {
    forms: &'static [FormRow],
    fields: &'static [Field],
}

static TABLES: Tables = include!(concat!(env!("OUT_DIR"), "/aarch64/encoding.rs"));

/// An opcode's word when every field's number is zero, and its fields, if it has an encoding.
#[inline]
pub fn form(opcode: Opcode) -> Option<(u32, &'static [Field])> {
    let FormRow { word, first_field, field_count } = TABLES.forms[opcode.index()];
    (first_field != ABSENT)
        .then(|| (word, &TABLES.fields[first_field.into()..][..field_count.into()]))
}
