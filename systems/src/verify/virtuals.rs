//! Virtual registers: each use has a definition on every path, and follows no kill.
//!
//! The walk settles a use that follows a definition in its own block. For any other use, dominance
//! decides if the register has one definition and no kill. That leaves few, whose paths are searched.

use mirecs_engine::ir::{Block, Function, Inst, Reg, RegFlags, RegOperand, VirtReg};
use mirecs_engine::table::{Groups, Id, refill};
use mirecs_engine::target::SubRegIndex;

use super::phis::is_phi;
use super::rules::{Check, Rule};
use crate::cfg::Cfg;
use crate::dominators::{DominatorBuilder, Dominators};

/// How many edges the searches may follow for each instruction and block. Live ranges can add up to
/// the square of a function's size, so past this the remaining ones are taken on trust.
const SEARCH_STEPS: usize = 64;
/// The least that they may follow, so that no function of ordinary size meets the limit.
const LEAST_SEARCH_STEPS: usize = 1 << 24;

const NO_BLOCK: Block = Block(u32::MAX);

#[derive(Clone, Copy)]
struct Register {
    /// The block of its last definition.
    defined_in: Block,
    /// The last block that mentioned it, to which `is_live` applies.
    seen_in: Block,
    is_live: bool,
    is_redefined: bool,
    is_killed: bool,
    needs_search: bool,
}

/// A use whose value comes from another block.
#[derive(Clone, Copy, Default)]
struct Need {
    reg: VirtReg,
    inst: Inst,
    block: Block,
    /// The value is needed where `block` ends, by a PHI. Otherwise it is needed where it begins.
    is_at_end: bool,
}

/// A definition or a kill.
#[derive(Clone, Copy, Default)]
struct Change {
    reg: VirtReg,
    block: Block,
    is_live: bool,
}

/// What the search for one register knows of a block's end.
#[derive(Clone, Copy, Default)]
struct End {
    reg: Option<VirtReg>,
    is_killed: bool,
}

#[derive(Default)]
pub(super) struct Virtuals {
    registers: Vec<Register>,
    needs: Vec<Need>,
    changes: Vec<Change>,
    /// What the current instruction or bundle does, once it has read its operands.
    pending_ends: Vec<VirtReg>,
    pending_defs: Vec<VirtReg>,
    dominators: Dominators,
    dominator_builder: DominatorBuilder,
    changes_by_reg: Groups<Change>,
    ends: Vec<End>,
    stack: Vec<Block>,
}

fn reads(register: RegOperand) -> bool {
    !register.flags.intersects(RegFlags::UNDEF | RegFlags::INTERNAL)
        && (!register.is_def() || register.sub != SubRegIndex::NONE)
}

impl Virtuals {
    pub(super) fn begin(&mut self, function: &Function) {
        let unseen = Register {
            defined_in: NO_BLOCK,
            seen_in: NO_BLOCK,
            is_live: false,
            is_redefined: false,
            is_killed: false,
            needs_search: false,
        };
        refill(&mut self.registers, function.virtual_registers.len(), unseen);
        self.needs.clear();
        self.changes.clear();
        self.pending_ends.clear();
        self.pending_defs.clear();
    }

    pub(super) fn any_cross_blocks(&self) -> bool {
        !self.needs.is_empty()
    }

    #[inline(always)]
    pub(super) fn note(
        &mut self,
        check: &mut Check,
        block: Block,
        inst: Inst,
        reg: VirtReg,
        operand: RegOperand,
    ) {
        let properties = check.function.properties;
        check_allowed(check, inst);
        let is_last = operand.flags.contains(RegFlags::LAST) && properties.tracks_liveness;
        let state = &mut self.registers[reg.index()];
        if reads(operand) && !is_phi(check.function.opcode(inst)) {
            if state.seen_in != block {
                (state.seen_in, state.is_live) = (block, true);
                self.needs.push(Need { reg, inst, block, is_at_end: false });
            } else if !state.is_live {
                report_killed(check, inst, reg, block);
            }
            if is_last && !operand.is_def() {
                self.pending_ends.push(reg);
            }
        }
        if !operand.is_def() {
            return;
        }
        if state.defined_in != NO_BLOCK {
            state.is_redefined = true;
            if properties.is_ssa {
                check.report(Rule::SingleDefinition, inst, move |check| {
                    format!("{} is defined again, in SSA form", check.reg(reg))
                });
            }
        }
        state.defined_in = block;
        // A dead part says nothing of the rest.
        if is_last && operand.sub == SubRegIndex::NONE {
            self.pending_ends.push(reg);
        } else {
            self.pending_defs.push(reg);
        }
    }

