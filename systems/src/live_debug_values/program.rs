//! A function reduced to what it does to values: a flat stream of events for each block.

use mirecs_engine::ids;
use mirecs_engine::ir::Block;
use mirecs_engine::table::{Id, Span};
use mirecs_engine::target::{MaskEffect, RootReg};

use super::locations::{Anchors, FrameAddress, Point, VariableId};
use super::slots::{Extent, Slots};
use super::state::Item;
use super::values::Value;
use super::variables::Variables;

ids! {
    /// A value that `DBG_INSTR_REF`s name: one operand of a numbered instruction, or the `DBG_PHI`s with one number.
    pub(super) struct Reference;
    /// A row of [`Program::frames`].
    pub(super) struct FrameId;
}

/// A set of registers: a bit for each [`RootReg`].
pub(super) type Roots = u128;

/// The set of one register. A table is quicker than shifting two words.
#[inline(always)]
pub(super) fn bit(root: RootReg) -> Roots {
    const BITS: [Roots; Roots::BITS as usize] = {
        let (mut bits, mut index) = ([0; _], 0);
        while index < bits.len() {
            bits[index] = 1 << index;
            index += 1;
        }
        bits
    };
    BITS[root.index() % BITS.len()]
}

/// Single members of [`Roots`].
pub(super) trait RootSet {
    /// Whether `cell` is a register in the set.
    fn has(&self, cell: impl Into<Item>) -> bool;
    fn put(&mut self, root: RootReg, is_member: bool);
}

impl RootSet for Roots {
    #[inline(always)]
    fn has(&self, cell: impl Into<Item>) -> bool {
        let index = cell.into().0;
        // Indexing the words in memory is quicker than shifting both.
        let words: &[u64; 2] = bytemuck::must_cast_ref(self);
        words.get(index as usize / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }

    #[inline(always)]
    fn put(&mut self, root: RootReg, is_member: bool) {
        *self = *self & !bit(root) | bit(root) & Self::from(is_member).wrapping_neg();
    }
}

/// The members of a set of registers.
#[inline]
pub(super) fn roots_in(mut roots: Roots) -> impl Iterator<Item = RootReg> {
    std::iter::from_fn(move || {
        let root = (roots != 0).then(|| RootReg(roots.trailing_zeros() as u8));
        roots &= roots.wrapping_sub(1);
        root
    })
}

/// Registers are the first items.
impl From<RootReg> for Item {
    #[inline]
    fn from(root: RootReg) -> Self {
        Self(root.0.into())
    }
}

/// Where an event gets a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// A register or slot.
    Cell(Item),
    Fixed(Value),
    Reference(Reference),
    /// What the last [`Action::Hold`] read.
    Held,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// A register gets a value that nothing else holds.
    Define { root: RootReg, upper_half_zero: bool },
    /// Applies a row of [`Program::masks`].
    Mask(u32),
    /// A register or slot gets the low `bytes` of a value.
    Move { to: Item, from: Source, bytes: u8, zero_extends: bool },
    /// Reads a value before the same instruction overwrites it.
    Hold(Item),
    /// Changes bits of a register, by a row of [`Program::insertions`].
    Insert { root: RootReg, row: u32 },
    /// Bytes of the frame get unknown contents.
    Overwrite(Extent),
    /// Bytes of the frame die, or can no longer be reached.
    Release(Extent),
    /// As [`Self::Release`] of what the next [`Self::Frame`] puts below the floor, but the slots keep their values.
    Leave,
    /// The frame's registers change.
    Frame(FrameId),
    /// A variable gets a shape, and operands from [`Program::sources`] on. With an unknown shape it has no value.
    Assign { variable: VariableId, shape: Value, first_source: u32 },
    /// A reference's definition runs.
    Name { reference: Reference, from: Source },
    /// An operand that was assigned a reference before its definition gets the value, if it still waits for it.
    Deliver { variable: VariableId, operand: u16, reference: Reference },
    /// Control may leave from here, for a landing pad or the target of an `asm goto`.
    EarlyExit,
    /// Control may come back here from any later call.
    SecondReturn,
    /// Starts instructions between which nothing can be inserted.
    BeginGroup,
    /// Ends them: whatever they wrote is unusable from the point of [`Self::BeginGroup`] on.
    EndGroup,
}

