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

/// What an instruction's effects have done so far.
struct Written {
    at: Point,
    first_event: usize,
    /// Registers that change, with or without an operand that says so. Their definitions destroy nothing more.
    changed: Roots,
    /// Those that hold a constant.
    constants: Roots,
}

impl Decoder<'_> {
    /// Decodes any instruction but a call. `at` is where its writes show.
    #[inline(always)]
    pub(super) fn instruction(&mut self, inst: Inst, at: Point) {
        if self.target.has_effects(self.function.opcode(inst)) && !self.misses_the_frame(inst) {
            return self.with_effects(inst, at, 0);
        }
        self.last_private_store = None;
        let changed = self.definitions_and_masks(inst, at, 0);
        if changed & self.notable != 0 {
            self.after_notable_writes(inst, at, changed, 0);
        }
    }

    /// Decodes any instruction, whose definitions of `spared` do not count.
    #[inline(never)]
    pub(super) fn with_effects(&mut self, inst: Inst, at: Point, spared: Roots) {
        let mut written =
            Written { at, first_event: self.program.events.len(), changed: 0, constants: 0 };
        self.last_private_store = None;
        effects(
            self.function,
            inst,
            #[inline(always)]
            |effect| self.effect(inst, effect, &mut written),
        );
        written.changed |= self.definitions_and_masks(inst, at, written.changed | spared);
        if written.changed & self.notable | written.constants != 0
            || !self.scratch.new_addresses.is_empty()
        {
            self.after_notable_writes(inst, at, written.changed, written.constants);
        }
        if let Some(FrameAddress { base, offset }) = self.last_private_store {
            // Only now is it known whether the store was a push or went to dead bytes.
            let floor = self.program.frames[self.view.index()].floors[base as usize];
            if offset < floor {
                self.emit(at, Action::Release(Extent { base, start: offset, end: floor }));
            }
        }
    }

    /// Destroys what an instruction's masks say, and its definitions but for `spared`. Returns those registers.
    #[inline(always)]
    fn definitions_and_masks(&mut self, inst: Inst, at: Point, spared: Roots) -> Roots {
        let Some(defs) = self.function.plain_defs(inst) else {
            return self.any_writes(inst, at, spared);
        };
        let mut done = spared;
        for reg in defs {
            self.define_named(inst, reg, at, &mut done);
        }
        done & !spared
    }

    #[inline(never)]
    fn any_writes(&mut self, inst: Inst, at: Point, spared: Roots) -> Roots {
        let (mut done, mut masked) = (spared, 0);
        for operand in self.function.writes(inst) {
            match operand.as_physical() {
                Some(reg) => self.define_named(inst, reg, at, &mut done),
                None => masked |= self.mask(operand, at),
            }
        }
        done & !spared | masked
    }

    /// Destroys those of a definition's registers that are not `done` yet.
    #[inline(always)]
    fn define_named(&mut self, inst: Inst, reg: PhysReg, at: Point, done: &mut Roots) {
        let roots = self.target.written_roots(reg) & !*done;
        if roots != 0 {
            self.define(reg, roots, zeroes_upper_half(self.function, inst, reg), at);
            *done |= roots;
        }
    }

    /// Destroys `roots`, which are some of `reg`'s.
    #[inline(always)]
    fn define(&mut self, reg: PhysReg, roots: Roots, upper_half_zero: bool, at: Point) {
        match self.target.reg_part_row(reg) {
            Some(part) => self.emit(at, Action::Define { root: part.root, upper_half_zero }),
            None => self.define_tuple(roots, upper_half_zero, at),
        }
    }

    #[cold]
    fn define_tuple(&mut self, roots: Roots, upper_half_zero: bool, at: Point) {
        roots_in(roots).for_each(|root| self.emit(at, Action::Define { root, upper_half_zero }));
    }

    /// Applies an operand that may be a mask, and returns the registers that it destroys.
    #[inline]
    fn mask(&mut self, operand: Operand, at: Point) -> Roots {
        let (function, target) = (self.function, self.target);
        let mask = match operand {
            Operand::Mask(mask) => target.mask_effect(mask),
            Operand::CustomMask(mask) => target.custom_mask_effect(&function.custom_masks[mask]),
            _ => return 0,
        };
        if self.program.masks.last() != Some(&mask) {
            self.program.masks.push(mask);
        }
        self.emit(at, Action::Mask(self.program.masks.len() as u32 - 1));
        mask.clobbered
    }

    #[inline(never)]
    fn after_notable_writes(&mut self, inst: Inst, at: Point, changed: Roots, constants: Roots) {
        self.unwritten &= !changed;
        for root in roots_in(changed & self.constants) {
            _ = self.scratch.recent_reads.take(root.into());
        }
        self.constants = self.constants & !changed | constants;
        if changed & self.frame.followed() != 0 || !self.scratch.new_addresses.is_empty() {
            self.move_frame(inst, at, changed);
        }
        self.note_roots();
    }

    /// Whether all that an instruction does is to load or store through a pointer, which cannot reach a slot.
    #[inline(always)]
    fn misses_the_frame(&self, inst: Inst) -> bool {
        let names_object = |access: &MemoryAccess| matches!(access.target, MemoryTarget::Frame(_));
        let Some(base) = sole_access_base(self.function, inst) else { return false };
        self.frame.followed() & self.target.written_roots(base) == 0
            && !self.function.memory(inst).iter().any(names_object)
    }

    /// The root of a register that starts at its first byte.
    #[inline(always)]
    pub(super) fn low_root(&self, reg: PhysReg) -> Option<RootReg> {
        self.target.reg_part_row(reg).filter(|part| part.offset == 0).map(|part| part.root)
    }

    /// What a register holds.
    #[inline(always)]
    pub(super) fn register(&mut self, root: RootReg) -> Source {
        match self.frame.address_in(root) {
            Some(address) => Source::Fixed(self.values.fixed(Definition::Address(address))),
            None => Source::Cell(root.into()),
        }
    }

    #[inline(always)]
    pub(super) fn frame_address(&self, reg: PhysReg, offset: i64) -> Option<FrameAddress> {
        self.frame.address_in(self.low_root(reg)?)?.plus(offset)
    }

    #[inline(always)]
    fn effect(&mut self, inst: Inst, effect: Effect, written: &mut Written) {
        let Written { at, first_event, .. } = *written;
        match effect {
            Effect::Store { value, address, bytes } => {
                self.store(inst, value, address, bytes, at, first_event)
            }
            Effect::Copy { to, from, bytes: 8.., .. } if self.frame_address(from, 0).is_some() => {
                let address = self.point(inst, to, from, 0);
                self.write(written, to, address, 8, Upper::Unknown)
            }
            Effect::Copy { to, from, bytes, upper } => {
                let from = self.low_root(from).map(|from| Source::Cell(from.into()));
                self.write(written, to, from, bytes, upper)
            }
            Effect::Offset { to, from, amount } => {
                let address = self.point(inst, to, from, amount);
                self.write(written, to, address, 8, Upper::Unknown)
            }
            Effect::Constant { to, value, bytes } => {
                written.constants |= self.target.written_roots(to);
                let value = self.values.fixed(Definition::Constant(value));
                self.write(written, to, Some(Source::Fixed(value)), bytes, Upper::Unknown)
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
                self.write(written, to, slot.map(Source::Cell), bytes, upper)
            }
            Effect::Align { to, from } => {
                self.realign(inst, to, from, at);
                self.write(written, to, None, 0, Upper::Unknown)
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
                written.changed |= bit(root);
            }
        }
    }

    /// Gives the low `bytes` of a register a value, which may be unknown.
    #[inline(always)]
    fn write(
        &mut self,
        written: &mut Written,
        to: PhysReg,
        from: Option<Source>,
        bytes: u8,
        upper: Upper,
    ) {
        let (at, roots, zero_extends) =
            (written.at, self.target.written_roots(to), upper == Upper::Zero);
        written.changed |= roots;
        if let Some(from) = from
            && let Some(root) = self.low_root(to)
            && root != self.frame.stack_root()
        {
            let from = self.before_instruction(from, at, written.first_event);
            self.emit(at, Action::Move { to: root.into(), from, bytes, zero_extends });
        } else {
            self.define(to, roots, zero_extends && bytes <= 4, at);
        }
    }

    /// Effects read the state before their instruction, which an earlier event of the same instruction may have changed.
    #[inline(always)]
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
    #[inline(always)]
    fn point(&mut self, inst: Inst, to: PhysReg, from: PhysReg, offset: i64) -> Option<Source> {
        let (address, root) = (self.frame_address(from, offset)?, self.low_root(to)?);
        let copies_stack_pointer =
            offset == 0 && self.low_root(from) == Some(self.frame.stack_root());
        let may_be_pointer = self.frame.is_frame_pointer(root)
            || self.scratch.layout.has_dynamic_objects
            || address.base == FrameBase::Realigned;
        let sets_up_frame = self.function.flags(inst).contains(InstFlags::FRAME_SETUP)
            || (copies_stack_pointer && may_be_pointer && self.block_depth == 0);
        if self.target.root_bytes(root) == 8 {
            self.scratch.new_addresses.push((root, address, sets_up_frame));
        }
        (root != self.frame.stack_root())
            .then(|| Source::Fixed(self.values.fixed(Definition::Address(address))))
    }

    /// Rounding the stack pointer down starts the realigned base, unless it is for a dynamic allocation.
    #[cold]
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
    #[inline(never)]
    fn slot(&mut self, inst: Inst, address: FrameAddress, bytes: u8) -> Option<Item> {
        let kind = self.privacy(inst, address, bytes)?;
        Some(self.program.slots.access(address, bytes, kind == Private::Spill))
    }

    /// What kind of slot an access is to, if values are followed through it.
    #[inline]
    fn privacy(&mut self, inst: Inst, address: FrameAddress, bytes: u8) -> Option<Private> {
        let layout = &mut self.scratch.layout;
        let of = |access: &MemoryAccess| match access.target {
            MemoryTarget::Frame(object) => layout.privacy(object),
            _ => None,
        };
        let kind = match self.function.memory(inst) {
            [access] => {
                let kind = of(access)?;
                if let (MemoryTarget::Frame(object), true) =
                    (access.target, access.bytes == Some(bytes.into()))
                {
                    layout.note_access(object, address.plus(access.offset.wrapping_neg()));
                }
                Some(kind)
            }
            [first, rest @ ..]
                if of(first).is_some() && rest.iter().all(|access| of(access) == of(first)) =>
            {
                of(first)
            }
            _ => layout.private_at(address, bytes),
        };
        kind.filter(|&kind| kind != Private::Saved)
    }

    #[inline(never)]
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
