//! Turns a machine instruction's effects into events.

use mirecs_engine::ir::{Inst, InstFlags, MemoryAccess, MemoryFlags, MemoryTarget, Operand};
use mirecs_engine::table::Id;
use mirecs_engine::target::effects::{
    Address, Effect, Stored, Upper, effects, sole_access_base, zeroes_upper_half,
};
use mirecs_engine::target::{PhysReg, RootReg};

use super::Decoder;
use super::layout::Private;
use crate::live_debug_values::locations::{FrameAddress, FrameBase, Point};
use crate::live_debug_values::program::{Action, Roots, Source, bit, roots_in};
use crate::live_debug_values::slots::Extent;
use crate::live_debug_values::state::Item;
use crate::live_debug_values::values::{Definition, Value};

/// The registers that an instruction's effects have dealt with.
#[derive(Default)]
struct Written {
    /// They have a value from an effect, so their definitions destroy nothing more.
    moved: Roots,
    /// They change, with or without an operand that says so.
    changed: Roots,
    /// They hold a constant.
    constants: Roots,
}

impl Decoder<'_> {
    /// `at` is where the instruction's writes show.
    #[inline]
    pub(super) fn instruction(&mut self, inst: Inst, at: Point) {
        let (function, target) = (self.function, self.function.target());
        let first_event = self.program.events.len();
        let mut written = Written::default();
        self.last_private_store = None;
        if target.has_effects(function.opcode(inst)) && !self.misses_the_frame(inst) {
            effects(function, inst, |effect| {
                self.effect(inst, effect, at, first_event, &mut written)
            });
        }
        let mut masked = 0;
        for operand in function.writes(inst) {
            let mask = match operand {
                Operand::Mask(mask) => target.mask_effect(mask),
                Operand::CustomMask(mask) => {
                    target.custom_mask_effect(&function.custom_masks[mask])
                }
                _ => {
                    self.define(
                        inst,
                        operand.as_physical().unwrap_or(PhysReg::NONE),
                        at,
                        &mut written,
                    );
                    continue;
                }
            };
            if self.program.masks.last() != Some(&mask) {
                self.program.masks.push(mask);
            }
            self.emit(at, Action::Mask(self.program.masks.len() as u32 - 1));
            masked |= mask.clobbered;
        }
        let changed = written.changed | masked;
        self.unwritten &= !changed;
        for root in roots_in(changed & self.constants) {
            _ = self.scratch.recent_reads.take(root.into());
        }
        self.constants = self.constants & !changed | written.constants;
        if self.frame.cares_about(changed) || !self.scratch.new_addresses.is_empty() {
            self.move_frame(inst, at, changed);
        }
        if let Some(FrameAddress { base, offset }) = self.last_private_store {
            // Only now is it known whether the store was a push or went to dead bytes.
            let floor = self.program.frames[self.view.index()].floors[base as usize];
            if offset < floor {
                self.emit(at, Action::Release(Extent { base, start: offset, end: floor }));
            }
        }
    }

    /// Whether all that an instruction does is to load or store through a pointer, which cannot reach a slot.
    #[inline]
    fn misses_the_frame(&self, inst: Inst) -> bool {
        let names_object = |access: &MemoryAccess| matches!(access.target, MemoryTarget::Frame(_));
        sole_access_base(self.function, inst).is_some_and(|base| {
            !self.frame.cares_about(self.function.target().written_roots(base))
                && !self.function.memory(inst).iter().any(names_object)
        })
    }

    #[inline]
    fn define(&mut self, inst: Inst, reg: PhysReg, at: Point, written: &mut Written) {
        let mut roots = self.function.target().written_roots(reg) & !written.moved;
        if self.is_call {
            // A callee leaves the stack pointer as it found it.
            roots &= !bit(self.frame.stack_root());
        }
        if roots == 0 {
            return;
        }
        let upper_half_zero = zeroes_upper_half(self.function, inst, reg);
        roots_in(roots).for_each(|root| self.emit(at, Action::Define { root, upper_half_zero }));
        written.moved |= roots;
        written.changed |= roots;
    }

    /// The root of a register that starts at its first byte.
    #[inline]
    pub(super) fn low_root(&self, reg: PhysReg) -> Option<RootReg> {
        self.function.target().reg_part(reg).filter(|part| part.offset == 0).map(|part| part.root)
    }

    /// What a register holds.
    #[inline]
    pub(super) fn register(&mut self, root: RootReg) -> Source {
        match self.frame.address_in(root) {
            Some(address) => Source::Fixed(self.values.fixed(Definition::Address(address))),
            None => Source::Cell(root.into()),
        }
    }

    #[inline]
    pub(super) fn frame_address(&self, reg: PhysReg, offset: i64) -> Option<FrameAddress> {
        self.frame.address_in(self.low_root(reg)?)?.plus(offset)
    }

    #[inline]
    fn effect(
        &mut self,
        inst: Inst,
        effect: Effect,
        at: Point,
        first_event: usize,
        written: &mut Written,
    ) {
        let (to, from, bytes, upper) = match effect {
            Effect::Store { value, address, bytes } => {
                return self.store(inst, value, address, bytes, at, first_event);
            }
            Effect::Copy { to, from, bytes: 8.., .. } if self.frame_address(from, 0).is_some() => {
                (to, self.point(inst, to, from, 0), 8, Upper::Unknown)
            }
            Effect::Copy { to, from, bytes, upper } => {
                (to, self.low_root(from).map(|from| Source::Cell(from.into())), bytes, upper)
            }
            Effect::Offset { to, from, amount } => {
                (to, self.point(inst, to, from, amount), 8, Upper::Unknown)
            }
            Effect::Constant { to, value, bytes } => {
                written.constants |= self.function.target().written_roots(to);
                (
                    to,
                    Some(Source::Fixed(self.values.fixed(Definition::Constant(value)))),
                    bytes,
                    Upper::Unknown,
                )
            }
            Effect::Load { to, address, bytes, upper } => {
                let slot = self
                    .frame_address(address.base, address.offset)
                    .filter(|_| !address.indexed)
                    .and_then(|address| self.slot(inst, address, bytes));
                if let Some(slot) = slot {
                    // The program uses what the slot holds, so that is a real value.
                    _ = self.scratch.recent_reads.take(slot);
                }
                (to, slot.map(Source::Cell), bytes, upper)
            }
            Effect::Align { to, from } => {
                self.realign(inst, to, from, at);
                (to, None, 0, Upper::Unknown)
            }
            Effect::Insert { to, keep, value } => {
                let Some(root) = self.low_root(to) else { return };
                disown(&mut self.program.sources, self.scratch.recent_reads.take(root.into()));
                written.constants |= self.constants & bit(root);
                self.program.insertions.push((keep, value));
                self.emit(
                    at,
                    Action::Insert { root, row: self.program.insertions.len() as u32 - 1 },
                );
                written.moved |= bit(root);
                written.changed |= bit(root);
                return;
            }
        };
        match from.zip(self.low_root(to)).filter(|&(_, root)| root != self.frame.stack_root()) {
            Some((from, root)) => {
                let from = self.before_instruction(from, at, first_event);
                self.emit(
                    at,
                    Action::Move {
                        to: root.into(),
                        from,
                        bytes,
                        zero_extends: upper == Upper::Zero,
                    },
                );
                written.moved |= bit(root);
                written.changed |= bit(root);
            }
            None => {
                let upper_half_zero = upper == Upper::Zero && bytes <= 4;
                let roots = self.function.target().written_roots(to);
                roots_in(roots)
                    .for_each(|root| self.emit(at, Action::Define { root, upper_half_zero }));
                written.moved |= roots;
                written.changed |= roots;
            }
        }
    }

    /// Effects read the state before their instruction, which an earlier event of the same instruction may have changed.
    #[inline]
    fn before_instruction(&mut self, source: Source, at: Point, first_event: usize) -> Source {
        let overwrites = |action, cell: Item| match action {
            Action::Move { to, .. } => to == cell,
            Action::Define { root, .. } => Item::from(root) == cell,
            _ => false,
        };
        match source {
            Source::Cell(cell)
                if self.program.events[first_event..]
                    .iter()
                    .any(|event| overwrites(event.action, cell)) =>
            {
                self.program
                    .events
                    .insert(first_event, super::Event { at, action: Action::Hold(cell) });
                Source::Held
            }
            _ => source,
        }
    }

    /// Makes `to` point `offset` bytes past `from`, if that points into the frame.
    #[inline]
    fn point(&mut self, inst: Inst, to: PhysReg, from: PhysReg, offset: i64) -> Option<Source> {
        let (address, root) = (self.frame_address(from, offset)?, self.low_root(to)?);
        let copies_stack_pointer =
            offset == 0 && self.low_root(from) == Some(self.frame.stack_root());
        let may_be_pointer = self.frame.is_frame_pointer(root)
            || self.scratch.layout.has_dynamic_objects
            || address.base == FrameBase::Realigned;
        let sets_up_frame = self.function.flags(inst).contains(InstFlags::FRAME_SETUP)
            || (copies_stack_pointer && may_be_pointer && self.block_depth == 0);
        if self.function.target().root_bytes(root) == 8 {
            self.scratch.new_addresses.push((root, address, sets_up_frame));
        }
        (root != self.frame.stack_root())
            .then(|| Source::Fixed(self.values.fixed(Definition::Address(address))))
    }

    /// Rounding the stack pointer down starts the realigned base, unless it is for a dynamic allocation.
    fn realign(&mut self, inst: Inst, to: PhysReg, from: PhysReg, at: Point) {
        let is_prologue = self.function.flags(inst).contains(InstFlags::FRAME_SETUP)
            || !self.scratch.layout.has_dynamic_objects;
        let root = self.frame.stack_root();
        if is_prologue
            && !self.has_realigned
            && self.low_root(to) == Some(root)
            && self.frame_address(from, 0).is_some()
        {
            let base = FrameAddress { base: FrameBase::Realigned, offset: 0 };
            self.has_realigned = true;
            self.scratch.layout.realigned_bottom = Some(0);
            self.scratch.new_addresses.push((root, base, true));
            self.emit(
                at,
                Action::Release(Extent::at(FrameAddress { offset: i32::MIN, ..base }, None)),
            );
        }
    }

    /// Applies an instruction's writes to the registers that point into the frame.
    fn move_frame(&mut self, inst: Inst, at: Point, written: Roots) {
        let old_stack = self.frame.pointers.stack();
        let mut moved_pointer = self.frame.forget(written);
        for (root, address, sets_up_frame) in self.scratch.new_addresses.drain(..) {
            moved_pointer |= self.frame.set(root, address, sets_up_frame);
        }
        if written & bit(self.frame.stack_root()) != 0 {
            self.frame.pointers.in_prologue =
                self.function.flags(inst).contains(InstFlags::FRAME_SETUP);
            self.lowers_stack_in_body |=
                !self.frame.pointers.in_prologue && self.frame.pointers.stack() < old_stack;
            if let Some(FrameAddress { base: FrameBase::Realigned, offset }) =
                self.frame.pointers.stack().filter(|_| self.frame.pointers.in_prologue)
            {
                self.scratch.layout.realigned_bottom = Some(offset);
            }
        }
        if moved_pointer {
            self.show_frame(at, false);
        }
    }

    /// The slot for an access to the frame, if calls and pointers cannot reach those bytes.
    #[inline]
    fn slot(&mut self, inst: Inst, address: FrameAddress, bytes: u8) -> Option<Item> {
        let kind = self.privacy(inst, address, bytes)?;
        Some(self.program.slots.access(address, bytes, kind == Private::Spill))
    }

    #[inline]
    fn privacy(&mut self, inst: Inst, address: FrameAddress, bytes: u8) -> Option<Private> {
        let function = self.function;
        let of = |access: &MemoryAccess| {
            if let MemoryTarget::Frame(object) = access.target {
                Private::of(&function.frame[object])
            } else {
                None
            }
        };
        match function.memory(inst) {
            [access] => {
                let kind = of(access)?;
                if let (MemoryTarget::Frame(object), true) =
                    (access.target, access.bytes == Some(bytes.into()))
                {
                    self.scratch
                        .layout
                        .note_access(object, address.plus(access.offset.wrapping_neg()));
                }
                Some(kind)
            }
            [first, rest @ ..]
                if of(first).is_some() && rest.iter().all(|access| of(access) == of(first)) =>
            {
                of(first)
            }
            _ => self.scratch.layout.private_at(address, bytes),
        }
    }

    #[inline]
    fn store(
        &mut self,
        inst: Inst,
        value: Stored,
        address: Address,
        bytes: Option<u32>,
        at: Point,
        first_event: usize,
    ) {
        let Some(start) = self
            .frame_address(address.base, address.offset)
            .filter(|_| !address.indexed && bytes.is_some())
        else {
            if self.may_reach_a_slot(inst, address) {
                FrameBase::ALL.into_iter().for_each(|base| {
                    self.emit(
                        at,
                        Action::Overwrite(Extent { base, start: i32::MIN, end: i32::MAX }),
                    )
                });
            }
            return;
        };
        let size = bytes.filter(|&bytes| (1..=64).contains(&bytes)).map(|bytes| bytes as u8);
        let private = size.and_then(|size| Some((size, self.privacy(inst, start, size)?)));
        self.last_private_store =
            self.last_private_store.into_iter().chain(private.map(|_| start)).min();
        let from = match value {
            _ if private.is_none() => None,
            Stored::Register(reg) => self.low_root(reg).map(|root| self.register(root)),
            Stored::Constant(number) => {
                Some(Source::Fixed(self.values.fixed(Definition::Constant(number))))
            }
            Stored::Unknown => None,
        };
        match from.zip(private) {
            Some((from, (bytes, kind))) => {
                let (to, from) = (
                    self.program.slots.access(start, bytes, kind == Private::Spill),
                    self.before_instruction(from, at, first_event),
                );
                disown(&mut self.program.sources, self.scratch.recent_reads.take_for_store(to));
                self.emit(at, Action::Move { to, from, bytes, zero_extends: false });
            }
            None => self.emit(at, Action::Overwrite(Extent::at(start, bytes))),
        }
    }

    /// For a store whose bytes are not known.
    fn may_reach_a_slot(&self, inst: Inst, address: Address) -> bool {
        let mut stores = self
            .function
            .memory(inst)
            .iter()
            .filter(|access| access.flags.contains(MemoryFlags::STORE))
            .peekable();
        if stores.peek().is_some() {
            return stores.any(|access| matches!(access.target, MemoryTarget::Frame(object) if Private::of(&self.function.frame[object]).is_some()));
        }
        // A push, or a store into a dynamic allocation, lies below every slot.
        let is_below = self.frame.pointers.stack().is_none()
            && self.low_root(address.base) == Some(self.frame.stack_root())
            && (address.offset < 0 || self.scratch.layout.has_dynamic_objects);
        !is_below && self.low_root(address.base).is_some_and(|root| self.frame.is_pointer(root))
    }
}

/// Gives no value to the operands of debug instructions that read too early.
#[inline]
fn disown(sources: &mut [Source], rows: impl Iterator<Item = usize>) {
    rows.for_each(|row| sources[row] = Source::Fixed(Value::UNKNOWN));
}
