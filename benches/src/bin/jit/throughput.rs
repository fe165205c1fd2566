//! How many small functions one thread builds and loads in a second, with debug info.

use anyhow::{Result, ensure};
use mirecs::builder::Program;
use mirecs::engine::target::Triple;
use mirecs::jit::{Algorithm, Jit};
use mirecs_tests::small_functions::{self, Add, add_allocated, add_ssa};

use super::best_of;
use crate::report::{Report, Row, Table};

/// Times one batch of so many functions, in each form.
pub fn measure(functions: u32, runs: u32) -> Result<Report> {
    let forms: [(&str, Add, Algorithm); 3] = [
        ("physical", add_allocated, Algorithm::Optimising),
        ("virtual, single-pass", add_ssa, Algorithm::SinglePass),
        ("virtual, optimising", add_ssa, Algorithm::Optimising),
    ];
    let names: Vec<_> = (0..functions).map(|index| format!("f{index}")).collect();
    let mut rows = Vec::new();
    for (registers, add, algorithm) in forms {
        let (mut jit, mut program) =
            (Jit::new().with_algorithm(algorithm), Program::new(Triple::HOST));
        let (seconds, loaded) = best_of(runs, || {
            program.clear();
            program.file("small.src");
            (0..)
                .zip(&names)
                .try_for_each(|(start, name)| add(&mut program, name, start).map(drop))?;
            Ok(jit.load(&program)?)
        })?;
        for (start, name) in (0..).zip(&names) {
            // SAFETY: the function has this signature, and touches no memory.
            #[allow(unsafe_code)]
            let result = unsafe { loaded.function::<fn(i64) -> i64>(name)?.call(3) };
            ensure!(result == small_functions::result(start, 3), "{name} gave {result}");
        }
        rows.push(
            Row::default()
                .with("registers", registers)
                .with("ms", seconds * 1e3)
                .with("functions a second", (f64::from(functions) / seconds) as u64)
                .with("bytes of debug image", loaded.debug_image().len()),
        );
    }
    let title = format!("{functions} small functions, built and loaded on one thread");
    Ok(Report { tables: vec![Table { title, rows }], failures: Vec::new() })
}
