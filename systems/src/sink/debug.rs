//! Mends the debug instructions that name a register whose definition has sunk.
//!
//! One that the definition no longer dominates follows the source of a sunk copy, or becomes undefined.
//! It is restated after the definition if it is still the assignment in force there, on every path.
//! Instruction references need no mending: one that stands before its definition awaits it.

use fixedbitset::FixedBitSet;
use mirecs_engine::ir::{Function, Inst, Operand, Reg, RegFlags, RegOperand, VirtReg};
use mirecs_engine::table::{Id, refill};

use super::assignments::{Assignments, Budget};
use super::coalesce::Coalescer;
use super::effects::plain_copy;
use super::placement::{Move, Placer};
use super::sites::Site;
use super::{Analyses, Arrival, reset};
use crate::uses::virtual_operand;

/// The rank of a register whose definition stays.
const STAYS: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(super) struct DebugMender {
    /// For each register, the index of the move that defines it.
    ranks: Vec<u32>,
    /// The debug instructions that their registers' definitions no longer dominate.
    stranded: FixedBitSet,
    assignments: Assignments,
    operands: Vec<Operand>,
    budget: Budget,
}

impl DebugMender {
    /// Edits debug instructions where they stand, and adds their restatements to `arrivals`.
    pub(super) fn run(
        &mut self,
        function: &mut Function,
        Analyses { cfg, uses, .. }: Analyses,
        coalescer: &Coalescer,
        placer: &Placer,
        arrivals: &mut Vec<Arrival>,
    ) {
        let sites = placer.sites();
        refill(&mut self.ranks, uses.register_count(), STAYS);
        reset(&mut self.stranded, function.inst_count());
        for &(reg, rank) in placer.results() {
            self.ranks[reg.index()] = rank;
            for user in coalescer.names(reg).flat_map(|name| uses.debug_users_of(name)) {
                if !sites.dominates(placer.moves()[rank as usize].to, placer.home(user)) {
                    self.stranded.insert(user.index());
                }
            }
        }
        let stranded = std::mem::take(&mut self.stranded);
        self.assignments.index(function, cfg, stranded.ones().map(Inst::new));
        self.budget = Budget::for_function(function);
        for user in stranded.ones().map(Inst::new) {
            self.budget.allow_one_more();
            let here = placer.home(user);
            let moves = || self.moves_under(function, placer, user);
            // A user in an unreachable block, or before a definition, never had its value.
            let was_valid = function.inst_range(sites.block(here)).contains(&user.index())
                && moves().all(|moved| {
                    sites.dominates(moved.from, here) && (moved.from != here || moved.inst < user)
                });
            let below = |&to: &Site| to != here && sites.dominates(here, to);
            let lowest = moves().map(|moved| moved.to).filter(below).max();
            if was_valid
                && let Some(to) = lowest
                && let (from, block) = (sites.block(here), sites.block(to))
                && let Some(()) = self.assignments.prove_in_force(
                    function,
                    cfg,
                    user,
                    from,
                    block,
                    &mut self.budget,
                )
                && self.resolve_at(function, placer, user, to)
            {
                let registers = self.operands.iter().copied().filter_map(virtual_operand);
                let rank = registers.map(|(reg, _)| self.ranks[reg.index()]).min().unwrap_or(STAYS);
                let row = function.clone_instruction(user);
                let row = function.with_operands(row, &self.operands);
                arrivals.push(Arrival { block, rank, row });
            }
            if was_valid && self.resolve_at(function, placer, user, here) {
                function.map_operands(user, |index, _| self.operands[index]);
            } else {
                function.map_operands(user, |_, it| it.as_reg().map_or(it, |_| Operand::NO_REG));
            }
        }
        self.stranded = stranded;
    }

    fn move_of(&self, placer: &Placer, reg: VirtReg) -> Option<Move> {
        placer.moves().get(self.ranks[reg.index()] as usize).copied()
    }

    /// The moves of the definitions that `user` names.
    fn moves_under<'a>(
        &'a self,
        function: &'a Function,
        placer: &'a Placer,
        user: Inst,
    ) -> impl Iterator<Item = Move> + 'a {
        let registers = function.operands(user).filter_map(virtual_operand);
        registers.filter_map(|(reg, _)| self.move_of(placer, reg))
    }

    /// Fills `self.operands` with those of `user`, in registers that exist at `site`. Fails if a value is in none.
    fn resolve_at(&mut self, function: &Function, placer: &Placer, user: Inst, site: Site) -> bool {
        self.operands.clear();
        for operand in function.operands(user) {
            let resolved = match operand {
                Operand::Reg(details) => self.holder_at(function, placer, details, site),
                _ => Some(operand),
            };
            let Some(resolved) = resolved else { return false };
            self.operands.push(resolved);
        }
        true
    }

    /// Follows sunk copies back from `operand` to a register that is defined above `site`, or at its head.
    fn holder_at(
        &mut self,
        function: &Function,
        placer: &Placer,
        mut operand: RegOperand,
        site: Site,
    ) -> Option<Operand> {
        let target = function.target();
        while let Reg::Virtual(reg) = operand.reg
            && let Some(moved) = self.move_of(placer, reg)
            && !placer.sites().dominates(moved.to, site)
        {
            self.budget.spend()?;
            let (_, from, source) = plain_copy(function, moved.inst)?;
            let sub = target.compose(source.sub, operand.sub)?;
            let class = function.virtual_registers.get(from.index())?.class?;
            if target.subclass_with_sub_reg(class, sub) != Some(class) {
                return None;
            }
            let flags = operand.flags & RegFlags::DEBUG;
            operand = RegOperand { reg: from.into(), sub, flags, ..operand };
        }
        Some(Operand::Reg(operand))
    }
}
