//! Where everything in a frame lies.
//!
//! From the canonical frame address down: the frame record, the saved registers, the stack objects, and
//! the outgoing arguments. The stack pointer stays where the prologue leaves it.

use mirecs_engine::ir::{FrameIndex, FrameObject, Function, ObjectKind, Str};
use mirecs_engine::table::refill;
use mirecs_engine::target::PhysReg;

use super::survey::Survey;
use super::{Architecture, unsupported};
use crate::Diagnostic;

/// The most bytes of stack objects, spills and outgoing arguments in a frame.
pub const MAX_FRAME_BYTES: u32 = (1 << 24) - 4096;
/// The greatest alignment of a stack object.
pub const MAX_ALIGNMENT: u32 = 4096;

const STACK_ALIGNMENT: u32 = 16;
/// The size of the frame record, and so how far the frame pointer is below the canonical frame address.
pub(super) const RECORD_BYTES: i64 = 16;

/// A register, and where it is saved, from the canonical frame address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Save {
    pub reg: PhysReg,
    pub offset: i64,
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    /// A function that calls nothing and stores nothing has no prologue.
    pub has_frame: bool,
    /// From the highest address down, without the frame record.
    pub saves: Vec<Save>,
    /// The room that they take.
    pub saved_bytes: u32,
    /// How far the stack pointer goes below them, before any realignment.
    pub local_bytes: u32,
    /// The alignment that the stack pointer is rounded down to, if the convention's is too little.
    pub realignment: Option<u32>,
    /// For each object that is not fixed, its distance above the stack pointer.
    heights: Vec<u32>,
}

impl Layout {
    /// Gives the function's objects their offsets, and adds those of the saved registers.
    pub(super) fn plan<A: Architecture>(
        &mut self,
        function: &mut Function,
        survey: &Survey,
    ) -> Result<(), Diagnostic> {
        let top = self.stack_objects::<A>(function, survey)?;
        self.choose_saves::<A>(function, survey);
        self.local_bytes =
            (self.saved_bytes + top).next_multiple_of(STACK_ALIGNMENT) - self.saved_bytes;
        let target = function.target();
        let overwrites_record =
            A::RECORD.iter().any(|&reg| survey.written & target.written_roots(reg) != 0);
        self.has_frame = survey.has_calls
            || overwrites_record
            || self.saved_bytes + self.local_bytes != 0
            || !function.frame.objects.is_empty()
            || reads_frame_pointer(function);
        if !self.has_frame {
            return Ok(());
        }

        let (frame, depth) = (&mut function.frame, self.depth());
        let pushed = i64::from(target.return_address_bytes());
        frame.stack_size = (depth - pushed) as u64;
        for (object, &height) in frame.objects.iter_mut().zip(&self.heights) {
            if !object.is_fixed {
                (object.offset, object.local_offset) = (i64::from(height) - depth, None);
            }
        }
        let record =
            A::RECORD.iter().zip(1..).map(|(&reg, rank)| Save { reg, offset: -pushed - 8 * rank });
        frame.objects.extend(record.chain(self.saves.iter().copied()).map(|save| FrameObject {
            is_fixed: true,
            kind: ObjectKind::SpillSlot,
            offset: save.offset,
            size: 8,
            alignment: 8,
            saves: Some(save.reg),
            ..FrameObject::default()
        }));
        Ok(())
    }

