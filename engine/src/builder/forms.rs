//! Remembering instructions that have been found to fit, since a host adds the same few kinds over and over.
//!
//! Whether operands fit depends on their kinds, classes and physical registers, and not on which
//! values, numbers or symbols they are. So one like an earlier instruction needs only a copy of its rows.

use super::live_ins::{Access, Exposure};
use super::pools::{Definition, Pools, is_reference};
use crate::ir::{OperandKind, RegFlags, StoredOperand};
use crate::table::Span;
use crate::target::{Opcode, PhysReg, Triple};

const MOST_EXPLICIT: usize = 8;
const MOST_ROWS: usize = 10;
const MOST_ACCESSES: usize = 4;
const LOG_PLACES: u32 = 10;

/// An explicit operand, as the host gave it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pending {
    pub payload: u32,
    pub shape: Shape,
}

/// All that decides whether an operand fits, unless it names a subregister.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(4))]
pub(super) struct Shape {
    pub kind: OperandKind,
    pub flags: RegFlags,
    /// A physical register's number, a whole value's class, or else [`Self::NO_DETAIL`].
    pub detail: u16,
}

impl Shape {
    pub const NO_DETAIL: u16 = u16::MAX;

    #[inline(always)]
    fn bits(self) -> u32 {
        u32::from(self.kind as u8)
            | u32::from(self.flags.bits()) << 8
            | u32::from(self.detail) << 16
    }
}

impl Pending {
    #[inline(always)]
    pub fn stored(self) -> StoredOperand {
        StoredOperand { kind: self.shape.kind, flags: self.shape.flags, payload: self.payload }
    }
}

/// An instruction that fitted without narrowing any value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    opcode: Opcode,
    explicit_count: u8,
    row_count: u8,
    access_count: u8,
    /// Operand 0 is a value that it defines. No other is.
    has_result: bool,
    /// The one operand, if any, that the loader must translate.
    reference: Option<u8>,
    shapes: [u32; MOST_EXPLICIT],
    rows: [StoredOperand; MOST_ROWS],
    accesses: [Access; MOST_ACCESSES],
}

/// The latest form for each of a few hash values.
#[derive(Clone, Debug)]
pub(super) struct Forms {
    /// Rows of `forms`.
    places: Box<[u16; 1 << LOG_PLACES]>,
    forms: Vec<Form>,
}

impl Default for Forms {
    fn default() -> Self {
        Self { places: Box::new([u16::MAX; _]), forms: Vec::new() }
    }
}

/// Copies differ in their first or last operand.
#[inline(always)]
fn place(opcode: Opcode, explicit: &[Pending]) -> usize {
    let ends = explicit.first().zip(explicit.last());
    let ends = ends.map_or(0, |(a, b)| u64::from(a.shape.bits()) << 32 | u64::from(b.shape.bits()));
    ((ends ^ u64::from(opcode.0)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - LOG_PLACES)) as usize
}

impl Forms {
    /// The form that may be that of an instruction.
    #[inline(always)]
    pub fn candidate(&self, opcode: Opcode, explicit: &[Pending]) -> Option<&Form> {
        let form = self.forms.get(usize::from(self.places[place(opcode, explicit)]))?;
        (form.opcode == opcode && usize::from(form.explicit_count) == explicit.len())
            .then_some(form)
    }

    /// Remembers that `explicit` became `rows`, if that is simple enough to repeat.
    pub fn learn(
        &mut self,
        triple: Triple,
        opcode: Opcode,
        explicit: &[Pending],
        rows: &[StoredOperand],
    ) {
        let Some(form) = Form::new(triple, opcode, explicit, rows) else { return };
        let place = &mut self.places[place(opcode, explicit)];
        match self.forms.get_mut(usize::from(*place)) {
            Some(old) => *old = form,
            None => {
                *place = self.forms.len() as u16;
                self.forms.push(form);
            }
        }
    }
}

impl Form {
    fn new(
        triple: Triple,
        opcode: Opcode,
        explicit: &[Pending],
        rows: &[StoredOperand],
    ) -> Option<Self> {
        let mut form = Self {
            opcode,
            explicit_count: explicit.len() as u8,
            row_count: rows.len() as u8,
            access_count: 0,
            has_result: false,
            reference: None,
            shapes: [0; _],
            rows: [*rows.first()?; _],
            accesses: [Access::default(); _],
        };
        form.rows.get_mut(..rows.len())?.copy_from_slice(rows);
        for (index, operand) in explicit.iter().enumerate() {
            *form.shapes.get_mut(index)? = operand.shape.bits();
        }
        for (index, &row) in rows.iter().enumerate() {
            if row.kind == OperandKind::Physical {
                let reg = PhysReg(row.whole_register() as u16);
                if let Some(access) = Access::new(triple, reg, row.flags) {
                    *form.accesses.get_mut(usize::from(form.access_count))? = access;
                    form.access_count += 1;
                }
            } else if row.kind == OperandKind::Virtual && row.flags.contains(RegFlags::DEF) {
                form.has_result = (index == 0).then_some(true)?;
            } else if is_reference(row) && form.reference.replace(index as u8).is_some() {
                return None;
            }
        }
        Some(form)
    }

    /// Appends the operands of the instruction in row `block.end`. Unless they have this form, and any
    /// result is new, it changes nothing and says so.
    #[inline(always)]
    pub fn repeat(
        &self,
        explicit: &[Pending],
        block: Span,
        pools: &mut Pools,
        definitions: &mut [Definition],
        exposure: &mut Exposure,
    ) -> bool {
        let (start, mut differences) = (pools.operands.len(), 0);
        pools.operands.extend_from_slice(&self.rows);
        for ((row, shape), operand) in
            pools.operands[start..].iter_mut().zip(&self.shapes).zip(explicit)
        {
            row.payload = operand.payload;
            differences |= shape ^ operand.shape.bits();
        }
        let is_result = differences == 0 && self.has_result;
        let result = is_result.then(|| &mut definitions[(explicit[0].payload >> 8) as usize]);
        if differences != 0 || result.as_deref().is_some_and(|it| *it != Definition::Missing) {
            pools.operands.truncate(start);
            return false;
        }
        if let Some(definition) = result {
            *definition = Definition::Inst(block.end, 0);
        }
        pools.operands.truncate(start + usize::from(self.row_count));
        if let Some(index) = self.reference {
            pools.references.push(start as u32 + u32::from(index));
        }
        for &access in self.accesses.iter().take(self.access_count.into()) {
            exposure.note(block, access);
        }
        true
    }
}
