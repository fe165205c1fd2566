//! A JIT for a small language: `batch_jit [--single-pass] [--mir] [FILE]`. See docs/embedding.md.

mod toy;

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, path};

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use mirecs::builder::Program;
use mirecs::engine::target::Triple;
use mirecs::jit::{Algorithm, Jit};

/// Compiles a Toy program's functions as one batch, and runs it. What `main` returns is the exit status.
#[derive(Parser)]
struct Options {
    /// The source file
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/batch_jit/demo.toy"))]
    file: PathBuf,
    /// Allocate registers in one pass: it compiles faster, and the code runs slower
    #[arg(long)]
    single_pass: bool,
    /// Print the chosen instructions as MIR, instead of running them
    #[arg(long)]
    mir: bool,
}

extern "C" fn print_int(value: i64) {
    println!("{value}");
}

extern "C" fn print_float(value: f64) {
    println!("{value:?}");
}

fn run(options: &Options) -> Result<i64> {
    let name = options.file.display();
    let source =
        fs::read_to_string(&options.file).with_context(|| format!("cannot read {name}"))?;
    let arena = toy::Bump::new();
    let module = toy::parse(&source, &arena).map_err(|error| anyhow!("{name}:{error}"))?;

    let mut program = Program::new(Triple::HOST);
    // With the whole path, gdb finds the source from any directory.
    toy::lower(&module, &path::absolute(&options.file)?.to_string_lossy(), &mut program)?;
    if options.mir {
        print!("{}", program.to_mir());
        return Ok(0);
    }

    let algorithm = if options.single_pass { Algorithm::SinglePass } else { Algorithm::Optimising };
    let mut jit = Jit::new().with_algorithm(algorithm);
    jit.define(toy::PRINT_INT, print_int as *const ());
    jit.define(toy::PRINT_FLOAT, print_float as *const ());
    let loaded = jit.load(&program)?;
    let main = loaded.function::<fn() -> i64>("main")?;
    // SAFETY: the parser checked the signature, and Toy has no pointers.
    #[allow(unsafe_code)]
    Ok(unsafe { main.call() })
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
