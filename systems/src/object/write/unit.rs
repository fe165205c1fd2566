//! The one compile unit of a file: its own entry, the shared entries, and then each function's.

use std::ops::Range;

use gimli::write::CallFrameInstruction;
use mirecs_engine::debug::{Metadata, Source};
use mirecs_engine::ir::{Str, Strings};
use mirecs_engine::table::{Id, Span};
use mirecs_engine::target::Arch;
use rustc_hash::FxHashMap;

use super::elf::{Contents, Kind, Referent, Relocation, Section};
use super::lines::{self, Lines};
use super::shared::Shared;
use super::tables::{self, Addressing, Catching, ENCODING, Frame};
use crate::encode::RelocationKind;
use crate::object::entries::{
    Attribute, Blank, Numbers, Patched, Sections, Shape, two_byte_number,
};
use crate::object::{Description, LineRow, ObjectError};

/// Where the offset of the abbreviations is, in a unit's header.
const ABBREVIATIONS_FIELD: u32 = 8;
/// The size of the header of a section of lists.
const LIST_HEADER_BYTES: u32 = 12;
/// The codes that take exactly two bytes. LLVM misreads a smaller one that is padded.
const ABBREVIATION_CODES: Range<usize> = 1 << 7..1 << 14;

#[derive(Debug)]
struct Function {
    /// Bytes of [`Unit::symbols`].
    name: Span,
    code: Range<u32>,
    /// Where its entry is among the functions' entries.
    entry: u32,
    lines: Span,
    unwinding: Span,
    catching: Option<Catching>,
}

#[derive(Debug, Default)]
pub(super) struct Unit {
    functions: Vec<Function>,
    /// Their sections, joined. The patches count from the start of all code, and of all lists.
    sections: Sections,
    lines: Vec<LineRow>,
    unwinding: Vec<(u32, CallFrameInstruction)>,
    /// The symbols of functions and callees, end to end. They are interned all at once, while their table is in the cache.
    symbols: String,
    /// Bytes of `symbols`. A [`Blank::Callee`] is a row of this.
    callees: Vec<Span>,
    /// For each of `callees`, where its entry is in the unit.
    callee_entries: Vec<u32>,
    names: Strings,
    /// All that comes before the first function's entry.
    head: Patched,
    shared: Shared,
    codes: FxHashMap<Shape, u16>,
}

impl Unit {
    pub fn clear(&mut self) {
        self.functions.clear();
        self.sections.all_mut().into_iter().for_each(Patched::clear);
        self.lines.clear();
        self.unwinding.clear();
        self.symbols.clear();
        self.callees.clear();
    }

    pub fn add(
        &mut self,
        name: &str,
        start: u32,
        description: &Description,
        catching: Option<Catching>,
    ) {
        let [entry, locations, ranges] = self.sections.all().map(Patched::here);
        for (to, from) in self.sections.all_mut().into_iter().zip(description.sections.all()) {
            let here = to.here();
            to.bytes.extend_from_slice(&from.bytes);
            // A section that outgrows these offsets is refused when it is written.
            to.patches.extend(from.patches.iter().map(|&(offset, blank)| {
                let moved = match blank {
                    Blank::Address(offset) => Blank::Address(start.wrapping_add(offset)),
                    Blank::LocationList(list) => Blank::LocationList(locations.wrapping_add(list)),
                    Blank::RangeList(list) => Blank::RangeList(ranges.wrapping_add(list)),
                    Blank::Callee(name) => {
                        self.callees.push(append(&mut self.symbols, &description.symbols[name]));
                        Blank::Callee(Str::new(self.callees.len() - 1))
                    }
                    other => other,
                };
                (here.wrapping_add(offset), moved)
            }));
        }
        self.functions.push(Function {
            name: append(&mut self.symbols, name),
            code: start..start + description.code_bytes,
            entry,
            catching,
            lines: Span::append(&mut self.lines, description.lines.iter().copied()),
            unwinding: Span::append(&mut self.unwinding, description.unwinding.iter().cloned()),
        });
    }

    /// The name and place of each function.
    pub fn functions(&self) -> impl Iterator<Item = (&str, Range<u32>)> {
        self.functions
            .iter()
            .map(|function| (&self.symbols[function.name.range()], function.code.clone()))
    }

