//! What the checker found.

use mirecs_engine::debug::{Fragment, Node};
use mirecs_engine::ir::{Function, Inst};
use rustc_hash::FxHashMap;

use super::judge::{Availability, Pair, Verdict};
use super::variables::Part;

/// The judgement of one function. Instructions are those before the pass unless said otherwise.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The totals.
    pub counts: Counts,
    /// Where a debugger would show a wrong value.
    pub wrong: Vec<WrongLocation>,
    /// Where an available variable has no right description.
    pub losses: Vec<Stretch>,
}

/// Numbers of (instruction, variable fragment) pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Counts {
    /// The value is somewhere that can be described.
    pub available: u64,
    /// Of the available, those whose value is only an entry value.
    pub available_only_as_entry_value: u64,
    /// Of the available, those that are rightly described.
    pub described: u64,
    /// Of the described, those that are described as entry values.
    pub described_as_entry_value: u64,
    /// The description is wrong.
    pub wrong: u64,
    /// The description names a register whose contents are not followed, such as one of the x87 stack.
    pub unjudged: u64,
}

impl Counts {
    /// The share of the available pairs that are described; 1 if there are none.
    pub fn share_described(self) -> f64 {
        if self.available == 0 { 1.0 } else { self.described as f64 / self.available as f64 }
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.available += other.available;
        self.available_only_as_entry_value += other.available_only_as_entry_value;
        self.described += other.described;
        self.described_as_entry_value += other.described_as_entry_value;
        self.wrong += other.wrong;
        self.unjudged += other.unjudged;
    }
}

/// A variable over consecutive instructions of one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    /// The first instruction.
    pub first: Inst,
    /// How many instructions there are, not counting those that become no code.
    pub length: usize,
    /// The part of the variable.
    pub fragment: Option<Fragment>,
    variable: Node,
    is_invented: bool,
}

impl Stretch {
    /// The variable's name, given the two sides that were judged.
    pub fn variable_name<'a>(&self, before: &'a Function, after: &'a Function) -> &'a str {
        let metadata = if self.is_invented { &after.metadata } else { &before.metadata };
        metadata.variable(self.variable).map_or("", |variable| &metadata.strings[variable.name])
    }
}

/// A description that would show a wrong value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongLocation {
    /// Where it is wrong.
    pub stretch: Stretch,
    /// The `DBG_VALUE` or `DBG_VALUE_LIST`, after the pass.
    pub description: Inst,
    /// What made it wrong.
    pub cause: Cause,
}

/// Why a description is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// On some path the place does not hold the value where the description stands.
    NeverRight,
    /// This instruction changed the place, or the register that addresses it.
    Overwritten(Inst),
    /// This call destroys the place while the description still covers its return address minus one.
    Callee(Inst),
    /// This debug instruction gave the variable another value.
    Reassigned(Inst),
}

impl Cause {
    /// The instruction to blame, unless that is the description itself.
    pub fn culprit(self) -> Option<Inst> {
        match self {
            Self::NeverRight => None,
            Self::Overwritten(inst) | Self::Callee(inst) | Self::Reassigned(inst) => Some(inst),
        }
    }
}

/// Merges the pairs of consecutive instructions that have the same detail.
pub(super) struct Stretches<T> {
    list: Vec<(Stretch, T)>,
    /// Each part's last stretch, and the sequence number that would extend it.
    last: FxHashMap<Part, (usize, usize)>,
}

impl<T> Default for Stretches<T> {
    fn default() -> Self {
        Self { list: Vec::new(), last: FxHashMap::default() }
    }
}

impl<T: PartialEq> Stretches<T> {
    pub fn add(&mut self, pair: &Pair, detail: T) {
        let &Pair { inst: first, sequence, part, variable: (variable, _), is_invented, .. } = pair;
        let row = match self.last.get(&part) {
            Some(&(row, next)) if next == sequence && self.list[row].1 == detail => row,
            _ => {
                let fragment = part.fragment;
                let stretch = Stretch { first, length: 0, fragment, variable, is_invented };
                self.list.push((stretch, detail));
                self.list.len() - 1
            }
        };
        self.list[row].0.length += 1;
        self.last.insert(part, (row, sequence + 1));
    }

    pub fn finish(self) -> impl Iterator<Item = (Stretch, T)> {
        self.list.into_iter()
    }
}

#[derive(Default)]
pub(super) struct Builder {
    counts: Counts,
    wrong: Stretches<(Inst, Cause)>,
    losses: Stretches<()>,
}

impl Builder {
    pub fn add(&mut self, pair: &Pair) {
        let counts = &mut self.counts;
        match pair.verdict {
            Verdict::Wrong { description, cause } => {
                counts.wrong += 1;
                self.wrong.add(pair, (description, cause));
            }
            Verdict::Unjudged => counts.unjudged += 1,
            Verdict::Absent | Verdict::Right { .. } => {}
        }
        if pair.availability == Availability::Nowhere {
            return;
        }
        counts.available += 1;
        counts.available_only_as_entry_value +=
            u64::from(pair.availability == Availability::EntryValueOnly);
        if let Verdict::Right { is_entry_value } = pair.verdict {
            counts.described += 1;
            counts.described_as_entry_value += u64::from(is_entry_value);
        } else {
            self.losses.add(pair, ());
        }
    }

    pub fn finish(self) -> Report {
        let wrong = self.wrong.finish();
        let wrong = wrong.map(|(stretch, (description, cause))| WrongLocation {
            stretch,
            description,
            cause,
        });
        let losses = self.losses.finish().map(|(stretch, ())| stretch).collect();
        Report { counts: self.counts, wrong: wrong.collect(), losses }
    }
}
