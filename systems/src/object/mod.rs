//! ELF files with DWARF 5 and unwind tables. See `docs/objects.md`.
//!
//! `describe` makes a [`Description`] of each function on its own, so that any thread can.
//! `write` joins descriptions into one compile unit, in an object for a linker or an image for gdb.

mod describe;
mod entries;
mod write;

use bevy_ecs::prelude::*;
use gimli::DwEhPe;
use gimli::write::CallFrameInstruction;
use mirecs_engine::debug::File;
use mirecs_engine::ir::{Function, Str, Strings};
use mirecs_engine::mir::Handlers;

pub use describe::Describer;
use entries::{Patched, Sections};
pub use write::{Binding, Image, ImageWriter, Linkage, ObjectWriter, Visibility};

use crate::cfg::Lacking;
use crate::encode::Code;
use crate::live_debug_values::Locations;
use crate::{Failure, Spares};

/// What debuggers and unwinders need to know of one function, wherever its code is put.
#[derive(Debug, Default, Component)]
pub struct Description {
    code_bytes: u32,
    sections: Sections,
    /// The symbols that its patches and its exception table name.
    symbols: Strings,
    lines: Vec<LineRow>,
    /// Each directive, with the offset from which it holds.
    unwinding: Vec<(u32, CallFrameInstruction)>,
    exceptions: Option<ExceptionTable>,
}

/// The distance to a slot that holds an address, so that no table needs the loader.
const INDIRECT_POINTER: DwEhPe =
    DwEhPe(gimli::DW_EH_PE_indirect.0 | gimli::DW_EH_PE_pcrel.0 | gimli::DW_EH_PE_sdata4.0);

/// The language-specific data of a function that has landing pads.
#[derive(Clone, Debug)]
struct ExceptionTable {
    personality: Str,
    bytes: Vec<u8>,
    /// The offset of each [`INDIRECT_POINTER`], with its symbol.
    types: Vec<(u32, Str)>,
}

impl Clone for Description {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.clone_from(self);
        copy
    }

    fn clone_from(&mut self, source: &Self) {
        self.code_bytes = source.code_bytes;
        self.sections.all_mut().into_iter().zip(source.sections.all()).for_each(Patched::copy);
        self.symbols.clone_from(&source.symbols);
        self.exceptions.clone_from(&source.exceptions);
        self.lines.clone_from(&source.lines);
        self.unwinding.clone_from(&source.unwinding);
    }
}

/// A row of the line table.
#[derive(Clone, Copy, Debug, Default)]
struct LineRow {
    offset: u32,
    file: File,
    line: u32,
    column: u16,
    is_statement: bool,
    ends_prologue: bool,
}

/// Why functions cannot be joined into one file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ObjectError {
    /// Two functions or labels have one name.
    #[error("the symbol '{0}' is defined twice")]
    DefinedTwice(String),
    /// ELF cannot spell the name.
    #[error("the symbol {0:?} is empty or holds a zero byte")]
    BadName(String),
    /// An image has no place for the addresses that the table needs.
    #[error("'{0}' has an exception table, which only an object for a linker can hold")]
    NeedsLinker(String),
    /// A limit of the format is passed.
    #[error("an object cannot hold more than {0}")]
    TooLarge(&'static str),
    /// gimli refuses a table.
    #[error("cannot write DWARF: {0}")]
    Dwarf(gimli::write::Error),
    /// The `object` crate refuses the file.
    #[error("cannot write ELF: {0}")]
    Elf(#[from] object::write::Error),
}

type Encoded<'a> = (Entity, &'a Function, &'a Code, Option<&'a Locations>, Option<&'a Handlers>);

/// Gives a [`Description`] to each function that has [`Code`] and lacks one.
pub fn describe(
    mut commands: Commands,
    functions: Query<Encoded, Lacking<Description>>,
    mut describer: Local<Describer>,
    mut spares: Spares<Description>,
) {
    for (entity, function, code, locations, handlers) in &functions {
        let mut description = spares.take();
        match describer.describe(function, code, locations, handlers, &mut description) {
            Ok(()) => commands.entity(entity).insert(description),
            Err(diagnostic) => commands.entity(entity).insert(Failure::from(diagnostic)),
        };
    }
}
