//! What the frame's objects say about its bytes.

use mirecs_engine::ir::{FrameIndex, FrameObject, Function, ObjectKind};
use mirecs_engine::table::{Id, refill};

use crate::live_debug_values::locations::{FrameAddress, FrameBase};
use crate::live_debug_values::program::Roots;

/// Memory that no call and no store through a pointer can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Private {
    Spill,
    /// An argument on the stack. It may be a variable's home.
    Argument,
    /// Where the caller's value of a register is saved. That is no variable's, so it is not followed.
    Saved,
}

impl Private {
    #[inline]
    pub(super) fn of(object: &FrameObject) -> Option<Self> {
        match object.kind {
            ObjectKind::SpillSlot => Some(Self::Spill),
            _ if object.is_fixed && object.is_immutable && !object.is_aliased => {
                Some(Self::Argument)
            }
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    /// The start and end of each private object, in order.
    private: Vec<(i64, i64, Private)>,
    /// By object.
    privacy: Vec<Option<Private>>,
    /// Where each object was last accessed. Code is surer than the object's stated offset.
    accessed_at: Vec<Option<FrameAddress>>,
    /// The offset, as objects state theirs, of the stack pointer after the prologue.
    pub stack_bottom: i64,
    /// Where that is from the realigned base, if there is one.
    pub realigned_bottom: Option<i32>,
    save_area: Option<i64>,
    pub has_dynamic_objects: bool,
    /// Some objects have a size that only the processor knows, so offsets are not what they say.
    pub has_scalable_objects: bool,
    pub is_over_aligned: bool,
}

impl Layout {
    pub(super) fn reset(&mut self, function: &Function, callers: Roots) {
        let objects = &function.frame.objects;
        self.private.clear();
        self.privacy.clear();
        for object in objects {
            let saves_callers =
                object.saves.is_some_and(|reg| function.target().written_roots(reg) & callers != 0);
            let privacy =
                Private::of(object).map(|kind| if saves_callers { Private::Saved } else { kind });
            self.privacy.push(privacy);
            if let Some(kind) = privacy.filter(|_| object.stack == Default::default()) {
                self.private.push((
                    object.offset,
                    object.offset.saturating_add_unsigned(object.size),
                    kind,
                ));
            }
        }
        self.private.sort_unstable_by_key(|&(start, ..)| start);
        refill(&mut self.accessed_at, objects.len(), None);
        self.stack_bottom = (-i64::from(function.target().return_address_bytes()))
            .saturating_sub_unsigned(function.frame.stack_size);
        self.realigned_bottom = None;
        self.save_area = function.frame.save_area_start();
        self.has_dynamic_objects =
            objects.iter().any(|object| object.kind == ObjectKind::VariableSized);
        self.has_scalable_objects = objects.iter().any(|object| object.stack != Default::default());
        self.is_over_aligned =
            objects.iter().any(|object| !object.is_fixed && object.alignment > 16);
    }

    /// What an object is, if it is private.
    #[inline]
    pub(super) fn privacy(&self, object: FrameIndex) -> Option<Private> {
        self.privacy[object.index()]
    }

    /// The private object that holds the `bytes` from `address` on.
    pub(super) fn private_at(&self, address: FrameAddress, bytes: u8) -> Option<Private> {
        let start = match address.base {
            FrameBase::Cfa => i64::from(address.offset),
            FrameBase::Realigned => self
                .stack_bottom
                .saturating_add(i64::from(address.offset) - i64::from(self.realigned_bottom?)),
        };
        let &(_, end, kind) =
            self.private[..self.private.partition_point(|&(first, ..)| first <= start)].last()?;
        (start.saturating_add(bytes.into()) <= end).then_some(kind)
    }

    #[inline]
    pub(super) fn note_access(&mut self, object: FrameIndex, start: Option<FrameAddress>) {
        self.accessed_at[object.index()] = start;
    }

    /// Where the lowest of the function's own objects that a pointer can reach starts.
    pub(super) fn lowest_local(&self, function: &Function) -> Option<FrameAddress> {
        let locals = function.frame.objects.iter().enumerate();
        let locals = locals.filter(|(_, object)| !object.is_fixed && Private::of(object).is_none());
        let addresses =
            locals.filter_map(|(index, _)| self.address_of(function, FrameIndex::new(index)));
        addresses.min_by_key(|address| address.offset)
    }

    /// Where an object starts.
    pub(super) fn address_of(
        &self,
        function: &Function,
        index: FrameIndex,
    ) -> Option<FrameAddress> {
        let object = &function.frame[index];
        self.accessed_at[index.index()].or_else(|| match self.realigned_bottom {
            _ if object.kind == ObjectKind::VariableSized
                || (self.has_scalable_objects && !object.is_fixed) =>
            {
                None
            }
            Some(offset)
                if !object.is_fixed && self.save_area.is_none_or(|start| object.offset < start) =>
            {
                FrameAddress { base: FrameBase::Realigned, offset }
                    .plus(object.offset.checked_sub(self.stack_bottom)?)
            }
            _ => FrameAddress::default().plus(object.offset),
        })
    }
}
