//! Interned text.

use std::hash::BuildHasher;
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::ids;
use crate::table::{Footprint, Id, Measured, Span};

ids! {
    /// A string in a [`Strings`] table. The default is the empty string.
    pub struct Str;
}

impl Str {
    /// The empty string, which also stands for an absent name.
    pub const EMPTY: Self = Self(0);
}

/// Stores each distinct string once.
#[derive(Clone, Debug, Default)]
pub struct Strings {
    text: String,
    /// The span of string `id`, at `id - 1`.
    spans: Vec<Span>,
    index: HashTable<Str>,
}

impl Strings {
    /// The id of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> Str {
        if text.is_empty() {
            return Str::EMPTY;
        }
        let stored = |id: &Str| &self.text[self.spans[id.index() - 1].range()];
        let hash = FxBuildHasher.hash_one(text);
        let entry = self.index.entry(
            hash,
            |id| stored(id) == text,
            |id| FxBuildHasher.hash_one(stored(id)),
        );
        let fresh = Str::new(self.spans.len() + 1);
        let id = *entry.or_insert(fresh).get();
        if id == fresh {
            let start = self.text.len() as u32;
            self.text.push_str(text);
            self.spans.push(Span { start, end: self.text.len() as u32 });
        }
        id
    }

    /// The id of `text`, if it has one.
    pub fn find(&self, text: &str) -> Option<Str> {
        if text.is_empty() {
            return Some(Str::EMPTY);
        }
        self.index.find(FxBuildHasher.hash_one(text), |&id| &self[id] == text).copied()
    }

    /// Whether `id` is one of these strings.
    pub fn has(&self, id: Str) -> bool {
        id.index() <= self.spans.len()
    }

    /// Forgets every string and keeps the memory.
    pub fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
        self.index.clear();
    }
}

impl Measured for Strings {
    fn footprint(&self) -> Footprint {
        self.spans.footprint().with(&self.text).with(&self.index)
    }
}

impl Index<Str> for Strings {
    type Output = str;

    #[inline]
    fn index(&self, id: Str) -> &str {
        id.index().checked_sub(1).map_or("", |row| &self.text[self.spans[row].range()])
    }
}
