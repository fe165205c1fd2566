//! From the numbers that the text gives to things, to their rows.

use rustc_hash::FxHashMap;

/// A map whose memory follows how many numbers it holds, however large they are.
#[derive(Debug, Default)]
pub(super) struct Numbering {
    dense: Vec<Option<u32>>,
    sparse: FxHashMap<u32, u32>,
    count: usize,
}

impl Numbering {
    /// Adds a number, or returns false if it is taken.
    pub fn insert(&mut self, number: u32, row: usize) -> bool {
        if self.get(number).is_some() {
            return false;
        }
        self.count += 1;
        let index = number as usize;
        if index < 1024 + 4 * self.count {
            self.dense.resize(self.dense.len().max(index + 1), None);
            self.dense[index] = Some(row as u32);
        } else {
            self.sparse.insert(number, row as u32);
        }
        true
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<u32> {
        let dense = self.dense.get(number as usize).copied().flatten();
        dense.or_else(|| self.sparse.get(&number).copied())
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn clear(&mut self) {
        self.dense.clear();
        self.sparse.clear();
        self.count = 0;
    }
}
