//! What instructions can address: stack objects, symbols, constants and jump tables.

use super::{FunctionBuilder, Label, Operands};
use crate::ir::{FrameIndex, FrameObject, ObjectKind, Operand, Referent, Symbol, SymbolId};
use crate::mir;
use crate::table::{Id, Span};
use crate::target::PhysReg;

/// A stack object. As an operand it stands for a base register, until the frame is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(u32);

impl Operands for Slot {
    fn add_to(&self, f: &mut FunctionBuilder) {
        let index = f.frame_index(*self);
        if let Some(index) = index {
            f.pend(Operand::Frame(index));
        }
    }
}

/// The address of a symbol, a constant or a jump table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    referent: Referent,
    /// The first block of the function that made it.
    owner: u32,
    offset: i64,
    flags: &'static [&'static str],
}

impl Address {
    /// The address `bytes` further on.
    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    /// With MIR's target flags, which select the relocation: `["x86-gotpcrel"]`, or `["aarch64-page"]`.
    pub fn with_flags(self, flags: &'static [&'static str]) -> Self {
        Self { flags, ..self }
    }
}

impl Operands for Address {
    fn add_to(&self, f: &mut FunctionBuilder) {
        let (pools, rows) = (&*f.pools, &f.function.rows);
        let exists = match self.referent {
            Referent::Global(name) => f.functions.names.strings.has(name),
            Referent::ConstantPool(index) => {
                (index as usize) < pools.constants.len() - rows.constants.start as usize
            }
            Referent::JumpTable(index) => {
                (index as usize) < pools.jump_tables.len() - rows.jump_tables.start as usize
            }
            _ => false,
        };
        if !exists || self.owner != rows.blocks.start {
            return f.fail("the address belongs to another function");
        }
        let mut target_flags = 0;
        for name in self.flags {
            match f.target.operand_flag_by_name(name) {
                Some(flag) => target_flags |= u32::from(flag),
                None => return f.fail(format!("there is no target flag named '{name}'")),
            }
        }
        f.pend(Operand::Symbol(SymbolId::new(f.pools.symbols.len())));
        f.pools.symbols.push(Symbol { referent: self.referent, offset: self.offset, target_flags });
    }
}

impl FunctionBuilder<'_> {
    fn address(&self, referent: Referent) -> Address {
        Address { referent, owner: self.function.rows.blocks.start, offset: 0, flags: &[] }
    }

    /// The address of a function of the program, or of something outside it. `"@name"` is short for this.
    #[track_caller]
    pub fn symbol(&mut self, name: &str) -> Address {
        if name.is_empty() || name.contains('\0') {
            self.fail("a symbol needs a name, with no NUL in it");
        }
        let name = self.functions.names.strings.intern(&mir::global_spelling(name));
        self.address(Referent::Global(name))
    }

    /// The address of read-only words, aligned to their size, which is a power of two up to 64 bytes.
    #[track_caller]
    pub fn constant(&mut self, words: &[u64]) -> Address {
        if !matches!(words.len(), 1 | 2 | 4 | 8) {
            self.fail(format!("a constant has 1, 2, 4 or 8 words, not {}", words.len()));
            return self.address(Referent::ConstantPool(0));
        }
        // llc misnumbers a pool that holds one constant twice.
        let (index, pools) = (self.scratch.constants.intern(words).0 - 1, &mut *self.pools);
        if self.function.rows.constants.start + index == pools.constants.len() as u32 {
            pools.constants.push(Span::append(&mut pools.constant_words, words.iter().copied()));
        }
        self.address(Referent::ConstantPool(index))
    }

    /// The address of a table of the blocks' addresses, eight bytes each.
    ///
    /// An indirect branch may go to any block of the tables that its own block names, or of every table if it names none.
    #[track_caller]
    pub fn jump_table(&mut self, targets: &[Label]) -> Address {
        let start = self.pools.table_entries.len() as u32;
        for &label in targets {
            let number = self.label_number(label);
            self.pools.table_entries.extend(number);
        }
        let index = self.pools.jump_tables.len() as u32 - self.function.rows.jump_tables.start;
        self.pools.jump_tables.push(Span { start, end: self.pools.table_entries.len() as u32 });
        self.address(Referent::JumpTable(index))
    }

    /// Room in the frame that the program may point to. Frame layout gives it its place.
    #[track_caller]
    pub fn stack_object(&mut self, bytes: u32, alignment: u32) -> Slot {
        self.frame_object(FrameObject { size: bytes.into(), alignment, ..FrameObject::default() })
    }

    /// Declares that the host spills registers to the `bytes` at `offset` from the canonical frame address.
    ///
    /// No call or store through a pointer may change them. Variables are followed there and back.
    #[track_caller]
    pub fn spill_slot(&mut self, offset: i32, bytes: u32) -> Slot {
        let (kind, offset, size) = (ObjectKind::SpillSlot, offset.into(), bytes.into());
        self.frame_object(FrameObject {
            kind,
            offset,
            size,
            alignment: 1,
            ..FrameObject::default()
        })
    }

    /// Any stack object, but without a name or a stack id.
    #[track_caller]
    pub fn frame_object(&mut self, object: FrameObject) -> Slot {
        if !object.alignment.is_power_of_two() {
            self.fail(format!("the alignment {} is not a power of two", object.alignment));
        } else if object.size == 0 && object.kind != ObjectKind::VariableSized {
            self.fail("a stack object cannot be empty");
        } else if let Some(reg) = object.saves {
            self.resolve::<PhysReg>(reg);
        }
        let (name, stack) = Default::default();
        self.pools.objects.push(FrameObject { name, stack, ..object });
        Slot(self.pools.objects.len() as u32 - 1)
    }

    /// For a function that lays out its own frame: how far its prologue lowers the stack pointer.
    pub fn set_stack_size(&mut self, bytes: u32) {
        self.function.stack_size = bytes.into();
    }

    #[track_caller]
    pub(super) fn frame_index(&mut self, slot: Slot) -> Option<FrameIndex> {
        self.own("slot", slot.0, self.function.rows.objects, self.pools.objects.len())
            .map(FrameIndex)
    }
}
