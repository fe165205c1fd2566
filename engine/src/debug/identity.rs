//! The identities by which debug instructions name values: instruction numbers, references and substitutions.

use rustc_hash::FxHashMap;

use crate::ir::{Function, Inst, InstRow};
use crate::table::{Footprint, Measured, Numbering};
use crate::target::SubRegIndex;

/// A `debug-instr-number`, or the number of a `DBG_PHI`. Zero names nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct InstNumber(pub u32);

/// The value that one operand of a numbered instruction defines.
///
/// When no instruction has the number, the value was optimised out. That is normal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueRef {
    /// The instruction.
    pub number: InstNumber,
    /// The operand's index, or [`Self::MEMORY_OPERAND`].
    pub operand: u32,
}

impl ValueRef {
    /// The operand index that means the value which the instruction wrote to its stack slot.
    pub const MEMORY_OPERAND: u32 = 1_000_000;

    /// Operand `operand` of instruction `number`.
    pub const fn new(number: u32, operand: u32) -> Self {
        Self { number: InstNumber(number), operand }
    }
}

impl std::fmt::Display for ValueRef {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "({}, {})", self.number.0, self.operand)
    }
}

/// Why a number or a substitution cannot be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IdentityError {
    /// One side of a substitution has the number zero.
    #[error("a substitution cannot name instruction number 0")]
    ZeroNumber,
    /// A substitution leads from an instruction to itself.
    #[error("the substitution for {0} leads to the same instruction")]
    SelfReference(ValueRef),
    /// The source already has a substitution.
    #[error("{0} already has a substitution")]
    SecondTarget(ValueRef),
    /// Following substitutions from the target leads back to the source.
    #[error("the substitution for {0} closes a cycle")]
    Cycle(ValueRef),
    /// A replacement defines fewer registers than it is to take over.
    #[error("the replacement has no definition for {0}")]
    MissingDefinition(ValueRef),
    /// Every number has been used.
    #[error("no instruction number is left")]
    OutOfNumbers,
}

/// Says that a value is now part or all of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Substitution {
    /// The value that references name.
    pub from: ValueRef,
    /// The value that holds it now.
    pub to: ValueRef,
    /// The part of `to` that is meant. It is as wide as MIR text allows, so it may be no index of the target.
    pub subreg: u32,
}

impl Substitution {
    /// A substitution by a part of `to`, or by all of it for [`SubRegIndex::NONE`].
    pub fn new(from: ValueRef, to: ValueRef, subreg: SubRegIndex) -> Self {
        Self { from, to, subreg: subreg.0.into() }
    }
}

// A module of their own keeps the types that `StructOfArray` generates out of the public API.
mod rows {
    use super::ValueRef;

    #[derive(soa_derive::StructOfArray)]
    #[soa_derive(Clone, Debug)]
    pub struct Row {
        pub from: ValueRef,
        pub to: ValueRef,
        pub subreg: u32,
        /// A value further along the chain, which keeps the search for cycles short.
        pub shortcut: ValueRef,
    }
}

/// A function's substitutions. They always form chains that end.
#[derive(Clone, Debug, Default)]
pub struct Substitutions {
    rows: rows::RowVec,
    /// The first row for each source's number, and the rows for its other operands.
    by_number: Numbering,
    others: FxHashMap<ValueRef, u32>,
}

impl Measured for Substitutions {
    fn footprint(&self) -> Footprint {
        let Self { rows, by_number, others } = self;
        let columns = rows.from.footprint().with(&rows.to).with(&rows.subreg).with(&rows.shortcut);
        columns.with(by_number).with(others)
    }
}

impl Substitutions {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.rows.from.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The substitution in a row.
    pub fn get(&self, row: usize) -> Substitution {
        Substitution {
            from: self.rows.from[row],
            to: self.rows.to[row],
            subreg: self.rows.subreg[row],
        }
    }

    /// Every substitution, in the order of adding.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Substitution> + '_ {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The row of the substitution for `from`.
    #[inline]
    pub fn row_of(&self, from: ValueRef) -> Option<usize> {
        let first = self.by_number.get(from.number.0)? as usize;
        if self.rows.from[first] == from {
            return Some(first);
        }
        self.others.get(&from).map(|&row| row as usize)
    }

    pub(crate) fn clear(&mut self) {
        self.rows.clear();
        self.by_number.clear();
        self.others.clear();
    }

    /// The end of the chain from `value`. Halves the way there for the next search.
    fn chain_end(&mut self, mut value: ValueRef) -> ValueRef {
        while let Some(row) = self.row_of(value) {
            if let Some(next) = self.row_of(self.rows.shortcut[row]) {
                self.rows.shortcut[row] = self.rows.shortcut[next];
            }
            value = self.rows.shortcut[row];
        }
        value
    }
}

