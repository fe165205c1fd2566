//! Reading, writing and copying whole lists of operands, for passes that touch every instruction.
//!
//! Most operands are plain registers and small integers. Each loop here has an arm for each of those,
//! into which its caller's code is inlined, so that no [`Operand`] is put together only to be taken apart.

use std::ops::Range;

use super::{Kind, Operand, OperandId, OperandRow, Operands, Reg, RegFlags, RegOperand, VirtReg};
use crate::ir::{Function, Inst, InstRow};
use crate::table::Id;
use crate::target::{Opcode, PhysReg, SubRegIndex};

const LANES: usize = 8;

/// A few rows. Copying a fixed number needs no call, so lists move in these and are then cut to length.
#[derive(Clone, Copy)]
struct Window {
    kinds: [Kind; LANES],
    flags: [RegFlags; LANES],
    payloads: [u32; LANES],
}

impl Window {
    const BLANK: Self =
        Self { kinds: [Kind::Imm; _], flags: [RegFlags::empty(); _], payloads: [0; _] };

    #[inline(always)]
    fn set(&mut self, lane: usize, OperandRow { kind, flags, payload }: OperandRow) {
        (self.kinds[lane], self.flags[lane], self.payloads[lane]) = (kind, flags, payload);
    }
}

#[inline(always)]
fn physical(payload: u32, flags: RegFlags) -> RegOperand {
    let reg = Reg::Physical(PhysReg((payload >> 8) as u16));
    RegOperand { reg, sub: SubRegIndex(payload as u8), flags, tied_def: None }
}

#[inline(always)]
fn virtual_(payload: u32, flags: RegFlags) -> RegOperand {
    RegOperand { reg: Reg::Virtual(VirtReg(payload >> 8)), ..physical(payload, flags) }
}

impl Operands {
    /// The rows from `start` on, unless the table ends too soon.
    #[inline(always)]
    fn window(&self, start: usize) -> Option<Window> {
        let (kinds, flags, payloads) = self.columns();
        Some(Window {
            kinds: *kinds.get(start..)?.first_chunk()?,
            flags: *flags.get(start..)?.first_chunk()?,
            payloads: *payloads.get(start..)?.first_chunk()?,
        })
    }

    #[inline(always)]
    fn push_window(&mut self, window: &Window, count: usize) {
        #[inline(always)]
        fn push<T: Copy>(column: &mut Vec<T>, lanes: &[T; LANES], count: usize) {
            let len = column.len() + count;
            column.extend_from_slice(lanes);
            column.truncate(len);
        }
        push(&mut self.rows.kind, &window.kinds, count);
        push(&mut self.rows.flags, &window.flags, count);
        push(&mut self.rows.payload, &window.payloads, count);
    }

    /// Appends a copy of `rows`, and returns its first row.
    #[inline(always)]
    pub(in crate::ir) fn duplicate(&mut self, rows: Range<usize>) -> usize {
        let first = self.len();
        match self.window(rows.start) {
            Some(window) if rows.len() <= LANES => self.push_window(&window, rows.len()),
            _ => self.duplicate_long(rows),
        }
        first
    }

    #[inline(never)]
    fn duplicate_long(&mut self, rows: Range<usize>) {
        self.rows.kind.extend_from_within(rows.clone());
        self.rows.flags.extend_from_within(rows.clone());
        self.rows.payload.extend_from_within(rows);
    }

    /// Appends `rows` of another table. Any that is more than a register or a small integer goes
    /// through `translate`, with its new row.
    #[inline]
    fn import(
        &mut self,
        from: &Self,
        rows: Range<usize>,
        mut translate: impl FnMut(usize, Operand) -> Operand,
    ) {
        let (first, (kinds, flags, payloads)) = (self.len(), from.columns());
        self.rows.kind.extend_from_slice(&kinds[rows.clone()]);
        self.rows.flags.extend_from_slice(&flags[rows.clone()]);
        self.rows.payload.extend_from_slice(&payloads[rows.clone()]);
        for (index, kind) in kinds[rows.clone()].iter().enumerate() {
            use Kind::{Imm, Metadata, Physical, ValueRef, Virtual};
            if !matches!(kind, Physical | Virtual | Imm | Metadata | ValueRef) {
                let operand = translate(first + index, from.get(rows.start + index));
                self.set(first + index, operand);
            }
        }
    }

    /// The integer in a row, if it holds one.
    #[inline(always)]
    pub(in crate::ir) fn imm(&self, row: usize) -> Option<i64> {
        match self.rows.kind[row] {
            Kind::Imm => Some((self.rows.payload[row] as i32).into()),
            Kind::WideImm => Some(self.wide[self.rows.payload[row] as usize] as i64),
            _ => None,
        }
    }
}

/// A copy of a function's whole table of operands, for [`Function::assign_registers`] to overwrite.
/// That is much quicker than giving each instruction new rows.
#[derive(Debug)]
pub struct SpareOperands {
    /// How far on the copy of a row is.
    distance: usize,
    /// The rows whose copies have not been given out.
    unclaimed: Range<usize>,
}

