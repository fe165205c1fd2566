//! Expansions that make a bundle, and pseudos that stand in one.

use mirecs_engine::ir::{InstFlags, Operand, RegFlags};
use mirecs_engine::target::Opcode;

use super::site::{BUNDLED, Outcome, Site};

impl Site<'_> {
    /// Puts the instructions that `fill` adds in one bundle, so that no later pass parts them.
    pub fn bundled(&mut self, fill: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        if self.function.flags(self.inst).intersects(BUNDLED) {
            return Err("it is inside a bundle".into());
        }
        let header = self.plan.rows.len();
        self.emit(Opcode::BUNDLE, &[]);
        self.plan.header.clear();
        self.bundle = Some(header);
        fill(self)?;
        self.bundle = None;
        self.plan.header.sort_by_key(|operand| operand.as_reg().is_some_and(|reg| !reg.is_def()));
        self.plan.rows[header] =
            self.function.with_operands(self.plan.rows[header], &self.plan.header);
        self.tie_rows(header, InstFlags::empty());
        Ok(())
    }

    /// Adds the registers in the plan's operand buffer to the header of the open bundle, if there is one.
    #[inline]
    pub(super) fn join_bundle(&mut self) {
        if self.bundle.is_none() {
            return;
        }
        let (header, definition) = (&mut self.plan.header, RegFlags::IMPLICIT | RegFlags::DEF);
        let earlier = header.len();
        for operand in &mut self.plan.operands {
            let Operand::Reg(operand) = operand else { continue };
            if !operand.is_def()
                && header[..earlier].contains(&Operand::register(operand.reg, definition))
            {
                operand.flags |= RegFlags::INTERNAL;
                continue;
            }
            let role = operand.flags & (RegFlags::DEF | RegFlags::UNDEF);
            let summary = Operand::register(operand.reg, role | RegFlags::IMPLICIT);
            if !header.contains(&summary) {
                header.push(summary);
            }
        }
    }

    /// Gives the expansion the pseudo's place in its bundle.
    pub(super) fn stay_in_bundle(&mut self) -> Outcome {
        if self.plan.splits.len() > self.first_split {
            return Err("it is inside a bundle".into());
        }
        if self.plan.rows.len() == self.first_row {
            self.emit(Opcode::KILL, &[]);
        }
        self.tie_rows(self.first_row, self.function.flags(self.inst) & BUNDLED);
        Ok(())
    }

    /// Ties the rows from `first` on to each other, and to their neighbours as `outer` says.
    fn tie_rows(&mut self, first: usize, outer: InstFlags) {
        let own = self.function.flags(self.inst) - BUNDLED;
        let rows = &mut self.plan.rows[first..];
        let last = rows.len() - 1;
        for (index, row) in rows.iter_mut().enumerate() {
            let mut loose = InstFlags::empty();
            loose.set(InstFlags::BUNDLED_WITH_PREVIOUS, index == 0);
            loose.set(InstFlags::BUNDLED_WITH_NEXT, index == last);
            *row = row.with_flags(own | outer | (BUNDLED - loose));
        }
    }
}
