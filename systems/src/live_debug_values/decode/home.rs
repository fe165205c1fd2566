//! Assigns the variables that stack objects name, once, at the start of the function.

use mirecs_engine::debug::{DebugLoc, dw};

use super::Decoder;
use super::assignment::Input;
use super::expression::Spelling;
use crate::live_debug_values::locations::Point;
use crate::live_debug_values::program::Action;

impl Decoder<'_> {
    /// Holds a place at the start of the function for the assignment of each variable that a stack object names.
    pub(super) fn reserve_homes(&mut self) {
        self.scratch.homed.clear();
        for home in &self.function.frame.variables {
            self.scratch.homed.insert((
                home.variable,
                self.function
                    .location(home.location)
                    .map_or(DebugLoc::NONE, |location| location.inlined_at),
            ));
            self.emit(Point::before(0), Action::BeginGroup);
        }
    }

    /// Makes those assignments, now that the frame's bases are known. If one cannot be made, none is:
    /// llc ignores the debug instructions of a variable that any stack object names.
    pub(super) fn assign_homes(&mut self) -> bool {
        let function = self.function;
        let is_known = |home: &mirecs_engine::ir::FrameVariable| {
            self.scratch.layout.address_of(function, home.object).is_some()
                && function.expressions[home.expression]
                    .iter()
                    .all(|op| op.code != dw::LLVM_TAG_OFFSET)
        };
        if self.lost_the_frame || !function.frame.variables.iter().all(is_known) {
            return false;
        }
        for (row, home) in function.frame.variables.iter().enumerate() {
            let reading = self.read(home.expression, Spelling::Indirect);
            let reading = self.scratch.readings[reading];
            let Some(variable) = self.variable(home.variable, home.location, reading.fragment)
            else {
                continue;
            };
            let address = self.scratch.layout.address_of(function, home.object);
            let body = reading.body.filter(|_| reading.values.range().len() == 1);
            self.program.events[row].action = match body.zip(address) {
                Some((body, address)) => {
                    self.assign_any(variable, body, &mut [Input::Address(address)], false)
                }
                None => Action::unassign(variable),
            };
        }
        true
    }
}
