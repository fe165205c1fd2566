//! Where a batch's text goes: in order, and from a huge function while it is still being printed.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A writer that the threads take turns at.
pub(super) struct Destination<'a>(Mutex<State<'a>>);

struct State<'a> {
    out: &'a mut (dyn Write + Send),
    /// The function whose text comes next. After a bad function it is never another's turn.
    turn: usize,
    /// Why writing a part failed.
    error: Option<io::Error>,
}

impl<'a> Destination<'a> {
    pub(super) fn new(out: &'a mut (dyn Write + Send)) -> Self {
        Self(Mutex::new(State { out, turn: 0, error: None }))
    }

    fn lock(&self) -> MutexGuard<'_, State<'a>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the start of function `index`'s text out of `part`, if it is that function's turn.
    pub(super) fn take_part(&self, index: usize, part: &mut Vec<u8>) {
        let mut state = self.lock();
        if state.turn == index {
            state.error = state.error.take().or_else(|| state.out.write_all(part).err());
            part.clear();
        }
    }

    /// Writes the rest of the text whose turn it is.
    pub(super) fn finish_turn(&self, rest: &[u8]) -> io::Result<()> {
        let mut state = self.lock();
        state.turn += 1;
        state.error.take().map_or_else(|| state.out.write_all(rest), Err)
    }
}
