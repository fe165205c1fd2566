//! Random programs that strain register allocation and frame layout, with an interpreter for them.
//!
//! They have values of every [`Ty`], any control flow, jump tables, calls with arguments on the stack,
//! and stack objects that are large or over-aligned. They compute nothing of interest, but every bit counts.

mod judge;
mod lower;
mod select;

use fastrand::Rng;
pub use judge::{compile, misplaced_variables};
use mirecs_engine::builder::Ty::{self, F32, F64, I32, I64, V128};

/// The parameters of a program's entry, and of the function `host` that it calls. Both return an `I64`.
///
/// On either target, each type comes both in a register and on the stack.
pub const SIGNATURE: [Ty; 23] = [
    I32, F64, V128, F32, I64, I64, I64, I64, I64, I64, I64, F64, F64, F64, F64, F64, I32, V128,
    F32, I64, F64, F32, V128,
];

/// What the entry is to be called with: the bits of argument `index`.
pub fn argument(index: usize) -> u128 {
    let word = (index as u64 + 1).wrapping_mul(0x1234_5678_9abc_def1) & 0x3fff_ffff_3fff_ffff;
    fit(SIGNATURE[index], word, word >> 1)
}

/// What `host` must return for the bits of its arguments.
pub fn host(arguments: &[u128]) -> u64 {
    arguments.iter().fold(0, |sum: u64, &bits| sum.wrapping_mul(3).wrapping_add(word(bits)))
}

/// Any value as one word.
fn word(bits: u128) -> u64 {
    (bits as u64).wrapping_sub((bits >> 64) as u64)
}

/// A value of type `ty` from two words.
fn fit(ty: Ty, low: u64, high: u64) -> u128 {
    match ty {
        I32 | F32 => (low as u32).into(),
        I64 | F64 => low.into(),
        V128 => u128::from(high) << 64 | u128::from(low),
    }
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Subtract,
    /// x86-64 needs the count in `$rcx`.
    Rotate,
    /// x86-64 needs `$rax` and `$rdx`. The halves of the product are added.
    Multiply,
}

/// Its numbers are variables, unless they are named.
#[derive(Clone, Debug)]
enum Statement {
    Compute(usize, Operator, usize, usize),
    /// Exchanges two variables of one type, which takes no instruction until a PHI.
    Swap(usize, usize),
    Store {
        object: usize,
        from: usize,
    },
    Load {
        object: usize,
        to: usize,
    },
    /// Calls an earlier routine, or `host`.
    Call {
        routine: Option<usize>,
        is_indirect: bool,
        arguments: Vec<usize>,
        to: usize,
    },
    /// Reads a variable at an instruction that a test can find again.
    Witness(usize),
}

#[derive(Clone, Debug)]
struct Block {
    statements: Vec<Statement>,
    /// The low bits of this variable choose among the targets.
    selector: usize,
    /// One, two or four blocks. One past the last block returns.
    targets: Vec<usize>,
}

/// A stack object, of which only one word is used.
#[derive(Clone, Copy, Debug)]
struct Object {
    bytes: u32,
    alignment: u32,
    offset: u32,
}

#[derive(Clone, Debug)]
struct Routine {
    /// The first are its parameters.
    variables: Vec<Ty>,
    parameter_count: usize,
    result: Ty,
    objects: Vec<Object>,
    blocks: Vec<Block>,
    /// The variables that make the result. The PHIs of others may go unread.
    summed: Vec<usize>,
}

/// How many blocks a routine may enter before it returns.
const FUEL: u64 = 12;

/// A random program. Its last routine is the entry.
#[derive(Clone, Debug)]
pub struct Sample {
    seed: u64,
    routines: Vec<Routine>,
}

impl Sample {
    /// The program for a seed.
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        // Without vectors, spills are narrower, and AArch64 has registers that survive calls.
        let types = [I64, I64, I32, F64, F32, V128];
        let mut routines = Vec::new();
        for is_entry in [false, false, true] {
            let types = &types[..rng.usize(5..=6)];
            let routine = Routine::new(rng, types, is_entry, &routines);
            routines.push(routine);
        }
        Self { seed, routines }
    }

    /// The symbol of its entry.
    pub fn entry(&self) -> String {
        self.name(self.routines.len() - 1)
    }

    fn name(&self, routine: usize) -> String {
        format!("sample{}_{routine}", self.seed)
    }

    /// What its entry returns for the [`argument`]s.
    pub fn result(&self) -> u64 {
        self.run(self.routines.len() - 1, (0..SIGNATURE.len()).map(argument).collect()) as u64
    }

    fn run(&self, routine: usize, mut values: Vec<u128>) -> u128 {
        let Routine { variables, objects, blocks, summed, result, .. } = &self.routines[routine];
        let first = |index| fit(variables[index], initial(index), initial(index + 1));
        values.extend((values.len()..variables.len()).map(first));
        let (mut memory, mut next) = (vec![0; objects.len()], 0);
        for _ in 0..FUEL {
            let Some(block) = blocks.get(next) else { break };
            for statement in &block.statements {
                let (to, low, high) = match *statement {
                    Statement::Compute(to, operator, a, b) => {
                        (to, operator.apply(word(values[a]), word(values[b])), word(values[a]))
                    }
                    Statement::Load { object, to } => (to, memory[object], memory[object]),
                    Statement::Call { routine, ref arguments, to, .. } => {
                        let bits: Vec<_> = arguments.iter().map(|&from| values[from]).collect();
                        let got =
                            routine.map_or(host(&bits), |callee| word(self.run(callee, bits)));
                        (to, got, got)
                    }
                    Statement::Swap(a, b) => {
                        values.swap(a, b);
                        continue;
                    }
                    Statement::Store { object, from } => {
                        memory[object] = word(values[from]);
                        continue;
                    }
                    Statement::Witness(_) => continue,
                };
                values[to] = fit(variables[to], low, high);
            }
            next = block.targets[word(values[block.selector]) as usize % block.targets.len()];
        }
        let sum = summed.iter().fold(1, |sum, &at| word(values[at]).wrapping_sub(sum));
        fit(*result, sum, 1)
    }
}

