//! The exception table that a personality routine reads, in the format of GCC and the Itanium C++ ABI.

use mirecs_engine::ir::{Block, Function, Inst, Str, Strings};
use mirecs_engine::mir::{self, Clause, Handlers, LandingPad};
use mirecs_engine::target::Opcode;

use super::RULE;
use crate::Diagnostic;
use crate::encode::Code;
use crate::object::entries::Numbers;
use crate::object::{ExceptionTable, INDIRECT_POINTER};

/// Returns `None` for a function that has no landing pad. The table's symbols go in `symbols`.
pub(super) fn table(
    function: &Function,
    code: &Code,
    handlers: Option<&Handlers>,
    symbols: &mut Strings,
) -> Result<Option<ExceptionTable>, Diagnostic> {
    let is_pad = |&block: &Block| function.attributes(block).is_landing_pad;
    let Some(first_pad) = function.blocks().find(is_pad) else { return Ok(None) };
    let reject = |block, why: &str| {
        Diagnostic::new(RULE, format!("cannot write the exception table: {why}"))
            .in_block(function, block)
    };
    let unread =
        "it needs the function's IR, with a personality and with clauses that name globals";
    let handlers = handlers.ok_or_else(|| reject(first_pad, unread))?;

    let mut actions = Actions::default();
    let mut first_actions = vec![0; function.block_count()];
    for block in function.blocks().filter(is_pad) {
        let name = mir::unquoted_name(&function.strings[function.attributes(block).name]);
        let pad = handlers.names.find(&name).and_then(|name| handlers.pads.get(&name));
        let pad = pad.filter(|_| code.block_offset(block) != 0);
        first_actions[block.0 as usize] =
            actions.add(pad.ok_or_else(|| reject(block, "this pad is no landingpad of the IR"))?);
    }

    // An exception from code that has no row ends the program, so the gaps get rows too.
    let (mut sites, mut covered) = (Vec::new(), 0);
    let mut add_site = |end: u32, pad: u32, action: u32| {
        if covered < end {
            for field in [covered, end - covered, pad, action] {
                sites.unsigned(field.into());
            }
            covered = end;
        }
    };
    for block in function.blocks() {
        let mut pads = function.successors(block).iter().map(|edge| edge.to).filter(is_pad);
        let Some(pad) = pads.next() else { continue };
        if pads.any(|other| other != pad) {
            return Err(reject(block, "this block leads to two landing pads"));
        }
        // The call stands between the last two labels. A pad's first label is its own.
        let is_label = |&inst: &Inst| function.opcode(inst) == Opcode::EH_LABEL;
        let labels = function.insts(block).filter(is_label).skip(is_pad(&block).into());
        let bounds = labels.fold((None, None), |(_, last), label| (last, Some(code.offset(label))));
        if let (start, Some(end)) = bounds {
            add_site(start.unwrap_or(code.block_offset(block)), 0, 0);
            add_site(end, code.block_offset(pad), first_actions[pad.0 as usize]);
        }
    }
    add_site(code.bytes.len() as u32, 0, 0);

    let mut body = vec![gimli::DW_EH_PE_uleb128.0];
    body.counted(&sites);
    body.extend(actions.records);
    body.resize(body.len() + 4 * handlers.types.len(), 0);
    // Pads count from the function's start.
    let mut bytes = vec![gimli::DW_EH_PE_omit.0, INDIRECT_POINTER.0];
    bytes.counted(&body);
    // Types count backwards from here, and filters forwards.
    let fields = (1..).map(|number| bytes.len() as u32 - 4 * number);
    let named = handlers.types.iter().zip(fields).filter(|&(&name, _)| name != Str::EMPTY);
    let types =
        named.map(|(&name, field)| (field, symbols.intern(&handlers.names[name]))).collect();
    bytes.extend(actions.filters);
    let personality = symbols.intern(&handlers.names[handlers.personality]);
    Ok(Some(ExceptionTable { personality, bytes, types }))
}

#[derive(Default)]
struct Actions {
    records: Vec<u8>,
    filters: Vec<u8>,
}

impl Actions {
    /// Returns one more than the offset of a pad's first record, or 0 if it only cleans up.
    fn add(&mut self, pad: &LandingPad) -> u32 {
        if pad.clauses.is_empty() {
            return 0;
        }
        let first = self.records.len() as u32 + 1;
        for clause in pad.clauses.iter().map(Some).chain(pad.is_cleanup.then_some(None)) {
            self.records.signed(match clause {
                None => 0,
                Some(Clause::Catch(ty)) => i64::from(*ty) + 1,
                Some(Clause::Filter(types)) => {
                    let start = self.filters.len() as i64;
                    types.iter().for_each(|&ty| self.filters.unsigned(u64::from(ty) + 1));
                    self.filters.push(0);
                    -1 - start
                }
            });
            // The distance from this byte to the next record.
            self.records.push(1);
        }
        *self.records.last_mut().expect("it has a clause") = 0;
        first
    }
}
