//! Where a debugger can stop, and which source locations each block's code has.
//!
//! Debug instructions and code alternate at random, so one pass with no branches tells them apart for all later steps.

use std::hint::select_unpredictable;
use std::ops::Range;

use mirecs_engine::debug::DebugLoc;
use mirecs_engine::ir::{Block, Function, Inst, InstFlags};
use mirecs_engine::table::{Id, Span, refill};
use mirecs_engine::target::{Opcode, OpcodeFlags, Target};

use super::locations::Point;

#[inline]
fn is_code(target: &Target, opcode: Opcode) -> bool {
    !target.flags(opcode).contains(OpcodeFlags::META)
}

/// Whether a `DBG_VALUE` placed before an instruction covers it.
#[inline]
fn is_stop(is_code: bool, flags: InstFlags) -> bool {
    is_code | flags.contains(InstFlags::BUNDLED_WITH_NEXT)
}

/// The first of `rows` that [`is_stop`], or their end.
#[inline]
pub(super) fn next_stop(function: &Function, mut rows: Range<usize>) -> usize {
    let (target, end) = (function.target(), rows.end);
    let stops = |inst| is_stop(is_code(target, function.opcode(inst)), function.flags(inst));
    rows.find(|&row| stops(Inst::new(row))).unwrap_or(end)
}

#[derive(Debug, Default)]
pub(super) struct Outline {
    /// For each row and the end, the first stop of the function from there on.
    next_stop: Vec<Point>,
    /// The source locations of each block's code, with no two equal neighbours.
    locations: Vec<DebugLoc>,
    blocks: Vec<Span>,
}

impl Outline {
    #[inline(never)]
    pub(super) fn draw(&mut self, function: &Function) {
        let (count, mut found) = (function.inst_count(), 0);
        let mut stop = Point::before(count);
        refill(&mut self.next_stop, count + 1, stop);
        refill(&mut self.locations, count + 1, DebugLoc::NONE);
        refill(&mut self.blocks, function.block_count(), Span::default());
        let (target, columns) = (function.target(), function.columns());
        let locations = &mut self.locations[..];
        for block in function.blocks().rev() {
            let (rows, start, mut last) =
                (function.inst_range(block), found as u32, DebugLoc::NONE);
            let (opcodes, flags) =
                (&columns.opcodes[rows.clone()], &columns.inst_flags[rows.clone()]);
            let (debug_locs, next_stop) =
                (&columns.locations[rows.clone()], &mut self.next_stop[rows.clone()]);
            for index in (0..opcodes.len()).rev() {
                let (is_code, location) = (is_code(target, opcodes[index]), debug_locs[index]);
                let here = Point::before(rows.start + index);
                stop = select_unpredictable(is_stop(is_code, flags[index]), here, stop);
                next_stop[index] = stop;
                let is_new = is_code & (location != DebugLoc::NONE) & (location != last);
                locations[found] = location;
                found += usize::from(is_new);
                last = select_unpredictable(is_new, location, last);
            }
            self.blocks[block.index()] = Span { start, end: found as u32 };
        }
    }

    /// The first point from `at` on at which a debugger may look.
    #[inline]
    pub(super) fn first_look(&self, at: Point) -> Point {
        at.max(self.next_stop[at.inst().index()])
    }

    #[inline]
    pub(super) fn locations(&self, block: Block) -> &[DebugLoc] {
        &self.locations[self.blocks[block.index()].range()]
    }
}