/// What a variable other than a parameter is first made from.
fn initial(variable: usize) -> u64 {
    (variable as u64 + 3).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Operator {
    fn apply(self, a: u64, b: u64) -> u64 {
        let product = u128::from(a) * u128::from(b);
        match self {
            Self::Subtract => a.wrapping_sub(b),
            Self::Rotate => a.rotate_right(b as u32 % 64),
            Self::Multiply => (product as u64).wrapping_add((product >> 64) as u64),
        }
    }
}

impl Routine {
    fn new(rng: &mut Rng, types: &[Ty], is_entry: bool, callees: &[Routine]) -> Self {
        let any_type = |rng: &mut Rng| types[rng.usize(..types.len())];
        let mut variables: Vec<_> = match is_entry {
            true => SIGNATURE.into(),
            false => (0..*rng.choice(&[0, 2, 24]).unwrap()).map(|_| any_type(rng)).collect(),
        };
        let parameter_count = variables.len();
        variables.extend(types);
        variables.extend((0..*rng.choice(&[0, 0, 5, 30]).unwrap()).map(|_| any_type(rng)));
        let object = |rng: &mut Rng| {
            let bytes = *rng.choice(&[8, 8, 24, 200, 1600, 4096, 40_000]).unwrap();
            let alignment = *rng.choice(&[1, 8, 8, 8, 16, 16, 64, 4096]).unwrap();
            Object { bytes, alignment, offset: 8 * rng.u32(..(bytes / 8).min(4096)) }
        };
        let mut routine = Self {
            summed: (0..variables.len()).filter(|_| rng.u8(..4) != 0).collect(),
            variables,
            parameter_count,
            result: if is_entry { I64 } else { any_type(rng) },
            objects: (0..rng.usize(..3)).map(|_| object(rng)).collect(),
            blocks: Vec::new(),
        };
        let count = rng.usize(1..7);
        for _ in 0..count {
            let statements = (0..rng.usize(..6)).filter_map(|_| routine.statement(rng, callees));
            let (statements, ways) = (statements.collect(), *rng.choice(&[1, 2, 2, 4]).unwrap());
            let targets = (0..ways).map(|_| rng.usize(..=count)).collect();
            let selector = rng.usize(..routine.variables.len());
            routine.blocks.push(Block { statements, selector, targets });
        }
        routine
    }

    fn statement(&self, rng: &mut Rng, callees: &[Routine]) -> Option<Statement> {
        let [to, a, b] = [(); 3].map(|()| rng.usize(..self.variables.len()));
        let of_type = |rng: &mut Rng, ty| {
            let all = (0..self.variables.len()).filter(|&at| self.variables[at] == ty);
            rng.choice(all.collect::<Vec<_>>())
        };
        let operators = [Operator::Subtract, Operator::Rotate, Operator::Multiply];
        Some(match rng.u8(..10) {
            0..3 => Statement::Compute(to, rng.choice(operators)?, a, b),
            3 | 4 => Statement::Swap(a, of_type(rng, self.variables[a])?),
            5 => Statement::Store { object: rng.choice(0..self.objects.len())?, from: a },
            6 => Statement::Load { object: rng.choice(0..self.objects.len())?, to },
            7 => {
                let routine = rng.usize(..=callees.len()).checked_sub(1);
                let callee = routine.map(|index| &callees[index]);
                let types = callee.map_or(&SIGNATURE[..], |it| &it.variables[..it.parameter_count]);
                let arguments = types.iter().map(|&ty| of_type(rng, ty)).collect::<Option<_>>()?;
                let is_indirect = routine.is_some() && rng.bool();
                Statement::Call { routine, is_indirect, arguments, to }
            }
            _ => Statement::Witness(a),
        })
    }

    /// The variables that some statement changes. The others need no PHIs.
    fn changed(&self) -> Vec<usize> {
        let changes = |variable, statement: &Statement| match *statement {
            Statement::Compute(to, ..)
            | Statement::Load { to, .. }
            | Statement::Call { to, .. } => to == variable,
            Statement::Swap(a, b) => a == variable || b == variable,
            Statement::Store { .. } | Statement::Witness(_) => false,
        };
        let statements = || self.blocks.iter().flat_map(|block| &block.statements);
        (0..self.variables.len()).filter(|&at| statements().any(|it| changes(at, it))).collect()
    }
}
