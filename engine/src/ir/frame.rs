//! The stack frame and its objects.

use std::ops::Index;

use super::{Block, Str};
use crate::debug::{DebugLoc, Expression, Node};
use crate::ids;
use crate::table::Id;
use crate::target::PhysReg;

ids! {
    /// A row of [`Frame::objects`], fixed or not.
    pub struct FrameIndex;
}

/// What a stack object is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ObjectKind {
    /// A local or an argument, which the program may point to.
    #[default]
    Default,
    /// Room for a register, which no pointer reaches.
    SpillSlot,
    /// A dynamic allocation.
    VariableSized,
}

/// An entry of `stack:` or `fixedStack:`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameObject {
    /// Its number in MIR text, where fixed objects are numbered apart from the others.
    /// The printer raises one that is not above the number before it, so a new object may have 0.
    pub id: u32,
    /// The name of its alloca.
    pub name: Str,
    /// The calling convention fixes its place.
    pub is_fixed: bool,
    /// What it is for.
    pub kind: ObjectKind,
    /// Once the frame is laid out, its distance from the CFA, leaving out any realignment.
    pub offset: i64,
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment in bytes, or 0 if none is stated.
    pub alignment: u32,
    /// Its `stack-id`, such as `scalable-vector`; empty for the ordinary stack.
    pub stack: Str,
    /// The function never writes it.
    pub is_immutable: bool,
    /// The program may point to it, although it is fixed.
    pub is_aliased: bool,
    /// The callee-saved register that it holds.
    pub saves: Option<PhysReg>,
    /// The epilogue does not put the saved value back in its register.
    pub is_never_restored: bool,
    /// Its place in the block of locals that is allocated before the frame is laid out.
    pub local_offset: Option<i64>,
}

/// A variable whose home is a stack object: its `debug-info-variable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameVariable {
    /// The object.
    pub object: FrameIndex,
    /// The variable.
    pub variable: Node,
    /// What turns the object's address into the variable's.
    pub expression: Expression,
    /// Gives the variable's inlined-at chain.
    pub location: DebugLoc,
}

impl Frame {
    /// The offset at which the saved registers start, if they are not fixed objects. llc may put a local in their
    /// padding, and realigning the stack does not move that.
    pub fn save_area_start(&self) -> Option<i64> {
        let saves = self.objects.iter().filter(|object| object.saves.is_some() && !object.is_fixed);
        saves.map(|object| object.offset).min()
    }
}

/// A function's stack frame.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// Its objects.
    pub objects: Vec<FrameObject>,
    /// The variables that live in them. Several may share an object.
    pub variables: Vec<FrameVariable>,
    /// How far the prologue lowers the stack pointer, leaving out any realignment.
    pub stack_size: u64,
    /// The blocks that hold the prologue, if it is not in the entry.
    pub save_points: Vec<Block>,
    /// The blocks that hold the epilogue, if it is not at the returns.
    pub restore_points: Vec<Block>,
    /// The callee-saved registers have been given their objects: `isCalleeSavedInfoValid`.
    pub saves_are_known: bool,
    /// The object that holds the stack protector's guard.
    pub stack_protector: Option<FrameIndex>,
    /// The object that holds the context for `setjmp`-based exceptions.
    pub function_context: Option<FrameIndex>,
}

impl Frame {
    pub(super) fn clear(&mut self) {
        self.objects.clear();
        self.variables.clear();
        self.save_points.clear();
        self.restore_points.clear();
        self.saves_are_known = false;
        (self.stack_size, self.stack_protector, self.function_context) = (0, None, None);
    }
}

impl Index<FrameIndex> for Frame {
    type Output = FrameObject;

    #[inline]
    fn index(&self, index: FrameIndex) -> &FrameObject {
        &self.objects[index.index()]
    }
}

impl super::Function {
    /// A bit for each root register that the function saves for its caller, and receives no argument in.
    pub fn callers_roots(&self) -> u128 {
        let target = self.target();
        let saved = target.roots_of(self.frame.objects.iter().filter_map(|object| object.saves));
        saved & !target.roots_of(self.live_ins.iter().map(|live_in| live_in.reg))
    }
}
