//! How each system's time, and the process's memory, grow with instructions and with variables.

use std::array;

use anyhow::Result;
use mirecs_systems::generate::Pattern;
use mirecs_tests::Flavour;

use super::Target::AtMost;
use super::lab::{FLAVOURS, Usage};
use super::{Figures, Lab, thousands};
use crate::report::Row;

const FACTOR: usize = 10;
/// The IR of the first fits in a processor's cache, and that of the others does not.
const SIZES: [usize; 3] = [30_000, 300_000, 3_000_000];
const STEPS: usize = SIZES.len() - 1;
/// A ratio has the noise of two times, and the worst of hundreds counts, so each size runs this many times as often.
const EXTRA_RUNS: u32 = 2;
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

/// A column's ratio at each step, unless its times are too short.
type Cell = [Option<f64>; STEPS];

pub(super) fn measure(lab: &Lab, figures: &mut Figures) -> Result<()> {
    let sizes = SIZES.map(|size| size / lab.shrink);
    let mut time: [Worst; STEPS] = Default::default();
    let (mut random, mut memory) = (Worst::default(), Worst::default());
    for stage @ (name, _, columns) in STAGES {
        let mut rows = Vec::new();
        let suits = |pattern| pattern != Pattern::DebugUsers || name == "ssa";
        for &(shape, pattern) in Pattern::NAMED.iter().filter(|(_, pattern)| suits(*pattern)) {
            let usages =
                FLAVOURS.iter().map(|&flavour| at_each_size(lab, flavour, shape, stage, sizes));
            let usages = usages.collect::<Result<Vec<_>>>()?;
            let times = columns.iter().map(|&(heading, timers)| {
                let seconds =
                    |usage: &Usage| timers.iter().filter_map(|&it| usage.timers.get(it)).sum();
                (heading, cell(&usages, seconds, LEAST_SECONDS))
            });
            let mut row = Row::default().with("shape", shape);
            for (heading, cell) in times.chain([(MEMORY, cell(&usages, |it| it.peak_bytes, 0.0))]) {
                let text =
                    cell.map(|ratio| ratio.map_or("–".to_owned(), |it| format!("{it:.1}")));
                row = row.with(heading, text.join(", "));
                for (ratio, of_step) in cell.into_iter().zip(&mut time) {
                    let worst = match (heading, pattern) {
                        (MEMORY, _) => &mut memory,
                        (_, Pattern::Random) => &mut random,
                        _ => of_step,
                    };
                    worst.note(ratio.unwrap_or(0.0), format!("{heading} on `{shape}`"));
                }
            }
            rows.push(row);
        }
        figures.table(format!("At stage `{name}`"), rows);
    }
    let steps = sizes.array_windows().map(|pair| pair.map(thousands));
    let steps = steps.map(|[from, to]| format!("from {from} to {to} instructions")).zip(time);
    let either = [random, memory].map(|worst| ("either step".to_owned(), worst));
    for (what, Worst(ratio, place)) in steps.chain(either) {
        figures.goal(format!("{what}, at worst: {place}"), ratio, AtMost(12.0), "×");
    }
    measure_variables(lab, figures)
}

/// The sizes run in turns, so that a slow spell of the machine falls on them all.
fn at_each_size(
    lab: &Lab,
    flavour: Flavour,
    shape: &str,
    (stage, options, _): Stage,
    sizes: [usize; SIZES.len()],
) -> Result<[Usage; SIZES.len()]> {
    let inputs = sizes.iter().enumerate().map(|(index, size)| {
        let recipe = format!(
            "--shape {shape} --stage {stage} --instructions {size} --variables {VARIABLES}"
        );
        lab.generate_as(&format!("size-{index}.mir"), flavour, &recipe)
    });
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let mut usages: [Usage; SIZES.len()] = Default::default();
    for _ in 0..EXTRA_RUNS * lab.runs {
        for (usage, input) in usages.iter_mut().zip(&inputs) {
            lab.improve(usage, input, options)?;
        }
    }
    Ok(usages)
}

/// How `amount` grows on the worse target, where it comes to at least `least`.
fn cell(targets: &[[Usage; SIZES.len()]], amount: impl Fn(&Usage) -> f64, least: f64) -> Cell {
    array::from_fn(|step| {
        let pairs = targets.iter().map(|usages| (amount(&usages[step]), amount(&usages[step + 1])));
        let ratios = pairs.filter(|&(_, large)| large >= least).map(|(small, large)| large / small);
        ratios.reduce(f64::max)
    })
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
