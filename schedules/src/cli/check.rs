//! `mirecs check`.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use mirecs::engine::ir::{Function, Inst};
use mirecs::engine::mir::{self, Module, Parser};
use mirecs::engine::target::Opcode;
use mirecs::systems::check::{Cause, Counts, Mismatch, Stretch, WrongLocation, check};
use serde::Serialize;

use crate::input::{Input, Reading};
use crate::output::Output;
use crate::progress::Progress;

#[derive(clap::Args)]
pub struct Arguments {
    /// The MIR that a livedebugvalues pass read
    before: PathBuf,
    /// What that pass made of it: ours, LLVM's or any other
    after: PathBuf,
    #[command(flatten)]
    reading: Reading,
    /// Also list where an available variable has no right location
    #[arg(long)]
    losses: bool,
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
}

/// An instruction of either file.
#[derive(Serialize)]
struct Place {
    file: String,
    line: u32,
    text: String,
}

/// A variable over consecutive instructions.
#[derive(Serialize)]
struct Subject {
    function: String,
    block: String,
    variable: String,
    /// Its first bit and its size in bits.
    fragment: Option<[u64; 2]>,
    first: Place,
    instructions: usize,
}

#[derive(Serialize)]
struct Wrong {
    #[serde(flatten)]
    subject: Subject,
    description: Place,
    cause: &'static str,
    #[serde(skip)]
    explanation: &'static str,
    culprit: Option<Place>,
}

#[derive(Default, Serialize)]
struct Findings {
    functions: usize,
    pairs: Counts,
    /// How many debug instructions after the pass name a variable that their file does not define.
    undefined_variables: usize,
    wrong: Vec<Wrong>,
    #[serde(skip_serializing_if = "Option::is_none")]
    losses: Option<Vec<Subject>>,
}

/// One function, in the file that it came from.
#[derive(Clone, Copy)]
pub struct Side<'a, 'file>(pub &'a Module<'file>, pub &'a Function);

impl Side<'_, '_> {
    /// llc prints a variable that the IR does not reach as an address, and then it cannot be judged.
    fn undefined_variables(self) -> usize {
        let function = self.1;
        let is_undefined = |&inst: &Inst| {
            matches!(function.opcode(inst), Opcode::DBG_VALUE | Opcode::DBG_VALUE_LIST)
                && function
                    .debug_value(inst)
                    .and_then(|it| function.metadata.variable(it.variable))
                    .is_none()
        };
        function.all_insts().filter(is_undefined).count()
    }

    fn place(self, inst: Inst) -> Place {
        let Self(module, function) = self;
        let (line, text) = (function.source_line(inst), mir::inst_text(function, inst));
        Place { file: module.name().to_owned(), line, text }
    }
}

pub fn main(arguments: &Arguments) -> Result<()> {
    let Arguments { before, after, reading, .. } = arguments;
    let progress = Progress::start();
    let inputs = [Input::read_beside(before, after)?, Input::read(after)?];
    let (before, after) = (reading.module(&inputs[0])?, reading.module(&inputs[1])?);
    let mut counterparts: HashMap<_, _> = (reading.select(&after)?.functions().iter())
        .map(|&index| (after.function_name(index), index))
        .collect();

    let mut findings = Findings { losses: arguments.losses.then(Vec::new), ..Findings::default() };
    let mut parser = Parser::default();
    let chosen = reading.select(&before)?;
    progress.expect(&before, chosen.functions());
    for &index in chosen.functions() {
        let name = before.function_name(index);
        let counterpart = counterparts.remove(&name).ok_or_else(|| lacks(&after, &name))?;
        let (old, new) = (parser.parse(&before, index)?, parser.parse(&after, counterpart)?);
        let added = findings.add(Side(&before, &old), Side(&after, &new));
        added.with_context(|| format!("cannot compare function '{name}'"))?;
        progress.advance(&before, index);
    }
    drop(progress);
    if let Some(name) = counterparts.keys().min() {
        return Err(lacks(&before, name));
    }

    let text = match arguments.json {
        true => serde_json::to_string(&findings)? + "\n",
        false => findings.to_string(),
    };
    // A reader that stops early must not turn a failed check into a success.
    let written = Output::print(&text);
    ensure!(findings.wrong.is_empty(), "{} has wrong locations", after.name());
    written
}

impl Findings {
    fn add<'file>(&mut self, before: Side<'_, 'file>, after: Side<'_, 'file>) -> Result<()> {
        let report =
            check(before.1, after.1).map_err(|error| explain_mismatch(error, before, after))?;
        let subject = |stretch: &Stretch| Subject {
            function: before.1.name().to_owned(),
            block: mir::block_text(before.1, before.1.block_of(stretch.first)),
            variable: stretch.variable_name(before.1, after.1).to_owned(),
            fragment: stretch.fragment.map(|fragment| [fragment.offset, fragment.bits]),
            first: before.place(stretch.first),
            instructions: stretch.length,
        };
        let wrong = |&WrongLocation { stretch, description, cause: blamed }: &_| {
            let (cause, explanation) = match blamed {
                Cause::NeverRight => ("never-right", "on some path, that place does not hold it"),
                Cause::Overwritten(_) => ("overwritten", "changed by"),
                Cause::Callee(_) => ("callee", "destroyed during"),
                Cause::Reassigned(_) => ("reassigned", "reassigned by"),
            };
            let (subject, description) = (subject(&stretch), after.place(description));
            let culprit = blamed.culprit().map(|inst| before.place(inst));
            Wrong { subject, description, cause, explanation, culprit }
        };
        self.functions += 1;
        self.undefined_variables += after.undefined_variables();
        self.pairs += report.counts;
        self.wrong.extend(report.wrong.iter().map(wrong));
        if let Some(losses) = &mut self.losses {
            losses.extend(report.losses.iter().map(subject));
        }
        Ok(())
    }
}

