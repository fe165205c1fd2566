//! Maps from items to values that share whatever they have in common.
//!
//! Each map is a radix tree. Keeping one for every block costs only what the block changed,
//! and joining or comparing two costs only where they differ.

use std::mem;

use mirecs_engine::ids;
use mirecs_engine::table::{Id, push_if, refill};
use wide::u32x16;

use super::values::Value;

ids! {
    /// Something that holds a value: a register, a slot, a part of a variable's assignment, or a reference.
    pub(super) struct Item;
    /// One map. The default maps every item to [`Value::UNKNOWN`].
    pub(super) struct State;
}

const FAN_OUT_BITS: u32 = 4;
const FAN_OUT: usize = 1 << FAN_OUT_BITS;
const USUAL_NODES_PER_BLOCK: usize = 6;

/// Children in an inner node, values in a leaf. Node 0 is all zeros, so it is the empty tree at every level.
type Node = [u32; FAN_OUT];
const EMPTY: Node = [0; FAN_OUT];

/// Every saved map, and one flat map that is read and changed.
#[derive(Debug, Default)]
pub(super) struct States {
    nodes: Vec<Node>,
    /// How far to shift an item to get its child in the root.
    root_shift: u32,
    /// Nodes from here on belong to the state being built, and are changed in place.
    frozen: u32,
    /// The flat map's leaves.
    current: Vec<Node>,
    /// The flat map as it was last loaded or saved.
    saved: State,
    /// The leaves that have changed since.
    dirty: Vec<u32>,
    is_dirty: Vec<bool>,
}

impl States {
    pub(super) fn reset(&mut self, item_count: usize, block_count: usize) {
        let leaf_count = item_count.div_ceil(FAN_OUT).max(2);
        self.nodes.clear();
        self.nodes.reserve(USUAL_NODES_PER_BLOCK * block_count);
        self.nodes.push(EMPTY);
        self.root_shift = ((leaf_count - 1).ilog2() / FAN_OUT_BITS + 1) * FAN_OUT_BITS;
        self.frozen = 1;
        refill(&mut self.current, leaf_count, EMPTY);
        refill(&mut self.is_dirty, leaf_count, false);
        self.dirty.clear();
        self.saved = State::default();
    }

    #[inline(always)]
    pub(super) fn get(&self, item: Item) -> Value {
        Value(self.current.as_flattened()[item.index()])
    }

    /// Says whether that changed anything.
    #[inline(always)]
    pub(super) fn set(&mut self, item: Item, value: Value) -> bool {
        let leaf = item.index() / FAN_OUT;
        let differs =
            mem::replace(&mut self.current[leaf][item.index() % FAN_OUT], value.0) != value.0;
        let is_dirty = &mut self.is_dirty[leaf];
        let was_dirty = mem::replace(is_dirty, *is_dirty | differs);
        push_if(&mut self.dirty, leaf as u32, differs & !was_dirty);
        differs
    }

    /// A bit for each of the first `count` items that has a value. There are at most 128.
    #[inline]
    pub(super) fn known_among_first(&self, count: usize) -> u128 {
        let leaves = self.current[..count.div_ceil(FAN_OUT)].iter().rev();
        leaves.fold(0, |known, leaf| known << FAN_OUT | u128::from(differences(leaf, &EMPTY)))
    }

    /// Makes the flat map `state`. It must have been saved since it last changed.
    #[inline]
    pub(super) fn load(&mut self, state: State) {
        self.frozen = self.nodes.len() as u32;
        let old = mem::replace(&mut self.saved, state);
        if old != state {
            self.load_nodes(self.root_shift, 0, old.0, state.0);
        }
    }

    fn load_nodes(&mut self, shift: u32, first_leaf: usize, old: u32, new: u32) {
        for index in members(differences(&self.nodes[old as usize], &self.nodes[new as usize])) {
            let (old, new) = (self.nodes[old as usize][index], self.nodes[new as usize][index]);
            let leaf = first_leaf + (index << (shift - FAN_OUT_BITS));
            if shift == FAN_OUT_BITS {
                self.current[leaf] = self.nodes[new as usize];
            } else {
                self.load_nodes(shift - FAN_OUT_BITS, leaf, old, new);
            }
        }
    }

    /// The flat map as a state, which later changes leave alone.
    #[inline]
    pub(super) fn save(&mut self) -> State {
        if !self.dirty.is_empty() {
            self.save_leaves();
        }
        self.saved
    }

