//! What can stand among an instruction's operands.

use super::forms::Pending;
use super::program::Scratch;
use super::{FunctionBuilder, Label, Named, Value};
use crate::ir::{Block, Operand, OperandKind, Reg, RegFlags, RegOperand};
use crate::target::{Opcode, PhysReg, SubRegIndex};

/// `$noreg`, as in an address with no index.
pub const NO_REG: PhysReg = PhysReg::NONE;

/// Any number of operands, in MIR's order.
///
/// One operand is a [`PhysReg`], a [`Value`], an integer, a [`Label`], a [`Slot`](super::Slot), an
/// [`Address`](super::Address), or text: `"$rax"` for a register and `"@name"` for a symbol. Tuples,
/// arrays, slices and options of operands are operands too, so a host can wrap an addressing mode in a function.
pub trait Operands {
    /// Adds them to the instruction that `f` is building.
    #[track_caller]
    fn add_to(&self, f: &mut FunctionBuilder);
}

impl Operands for PhysReg {
    #[inline]
    fn add_to(&self, f: &mut FunctionBuilder) {
        if let Some(reg) = f.resolve::<PhysReg>(*self) {
            f.pend(Operand::read(reg));
        }
    }
}

impl Operands for Value {
    #[inline]
    fn add_to(&self, f: &mut FunctionBuilder) {
        if let Some(reg) = f.virtual_register(*self) {
            f.pend(Operand::read(reg));
        }
    }
}

impl Operands for Label {
    #[inline]
    fn add_to(&self, f: &mut FunctionBuilder) {
        if let Some(number) = f.label_number(*self) {
            f.pend(Operand::Block(Block(number)));
        }
    }
}

impl Operands for str {
    fn add_to(&self, f: &mut FunctionBuilder) {
        if let Some(name) = self.strip_prefix('@') {
            f.symbol(name).add_to(f);
        } else if !self.starts_with('$') {
            f.fail(format!(
                "'{self}' is neither a register such as '$r8' nor a symbol such as '@f'"
            ));
        } else if let Some(reg) = f.resolve::<PhysReg>(self) {
            f.pend(Operand::read(reg));
        }
    }
}

impl Operands for String {
    fn add_to(&self, f: &mut FunctionBuilder) {
        self.as_str().add_to(f);
    }
}

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Operands for $integer {
            #[inline]
            fn add_to(&self, f: &mut FunctionBuilder) {
                f.pend(Operand::Imm(*self as i64));
            }
        }
    )+};
}

integers!(i8, i16, i32, i64, u8, u16, u32, u64, usize);

impl<T: Operands + ?Sized> Operands for &T {
    #[inline]
    fn add_to(&self, f: &mut FunctionBuilder) {
        T::add_to(self, f);
    }
}

impl<T: Operands> Operands for [T] {
    #[inline]
    fn add_to(&self, f: &mut FunctionBuilder) {
        for operands in self {
            operands.add_to(f);
        }
    }
}

impl<T: Operands, const N: usize> Operands for [T; N] {
    #[inline]
    fn add_to(&self, f: &mut FunctionBuilder) {
        self.as_slice().add_to(f);
    }
}

impl<T: Operands> Operands for Option<T> {
    #[inline]
    fn add_to(&self, f: &mut FunctionBuilder) {
        self.as_slice().add_to(f);
    }
}

impl Operands for () {
    fn add_to(&self, _: &mut FunctionBuilder) {}
}

macro_rules! tuples {
    () => {};
    ($first:ident $(, $rest:ident)*) => {
        impl<$first: Operands, $($rest: Operands),*> Operands for ($first, $($rest,)*) {
            #[inline]
            #[allow(non_snake_case)]
            fn add_to(&self, f: &mut FunctionBuilder) {
                let ($first, $($rest,)*) = self;
                $first.add_to(f);
                $($rest.add_to(f);)*
            }
        }
        tuples!($($rest),*);
    };
}

tuples!(A, B, C, D, E, F, G, H, I, J);

/// Registers with flags.
#[derive(Clone, Copy)]
struct Marked<T>(T, RegFlags);