    pub(super) fn note_phi_input(&mut self, inst: Inst, input: RegOperand, from: Block) {
        if let Reg::Virtual(reg) = input.reg
            && reads(input)
        {
            self.needs.push(Need { reg, inst, block: from, is_at_end: true });
        }
    }

    /// Ends an instruction or a bundle.
    #[inline(always)]
    pub(super) fn step(&mut self, block: Block) {
        for (pending, is_live) in [(&mut self.pending_ends, false), (&mut self.pending_defs, true)]
        {
            while let Some(reg) = pending.pop() {
                let state = &mut self.registers[reg.index()];
                (state.seen_in, state.is_live) = (block, is_live);
                state.is_killed |= !is_live;
                self.changes.push(Change { reg, block, is_live });
            }
        }
    }

    pub(super) fn judge(&mut self, check: &mut Check, cfg: &Cfg) {
        let properties = check.function.properties;
        if self.needs.is_empty() || !(properties.is_ssa || properties.tracks_liveness) {
            return;
        }
        self.dominator_builder.build(check.function, cfg, &mut self.dominators);
        self.needs.retain(|&need| {
            let state = &mut self.registers[need.reg.index()];
            let is_dominated = || {
                self.dominators.dominates(state.defined_in, need.block)
                    && (need.is_at_end || state.defined_in != need.block)
            };
            if state.defined_in == NO_BLOCK {
                check.report(Rule::UndefinedVirtual, need.inst, |check| {
                    format!("nothing defines {}", check.reg(need.reg))
                });
            } else if cfg.position(need.block).is_none() {
                return false;
            } else if !state.is_redefined && !is_dominated() {
                report_undominated(check, need);
            } else if state.is_redefined || state.is_killed {
                state.needs_search = true;
                return true;
            }
            false
        });
        if !self.needs.is_empty() {
            self.search(check, cfg);
        }
    }

    /// Follows each remaining need backwards, until every path has met a definition.
    fn search(&mut self, check: &mut Check, cfg: &Cfg) {
        let function = check.function;
        self.changes.retain(|change| self.registers[change.reg.index()].needs_search);
        let changes = self.changes.iter().map(|&change| (change.reg.index(), change));
        self.changes_by_reg.fill(self.registers.len(), changes);
        self.needs.sort_unstable_by_key(|need| (need.reg, need.inst));
        refill(&mut self.ends, function.block_count(), End::default());
        let size = function.inst_count() + function.block_count();
        let mut steps_left = LEAST_SEARCH_STEPS.max(size * SEARCH_STEPS);

        for needs in self.needs.chunk_by(|a, b| a.reg == b.reg) {
            let reg = needs[0].reg;
            for change in &self.changes_by_reg[reg.index()] {
                self.ends[change.block.index()] =
                    End { reg: Some(reg), is_killed: !change.is_live };
            }
            for &need in needs {
                self.stack.clear();
                // The block at whose start the value is needed, if the search has come to one.
                let mut entered = Some(need.block).filter(|_| !need.is_at_end);
                self.stack.extend(need.is_at_end.then_some(need.block));
                loop {
                    if let Some(block) = entered.take() {
                        let predecessors = cfg.predecessors(block);
                        let Some(left) = steps_left.checked_sub(predecessors.len()) else { return };
                        steps_left = left;
                        if block.index() == 0 {
                            report_undominated(check, need);
                            break;
                        }
                        self.stack.extend_from_slice(predecessors);
                    }
                    let Some(block) = self.stack.pop() else { break };
                    let end = &mut self.ends[block.index()];
                    if end.reg != Some(reg) {
                        *end = End { reg: Some(reg), is_killed: false };
                        entered = Some(block);
                    } else if end.is_killed && cfg.position(block).is_some() {
                        report_killed(check, need.inst, reg, block);
                        break;
                    }
                }
            }
        }
    }
}

/// Checks that the function may have the virtual register which `inst` names.
#[inline(always)]
pub(super) fn check_allowed(check: &mut Check, inst: Inst) {
    if check.function.properties.no_virtual_registers {
        check.report(
            Rule::Property,
            inst,
            |_| "the function says that it has no virtual registers",
        );
    }
}

fn report_undominated(check: &mut Check, need: Need) {
    check.report(Rule::Dominance, need.inst, |check| {
        format!("{} is not defined on every path to this use", check.reg(need.reg))
    });
}

#[cold]
fn report_killed(check: &mut Check, inst: Inst, reg: VirtReg, block: Block) {
    check.report(Rule::UseAfterKill, inst, |check| {
        format!("{} is used after {} marks it killed or dead", check.reg(reg), check.block(block))
    });
}
