//! Virtual registers: each use has a definition on every path, and follows no kill.
//!
//! The walk settles a use that follows a definition in its own block. For any other use, dominance
//! decides if the register has one definition and no kill. That leaves few, whose paths are searched.

use std::hint::select_unpredictable;

use mirecs_engine::ir::{Block, Function, Inst, Operand, Reg, RegFlags, RegOperand, VirtReg};
use mirecs_engine::table::{Groups, Id, refill};
use mirecs_engine::target::SubRegIndex;

use super::Known;
use super::lives::{Action, State};
use super::mentions::{Mention, Mentions, NO_CLASS};
use super::operands::Classes;
use super::rules::{Check, Rule};
use crate::cfg::Predecessors;
use crate::dominators::Dominators;
use crate::window::{BlockCursor, Tally};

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
    /// The last step that mentioned it, or 0.
    step: u32,
    state: State,
    class: u16,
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
    needs: Tally<Need>,
    changes: Tally<Change>,
    blocks: BlockCursor,
    classes: Classes,
    changes_by_reg: Groups<Change>,
    ends: Vec<End>,
    stack: Vec<Block>,
}

impl Virtuals {
    pub(super) fn begin(&mut self, function: &Function) {
        self.registers.clear();
        let infos = function.virtual_registers.iter().take(VirtReg::LIMIT as usize);
        self.registers.extend(infos.map(|info| Register {
            defined_in: NO_BLOCK,
            step: 0,
            state: State::default(),
            class: info.class.map_or(NO_CLASS, |class| class.0),
            needs_search: false,
        }));
        self.needs.clear();
        self.changes.clear();
        if !self.registers.is_empty() {
            self.needs.reserve(2 * function.inst_count());
            self.changes.reserve(function.inst_count());
        }
        self.blocks = BlockCursor::default();
    }

    pub(super) fn any_cross_blocks(&self) -> bool {
        !self.needs.items().is_empty()
    }

    /// Checks the window's virtual registers against their demands, and follows their lives.
    #[inline(never)]
    pub(super) fn follow(&mut self, check: &mut Check, mentions: &Mentions) -> Known {
        let (function, properties) = (check.function, check.function.properties);
        let (columns, demands) = (function.columns(), &*mentions.demands);
        let ignored = if properties.tracks_liveness { RegFlags::empty() } else { RegFlags::LAST };
        let faults = State::READS_DEAD | (State::REDEFINES * u16::from(properties.is_ssa));
        let plain_count = if properties.no_virtual_registers { 0 } else { self.registers.len() };
        let list = mentions.virtuals.items();
        let (mut needs, mut changes) = (self.needs.pen(list.len()), self.changes.pen(list.len()));
        let (registers, mut blocks) = (self.registers.as_mut_slice(), self.blocks);
        for &mention in list {
            let (inst, step) =
                (mentions.window.inst(mention.lane()), mentions.steps[mention.lane()]);
            let block = blocks.seek(function, inst);
            let operand = columns.row(mention.row());
            let flags = (operand.flags - ignored) | mention.assumed_flags();
            let (mut row, mut action) = (operand.whole_register(), Action::of_whole(flags));
            if row >= plain_count
                || flags.contains(RegFlags::DEF | RegFlags::UNDEF)
                || !demands[mention.demand()].is_met_by(registers[row].class.into())
            {
                let (reg, is_part) = check_closely(check, &mut self.classes, mentions, mention)?;
                (row, action) = (reg.index(), Action::of(flags, is_part));
            }

            let (reg, register) = (VirtReg::new(row), &mut registers[row]);
            let state =
                register.state.after(action, register.step > blocks.start, register.step == step);
            (register.state, register.step) = (state, step);
            register.defined_in =
                select_unpredictable(state.has_any(State::DEFINES), block, register.defined_in);
            needs.push_if(state.has_any(State::NEEDS), Need { reg, inst, block, is_at_end: false });
            let is_live = state.has_any(State::LEAVES_LIVE);
            changes.push_if(state.has_any(State::CHANGES), Change { reg, block, is_live });
            if state.has_any(faults) {
                report_operand(check, inst, reg, state);
            }
        }
        self.blocks = blocks;
        Some(())
    }

