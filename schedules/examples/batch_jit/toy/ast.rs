//! A program whose names are resolved and whose types agree.
//!
//! The tree lies in an arena, so that a walk reads memory in order. With a `Box` for each node,
//! waiting for the cache took a twelfth of the time to compile a large batch.

use std::fmt;

/// The functions of one source file.
#[derive(Debug)]
pub struct Module<'a> {
    /// In source order. One is `fn main() -> int`.
    pub functions: Vec<Function<'a>>,
}

/// An index into [`Module::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Callee(pub usize);

/// An index into [`Function::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Var(pub usize);

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// A signed 64-bit integer that wraps.
    Int,
    /// An IEEE 754 double.
    Float,
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Int => "an int",
            Self::Float => "a float",
        })
    }
}

/// A function. Every path through it ends in a `return`.
#[derive(Debug)]
pub struct Function<'a> {
    /// Its name.
    pub name: &'a str,
    /// The line of its `fn`.
    pub line: u32,
    /// Its parameters, and then its locals in source order.
    pub variables: &'a [Variable<'a>],
    /// How many of those are parameters.
    pub parameter_count: usize,
    /// What it returns.
    pub result: Type,
    /// What it does.
    pub body: Block<'a>,
}

impl<'a> Function<'a> {
    /// Its parameters.
    pub fn parameters(&self) -> &'a [Variable<'a>] {
        &self.variables[..self.parameter_count]
    }
}

/// A parameter or local.
#[derive(Clone, Copy, Debug)]
pub struct Variable<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its type.
    pub ty: Type,
}

/// Statements in braces.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    /// Each with its line. Only the last can be one that control never gets past.
    pub statements: &'a [(u32, Statement<'a>)],
    /// Whether control can reach the closing brace.
    pub falls_through: bool,
}

/// A statement. `assigned` lists the variables from outside it that it may change: they need PHIs.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Statement<'a> {
    Let(Var, Expr<'a>),
    Assign(Var, Expr<'a>),
    If {
        condition: &'a Condition<'a>,
        then: &'a Block<'a>,
        otherwise: &'a Block<'a>,
        assigned: &'a [Var],
    },
    While {
        condition: &'a Condition<'a>,
        body: &'a Block<'a>,
        assigned: &'a [Var],
        has_break: bool,
    },
    Break,
    Continue,
    Return(Expr<'a>),
    Print(Expr<'a>),
    Discard(Expr<'a>),
}

impl Statement<'_> {
    /// Whether control can go on to the next statement.
    pub fn falls_through(&self) -> bool {
        match self {
            Self::If { then, otherwise, .. } => then.falls_through || otherwise.falls_through,
            Self::Break | Self::Continue | Self::Return(_) => false,
            _ => true,
        }
    }
}

/// An expression that gives a value.
#[derive(Clone, Copy, Debug)]
pub enum Expr<'a> {
    /// An integer literal.
    Int(i64),
    /// A floating-point literal.
    Float(f64),
    /// A variable, with its type.
    Read(Type, Var),
    /// Arithmetic on two values of this type.
    Binary(Type, Operator, &'a [Expr<'a>; 2]),
    /// A conversion to this type from the other. One to `int` truncates and saturates, and NaN gives 0.
    Convert(Type, &'a Expr<'a>),
    /// A call, with the type of its result.
    Call(Type, &'a Call<'a>),
}

/// A function, and what is passed to it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Call<'a> {
    pub callee: Callee,
    pub arguments: &'a [Expr<'a>],
}

impl Expr<'_> {
    /// The type of its value.
    pub fn ty(&self) -> Type {
        match *self {
            Self::Int(_) => Type::Int,
            Self::Float(_) => Type::Float,
            Self::Read(ty, _)
            | Self::Binary(ty, ..)
            | Self::Convert(ty, _)
            | Self::Call(ty, ..) => ty,
        }
    }
}

/// An arithmetic operator. Floats have only the first four.
///
/// None can fail: for integers `x / 0` is 0 and `x % 0` is `x`, and a shift counts modulo 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

impl Operator {
    /// Whether its operands can change places.
    pub fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Multiply | Self::And | Self::Or | Self::Xor)
    }
}

/// What `if` and `while` test.
#[derive(Clone, Copy, Debug)]
pub enum Condition<'a> {
    /// Compares two values of one type. With a NaN, only `!=` holds.
    Compare(Comparison, [Expr<'a>; 2]),
    /// `!`.
    Not(&'a Condition<'a>),
    /// `a && b` when the flag is false, and `a || b` when it is true: `b` is skipped if `a` equals the flag.
    ShortCircuit(bool, &'a [Condition<'a>; 2]),
}

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}
