//! Makes up valid functions from a seed: small ones full of awkward cases, and huge ones of a given shape.
//!
//! Time and memory are linear in the size of the result. The programs are for analysing, not for running.

mod builder;
mod declarations;
mod graph;
mod random;
mod stack;
mod steady;
mod virtual_registers;

use std::sync::Arc;

use fastrand::Rng;
use mirecs_engine::debug::Metadata;
use mirecs_engine::ir::Function;
use mirecs_engine::target::Triple;

use builder::Builder;
use declarations::Declarations;

/// What the functions look like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pattern {
    /// Any control flow, frame, instruction and assignment, crowded into a few registers and slots.
    /// In every other pattern, each variable is available from its first assignment to the epilogue.
    #[default]
    Random,
    /// One giant block.
    Straight,
    /// A chain of diamonds.
    Diamonds,
    /// A loop around an indirect branch to every other block.
    Interpreter,
    /// One deep nest of loops that test at the top.
    WhileNest,
    /// One deep nest of loops that test at the bottom.
    DoNest,
    /// A chain of loops with two entries each, inside one more.
    Irreducible,
    /// A chain of blocks that goes down one nest of inlined calls and up again.
    Inlined,
    /// Every spill goes to a new slot.
    Slots,
    /// References into one long chain of substitutions. Always uses instruction references.
    Substitutions,
    /// One virtual register that can be sunk, with a `DBG_VALUE` for nearly every instruction. Always in SSA form.
    DebugUsers,
}

impl Pattern {
    /// Each one, under its name on the command line.
    pub const NAMED: &[(&str, Self)] = &[
        ("random", Self::Random),
        ("straight", Self::Straight),
        ("diamonds", Self::Diamonds),
        ("interpreter", Self::Interpreter),
        ("while-nest", Self::WhileNest),
        ("do-nest", Self::DoNest),
        ("irreducible", Self::Irreducible),
        ("inlined", Self::Inlined),
        ("slots", Self::Slots),
        ("substitutions", Self::Substitutions),
        ("debug-users", Self::DebugUsers),
    ];
}

/// How variables are assigned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// By `DBG_VALUE` and `DBG_VALUE_LIST`.
    Values,
    /// By `DBG_INSTR_REF` and `DBG_PHI`.
    #[default]
    References,
}

impl Form {
    /// Each one, under its name on the command line.
    pub const NAMED: &[(&str, Self)] =
        &[("dbg-value", Self::Values), ("instr-ref", Self::References)];
}

/// How far through a compiler the functions have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// In SSA form on virtual registers, with instructions to sink.
    Ssa,
    /// Allocated, with pseudos to expand.
    Pseudos,
    /// Allocated and expanded.
    #[default]
    Final,
}

impl Stage {
    /// Each one, under its name on the command line.
    pub const NAMED: &[(&str, Self)] =
        &[("ssa", Self::Ssa), ("pseudos", Self::Pseudos), ("final", Self::Final)];
}

/// What to generate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Equal options give equal functions.
    pub seed: u64,
    /// The target.
    pub triple: Triple,
    /// What the functions look like.
    pub pattern: Pattern,
    /// How variables are assigned.
    pub form: Form,
    /// How far through a compiler the functions have come.
    pub stage: Stage,
    /// How many functions there are.
    pub functions: usize,
    /// About how many blocks each has.
    pub blocks: usize,
    /// About how many instructions each has, debug ones included. Each block and variable needs a few.
    pub instructions: usize,
    /// How many variables each has.
    pub variables: usize,
}

impl Options {
    /// The size of a block in real code, debug instructions included.
    pub const INSTRUCTIONS_PER_BLOCK: usize = 10;

    /// One small random function.
    pub fn new(triple: Triple, seed: u64) -> Self {
        let (pattern, form, stage) = Default::default();
        let (functions, blocks, instructions, variables) = (1, 6, 60, 6);
        Self { seed, triple, pattern, form, stage, functions, blocks, instructions, variables }
    }
}

/// The options ask for more than the tables or the stack frame can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot generate more than {limit} {what}")]
pub struct TooLarge {
    what: &'static str,
    limit: usize,
}

/// The functions of one module, each made on demand.
pub struct Generator {
    options: Options,
    metadata: Arc<Metadata>,
    declarations: Vec<Declarations>,
}

impl Generator {
    /// Makes the module's metadata.
    ///
    /// # Errors
    /// If a size is beyond what the IR can hold.
    pub fn new(mut options: Options) -> Result<Self, TooLarge> {
        match options.pattern {
            Pattern::Substitutions => options.form = Form::References,
            Pattern::DebugUsers => (options.form, options.stage) = (Form::Values, Stage::Ssa),
            _ => {}
        }
        options.variables = options.variables.max(1);
        let Options { functions, blocks, instructions, variables, .. } = options;
        let nested = if options.pattern == Pattern::Inlined { blocks } else { 0 };
        let declared = functions.saturating_mul(variables.saturating_add(nested));
        let limits = [
            (instructions, 20_000_000, "instructions in a function"),
            (blocks, 2_000_000, "blocks in a function"),
            (variables, 500_000, "variables in a function"),
            (functions, 2_000_000, "functions"),
            (
                functions.saturating_mul(instructions.max(blocks)),
                100_000_000,
                "instructions in all",
            ),
            (declared, 50_000_000, "variables and scopes in all"),
        ];
        if let Some(&(_, limit, what)) = limits.iter().find(|(asked, limit, _)| asked > limit) {
            return Err(TooLarge { what, limit });
        }
        let (mut metadata, mut rng) = (Metadata::default(), Rng::with_seed(options.seed));
        let declare = |index| Declarations::new(&options, index, &mut metadata, &mut rng);
        let declarations = (0..functions).map(declare).collect();
        Ok(Self { options, metadata: Arc::new(metadata), declarations })
    }

    /// Function number `index`.
    ///
    /// # Panics
    /// If there are not that many.
    pub fn function(&self, index: usize) -> Function {
        let (options, declarations) = (&self.options, &self.declarations[index]);
        let mut builder = Builder::new(options, declarations, self.metadata.clone());
        let graph = graph::plan(options, &mut builder.rng);
        match (options.stage, options.pattern) {
            (Stage::Ssa, _) => virtual_registers::fill(&mut builder, &graph),
            (_, Pattern::Random) => random::fill(&mut builder, &graph),
            _ => steady::fill(&mut builder, &graph),
        }
        builder.function
    }

    /// Every function, in order.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Function> + '_ {
        (0..self.declarations.len()).map(|index| self.function(index))
    }
}
