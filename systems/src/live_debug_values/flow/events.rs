//! What each event does to the values of items.

use mirecs_engine::ir::Block;
use mirecs_engine::table::{Id, push_if};
use mirecs_engine::target::RootReg;

use super::{Change, Walk};
use crate::live_debug_values::locations::{Point, VariableId};
use crate::live_debug_values::program::{Action, Event, Reference, RootSet, Source, roots_in};
use crate::live_debug_values::slots::Extent;
use crate::live_debug_values::state::Item;
use crate::live_debug_values::values::{Definition, Value};
use crate::live_debug_values::variables::Tracking;

impl Walk<'_> {
    #[inline]
    pub(super) fn apply(&mut self, Event { at, action }: Event, block: Block) {
        let program = self.program;
        match action {
            Action::Define { root, upper_half_zero } => self.define(at, root, upper_half_zero),
            Action::Mask(row) => {
                let mask = &program.masks[row as usize];
                let known = self.flow.states.known_among_first(self.function.target().root_count());
                roots_in(mask.clobbered & known)
                    .for_each(|root| self.write(at, root.into(), Value::UNKNOWN));
                self.upper_half_zero &= !mask.clobbered;
                if mask.low_bytes < self.widest {
                    roots_in(mask.low_only & known)
                        .for_each(|root| self.truncate(at, root.into(), mask.low_bytes));
                }
            }
            Action::Move { to, from, bytes, zero_extends } => {
                let value = self.read(at, from);
                self.store(at, to, value, bytes, zero_extends);
            }
            Action::Hold(cell) => self.held = self.read(at, Source::Cell(cell)),
            Action::Insert { root, row } => match self.values[self.get(root.into())] {
                Definition::Constant(old) => {
                    let (keep, bits) = program.insertions[row as usize];
                    let value = self.values.fixed(Definition::Constant(old & keep | bits));
                    self.write(at, root.into(), value);
                }
                _ => {
                    let old = self.get(root.into());
                    match program.insertions[row as usize].0.trailing_ones() {
                        kept @ 16.. if old != Value::UNKNOWN => {
                            self.store(at, root.into(), old, if kept < 32 { 2 } else { 4 }, false)
                        }
                        _ => self.define(at, root, false),
                    }
                }
            },
            Action::Overwrite(extent) => {
                program.slots.within(extent).for_each(|(slot, kept)| self.truncate(at, slot, kept))
            }
            Action::Release(extent) => program
                .slots
                .within(extent)
                .for_each(|(slot, _)| self.update(at, slot, Value::UNKNOWN)),
            Action::Leave => {
                self.flow.changes.push(Change { at, item: Change::LEAVE, value: Value::UNKNOWN })
            }
            Action::Frame(frame) => {
                self.flow.changes.push(Change { at, item: Change::FRAME, value: Value(frame.0) })
            }
            Action::Assign { variable, shape, first_source } => {
                self.assign(at, variable, shape, first_source)
            }
            Action::Name { reference, from } => {
                let value = self.read(at, from);
                match program.references[reference.index()].item {
                    Some(item) => _ = self.flow.states.set(item, value),
                    None => self.flow.local_references[reference.index()] = value,
                }
            }
            Action::Deliver { variable, operand, reference } => {
                let item =
                    program.variables.tracking[variable.index()].operand_item(operand.into());
                if self.get(item) == program.references[reference.index()].placeholder {
                    self.write(at, item, self.reference(reference));
                }
            }
            Action::EarlyExit => {
                let state = self.flow.states.save();
                self.flow.early_exits.push(state);
            }
            Action::SecondReturn => self.second_return(at, block),
            Action::BeginGroup => self.group = (at, self.flow.changes.len()),
            Action::EndGroup => self.end_group(),
        }
    }

    #[inline]
    fn get(&self, item: Item) -> Value {
        self.flow.states.get(item)
    }

    #[inline(always)]
    fn write(&mut self, at: Point, item: Item, value: Value) {
        self.flow.states.set(item, value);
        self.flow.changes.push(Change { at, item, value });
    }

    #[inline(always)]
    fn update(&mut self, at: Point, item: Item, value: Value) {
        let differs = self.flow.states.set(item, value);
        push_if(&mut self.flow.changes, Change { at, item, value }, differs);
    }

    #[inline(always)]
    fn define(&mut self, at: Point, root: RootReg, upper_half_zero: bool) {
        self.update(at, root.into(), Value::UNKNOWN);
        self.upper_half_zero.put(root, upper_half_zero);
    }

    /// Forgets all but the low `bytes` of a register or slot.
    fn truncate(&mut self, at: Point, cell: Item, bytes: u8) {
        match self.get(cell) {
            Value::UNKNOWN => {}
            _ if bytes == 0 => self.write(at, cell, Value::UNKNOWN),
            _ if bytes >= self.widest => {}
            value => {
                let low = self.values.narrowed(value, bytes, false, self.widest);
                self.write(at, cell, low);
            }
        }
    }

    fn reference(&self, reference: Reference) -> Value {
        match self.program.references[reference.index()].item {
            Some(item) => self.get(item),
            None => self.flow.local_references[reference.index()],
        }
    }

    /// A register or slot whose value has no name yet gets one.
    #[inline(always)]
    fn read(&mut self, at: Point, source: Source) -> Value {
        let cell = match source {
            Source::Cell(cell) => cell,
            Source::Fixed(value) => return value,
            Source::Reference(reference) => return self.reference(reference),
            Source::Held => {
                std::hint::cold_path();
                return self.held;
            }
        };
        match self.get(cell) {
            Value::UNKNOWN => self.name(at, cell),
            value => value,
        }
    }

    #[inline(always)]
    fn name(&mut self, at: Point, cell: Item) -> Value {
        let value = self.values.push(Definition::Opaque, self.upper_half_zero.has(cell));
        self.write(at, cell, value);
        value
    }

    #[inline(always)]
    fn store(&mut self, at: Point, to: Item, value: Value, bytes: u8, zero_extends: bool) {
        let slots = &self.program.slots;
        let capacity = match slots.get(to) {
            Some(slot) => {
                if slot.overlaps {
                    let others = slots
                        .within(Extent::at(slot.address, Some(bytes.into())))
                        .filter(|&(other, _)| other != to);
                    others.for_each(|(other, kept)| self.truncate(at, other, kept));
                }
                slot.bytes
            }
            None => {
                let root = RootReg(to.0 as u8);
                self.upper_half_zero.put(root, false);
                self.function.target().root_bytes(root)
            }
        };
        let visible = capacity.min(self.widest);
        let value = if bytes >= visible {
            value
        } else {
            self.values.narrowed(value, bytes, zero_extends, visible)
        };
        self.write(at, to, value);
    }

    #[inline]
    fn assign(&mut self, at: Point, variable: VariableId, shape: Value, first_source: u32) {
        let variables = &self.program.variables;
        let tracking = &variables.tracking[variable.index()];
        if tracking.overlaps {
            self.end_overlapping(at, variable);
        }
        if tracking.operand_count == 0 {
            return;
        }
        if tracking.operand_count > 1 && shape != Value::UNKNOWN {
            return self.assign_several(at, tracking, shape, first_source);
        }
        if tracking.has_shape_item && shape != Value::UNKNOWN {
            self.update(at, tracking.shape_item(), shape);
        }
        let value = self.read(at, self.program.sources[first_source as usize]);
        self.update(at, tracking.first_item, value);
    }

    #[inline(never)]
    fn end_overlapping(&mut self, at: Point, variable: VariableId) {
        self.program
            .variables
            .ended_by(variable)
            .for_each(|item| self.update(at, item, Value::UNKNOWN));
    }

    #[inline(never)]
    fn assign_several(&mut self, at: Point, tracking: &Tracking, shape: Value, first_source: u32) {
        let variables = &self.program.variables;
        let Definition::Shape(id) = self.values[shape] else { return };
        if tracking.has_shape_item {
            self.update(at, tracking.shape_item(), shape);
        }
        let count = variables.parts(&variables.shapes[id]).len();
        for (operand, &source) in
            self.program.sources[first_source as usize..][..count].iter().enumerate()
        {
            let value = self.read(at, source);
            self.update(at, tracking.operand_item(operand), value);
        }
    }

    /// The registers are back as they were, but slots and variables keep what later code gave them.
    #[cold]
    fn second_return(&mut self, at: Point, block: Block) {
        let earliest = self.cfg.loops_around(block).last().unwrap_or(block);
        let mut items = std::mem::take(&mut self.flow.differing);
        items.clear();
        if earliest == block && self.cfg.loop_depth(block) == 0 {
            // Outside a loop, what this block did before the call does not happen again.
            let later = self
                .program
                .events_of(block)
                .iter()
                .filter(|event| event.at >= at && !matches!(event.action, Action::Release(_)));
            let after_call =
                later.skip_while(|event| !matches!(event.action, Action::SecondReturn));
            after_call
                .for_each(|event| _ = self.program.writes(event.action, |item| items.push(item)));
        }
        let first =
            self.cfg.position(earliest).unwrap_or(0) + usize::from(self.cfg.loop_depth(block) == 0);
        items.extend(self.flow.loop_writes.written_from(first));
        for &item in &items {
            if item.index() < self.program.variables_end {
                self.update(at, item, Value::UNKNOWN);
            } else {
                self.flow.states.set(item, Value::UNKNOWN);
            }
        }
        self.flow.differing = items;
    }

    #[inline(never)]
    fn end_group(&mut self) {
        let ((at, first), changes) = (self.group, &mut self.flow.changes);
        let end = changes.len();
        for row in first..end {
            let Change { item, .. } = changes[row];
            if item.index() < self.program.slots.end() {
                changes.push(Change { at, item, value: Value::UNKNOWN });
            }
        }
        changes[first..].rotate_left(end - first);
    }
}
