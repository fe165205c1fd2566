//! Records name real things: call sites and called globals name calls, and block ids name one block.

use mirecs_engine::ir::{Block, Inst};
use mirecs_engine::target::{Opcode, OpcodeFlags};

use super::rules::{Check, Rule};

#[inline(always)]
pub(super) fn check_instruction(check: &mut Check, inst: Inst) {
    if let Some(annotations) = check.function.annotations(inst) {
        check_call(check, inst, annotations.called_global.is_some());
    }
}

fn check_call(check: &mut Check, inst: Inst, has_called_global: bool) {
    let arguments = check.function.call_site(inst);
    if !arguments.unwrap_or_default().iter().all(|argument| check.has_reg(argument.reg)) {
        check.report_unknown(inst, || "an argument register".into());
    }
    let opcode = check.function.opcode(inst);
    let may_call =
        opcode == Opcode::BUNDLE || check.target.flags(opcode).contains(OpcodeFlags::CALL);
    if !may_call && (arguments.is_some() || has_called_global) {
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
