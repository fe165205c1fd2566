//! Saying what a variable holds.

use super::pools::{Definition, PLAIN_REFERENCE, RecordedLocal};
use super::{FunctionBuilder, InstResult, Local, Slot, Value};
use crate::debug::{Expression, Fragment, InstNumber, Op, ValueRef, dw};
use crate::ir::{FrameVariable, Operand, OperandKind, RegFlags};
use crate::table::Id;
use crate::target::{Opcode, OpcodeFlags, PhysReg};

/// What a variable can be given.
///
/// That is a [`Value`], an [`InstResult`], what a physical register holds now (a [`PhysReg`], or text
/// such as `"$rdi"`), an integer or floating-point constant, or [`Unavailable`].
pub trait Assignable {
    /// The operand of the debug instruction.
    #[track_caller]
    fn operand(self, f: &mut FunctionBuilder) -> Operand;
}

/// The variable has changed, but no instruction computes its new value.
#[derive(Clone, Copy, Debug)]
pub struct Unavailable;

impl Assignable for Unavailable {
    fn operand(self, _: &mut FunctionBuilder) -> Operand {
        Operand::NO_REG
    }
}

impl Assignable for PhysReg {
    fn operand(self, f: &mut FunctionBuilder) -> Operand {
        f.resolve::<PhysReg>(self).map_or(Operand::NO_REG, Operand::read)
    }
}

impl Assignable for &str {
    fn operand(self, f: &mut FunctionBuilder) -> Operand {
        f.resolve::<PhysReg>(self).map_or(Operand::NO_REG, Operand::read)
    }
}

macro_rules! constants {
    ($($ty:ty),+ => $bits:expr) => {$(
        impl Assignable for $ty {
            fn operand(self, _: &mut FunctionBuilder) -> Operand {
                Operand::Imm($bits(self) as i64)
            }
        }
    )+};
}

constants!(bool, i8, i16, i32, i64, u8, u16, u32, u64 => std::convert::identity);
constants!(f32 => f32::to_bits);
constants!(f64 => f64::to_bits);

impl Assignable for Value {
    #[inline]
    fn operand(self, f: &mut FunctionBuilder) -> Operand {
        let Some(reg) = f.virtual_register(self) else { return Operand::NO_REG };
        match f.scratch.definitions[reg.index()] {
            Definition::Inst(row, operand) => f.result(row, operand),
            Definition::Phi(row) => {
                reference(&mut f.pools.phis[row as usize].number, &mut f.highest_number, 0)
            }
            Definition::Missing => {
                f.fail("a variable is given a value that no instruction has defined yet");
                Operand::NO_REG
            }
        }
    }
}

impl Assignable for InstResult {
    fn operand(self, f: &mut FunctionBuilder) -> Operand {
        if f.own("instruction", self.row, f.function.rows.insts, f.pools.insts.len()).is_none() {
            return Operand::NO_REG;
        }
        let inst = f.pools.insts[self.row as usize];
        let operands = (0..).zip(&f.pools.operands[inst.operands()]);
        let mut results = operands
            .filter(|(_, it)| it.kind != OperandKind::Mask && it.flags.contains(RegFlags::DEF));
        let Some((operand, _)) = results.nth(self.rank) else {
            f.fail(format!("{} has no result {}", f.target.opcode_name(inst.opcode), self.rank));
            return Operand::NO_REG;
        };
        f.result(self.row, operand)
    }
}

/// Refers to an operand of the instruction with this `number`, which it is given if it has none.
fn reference(number: &mut InstNumber, highest: &mut u32, operand: u32) -> Operand {
    if number.0 == 0 {
        *highest += 1;
        number.0 = *highest;
    }
    Operand::ValueRef(ValueRef { number: *number, operand })
}

/// The values of variables.
impl FunctionBuilder<'_> {
    /// Says that from here on `variable` has this value. A debugger finds it for as long as any copy of it survives.
    ///
    /// Where paths with different values join, assign the PHI that merges them.
    #[inline]
    #[track_caller]
    pub fn assign(&mut self, variable: Local, value: impl Assignable) {
        if let Some(local) = self.local(variable) {
            let value = value.operand(self);
            self.record_assignment(local, None, value);
        }
    }

    /// [`Self::assign`] for some bytes of a variable, such as one member of a struct that is kept in registers.
    #[track_caller]
    pub fn assign_part(
        &mut self,
        variable: Local,
        offset: u32,
        bytes: u32,
        value: impl Assignable,
    ) {
        let Some(local) = self.local(variable) else { return };
        let part = Fragment { offset: 8 * u64::from(offset), bits: 8 * u64::from(bytes) };
        let bits = self.metadata.variable(local.node).map_or(0, |found| found.bits.into());
        if bytes == 0 || part.offset + part.bits > bits {
            let name = self.metadata.name(local.node);
            return self.fail(format!("'{name}' has no {bytes} bytes at offset {offset}"));
        }
        let value = value.operand(self);
        self.record_assignment(local, (part.bits < bits).then_some(part), value);
    }

    /// Says that `variable` lives in a stack object throughout, so that it needs no [`Self::assign`].
    #[track_caller]
    pub fn lives_in(&mut self, variable: Local, slot: Slot) {
        let (Some(local), Some(object)) = (self.local(variable), self.frame_index(slot)) else {
            return;
        };
        let (variable, location) = (local.node, local.declared_at);
        let expression = Expression::default();
        self.pools.homes.push(FrameVariable { object, variable, expression, location });
    }

    /// Nothing once the function has failed, since its rows may then be incomplete.
    #[inline]
    #[track_caller]
    fn local(&mut self, Local(row): Local) -> Option<RecordedLocal> {
        self.own("variable", row, self.function.rows.locals, self.pools.locals.len())?;
        self.error.is_none().then(|| self.pools.locals[row as usize])
    }

    #[inline]
    fn result(&mut self, row: u32, operand: u32) -> Operand {
        match self.pools.insts.get_mut(row as usize) {
            // `IMPLICIT_DEF` and its like compute nothing.
            Some(inst) if !self.target.flags(inst.opcode).contains(OpcodeFlags::META) => {
                reference(&mut inst.number, &mut self.highest_number, operand)
            }
            _ => Operand::NO_REG,
        }
    }

    #[inline(always)]
    fn record_assignment(&mut self, local: RecordedLocal, part: Option<Fragment>, value: Operand) {
        let is_reference = matches!(value, Operand::ValueRef(_));
        let argument = Op::with(dw::LLVM_ARG, 0);
        let ops = [argument, part.map_or(argument, Fragment::op)];
        let ops = &ops[usize::from(!is_reference)..1 + usize::from(part.is_some())];
        let variable = Operand::Metadata(local.node);
        let expression = Operand::Expression(match part {
            None if is_reference => PLAIN_REFERENCE.0,
            _ => self.pools.expressions.intern(ops),
        });
        if is_reference {
            let start = self.pools.operands.len();
            self.record_operand(variable);
            self.record_operand(expression);
            self.record_operand(value);
            self.push(Opcode::DBG_INSTR_REF, start, local.declared_at);
        } else {
            let operands = [value, Operand::NO_REG, variable, expression];
            self.record(Opcode::DBG_VALUE, &operands, local.declared_at);
        }
    }
}
