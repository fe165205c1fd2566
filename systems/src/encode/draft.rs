//! Code in the making: its bytes, and what waits for the final layout.

use mirecs_engine::ir::{Block, Function, Inst, Operand, Referent, Reg, RegOperand, Str, Symbol};
use mirecs_engine::mir;
use mirecs_engine::table::{Id, refill};
use mirecs_engine::target::{PhysReg, SubRegIndex};
use rustc_hash::FxHashMap;

use super::data::TableFormat;
use super::layout::{Reach, Stretch, Stretchy};
use super::{Code, Destination, Label, RULE, Relocation, RelocationKind};
use crate::Diagnostic;

/// Why an instruction cannot be encoded.
pub(super) type Fault = &'static str;

pub(super) const MISSING: Fault = "an operand is missing or of the wrong kind";
pub(super) const NOT_PHYSICAL: Fault = "an operand is not a whole physical register";
pub(super) const OUT_OF_RANGE: Fault = "an immediate is out of range";
pub(super) const NO_RELOCATION: Fault = "no supported relocation fits its symbol's target flags";

/// Nothing is aligned to more than a page.
pub(super) const MOST_LOG_ALIGNMENT: u8 = 12;

/// A whole physical register, which may be `$noreg`.
#[inline(always)]
pub(super) fn physical(operand: Operand) -> Result<PhysReg, Fault> {
    match operand {
        Operand::Reg(RegOperand { reg: Reg::Physical(reg), sub: SubRegIndex::NONE, .. }) => Ok(reg),
        _ => Err(NOT_PHYSICAL),
    }
}

/// A place in the function whose offset is not known until the layout is.
#[derive(Clone, Copy, Debug)]
pub(super) enum OwnPlace {
    Block(Block),
    JumpTable(u32),
    /// A label, by its name in [`Code::names`]. If the function does not define it, another must.
    Label(Str),
    /// The relocation is to count from the label `$pb`, and not from its own field.
    FromPicBase,
}

#[derive(Debug, Default)]
pub(super) struct Scratch {
    /// The parts of the code whose size may change, in order.
    pub stretches: Vec<Stretch>,
    /// For each block, how many stretches come before it.
    pub stretches_before: Vec<u32>,
    /// For each count of stretches, how much they add to the draft.
    pub growth: Vec<i32>,
    /// The draft's bytes while they are copied to their final places.
    pub spare_bytes: Vec<u8>,
    /// Indices of relocations, with what they refer to.
    pub own_places: Vec<(u32, OwnPlace)>,
    pub constant_offsets: Vec<u32>,
    pub table_formats: Vec<TableFormat>,
    /// AArch64's jump-table dispatches, each with its table.
    pub dispatches: Vec<(Inst, u32)>,
    pub table_offsets: Vec<u32>,
    label_offsets: FxHashMap<Str, u32>,
    /// The blocks whose address is taken, by their IR names in [`Code::names`].
    addressed_blocks: FxHashMap<Str, Block>,
}

/// Until the layout is settled, every offset in `code` is an offset in the draft.
pub(super) struct Draft<'a> {
    pub function: &'a Function,
    pub code: &'a mut Code,
    pub scratch: &'a mut Scratch,
}

impl<'a> Draft<'a> {
    pub fn new(function: &'a Function, code: &'a mut Code, scratch: &'a mut Scratch) -> Self {
        code.clear();
        code.offsets.reserve(function.inst_count() + 1);
        scratch.stretches.clear();
        scratch.stretches_before.clear();
        scratch.own_places.clear();
        scratch.dispatches.clear();
        scratch.addressed_blocks.clear();
        refill(&mut scratch.table_formats, function.jump_tables.len(), TableFormat::AsStated);
        Self { function, code, scratch }
    }

    /// The offset of the next byte.
    #[inline]
    pub fn here(&self) -> u32 {
        self.code.bytes.len() as u32
    }

    #[inline]
    pub fn start_row(&mut self) {
        self.code.offsets.push(self.here());
    }

    #[inline]
    pub fn start_block(&mut self, block: Block) -> Result<(), Fault> {
        let log_alignment = self.function.attributes(block).log_alignment;
        if log_alignment != 0 {
            let (row, start) = (self.code.offsets.len() as u32, self.here());
            self.align(log_alignment, u16::MAX)?;
            if self.code.padding.last().is_none_or(|&(padded, _)| padded != row) {
                self.code.padding.push((row, start));
            }
        }
        self.code.block_offsets.push(self.here());
        self.scratch.stretches_before.push(self.scratch.stretches.len() as u32);
        Ok(())
    }

    /// Pads to a multiple of a power of two, unless that takes more than `most` bytes.
    pub fn align(&mut self, log_alignment: u8, most: u16) -> Result<(), Fault> {
        if log_alignment > MOST_LOG_ALIGNMENT {
            return Err("code cannot be aligned to more than 4096 bytes");
        }
        self.code.alignment = self.code.alignment.max(1 << log_alignment);
        // A byte in the draft tells what comes before the padding from what comes after.
        self.stretch(&[0], Stretchy::Padding { log_alignment, most });
        Ok(())
    }

    /// Appends the short form of a branch to a block.
    #[inline]
    pub fn branch(&mut self, short: &[u8], to: Block, reach: Reach) {
        self.stretch(short, Stretchy::Branch { to, reach });
    }

    #[inline]
    fn stretch(&mut self, bytes: &[u8], kind: Stretchy) {
        let size = bytes.len() as u16;
        self.scratch.stretches.push(Stretch { at: self.here(), draft_size: size, size, kind });
        self.code.bytes.extend_from_slice(bytes);
    }

