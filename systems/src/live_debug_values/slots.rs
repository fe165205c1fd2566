//! The places in the frame that hold values, each starting at an address that some access uses.

use hashbrown::HashMap;
use mirecs_engine::table::{Id, ids_in};
use rustc_hash::FxBuildHasher;

use super::locations::{FrameAddress, FrameBase};
use super::state::Item;

/// Bytes of the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    pub base: FrameBase,
    pub start: i32,
    pub end: i32,
}

impl Extent {
    /// The `bytes` from `address` on, or all of them.
    pub(super) fn at(address: FrameAddress, bytes: Option<u32>) -> Self {
        let end = bytes.map_or(i32::MAX, |bytes| address.offset.saturating_add_unsigned(bytes));
        Self { base: address.base, start: address.offset, end }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub address: FrameAddress,
    /// The size of the widest access.
    pub bytes: u8,
    /// It is in a spill slot, and so is no variable's home.
    pub is_spill: bool,
    /// It shares bytes with another slot.
    pub overlaps: bool,
}

#[derive(Debug, Default)]
pub(super) struct Slots {
    /// Registers take the items before this.
    first_item: usize,
    slots: Vec<Slot>,
    by_address: HashMap<u64, Item, FxBuildHasher>,
    sorted: Vec<(FrameAddress, Item)>,
    widest: u8,
}

impl Slots {
    pub(super) fn reset(&mut self, first_item: usize) {
        self.first_item = first_item;
        self.slots.clear();
        self.by_address.clear();
        self.widest = 0;
    }

    /// One past the last item of a register or slot.
    #[inline]
    pub(super) fn end(&self) -> usize {
        self.first_item + self.slots.len()
    }

    /// The slot that `item` is, if it is one.
    #[inline]
    pub(super) fn get(&self, item: Item) -> Option<&Slot> {
        self.slots.get(item.index().wrapping_sub(self.first_item))
    }

    pub(super) fn starting_at(&self, address: FrameAddress) -> Option<&Slot> {
        self.get(*self.by_address.get(&address.packed())?)
    }

    /// The slot for an access, which is made or widened as need be.
    pub(super) fn access(&mut self, address: FrameAddress, bytes: u8, is_spill: bool) -> Item {
        let fresh = Item::new(self.end());
        let item = *self.by_address.entry(address.packed()).or_insert(fresh);
        if item == fresh {
            self.slots.push(Slot { address, bytes, is_spill, overlaps: false });
        }
        let slot = &mut self.slots[item.index() - self.first_item];
        slot.bytes = slot.bytes.max(bytes);
        self.widest = self.widest.max(bytes);
        item
    }

    /// Readies the slots for [`Self::within`], once all accesses are known.
    pub(super) fn index(&mut self) {
        self.sorted.clear();
        self.sorted.extend(
            self.slots.iter().map(|slot| slot.address).zip(ids_in(self.first_item..self.end())),
        );
        self.sorted.sort_unstable_by_key(|(address, _)| address.packed());
        for (index, &(address, item)) in self.sorted.iter().enumerate() {
            let row = item.index() - self.first_item;
            let extent = Extent::at(address, Some(self.slots[row].bytes.into()));
            for (_, later) in self.sorted[index + 1..]
                .iter()
                .take_while(|(at, _)| at.base == extent.base && at.offset < extent.end)
            {
                self.slots[row].overlaps = true;
                self.slots[later.index() - self.first_item].overlaps = true;
            }
        }
    }

    /// The slots with a byte in `extent`, each with how many of its bytes come before the extent.
    pub(super) fn within(&self, extent: Extent) -> impl Iterator<Item = (Item, u8)> + '_ {
        let lowest = FrameAddress {
            base: extent.base,
            offset: extent.start.saturating_sub(self.widest.into()),
        };
        let candidates = self.sorted
            [self.sorted.partition_point(|(address, _)| address.packed() < lowest.packed())..]
            .iter();
        candidates
            .take_while(move |(address, _)| {
                address.base == extent.base && address.offset < extent.end
            })
            .filter_map(move |&(address, item)| {
                let before = extent.start.saturating_sub(address.offset).max(0) as u8;
                (before < self.get(item)?.bytes).then_some((item, before))
            })
    }
}
