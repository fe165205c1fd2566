//! `prologepilog`: gives stack objects their places, and a function its prologue, epilogues and unwind directives.
//! See docs/allocation.md.

pub(crate) mod aarch64;
mod layout;
mod survey;
mod writer;
mod x86;

use bevy_ecs::prelude::*;
use mirecs_engine::debug::DebugLoc;
use mirecs_engine::ir::{
    Block, FrameIndex, Function, Inst, InstFlags, MemoryAccess, MemoryFlags, MemoryTarget,
    ObjectKind, Operand, Rewrite,
};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Arch, ObjectFormat, Opcode, OpcodeFlags, PhysReg};

use crate::expand::{Change, OfInstructions};
use crate::{Diagnostic, Failure};
use layout::Layout;
pub use layout::{MAX_ALIGNMENT, MAX_FRAME_BYTES};
use survey::{Survey, Task};
use writer::Writer;

/// What frame layout needs from a target.
trait Architecture {
    /// The pseudos around a call that has arguments on the stack.
    const CALL_FRAME: [Opcode; 2];
    /// What the prologue saves first, from the highest address down, to make the frame record.
    const RECORD: &[PhysReg];
    /// How many registers one instruction saves, and so what their room is a multiple of.
    const SAVED_TOGETHER: usize;
    /// Objects are addressed from the frame pointer where they can be.
    const PREFERS_FRAME_POINTER: bool;

    /// Makes the frame record, and saves the other registers.
    fn enter(out: &mut Writer, layout: &Layout);
    /// Lowers the stack pointer by at most a page.
    fn lower(out: &mut Writer, bytes: u32);
    /// Writes to the bottom of the stack.
    fn probe(out: &mut Writer);
    fn realign(out: &mut Writer, alignment: u32);
    /// The epilogue. Unless it `is_last`, [`Self::resume`] will follow.
    fn leave(out: &mut Writer, layout: &Layout, is_last: bool);
    /// Tells unwinders that the code after a return still has the frame.
    fn resume(out: &mut Writer);
    /// Whether operand `index` of `inst` is the base of an address that [`Self::address`] can complete.
    fn is_base(function: &Function, inst: Inst, index: usize) -> bool;
    /// Whether that address can take `offset` more.
    fn reaches(_: &Function, _: Inst, _index: usize, _offset: i64) -> bool {
        true
    }
    /// Where it cannot, computes a nearer base. Returns that, and the offset which is left.
    fn approach(
        _: &mut Writer,
        _: Inst,
        _index: usize,
        base: PhysReg,
        offset: i64,
    ) -> (PhysReg, i64) {
        (base, offset)
    }
    /// Makes operand `index` of `inst` mean `base + offset`.
    fn address(function: &mut Function, inst: Inst, index: usize, base: PhysReg, offset: i64);
}

/// Scratch memory for laying out frames.
#[derive(Debug, Default)]
pub struct FrameBuilder {
    survey: Survey,
    layout: Layout,
    rewrite: Rewrite,
    operands: Vec<Operand>,
}

/// Lays out one function's frame. [`FrameBuilder`] does so for many, reusing its memory.
pub fn lay_out_frame(function: &mut Function) -> Result<Change, Diagnostic> {
    FrameBuilder::default().run(function)
}

#[cold]
fn unsupported(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new("unsupported-construct", format!("frame layout does not support {what}"))
}

impl FrameBuilder {
    /// Gives an allocated function its frame. One that has it (`isCalleeSavedInfoValid`) is left alone.
    ///
    /// # Errors
    /// If the frame is past a limit, or the function has a construct that is not supported. It is then as it was.
    pub fn run(&mut self, function: &mut Function) -> Result<Change, Diagnostic> {
        if function.frame.saves_are_known || function.block_count() == 0 {
            return Ok(Change::Nothing);
        }
        if function.triple.format == ObjectFormat::Coff {
            return Err(unsupported("Windows's frames"));
        }
        match function.triple.arch {
            Arch::X86_64 => self.build::<x86::X86>(function),
            Arch::AArch64 => self.build::<aarch64::AArch64>(function),
        }
    }

