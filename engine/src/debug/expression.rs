//! `!DIExpression`: a DWARF expression with LLVM's extra operations.

use crate::ids;
use crate::table::ListInterner;

ids! {
    /// An interned list of [`Op`]s. The default is the empty expression.
    pub struct Expression;
}

/// A function's expressions.
pub type Expressions = ListInterner<Expression, Op>;

/// The codes of the operations that passes look for, each named as in DWARF without its `DW_OP_`.
#[allow(missing_docs)]
pub mod dw {
    pub const DEREF: u16 = 0x06;
    pub const CONSTU: u16 = 0x10;
    pub const CONSTS: u16 = 0x11;
    pub const AND: u16 = 0x1a;
    pub const MINUS: u16 = 0x1c;
    pub const MUL: u16 = 0x1e;
    pub const PLUS: u16 = 0x22;
    pub const PLUS_UCONST: u16 = 0x23;
    pub const SHR: u16 = 0x25;
    pub const DEREF_SIZE: u16 = 0x94;
    pub const STACK_VALUE: u16 = 0x9f;
    pub const LLVM_FRAGMENT: u16 = 0x1000;
    pub const LLVM_CONVERT: u16 = 0x1001;
    pub const LLVM_TAG_OFFSET: u16 = 0x1002;
    pub const LLVM_ENTRY_VALUE: u16 = 0x1003;
    pub const LLVM_IMPLICIT_POINTER: u16 = 0x1004;
    pub const LLVM_ARG: u16 = 0x1005;
    pub const LLVM_EXTRACT_BITS_SEXT: u16 = 0x1006;
    pub const LLVM_EXTRACT_BITS_ZEXT: u16 = 0x1007;
}

/// One operation of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    /// Its code: see [`dw`].
    pub code: u16,
    /// Its arguments. Those that it does not take are zero.
    pub args: [u64; 2],
}

impl Op {
    /// An operation with no argument.
    pub const fn new(code: u16) -> Self {
        Self { code, args: [0, 0] }
    }

    /// An operation with one argument.
    pub const fn with(code: u16, arg: u64) -> Self {
        Self { code, args: [arg, 0] }
    }

    /// The operations that add `offset` to the top of the stack.
    pub fn adding(offset: i64) -> impl Iterator<Item = Self> {
        let (ops, count) = match offset {
            0.. => ([Self::with(dw::PLUS_UCONST, offset as u64); 2], usize::from(offset != 0)),
            _ => ([Self::with(dw::CONSTU, offset.unsigned_abs()), Self::new(dw::MINUS)], 2),
        };
        ops.into_iter().take(count)
    }

    /// Splits off the constant that `ops` begin by adding to the top of the stack.
    pub fn split_offset(mut ops: &[Self]) -> (i64, &[Self]) {
        let mut offset = 0i64;
        loop {
            (offset, ops) = match ops {
                [Self { code: dw::PLUS_UCONST, args }, rest @ ..]
                | [
                    Self { code: dw::CONSTU | dw::CONSTS, args },
                    Self { code: dw::PLUS, .. },
                    rest @ ..,
                ] => (offset.wrapping_add(args[0] as i64), rest),
                [
                    Self { code: dw::CONSTU | dw::CONSTS, args },
                    Self { code: dw::MINUS, .. },
                    rest @ ..,
                ] => (offset.wrapping_sub(args[0] as i64), rest),
                _ => return (offset, ops),
            };
        }
    }
}

/// The part of a variable that an expression describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fragment {
    /// Its first bit.
    pub offset: u64,
    /// Its size in bits.
    pub bits: u64,
}

impl Fragment {
    /// Splits an expression into the fragment that ends it, if any, and the operations before that.
    #[inline]
    pub fn split(ops: &[Op]) -> (Option<Self>, &[Op]) {
        match ops {
            [rest @ .., Op { code: dw::LLVM_FRAGMENT, args: [offset, bits] }] => {
                (Some(Self { offset: *offset, bits: *bits }), rest)
            }
            _ => (None, ops),
        }
    }

    /// The operation that ends an expression for this fragment.
    pub fn op(self) -> Op {
        Op { code: dw::LLVM_FRAGMENT, args: [self.offset, self.bits] }
    }

    /// Whether two parts of one variable share a bit. `None` is the whole variable.
    #[inline]
    pub fn overlap(a: Option<Self>, b: Option<Self>) -> bool {
        a.zip(b).is_none_or(|(a, b)| {
            a.offset < b.offset.saturating_add(b.bits) && b.offset < a.offset.saturating_add(a.bits)
        })
    }
}
