//! Loops over instructions that do not branch on what each one is.
//!
//! The kinds of instruction in a program follow no order that a processor can predict. So a pass takes 64 at a time,
//! picks those of one kind out of a column as a bit mask, and runs a loop that sees only that kind.

use std::hint::select_unpredictable;
use std::ops::Sub;

use mirecs_engine::ir::{Block, Function, Inst};
use mirecs_engine::table::Id;
use wide::u8x16;

/// A run of at most [`Self::SIZE`] instructions, which begins at a multiple of that.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Window {
    first: u32,
    len: u32,
}

impl Window {
    pub(crate) const SIZE: usize = 64;

    /// The windows that cover a function.
    pub(crate) fn all(function: &Function) -> impl Iterator<Item = Self> + use<> {
        let count = function.inst_count() as u32;
        let window = move |first| Self { first, len: (count - first).min(Self::SIZE as u32) };
        (0..count).step_by(Self::SIZE).map(window)
    }

    /// Where an instruction stands in its window.
    #[inline(always)]
    pub(crate) fn lane(inst: Inst) -> usize {
        inst.index() % Self::SIZE
    }

    /// The instruction in a lane.
    #[inline(always)]
    pub(crate) fn inst(self, lane: usize) -> Inst {
        Inst(self.first + lane as u32)
    }

    /// Its part of one of the function's columns.
    #[inline(always)]
    pub(crate) fn of<T>(self, column: &[T]) -> &[T] {
        &column[self.first as usize..][..self.len as usize]
    }

    /// Its instructions whose entry in one of the function's columns passes `test`.
    #[inline(always)]
    pub(crate) fn select<T: Copy>(self, column: &[T], test: impl Fn(T) -> bool) -> Selection {
        let mark = |lanes: &mut [u8], entries: &[T]| {
            lanes.iter_mut().zip(entries).for_each(|(lane, &entry)| *lane = u8::from(test(entry)));
        };
        let mut lanes = [0; Self::SIZE];
        // A length that is known makes better code.
        match self.of(column).first_chunk::<{ Self::SIZE }>() {
            Some(entries) => mark(&mut lanes, entries),
            None => mark(&mut lanes, self.of(column)),
        }
        self.marked(&lanes, 1)
    }

    /// Its instructions whose lane has `mark`, which is one bit.
    #[inline(always)]
    pub(crate) fn marked(self, lanes: &[u8; Self::SIZE], mark: u8) -> Selection {
        let gather = |&bytes: &[u8; 16]| {
            let mark = u8x16::splat(mark);
            u64::from((u8x16::from_array(bytes) & mark).simd_eq(mark).to_bitmask())
        };
        let bits = lanes.as_chunks().0.iter().rfold(0, |bits, bytes| bits << 16 | gather(bytes));
        Selection { first: self.first, bits }
    }

    /// All its instructions.
    #[inline(always)]
    pub(crate) fn whole(self) -> Selection {
        Selection { first: self.first, bits: u64::MAX >> (Self::SIZE as u32 - self.len) }
    }
}

/// Some instructions of one window. It yields them in layout order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selection {
    first: u32,
    bits: u64,
}

impl Selection {
    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.bits == 0
    }

    /// Those that pass `test`.
    #[inline(always)]
    pub(crate) fn those(self, mut test: impl FnMut(Inst) -> bool) -> Self {
        let [passed] = self.sort(|inst| [test(inst)]);
        passed
    }

    /// For each of several tests, those that pass it.
    #[inline(always)]
    pub(crate) fn sort<const N: usize>(
        self,
        mut tests: impl FnMut(Inst) -> [bool; N],
    ) -> [Self; N] {
        let (mut sorted, mut rest) = ([Self { bits: 0, ..self }; N], self.bits);
        for inst in self {
            let bit = rest & rest.wrapping_neg();
            rest ^= bit;
            for (selection, passes) in sorted.iter_mut().zip(tests(inst)) {
                selection.bits |= select_unpredictable(passes, bit, 0);
            }
        }
        sorted
    }
}

impl Iterator for Selection {
    type Item = Inst;

    #[inline(always)]
    fn next(&mut self) -> Option<Inst> {
        let lane = (self.bits != 0).then(|| self.bits.trailing_zeros())?;
        self.bits &= self.bits - 1;
        Some(Inst(self.first + lane))
    }
}

impl Sub for Selection {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { bits: self.bits & !other.bits, ..self }
    }
}

/// Finds the blocks of instructions that come in layout order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BlockCursor {
    /// One more than the current block.
    next: u32,
    /// The current block's first row, and the row after its last.
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl BlockCursor {
    /// Moves to the next block and returns it, if there is one.
    #[inline(always)]
    pub(crate) fn advance(&mut self, function: &Function) -> Option<Block> {
        let block = Some(Block(self.next)).filter(|next| next.index() < function.block_count())?;
        let rows = function.inst_range(block);
        *self = Self { next: self.next + 1, start: rows.start as u32, end: rows.end as u32 };
        Some(block)
    }

    /// Moves to the block of `inst`, and returns it.
    #[inline(always)]
    pub(crate) fn seek(&mut self, function: &Function, inst: Inst) -> Block {
        while self.end <= inst.0 {
            self.advance(function).expect("each instruction is in a block");
        }
        self.block()
    }

    /// The current block.
    #[inline(always)]
    pub(crate) fn block(&self) -> Block {
        Block(self.next.wrapping_sub(1))
    }
}

/// A list that a loop adds to without a branch: it writes items, and then says how many of them count.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally<T> {
    /// Those from `len` on are spare.
    items: Vec<T>,
    len: usize,
}

impl<T: Copy + Default> Tally<T> {
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    /// Makes room for `count` items in all, which spares growing by copies.
    pub(crate) fn reserve(&mut self, count: usize) {
        self.items.reserve(count.saturating_sub(self.items.len()));
    }

    #[inline]
    pub(crate) fn items(&self) -> &[T] {
        &self.items[..self.len]
    }

    #[inline]
    pub(crate) fn items_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.len]
    }

    /// Begins adding, with room to write `most` items.
    #[inline(always)]
    pub(crate) fn pen(&mut self, most: usize) -> Pen<'_, T> {
        if self.items.len() < self.len + most {
            self.items.resize(self.len + most, T::default());
        }
        Pen { items: &mut self.items, next: self.len, len: &mut self.len }
    }

    #[inline]
    pub(crate) fn push(&mut self, item: T) {
        self.pen(1).push_if(true, item);
    }

    #[inline(always)]
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(T) -> bool) {
        let (items, mut kept) = (self.items_mut(), 0);
        for index in 0..items.len() {
            items[kept] = items[index];
            kept += usize::from(keep(items[index]));
        }
        self.len = kept;
    }
}

/// Adds to a [`Tally`].
pub(crate) struct Pen<'a, T> {
    items: &'a mut [T],
    next: usize,
    len: &'a mut usize,
}

impl<T> Pen<'_, T> {
    #[inline(always)]
    pub(crate) fn push_if(&mut self, condition: bool, item: T) {
        self.items[self.next] = item;
        self.next += usize::from(condition);
    }

    /// Adds the first `count` of `items`.
    #[inline(always)]
    pub(crate) fn push_first<const N: usize>(&mut self, count: usize, items: [T; N]) {
        *self.items[self.next..].first_chunk_mut().expect("the pen has room") = items;
        self.next += count;
    }
}

impl<T> Drop for Pen<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.len = self.next;
    }
}
