//! Walks one block, and hands each instruction to the part of the decoder that knows its kind.

use mirecs_engine::ir::{Block, Inst, InstFlags};
use mirecs_engine::table::{Id, Span, ids_in};
use mirecs_engine::target::{Opcode, OpcodeFlags};

use super::Decoder;
use super::epilogue::leave_slots;
use crate::live_debug_values::graph::rows_of;
use crate::live_debug_values::locations::{Point, VariableId};
use crate::live_debug_values::program::{Action, BlockCode, bit};
use crate::live_debug_values::state::Item;

/// How a block can be left before its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Throws {
    Never,
    AtAnyCall,
    /// At the calls between a pair of labels. The flag says that one is open.
    BetweenLabels(bool),
}

#[inline(always)]
fn is_assignment(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::DBG_VALUE | Opcode::DBG_VALUE_LIST | Opcode::DBG_INSTR_REF)
}

/// Whether it is code that leads only to the next instruction.
#[inline(always)]
fn is_ordinary(opcode: Opcode, traits: OpcodeFlags) -> bool {
    let leaves = OpcodeFlags::CALL | OpcodeFlags::TERMINATOR | OpcodeFlags::RETURN;
    !traits.intersects(leaves | OpcodeFlags::META)
        && !matches!(opcode, Opcode::INLINEASM_BR | Opcode::BUNDLE)
}

