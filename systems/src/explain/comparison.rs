//! Where another implementation's locations differ from ours, as the checker judges them.

use std::ops::Range;

use mirecs_engine::debug::{Fragment, Node};
use mirecs_engine::ir::{Function, Inst};
use mirecs_engine::table::Id;
use rustc_hash::FxHashMap;

use super::Explainer;
use crate::check::judge::{self, judge};
use crate::check::{Cause, Mismatch};
use crate::live_debug_values::Point;

/// The variable that a [`Difference`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject<'a> {
    /// An index into [`Explainer::variables`].
    Known(usize),
    /// A variable or fragment that the input never assigns, with its name.
    Invented(&'a str, Option<Fragment>),
}

/// How the other implementation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It would show a wrong value.
    Wrong {
        /// Its `DBG_VALUE`.
        description: Inst,
        /// What makes that wrong.
        cause: Cause,
    },
    /// It has a right location where we have none.
    Better,
    /// It has no location where we have one.
    Worse,
}

/// One verdict on one variable, over consecutive instructions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference<'a> {
    /// The variable.
    pub subject: Subject<'a>,
    /// The instructions' indices in [`Explainer::stops`].
    pub stops: Range<usize>,
    /// The verdict.
    pub verdict: Verdict,
}

impl<'a> Explainer<'a> {
    /// Compares our locations with those of `other`, which a LiveDebugValues pass made from this function.
    /// The differences are in order of their start.
    ///
    /// # Errors
    /// If the two differ in anything but debug instructions.
    pub fn compare(&self, other: &'a Function) -> Result<Vec<Difference<'a>>, Mismatch> {
        let keyed = self.variables.iter().enumerate().filter_map(|(index, &variable)| {
            let scope = self.scopes.scope_of(self.function, variable)?;
            Some(((variable.node, scope, variable.fragment), (index, self.timeline.of(variable))))
        });
        let known: FxHashMap<(Node, u32, _), _> = keyed.collect();
        let mut differences: Vec<Difference> = Vec::new();
        let mut latest = FxHashMap::<Subject, usize>::default();
        judge(self.function, other, |pair| {
            let ((node, scope), fragment) = (pair.variable, pair.part.fragment);
            let ours = known.get(&(node, scope, fragment)).filter(|_| !pair.is_invented);
            let at = Point::inside(pair.inst.index());
            let is_located = ours.is_some_and(|(_, ranges)| ranges.covering(at).is_some());
            let verdict = match pair.verdict {
                judge::Verdict::Wrong { description, cause } => {
                    Verdict::Wrong { description, cause }
                }
                judge::Verdict::Right { .. } if !is_located => Verdict::Better,
                judge::Verdict::Absent if is_located => Verdict::Worse,
                _ => return,
            };
            let side = if pair.is_invented { other } else { self.function };
            let subject = match ours {
                Some(&(index, _)) => Subject::Known(index),
                None => Subject::Invented(side.metadata.name(node), fragment),
            };
            let stop = self.stop_of(pair.inst);
            match latest.get(&subject).map(|&row| &mut differences[row]) {
                Some(last) if last.stops.end == stop && last.verdict == verdict => {
                    last.stops.end += 1;
                }
                _ => {
                    latest.insert(subject, differences.len());
                    differences.push(Difference { subject, stops: stop..stop + 1, verdict });
                }
            }
        })?;
        Ok(differences)
    }
}
