//! Builds the corpus and compares mirecs with llc on it. See docs/corpus.md.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use mirecs_benches::compare::{
    Sides, check, coverage, encoding, expansion, lua, objects, round_trip, sinking, speed,
};
use mirecs_benches::corpus::{self, File, INPUTS, STAGES};
use mirecs_benches::report::Report;
use mirecs_tests::{Flavour, paths};

const DEFAULT_STAGE: &str = coverage::PASS;

/// Compares mirecs with llc-22 on real programs, building the corpus as needed.
///
/// With no command, it compares the speed and coverage of livedebugvalues. It exits 1 if a check
/// fails. Options that take several values may be repeated, or given a list with commas.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    task: Option<Task>,
    #[command(flatten)]
    selection: Selection,
    /// How many times each side runs when timed; the best run counts
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Print JSON instead of Markdown
    #[arg(long, global = true)]
    json: bool,
    /// The program to compare [default: the workspace's, built in release]
    #[arg(long, global = true, value_name = "PATH")]
    mirecs: Option<PathBuf>,
    /// The folder that holds tools/llc-ready [default: ../shared, from the workspace]
    #[arg(long, global = true, value_name = "FOLDER")]
    shared: Option<PathBuf>,
    /// Where the corpus is kept [default: .cache/corpus, in the workspace]
    #[arg(long, global = true, value_name = "FOLDER")]
    cache: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Task {
    /// Only build the corpus, and print each file's path
    Build(Stages),
    /// Compare time in a pass, on one thread
    Speed {
        /// The passes to time. Each reads its own stage, but machineverifier reads each --stage
        #[arg(long = "pass", value_name = "PASS", value_delimiter = ',', default_value = DEFAULT_STAGE)]
        #[arg(value_parser = one_of(STAGES[1..].iter().copied().chain([speed::VERIFIER])))]
        passes: Vec<&'static str>,
        #[command(flatten)]
        stages: Stages,
    },
    /// Compare the bytes that variable locations cover, and check that the code is the same
    Coverage,
    /// Judge our variable locations with the checker, on the corpus and on generated functions
    Check(Checking),
    /// Check that reading and printing changes neither the code nor its coverage
    RoundTrip(Stages),
    /// Count the instructions that machine-sink moves, and judge and verify our result
    Sinking,
    /// Count the instructions and references after each expansion pass, and verify our result
    Expansion,
    /// Check that every function encodes to the bytes, relocations and data that llc gives it
    Encoding,
    /// Verify the DWARF of our objects, and check that they unwind as llc's do
    Objects,
    /// Compare time from livedebugvalues to an object with DWARF, on one thread
    Emission,
    /// Build Lua with every pass of mirecs, and from its object, and check what a script prints
    Lua,
}

#[derive(Args)]
struct Checking {
    /// How many functions to generate
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    generated: u32,
    /// The seed of the first one; each next one has the next seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// Leave out the corpus, so that LLVM is not needed
    #[arg(long)]
    no_corpus: bool,
    /// Judge LLVM's locations on the corpus too
    #[arg(long, conflicts_with = "no_corpus")]
    llvm: bool,
}

#[derive(Args)]
struct Stages {
    /// The passes that the MIR stops before
    #[arg(long = "stage", value_name = "STAGE", value_delimiter = ',', default_value = DEFAULT_STAGE)]
    #[arg(value_parser = one_of(STAGES))]
    named: Vec<&'static str>,
    /// Use every stage
    #[arg(long, conflicts_with = "named")]
    all_stages: bool,
}

impl Stages {
    fn list(&self) -> &[&'static str] {
        if self.all_stages { &STAGES } else { &self.named }
    }
}

#[derive(Args)]
struct Selection {
    /// The targets to use
    #[arg(long, global = true, value_delimiter = ',', default_value = "x86,a64,a64ir")]
    target: Vec<Flavour>,
    /// Use only these inputs
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',', value_parser = input_name())]
    only: Vec<&'static str>,
    /// Leave out these inputs
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',', value_parser = input_name())]
    skip: Vec<&'static str>,
}

impl Selection {
    /// The chosen files of each stage. Choosing none at all is an error, never an empty success.
    fn files(&self, stages: &[&'static str]) -> Result<Vec<(&'static str, Vec<File>)>> {
        let chosen = |name| {
            (self.only.is_empty() || self.only.contains(&name)) && !self.skip.contains(&name)
        };
        let inputs = INPUTS.iter().filter(|input| chosen(input.name));
        let of_stage = |stage| {
            let files = self.target.iter().flat_map(|&flavour| {
                inputs.clone().filter_map(move |input| File::new(input, flavour, stage))
            });
            (stage, files.collect::<Vec<_>>())
        };
        let groups: Vec<_> = stages.iter().copied().map(of_stage).collect();
        ensure!(
            groups.iter().any(|(_, files)| !files.is_empty()),
            "the chosen inputs and targets have no file before {}",
            stages.join(" or ")
        );
        Ok(groups)
    }
}

/// Parses one of `names`, and lists them in the help.
fn one_of(
    names: impl IntoIterator<Item = &'static str>,
) -> impl TypedValueParser<Value = &'static str> {
    PossibleValuesParser::new(names).map(|name| &*name.leak())
}

