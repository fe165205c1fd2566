//! Opcodes and their descriptors.

use super::rows::{ABSENT, ShapeRow};
use super::{Opcode, OperandInfo, PhysReg, RegClass, Target};

// These have the same numbers on every target, so either table serves.
impl Opcode {
    crate::opcodes!(X86_64: pub
        PHI, INLINEASM, INLINEASM_BR, CFI_INSTRUCTION, EH_LABEL, GC_LABEL, ANNOTATION_LABEL, KILL,
        EXTRACT_SUBREG, INSERT_SUBREG, IMPLICIT_DEF, INIT_UNDEF, SUBREG_TO_REG, COPY_TO_REGCLASS,
        DBG_VALUE, DBG_VALUE_LIST, DBG_INSTR_REF, DBG_PHI, DBG_LABEL, REG_SEQUENCE, COPY,
        COPY_LANEMASK, BUNDLE, LIFETIME_START, LIFETIME_END, PSEUDO_PROBE, ARITH_FENCE, STACKMAP,
        FENTRY_CALL, PATCHPOINT, LOAD_STACK_GUARD, PREALLOCATED_SETUP, PREALLOCATED_ARG,
        STATEPOINT, LOCAL_ESCAPE, FAULTING_OP, PATCHABLE_OP, PATCHABLE_FUNCTION_ENTER,
        PATCHABLE_RET, PATCHABLE_FUNCTION_EXIT, PATCHABLE_TAIL_CALL, PATCHABLE_EVENT_CALL,
        PATCHABLE_TYPED_EVENT_CALL, ICALL_BRANCH_FUNNEL, FAKE_USE, MEMBARRIER,
        JUMP_TABLE_DEBUG_INFO, RELOC_NONE, CONVERGENCECTRL_ENTRY, CONVERGENCECTRL_ANCHOR,
        CONVERGENCECTRL_LOOP, CONVERGENCECTRL_GLUE, G_PHI,
    );

    /// Whether it is one of the `DBG_` instructions, which must not change the code.
    #[inline]
    pub fn is_debug(self) -> bool {
        (Self::DBG_VALUE..=Self::DBG_LABEL).contains(&self)
    }
}

bitflags::bitflags! {
    /// What holds for every instruction with some opcode: LLVM's `MCID` flags.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct OpcodeFlags: u64 {
        /// A generic instruction of GlobalISel.
        const PRE_ISEL = 1 << 0;
        /// Takes more explicit operands than its descriptor lists.
        const VARIADIC = 1 << 1;
        /// Has a definition that may be `$noreg`.
        const HAS_OPTIONAL_DEF = 1 << 2;
        /// Has no encoding of its own.
        const PSEUDO = 1 << 3;
        /// Emits no code.
        const META = 1 << 4;
        /// Leaves the function.
        const RETURN = 1 << 5;
        /// Leaves an exception scope.
        const EH_SCOPE_RETURN = 1 << 6;
        /// Calls a function.
        const CALL = 1 << 7;
        /// Never falls through.
        const BARRIER = 1 << 8;
        /// Belongs to the end of a block.
        const TERMINATOR = 1 << 9;
        /// Transfers control within the function.
        const BRANCH = 1 << 10;
        /// Branches to a computed address.
        const INDIRECT_BRANCH = 1 << 11;
        /// Compares values.
        const COMPARE = 1 << 12;
        /// Moves an immediate to a register.
        const MOVE_IMM = 1 << 13;
        /// Moves a register to a register.
        const MOVE_REG = 1 << 14;
        /// Reinterprets bits.
        const BITCAST = 1 << 15;
        /// Chooses between values.
        const SELECT = 1 << 16;
        /// Has a delay slot.
        const DELAY_SLOT = 1 << 17;
        /// Can be folded into a user as a memory operand.
        const FOLDABLE_AS_LOAD = 1 << 18;
        /// May read memory.
        const MAY_LOAD = 1 << 19;
        /// May write memory.
        const MAY_STORE = 1 << 20;
        /// May raise a floating-point exception.
        const MAY_RAISE_FP_EXCEPTION = 1 << 21;
        /// Can be made conditional.
        const PREDICABLE = 1 << 22;
        /// Must not be copied.
        const NOT_DUPLICABLE = 1 << 23;
        /// Has effects that nothing else here describes.
        const SIDE_EFFECTS = 1 << 24;
        /// Has operands that can be swapped.
        const COMMUTABLE = 1 << 25;
        /// Has a form without a tie.
        const CONVERTIBLE_TO_THREE_ADDRESS = 1 << 26;
        /// Is expanded when instruction selection ends.
        const CUSTOM_INSERTER = 1 << 27;
        /// Is adjusted after instruction selection.
        const POST_ISEL_HOOK = 1 << 28;
        /// Can be recomputed in place of a reload.
        const REMATERIALIZABLE = 1 << 29;
        /// Costs no more than a move.
        const CHEAP_AS_MOVE = 1 << 30;
        /// Constrains its source registers beyond their classes.
        const EXTRA_SOURCE_ALLOC_REQUIREMENT = 1 << 31;
        /// Constrains its defined registers beyond their classes.
        const EXTRA_DEF_ALLOC_REQUIREMENT = 1 << 32;
        /// Behaves as `REG_SEQUENCE`.
        const REG_SEQUENCE_LIKE = 1 << 33;
        /// Behaves as `EXTRACT_SUBREG`.
        const EXTRACT_SUBREG_LIKE = 1 << 34;
        /// Behaves as `INSERT_SUBREG`.
        const INSERT_SUBREG_LIKE = 1 << 35;
        /// Must not gain control dependencies.
        const CONVERGENT = 1 << 36;
        /// Adds.
        const ADD = 1 << 37;
        /// Traps.
        const TRAP = 1 << 38;
        /// Defines its variadic register operands.
        const VARIADIC_OPERANDS_ARE_DEFS = 1 << 39;
        /// Authenticates a pointer.
        const AUTHENTICATED = 1 << 40;
    }
}

