//! Reads each instruction once, and leaves a [`Program`] in which no opcode, operand or stack pointer remains.

mod assignment;
mod block;
mod definition;
mod early;
mod epilogue;
mod expression;
mod frame;
mod home;
mod instruction;
mod layout;
mod references;

use std::mem;

use mirecs_engine::debug::{DebugLoc, Node, Op};
use mirecs_engine::ir::{Block, Function, Inst, InstFlags};
use mirecs_engine::table::{Id, refill};
use mirecs_engine::target::{RootReg, Target};
use rustc_hash::FxHashSet;

use super::graph::rows_of;
use super::locations::{FrameAddress, FrameBase, Locations, Point};
use super::program::{
    Action, Event, FrameId, FrameView, Program, Reference, ReferenceInfo, Roots, bit, roots_in,
};
use super::slots::Extent;
use super::state::Item;
use super::values::{Definition, Value, Values};
use crate::cfg::Cfg;
use crate::second_return::SecondReturns;
use block::Throws;
use early::RecentReads;
use expression::Readings;
use frame::{FrameTracker, Pointers};
use layout::Layout;
use references::References;

/// Decoding assumes that each loop leaves the frame's pointers as it found them, and starts again where one does not.
/// After this many attempts it assumes that of no loop.
const ATTEMPTS: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Scratch {
    references: References,
    readings: Readings,
    layout: Layout,
    /// The frame's pointers at each block's entry and exit, and the view at its exit.
    block_frames: Vec<(Pointers, Pointers, FrameId)>,
    /// For each loop's header, a bit for each pointer that the loop changes.
    unstable: Vec<u8>,
    homed: FxHashSet<(Node, DebugLoc)>,
    shape_values: Vec<Value>,
    /// Of slots, and of the registers of `Decoder::constants`.
    recent_reads: RecentReads,
    ops: Vec<Op>,
    /// The addresses that the current instruction puts in registers, and whether each sets up the frame.
    new_addresses: Vec<(RootReg, FrameAddress, bool)>,
}

impl Scratch {
    pub(super) fn decode(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        program: &mut Program,
        values: &mut Values,
        locations: &mut Locations,
    ) {
        refill(&mut self.unstable, cfg.block_count(), 0);
        let (callers, mut callees_pop) = (function.callers_roots(), false);
        for attempt in 1.. {
            program.reset(cfg.block_count(), function.target().root_count());
            program.reserve(function.inst_count());
            values.reset();
            locations.clear();
            self.references.resolve(function);
            self.readings.reset(&function.expressions);
            self.layout.reset(function, callers);
            self.shape_values.clear();
            self.recent_reads.reset();
            refill(&mut self.block_frames, cfg.block_count(), Default::default());
            program.references.resize(self.references.targets.len(), ReferenceInfo::default());
            let mut decoder = Decoder {
                function,
                target: function.target(),
                cfg,
                program: mem::take(program),
                values: mem::take(values),
                locations: mem::take(locations),
                scratch: mem::take(self),
                frame: FrameTracker::new(function),
                view: FrameId::default(),
                unwritten: !0,
                callers,
                arguments: 0,
                constants: 0,
                block_depth: 0,
                notable: !0,
                has_landing_pads: function
                    .blocks()
                    .any(|block| function.attributes(block).is_landing_pad),
                throws: Throws::Never,
                last_private_store: None,
                has_realigned: false,
                lost_the_frame: false,
                prologue_end: None,
                callees_pop,
                lowers_stack_in_body: false,
                returns_too_low: false,
                second_returns: SecondReturns::of(function),
            };
            cfg.order()
                .iter()
                .enumerate()
                .for_each(|(position, &block)| decoder.block(block, position));
            // MIR does not say that a callee pops its arguments, as under `tailcc`. The stack then seems not to balance.
            let is_unbalanced =
                !callees_pop && decoder.lowers_stack_in_body && decoder.returns_too_low;
            callees_pop |= is_unbalanced;
            let is_done = !is_unbalanced && decoder.loops_keep_the_frame(attempt >= ATTEMPTS);
            if is_done {
                decoder.finish();
            }
            Decoder {
                program: *program,
                values: *values,
                locations: *locations,
                scratch: *self,
                ..
            } = decoder;
            if is_done {
                return;
            }
        }
    }
}

