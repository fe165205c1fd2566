//! `machine-sink`: moves instructions of a function in SSA form down to the blocks that need them.
//!
//! One sweep from the bottom up sends each instruction straight to its last block, so nothing moves twice.
//! Where code goes is settled without a look at debug instructions, which are mended afterwards.

mod assignments;
mod coalesce;
mod debug;
mod effects;
mod placement;
mod sites;

use bevy_ecs::prelude::*;
use fixedbitset::FixedBitSet;
use mirecs_engine::ir::{Block, Function, Inst, InstRow, Operand, RegFlags, RegOperand, Splices};
use mirecs_engine::table::{Groups, Id};

use crate::cfg::Cfg;
use crate::dominators::Dominators;
use crate::spares::release_if_huge;
use crate::uses::{UseLists, is_debug, virtual_operand};
use crate::{Diagnostic, Failure};
use coalesce::Coalescer;
use debug::DebugMender;
use effects::is_phi;
use placement::Placer;

/// The analyses that sinking reads. It leaves all but the use lists valid.
#[derive(Clone, Copy, Debug)]
pub struct Analyses<'a> {
    /// The function's control flow.
    pub cfg: &'a Cfg,
    /// Its dominators.
    pub dominators: &'a Dominators,
    /// Its use lists.
    pub uses: &'a UseLists,
}

/// What sinking did to a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// How many instructions moved to another block.
    pub sunk: usize,
    /// How many copies were deleted.
    pub coalesced: usize,
}

/// An instruction on its way to the head of a block.
#[derive(Clone, Copy, Debug)]
struct Arrival {
    block: Block,
    /// The move that it is, or follows. A later move stands higher in the block.
    rank: u32,
    row: InstRow,
}

/// Scratch memory for sinking.
#[derive(Debug, Default)]
pub struct Sinker {
    coalescer: Coalescer,
    placer: Placer,
    mender: DebugMender,
    /// The registers that live longer than they did, by their names before coalescing.
    prolonged: FixedBitSet,
    /// The instructions whose operands change.
    edited: FixedBitSet,
    /// The instructions that leave their place.
    departed: FixedBitSet,
    arrivals: Vec<Arrival>,
    /// Their rows, sorted by one key and then the other.
    by_rank: Groups<u32>,
    by_block: Groups<u32>,
    splices: Splices,
}

/// Sinks one function. [`Sinker`] does so for many, reusing its memory and their analyses.
pub fn sink(function: &mut Function) -> Result<Changes, Diagnostic> {
    let cfg = &Cfg::new(function);
    let (dominators, uses) = (&Dominators::new(function, cfg), &UseLists::new(function));
    Sinker::default().run(function, Analyses { cfg, dominators, uses })
}

impl Sinker {
    /// Sinks `function`. After an error its code is as it was.
    pub fn run(
        &mut self,
        function: &mut Function,
        analyses: Analyses,
    ) -> Result<Changes, Diagnostic> {
        let uses = analyses.uses;
        crate::stage::require_ssa(function, "machine-sink")?;
        if uses.register_count() == 0 || !function.blocks().any(|block| branches(function, block)) {
            return Ok(Changes::default());
        }
        self.coalescer.run(function, analyses)?;
        self.placer.run(function, analyses, &self.coalescer);
        let changes =
            Changes { sunk: self.placer.moves().len(), coalesced: self.coalescer.copies().len() };
        if changes != Changes::default() {
            self.edit_operands(function, uses);
            self.arrivals.clear();
            self.mender.run(function, analyses, &self.coalescer, &self.placer, &mut self.arrivals);
            self.lay_out(function);
        }
        release_if_huge(function, self);
        Ok(changes)
    }

