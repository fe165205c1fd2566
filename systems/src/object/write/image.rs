//! The file that tells gdb and the unwinder about code that is already in memory.

use std::ops::Range;

use mirecs_engine::debug::Metadata;
use mirecs_engine::target::Arch;
use object::elf::STT_FUNC;

use super::elf::{Contents, File, Kind, Linkage, Referent, Section, Symbol};
use super::tables::Addressing;
use super::unit::Unit;
use crate::encode::{Destination, Relocation};
use crate::object::{Description, ObjectError};

/// An ELF file with the symbols, DWARF and unwind tables of loaded code, but not the code.
#[derive(Clone, Debug)]
pub struct Image {
    /// The file.
    pub bytes: Vec<u8>,
    /// Where its `.eh_frame` is. That has a terminator and absolute addresses, so it can be used in place.
    pub eh_frame: Range<usize>,
}

/// Makes one [`Image`] after another, reusing its memory.
#[derive(Debug)]
pub struct ImageWriter {
    arch: Arch,
    unit: Unit,
    contents: Contents,
    error: Option<ObjectError>,
}

impl ImageWriter {
    /// A writer that holds no function.
    pub fn new(arch: Arch) -> Self {
        Self { arch, unit: Unit::default(), contents: Contents::default(), error: None }
    }

    /// Adds a function whose code is at `offset` in its batch.
    pub fn add(&mut self, name: &str, offset: u32, description: &Description) {
        if description.exceptions.is_some() {
            self.error = Some(ObjectError::NeedsLinker(name.into()));
        }
        self.unit.add(name, offset, description, None);
    }

    /// Writes the functions that have been added, whose batch is at `address`, and forgets them.
    /// `metadata` is the one that they share.
    pub fn finish(&mut self, address: u64, metadata: &Metadata) -> Result<Image, ObjectError> {
        let image = self.error.take().map_or_else(|| self.write(address, metadata), Err);
        self.unit.clear();
        image
    }

    fn write(&mut self, address: u64, metadata: &Metadata) -> Result<Image, ObjectError> {
        let Self { arch, unit, contents, .. } = self;
        contents.0.iter_mut().for_each(Section::clear);
        unit.write(*arch, Addressing::Absolute, metadata, contents)?;
        contents[Kind::Unwinding].bytes.extend([0; 4]);
        for Section { bytes, relocations, .. } in &mut contents.0 {
            for found in relocations.drain(..) {
                let is_code = matches!(found.referent, Referent::Section(Kind::Code));
                let (offset, kind, addend) = (found.offset, found.kind, found.addend);
                Relocation { offset, kind, addend, destination: Destination::Code }
                    .patch(bytes, 0, if is_code { address } else { 0 })
                    .map_err(|_| ObjectError::TooLarge("4 GiB in a section"))?;
            }
        }
        let function = |(name, code)| Symbol {
            name,
            linkage: Linkage::default(),
            code: Some(code),
            ty: STT_FUNC,
        };
        let symbols: Vec<_> = unit.functions().map(function).collect();
        let loaded = Some(address..address + u64::from(unit.code_bytes()));
        let (bytes, starts) = File { arch: *arch, contents, symbols: &symbols, loaded }.write()?;
        let start = starts[Kind::Unwinding as usize] as usize;
        Ok(Image { bytes, eh_frame: start..start + contents[Kind::Unwinding].bytes.len() })
    }
}
