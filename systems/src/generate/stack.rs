//! The stack frame of a generated function, with its prologue and epilogue.

use mirecs_engine::ir::{
    FrameIndex, FrameObject, FunctionLiveIn, Inst, InstFlags, LiveIn, MemoryFlags, ObjectKind, Reg,
};
use mirecs_engine::target::PhysReg;
use mirecs_engine::target::shapes::Shape;

use super::builder::Builder;

/// The kind of frame.
#[derive(Clone, Copy, Default)]
pub struct Features {
    /// Implied by each of the others.
    pub has_frame_pointer: bool,
    pub is_realigned: bool,
    pub has_dynamic_allocation: bool,
}

/// A frame: the saved registers, and below them the objects.
pub struct Stack {
    pub features: Features,
    /// How far the stack pointer is below where the prologue left it.
    pub displacement: i32,
    /// In the order of pushing.
    pub saved: Vec<PhysReg>,
    /// The distances from the CFA to the frame pointer, to the last saved register, and to the lowest object.
    depths: [i32; 3],
}

impl Stack {
    /// Lays out objects of these kinds and sizes upwards as the first of the frame, and appends the prologue.
    pub fn enter(
        builder: &mut Builder,
        mut features: Features,
        saved: &[PhysReg],
        objects: impl Iterator<Item = (ObjectKind, i32)> + Clone,
    ) -> Self {
        let (target, palette) = (builder.function.target(), builder.palette);
        let [sp, fp, bp] = [target.stack_pointer(), target.frame_pointer(), target.base_pointer()];
        features.has_frame_pointer |= features.is_realigned || features.has_dynamic_allocation;
        let has_base_pointer = features.is_realigned && features.has_dynamic_allocation;
        let pointers = [
            features.has_frame_pointer.then_some(fp),
            palette.link,
            has_base_pointer.then_some(bp),
        ];
        let saved: Vec<_> = pointers.into_iter().flatten().chain(saved.iter().copied()).collect();

        let entry = i32::from(target.return_address_bytes());
        let saves = entry + palette.push_bytes * saved.len() as i32;
        let size = objects.clone().map(|(_, size)| size).sum::<i32>();
        let round = |bytes: i32, to: u32| (bytes as u32).next_multiple_of(to) as i32;
        let depth =
            if features.is_realigned { saves + round(size, 32) } else { round(saves + size, 16) };

        let frame = &mut builder.function.frame;
        frame.stack_size = (depth - entry) as u64;
        let mut add = |object: FrameObject, offset: i32, size: i32| {
            let (id, offset, size) = (frame.objects.len() as u32, offset.into(), size as u64);
            frame.objects.push(FrameObject { id, offset, size, ..object });
        };
        let plain = FrameObject { alignment: 4, ..Default::default() };
        let mut offset = -depth;
        for (kind, size) in objects {
            let alignment = if features.is_realigned && offset == -depth { 32 } else { 4 };
            add(FrameObject { kind, alignment, ..plain }, offset, size);
            offset += size;
        }
        for (count, &reg) in (1..).zip(&saved) {
            let (kind, is_fixed) = (ObjectKind::SpillSlot, palette.link.is_none());
            let offset = -entry - count * palette.push_bytes;
            add(FrameObject { kind, is_fixed, saves: Some(reg), ..plain }, offset, 8);
        }
        if features.has_dynamic_allocation {
            add(FrameObject { kind: ObjectKind::VariableSized, ..plain }, 0, 0);
        }

        let arguments = palette.arguments.into_iter().chain([palette.vectors[0]]);
        builder
            .function
            .live_ins
            .extend(arguments.clone().map(|reg| FunctionLiveIn { reg, copy: None }));
        let live: Vec<_> = arguments.chain(saved.iter().copied()).map(LiveIn::from).collect();
        builder.function.set_block_live_ins(Default::default(), &live);

        builder.flags = InstFlags::FRAME_SETUP;
        let offset = |to: PhysReg, amount| Shape::Offset { to: to.into(), from: sp.into(), amount };
        for &reg in &saved {
            builder.emit(Shape::Push(reg.into()));
            if reg == fp {
                builder.emit(offset(fp, 0));
            }
        }
        builder.emit(match features.is_realigned {
            true => Shape::Realign { bytes: depth - saves },
            false => offset(sp, saves - depth),
        });
        if has_base_pointer {
            builder.emit(offset(bp, 0));
        }
        builder.flags = InstFlags::empty();
        Self {
            features,
            displacement: 0,
            saved,
            depths: [entry + palette.push_bytes, saves, depth],
        }
    }

    /// Appends the epilogue, but for the return.
    pub fn leave(&self, builder: &mut Builder) {
        let (target, [to_frame_pointer, saves, depth]) = (builder.function.target(), self.depths);
        let (from, amount) =
            match self.features.is_realigned || self.features.has_dynamic_allocation {
                true => (target.frame_pointer(), to_frame_pointer - saves),
                false => (target.stack_pointer(), depth - saves + self.displacement),
            };
        builder.flags = InstFlags::FRAME_DESTROY;
        builder.emit(Shape::Offset {
            to: target.stack_pointer().into(),
            from: from.into(),
            amount,
        });
        for &reg in self.saved.iter().rev() {
            builder.emit(Shape::Pop(reg.into()));
        }
        builder.flags = InstFlags::empty();
    }

    /// A register and an offset that reach `object`.
    pub fn address(&self, builder: &mut Builder, object: FrameIndex) -> (Reg, i32) {
        let (target, [to_frame_pointer, _, depth]) = (builder.function.target(), self.depths);
        let FrameObject { offset, is_fixed, .. } = builder.function.frame[object];
        let Features { has_frame_pointer, is_realigned, has_dynamic_allocation } = self.features;
        let (base, distance) = match (is_realigned, has_dynamic_allocation) {
            (true, _) if is_fixed => (target.frame_pointer(), to_frame_pointer),
            (true, true) => (target.base_pointer(), depth),
            (false, true) => (target.frame_pointer(), to_frame_pointer),
            (false, _) if has_frame_pointer && builder.rng.bool() => {
                (target.frame_pointer(), to_frame_pointer)
            }
            _ => (target.stack_pointer(), depth + self.displacement),
        };
        (base.into(), offset as i32 + distance)
    }

    /// Appends a load or a store of `bytes` at an offset in an object, if the target has one.
    pub fn transfer(
        &self,
        builder: &mut Builder,
        access: MemoryFlags,
        reg: PhysReg,
        (object, within): (FrameIndex, i32),
        bytes: u8,
    ) -> Option<Inst> {
        let (base, start) = self.address(builder, object);
        let offset = start + within;
        let inst = builder.emit(match access == MemoryFlags::LOAD {
            true => Shape::Load { to: reg.into(), base, offset, bytes },
            false => Shape::Store { from: reg.into(), base, offset, bytes },
        })?;
        builder.note_accesses(inst, access, bytes, [(object, within)]);
        Some(inst)
    }
}
