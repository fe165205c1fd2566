//! How blocks end: terminators, branch targets and successors.

use std::mem;

use mirecs_engine::ir::{Block, Columns, Inst, InstFlags, OperandKind};
use mirecs_engine::table::{Id, ids_in, refill};
use mirecs_engine::target::{ObjectFormat, OpcodeFlags};

use super::Known;
use super::rules::{Check, Rule};
use crate::window::Selection;

/// What the block being checked has to do with another.
#[derive(Clone, Copy, Default)]
struct Mark {
    /// One more than the last block that had this one as a successor.
    successor_of: u32,
    /// Control reaches it from that block.
    is_reached: bool,
}

#[derive(Default)]
pub(super) struct Control {
    marks: Vec<Mark>,
    /// In layout order.
    terminators: Vec<Inst>,
    /// The `asm goto`s, which branch although they are no terminators.
    asm_gotos: Vec<Inst>,
}

/// What a block's terminators say of the way out.
enum Exit {
    /// There are none. The block may end in a call that does not return.
    Open,
    /// They are direct branches, and the last may not be taken.
    Conditional(Inst),
    /// They are direct branches, and one is always taken.
    Unconditional,
    /// They may go to any successor.
    Unknown,
}

impl Control {
    pub(super) fn begin(&mut self) {
        self.terminators.clear();
        self.asm_gotos.clear();
    }

    pub(super) fn note_terminators(&mut self, insts: Selection) {
        insts.for_each(|inst| self.terminators.push(inst));
    }

    pub(super) fn note_asm_goto(&mut self, inst: Inst) {
        self.asm_gotos.push(inst);
    }

    #[inline(never)]
    pub(super) fn check_exits(&mut self, check: &mut Check) -> Known {
        let (function, columns) = (check.function, check.function.columns());
        refill(&mut self.marks, function.block_count(), Mark::default());
        let mut exits = Exits { marks: &mut self.marks, columns, unreached: 0 };
        let (mut terminators, mut asm_gotos) = (self.terminators.as_slice(), &self.asm_gotos[..]);
        for block in function.blocks() {
            let end = function.inst_range(block).end;
            exits.mark_successors(check, block)?;
            while let Some((&inst, rest)) = asm_gotos.split_first().filter(|it| it.0.index() < end)
            {
                exits.check_targets(check, block, inst);
                asm_gotos = rest;
            }
            let exit = match terminators.first().filter(|first| first.index() < end) {
                Some(&first) => {
                    let (exit, count) = exits.follow(check, block, first);
                    terminators = &terminators[count..];
                    exit
                }
                None => Exit::Open,
            };
            exits.check_exit(check, block, exit);
        }
        Some(())
    }
}

/// What checks one block after another.
struct Exits<'a> {
    marks: &'a mut [Mark],
    columns: Columns<'a>,
    /// How many of the current block's edges have not been reached.
    unreached: usize,
}

impl Exits<'_> {
    fn check_exit(&mut self, check: &mut Check, block: Block, exit: Exit) {
        let function = check.function;
        let next = Block(block.0 + 1);
        match exit {
            Exit::Unknown => return,
            Exit::Open => _ = self.reach(block, next),
            Exit::Conditional(last) if !self.reach(block, next) => {
                check.report(Rule::FallThrough, last, |check| {
                    if next.index() == function.block_count() {
                        return "control can fall off the end of the function".to_owned();
                    }
                    format!("control can fall into {}, which is not a successor", check.block(next))
                });
            }
            _ => {}
        }
        if self.unreached == 0 {
            return;
        }
        for edge in function.successors(block) {
            let is_reached_otherwise = || {
                let attributes = function.attributes(edge.to);
                attributes.is_landing_pad || attributes.is_inline_asm_target
            };
            if !self.marks[edge.to.index()].is_reached && !is_reached_otherwise() {
                check.report(Rule::Successor, block, |check| {
                    format!("nothing in the block leads to its successor {}", check.block(edge.to))
                });
            }
        }
    }

    fn mark_successors(&mut self, check: &mut Check, block: Block) -> Known {
        let function = check.function;
        let mut landing_pads = 0;
        self.unreached = function.successors(block).len();
        for edge in function.successors(block) {
            let mark = self.marks.get_mut(edge.to.index())?;
            if mark.successor_of == block.0 + 1 {
                let message = |check: &Check| format!("{} is listed twice", check.block(edge.to));
                check.report(Rule::Successor, block, message);
            } else {
                *mark = Mark { successor_of: block.0 + 1, is_reached: false };
                landing_pads += usize::from(function.attributes(edge.to).is_landing_pad);
            }
        }
        // Windows' exceptions go straight to each handler.
        if landing_pads > 1 && function.triple.format != ObjectFormat::Coff {
            check.report(Rule::Successor, block, |_| "more than one successor is a landing pad");
        }
        Some(())
    }

    /// Notes that control goes from `block` to `to`, and says whether that is an edge.
    fn reach(&mut self, block: Block, to: Block) -> bool {
        let mark = self.marks.get_mut(to.index()).filter(|mark| mark.successor_of == block.0 + 1);
        let is_first = mark.map(|mark| !mem::replace(&mut mark.is_reached, true));
        self.unreached -= usize::from(is_first == Some(true));
        is_first.is_some()
    }

    /// Goes from the block's first terminator to its end, and also returns how many terminators it has.
    fn follow(&mut self, check: &mut Check, block: Block, first: Inst) -> (Exit, usize) {
        let function = check.function;
        let (mut exit, mut count) = (Exit::Open, 0);
        let mut bundle = OpcodeFlags::empty();
        let mut is_dead = false;
        for inst in ids_in::<Inst>(first.index()..function.inst_range(block).end) {
            let flags = check.target.flags(self.columns.opcodes[inst.index()]);
            bundle |= flags;
            count += usize::from(flags.contains(OpcodeFlags::TERMINATOR));
            if !self.columns.inst_flags[inst.index()].contains(InstFlags::BUNDLED_WITH_NEXT) {
                if !bundle.contains(OpcodeFlags::TERMINATOR) {
                    check.report(Rule::Terminator, inst, |check| {
                        format!("only terminators may follow {}", check.opcode(first))
                    });
                }
                bundle = OpcodeFlags::empty();
            }
            if is_dead || !flags.contains(OpcodeFlags::TERMINATOR) {
                continue;
            }
            is_dead = flags.contains(OpcodeFlags::BARRIER);
            let is_direct = flags & (OpcodeFlags::BRANCH | OpcodeFlags::INDIRECT_BRANCH)
                == OpcodeFlags::BRANCH
                && self.check_targets(check, block, inst);
            exit = match exit {
                Exit::Unknown => Exit::Unknown,
                _ if !is_direct => Exit::Unknown,
                _ if is_dead => Exit::Unconditional,
                _ => Exit::Conditional(inst),
            };
        }
        (exit, count)
    }

    /// Checks that the blocks which `inst` names are successors, and says whether it names any.
    #[inline(always)]
    fn check_targets(&mut self, check: &mut Check, block: Block, inst: Inst) -> bool {
        let mut names_any = false;
        for operand in self.columns.operands(inst).iter().filter(|it| it.kind == OperandKind::Block)
        {
            let to = Block(operand.payload);
            names_any = true;
            if !self.reach(block, to) {
                check.report(Rule::BranchTarget, inst, |check| {
                    format!("{} is not a successor of the block", check.block(to))
                });
            }
        }
        names_any
    }
}
