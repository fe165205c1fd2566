//! The checker's verdict on our variable locations: how many are wrong, and how much of what is available they describe.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use mirecs_engine::mir::{Module, Parser};
use mirecs_systems::check::{Counts, Report as Verdict, check};
use mirecs_systems::generate::Generator;
use mirecs_tests::locations::{Pass, VARIANTS, list, random_options};
use rayon::prelude::*;

use super::coverage::PASS;
use super::sides::unhindered;
use super::{Measurements, Sides};
use crate::corpus::File;
use crate::report::{Report, Row, Table};

/// The least share of the available pairs that we must describe.
const LEAST_SHARE: f64 = 0.99;
/// How many wrong locations a failure lists.
const MOST_SHOWN: usize = 10;

/// The verdicts on some functions.
#[derive(Default)]
struct Tally {
    functions: usize,
    counts: Counts,
    /// A line for each of the first few faults.
    faults: Vec<String>,
}

impl Tally {
    fn of(counts: Counts, faults: Vec<String>) -> Self {
        Self { functions: 1, counts, faults }
    }

    fn plus(mut self, other: &Self) -> Self {
        self.functions += other.functions;
        self.counts += other.counts;
        self.faults.extend_from_slice(&other.faults);
        self.faults.truncate(MOST_SHOWN);
        self
    }

    fn fill(&self, row: Row) -> Row {
        row.with("functions", self.functions)
            .with("available pairs", self.counts.available)
            .with("wrong pairs", self.counts.wrong)
            .with("described %", self.counts.share_described() * 100.0)
    }

    /// Adds what is amiss to `report`, under the name `subject`.
    fn judge(&self, subject: &str, report: &mut Report) {
        if !self.faults.is_empty() {
            report.failures.push(format!("{subject}:\n{}", self.faults.join("\n")));
        }
        if self.counts.share_described() < LEAST_SHARE {
            let Counts { described, available, .. } = self.counts;
            report.failures.push(format!("{subject}: {described} of {available} pairs described"));
        }
    }
}

/// Adds the verdict on `files` to `report`. With `with_llvm`, LLVM's locations are judged too, but cannot fail.
pub fn corpus(sides: &Sides, files: &[File], with_llvm: bool, report: &mut Report) {
    let ours = Measurements::take(files, report, |file| {
        let raw = sides.raw_mir(file)?;
        tally(&raw, &sides.run_mirecs(PASS, &raw, &[])?)
    });
    ours.0.iter().for_each(|(file, tally)| tally.judge(&file.to_string(), report));
    add_tables("Our locations under the checker", &ours, report);
    if with_llvm {
        let theirs = Measurements::take(files, report, |file| {
            let ready = sides.ready_mir(file)?;
            let after =
                sides.cache.make(&format!("llc/{file}.after.mir"), &[&ready], |output| {
                    let mut llc = file.flavour.llc();
                    unhindered(
                        llc.arg(format!("-run-pass={PASS}")).arg(&ready).arg("-o").arg(output),
                    )
                })?;
            tally(&ready, &after)
        });
        add_tables("LLVM's locations under the checker", &theirs, report);
    }
}

fn add_tables(title: &str, tallies: &Measurements<Tally>, report: &mut Report) {
    report.tables.push(tallies.by_file(title, |row, tally| tally.fill(row)));
    report.tables.push(tallies.by_target(title, |row, tallies| {
        tallies.iter().copied().fold(Tally::default(), Tally::plus).fill(row)
    }));
}

fn tally(before: &Path, after: &Path) -> Result<Tally> {
    let (old_text, new_text) = (std::fs::read(before)?, std::fs::read(after)?);
    let before = Module::read("before", &old_text, None)?;
    let after = Module::read("after", &new_text, None)?;
    ensure!(before.function_count() == after.function_count(), "the functions differ");
    let judge = |parser: &mut Parser, index| {
        let (old, new) = (parser.parse(&before, index)?, parser.parse(&after, index)?);
        let Verdict { counts, wrong, .. } = check(&old, &new)?;
        let wrong = list(&old, &new, wrong.iter().take(MOST_SHOWN).map(|wrong| &wrong.stretch));
        Ok(Tally::of(counts, wrong.lines().map(|line| format!("wrong: {line}")).collect()))
    };
    let tallies = (0..before.function_count()).into_par_iter().map_init(Parser::default, judge);
    tallies.try_reduce(Tally::default, |sum, tally| Ok(sum.plus(&tally)))
}

/// Adds to `report` the verdict on the random function of each seed.
pub fn generated(seeds: Range<u64>, report: &mut Report) {
    let judge = |pass: &mut Pass, seed| {
        let generator = Generator::new(random_options(seed)).expect("these functions are small");
        match pass.judge(&generator.function(0)) {
            Some(verdict) if verdict.wrong.is_empty() => Tally::of(verdict.counts, Vec::new()),
            Some(verdict) => Tally::of(verdict.counts, vec![format!("wrong: seed {seed}")]),
            None => Tally::of(Counts::default(), vec![format!("panic: seed {seed}")]),
        }
    };
    let mut rows = Vec::new();
    for (triple, form) in VARIANTS {
        let own = seeds.clone().into_par_iter().filter(|&seed| {
            let options = random_options(seed);
            (options.triple, options.form) == (triple, form)
        });
        let tally =
            own.map_init(Pass::default, judge).reduce(Tally::default, |sum, next| sum.plus(&next));
        if tally.functions != 0 {
            let (arch, form) = (format!("{:?}", triple.arch), format!("{form:?}"));
            tally.judge(&format!("generated for {arch} with {form}"), report);
            rows.push(tally.fill(Row::default().with("machine", arch).with("form", form)));
        }
    }
    let title = format!("Our locations in generated functions, from seed {}", seeds.start);
    report.tables.push(Table { title, rows });
}

#[cfg(test)]
mod tests {
    use mirecs_tests::paths::fixture;

    use super::*;

    #[test]
    fn output_that_was_never_propagated_fails() {
        let (input, mut report) = (fixture("sample/a64.mir"), Report::default());
        tally(&input, &input).unwrap().judge("sample", &mut report);
        assert!(report.failures.iter().any(|failure| failure.ends_with("pairs described")));
    }
}
