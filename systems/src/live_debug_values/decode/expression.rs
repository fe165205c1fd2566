//! Brings the many spellings of an assignment's expression into one form.

use mirecs_engine::debug::{Expression, Expressions, Fragment, Op, dw};
use mirecs_engine::ids;
use mirecs_engine::table::{Id, Span, refill};

use crate::live_debug_values::locations::Form;
use crate::live_debug_values::variables::{FragmentId, Variables};

ids! {
    /// A row of [`Readings`].
    pub(super) struct ReadingId;
}

const UNREAD: ReadingId = ReadingId(u32::MAX);

/// An expression in the form of [`crate::live_debug_values::Location`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Body {
    pub form: Form,
    pub expression: Expression,
    pub reads_memory: bool,
}

impl Body {
    pub(super) const PLAIN: Self =
        Self { form: Form::Plain, expression: Expression(0), reads_memory: false };

    pub(super) fn new(ops: &[Op], is_address: bool, expressions: &mut Expressions) -> Self {
        let reads_memory =
            is_address || ops.iter().any(|op| matches!(op.code, dw::DEREF | dw::DEREF_SIZE));
        let (form, ops) = match ops {
            _ if is_address => (Form::Memory, ops),
            [Op { code: dw::LLVM_ARG, .. }] => (Form::Plain, &[][..]),
            _ => (Form::Computed, ops),
        };
        Self { form, expression: expressions.intern(ops), reads_memory }
    }
}

/// What an expression of the input means.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub fragment: FragmentId,
    /// `None` if it cannot be moved to another place.
    pub body: Option<Body>,
    /// For each operand of the body, which of the instruction's values it is: rows of [`Readings::values`].
    pub values: Span,
    /// Its register stands for that register's entry value.
    pub is_entry_value: bool,
}

#[derive(Debug, Default)]
pub(super) struct Readings {
    /// Three for each expression: variadic, direct and indirect.
    known: Vec<ReadingId>,
    readings: Vec<Reading>,
    pub values: Vec<u16>,
    ops: Vec<Op>,
}

impl Readings {
    pub(super) fn reset(&mut self, input: &Expressions) {
        refill(&mut self.known, 3 * input.id_count(), UNREAD);
        self.readings.clear();
        self.values.clear();
    }

    #[inline(always)]
    pub(super) fn read(
        &mut self,
        input: &Expressions,
        id: Expression,
        spelling: Spelling,
        variables: &mut Variables,
        output: &mut Expressions,
    ) -> ReadingId {
        let row = 3 * id.index() + spelling as usize;
        if self.known[row] == UNREAD {
            let reading = self.normalise(&input[id], spelling, variables, output);
            self.known[row] = ReadingId::new(self.readings.len());
            self.readings.push(reading);
        }
        self.known[row]
    }

    #[inline(never)]
    fn normalise(
        &mut self,
        ops: &[Op],
        spelling: Spelling,
        variables: &mut Variables,
        output: &mut Expressions,
    ) -> Reading {
        let (fragment, ops) = Fragment::split(ops);
        // Each of the codes asked about has a bit of its own.
        let bit = |code: u16| match code {
            dw::LLVM_FRAGMENT..=dw::LLVM_EXTRACT_BITS_ZEXT => 2 << (code - dw::LLVM_FRAGMENT),
            _ => u32::from(code == dw::STACK_VALUE),
        };
        let codes = ops.iter().fold(0, |codes, op| codes | bit(op.code));
        let has = |code| codes & bit(code) != 0;
        let first_value = self.values.len();
        let implicit_operand = (spelling != Spelling::Variadic && !has(dw::LLVM_ARG))
            .then_some(Op::with(dw::LLVM_ARG, 0));
        self.ops.clear();
        for op in implicit_operand.iter().chain(ops) {
            match op.code {
                dw::STACK_VALUE | dw::LLVM_TAG_OFFSET | dw::LLVM_ENTRY_VALUE => {}
                dw::LLVM_ARG => {
                    self.ops.push(Op::with(dw::LLVM_ARG, (self.values.len() - first_value) as u64));
                    self.values.push(op.args[0].try_into().unwrap_or(u16::MAX));
                }
                _ => self.ops.push(*op),
            }
        }
        let extracts_bits = has(dw::LLVM_EXTRACT_BITS_SEXT) || has(dw::LLVM_EXTRACT_BITS_ZEXT);
        let is_address = match spelling {
            _ if has(dw::STACK_VALUE) => false,
            Spelling::Indirect => true,
            // llc takes any other computation without DW_OP_stack_value as an address, and a last DW_OP_deref as saying so.
            _ => {
                self.ops.pop_if(|op| op.code == dw::DEREF).is_some()
                    || (self.ops.len() > 1 && !extracts_bits)
            }
        };
        let values = Span { start: first_value as u32, end: self.values.len() as u32 };
        let is_movable = !has(dw::LLVM_IMPLICIT_POINTER)
            && !has(dw::LLVM_FRAGMENT)
            && (1..=MAX_OPERANDS).contains(&values.range().len());
        let body = is_movable.then(|| Body::new(&self.ops, is_address, output));
        let is_entry_value = has(dw::LLVM_ENTRY_VALUE);
        Reading {
            fragment: fragment.map_or(FragmentId(0), |_| variables.fragments.intern(fragment)),
            body,
            values,
            is_entry_value,
        }
    }
}

impl std::ops::Index<ReadingId> for Readings {
    type Output = Reading;

    #[inline]
    fn index(&self, id: ReadingId) -> &Reading {
        &self.readings[id.index()]
    }
}

/// As many as fit in a `DBG_VALUE_LIST`.
const MAX_OPERANDS: usize = mirecs_engine::ir::Function::MAX_OPERANDS - 2;

/// The kind of instruction that an expression stands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    Variadic,
    Direct,
    Indirect,
}
