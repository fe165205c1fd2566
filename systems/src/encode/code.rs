//! The result of encoding.

use bevy_ecs::component::Component;
use mirecs_engine::ir::{Block, Inst, Str, Strings};
use mirecs_engine::mir;
use mirecs_engine::table::Id;

use super::Relocation;

/// A named place in a function's code: an `EH_LABEL`, or a symbol before or after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// Its name in [`Code::names`].
    pub name: Str,
    /// Its offset in the code.
    pub offset: u32,
}

/// One function's machine code. Its offsets describe the function's rows as they were when it was encoded.
#[derive(Clone, Debug, Default, Component)]
pub struct Code {
    /// The instructions.
    pub bytes: Vec<u8>,
    /// What the address of `bytes` must be a multiple of.
    pub alignment: u32,
    /// The fields of `bytes` that await final addresses, in order of offset.
    pub relocations: Vec<Relocation>,
    /// Read-only data: the constant pool, then the jump tables.
    pub data: Vec<u8>,
    /// What the address of `data` must be a multiple of.
    pub data_alignment: u32,
    /// The fields of `data` that await final addresses, in order of offset.
    pub data_relocations: Vec<Relocation>,
    /// The labels that the function defines, in order of offset.
    pub labels: Vec<Label>,
    /// The names of symbols and labels, as a linker spells them.
    pub names: Strings,
    pub(super) offsets: Vec<u32>,
    pub(super) block_offsets: Vec<u32>,
    /// In order, each row that has padding before it, and where that padding starts.
    pub(super) padding: Vec<(u32, u32)>,
}

impl Code {
    /// Where each row starts, and then the length of the code. They never decrease.
    /// A row that emits nothing, such as a CFI or debug instruction, has the offset of its place.
    #[inline]
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// Where an instruction starts.
    #[inline]
    pub fn offset(&self, inst: Inst) -> u32 {
        self.offsets[inst.index()]
    }

    /// Where an instruction ends, before any padding that aligns the next block: a call's return address.
    pub fn end(&self, inst: Inst) -> u32 {
        match self.padding.binary_search_by_key(&(inst.0 + 1), |&(row, _)| row) {
            Ok(found) => self.padding[found].1,
            Err(_) => self.offsets[inst.index() + 1],
        }
    }

    /// Where the padding that ends at `offset` starts, or `offset` itself if none does.
    #[inline]
    pub fn before_padding(&self, mut offset: u32) -> u32 {
        let end = |&(row, _): &(u32, u32)| self.offsets[row as usize];
        let mut count = self.padding.partition_point(|padding| end(padding) <= offset);
        while count != 0 && end(&self.padding[count - 1]) == offset {
            count -= 1;
            offset = self.padding[count].1;
        }
        offset
    }

    /// Where a block starts, after the padding that aligns it.
    #[inline]
    pub fn block_offset(&self, block: Block) -> u32 {
        self.block_offsets[block.index()]
    }

    pub(super) fn clear(&mut self) {
        (self.alignment, self.data_alignment) = (1, 1);
        self.bytes.clear();
        self.relocations.clear();
        self.data.clear();
        self.data_relocations.clear();
        self.labels.clear();
        self.names.clear();
        self.offsets.clear();
        self.block_offsets.clear();
        self.padding.clear();
    }

    /// The name that a linker knows a symbol by, given its spelling in MIR.
    pub(super) fn intern_name(&mut self, spelling: &str) -> Str {
        let name = mir::unquoted_name(spelling);
        // This mark tells LLVM to take the rest as it stands.
        self.names.intern(name.strip_prefix('\x01').unwrap_or(&name))
    }
}