/// The kind of operand that a descriptor expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandType {
    /// Unstated: the operand's class, if any, is all that is known.
    Unknown,
    /// An immediate, or a symbol in its place.
    Immediate,
    /// A register.
    Register,
    /// Part of an address.
    Memory,
    /// A branch target or another PC-relative address.
    PcRelative,
    /// A generic register; operands with the same number have the same type.
    Generic(u8),
    /// An immediate of a generic instruction.
    GenericImmediate,
    /// A kind that the target defines, counted from 0.
    Target(u8),
}

impl OperandInfo {
    /// The kind of operand expected.
    #[inline]
    pub const fn operand_type(self) -> OperandType {
        match self.kind {
            1 => OperandType::Immediate,
            2 => OperandType::Register,
            3 => OperandType::Memory,
            4 => OperandType::PcRelative,
            6..=11 => OperandType::Generic(self.kind - 6),
            12 => OperandType::GenericImmediate,
            13.. => OperandType::Target(self.kind - 13),
            _ => OperandType::Unknown,
        }
    }

    /// The class that a register here must belong to.
    #[inline]
    pub fn class(self) -> Option<RegClass> {
        (self.class != ABSENT).then_some(RegClass(self.class))
    }

    /// For a use, the index of the definition that must be the same register.
    #[inline]
    pub fn tied_to(self) -> Option<usize> {
        (self.tied_to != ABSENT).then_some(self.tied_to.into())
    }

    /// Whether this definition is written before the uses are read.
    #[inline]
    pub const fn is_early_clobber(self) -> bool {
        self.flags & 1 != 0
    }

    /// Whether this is part of a predicate.
    #[inline]
    pub const fn is_predicate(self) -> bool {
        self.flags & 2 != 0
    }

    /// Whether this is a definition that may be `$noreg`.
    #[inline]
    pub const fn is_optional_def(self) -> bool {
        self.flags & 4 != 0
    }
}

/// The static facts about an opcode.
#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    target: &'a Target,
    shape: &'a ShapeRow,
    opcode: Opcode,
}

impl<'a> Descriptor<'a> {
    /// The target-independent flags.
    #[inline]
    pub fn flags(self) -> OpcodeFlags {
        OpcodeFlags::from_bits_retain(self.shape.flags)
    }

    /// The target's own flags, which LLVM calls `TSFlags`.
    #[inline]
    pub fn ts_flags(self) -> u64 {
        self.target.ts_flags[self.opcode.index()]
    }

