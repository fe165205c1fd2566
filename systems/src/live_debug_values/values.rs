//! Names for the values that registers, slots and variables hold, in static single assignment form.
//!
//! A value is a string of bytes as long as its widest holder. A narrower holder has its low bytes.

use std::ops::{Index, Range};

use hashbrown::HashMap;
use mirecs_engine::ids;
use mirecs_engine::ir::LiteralId;
use mirecs_engine::table::{Groups, Id};
use mirecs_engine::target::RootReg;
use rustc_hash::FxBuildHasher;

use super::locations::FrameAddress;
use super::variables::ShapeId;

ids! {
    /// A row of [`Values`]. Except along a back edge, a value depends only on earlier rows.
    pub(super) struct Value;
}

impl Value {
    /// Equal to nothing, not even to itself. A value gets a name only when something copies or
    /// describes it, so most of a function's results cost nothing at joins.
    pub(super) const UNKNOWN: Self = Self(0);
}

/// How many low bytes of a value matter, as a power of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Width(pub u8);

impl Width {
    pub(super) const HALF: Self = Self(2);
    pub(super) const WORD: Self = Self(3);
    /// From one byte to 64.
    pub(super) const COUNT: usize = 7;

    /// The least width of at least `bytes`.
    #[inline]
    pub(super) fn covering(bytes: u8) -> Self {
        Self((2 * u32::from(bytes.clamp(1, 64)) - 1).ilog2() as u8)
    }

    #[inline]
    pub(super) fn bytes(self) -> u8 {
        1 << self.0
    }

    /// The low bytes of `value`.
    #[inline]
    pub(super) fn truncate(self, value: u64) -> u64 {
        if self < Self::WORD { value & !(u64::MAX << (8 * self.bytes())) } else { value }
    }
}

/// What a value is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Definition {
    /// Something that an instruction computed.
    Opaque,
    /// This number, zero-extended.
    Constant(u64),
    /// A constant too wide for [`Self::Constant`].
    Literal(LiteralId),
    Address(FrameAddress),
    /// What a register held on entry.
    Entry(RootReg),
    /// Not a machine value: which of its expressions a variable was last given.
    Shape(ShapeId),
    /// A value of its own that agrees with `of` in its low `bytes`.
    Low {
        of: Value,
        bytes: u8,
    },
    /// What arrived along the edge that was taken. Runs of edges with one value are stored once: the last here, and the others apart.
    /// At a loop's header the edges are the back edges, and `entering` is the value from outside.
    Phi {
        entering: Value,
        last: Value,
    },
}

/// A run of a phi's edges.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Run {
    /// The edge after the run.
    pub end: u32,
    pub value: Value,
}

/// The phis that one meeting of edges made.
#[derive(Clone, Debug)]
pub(super) struct Join {
    pub phis: Range<usize>,
    pub is_loop: bool,
}

#[derive(Debug, Default)]
pub(super) struct Values {
    definitions: Vec<Definition>,
    /// Whether bytes 4 to 7 of each value are known to be zero.
    upper_half_zero: Vec<bool>,
    /// Each run but a phi's last, as it ended, and then by phi.
    ended: Vec<(Value, Run)>,
    runs: Groups<Run>,
    fixed: HashMap<(u64, u8), Value, FxBuildHasher>,
    pub joins: Vec<Join>,
    /// How many values there were as each loop with a join ended.
    pub loop_ends: Vec<usize>,
}

impl Values {
    pub(super) fn reset(&mut self) {
        self.definitions.clear();
        self.upper_half_zero.clear();
        self.ended.clear();
        self.fixed.clear();
        self.joins.clear();
        self.loop_ends.clear();
        self.push(Definition::Opaque, false);
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.definitions.len()
    }

    #[inline]
    pub(super) fn push(&mut self, definition: Definition, upper_half_zero: bool) -> Value {
        self.definitions.push(definition);
        self.upper_half_zero.push(upper_half_zero);
        Value::new(self.len() - 1)
    }

