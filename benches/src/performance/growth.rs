//! How each system's time, and the process's memory, grow with instructions and with variables.

use std::collections::BTreeMap;

use anyhow::Result;
use mirecs_systems::generate::Pattern;

use super::Target::AtMost;
use super::lab::{FLAVOURS, Usage};
use super::{Figures, Lab, thousands};
use crate::report::Row;

const FACTOR: usize = 10;
/// The smaller size. It is already beyond a core's own caches, as the larger is.
const INSTRUCTIONS: usize = 40_000;
/// More than either target has saved registers, so that some live in slots.
const VARIABLES: usize = 12;
/// The size and the smaller count for varying the variables.
const CROWDED: (usize, usize) = (90_000, 200);
/// A ratio of shorter times would be noise.
const LEAST_SECONDS: f64 = 1e-3;
const MEMORY: &str = "memory";

/// A stage, the options that suit it, and the heading of each timer. Timers under one heading are summed.
type Stage = (&'static str, &'static str, &'static [(&'static str, &'static [&'static str])]);

const STAGES: [Stage; 2] = [
    (
        "pseudos",
        "",
        &[
            ("parse", &["parse"]),
            ("verify", &["machineverifier"]),
            ("expand", &["postrapseudos", "x86-expand-pseudo", "aarch64-expand-pseudo"]),
            ("locations", &["livedebugvalues"]),
            ("insert", &["insert-debug-values"]),
            ("print", &["print"]),
        ],
    ),
    (
        "ssa",
        "-p machineverifier,machine-sink",
        &[
            ("parse", &["parse"]),
            ("verify", &["machineverifier"]),
            ("control flow", &["control-flow"]),
            ("dominators", &["dominators"]),
            ("use lists", &["use-lists"]),
            ("sink", &["machine-sink"]),
            ("print", &["print"]),
        ],
    ),
];

/// The greatest ratio so far, and where it was.
#[derive(Default)]
struct Worst(f64, String);

impl Worst {
    fn note(&mut self, ratio: f64, place: String) {
        if ratio > self.0 {
            *self = Self(ratio, place);
        }
    }
}

pub(super) fn measure(lab: &Lab, figures: &mut Figures) -> Result<()> {
    let sizes = [1, FACTOR].map(|factor| factor * INSTRUCTIONS / lab.shrink);
    let (mut time, mut memory) = (Worst::default(), Worst::default());
    for (stage, options, columns) in STAGES {
        let mut rows = Vec::new();
        let suits = |pattern| pattern != Pattern::DebugUsers || stage == "ssa";
        for &(shape, _) in Pattern::NAMED.iter().filter(|(_, pattern)| suits(*pattern)) {
            let mut ratios = BTreeMap::<_, f64>::new();
            let mut note = |heading, ratio: f64| {
                ratios
                    .entry(heading)
                    .and_modify(|worst| *worst = worst.max(ratio))
                    .or_insert(ratio);
            };
            for flavour in FLAVOURS {
                let [small, large] = sizes.map(|size| {
                    let sizes = format!("--instructions {size} --variables {VARIABLES}");
                    let input =
                        lab.generate(flavour, &format!("--shape {shape} --stage {stage} {sizes}"))?;
                    lab.usage(&input, options, lab.runs)
                });
                let (small, large) = (small?, large?);
                for &(heading, timers) in columns {
                    let seconds = |usage: &Usage| -> f64 {
                        timers.iter().filter_map(|&name| usage.timers.get(name)).sum()
                    };
                    if seconds(&large) >= LEAST_SECONDS {
                        note(heading, seconds(&large) / seconds(&small));
                    }
                }
                note(MEMORY, large.peak_bytes / small.peak_bytes);
            }
            let mut row = Row::default().with("shape", shape);
            for heading in columns.iter().map(|&(heading, _)| heading).chain([MEMORY]) {
                let ratio = ratios.get(heading).copied();
                row =
                    row.with(heading, ratio.map_or("–".to_owned(), |ratio| format!("{ratio:.1}")));
                let worst = if heading == MEMORY { &mut memory } else { &mut time };
                worst.note(ratio.unwrap_or(0.0), format!("{heading} on `{shape}`"));
            }
            rows.push(row);
        }
        let [from, to] = sizes.map(thousands);
        figures.table(format!("From {from} to {to} instructions, at stage `{stage}`"), rows);
    }
    for Worst(ratio, place) in [time, memory] {
        figures.goal(
            format!("{FACTOR}× the instructions, at worst: {place}"),
            ratio,
            AtMost(12.0),
            "×",
        );
    }
    measure_variables(lab, figures)
}

fn measure_variables(lab: &Lab, figures: &mut Figures) -> Result<()> {
    let [size, few] = [CROWDED.0, CROWDED.1].map(|count| (count / lab.shrink).max(1));
    for flavour in FLAVOURS {
        let [few, many] = [few, FACTOR * few].map(|variables| {
            let options = format!("--shape diamonds --instructions {size} --variables {variables}");
            let usage = lab.usage(
                &lab.generate(flavour, &options)?,
                "-p livedebugvalues --emit ranges",
                lab.runs,
            );
            usage.map(|usage| (thousands(variables), usage.system_seconds()))
        });
        let ((from, short), (to, long)) = (few?, many?);
        let what =
            format!("{flavour}: from {from} to {to} live variables on `diamonds`, to ranges");
        figures.goal(what, long / short, AtMost(4.0), "×");
    }
    Ok(())
}
