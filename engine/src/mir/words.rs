//! MIR's keywords, each spelt once for the reader and the printer.

use crate::ir::{CfiKind, InstFlags, MemoryFlags, MemoryTarget, ObjectKind};

/// Keywords with their meanings, in the order that llc prints them.
pub(super) type Words<T> = &'static [(&'static str, T)];

/// What `word` means.
#[inline]
pub(super) fn meaning<T: Copy>(words: Words<T>, word: &str) -> Option<T> {
    words.iter().find(|(known, _)| *known == word).map(|&(_, meaning)| meaning)
}

/// The word for `meaning`.
#[inline]
pub(super) fn word<T: PartialEq>(words: Words<T>, meaning: T) -> Option<&'static str> {
    words.iter().find(|(_, known)| *known == meaning).map(|&(word, _)| word)
}

/// Whether a byte can be part of a name that has no quotes.
#[inline]
pub(super) const fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'$')
}

/// Whether llc reads `name` as a name when it has no quotes.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.bytes().all(is_name_byte) && name.starts_with(|first: char| !first.is_ascii_digit())
}

pub(super) const INST_FLAGS: Words<InstFlags> = &[
    ("frame-setup", InstFlags::FRAME_SETUP),
    ("frame-destroy", InstFlags::FRAME_DESTROY),
    ("nnan", InstFlags::NNAN),
    ("ninf", InstFlags::NINF),
    ("nsz", InstFlags::NSZ),
    ("arcp", InstFlags::ARCP),
    ("contract", InstFlags::CONTRACT),
    ("afn", InstFlags::AFN),
    ("reassoc", InstFlags::REASSOC),
    ("nuw", InstFlags::NUW),
    ("nsw", InstFlags::NSW),
    ("exact", InstFlags::EXACT),
    ("nofpexcept", InstFlags::NOFPEXCEPT),
    ("nomerge", InstFlags::NOMERGE),
    ("unpredictable", InstFlags::UNPREDICTABLE),
    ("noconvergent", InstFlags::NOCONVERGENT),
    ("nneg", InstFlags::NNEG),
    ("disjoint", InstFlags::DISJOINT),
    ("nusw", InstFlags::NUSW),
    ("samesign", InstFlags::SAMESIGN),
    ("inbounds", InstFlags::INBOUNDS),
];

/// The flags that stand before a memory operand's `load` or `store`.
pub(super) const MEMORY_QUALIFIERS: Words<MemoryFlags> = &[
    ("volatile", MemoryFlags::VOLATILE),
    ("non-temporal", MemoryFlags::NON_TEMPORAL),
    ("dereferenceable", MemoryFlags::DEREFERENCEABLE),
    ("invariant", MemoryFlags::INVARIANT),
];

pub(super) const MEMORY_TARGETS: Words<MemoryTarget> = &[
    ("stack", MemoryTarget::Stack),
    ("got", MemoryTarget::Got),
    ("constant-pool", MemoryTarget::ConstantPool),
    ("jump-table", MemoryTarget::JumpTable),
    ("unknown-address", MemoryTarget::Unknown),
];

pub(super) const OBJECT_KINDS: Words<ObjectKind> = &[
    ("default", ObjectKind::Default),
    ("spill-slot", ObjectKind::SpillSlot),
    ("variable-sized", ObjectKind::VariableSized),
];

pub(super) const CFI_KINDS: Words<CfiKind> = &[
    ("offset", CfiKind::Offset),
    ("def_cfa_offset", CfiKind::DefCfaOffset),
    ("def_cfa", CfiKind::DefCfa),
    ("restore", CfiKind::Restore),
    ("same_value", CfiKind::SameValue),
    ("remember_state", CfiKind::RememberState),
    ("restore_state", CfiKind::RestoreState),
    ("rel_offset", CfiKind::RelOffset),
    ("def_cfa_register", CfiKind::DefCfaRegister),
    ("adjust_cfa_offset", CfiKind::AdjustCfaOffset),
    ("undefined", CfiKind::Undefined),
    ("register", CfiKind::Register),
    ("escape", CfiKind::Escape),
    ("window_save", CfiKind::WindowSave),
    ("negate_ra_sign_state", CfiKind::NegateRaSignState),
    ("negate_ra_sign_state_with_pc", CfiKind::NegateRaSignStateWithPc),
];