    /// Where the last code ends.
    pub fn code_bytes(&self) -> u32 {
        self.functions.iter().map(|function| function.code.end).max().unwrap_or(0)
    }

    /// The functions that have entries and lines.
    fn described(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| !function.lines.is_empty())
    }

    /// Fills the sections of unwind and debug information, which must be empty.
    pub fn write(
        &mut self,
        arch: Arch,
        addressing: Addressing,
        metadata: &Metadata,
        contents: &mut Contents,
    ) -> Result<(), ObjectError> {
        let frame = |function: &Function| Frame {
            code: function.code.clone(),
            directives: &self.unwinding[function.unwinding.range()],
            catching: function.catching,
        };
        contents[Kind::Unwinding] =
            tables::unwinding(arch, addressing, self.functions.iter().map(frame))?;
        let Some(source) = metadata.source().filter(|_| !self.lines.is_empty()) else {
            return Ok(());
        };
        if self.sections.all().iter().any(|section| section.bytes.len() > i32::MAX as usize) {
            return Err(ObjectError::TooLarge("2 GiB in a section"));
        }
        let mut lines = Lines::new(source);
        for function in self.described() {
            lines.add(function.code.clone(), &self.lines[function.lines.range()]);
        }
        let line_table_field = self.write_head(metadata, source);

        self.codes.clear();
        let (shared, callee_entries) = (&self.shared, &self.callee_entries[..]);
        let mut filler = Filler { lines, shared, callee_entries, codes: &mut self.codes };
        let entries = &mut contents[Kind::Entries];
        for (offset, kind) in
            [(ABBREVIATIONS_FIELD, Kind::Abbreviations), (line_table_field, Kind::Lines)]
        {
            entries.relocations.push(section_offset(offset, kind, 0));
        }
        filler.append(&self.head, entries)?;
        filler.append(&self.sections.entries, entries)?;
        entries.bytes.push(0);
        set_length(entries);
        let Sections { location_lists, range_lists, .. } = &self.sections;
        for (lists, kind) in
            [(location_lists, Kind::LocationLists), (range_lists, Kind::RangeLists)]
        {
            if !lists.bytes.is_empty() {
                let section = &mut contents[kind];
                start_header(&mut section.bytes);
                // No segments, and no table of offsets.
                section.bytes.extend([ENCODING.address_size, 0, 0, 0, 0, 0]);
                filler.append(lists, section)?;
                set_length(section);
            }
        }
        contents[Kind::Lines] = filler.lines.write()?;
        set_length(&mut contents[Kind::Lines]);
        write_abbreviations(&self.codes, &mut contents[Kind::Abbreviations].bytes);
        Ok(())
    }

    /// Writes all that comes before the functions. Returns where the offset of the line table belongs.
    fn write_head(&mut self, metadata: &Metadata, source: &Source) -> u32 {
        let code_bytes = self.code_bytes();
        let head = &mut self.head;
        head.clear();
        start_header(&mut head.bytes);
        head.bytes.extend([gimli::DW_UT_compile.0, ENCODING.address_size, 0, 0, 0, 0]);
        let [directory, name] = lines::path(source, source.unit.file);
        let mut unit = head.entry(gimli::DW_TAG_compile_unit);
        unit.text(Attribute::Name, name);
        // Debuggers work around the faults of the compilers that they know by the start of this.
        let producer = format!(
            "mirecs {} {}",
            env!("CARGO_PKG_VERSION"),
            &source.strings[source.unit.producer]
        );
        unit.text(Attribute::Producer, producer.trim_end());
        unit.text(Attribute::Directory, directory);
        if let Some(language) = source.unit.language {
            unit.number(Attribute::Language, language.0);
        }
        let field = unit.add(Attribute::LineTable);
        let line_table_field = field.here();
        field.bytes.extend([0; 4]);
        unit.code(0, code_bytes);
        unit.open();
        self.shared.write(metadata, source, &self.sections.entries, head);

        self.name_callees();
        line_table_field
    }

    /// Fills `callee_entries`. A callee that has no entry of its own gets one that only names it, at the end of the head.
    fn name_callees(&mut self) {
        let Self { functions, symbols, callees, callee_entries, names, head, .. } = self;
        names.clear();
        // By name: where its entry is, and whether that counts from the end of the head.
        let mut entries = vec![(0, false)];
        for function in functions.iter().filter(|function| !function.lines.is_empty()) {
            let name = names.intern(&symbols[function.name.range()]).index();
            entries.resize(entries.len().max(name + 1), (0, false));
            entries[name] = (function.entry, true);
        }
        callee_entries.clear();
        for text in callees.iter().map(|callee| &symbols[callee.range()]) {
            let name = names.intern(text);
            callee_entries.push(name.0);
            if name.index() == entries.len() {
                entries.push((head.here(), false));
                let mut declaration = head.entry(gimli::DW_TAG_subprogram);
                declaration.text(Attribute::Name, text);
                declaration.text(Attribute::LinkageName, text);
                declaration.flag(Attribute::IsDeclaration, true);
                declaration.flag(Attribute::IsExternal, true);
                declaration.end();
            }
        }
        for entry in callee_entries {
            let (offset, follows_head) = entries[*entry as usize];
            *entry = offset + if follows_head { head.here() } else { 0 };
        }
    }
}

