//! From the numbers that things are given, to their rows.

use rustc_hash::FxHashMap;

use super::{Footprint, Measured};

const NO_ROW: u32 = u32::MAX;

/// A map whose memory follows how many numbers it holds, however large they are.
///
/// Numbers are usually handed out in order, and then neighbours stay together in memory, as a hash would not keep them.
#[derive(Clone, Debug, Default)]
pub struct Numbering {
    dense: Vec<u32>,
    sparse: FxHashMap<u32, u32>,
    count: usize,
    expected: usize,
}

impl Numbering {
    /// Says that about `count` numbers are in use, though they may not all be added, or not in order.
    #[inline]
    pub fn expect(&mut self, count: usize) {
        self.expected = count;
    }

    /// Adds a number, or returns false if it is taken.
    #[inline]
    pub fn insert(&mut self, number: u32, row: usize) -> bool {
        self.get_or_insert(number, row).is_none()
    }

    /// Returns the row that a number has, or else gives it this one.
    #[inline]
    pub fn get_or_insert(&mut self, number: u32, row: usize) -> Option<u32> {
        if let known @ Some(_) = self.get(number) {
            return known;
        }
        self.count += 1;
        let index = number as usize;
        if index < 1024 + 4 * self.count.max(self.expected) {
            if index >= self.dense.len() {
                self.dense.resize((index + 1).next_multiple_of(16), NO_ROW);
            }
            self.dense[index] = row as u32;
        } else {
            self.sparse.insert(number, row as u32);
        }
        None
    }

    /// The row of a number.
    #[inline]
    pub fn get(&self, number: u32) -> Option<u32> {
        let dense = self.dense.get(number as usize).copied().filter(|&row| row != NO_ROW);
        dense.or_else(|| self.sparse.get(&number).copied())
    }

    /// How many numbers it holds.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Forgets every number and keeps the memory.
    pub fn clear(&mut self) {
        self.dense.clear();
        self.sparse.clear();
        (self.count, self.expected) = (0, 0);
    }
}

impl Measured for Numbering {
    fn footprint(&self) -> Footprint {
        self.dense.footprint().with(&self.sparse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_found_after_the_dense_part_grows_past_it() {
        let mut rows = Numbering::default();
        assert!(rows.insert(5000, 0) && rows.insert(u32::MAX, 1));
        rows.expect(2000);
        assert!(rows.insert(6000, 2));
        assert_eq!(rows.get_or_insert(5000, 3), Some(0));
        assert_eq!([u32::MAX, 6000, 5999].map(|it| rows.get(it)), [Some(1), Some(2), None]);
        assert!(rows.footprint().used < 32_000);
    }
}
