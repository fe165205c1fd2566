//! The pseudos that open and close a call's frame pair up along every path.

use mirecs_engine::ir::{Function, Inst, Operand};
use mirecs_engine::table::{Id, refill};
use mirecs_engine::target::{Arch, Opcode, OpcodeFlags};

use super::rules::{Check, Rule};
use super::{aarch64, x86};
use crate::cfg::{Cfg, CfgBuilder};
use crate::window::BlockCursor;

/// The size of the open call frame, if there is one.
type Open = Option<i64>;

#[derive(Clone, Copy)]
struct Pseudo {
    inst: Inst,
    opens: bool,
    bytes: i64,
}

/// What opens a call frame, and what closes it.
#[inline(always)]
pub(super) fn opcodes(arch: Arch) -> [Opcode; 2] {
    match arch {
        Arch::X86_64 => x86::CALL_FRAME,
        Arch::AArch64 => aarch64::CALL_FRAME,
    }
}

#[derive(Default)]
pub(super) struct CallFrames {
    pseudos: Vec<Pseudo>,
    /// For each block, its first pseudo, and the state on entry once an edge has led there.
    blocks: Vec<(u32, Option<Open>)>,
    cfg: Cfg,
    cfg_builder: CfgBuilder,
}

impl CallFrames {
    pub(super) fn begin(&mut self) {
        self.pseudos.clear();
    }

    /// Notes one of the [`opcodes`].
    #[inline(always)]
    pub(super) fn note(&mut self, check: &Check, inst: Inst) {
        let opens = check.function.opcode(inst) == opcodes(check.target.arch())[0];
        let number = |at| check.function.operand(inst, at).and_then(Operand::as_imm).unwrap_or(0);
        // The second number counts what was set up before the frame opened.
        let bytes = number(0).wrapping_add(if opens { number(1) } else { 0 });
        self.pseudos.push(Pseudo { inst, opens, bytes });
    }

    /// Whether each frame is closed in the block that opens it, so that no path needs following.
    fn are_local(&self, function: &Function) -> bool {
        let mut blocks = BlockCursor::default();
        let (pairs, odd) = self.pseudos.as_chunks();
        odd.is_empty()
            && pairs.iter().all(|[open, close]| {
                (open.opens, close.opens, open.bytes) == (true, false, close.bytes)
                    && blocks.seek(function, open.inst) == blocks.seek(function, close.inst)
            })
    }

    pub(super) fn judge(&mut self, check: &mut Check) {
        let function = check.function;
        if self.are_local(function) {
            return;
        }
        self.cfg_builder.build(function, &mut self.cfg);
        refill(&mut self.blocks, function.block_count(), (0, None));
        let mut next = 0;
        for (block, (first, _)) in function.blocks().zip(&mut self.blocks) {
            *first = next as u32;
            let end = function.inst_range(block).end;
            next += self.pseudos[next..].iter().take_while(|at| at.inst.index() < end).count();
        }
        for &block in self.cfg.order() {
            let (first, entry) = &mut self.blocks[block.index()];
            let mut open = *entry.get_or_insert(None);
            let end = function.inst_range(block).end;
            for pseudo in
                self.pseudos[*first as usize..].iter().take_while(|at| at.inst.index() < end)
            {
                pseudo.check(check, open);
                open = pseudo.opens.then_some(pseudo.bytes);
            }
            let returns = |last: &Inst| {
                check.target.flags(function.opcode(*last)).contains(OpcodeFlags::RETURN)
            };
            if open.is_some()
                && let Some(last) = function.insts(block).next_back().filter(returns)
            {
                check.report(
                    Rule::CallFrame,
                    last,
                    |_| "the function returns with a call frame open",
                );
            }
            for edge in function.successors(block) {
                if *self.blocks[edge.to.index()].1.get_or_insert(open) != open {
                    check.report(Rule::CallFrame, edge.to, |check| {
                        let block = check.block(block);
                        format!("the call frame that {block} leaves differs from another path's")
                    });
                }
            }
        }
    }
}

impl Pseudo {
    fn check(self, check: &mut Check, open: Open) {
        let fault = match (self.opens, open) {
            (true, Some(_)) => "a call frame is already open",
            (false, None) => "no call frame is open",
            (false, Some(bytes)) if bytes != self.bytes => "the open call frame has another size",
            _ => return,
        };
        check.report(Rule::CallFrame, self.inst, |_| fault);
    }
}
