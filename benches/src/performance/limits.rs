//! The largest functions, and the smallest.

use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use mirecs_tests::run;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::Target::{AtLeast, AtMost};
use super::lab::{FLAVOURS, Usage};
use super::{Figures, Lab, thousands};
use crate::report::Row;

const MOST_INSTRUCTIONS: usize = 10_000_000;
const CROWDED_BLOCKS: usize = 80_000;
const CROWDED_VARIABLES: usize = 2_000;
/// An epilogue releases the slots. This is more instructions than one has.
const EPILOGUE: u32 = 16;

pub(super) fn measure(lab: &Lab, figures: &mut Figures) -> Result<()> {
    let [instructions, blocks, variables] = [MOST_INSTRUCTIONS, CROWDED_BLOCKS, CROWDED_VARIABLES]
        .map(|count| (count / lab.shrink).max(1));
    let mut rows = Vec::new();
    for flavour in FLAVOURS {
        let mut add = |what: &str, usage: &Usage, figures: &mut Figures, most_seconds| {
            figures.goal(
                format!("{what}: system time"),
                usage.system_seconds(),
                AtMost(most_seconds),
                " s",
            );
            let row = Row::default().with("input", what).with("parse", usage.timers["parse"]);
            let row =
                row.with("systems", usage.system_seconds()).with("print", usage.timers["print"]);
            rows.push(row.with("peak GB", usage.peak_bytes / 1e9));
        };

        let options = format!(
            "--shape diamonds --stage pseudos --variables 200 --instructions {instructions}"
        );
        let usage = lab.usage(&lab.generate(flavour, &options)?, "--emit ranges", 1)?;
        let what = format!("{flavour}, {} instructions", thousands(instructions));
        add(&what, &usage, figures, 10.0);
        figures.goal(format!("{what}: peak memory"), usage.peak_bytes / 1e9, AtMost(3.0), " GB");

        let input = lab.generate(
            flavour,
            &format!("--shape diamonds --blocks {blocks} --variables {variables}"),
        )?;
        let what = format!(
            "{flavour}, {} blocks and {} variables",
            thousands(blocks),
            thousands(variables)
        );
        add(&what, &lab.usage(&input, "-p livedebugvalues --emit ranges", lab.runs)?, figures, 1.0);
        let share = variables_without_gaps(lab, &input)? as f64 / variables as f64;
        figures.goal(format!("{what}: variables with no gap"), share * 100.0, AtLeast(100.0), "%");
    }
    figures.table("Seconds and memory", rows);
    Ok(())
}

/// A part of a line of `--emit ranges`.
#[derive(Deserialize)]
struct Described {
    node: u32,
    from: u32,
    to: u32,
}

/// How many variables have a location from their first to the epilogue.
fn variables_without_gaps(lab: &Lab, input: &Path) -> Result<usize> {
    let (ranges, mut mirecs) = (lab.file("ranges.json"), Command::new(&lab.mirecs));
    run(mirecs
        .args(["run", "-p", "livedebugvalues", "--emit", "ranges", "-o"])
        .args([&ranges, input]))?;
    let mut unbroken = FxHashMap::<u32, Range<u32>>::default();
    let mut end = 0;
    for line in BufReader::new(fs::File::open(ranges)?).lines() {
        let Described { node, from, to } = serde_json::from_str(&line?)?;
        let so_far = unbroken.entry(node).or_insert(from..to);
        if from <= so_far.end {
            so_far.end = to;
        }
        end = end.max(to);
    }
    Ok(unbroken.values().filter(|range| range.end + EPILOGUE >= end).count())
}

const TEN_LINES: &str = "\
---
name: sum
tracksRegLiveness: true
body: |
  bb.0:
    liveins: $rdi, $rsi
    $rax = COPY $rdi
    $rax = ADD64rr $rax, $rsi, implicit-def dead $eflags
    RET 0, $rax
...
";

pub(super) fn measure_start_up(lab: &Lab, figures: &mut Figures) -> Result<()> {
    const RUNS: usize = 101;
    let (input, mut mirecs) = (lab.file("tiny.mir"), Command::new(&lab.mirecs));
    fs::write(&input, TEN_LINES)?;
    mirecs.args(["run", "--triple", "x86_64-linux-gnu"]).arg(&input);
    let time = |_| {
        let (started, output) = (Instant::now(), run(&mut mirecs)?);
        ensure!(output.contains("MOV64rr"), "the copy was not expanded:\n{output}");
        Ok(started.elapsed())
    };
    let mut times = (0..RUNS).map(time).collect::<Result<Vec<_>>>()?;
    times.sort();
    let what = format!("`mirecs run` on ten lines, whole process, median of {RUNS}");
    figures.goal(what, times[RUNS / 2].as_secs_f64() * 1e3, AtMost(5.0), " ms");
    Ok(())
}
