//! The result of the analysis: where each variable is, over which instructions.

use bevy_ecs::component::Component;
use mirecs_engine::debug::{DebugLoc, Expression, Expressions, Fragment, Node, Op};
use mirecs_engine::ids;
use mirecs_engine::ir::{Inst, LiteralId};
use mirecs_engine::table::{Id, Span};
use mirecs_engine::target::PhysReg;

use super::variables::FragmentId;

ids! {
    /// A row of [`Locations::variables`].
    pub struct VariableId;
}

/// A moment in a function's layout: at the start of an instruction, or while it runs.
///
/// The second matters for calls. A debugger looks a caller up at the return address minus one,
/// so a location that a call destroys lasts from the call's start only until the point inside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point(u32);

impl Point {
    /// After every other.
    pub(super) const NEVER: Self = Self(u32::MAX);

    /// The start of the instruction in `row`, which may be one past the last.
    #[inline]
    pub fn before(row: usize) -> Self {
        Self(2 * row as u32)
    }

    /// Just after the first byte of the instruction in `row`.
    #[inline]
    pub fn inside(row: usize) -> Self {
        Self(2 * row as u32 + 1)
    }

    /// The instruction that this point is before or inside.
    #[inline]
    pub fn inst(self) -> Inst {
        Inst(self.0 / 2)
    }

    /// Whether the instruction has started.
    #[inline]
    pub fn is_inside(self) -> bool {
        self.0 % 2 == 1
    }
}

/// An address that stays the same while the function runs, whatever its stack pointer does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u32)] // An address with no padding is copied in one move.
pub enum FrameBase {
    /// The canonical frame address: the caller's stack pointer.
    #[default]
    Cfa,
    /// The stack pointer just after the prologue rounded it down.
    Realigned,
}

impl FrameBase {
    pub(super) const ALL: [Self; 2] = [Self::Cfa, Self::Realigned];
}

/// An address in the frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameAddress {
    /// What it is measured from.
    pub base: FrameBase,
    /// The distance in bytes.
    pub offset: i32,
}

impl FrameAddress {
    /// One word that orders as addresses do.
    #[inline]
    pub(super) fn packed(self) -> u64 {
        (self.base as u64) << 32 | u64::from(self.offset.abs_diff(i32::MIN))
    }

    /// The address `bytes` higher, unless that is out of range.
    #[inline]
    pub(super) fn plus(self, bytes: i64) -> Option<Self> {
        Some(Self { offset: bytes.checked_add(self.offset.into())?.try_into().ok()?, ..self })
    }
}

/// A register through which a [`FrameBase`] can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    /// The register.
    pub reg: PhysReg,
    /// It holds the base plus this.
    pub offset: i32,
}

/// The anchor of each [`FrameBase`], indexed by it.
pub type Anchors = [Option<Anchor>; 2];

/// Where one operand of a variable's expression is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In a register, to be zero-extended from the size of that name.
    Register(PhysReg),
    /// In the frame, to be zero-extended.
    Slot {
        /// Where it starts.
        address: FrameAddress,
        /// Its size.
        bytes: u8,
    },
    /// It is this address.
    Address(FrameAddress),
    /// It is this integer.
    Constant(i64),
    /// It is this constant of the function.
    Literal(LiteralId),
    /// It is what this register held when the function was entered.
    EntryValue(PhysReg),
}

/// What a location's expression yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// There is no expression: the one place is the variable.
    Plain,
    /// The variable's value.
    Computed,
    /// The variable's address.
    Memory,
}

/// A variable, or a fragment of one, in one inlined instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrackedVariable {
    /// Its `DILocalVariable`.
    pub node: Node,
    /// The call that its function was inlined at.
    pub inlined_at: DebugLoc,
    /// The part of it that is meant.
    pub fragment: Option<Fragment>,
    /// The source location of its first assignment.
    pub assigned_at: DebugLoc,
}

/// What later steps would otherwise look up in the metadata again, for one variable.
#[derive(Clone, Copy, Debug)]
pub(super) struct Declaration {
    pub scope: Node,
    pub fragment: FragmentId,
    /// The size of the variable or fragment, or 0 if that is unknown.
    pub bits: u32,
    /// [`TrackedVariable::assigned_at`] lies in `scope` itself.
    pub is_assigned_in_scope: bool,
}

/// Says that a variable has one location from one point of the layout up to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// The variable.
    pub variable: VariableId,
    /// The first point.
    pub from: Point,
    /// The first point that is not covered.
    pub to: Point,
    pub(super) form: Form,
    /// One of its places is reached through an anchor.
    pub(super) is_in_frame: bool,
    pub(super) expression: Expression,
    pub(super) places: Span,
}

/// How a debugger finds a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// What the expression yields.
    pub form: Form,
    /// Names place `n` with `DW_OP_LLVM_arg n`, once each and in order. It has no fragment and no `DW_OP_stack_value`.
    pub expression: &'a [Op],
    /// The operands.
    pub places: &'a [Place],
}

/// A point at which a variable that is in scope loses its location.
#[derive(Clone, Copy, Debug)]
pub(super) struct Blank {
    pub at: Point,
    pub variable: VariableId,
    /// MIR must say so even at the start of a block, where every location has ended anyway.
    pub outlasts_block: bool,
}

/// The locations of a function's variables. A pass that moves instructions removes this component.
#[derive(Clone, Debug, Default, Component)]
pub struct Locations {
    pub(super) variables: Vec<TrackedVariable>,
    /// One for each variable.
    pub(super) declarations: Vec<Declaration>,
    /// Indexed by [`FragmentId`].
    pub(super) fragments: Vec<Option<Fragment>>,
    pub(super) ranges: Vec<Range>,
    /// How many times a range runs on into another block.
    pub(super) restatements: usize,
    pub(super) places: Vec<Place>,
    pub(super) expressions: Expressions,
    pub(super) anchors: Vec<(Point, Anchors)>,
    pub(super) blanks: Vec<Blank>,
    /// For each block, where a debugger first looks from its start on. Empty if no variable has a value.
    pub(super) first_stops: Vec<Point>,
    pub(super) covers_frame_variables: bool,
}

impl Locations {
    /// Every variable that the function assigns, whether or not it ever has a location.
    pub fn variables(&self) -> &[TrackedVariable] {
        &self.variables
    }

    /// The variable that a range is about.
    #[inline]
    pub fn variable(&self, id: VariableId) -> &TrackedVariable {
        &self.variables[id.index()]
    }

    /// Every range, ordered by its start. Those of one variable, and of its overlapping fragments, are disjoint.
    pub fn ranges(&self) -> &[Range] {
        &self.ranges
    }

    /// The location that a range gives.
    #[inline]
    pub fn location(&self, range: &Range) -> Location<'_> {
        Location {
            form: range.form,
            expression: &self.expressions[range.expression],
            places: &self.places[range.places.range()],
        }
    }

    /// How to reach the frame from each point on, in order. A base has an anchor wherever a range uses it.
    pub fn anchors(&self) -> &[(Point, Anchors)] {
        &self.anchors
    }

    /// Whether the ranges include the variables that the frame's objects name. They do not
    /// when an object's address is unknown, as in a frame with scalable vectors.
    pub fn covers_frame_variables(&self) -> bool {
        self.covers_frame_variables
    }

    pub(super) fn clear(&mut self) {
        self.variables.clear();
        self.declarations.clear();
        self.fragments.clear();
        self.ranges.clear();
        self.restatements = 0;
        self.places.clear();
        self.expressions.clear();
        self.anchors.clear();
        self.blanks.clear();
        self.first_stops.clear();
        self.covers_frame_variables = false;
    }
}
