//! Walks the layout, chooses a place for each variable whose value is somewhere, and records the ranges.
//!
//! A variable is looked at only when its value, its place or its scope changes, so the cost follows the result's size.

use mirecs_engine::debug::{Expression, Op, dw};
use mirecs_engine::ir::{Block, Function, Inst, InstFlags};
use mirecs_engine::table::{Id, Span, refill};
use mirecs_engine::target::{OpcodeFlags, PhysReg, RegPart, RootReg, Target, Triple};

use super::classes::Classes;
use super::flow::{Changed, Flow};
use super::lists::Lists;
use super::locations::{Blank, Form, FrameAddress, Locations, Place, Point, Range, VariableId};
use super::program::{FrameId, FrameView, Program, Roots, bit};
use super::scopes::Scopes;
use super::state::{Item, State};
use super::values::{Definition, Value, Values, Width};
use super::variables::{Part, Shape, Tracking};

const NO_RANGE: u32 = u32::MAX;
const NO_CELL: Item = Item(u32::MAX);

/// The first instruction from `row` on that a `DBG_VALUE` placed before it would cover.
#[inline]
pub(super) fn next_real(function: &Function, row: usize, end: usize) -> usize {
    let is_real = |row: &usize| {
        !function.target().flags(function.opcodes()[*row]).contains(OpcodeFlags::META)
            || function.flags(Inst::new(*row)).contains(InstFlags::BUNDLED_WITH_NEXT)
    };
    (row..end).find(is_real).unwrap_or(end)
}

/// How far the sweep has got with one variable.
#[derive(Clone, Copy, Debug)]
struct Progress {
    open_range: u32,
    /// It is to be looked at before the next instruction.
    is_stale: bool,
    /// Its register has been written, which ends its range in llc even if the value is the same.
    is_interrupted: bool,
    /// It is a constant in the entry block. llc takes that to hold throughout unless it is told otherwise somewhere in scope.
    is_entry_constant: bool,
}

impl Progress {
    const NONE: Self = Self {
        open_range: NO_RANGE,
        is_stale: false,
        is_interrupted: false,
        is_entry_constant: false,
    };

    #[inline(always)]
    fn make_stale(&mut self, variable: VariableId, stale: &mut Vec<VariableId>) {
        if !std::mem::replace(&mut self.is_stale, true) {
            stale.push(variable);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Sweep {
    pub scopes: Scopes,
    /// What each register, slot and variable item holds, as its class at the widest width.
    current: Vec<Value>,
    /// The variable of each item that is one's.
    owners: Vec<VariableId>,
    /// The register or slot that each operand's item was last found in.
    chosen: Vec<Item>,
    /// Registers and slots, listed by their class at the narrowest width.
    holders: Lists,
    /// Operands, each listed under what it depends on: see [`Walk::watch_list`].
    watchers: Lists,
    progress: Vec<Progress>,
    stale: Vec<VariableId>,
    ops: Vec<Op>,
    /// What the next two were worked out for.
    triple: Option<Triple>,
    /// By root and width, the register with those low bytes.
    low_registers: Vec<[Option<PhysReg>; Width::COUNT]>,
    callee_saved: Roots,
}

/// What the sweep reads.
#[derive(Clone, Copy)]
pub(super) struct Solution<'a> {
    pub function: &'a Function,
    pub program: &'a Program,
    pub values: &'a Values,
    pub classes: &'a Classes,
    pub flow: &'a Flow,
}

impl Sweep {
    pub(super) fn run(&mut self, solution: Solution, locations: &mut Locations) {
        let Solution { function, program, values, .. } = solution;
        let (cell_count, variable_count) = (program.slots.end(), locations.variables.len());
        self.scopes.reset(function, &locations.variables);
        refill(&mut self.current, program.variables_end, Value::UNKNOWN);
        refill(&mut self.chosen, program.variables_end, NO_CELL);
        refill(&mut self.progress, variable_count, Progress::NONE);
        refill(&mut self.owners, cell_count, VariableId::default());
        for (variable, tracking) in program.variables.tracking.iter().enumerate() {
            self.owners.resize(tracking.items().end, VariableId::new(variable));
        }
        self.holders.reset(cell_count, values.len());
        self.watchers.reset(program.variables_end, cell_count + values.len() + 1);
        self.stale.clear();
        let usual_ranges = program.sources.len() + program.sources.len() / 2;
        locations.ranges.reserve(usual_ranges);
        locations.places.reserve(usual_ranges);
        if self.triple.replace(function.triple) != Some(function.triple) {
            self.learn_registers(function);
        }
        let widths = program.variables.widths;
        let mut walk = Walk {
            solution,
            sweep: self,
            locations,
            cell_count,
            narrowest: solution.classes.at(Width(widths.trailing_zeros() as u8)),
            widest: solution.classes.at(Width(widths.ilog2() as u8)),

            frame: program.frames[0],
            lowest_home: [i32::MAX; 2],
            in_entry_block: true,
        };
        walk.locations.anchors.push((Point::before(0), walk.frame.anchors));
        let mut state = State::default();
        for block in function.blocks() {
            walk.block(block, state);
            state = solution.flow.blocks[block.index()].exit;
            walk.in_entry_block = false;
        }
    }

    fn learn_registers(&mut self, function: &Function) {
        let target = function.target();
        let saved = function.triple.callee_saved().iter();
        self.callee_saved = saved.fold(0, |all, &reg| all | target.written_roots(reg));
        self.low_registers.clear();
        self.low_registers.extend((0..target.root_count() as u8).map(|root| {
            std::array::from_fn(|width| {
                narrowest_register(
                    target,
                    RootReg(root),
                    Part { offset: 0, width: Width(width as u8) },
                )
            })
        }));
    }
}

struct Walk<'a> {
    solution: Solution<'a>,
    sweep: &'a mut Sweep,
    locations: &'a mut Locations,
    cell_count: usize,
    /// Each value's class at the narrowest width in use, and at the widest.
    narrowest: &'a [Value],
    widest: &'a [Value],

    frame: FrameView,
    /// For each base, the lowest address that any variable has wanted.
    lowest_home: [i32; 2],
    in_entry_block: bool,
}

/// What a variable's place depends on.
#[derive(Clone, Copy)]
enum Watched {
    /// It is in this register or slot.
    Cell(Item),
    /// Nothing holds its value. This is the value's class at the narrowest width.
    Missing(Value),
    /// It is an address in the frame.
    Frame,
}

/// Following changes.
impl Walk<'_> {
    fn block(&mut self, block: Block, previous: State) {
        let Solution { function, program, flow, .. } = self.solution;
        let (rows, block_flow) = (function.inst_range(block), &flow.blocks[block.index()]);
        flow.states.diff(previous, block_flow.entry, &mut |item, value| {
            if item.index() < program.variables_end {
                self.set(item, value, false);
            }
        });
        self.set_frame(Point::before(rows.start), program.blocks[block.index()].frame, false);
        let Sweep { scopes, stale, current, progress, .. } = &mut *self.sweep;
        scopes.enter(function, block, |variables| {
            for &variable in variables {
                let progress = &mut progress[variable.index()];
                let tracking = &program.variables.tracking[variable.index()];
                if progress.open_range != NO_RANGE
                    || progress.is_entry_constant
                    || (tracking.operand_count != 0
                        && current[tracking.first_item.index()] != Value::UNKNOWN)
                {
                    progress.make_stale(variable, stale);
                }
            }
        });
        self.locations.restatements += self.locations.ranges.len() - self.locations.ended.len();

        // Variables are placed at the next real instruction, once all that comes before it has happened.
        let mut next = Point::before(next_real(function, rows.start, rows.end));
        for change in &flow.changes[block_flow.changes.range()] {
            if change.at > next {
                self.place_stale(next);
                next = if change.at.is_inside() {
                    change.at
                } else {
                    Point::before(next_real(function, change.at.inst().index(), rows.end))
                };
            }
            match change.what() {
                Changed::Item(item, value) => self.set(item, value, true),
                Changed::Frame(frame) => self.set_frame(change.at, frame, true),
            }
        }
        if next < Point::before(rows.end) {
            self.place_stale(next);
        }
    }

