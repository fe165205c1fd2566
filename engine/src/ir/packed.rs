//! Instructions and operands as they are stored, for the few loops in which decoding each one is most of the cost.

use std::ops::Range;

pub use super::operand::Kind as OperandKind;
use super::{Function, Inst, InstFlags, MemoryList, Operand, OperandId, RegFlags};
use crate::debug::{DebugLoc, InstNumber};
use crate::table::Id;
use crate::target::{Opcode, PhysReg};

const LANES: usize = OperandPattern::LANES;

const fn in_every_lane(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; LANES])
}

/// One row of the operand table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredOperand {
    /// What it is.
    pub kind: OperandKind,
    /// A register's flags.
    pub flags: RegFlags,
    /// An id, an integer of 32 bits, or a register's number above its 8-bit subregister index.
    /// For the wide and tied kinds, use [`Function::operand`].
    pub payload: u32,
}

impl StoredOperand {
    /// The number of a register with no `tied-def`. With a subregister index, it is higher than any register's.
    #[inline(always)]
    pub fn whole_register(self) -> usize {
        self.payload.rotate_right(8) as usize
    }
}

/// The kind and the flags of up to eight operands, but for `killed`, `dead` and `renamable`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OperandPattern {
    kinds: u64,
    flags: u64,
}

impl OperandPattern {
    /// The most operands that it describes.
    pub const LANES: usize = 8;

    /// A number that differs between most patterns.
    #[inline(always)]
    pub fn digest(self) -> u64 {
        self.kinds ^ self.flags.rotate_left(5)
    }

    #[inline(always)]
    fn of(kinds: &[OperandKind], flags: &[RegFlags], rows: Range<usize>) -> Self {
        const VARYING: u64 = in_every_lane(RegFlags::LAST.union(RegFlags::RENAMABLE).bits());
        let (kinds, flags) = match kinds.get(rows.start..rows.start + LANES) {
            Some(kinds) => words(kinds, &flags[rows.start..rows.start + LANES]),
            None => last_words(&kinds[rows.start..], &flags[rows.start..]),
        };
        let count = rows.end - rows.start;
        let unused = if count < LANES { u64::MAX << (8 * count) } else { 0 };
        Self { kinds: kinds | unused, flags: flags & !(unused | VARYING) }
    }

    /// The indices of the operands of this kind.
    #[inline(always)]
    pub fn indices_of(self, kind: OperandKind) -> impl Iterator<Item = usize> {
        const LOW: u64 = in_every_lane(0x7f);
        let differences = (self.kinds & LOW) ^ in_every_lane(kind as u8);
        lanes(!(differences + LOW) & !LOW)
    }
}

/// The indices of the bytes in which one bit is set.
#[inline(always)]
fn lanes(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize / 8)?;
        bits &= bits - 1;
        Some(index)
    })
}

/// A function's columns. A loop that holds a copy need not look them up for each instruction.
#[derive(Clone, Copy, Debug)]
pub struct Columns<'a> {
    /// Each instruction's opcode.
    pub opcodes: &'a [Opcode],
    /// Each instruction's place in the source program.
    pub locations: &'a [DebugLoc],
    /// Each instruction's flags.
    pub inst_flags: &'a [InstFlags],
    /// For each instruction, 0 unless it [`Function::has_extras`].
    pub extras: &'a [u32],
    numbers: &'a [InstNumber],
    memory_lists: &'a [MemoryList],
    annotations: &'a [u32],
    first_operands: &'a [OperandId],
    operand_counts: &'a [u16],
    kinds: &'a [OperandKind],
    flags: &'a [RegFlags],
    payloads: &'a [u32],
}

impl<'a> Columns<'a> {
    /// The rows of an instruction's operands.
    #[inline(always)]
    pub fn rows(&self, inst: Inst) -> Range<usize> {
        let first = self.first_operands[inst.index()].index();
        first..first + usize::from(self.operand_counts[inst.index()])
    }

    /// The operand in a row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> StoredOperand {
        StoredOperand { kind: self.kinds[row], flags: self.flags[row], payload: self.payloads[row] }
    }

    /// An operand that the instruction is known to have.
    #[inline(always)]
    pub fn operand(&self, inst: Inst, index: usize) -> StoredOperand {
        self.row(self.rows(inst).start + index)
    }

    /// The pattern of the first eight of `rows`.
    #[inline(always)]
    pub fn pattern(&self, rows: Range<usize>) -> OperandPattern {
        OperandPattern::of(self.kinds, self.flags, rows)
    }

    /// The number (or 0) and the memory operands of an instruction that has extras, and whether it has annotations.
    #[inline(always)]
    pub fn extras_of(&self, inst: Inst) -> (InstNumber, MemoryList, bool) {
        let row = (self.extras[inst.index()] as usize).wrapping_sub(1);
        (self.numbers[row], self.memory_lists[row], self.annotations[row] != 0)
    }

    /// An instruction's operands.
    #[inline(always)]
    pub fn operands(&self, inst: Inst) -> StoredOperands<'a> {
        let rows = self.rows(inst);
        StoredOperands {
            kinds: &self.kinds[rows.clone()],
            flags: &self.flags[rows.clone()],
            payloads: &self.payloads[rows],
        }
    }
}