impl<T: Operands> Operands for Marked<T> {
    #[inline]
    fn add_to(&self, f: &mut FunctionBuilder) {
        let (first, first_trailing) = (f.scratch.operands.len(), f.scratch.trailing.len());
        self.0.add_to(f);
        let Scratch { operands, trailing, .. } = &mut *f.scratch;
        let mut are_registers = true;
        let explicit = operands[first..].iter_mut().map(|it| (it.shape.kind, &mut it.shape.flags));
        let others = trailing[first_trailing..].iter_mut().map(|it| (it.kind, &mut it.flags));
        explicit.chain(others).for_each(|(kind, flags)| {
            are_registers &= matches!(kind, OperandKind::Physical | OperandKind::Virtual);
            *flags |= self.1;
        });
        if self.1.contains(RegFlags::IMPLICIT) {
            trailing.extend(operands.drain(first..).map(Pending::stored));
        }
        if !are_registers {
            f.fail("only a register can be implicit or undefined");
        }
    }
}

/// Registers that the instruction reads beyond its opcode's own: a call's arguments, or a return's results.
pub fn implicit<T: Operands>(registers: T) -> impl Operands {
    Marked(registers, RegFlags::IMPLICIT)
}

/// Registers that the instruction writes beyond its opcode's own: a call's results.
pub fn implicit_def<T: Operands>(registers: T) -> impl Operands {
    Marked(registers, RegFlags::IMPLICIT | RegFlags::DEF)
}

/// Registers whose contents do not matter, as in `xor eax, eax`.
pub fn undef<T: Operands>(registers: T) -> impl Operands {
    Marked(registers, RegFlags::UNDEF)
}

struct Fixed<R>(Value, R);

impl<R: Named<PhysReg> + Copy> Operands for Fixed<R> {
    fn add_to(&self, f: &mut FunctionBuilder) {
        if let Some(reg) = f.resolve(self.1) {
            f.inst(Opcode::COPY, (reg, self.0));
            f.pend_trailing(Operand::register(reg, RegFlags::IMPLICIT));
        }
    }
}

/// A value that the instruction needs in one register, such as a shift's count in `$cl`.
///
/// It is copied there just before. [`FunctionBuilder::read`] fetches a result from a fixed register.
pub fn fixed<R: Named<PhysReg> + Copy>(value: Value, register: R) -> impl Operands {
    Fixed(value, register)
}

struct Part<I>(Option<Value>, I);

impl<I: Named<SubRegIndex> + Copy> Operands for Part<I> {
    fn add_to(&self, f: &mut FunctionBuilder) {
        let Some(sub) = f.resolve(self.1) else { return };
        if sub == SubRegIndex::NONE {
            return f.fail("the subregister index 0 names no part of a register");
        }
        let Some(value) = self.0 else { return f.pend(Operand::SubRegIndex(sub)) };
        let Some(reg) = f.virtual_register(value) else { return };
        let (target, class) = (f.target, *f.class(reg));
        let Some(narrowed) = target.subclass_with_sub_reg(class, sub) else {
            let (class, sub) = (target.class_name(class), target.sub_reg_index_name(sub));
            return f.fail(format!("a value in {class} has no {sub}"));
        };
        *f.class(reg) = narrowed;
        let (reg, flags) = (Reg::Virtual(reg), RegFlags::empty());
        f.pend(Operand::Reg(RegOperand { reg, sub, flags, tied_def: None }));
    }
}

/// Part of a value, such as its `sub_32bit`.
pub fn part<I: Named<SubRegIndex> + Copy>(value: Value, index: I) -> impl Operands {
    Part(Some(value), index)
}

/// A subregister index on its own, for `SUBREG_TO_REG` and `INSERT_SUBREG`.
pub fn subreg<I: Named<SubRegIndex> + Copy>(index: I) -> impl Operands {
    Part(None, index)
}

struct Mask<'a>(&'a str);

impl Operands for Mask<'_> {
    fn add_to(&self, f: &mut FunctionBuilder) {
        match f.target.mask_by_name(self.0) {
            Some(mask) => f.pend_trailing(Operand::Mask(mask)),
            None => f.fail(format!("there is no register mask named '{}'", self.0)),
        }
    }
}

/// The registers that survive a call, by LLVM's name for the mask. A call without one follows the C convention.
pub fn preserving(mask: &str) -> impl Operands {
    Mask(mask)
}
