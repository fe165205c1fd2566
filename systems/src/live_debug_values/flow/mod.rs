//! Follows values through the function in one pass, with phis where paths meet.

mod events;

use mirecs_engine::ir::{Block, Function};
use mirecs_engine::table::{Id, Span, refill};

use super::locations::Point;
use super::loop_writes::LoopWrites;
use super::program::{FrameId, Program, Roots};
use super::state::{Item, State, States};
use super::values::{Join, Value, Values};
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
    /// See [`super::program::Action::Leave`].
    Leave,
}

impl Change {
    const FRAME: Item = Item(u32::MAX);
    const LEAVE: Item = Item(u32::MAX - 1);

    #[inline]
    pub(super) fn what(self) -> Changed {
        if self.item < Self::LEAVE {
            Changed::Item(self.item, self.value)
        } else if self.item == Self::FRAME {
            Changed::Frame(FrameId(self.value.0))
        } else {
            Changed::Leave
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
        values.group_runs();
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
        // Inner loops were listed first, so going backwards reads a deep nest's lists in one stream.
        for &item in flow.loop_writes.of(header).iter().rev().chain(&flow.differing) {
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
