//! The line table and the unwind table, which gimli encodes.

use std::ops::Range;

use gimli::write::{
    CallFrameInstruction, CommonInformationEntry, DebugLine, EhFrame, FileId,
    FrameDescriptionEntry, FrameTable, LineProgram, LineString,
};
use gimli::{Encoding, Format, LineEncoding, Register};
use mirecs_engine::debug::{File, Source};
use mirecs_engine::table::Id;
use mirecs_engine::target::Arch;
use rustc_hash::FxHashMap;

use super::elf::{Kind, Section, Table};
use crate::object::describe::entry_cfa;
use crate::object::entries::up_to_zero;
use crate::object::{INDIRECT_POINTER, LineRow, ObjectError};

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

/// The directory and name of a file, or a name for one that is unknown.
pub(super) fn path(source: &Source, file: File) -> [&str; 2] {
    source.path(file).filter(|[_, name]| !name.is_empty()).unwrap_or(["", "<unknown>"])
}

/// A line table, which lists only the files that are asked for.
pub(super) struct Lines<'a> {
    source: &'a Source,
    program: LineProgram,
    /// For each [`File`], its id and its index in the table.
    files: Vec<Option<(FileId, usize)>>,
    indices: FxHashMap<FileId, usize>,
}

impl<'a> Lines<'a> {
    pub fn new(source: &'a Source) -> Self {
        let [directory, name] = path(source, source.unit.file).map(string);
        let program =
            LineProgram::new(ENCODING, LineEncoding::default(), directory, None, name, None);
        let indices = program.files().map(|(id, ..)| (id, 0)).collect();
        Self { source, program, files: vec![None; source.files().len() + 1], indices }
    }

    #[inline]
    fn file(&mut self, file: File) -> (FileId, usize) {
        *self.files[file.index()].get_or_insert_with(|| {
            let [directory, name] = path(self.source, file);
            let directory = match directory {
                "" => self.program.default_directory(),
                _ => self.program.add_directory(string(directory)),
            };
            let (id, count) =
                (self.program.add_file(string(name), directory, None), self.indices.len());
            (id, *self.indices.entry(id).or_insert(count))
        })
    }

    #[inline]
    pub fn file_index(&mut self, file: File) -> Result<u16, ObjectError> {
        self.file(file).1.try_into().or(Err(ObjectError::TooLarge("65,536 source files")))
    }

    pub fn add(&mut self, code: Range<u32>, rows: &[LineRow]) {
        self.program.begin_sequence(Some(Kind::Code.address(code.start)));
        for row in rows {
            let (file, _) = self.file(row.file);
            let next = self.program.row();
            (next.address_offset, next.file) = (row.offset.into(), file);
            (next.line, next.column) = (row.line.into(), row.column.into());
            (next.is_statement, next.prologue_end) = (row.is_statement, row.ends_prologue);
            self.program.generate_row();
        }
        self.program.end_sequence(code.len() as u64);
    }

    pub fn write(self) -> Result<Section, ObjectError> {
        let mut table = DebugLine(Table::default());
        self.program
            .write(&mut table, ENCODING, &mut Default::default(), &mut Default::default())
            .map_err(ObjectError::Dwarf)?;
        Ok(table.0.into())
    }
}

fn string(text: &str) -> LineString {
    LineString::String(up_to_zero(text).to_vec())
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
