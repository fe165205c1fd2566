//! Maps from items to values that share whatever they have in common.
//!
//! Each map is a radix tree. Keeping one for every block costs only what the block changed,
//! and joining or comparing two costs only where they differ.

use mirecs_engine::ids;

use super::values::Value;

ids! {
    /// Something that holds a value: a register, a slot, a part of a variable's assignment, or a reference.
    pub(super) struct Item;
    /// One map. The default maps every item to [`Value::UNKNOWN`].
    pub(super) struct State;
}

const FAN_OUT_BITS: u32 = 4;
const FAN_OUT: usize = 1 << FAN_OUT_BITS;
const USUAL_NODES_PER_BLOCK: usize = 8;

/// Children in an inner node, values in a leaf. Node 0 is all zeros, so it is the empty tree at every level.
type Node = [u32; FAN_OUT];

#[derive(Debug, Default)]
pub(super) struct States {
    nodes: Vec<Node>,
    /// How far to shift an item to get its child in the root.
    root_shift: u32,
    /// Nodes from here on belong to the state being built, and are changed in place.
    frozen: u32,
}

impl States {
    pub(super) fn reset(&mut self, item_count: usize, block_count: usize) {
        self.nodes.clear();
        self.nodes.reserve(USUAL_NODES_PER_BLOCK * block_count);
        self.nodes.push([0; FAN_OUT]);
        self.root_shift = item_count.max(2).saturating_sub(1).ilog2() / FAN_OUT_BITS * FAN_OUT_BITS;
        self.freeze();
    }

    /// Keeps every state as it is now: later changes make new ones.
    #[inline]
    pub(super) fn freeze(&mut self) {
        self.frozen = self.nodes.len() as u32;
    }

    #[inline]
    pub(super) fn get(&self, state: State, item: Item) -> Value {
        let (mut entry, mut shift) = (state.0, self.root_shift);
        loop {
            entry = self.nodes[entry as usize][(item.0 >> shift) as usize % FAN_OUT];
            if shift == 0 {
                return Value(entry);
            }
            shift -= FAN_OUT_BITS;
        }
    }

    #[inline]
    fn owned(&mut self, node: u32) -> u32 {
        if node >= self.frozen {
            return node;
        }
        self.nodes.push(self.nodes[node as usize]);
        self.nodes.len() as u32 - 1
    }

    #[inline]
    pub(super) fn set(&mut self, state: &mut State, item: Item, value: Value) {
        state.0 = self.owned(state.0);
        let (mut node, mut shift) = (state.0 as usize, self.root_shift);
        while shift != 0 {
            let index = (item.0 >> shift) as usize % FAN_OUT;
            let child = self.owned(self.nodes[node][index]);
            self.nodes[node][index] = child;
            (node, shift) = (child as usize, shift - FAN_OUT_BITS);
        }
        self.nodes[node][item.0 as usize % FAN_OUT] = value.0;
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
        let [mut result, before, after] =
            [joined, previous, next].map(|node| self.nodes[node as usize]);
        let mut changed = false;
        for index in differences(&before, &after) {
            let (old, new) = (result[index], after[index]);
            result[index] = match shift {
                _ if old == 0 || new == 0 => 0,
                0 => merge(Value(old), Value(new)).0,
                _ => self.join_nodes(shift - FAN_OUT_BITS, [old, before[index], new], merge),
            };
            changed |= result[index] != old;
        }
        // Returning a node that exists lets later joins skip it.
        if !changed {
            joined
        } else if result == after {
            next
        } else if result == [0; FAN_OUT] {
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
        for index in differences(old, new).filter(|&index| !WITHIN || within[index] != 0) {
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

/// The indices at which two nodes differ. The comparison compiles to vector instructions.
#[inline]
fn differences(a: &Node, b: &Node) -> impl Iterator<Item = usize> + use<> {
    let mut mask =
        (0..FAN_OUT).fold(0u32, |mask, index| mask | u32::from(a[index] != b[index]) << index);
    std::iter::from_fn(move || {
        let index = (mask != 0).then(|| mask.trailing_zeros() as usize % FAN_OUT);
        mask &= mask.wrapping_sub(1);
        index
    })
}
