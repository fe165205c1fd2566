//! Many small functions, from text to text, in this process.

use std::fs;
use std::hash::Hasher;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use mirecs::text::Text;
use mirecs::{Pass, Pipeline, Workers};
use mirecs_engine::mir::Module;
use rustc_hash::FxHasher;

use super::Target::{AtLeast, AtMost};
use super::lab::FLAVOURS;
use super::{Figures, Lab, thousands};
use crate::report::Row;

const FUNCTIONS: usize = 100_000;
const INSTRUCTIONS: usize = 50;

/// Keeps only a hash of what is written.
struct Digest(FxHasher);

impl Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn measure(lab: &Lab, figures: &mut Figures) -> Result<()> {
    let (functions, mut rows) = ((FUNCTIONS / lab.shrink).max(10), Vec::new());
    for flavour in FLAVOURS {
        let generate = |count: usize| -> Result<_> {
            let options =
                format!("--stage pseudos --functions {count} --instructions {INSTRUCTIONS}");
            Ok(fs::read(lab.generate(flavour, &options)?)?)
        };
        let (tenth, all) = (generate(functions / 10)?, generate(functions)?);
        let (tenth, all) = (Module::read("tenth", &tenth, None)?, Module::read("all", &all, None)?);
        let workers = |threads| {
            let threads = NonZeroUsize::new(threads).expect("there is a thread");
            Workers::new(Pipeline::new(Pass::standard(all.triple().arch))).with_threads(threads)
        };
        let compile = |text: &Text, workers: &mut Workers| -> Result<u64> {
            let mut digest = Digest(FxHasher::default());
            text.compile(workers, &mut digest)?;
            Ok(digest.0.finish())
        };

        // A module indexes its IR when first used, so these runs also keep that out of the figures.
        let text = Text::new(&all);
        compile(&Text::new(&tenth), &mut workers(1))?;
        let expected = compile(&text, &mut workers(5))?;
        let mut best = [f64::INFINITY; 2];
        for _ in 0..lab.runs {
            for (threads, best) in (1..).zip(&mut best) {
                let (started, digest) = (Instant::now(), compile(&text, &mut workers(threads))?);
                *best = best.min(started.elapsed().as_secs_f64());
                ensure!(digest == expected, "{threads} threads and 5 give different output");
            }
        }

        // Ranges, since MIR begins with a copy of the module's metadata, which is not work in flight.
        let heap = |module: &Module, emit| -> Result<_> {
            let pipeline = Pipeline::new(Pass::standard(module.triple().arch)).with_emit(emit);
            let (text, mut workers, mut outcome) =
                (Text::new(module), Workers::new(pipeline), Ok(0));
            let heap = allocation_counter::measure(|| outcome = compile(&text, &mut workers));
            outcome.map(|_| heap)
        };
        let [few, many] = [&tenth, &all].map(|module| heap(module, mirecs::Emit::Ranges));
        let (few, many) = (few?.bytes_max as f64 / 1e6, many?.bytes_max as f64 / 1e6);
        let allocations = heap(&all, mirecs::Emit::Mir)?.count_total as f64 / functions as f64;

        figures.goal(
            format!("{flavour}: two threads over one"),
            best[0] / best[1],
            AtLeast(1.8),
            "×",
        );
        figures.goal(format!("{flavour}: allocations a function"), allocations, AtMost(10.0), "");
        let row = Row::default().with("target", flavour.name());
        let row = row.with("one thread, s", best[0]).with("two threads, s", best[1]);
        rows.push(row.with("working memory, MB", many).with("with a tenth of the functions", few));
    }
    let title = format!(
        "{} functions, whose output was the same on 1, 2 and 5 threads",
        thousands(functions)
    );
    figures.table(title, rows);
    Ok(())
}
