//! Follows values through the function in one pass, with phis where paths meet.

use mirecs_engine::ir::{Block, Function};
use mirecs_engine::table::{Id, Span, push_if, refill};
use mirecs_engine::target::RootReg;

use super::locations::{Point, VariableId};
use super::loop_writes::LoopWrites;
use super::program::{
    Action, Event, FrameId, Program, Reference, RootSet, Roots, Source, roots_in,
};
use super::slots::Extent;
use super::state::{Item, State, States};
use super::values::{Definition, Join, Value, Values};
use super::variables::Tracking;
use crate::cfg::Cfg;

/// Something that happens inside a block and may move a variable.
#[derive(Clone, Copy, Debug)]
pub(super) struct Change {
    pub at: Point,
    item: Item,
    value: Value,
}

pub(super) enum Changed {
    Item(Item, Value),
    Frame(FrameId),
}

impl Change {
    const FRAME: Item = Item(u32::MAX);

    #[inline]
    pub(super) fn what(self) -> Changed {
        if self.item == Self::FRAME {
            Changed::Frame(FrameId(self.value.0))
        } else {
            Changed::Item(self.item, self.value)
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BlockFlow {
    pub entry: State,
    pub exit: State,
    pub changes: Span,
    /// Rows of `Flow::early_exits`.
    early_exits: Span,
    /// At the exit.
    upper_half_zero: Roots,
}

/// What every item holds, everywhere.
#[derive(Debug, Default)]
pub(super) struct Flow {
    pub states: States,
    /// Indexed by block. Nothing is known in an unreachable one.
    pub blocks: Vec<BlockFlow>,
    pub changes: Vec<Change>,
    early_exits: Vec<State>,
    loop_writes: LoopWrites,
    /// The values of references that are used only in their own block.
    local_references: Vec<Value>,
    /// Each loop's header, with the row of its join.
    loops: Vec<(Block, usize)>,
    /// The positions at which those of them that are open end.
    open_loops: Vec<usize>,
    edges: Vec<State>,
    differing: Vec<Item>,
}

impl Flow {
    pub(super) fn run(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        program: &Program,
        values: &mut Values,
    ) {
        self.states.reset(program.item_count, cfg.block_count());
        refill(&mut self.blocks, cfg.block_count(), BlockFlow::default());
        refill(&mut self.local_references, program.references.len(), Value::UNKNOWN);
        self.changes.clear();
        self.changes.reserve(program.events.len());
        self.early_exits.clear();
        self.loops.clear();
        self.loop_writes.find(program, cfg, function.properties.exposes_returns_twice);
        let widest = 1 << program.variables.widths.ilog2();
        let mut walk = Walk {
            function,
            cfg,
            program,
            values,
            flow: self,
            widest,
            held: Value::UNKNOWN,
            upper_half_zero: 0,
            group: Default::default(),
        };
        for (position, &block) in cfg.order().iter().enumerate() {
            walk.block(block, position);
        }
        walk.close_loops();
    }

    /// Adds to `edges` the states in which control may go from `from` to `to`. Says whether it may leave early.
    #[inline]
    fn add_edge(&mut self, function: &Function, from: Block, to: Block) -> bool {
        let from = &self.blocks[from.index()];
        let leaves_early = !from.early_exits.is_empty() && to.index() < function.block_count() && {
            let to = function.attributes(to);
            to.is_landing_pad || to.is_inline_asm_target
        };
        if leaves_early {
            self.edges.extend_from_slice(&self.early_exits[from.early_exits.range()]);
        }
        if !(leaves_early && function.attributes(to).is_landing_pad) {
            self.edges.push(from.exit);
        }
        leaves_early
    }
}

struct Walk<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    program: &'a Program,
    values: &'a mut Values,
    flow: &'a mut Flow,
    /// No variable looks past this many bytes of a value.
    widest: u8,
    /// Registers whose upper half is zero, for when they get a name.
    upper_half_zero: Roots,
    held: Value,
    /// The open group's start, and its first change.
    group: (Point, usize),
}

/// Where paths meet.
impl Walk<'_> {
    #[inline(never)]
    fn block(&mut self, block: Block, position: usize) {
        self.enter(block, position);
        if let Some(positions) = self.cfg.loop_positions(block) {
            self.open_loop(block, positions.end);
        }
        let (entry, first_change, first_exit) = (
            self.flow.states.save(),
            self.flow.changes.len() as u32,
            self.flow.early_exits.len() as u32,
        );
        for &event in self.program.events_of(block) {
            self.apply(event, block);
        }
        self.flow.blocks[block.index()] = BlockFlow {
            entry,
            exit: self.flow.states.save(),
            changes: Span { start: first_change, end: self.flow.changes.len() as u32 },
            early_exits: Span { start: first_exit, end: self.flow.early_exits.len() as u32 },
            upper_half_zero: self.upper_half_zero,
        };
        while self.flow.open_loops.pop_if(|end| *end == position + 1).is_some() {
            self.values.loop_ends.push(self.values.len());
        }
    }

    /// Joins the forward edges into `block`.
    #[inline(never)]
    fn enter(&mut self, block: Block, position: usize) {
        if position == 0 {
            for &(root, value) in &self.program.arguments {
                self.flow.states.set(root.into(), value);
            }
            return;
        }
        self.flow.edges.clear();
        self.upper_half_zero = !0;
        for &from in self
            .cfg
            .predecessors(block)
            .iter()
            .filter(|&&from| self.cfg.position(from).is_some_and(|from| from < position))
        {
            if self.flow.add_edge(self.function, from, block) {
                self.upper_half_zero = 0;
            } else {
                self.upper_half_zero &= self.flow.blocks[from.index()].upper_half_zero;
            }
        }
        let (Flow { states, edges, .. }, values) = (&mut *self.flow, &mut *self.values);
        let first_phi = values.len();
        let mut state = edges[0];
        for edge in (1..edges.len()).filter(|&edge| edges[edge - 1] != edges[edge]) {
            state = states.join(state, edges[edge - 1], edges[edge], &mut |joined, next| {
                let phi = if joined.index() >= first_phi { joined } else { values.phi(joined) };
                values.receive(phi, edge, next);
                phi
            });
        }
        states.load(state);
        if values.len() > first_phi {
            values.joins.push(Join { phis: first_phi..values.len(), is_loop: false });
        }
    }

    /// Gives a phi to each known item that the loop writes, or that another of its entries brings a different value for.
    #[inline(never)]
    fn open_loop(&mut self, header: Block, end: usize) {
        let flow = &mut *self.flow;
        flow.differing.clear();
        flow.edges.clear();
        if flow.loop_writes.has_unlisted_entries(header) {
            // Every known item differs from a state that knows none.
            flow.edges.push(State::default());
        } else {
            for index in 0..flow.loop_writes.side_entries(header).len() {
                let (from, to) = flow.loop_writes.side_entries(header)[index];
                flow.add_edge(self.function, from, to);
            }
        }
        let state = flow.states.save();
        let mut previous = state;
        for &entering in &flow.edges {
            flow.states.diff_within(state, previous, entering, &mut |item, _, _| {
                flow.differing.push(item)
            });
            previous = entering;
        }
        let first_phi = self.values.len();
        for &item in flow.loop_writes.of(header).iter().chain(&flow.differing) {
            let entering = flow.states.get(item);
            if entering != Value::UNKNOWN && entering.index() < first_phi {
                flow.states.set(item, self.values.loop_phi(entering));
            }
        }
        self.upper_half_zero = 0;
        if self.values.len() > first_phi {
            flow.loops.push((header, self.values.joins.len()));
            flow.open_loops.push(end);
            self.values.joins.push(Join { phis: first_phi..self.values.len(), is_loop: true });
        }
    }

    /// Tells each loop's phis what the back edges bring.
    fn close_loops(&mut self) {
        let flow = &mut *self.flow;
        for index in 0..flow.loops.len() {
            let (header, join) = flow.loops[index];
            flow.edges.clear();
            for &from in self
                .cfg
                .predecessors(header)
                .iter()
                .filter(|&&from| self.cfg.position(from) >= self.cfg.position(header))
            {
                flow.add_edge(self.function, from, header);
            }
            let (entry, phis) =
                (flow.blocks[header.index()].entry, self.values.joins[join].phis.clone());
            let mut previous = entry;
            for (edge, &state) in flow.edges.iter().enumerate() {
                flow.states.diff_within(entry, previous, state, &mut |_, phi, value| {
                    debug_assert!(
                        phis.contains(&phi.index()),
                        "a loop changed an item that has no phi"
                    );
                    self.values.receive(phi, edge, value);
                });
                previous = state;
            }
        }
    }
}

/// What events do.
impl Walk<'_> {
    #[inline]
    fn apply(&mut self, Event { at, action }: Event, block: Block) {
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
