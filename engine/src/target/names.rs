//! Names by id and ids by name, through a hash table that the build script fills.
//!
//! Lookup is `const`, so that code can name an opcode at no run-time cost.
//! The build script compiles this file too.

use super::rows::ABSENT;

pub(super) struct Names<'a> {
    /// All the names, end to end.
    pub text: &'a str,
    /// Name `i` is `text[bounds[i]..bounds[i + 1]]`.
    pub bounds: &'a [u32],
    /// Ids, linearly probed. The length is a power of two, and some slot is `ABSENT`.
    pub slots: &'a [u16],
}

impl<'a> Names<'a> {
    #[inline]
    pub const fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub const fn name(&self, id: usize) -> &'a str {
        self.text.split_at(self.bounds[id + 1] as usize).0.split_at(self.bounds[id] as usize).1
    }

    #[inline]
    pub const fn find(&self, name: &[u8]) -> Option<u16> {
        match self.slots[self.slot(name)] {
            ABSENT => None,
            id => Some(id),
        }
    }

    /// The slot that holds `name`, or else the free one where it belongs.
    #[inline]
    pub const fn slot(&self, name: &[u8]) -> usize {
        let (head, tail) = ends(name);
        let product = (head ^ 0x243f_6a88_85a3_08d3) as u128
            * (tail ^ 0x1319_8a2e_0370_7344 ^ (name.len() as u64) << 56) as u128;
        let mut slot = (product as u64 ^ (product >> 64) as u64) as usize;
        loop {
            slot &= self.slots.len() - 1;
            let id = self.slots[slot];
            if id == ABSENT {
                return slot;
            }
            let start = self.bounds[id as usize] as usize;
            if self.bounds[id as usize + 1] as usize - start == name.len() {
                let candidate = self.text.as_bytes().split_at(start).1.split_at(name.len()).0;
                let (other_head, other_tail) = ends(candidate);
                if head == other_head && tail == other_tail && same_middle(name, candidate) {
                    return slot;
                }
            }
            slot += 1;
        }
    }
}

/// Two words that, with its length, determine a name of up to 16 bytes.
#[inline]
const fn ends(name: &[u8]) -> (u64, u64) {
    if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) {
        (u64::from_le_bytes(*head), u64::from_le_bytes(*tail))
    } else if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) {
        (u32::from_le_bytes(*head) as u64, u32::from_le_bytes(*tail) as u64)
    } else if let (Some(&head), Some(&tail)) = (name.first(), name.last()) {
        (head as u64 | (name[name.len() / 2] as u64) << 8, tail as u64)
    } else {
        (0, 0)
    }
}

/// Compares the bytes that `ends` leaves out of two names of one length.
#[inline]
const fn same_middle(a: &[u8], b: &[u8]) -> bool {
    let mut at = 8;
    while at + 8 < a.len() {
        if a[at] != b[at] {
            return false;
        }
        at += 1;
    }
    true
}
