//! The building blocks of every table: typed ids, spans of rows, and interning.

mod numbering;

pub use numbering::Numbering;

use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::ops::{Index, Range};

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// A dense index into one table.
pub trait Id: Copy {
    /// The id of row `index`.
    fn new(index: usize) -> Self;
    /// The row that this id names.
    fn index(self) -> usize;
}

/// Declares 32-bit [`Id`] types.
#[macro_export]
macro_rules! ids {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        $visibility struct $name(pub u32);

        impl $crate::table::Id for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self(index as u32)
            }
            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )+};
}

/// The ids of a range of rows, in order.
#[inline]
pub fn ids_in<I: Id>(
    rows: Range<usize>,
) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone {
    rows.map(I::new)
}

/// Consecutive rows of a pool: how a row holds a list without owning an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The first row.
    pub start: u32,
    /// One past the last row.
    pub end: u32,
}

impl Span {
    /// Appends `items` to `pool` and returns where they went.
    #[inline]
    pub fn append<T>(pool: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = pool.len() as u32;
        pool.extend(items);
        Self { start, end: pool.len() as u32 }
    }

    /// The rows, for slicing the pool.
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Whether the span has no rows.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// Gives each distinct value one id.
#[derive(Clone, Debug)]
pub struct Interner<I, T> {
    values: Vec<T>,
    index: HashTable<u32>,
    id: PhantomData<I>,
}

impl<I, T> Default for Interner<I, T> {
    fn default() -> Self {
        Self { values: Vec::new(), index: HashTable::new(), id: PhantomData }
    }
}

impl<I: Id, T: Hash + Eq> Interner<I, T> {
    /// The id of `value`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, value: T) -> I {
        let values = &mut self.values;
        let hash = FxBuildHasher.hash_one(&value);
        let rehash = |&row: &u32| FxBuildHasher.hash_one(&values[row as usize]);
        let entry = self.index.entry(hash, |&row| values[row as usize] == value, rehash);
        let row = *entry.or_insert(values.len() as u32).get() as usize;
        if row == values.len() {
            values.push(value);
        }
        I::new(row)
    }

    /// Every value, in order of id.
    #[inline]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Forgets every value and keeps the memory.
    pub fn clear(&mut self) {
        self.values.clear();
        self.index.clear();
    }
}

impl<I: Id, T> Index<I> for Interner<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.values[id.index()]
    }
}

/// Gives each distinct list one id. Id 0 is the empty list, and costs nothing.
#[derive(Clone, Debug)]
pub struct ListInterner<I, T> {
    items: Vec<T>,
    /// Where list `id` ends, at `id - 1`.
    ends: Vec<u32>,
    index: HashTable<u32>,
    id: PhantomData<I>,
}

impl<I, T> Default for ListInterner<I, T> {
    fn default() -> Self {
        Self { items: Vec::new(), ends: Vec::new(), index: HashTable::new(), id: PhantomData }
    }
}

/// The rows of list `id`, given where each list after the empty one ends.
#[inline]
pub(crate) fn listed(ends: &[u32], id: usize) -> Range<usize> {
    let end_of = |id: usize| id.checked_sub(1).map_or(0, |row| ends[row] as usize);
    end_of(id.saturating_sub(1))..end_of(id)
}

impl<I: Id, T: Hash + Eq + Copy> ListInterner<I, T> {
    /// The id of `wanted`, which is added if it is new.
    pub fn intern(&mut self, wanted: &[T]) -> I {
        if wanted.is_empty() {
            return I::new(0);
        }
        let fresh = self.ends.len() as u32 + 1;
        let stored = |&id: &u32| &self.items[listed(&self.ends, id as usize)];
        let hash = FxBuildHasher.hash_one(wanted);
        let entry = self.index.entry(
            hash,
            |id| stored(id) == wanted,
            |id| FxBuildHasher.hash_one(stored(id)),
        );
        let id = *entry.or_insert(fresh).get();
        if id == fresh {
            self.items.extend_from_slice(wanted);
            self.ends.push(self.items.len() as u32);
        }
        I::new(id as usize)
    }

    /// One more than the highest id.
    pub fn id_count(&self) -> usize {
        self.ends.len() + 1
    }

    /// Forgets every list and keeps the memory.
    pub fn clear(&mut self) {
        self.items.clear();
        self.ends.clear();
        self.index.clear();
    }
}

