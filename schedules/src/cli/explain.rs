//! `mirecs explain`.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Write};
use std::path::PathBuf;
use std::{fs, io};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Result, bail};
use clap::builder::styling::{AnsiColor, Style};
use mirecs::engine::ir::{Function, Inst};
use mirecs::systems::explain::{Explainer, Period, Status, Variable};

use crate::input::{Input, Reading};
use crate::locating::each_located;
use crate::output::Output;
use crate::progress::Progress;
use crate::wording::{SourceLine, Words, coverage};

/// How many instructions are listed at each end of a long period.
const EDGE: usize = 3;
/// How many other names an error offers.
const MOST_SUGGESTIONS: usize = 40;
/// A larger file is not read for its lines.
const LARGEST_SOURCE: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// MIR from before livedebugvalues, or - for standard input
    input: PathBuf,
    /// The variable's name in the source (may be repeated)
    #[arg(long = "variable", value_name = "NAME", required = true)]
    variables: Vec<String>,
    #[command(flatten)]
    reading: Reading,
    /// List every instruction, not only the ends of long ranges
    #[arg(long)]
    all: bool,
}

pub fn main(arguments: &Arguments) -> Result<()> {
    let progress = Progress::start();
    let input = Input::read(&arguments.input)?;
    let module = arguments.reading.module(&input)?;
    let has_colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    let mut listing = Listing { has_colour, is_complete: arguments.all, ..Listing::default() };
    let mut names = BTreeSet::new();
    each_located(&module, &arguments.reading, progress, |function, explainer| {
        for &variable in explainer.variables() {
            let name = function.metadata.name(variable.node);
            if arguments.variables.iter().any(|wanted| wanted == name) {
                listing.variable(function, explainer, variable)?;
            }
            if !names.contains(name) {
                names.insert(name.to_owned());
            }
        }
        Ok(())
    })?;
    if let Some(unknown) = arguments.variables.iter().find(|&wanted| !names.contains(wanted)) {
        bail!("there is no variable named '{unknown}'; {}", suggest(&names));
    }
    Output::print(&listing.text)
}

fn suggest(names: &BTreeSet<String>) -> String {
    let mut named = names.iter().map(String::as_str).filter(|name| !name.is_empty());
    let shown = named.by_ref().take(MOST_SUGGESTIONS).collect::<Vec<_>>().join(", ");
    match named.count() {
        0 if shown.is_empty() => "there is none at all. Was it compiled with -g?".to_owned(),
        0 => format!("there are: {shown}"),
        more => format!("there are: {shown} and {more} more"),
    }
}

/// The text so far.
#[derive(Default)]
struct Listing {
    text: String,
    has_colour: bool,
    is_complete: bool,
    /// The lines of each source file; none if it cannot be read.
    sources: HashMap<PathBuf, Vec<String>>,
}

impl Listing {
    /// Adds a line. Control characters in names and source text are spelt out, so that they cannot drive a terminal.
    fn line(&mut self, style: Style, line: &str) -> fmt::Result {
        let style = if self.has_colour { style } else { Style::new() };
        write!(self.text, "{style}")?;
        for character in line.chars() {
            match character {
                '\t' => self.text.push(' '),
                _ if character.is_control() => self.text.extend(character.escape_default()),
                _ => self.text.push(character),
            }
        }
        writeln!(self.text, "{style:#}")
    }

    fn variable(&mut self, function: &Function, of: &Explainer, variable: Variable) -> fmt::Result {
        let (words, periods) = (Words(function), of.history(variable));
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        let title =
            format!("{} in {}, {}", words.name(variable), function.name(), words.origin(variable));
        self.line(Style::new().bold().underline(), title.trim_end_matches(", "))?;
        let summary = match coverage(&periods) {
            (_, 0) => "is out of scope throughout: no code of its scope is left".to_owned(),
            (located, all) => format!("has a location at {located} of {all} instructions in scope"),
        };
        self.line(Style::new(), &summary)?;
        periods.iter().try_for_each(|period| self.period(words, of.stops(), period))
    }

    fn period(&mut self, words: Words, stops: &[Inst], period: &Period) -> fmt::Result {
        let (insts, description) = (&stops[period.stops.clone()], words.period(period));
        let (style, edge) = match period.status {
            Status::Located(_) => (AnsiColor::Green.on_default().bold(), EDGE),
            Status::Missing(_) => (AnsiColor::Red.on_default().bold(), EDGE),
            Status::OutOfScope => (Style::new().dimmed(), 0),
        };
        self.text.push('\n');
        for (index, line) in description.split('\n').enumerate() {
            self.line(style, &format!("{}{line}", if index == 0 { "" } else { "  " }))?;
        }
        if self.is_complete || insts.len() <= 2 * edge + usize::from(edge != 0) {
            return self.instructions(words, insts);
        }
        self.instructions(words, &insts[..edge])?;
        let skipped = insts.len() - 2 * edge;
        let plural = if skipped == 1 { "" } else { "s" };
        self.line(Style::new().dimmed(), &format!("    ... {skipped} instruction{plural}"))?;
        self.instructions(words, &insts[insts.len() - edge..])
    }

    /// Each under its source line, and beside its block and its line of the MIR file.
    fn instructions(&mut self, words: Words, insts: &[Inst]) -> fmt::Result {
        let (function, mut last_line) = (words.0, None);
        for &inst in insts {
            if let Some(line) = words.line(function.debug_loc(inst))
                && last_line.replace(line) != Some(line)
            {
                let text = format!("    {line}  {}", self.source_text(line).unwrap_or_default());
                self.line(AnsiColor::Cyan.on_default(), text.trim_end())?;
            }
            let (block, row) = (words.block(function.block_of(inst)), function.source_line(inst));
            self.line(Style::new(), &format!("    {row:>7}  {block:<7} {}", words.brief(inst)))?;
        }
        Ok(())
    }

    fn source_text(&mut self, line: SourceLine) -> Option<&str> {
        let path = line.path?.iter().collect();
        let lines = self.sources.entry(path).or_insert_with_key(|path| {
            let fits = |it: fs::Metadata| it.is_file() && (1..=LARGEST_SOURCE).contains(&it.len());
            let bytes = fs::metadata(path).is_ok_and(fits).then(|| fs::read(path).ok()).flatten();
            String::from_utf8_lossy(&bytes.unwrap_or_default()).lines().map(str::to_owned).collect()
        });
        Some(lines.get(line.number as usize - 1)?.trim())
    }
}
