//! `mirecs run`.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use mirecs::engine::mir::Module;
use mirecs::systems::allocate::{Algorithm, AllocateOptions};
use mirecs::systems::expand::{CodeModel, TargetOptions};
use mirecs::{Emit, Pass, Pipeline};

use crate::job::Job;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    recipe: Recipe,
    /// Where to write the result; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    job: Job,
}

/// The options that choose a pipeline.
#[derive(clap::Args)]
pub struct Recipe {
    /// The passes to run, in order [default: verify, expand, then find locations]
    #[arg(short, long, value_name = "PASS,...", value_delimiter = ',', value_parser = pass_or_none())]
    passes: Vec<PassOrNone>,
    /// Start from virtual registers: verify, sink, allocate, lay out the frame, expand, then find locations
    #[arg(long, conflicts_with = "passes")]
    from_ssa: bool,
    /// The algorithm of the regalloc pass
    #[arg(long, value_enum, default_value = "optimising")]
    allocator: Allocator,
    /// Prove each allocation with regalloc2's checker
    #[arg(long)]
    check_allocation: bool,
    /// What to write
    #[arg(long, value_enum, default_value = "mir")]
    emit: Format,
    /// The code model, in place of the module's: tiny, small, kernel, medium or large
    #[arg(long, value_name = "MODEL")]
    code_model: Option<CodeModel>,
    /// Processor features such as +avx2,-fma, applied after each function's own
    #[arg(long, value_name = "FEATURE,...", allow_hyphen_values = true)]
    mattr: Vec<String>,
}

/// An item of `-p`, in which `none` stands for no pass.
#[derive(Clone, Copy)]
struct PassOrNone(Option<Pass>);

fn pass_or_none() -> impl TypedValueParser<Value = PassOrNone> {
    let names = Pass::ALL.iter().map(|pass| pass.name()).chain(["none"]);
    PossibleValuesParser::new(names).map(|name| PassOrNone(name.parse().ok()))
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// MIR that llc reads
    Mir,
    /// Variable locations, as JSON Lines
    Ranges,
    /// A relocatable ELF object, with DWARF 5 and unwind tables
    Obj,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Allocator {
    /// For fast code
    Optimising,
    /// For fast compilation
    SinglePass,
}

impl Recipe {
    /// The pipeline for `module`.
    pub fn pipeline(&self, module: &Module) -> Pipeline {
        let emit = match self.emit {
            Format::Mir => Emit::Mir,
            Format::Ranges => Emit::Ranges,
            Format::Obj => Emit::Code,
        };
        let mut passes: Vec<_> = match self.passes.as_slice() {
            [] if self.from_ssa => Pass::from_ssa(module.triple().arch),
            [] => Pass::standard(module.triple().arch),
            named => named.iter().filter_map(|pass| pass.0).collect(),
        };
        if emit != Emit::Mir && passes.last() != Some(&Pass::LiveDebugValues) {
            // Ranges are an analysis of the final code, so asking for them is enough.
            passes.push(Pass::LiveDebugValues);
        }
        let (code_model, features) = (self.code_model, self.mattr.join(","));
        let algorithm = match self.allocator {
            Allocator::Optimising => Algorithm::Optimising,
            Allocator::SinglePass => Algorithm::SinglePass,
        };
        Pipeline::new(passes)
            .with_emit(emit)
            .with_resource(AllocateOptions { algorithm, check: self.check_allocation })
            .with_target_options(TargetOptions { code_model, features })
    }
}

pub fn main(arguments: &Arguments) -> Result<()> {
    arguments.job.run(&arguments.output, |module| arguments.recipe.pipeline(module))
}
