//! The symbols that bytes carry, and their meet.

use mirecs_engine::target::RootReg;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::frame::{Base, Slot};

/// What a byte is known to be. `index` counts from the least significant byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Byte {
    Constant(u8),
    /// What a register held on entry to the function.
    Entry {
        root: RootReg,
        index: u8,
    },
    /// Part of an address in the frame.
    Address {
        base: Base,
        offset: i32,
        index: u8,
    },
    /// What the next execution of a reference's definition will give.
    Awaited {
        reference: u32,
        index: u8,
    },
    /// Equal to the other bytes with this number in the same state.
    Opaque(u32),
    /// A zero that extends a narrow value to its variable's width, and that no place need hold.
    Padding,
    /// No longer held by the machine, which never gets it back.
    Lost,
}

impl Byte {
    /// The symbol that a place has when it holds this byte.
    pub fn stored(self) -> Self {
        if self == Self::Padding { Self::Constant(0) } else { self }
    }
}

/// Bytes, least significant first.
pub type Value = SmallVec<[Byte; 8]>;

/// The low `bytes` of a number, extended with zeros.
pub fn constant(number: u128, bytes: usize) -> Value {
    let all = number.to_le_bytes().into_iter().chain(std::iter::repeat(0));
    all.take(bytes).map(Byte::Constant).collect()
}

/// The number that the first eight bytes spell, if they are constants.
pub fn as_number(value: &[Byte]) -> Option<u64> {
    value.get(..8)?.iter().rev().try_fold(0, |number, byte| match byte {
        Byte::Constant(byte) => Some(number << 8 | u64::from(*byte)),
        _ => None,
    })
}

/// A pointer to `slot`.
pub fn address(Slot { base, offset }: Slot) -> Value {
    (0..8).map(|index| Byte::Address { base, offset, index }).collect()
}

/// Where in the frame `value` points, if that is known.
pub fn as_address(value: &[Byte]) -> Option<Slot> {
    let &Byte::Address { base, offset, .. } = value.first()? else { return None };
    let slot = Slot { base, offset };
    (*value == *address(slot)).then_some(slot)
}

/// Bytes `range` of what `root` held on entry.
pub fn entry(root: RootReg, range: std::ops::Range<u8>) -> Value {
    range.map(|index| Byte::Entry { root, index }).collect()
}

/// Names the pairs of symbols that two states give to the same byte.
///
/// Pairs are numbered as they are met, so states with the same equalities come out identical.
#[derive(Default)]
pub struct Pairs(FxHashMap<(Byte, Byte), u32>);

impl Pairs {
    /// How many opaque symbols have been handed out.
    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    /// The symbol for a byte of the machine that is `a` on one side and `b` on the other.
    pub fn meet(&mut self, a: Byte, b: Byte) -> Byte {
        if is_universal(a, b) {
            return a;
        }
        let next = self.count();
        Byte::Opaque(*self.0.entry((a, b)).or_insert(next))
    }

    /// The symbols for a value outside the machine, once all of the machine has been met.
    pub fn find(&self, a: &[Byte], b: &[Byte]) -> Value {
        let find = |(&a, &b)| match is_universal(a, b) {
            true => a,
            false if is_universal(a.stored(), b.stored()) => a.stored(),
            false => self
                .0
                .get(&(a.stored(), b.stored()))
                .map_or(Byte::Lost, |&number| Byte::Opaque(number)),
        };
        a.iter().zip(b).map(find).collect()
    }
}

/// Whether both are one symbol that means the same in every state.
fn is_universal(a: Byte, b: Byte) -> bool {
    a == b && !matches!(a, Byte::Opaque(_))
}
