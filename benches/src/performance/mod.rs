//! The measurements behind docs/performance.md, a section at a time.

mod batch;
mod corpus;
mod growth;
mod huge;
mod lab;
mod limits;
mod plot;

use std::fmt::{self, Write};
use std::{fs, thread};

use anyhow::{Context, Result};
use clap::ValueEnum;

pub use lab::Lab;

use crate::report::{Row, Table};

/// The folder for plots, beside the page.
pub const PLOTS: &str = "plots";

/// A part of the page.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Section {
    /// Real programs, beside LLVM
    Corpus,
    /// One function of growing size, beside LLVM
    Huge,
    /// Each system on each shape at three sizes
    Growth,
    /// The largest functions
    Limits,
    /// Many small functions
    Batch,
    /// A tiny file
    StartUp,
}

impl fmt::Display for Section {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}

impl Section {
    /// Takes its measurements and draws its plots. Returns its Markdown.
    pub fn measure(self, lab: &Lab) -> Result<String> {
        let mut figures = Figures::default();
        match self {
            Self::Corpus => corpus::measure(lab, &mut figures),
            Self::Huge => huge::measure(lab, &mut figures),
            Self::Growth => growth::measure(lab, &mut figures),
            Self::Limits => limits::measure(lab, &mut figures),
            Self::Batch => batch::measure(lab, &mut figures),
            Self::StartUp => limits::measure_start_up(lab, &mut figures),
        }?;
        let goals = Table { title: String::new(), rows: figures.goals };
        let (cores, processor) = (thread::available_parallelism()?, processor()?);
        Ok(format!(
            "{}\n{}Measured on {cores} cores of {processor}.\n",
            goals.body(),
            figures.details
        ))
    }
}

fn processor() -> Result<String> {
    let info = fs::read_to_string("/proc/cpuinfo")?;
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Ok(model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned())
}

/// `page` with `figures` between the markers of `section`.
pub fn fill(page: &str, section: Section, figures: &str) -> Result<String> {
    let [begin, end] = ["begin", "end"].map(|side| format!("<!-- {side} {section} -->\n"));
    let parts =
        page.split_once(&begin).and_then(|(head, rest)| Some((head, rest.split_once(&end)?.1)));
    let (head, tail) =
        parts.with_context(|| format!("the page lacks these lines:\n{begin}{end}"))?;
    Ok(format!("{head}{begin}\n{figures}\n{end}{tail}"))
}

/// The side of a number that a measurement should be on.
#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// What a section shows: a table of targets, then the details.
#[derive(Default)]
struct Figures {
    goals: Vec<Row>,
    details: String,
}

impl Figures {
    /// Adds a measurement and its target. `unit` follows each number directly.
    fn goal(&mut self, what: impl Into<String>, measured: f64, target: Target, unit: &str) {
        let (side, bound, is_met) = match target {
            Target::AtLeast(bound) => ("at least", bound, measured >= bound),
            Target::AtMost(bound) => ("at most", bound, measured <= bound),
        };
        let decimals = if measured < 100.0 { 2 } else { 0 };
        let row = Row::default().with("what", what.into());
        let row = row.with("measured", format!("{measured:.decimals$}{unit}"));
        let row = row.with("target", format!("{side} {bound}{unit}"));
        self.goals.push(row.with("met", if is_met { "yes" } else { "**no**" }));
    }

    fn table(&mut self, title: impl Into<String>, rows: Vec<Row>) {
        let table = Table { title: title.into(), rows };
        self.paragraph(format_args!("{}:\n\n{}", table.title, table.body().to_string().trim_end()));
    }

    fn paragraph(&mut self, text: impl fmt::Display) {
        write!(self.details, "{text}\n\n").expect("a string takes any text");
    }
}

/// A number with commas between its thousands.
fn thousands(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        rest => format!("{},{:03}", thousands(rest), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redoing_a_section_changes_only_that_section() {
        let page = fs::read_to_string(mirecs_tests::paths::workspace().join("docs/performance.md"));
        let fill_in =
            |page: String, &section| fill(&page, section, &format!("{section}!\n")).unwrap();
        let full = Section::value_variants().iter().fold(page.unwrap(), fill_in);
        assert_eq!(fill(&full, Section::Huge, "new\n").unwrap(), full.replace("huge!", "new"));
        assert!(fill("# Performance\n", Section::Huge, "").is_err());
    }

    #[test]
    fn a_missed_target_is_marked() {
        let mut figures = Figures::default();
        figures.goal("Speed", 9.5, Target::AtLeast(10.0), "×");
        figures.goal("Size", 64.0, Target::AtMost(64.0), " B");
        let text = Table { title: String::new(), rows: figures.goals }.body().to_string();
        let rows =
            "| Speed | 9.50× | at least 10× | **no** |\n| Size | 64.00 B | at most 64 B | yes |\n";
        assert!(text.ends_with(rows), "{text}");
    }
}
