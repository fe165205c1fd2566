//! Turning pseudo-instructions into real ones, after register allocation. See docs/expansion.md.
//!
//! A pass scans the opcode column and calls the rule of each pseudo that it meets. A rule describes
//! the replacement through a `Site`, which takes care of all that the pseudo carries. Nothing changes
//! until every rule has succeeded, so a function that fails is left whole.

mod aarch64;
mod bundle;
mod copy;
mod inheritance;
mod live_ins;
mod plan;
mod rules;
mod site;
mod subtarget;
mod x86;

use bevy_ecs::prelude::*;
use mirecs_engine::ir::Function;
use mirecs_engine::target::{Arch, Opcode};

use crate::cfg::Cfg;
use crate::dominators::{Dominators, PostDominators};
use crate::encode::Code;
use crate::live_debug_values::Locations;
use crate::uses::UseLists;
use crate::window::Window;
use crate::{Diagnostic, Failure};
use plan::Plan;
use rules::Rules;
use site::Site;
pub use subtarget::{CodeModel, Subtarget, TargetOptions};

/// An expansion pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// `postrapseudos`: copies, and the pseudos that only register allocation needed.
    PostRa,
    /// `aarch64-expand-pseudo`.
    AArch64,
    /// `x86-expand-pseudo`.
    X86,
}

impl Pass {
    /// The pass that follows [`Self::PostRa`] on an architecture.
    pub fn of_target(arch: Arch) -> Self {
        match arch {
            Arch::AArch64 => Self::AArch64,
            Arch::X86_64 => Self::X86,
        }
    }

    /// LLVM's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::PostRa => "postrapseudos",
            Self::AArch64 => "aarch64-expand-pseudo",
            Self::X86 => "x86-expand-pseudo",
        }
    }

    /// Whether this pass expands or refuses `opcode` on `arch`, rather than leaving it to another.
    pub fn handles(self, arch: Arch, opcode: Opcode) -> bool {
        self.rules(arch).is_some_and(|rules| rules.get(opcode).is_some())
    }

    fn rules(self, arch: Arch) -> Option<&'static Rules> {
        match (self, arch) {
            (Self::PostRa, Arch::AArch64) => Some(&aarch64::POST_RA),
            (Self::PostRa, Arch::X86_64) => Some(&x86::POST_RA),
            (Self::AArch64, Arch::AArch64) => Some(&aarch64::LATE),
            (Self::X86, Arch::X86_64) => Some(&x86::LATE),
            (Self::AArch64, Arch::X86_64) | (Self::X86, Arch::AArch64) => None,
        }
    }
}

/// How much of a function a pass changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// It held nothing to expand.
    Nothing,
    /// Instructions changed, and the blocks and edges did not.
    Instructions,
    /// Blocks were split too.
    Blocks,
}

/// Runs expansion passes, reusing its scratch memory.
#[derive(Debug, Default)]
pub struct Expander {
    plan: Plan,
}

impl Expander {
    /// Runs one pass on `function`.
    ///
    /// # Errors
    /// If a pseudo is unsupported or malformed. The failure names the first of each opcode,
    /// and the function is left as it was.
    pub fn run(
        &mut self,
        pass: Pass,
        function: &mut Function,
        subtarget: &Subtarget,
    ) -> Result<Change, Failure> {
        let Some(rules) = pass.rules(function.triple.arch) else {
            let message = format!("{} does not run on {}", pass.name(), function.triple);
            return Err(Diagnostic::new("wrong-target", message).into());
        };
        self.plan.clear();
        let (mut failed, mut diagnostics) = (Vec::new(), Vec::new());
        for window in Window::all(function) {
            for inst in rules.find(window, function.opcodes()) {
                let opcode = function.opcode(inst);
                let Some(rule) = rules.get(opcode) else { continue };
                let mut site = Site::new(function, subtarget, &mut self.plan, inst);
                if let Err(fault) = rule.apply(&mut site).and_then(|()| site.finish())
                    && !failed.contains(&opcode)
                {
                    failed.push(opcode);
                    diagnostics.push(fault.at(function, inst));
                }
            }
        }
        if !diagnostics.is_empty() {
            crate::stage::require_allocation(function, pass.name())?;
            return Err(Failure(diagnostics));
        }
        Ok(self.plan.commit(function)?)
    }
}

/// The functions that an expansion system works on. One without a [`Subtarget`] gets the default.
pub type Expandable<'w, 's> =
    Query<'w, 's, (Entity, &'static mut Function, Option<&'static Subtarget>), Without<Failure>>;

/// `postrapseudos`, for every function.
pub fn expand_post_ra_pseudos(commands: Commands, functions: Expandable, scratch: Local<Expander>) {
    expand_all(commands, functions, scratch, Pass::PostRa);
}

/// `aarch64-expand-pseudo`, for every function. One for another target fails.
pub fn expand_aarch64_pseudos(commands: Commands, functions: Expandable, scratch: Local<Expander>) {
    expand_all(commands, functions, scratch, Pass::AArch64);
}

/// `x86-expand-pseudo`, for every function. One for another target fails.
pub fn expand_x86_pseudos(commands: Commands, functions: Expandable, scratch: Local<Expander>) {
    expand_all(commands, functions, scratch, Pass::X86);
}

/// The analyses that describe a function's instructions.
pub(crate) type OfInstructions = (UseLists, Locations, Code);
/// Those that describe its blocks and edges.
pub(crate) type OfBlocks = (Cfg, Dominators, PostDominators);

fn expand_all(
    mut commands: Commands,
    mut functions: Expandable,
    mut expander: Local<Expander>,
    pass: Pass,
) {
    let default = Subtarget::default();
    for (entity, mut function, subtarget) in &mut functions {
        match expander.run(pass, &mut function, subtarget.unwrap_or(&default)) {
            Ok(Change::Nothing) => continue,
            Ok(Change::Instructions) => commands.entity(entity).remove::<OfInstructions>(),
            Ok(Change::Blocks) => commands.entity(entity).remove::<(OfInstructions, OfBlocks)>(),
            Err(failure) => commands.entity(entity).insert(failure),
        };
    }
}
