//! `mirecs report`: one page that holds its own style, script and data.

mod sheet;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use mirecs::engine::mir::Parser;
use serde::Serialize;

use crate::check::{Side, explain_mismatch, lacks};
use crate::input::{Input, Reading};
use crate::locating::each_located;
use crate::output::Output;
use crate::progress::Progress;
use sheet::{Sheet, Totals};

#[derive(clap::Args)]
pub struct Arguments {
    /// MIR from before livedebugvalues, or - for standard input
    input: PathBuf,
    /// What another implementation of the pass made of it, to mark where that is wrong, better or worse
    #[arg(long, value_name = "OTHER")]
    against: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    /// Where to write the page; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

/// What the page shows before any function is opened.
#[derive(Serialize)]
struct Index<'a> {
    input: &'a str,
    against: Option<&'a str>,
    functions: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    instructions: usize,
    variables: usize,
    totals: Totals,
}

pub fn main(arguments: &Arguments) -> Result<()> {
    let Arguments { input, against, reading, output } = arguments;
    let progress = Progress::start();
    let other = against.as_deref().map(|other| Input::read_beside(other, input)).transpose()?;
    let input = Input::read(input)?;
    let module = reading.module(&input)?;
    let other = other.as_ref().map(|other| reading.module(other)).transpose()?;
    let counterparts: HashMap<_, _> = (other.iter())
        .flat_map(|other| (0..other.function_count()).map(|it| (other.function_name(it), it)))
        .collect();

    let mut output = Output::create(output)?;
    let (page, style) = (include_str!("page.html"), include_str!("page.css"));
    output.write(format!("{page}<style>\n{style}</style>\n").as_bytes())?;
    let against = other.as_ref().map(|other| other.name());
    let mut index = Index { input: module.name(), against, functions: Vec::new() };
    let mut parser = Parser::default();
    each_located(&module, reading, progress, |function, explainer| {
        let name = function.name();
        let mut sheet = Sheet::new(function, explainer);
        if let Some(other) = &other {
            let &counterpart = counterparts.get(name).ok_or_else(|| lacks(other, name))?;
            let theirs = parser.parse(other, counterpart)?;
            let differences = explainer.compare(&theirs).map_err(|mismatch| {
                explain_mismatch(mismatch, Side(&module, function), Side(other, &theirs))
            });
            let differences =
                differences.with_context(|| format!("cannot compare function '{name}'"))?;
            sheet.mark(function, &theirs, &differences);
        }
        write_data(&mut output, &format!("sheet-{}", index.functions.len()), &sheet)?;
        index.functions.push(Entry {
            name: name.to_owned(),
            instructions: explainer.stops().len(),
            variables: sheet.variable_count(),
            totals: sheet.totals(),
        });
        Ok(())
    })?;
    write_data(&mut output, "index", &index)?;
    output.write(format!("<script>\n{}</script>\n", include_str!("page.js")).as_bytes())?;
    output.commit()
}

/// Writes JSON that the browser leaves alone until the script asks for it. With no `<` in it, no text can end the element.
fn write_data(output: &mut Output, id: &str, data: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    output.write(
        format!("<script type=\"application/json\" id=\"{id}\">{json}</script>\n").as_bytes(),
    )
}
