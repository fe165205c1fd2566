//! Seeded random programs, as source text with one statement a line.
//!
//! Each is valid and ends soon: loops count to a small bound, and functions call only earlier ones
//! that are cheap enough. Most values are mixed into the result, so a wrong one shows.

use std::ops::Range;

use fastrand::Rng;

use super::ast::Type::{self, Float, Int};

/// What kind of program to make.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// How many random functions there are. `main` calls each, through helpers if there are many.
    pub functions: usize,
    /// About how many statements each has.
    pub statements: usize,
    /// The most parameters that one has. Past six or eight of a type, some go on the stack.
    pub most_parameters: usize,
    /// About how many variables may be in scope at once.
    pub most_variables: usize,
    /// Whether it uses `print`.
    pub prints: bool,
}

impl Shape {
    /// A small shape that depends on the seed. Some have more live values than there are registers.
    pub fn varied(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        Self {
            functions: rng.usize(1..5),
            statements: rng.usize(2..36),
            most_parameters: [2, 5, 24][rng.usize(..3)],
            most_variables: [6, 20, 70][rng.usize(..3)],
            prints: true,
        }
    }
}

/// The source of one program.
pub fn generate(seed: u64, shape: Shape) -> String {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        shape,
        text: String::new(),
        depth: 0,
        functions: Vec::new(),
        scope: Vec::new(),
        names: 0,
        result: Int,
        turns: 1,
        cost: 0,
    };
    (0..shape.functions).for_each(|_| generator.function());
    let mut uncalled = 0..shape.functions;
    while uncalled.len() > CALLS_PER_HELPER {
        for first in uncalled.clone().step_by(CALLS_PER_HELPER) {
            let name = format!("f{}", generator.functions.len());
            generator.caller(&name, first..uncalled.end.min(first + CALLS_PER_HELPER));
        }
        uncalled = uncalled.end..generator.functions.len();
    }
    generator.caller("main", uncalled);
    generator.text
}

const CALLS_PER_HELPER: usize = 8;
/// The most statements that one call in an expression may run, over all turns of its loops.
const CALL_BUDGET: usize = 300;
const MOST_NESTING: usize = 4;

/// Integers at the edges of instructions' immediates and of the language's rules.
const EDGES: [i64; 14] = [
    0,
    1,
    -1,
    2,
    63,
    64,
    4095,
    4096,
    0x7fff_ffff,
    0x8000_0000,
    -0x8000_0000,
    -0x8000_0001,
    i64::MAX,
    -i64::MAX,
];
const COMPARISONS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];

#[derive(Clone)]
struct Signature {
    parameters: Vec<Type>,
    result: Type,
    /// An upper bound on the statements that a call runs.
    cost: usize,
}

#[derive(Clone, Copy)]
struct Variable {
    number: usize,
    ty: Type,
    is_counter: bool,
}

struct Generator {
    rng: Rng,
    shape: Shape,
    text: String,
    depth: usize,
    functions: Vec<Signature>,
    // The rest is about the current function.
    scope: Vec<Variable>,
    names: usize,
    result: Type,
    /// How many times the current statement may run in one call.
    turns: usize,
    cost: usize,
}

fn keyword(ty: Type) -> &'static str {
    if ty == Int { "int" } else { "float" }
}

/// The statement that mixes a value into a function's `hash`.
fn mix(value: &str, ty: Type) -> String {
    match ty {
        Int => format!("hash = hash * 31 + {value};"),
        Float => format!("hash = hash * 31 + int({value} * 64.0);"),
    }
}

impl Generator {
    fn line(&mut self, text: &str) {
        self.depth -= usize::from(text.starts_with('}'));
        self.text += &format!("{:1$}{text}\n", "", 4 * self.depth);
        self.depth += usize::from(text.ends_with('{'));
        self.cost += self.turns;
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.rng.usize(..count) == 0
    }

    fn ty(&mut self) -> Type {
        self.pick(&[Int, Int, Float])
    }

    fn declare(&mut self, ty: Type, is_counter: bool) -> String {
        self.names += 1;
        self.scope.push(Variable { number: self.names, ty, is_counter });
        format!("v{}", self.names)
    }

