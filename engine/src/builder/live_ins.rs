//! Which physical registers are live into each block: a backward flow problem on one 128-bit set.
//!
//! A bit is a root register, or one of the few registers outside any root, such as the flags.

use std::ops::Range;

use crate::ir::{Block, Edge, Function, LiveIn, Operand, Reg, RegFlags};
use crate::table::{Groups, Id, Span, ids_in, refill};
use crate::target::{PhysReg, RootReg, Target, Triple};

const BITS: usize = u128::BITS as usize;

#[derive(Clone, Copy, Debug, Default)]
struct Sets {
    live_in: u128,
    written: u128,
    is_queued: bool,
}

/// Works out the physical registers that are live into each block, reusing its memory.
#[derive(Debug, Default)]
pub struct LiveIns {
    /// For each bit, the widest register through which the function reads it. Those past the roots are added as met.
    registers: Vec<PhysReg>,
    blocks: Vec<Sets>,
    predecessors: Groups<Block>,
    queue: Vec<Block>,
    list: Vec<LiveIn>,
}

/// Tells, as a function is built, which instructions may read a register that their block has not written.
/// In SSA form those are mostly the first few, which spares [`LiveIns`] a walk over the rest.
#[derive(Clone, Debug, Default)]
pub(super) struct Exposure {
    /// By root, and then by any register outside one: one more than the row that first wrote it in its block.
    first_writes: Vec<u32>,
    /// One more than the last row that may read a live-in, or 0.
    pub end: u32,
}

impl Exposure {
    pub fn start(&mut self, target: &Target) {
        refill(&mut self.first_writes, target.root_count() + target.reg_count(), 0);
        self.end = 0;
    }

    /// Notes an operand of the instruction in row `so_far.end`, whose block begins at `so_far.start`.
    #[inline(always)]
    pub fn note(&mut self, so_far: Span, Access { key, is_def }: Access) {
        let written = &mut self.first_writes[usize::from(key)];
        if is_def {
            *written = if *written <= so_far.start { so_far.end + 1 } else { *written };
        } else if !(so_far.start + 1..=so_far.end).contains(written) {
            self.end = so_far.end + 1;
        }
    }
}

/// What [`Exposure`] needs to know of an operand.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Access {
    key: u16,
    is_def: bool,
}

impl Access {
    /// `None` for an operand that has no bearing on live-ins.
    #[inline]
    pub fn new(triple: Triple, reg: PhysReg, flags: RegFlags) -> Option<Self> {
        let (target, is_def) = (triple.target(), flags.contains(RegFlags::DEF));
        if reg == PhysReg::NONE
            || !is_def && (flags.contains(RegFlags::UNDEF) || triple.is_reserved(reg))
        {
            return None;
        }
        let key = target
            .reg_part(reg)
            .map_or(target.root_count() + reg.index(), |part| part.root.index());
        Some(Self { key: key as u16, is_def })
    }
}

impl LiveIns {
    /// Sets the live-ins of every block, whose successors must be right.
    pub fn fill(&mut self, function: &mut Function) {
        self.start(function.target());
        for block in function.blocks() {
            let sets = self.summarise(function, function.inst_range(block));
            self.blocks.push(sets);
        }
        let has_live_ins = |edge: &Edge| self.blocks[edge.to.index()].live_in != 0;
        if function.blocks().flat_map(|block| function.successors(block)).any(has_live_ins) {
            self.propagate(function);
        }
        for block in function.blocks() {
            self.set(function, block, self.blocks[block.index()].live_in);
        }
    }

    /// Sets the live-ins of the entry block, given that only its first `count` instructions read what they find there.
    pub(super) fn fill_entry(&mut self, function: &mut Function, count: usize) {
        self.start(function.target());
        let sets = self.summarise(function, 0..count);
        self.set(function, Block(0), sets.live_in);
    }