    #[inline]
    fn watch_list(&self, watched: Watched) -> usize {
        match watched {
            Watched::Frame => 0,
            Watched::Cell(cell) => 1 + cell.index(),
            Watched::Missing(class) => 1 + self.cell_count + class.index(),
        }
    }

    #[inline]
    fn watch(&mut self, operand: Item, watched: Watched) {
        self.sweep.watchers.insert(operand.index(), self.watch_list(watched));
    }

    #[inline(always)]
    fn wake(&mut self, watched: Watched, interrupts: bool) {
        let list = self.watch_list(watched);
        let Sweep { watchers, owners, progress, stale, .. } = &mut *self.sweep;
        watchers.drain(list, |operand| {
            let progress = &mut progress[owners[operand].index()];
            progress.make_stale(owners[operand], stale);
            progress.is_interrupted |= interrupts;
        });
    }

    /// `is_written` says that an instruction does this, as opposed to a block's entry.
    #[inline(always)]
    fn set(&mut self, item: Item, value: Value, is_written: bool) {
        let value = self.widest[value.index()];
        let is_same = std::mem::replace(&mut self.sweep.current[item.index()], value) == value;
        if item.index() >= self.cell_count {
            if !is_same {
                let variable = self.sweep.owners[item.index()];
                let Sweep { progress, stale, scopes, .. } = &mut *self.sweep;
                // Opening or closing its scope makes it stale anyway.
                if scopes.is_open(variable) {
                    progress[variable.index()].make_stale(variable, stale);
                }
            }
            return;
        }
        let interrupts = is_written && self.solution.program.slots.get(item).is_none();
        if interrupts || !is_same {
            self.wake(Watched::Cell(item), interrupts);
        }
        if is_same {
            return;
        }
        if value == Value::UNKNOWN {
            self.sweep.holders.remove(item.index());
        } else {
            let class = self.narrowest[value.index()];
            self.sweep.holders.insert(item.index(), class.index());
            self.wake(Watched::Missing(class), false);
        }
    }

    #[inline]
    fn set_frame(&mut self, at: Point, frame: FrameId, is_written: bool) {
        let frame = self.solution.program.frames[frame.index()];
        let old = std::mem::replace(&mut self.frame, frame);
        if old.anchors != frame.anchors || is_written {
            self.locations.anchors.push((at, frame.anchors));
        }
        let reach = |view: &FrameView| {
            [0, 1].map(|base| {
                (view.anchors[base].is_some(), view.floors[base].max(self.lowest_home[base]))
            })
        };
        if reach(&old) != reach(&frame) {
            self.wake(Watched::Frame, false);
        }
    }
}

/// Choosing places.
impl Walk<'_> {
    #[inline(always)]
    fn place_stale(&mut self, at: Point) {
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
fn narrowest_register(target: &Target, root: RootReg, part: Part) -> Option<PhysReg> {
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