    fn save_leaves(&mut self) {
        self.saved = State(self.owned(self.saved.0));
        while let Some(leaf) = self.dirty.pop() {
            let (mut node, mut shift) = (self.saved.index(), self.root_shift - FAN_OUT_BITS);
            while shift != 0 {
                let index = (leaf >> shift) as usize % FAN_OUT;
                let child = self.owned(self.nodes[node][index]);
                self.nodes[node][index] = child;
                (node, shift) = (child as usize, shift - FAN_OUT_BITS);
            }
            self.nodes[node][leaf as usize % FAN_OUT] = self.nodes.len() as u32;
            self.nodes.push(self.current[leaf as usize]);
            self.is_dirty[leaf as usize] = false;
        }
        self.frozen = self.nodes.len() as u32;
    }

    #[inline]
    fn owned(&mut self, node: u32) -> u32 {
        if node >= self.frozen {
            return node;
        }
        self.nodes.push(self.nodes[node as usize]);
        self.nodes.len() as u32 - 1
    }

    /// Adds one more edge, whose state is `next`, to `joined`, the join of the edges up to the one with `previous`.
    ///
    /// An item that is unknown on any edge is unknown. `merge` gets the joined and the next value of
    /// any other item that differs between the two edges, and gives the new joined value.
    pub(super) fn join(
        &mut self,
        joined: State,
        previous: State,
        next: State,
        merge: &mut impl FnMut(Value, Value) -> Value,
    ) -> State {
        State(self.join_nodes(self.root_shift, [joined.0, previous.0, next.0], merge))
    }

    fn join_nodes(
        &mut self,
        shift: u32,
        [joined, previous, next]: [u32; 3],
        merge: &mut impl FnMut(Value, Value) -> Value,
    ) -> u32 {
        let (old, after) = (&self.nodes[joined as usize], &self.nodes[next as usize]);
        let (known, known_after) = (differences(old, &EMPTY), differences(after, &EMPTY));
        // Most items that differ are unknown on one edge, which takes no look at each.
        let kept = known & known_after;
        let (mut unlike_old, mut unlike_next) =
            (known ^ kept, differences(old, after) & known_after);
        let mut result = (u32x16::from_array(*old)
            & !u32x16::from_array(*after).simd_eq(u32x16::ZERO))
        .to_array();
        let mut remaining = kept;
        for index in members(differences(&self.nodes[previous as usize], after) & kept) {
            let child = |node: u32| self.nodes[node as usize][index];
            let (old, before, after) = (child(joined), child(previous), child(next));
            let new = match shift {
                0 => merge(Value(old), Value(after)).0,
                _ => self.join_nodes(shift - FAN_OUT_BITS, [old, before, after], merge),
            };
            result[index] = new;
            unlike_old |= u32::from(new != old) << index;
            unlike_next = unlike_next & !(1 << index) | u32::from(new != after) << index;
            remaining ^= u32::from(new == 0) << index;
        }
        // Returning a node that exists lets later joins skip it.
        if unlike_old == 0 {
            joined
        } else if unlike_next == 0 {
            next
        } else if remaining == 0 {
            0
        } else {
            let node = self.owned(joined);
            self.nodes[node as usize] = result;
            node
        }
    }

    /// Calls `each` with every item that differs between `old` and `new`, and its value in `new`.
    #[inline]
    pub(super) fn diff(&self, old: State, new: State, each: &mut impl FnMut(Item, Value)) {
        if old == new {
            return;
        }
        self.diff_nodes::<false>(self.root_shift, 0, [0, old.0, new.0], &mut |item, _, value| {
            each(item, value)
        });
    }

    /// Like [`Self::diff`], for the items that are known in `within` alone. `each` gets that value before the new one.
    pub(super) fn diff_within(
        &self,
        within: State,
        old: State,
        new: State,
        each: &mut impl FnMut(Item, Value, Value),
    ) {
        self.diff_nodes::<true>(self.root_shift, 0, [within.0, old.0, new.0], each);
    }

    fn diff_nodes<const WITHIN: bool>(
        &self,
        shift: u32,
        first: u32,
        nodes: [u32; 3],
        each: &mut impl FnMut(Item, Value, Value),
    ) {
        let [within, old, new] = nodes.map(|node| &self.nodes[node as usize]);
        let wanted = if WITHIN { differences(within, &EMPTY) } else { !0 };
        for index in members(differences(old, new) & wanted) {
            let item = first | (index as u32) << shift;
            match shift {
                0 => each(Item(item), Value(within[index]), Value(new[index])),
                _ => self.diff_nodes::<WITHIN>(
                    shift - FAN_OUT_BITS,
                    item,
                    [within[index], old[index], new[index]],
                    each,
                ),
            }
        }
    }
}

/// A bit for each index at which two nodes differ.
#[inline(always)]
fn differences(a: &Node, b: &Node) -> u32 {
    u32x16::from_array(*a).simd_eq(u32x16::from_array(*b)).to_bitmask() ^ 0xffff
}

#[inline(always)]
fn members(mut lanes: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (lanes != 0).then(|| lanes.trailing_zeros() as usize % FAN_OUT);
        lanes &= lanes.wrapping_sub(1);
        index
    })
}