fn append(symbols: &mut String, name: &str) -> Span {
    let start = symbols.len() as u32;
    symbols.push_str(name);
    Span { start, end: symbols.len() as u32 }
}

/// Knows what belongs in every blank.
struct Filler<'a> {
    lines: Lines<'a>,
    shared: &'a Shared,
    callee_entries: &'a [u32],
    codes: &'a mut FxHashMap<Shape, u16>,
}

impl Filler<'_> {
    fn append(&mut self, from: &Patched, to: &mut Section) -> Result<(), ObjectError> {
        let Section { bytes, relocations, .. } = to;
        let start = bytes.len() as u32;
        bytes.extend_from_slice(&from.bytes);
        for &(offset, blank) in &from.patches {
            let offset = start + offset;
            let mut fill =
                |value: &[u8]| bytes[offset as usize..][..value.len()].copy_from_slice(value);
            match blank {
                Blank::Abbreviation(shape) => {
                    let fresh = ABBREVIATION_CODES.start + self.codes.len();
                    if fresh == ABBREVIATION_CODES.end {
                        return Err(ObjectError::TooLarge("16,255 kinds of DWARF entry"));
                    }
                    fill(&two_byte_number(*self.codes.entry(shape).or_insert(fresh as u16)));
                }
                Blank::File(file) => fill(&self.lines.file_index(file)?.to_le_bytes()),
                Blank::Node(node) => fill(&self.shared.entry(node).to_le_bytes()),
                Blank::Callee(name) => fill(&self.callee_entries[name.index()].to_le_bytes()),
                Blank::Address(code) => relocations.push(Relocation {
                    kind: RelocationKind::Absolute64,
                    ..section_offset(offset, Kind::Code, code)
                }),
                Blank::LocationList(list) => {
                    relocations.push(section_offset(
                        offset,
                        Kind::LocationLists,
                        LIST_HEADER_BYTES + list,
                    ));
                }
                Blank::RangeList(list) => {
                    relocations.push(section_offset(
                        offset,
                        Kind::RangeLists,
                        LIST_HEADER_BYTES + list,
                    ));
                }
            }
        }
        Ok(())
    }
}

fn section_offset(offset: u32, section: Kind, addend: u32) -> Relocation {
    let (kind, referent) = (RelocationKind::Absolute32, Referent::Section(section));
    Relocation { offset, kind, referent, addend: addend.into() }
}

/// Room for the length, and the version.
fn start_header(bytes: &mut Vec<u8>) {
    bytes.extend([0; 4]);
    bytes.extend(ENCODING.version.to_le_bytes());
}

fn set_length(section: &mut Section) {
    let (length, rest) = section.bytes.split_at_mut(4);
    length.copy_from_slice(&(rest.len() as u32).to_le_bytes());
}

fn write_abbreviations(codes: &FxHashMap<Shape, u16>, out: &mut Vec<u8>) {
    let mut shapes: Vec<_> = codes.iter().collect();
    shapes.sort_unstable_by_key(|&(_, code)| code);
    for (shape, &code) in shapes {
        out.unsigned(code.into());
        out.unsigned(shape.tag.0.into());
        out.push(shape.has_children.into());
        for (name, form) in shape.attributes() {
            out.unsigned(name.0.into());
            out.unsigned(form.0.into());
        }
        out.extend([0, 0]);
    }
    out.push(0);
}
