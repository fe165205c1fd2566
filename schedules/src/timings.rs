//! Time and memory spent, by name.

use std::ops::AddAssign;
use std::time::{Duration, Instant};

use bevy_ecs::prelude::*;
use serde::{Serialize, Serializer};

/// Use of the heap: since the program began, or by one part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Heap {
    /// How many blocks were allocated or resized.
    pub allocations: u64,
    /// How many bytes were asked for.
    pub allocated_bytes: u64,
    /// The bytes allocated less the bytes freed.
    pub kept_bytes: i64,
}

/// Reads the totals of a global allocator that counts.
pub type HeapGauge = fn() -> Heap;

/// What one part of the work took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Wall-clock time.
    pub time: Duration,
    /// All zero without a [`HeapGauge`].
    pub heap: Heap,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.time += other.time;
        self.heap.allocations += other.heap.allocations;
        self.heap.allocated_bytes += other.heap.allocated_bytes;
        self.heap.kept_bytes += other.heap.kept_bytes;
    }
}

/// A moment to measure a [`Cost`] from.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    gauge: HeapGauge,
    heap: Heap,
    instant: Instant,
}

impl Mark {
    /// Reads the gauge and the clock.
    pub fn now(gauge: HeapGauge) -> Self {
        Self { gauge, heap: gauge(), instant: Instant::now() }
    }

    /// What has been spent since.
    pub fn cost(self) -> Cost {
        let (time, now) = (self.instant.elapsed(), (self.gauge)());
        let heap = Heap {
            allocations: now.allocations - self.heap.allocations,
            allocated_bytes: now.allocated_bytes - self.heap.allocated_bytes,
            kept_bytes: now.kept_bytes - self.heap.kept_bytes,
        };
        Cost { time, heap }
    }
}

/// What each part took, summed over threads. Serialises as one flat object of seconds.
#[derive(Clone, Debug, Default)]
pub struct Timings(Vec<(&'static str, Cost)>);

impl Timings {
    /// Counts `time` under `name`.
    pub fn add(&mut self, name: &'static str, time: Duration) {
        self.add_cost(name, Cost { time, ..Cost::default() });
    }

    /// Counts `cost` under `name`.
    pub fn add_cost(&mut self, name: &'static str, cost: Cost) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += cost,
            None => self.0.push((name, cost)),
        }
    }

    /// Counts all of `other`.
    pub fn merge(&mut self, other: &Self) {
        other.costs().for_each(|(name, cost)| self.add_cost(name, cost));
    }

    /// Each name with its total time, in the order of first appearance.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, Duration)> + '_ {
        self.costs().map(|(name, cost)| (name, cost.time))
    }

    /// Each name with its total cost, in that order.
    pub fn costs(&self) -> impl Iterator<Item = (&'static str, Cost)> + '_ {
        self.0.iter().copied()
    }
}

impl Serialize for Timings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, time)| (name, time.as_secs_f64())))
    }
}

/// One worker's clock.
#[derive(Resource)]
pub(crate) struct Stopwatch {
    gauge: HeapGauge,
    started: Option<Mark>,
    pub(crate) timings: Timings,
}

impl Stopwatch {
    pub(crate) fn new(gauge: HeapGauge) -> Self {
        Self { gauge, started: None, timings: Timings::default() }
    }

    pub(crate) fn start(&mut self) {
        self.started = Some(Mark::now(self.gauge));
    }

    pub(crate) fn stop(&mut self, name: &'static str) {
        if let Some(started) = self.started.take() {
            self.timings.add_cost(name, started.cost());
        }
    }
}