    /// Renames coalesced registers and drops the kill flags that no longer hold.
    /// Each instruction is edited once, however many of its operands change.
    fn edit_operands(&mut self, function: &mut Function, uses: &UseLists) {
        reset(&mut self.prolonged, uses.register_count());
        reset(&mut self.edited, function.inst_count());
        for &(_, reg) in self.coalescer.copies() {
            self.prolonged.insert(reg.index());
            let readers = uses.uses(reg).iter().map(|mention| mention.inst);
            readers
                .chain(uses.debug_users_of(reg))
                .for_each(|inst| self.edited.insert(inst.index()));
        }
        for &reg in self.placer.inputs() {
            // A register's only use stays its last, since nothing sinks into a loop.
            if uses.uses(reg).len() != 1 {
                self.prolonged.insert(reg.index());
            }
        }
        for (_, inst) in uses.kills().iter().filter(|(reg, _)| self.prolonged[reg.index()]) {
            self.edited.insert(inst.index());
        }
        for inst in self.edited.ones().map(Inst::new) {
            function.map_operands(inst, |_, operand| match virtual_operand(operand) {
                Some((reg, old)) if !old.is_def() && self.prolonged.contains(reg.index()) => {
                    let reg = self.coalescer.survivor(reg).into();
                    Operand::Reg(RegOperand { reg, flags: old.flags - RegFlags::LAST, ..old })
                }
                _ => operand,
            });
        }
    }

    fn lay_out(&mut self, function: &mut Function) {
        reset(&mut self.departed, function.inst_count());
        self.coalescer.copies().iter().for_each(|(copy, _)| self.departed.insert(copy.index()));
        self.arrivals.reserve(self.placer.moves().len());
        let restatements = 0..self.arrivals.len() as u32;
        for (rank, moved) in (0..).zip(self.placer.moves()) {
            self.departed.insert(moved.inst.index());
            let (block, row) = (self.placer.sites().block(moved.to), function.row(moved.inst));
            self.arrivals.push(Arrival { block, rank, row });
        }
        // Both sorts are stable, so each move comes just before the debug instructions that follow it.
        let (arrival, moves) = (|row: u32| &self.arrivals[row as usize], self.placer.moves().len());
        let rows = (restatements.end..self.arrivals.len() as u32).chain(restatements);
        let height = |row| moves.saturating_sub(arrival(row).rank as usize);
        self.by_rank.fill(moves + 1, rows.map(|row| (height(row), row)));
        let rows = self.by_rank.values().iter();
        self.by_block
            .fill(function.block_count(), rows.map(|&row| (arrival(row).block.index(), row)));

        self.splices.reserve(self.coalescer.copies().len() + 2 * moves, self.arrivals.len());
        let mut departed = self.departed.ones().map(Inst::new).peekable();
        for arrivals in
            self.by_block.values().chunk_by(|&a, &b| arrival(a).block == arrival(b).block)
        {
            let block = arrival(arrivals[0]).block;
            let rows = function.inst_range(block);
            let opcodes = function.opcodes()[rows.clone()].iter();
            let head = opcodes.take_while(|&&opcode| is_phi(opcode) || is_debug(opcode));
            let last_phi = head.zip(1..).filter(|(opcode, _)| is_phi(**opcode)).last();
            let body = rows.start + last_phi.map_or(0, |(_, count)| count);
            while let Some(gone) = departed.next_if(|inst| inst.index() < body) {
                self.splices.replace(gone, []);
            }
            self.splices.insert(block, body, arrivals.iter().map(|&row| arrival(row).row));
        }
        departed.for_each(|gone| self.splices.replace(gone, []));
        function.splice(&mut self.splices);
    }
}

/// Whether control has a choice at the end of `block`. Only such a block has work to put off.
fn branches(function: &Function, block: Block) -> bool {
    function.successors(block).len() > 1
}

/// Makes a reused set empty, with room for `len` members. Its cost does not depend on earlier sizes.
fn reset(set: &mut FixedBitSet, len: usize) {
    if (len..=len * 4 + 4096).contains(&set.len()) {
        set.clear();
    } else {
        *set = FixedBitSet::with_capacity(len * 2);
    }
}

type Sinkable<'a> = (Entity, &'a mut Function, &'a Cfg, &'a Dominators, &'a UseLists);

/// Sinks each function that has a [`Cfg`], [`Dominators`] and [`UseLists`], and removes the lists if they go stale.
pub fn sink_instructions(
    mut commands: Commands,
    mut functions: Query<Sinkable, Without<Failure>>,
    mut sinker: Local<Sinker>,
) {
    for (entity, mut function, cfg, dominators, uses) in &mut functions {
        match sinker.run(&mut function, Analyses { cfg, dominators, uses }) {
            Ok(changes) if changes == Changes::default() => {}
            Ok(_) => drop(commands.entity(entity).remove::<UseLists>()),
            Err(diagnostic) => drop(commands.entity(entity).insert(Failure::from(diagnostic))),
        }
    }
}
