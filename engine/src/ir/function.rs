//! A function: the owner of all its tables.

use std::sync::Arc;

use bevy_ecs::component::Component;
use slotmap::SlotMap;

use super::block::{BlockRowVec, LiveInList};
use super::instruction::{ExtraVec, RowVec};
use super::kept::KeptText;
use super::operand::Operands;
use super::{
    Annotations, ArgumentRegister, Block, Cfi, CfiId, CustomMaskId, Edge, Frame, Inst, InstHandle,
    Literal, LiteralId, LiveIn, MemoryAccess, MemoryList, Reg, Str, Strings, Symbol, SymbolId,
    VirtReg,
};
use crate::debug::{Expressions, InlineLocation, Location, Metadata, Node, Substitutions};
use crate::table::{Interner, ListInterner};
use crate::target::{PhysReg, RegClass, Target, Triple};

/// The switches of a function that passes read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    /// Live-in lists and kill flags are kept right.
    pub tracks_liveness: bool,
    /// Variables are described by instruction references: `debugInstrRef`.
    pub uses_instr_refs: bool,
    /// It calls a function such as `setjmp`.
    pub exposes_returns_twice: bool,
    /// Each virtual register has one definition.
    pub is_ssa: bool,
    /// It has no PHI.
    pub no_phis: bool,
    /// It has no virtual register.
    pub no_virtual_registers: bool,
}

/// What is known of a virtual register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VirtRegInfo {
    /// Its register class.
    pub class: Option<RegClass>,
    /// The register that the allocator should try to share with.
    pub preferred: Option<Reg>,
    /// In place of a class: GlobalISel's register bank, or `_` for none.
    pub bank: Str,
    /// GlobalISel's type for it, as MIR spells it.
    pub generic_type: Str,
}

impl VirtRegInfo {
    /// A register of a class.
    pub fn of(class: RegClass) -> Self {
        Self { class: Some(class), ..Self::default() }
    }

    /// Whether it has a class or a bank. A number that the text passes over has neither.
    pub fn is_declared(&self) -> bool {
        self.class.is_some() || self.bank != Str::EMPTY
    }
}

/// A register in which the function receives a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionLiveIn {
    /// The register.
    pub reg: PhysReg,
    /// The virtual register that it is copied to.
    pub copy: Option<VirtReg>,
}

/// An entry of a function's constant pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Constant {
    /// Its type and value as IR spells them, such as `double 1.0`.
    pub value: Str,
    /// Its alignment in bytes, or 0 for that of its type.
    pub alignment: u32,
}

/// The targets of one indirect branch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JumpTable {
    /// Its entries.
    pub blocks: Vec<Block>,
}

/// A machine function. Its pools are public, since interning cannot break an invariant; its tables are behind methods.
#[derive(Clone, Debug, Component)]
// It is large, and in a table it would move whenever an analysis came or went.
#[component(storage = "SparseSet")]
pub struct Function {
    /// Its symbol.
    pub name: Str,
    /// What it runs on.
    pub triple: Triple,
    /// Its switches.
    pub properties: Properties,
    /// Its module's debug metadata.
    pub metadata: Arc<Metadata>,
    /// Its `DISubprogram`.
    pub subprogram: Option<Node>,
    /// Its stack frame.
    pub frame: Frame,
    /// Its virtual registers, indexed by [`VirtReg`].
    pub virtual_registers: Vec<VirtRegInfo>,
    /// The registers in which it receives values.
    pub live_ins: Vec<FunctionLiveIn>,
    /// Its constant pool.
    pub constants: Vec<Constant>,
    /// Its jump tables.
    pub jump_tables: Vec<JumpTable>,
    /// The places whose code is worth prefetching. MIR has no syntax for them.
    pub prefetch_targets: Vec<super::PrefetchTarget>,

    /// Names and other text.
    pub strings: Strings,
    /// Symbolic addresses.
    pub symbols: Interner<SymbolId, Symbol>,
    /// Typed constants.
    pub literals: Interner<LiteralId, Literal>,
    /// Call-frame directives.
    pub cfi: Interner<CfiId, Cfi>,
    /// Sets of registers.
    pub custom_masks: ListInterner<CustomMaskId, u32>,
    /// Lists of memory operands.
    pub memory_lists: ListInterner<MemoryList, MemoryAccess>,
    /// Debug expressions.
    pub expressions: Expressions,
    /// Source locations that have no node in the module.
    pub inline_locations: Interner<InlineLocation, Location>,

    pub(crate) kept: KeptText,
    pub(crate) substitutions: Substitutions,
    pub(crate) highest_number: u32,
    pub(super) blocks: BlockRowVec,
    pub(super) edges: Vec<Edge>,
    pub(super) block_live_ins: ListInterner<LiveInList, LiveIn>,
    pub(super) insts: RowVec,
    pub(super) operands: Operands,
    pub(super) extras: ExtraVec,
    pub(super) annotations: Vec<Annotations>,
    pub(super) argument_registers: Vec<ArgumentRegister>,
    pub(super) handles: SlotMap<InstHandle, Inst>,
}

impl Function {
    /// A function with no blocks.
    pub fn new(name: &str, triple: Triple, metadata: Arc<Metadata>) -> Self {
        let mut strings = Strings::default();
        Self {
            name: strings.intern(name),
            triple,
            properties: Default::default(),
            metadata,
            subprogram: None,
            frame: Default::default(),
            virtual_registers: Default::default(),
            live_ins: Default::default(),
            constants: Default::default(),
            jump_tables: Default::default(),
            prefetch_targets: Default::default(),
            strings,
            symbols: Default::default(),
            literals: Default::default(),
            cfi: Default::default(),
            custom_masks: Default::default(),
            memory_lists: Default::default(),
            expressions: Default::default(),
            inline_locations: Default::default(),
            kept: Default::default(),
            substitutions: Default::default(),
            highest_number: 0,
            blocks: Default::default(),
            edges: Default::default(),
            block_live_ins: Default::default(),
            insts: Default::default(),
            operands: Default::default(),
            extras: Default::default(),
            annotations: Default::default(),
            argument_registers: Default::default(),
            handles: Default::default(),
        }
    }

    /// Makes it what [`Self::new`] would give, but keeps its memory for reuse.
    pub fn reset(&mut self, name: &str, triple: Triple, metadata: Arc<Metadata>) {
        // Every field is named, so that a new one cannot be forgotten.
        macro_rules! reset {
            (clear: $($table:ident),+; set: $($field:ident = $value:expr),+) => {
                let Self { $($table,)+ $($field: _,)+ } = self;
                $($table.clear();)+
                $(self.$field = $value;)+
            };
        }
        reset! {
            clear: frame, virtual_registers, live_ins, jump_tables, strings, symbols, literals, cfi,
                custom_masks, memory_lists, expressions, inline_locations, kept, substitutions,
                blocks, edges, block_live_ins, insts, operands, extras, annotations,
                argument_registers, handles, constants, prefetch_targets;
            set: name = self.strings.intern(name), triple = triple, metadata = metadata,
                properties = Properties::default(), subprogram = None, highest_number = 0
        }
    }

    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.strings[self.name]
    }

    /// Adds to the constant pool, and returns the index for a [`super::Referent::ConstantPool`].
    pub fn add_constant(&mut self, value: &str, alignment: u32) -> u32 {
        self.constants.push(Constant { value: self.strings.intern(value), alignment });
        self.constants.len() as u32 - 1
    }

    /// The tables of its architecture.
    #[inline]
    pub fn target(&self) -> &'static Target {
        self.triple.target()
    }
}
