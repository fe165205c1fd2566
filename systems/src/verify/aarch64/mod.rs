//! What the verifier knows of AArch64.

use mirecs_engine::opcodes;
use mirecs_engine::target::{Opcode, Target};

use super::immediates::AddressForm;

opcodes!(AARCH64: ADJCALLSTACKDOWN, ADJCALLSTACKUP);

/// What opens a call frame, and what closes it.
pub(super) const CALL_FRAME: [Opcode; 2] = [ADJCALLSTACKDOWN, ADJCALLSTACKUP];

/// A load's or store's name says which of three fields holds its offset, the last operand.
pub(super) fn address_form(opcode: Opcode) -> AddressForm {
    let target = Target::AARCH64;
    let name = target.opcode_name(opcode);
    if !matches!(name.as_bytes(), [b'L', b'D', ..] | [b'S', b'T', ..] | [b'P', b'R', ..]) {
        return AddressForm::None;
    }
    let is = |prefixes: &[&str], suffixes: &[&str]| {
        prefixes.iter().any(|prefix| name.starts_with(prefix))
            && suffixes.iter().any(|suffix| name.ends_with(suffix))
    };
    let (min, max) = if is(&["LDR", "STR", "PRFM"], &["ui"]) {
        (0, 4095)
    } else if is(&["LDUR", "STUR", "PRFUM", "LDAPUR", "STLUR"], &["i"])
        || is(&["LDR", "STR"], &["pre", "post", "_ZXI", "_PXI"])
    {
        (-256, 255)
    } else if is(&["LDP", "STP", "LDNP", "STNP"], &["i", "pre", "post"]) {
        (-64, 63)
    } else {
        return AddressForm::None;
    };
    let operand = target.descriptor(opcode).operands().len() as u8 - 1;
    AddressForm::Offset { operand, min, max }
}
