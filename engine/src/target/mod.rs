//! What LLVM 22 knows about AArch64 and x86-64, under its names and numbering.
//!
//! The tables are static data, laid out by the build script: nothing runs at start-up.
//! An accessor panics on an id that the target does not have. Lookups by name and the
//! `*_count` methods are the checked ways to get one.

pub mod aarch64;
mod classes;
pub mod effects;
mod ids;
mod interpret;
mod names;
mod opcodes;
mod registers;
mod roots;
mod rows;
mod sets;
pub mod shapes;
mod steps;
#[cfg(test)]
mod tests;
mod triple;
pub mod x86;

pub use ids::{Opcode, PhysReg, RegBank, RegClass, RegMaskId, RegUnit, RootReg, SubRegIndex};
pub use opcodes::{Descriptor, OpcodeFlags, OperandType, TargetFlag};
pub use rows::{MOST_REGISTERS, MaskEffect, OperandInfo, RegPart, RegPlace, RegisterSet};
pub use triple::{Arch, ObjectFormat, Triple, UnsupportedTarget};

use names::Names;
use rows::{AbiRow, ClassPartRow, ClassRow, IndexRow, RegRow, Roots, ShapeRow, Span};
use steps::Recipe;

#[cfg(target_endian = "big")]
compile_error!("the target tables are laid out for a little-endian host");

/// The tables of one architecture.
pub struct Target {
    arch: Arch,

    opcode_names: Names<'static>,
    /// For each opcode, its row of `shapes`.
    opcode_shapes: &'static [u16],
    ts_flags: &'static [u64],
    shapes: &'static [ShapeRow],
    operands: &'static [OperandInfo],
    /// For each opcode, its row of `recipes`.
    opcode_recipes: &'static [u16],
    recipes: &'static [Recipe],
    direct_flags: &'static [TargetFlag],
    bitmask_flags: &'static [TargetFlag],
    memory_flags: &'static [TargetFlag],

    reg_names: Names<'static>,
    regs: &'static [RegRow],
    unit_count: usize,
    /// For each DWARF number, its register or `PhysReg::NONE`.
    dwarf_regs: &'static [PhysReg],
    index_names: Names<'static>,
    indices: &'static [IndexRow],
    /// A square table, by outer and then inner index.
    compositions: &'static [SubRegIndex],
    mask_names: Names<'static>,
    masks: &'static [Span],
    /// By `ObjectFormat`.
    abis: &'static [AbiRow],

    class_names: Names<'static>,
    classes: &'static [ClassRow],
    class_parts: &'static [ClassPartRow],
    bank_names: Names<'static>,

    roots: Roots<'static>,
    root_bytes: &'static [u8],
    written_roots: &'static [u128],
    mask_effects: &'static [MaskEffect],

    places: &'static [RegPlace; MOST_REGISTERS],
    compact_regs: &'static [u32],
    status_regs: &'static [PhysReg],
    /// For each named mask.
    destroyed_sets: &'static [RegisterSet],

    reg_pool: &'static [PhysReg],
    unit_pool: &'static [RegUnit],
    index_pool: &'static [SubRegIndex],
    bit_pool: &'static [u32],
}

static X86_64: Target = include!(concat!(env!("OUT_DIR"), "/x86/target.rs"));
static AARCH64: Target = include!(concat!(env!("OUT_DIR"), "/aarch64/target.rs"));

impl Target {
    /// The x86-64 tables.
    pub const X86_64: &'static Target = &X86_64;
    /// The AArch64 tables.
    pub const AARCH64: &'static Target = &AARCH64;

    /// The architecture that these tables describe.
    #[inline]
    pub const fn arch(&self) -> Arch {
        self.arch
    }

    /// `$rsp` or `$sp`.
    #[inline]
    pub const fn stack_pointer(&self) -> PhysReg {
        match self.arch {
            Arch::X86_64 => x86::RSP,
            Arch::AArch64 => aarch64::SP,
        }
    }

    /// `$rbp` or `$fp`, in a function that has a frame pointer.
    #[inline]
    pub const fn frame_pointer(&self) -> PhysReg {
        match self.arch {
            Arch::X86_64 => x86::RBP,
            Arch::AArch64 => aarch64::FP,
        }
    }

    /// `$rbx` or `$x19`: the register that addresses a realigned frame with dynamic allocas.
    #[inline]
    pub const fn base_pointer(&self) -> PhysReg {
        match self.arch {
            Arch::X86_64 => x86::RBX,
            Arch::AArch64 => aarch64::X19,
        }
    }

    /// How many bytes a call pushes on the stack.
    #[inline]
    pub const fn return_address_bytes(&self) -> u8 {
        match self.arch {
            Arch::X86_64 => 8,
            Arch::AArch64 => 0,
        }
    }
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.arch.fmt(f)
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        self.arch == other.arch
    }
}

impl Eq for Target {}

/// Declares [`Opcode`] constants, usable in patterns, under LLVM's names. A name that the
/// target lacks is a compile error.
///
/// ```
/// use mirecs_engine::{opcodes, target::Target};
/// opcodes!(X86_64: pub MOV64rr, ADD64ri32);
/// assert_eq!(Target::X86_64.opcode_name(MOV64rr), "MOV64rr");
/// ```
#[macro_export]
macro_rules! opcodes {
    ($target:ident: $visibility:vis $($name:ident),+ $(,)?) => {$(
        #[doc = concat!("The opcode `", stringify!($name), "`.")]
        #[allow(non_upper_case_globals)]
        $visibility const $name: $crate::target::Opcode =
            $crate::target::Target::$target.expect_opcode(stringify!($name));
    )+};
}

/// Declares [`PhysReg`] constants, usable in patterns, under MIR's names in upper case.
///
/// ```
/// use mirecs_engine::{registers, target::Target};
/// registers!(AARCH64: pub X16, NZCV);
/// assert_eq!(Target::AARCH64.reg_name(X16), "x16");
/// ```
#[macro_export]
macro_rules! registers {
    ($target:ident: $visibility:vis $($name:ident),+ $(,)?) => {$(
        #[doc = concat!("The register `", stringify!($name), "`.")]
        $visibility const $name: $crate::target::PhysReg = {
            const NAME: &[u8] = stringify!($name).as_bytes();
            let mut name: [u8; NAME.len()] = *NAME.first_chunk().unwrap();
            name.make_ascii_lowercase();
            $crate::target::Target::$target.reg_by_bytes(&name).expect("no such register")
        };
    )+};
}
