//! The verifier: every broken [`Rule`] of a function, from one walk over its instructions.
//!
//! Each family of rules is a module. The walk takes a window of instructions at a time, and gives each family those
//! that concern it. Families that relate blocks to each other keep a short list, and judge it afterwards.

mod aarch64;
mod bundles;
mod call_frames;
mod control;
mod debug;
mod forms;
mod frame;
mod identities;
mod ids;
mod immediates;
mod lives;
mod mentions;
mod operands;
mod patterns;
mod phis;
mod physical;
mod records;
mod rules;
mod virtuals;
mod x86;

use std::cmp::Ordering;

use bevy_ecs::prelude::*;
use mirecs_engine::ir::{Function, Inst, MemoryList};
use mirecs_engine::target::Opcode;

use crate::Failure;
use crate::cfg::Predecessors;
use crate::dominators::{DominatorBuilder, Dominators};
use crate::spares::release_if_huge;
use crate::window::Window;
use patterns::duty;
use rules::Check;
pub use rules::Rule;

/// Scratch memory for verifying functions.
#[derive(Default)]
pub struct Verifier {
    bundles: bundles::Bundles,
    call_frames: call_frames::CallFrames,
    control: control::Control,
    debug: debug::DebugInstructions,
    identities: identities::Identities,
    mentions: mentions::Mentions,
    patterns: patterns::Patterns,
    phis: phis::Phis,
    physical: physical::Liveness,
    records: records::Records,
    virtuals: virtuals::Virtuals,
    // Its own, since a function's components could be stale, and cannot be made for bad edges.
    predecessors: Predecessors,
    dominators: Dominators,
    dominator_builder: DominatorBuilder,
}

impl Verifier {
    /// Checks every rule. The failure lists all that are broken, in layout order.
    pub fn verify(&mut self, function: &Function) -> Result<(), Failure> {
        let mut check = Check::new(function);
        if self.walk(&mut check).is_some() {
            self.relate(&mut check);
        } else {
            ids::report_all(&mut check);
        }
        release_if_huge(function, self);
        // An instruction's faults come from several loops, in an order that depends on the patterns already known.
        check.found.sort_by(|a, b| {
            let by_message = || a.inst.map_or(Ordering::Equal, |_| a.message.cmp(&b.message));
            (a.block, a.inst).cmp(&(b.block, b.inst)).then_with(by_message)
        });
        if check.found.is_empty() { Ok(()) } else { Err(Failure(check.found)) }
    }

    fn walk(&mut self, check: &mut Check) -> Known {
        let function = check.function;
        ids::check_tables(check)?;
        self.bundles.begin(check);
        self.call_frames.begin();
        self.control.begin();
        self.debug.begin(check);
        self.identities.begin(function);
        self.patterns.begin(check.target.arch(), &mut self.mentions);
        self.phis.begin();
        self.physical.begin(function);
        self.virtuals.begin(function);
        for window in Window::all(function) {
            self.walk_window(check, window)?;
        }
        self.physical.finish(function)?;
        self.control.check_exits(check)
    }

    fn walk_window(&mut self, check: &mut Check, window: Window) -> Known {
        let code = window.whole() - self.debug.check(check, window, &mut self.identities)?;
        self.mentions.window = window;
        self.bundles.find_steps(window, &mut self.mentions.steps);
        self.patterns.recognise(check, code, &mut self.mentions)?;
        self.physical.follow(check, &self.mentions)?;
        self.virtuals.follow(check, &self.mentions)?;
        self.patterns.check_values(check, window)?;
        self.control.note_terminators(self.patterns.with(window, duty::TERMINATOR));
        for inst in self.patterns.with(window, duty::CALL_FRAME) {
            self.call_frames.note(check, inst);
        }
        for inst in self.patterns.with(window, duty::FORM) {
            self.check_form(check, inst);
        }

        self.check_extras(check, window)
    }

    /// Checks the numbers, memory operands and records of a window.
    #[inline(never)]
    fn check_extras(&mut self, check: &mut Check, window: Window) -> Known {
        let columns = check.function.columns();
        let [numbered, accessing, annotated] =
            window.select(columns.extras, |extra| extra != 0).sort(|inst| {
                let (number, memory, is_annotated) = columns.extras_of(inst);
                [number.0 != 0, memory != MemoryList::default(), is_annotated]
            });
        for inst in numbered {
            self.identities.note_instruction(check, inst, columns.extras_of(inst).0);
        }
        for inst in accessing {
            frame::check_memory(check, inst, columns.extras_of(inst).1)?;
        }
        annotated.into_iter().try_for_each(|inst| records::check_instruction(check, inst))
    }

    fn check_form(&mut self, check: &mut Check, inst: Inst) {
        match check.function.opcode(inst) {
            opcode if phis::is_phi(opcode) => self.phis.note(check, inst, &mut self.virtuals),
            opcode => {
                forms::check(check, inst);
                if opcode == Opcode::INLINEASM_BR {
                    self.control.note_asm_goto(inst);
                }
            }
        }
    }

    /// The rules that span blocks.
    fn relate(&mut self, check: &mut Check) {
        let function = check.function;
        self.identities.judge(check);
        self.physical.judge(check);
        self.records.judge(check);
        frame::check_objects(check);
        if self.phis.any() || self.virtuals.any_cross_blocks() {
            self.predecessors.find(function);
            self.dominator_builder.build_from(function, &self.predecessors, &mut self.dominators);
            self.phis.judge(check, &self.predecessors, &self.dominators);
            self.virtuals.judge(check, &self.predecessors, &self.dominators);
        }
        self.call_frames.judge(check);
    }
}

/// `None` once an id has turned out to name nothing, which ends the walk.
type Known<T = ()> = Option<T>;

/// Gives a [`Failure`] to each function that breaks a rule.
pub fn verify_functions(
    mut commands: Commands,
    functions: Query<(Entity, &Function), Without<Failure>>,
    mut verifier: Local<Verifier>,
) {
    for (entity, function) in &functions {
        if let Err(failure) = verifier.verify(function) {
            commands.entity(entity).insert(failure);
        }
    }
}
