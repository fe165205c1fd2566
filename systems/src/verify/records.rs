//! Records name real things: call sites and called globals name calls, and block ids name one block.

use mirecs_engine::ir::{Block, Inst};
use mirecs_engine::target::{Opcode, OpcodeFlags};

use super::Known;
use super::rules::{Check, Rule};

/// Checks an instruction that has annotations.
pub(super) fn check_instruction(check: &mut Check, inst: Inst) -> Known {
    check.has_argument_registers(inst).then(|| check_call(check, inst))
}

fn check_call(check: &mut Check, inst: Inst) {
    let has_called_global = check.function.called_global(inst).is_some();
    let opcode = check.function.opcode(inst);
    let may_call =
        opcode == Opcode::BUNDLE || check.target.flags(opcode).contains(OpcodeFlags::CALL);
    if !may_call && (check.function.call_site(inst).is_some() || has_called_global) {
        check.report(Rule::CallRecord, inst, |check| {
            let record = if has_called_global { "calledGlobals" } else { "callSites" };
            format!("{record} names this {}, which is not a call", check.opcode(inst))
        });
    }
}

#[derive(Default)]
pub(super) struct Records {
    /// Each block that has an id, after its base and clone numbers.
    ids: Vec<((u32, u32), Block)>,
}

impl Records {
    pub(super) fn judge(&mut self, check: &mut Check) {
        let function = check.function;
        let with_id = |block| function.attributes(block).id.map(|id| ((id.base, id.clone), block));
        self.ids.clear();
        self.ids.extend(function.blocks().filter_map(with_id));
        self.ids.sort_unstable();
        for pair in self.ids.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            check.report(Rule::BlockId, pair[1].1, |check| {
                format!("{} has the same bb_id", check.block(pair[0].1))
            });
        }
    }
}