impl Action {
    /// Leaves a variable with no value.
    #[inline]
    pub(super) fn unassign(variable: VariableId) -> Self {
        Self::Assign { variable, shape: Value::UNKNOWN, first_source: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    /// The first point at which the action shows.
    pub at: Point,
    pub action: Action,
}

/// What a debugger can reach of the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FrameView {
    pub anchors: Anchors,
    /// For each base, the lowest offset whose bytes are alive and within reach.
    pub floors: [i32; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BlockCode {
    pub events: Span,
    /// The frame on entry.
    pub frame: FrameId,
    /// Variables are numbered as the blocks' order first assigns them. This is the first that no earlier block does.
    pub first_new_variable: VariableId,
    /// Likewise the first slot that no earlier block accesses.
    pub first_new_slot: Item,
}

/// What the flow of values needs to know of a [`Reference`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReferenceInfo {
    /// Its item, if it is used outside the block that defines it.
    pub item: Option<Item>,
    /// What an operand holds while it waits for the definition.
    pub placeholder: Value,
    /// The first event that names it.
    pub first_event: u32,
}

#[derive(Debug, Default)]
pub(super) struct Program {
    /// Indexed by block. An unreachable block has no events.
    pub blocks: Vec<BlockCode>,
    /// In the order of [`crate::cfg::Cfg::order`].
    pub events: Vec<Event>,
    /// The first is unknown.
    pub sources: Vec<Source>,
    pub masks: Vec<MaskEffect>,
    /// The bits to keep, and the bits to set.
    pub insertions: Vec<(u64, u64)>,
    pub frames: Vec<FrameView>,
    pub references: Vec<ReferenceInfo>,
    pub slots: Slots,
    pub variables: Variables,
    /// The registers that have an entry value, with it.
    pub arguments: Vec<(RootReg, Value)>,
    /// Once this is dead, a pointer of unknown origin may dangle.
    pub lowest_local: Option<FrameAddress>,
    /// Items are registers, slots, variables and references, in that order. This is where the variables end.
    pub variables_end: usize,
    pub item_count: usize,
    /// The reference of each item from there on.
    pub shared_references: Vec<Reference>,
}

impl Program {
    pub(super) fn reset(&mut self, block_count: usize, root_count: usize) {
        mirecs_engine::table::refill(&mut self.blocks, block_count, BlockCode::default());
        self.events.clear();
        self.sources.clear();
        self.sources.push(Source::Fixed(Value::UNKNOWN));
        self.masks.clear();
        self.insertions.clear();
        self.frames.clear();
        self.references.clear();
        self.shared_references.clear();
        self.slots.reset(root_count);
        self.variables.reset();
        self.arguments.clear();
    }

    /// Makes room for what `inst_count` instructions usually give, which spares growing by copies.
    pub(super) fn reserve(&mut self, inst_count: usize) {
        self.events.reserve(inst_count + inst_count / 4);
        self.sources.reserve(inst_count / 2);
    }

    #[inline]
    pub(super) fn events_of(&self, block: Block) -> &[Event] {
        &self.events[self.blocks[block.index()].events.range()]
    }

    /// Tells whether an item may have a value before `block` first runs.
    #[inline]
    pub(super) fn is_older_than(&self, block: Block) -> impl Fn(Item) -> bool + Copy + '_ {
        let code = self.blocks[block.index()];
        let first_new = self.variables.tracking.get(code.first_new_variable.index());
        let older_end =
            first_new.map_or(self.variables_end, |tracking| tracking.first_item.index());
        move |item| match item.index().checked_sub(self.variables_end) {
            None => {
                (item < code.first_new_slot) | (self.slots.end()..older_end).contains(&item.index())
            }
            Some(row) => {
                self.references[self.shared_references[row].index()].first_event < code.events.start
            }
        }
    }

    /// Calls `each` with every item other than a register that `action` may write, and returns the registers.
    #[inline]
    pub(super) fn writes(&self, action: Action, mut each: impl FnMut(Item)) -> Roots {
        match action {
            Action::Define { root, .. } | Action::Insert { root, .. } => return bit(root),
            Action::Mask(row) => {
                return self.masks[row as usize].clobbered | self.masks[row as usize].low_only;
            }
            Action::Move { to, bytes, .. } => match self.slots.get(to) {
                None => return bit(RootReg(to.0 as u8)),
                Some(slot) if slot.overlaps => self
                    .slots
                    .within(Extent::at(slot.address, Some(bytes.into())))
                    .for_each(|(item, _)| each(item)),
                Some(_) => each(to),
            },
            Action::Overwrite(extent) | Action::Release(extent) => {
                self.slots.within(extent).for_each(|(item, _)| each(item))
            }
            Action::Assign { variable, .. } => {
                self.variables.tracking[variable.index()]
                    .items()
                    .map(Item::new)
                    .for_each(&mut each);
                self.variables.ended_by(variable).for_each(each);
            }
            Action::Deliver { variable, operand, .. } => {
                each(self.variables.tracking[variable.index()].operand_item(operand.into()))
            }
            Action::Name { reference, .. } => {
                self.references[reference.index()].item.into_iter().for_each(each)
            }
            Action::Hold(_)
            | Action::Leave
            | Action::Frame(_)
            | Action::EarlyExit
            | Action::SecondReturn
            | Action::BeginGroup
            | Action::EndGroup => {}
        }
        0
    }
}
