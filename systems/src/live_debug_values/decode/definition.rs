//! Turns the definitions that `DBG_INSTR_REF`s name into events.

use mirecs_engine::ir::Inst;
use mirecs_engine::table::Id;
use mirecs_engine::target::effects::{Effect, Stored, effects};

use super::Decoder;
use super::layout::Private;
use super::references::Site;
use crate::live_debug_values::locations::Point;
use crate::live_debug_values::program::{Action, Reference, Source};
use crate::live_debug_values::values::{Definition, Value};

impl Decoder<'_> {
    /// Gives names to the values that `inst` defines, if anything refers to them.
    #[inline(always)]
    pub(super) fn definitions(&mut self, inst: Inst, at: Point) {
        if let Some(first) = self.scratch.references.first_defined_by(inst) {
            self.name_values(inst, first, at);
        }
    }

    #[inline(never)]
    fn name_values(&mut self, inst: Inst, first: Reference, at: Point) {
        let mut next = Some(first);

        while let Some(reference) = next {
            next = self.scratch.references.next_of_number(reference);
            let target = &mut self.scratch.references.targets[reference.index()];
            if !std::mem::replace(&mut target.is_defined, true) {
                self.program.references[reference.index()].first_event =
                    self.program.events.len() as u32;
            }
            let site = Site::of(self.function, inst, target.operand)
                .filter(|site| site.bytes().offset == target.bytes.offset);
            let from = site
                .and_then(|site| self.defined_at(inst, site))
                .unwrap_or(Source::Fixed(Value::UNKNOWN));
            self.emit(at, Action::Name { reference, from });
            for (variable, operand) in self.scratch.references.waiters(reference) {
                self.program.events.push(super::Event {
                    at,
                    action: Action::Deliver { variable, operand, reference },
                });
            }
        }
    }

    #[inline]
    fn defined_at(&mut self, inst: Inst, site: Site) -> Option<Source> {
        let (address, bytes) = match site {
            Site::Register(part) => return Some(self.described_register(part.root)),
            Site::Zero => return Some(Source::Fixed(self.values.fixed(Definition::Constant(0)))),
            Site::Stored { bytes } => match self.last_private_store {
                Some(address) => (address, bytes),
                None => return self.stored_in_local(inst),
            },
            Site::Object { object, bytes } => {
                Private::of(&self.function.frame[object])?;
                (self.scratch.layout.address_of(self.function, object)?, bytes)
            }
        };
        Some(Source::Cell(self.program.slots.access(address, bytes, true)))
    }

    /// The register that `inst` stores into the frame outside any slot, if it still holds that value afterwards.
    #[cold]
    fn stored_in_local(&mut self, inst: Inst) -> Option<Source> {
        let mut stored = None;
        effects(self.function, inst, |effect| {
            if let Effect::Store { value: Stored::Register(reg), address, .. } = effect {
                stored = Some((reg, address));
            }
        });
        let (reg, address) = stored.filter(|_| self.function.defs(inst).next().is_none())?;
        self.frame_address(address.base, address.offset).filter(|_| !address.indexed)?;
        self.low_root(reg).map(|root| self.register(root))
    }
}
