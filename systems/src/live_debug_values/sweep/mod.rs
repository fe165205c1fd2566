//! Walks the layout, chooses a place for each variable whose value is somewhere, and records the ranges.
//!
//! A variable is looked at only when its value, its place or its scope changes, so the cost follows the result's size.

mod choose;

use std::hint::select_unpredictable;

use mirecs_engine::debug::Op;
use mirecs_engine::ir::{Block, Function};
use mirecs_engine::table::{Id, refill};
use mirecs_engine::target::{PhysReg, RootReg, Triple};

use super::classes::Classes;
use super::flow::{Changed, Flow};
use super::lists::{Link, Lists};
use super::locations::{Locations, Point, Range, VariableId};
use super::outline::Outline;
use super::program::{FrameId, FrameView, Program, Roots};
use super::scopes::Scopes;
use super::state::{Item, State};
use super::values::{Value, Values, Width};
use super::variables::Part;
use choose::narrowest_register;

const NO_RANGE: u32 = u32::MAX;
const NO_CELL: Item = Item(u32::MAX);

/// How far the sweep has got with one variable.
#[derive(Clone, Copy, Debug)]
struct Progress {
    open_range: u32,
    is_in_scope: bool,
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
        is_in_scope: false,
        is_stale: false,
        is_interrupted: false,
        is_entry_constant: false,
    };

    /// Ends its range, and says whether it had one.
    #[inline(always)]
    fn close(&mut self, ranges: &mut [Range], at: Point) -> bool {
        let open = std::mem::replace(&mut self.open_range, NO_RANGE);
        ranges.get_mut(open as usize).map(|range| range.to = at).is_some()
    }
}

/// Every variable's progress, and those that are stale.
struct Agenda<'a> {
    progress: &'a mut [Progress],
    /// It has room for one more than every variable.
    stale: &'a mut [VariableId],
    stale_count: usize,
}

impl Agenda<'_> {
    /// Makes a variable stale if it `has_changed` and is in scope. Neither can be predicted, so there is no branch.
    #[inline(always)]
    fn note(&mut self, variable: VariableId, has_changed: bool) -> &mut Progress {
        let progress = &mut self.progress[variable.index()];
        let is_new = has_changed & progress.is_in_scope & !progress.is_stale;
        progress.is_stale |= is_new;
        self.stale[self.stale_count] = variable;
        self.stale_count += usize::from(is_new);
        progress
    }
}

/// What the sweep knows of a register, a slot or a variable's item.
#[derive(Clone, Copy, Debug)]
struct Contents {
    /// What it holds, as its class at the widest width.
    value: Value,
    /// The variable whose item it is.
    owner: VariableId,
    /// The register or slot that an operand was last found in.
    chosen: Item,
}