    /// Fills `heights`, and returns where the highest object ends.
    fn stack_objects<A: Architecture>(
        &mut self,
        function: &Function,
        survey: &Survey,
    ) -> Result<u32, Diagnostic> {
        let objects = &function.frame.objects;
        refill(&mut self.heights, objects.len(), 0);
        let (mut top, mut most_aligned) = (survey.outgoing_bytes, STACK_ALIGNMENT);
        // Spills are accessed most, so they lie next to the base, where offsets are short.
        for spills in [!A::PREFERS_FRAME_POINTER, A::PREFERS_FRAME_POINTER] {
            for (object, height) in objects.iter().zip(&mut self.heights) {
                if (object.kind == ObjectKind::SpillSlot) != spills {
                    continue;
                }
                check(object)?;
                if !object.is_fixed {
                    let start =
                        top.min(u32::MAX.into()).next_multiple_of(object.alignment.max(1).into());
                    (*height, top) = (start as u32, start.saturating_add(object.size));
                    most_aligned = most_aligned.max(object.alignment);
                }
            }
        }
        self.realignment = Some(most_aligned).filter(|&alignment| alignment > STACK_ALIGNMENT);
        u32::try_from(top).ok().filter(|&top| top <= MAX_FRAME_BYTES).ok_or_else(|| {
            let message =
                format!("the frame needs {top} bytes, and the limit is {MAX_FRAME_BYTES}");
            Diagnostic::new("frame-size", message)
        })
    }

    fn choose_saves<A: Architecture>(&mut self, function: &Function, survey: &Survey) {
        let target = function.target();
        self.saves.clear();
        let is_vector =
            |reg| target.reg_part(reg).is_some_and(|part| target.root_bytes(part.root) > 8);
        let (group, mut bytes) = (8 * A::SAVED_TOGETHER as u32, 0u32);
        for &reg in function.triple.callee_saved() {
            if survey.written & target.written_roots(reg) == 0 || A::RECORD.contains(&reg) {
                continue;
            }
            if self.saves.last().is_some_and(|last| is_vector(last.reg) != is_vector(reg)) {
                bytes = bytes.next_multiple_of(group);
            }
            // Each group fills from its lowest address, where a push puts a register that has no partner.
            let (start, within) = (bytes - bytes % group, bytes % group);
            let offset = i64::from(within) - i64::from(start + group) - RECORD_BYTES;
            self.saves.push(Save { reg, offset });
            bytes += 8;
        }
        self.saved_bytes = bytes.next_multiple_of(group);
    }

    /// How far the stack pointer is below the canonical frame address, before any realignment.
    fn depth(&self) -> i64 {
        RECORD_BYTES + i64::from(self.saved_bytes + self.local_bytes)
    }

    /// A register, and an object's offset from it.
    #[inline]
    pub(super) fn address_of<A: Architecture>(
        &self,
        function: &Function,
        object: FrameIndex,
    ) -> (PhysReg, i64) {
        let (target, object) = (function.target(), &function.frame[object]);
        if object.is_fixed || (A::PREFERS_FRAME_POINTER && self.realignment.is_none()) {
            (target.frame_pointer(), object.offset + RECORD_BYTES)
        } else {
            (target.stack_pointer(), object.offset + self.depth())
        }
    }
}

fn reads_frame_pointer(function: &Function) -> bool {
    let pointer = Some(function.target().frame_pointer());
    let mut code = function.all_insts().filter(|&inst| !function.opcode(inst).is_debug());
    code.any(|inst| function.operands(inst).any(|operand| operand.as_physical() == pointer))
}

#[inline]
fn check(object: &FrameObject) -> Result<(), Diagnostic> {
    if object.kind == ObjectKind::VariableSized {
        Err(unsupported("stack objects of variable size"))
    } else if object.stack != Str::EMPTY {
        Err(unsupported("stack objects with a stack-id, such as scalable vectors"))
    } else if object.is_fixed && !(0..=MAX_FRAME_BYTES.into()).contains(&object.offset) {
        Err(unsupported("fixed stack objects outside the arguments"))
    } else if !object.alignment.max(1).is_power_of_two() {
        Err(unsupported("an alignment that is not a power of two"))
    } else if !object.is_fixed && object.alignment > MAX_ALIGNMENT {
        Err(unsupported(format!("an alignment above {MAX_ALIGNMENT}")))
    } else {
        Ok(())
    }
}