    pub(super) fn note_phi_input(&mut self, inst: Inst, input: RegOperand, from: Block) {
        if let Reg::Virtual(reg) = input.reg
            && Action::of_whole(input.flags).reads()
        {
            self.needs.push(Need { reg, inst, block: from, is_at_end: true });
        }
    }

    pub(super) fn judge(&mut self, check: &mut Check, graph: &Predecessors, tree: &Dominators) {
        let properties = check.function.properties;
        if !(properties.is_ssa || properties.tracks_liveness) {
            return;
        }
        self.needs.retain(|need| {
            let register = &mut self.registers[need.reg.index()];
            let is_dominated = || {
                tree.dominates(register.defined_in, need.block)
                    && (need.is_at_end || register.defined_in != need.block)
            };
            if register.defined_in == NO_BLOCK {
                check.report(Rule::UndefinedVirtual, need.inst, |check| {
                    format!("nothing defines {}", check.reg(need.reg))
                });
            } else if tree.subtree(need.block).is_none() {
                return false;
            } else if !register.state.has_any(State::REDEFINED) && !is_dominated() {
                report_undominated(check, need);
            } else if register.state.has_any(State::REDEFINED | State::KILLED) {
                register.needs_search = true;
                return true;
            }
            false
        });
        if !self.needs.items().is_empty() {
            self.search(check, graph, tree);
        }
    }

    /// Follows each remaining need backwards, until every path has met a definition.
    fn search(&mut self, check: &mut Check, graph: &Predecessors, tree: &Dominators) {
        let function = check.function;
        self.changes.retain(|change| self.registers[change.reg.index()].needs_search);
        let changes = self.changes.items().iter().map(|&change| (change.reg.index(), change));
        self.changes_by_reg.fill(self.registers.len(), changes);
        self.needs.items_mut().sort_unstable_by_key(|need| (need.reg, need.inst));
        refill(&mut self.ends, function.block_count(), End::default());
        let size = function.inst_count() + function.block_count();
        let mut steps_left = LEAST_SEARCH_STEPS.max(size * SEARCH_STEPS);

        for needs in self.needs.items().chunk_by(|a, b| a.reg == b.reg) {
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
                        let predecessors = graph.of(block);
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
                    } else if end.is_killed && tree.subtree(block).is_some() {
                        report_killed(check, need.inst, reg, block);
                        break;
                    }
                }
            }
        }
    }
}

/// Checks an operand that is not plainly right. Returns its register, and whether it names only a part.
#[cold]
#[inline(never)]
fn check_closely(
    check: &mut Check,
    classes: &mut Classes,
    mentions: &Mentions,
    mention: Mention,
) -> Known<(VirtReg, bool)> {
    let (inst, index, terms) = mentions.unpack(check.function, mention);
    let Some(Operand::Reg(register @ RegOperand { reg: Reg::Virtual(reg), .. })) =
        check.function.operand(inst, index)
    else {
        unreachable!("the pattern has a virtual register there")
    };
    check.has_register(register).then_some(())?;
    classes.check_virtual(check, inst, index, reg, register, terms.class);
    check_allowed(check, inst);
    Some((reg, register.sub != SubRegIndex::NONE))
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

#[cold]
#[inline(never)]
fn report_operand(check: &mut Check, inst: Inst, reg: VirtReg, state: State) {
    if state.has_any(State::READS_DEAD) {
        report_killed(check, inst, reg, check.function.block_of(inst));
    }
    if state.has_any(State::REDEFINES) && check.function.properties.is_ssa {
        check.report(Rule::SingleDefinition, inst, move |check| {
            format!("{} is defined again, in SSA form", check.reg(reg))
        });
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