    /// How many of the explicit operands, which come first, are definitions.
    #[inline]
    pub fn def_count(self) -> usize {
        self.shape.defs as usize
    }

    /// The explicit operands, without any variadic ones.
    #[inline]
    pub fn operands(self) -> &'a [OperandInfo] {
        self.shape.operands.of(self.target.operands)
    }

    /// The registers that the instruction always reads.
    #[inline]
    pub fn implicit_uses(self) -> &'a [PhysReg] {
        self.shape.implicit_uses.of(self.target.reg_pool)
    }

    /// The registers that the instruction always writes.
    #[inline]
    pub fn implicit_defs(self) -> &'a [PhysReg] {
        self.shape.implicit_defs.of(self.target.reg_pool)
    }

    /// The length of the encoding in bytes, or 0 if the opcode does not fix it.
    #[inline]
    pub fn size(self) -> u32 {
        self.shape.size
    }
}

/// A flag that MIR writes by name on an operand or a memory operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetFlag {
    /// Its spelling, such as `x86-plt`.
    pub name: &'static str,
    /// LLVM's value for it.
    pub value: u16,
}

impl Target {
    /// How many opcodes there are.
    #[inline]
    pub const fn opcode_count(&self) -> usize {
        self.opcode_names.len()
    }

    /// Every opcode, in order.
    pub fn opcodes(&self) -> impl Iterator<Item = Opcode> + use<> {
        (0..self.opcode_count() as u16).map(Opcode)
    }

    /// The opcode's name.
    #[inline]
    pub const fn opcode_name(&self, opcode: Opcode) -> &'static str {
        self.opcode_names.name(opcode.index())
    }

    /// The opcode with this name.
    #[inline]
    pub fn opcode_by_name(&self, name: impl AsRef<[u8]>) -> Option<Opcode> {
        self.opcode_names.find(name.as_ref()).map(Opcode)
    }

    /// The opcode with this name, for constants. Panics if there is none.
    pub const fn expect_opcode(&self, name: &str) -> Opcode {
        Opcode(self.opcode_names.find(name.as_bytes()).expect("no such opcode"))
    }

    /// The opcode's descriptor.
    #[inline]
    pub fn descriptor(&self, opcode: Opcode) -> Descriptor<'_> {
        let shape = &self.shapes[usize::from(self.opcode_shapes[opcode.index()])];
        Descriptor { target: self, shape, opcode }
    }

    /// The flags of the opcode's descriptor.
    #[inline]
    pub fn flags(&self, opcode: Opcode) -> OpcodeFlags {
        self.descriptor(opcode).flags()
    }

    /// The operand flags of which an operand has at most one, in its [`Self::direct_flag_mask`] bits.
    pub const fn direct_operand_flags(&self) -> &'static [TargetFlag] {
        self.direct_flags
    }

    /// The operand flags that are single bits, in the order that MIR prints them.
    pub const fn bitmask_operand_flags(&self) -> &'static [TargetFlag] {
        self.bitmask_flags
    }

    /// The bits of an operand's flags that hold its direct flag.
    pub fn direct_flag_mask(&self) -> u16 {
        !self.bitmask_flags.iter().fold(0, |bits, flag| bits | flag.value)
    }

    /// The value of the direct or bitmask operand flag with this name.
    pub fn operand_flag_by_name(&self, name: impl AsRef<[u8]>) -> Option<u16> {
        let mut flags = self.direct_flags.iter().chain(self.bitmask_flags);
        flags.find(|flag| flag.name.as_bytes() == name.as_ref()).map(|flag| flag.value)
    }

    /// The names of the flags in `value`, in the order that `target-flags(...)` lists them.
    pub fn operand_flag_names(&self, value: u16) -> impl Iterator<Item = &'static str> + use<> {
        let direct = value & self.direct_flag_mask();
        let direct = self.direct_flags.iter().filter(move |flag| flag.value == direct);
        let bits = self.bitmask_flags.iter().filter(move |flag| flag.value & value != 0);
        direct.chain(bits).map(|flag| flag.name)
    }

    /// The target's flags for memory operands.
    pub const fn memory_operand_flags(&self) -> &'static [TargetFlag] {
        self.memory_flags
    }
}
