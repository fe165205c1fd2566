//! Parsing, which also resolves names and checks types. This file has functions and statements.

mod expressions;

use std::collections::HashMap;

use bumpalo::Bump;

use super::ast::{Block, Callee, Function, Module, Statement, Type, Var, Variable};
use super::lexer::{Error, Token, tokens};

type Result<T> = std::result::Result<T, Error>;

/// How deep blocks and expressions may nest. It bounds the stack that any walk of the tree needs.
const MAX_DEPTH: usize = 100;

/// Reads a source file into `arena`.
///
/// # Errors
/// At the first mistake in it.
pub fn parse<'a>(source: &'a str, arena: &'a Bump) -> Result<Module<'a>> {
    let (tokens, signatures, body) = (tokens(source)?, HashMap::new(), Body::default());
    let mut parser = Parser { arena, tokens, position: 0, depth: 0, signatures, body };
    parser.declare_functions()?;
    let mut functions = Vec::new();
    while !parser.peek().text.is_empty() {
        functions.push(parser.function()?);
    }
    match parser.signatures.get("main") {
        Some(main) if main.parameters.is_empty() && main.result == Type::Int => {
            Ok(Module { functions })
        }
        Some(main) => main.name.fail("`main` must be `fn main() -> int`"),
        None => parser.peek().fail("there is no `fn main() -> int`"),
    }
}

struct Signature<'a> {
    callee: Callee,
    name: Token<'a>,
    parameters: Vec<(Token<'a>, Type)>,
    result: Type,
}

struct Parser<'a> {
    arena: &'a Bump,
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: usize,
    signatures: HashMap<&'a str, Signature<'a>>,
    body: Body<'a>,
}