/// The memory of a [`Walk`].
#[derive(Debug, Default)]
pub(super) struct Sweep {
    pub scopes: Scopes,
    outline: Outline,
    items: Vec<Contents>,
    holders: Vec<Link>,
    watchers: Vec<Link>,
    progress: Vec<Progress>,
    stale: Vec<VariableId>,
    may_dangle: Vec<VariableId>,
    floor_watchers: Vec<VariableId>,
    ops: Vec<Op>,
    /// What the next two were worked out for.
    triple: Option<Triple>,
    low_registers: Vec<[PhysReg; Width::COUNT]>,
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
        let Solution { function, program, values, classes, .. } = solution;
        let (cell_count, tracking) = (program.slots.end(), &program.variables.tracking);
        self.outline.draw(function);
        self.scopes.reset(function, locations, tracking);
        let empty = Contents { value: Value::UNKNOWN, owner: VariableId(0), chosen: NO_CELL };
        // A variable with no items may start at the very end.
        refill(&mut self.items, program.variables_end + 1, empty);
        for (variable, tracking) in tracking.iter().enumerate() {
            self.items[tracking.first_item.index()].owner = VariableId::new(variable);
        }
        let mut owner = VariableId(0);
        for item in &mut self.items[cell_count..] {
            owner = owner.max(item.owner);
            item.owner = owner;
        }
        refill(&mut self.progress, tracking.len(), Progress::NONE);
        for variable in self.scopes.outermost_variables() {
            self.progress[variable.index()].is_in_scope = true;
        }
        refill(&mut self.stale, tracking.len() + 1, VariableId(0));
        self.may_dangle.clear();
        self.floor_watchers.clear();
        let usual_ranges = program.sources.len() + program.sources.len() / 2;
        locations.ranges.reserve(usual_ranges);
        locations.places.reserve(usual_ranges);
        if self.triple.replace(function.triple) != Some(function.triple) {
            self.learn_registers(function);
        }
        let widths = program.variables.widths;
        let mut walk = Walk {
            solution,
            locations,
            items: &mut self.items,
            agenda: Agenda { progress: &mut self.progress, stale: &mut self.stale, stale_count: 0 },
            holders: Lists::new(&mut self.holders, cell_count, values.len()),
            watchers: Lists::new(
                &mut self.watchers,
                program.variables_end,
                cell_count + values.len() + 1,
            ),
            may_dangle: &mut self.may_dangle,
            floor_watchers: &mut self.floor_watchers,
            has_left: false,
            ops: &mut self.ops,
            low_registers: &self.low_registers,
            callee_saved: self.callee_saved,
            cell_count,
            root_count: function.target().root_count(),
            narrowest: classes.at(Width(widths.trailing_zeros() as u8)),
            widest: classes.at(Width(widths.ilog2() as u8)),
            frame: program.frames[0],
            frame_id: FrameId(0),
            lowest_home: [i32::MAX; 2],
            open_count: 0,
            in_entry_block: true,
        };
        walk.locations.anchors.push((Point::before(0), walk.frame.anchors));
        let mut state = State::default();
        for block in function.blocks() {
            walk.block(block, state, &self.outline, &mut self.scopes);
            state = solution.flow.blocks[block.index()].exit;
            walk.in_entry_block = false;
        }
    }

    fn learn_registers(&mut self, function: &Function) {
        let target = function.target();
        self.callee_saved = target.roots_of(function.triple.callee_saved().iter().copied());
        self.low_registers.clear();
        self.low_registers.extend((0..target.root_count() as u8).map(|root| {
            std::array::from_fn(|width| {
                narrowest_register(target, RootReg(root), Part::new(0, Width(width as u8)))
                    .unwrap_or_default()
            })
        }));
    }
}

struct Walk<'a> {
    solution: Solution<'a>,
    locations: &'a mut Locations,
    items: &'a mut [Contents],
    agenda: Agenda<'a>,
    /// Registers and slots, listed by their class at the narrowest width.
    holders: Lists<'a>,
    /// Operands, each listed under what it depends on: see [`Walk::watch_list`].
    watchers: Lists<'a>,
    /// The variables that are read through a pointer which may lead into the frame.
    may_dangle: &'a mut Vec<VariableId>,
    /// The variables that have been put in a slot, or have found no place while `has_left`.
    floor_watchers: &'a mut Vec<VariableId>,
    /// This block has left the frame, and slots that are dead still have their values.
    has_left: bool,
    ops: &'a mut Vec<Op>,
    /// By root and width, the register with those low bytes, or `$noreg`.
    low_registers: &'a [[PhysReg; Width::COUNT]],
    callee_saved: Roots,
    cell_count: usize,
    root_count: usize,
    /// Each value's class at the narrowest width in use, and at the widest.
    narrowest: &'a [Value],
    widest: &'a [Value],

    frame: FrameView,
    frame_id: FrameId,
    /// For each base, the lowest address that any variable has wanted.
    lowest_home: [i32; 2],
    open_count: usize,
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

