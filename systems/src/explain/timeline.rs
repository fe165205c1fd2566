//! A function's ranges, indexed by variable.

use std::borrow::Borrow;

use mirecs_engine::table::{Groups, Id};
use rustc_hash::FxHashMap;

use super::Variable;
use crate::live_debug_values::{Location, Locations, Point, Range, TrackedVariable};

pub(super) struct Timeline<L> {
    locations: L,
    ids: FxHashMap<Variable, usize>,
    /// Indices into [`Locations::ranges`].
    rows: Groups<u32>,
}

impl From<&TrackedVariable> for Variable {
    fn from(&TrackedVariable { node, inlined_at, fragment, .. }: &TrackedVariable) -> Self {
        Self { node, inlined_at, fragment }
    }
}

impl<L: Borrow<Locations>> Timeline<L> {
    pub fn new(locations: L) -> Self {
        let (variables, ranges) = (locations.borrow().variables(), locations.borrow().ranges());
        let mut rows = Groups::default();
        rows.fill(variables.len(), ranges.iter().map(|range| range.variable.index()).zip(0..));
        let ids = variables.iter().map(Variable::from).zip(0..).collect();
        Self { locations, ids, rows }
    }

    pub fn locations(&self) -> &Locations {
        self.locations.borrow()
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        self.locations().variables().iter().map(Variable::from)
    }

    pub fn of(&self, variable: Variable) -> Ranges<'_> {
        let rows = self.ids.get(&variable).map_or(&[][..], |&id| &self.rows[id]);
        Ranges { locations: self.locations(), rows }
    }
}

/// The ranges of one variable, in order.
#[derive(Clone, Copy)]
pub(super) struct Ranges<'a> {
    locations: &'a Locations,
    rows: &'a [u32],
}

impl<'a> Ranges<'a> {
    fn range(self, row: u32) -> &'a Range {
        &self.locations.ranges()[row as usize]
    }

    fn count_started(self, at: Point) -> usize {
        self.rows.partition_point(|&row| self.range(row).from <= at)
    }

    pub fn is_empty(self) -> bool {
        self.rows.is_empty()
    }

    /// The last range to start at or before `at`.
    pub fn latest(self, at: Point) -> Option<&'a Range> {
        self.rows[..self.count_started(at)].last().map(|&row| self.range(row))
    }

    pub fn covering(self, at: Point) -> Option<&'a Range> {
        self.latest(at).filter(|range| at < range.to)
    }

    /// Where the first range after `at` starts.
    pub fn next_start(self, at: Point) -> Option<Point> {
        self.rows.get(self.count_started(at)).map(|&row| self.range(row).from)
    }

    pub fn location(self, range: &Range) -> Location<'a> {
        self.locations.location(range)
    }
}