/// What is known of the current function.
#[derive(Default)]
struct Body<'a> {
    result: Option<Type>,
    variables: Vec<Variable<'a>>,
    in_scope: HashMap<&'a str, Var>,
    /// The variables that have been assigned, latest last.
    assigned: Vec<Var>,
    /// Whether each open loop has a `break`.
    loops: Vec<bool>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.position.min(self.tokens.len() - 1)]
    }

    fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += 1;
        token
    }

    fn accept(&mut self, text: &str) -> bool {
        let is_there = self.peek().text == text;
        self.position += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, text: &str) -> Result<Token<'a>> {
        match self.next() {
            token if token.text == text => Ok(token),
            token => token.fail(format!("expected `{text}`, found {token}")),
        }
    }

    fn name(&mut self) -> Result<Token<'a>> {
        match self.next() {
            token if token.is_name() => Ok(token),
            token => token.fail(format!("expected a name, found {token}")),
        }
    }

    fn ty(&mut self) -> Result<Type> {
        let token = self.next();
        match token.text {
            "int" => Ok(Type::Int),
            "float" => Ok(Type::Float),
            _ => token.fail(format!("expected `int` or `float`, found {token}")),
        }
    }

    /// Reads `(item, item)`.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let mut items = Vec::new();
        while self.peek().text != ")" {
            items.push(item(self)?);
            if !self.accept(",") {
                break;
            }
        }
        self.expect(")")?;
        Ok(items)
    }

    fn check_depth(&self, further: usize) -> Result<()> {
        if self.depth + further > MAX_DEPTH {
            return self
                .peek()
                .fail(format!("blocks and operators nest more than {MAX_DEPTH} deep"));
        }
        Ok(())
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check_depth(1)?;
        self.depth += 1;
        let parsed = inner(self)?;
        self.depth -= 1;
        Ok(parsed)
    }

    /// Reads every signature first, so that a function can call a later one.
    fn declare_functions(&mut self) -> Result<()> {
        while !self.peek().text.is_empty() {
            if self.peek().text != "fn" {
                self.position += 1;
            } else {
                let signature = self.signature()?;
                let name = signature.name;
                if self.signatures.insert(name.text, signature).is_some() {
                    return name.fail(format!("there is already a function {name}"));
                }
            }
        }
        self.position = 0;
        Ok(())
    }

    fn signature(&mut self) -> Result<Signature<'a>> {
        self.expect("fn")?;
        let name = self.name()?;
        let parameters = self.list(|parser| {
            let name = parser.name()?;
            parser.expect(":")?;
            Ok((name, parser.ty()?))
        })?;
        self.expect("->")?;
        let callee = Callee(self.signatures.len());
        Ok(Signature { callee, name, parameters, result: self.ty()? })
    }

    fn function(&mut self) -> Result<Function<'a>> {
        let Signature { name, parameters, result, .. } = self.signature()?;
        self.body = Body { result: Some(result), ..Body::default() };
        for &(name, ty) in &parameters {
            self.declare(name, ty)?;
        }
        let body = self.block()?;
        if body.falls_through {
            return name.fail(format!("{name} can end without a `return`"));
        }
        Ok(Function {
            name: self.arena.alloc_str(name.text),
            line: name.line,
            variables: self.arena.alloc_slice_copy(&self.body.variables),
            parameter_count: parameters.len(),
            result,
            body,
        })
    }

    fn declare(&mut self, name: Token<'a>, ty: Type) -> Result<Var> {
        let var = Var(self.body.variables.len());
        if self.body.in_scope.insert(name.text, var).is_some() {
            return name.fail(format!("there is already a variable {name}"));
        }
        self.body.variables.push(Variable { name: self.arena.alloc_str(name.text), ty });
        Ok(var)
    }

    fn variable(&self, name: Token) -> Result<(Var, Type)> {
        match self.body.in_scope.get(name.text) {
            Some(&var) => Ok((var, self.body.variables[var.0].ty)),
            None => name.fail(format!("there is no variable {name}")),
        }
    }

    fn block(&mut self) -> Result<Block<'a>> {
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.accept("}") {
            if self.peek().text.is_empty() {
                self.expect("}")?;
            } else if !falls_through(&statements) {
                return self.peek().fail("this statement can never run");
            }
            statements.push(self.statement()?);
        }
        for (_, statement) in &statements {
            if let Statement::Let(var, _) = statement {
                self.body.in_scope.remove(self.body.variables[var.0].name);
            }
        }
        Ok(block_of(self.arena.alloc_slice_copy(&statements)))
    }

    fn statement(&mut self) -> Result<(u32, Statement<'a>)> {
        let line = self.peek().line;
        let statement = match self.peek().text {
            "if" => self.nested(Self::branch)?,
            "while" => self.nested(Self::repetition)?,
            _ => {
                let statement = self.simple_statement()?;
                self.expect(";")?;
                statement
            }
        };
        Ok((line, statement))
    }

    fn simple_statement(&mut self) -> Result<Statement<'a>> {
        let (first, second) = (self.next(), self.peek());
        Ok(match (first.text, self.body.loops.last_mut()) {
            ("break" | "continue", None) => {
                return first.fail(format!("{first} is outside a loop"));
            }
            ("break", Some(has_break)) => {
                *has_break = true;
                Statement::Break
            }
            ("continue", _) => Statement::Continue,
            ("return", _) => Statement::Return(self.value(self.body.result)?),
            ("print", _) => {
                self.expect("(")?;
                let value = self.value(None)?;
                self.expect(")")?;
                Statement::Print(value)
            }
            ("let", _) => {
                let name = self.name()?;
                self.expect("=")?;
                let value = self.value(None)?;
                Statement::Let(self.declare(name, value.ty())?, value)
            }
            _ if !first.is_name() => {
                return first.fail(format!("expected a statement, found {first}"));
            }
            _ if second.text == "(" => Statement::Discard(self.call(first)?.0),
            _ => {
                self.expect("=")?;
                let (var, ty) = self.variable(first)?;
                self.body.assigned.push(var);
                Statement::Assign(var, self.value(Some(ty))?)
            }
        })
    }

    fn branch(&mut self) -> Result<Statement<'a>> {
        self.expect("if")?;
        let (condition, start) = (self.condition()?, self.mark());
        let (arena, then) = (self.arena, self.block()?);
        let otherwise = match (self.accept("else"), self.peek().text) {
            (false, _) => block_of(&[]),
            (true, "if") => block_of(arena.alloc([self.statement()?])),
            (true, _) => self.block()?,
        };
        let (then, otherwise) = (arena.alloc(then), arena.alloc(otherwise));
        Ok(Statement::If { condition, then, otherwise, assigned: self.assigned_since(start) })
    }

    fn repetition(&mut self) -> Result<Statement<'a>> {
        self.expect("while")?;
        let (condition, start) = (self.condition()?, self.mark());
        self.body.loops.push(false);
        let (body, has_break) =
            (self.arena.alloc(self.block()?), self.body.loops.pop() == Some(true));
        Ok(Statement::While { condition, body, assigned: self.assigned_since(start), has_break })
    }

    /// How many assignments there have been, and the next variable.
    fn mark(&self) -> (usize, Var) {
        (self.body.assigned.len(), Var(self.body.variables.len()))
    }

    /// The variables from before a [`Self::mark`] that have been assigned after it.
    fn assigned_since(&self, (count, first_inner): (usize, Var)) -> &'a [Var] {
        let mut assigned = self.body.assigned[count..].to_vec();
        assigned.retain(|&var| var < first_inner);
        assigned.sort();
        assigned.dedup();
        self.arena.alloc_slice_copy(&assigned)
    }
}

fn falls_through(statements: &[(u32, Statement)]) -> bool {
    statements.last().is_none_or(|(_, last)| last.falls_through())
}

fn block_of<'a>(statements: &'a [(u32, Statement<'a>)]) -> Block<'a> {
    Block { statements, falls_through: falls_through(statements) }
}
