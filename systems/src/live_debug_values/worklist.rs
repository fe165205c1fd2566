//! A set of steps that hands out its lowest member.

use std::ops::Range;

use mirecs_engine::table::refill;

const BITS: usize = u64::BITS as usize;

/// Steps that are waiting to run.
#[derive(Debug, Default)]
pub(super) struct Worklist {
    /// Steps that have never run.
    fresh: Range<u32>,
    /// The others, as a tree of bit sets: a bit for each step, and above those a bit for each word that is not zero.
    words: Vec<u64>,
    /// Where each level's words begin, from the lowest to the root, which is the last word.
    levels: Vec<usize>,
}

impl Worklist {
    /// Starts with every step.
    pub(super) fn reset(&mut self, len: usize) {
        self.fresh = 0..len as u32;
        self.levels.clear();
        let (mut total, mut count) = (0, len.max(1));
        while total == 0 || count > 1 {
            self.levels.push(total);
            count = count.div_ceil(BITS);
            total += count;
        }
        refill(&mut self.words, total, 0);
    }

    #[inline]
    pub(super) fn insert(&mut self, step: u32) {
        if step < self.fresh.start {
            let mut index = step as usize;
            for &level in &self.levels {
                self.words[level + index / BITS] |= 1 << (index % BITS);
                index /= BITS;
            }
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<u32> {
        if self.words.last() == Some(&0) {
            return self.fresh.next();
        }
        let lowest = self.levels.iter().rfold(0, |index, &level| {
            index * BITS + self.words[level + index].trailing_zeros() as usize
        });
        let (mut index, mut is_gone) = (lowest, true);
        for &level in &self.levels {
            index /= BITS;
            let word = &mut self.words[level + index];
            *word &= *word - u64::from(is_gone);
            is_gone = *word == 0;
        }
        Some(lowest as u32)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_hands_out_what_an_ordered_set_does() {
        let (mut rng, mut list) = (fastrand::Rng::with_seed(1), Worklist::default());
        for len in [4097, 1, 64, 65, 4096, 300] {
            list.reset(len as usize);
            let mut model: BTreeSet<u32> = (0..len).collect();
            while let Some(lowest) = model.pop_first() {
                assert_eq!(list.pop(), Some(lowest));
                let burst = if rng.u8(..40) == 0 { 30 } else { 0 };
                for step in (0..burst).map(|_| rng.u32(..len)) {
                    list.insert(step);
                    model.insert(step);
                }
            }
            assert_eq!(list.pop(), None);
        }
    }
}