impl<I: Id, T> Index<I> for ListInterner<I, T> {
    type Output = [T];

    #[inline]
    fn index(&self, id: I) -> &[T] {
        &self.items[listed(&self.ends, id.index())]
    }
}

/// Values grouped by a dense key, in two flat arrays.
#[derive(Clone, Debug)]
pub struct Groups<T> {
    starts: Vec<u32>,
    values: Vec<T>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { starts: Vec::new(), values: Vec::new() }
    }
}

impl<T: Copy + Default> Groups<T> {
    /// Replaces the contents with `pairs`, whose keys are below `key_count`. Each group keeps their order.
    pub fn fill(&mut self, key_count: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) {
        // Counted two places up, so that filling moves each start down into its own place.
        refill(&mut self.starts, key_count + 2, 0);
        pairs.clone().for_each(|(key, _)| self.starts[key + 2] += 1);
        let mut total = 0;
        for start in &mut self.starts {
            total += *start;
            *start = total;
        }
        refill(&mut self.values, total as usize, T::default());
        pairs.for_each(|(key, value)| {
            let next = &mut self.starts[key + 1];
            self.values[*next as usize] = value;
            *next += 1;
        });
    }
}

impl<T> Groups<T> {
    /// All the values, in order of key. So filling is a stable sort in linear time.
    #[inline]
    pub fn values(&self) -> &[T] {
        &self.values
    }
}

impl<T> Index<usize> for Groups<T> {
    type Output = [T];

    #[inline]
    fn index(&self, key: usize) -> &[T] {
        &self.values[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}

/// Makes a reused buffer hold `len` copies of `value`.
#[inline]
pub fn refill<T: Clone>(buffer: &mut Vec<T>, len: usize, value: T) {
    buffer.clear();
    buffer.resize(len, value);
}

/// Adds `value` if it `is_wanted`, with no branch on that. It pays where the choice is too irregular to predict.
#[inline(always)]
pub fn push_if<T: Copy>(list: &mut Vec<T>, value: T, is_wanted: bool) {
    let len = list.len();
    list.push(value);
    list.truncate(len + usize::from(is_wanted));
}

/// How many of `0..len` are `is_before`, which all come first. The time grows only with the logarithm of the answer.
#[inline]
pub fn gallop(len: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, 0);
    while high < len && is_before(high) {
        (low, high) = (high + 1, 2 * high + 1);
    }
    high = high.min(len);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if is_before(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}

/// The size of a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// How many rows it has.
    pub rows: usize,
    /// The heap bytes that those rows and their index take.
    pub used: usize,
    /// The heap bytes that it holds, used or not.
    pub reserved: usize,
}

impl Footprint {
    pub(crate) fn of<Row>(rows: usize, capacity: usize) -> Self {
        Self { rows, used: rows * size_of::<Row>(), reserved: capacity * size_of::<Row>() }
    }

    /// With the bytes of another column or pool of the same table.
    pub(crate) fn with(self, other: &impl Measured) -> Self {
        self.plus(other.footprint())
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { used: self.used + other.used, reserved: self.reserved + other.reserved, ..self }
    }
}

/// Something that has a [`Footprint`].
pub(crate) trait Measured {
    fn footprint(&self) -> Footprint;
}

impl<T> Measured for Vec<T> {
    fn footprint(&self) -> Footprint {
        Footprint::of::<T>(self.len(), self.capacity())
    }
}

impl Measured for String {
    fn footprint(&self) -> Footprint {
        Footprint::of::<u8>(self.len(), self.capacity())
    }
}

impl<K, V> Measured for FxHashMap<K, V> {
    fn footprint(&self) -> Footprint {
        Footprint::of::<(K, V)>(self.len(), self.capacity())
    }
}

impl<T> Measured for HashTable<T> {
    fn footprint(&self) -> Footprint {
        // Each entry has a control byte.
        let used = self.len() * (size_of::<T>() + 1);
        Footprint { rows: self.len(), used, reserved: self.allocation_size() }
    }
}

impl<I, T> Measured for Interner<I, T> {
    fn footprint(&self) -> Footprint {
        self.values.footprint().with(&self.index)
    }
}

impl<I, T> Measured for ListInterner<I, T> {
    fn footprint(&self) -> Footprint {
        self.ends.footprint().with(&self.items).with(&self.index)
    }
}
