//! Running our LiveDebugValues under the checker, and cutting a failure down to a small function.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mirecs_engine::ir::{Function, Inst, InstFlags, Rewrite};
use mirecs_engine::mir::inst_text;
use mirecs_engine::target::{Opcode, OpcodeFlags, Triple};
use mirecs_systems::check::{Report, Stretch, check};
use mirecs_systems::generate::{Form, Options, Pattern, Stage};
use mirecs_systems::live_debug_values::{DebugValueInserter, LocationFinder, Locations};

/// Each target with each form of input.
pub const VARIANTS: [(Triple, Form); 4] = [
    (Triple::X86_64_LINUX, Form::References),
    (Triple::AARCH64_LINUX, Form::Values),
    (Triple::X86_64_LINUX, Form::Values),
    (Triple::AARCH64_LINUX, Form::References),
];

/// Options for one random function, whose variant and size depend on the seed too.
pub fn random_options(seed: u64) -> Options {
    let (triple, form) = VARIANTS[seed as usize % VARIANTS.len()];
    let mut rng = fastrand::Rng::with_seed(!seed);
    let (blocks, variables) = (rng.usize(1..12), rng.usize(1..8));
    let instructions = 20 + blocks * rng.usize(4..12);
    Options { form, blocks, instructions, variables, ..Options::new(triple, seed) }
}

/// Our pass. It keeps its scratch memory between functions, as it does in a batch.
#[derive(Default)]
pub struct Pass {
    finder: LocationFinder,
    inserter: DebugValueInserter,
    locations: Locations,
}

impl Pass {
    /// `before` with its locations as `DBG_VALUE`s.
    ///
    /// # Panics
    /// If its registers have not been allocated.
    pub fn run(&mut self, before: &Function) -> Function {
        let mut after = before.clone();
        self.finder.find(&after, &mut self.locations).expect("it is allocated");
        self.inserter.insert(&mut after, &self.locations);
        after
    }

    /// The checker's report on our output for `before`; `None` if either panics.
    pub fn judge(&mut self, before: &Function) -> Option<Report> {
        let judge = || check(before, &self.run(before)).expect("the pass changes no code");
        let report = catch_unwind(AssertUnwindSafe(judge)).ok();
        if report.is_none() {
            *self = Self::default();
        }
        report
    }
}

/// A line for each stretch: its variable and its first instruction.
pub fn list<'a>(
    before: &Function,
    after: &Function,
    stretches: impl IntoIterator<Item = &'a Stretch>,
) -> String {
    stretches.into_iter().fold(String::new(), |mut text, stretch| {
        let (variable, line) =
            (stretch.variable_name(before, after), before.source_line(stretch.first));
        let inst = inst_text(before, stretch.first);
        writeln!(text, "{variable} in {} at line {line}: {inst}", before.name()).expect("a string");
        text
    })
}

/// `function` without one instruction.
pub fn without(function: &Function, inst: Inst) -> Function {
    let (mut smaller, mut rewrite) = (function.clone(), Rewrite::default());
    for block in function.blocks() {
        rewrite.begin(block);
        let kept = function.insts(block).filter(|&other| other != inst);
        kept.for_each(|other| rewrite.place(function.row(other)));
    }
    smaller.apply(&mut rewrite);
    smaller
}

/// Deletes instructions for as long as `still_fails`. Control flow and the stack stay as they are.
pub fn shrink(mut function: Function, mut still_fails: impl FnMut(&Function) -> bool) -> Function {
    let target = function.target();
    let is_needed = |function: &Function, inst| {
        let flags = target.flags(function.opcode(inst));
        let moves_stack = function.defs(inst).any(|def| def.reg == target.stack_pointer().into());
        flags.contains(OpcodeFlags::TERMINATOR)
            || function.opcode(inst) == Opcode::EH_LABEL
            || function.flags(inst) != InstFlags::empty()
            || moves_stack && !flags.contains(OpcodeFlags::CALL)
    };
    loop {
        let count = function.inst_count();
        for inst in function.all_insts().rev() {
            if !is_needed(&function, inst) {
                function =
                    Some(without(&function, inst)).filter(&mut still_fails).unwrap_or(function);
            }
        }
        if function.inst_count() == count {
            return function;
        }
    }
}

/// Options for a few small functions of each variant, pattern and stage.
pub fn every_shape() -> impl Iterator<Item = Options> {
    VARIANTS.into_iter().flat_map(|(triple, form)| {
        Pattern::NAMED.iter().flat_map(move |&(_, pattern)| {
            let functions = if pattern == Pattern::Random { 50 } else { 2 };
            let options = Options {
                pattern,
                form,
                functions,
                blocks: 10,
                instructions: 120,
                ..Options::new(triple, 0)
            };
            Stage::NAMED.iter().map(move |&(_, stage)| Options { stage, ..options })
        })
    })
}
