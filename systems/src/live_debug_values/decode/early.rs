//! Debug instructions that llc's scheduler may have left before the value that they mean.
//!
//! It can leave one inside the sequence that builds a constant, or ahead of the store that spills its value.
//! What the instruction reads there was never the variable's. Only a later instruction shows that.

use fixedbitset::FixedBitSet;
use mirecs_engine::table::Id;

use crate::live_debug_values::state::Item;

/// For each register or slot, the rows of `Program::sources` that read it since it was last settled.
#[derive(Debug, Default)]
pub(super) struct RecentReads {
    /// By cell, one more than its latest row of `reads`.
    latest: Vec<u32>,
    /// A source's row, and what `latest` was before it.
    reads: Vec<(u32, u32)>,
    /// The rows of `reads` before this are settled.
    settled: u32,
    /// The slots that have been stored to.
    filled: FixedBitSet,
}

impl RecentReads {
    pub(super) fn reset(&mut self) {
        self.latest.clear();
        self.reads.clear();
        self.settled = 0;
        self.filled.clear();
    }

    pub(super) fn add(&mut self, cell: Item, source: usize) {
        if self.latest.len() <= cell.index() {
            self.latest.resize(cell.index() + 1, 0);
        }
        self.reads.push((source as u32, self.latest[cell.index()]));
        self.latest[cell.index()] = self.reads.len() as u32;
    }

    /// Nothing is scheduled across a call or out of its block.
    #[inline]
    pub(super) fn settle_all(&mut self) {
        self.settled = self.reads.len() as u32;
    }

    /// Settles the reads of `cell`, and gives their sources' rows.
    #[inline]
    pub(super) fn take(&mut self, cell: Item) -> impl Iterator<Item = usize> + '_ {
        self.take_after(cell, self.settled)
    }

    /// The same for a store. Before a slot's first, even the settled reads found nothing in it.
    #[inline]
    pub(super) fn take_for_store(&mut self, slot: Item) -> impl Iterator<Item = usize> + '_ {
        self.filled.grow(slot.index() + 1);
        let settled = if self.filled.put(slot.index()) { self.settled } else { 0 };
        self.take_after(slot, settled)
    }

    #[inline]
    fn take_after(&mut self, cell: Item, settled: u32) -> impl Iterator<Item = usize> + '_ {
        let mut next = self.latest.get_mut(cell.index()).map_or(0, std::mem::take);
        std::iter::from_fn(move || {
            let (source, earlier) = (next > settled).then(|| self.reads[next as usize - 1])?;
            next = earlier;
            Some(source as usize)
        })
    }
}