/// The rows of one instruction's operands.
#[derive(Clone, Copy, Debug)]
pub struct StoredOperands<'a> {
    kinds: &'a [OperandKind],
    flags: &'a [RegFlags],
    payloads: &'a [u32],
}

impl StoredOperands<'_> {
    /// How many there are.
    #[inline(always)]
    pub fn count(self) -> usize {
        self.kinds.len()
    }

    /// One that is known to exist.
    #[inline(always)]
    pub fn at(self, index: usize) -> StoredOperand {
        let Self { kinds, flags, payloads } = self;
        StoredOperand { kind: kinds[index], flags: flags[index], payload: payloads[index] }
    }

    /// Each in order.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = StoredOperand> {
        (0..self.count()).map(move |index| self.at(index))
    }
}

/// Eight kinds and eight flags, as little-endian words.
#[inline(always)]
fn words(kinds: &[OperandKind], flags: &[RegFlags]) -> (u64, u64) {
    let kinds = std::array::from_fn(|lane| kinds[lane] as u8);
    let flags = std::array::from_fn(|lane| flags[lane].bits());
    (u64::from_le_bytes(kinds), u64::from_le_bytes(flags))
}

/// The same for the fewer that end the table.
#[inline(always)]
fn last_words(kinds: &[OperandKind], flags: &[RegFlags]) -> (u64, u64) {
    std::hint::cold_path();
    kinds.iter().zip(flags).rfold((0, 0), |(kinds, all_flags), (&kind, flags)| {
        (kinds << 8 | kind as u64, all_flags << 8 | u64::from(flags.bits()))
    })
}

impl Function {
    /// Its columns. Those of one table are cut to one length, so that one bounds check serves for all.
    #[inline(always)]
    pub fn columns(&self) -> Columns<'_> {
        let (insts, count) = (&self.insts, self.inst_count());
        let (kinds, flags, payloads) = self.operands.columns();
        Columns {
            opcodes: &insts.opcode,
            locations: &insts.location[..count],
            inst_flags: &insts.flags[..count],
            extras: &insts.extra[..count],
            numbers: &self.extras.number,
            memory_lists: &self.extras.memory[..self.extras.number.len()],
            annotations: &self.extras.annotations[..self.extras.number.len()],
            first_operands: &insts.first_operand[..count],
            operand_counts: &insts.operand_count[..count],
            kinds,
            flags: &flags[..kinds.len()],
            payloads: &payloads[..kinds.len()],
        }
    }

    /// The physical registers that an instruction defines, unless it writes anything else or has many operands.
    /// Twice as fast as [`Self::writes`].
    #[inline(always)]
    pub fn plain_defs(&self, inst: Inst) -> Option<impl Iterator<Item = PhysReg> + '_> {
        const { assert!(RegFlags::DEF.bits() == 1 && OperandKind::Physical as u8 == 0) };
        let rows = Some(self.operand_rows(inst)).filter(|rows| rows.len() <= LANES)?;
        let (kinds, flags, payloads) = self.operands.columns();
        let pattern = OperandPattern::of(kinds, flags, rows.clone());
        let defs = pattern.flags & in_every_lane(1);
        let reg = move |index| PhysReg((payloads[rows.start + index] >> 8) as u16);
        (pattern.kinds & (defs * 0xff) == 0).then_some(lanes(defs).map(reg))
    }

    /// Gives an instruction another opcode, and an integer as its operand `index`.
    /// Several times faster than making a new row.
    ///
    /// # Panics
    /// If it has too few operands, or as many as it can have.
    #[inline]
    pub fn insert_immediate(&mut self, inst: Inst, opcode: Opcode, index: usize, value: i32) {
        let (rows, first) = (self.operand_rows(inst), OperandId::new(self.operands.len()));
        assert!(index <= rows.len() && rows.len() < Self::MAX_OPERANDS);
        self.operands.duplicate(rows.start..rows.start + index);
        self.operands.push(Operand::Imm(value.into()));
        if index < rows.len() {
            self.operands.duplicate(rows.start + index..rows.end);
        }
        self.insts.opcode[inst.index()] = opcode;
        self.insts.first_operand[inst.index()] = first;
        self.insts.operand_count[inst.index()] += 1;
    }
}
