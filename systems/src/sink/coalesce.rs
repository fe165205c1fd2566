//! Finds the copies that only give a value another name, so that they do not part it from its users.

use mirecs_engine::ir::{Function, Inst, RegFlags, VirtReg};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, OpcodeFlags, SubRegIndex};

use super::effects::{is_tied_to_its_place, plain_copy};
use super::{Analyses, branches};
use crate::Diagnostic;
use crate::uses::{Mention, UseLists};

/// Coalesced registers form chains, in which each is read only by the copy that defines the next.
#[derive(Clone, Copy, Debug)]
struct Name {
    /// The first of its chain, which replaces it.
    survivor: VirtReg,
    /// The next of its chain, or itself.
    next: VirtReg,
}

/// Plans the coalescing. The function keeps its copies and its old names until the caller edits it.
#[derive(Debug, Default)]
pub(super) struct Coalescer {
    names: Vec<Name>,
    copies: Vec<(Inst, VirtReg)>,
}

impl Coalescer {
    /// The copies to delete, each with the register that it defines.
    pub(super) fn copies(&self) -> &[(Inst, VirtReg)] {
        &self.copies
    }

    /// The register that replaces `reg`, which may be itself.
    #[inline]
    pub(super) fn survivor(&self, reg: VirtReg) -> VirtReg {
        self.names[reg.index()].survivor
    }

    /// `reg`, then the registers that it replaces. The uses of the last are the value's real ones.
    #[inline]
    pub(super) fn names(&self, reg: VirtReg) -> impl Iterator<Item = VirtReg> + '_ {
        std::iter::successors(Some(reg), |reg| {
            Some(self.names[reg.index()].next).filter(|next| next != reg)
        })
    }

    pub(super) fn run(
        &mut self,
        function: &mut Function,
        Analyses { cfg, uses, .. }: Analyses,
    ) -> Result<(), Diagnostic> {
        self.copies.clear();
        self.names.clear();
        let registers = (0..uses.register_count()).map(VirtReg::new);
        self.names.extend(registers.map(|reg| Name { survivor: reg, next: reg }));
        for &block in cfg.order() {
            if !branches(function, block) {
                continue;
            }
            for copy in function.insts(block) {
                if function.opcode(copy) == Opcode::COPY
                    && let Some((to, from, definition)) = self.trivial_copy(function, uses, copy)
                {
                    pass_on_identity(function, copy, definition)?;
                    self.names[to.index()].survivor = self.survivor(from);
                    self.names[from.index()].next = to;
                    self.copies.push((copy, to));
                }
            }
        }
        Ok(())
    }

    /// The destination and source of a copy that can go, and what defines its value.
    fn trivial_copy(
        &self,
        function: &Function,
        uses: &UseLists,
        copy: Inst,
    ) -> Option<(VirtReg, VirtReg, Mention)> {
        let (to, from, source) = plain_copy(function, copy)?;
        let class = |reg: VirtReg| function.virtual_registers.get(reg.index())?.class;
        let ([_], [_], &[definition]) =
            (uses.uses(from), uses.definitions(to), uses.definitions(self.survivor(from)))
        else {
            return None;
        };
        // A copy of a physical register keeps that register's live range short, and a terminator's
        // result exists on some of its edges only.
        let opcode = function.opcode(definition.inst);
        let is_trivial = class(to)? == class(from)?
            && source.sub == SubRegIndex::NONE
            && !source.flags.contains(RegFlags::INTERNAL)
            && !matches!(opcode, Opcode::COPY | Opcode::SUBREG_TO_REG | Opcode::INLINEASM_BR)
            && !function.target().flags(opcode).contains(OpcodeFlags::TERMINATOR)
            && !is_tied_to_its_place(function, copy);
        is_trivial.then_some((to, from, definition))
    }
}

/// Leads references to the copy on to the instruction that computes its value.
fn pass_on_identity(
    function: &mut Function,
    copy: Inst,
    Mention { inst, operand }: Mention,
) -> Result<(), Diagnostic> {
    if function.target().flags(function.opcode(inst)).contains(OpcodeFlags::META) {
        return Ok(());
    }
    let mut row = function.row(inst);
    function
        .record_moved_definition(copy, 0, &mut row, operand, SubRegIndex::NONE)
        .map_err(|error| Diagnostic::new("sink-identity", error.to_string()).at(function, copy))?;
    function.set_row(inst, row);
    Ok(())
}