    /// Defines a label here, if it has a name.
    #[inline]
    pub fn define_label(&mut self, name: Str) {
        if name != Str::EMPTY {
            let name = self.code.intern_name(&self.function.strings[name]);
            self.code.labels.push(Label { name, offset: self.here() });
        }
    }

    /// The address that an operand stands for, if it is one.
    #[inline]
    pub fn symbol(&self, operand: Operand) -> Option<Symbol> {
        match operand {
            Operand::Symbol(id) => Some(self.function.symbols[id]),
            Operand::Block(block) => {
                Some(Symbol { referent: Referent::Block(block), offset: 0, target_flags: 0 })
            }
            _ => None,
        }
    }

    /// Makes the field that starts here refer to `symbol`, plus `bias`.
    pub fn refer(&mut self, symbol: Symbol, kind: RelocationKind, bias: i64) -> Result<(), Fault> {
        let strings = &self.function.strings;
        let mut addend = symbol.offset.wrapping_add(bias);
        let (destination, place) = match symbol.referent {
            Referent::Global(name) | Referent::External(name) => {
                (Destination::Symbol(self.code.intern_name(&strings[name])), None)
            }
            Referent::Label(Str::EMPTY) => return Err("it refers to a label that has no name"),
            Referent::Label(name) => {
                let name = self.code.intern_name(&strings[name]);
                (Destination::Symbol(name), Some(OwnPlace::Label(name)))
            }
            Referent::ConstantPool(index) => {
                let offset = self.scratch.constant_offsets.get(index as usize).ok_or(MISSING)?;
                addend = addend.wrapping_add((*offset).into());
                (Destination::Data, None)
            }
            Referent::JumpTable(index) if (index as usize) < self.function.jump_tables.len() => {
                (Destination::Data, Some(OwnPlace::JumpTable(index)))
            }
            Referent::Block(block) => (Destination::Code, Some(OwnPlace::Block(block))),
            Referent::BlockAddress(text) => {
                let block = self.addressed_block(&strings[text]);
                let block = block.ok_or("it takes the address of a block outside the function")?;
                (Destination::Code, Some(OwnPlace::Block(block)))
            }
            Referent::JumpTable(_) | Referent::TargetIndex(_) => return Err(MISSING),
        };
        let index = self.code.relocations.len() as u32;
        self.scratch.own_places.extend(place.map(|place| (index, place)));
        self.code.relocations.push(Relocation { offset: self.here(), kind, destination, addend });
        Ok(())
    }

    /// Makes the field that starts here refer to a function that MIR does not name.
    pub fn refer_by_name(&mut self, name: &str, kind: RelocationKind, addend: i64) {
        let destination = Destination::Symbol(self.code.intern_name(name));
        self.code.relocations.push(Relocation { offset: self.here(), kind, destination, addend });
    }

    /// The block that `@function, %ir-block.name` names.
    fn addressed_block(&mut self, text: &str) -> Option<Block> {
        let function = self.function;
        if self.scratch.addressed_blocks.is_empty() {
            for block in function.blocks() {
                let attributes = function.attributes(block);
                if attributes.address_name != Str::EMPTY {
                    let name = self.code.intern_name(&function.strings[attributes.address_name]);
                    self.scratch.addressed_blocks.insert(name, block);
                }
            }
        }
        let (owner, name) = text.rsplit_once("%ir-block.")?;
        let owner = owner.trim_end_matches([' ', ',']).trim_start().strip_prefix('@')?;
        let name = self.code.intern_name(name.trim_end());
        let block = self.scratch.addressed_blocks.get(&name).copied();
        block.filter(|_| mir::unquoted_name(owner) == function.name())
    }

    /// Completes the relocations that refer to the function's own places, and applies those that
    /// do not depend on where it is loaded.
    pub fn resolve_own_places(&mut self) -> Result<(), Diagnostic> {
        let Scratch { own_places, label_offsets, table_offsets, .. } = self.scratch;
        if own_places.is_empty() {
            return Ok(());
        }
        let Code { bytes, relocations, labels, names, block_offsets, .. } = self.code;
        label_offsets.clear();
        label_offsets.extend(labels.iter().map(|label| (label.name, label.offset)));
        let pic_base = labels.iter().find(|label| names[label.name].ends_with("$pb"));
        for &(index, place) in &*own_places {
            let relocation = &mut relocations[index as usize];
            let offset = match place {
                OwnPlace::Block(block) => block_offsets[block.index()].into(),
                OwnPlace::JumpTable(table) => table_offsets[table as usize].into(),
                OwnPlace::Label(name) => label_offsets.get(&name).map_or(0, |&offset| {
                    relocation.destination = Destination::Code;
                    offset.into()
                }),
                OwnPlace::FromPicBase => {
                    let missing = || Diagnostic::new(RULE, "no label gives the PIC base");
                    i64::from(relocation.offset) - i64::from(pic_base.ok_or_else(missing)?.offset)
                }
            };
            relocation.addend = relocation.addend.wrapping_add(offset);
        }
        let is_settled = |relocation: &Relocation| {
            relocation.destination == Destination::Code && relocation.kind.is_distance()
        };
        for relocation in relocations.iter().filter(|relocation| is_settled(relocation)) {
            relocation.patch(bytes, 0, 0).map_err(|error| {
                let row =
                    self.code.offsets.partition_point(|&start| start <= relocation.offset) - 1;
                let diagnostic = Diagnostic::new(RULE, error.to_string());
                diagnostic.at(self.function, Id::new(row))
            })?;
        }
        relocations.retain(|relocation| !is_settled(relocation));
        Ok(())
    }
}
