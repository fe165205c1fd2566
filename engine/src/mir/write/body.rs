//! Blocks and instructions.

use std::ops::Range;

use super::operand::Writer;
use super::text::{Hex, put};
use crate::debug::DebugLoc;
use crate::ir::{
    Annotations, Block, Edge, Inst, InstFlags, LiveIn, Operand, RegFlags, SharedRow, Str,
};
use crate::mir::successors::implied_successors;
use crate::mir::words::{INST_FLAGS, is_plain_name};
use crate::table::refill;
use crate::target::Opcode;

/// Where recent debug values were printed, counting the text that has left the buffer.
/// A pass that restates one in each block places the same row many times, and such rows can be most of a function.
#[derive(Debug, Default)]
pub(super) struct RecentLines(Vec<Option<(SharedRow, Range<usize>)>>);

impl RecentLines {
    const MAX_SLOTS: usize = 1 << 13;
}

impl Writer<'_> {
    pub fn body(&mut self, recent: &mut RecentLines) {
        let function = self.function;
        let slots = (function.inst_count() / 4).next_power_of_two().min(RecentLines::MAX_SLOTS);
        refill(&mut recent.0, slots, None);
        put!(self.out, "body:             |\n");
        for block in function.blocks() {
            put!(self.out, if block.0 == 0 { "  " } else { "\n  " });
            self.header(block);
            let header_end = self.out.len();
            self.successors(block);
            self.live_ins(block);
            if self.out.len() > header_end && !function.inst_range(block).is_empty() {
                put!(self.out, "\n");
            }
            self.instructions(block, recent);
        }
    }

    fn instructions(&mut self, block: Block, recent: &mut RecentLines) {
        let (function, mut in_bundle) = (self.function, false);
        let is_bundled = |inst| function.flags(inst).contains(InstFlags::BUNDLED_WITH_PREVIOUS);
        let end = function.inst_range(block).end as u32;
        for inst in function.insts(block) {
            put!(self.out, "    ");
            if in_bundle {
                put!(self.out, "  ");
            }
            self.instruction_or_copy(inst, recent);
            let continues = inst.0 + 1 < end && is_bundled(Inst(inst.0 + 1));
            match (in_bundle, continues) {
                (false, true) => put!(self.out, " {\n"),
                (true, false) => put!(self.out, "\n    }\n"),
                _ => put!(self.out, "\n"),
            }
            in_bundle = continues;
            self.outlet.offer(self.out);
        }
    }

    #[inline(always)]
    fn instruction_or_copy(&mut self, inst: Inst, recent: &mut RecentLines) {
        if !matches!(self.function.opcode(inst), Opcode::DBG_VALUE | Opcode::DBG_VALUE_LIST) {
            return self.instruction(inst);
        }
        let row = self.function.shared_row(inst);
        let slot = row.spread() & (recent.0.len() - 1);
        let taken = self.outlet.taken;
        match &recent.0[slot] {
            Some((known, text)) if *known == row && text.start >= taken => {
                self.out.extend_from_within(text.start - taken..text.end - taken);
            }
            _ => {
                let start = taken + self.out.len();
                self.instruction(inst);
                recent.0[slot] = Some((row, start..taken + self.out.len()));
            }
        }
    }

    fn header(&mut self, block: Block) {
        let attributes = self.function.attributes(block);
        self.block_name(block);
        let is_named = is_plain_name(self.text(attributes.name));
        if is_named {
            self.optional(".", attributes.name);
        }
        // Each attribute is printed after ", ", and the first of those then becomes " (".
        let start = self.out.len();
        if !is_named {
            self.optional(", %ir-block.", attributes.name);
        }
        match (attributes.is_address_taken, attributes.address_name) {
            (true, Str::EMPTY) => put!(self.out, ", machine-block-address-taken"),
            (true, name) => self.optional(", ir-block-address-taken %ir-block.", name),
            (false, _) => {}
        }
        if attributes.is_landing_pad {
            put!(self.out, ", landing-pad");
        }
        if attributes.is_inline_asm_target {
            put!(self.out, ", inlineasm-br-indirect-target");
        }
        if attributes.log_alignment != 0 {
            put!(self.out, ", align ", 1u64 << attributes.log_alignment);
        }
        if let Some(id) = attributes.id {
            put!(self.out, ", bb_id ", id.base);
            if id.clone != 0 {
                put!(self.out, " ", id.clone);
            }
        }
        self.optional(", ", attributes.opaque);
        if self.out.len() > start {
            self.out[start..start + 2].copy_from_slice(b" (");
            put!(self.out, ")");
        }
        put!(self.out, ":\n");
    }

    fn successors(&mut self, block: Block) {
        let edges = self.function.successors(block);
        if edges.is_empty() && implied_successors(self.function, block).next().is_none() {
            return;
        }
        // llc would take an unstated probability among stated ones as zero.
        let stated = edges.iter().map(|edge| edge.probability);
        let stated = stated.filter(|&probability| probability != Edge::UNKNOWN_PROBABILITY);
        let unknown_count = edges.len() - stated.clone().count();
        let remainder = stated.fold(1 << 31, u32::saturating_sub);
        put!(self.out, "    successors:");
        for (index, edge) in edges.iter().enumerate() {
            put!(self.out, if index == 0 { " " } else { ", " });
            self.block_reference(edge.to);
            if unknown_count < edges.len() {
                let probability = match edge.probability {
                    Edge::UNKNOWN_PROBABILITY => remainder / unknown_count as u32,
                    stated => stated,
                };
                put!(self.out, "(", Hex(probability.into(), 8), ")");
            }
        }
        put!(self.out, "\n");
    }

    fn live_ins(&mut self, block: Block) {
        let Some((first, rest)) = self.function.block_live_ins(block).split_first() else { return };
        let mut live_in = |before: &str, live_in: &LiveIn| {
            put!(self.out, before, self.target.reg_name(live_in.reg));
            if live_in.lanes != u64::MAX {
                put!(self.out, ":", Hex(live_in.lanes, 16));
            }
        };
        live_in("    liveins: $", first);
        rest.iter().for_each(|next| live_in(", $", next));
        put!(self.out, "\n");
    }

    pub fn instruction(&mut self, inst: Inst) {
        let function = self.function;
        let (operands, mut index) = (function.operand_list(inst), 0);
        while let Some(Operand::Reg(result)) = operands.get(index)
            && result.flags & (RegFlags::DEF | RegFlags::IMPLICIT) == RegFlags::DEF
        {
            if index > 0 {
                put!(self.out, ", ");
            }
            self.register_operand(result, true);
            index += 1;
        }
        if index > 0 {
            put!(self.out, " = ");
        }
        let flags = function.flags(inst);
        if !flags.is_empty() {
            for &(keyword, _) in INST_FLAGS.iter().filter(|(_, flag)| flags.contains(*flag)) {
                put!(self.out, keyword, " ");
            }
        }
        put!(self.out, self.target.opcode_name(function.opcode(inst)));

        // Everything is printed after ", ", but for the first item, which has no comma.
        let opcode_end = self.out.len();
        while let Some(operand) = operands.get(index) {
            self.separator(opcode_end);
            self.operand(operand);
            index += 1;
        }
        if let Some(annotations) = function.annotations(inst) {
            self.annotations(annotations, opcode_end);
        }
        if let Some(number) = function.number(inst) {
            self.separator(opcode_end);
            put!(self.out, "debug-instr-number ", number.0);
        }
        if function.debug_loc(inst) != DebugLoc::NONE {
            self.separator(opcode_end);
            put!(self.out, "debug-location ");
            self.debug_location(function.debug_loc(inst));
        }
        for (index, access) in function.memory(inst).iter().enumerate() {
            put!(self.out, if index == 0 { " :: " } else { ", " });
            self.access(access);
        }
    }

    #[inline(always)]
    fn separator(&mut self, opcode_end: usize) {
        if self.out.len() == opcode_end { put!(self.out, " ") } else { put!(self.out, ", ") }
    }

    fn annotations(&mut self, annotations: &Annotations, opcode_end: usize) {
        for (before, text, after) in [
            ("pre-instr-symbol <mcsymbol ", annotations.pre_symbol, ">"),
            ("post-instr-symbol <mcsymbol ", annotations.post_symbol, ">"),
            ("", annotations.opaque, ""),
        ] {
            if text != Str::EMPTY {
                self.separator(opcode_end);
                put!(self.out, before, self.text(text), after);
            }
        }
    }
}
