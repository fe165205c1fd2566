//! Hands out numbered chunks of work, and passes their results on in order.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Shares chunks between threads. `T` is a reusable buffer for one chunk's results, and `D` consumes it.
pub(super) struct Queue<T, D> {
    state: Mutex<State<T, D>>,
    has_room: Condvar,
    chunk_count: usize,
    most_in_flight: usize,
}

struct State<T, D> {
    /// The number of the chunk at the front of `in_flight`.
    oldest: usize,
    /// The chunks that are claimed and not yet delivered, with the results of those that are done.
    in_flight: VecDeque<Option<T>>,
    spare: Vec<T>,
    /// Absent while a thread is delivering, which it does without the lock.
    deliver: Option<D>,
    is_stopped: bool,
}

impl<T, D> Queue<T, D> {
    fn lock(&self) -> MutexGuard<'_, State<T, D>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stop(&self) {
        self.lock().is_stopped = true;
        self.has_room.notify_all();
    }
}

impl<T: Default, D: FnMut(usize, &mut T) -> ControlFlow<()>> Queue<T, D> {
    pub(super) fn new(chunk_count: usize, most_in_flight: usize, deliver: D) -> Self {
        let state = State {
            oldest: 0,
            in_flight: VecDeque::new(),
            spare: Vec::new(),
            deliver: Some(deliver),
            is_stopped: false,
        };
        Self { state: Mutex::new(state), has_room: Condvar::new(), chunk_count, most_in_flight }
    }

    /// Has `work` do chunks until none is left, or delivery breaks off.
    pub(super) fn drain(&self, mut work: impl FnMut(usize, &mut T)) {
        let _guard = StopOnPanic(self);
        while let Some((chunk, mut results)) = self.claim() {
            work(chunk, &mut results);
            self.complete(chunk, results);
        }
    }

    fn claim(&self) -> Option<(usize, T)> {
        let is_full = |state: &mut State<T, D>| {
            state.in_flight.len() >= self.most_in_flight && !state.is_stopped
        };
        let waited = self.has_room.wait_while(self.lock(), is_full);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        let chunk = state.oldest + state.in_flight.len();
        if state.is_stopped || chunk == self.chunk_count {
            return None;
        }
        state.in_flight.push_back(None);
        Some((chunk, state.spare.pop().unwrap_or_default()))
    }

    fn complete(&self, chunk: usize, results: T) {
        let mut state = self.lock();
        let place = chunk - state.oldest;
        state.in_flight[place] = Some(results);
        // A thread that is already delivering will come to this chunk.
        let Some(mut deliver) = state.deliver.take() else { return };
        while let Some(mut results) = state.in_flight.front_mut().and_then(Option::take) {
            let chunk = state.oldest;
            drop(state);
            if deliver(chunk, &mut results).is_break() {
                return self.stop();
            }
            state = self.lock();
            if state.in_flight.len() == self.most_in_flight {
                self.has_room.notify_all();
            }
            state.in_flight.pop_front();
            state.oldest += 1;
            state.spare.push(results);
        }
        state.deliver = Some(deliver);
    }
}

/// Keeps other threads from waiting for a chunk that will never come.
struct StopOnPanic<'a, T, D>(&'a Queue<T, D>);

impl<T, D> Drop for StopOnPanic<'_, T, D> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.stop();
        }
    }
}
