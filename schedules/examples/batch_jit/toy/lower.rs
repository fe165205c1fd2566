//! From the tree to SSA machine instructions. Only the choice of opcodes depends on the target.

use mirecs::builder::{BuildError, FunctionBuilder, Label, Local, Program, Scalar, Ty, Value};
use mirecs::engine::target::Arch;

use super::aarch64::AArch64;
use super::ast::{
    Block, Call, Comparison, Condition, Expr, Function, Module, Operator, Statement, Type, Var,
};
use super::x86::X86;

/// The host's `extern "C" fn(i64)` that `print` calls. No function of a program can have this name.
pub const PRINT_INT: &str = "toy.print_int";
/// The same for an `f64`.
pub const PRINT_FLOAT: &str = "toy.print_float";

/// The right operand of an instruction, which may be able to hold a constant.
#[derive(Clone, Copy)]
pub enum Right {
    Value(Value),
    Int(i64),
    Float(f64),
}

/// A target's instruction selector. No method begins a block.
pub trait Machine {
    fn int(&self, f: &mut FunctionBuilder, constant: i64) -> Value;
    fn float(&self, f: &mut FunctionBuilder, constant: f64) -> Value;
    fn convert(&self, f: &mut FunctionBuilder, to: Type, value: Value) -> Value;
    fn int_binary(&self, f: &mut FunctionBuilder, operator: Operator, a: Value, b: Right) -> Value;
    fn float_binary(
        &self,
        f: &mut FunctionBuilder,
        operator: Operator,
        a: Value,
        b: Right,
    ) -> Value;
    /// Sets the flags, and returns the condition code under which the comparison holds.
    fn int_compare(&self, f: &mut FunctionBuilder, test: Comparison, a: Value, b: Right) -> u8;
    fn float_compare(&self, f: &mut FunctionBuilder, test: Comparison, a: Value, b: Value) -> u8;
    fn branch(&self, f: &mut FunctionBuilder, code: u8, target: Label);
    fn jump(&self, f: &mut FunctionBuilder, target: Label);

    fn in_register(&self, f: &mut FunctionBuilder, operand: Right) -> Value {
        match operand {
            Right::Value(value) => value,
            Right::Int(constant) => self.int(f, constant),
            Right::Float(constant) => self.float(f, constant),
        }
    }
}

/// Adds the functions of `module`, which was read from `path`, to `program`.
///
/// # Errors
/// If a function is past one of the builder's limits.
pub fn lower(module: &Module, path: &str, program: &mut Program) -> Result<(), BuildError> {
    let machine: &dyn Machine = match program.triple().arch {
        Arch::X86_64 => &X86,
        Arch::AArch64 => &AArch64,
    };
    program.file(path);
    for function in &module.functions {
        let f = program.function(function.name);
        let variables = Vec::with_capacity(function.variables.len());
        Lowering { f, machine, module, function, variables, loops: Vec::new() }.function()?;
    }
    Ok(())
}

fn class(ty: Type) -> Ty {
    match ty {
        Type::Int => Ty::I64,
        Type::Float => Ty::F64,
    }
}

fn scalar(ty: Type) -> Scalar {
    match ty {
        Type::Int => Scalar::I64,
        Type::Float => Scalar::F64,
    }
}

/// A block where paths meet, with a PHI for each variable that may differ between them.
#[derive(Clone)]
struct Join {
    label: Label,
    phis: Vec<(Var, Value)>,
}

struct Loop {
    head: Join,
    exit: Join,
}

struct Lowering<'a> {
    f: FunctionBuilder<'a>,
    machine: &'a dyn Machine,
    module: &'a Module<'a>,
    function: &'a Function<'a>,
    /// For each [`Var`] declared so far: what the debugger knows it as, and its current value.
    variables: Vec<(Local, Value)>,
    loops: Vec<Loop>,
}