struct Decoder<'a> {
    function: &'a Function,
    target: &'static Target,
    cfg: &'a Cfg,
    // These are lent by moving, since a pointer to each would be read again after every write.
    program: Program,
    values: Values,
    locations: Locations,
    scratch: Scratch,
    frame: FrameTracker,
    view: FrameId,
    /// Registers that still hold what they did on entry, as far as the entry block goes.
    unwritten: Roots,
    /// Registers that the function saves, and receives nothing in.
    callers: Roots,
    /// Registers that debug instructions show to be arguments.
    arguments: Roots,
    /// Registers that this block has set to a constant.
    constants: Roots,
    block_depth: u32,
    /// Includes `unwritten`, `constants`, the stack pointer and each register with a frame address. Writing any other is simple.
    notable: Roots,
    has_landing_pads: bool,
    throws: Throws,
    /// The lowest private address that the current instruction stored to.
    last_private_store: Option<FrameAddress>,
    has_realigned: bool,
    /// Somewhere the function's objects are out of reach although they are alive.
    lost_the_frame: bool,
    prologue_end: Option<usize>,
    /// The stack pointer is unknown after any call.
    callees_pop: bool,
    lowers_stack_in_body: bool,
    returns_too_low: bool,
    second_returns: SecondReturns,
}

