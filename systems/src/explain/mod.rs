//! Says why a variable has no location, wherever it has none.
//!
//! Nothing here follows values. The analysis runs once more, on a copy that makes it show all it knows, and a
//! cause is read off where a range ends or an assignment starts none. The blocks below inherit that cause.

mod comparison;
mod gap;
mod instrumented;
mod scopes;
mod timeline;
mod tracer;

use std::cell::OnceCell;
use std::ops::Range;

use mirecs_engine::debug::{DebugLoc, Fragment, Node};
use mirecs_engine::ir::{Block, Function, Inst};
use mirecs_engine::table::Id;

use crate::cfg::Cfg;
use crate::check::code::is_stop;
use crate::live_debug_values::{Location, Locations, Point};
pub use comparison::{Difference, Subject, Verdict};
pub use gap::{Arrival, Cause, Gap};
use instrumented::Instrumented;
use scopes::ScopeRuns;
use timeline::Timeline;
use tracer::Tracer;

/// A variable, or a fragment of one, in one inlined instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// Its `DILocalVariable`.
    pub node: Node,
    /// The call that its function was inlined at.
    pub inlined_at: DebugLoc,
    /// The part of it that is meant.
    pub fragment: Option<Fragment>,
}

impl Variable {
    /// What `inst` assigns, if it is a debug value.
    fn assigned_by(function: &Function, inst: Inst) -> Option<Self> {
        let value = function.debug_value(inst)?;
        let fragment = Fragment::split(&function.expressions[value.expression]).0;
        let inlined_at = inlined_at(function, function.debug_loc(inst));
        Some(Self { node: value.variable, inlined_at, fragment })
    }

    /// What its fragments have in common.
    fn instance(self) -> (Node, DebugLoc) {
        (self.node, self.inlined_at)
    }
}

fn inlined_at(function: &Function, location: DebugLoc) -> DebugLoc {
    function.location(location).map_or(DebugLoc::NONE, |location| location.inlined_at)
}

/// What a debugger finds of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status<'a> {
    /// It is here.
    Located(Location<'a>),
    /// It is optimised out.
    Missing(Gap),
    /// The instruction lies outside the variable's scope.
    OutOfScope,
}

/// Consecutive instructions at which a variable has one status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period<'a> {
    /// Their indices in [`Explainer::stops`].
    pub stops: Range<usize>,
    /// The status. For a call, it is the one that a debugger sees while the callee runs.
    pub status: Status<'a>,
    /// If the cause is a [`Cause::Join`] of this variable's own paths: what they bring, one of each kind.
    pub arrivals: Vec<(Block, Arrival<'a>)>,
}

/// Answers questions about the variables of one function.
pub struct Explainer<'a> {
    function: &'a Function,
    cfg: Cfg,
    timeline: Timeline<&'a Locations>,
    stops: Vec<Inst>,
    scopes: ScopeRuns,
    variables: Vec<Variable>,
    instrumented: OnceCell<Instrumented>,
}

impl<'a> Explainer<'a> {
    /// `locations` must have been found for `function` as it is.
    pub fn new(function: &'a Function, locations: &'a Locations) -> Self {
        let cfg = Cfg::new(function);
        let reachable = function.blocks().filter(|&block| cfg.position(block).is_some());
        let insts = reachable.flat_map(|block| function.insts(block));
        let stops: Vec<_> = insts.filter(|&inst| is_stop(function, inst)).collect();
        let (scopes, timeline) = (ScopeRuns::new(function, &stops), Timeline::new(locations));
        let variables = scopes.variables(function, timeline.variables());
        Self { function, cfg, timeline, stops, scopes, variables, instrumented: OnceCell::new() }
    }

    /// The instructions at which a debugger can stop: those that are reachable and become code, in layout order.
    pub fn stops(&self) -> &[Inst] {
        &self.stops
    }

    /// The index in [`Self::stops`] of `inst`, or else of the next instruction that is there.
    pub fn stop_of(&self, inst: Inst) -> usize {
        self.stops.partition_point(|&stop| stop < inst)
    }

    /// Every variable that the function assigns or that one of its scopes declares, outer scopes first.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The status of `variable` at every stop, in order.
    pub fn history(&self, variable: Variable) -> Vec<Period<'_>> {
        let mut periods: Vec<Period> = Vec::new();
        let mut extend = |end: usize, status| match periods.last_mut() {
            Some(last) if last.status == status => last.stops.end = end,
            last => {
                let stops = last.map_or(0, |last| last.stops.end)..end;
                if !stops.is_empty() {
                    periods.push(Period { stops, status, arrivals: Vec::new() });
                }
            }
        };
        let (ranges, mut tracer) = (self.timeline.of(variable), None);
        for run in self.scopes.runs(self.function, variable) {
            extend(run.start, Status::OutOfScope);
            let mut stop = run.start;
            while stop < run.end {
                let inst = self.stops[stop];
                let (status, until) = match ranges.covering(Point::inside(inst.index())) {
                    Some(range) => (Status::Located(ranges.location(range)), range.to.inst()),
                    None => {
                        let tracer = tracer.get_or_insert_with(|| self.tracer(variable));
                        let (gap, until) = tracer.gap_at(inst);
                        let next = ranges.next_start(Point::inside(inst.index()));
                        (Status::Missing(gap), next.map_or(until, |next| until.min(next.inst())))
                    }
                };
                stop = self.stop_of(until).clamp(stop + 1, run.end);
                extend(stop, status);
            }
        }
        extend(self.stops.len(), Status::OutOfScope);
        for period in &mut periods {
            if let Status::Missing(Gap { cause: Cause::Join(block), before: None }) = period.status
            {
                period.arrivals = tracer.as_mut().expect("it found the gap").arrivals(block);
            }
        }
        periods
    }

    fn tracer(&self, variable: Variable) -> Tracer<'_> {
        let instrument = || Instrumented::new(self.function, &self.timeline);
        Tracer::new(self.instrumented.get_or_init(instrument), &self.cfg, variable)
    }
}
