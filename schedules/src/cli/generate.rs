//! `mirecs gen`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use mirecs::engine::mir;
use mirecs::engine::target::{Arch, Triple};
use mirecs::systems::generate::{Form, Generator, Options, Pattern, Stage};

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// What the functions look like
    #[arg(long, default_value = "random", value_parser = named(Pattern::NAMED))]
    shape: Pattern,
    /// Equal seeds and options give equal output
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The target
    #[arg(long, value_name = "T", default_value = "x86_64-linux-gnu")]
    triple: Triple,
    /// How variables are assigned [default: as llc does: instr-ref on x86-64, dbg-value on AArch64]
    #[arg(long, value_parser = named(Form::NAMED))]
    form: Option<Form>,
    /// How far through a compiler the functions have come
    #[arg(long, default_value = "final", value_parser = named(Stage::NAMED))]
    stage: Stage,
    /// About how many blocks each function has [default: a tenth of the instructions]
    #[arg(long, value_name = "N")]
    blocks: Option<NonZeroUsize>,
    /// About how many instructions each has, debug ones included [default: 10 a block, or 60]
    #[arg(long, value_name = "N")]
    instructions: Option<NonZeroUsize>,
    /// How many variables each has
    #[arg(long, value_name = "N", default_value = "6")]
    variables: NonZeroUsize,
    /// How many functions there are
    #[arg(long, value_name = "N", default_value = "1")]
    functions: NonZeroUsize,
    /// Where to write the MIR
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

/// Parses one of the names, and lists them in the help.
fn named<T: Copy + Send + Sync>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name)).map(|chosen| {
        choices.iter().find(|(name, _)| *name == chosen).expect("clap has checked the name").1
    })
}

impl Arguments {
    fn options(&self) -> Options {
        let &Self { shape: pattern, seed, triple, stage, .. } = self;
        let usual = if triple.arch == Arch::X86_64 { Form::References } else { Form::Values };
        let (small, per_block) = (Options::new(triple, seed), Options::INSTRUCTIONS_PER_BLOCK);
        let blocks = self.blocks.map(NonZeroUsize::get);
        let instructions = (self.instructions.map(NonZeroUsize::get)).unwrap_or(
            blocks.map_or(small.instructions, |blocks| blocks.saturating_mul(per_block)),
        );
        Options {
            pattern,
            stage,
            form: self.form.unwrap_or(usual),
            functions: self.functions.get(),
            blocks: blocks.unwrap_or(instructions.div_ceil(per_block)),
            instructions,
            variables: self.variables.get(),
            ..small
        }
    }
}

pub fn main(arguments: &Arguments) -> Result<()> {
    let mut output = Output::create(&arguments.output)?;
    let functions: Vec<_> = Generator::new(arguments.options())?.functions().collect();
    let text = mir::print_standalone(&functions);
    output.writer().write_all(text.as_bytes()).map_err(|error| output.blame(error))?;
    output.commit()
}