    fn build<A: Architecture>(&mut self, function: &mut Function) -> Result<Change, Diagnostic> {
        self.survey.take::<A>(function)?;
        self.layout.plan::<A>(function, &self.survey)?;
        function.frame.saves_are_known = true;
        let (layout, tasks) = (&self.layout, &self.survey.tasks);
        if !layout.has_frame && tasks.iter().all(|(_, task)| *task == Task::Return) {
            return Ok(Change::Nothing);
        }
        // The saves read registers that no block lists as live.
        function.properties.tracks_liveness = false;
        self.rewrite.reserve(function.inst_count() + 32);
        let mut out = Writer::new(function, &mut self.rewrite, &mut self.operands);
        let (mut tasks, mut has_returned) = (tasks.iter().peekable(), false);
        for block in out.function.blocks() {
            out.begin(block);
            let rows = out.function.inst_range(block);
            if block == Block(0) && layout.has_frame {
                // Arguments are then described from the first byte on.
                let opcodes = out.function.opcodes()[rows.clone()].iter();
                let body = rows.start + opcodes.take_while(|opcode| opcode.is_debug()).count();
                out.keep(body);
                out.set_context(InstFlags::FRAME_SETUP, DebugLoc::NONE);
                prologue::<A>(&mut out, layout);
            } else if std::mem::take(&mut has_returned) {
                out.keep(rows.start);
                out.set_context(InstFlags::empty(), DebugLoc::NONE);
                A::resume(&mut out);
            }
            while let Some(&(inst, task)) = tasks.next_if(|(inst, _)| inst.index() < rows.end) {
                match task {
                    Task::Address { operand, object } => {
                        describe_store(out.function, inst, object);
                        let (base, offset) = layout.address_of::<A>(out.function, object);
                        let (base, offset) = if A::reaches(out.function, inst, operand, offset) {
                            (base, offset)
                        } else {
                            out.keep(inst.index());
                            out.set_context(InstFlags::empty(), out.function.debug_loc(inst));
                            A::approach(&mut out, inst, operand, base, offset)
                        };
                        A::address(out.function, inst, operand, base, offset);
                    }
                    Task::Drop => out.drop(inst.index()),
                    Task::Return if layout.has_frame => {
                        out.keep(inst.index());
                        out.set_context(InstFlags::FRAME_DESTROY, out.function.debug_loc(inst));
                        let is_last = block.index() + 1 == out.function.block_count();
                        A::leave(&mut out, layout, is_last);
                        has_returned = true;
                    }
                    Task::Return => {}
                }
            }
        }
        out.keep(out.function.inst_count());
        function.apply(&mut self.rewrite);
        Ok(Change::Instructions)
    }
}

/// Says which object a store reaches. With an index in its address, it might otherwise seem to reach the spill slots.
#[inline]
fn describe_store(function: &mut Function, inst: Inst, object: FrameIndex) {
    if function.frame[object].kind == ObjectKind::Default
        && function.target().flags(function.opcode(inst)).contains(OpcodeFlags::MAY_STORE)
        && function.memory(inst).is_empty()
    {
        let mut access =
            MemoryAccess::new(MemoryFlags::STORE, None, MemoryTarget::Frame(object), 0);
        access.log_alignment = Some(0);
        let (memory, mut row) = (function.memory_lists.intern(&[access]), function.row(inst));
        function.set_memory(&mut row, memory);
        function.set_row(inst, row);
    }
}

/// Touches every page on the way down, so that no frame can step over a thread's guard page.
fn prologue<A: Architecture>(out: &mut Writer, layout: &Layout) {
    const PAGE: u32 = 4096;
    /// The most that a callee may assume to lie untouched above its stack pointer.
    const UNTOUCHED: u32 = 1024;

    A::enter(out, layout);
    for _ in 0..layout.local_bytes / PAGE {
        A::lower(out, PAGE);
        A::probe(out);
    }
    let mut untouched = layout.local_bytes % PAGE;
    if untouched != 0 {
        A::lower(out, untouched);
    }
    if let Some(alignment) = layout.realignment {
        if untouched + alignment > PAGE {
            A::probe(out);
            untouched = 0;
        }
        A::realign(out, alignment);
        untouched += alignment;
    }
    if untouched > UNTOUCHED {
        A::probe(out);
    }
}

/// `prologepilog`, for every function.
pub fn lay_out_frames(
    mut commands: Commands,
    mut functions: Query<(Entity, &mut Function), Without<Failure>>,
    mut builder: Local<FrameBuilder>,
) {
    for (entity, mut function) in &mut functions {
        match builder.run(&mut function) {
            Ok(Change::Nothing) => continue,
            Ok(_) => commands.entity(entity).remove::<OfInstructions>(),
            Err(diagnostic) => commands.entity(entity).insert(Failure::from(diagnostic)),
        };
    }
}
