//! Expressions and conditions, by precedence climbing.

use bumpalo::Bump;

use super::super::ast::{Call, Comparison, Condition, Expr, Operator, Type};
use super::super::lexer::Token;
use super::{Parser, Result};

/// Values and conditions share one grammar, since either may follow a `(`.
enum Term<'a> {
    Value(Expr<'a>),
    Condition(Condition<'a>),
}

/// How many levels a tree has below its root.
type Height = usize;

impl<'a> Term<'a> {
    fn into_value(self, at: Token, wanted: Option<Type>) -> Result<Expr<'a>> {
        match (self, wanted) {
            (Self::Value(value), Some(wanted)) if value.ty() != wanted => {
                at.fail(format!("expected {wanted}, found {}", value.ty()))
            }
            (Self::Value(value), _) => Ok(value),
            (Self::Condition(_), _) => at.fail("expected a value, found a condition"),
        }
    }

    fn into_condition(self, at: Token) -> Result<Condition<'a>> {
        match self {
            Self::Condition(condition) => Ok(condition),
            Self::Value(value) => at.fail(format!("expected a condition, found {}", value.ty())),
        }
    }
}

#[derive(Clone, Copy)]
enum Infix {
    ShortCircuit(bool),
    Compare(Comparison),
    Arithmetic(Operator),
}

/// An operator's precedence, which is Rust's, and its meaning.
fn infix(text: &str) -> Option<(u8, Infix)> {
    use Infix::*;
    Some(match text {
        "||" => (1, ShortCircuit(true)),
        "&&" => (2, ShortCircuit(false)),
        "==" => (3, Compare(Comparison::Equal)),
        "!=" => (3, Compare(Comparison::NotEqual)),
        "<" => (3, Compare(Comparison::Less)),
        "<=" => (3, Compare(Comparison::LessOrEqual)),
        ">" => (3, Compare(Comparison::Greater)),
        ">=" => (3, Compare(Comparison::GreaterOrEqual)),
        "|" => (4, Arithmetic(Operator::Or)),
        "^" => (5, Arithmetic(Operator::Xor)),
        "&" => (6, Arithmetic(Operator::And)),
        "<<" => (7, Arithmetic(Operator::ShiftLeft)),
        ">>" => (7, Arithmetic(Operator::ShiftRight)),
        "+" => (8, Arithmetic(Operator::Add)),
        "-" => (8, Arithmetic(Operator::Subtract)),
        "*" => (9, Arithmetic(Operator::Multiply)),
        "/" => (9, Arithmetic(Operator::Divide)),
        "%" => (9, Arithmetic(Operator::Remainder)),
        _ => return None,
    })
}

fn combine<'a>(
    arena: &'a Bump,
    infix: Infix,
    at: Token,
    left: Term<'a>,
    right: Term<'a>,
) -> Result<Term<'a>> {
    let values = |left: Term<'a>, right: Term<'a>| {
        let [left, right] = [left.into_value(at, None)?, right.into_value(at, None)?];
        if left.ty() != right.ty() {
            return at.fail(format!("{at} cannot mix {} and {}", left.ty(), right.ty()));
        }
        Ok([left, right])
    };
    Ok(match infix {
        Infix::ShortCircuit(decisive) => {
            let both = [left.into_condition(at)?, right.into_condition(at)?];
            Term::Condition(Condition::ShortCircuit(decisive, arena.alloc(both)))
        }
        Infix::Compare(test) => Term::Condition(Condition::Compare(test, values(left, right)?)),
        Infix::Arithmetic(operator) => {
            let operands = values(left, right)?;
            let ty = operands[0].ty();
            if ty == Type::Float && !matches!(at.text, "+" | "-" | "*" | "/") {
                return at.fail(format!("{at} needs ints"));
            }
            Term::Value(Expr::Binary(ty, operator, arena.alloc(operands)))
        }
    })
}

fn negate<'a>(arena: &'a Bump, value: Expr<'a>) -> Expr<'a> {
    let minus_one = match value {
        Expr::Int(value) => return Expr::Int(value.wrapping_neg()),
        Expr::Float(value) => return Expr::Float(-value),
        _ if value.ty() == Type::Int => Expr::Int(-1),
        _ => Expr::Float(-1.0),
    };
    Expr::Binary(value.ty(), Operator::Multiply, arena.alloc([value, minus_one]))
}