/// How many registers a directive names, and whether an offset follows them.
pub(super) fn cfi_arguments(kind: CfiKind) -> (usize, bool) {
    use CfiKind::*;
    match kind {
        Offset | RelOffset | DefCfa => (1, true),
        DefCfaOffset | AdjustCfaOffset => (0, true),
        SameValue | DefCfaRegister | Restore | Undefined => (1, false),
        Register => (2, false),
        RememberState | RestoreState | Escape | WindowSave => (0, false),
        NegateRaSignState | NegateRaSignStateWithPc => (0, false),
    }
}

/// DWARF operations without their `DW_OP_`, the common ones first.
#[rustfmt::skip]
pub(super) const OPERATIONS: Words<u16> = &[
    ("LLVM_arg", 0x1005), ("LLVM_fragment", 0x1000), ("stack_value", 0x9f), ("plus_uconst", 0x23),
    ("deref", 0x06), ("constu", 0x10), ("LLVM_convert", 0x1001), ("minus", 0x1c), ("plus", 0x22),
    ("LLVM_entry_value", 0x1003), ("consts", 0x11), ("mul", 0x1e), ("div", 0x1b), ("and", 0x1a),
    ("deref_size", 0x94), ("shl", 0x24), ("shr", 0x25), ("shra", 0x26), ("or", 0x21), ("xor", 0x27),
    ("eq", 0x29), ("ge", 0x2a), ("gt", 0x2b), ("le", 0x2c), ("lt", 0x2d), ("ne", 0x2e),
    ("mod", 0x1d), ("neg", 0x1f), ("not", 0x20), ("abs", 0x19), ("dup", 0x12), ("drop", 0x13),
    ("over", 0x14), ("pick", 0x15), ("swap", 0x16), ("rot", 0x17), ("xderef", 0x18),
    ("regx", 0x90), ("bregx", 0x92), ("xderef_size", 0x95), ("nop", 0x96),
    ("push_object_address", 0x97), ("LLVM_tag_offset", 0x1002), ("LLVM_implicit_pointer", 0x1004),
    ("LLVM_extract_bits_sext", 0x1006), ("LLVM_extract_bits_zext", 0x1007),
];

/// The families of 32 operations, such as `lit0` to `lit31`, each with its first code.
pub(super) const OPERATION_FAMILIES: Words<u16> = &[("lit", 0x30), ("reg", 0x50), ("breg", 0x70)];

/// How many arguments an operation takes in a `!DIExpression`.
pub(super) fn argument_count(code: u16) -> usize {
    match code {
        0x1000 | 0x1001 | 0x1006 | 0x1007 | 0x92 => 2,
        0x10 | 0x11 | 0x23 | 0x70..=0x90 | 0x94 | 0x1002 | 0x1003 | 0x1005 => 1,
        _ => 0,
    }
}

/// DWARF's type encodings without their `DW_ATE_`.
#[rustfmt::skip]
pub(super) const ENCODINGS: Words<u64> = &[
    ("unsigned", 7), ("signed", 5), ("address", 1), ("boolean", 2), ("complex_float", 3),
    ("float", 4), ("signed_char", 6), ("unsigned_char", 8), ("UTF", 16),
];

/// The size of a type such as `s64`, `p0` or `<4 x s32>`, if it is a type. The size is `None` if it
/// scales with the vector length.
pub(super) fn type_bytes(ty: &str) -> Option<Option<u32>> {
    let element_bits = |element: &str| match element.split_at_checked(1)? {
        ("s", bits) => bits.parse::<u64>().ok(),
        // Both targets keep these two address spaces for 32-bit pointers.
        ("p", "270" | "271") => Some(32),
        ("p", space) => space.parse::<u32>().ok().map(|_| 64),
        _ => None,
    };
    let bytes = |bits: u64| Some(bits.div_ceil(8).try_into().ok());
    let Some(vector) = ty.strip_prefix('<') else { return bytes(element_bits(ty)?) };
    let scaled = vector.strip_prefix("vscale x ");
    let (count, element) = scaled.unwrap_or(vector).strip_suffix('>')?.split_once(" x ")?;
    let bits = element_bits(element)?.checked_mul(count.parse().ok()?)?;
    if scaled.is_some() { Some(None) } else { bytes(bits) }
}
