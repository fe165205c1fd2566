//! The unwind table, which gimli encodes.

use std::ops::Range;

use gimli::write::{
    CallFrameInstruction, CommonInformationEntry, EhFrame, FrameDescriptionEntry, FrameTable,
};
use gimli::{Encoding, Format, Register};
use mirecs_engine::target::Arch;

use super::elf::{Kind, Section, Table};
use crate::object::describe::entry_cfa;
use crate::object::{INDIRECT_POINTER, ObjectError};

pub(super) const ENCODING: Encoding =
    Encoding { format: Format::Dwarf32, version: 5, address_size: 8 };

/// How the unwind table gives the addresses of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Addressing {
    /// As they are, so that the table can be anywhere.
    Absolute,
    /// As distances, so that a loader need not relocate them.
    Relative,
}

/// Where a function's exception table is, and the slot that holds its personality routine's address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Catching {
    pub table: u32,
    pub personality_slot: u32,
}

/// What the unwind table says of one function.
pub(super) struct Frame<'a> {
    pub code: Range<u32>,
    pub directives: &'a [(u32, CallFrameInstruction)],
    pub catching: Option<Catching>,
}

/// Makes `.eh_frame`.
pub(super) fn unwinding<'a>(
    arch: Arch,
    addressing: Addressing,
    functions: impl Iterator<Item = Frame<'a>>,
) -> Result<Section, ObjectError> {
    let return_address = match arch {
        Arch::X86_64 => gimli::X86_64::RA,
        Arch::AArch64 => gimli::AArch64::X30,
    };
    // With factors of one byte, every offset can be written.
    let mut common =
        CommonInformationEntry::new(Encoding { version: 1, ..ENCODING }, 1, -1, return_address);
    if addressing == Addressing::Relative {
        common.fde_address_encoding = gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4;
    }
    let (stack, pushed) = entry_cfa(arch);
    common.add_instruction(CallFrameInstruction::Cfa(Register(stack), pushed));
    if pushed != 0 {
        common.add_instruction(CallFrameInstruction::Offset(return_address, -pushed));
    }
    let mut frames = FrameTable::default();
    let plain = frames.add_cie(common.clone());
    for Frame { code, directives, catching } in functions.filter(|frame| !frame.code.is_empty()) {
        let mut frame =
            FrameDescriptionEntry::new(Kind::Code.address(code.start), code.len() as u32);
        directives.iter().for_each(|(offset, step)| frame.add_instruction(*offset, step.clone()));
        let mut own = plain;
        if let Some(Catching { table, personality_slot }) = catching {
            common.personality = Some((INDIRECT_POINTER, Kind::Pointers.address(personality_slot)));
            common.lsda_encoding = Some(common.fde_address_encoding);
            frame.lsda = Some(Kind::Exceptions.address(table));
            own = frames.add_cie(common.clone());
        }
        frames.add_fde(own, frame);
    }
    let mut table = EhFrame(Table::default());
    frames.write_eh_frame(&mut table).map_err(ObjectError::Dwarf)?;
    Ok(Section { alignment: 8, ..table.0.into() })
}