impl Decoder<'_> {
    #[inline(always)]
    fn emit(&mut self, at: Point, action: Action) {
        self.program.events.push(Event { at, action });
    }

    #[inline(always)]
    fn note_roots(&mut self) {
        self.notable = self.unwritten | self.constants | self.frame.followed();
    }

    /// Joins what the forward edges into `block` say of the frame.
    fn enter(&mut self, block: Block, position: usize) {
        let earlier = self
            .cfg
            .predecessors(block)
            .iter()
            .filter(|&&from| self.cfg.position(from).is_some_and(|from| from < position));
        let mut pointers = self.frame.pointers;
        let mut disagree = false;
        for (index, from) in earlier.enumerate() {
            let (_, exit, view) = self.scratch.block_frames[from.index()];
            if index == 0 {
                (pointers, self.view) = (exit, view);
            } else if view != self.view {
                pointers.forget(pointers.disagreements(&exit));
                pointers.in_prologue |= exit.in_prologue;
                disagree = true;
            }
        }
        let unstable = self.scratch.unstable[block.index()];
        pointers.forget(unstable);
        self.frame.enter(pointers);
        self.block_depth = self.cfg.loop_depth(block);
        if position == 0 || unstable != 0 || disagree {
            let view = self.frame.view(&pointers, false);
            // A slot is known here only if it is on the first edge.
            match self.program.frames.get(self.view.index()) {
                Some(&first) if first == view => return,
                Some(&first) => {
                    self.release(Point::before(rows_of(self.function, block).start), &first, &view)
                }
                None => {}
            }
            self.add_view(view);
        }
    }

    fn add_view(&mut self, view: FrameView) {
        let base = if self.has_realigned && self.frame.pointers.stack().is_none() {
            FrameBase::Realigned
        } else {
            FrameBase::Cfa
        };
        self.lost_the_frame |=
            view.anchors[base as usize].is_none() && !self.frame.pointers.in_prologue;
        self.view = FrameId::new(self.program.frames.len());
        self.program.frames.push(view);
    }

    /// Announces that the frame's pointers have been written.
    fn show_frame(&mut self, at: Point, in_call: bool) {
        let (old, new) = (
            self.program.frames[self.view.index()],
            self.frame.view(&self.frame.pointers, in_call),
        );
        self.release(at, &old, &new);
        self.add_view(new);
        self.emit(at, Action::Frame(self.view));
    }

    fn release(&mut self, at: Point, old: &FrameView, new: &FrameView) {
        for base in FrameBase::ALL {
            let (start, end) = (old.floors[base as usize], new.floors[base as usize]);
            if start < end {
                self.emit(at, Action::Release(Extent { base, start, end }));
            }
        }
    }

    /// A prologue that probes the stack moves the stack pointer by a loop or a register. It ends where the layout says.
    #[inline(always)]
    fn recover_after_probes(&mut self, inst: Inst, is_grouped: bool) {
        if self.frame.pointers.stack().is_none() && self.frame.pointers.in_prologue && !is_grouped {
            self.end_probes(inst.index());
        }
    }

    #[cold]
    fn end_probes(&mut self, row: usize) {
        let (function, layout) = (self.function, &self.scratch.layout);
        let last_setup = || {
            function
                .all_insts()
                .rposition(|inst| function.flags(inst).contains(InstFlags::FRAME_SETUP))
                .unwrap_or(0)
        };
        let is_plain =
            !(layout.is_over_aligned || layout.has_scalable_objects || self.has_realigned);
        if is_plain
            && self.block_depth == 0
            && row > *self.prologue_end.get_or_insert_with(last_setup)
            && let Some(bottom) = FrameAddress::default().plus(layout.stack_bottom)
        {
            self.frame.set(self.frame.stack_root(), bottom, true);
            self.frame.pointers.in_prologue = false;
            self.show_frame(Point::before(row), false);
        }
    }

    /// Checks each back edge against what its header assumed, and notes what the next attempt may not assume.
    fn loops_keep_the_frame(&mut self, give_up: bool) -> bool {
        let (cfg, scratch) = (self.cfg, &mut self.scratch);
        let headers = cfg.order().iter().filter(|&&block| cfg.loop_positions(block).is_some());
        let mut changed = 0;
        for &header in headers.clone() {
            for latch in cfg
                .predecessors(header)
                .iter()
                .filter(|&&from| cfg.position(from) >= cfg.position(header))
            {
                let pointers = scratch.block_frames[header.index()]
                    .0
                    .disagreements(&scratch.block_frames[latch.index()].1);
                scratch.unstable[header.index()] |= pointers;
                changed |= pointers;
            }
        }
        if give_up {
            headers.for_each(|header| scratch.unstable[header.index()] |= changed);
        }
        changed == 0
    }

    fn finish(&mut self) {
        self.program.lowest_local = self.scratch.layout.lowest_local(self.function);
        self.locations.covers_frame_variables = self.assign_homes();
        let (function, program) = (self.function, &mut self.program);
        let target = function.target();
        let listed = function.live_ins.iter().map(|live_in| live_in.reg);
        let live = target.roots_of(
            listed.chain(function.block_live_ins(Block(0)).iter().map(|live_in| live_in.reg)),
        );
        let preserved = target.roots_of(function.triple.callee_saved().iter().copied())
            | bit(self.frame.stack_root());
        for root in roots_in((live | self.arguments) & !preserved) {
            program.arguments.push((root, self.values.fixed(Definition::Entry(root))));
        }
        self.locations.fragments.extend_from_slice(program.variables.fragments.values());
        program.slots.index();
        program.variables_end =
            program.variables.lay_out(&self.locations.variables, program.slots.end());
        for (row, target) in self.scratch.references.targets.iter().enumerate() {
            if target.is_shared {
                let item = program.variables_end + program.shared_references.len();
                program.references[row].item = Some(Item::new(item));
                program.shared_references.push(Reference::new(row));
            }
        }
        program.item_count = program.variables_end + program.shared_references.len();
    }
}
