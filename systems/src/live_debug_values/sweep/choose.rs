//! Chooses a place for each operand of a stale variable, and opens or closes its range.

use std::num::NonZeroU32;

use mirecs_engine::debug::{Expression, Op, dw};
use mirecs_engine::ir::Function;
use mirecs_engine::table::{Id, Span, push_if};
use mirecs_engine::target::{PhysReg, RegPart, RootReg, Target};
use smallvec::SmallVec;

use super::{NO_CELL, Solution, Walk, Watched};
use crate::live_debug_values::locations::{
    Blank, Form, FrameAddress, Locations, Place, Point, Range, VariableId,
};
use crate::live_debug_values::program::RootSet;
use crate::live_debug_values::state::Item;
use crate::live_debug_values::values::{Definition, Value, Width};
use crate::live_debug_values::variables::{Part, Shape, Tracking};

/// A register or slot that has an operand's value.
#[derive(Clone, Copy)]
struct Holder {
    cell: Item,
    /// The name to read a register by, or how many bytes to read of a slot.
    reading: NonZeroU32,
}

impl<'a> Walk<'a> {
    #[inline(never)]
    pub(super) fn place_stale(&mut self, at: Point) {
        for index in 0..std::mem::take(&mut self.agenda.stale_count) {
            self.place(self.agenda.stale[index], at);
        }
    }

    #[inline(always)]
    fn place(&mut self, variable: VariableId, at: Point) {
        let progress = &mut self.agenda.progress[variable.index()];
        progress.is_stale = false;
        if !progress.is_in_scope {
            return;
        }
        let variables = &self.solution.program.variables;
        let tracking = &variables.tracking[variable.index()];
        let Some(shape) = self.shape_of(tracking) else { return self.lose(variable, at) };
        let &[part] = variables.parts(shape) else {
            return self.place_several(variable, at, tracking, shape);
        };
        // Each kind of place is recorded apart, so that its kind is never tested again.
        let is_found = self.find_place(
            tracking,
            shape,
            tracking.first_item,
            part,
            true,
            #[inline(always)]
            |walk, place| walk.record(variable, at, shape, &[part], &[place]),
        );
        if is_found.is_none() {
            self.lose(variable, at);
        }
    }

    #[inline(never)]
    fn place_several(
        &mut self,
        variable: VariableId,
        at: Point,
        tracking: &Tracking,
        shape: &Shape,
    ) {
        let parts = self.solution.program.variables.parts(shape);
        let places = parts.iter().enumerate().map(|(operand, &part)| {
            self.find_place(
                tracking,
                shape,
                tracking.operand_item(operand),
                part,
                false,
                |_, place| place,
            )
        });
        match places.collect::<Option<SmallVec<[Place; 8]>>>() {
            Some(places) => self.record(variable, at, shape, parts, &places),
            None => self.lose(variable, at),
        }
    }