impl Walk<'_> {
    #[inline(never)]
    fn block(&mut self, block: Block, previous: State, outline: &Outline, scopes: &mut Scopes) {
        let Solution { function, program, flow, .. } = self.solution;
        let (rows, block_flow) = (function.inst_range(block), &flow.blocks[block.index()]);
        let (start, end) = (Point::before(rows.start), Point::before(rows.end));
        flow.states.diff(previous, block_flow.entry, &mut |item, value| {
            if item.index() < program.variables_end {
                self.set(item, value, false);
            }
        });
        if self.has_left {
            self.set_left(false);
        }
        let frame = program.blocks[block.index()].frame;
        if frame != self.frame_id {
            self.set_frame(start, frame, false);
        }
        // Variables are placed where a debugger next looks, once all that comes before has happened.
        let mut next = outline.first_look(start);
        self.locations.first_stops.push(next);
        scopes.enter(function, outline.locations(block), |variable, is_in_scope| {
            let progress = &mut self.agenda.progress[variable.index()];
            progress.is_in_scope = is_in_scope;
            if is_in_scope {
                let first_item = program.variables.tracking[variable.index()].first_item;
                let has_value = self.items[first_item.index()].value != Value::UNKNOWN;
                let matters = has_value | progress.is_entry_constant;
                self.agenda.note(variable, matters);
            } else {
                self.open_count -= usize::from(progress.close(&mut self.locations.ranges, next));
            }
        });
        self.locations.restatements += self.open_count;

        for change in &flow.changes[block_flow.changes.range()] {
            if change.at > select_unpredictable(self.agenda.stale_count != 0, next, Point::NEVER) {
                self.place_stale(next);
            }
            next = next.max(outline.first_look(change.at));
            match change.what() {
                Changed::Item(item, value) => self.set(item, value, true),
                Changed::Frame(frame) => self.set_frame(change.at, frame, true),
                Changed::Leave => self.set_left(true),
            }
        }
        if (next < end) & (self.agenda.stale_count != 0) {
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

    #[inline(always)]
    fn watch(&mut self, operand: Item, watched: Watched) {
        self.watchers.insert(operand.index(), self.watch_list(watched));
    }

    #[inline(always)]
    fn wake(&mut self, watched: Watched, interrupts: bool) {
        let list = self.watch_list(watched);
        self.watchers.drain(list, |operand| {
            self.agenda.note(self.items[operand].owner, true).is_interrupted |= interrupts;
        });
    }

    /// `is_written` says that an instruction does this, as opposed to a block's entry.
    #[inline(always)]
    fn set(&mut self, item: Item, value: Value, is_written: bool) {
        let (value, contents) = (self.widest[value.index()], &mut self.items[item.index()]);
        let differs = std::mem::replace(&mut contents.value, value) != value;
        if item.index() >= self.cell_count {
            self.agenda.note(contents.owner, differs);
            return;
        }
        let interrupts = is_written & (item.index() < self.root_count);
        if interrupts | differs {
            self.wake(Watched::Cell(item), interrupts);
        }
        if differs {
            // Nothing looks for an unknown value, so its lists need no case of their own.
            let class = self.narrowest[value.index()];
            self.holders.insert(item.index(), class.index());
            self.wake(Watched::Missing(class), false);
        }
    }

    #[inline(never)]
    fn set_left(&mut self, has_left: bool) {
        self.has_left = has_left;
        self.floor_watchers.drain(..).for_each(|variable| _ = self.agenda.note(variable, true));
    }

    fn set_frame(&mut self, at: Point, id: FrameId, is_written: bool) {
        let frame = self.solution.program.frames[id.index()];
        let old = std::mem::replace(&mut self.frame, frame);
        self.frame_id = id;
        if is_written || old.anchors != frame.anchors {
            self.locations.anchors.push((at, frame.anchors));
        }
        let reach = |view: &FrameView, base: usize| {
            (view.anchors[base].is_some(), view.floors[base].max(self.lowest_home[base]))
        };
        if (0..2).any(|base| reach(&old, base) != reach(&frame, base)) {
            self.wake(Watched::Frame, false);
            self.may_dangle.drain(..).for_each(|variable| _ = self.agenda.note(variable, true));
        }
    }
}