impl Function {
    /// Its substitutions.
    #[inline]
    pub fn substitutions(&self) -> &Substitutions {
        &self.substitutions
    }

    /// Adds a substitution, or changes nothing and says why not.
    pub fn substitute(
        &mut self,
        Substitution { from, to, subreg }: Substitution,
    ) -> Result<(), IdentityError> {
        let inst_count = self.inst_count();
        let table = &mut self.substitutions;
        if from.number.0 == 0 || to.number.0 == 0 {
            return Err(IdentityError::ZeroNumber);
        } else if from.number == to.number {
            return Err(IdentityError::SelfReference(from));
        } else if table.row_of(from).is_some() {
            return Err(IdentityError::SecondTarget(from));
        }
        let shortcut = table.chain_end(to);
        if shortcut == from {
            return Err(IdentityError::Cycle(from));
        }
        table.by_number.expect(inst_count);
        if !table.by_number.insert(from.number.0, table.len()) {
            table.others.insert(from, table.len() as u32);
        }
        table.rows.push(rows::Row { from, to, subreg, shortcut });
        self.reserve_number(from.number.max(to.number));
        Ok(())
    }

    /// The highest number that has been handed out or mentioned anywhere.
    pub fn highest_number(&self) -> InstNumber {
        InstNumber(self.highest_number)
    }

    #[inline]
    pub(crate) fn reserve_number(&mut self, number: InstNumber) {
        self.highest_number = self.highest_number.max(number.0);
    }

    /// A number that has never been used in this function.
    pub fn fresh_number(&mut self) -> Result<InstNumber, IdentityError> {
        self.highest_number =
            self.highest_number.checked_add(1).ok_or(IdentityError::OutOfNumbers)?;
        Ok(self.highest_number())
    }

    /// The number of `row`, which gets a fresh one if it has none.
    pub fn ensure_number(&mut self, row: &mut InstRow) -> Result<InstNumber, IdentityError> {
        if let Some(number) = self.row_number(*row) {
            return Ok(number);
        }
        let number = self.fresh_number()?;
        self.set_number(row, number);
        Ok(number)
    }

    /// Records that `new` replaces the first `count` definitions of `old`: each register that `old` defines,
    /// implicitly too, pairs with the one of the same rank in `new`. `usize::MAX` means all of them.
    ///
    /// See [`Self::record_moved_definition`] for what is recorded, and when.
    pub fn record_replacement(
        &mut self,
        old: Inst,
        new: &mut InstRow,
        count: usize,
    ) -> Result<(), IdentityError> {
        let Some(number) = self.referable_number(old) else { return Ok(()) };
        let (mut from, mut to) = (0, 0);
        for _ in 0..count {
            let next_def = |row, first| self.def_indices(row).find(|&index| index >= first);
            let Some(old_def) = next_def(self.row(old), from) else { break };
            let missing = IdentityError::MissingDefinition(ValueRef { number, operand: old_def });
            let new_def = next_def(*new, to).ok_or(missing)?;
            self.record_moved_definition(old, old_def, new, new_def, SubRegIndex::NONE)?;
            (from, to) = (old_def + 1, new_def + 1);
        }
        Ok(())
    }

    /// Records that the value of operand `old_operand` of `old` is now the `subreg` part of operand
    /// `new_operand` of `new`. Either index may be [`ValueRef::MEMORY_OPERAND`].
    ///
    /// It numbers `new` and adds a substitution, unless no reference can lead to the old operand:
    /// `old` has no number, the value has a substitution already, or the function lacks `debugInstrRef`.
    /// A row made from [`Self::row`] still has the old number, so its definitions must stay where they were.
    pub fn record_moved_definition(
        &mut self,
        old: Inst,
        old_operand: u32,
        new: &mut InstRow,
        new_operand: u32,
        subreg: SubRegIndex,
    ) -> Result<(), IdentityError> {
        let Some(number) = self.referable_number(old) else { return Ok(()) };
        let from = ValueRef { number, operand: old_operand };
        if self.substitutions.row_of(from).is_some() {
            return Ok(());
        }
        let to = ValueRef { number: self.ensure_number(new)?, operand: new_operand };
        if to == from && subreg == SubRegIndex::NONE {
            return Ok(());
        }
        self.substitute(Substitution::new(from, to, subreg))
    }

    #[inline]
    fn referable_number(&self, inst: Inst) -> Option<InstNumber> {
        self.number(inst).filter(|_| self.properties.uses_instr_refs)
    }
}
