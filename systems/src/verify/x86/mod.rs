//! What the verifier knows of x86-64.

use mirecs_engine::opcodes;
use mirecs_engine::target::{Opcode, Target};

use super::immediates::AddressForm;

opcodes!(X86_64: ADJCALLSTACKDOWN64, ADJCALLSTACKUP64);

/// What opens a call frame, and what closes it.
pub(super) const CALL_FRAME: [Opcode; 2] = [ADJCALLSTACKDOWN64, ADJCALLSTACKUP64];

/// An address is five operands: base, scale, index, displacement and segment.
pub(super) fn address_form(opcode: Opcode) -> AddressForm {
    let target = Target::X86_64;
    let segment = Some(const { Target::X86_64.expect_class("segment_reg") });
    let start = target.descriptor(opcode).operands().windows(5).position(|address| {
        address[4].class() == segment
            && address[..4].iter().map(|part| part.class().is_some()).eq([true, false, true, false])
    });
    start.map_or(AddressForm::None, |base| AddressForm::Scaled { operand: base as u8 + 1 })
}
