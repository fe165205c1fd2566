//! The verifier: every broken [`Rule`] of a function, from one walk over its instructions.
//!
//! Each family of rules is a module. The walk gives each what it needs of an instruction; those
//! that relate blocks to each other keep a short list, and judge it afterwards.

mod aarch64;
mod call_frames;
mod control;
mod debug;
mod forms;
mod frame;
mod identities;
mod ids;
mod immediates;
mod operands;
mod patterns;
mod phis;
mod physical;
mod records;
mod register_set;
mod rules;
mod virtuals;
mod x86;

use std::mem;

use bevy_ecs::prelude::*;
use mirecs_engine::ir::{Block, Function, Inst, InstFlags, Operand, Reg, RegOperand, VirtReg};
use mirecs_engine::target::{Opcode, OpcodeFlags, PhysReg};

use crate::Failure;
use crate::cfg::{Cfg, CfgBuilder};
use operands::Shape;
use rules::Check;
pub use rules::Rule;

/// Scratch memory for verifying functions.
#[derive(Default)]
pub struct Verifier {
    call_frames: call_frames::CallFrames,
    classes: operands::Classes,
    control: control::Control,
    debug: debug::DebugInstructions,
    identities: identities::Identities,
    immediates: immediates::Immediates,
    patterns: patterns::Patterns,
    phis: phis::Phis,
    physical: physical::Liveness,
    records: records::Records,
    virtuals: virtuals::Virtuals,
    // Its own, since a function's component could be stale, and cannot be made for bad edges.
    cfg: Cfg,
    cfg_builder: CfgBuilder,
}

impl Verifier {
    /// Checks every rule. The failure lists all that are broken, in layout order.
    pub fn verify(&mut self, function: &Function) -> Result<(), Failure> {
        let target = function.target();
        let mut check = Check { function, target, found: Vec::new(), has_unknown_id: false };
        ids::check_tables(&mut check);
        if !check.has_unknown_id {
            self.walk(&mut check);
        }
        if !check.has_unknown_id {
            self.relate(&mut check);
        }
        check.found.sort_by_key(|found| (found.block, found.inst));
        if check.found.is_empty() { Ok(()) } else { Err(Failure(check.found)) }
    }

    fn walk(&mut self, check: &mut Check) {
        let function = check.function;
        self.call_frames.begin();
        self.control.begin(function);
        self.debug.begin(function);
        self.identities.begin();
        self.immediates.begin(check.target);
        self.patterns.begin(check.target.arch());
        self.phis.begin();
        self.physical.begin(function);
        self.virtuals.begin(function);
        for block in function.blocks() {
            self.physical.enter(function, block);
            self.walk_block(check, block);
            self.physical.leave();
        }
    }

    fn walk_block(&mut self, check: &mut Check, block: Block) {
        const UNUSUAL: InstFlags = InstFlags::BUNDLED_WITH_PREVIOUS
            .union(InstFlags::BUNDLED_WITH_NEXT)
            .union(InstFlags::NOCONVERGENT);
        let function = check.function;
        let mut first_terminator = None;
        let mut is_in_bundle = false;
        for inst in function.insts(block) {
            let is_usual = !is_in_bundle && !function.flags(inst).intersects(UNUSUAL);
            let is_terminator =
                match is_usual.then(|| self.by_pattern(check, block, inst)).flatten() {
                    Some(is_terminator) => is_terminator,
                    None => self.in_full(check, block, inst, &mut is_in_bundle),
                };
            if is_terminator {
                first_terminator.get_or_insert(inst);
            }
            if function.has_extras(inst) {
                self.identities.note_instruction(check, inst);
                frame::check_memory(check, inst);
                records::check_instruction(check, inst);
            }
        }
        if let Some(last) = function.insts(block).next_back().filter(|_| is_in_bundle) {
            control::report_broken_bundle(check, last);
        }
        if !check.has_unknown_id {
            self.control.check_exit(check, block, first_terminator);
        }
    }

