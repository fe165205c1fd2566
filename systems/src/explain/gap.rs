//! The reasons for which a variable can lack a location.

use mirecs_engine::ir::{Block, Inst};

use super::Status;

/// Why a variable that is in scope has no location. It holds on at least one path to the place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// What happened.
    pub cause: Cause,
    /// It happened to the value before this assignment gave it to the variable.
    pub before: Option<Inst>,
}

impl From<Cause> for Gap {
    fn from(cause: Cause) -> Self {
        Self { cause, before: None }
    }
}

/// What keeps a value from a debugger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// This instruction overwrote the last place that held it.
    Overwritten(Inst),
    /// This call destroyed the last place that held it.
    Call(Inst),
    /// This call may return twice, and later code may change the value in between.
    SecondReturn(Inst),
    /// This instruction gave up the part of the frame that held it, or the means to address that.
    Released(Inst),
    /// No one place holds it on all the paths into this block.
    Join(Block),
    /// This assignment names a value whose definition has been deleted.
    Deleted(Inst),
    /// This assignment gives no value: an earlier pass dropped it.
    Dropped(Inst),
    /// The variable was assigned a value that this instruction computes only later.
    Awaited(Inst),
    /// This assignment is to an overlapping fragment.
    Superseded(Inst),
    /// This assignment's value or expression is one that the analysis cannot follow.
    Unsupported(Inst),
    /// The variable has not been assigned yet.
    Unassigned,
    /// The function has no assignment to the variable at all.
    NeverAssigned,
    /// The variable lives in the frame, which is not set up here.
    NoFrame,
    /// The variable lives in a stack object whose address the analysis does not know.
    UnknownHome,
    /// None of the above: the analysis loses the value on the way into this block.
    Entering(Block),
}

impl Cause {
    /// The instruction to blame.
    pub fn culprit(self) -> Option<Inst> {
        match self {
            Self::Overwritten(inst)
            | Self::Call(inst)
            | Self::SecondReturn(inst)
            | Self::Released(inst)
            | Self::Deleted(inst)
            | Self::Dropped(inst)
            | Self::Awaited(inst)
            | Self::Superseded(inst)
            | Self::Unsupported(inst) => Some(inst),
            Self::Join(_)
            | Self::Unassigned
            | Self::NeverAssigned
            | Self::NoFrame
            | Self::UnknownHome
            | Self::Entering(_) => None,
        }
    }
}

/// What one edge brings to a join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival<'a> {
    /// The variable's status as control leaves the edge's source. Scopes play no part.
    Status(Status<'a>),
    /// The edge closes a loop that the variable goes round with no location. The instruction is the first in the loop
    /// to write a place that it had on the way in.
    Loop(Option<Inst>),
}
