//! LiveDebugValues, the text and the stored IR, on real programs.

use std::process::Command;

use anyhow::Result;
use mirecs_tests::{Flavour, paths, run};
use serde::Deserialize;

use super::Target::{AtLeast, AtMost};
use super::{Figures, Lab};
use crate::compare::coverage::PASS;
use crate::compare::speed::{self, Timing};
use crate::compare::{Sides, geometric_mean};
use crate::corpus::{self, File, INPUTS};
use crate::report::Row;

/// A part of what `mirecs bench --json` prints.
#[derive(Deserialize)]
struct Stored {
    instructions: f64,
    tables: Vec<TableSize>,
}

#[derive(Deserialize)]
struct TableSize {
    name: String,
    bytes: f64,
}

/// The tables that belong to blocks or to the function. The rest hold instructions, their operands and what those name.
const OTHER_TABLES: [&str; 6] =
    ["blocks", "edges", "live-ins", "virtual registers", "frame", "text"];

pub(super) fn measure(lab: &Lab, figures: &mut Figures) -> Result<()> {
    let cache = corpus::open(&paths::workspace().join(".cache/corpus"))?;
    let sides = Sides::new(cache, lab.mirecs.clone(), &lab.shared)?;
    let inputs = INPUTS.iter().take(if lab.shrink == 1 { INPUTS.len() } else { 1 });
    let mut rows = Vec::new();
    for flavour in Flavour::ALL {
        let (mut timings, mut all_bytes, mut all_instructions) = (Vec::new(), 0.0, 0.0);
        for file in inputs.clone().filter_map(|input| File::new(input, flavour, PASS)) {
            eprintln!("measuring {file}");
            // llc takes long to read the largest file, whose time varies least.
            let runs = if file.input.is_huge() { 1 } else { lab.runs };
            let timing = speed::measure(&sides, PASS, file, runs)?;
            let mut bench = Command::new(&lab.mirecs);
            let json =
                run(bench.args(["bench", "--json", "-p", "none"]).arg(sides.raw_mir(file)?))?;
            let Stored { instructions, tables } = serde_json::from_str(&json)?;
            let whole: f64 = tables.iter().map(|table| table.bytes).sum();
            let own = tables.iter().filter(|table| !OTHER_TABLES.contains(&&*table.name));
            let bytes: f64 = own.map(|table| table.bytes).sum();
            let row = Row::default().with("target", flavour.name()).with("file", file.input.name);
            let row = timing.fill(row.with("instructions", instructions as u64));
            let row = row.with("bytes an instruction", bytes / instructions);
            rows.push(row.with("with every table", whole / instructions));
            (all_bytes, all_instructions) = (all_bytes + bytes, all_instructions + instructions);
            timings.push(timing);
        }
        let ratios = timings.iter().map(Timing::ratio);
        let (mean, least) = (geometric_mean(ratios.clone()), ratios.fold(f64::INFINITY, f64::min));
        let (read, written) = speed::text_rates(&Vec::from_iter(&timings));
        figures.goal(
            format!("{flavour}: speed over LLVM's, geometric mean"),
            mean,
            AtLeast(10.0),
            "×",
        );
        figures.goal(format!("{flavour}: the same on the worst file"), least, AtLeast(5.0), "×");
        figures.goal(format!("{flavour}: reading"), read, AtLeast(200.0), " MB/s");
        figures.goal(format!("{flavour}: writing"), written, AtLeast(400.0), " MB/s");
        let each = all_bytes / all_instructions;
        figures.goal(
            format!("{flavour}: a stored instruction, with its operands"),
            each,
            AtMost(64.0),
            " B",
        );
    }
    figures.table("By file", rows);
    Ok(())
}
