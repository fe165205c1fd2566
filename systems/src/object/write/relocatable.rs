//! The object that a linker reads.

use std::ops::Range;

use mirecs_engine::debug::Metadata;
use mirecs_engine::ir::{Str, Strings};
use mirecs_engine::table::Id;
use mirecs_engine::target::Arch;
use object::elf::{STT_FUNC, STT_NOTYPE, STT_TLS, SymbolType};
use rustc_hash::FxHashMap;

use super::elf::{Binding, Contents, File, Kind, Linkage, Referent, Relocation, Section, Symbol};
use super::tables::{Addressing, Catching};
use super::unit::Unit;
use crate::encode::{Code, Destination, RelocationKind, Route};
use crate::object::{Description, ExceptionTable, ObjectError};

/// Makes a relocatable ELF object from encoded functions.
#[derive(Debug)]
pub struct ObjectWriter {
    arch: Arch,
    unit: Unit,
    contents: Contents,
    names: Strings,
    /// The definition and type of each of `names`, starting with the empty one.
    symbols: Vec<(Option<Range<u32>>, SymbolType)>,
    /// Where the slot that holds a symbol's address is.
    slots: FxHashMap<Str, u32>,
}

impl ObjectWriter {
    /// A writer that holds no function.
    pub fn new(arch: Arch) -> Self {
        let (unit, contents, names, slots) = Default::default();
        Self { arch, unit, contents, names, slots, symbols: vec![(None, STT_NOTYPE)] }
    }

    /// Adds a function after those that are there. After an error, the writer is only fit to be dropped.
    pub fn add(
        &mut self,
        name: &str,
        code: &Code,
        description: &Description,
    ) -> Result<(), ObjectError> {
        // Both trap.
        let padding = if self.arch == Arch::X86_64 { 0xcc } else { 0 };
        let start = append(&mut self.contents[Kind::Code], &code.bytes, code.alignment, padding)?;
        let has_pointers =
            code.data_relocations.iter().any(|found| found.kind == RelocationKind::Absolute64);
        let data = if has_pointers { Kind::Pointers } else { Kind::Data };
        let data_start = append(&mut self.contents[data], &code.data, code.data_alignment, 0)?;

        self.define(name, start..start + code.bytes.len() as u32, STT_FUNC)?;
        for label in &code.labels {
            let offset = start + label.offset;
            self.define(&code.names[label.name], offset..offset, STT_NOTYPE)?;
        }
        let parts =
            [(Kind::Code, start, &code.relocations), (data, data_start, &code.data_relocations)];
        for (section, section_start, relocations) in parts {
            for found in relocations {
                let (referent, distance) = match found.destination {
                    Destination::Code => (Referent::Section(Kind::Code), start),
                    Destination::Data => (Referent::Section(data), data_start),
                    Destination::Symbol(name) => {
                        let row = self.symbol(&code.names[name])?;
                        if found.kind.route() == Route::ThreadLocal {
                            self.symbols[row.index()].1 = STT_TLS;
                        }
                        (Referent::Symbol(row.0 - 1), 0)
                    }
                };
                self.contents[section].relocations.push(Relocation {
                    offset: section_start + found.offset,
                    kind: found.kind,
                    referent,
                    addend: found.addend.wrapping_add(distance.into()),
                });
            }
        }
        let table = description.exceptions.as_ref();
        let catching =
            table.map(|table| self.add_table(table, &description.symbols)).transpose()?;
        self.unit.add(name, start, description, catching);
        Ok(())
    }

    /// Gives a second name to a function that has been added. It does nothing for any other `target`.
    pub fn add_alias(&mut self, name: &str, target: &str) -> Result<(), ObjectError> {
        match self.names.find(target).map(|row| self.symbols[row.index()].clone()) {
            Some((Some(code), STT_FUNC)) => self.define(name, code, STT_FUNC),
            _ => Ok(()),
        }
    }

    fn add_table(
        &mut self,
        table: &ExceptionTable,
        names: &Strings,
    ) -> Result<Catching, ObjectError> {
        let start = append(&mut self.contents[Kind::Exceptions], &table.bytes, 4, 0)?;
        for &(field, name) in &table.types {
            let slot = self.slot(&names[name])?;
            self.contents[Kind::Exceptions].relocations.push(Relocation {
                offset: start + field,
                kind: RelocationKind::Relative32,
                referent: Referent::Section(Kind::Pointers),
                addend: slot.into(),
            });
        }
        Ok(Catching { table: start, personality_slot: self.slot(&names[table.personality])? })
    }

