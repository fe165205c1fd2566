//! Measures mirecs against its targets, and writes the figures into docs/performance.md.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use mirecs_benches::performance::{self, Lab, Section};
use mirecs_tests::paths;

/// Measures mirecs against its targets, and writes the figures into docs/performance.md.
///
/// Run it on an idle machine. Each section is written as soon as it has been measured.
#[derive(Parser)]
struct Options {
    /// The sections to redo [default: all]
    #[arg(value_enum)]
    sections: Vec<Section>,
    /// How many times each thing runs; the best run counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Try the command out on inputs this many times smaller, and one file of the corpus
    #[arg(long, value_name = "N", requires = "page")]
    shrink: Option<NonZeroUsize>,
    /// A copy of the page to write into. Plots go beside it [default: docs/performance.md]
    #[arg(long, value_name = "FILE")]
    page: Option<PathBuf>,
    /// The program to measure [default: the workspace's, built in release]
    #[arg(long, value_name = "PATH")]
    mirecs: Option<PathBuf>,
    /// The folder that holds tools/llc-ready [default: ../shared, from the workspace]
    #[arg(long, value_name = "FOLDER")]
    shared: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Options { sections, runs, shrink, page, mirecs, shared } = Options::parse();
    let page = page.unwrap_or_else(|| paths::workspace().join("docs/performance.md"));
    let read =
        || fs::read_to_string(&page).with_context(|| format!("cannot read {}", page.display()));
    let sections = if sections.is_empty() { Section::value_variants() } else { &sections };
    // A page with nowhere to put the figures should fail before they are measured.
    sections.iter().try_for_each(|&section| performance::fill(&read()?, section, "").map(drop))?;

    let lab = Lab {
        mirecs: mirecs.map_or_else(|| paths::build_mirecs("release"), Ok)?,
        shared: shared.unwrap_or_else(paths::shared),
        plots: page.with_file_name(performance::PLOTS),
        scratch: tempfile::tempdir()?,
        runs,
        shrink: shrink.map_or(1, NonZeroUsize::get),
    };
    for &section in sections {
        let figures = section.measure(&lab).with_context(|| format!("cannot measure {section}"))?;
        println!("{figures}");
        fs::write(&page, performance::fill(&read()?, section, &figures)?)?;
    }
    Ok(())
}
