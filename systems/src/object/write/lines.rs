//! The line table. gimli writes its header, and the rows are streamed after that.
//!
//! gimli's own program keeps 32 bytes for each instruction until the end, which is slow for a large batch.

use std::ops::Range;

use gimli::LineEncoding;
use gimli::write::{DebugLine, FileId, LineProgram, LineString};
use mirecs_engine::debug::{File, Source};
use mirecs_engine::table::Id;
use rustc_hash::FxHashMap;

use super::elf::{Kind, Referent, Relocation, Section, Table};
use super::tables::ENCODING;
use crate::encode::RelocationKind;
use crate::object::entries::{Numbers, up_to_zero};
use crate::object::{LineRow, ObjectError};

/// The steps in the line that a special opcode can take.
const LINE_STEPS: Range<i64> = -5..9;
const LINE_RANGE: u64 = (LINE_STEPS.end - LINE_STEPS.start) as u64;
/// The special opcodes follow the standard ones.
const FIRST_SPECIAL: u64 = gimli::DW_LNS_set_isa.0 as u64 + 1;

/// The directory and name of a file, or a name for one that is unknown.
pub(super) fn path(source: &Source, file: File) -> [&str; 2] {
    source.path(file).filter(|[_, name]| !name.is_empty()).unwrap_or(["", "<unknown>"])
}

/// A line table, which lists only the files that are asked for.
pub(super) struct Lines<'a> {
    source: &'a Source,
    header: LineProgram,
    sequences: Section,
    /// For each [`File`], its index in the table.
    files: Vec<Option<usize>>,
    indices: FxHashMap<FileId, usize>,
}

impl<'a> Lines<'a> {
    pub fn new(source: &'a Source) -> Self {
        let [directory, name] = path(source, source.unit.file).map(string);
        let (line_base, line_range) = (LINE_STEPS.start as i8, LINE_RANGE as u8);
        let steps = LineEncoding { line_base, line_range, ..LineEncoding::default() };
        let header = LineProgram::new(ENCODING, steps, directory, None, name, None);
        let indices = header.files().map(|(id, ..)| (id, 0)).collect();
        let files = vec![None; source.files().len() + 1];
        Self { source, header, sequences: Section::default(), files, indices }
    }

    #[inline]
    fn file(&mut self, file: File) -> usize {
        *self.files[file.index()].get_or_insert_with(|| {
            let [directory, name] = path(self.source, file);
            let directory = match directory {
                "" => self.header.default_directory(),
                _ => self.header.add_directory(string(directory)),
            };
            let (id, count) =
                (self.header.add_file(string(name), directory, None), self.indices.len());
            *self.indices.entry(id).or_insert(count)
        })
    }

    #[inline]
    pub fn file_index(&mut self, file: File) -> Result<u16, ObjectError> {
        self.file(file).try_into().or(Err(ObjectError::TooLarge("65,536 source files")))
    }

    /// Adds a function's sequence.
    pub fn add(&mut self, code: Range<u32>, rows: &[LineRow]) {
        let Section { bytes, relocations, .. } = &mut self.sequences;
        bytes.extend([0, 1 + ENCODING.address_size, gimli::DW_LNE_set_address.0]);
        relocations.push(Relocation {
            offset: bytes.len() as u32,
            kind: RelocationKind::Absolute64,
            referent: Referent::Section(Kind::Code),
            addend: code.start.into(),
        });
        bytes.extend([0; ENCODING.address_size as usize]);
        // DWARF's state machine starts so.
        let (mut last, mut last_file) =
            (LineRow { line: 1, is_statement: true, ..LineRow::default() }, 1);
        for &row in rows {
            let file = self.file(row.file);
            let out = &mut self.sequences.bytes;
            if std::mem::replace(&mut last_file, file) != file {
                out.push(gimli::DW_LNS_set_file.0);
                out.unsigned(file as u64);
            }
            add_row(out, std::mem::replace(&mut last, row), row);
        }
        let out = &mut self.sequences.bytes;
        out.push(gimli::DW_LNS_advance_pc.0);
        out.unsigned(code.len() as u64 - u64::from(last.offset));
        out.extend([0, 1, gimli::DW_LNE_end_sequence.0]);
    }

    /// The section, whose length field counts only the header.
    pub fn write(self) -> Result<Section, ObjectError> {
        let mut table = DebugLine(Table::default());
        self.header
            .write(&mut table, ENCODING, &mut Default::default(), &mut Default::default())
            .map_err(ObjectError::Dwarf)?;
        let (mut section, Section { bytes, mut relocations, .. }) =
            (Section::from(table.0), self.sequences);
        let start = section.bytes.len() as u32;
        relocations.iter_mut().for_each(|it| it.offset = it.offset.wrapping_add(start));
        section.bytes.extend(bytes);
        Ok(Section { relocations, ..section })
    }
}

/// Goes from one row to the next, in the same file.
#[inline]
fn add_row(out: &mut Vec<u8>, last: LineRow, row: LineRow) {
    if row.column != last.column {
        out.push(gimli::DW_LNS_set_column.0);
        out.unsigned(row.column.into());
    }
    if row.is_statement != last.is_statement {
        out.push(gimli::DW_LNS_negate_stmt.0);
    }
    if row.ends_prologue {
        out.push(gimli::DW_LNS_set_prologue_end.0);
    }
    let mut lines = i64::from(row.line) - i64::from(last.line);
    if !LINE_STEPS.contains(&lines) {
        out.push(gimli::DW_LNS_advance_line.0);
        out.signed(std::mem::take(&mut lines));
    }
    let (in_place, bytes) =
        (FIRST_SPECIAL + (lines - LINE_STEPS.start) as u64, u64::from(row.offset - last.offset));
    match u8::try_from(in_place + LINE_RANGE * bytes) {
        Ok(special) => out.push(special),
        Err(_) => {
            out.push(gimli::DW_LNS_advance_pc.0);
            out.unsigned(bytes);
            out.push(in_place as u8);
        }
    }
}

fn string(text: &str) -> LineString {
    LineString::String(up_to_zero(text).to_vec())
}
