//! Time spent, by name.

use std::time::{Duration, Instant};

use bevy_ecs::prelude::*;
use serde::{Serialize, Serializer};

/// How long each part took, summed over threads. Serialises as one flat object of seconds.
#[derive(Clone, Debug, Default)]
pub struct Timings(Vec<(&'static str, Duration)>);

impl Timings {
    /// Counts `time` under `name`.
    pub fn add(&mut self, name: &'static str, time: Duration) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += time,
            None => self.0.push((name, time)),
        }
    }

    /// Counts all of `other`.
    pub fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(name, time)| self.add(name, time));
    }

    /// Each name with its total, in the order of first appearance.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, Duration)> + '_ {
        self.0.iter().copied()
    }
}

impl Serialize for Timings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, time)| (name, time.as_secs_f64())))
    }
}

/// One worker's clock.
#[derive(Default, Resource)]
pub(crate) struct Stopwatch {
    started: Option<Instant>,
    pub(crate) timings: Timings,
}

impl Stopwatch {
    pub(crate) fn start(&mut self) {
        self.started = Some(Instant::now());
    }

    pub(crate) fn stop(&mut self, name: &'static str) {
        if let Some(started) = self.started.take() {
            self.timings.add(name, started.elapsed());
        }
    }
}