    /// The one name of a value that is the same throughout the function.
    #[inline(always)]
    pub(super) fn fixed(&mut self, definition: Definition) -> Value {
        let key = match definition {
            Definition::Constant(number) => (number, 0),
            Definition::Literal(literal) => (literal.0.into(), 1),
            Definition::Address(address) => (address.packed(), 2),
            Definition::Entry(root) => (root.0.into(), 3),
            _ => unreachable!("other values depend on where they are computed"),
        };
        self.fixed_by_key(key, definition)
    }

    #[inline(never)]
    fn fixed_by_key(&mut self, key: (u64, u8), definition: Definition) -> Value {
        let fresh = Value::new(self.len());
        let value = *self.fixed.entry(key).or_insert(fresh);
        if value == fresh {
            self.push(definition, matches!(definition, Definition::Constant(0..=0xffff_ffff)));
        }
        value
    }

    #[inline]
    pub(super) fn is_upper_half_zero(&self, value: Value) -> bool {
        self.upper_half_zero[value.index()]
    }

    /// A value that has the low `bytes` of `value`, followed by zeros or by anything.
    /// Nothing will look past its first `visible` bytes.
    #[inline]
    pub(super) fn narrowed(
        &mut self,
        value: Value,
        bytes: u8,
        zero_extended: bool,
        visible: u8,
    ) -> Value {
        let is_unchanged =
            |value| zero_extended && (bytes, visible) == (4, 8) && self.is_upper_half_zero(value);
        let of = match self[value] {
            _ if is_unchanged(value) => return value,
            Definition::Low { of, bytes: shared } if shared >= bytes => of,
            _ => value,
        };
        match self[of] {
            _ if is_unchanged(of) => of,
            Definition::Constant(number) if zero_extended && bytes.is_power_of_two() => {
                self.fixed(Definition::Constant(Width::covering(bytes).truncate(number)))
            }
            _ => self.push(Definition::Low { of, bytes }, zero_extended && bytes <= 4),
        }
    }

    /// A phi of forward edges, all of which so far brought `value`.
    #[inline]
    pub(super) fn phi(&mut self, value: Value) -> Value {
        self.push(
            Definition::Phi { entering: Value::UNKNOWN, last: value },
            self.is_upper_half_zero(value),
        )
    }

    /// A phi at a loop's header that no back edge has changed yet.
    pub(super) fn loop_phi(&mut self, entering: Value) -> Value {
        self.push(Definition::Phi { entering, last: Value::new(self.len()) }, false)
    }

    /// Records that from `edge` on, `phi` receives `value`.
    #[inline]
    pub(super) fn receive(&mut self, phi: Value, edge: usize, value: Value) {
        self.upper_half_zero[phi.index()] &= self.is_upper_half_zero(value);
        if let Definition::Phi { last, .. } = &mut self.definitions[phi.index()] {
            self.ended.push((phi, Run { end: edge as u32, value: std::mem::replace(last, value) }));
        }
    }

    /// Readies [`Self::runs`], once every edge has been received.
    pub(super) fn group_runs(&mut self) {
        self.runs.fill(self.len(), self.ended.iter().map(|&(phi, run)| (phi.index(), run)));
    }

    /// The runs of a phi's edges, last first.
    #[inline]
    pub(super) fn runs(&self, phi: Value) -> impl Iterator<Item = Run> + Clone + '_ {
        let Definition::Phi { last, .. } = self[phi] else { unreachable!("only a phi has edges") };
        let mut earlier = self.runs[phi.index()].iter();
        std::iter::successors(Some(Run { end: u32::MAX, value: last }), move |_| {
            earlier.next_back().copied()
        })
    }
}

impl Index<Value> for Values {
    type Output = Definition;

    #[inline]
    fn index(&self, value: Value) -> &Definition {
        &self.definitions[value.index()]
    }
}