    fn start(&mut self, target: &Target) {
        refill(&mut self.registers, target.root_count(), PhysReg::NONE);
        self.blocks.clear();
    }

    fn set(&mut self, function: &mut Function, block: Block, mut live: u128) {
        self.list.clear();
        while live != 0 {
            self.list.push(self.registers[live.trailing_zeros() as usize].into());
            live &= live - 1;
        }
        function.set_block_live_ins(block, &self.list);
    }

    fn summarise(&mut self, function: &Function, rows: Range<usize>) -> Sets {
        let target = function.target();
        let (mut live_in, mut written) = (0, 0);
        for inst in ids_in(rows) {
            if function.opcode(inst).is_debug() {
                continue;
            }
            let before: u128 = written;
            for operand in function.operands(inst) {
                match operand {
                    Operand::Mask(mask) => {
                        let outside_roots = u128::MAX << target.root_count();
                        written |= target.mask_effect(mask).clobbered | outside_roots;
                    }
                    Operand::Reg(register) => match register.reg {
                        Reg::Physical(PhysReg::NONE) | Reg::Virtual(_) => {}
                        Reg::Physical(reg) if function.triple.is_reserved(reg) => {}
                        Reg::Physical(reg) if register.is_def() => {
                            written |= self.bits(target, reg)
                        }
                        Reg::Physical(_) if register.flags.contains(RegFlags::UNDEF) => {}
                        Reg::Physical(reg) => {
                            let exposed = self.bits(target, reg) & !before;
                            if exposed != 0 {
                                live_in |= exposed;
                                self.note_read(target, reg);
                            }
                        }
                    },
                    _ => {}
                }
            }
        }
        Sets { live_in, written, is_queued: true }
    }

    #[inline]
    fn bits(&mut self, target: &Target, reg: PhysReg) -> u128 {
        let roots = target.written_roots(reg);
        if roots != 0 {
            return roots;
        }
        let others = &self.registers[target.root_count()..];
        let position = others.iter().position(|&other| other == reg).unwrap_or(others.len());
        let bit = target.root_count() + position;
        if bit == self.registers.len() && bit < BITS {
            self.registers.push(reg);
        }
        // With no bit left the register is never live-in, and the verifier reports a use that needs it.
        1u128.checked_shl(bit as u32).unwrap_or(0)
    }

    fn note_read(&mut self, target: &Target, reg: PhysReg) {
        if let Some(part) = target.reg_part(reg) {
            let widest = &mut self.registers[part.root.index()];
            match target.reg_part(*widest) {
                None => *widest = reg,
                Some(_) if *widest == reg || target.sub_regs(*widest).contains(&reg) => {}
                Some(_) if target.sub_regs(reg).contains(widest) => *widest = reg,
                Some(_) => *widest = target.root_reg(part.root),
            }
            return;
        }
        // A tuple, or a register of no fixed size.
        let mut roots = target.written_roots(reg);
        while roots != 0 {
            let root = RootReg(roots.trailing_zeros() as u8);
            self.registers[root.index()] = target.root_reg(root);
            roots &= roots - 1;
        }
    }

    /// A block is queued again only when its set grows, so at most once for each bit.
    fn propagate(&mut self, function: &Function) {
        let edges = function.blocks().flat_map(|from| {
            function.successors(from).iter().map(move |edge| (edge.to.index(), from))
        });
        self.predecessors.fill(function.block_count(), edges);
        self.queue.extend(function.blocks());
        while let Some(block) = self.queue.pop() {
            self.blocks[block.index()].is_queued = false;
            let needed = self.blocks[block.index()].live_in;
            for &from in &self.predecessors[block.index()] {
                let sets = &mut self.blocks[from.index()];
                let more = needed & !sets.written & !sets.live_in;
                sets.live_in |= more;
                if more != 0 && !std::mem::replace(&mut sets.is_queued, true) {
                    self.queue.push(from);
                }
            }
        }
    }
}