fn number(token: Token) -> Result<Expr<'static>> {
    let parsed = if token.text.contains('.') {
        token.text.parse().ok().map(Expr::Float)
    } else {
        token.text.parse().ok().map(Expr::Int)
    };
    parsed.map_or_else(|| token.fail(format!("{token} is not a number that fits 64 bits")), Ok)
}

impl<'a> Parser<'a> {
    /// Reads a value, of the `wanted` type if there is one.
    pub(super) fn value(&mut self, wanted: Option<Type>) -> Result<Expr<'a>> {
        let start = self.peek();
        self.term(0)?.0.into_value(start, wanted)
    }

    pub(super) fn condition(&mut self) -> Result<&'a Condition<'a>> {
        let start = self.peek();
        Ok(self.arena.alloc(self.term(0)?.0.into_condition(start)?))
    }

    /// Reads operands and the operators between them that bind tighter than `outer`.
    fn term(&mut self, outer: u8) -> Result<(Term<'a>, Height)> {
        let (mut left, mut height) = self.nested(Self::operand)?;
        while let Some((precedence, infix)) = infix(self.peek().text)
            && precedence > outer
        {
            let operator = self.next();
            let (right, right_height) = self.nested(|parser| parser.term(precedence))?;
            height = height.max(right_height) + 1;
            self.check_depth(height)?;
            left = combine(self.arena, infix, operator, left, right)?;
        }
        Ok((left, height))
    }

    fn operand(&mut self) -> Result<(Term<'a>, Height)> {
        let first = self.next();
        let (value, height) = match first.text {
            "(" => {
                let inner = self.term(0)?;
                self.expect(")")?;
                return Ok(inner);
            }
            "!" => {
                let (inner, height) = self.nested(Self::operand)?;
                let negation = Condition::Not(self.arena.alloc(inner.into_condition(first)?));
                return Ok((Term::Condition(negation), height + 1));
            }
            "-" => {
                let (inner, height) = self.nested(Self::operand)?;
                (negate(self.arena, inner.into_value(first, None)?), height + 1)
            }
            "int" => self.conversion(Type::Float, Type::Int)?,
            "float" => self.conversion(Type::Int, Type::Float)?,
            _ if first.is_number() => (number(first)?, 0),
            _ if !first.is_name() => return first.fail(format!("expected a value, found {first}")),
            _ if self.peek().text == "(" => self.call(first)?,
            _ => self.variable(first).map(|(var, ty)| (Expr::Read(ty, var), 0))?,
        };
        Ok((Term::Value(value), height))
    }

    fn conversion(&mut self, from: Type, to: Type) -> Result<(Expr<'a>, Height)> {
        self.expect("(")?;
        let (start, (inner, height)) = (self.peek(), self.term(0)?);
        self.expect(")")?;
        Ok((Expr::Convert(to, self.arena.alloc(inner.into_value(start, Some(from))?)), height + 1))
    }

    /// Reads the arguments that follow a function's `name`.
    pub(super) fn call(&mut self, name: Token) -> Result<(Expr<'a>, Height)> {
        let given = self.list(|parser| Ok((parser.peek(), parser.term(0)?)))?;
        let Some(signature) = self.signatures.get(name.text) else {
            return name.fail(format!("there is no function {name}"));
        };
        let (wanted, count) = (signature.parameters.len(), given.len());
        if wanted != count {
            return name
                .fail(format!("wrong number of arguments: {name} takes {wanted}, not {count}"));
        }
        let (mut arguments, mut height) = (Vec::new(), 0);
        for ((start, (term, own_height)), &(_, ty)) in given.into_iter().zip(&signature.parameters)
        {
            arguments.push(term.into_value(start, Some(ty))?);
            height = height.max(own_height + 1);
        }
        let call =
            Call { callee: signature.callee, arguments: self.arena.alloc_slice_copy(&arguments) };
        Ok((Expr::Call(signature.result, self.arena.alloc(call)), height))
    }
}