    /// Checks an instruction whose pattern has passed before, and says whether it is a terminator.
    /// With `None`, it has done nothing.
    #[inline(always)]
    fn by_pattern(&mut self, check: &mut Check, block: Block, inst: Inst) -> Option<bool> {
        let function = check.function;
        let operands = &function.packed_operands(inst)?;
        let remainder = self.patterns.find(function.opcode(inst), operands)?;
        if let Some(assignment) = remainder.assignment {
            remainder
                .accepts_assignment(check, &self.debug, inst, operands, assignment)
                .then_some(())?;
        } else {
            let is_right = remainder.knows_virtuals(check, operands)
                && self.physical.try_step(check.target, inst, remainder.physical(), operands);
            is_right.then_some(())?;
            if !remainder.virtuals().is_empty() {
                for slot in remainder.virtuals() {
                    let index = slot.index.into();
                    let (number, sub, flags) = operands.register(index);
                    let reg = VirtReg(number);
                    let register = RegOperand { reg: reg.into(), sub, flags, tied_def: None };
                    self.classes.check_virtual(check, inst, index, reg, register, slot.class);
                    self.virtuals.note(check, block, inst, reg, register);
                }
                self.virtuals.step(block);
            }
        }
        let (mut ids, is_terminator) = (remainder.ids, remainder.is_terminator);
        while ids != 0 {
            let index = ids.trailing_zeros() as usize;
            ids::check_operand(check, inst, index, function.operand(inst, index)?);
            ids &= ids - 1;
        }
        if remainder.has_own_rules && !check.has_unknown_id {
            self.own_rules(check, block, inst);
        }
        Some(is_terminator)
    }

    /// Checks any instruction, and says whether it is a terminator.
    #[inline(never)]
    fn in_full(
        &mut self,
        check: &mut Check,
        block: Block,
        inst: Inst,
        is_in_bundle: &mut bool,
    ) -> bool {
        let (function, target, faults) = (check.function, check.target, check.found.len());
        let (opcode, flags) = (function.opcode(inst), function.flags(inst));
        let is_debug = debug::is_debug(opcode);
        if is_debug {
            self.debug.check(check, inst, &mut self.identities);
        } else {
            self.instruction(check, block, &Shape::of(check, inst));
        }
        if check.found.len() == faults && !check.has_unknown_id {
            // The one rule for a copy is about its pattern.
            let has_own_rules = match opcode <= Opcode::G_PHI {
                true => !is_debug && opcode != Opcode::COPY,
                false => {
                    self.immediates.apply_to(target, opcode)
                        || call_frames::opcodes(target.arch()).contains(&opcode)
                }
            };
            self.patterns.learn(function, inst, has_own_rules);
        }
        let was_in_bundle =
            mem::replace(is_in_bundle, flags.contains(InstFlags::BUNDLED_WITH_NEXT));
        if was_in_bundle != flags.contains(InstFlags::BUNDLED_WITH_PREVIOUS) {
            control::report_broken_bundle(check, inst);
        }
        // A bundle reads all that it reads before it writes anything.
        if !*is_in_bundle && (was_in_bundle || !is_debug) {
            self.physical.step();
            self.virtuals.step(block);
        }
        target.flags(opcode).contains(OpcodeFlags::TERMINATOR)
    }

    #[inline(always)]
    fn instruction(&mut self, check: &mut Check, block: Block, shape: &Shape) {
        let (function, inst) = (check.function, shape.inst);
        for (index, operand) in function.operands(inst).enumerate() {
            if !ids::check_operand(check, inst, index, operand) {
                continue;
            }
            let Operand::Reg(register) = operand else {
                shape.check_other(check, index, operand);
                self.physical.note_mask(function, operand);
                continue;
            };
            let class = shape.check_register(check, index, register);
            match register.reg {
                Reg::Physical(PhysReg::NONE) => {}
                Reg::Physical(reg) => {
                    operands::check_physical(check, inst, index, reg, register, class);
                    self.physical.note(check, inst, reg, register.flags);
                }
                Reg::Virtual(reg) => {
                    self.classes.check_virtual(check, inst, index, reg, register, class);
                    self.virtuals.note(check, block, inst, reg, register);
                }
            }
        }
        if check.has_unknown_id {
            return;
        }
        shape.check_whole(check);
        self.own_rules(check, block, inst);
    }

    /// The rules that only some opcodes have.
    fn own_rules(&mut self, check: &mut Check, block: Block, inst: Inst) {
        let opcode = check.function.opcode(inst);
        // LLVM numbers the opcodes that all targets share first.
        if opcode <= Opcode::G_PHI {
            forms::check(check, inst);
            if phis::is_phi(opcode) {
                self.phis.note(check, block, inst, &mut self.virtuals);
            } else if opcode == Opcode::INLINEASM_BR {
                self.control.note_asm_goto(inst);
            }
        } else {
            self.immediates.check(check, inst);
            self.call_frames.note(check, inst);
        }
    }

    /// The rules that span blocks.
    fn relate(&mut self, check: &mut Check) {
        self.identities.judge(check);
        self.physical.judge(check);
        self.records.judge(check);
        frame::check_objects(check);
        if self.phis.any() || self.virtuals.any_cross_blocks() || self.call_frames.any() {
            self.cfg_builder.build(check.function, &mut self.cfg);
            self.phis.judge(check, &self.cfg);
            self.virtuals.judge(check, &self.cfg);
            self.call_frames.judge(check, &self.cfg);
        }
    }
}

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
