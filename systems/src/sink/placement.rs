//! Decides where each instruction goes. Users are placed before what they use, so one sweep is enough.

use std::ops::RangeInclusive;

use fixedbitset::FixedBitSet;
use mirecs_engine::ir::{
    Function, Inst, Operand, OperandKind, Reg, RegFlags, RegOperand, StoredOperands, VirtReg,
};
use mirecs_engine::table::Id;
use mirecs_engine::target::{PhysReg, SubRegIndex};

use super::coalesce::Coalescer;
use super::effects::{Freedom, freedom, is_phi};
use super::sites::{Site, Sites};
use super::{Analyses, branches, reset};
use crate::dominators::{DominatorBuilder, PostDominators};
use crate::uses::{Mention, UseLists, is_debug, virtual_operand};

/// So many uses are as quick to visit as to rule out.
const FEW_USES: usize = 16;

/// An instruction that sinks to the head of another block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Move {
    pub(super) inst: Inst,
    pub(super) from: Site,
    pub(super) to: Site,
}

#[derive(Debug, Default)]
pub(super) struct Placer {
    sites: Sites,
    /// Where each instruction ends up.
    homes: Vec<Site>,
    moves: Vec<Move>,
    /// Noted with each move, while its operands are in the cache.
    results: Vec<(VirtReg, u32)>,
    inputs: Vec<VirtReg>,
    /// The physical registers that some operand defines. Few functions need them, or the post-dominators.
    written: FixedBitSet,
    knows_written: bool,
    post_dominators: PostDominators,
    knows_post_dominators: bool,
    builder: DominatorBuilder,
}

impl Placer {
    /// The moves, each before those of the instructions whose results it reads.
    pub(super) fn moves(&self) -> &[Move] {
        &self.moves
    }

    /// The virtual registers that the moves define, each with the index of its move.
    pub(super) fn results(&self) -> &[(VirtReg, u32)] {
        &self.results
    }

    /// Those that they read.
    pub(super) fn inputs(&self) -> &[VirtReg] {
        &self.inputs
    }

    pub(super) fn sites(&self) -> &Sites {
        &self.sites
    }

    /// Where an instruction ends up.
    #[inline]
    pub(super) fn home(&self, inst: Inst) -> Site {
        self.homes[inst.index()]
    }

    pub(super) fn run(&mut self, function: &Function, analyses: Analyses, coalescer: &Coalescer) {
        (self.knows_written, self.knows_post_dominators) = (false, false);
        self.moves.clear();
        self.results.clear();
        self.inputs.clear();
        self.sites.build(function, analyses);
        self.homes.clear();
        self.homes.reserve(function.inst_count());
        for block in function.blocks() {
            self.homes.resize(function.inst_range(block).end, self.sites.of(block));
        }
        let columns = function.columns();
        for &block in analyses.cfg.order().iter().rev() {
            let from = self.sites.of(block);
            if !branches(function, block) || !self.sites.dominates(from, Site(from.0 + 1)) {
                continue;
            }
            for inst in function.insts(block).rev() {
                if self.may_leave(
                    function,
                    analyses.uses,
                    coalescer,
                    (inst, columns.operands(inst)),
                ) && let Some(users) = self.users(function, analyses.uses, coalescer, inst)
                    && let Some(to) = self.destination(function, inst, users)
                    && self.pays(function, analyses, Move { inst, from, to })
                {
                    self.add_move(function, Move { inst, from, to });
                }
            }
        }
    }

    fn add_move(&mut self, function: &Function, step: Move) {
        for (reg, details) in function.operands(step.inst).filter_map(virtual_operand) {
            if details.is_def() {
                self.results.push((reg, self.moves.len() as u32));
            } else {
                self.inputs.push(reg);
            }
        }
        self.homes[step.inst.index()] = step.to;
        self.moves.push(step);
    }

    /// A quick test that most instructions fail: the first operand is a virtual result, first used further down.
    #[inline(always)]
    fn may_leave(
        &self,
        function: &Function,
        uses: &UseLists,
        coalescer: &Coalescer,
        (inst, operands): (Inst, StoredOperands),
    ) -> bool {
        let result = (operands.count() != 0).then(|| operands.at(0));
        let result = result
            .filter(|it| (it.kind == OperandKind::Virtual) & it.flags.contains(RegFlags::DEF));
        let name = result.and_then(|it| coalescer.names(VirtReg(it.payload >> 8)).last());
        let readers = name.map(|reg| uses.uses(reg));
        readers.is_some_and(|readers| {
            readers.first().is_none_or(|first| {
                self.home(first.inst) > self.home(inst) || is_phi(function.opcode(first.inst))
            })
        })
    }

    /// The first and last site that need a result of `inst`, if there are some and all lie below it.
    #[inline]
    fn users(
        &self,
        function: &Function,
        uses: &UseLists,
        coalescer: &Coalescer,
        inst: Inst,
    ) -> Option<RangeInclusive<Site>> {
        let origin = self.home(inst);
        let (mut first, mut last) = (Site(u32::MAX), Site(0));
        for def in function.writes(inst) {
            let Some((reg, _)) = virtual_operand(def) else { continue };
            if coalescer.survivor(reg) != reg || uses.definitions(reg).len() != 1 {
                return None;
            }
            let readers = uses.uses(coalescer.names(reg).last()?);
            if readers.len() > FEW_USES && !self.ends_allow_a_move(function, origin, readers)? {
                return None;
            }
            for &mention in readers {
                let site = self.site_of_use(function, mention)?;
                if site <= origin {
                    return None;
                }
                (first, last) = (first.min(site), last.max(site));
            }
        }
        (first <= last && self.sites.dominates(origin, last)).then_some(first..=last)
    }

