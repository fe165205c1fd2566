//! Spares each of a function's exits a visit to every slot.
//!
//! A slot that is released must lose its value, in case the stack grows over it again or something reads it.
//! Where neither happens, it is enough that the sweep does not choose a slot below the frame's floor.

use mirecs_engine::table::Id;

use crate::live_debug_values::program::{Action, Program, Source};

/// Turns the last releases of a block with no successor into [`Action::Leave`]. Its events are those from `first` on.
pub(super) fn leave_slots(program: &mut Program, first: usize) {
    let Program { events, sources, frames, slots, .. } = program;
    let is_slot =
        |source: &Source| matches!(*source, Source::Cell(cell) if slots.get(cell).is_some());
    let (mut floors, mut frame_at, mut sources) = ([i32::MAX; 2], None, &sources[..]);
    for event in events[first..].iter_mut().rev() {
        match event.action {
            Action::Frame(view) => {
                let later = std::mem::replace(&mut floors, frames[view.index()].floors);
                if floors.iter().zip(later).any(|(&floor, later)| floor > later) {
                    return;
                }
                frame_at = Some(event.at);
            }
            Action::Release(extent) => {
                if frame_at == Some(event.at) && extent.end <= floors[extent.base as usize] {
                    event.action = Action::Leave;
                }
            }
            // Row 0 is no assignment's own.
            Action::Assign { first_source: row @ 1.., .. } => {
                let (earlier, own) = sources.split_at(row as usize);
                sources = earlier;
                if own.iter().any(is_slot) {
                    return;
                }
            }
            Action::Move { from, .. } | Action::Name { from, .. } if !is_slot(&from) => {}
            Action::Assign { .. }
            | Action::Define { .. }
            | Action::Deliver { .. }
            | Action::Insert { .. }
            | Action::Mask(_)
            | Action::Overwrite(_) => {}
            _ => return,
        }
    }
}