    fn slot(&mut self, name: &str) -> Result<u32, ObjectError> {
        let row = self.symbol(name)?;
        if let Some(&known) = self.slots.get(&row) {
            return Ok(known);
        }
        let pointers = &mut self.contents[Kind::Pointers];
        let offset = append(pointers, &[0; 8], 8, 0)?;
        let (kind, referent) = (RelocationKind::Absolute64, Referent::Symbol(row.0 - 1));
        pointers.relocations.push(Relocation { offset, kind, referent, addend: 0 });
        self.slots.insert(row, offset);
        Ok(offset)
    }

    fn symbol(&mut self, name: &str) -> Result<Str, ObjectError> {
        let row = self.names.intern(name);
        if row.index() == self.symbols.len() {
            self.symbols.push((None, STT_NOTYPE));
        }
        if row == Str::EMPTY { Err(ObjectError::BadName(name.into())) } else { Ok(row) }
    }

    fn define(&mut self, name: &str, code: Range<u32>, ty: SymbolType) -> Result<(), ObjectError> {
        let row = self.symbol(name)?;
        match std::mem::replace(&mut self.symbols[row.index()], (Some(code), ty)) {
            (Some(_), _) => Err(ObjectError::DefinedTwice(name.into())),
            _ => Ok(()),
        }
    }

    /// Writes the object. `metadata` is the one that the functions share, and `linkage` is asked about
    /// each function and each undefined symbol. An undefined symbol is never local.
    pub fn finish(
        mut self,
        metadata: &Metadata,
        linkage: impl Fn(&str) -> Linkage,
    ) -> Result<Vec<u8>, ObjectError> {
        let Self { arch, unit, contents, names, symbols, .. } = &mut self;
        let local = Linkage { binding: Binding::Local, ..Linkage::default() };
        let symbol = |(row, (code, ty)): (Str, &(Option<Range<u32>>, SymbolType))| {
            let is_label = code.is_some() && *ty != STT_FUNC;
            let mut linkage = if is_label { local } else { linkage(&names[row]) };
            if code.is_none() && linkage.binding == Binding::Local {
                linkage.binding = Binding::Global;
            }
            Symbol { name: &names[row], linkage, code: code.clone(), ty: *ty }
        };
        let mut symbols: Vec<_> = (1..).map(Str).zip(&symbols[1..]).map(symbol).collect();
        contents.0.iter_mut().for_each(|section| bind_own_references(section, &symbols));
        if *arch == Arch::AArch64 {
            // Linkers look for errata only in what this marks as instructions.
            symbols.push(Symbol { name: "$x", linkage: local, code: Some(0..0), ty: STT_NOTYPE });
        }
        unit.write(*arch, Addressing::Relative, metadata, contents)?;
        Ok(File { arch: *arch, contents, symbols: &symbols, loaded: None }.write()?.0)
    }
}

/// Returns where the bytes went.
fn append(
    section: &mut Section,
    bytes: &[u8],
    alignment: u32,
    padding: u8,
) -> Result<u32, ObjectError> {
    section.alignment = section.alignment.max(alignment);
    let start = section.bytes.len().next_multiple_of(alignment.max(1) as usize);
    if start + bytes.len() > i32::MAX as usize {
        return Err(ObjectError::TooLarge("2 GiB in a section"));
    }
    section.bytes.resize(start, padding);
    section.bytes.extend_from_slice(bytes);
    Ok(start as u32)
}

/// A linker that makes a shared object refuses a direct reference to a global symbol.
fn bind_own_references(section: &mut Section, symbols: &[Symbol]) {
    for relocation in &mut section.relocations {
        if let Referent::Symbol(row) = relocation.referent
            && let Symbol { code: Some(code), linkage, .. } = &symbols[row as usize]
            && linkage.is_never_preempted
            && linkage.binding == Binding::Global
            && relocation.kind.route() == Route::Direct
        {
            relocation.referent = Referent::Section(Kind::Code);
            relocation.addend = relocation.addend.wrapping_add(code.start.into());
        }
    }
}