/// The error for a function that only one of two files has.
pub fn lacks(module: &Module, name: &str) -> anyhow::Error {
    anyhow!("{} has no function '{name}'", module.name())
}

/// The error for two functions whose code differs, with the first difference.
pub fn explain_mismatch<'file>(
    mismatch: Mismatch,
    before: Side<'_, 'file>,
    after: Side<'_, 'file>,
) -> anyhow::Error {
    let Mismatch::Code { before: old, after: new, .. } = mismatch else { return mismatch.into() };
    let [old, new] = [(before, old), (after, new)].map(|(side, inst)| match inst {
        Some(inst) => side.place(inst).to_string(),
        None => format!("{}: the block ends", side.0.name()),
    });
    anyhow!("{mismatch}\n{old}\n{new}")
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}: {}", self.file, self.line, self.text)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { function, block, variable, fragment, first, instructions } = self;
        write!(formatter, "{variable:?}")?;
        if let Some([offset, bits]) = fragment {
            write!(formatter, " ({bits} bits from bit {offset})")?;
        }
        let plural = if *instructions == 1 { "" } else { "s" };
        write!(formatter, " in {function:?}, {block}, for {instructions} instruction{plural}")?;
        write!(formatter, "\n  from {first}")
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for Wrong { subject, description, explanation, culprit, .. } in &self.wrong {
            write!(formatter, "wrong: {subject}\n  described by {description}\n  {explanation}")?;
            match culprit {
                Some(culprit) => writeln!(formatter, " {culprit}")?,
                None => writeln!(formatter)?,
            }
        }
        for loss in self.losses.iter().flatten() {
            writeln!(formatter, "lost: {loss}")?;
        }
        let pairs = self.pairs;
        // Rounded down, so that 100% means all.
        let percent = (pairs.share_described() * 10_000.0).floor() / 100.0;
        writeln!(formatter, "functions: {}", self.functions)?;
        writeln!(formatter, "wrong locations: {} ({} pairs)", self.wrong.len(), pairs.wrong)?;
        let (available, only) = (pairs.available, pairs.available_only_as_entry_value);
        writeln!(formatter, "available pairs: {available} ({only} only as entry values)")?;
        let (described, entry) = (pairs.described, pairs.described_as_entry_value);
        writeln!(formatter, "described: {described}, {percent:.2}% ({entry} as entry values)")?;
        if self.undefined_variables != 0 {
            let count = self.undefined_variables;
            writeln!(
                formatter,
                "not judged: {count} DBG_VALUEs of variables that the file does not define"
            )?;
        }
        if pairs.unjudged != 0 {
            writeln!(
                formatter,
                "not judged: {} pairs in registers that are not followed",
                pairs.unjudged
            )?;
        }
        Ok(())
    }
}