impl Lowering<'_> {
    fn function(mut self) -> Result<(), BuildError> {
        let (f, function) = (&mut self.f, self.function);
        f.line(function.line);
        f.result_type(scalar(function.result));
        for parameter in function.parameters() {
            let local = f.parameter(parameter.name, scalar(parameter.ty));
            let value = f.argument(class(parameter.ty));
            f.assign(local, value);
            self.variables.push((local, value));
        }
        self.statements(&function.body);
        self.f.finish().map(drop)
    }

    fn statements(&mut self, block: &Block) {
        for (line, statement) in block.statements {
            self.f.line(*line);
            self.statement(statement);
        }
    }

    fn scope(&mut self, block: &Block) {
        self.f.enter_scope();
        self.statements(block);
        self.f.leave();
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Let(var, value) => {
                let (value, variable) = (self.value(value), &self.function.variables[var.0]);
                let local = self.f.variable(variable.name, scalar(variable.ty));
                self.variables.push((local, value));
                self.assign(*var, value);
            }
            Statement::Assign(var, value) => {
                let value = self.value(value);
                self.assign(*var, value);
            }
            Statement::If { condition, then, otherwise, assigned } => {
                self.branches(condition, then, otherwise, assigned);
            }
            Statement::While { condition, body, assigned, has_break } => {
                self.repetition(condition, body, assigned, *has_break);
            }
            Statement::Break => self.jump(&self.innermost_loop().exit.clone()),
            Statement::Continue => self.jump(&self.innermost_loop().head.clone()),
            Statement::Return(value) => {
                let value = self.value(value);
                self.f.ret(&[value]);
            }
            Statement::Print(value) => {
                let name = if value.ty() == Type::Int { PRINT_INT } else { PRINT_FLOAT };
                let (value, callee) = (self.value(value), self.f.symbol(name));
                let [] = self.f.call(callee, &[value], []);
            }
            Statement::Discard(value) => _ = self.value(value),
        }
    }

    /// This is all that a debugger needs: mirecs follows the value from here to the final code.
    fn assign(&mut self, var: Var, value: Value) {
        let (local, current) = &mut self.variables[var.0];
        *current = value;
        self.f.assign(*local, value);
    }

    fn branches(
        &mut self,
        condition: &Condition,
        then: &Block,
        otherwise: &Block,
        assigned: &[Var],
    ) {
        let before: Vec<_> = assigned.iter().map(|&var| (var, self.variables[var.0].1)).collect();
        // If `then` never reaches its end, what follows simply continues the other arm.
        let end = then.falls_through.then(|| self.join(assigned));
        if let (Some(end), []) = (&end, otherwise.statements) {
            self.branch(condition, false, end);
            self.scope(then);
        } else {
            let other = self.join(&[]);
            self.branch(condition, false, &other);
            self.scope(then);
            if let Some(end) = &end {
                self.jump(end);
            }
            self.restore(&before);
            self.begin(&other);
            self.scope(otherwise);
        }
        if let Some(end) = &end {
            if otherwise.falls_through {
                self.pass_to(end);
            }
            self.begin(end);
        }
    }

    fn repetition(
        &mut self,
        condition: &Condition,
        body: &Block,
        assigned: &[Var],
        has_break: bool,
    ) {
        let (head, exit) = (self.join(assigned), self.join(if has_break { assigned } else { &[] }));
        self.pass_to(&head);
        self.begin(&head);
        self.branch(condition, false, &exit);
        self.loops.push(Loop { head, exit });
        self.scope(body);
        let Loop { head, exit } = self.loops.pop().expect("it was pushed above");
        if body.falls_through {
            self.jump(&head);
        }
        self.restore(&head.phis);
        self.begin(&exit);
    }

    fn innermost_loop(&self) -> &Loop {
        self.loops.last().expect("the parser allows this only in a loop")
    }

    fn join(&mut self, variables: &[Var]) -> Join {
        let label = self.f.label();
        let phi = |&var: &Var| (var, self.f.phi(label, class(self.function.variables[var.0].ty)));
        Join { label, phis: variables.iter().map(phi).collect() }
    }

    /// Gives the PHIs their inputs for the edge from the current block.
    fn pass_to(&mut self, join: &Join) {
        for &(var, phi) in &join.phis {
            self.f.pass(phi, self.variables[var.0].1);
        }
    }

    fn jump(&mut self, join: &Join) {
        self.pass_to(join);
        self.machine.jump(&mut self.f, join.label);
    }

    fn begin(&mut self, join: &Join) {
        self.f.begin(join.label);
        for &(var, phi) in &join.phis {
            self.assign(var, phi);
        }
    }

    /// Goes back to the values that variables had where another path left this one.
    fn restore(&mut self, values: &[(Var, Value)]) {
        for &(var, value) in values {
            self.variables[var.0].1 = value;
        }
    }

    /// Goes to `target` if `condition` equals `when`, and otherwise on to a new block.
    fn branch(&mut self, condition: &Condition, when: bool, target: &Join) {
        match condition {
            Condition::Not(inner) => self.branch(inner, !when, target),
            Condition::ShortCircuit(decisive, both) if *decisive == when => {
                both.iter().for_each(|condition| self.branch(condition, when, target));
            }
            Condition::ShortCircuit(decisive, both) => {
                let skip = self.join(&[]);
                self.branch(&both[0], *decisive, &skip);
                self.branch(&both[1], when, target);
                self.begin(&skip);
            }
            Condition::Compare(test, [left, right]) => {
                let (machine, a) = (self.machine, self.value(left));
                let code = if left.ty() == Type::Int {
                    let b = self.right(right);
                    machine.int_compare(&mut self.f, *test, a, b)
                } else {
                    let b = self.value(right);
                    machine.float_compare(&mut self.f, *test, a, b)
                };
                self.pass_to(target);
                // On both targets, the lowest bit of a condition code negates it.
                machine.branch(&mut self.f, code ^ u8::from(!when), target.label);
                let next = self.f.label();
                self.f.begin(next);
            }
        }
    }

    fn right(&mut self, expr: &Expr) -> Right {
        match *expr {
            Expr::Int(constant) => Right::Int(constant),
            Expr::Float(constant) => Right::Float(constant),
            _ => Right::Value(self.value(expr)),
        }
    }

    fn value(&mut self, expr: &Expr) -> Value {
        let machine = self.machine;
        match expr {
            Expr::Int(constant) => machine.int(&mut self.f, *constant),
            Expr::Float(constant) => machine.float(&mut self.f, *constant),
            Expr::Read(_, var) => self.variables[var.0].1,
            Expr::Binary(ty, operator, operands) => {
                let [a, b] = match operands {
                    [a @ (Expr::Int(_) | Expr::Float(_)), b] if operator.commutes() => [b, a],
                    [a, b] => [a, b],
                };
                let (a, b) = (self.value(a), self.right(b));
                match ty {
                    Type::Int => machine.int_binary(&mut self.f, *operator, a, b),
                    Type::Float => machine.float_binary(&mut self.f, *operator, a, b),
                }
            }
            Expr::Convert(to, value) => {
                let value = self.value(value);
                machine.convert(&mut self.f, *to, value)
            }
            Expr::Call(ty, Call { callee, arguments }) => {
                let arguments: Vec<_> = arguments.iter().map(|it| self.value(it)).collect();
                let callee = self.f.symbol(self.module.functions[callee.0].name);
                let [result] = self.f.call(callee, &arguments, [class(*ty)]);
                result
            }
        }
    }
}
