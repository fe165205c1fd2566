//! Judges the variable locations in any implementation's output. It shares no dataflow with the analysis.
//!
//! A variable is *available* in a place when, on every path from entry, the place holds the value of the last
//! assignment on that path. Describing it anywhere else is *wrong*; leaving it undescribed is a *loss*.
//!
//! # The lattice
//!
//! A state gives a symbol to each byte of each register, of the frame, of each numbered value and of each operand of
//! each variable's last assignment. Bytes with one symbol are equal on every path. A symbol is a constant, a byte of a
//! register on entry, a byte of a frame address, or opaque. A byte with no symbol equals no other.
//!
//! The meet of two states keeps the equalities that both have: each pair of symbols becomes one symbol. A variable
//! survives it if both sides apply the same expression. An unreached block is the top, so unreachable code has no say.
//!
//! # The transfer rules
//!
//! - A copy, load, store or constant move copies symbols. Whatever else an instruction may write loses its symbols.
//! - A call or a store through a pointer wipes the frame, but for spill slots and immutable arguments.
//!   Bytes below the stack pointer are wiped by a call, and those below its red zone at once.
//! - A numbered instruction or `DBG_PHI` gives its number the symbols of its result.
//! - An assignment ends the overlapping fragments, then takes the symbols of its operands. An operand that reads a spill
//!   slot is the slot's contents; any other memory is a home, of which the operand is the address. A reference that its
//!   definition does not dominate waits for the definition's next execution.
//! - A landing pad sees the state just after the call that threw.
//! - Where a call may return twice, whatever later code may store or assign is wiped.
//!
//! # The judgement
//!
//! A description is right at an instruction if it applies the assignment's expression to the assignment's symbols,
//! before the instruction, between the members of a bundle and, at a call, once the callee has destroyed what it may.

mod alignment;
pub(crate) mod code;
mod emitter;
mod flow;
mod frame;
pub(crate) mod judge;
mod machine;
mod meaning;
mod references;
mod report;
mod state;
mod symbols;
pub(crate) mod variables;

use mirecs_engine::ir::Function;
use rustc_hash::FxHashSet;

pub use alignment::Mismatch;
use judge::{Availability, judge};
pub use report::{Cause, Counts, Report, Stretch, WrongLocation};

/// Judges the locations in `after` against the assignments in `before`.
///
/// # Errors
/// If the two differ in anything but debug instructions.
pub fn check(before: &Function, after: &Function) -> Result<Report, Mismatch> {
    let mut report = report::Builder::default();
    judge(before, after, |pair| report.add(pair))?;
    Ok(report.finish())
}

/// Where `reference` describes a variable rightly and `candidate` does not. Both were made from `before`.
///
/// Only pairs that are available count, so a stale copy in memory that any pointer could overwrite does not.
///
/// # Errors
/// If either differs from `before` in anything but debug instructions.
pub fn shortfalls(
    before: &Function,
    reference: &Function,
    candidate: &Function,
) -> Result<Vec<Stretch>, Mismatch> {
    let mut lost = FxHashSet::default();
    judge(before, candidate, |pair| {
        if pair.availability != Availability::Nowhere && !pair.verdict.is_right() {
            lost.insert((pair.inst, pair.variable, pair.part.fragment));
        }
    })?;
    let mut stretches = report::Stretches::default();
    judge(before, reference, |pair| {
        if pair.verdict.is_right() && lost.contains(&(pair.inst, pair.variable, pair.part.fragment))
        {
            stretches.add(pair, ());
        }
    })?;
    Ok(stretches.finish().map(|(stretch, ())| stretch).collect())
}