    fn function(&mut self) {
        (self.result, self.names, self.cost) = (self.ty(), 0, 0);
        let types = self.pick(&[[Int, Int, Float], [Int, Int, Float], [Int, Float, Float]]);
        let count = self.rng.usize(..=self.shape.most_parameters);
        let parameters: Vec<_> = (0..count).map(|_| self.pick(&types)).collect();
        let declare = |&ty: &Type| format!("{}: {}", self.declare(ty, false), keyword(ty));
        let list = parameters.iter().map(declare).collect::<Vec<_>>().join(", ");
        self.line(&format!("fn f{}({list}) -> {} {{", self.functions.len(), keyword(self.result)));
        let start = self.rng.i32(..);
        self.line(&format!("let hash = {start};"));
        self.statements(self.shape.statements);
        self.close_scope(0);
        self.give_back();
        self.line("}");
        self.functions.push(Signature { parameters, result: self.result, cost: self.cost });
    }

    /// A function that only calls others.
    fn caller(&mut self, name: &str, callees: Range<usize>) {
        self.line(&format!("fn {name}() -> int {{"));
        self.line("let hash = 0;");
        for callee in callees {
            let Signature { parameters, result, .. } = self.functions[callee].clone();
            let arguments: Vec<_> = parameters.iter().map(|&ty| self.literal(ty)).collect();
            self.line(&mix(&format!("f{callee}({})", arguments.join(", ")), result));
        }
        self.line("return hash;");
        self.line("}");
        self.functions.push(Signature { parameters: Vec::new(), result: Int, cost: CALL_BUDGET });
    }

    fn give_back(&mut self) {
        self.line(if self.result == Int {
            "return hash;"
        } else {
            "return float(hash % 99991) / 8.0;"
        });
    }

    /// Mixes in most variables from `first` on. The others are dead well before their scope ends.
    fn close_scope(&mut self, first: usize) {
        for variable in self.scope.split_off(first) {
            if !self.one_in(3) {
                self.line(&mix(&format!("v{}", variable.number), variable.ty));
            }
        }
    }

    fn statements(&mut self, mut count: usize) {
        while count > 0 {
            let inner = self.rng.usize(..count.min(12));
            count -= 1;
            match self.rng.usize(..8) {
                0 if self.depth < MOST_NESTING => self.branch(inner),
                1 if self.depth < MOST_NESTING => self.repetition(inner),
                _ => {
                    self.simple_statement();
                    continue;
                }
            }
            count -= inner;
        }
    }

    fn simple_statement(&mut self) {
        let ty = self.ty();
        let value = self.value(ty, 2);
        let has_room = self.scope.len() < self.shape.most_variables + 3 * self.depth;
        let target = self.variable(ty).filter(|variable| !variable.is_counter);
        let text = match (self.rng.usize(..10), target) {
            (0, _) if self.shape.prints => format!("print({value});"),
            (..6, _) if has_room => format!("let {} = {value};", self.declare(ty, false)),
            (..9, Some(target)) => format!("v{} = {value};", target.number),
            _ => mix(&value, ty),
        };
        self.line(&text);
    }

    fn arm(&mut self, count: usize) {
        let first = self.scope.len();
        self.statements(count);
        self.close_scope(first);
    }

    fn branch(&mut self, count: usize) {
        let (condition, first_count) = (self.condition(2), self.rng.usize(..=count));
        let (has_else, leaving_arm) = (self.rng.bool(), self.rng.usize(..4));
        self.line(&format!("if {condition} {{"));
        self.arm(if has_else { first_count } else { count });
        if leaving_arm == 0 {
            self.leave();
        }
        if has_else {
            let is_chained = self.one_in(4);
            let test =
                if is_chained { format!("if {} ", self.condition(1)) } else { String::new() };
            self.line(&format!("}} else {test}{{"));
            self.arm(count - first_count);
            if leaving_arm == 1 {
                self.leave();
            }
        }
        self.line("}");
    }

