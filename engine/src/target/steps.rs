//! The small language in which each target says what its opcodes do.
//!
//! An opcode has a list of steps, each of which gives at most one effect once the
//! instruction's operands are known. The build script compiles this file too.

use super::ids::PhysReg;

/// What the bytes of a destination's root above the written ones hold afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Upper {
    /// All zero; also said when there are none.
    Zero,
    /// Anything: copies of the sign, or what was there before.
    Unknown,
}

/// Where a step finds a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reg {
    Operand(u8),
    Fixed(PhysReg),
}

/// Where a step finds a number, and how it is encoded. `at` is an operand's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Number {
    Literal(i32),
    /// The operand's low `bits`, sign-extended, times `scale`, plus `add`.
    Linear {
        at: u8,
        bits: u8,
        scale: i8,
        add: i8,
    },
    /// AArch64: the operand shifted left by the next one, times `scale`, plus `add`.
    Shifted {
        at: u8,
        scale: i8,
        add: i8,
    },
    /// AArch64: the bit pattern of a logical instruction on `bytes`.
    Logical {
        at: u8,
        bytes: u8,
    },
    /// AArch64: ones from bit 0 up to the bit that the operand names.
    OnesThrough {
        at: u8,
    },
    /// AArch64: the eight-bit form of a float of `bytes`.
    Float {
        at: u8,
        bytes: u8,
    },
    /// AArch64: each bit of the operand widened to a byte.
    ByteMask {
        at: u8,
    },
    /// AArch64: the operand, shifted by the next one unless lanes are bytes, in every lane.
    Lanes {
        at: u8,
        bytes: u8,
    },
}

/// Whether something unknown is added to an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Index {
    Never,
    Always,
    /// Unless both of these operands are `$noreg`.
    UnlessAbsent(u8, u8),
}

/// Where a step finds an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub base: Reg,
    pub offset: Number,
    pub index: Index,
}

impl Place {
    pub const ANYWHERE: Self = Self::near(Reg::Fixed(PhysReg::NONE));

    pub const fn exact(base: Reg, offset: Number) -> Self {
        Self { base, offset, index: Index::Never }
    }

    pub const fn near(base: Reg) -> Self {
        Self { base, offset: Number::Literal(0), index: Index::Always }
    }

    /// x86's five operands from `at` on: base, scale, index, displacement and segment.
    pub const fn x86(at: u8, add: i8) -> Self {
        let offset = Number::Linear { at: at + 3, bits: 32, scale: 1, add };
        Self { base: Reg::Operand(at), offset, index: Index::UnlessAbsent(at + 2, at + 4) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// A condition on the next step that is not one: the operand is 0 or a zero register.
    IfZero(u8),
    /// A condition likewise: the operand is an immediate other than 0.
    IfNonZero(u8),
    /// A condition likewise: the two operands are one register.
    IfSame(u8, u8),
    Move {
        to: Reg,
        from: Reg,
        bytes: u8,
        upper: Upper,
    },
    /// `to` = `from` & `mask`, at a width of `bytes`. `upper` describes the bits masked out.
    Mask {
        to: Reg,
        from: Reg,
        mask: Number,
        bytes: u8,
        upper: Upper,
    },
    /// `to` = the address itself, at a width of `bytes`.
    Sum {
        to: Reg,
        place: Place,
        bytes: u8,
    },
    Set {
        to: Reg,
        value: Number,
        bytes: u8,
        upper: Upper,
    },
    /// AArch64's `movk`, whose operands are fixed, at a width of `bytes`.
    SetHalfword {
        bytes: u8,
    },
    Load {
        to: Reg,
        place: Place,
        bytes: u8,
        upper: Upper,
    },
    StoreReg {
        from: Reg,
        place: Place,
        bytes: u8,
    },
    StoreNumber {
        value: Number,
        place: Place,
        bytes: u8,
    },
    /// A store of something unknown; `bytes` is 0 if its extent is too.
    Overwrite {
        place: Place,
        bytes: u8,
    },
    /// `COPY` and its kin: a move as wide as the narrower register.
    Transfer {
        to: Reg,
        from: Reg,
    },
    InlineAsm,
}

/// Which definitions of narrow general registers follow the architecture's rule: 32 bits clear
/// the rest of the register, and fewer leave it alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum RegularDefs {
    Neither,
    Explicit,
    /// The descriptor's implicit ones as well.
    Both,
}

/// What an opcode does.
pub(super) struct Recipe {
    pub steps: &'static [Step],
    pub regular_defs: RegularDefs,
    /// The base of every step, if each is a store or a load into an operand.
    pub sole_base: Option<Reg>,
}
