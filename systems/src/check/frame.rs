//! Where the frame's objects lie.

use std::ops::Range;

use mirecs_engine::ir::{FrameIndex, FrameObject, Function, Inst, InstFlags, ObjectKind};
use mirecs_engine::target::effects::Effect;

use super::code::{effects, is_meta};

/// What a frame address is measured from. Bytes under different bases never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Base {
    /// The stack pointer before the call to this function.
    Cfa,
    /// What the prologue rounds the stack pointer down to.
    Aligned,
}

/// One byte of the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot {
    pub base: Base,
    pub offset: i32,
}

impl Slot {
    /// The byte that lies `amount` further up, unless that is 2 GiB from the base.
    pub fn plus(self, amount: i64) -> Option<Self> {
        let offset = i64::from(self.offset).checked_add(amount)?.try_into().ok()?;
        Some(Self { offset, ..self })
    }

    /// The `bytes` that start here.
    pub fn extent(self, bytes: u64) -> Range<Self> {
        self..Self { offset: self.offset.saturating_add(bytes.min(1 << 30) as i32), ..self }
    }
}

/// The facts about a function's frame that hold on every path.
pub struct Layout {
    /// The stack pointer on entry.
    pub entry_stack: Slot,
    /// The stack pointer once the prologue has run.
    pub settled_stack: Option<Slot>,
    /// The instruction that realigns the stack.
    pub realignment: Option<Inst>,
    /// The first instruction after the prologue's last change of the stack pointer that is not part of it.
    pub body: Option<Inst>,
    /// The prologue points the frame pointer at the frame.
    pub has_frame_pointer: bool,
    /// The stack pointer moves by amounts that are known only at run time.
    pub has_dynamic_allocation: bool,
    /// The lowest byte of the function's own objects that a pointer can reach.
    pub lowest_local: Option<Slot>,
    objects: Vec<Option<Range<Slot>>>,
    /// The objects that no pointer reaches, in order.
    private: Vec<Range<Slot>>,
}

impl Layout {
    pub fn new(function: &Function) -> Self {
        let target = function.target();
        let (sp, fp) = (target.stack_pointer(), target.frame_pointer());
        let is_setup = |inst| function.flags(inst).contains(InstFlags::FRAME_SETUP);
        let (mut realignment, mut last_change, mut has_frame_pointer) = (None, None, false);
        let mut below_aligned = 0i64;
        for inst in function.all_insts() {
            if is_setup(inst) && function.defs(inst).any(|def| def.reg == sp.into()) {
                last_change = Some(inst);
            }
            for effect in effects(function, inst) {
                match effect {
                    Effect::Align { to, .. } if is_setup(inst) || to == sp => {
                        realignment.get_or_insert(inst);
                    }
                    _ if !is_setup(inst) => {}
                    Effect::Offset { to, amount, .. } if to == sp && realignment.is_some() => {
                        below_aligned = below_aligned.saturating_add(amount);
                    }
                    Effect::Offset { to, from, .. } | Effect::Copy { to, from, .. } => {
                        has_frame_pointer |= to == fp && from == sp;
                    }
                    _ => {}
                }
            }
        }
        let body = last_change.and_then(|last| {
            let mut later = function.all_insts().skip(last.0 as usize);
            later.find(|&inst| !is_setup(inst) && !is_meta(function, inst))
        });

        let cfa = Slot { base: Base::Cfa, offset: 0 };
        let entry_stack = Slot { offset: -i32::from(target.return_address_bytes()), ..cfa };
        let depth =
            i64::from(-entry_stack.offset).saturating_add_unsigned(function.frame.stack_size);
        let settled_stack = match realignment {
            Some(_) => Slot { base: Base::Aligned, offset: 0 }.plus(below_aligned),
            None => cfa.plus(-depth),
        };
        let save_area = function.frame.save_area_start();
        let place = |object: &FrameObject| {
            let start = if object.kind == ObjectKind::VariableSized
                || !function.strings[object.stack].is_empty()
            {
                None
            } else if object.is_fixed || save_area.is_some_and(|start| object.offset >= start) {
                cfa.plus(object.offset)
            } else {
                settled_stack?.plus(depth.checked_add(object.offset)?)
            };
            Some(start?.extent(object.size))
        };
        let frame = &function.frame.objects;
        let objects: Vec<_> = frame.iter().map(place).collect();
        let private = frame.iter().zip(&objects).filter(|(object, _)| is_private(object));
        let mut private: Vec<_> = private.filter_map(|(_, place)| place.clone()).collect();
        private.sort_by_key(|range| (range.start, range.end));
        let locals = frame
            .iter()
            .zip(&objects)
            .filter(|(object, _)| !object.is_fixed && !is_private(object));
        Self {
            lowest_local: locals.filter_map(|(_, place)| Some(place.as_ref()?.start)).min(),
            entry_stack,
            settled_stack,
            realignment,
            body,
            has_frame_pointer,
            has_dynamic_allocation: frame.iter().any(|o| o.kind == ObjectKind::VariableSized),
            objects,
            private,
        }
    }

    /// The bytes of an object, if they lie at a fixed place.
    pub fn object(&self, object: FrameIndex) -> Option<Range<Slot>> {
        self.objects[object.0 as usize].clone()
    }

    /// If `slot` is in an object that no pointer reaches, how many of its bytes start there.
    pub fn private_bytes_from(&self, slot: Slot) -> Option<usize> {
        let object = self.private[..self.private.partition_point(|o| o.start <= slot)].last()?;
        object.contains(&slot).then(|| object.end.offset.abs_diff(slot.offset) as usize)
    }
}

/// Whether only this function's own direct stores can change the object.
fn is_private(object: &FrameObject) -> bool {
    object.kind == ObjectKind::SpillSlot
        || object.is_fixed && object.is_immutable && !object.is_aliased
}