fn input_name() -> impl TypedValueParser<Value = &'static str> {
    one_of(INPUTS.iter().map(|input| input.name))
}

impl Options {
    fn corpus(&self) -> Result<corpus::Cache> {
        corpus::open(self.cache.as_ref().unwrap_or(&paths::workspace().join(".cache/corpus")))
    }

    fn sides(&self) -> Result<Sides> {
        let mirecs = self.mirecs.clone().map_or_else(|| paths::build_mirecs("release"), Ok)?;
        Sides::new(self.corpus()?, mirecs, self.shared.as_ref().unwrap_or(&paths::shared()))
    }

    fn build(&self, stages: &Stages) -> Result<()> {
        let cache = self.corpus()?;
        for file in self.selection.files(stages.list())?.iter().flat_map(|(_, files)| files) {
            writeln!(io::stdout(), "{}", file.mir(&cache)?.display())?;
        }
        Ok(())
    }

    fn speed(
        &self,
        pass: &'static str,
        stages: &[&'static str],
        report: &mut Report,
    ) -> Result<()> {
        let stages = if pass == speed::VERIFIER { stages } else { &[pass] };
        let (groups, sides) = (self.selection.files(stages)?, self.sides()?);
        for (stage, files) in groups {
            speed::compare(&sides, pass, stage, &files, self.runs, report);
        }
        Ok(())
    }

    fn coverage(&self, report: &mut Report) -> Result<()> {
        for (_, files) in self.selection.files(&[coverage::PASS])? {
            coverage::compare(&self.sides()?, &files, report);
        }
        Ok(())
    }

    fn encoding(&self, report: &mut Report) -> Result<()> {
        for (_, files) in self.selection.files(&[DEFAULT_STAGE])? {
            encoding::compare(&self.sides()?, &files, report);
        }
        Ok(())
    }

    fn expansion(&self, report: &mut Report) -> Result<()> {
        let (groups, sides) = (self.selection.files(&expansion::PASSES)?, self.sides()?);
        for (pass, files) in groups {
            expansion::compare(&sides, pass, &files, report);
        }
        Ok(())
    }

    fn objects(&self, report: &mut Report) -> Result<()> {
        for (_, files) in self.selection.files(&[DEFAULT_STAGE])? {
            objects::check(&self.sides()?, &files, report);
        }
        Ok(())
    }

    fn emission(&self, report: &mut Report) -> Result<()> {
        for (_, files) in self.selection.files(&[DEFAULT_STAGE])? {
            objects::time(&self.sides()?, &files, self.runs, report);
        }
        Ok(())
    }

    fn lua(&self, report: &mut Report) -> Result<()> {
        for (_, mut files) in self.selection.files(&[DEFAULT_STAGE])? {
            files.retain(|file| file.input.name == lua::INPUT);
            ensure!(!files.is_empty(), "the chosen inputs leave out {}", lua::INPUT);
            lua::compare(&self.sides()?, &files, report);
        }
        Ok(())
    }

    fn check(&self, checking: &Checking, report: &mut Report) -> Result<()> {
        if !checking.no_corpus {
            for (_, files) in self.selection.files(&[coverage::PASS])? {
                check::corpus(&self.sides()?, &files, checking.llvm, report);
            }
        }
        let first = u64::from(checking.seed);
        check::generated(first..first + u64::from(checking.generated), report);
        Ok(())
    }

    fn sinking(&self, report: &mut Report) -> Result<()> {
        for (_, files) in self.selection.files(&[sinking::PASS])? {
            sinking::compare(&self.sides()?, &files, report);
        }
        Ok(())
    }

    fn round_trip(&self, stages: &Stages, report: &mut Report) -> Result<()> {
        let (groups, sides) = (self.selection.files(stages.list())?, self.sides()?);
        for (stage, files) in groups {
            round_trip::compare(&sides, stage, &files, report);
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    perform(&Options::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn perform(options: &Options) -> Result<ExitCode> {
    let mut report = Report::default();
    match &options.task {
        Some(Task::Build(stages)) => return options.build(stages).map(|()| ExitCode::SUCCESS),
        Some(Task::Speed { passes, stages }) => {
            passes.iter().try_for_each(|pass| options.speed(pass, stages.list(), &mut report))?;
        }
        Some(Task::Coverage) => options.coverage(&mut report)?,
        Some(Task::Check(checking)) => options.check(checking, &mut report)?,
        Some(Task::RoundTrip(stages)) => options.round_trip(stages, &mut report)?,
        Some(Task::Sinking) => options.sinking(&mut report)?,
        Some(Task::Encoding) => options.encoding(&mut report)?,
        Some(Task::Expansion) => options.expansion(&mut report)?,
        Some(Task::Objects) => options.objects(&mut report)?,
        Some(Task::Emission) => options.emission(&mut report)?,
        Some(Task::Lua) => options.lua(&mut report)?,
        None => {
            options.speed(DEFAULT_STAGE, &[], &mut report)?;
            options.coverage(&mut report)?;
        }
    }
    if options.json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        write!(io::stdout(), "{report}")?;
    }
    Ok(if report.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
