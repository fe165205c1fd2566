//! Walks the layout, chooses a place for each variable whose value is somewhere, and records the ranges.
//!
//! A variable is looked at only when its value, its place or its scope changes, so the cost follows the result's size.

mod choose;

use mirecs_engine::debug::Op;
use mirecs_engine::ir::{Block, Function, Inst, InstFlags};
use mirecs_engine::table::{Id, refill};
use mirecs_engine::target::{OpcodeFlags, PhysReg, RootReg, Triple};

use super::classes::Classes;
use super::flow::{Changed, Flow};
use super::lists::Lists;
use super::locations::{Locations, Point, VariableId};
use super::program::{FrameId, FrameView, Program, Roots};
use super::scopes::Scopes;
use super::state::{Item, State};
use super::values::{Value, Values, Width};
use super::variables::Part;
use choose::narrowest_register;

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
    /// The variables that are read through a pointer which may lead into the frame.
    may_dangle: Vec<VariableId>,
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
        self.scopes.reset(function, &locations.variables, &program.variables.tracking);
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
        self.may_dangle.clear();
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
                    || current[tracking.first_item.index()] != Value::UNKNOWN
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
            let Sweep { may_dangle, progress, stale, .. } = &mut *self.sweep;
            may_dangle.drain(..).for_each(|it| progress[it.index()].make_stale(it, stale));
        }
    }
}
