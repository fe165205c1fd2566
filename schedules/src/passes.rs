//! The table of passes. A new pass is one entry here.

use std::fmt;
use std::str::FromStr;

use bevy_ecs::schedule::SystemSet;
use mirecs_engine::target::Arch;
use mirecs_systems::allocate::{allocate_registers, track_liveness};
use mirecs_systems::cfg::analyse_control_flow;
use mirecs_systems::dominators::analyse_dominators;
use mirecs_systems::expand::{expand_aarch64_pseudos, expand_post_ra_pseudos, expand_x86_pseudos};
use mirecs_systems::frame::lay_out_frames;
use mirecs_systems::live_debug_values::{find_locations, insert_debug_values};
use mirecs_systems::sink::sink_instructions;
use mirecs_systems::uses::analyse_uses;
use mirecs_systems::verify::verify_functions;

use crate::pipeline::{Emit, Plan};

macro_rules! passes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal => $plan:expr;)+) => {
        /// A pass. It is also the set of its systems, analyses included, for ordering a host's own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SystemSet)]
        pub enum Pass {
            $($(#[$doc])* $variant,)+
        }

        impl Pass {
            /// Every pass.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name, which is LLVM's.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// What adds its systems to a schedule, in order.
            pub(crate) fn planner(self) -> fn(&mut Plan) {
                match self {
                    $(Self::$variant => $plan,)+
                }
            }
        }
    };
}

passes! {
    /// Checks structure and debug identities.
    Verify = "machineverifier" => |plan| plan.system(verify_functions);
    /// Moves instructions down to the blocks that need them.
    Sink = "machine-sink" => |plan| {
        plan.analysis("control-flow", analyse_control_flow);
        plan.analysis("dominators", analyse_dominators);
        plan.analysis("use-lists", analyse_uses);
        plan.system(sink_instructions);
    };
    /// Gives virtual registers physical ones, as the resource [`mirecs_systems::allocate::AllocateOptions`] says.
    Allocate = "regalloc" => |plan| {
        plan.analysis("control-flow", analyse_control_flow);
        plan.system(allocate_registers);
        if plan.pipeline.emit() == Emit::Mir {
            plan.analysis("live-ins", track_liveness);
        }
    };
    /// Places stack objects, and adds the prologue and epilogues.
    LayOutFrame = "prologepilog" => |plan| {
        plan.system(lay_out_frames);
        if plan.pipeline.emit() == Emit::Mir {
            plan.analysis("live-ins", track_liveness);
        }
    };
    /// Expands copies, and the other pseudo-instructions that only register allocation needed.
    PostRaPseudos = "postrapseudos" => |plan| plan.system(expand_post_ra_pseudos);
    /// Expands the rest of AArch64's pseudo-instructions.
    AArch64Pseudos = "aarch64-expand-pseudo" => |plan| plan.system(expand_aarch64_pseudos);
    /// Expands the rest of x86-64's pseudo-instructions.
    X86Pseudos = "x86-expand-pseudo" => |plan| plan.system(expand_x86_pseudos);
    /// Finds where each variable is. For MIR output, it then says so in `DBG_VALUE`s.
    LiveDebugValues = "livedebugvalues" => |plan| {
        plan.system(find_locations);
        if plan.pipeline.emit() == Emit::Mir {
            plan.analysis("insert-debug-values", insert_debug_values);
        }
    };
}

impl Pass {
    /// What runs when no pass is named.
    pub fn standard(arch: Arch) -> Vec<Self> {
        let target_pseudos = match arch {
            Arch::X86_64 => Self::X86Pseudos,
            Arch::AArch64 => Self::AArch64Pseudos,
        };
        vec![Self::Verify, Self::PostRaPseudos, target_pseudos, Self::LiveDebugValues]
    }

    /// The whole way from a builder's function to final instructions and their variables' locations.
    pub fn from_ssa(arch: Arch) -> Vec<Self> {
        let mut passes = Self::standard(arch);
        passes.splice(1..1, [Self::Sink, Self::Allocate, Self::LayOutFrame]);
        passes
    }

    /// Whether its result depends on the processor's features and the code model.
    pub(crate) fn reads_subtarget(self) -> bool {
        matches!(self, Self::PostRaPseudos | Self::AArch64Pseudos | Self::X86Pseudos)
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A name that no pass has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no pass named '{0}'")]
pub struct UnknownPass(pub String);

impl FromStr for Pass {
    type Err = UnknownPass;

    fn from_str(name: &str) -> Result<Self, UnknownPass> {
        let found = Self::ALL.iter().find(|pass| pass.name() == name);
        found.copied().ok_or_else(|| UnknownPass(name.to_owned()))
    }
}
