//! The live-in registers of the blocks that expansions add.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use mirecs_engine::ir::{Block, Function, LiveIn, Operand, RegFlags};
use mirecs_engine::target::{OpcodeFlags, PhysReg, Target};

/// Live registers. With each register, the set holds all its parts.
#[derive(Clone, Debug, Default)]
struct Live(FixedBitSet);

impl Live {
    fn insert(&mut self, target: &Target, reg: PhysReg) {
        if !self.0.put(reg.index()) {
            target.sub_regs(reg).iter().for_each(|part| self.0.insert(part.index()));
        }
    }

    fn insert_live_in(&mut self, target: &Target, LiveIn { reg, lanes }: LiveIn) {
        if lanes == u64::MAX || target.sub_regs(reg).is_empty() {
            return self.insert(target, reg);
        }
        for (&part, &index) in target.sub_regs(reg).iter().zip(target.sub_reg_indices(reg)) {
            if target.sub_reg_lanes(index) & !lanes == 0 {
                self.insert(target, part);
            }
        }
    }

    fn remove_clobbered(&mut self, preserved: &[u32]) {
        for reg in (0..self.0.len()).filter(|&reg| !PhysReg(reg as u16).is_preserved_by(preserved))
        {
            self.0.remove(reg);
        }
    }

    /// Turns what is live at the end of `block` into what is live at its start.
    fn step_back_over(&mut self, function: &Function, block: Block) {
        let target = function.target();
        for inst in function.insts(block).rev() {
            if function.opcode(inst).is_debug() {
                continue;
            }
            for operand in function.operands(inst) {
                match (operand, operand.as_physical()) {
                    (Operand::Reg(def), Some(reg)) if def.is_def() => {
                        target.aliases(reg).iter().for_each(|alias| self.0.remove(alias.index()));
                    }
                    (Operand::Mask(mask), _) => self.remove_clobbered(target.mask_bits(mask)),
                    (Operand::CustomMask(mask), _) => {
                        self.remove_clobbered(&function.custom_masks[mask]);
                    }
                    _ => {}
                }
            }
            for operand in function.operands(inst) {
                let unread = RegFlags::DEF | RegFlags::UNDEF | RegFlags::INTERNAL;
                if let (Operand::Reg(used), Some(reg)) = (operand, operand.as_physical())
                    && !used.flags.intersects(unread)
                    && reg != PhysReg::NONE
                {
                    self.insert(target, reg);
                }
            }
        }
    }
}

/// Scratch memory for working out live-ins.
#[derive(Debug, Default)]
pub struct LiveIns {
    /// At the start of each block of one expansion.
    sets: Vec<Live>,
    current: Live,
    saved: Vec<PhysReg>,
    list: Vec<LiveIn>,
}

impl LiveIns {
    /// Sets the live-ins of each expansion's blocks. These are consecutive, the last is in no loop
    /// of theirs, and an edge that runs backwards leads to the first.
    pub fn fill(&mut self, function: &mut Function, expansions: &[Range<u32>]) {
        self.saved.clear();
        self.saved.extend(function.frame.objects.iter().filter_map(|object| object.saves));
        let count = function.target().reg_count();
        let most_blocks = expansions.iter().map(ExactSizeIterator::len).max().unwrap_or(0);
        self.sets.resize_with(most_blocks, Live::default);
        for set in self.sets.iter_mut().chain([&mut self.current]) {
            set.0.grow(count);
        }
        // Backwards, because the last block of one expansion may lead into the next.
        for blocks in expansions.iter().rev() {
            self.sets.iter_mut().for_each(|set| set.0.clear());
            // The first sweep settles the first block. The second takes that around the loop.
            let second_sweep = (blocks.start + 1..blocks.end - 1).rev();
            for block in blocks.clone().rev().chain(second_sweep) {
                self.compute(function, Block(block), blocks);
            }
            for (index, block) in blocks.clone().enumerate() {
                self.store(function, Block(block), index);
            }
        }
    }

    fn compute(&mut self, function: &Function, block: Block, group: &Range<u32>) {
        let (target, live) = (function.target(), &mut self.current);
        live.0.clear();
        for edge in function.successors(block) {
            if group.contains(&edge.to.0) {
                live.0.union_with(&self.sets[(edge.to.0 - group.start) as usize].0);
            } else {
                let live_ins = function.block_live_ins(edge.to).iter();
                live_ins.for_each(|&live_in| live.insert_live_in(target, live_in));
            }
        }
        let mut opcodes = function.opcodes()[function.inst_range(block)].iter();
        let last = opcodes.rfind(|opcode| !opcode.is_debug());
        if last.is_some_and(|&last| target.flags(last).contains(OpcodeFlags::RETURN)) {
            self.saved.iter().for_each(|&reg| live.insert(target, reg));
        }
        live.step_back_over(function, block);
        std::mem::swap(live, &mut self.sets[(block.0 - group.start) as usize]);
    }

    /// Lists the widest registers of a set, as the live-ins of `block`.
    fn store(&mut self, function: &mut Function, block: Block, set: usize) {
        let (target, triple) = (function.target(), function.triple);
        let (live, parts) = (&self.sets[set].0, &mut self.current.0);
        let regs = || {
            let regs = live.ones().map(|reg| PhysReg(reg as u16));
            regs.filter(|&reg| !triple.is_reserved(reg) && !target.is_artificial(reg))
        };
        parts.clear();
        regs().flat_map(|reg| target.sub_regs(reg)).for_each(|part| parts.insert(part.index()));
        self.list.clear();
        self.list.extend(regs().filter(|reg| !parts.contains(reg.index())).map(LiveIn::from));
        function.set_block_live_ins(block, &self.list);
    }
}
