//! A program whose names are resolved and whose types agree.

use std::fmt;

/// The functions of one source file.
#[derive(Debug)]
pub struct Module {
    /// In source order. One is `fn main() -> int`.
    pub functions: Vec<Function>,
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
pub struct Function {
    /// Its name.
    pub name: String,
    /// The line of its `fn`.
    pub line: u32,
    /// Its parameters, and then its locals in source order.
    pub variables: Vec<Variable>,
    /// How many of those are parameters.
    pub parameter_count: usize,
    /// What it returns.
    pub result: Type,
    /// What it does.
    pub body: Block,
}

impl Function {
    /// Its parameters.
    pub fn parameters(&self) -> &[Variable] {
        &self.variables[..self.parameter_count]
    }
}

/// A parameter or local.
#[derive(Debug)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
}

/// Statements in braces.
#[derive(Debug)]
pub struct Block {
    /// Each with its line. Only the last can be one that control never gets past.
    pub statements: Vec<(u32, Statement)>,
    /// Whether control can reach the closing brace.
    pub falls_through: bool,
}

impl Default for Block {
    fn default() -> Self {
        Self { statements: Vec::new(), falls_through: true }
    }
}

/// A statement. `assigned` lists the variables from outside it that it may change: they need PHIs.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Statement {
    Let(Var, Expr),
    Assign(Var, Expr),
    If { condition: Condition, then: Block, otherwise: Block, assigned: Vec<Var> },
    While { condition: Condition, body: Block, assigned: Vec<Var>, has_break: bool },
    Break,
    Continue,
    Return(Expr),
    Print(Expr),
    Discard(Expr),
}

/// An expression that gives a value.
#[derive(Debug)]
pub enum Expr {
    /// An integer literal.
    Int(i64),
    /// A floating-point literal.
    Float(f64),
    /// A variable, with its type.
    Read(Type, Var),
    /// Arithmetic on two values of this type.
    Binary(Type, Operator, Box<[Expr; 2]>),
    /// A conversion to this type from the other. One to `int` truncates and saturates, and NaN gives 0.
    Convert(Type, Box<Expr>),
    /// A call, with the type of its result.
    Call(Type, Callee, Vec<Expr>),
}

impl Expr {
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

/// What `if` and `while` test.
#[derive(Debug)]
pub enum Condition {
    /// Compares two values of one type. With a NaN, only `!=` holds.
    Compare(Comparison, [Expr; 2]),
    /// `!`.
    Not(Box<Condition>),
    /// `a && b` when the flag is false, and `a || b` when it is true: `b` is skipped if `a` equals the flag.
    ShortCircuit(bool, Box<[Condition; 2]>),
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