    /// Ends an arm early, unless that would skip most of a long function.
    fn leave(&mut self) {
        if self.turns > 1 && !self.one_in(5) {
            let statement = self.pick(&["break;", "continue;"]);
            self.line(statement);
        } else if self.shape.statements < 100 {
            self.give_back();
        }
    }

    fn repetition(&mut self, count: usize) {
        let (bound, first) = (self.rng.usize(2..5), self.scope.len());
        let counter = self.declare(Int, true);
        self.line(&format!("let {counter} = 0;"));
        self.turns *= bound;
        let also =
            if self.one_in(5) { format!(" && ({})", self.condition(1)) } else { String::new() };
        self.line(&format!("while {counter} < {bound}{also} {{"));
        self.line(&format!("{counter} = {counter} + 1;"));
        self.arm(count);
        self.line("}");
        self.turns /= bound;
        self.close_scope(first);
    }

    fn condition(&mut self, depth: usize) -> String {
        match self.rng.usize(..8) {
            0 if depth > 0 => format!("!({})", self.condition(depth - 1)),
            1 | 2 if depth > 0 => {
                let (left, right) = (self.condition(depth - 1), self.condition(depth - 1));
                format!("({left} {} {right})", self.pick(&["&&", "||"]))
            }
            3 => format!("{} & 3 {} 1", self.value(Int, 0), self.pick(&COMPARISONS)),
            _ => {
                let (ty, test) = (self.ty(), self.pick(&COMPARISONS));
                format!("{} {test} {}", self.value(ty, 1), self.value(ty, 0))
            }
        }
    }

    fn variable(&mut self, ty: Type) -> Option<Variable> {
        let fitting: Vec<_> = self.scope.iter().filter(|it| it.ty == ty).copied().collect();
        self.rng.choice(fitting)
    }

    fn literal(&mut self, ty: Type) -> String {
        match (ty, self.rng.usize(..8)) {
            (Int, 0) => self.rng.i64(-i64::MAX..).to_string(),
            (Int, 1 | 2) => self.pick(&EDGES).to_string(),
            (Int, _) => self.rng.i64(-20..200).to_string(),
            (Float, 0) => format!("{:.1}", self.pick(&EDGES) as f64),
            (Float, _) => format!("{:.3}", self.rng.f64() * 20.0 - 10.0),
        }
    }

    fn value(&mut self, ty: Type, depth: usize) -> String {
        if depth == 0 || self.one_in(5) {
            return match (self.variable(ty), self.rng.usize(..8)) {
                (_, 0) if ty == Int => "hash".to_owned(),
                (Some(variable), 2..) => format!("v{}", variable.number),
                _ => self.literal(ty),
            };
        }
        match (ty, self.rng.usize(..16)) {
            (_, 0 | 1) => self.call(ty).unwrap_or_else(|| self.value(ty, depth)),
            (_, 2) => format!("-{}", self.value(ty, 0)),
            (Int, 3) => format!("int({})", self.value(Float, depth - 1)),
            (Float, 3) => format!("float({})", self.value(Int, depth - 1)),
            (Float, 4 | 5) => format!("float({} & 1023)", self.value(Int, depth - 1)),
            _ => {
                let operators: &[&str] = match ty {
                    Int => &[
                        "+", "+", "+", "-", "-", "*", "*", "^", "^", "/", "%", "&", "|", "<<", ">>",
                    ],
                    Float => &["+", "+", "-", "-", "*", "/"],
                };
                let (left, right) = (self.value(ty, depth - 1), self.value(ty, depth - 1));
                format!("({left} {} {right})", self.pick(operators))
            }
        }
    }

    fn call(&mut self, ty: Type) -> Option<String> {
        let callee = self.rng.choice(0..self.functions.len())?;
        let Signature { parameters, result, cost } = self.functions[callee].clone();
        if result != ty || cost * self.turns > CALL_BUDGET {
            return None;
        }
        self.cost += cost * self.turns;
        let arguments: Vec<_> = parameters.iter().map(|&ty| self.value(ty, 0)).collect();
        Some(format!("f{callee}({})", arguments.join(", ")))
    }
}
