//! What a program means, written as plainly as it can be.

use super::ast::{
    Block, Call, Callee, Comparison, Condition, Expr, Module, Operator, Statement, Type, Var,
};

/// A value. All NaNs are equal, since processors differ in which one they make.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Number {
    Int(i64),
    Float(f64),
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => {
                a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
            }
            _ => false,
        }
    }
}

/// Something that happens while a program runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// A function starts. Its parameters are assigned next.
    Enter(Callee),
    /// A variable of the innermost function gets a value.
    Assign(Var, Number),
    /// A value is printed.
    Print(Number),
    /// The innermost function returns.
    Leave,
}

/// Runs `main`, tells `observer` of each event, and returns the result.
pub fn interpret(module: &Module, observer: &mut dyn FnMut(Event)) -> Number {
    let main = module.functions.iter().position(|function| function.name == "main");
    let main = Callee(main.expect("the parser asks for one"));
    Interpreter { module, observer, variables: Vec::new() }.call(main, &[])
}

/// What `main` prints, and then its result.
pub fn expected_output(module: &Module) -> Vec<Number> {
    let mut output = Vec::new();
    let result = interpret(module, &mut |event| {
        if let Event::Print(number) = event {
            output.push(number);
        }
    });
    output.push(result);
    output
}

/// Why a block was left early.
enum Exit {
    Break,
    Continue,
    Return(Number),
}

struct Interpreter<'a> {
    module: &'a Module<'a>,
    observer: &'a mut dyn FnMut(Event),
    variables: Vec<Number>,
}

impl Interpreter<'_> {
    fn call(&mut self, callee: Callee, arguments: &[Number]) -> Number {
        let function = &self.module.functions[callee.0];
        let own = vec![Number::Int(0); function.variables.len()];
        let callers = std::mem::replace(&mut self.variables, own);
        (self.observer)(Event::Enter(callee));
        for (index, &argument) in arguments.iter().enumerate() {
            self.assign(Var(index), argument);
        }
        let Err(Exit::Return(result)) = self.block(&function.body) else {
            unreachable!("the parser asks for a return on every path");
        };
        (self.observer)(Event::Leave);
        self.variables = callers;
        result
    }

    fn assign(&mut self, var: Var, value: Number) {
        self.variables[var.0] = value;
        (self.observer)(Event::Assign(var, value));
    }

    fn block(&mut self, block: &Block) -> Result<(), Exit> {
        block.statements.iter().try_for_each(|(_, statement)| self.statement(statement))
    }

    fn statement(&mut self, statement: &Statement) -> Result<(), Exit> {
        match statement {
            Statement::Let(var, value) | Statement::Assign(var, value) => {
                let value = self.value(value);
                self.assign(*var, value);
            }
            Statement::If { condition, then, otherwise, .. } => {
                let arm = if self.holds(condition) { then } else { otherwise };
                self.block(arm)?;
            }
            Statement::While { condition, body, .. } => {
                while self.holds(condition) {
                    match self.block(body) {
                        Ok(()) | Err(Exit::Continue) => {}
                        Err(Exit::Break) => break,
                        exit @ Err(Exit::Return(_)) => return exit,
                    }
                }
            }
            Statement::Break => return Err(Exit::Break),
            Statement::Continue => return Err(Exit::Continue),
            Statement::Return(value) => return Err(Exit::Return(self.value(value))),
            Statement::Print(value) => {
                let value = self.value(value);
                (self.observer)(Event::Print(value));
            }
            Statement::Discard(value) => _ = self.value(value),
        }
        Ok(())
    }

    fn holds(&mut self, condition: &Condition) -> bool {
        match condition {
            Condition::Not(inner) => !self.holds(inner),
            Condition::ShortCircuit(false, both) => self.holds(&both[0]) && self.holds(&both[1]),
            Condition::ShortCircuit(true, both) => self.holds(&both[0]) || self.holds(&both[1]),
            Condition::Compare(test, [left, right]) => {
                match (self.value(left), self.value(right)) {
                    (Number::Int(a), Number::Int(b)) => compare(*test, a, b),
                    (Number::Float(a), Number::Float(b)) => compare(*test, a, b),
                    mixed => unreachable!("the parser refuses {mixed:?}"),
                }
            }
        }
    }

    fn value(&mut self, expr: &Expr) -> Number {
        match expr {
            Expr::Int(value) => Number::Int(*value),
            Expr::Float(value) => Number::Float(*value),
            Expr::Read(_, var) => self.variables[var.0],
            Expr::Binary(_, operator, operands) => {
                match (self.value(&operands[0]), self.value(&operands[1])) {
                    (Number::Int(a), Number::Int(b)) => Number::Int(on_ints(*operator, a, b)),
                    (Number::Float(a), Number::Float(b)) => {
                        Number::Float(on_floats(*operator, a, b))
                    }
                    mixed => unreachable!("the parser refuses {mixed:?}"),
                }
            }
            Expr::Convert(to, value) => match (to, self.value(value)) {
                (Type::Float, Number::Int(value)) => Number::Float(value as f64),
                (Type::Int, Number::Float(value)) => Number::Int(value as i64),
                same => unreachable!("the parser refuses {same:?}"),
            },
            Expr::Call(_, Call { callee, arguments }) => {
                let arguments: Vec<_> = arguments.iter().map(|it| self.value(it)).collect();
                self.call(*callee, &arguments)
            }
        }
    }
}

fn compare<T: PartialOrd>(test: Comparison, a: T, b: T) -> bool {
    match test {
        Comparison::Equal => a == b,
        Comparison::NotEqual => a != b,
        Comparison::Less => a < b,
        Comparison::LessOrEqual => a <= b,
        Comparison::Greater => a > b,
        Comparison::GreaterOrEqual => a >= b,
    }
}

fn on_ints(operator: Operator, a: i64, b: i64) -> i64 {
    match operator {
        Operator::Add => a.wrapping_add(b),
        Operator::Subtract => a.wrapping_sub(b),
        Operator::Multiply => a.wrapping_mul(b),
        Operator::Divide if b == 0 => 0,
        Operator::Divide => a.wrapping_div(b),
        Operator::Remainder if b == 0 => a,
        Operator::Remainder => a.wrapping_rem(b),
        Operator::And => a & b,
        Operator::Or => a | b,
        Operator::Xor => a ^ b,
        Operator::ShiftLeft => a << (b & 63),
        Operator::ShiftRight => a >> (b & 63),
    }
}

fn on_floats(operator: Operator, a: f64, b: f64) -> f64 {
    match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        _ => unreachable!("the parser allows {operator:?} only on ints"),
    }
}
