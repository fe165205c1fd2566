//! What the builder records. The functions of a program lie end to end in each pool.
//!
//! A handle such as [`Value`](super::Value) is a row of the whole pool, which is how one from another
//! function is recognised. Recorded operands count from their own function's first row.

use std::ops::Range;

use super::calls::Linkage;
use crate::debug::{DebugLoc, Expression, Expressions, InstNumber, Node, Op, dw};
use crate::ir::{
    Block, Cfi, CfiId, FrameObject, FrameVariable, InstFlags, OperandKind, StoredOperand, Str,
    Symbol, VirtReg,
};
use crate::table::{Interner, Span};
use crate::target::{Opcode, RegClass};

/// An instruction. A block among its operands is a label's number.
#[derive(Clone, Copy, Debug)]
pub(super) struct RecordedInst {
    pub opcode: Opcode,
    pub operand_count: u16,
    pub first_operand: u32,
    pub flags: InstFlags,
    pub location: DebugLoc,
    /// Zero until a variable is assigned one of its results.
    pub number: InstNumber,
}

impl RecordedInst {
    /// Its rows of the pool of operands.
    #[inline]
    pub fn operands(&self) -> Range<usize> {
        self.first_operand as usize..self.first_operand as usize + usize::from(self.operand_count)
    }
}

/// What defines a virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Definition {
    Missing,
    /// This operand of this row of `insts`.
    Inst(u32, u32),
    /// This row of `phis`.
    Phi(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RecordedPhi {
    /// The number of its block's label.
    pub label: u32,
    pub result: VirtReg,
    pub number: InstNumber,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct PhiInput {
    /// Which of the function's PHIs.
    pub phi: u32,
    pub value: VirtReg,
    pub from: Block,
}

/// A source variable in one inlined instance.
#[derive(Clone, Copy, Debug)]
pub(super) struct RecordedLocal {
    pub node: Node,
    pub declared_at: DebugLoc,
}

macro_rules! pools {
    ($($(#[$doc:meta])* $name:ident: $row:ty,)+) => {
        #[derive(Clone, Debug, Default)]
        pub(super) struct Pools {
            $($(#[$doc])* pub $name: Vec<$row>,)+
            /// The labels' numbers in every jump table.
            pub table_entries: Vec<u32>,
            pub constant_words: Vec<u64>,
            pub cfi: Interner<CfiId, Cfi>,
            pub expressions: Expressions,
        }

        /// One function's rows of each pool.
        #[derive(Clone, Copy, Debug, Default)]
        pub(super) struct Rows {
            $(pub $name: Span,)+
        }

        impl Pools {
            /// The rows of a function that starts now.
            pub fn open(&self) -> Rows {
                let end = |len: usize| Span { start: len as u32, end: len as u32 };
                Rows { $($name: end(self.$name.len()),)+ }
            }

            /// Extends `rows` over all that has been added since they were opened.
            pub fn close(&self, rows: &mut Rows) {
                $(rows.$name.end = self.$name.len() as u32;)+
            }

            pub fn clear(&mut self) {
                $(self.$name.clear();)+
                self.table_entries.clear();
                self.constant_words.clear();
                self.cfi.clear();
                self.expressions.clear();
            }
        }
    };
}

pools! {
    insts: RecordedInst,
    /// Each block's first row of `insts`, in layout order.
    blocks: u32,
    /// Each label's block, once it has been begun.
    labels: Option<Block>,
    /// The class of each virtual register.
    values: RegClass,
    operands: StoredOperand,
    /// The payloads that are too wide for those.
    wide: u64,
    /// In order, the rows of `operands` whose ids the loader must translate.
    references: u32,
    symbols: Symbol,
    phis: RecordedPhi,
    phi_inputs: PhiInput,
    objects: FrameObject,
    homes: FrameVariable,
    locals: RecordedLocal,
    /// Rows of `constant_words`.
    constants: Span,
    /// Rows of `table_entries`.
    jump_tables: Span,
}

/// The expression that gives a whole variable the value of a reference, as nearly all do.
/// It is the first that the program and each function intern, so it needs no translating.
pub(super) const PLAIN_REFERENCE: (Expression, [Op; 1]) =
    (Expression(1), [Op::with(dw::LLVM_ARG, 0)]);

/// Whether the loader must translate an operand.
#[inline(always)]
pub(super) fn is_reference(operand: StoredOperand) -> bool {
    match operand.kind {
        OperandKind::Expression => operand.payload != PLAIN_REFERENCE.0.0,
        kind => matches!(kind, OperandKind::Block | OperandKind::Cfi | OperandKind::Symbol),
    }
}

impl Pools {
    /// Appends an operand of any kind.
    #[inline(always)]
    pub fn push_operand(&mut self, operand: StoredOperand) {
        if is_reference(operand) {
            self.references.push(self.operands.len() as u32);
        }
        self.operands.push(operand);
    }
}

/// A function, apart from what lies in the pools.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RecordedFunction {
    pub name: Str,
    pub subprogram: Option<Node>,
    pub stack_size: u64,
    /// Its instructions from this row of the pool on read no physical register that their block has not written.
    pub exposed_end: u32,
    pub linkage: Linkage,
    pub rows: Rows,
}