    /// Whether some site below `origin` dominates the first and the last of `readers`.
    /// For a value that is used all over the function, this spares a visit to each use.
    #[cold]
    fn ends_allow_a_move(
        &self,
        function: &Function,
        origin: Site,
        readers: &[Mention],
    ) -> Option<bool> {
        let first = self.site_of_use(function, *readers.first()?)?;
        let last = self.site_of_use(function, *readers.last()?)?;
        let users = first.min(last)..=first.max(last);
        Some(
            self.sites.dominates(origin, first)
                && self.sites.dominates(origin, last)
                && self.sites.lowest(origin, users, false) != origin,
        )
    }

    /// A PHI reads its operand at the end of the block that the operand comes from.
    #[inline]
    fn site_of_use(&self, function: &Function, Mention { inst, operand }: Mention) -> Option<Site> {
        if !is_phi(function.opcode(inst)) {
            return Some(self.home(inst));
        }
        let Operand::Block(source) = function.operand(inst, operand as usize + 1)? else {
            return None;
        };
        Some(self.sites.of(source))
    }

    /// The lowest site where `inst` computes the same and disturbs nothing.
    fn destination(
        &mut self,
        function: &Function,
        inst: Inst,
        users: RangeInclusive<Site>,
    ) -> Option<Site> {
        let origin = self.home(inst);
        let is_load = match freedom(function, inst) {
            Freedom::Free => false,
            Freedom::UntilStore if self.sites.is_after_stores(origin, inst) => true,
            _ => return None,
        };
        let mut to = self.sites.lowest(origin, users, is_load);
        if to == origin || !function.operands(inst).all(|it| self.can_move(function, it)) {
            return None;
        }
        let target = function.target();
        let is_clobbered = |live: PhysReg| {
            function.defs(inst).any(|def| match def.reg {
                Reg::Physical(reg) => target.overlap(reg, live),
                Reg::Virtual(_) => false,
            })
        };
        if function.block_live_ins(self.sites.block(to)).iter().any(|it| is_clobbered(it.reg)) {
            to = self.sites.without_live_ins(to);
        }
        (to > origin).then_some(to)
    }

    /// Whether an operand means the same at the head of another block.
    #[inline]
    fn can_move(&mut self, function: &Function, operand: Operand) -> bool {
        let details @ RegOperand { reg, sub, flags, .. } = match operand {
            Operand::Reg(details) => details,
            _ => return !matches!(operand, Operand::Mask(_) | Operand::CustomMask(_)),
        };
        match reg {
            Reg::Virtual(_) => !details.is_def() || sub == SubRegIndex::NONE,
            Reg::Physical(reg) if reg == PhysReg::NONE || function.target().is_constant(reg) => {
                true
            }
            // Live-in lists say where a clobber is harmless, but they leave out reserved registers.
            Reg::Physical(reg) if details.is_def() => {
                flags.contains(RegFlags::LAST)
                    && function.properties.tracks_liveness
                    && !function.triple.is_reserved(reg)
            }
            Reg::Physical(reg) => {
                function.triple.is_reserved(reg) && !self.is_written(function, reg)
            }
        }
    }

    fn is_written(&mut self, function: &Function, reg: PhysReg) -> bool {
        let target = function.target();
        if !std::mem::replace(&mut self.knows_written, true) {
            reset(&mut self.written, target.reg_count());
            for inst in function.all_insts().filter(|&inst| !is_debug(function.opcode(inst))) {
                for def in function.defs(inst) {
                    if let Reg::Physical(reg) = def.reg {
                        self.written.insert(reg.index());
                    }
                }
            }
        }
        target.aliases(reg).iter().any(|alias| self.written.contains(alias.index()))
    }

    /// A move pays if the instruction then runs less often, or at least keeps no more registers alive.
    fn pays(&mut self, function: &Function, analyses: Analyses, step: Move) -> bool {
        let Analyses { cfg, uses, .. } = analyses;
        let (from, to) = (self.sites.block(step.from), self.sites.block(step.to));
        // What is defined above a loop lives all through it anyway.
        let header = cfg.loops_around(to).next().map_or(Site(0), |header| self.sites.of(header));
        let reads_physical = |operand: Operand| {
            operand.as_physical().is_some_and(|reg| reg != PhysReg::NONE)
                && operand.as_reg().is_some_and(|details| !details.is_def())
        };
        let is_prolonged = |&(reg, details): &(VirtReg, RegOperand)| {
            let is_needed_there = |it: &Mention| self.sites.dominates(step.to, self.home(it.inst));
            let can_follow = |it: &Mention| {
                uses.uses(reg).len() == 1
                    && self.home(it.inst) == step.from
                    && freedom(function, it.inst) == Freedom::Free
                    && !function.operands(it.inst).any(reads_physical)
            };
            !details.is_def()
                && !uses.uses(reg).last().is_some_and(is_needed_there)
                && uses
                    .definitions(reg)
                    .iter()
                    .any(|it| self.home(it.inst) >= header && !can_follow(it))
        };
        let registers = function.operands(step.inst).filter_map(virtual_operand);
        if registers.filter(is_prolonged).count() <= 1
            || cfg.loop_depth(to) < cfg.loop_depth(from)
            || cfg.predecessors(to) == [from]
        {
            return true;
        }
        if !std::mem::replace(&mut self.knows_post_dominators, true) {
            self.builder.build_post(function, cfg, &mut self.post_dominators);
        }
        self.post_dominators.subtree(from).is_none() || !self.post_dominators.dominates(to, from)
    }
}