    /// The shape of a variable's assignment, if it has one.
    #[inline(always)]
    fn shape_of(&self, tracking: &Tracking) -> Option<&'a Shape> {
        let Solution { program, values, .. } = self.solution;
        if self.items[tracking.first_item.index()].value == Value::UNKNOWN {
            return None;
        }
        let mut shape = tracking.shape?;
        if tracking.has_shape_item {
            let Definition::Shape(id) = values[self.items[tracking.shape_item().index()].value]
            else {
                return None;
            };
            shape = id;
        }
        Some(&program.variables.shapes[shape])
    }

    /// Leaves a variable that is in scope with no location.
    #[inline(always)]
    fn lose(&mut self, variable: VariableId, at: Point) {
        let progress = &mut self.agenda.progress[variable.index()];
        let outlasts_block = std::mem::take(&mut progress.is_entry_constant);
        let was_open = progress.close(&mut self.locations.ranges, at);
        self.open_count -= usize::from(was_open);
        push_if(
            &mut self.locations.blanks,
            Blank { at, variable, outlasts_block },
            was_open | outlasts_block,
        );
    }

    /// Gives a variable a place for each operand, and opens a range unless its present one says the same.
    #[inline(always)]
    fn record(
        &mut self,
        variable: VariableId,
        at: Point,
        shape: &Shape,
        parts: &[Part],
        found: &[Place],
    ) {
        let (form, mut is_in_frame, mut is_constant) = (shape.form, false, self.in_entry_block);
        for place in found {
            is_in_frame |= matches!(place, Place::Slot { .. } | Place::Address(_));
            is_constant &= matches!(place, Place::Constant(_));
        }
        let expression = if form == Form::Plain {
            shape.expression
        } else {
            self.masked(shape.expression, parts, found)
        };
        let progress = &mut self.agenda.progress[variable.index()];
        let Locations { ranges, places, .. } = &mut *self.locations;
        let is_interrupted = std::mem::take(&mut progress.is_interrupted);
        match ranges.get_mut(progress.open_range as usize) {
            Some(open)
                if !is_interrupted
                    && (open.form, open.expression) == (form, expression)
                    && found.iter().eq(&places[open.places.range()]) =>
            {
                return;
            }
            Some(open) => open.to = at,
            None => self.open_count += 1,
        }
        progress.is_entry_constant |= is_constant;
        progress.open_range = ranges.len() as u32;
        let first_place = places.len() as u32;
        found.iter().for_each(|&place| places.push(place));
        ranges.push(Range {
            variable,
            from: at,
            to: Point::before(self.solution.function.inst_count()),
            form,
            is_in_frame,
            expression,
            places: Span { start: first_place, end: places.len() as u32 },
        });
    }

    /// Clears the rest of each register that has no name for just the operand's bytes.
    #[inline(always)]
    fn masked(&mut self, expression: Expression, parts: &[Part], places: &[Place]) -> Expression {
        if parts.iter().all(|part| part.width >= Width::WORD) {
            return expression;
        }
        // Only a copy is handed on, so that the caller's one place can stay in registers.
        match *places {
            [only] => self.mask_narrow(expression, parts, &[only]),
            _ => self.mask_narrow(expression, parts, places),
        }
    }

    #[inline(never)]
    fn mask_narrow(
        &mut self,
        expression: Expression,
        parts: &[Part],
        places: &[Place],
    ) -> Expression {
        let (target, ops) = (self.solution.function.target(), &mut *self.ops);
        let expressions = &mut self.locations.expressions;
        let mask = |operand: usize| {
            let (Place::Register(reg) | Place::EntryValue(reg)) = places[operand] else {
                return None;
            };
            let width = parts[operand].width;
            let is_wider = width < Width::WORD && target.reg_part(reg)?.bytes > width.bytes();
            is_wider.then(|| [Op::with(dw::CONSTU, width.truncate(u64::MAX)), Op::new(dw::AND)])
        };
        if (0..parts.len()).all(|operand| mask(operand).is_none()) {
            return expression;
        }
        ops.clear();
        for &op in &expressions[expression] {
            ops.push(op);
            if op.code == dw::LLVM_ARG {
                ops.extend(mask(op.args[0] as usize).into_iter().flatten());
            }
        }
        expressions.intern(ops)
    }

    /// Hands an operand's place, if it has one, to `then`.
    ///
    /// A constant or an address lasts longest, so it comes first. An entry value comes last, since a debugger often cannot recover it.
    #[inline(always)]
    fn find_place<T>(
        &mut self,
        tracking: &Tracking,
        shape: &Shape,
        operand: Item,
        part: Part,
        is_only_operand: bool,
        then: impl FnOnce(&mut Self, Place) -> T,
    ) -> Option<T> {
        let Solution { function, values, classes, .. } = self.solution;
        let value = self.items[operand.index()].value;
        if value == Value::UNKNOWN {
            return None;
        }
        let definition = values[classes.of(value, part.reach)];
        let is_word = part.reach <= Width::WORD;
        match definition {
            // llc cannot describe memory at a constant address.
            Definition::Constant(number)
                if is_word && !(shape.form == Form::Memory && is_only_operand) =>
            {
                self.watchers.remove(operand.index());
                return Some(then(
                    self,
                    constant_place(function, tracking, shape.form, part, number),
                ));
            }
            Definition::Literal(literal) => {
                return (shape.form == Form::Plain).then(|| then(self, Place::Literal(literal)));
            }
            Definition::Address(address)
                if is_word
                    && part.offset == 0
                    && (part.width == Width::WORD || shape.form == Form::Plain) =>
            {
                self.watch(operand, Watched::Frame);
                if !self.is_within_reach(address, shape.reads_memory) {
                    return None;
                }
                return Some(then(self, Place::Address(address)));
            }
            Definition::Constant(_) | Definition::Entry(_) => {}
            _ if shape.reads_memory && self.may_dangle(operand) => return None,
            _ => {}
        }
        if let Some(Holder { cell, reading }) =
            self.best_holder(self.items[operand.index()].chosen, value, part, shape.form)
        {
            self.items[operand.index()].chosen = cell;
            self.watch(operand, Watched::Cell(cell));
            return Some(match self.solution.program.slots.get(cell) {
                Some(slot) => {
                    self.floor_watchers.push(self.items[operand.index()].owner);
                    let address = slot.address.plus(part.offset.into())?;
                    then(self, Place::Slot { address, bytes: reading.get() as u8 })
                }
                None => then(self, Place::Register(PhysReg(reading.get() as u16))),
            });
        }
        self.watch(operand, Watched::Missing(self.narrowest[value.index()]));
        if self.has_left {
            self.floor_watchers.push(self.items[operand.index()].owner);
        }
        match definition {
            Definition::Entry(root) if is_only_operand && is_word && part.offset == 0 => {
                self.register(root, part).map(|reg| then(self, Place::EntryValue(reg)))
            }
            _ => None,
        }
    }

    /// Whether the function's locals are dead, so that an unknown pointer in `operand` must not be followed.
    #[cold]
    fn may_dangle(&mut self, operand: Item) -> bool {
        let Some(local) = self.solution.program.lowest_local else { return false };
        self.may_dangle.push(self.items[operand.index()].owner);
        !self.is_within_reach(local, true)
    }

    fn is_within_reach(&mut self, address: FrameAddress, must_be_alive: bool) -> bool {
        let base = address.base as usize;
        if must_be_alive {
            self.lowest_home[base] = self.lowest_home[base].min(address.offset);
        }
        self.frame.anchors[base].is_some()
            && (!must_be_alive || address.offset >= self.frame.floors[base])
    }

    /// Stays with the last choice while it holds. Otherwise a slot outlasts a callee-saved register, and that any other.
    #[inline(always)]
    fn best_holder(&self, last: Item, value: Value, part: Part, form: Form) -> Option<Holder> {
        if last != NO_CELL
            && let Some(holder) = self.holder(last, value, part, form)
        {
            return Some(holder);
        }
        let cells = self.holders.members(self.narrowest[value.index()].index());
        if self.has_left {
            return self.best_after_leaving(cells, value, part, form);
        }
        self.best_of(cells, value, part, form)
    }

    /// Any number of dead slots may be listed, so after a few it tries the registers alone.
    #[inline(never)]
    fn best_after_leaving(
        &self,
        mut cells: impl Iterator<Item = usize>,
        value: Value,
        part: Part,
        form: Form,
    ) -> Option<Holder> {
        const MOST_TRIED: usize = 64;
        self.best_of(cells.by_ref().take(MOST_TRIED), value, part, form).or_else(|| {
            cells.next().and_then(|_| self.best_of(0..self.root_count, value, part, form))
        })
    }

    #[inline(always)]
    fn best_of(
        &self,
        cells: impl Iterator<Item = usize>,
        value: Value,
        part: Part,
        form: Form,
    ) -> Option<Holder> {
        let (mut best, mut best_is_preserved) = (None, false);
        for cell in cells.map(Item::new) {
            let is_slot = cell.index() >= self.root_count;
            if (is_slot || !best_is_preserved)
                && let Some(holder) = self.holder(cell, value, part, form)
            {
                best = Some(holder);
                if is_slot {
                    break;
                }
                best_is_preserved = self.callee_saved.has(cell);
            }
        }
        best
    }

    /// How `part` of `value` is read from a register or slot, if it is there.
    #[inline(always)]
    fn holder(&self, cell: Item, value: Value, part: Part, form: Form) -> Option<Holder> {
        let held = self.items[cell.index()].value;
        if (held == value) & (cell.index() < self.root_count) {
            return self.register_holder(cell, part);
        } else if held == Value::UNKNOWN {
            return None;
        }
        self.unusual_holder(cell, value, part, form)
    }

    #[inline(always)]
    fn register_holder(&self, cell: Item, part: Part) -> Option<Holder> {
        let reg = self.register(RootReg(cell.0 as u8), part)?;
        Some(Holder { cell, reading: NonZeroU32::new(reg.0.into())? })
    }

    /// The same for a slot, or a register whose value differs at some width.
    #[inline(never)]
    fn unusual_holder(&self, cell: Item, value: Value, part: Part, form: Form) -> Option<Holder> {
        let Solution { program, values, classes, .. } = self.solution;
        let held = self.items[cell.index()].value;
        let is_same_at =
            |width| held == value || classes.of(held, width) == classes.of(value, width);
        // The low half of a zero-extended value is as good as all of it.
        let has_low_half = || {
            (part.offset, part.width) == (0, Width::WORD)
                && values.is_upper_half_zero(value)
                && program.variables.widths & 1 << Width::HALF.0 != 0
                && is_same_at(Width::HALF)
        };
        let Some(slot) = program.slots.get(cell) else {
            let is_there =
                is_same_at(part.reach) || (has_low_half() && values.is_upper_half_zero(held));
            return is_there.then(|| self.register_holder(cell, part))?;
        };
        let bytes = if slot.bytes >= part.reach.bytes() && is_same_at(part.reach) {
            part.width.bytes()
        } else if slot.bytes >= 4 && form != Form::Memory && has_low_half() {
            4
        } else {
            return None;
        };
        let is_alive = slot.address.offset >= self.frame.floors[slot.address.base as usize];
        is_alive.then_some(Holder { cell, reading: NonZeroU32::new(bytes.into())? })
    }

    #[inline(always)]
    fn register(&self, root: RootReg, part: Part) -> Option<PhysReg> {
        match part.offset {
            0 => Some(self.low_registers[root.index()][usize::from(part.width.0)])
                .filter(|&reg| reg != PhysReg::NONE),
            _ => narrowest_register(self.solution.function.target(), root, part),
        }
    }
}

/// The narrowest register that has these bytes of `root`.
#[cold]
pub(super) fn narrowest_register(target: &Target, root: RootReg, part: Part) -> Option<PhysReg> {
    let fits = |own: RegPart| own.offset == part.offset && own.bytes >= part.width.bytes();
    target
        .root_members(root)
        .iter()
        .rev()
        .copied()
        .find(|&reg| target.reg_part(reg).is_some_and(fits))
}

/// A variable that is a constant gets it sign-extended, as compilers write it. An expression computes with it zero-extended.
fn constant_place(
    function: &Function,
    tracking: &Tracking,
    form: Form,
    part: Part,
    number: u64,
) -> Place {
    let number = part.width.truncate(number.unbounded_shr(8 * u32::from(part.offset)));
    let spelt = tracking
        .literal
        .filter(|&id| form == Form::Plain && function.literals[id].bits == u128::from(number));
    let unused_bits = if form == Form::Plain { 64 - 8 * u32::from(part.width.bytes()) } else { 0 };
    spelt.map_or(Place::Constant((number << unused_bits) as i64 >> unused_bits), Place::Literal)
}
