//! Chooses a place for each operand of a stale variable, and opens or closes its range.

use mirecs_engine::debug::{Expression, Op, dw};
use mirecs_engine::ir::Function;
use mirecs_engine::table::{Id, Span};
use mirecs_engine::target::{PhysReg, RegPart, RootReg, Target};

use super::{NO_CELL, NO_RANGE, Solution, Walk, Watched};
use crate::live_debug_values::locations::{
    Blank, Form, FrameAddress, Locations, Place, Point, Range, VariableId,
};
use crate::live_debug_values::program::bit;
use crate::live_debug_values::state::Item;
use crate::live_debug_values::values::{Definition, Value, Width};
use crate::live_debug_values::variables::{Part, Shape, Tracking};

impl Walk<'_> {
    #[inline(always)]
    pub(super) fn place_stale(&mut self, at: Point) {
        for index in 0..self.sweep.stale.len() {
            self.place(self.sweep.stale[index], at);
        }
        self.sweep.stale.clear();
    }

    #[inline(never)]
    fn place(&mut self, variable: VariableId, at: Point) {
        let in_scope = self.sweep.scopes.is_open(variable);
        let tracking = &self.solution.program.variables.tracking[variable.index()];
        let first_place = self.locations.places.len();
        let body = if in_scope { self.find_places(tracking) } else { None };
        let progress = &mut self.sweep.progress[variable.index()];
        let Locations { ranges, places, ended, blanks, .. } = &mut *self.locations;
        progress.is_stale = false;
        let is_interrupted = std::mem::take(&mut progress.is_interrupted);
        let was_open = progress.open_range != NO_RANGE;
        if was_open {
            let range = &mut ranges[progress.open_range as usize];
            let is_same = |body| {
                (range.form, range.expression) == body
                    && places[range.places.range()] == places[first_place..]
            };
            if !is_interrupted && body.is_some_and(is_same) {
                return places.truncate(first_place);
            }
            range.to = at;
            ended.push(std::mem::replace(&mut progress.open_range, NO_RANGE));
        }
        let Some((form, expression)) = body else {
            places.truncate(first_place);
            if in_scope && (was_open || progress.is_entry_constant) {
                let outlasts_block = std::mem::take(&mut progress.is_entry_constant);
                blanks.push(Blank { at, variable, outlasts_block });
            }
            return;
        };
        let (mut is_in_frame, mut is_constant) = (false, self.in_entry_block);
        for place in &places[first_place..] {
            is_in_frame |= matches!(place, Place::Slot { .. } | Place::Address(_));
            is_constant &= matches!(place, Place::Constant(_));
        }
        progress.is_entry_constant |= is_constant;
        progress.open_range = ranges.len() as u32;
        ranges.push(Range {
            variable,
            from: at,
            to: Point::before(self.solution.function.inst_count()),
            form,
            is_in_frame,
            expression,
            places: Span { start: first_place as u32, end: places.len() as u32 },
        });
    }

    /// Adds a place for each of a variable's operands, and gives its form and expression if there is one for all.
    #[inline]
    fn find_places(&mut self, tracking: &Tracking) -> Option<(Form, Expression)> {
        let Solution { program, values, .. } = self.solution;
        let mut shape = tracking.shape?;
        if self.sweep.current[tracking.first_item.index()] == Value::UNKNOWN {
            return None;
        }
        if tracking.has_shape_item {
            let Definition::Shape(id) = values[self.sweep.current[tracking.shape_item().index()]]
            else {
                return None;
            };
            shape = id;
        }
        let shape = &program.variables.shapes[shape];
        let parts = program.variables.parts(shape);
        for (operand, &part) in parts.iter().enumerate() {
            let place = self.find_place(
                tracking,
                shape,
                tracking.operand_item(operand),
                part,
                parts.len() == 1,
            )?;
            self.locations.places.push(place);
        }
        let expression = match shape.form {
            Form::Plain => shape.expression,
            _ => self.masked(shape.expression, parts),
        };
        Some((shape.form, expression))
    }

    /// Clears the rest of each register, among the latest places, that has no name for just the operand's bytes.
    fn masked(&mut self, expression: Expression, parts: &[Part]) -> Expression {
        let (target, ops) = (self.solution.function.target(), &mut self.sweep.ops);
        let Locations { places, expressions, .. } = &mut *self.locations;
        let places = &places[places.len() - parts.len()..];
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

    /// A constant or an address lasts longest, so it comes first. An entry value comes last, since a debugger often cannot recover it.
    #[inline]
    fn find_place(
        &mut self,
        tracking: &Tracking,
        shape: &Shape,
        operand: Item,
        part: Part,
        is_only_operand: bool,
    ) -> Option<Place> {
        let Solution { function, values, classes, .. } = self.solution;
        let value = self.sweep.current[operand.index()];
        if value == Value::UNKNOWN {
            return None;
        }
        let definition = values[classes.of(value, part.reach())];
        let is_word = part.reach() <= Width::WORD;
        match definition {
            // llc cannot describe memory at a constant address.
            Definition::Constant(number)
                if is_word && !(shape.form == Form::Memory && is_only_operand) =>
            {
                self.sweep.watchers.remove(operand.index());
                return Some(constant_place(function, tracking, shape.form, part, number));
            }
            Definition::Literal(literal) => {
                return Some(Place::Literal(literal)).filter(|_| shape.form == Form::Plain);
            }
            Definition::Address(address)
                if is_word
                    && part.offset == 0
                    && (part.width == Width::WORD || shape.form == Form::Plain) =>
            {
                self.watch(operand, Watched::Frame);
                return self
                    .is_within_reach(address, shape.reads_memory)
                    .then_some(Place::Address(address));
            }
            Definition::Constant(_) | Definition::Entry(_) => {}
            _ if shape.reads_memory && self.may_dangle(operand) => return None,
            _ => {}
        }
        if let Some((cell, place)) =
            self.best_holder(self.sweep.chosen[operand.index()], value, part, shape.form)
        {
            self.sweep.chosen[operand.index()] = cell;
            self.watch(operand, Watched::Cell(cell));
            return Some(place);
        }
        self.watch(operand, Watched::Missing(self.narrowest[value.index()]));
        match definition {
            Definition::Entry(root) if is_only_operand && is_word && part.offset == 0 => {
                self.register(root, part).map(Place::EntryValue)
            }
            _ => None,
        }
    }

    /// Whether the function's locals are dead, so that an unknown pointer in `operand` must not be followed.
    #[cold]
    fn may_dangle(&mut self, operand: Item) -> bool {
        let Some(local) = self.solution.program.lowest_local else { return false };
        self.sweep.may_dangle.push(self.sweep.owners[operand.index()]);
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
    #[inline]
    fn best_holder(
        &self,
        last: Item,
        value: Value,
        part: Part,
        form: Form,
    ) -> Option<(Item, Place)> {
        if last != NO_CELL
            && let Some(place) = self.place_in(last, value, part, form)
        {
            return Some((last, place));
        }
        let (mut best, mut best_is_preserved) = (None, false);
        for cell in self.sweep.holders.members(self.narrowest[value.index()].index()).map(Item::new)
        {
            let is_slot = self.solution.program.slots.get(cell).is_some();
            if (is_slot || !best_is_preserved)
                && let Some(place) = self.place_in(cell, value, part, form)
            {
                best = Some((cell, place));
                if is_slot {
                    break;
                }
                best_is_preserved = self.sweep.callee_saved & bit(RootReg(cell.0 as u8)) != 0;
            }
        }
        best
    }

    /// The place of `part` of `value` in a register or slot, if it is there.
    #[inline(always)]
    fn place_in(&self, cell: Item, value: Value, part: Part, form: Form) -> Option<Place> {
        let Solution { program, values, classes, .. } = self.solution;
        let held = self.sweep.current[cell.index()];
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
                is_same_at(part.reach()) || (has_low_half() && values.is_upper_half_zero(held));
            return is_there
                .then(|| self.register(RootReg(cell.0 as u8), part).map(Place::Register))?;
        };
        let bytes = if slot.bytes >= part.reach().bytes() && is_same_at(part.reach()) {
            part.width.bytes()
        } else if slot.bytes >= 4 && form != Form::Memory && has_low_half() {
            4
        } else {
            return None;
        };
        let address = slot.address.plus(part.offset.into())?;
        let base = address.base as usize;
        (slot.address.offset >= self.frame.floors[base]).then_some(Place::Slot { address, bytes })
    }

    #[inline]
    fn register(&self, root: RootReg, part: Part) -> Option<PhysReg> {
        match part.offset {
            0 => self.sweep.low_registers[root.index()][usize::from(part.width.0)],
            _ => narrowest_register(self.solution.function.target(), root, part),
        }
    }
}

/// The narrowest register that has these bytes of `root`.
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
