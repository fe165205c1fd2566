//! `regalloc`: from virtual registers in SSA form to physical ones, with regalloc2. See docs/allocation.md.
//!
//! The function is posed as a problem without a look at what its debug instructions say, regalloc2
//! solves that, and the answer is applied. Nothing changes until there is an answer.

mod aarch64;
mod apply;
mod assign;
mod forward;
mod identities;
mod pose;
mod problem;
mod registers;
mod x86;

use std::cell::Cell;

use bevy_ecs::prelude::*;
use mirecs_engine::builder::LiveIns;
use mirecs_engine::ir::Function;
use regalloc2::checker::Checker;
use regalloc2::{Ctx, MachineEnv, Output, RegallocOptions};

use crate::cfg::Cfg;
use crate::expand::{Change, OfBlocks, OfInstructions};
use crate::{Diagnostic, Failure};
use problem::Problem;
use registers::{RegSet, Registers};

/// One of regalloc2's algorithms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Algorithm {
    /// The backtracking allocator, for fast code.
    #[default]
    Optimising,
    /// One backward pass, for fast compilation. Values cross from block to block in memory.
    SinglePass,
}

/// How to allocate. As a resource, it is what [`allocate_registers`] goes by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Resource)]
pub struct AllocateOptions {
    /// Which allocator runs.
    pub algorithm: Algorithm,
    /// Whether regalloc2's checker proves that each operand gets its value. It is slow.
    pub check: bool,
}

/// Scratch memory for allocation.
#[derive(Debug, Default)]
pub struct Allocator {
    problem: Problem,
    posing: pose::Scratch,
    forwarding: forward::Scratch,
    writing: apply::Scratch,
}

thread_local! {
    /// regalloc2's own scratch memory, which cannot move between threads as a system's must.
    static CONTEXT: Cell<Option<Box<Ctx>>> = const { Cell::new(None) };
}

/// Allocates one function. [`Allocator`] does so for many, reusing its memory.
pub fn allocate(function: &mut Function, options: AllocateOptions) -> Result<Change, Diagnostic> {
    Allocator::default().run(function, &Cfg::new(function), options)
}

impl Allocator {
    /// Gives a verified function physical registers and spill slots. One with no virtual registers is left alone.
    ///
    /// It then has no `tracksRegLiveness`, until [`track_liveness`] or [`LiveIns`] restores that.
    ///
    /// # Errors
    /// If the function is not in SSA form, or has a construct that is not supported. Its code is then as it was.
    pub fn run(
        &mut self,
        function: &mut Function,
        cfg: &Cfg,
        options: AllocateOptions,
    ) -> Result<Change, Diagnostic> {
        if function.virtual_registers.is_empty() || function.block_count() == 0 {
            return Ok(Change::Nothing);
        }
        pose::pose(function, cfg, options.algorithm, &mut self.posing, &mut self.problem)
            .map_err(|fault| *fault)?;
        // A context that has failed or panicked is not put back.
        let mut context = CONTEXT.take().unwrap_or_default();
        let registers = Registers::of(function.triple.arch);
        let output = solve(&self.problem, registers, options, &mut context, &mut self.forwarding)?;
        identities::redirect(function, &self.problem, &mut self.writing.arguments)
            .map_err(|error| Diagnostic::new("allocation-identity", error.to_string()))?;
        let change = apply::apply(function, &self.problem, output, &mut self.writing);
        CONTEXT.set(Some(context));

        function.live_ins.iter_mut().for_each(|live_in| live_in.copy = None);
        let properties = &mut function.properties;
        (properties.no_phis, properties.no_virtual_registers) = (true, true);
        (properties.is_ssa, properties.tracks_liveness) = (false, false);
        Ok(change)
    }
}

fn solve<'a>(
    problem: &Problem,
    registers: &Registers,
    options: AllocateOptions,
    context: &'a mut Ctx,
    forwarding: &mut forward::Scratch,
) -> Result<&'a Output, Diagnostic> {
    let is_volatile = problem.named.without(registers.volatile) == RegSet::default();
    let (algorithm, environment): (_, &MachineEnv) = match options.algorithm {
        Algorithm::Optimising => (regalloc2::Algorithm::Ion, &registers.full_environment),
        // It takes registers in turn, so even a small function would have to save them all.
        Algorithm::SinglePass if is_volatile => {
            (regalloc2::Algorithm::Fastalloc, &registers.volatile_environment)
        }
        Algorithm::SinglePass => (regalloc2::Algorithm::Fastalloc, &registers.full_environment),
    };
    let settings = RegallocOptions { algorithm, verbose_log: false, validate_ssa: false };
    regalloc2::run_with_ctx(problem, environment, &settings, context).map_err(|error| {
        Diagnostic::new("allocation-failed", format!("regalloc2 reports {error}"))
    })?;
    let output = &mut context.output;
    if options.algorithm == Algorithm::SinglePass {
        forward::forward(problem, output, forwarding);
    }
    if options.check {
        let mut checker = Checker::new(problem, environment);
        checker.prepare(output);
        checker.run().map_err(|errors| {
            Diagnostic::new("allocation-check", format!("regalloc2's checker reports {errors:?}"))
        })?;
    }
    Ok(output)
}

/// Allocates each function that has a [`Cfg`], and removes the analyses that go stale.
pub fn allocate_registers(
    mut commands: Commands,
    mut functions: Query<(Entity, &mut Function, &Cfg), Without<Failure>>,
    options: Option<Res<AllocateOptions>>,
    mut allocator: Local<Allocator>,
) {
    let options = options.map_or_else(AllocateOptions::default, |options| *options);
    for (entity, mut function, cfg) in &mut functions {
        match allocator.run(&mut function, cfg, options) {
            Ok(Change::Nothing) => continue,
            Ok(Change::Instructions) => commands.entity(entity).remove::<OfInstructions>(),
            Ok(Change::Blocks) => commands.entity(entity).remove::<(OfInstructions, OfBlocks)>(),
            Err(diagnostic) => commands.entity(entity).insert(Failure::from(diagnostic)),
        };
    }
}

/// Works out the live-in registers of each function that lacks `tracksRegLiveness`.
///
/// Verifiers and llc want them. Nothing between allocation and machine code does.
pub fn track_liveness(
    mut functions: Query<&mut Function, Without<Failure>>,
    mut live_ins: Local<LiveIns>,
) {
    for mut function in &mut functions {
        if !function.properties.tracks_liveness {
            live_ins.fill(&mut function);
            function.properties.tracks_liveness = true;
        }
    }
}
