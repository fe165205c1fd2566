//! Interned text.

use std::hash::BuildHasher;
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::ids;
use crate::table::{Footprint, Id, Measured, listed};

ids! {
    /// A string in a [`Strings`] table. The default is the empty string.
    pub struct Str;
}

impl Str {
    /// The empty string, which also stands for an absent name.
    pub const EMPTY: Self = Self(0);
}

/// Stores each distinct string once.
#[derive(Debug, Default)]
pub struct Strings {
    text: String,
    /// Where string `id` ends, at `id - 1`.
    ends: Vec<u32>,
    index: HashTable<Str>,
}

impl Clone for Strings {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), ends: self.ends.clone(), index: self.index.clone() }
    }

    fn clone_from(&mut self, source: &Self) {
        self.text.clone_from(&source.text);
        self.ends.clone_from(&source.ends);
        self.index.clone_from(&source.index);
    }
}

impl Strings {
    /// The id of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> Str {
        if text.is_empty() {
            return Str::EMPTY;
        }
        let stored = |id: &Str| &self.text[listed(&self.ends, id.index())];
        let hash = FxBuildHasher.hash_one(text);
        let entry = self.index.entry(
            hash,
            |id| stored(id) == text,
            |id| FxBuildHasher.hash_one(stored(id)),
        );
        let fresh = Str::new(self.ends.len() + 1);
        let id = *entry.or_insert(fresh).get();
        if id == fresh {
            self.text.push_str(text);
            self.ends.push(self.text.len() as u32);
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
        id.index() <= self.ends.len()
    }

    /// Forgets every string and keeps the memory.
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.index.clear();
    }
}

impl Measured for Strings {
    fn footprint(&self) -> Footprint {
        self.ends.footprint().with(&self.text).with(&self.index)
    }
}

impl Index<Str> for Strings {
    type Output = str;

    #[inline]
    fn index(&self, id: Str) -> &str {
        &self.text[listed(&self.ends, id.index())]
    }
}
