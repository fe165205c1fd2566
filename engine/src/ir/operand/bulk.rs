//! Reading, writing and copying whole lists of operands, for passes that touch every instruction.
//!
//! Most operands are plain registers and small integers. Each loop here has an arm for each of those,
//! into which its caller's code is inlined, so that no [`Operand`] is put together only to be taken apart.

use std::ops::Range;

use super::{Kind, Operand, OperandId, OperandRow, Operands, Reg, RegFlags, RegOperand, VirtReg};
use crate::ir::{Function, Inst, InstRow, StoredOperand};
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

/// A function in which no two instructions share operands, so that they can be changed in place.
/// That is much quicker than giving each instruction new rows.
#[derive(Debug)]
pub struct OwnOperands<'a> {
    first_operands: &'a [OperandId],
    operand_counts: &'a [u16],
    kinds: &'a mut [Kind],
    flags: &'a mut [RegFlags],
    payloads: &'a mut [u32],
    wide: &'a mut Vec<u64>,
}

impl OwnOperands<'_> {
    /// Replaces operand `index` of `inst` with the whole physical register that `choose` gives for it.
    /// It is then neither `killed` nor `dead`.
    ///
    /// # Panics
    /// Unless it is a virtual register.
    #[inline(always)]
    pub fn assign(
        &mut self,
        inst: Inst,
        index: usize,
        choose: impl FnOnce(VirtReg, SubRegIndex) -> PhysReg,
    ) {
        let row = self.first_operands[inst.index()].index() + index;
        let (kind, payload) = (&mut self.kinds[row], &mut self.payloads[row]);
        assert!(
            index < self.operand_counts[inst.index()].into()
                && matches!(kind, Kind::Virtual | Kind::TiedVirtual),
            "only a virtual register can be assigned"
        );
        let is_tied = *kind == Kind::TiedVirtual;
        let old = if is_tied { self.wide[*payload as usize] } else { (*payload).into() };
        let new = u32::from(choose(VirtReg(old as u32 >> 8), SubRegIndex(old as u8)).0) << 8;
        self.flags[row] -= RegFlags::LAST;
        (*kind, *payload) = (Kind::Physical, new);
        if is_tied {
            // Copies of a row share its wide payload.
            (*kind, *payload) = (Kind::WideTiedPhysical, self.wide.len() as u32);
            self.wide.push(old >> 32 << 32 | u64::from(new));
        }
    }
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

    /// Prepares to change the operands of most instructions. An [`InstRow`] that was taken before may see the changes.
    pub fn own_operands(&mut self) -> OwnOperands<'_> {
        // Rows mostly follow the layout, and those cannot overlap. A builder's PHIs have the last.
        let mut end = 0;
        let (insts, table) = (&mut self.insts, &mut self.operands);
        let lists = insts.first_operand.iter_mut().zip(&insts.operand_count);
        for ((first, &count), &opcode) in lists.zip(&insts.opcode) {
            let rows = first.index()..first.index() + usize::from(count);
            if rows.start >= end && opcode != Opcode::PHI {
                end = rows.end;
            } else {
                *first = OperandId::new(table.duplicate(rows));
            }
        }
        let (len, rows) = (table.len(), &mut table.rows);
        OwnOperands {
            first_operands: &insts.first_operand,
            operand_counts: &insts.operand_count,
            kinds: &mut rows.kind,
            flags: &mut rows.flags[..len],
            payloads: &mut rows.payload[..len],
            wide: &mut table.wide,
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

    /// Fills the empty table of operands with a builder's `rows`, and with the `wide` payloads that they name.
    pub(crate) fn import_operands(&mut self, rows: &[StoredOperand], wide: &[u64]) {
        let table = &mut self.operands;
        table.rows.kind.extend(rows.iter().map(|row| row.kind));
        table.rows.flags.extend(rows.iter().map(|row| row.flags));
        table.rows.payload.extend(rows.iter().map(|row| row.payload));
        table.wide.extend_from_slice(wide);
    }

    /// Makes an imported row name another block, symbol, expression or directive.
    #[inline]
    pub(crate) fn redirect_operand(&mut self, row: usize, id: u32) {
        self.operands.rows.payload[row] = id;
    }
}