impl Function {
    /// Calls `each` with the index of every operand that is not an integer, until it fails.
    /// With a closure that is `#[inline(always)]`, this is faster than [`Self::operands`].
    #[inline(always)]
    pub fn try_each_operand<E>(
        &self,
        inst: Inst,
        mut each: impl FnMut(usize, Operand) -> Result<(), E>,
    ) -> Result<(), E> {
        let (rows, (kinds, flags, payloads)) = (self.operand_rows(inst), self.operands.columns());
        let (kinds, flags, payloads) =
            (&kinds[rows.clone()], &flags[rows.clone()], &payloads[rows.clone()]);
        for index in 0..kinds.len() {
            let (kind, flags, payload) = (kinds[index], flags[index], payloads[index]);
            if kind == Kind::Physical {
                each(index, Operand::Reg(physical(payload, flags)))?;
            } else if kind == Kind::Virtual {
                each(index, Operand::Reg(virtual_(payload, flags)))?;
            } else if !matches!(kind, Kind::Imm | Kind::WideImm) {
                each(index, self.operands.get(rows.start + index))?;
            }
        }
        Ok(())
    }

    /// Prepares to change the operands of most instructions, in the order that they were made.
    pub fn spare_operands(&mut self) -> SpareOperands {
        let distance = self.operands.len();
        self.operands.duplicate_long(0..distance);
        SpareOperands { distance, unclaimed: 0..distance }
    }

    /// Replaces each virtual register of an instruction with the whole physical one that `choose` gives
    /// for that operand and its index. It is then neither `killed` nor `dead`.
    #[inline(always)]
    pub fn assign_registers(
        &mut self,
        inst: Inst,
        spare: &mut SpareOperands,
        mut choose: impl FnMut(usize, VirtReg, RegOperand) -> PhysReg,
    ) {
        let old = self.operand_rows(inst);
        let first = if spare.unclaimed.start <= old.start && old.end <= spare.unclaimed.end {
            spare.unclaimed.start = old.end;
            old.start + spare.distance
        } else {
            self.operands.duplicate(old.clone())
        };
        self.insts.first_operand[inst.index()] = OperandId::new(first);
        let (rows, columns) = (first..first + old.len(), &mut self.operands.rows);
        let kinds = &mut columns.kind[rows.clone()];
        let (flags, payloads) =
            (&mut columns.flags[rows.clone()], &mut columns.payload[rows.clone()]);
        let mut index = 0;
        while index < kinds.len() && kinds[index] != Kind::TiedVirtual {
            if kinds[index] == Kind::Virtual {
                let operand = virtual_(payloads[index], flags[index]);
                let reg = choose(index, VirtReg(payloads[index] >> 8), operand);
                (kinds[index], payloads[index]) = (Kind::Physical, u32::from(reg.0) << 8);
                flags[index] -= RegFlags::LAST;
            }
            index += 1;
        }
        // An operand with a `tied-def` of its own is not all in its row.
        for row in rows.skip(index) {
            if let Operand::Reg(operand @ RegOperand { reg: Reg::Virtual(reg), .. }) =
                self.operands.get(row)
            {
                let reg = choose(row - first, reg, operand).into();
                let (sub, flags) = (SubRegIndex::NONE, operand.flags - RegFlags::LAST);
                self.operands.set(row, Operand::Reg(RegOperand { reg, sub, flags, ..operand }));
            }
        }
    }

    /// [`Self::new_row`] for up to eight operands whose kinds the compiler can see, which is faster.
    #[inline(always)]
    pub fn new_short_row<const N: usize>(
        &mut self,
        opcode: Opcode,
        operands: [Operand; N],
    ) -> InstRow {
        const { assert!(N <= LANES) };
        let (first, mut window) = (OperandId::new(self.operands.len()), Window::BLANK);
        // The compiler finds a loop too long to unroll, since it counts every arm of `encode`.
        macro_rules! fill {
            ($($lane:literal)+) => {$(
                if let Some(&operand) = operands.get($lane) {
                    self.reserve_named_number(opcode, $lane, operand);
                    window.set($lane, self.operands.encode(operand));
                }
            )+};
        }
        fill!(0 1 2 3 4 5 6 7);
        self.operands.push_window(&window, N);
        InstRow::new(opcode, first, N as u16)
    }

    /// Adds `rows` of a builder's table to this function's. See [`Operands::import`].
    #[inline]
    pub(crate) fn import_operands(
        &mut self,
        from: &Operands,
        rows: Range<usize>,
        mut translate: impl FnMut(&mut Self, usize, Operand) -> Operand,
    ) {
        let mut table = std::mem::take(&mut self.operands);
        table.import(from, rows, |row, operand| translate(self, row, operand));
        self.operands = table;
    }
}
