//! PHIs: their place, their form, and one input from each predecessor.

use mirecs_engine::ir::{Block, Inst, Operand, Reg, RegFlags};
use mirecs_engine::table::{Id, refill};
use mirecs_engine::target::Opcode;

use super::rules::{Check, Rule};
use super::virtuals::Virtuals;
use crate::cfg::Predecessors;
use crate::dominators::Dominators;
use crate::window::BlockCursor;

pub(super) fn is_phi(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::PHI | Opcode::G_PHI)
}

#[derive(Clone, Copy, Default)]
struct Mark {
    /// The last block of which this one was found to be a predecessor.
    precedes: Option<Block>,
    /// The last PHI that had an input from it.
    feeds: Option<Inst>,
}

#[derive(Default)]
pub(super) struct Phis {
    /// The well-formed ones, in layout order.
    phis: Vec<(Block, Inst)>,
    /// The blocks that those name, one PHI after another.
    sources: Vec<Block>,
    marks: Vec<Mark>,
    blocks: BlockCursor,
}

impl Phis {
    pub(super) fn begin(&mut self) {
        self.phis.clear();
        self.sources.clear();
        self.blocks = BlockCursor::default();
    }

    pub(super) fn any(&self) -> bool {
        !self.phis.is_empty()
    }

    pub(super) fn note(&mut self, check: &mut Check, phi: Inst, uses: &mut Virtuals) {
        let function = check.function;
        let (block, first_source) = (self.blocks.seek(function, phi), self.sources.len());
        if function.properties.no_phis {
            check.report(Rule::Property, phi, |_| "the function says that it has no PHIs");
        }
        let is_first = phi.index() == function.inst_range(block).start;
        if !is_first && !is_phi(function.opcode(Inst(phi.0 - 1))) {
            check.report(Rule::PhiPlace, phi, |_| "a PHI must come before other instructions");
        }

        let unusual = RegFlags::IMPLICIT | RegFlags::INTERNAL | RegFlags::EARLY_CLOBBER;
        let plain = |operand: Operand| {
            operand.as_reg().filter(|reg| !reg.flags.intersects(unusual) && reg.tied_def.is_none())
        };
        let mut operands = function.operands(phi);
        let result = operands.next().and_then(plain);
        let mut is_well_formed = result.is_some_and(|result| matches!(result.reg, Reg::Virtual(_)));
        while let Some(value) = operands.next() {
            match (plain(value), operands.next()) {
                (Some(value), Some(Operand::Block(from))) if !value.is_def() => {
                    uses.note_phi_input(phi, value, from);
                    self.sources.push(from);
                }
                _ => is_well_formed = false,
            }
        }
        if is_well_formed {
            self.phis.push((block, phi));
        } else {
            self.sources.truncate(first_source);
            check.report(
                Rule::PhiInputs,
                phi,
                |_| "a PHI defines a virtual register from pairs of a plain register and a block",
            );
        }
    }

    pub(super) fn judge(
        &mut self,
        check: &mut Check,
        graph: &Predecessors,
        dominators: &Dominators,
    ) {
        let function = check.function;
        refill(&mut self.marks, function.block_count(), Mark::default());
        let mut sources = self.sources.iter().copied();
        for phis in self.phis.chunk_by(|a, b| a.0 == b.0) {
            let block = phis[0].0;
            let predecessors = graph.of(block);
            let mut wanted = 0;
            for from in predecessors {
                let mark = &mut self.marks[from.index()];
                wanted += usize::from(mark.precedes.replace(block) != Some(block));
            }
            for &(_, phi) in phis {
                let mut found = 0;
                for from in sources.by_ref().take(function.operand_count(phi) / 2) {
                    let mark = &mut self.marks[from.index()];
                    if mark.precedes == Some(block) {
                        found += usize::from(mark.feeds.replace(phi) != Some(phi));
                    } else {
                        check.report(Rule::PhiInputs, phi, |check| {
                            format!("{} is not a predecessor", check.block(from))
                        });
                    }
                }
                if found < wanted && dominators.subtree(block).is_some() {
                    let is_missing = |from: &&Block| self.marks[from.index()].feeds != Some(phi);
                    let from = *predecessors.iter().find(is_missing).expect("one was not counted");
                    check.report(Rule::PhiInputs, phi, |check| {
                        format!("there is no input from the predecessor {}", check.block(from))
                    });
                }
            }
        }
    }
}