impl Decoder<'_> {
    #[inline(never)]
    pub(super) fn block(&mut self, block: Block, position: usize) {
        let (function, rows) = (self.function, rows_of(self.function, block));
        let first_event = self.program.events.len() as u32;
        let first_new_variable = VariableId::new(self.locations.variables.len());
        let first_new_slot = Item::new(self.program.slots.end());
        if position == 0 {
            self.reserve_homes();
        }
        self.enter(block, position);
        let (entry, frame) = (self.frame.pointers, self.view);
        self.throws = if rows.is_empty() || !self.has_landing_pads {
            Throws::Never
        } else {
            self.throws(block)
        };
        self.note_roots();
        let columns = function.columns();
        let (opcodes, flags) = (&columns.opcodes[..rows.end], &columns.inst_flags[..rows.end]);
        let mut row = rows.start;
        while row < rows.end {
            let (inst, opcode) = (Inst::new(row), opcodes[row]);
            let is_bundled = flags[row].contains(InstFlags::BUNDLED_WITH_NEXT);
            row += 1;
            if is_assignment(opcode) && !is_bundled {
                self.assignment(inst, Point::before(row));
                continue;
            } else if opcode == Opcode::CFI_INSTRUCTION && !is_bundled {
                continue;
            }
            let traits = self.target.flags(opcode);
            if is_ordinary(opcode, traits) && !is_bundled {
                self.recover_after_probes(inst, false);
                self.instruction(inst, Point::before(row));
                self.definitions(inst, Point::before(row));
            } else if is_bundled || traits.contains(OpcodeFlags::TERMINATOR) && row < rows.end {
                row = self.group(inst.index(), rows.end);
            } else {
                self.any_instruction(inst, Point::before(row), false);
            }
        }
        if !rows.is_empty() && function.successors(block).is_empty() {
            leave_slots(&mut self.program, first_event as usize);
        }
        (self.unwritten, self.constants) = (0, 0);
        self.scratch.recent_reads.settle_all();
        self.scratch.block_frames[block.index()] = (entry, self.frame.pointers, self.view);
        self.program.blocks[block.index()] = BlockCode {
            events: Span { start: first_event, end: self.program.events.len() as u32 },
            frame,
            first_new_slot,
            first_new_variable,
        };
    }

    /// Nothing can be inserted within a bundle or among the terminators, so their writes all show at the end, which it returns.
    #[inline(never)]
    fn group(&mut self, first: usize, block_end: usize) -> usize {
        let end = self.group_end(first, block_end);
        let (last, after) = (Inst::new(end - 1), Point::before(end));
        if last.index() == first {
            self.any_instruction(last, after, false);
            return end;
        }
        self.emit(Point::inside(first), Action::BeginGroup);
        ids_in(first..last.index()).for_each(|inst| self.any_instruction(inst, after, true));
        // No debugger stops in the group after its last member's writes, unless that is a call.
        if self.target.flags(self.function.opcode(last)).contains(OpcodeFlags::CALL) {
            self.any_instruction(last, after, true);
            self.emit(after, Action::EndGroup);
        } else {
            self.emit(after, Action::EndGroup);
            self.any_instruction(last, after, true);
        }
        end
    }

    #[inline(never)]
    fn any_instruction(&mut self, inst: Inst, after: Point, is_grouped: bool) {
        let opcode = self.function.opcode(inst);
        let traits = self.target.flags(opcode);
        match opcode {
            _ if is_assignment(opcode) => return self.any_assignment(inst, after),
            Opcode::EH_LABEL => {
                if let Throws::BetweenLabels(is_open) = &mut self.throws {
                    *is_open = !*is_open;
                }
                return;
            }
            Opcode::BUNDLE => return,
            _ if traits.contains(OpcodeFlags::META) => {}
            _ => {
                self.recover_after_probes(inst, is_grouped);
                self.returns_too_low |=
                    traits.contains(OpcodeFlags::RETURN) && self.frame.is_below_entry();
                if traits.contains(OpcodeFlags::CALL) {
                    let at = if is_grouped { after } else { Point::inside(inst.index()) };
                    self.call(inst, at, traits);
                } else {
                    self.instruction(inst, after);
                    if opcode == Opcode::INLINEASM_BR {
                        self.emit(after, Action::EarlyExit);
                    }
                }
            }
        }
        self.definitions(inst, after);
    }

    /// The end of the bundle or the run of terminators that starts at `first`.
    fn group_end(&self, first: usize, block_end: usize) -> usize {
        for inst in (first..block_end).map(Inst::new) {
            if self.target.flags(self.function.opcode(inst)).contains(OpcodeFlags::TERMINATOR) {
                break;
            } else if !self.function.flags(inst).contains(InstFlags::BUNDLED_WITH_NEXT) {
                return inst.index() + 1;
            }
        }
        block_end
    }

    fn call(&mut self, inst: Inst, at: Point, flags: OpcodeFlags) {
        // A callee leaves the stack pointer as it found it.
        self.with_effects(inst, at, bit(self.frame.stack_root()));
        self.scratch.recent_reads.settle_all();
        // The callee's frame starts at the stack pointer.
        let (callee, own) =
            (self.frame.view(&self.frame.pointers, true), self.program.frames[self.view.index()]);
        if flags.contains(OpcodeFlags::BARRIER) {
            self.show_frame(at, true);
        } else {
            self.release(at, &own, &callee);
        }
        if matches!(self.throws, Throws::AtAnyCall | Throws::BetweenLabels(true)) {
            self.emit(at, Action::EarlyExit);
        }
        let after = at.max(Point::before(inst.index() + 1));
        if self.callees_pop && self.frame.forget(bit(self.frame.stack_root())) {
            self.show_frame(after, false);
        }
        if self.second_returns.include(self.function, inst) {
            self.emit(after, Action::SecondReturn);
        }
    }

    fn throws(&self, block: Block) -> Throws {
        let function = self.function;
        if !function
            .successors(block)
            .iter()
            .any(|edge| function.attributes(edge.to).is_landing_pad)
        {
            return Throws::Never;
        }
        // A landing pad starts with a label of its own.
        let labels = function.opcodes()[function.inst_range(block)]
            .iter()
            .filter(|&&opcode| opcode == Opcode::EH_LABEL)
            .count();
        if labels < 2 { Throws::AtAnyCall } else { Throws::BetweenLabels(labels % 2 == 1) }
    }
}
