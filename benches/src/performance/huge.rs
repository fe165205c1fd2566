//! One chain of diamonds at growing sizes, beside LLVM.

use std::fs;
use std::path::Path;

use anyhow::Result;
use mirecs_tests::llvm::llc_ready;
use mirecs_tests::{Flavour, run};

use super::Target::AtLeast;
use super::lab::FLAVOURS;
use super::plot::{self, Panel};
use super::{Figures, Lab, PLOTS, thousands};
use crate::compare::coverage::PASS;
use crate::compare::speed::{llvm_seconds, take_timers, timed_llc};
use crate::report::Row;

const VARIABLES: usize = 200;
const BLOCKS: [usize; 7] = [300, 1_000, 3_000, HEADLINE_BLOCKS, 27_000, 90_000, 270_000];
/// The size that the targets are set at.
const HEADLINE_BLOCKS: usize = 9_000;
/// Each side, and its most blocks. Restating every variable in every block would take many gigabytes beyond.
const SIDES: [(&str, usize); 3] =
    [("LLVM", 27_000), ("mirecs to MIR", 90_000), ("mirecs to ranges", 270_000)];

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    megabytes: f64,
}

/// What each of [`SIDES`] took on a function of so many blocks.
type Sample = (usize, [Option<Cost>; 3]);

pub(super) fn measure(lab: &Lab, figures: &mut Figures) -> Result<()> {
    let (mut rows, mut curves) = (Vec::new(), Vec::new());
    for flavour in FLAVOURS {
        let samples = BLOCKS.map(|blocks| sample(lab, flavour, blocks)).into_iter();
        let samples: Vec<Sample> = samples.collect::<Result<_>>()?;
        for &(blocks, costs) in &samples {
            if let (true, [Some(llvm), _, Some(ours)]) =
                (blocks == HEADLINE_BLOCKS / lab.shrink, costs)
            {
                let what = format!("{flavour}, {} blocks to ranges: LLVM's", thousands(blocks));
                figures.goal(
                    format!("{what} time over ours"),
                    llvm.seconds / ours.seconds,
                    AtLeast(50.0),
                    "×",
                );
                let ratio = llvm.megabytes / ours.megabytes;
                figures.goal(format!("{what} peak memory over ours"), ratio, AtLeast(10.0), "×");
            }
            let cell = |cost: Option<Cost>| {
                cost.map_or(String::new(), |it| {
                    format!("{:.1} ms, {:.0} MB", it.seconds * 1e3, it.megabytes)
                })
            };
            let row = Row::default().with("target", flavour.name()).with("blocks", blocks);
            rows.push(
                SIDES.iter().zip(costs).fold(row, |row, (side, cost)| row.with(side.0, cell(cost))),
            );
        }
        curves.push((flavour, samples));
    }

    fs::create_dir_all(&lab.plots)?;
    let mut draw = |file: &str, axis: &str, height: fn(Cost) -> f64| {
        let panels = curves.iter().map(|(flavour, samples)| {
            let line = |side: usize| {
                let point = |&(blocks, costs): &Sample| Some((blocks as f64, height(costs[side]?)));
                (SIDES[side].0, samples.iter().filter_map(point).collect())
            };
            Panel { title: flavour.name(), lines: (0..SIDES.len()).map(line).collect() }
        });
        figures.paragraph(format_args!("![{axis} against blocks]({PLOTS}/{file})"));
        let across = format!("Blocks, with {VARIABLES} live variables");
        plot::draw(&lab.plots.join(file), [&across, axis], &Vec::from_iter(panels))
    };
    draw("time.svg", "Time in the pass (ms)", |cost| cost.seconds * 1e3)?;
    draw("memory.svg", "Peak memory (MB)", |cost| cost.megabytes)?;
    figures.table("Time in the pass, and peak memory of the process", rows);
    Ok(())
}

fn sample(lab: &Lab, flavour: Flavour, full_blocks: usize) -> Result<Sample> {
    let blocks = (full_blocks / lab.shrink).max(1);
    let input = lab.generate(
        flavour,
        &format!("--shape diamonds --blocks {blocks} --variables {VARIABLES}"),
    )?;
    let runs = if full_blocks <= HEADLINE_BLOCKS { lab.runs } else { 1 };
    let ours = |emit: &str| -> Result<Cost> {
        let usage = lab.usage(&input, &format!("-p {PASS} --emit {emit}"), runs)?;
        Ok(Cost { seconds: usage.system_seconds(), megabytes: usage.peak_bytes / 1e6 })
    };
    let [llvm, mir, ranges] = SIDES.map(|(_, most)| full_blocks <= most);
    let costs = [
        llvm.then(|| llvm_cost(lab, flavour, &input, runs)).transpose()?,
        mir.then(|| ours("mir")).transpose()?,
        ranges.then(|| ours("ranges")).transpose()?,
    ];
    Ok((blocks, costs))
}

fn llvm_cost(lab: &Lab, flavour: Flavour, input: &Path, runs: u32) -> Result<Cost> {
    let ready = lab.file("ready.mir");
    run(&mut llc_ready(&lab.shared, input, &ready))?;
    let llc = timed_llc(flavour, PASS, PASS, &ready, &lab.file("llc.out"));
    let mut best = Cost { seconds: f64::INFINITY, megabytes: f64::INFINITY };
    for _ in 0..runs {
        best.megabytes = best.megabytes.min(lab.peak_bytes(&llc)? / 1e6);
        best.seconds = best.seconds.min(llvm_seconds(PASS, &take_timers(&lab.file("llc.stats"))?)?);
    }
    Ok(best)
}
