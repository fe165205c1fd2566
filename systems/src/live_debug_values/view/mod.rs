//! The MIR view of the ranges: `DBG_VALUE`s as llc's DWARF emitter wants them.
//!
//! That emitter ends every location at the end of its block and reaches the frame through a register.
//! So the view restates each open range in every block, and each one in the frame when its anchor moves.

mod spelling;

use mirecs_engine::ir::{Function, InstFlags, InstRow, Rewrite};
use mirecs_engine::table::{Id, ids_in, refill};
use mirecs_engine::target::Opcode;

use super::locations::{Anchors, Locations, Place, Point, Range};
use super::sweep::next_real;
use spelling::Speller;

/// The ranges that cover the current instruction, in no order.
#[derive(Debug, Default)]
struct Open {
    ranges: Vec<u32>,
    /// What states each of them.
    rows: Vec<InstRow>,
    /// For each range, its index in those two.
    positions: Vec<u32>,
}

impl Open {
    const ABSENT: u32 = u32::MAX;

    #[inline]
    fn insert(&mut self, range: usize, row: InstRow) {
        self.positions[range] = self.ranges.len() as u32;
        self.ranges.push(range as u32);
        self.rows.push(row);
    }

    #[inline]
    fn remove(&mut self, range: usize) {
        let position = self.positions[range];
        if let Some(&last) = self.ranges.last().filter(|_| position != Self::ABSENT) {
            self.positions[last as usize] = position;
            self.ranges.swap_remove(position as usize);
            self.rows.swap_remove(position as usize);
        }
    }
}

/// Scratch memory for writing [`Locations`] into functions.
#[derive(Debug, Default)]
pub struct DebugValueInserter {
    rewrite: Rewrite,
    speller: Speller,
    open: Open,
}

/// How far the view has got in each list of the locations.
#[derive(Default)]
struct Cursor {
    range: usize,
    ended: usize,
    blank: usize,
    anchors: usize,
}

impl Cursor {
    /// The row of the next instruction before which something happens.
    fn next_row(&self, locations: &Locations) -> usize {
        let row = |point: Option<Point>| point.map_or(usize::MAX, |point| point.inst().index());
        let range = row(locations.ranges.get(self.range).map(|range| range.from));
        let blank = row(locations.blanks.get(self.blank).map(|blank| blank.at));
        range.min(blank).min(row(locations.anchors.get(self.anchors).map(|&(at, _)| at)))
    }
}

impl DebugValueInserter {
    /// Replaces a function's `DBG_VALUE`s with those that state `locations`, which must have been found for it as it is.
    /// `DBG_INSTR_REF`s and `DBG_PHI`s stay: llc ignores them from here on.
    pub fn insert(&mut self, function: &mut Function, locations: &Locations) {
        if locations.variables.is_empty() {
            return;
        }
        self.speller.reset(locations);
        self.open.ranges.clear();
        self.open.rows.clear();
        refill(&mut self.open.positions, locations.ranges.len(), Open::ABSENT);
        self.rewrite
            .reserve(function.inst_count() + locations.ranges.len() + locations.restatements);
        let mut cursor = Cursor::default();
        for block in function.blocks() {
            let rows = function.inst_range(block);
            self.rewrite.begin(block);
            let first = next_real(function, rows.start, rows.end);
            let (mut kept, mut row) = (rows.start, first);
            while row < rows.end {
                self.keep(function, kept..row);
                self.state(function, locations, &mut cursor, Point::inside(row), row == first);
                kept = row;
                row = next_real(function, cursor.next_row(locations).min(rows.end), rows.end);
            }
            self.keep(function, kept..rows.end);
        }
        function.apply(&mut self.rewrite);
        if locations.covers_frame_variables {
            function.frame.variables.clear();
        }
    }

    /// Keeps all but the `DBG_VALUE`s.
    #[inline]
    fn keep(&mut self, function: &Function, rows: std::ops::Range<usize>) {
        for inst in ids_in(rows) {
            let is_bundled = || function.flags(inst).intersects(InstFlags::BUNDLED_WITH_PREVIOUS);
            if !matches!(function.opcode(inst), Opcode::DBG_VALUE | Opcode::DBG_VALUE_LIST)
                || is_bundled()
            {
                self.rewrite.place(function.row(inst));
            }
        }
    }

    /// Says what has changed up to `now`, a point inside the instruction that comes next.
    #[inline]
    fn state(
        &mut self,
        function: &mut Function,
        locations: &Locations,
        cursor: &mut Cursor,
        now: Point,
        starts_block: bool,
    ) {
        // Blanks come first: one for a fragment would end a range of an overlapping one that starts here.
        for blank in locations.blanks[cursor.blank..].iter().take_while(|blank| blank.at <= now) {
            cursor.blank += 1;
            if !starts_block || blank.outlasts_block {
                self.rewrite.place(self.speller.blank(function, locations, blank.variable));
            }
        }
        let old = &locations.anchors[cursor.anchors.saturating_sub(1)].1;
        let moved =
            locations.anchors[cursor.anchors..].iter().take_while(|&&(at, _)| at <= now).count();
        cursor.anchors += moved;
        let anchors = &locations.anchors[cursor.anchors - 1].1;
        if starts_block || moved != 0 {
            let has_ended = |&&range: &&u32| locations.ranges[range as usize].to <= now;
            for &range in locations.ended[cursor.ended..].iter().take_while(has_ended) {
                cursor.ended += 1;
                self.open.remove(range as usize);
            }
        }
        if moved != 0 {
            for (&range, row) in self.open.ranges.iter().zip(&mut self.open.rows) {
                let range = &locations.ranges[range as usize];
                if range.is_in_frame {
                    if old != anchors {
                        *row = self.speller.location(function, locations, range, anchors);
                    }
                    if !starts_block
                        && (old != anchors || !is_steady(function, locations, range, anchors))
                    {
                        self.rewrite.place(*row);
                    }
                }
            }
        }
        if starts_block {
            self.rewrite.place_all(&self.open.rows);
        }
        for range in locations.ranges[cursor.range..].iter().take_while(|range| range.from <= now) {
            if range.to > now {
                let row = self.speller.location(function, locations, range, anchors);
                self.open.insert(cursor.range, row);
                self.rewrite.place(row);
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
