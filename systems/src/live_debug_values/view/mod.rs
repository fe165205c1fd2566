//! The MIR view of the ranges: `DBG_VALUE`s as llc's DWARF emitter wants them.
//!
//! That emitter ends every location at the end of its block and reaches the frame through a register.
//! So the view restates each open range in every block, and each one in the frame when its anchor moves.

mod spelling;

use std::hint::select_unpredictable;

use mirecs_engine::ir::{DebugRow, Function, Inst, Restatement};
use mirecs_engine::table::{Id, push_if};

use super::locations::{Anchors, Locations, Place, Point, Range};
use super::outline::next_stop;
use crate::spares::release_if_huge;
use spelling::Speller;

/// The ranges that have been stated and may not have ended.
#[derive(Debug, Default)]
struct Stated {
    rows: Vec<DebugRow>,
    /// The end of each, and its row of the ranges.
    ranges: Vec<(Point, u32)>,
    /// None ends before this.
    first_end: Point,
}

impl Stated {
    /// As `retain`, with no branch on each range.
    #[inline]
    fn drop_ended(&mut self, now: Point) {
        if self.first_end > now {
            return;
        }
        let (rows, mut kept, mut first_end) = (&mut self.rows[..], 0, Point::NEVER);
        let ranges = &mut self.ranges[..rows.len()];
        for index in 0..rows.len() {
            let (to, _) = ranges[index];
            (rows[kept], ranges[kept]) = (rows[index], ranges[index]);
            kept += usize::from(to > now);
            first_end = first_end.min(select_unpredictable(to > now, to, Point::NEVER));
        }
        self.rows.truncate(kept);
        self.ranges.truncate(kept);
        self.first_end = first_end;
    }
}

/// Scratch memory for writing [`Locations`] into functions.
#[derive(Debug, Default)]
pub struct DebugValueInserter {
    output: Restatement,
    speller: Speller,
    stated: Stated,
}

/// How far the view has got in each list of the locations.
#[derive(Default)]
struct Cursor {
    range: usize,
    blank: usize,
    anchors: usize,
}

impl DebugValueInserter {
    /// Replaces a function's `DBG_VALUE`s with those that state `locations`, which must have been found for it as it is.
    /// `DBG_INSTR_REF`s and `DBG_PHI`s stay: llc ignores them from here on.
    pub fn insert(&mut self, function: &mut Function, locations: &Locations) {
        if locations.variables.is_empty() {
            return;
        }
        self.speller.reset(function, locations);
        self.stated.drop_ended(Point::NEVER);
        self.output
            .reserve(function.inst_count() + locations.ranges.len() + locations.restatements);
        let mut cursor = Cursor::default();
        for (block, first) in function.blocks().zip(&locations.first_stops) {
            let (rows, first) = (function.inst_range(block), first.inst().index());
            let mut row = first;
            while row < rows.end {
                let moves = locations.anchors[cursor.anchors..].iter();
                let passed = moves.take_while(|&&(at, _)| at <= Point::inside(row)).count();
                let next_move = locations.anchors.get(cursor.anchors + passed);
                let end = next_move.map_or(usize::MAX, |(at, _)| at.inst().index());
                let end = end.min(row + Restatement::STRIDE);
                let end =
                    if end < rows.end { next_stop(function, end..rows.end) } else { rows.end };
                self.state(function, locations, &mut cursor, row..end, passed, row == first);
                self.output.reach(function, end);
                row = end;
            }
        }
        self.output.apply_to(function);
        release_if_huge(function, self);
        if locations.covers_frame_variables {
            function.frame.variables.clear();
        }
    }

    /// Says what changes in `rows`, part of one block. The anchors make `moves` before the first, and none after.
    #[inline]
    fn state(
        &mut self,
        function: &mut Function,
        locations: &Locations,
        cursor: &mut Cursor,
        rows: std::ops::Range<usize>,
        moves: usize,
        starts_block: bool,
    ) {
        let Self { speller, stated, output } = self;
        let (first, now, end) =
            (Inst::new(rows.start), Point::inside(rows.start), Point::before(rows.end));
        // Blanks come first: one for a fragment would end a range of an overlapping one that starts with it.
        for blank in locations.blanks[cursor.blank..].iter().take_while(|blank| blank.at < end) {
            cursor.blank += 1;
            if !starts_block | (blank.at > now) {
                output.add(blank.at.inst(), speller.blank(function, locations, blank.variable));
            } else if blank.outlasts_block {
                output.add_run(first, &[speller.blank(function, locations, blank.variable)]);
            }
        }
        let old = &locations.anchors[cursor.anchors.saturating_sub(1)].1;
        cursor.anchors += moves;
        let anchors = &locations.anchors[cursor.anchors - 1].1;
        if starts_block || moves != 0 {
            stated.drop_ended(now);
        }
        if moves != 0 {
            for (row, &(_, range)) in stated.rows.iter_mut().zip(&stated.ranges) {
                let range = &locations.ranges[range as usize];
                if range.is_in_frame {
                    if old != anchors {
                        *row = speller.location(function, locations, range, anchors);
                    }
                    if !starts_block
                        && (old != anchors || !is_steady(function, locations, range, anchors))
                    {
                        output.add(first, *row);
                    }
                }
            }
        }
        if starts_block {
            output.add_run(first, &stated.rows);
        }
        for range in locations.ranges[cursor.range..].iter().take_while(|range| range.from < end) {
            let inst = range.from.inst();
            if range.to > Point::inside(inst.index()) {
                let row = speller.location(function, locations, range, anchors);
                output.add(inst, row);
                let goes_on = range.to > Point::inside(rows.end);
                push_if(&mut stated.rows, row, goes_on);
                push_if(&mut stated.ranges, (range.to, cursor.range as u32), goes_on);
                stated.first_end =
                    stated.first_end.min(select_unpredictable(goes_on, range.to, Point::NEVER));
            }
            cursor.range += 1;
        }
    }
}

/// Whether a range avoids the stack pointer. A write to that ends a location in llc even if it changes nothing.
fn is_steady(function: &Function, locations: &Locations, range: &Range, anchors: &Anchors) -> bool {
    locations.location(range).places.iter().all(|place| match place {
        Place::Slot { address, .. } | Place::Address(address) => anchors[address.base as usize]
            .is_some_and(|anchor| anchor.reg != function.target().stack_pointer()),
        _ => true,
    })
}
