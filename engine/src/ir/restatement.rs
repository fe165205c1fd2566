//! Replacing every `DBG_VALUE` of a function.
//!
//! Old and new rows alternate at random, so a [`Rewrite`]'s loops would mostly end where the processor does not
//! expect. This counts where each row goes and then puts it there, with no branch on any.

use std::mem;
use std::ops::Range;

use super::{Function, Inst, InstFlags, InstRow, OperandId, Rewrite};
use crate::debug::DebugLoc;
use crate::table::{Id, Span, ids_in, refill};
use crate::target::Opcode;

/// About how many rows are written at a time: few enough to stay in the cache.
const BATCH: usize = 512;

/// An [`InstRow`] with no flags, source line, number or annotations, in half the space.
#[derive(Clone, Copy, Debug)]
pub struct DebugRow {
    first_operand: OperandId,
    location: DebugLoc,
    opcode: Opcode,
    operand_count: u16,
}

impl From<InstRow> for DebugRow {
    #[inline(always)]
    fn from(InstRow(row): InstRow) -> Self {
        let (opcode, operand_count) = (row.opcode, row.operand_count);
        Self { first_operand: row.first_operand, location: row.location, opcode, operand_count }
    }
}

/// A function's next layout: its own without the `DBG_VALUE`s outside bundles, and with new ones.
///
/// Those before one instruction stand in the order that they were given, but runs come before single ones.
/// One for an instruction on the wrong side of a call of [`Self::reach`] may cause a panic.
#[derive(Debug, Default)]
pub struct Restatement {
    rewrite: Rewrite,
    /// The old rows before this have been written.
    written: usize,
    /// The new rows that have not, each with the one that it stands before.
    singles: Vec<(Inst, DebugRow)>,
    runs: Vec<(Inst, Span)>,
    run_rows: Vec<DebugRow>,
    /// Where the next new row before each old one goes.
    next_before: Vec<u32>,
    /// The old rows that stay, and where they go.
    kept: Vec<(u32, u32)>,
}

impl Restatement {
    /// The most old rows that should pass between calls of [`Self::reach`].
    pub const STRIDE: usize = BATCH;

    /// Makes room for `count` rows in all.
    pub fn reserve(&mut self, count: usize) {
        self.rewrite.reserve(count);
    }

    /// Puts `row` before an instruction.
    #[inline(always)]
    pub fn add(&mut self, before: Inst, row: DebugRow) {
        self.singles.push((before, row));
    }

    /// Puts `rows` before an instruction.
    #[inline]
    pub fn add_run(&mut self, before: Inst, rows: &[DebugRow]) {
        let start = self.run_rows.len() as u32;
        self.run_rows.extend_from_slice(rows);
        self.runs.push((before, Span { start, end: self.run_rows.len() as u32 }));
    }

    /// Says that all additions for the instructions above `row` have been given, and none for the rest.
    #[inline]
    pub fn reach(&mut self, function: &Function, row: usize) {
        if row - self.written + self.singles.len() + self.run_rows.len() >= BATCH {
            self.write(function, row);
        }
    }

    /// Makes it the function's layout, and is ready for another function.
    pub fn apply_to(&mut self, function: &mut Function) {
        self.write(function, function.inst_count());
        self.written = 0;
        function.apply(&mut self.rewrite);
    }

    fn write(&mut self, function: &Function, end: usize) {
        let rows = mem::replace(&mut self.written, end)..end;
        let base = self.rewrite.insts.opcode.len();
        let count = self.count(function, rows.clone());
        let starts = ids_in(self.rewrite.blocks.len()..function.block_count())
            .map(|block| (block, function.inst_range(block).start))
            .take_while(|&(_, start)| start <= end);
        self.rewrite.blocks.extend(
            starts
                .map(|(block, start)| (block, base as u32 + self.next_before[start - rows.start])),
        );

        // Slices of one length need one check of each index between them.
        fn grown<T: Clone + Default>(column: &mut Vec<T>, base: usize, count: usize) -> &mut [T] {
            column.resize(base + count, T::default());
            &mut column[base..][..count]
        }
        let (old, new) = (function.insts.slice(rows.clone()), &mut self.rewrite.insts);
        let (opcodes, counts) =
            (grown(&mut new.opcode, base, count), grown(&mut new.operand_count, base, count));
        let (operands, locations) =
            (grown(&mut new.first_operand, base, count), grown(&mut new.location, base, count));
        let mut put = |at: usize, row: DebugRow| {
            (opcodes[at], counts[at]) = (row.opcode, row.operand_count);
            (operands[at], locations[at]) = (row.first_operand, row.location);
        };
        let next_before = &mut self.next_before[..];
        for (before, span) in self.runs.drain(..) {
            let next = &mut next_before[before.index() - rows.start];
            (*next as usize..)
                .zip(&self.run_rows[span.range()])
                .for_each(|(at, &row)| put(at, row));
            *next += span.end - span.start;
        }
        self.run_rows.clear();
        for &(before, row) in &self.singles {
            let next = &mut next_before[before.index() - rows.start];
            put(*next as usize, row);
            *next += 1;
        }
        self.singles.clear();
        let len = rows.len();
        let (old_opcodes, old_counts) = (&old.opcode[..len], &old.operand_count[..len]);
        let (old_operands, old_locations) = (&old.first_operand[..len], &old.location[..len]);
        for (from, to) in self.kept.iter().map(|&(from, to)| (from as usize, to as usize)) {
            let (opcode, operand_count) = (old_opcodes[from], old_counts[from]);
            put(
                to,
                DebugRow {
                    first_operand: old_operands[from],
                    location: old_locations[from],
                    opcode,
                    operand_count,
                },
            );
        }
        let (flags, lines) =
            (grown(&mut new.flags, base, count), grown(&mut new.source_line, base, count));
        let extras = grown(&mut new.extra, base, count);
        let (old_flags, old_lines, old_extras) =
            (&old.flags[..len], &old.source_line[..len], &old.extra[..len]);
        for (from, to) in self.kept.iter().map(|&(from, to)| (from as usize, to as usize)) {
            (flags[to], lines[to], extras[to]) =
                (old_flags[from], old_lines[from], old_extras[from]);
        }
    }

    /// Fills `next_before` and `kept`, both counted from the batch's start, and returns how many rows there will be.
    fn count(&mut self, function: &Function, rows: Range<usize>) -> usize {
        refill(&mut self.next_before, rows.len() + 1, 0);
        refill(&mut self.kept, rows.len(), (0, 0));
        let (next_before, kept) = (&mut self.next_before[..], &mut self.kept[..]);
        for (before, span) in &self.runs {
            next_before[before.index() - rows.start] += span.end - span.start;
        }
        for (before, _) in &self.singles {
            next_before[before.index() - rows.start] += 1;
        }
        let old = function.insts.slice(rows.clone());
        let (mut position, mut kept_count) = (0, 0);
        for (from, ((&opcode, flags), next)) in
            old.opcode.iter().zip(old.flags).zip(&mut *next_before).enumerate()
        {
            position += mem::replace(next, position);
            kept[kept_count] = (from as u32, position);
            let stays = !matches!(opcode, Opcode::DBG_VALUE | Opcode::DBG_VALUE_LIST)
                | flags.contains(InstFlags::BUNDLED_WITH_PREVIOUS);
            (position, kept_count) = (position + u32::from(stays), kept_count + usize::from(stays));
        }
        next_before[rows.len()] = position;
        self.kept.truncate(kept_count);
        position as usize
    }
}
