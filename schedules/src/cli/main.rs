//! The `mirecs` program. Each subcommand is a module with its `Arguments` and a `main`.

mod bench;
mod check;
mod explain;
mod generate;
mod heap;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod huge_pages;
mod input;
mod job;
mod locating;
mod output;
mod progress;
mod report;
mod run;
mod verify;
mod wording;

use std::io::{self, Write};
use std::process::ExitCode;

use annotate_snippets::{Group, Level, Renderer};
use anstream::{AutoStream, ColorChoice};
use clap::Parser;
use mirecs::engine::mir;
use mirecs::text::Problems;

/// Runs passes on LLVM 22's machine IR for AArch64 and x86-64.
#[derive(Parser)]
#[command(name = "mirecs", version)]
enum Command {
    /// Run passes on a MIR file
    Run(run::Arguments),
    /// Report every broken rule in a MIR file
    Verify(verify::Arguments),
    /// Judge the variable locations that a livedebugvalues pass gave
    Check(check::Arguments),
    /// Say where a variable is, and why it is optimised out elsewhere
    Explain(explain::Arguments),
    /// Draw every variable's locations in one HTML page
    Report(report::Arguments),
    /// Show the time and memory that each system takes on a MIR file
    Bench(bench::Arguments),
    /// Make up valid MIR from a seed
    Gen(generate::Arguments),
}

fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    huge_pages::request();
    let outcome = match Command::parse() {
        Command::Run(arguments) => run::main(&arguments),
        Command::Verify(arguments) => verify::main(&arguments),
        Command::Check(arguments) => check::main(&arguments),
        Command::Explain(arguments) => explain::main(&arguments),
        Command::Report(arguments) => report::main(&arguments),
        Command::Bench(arguments) => bench::main(&arguments),
        Command::Gen(arguments) => generate::main(&arguments),
    };
    outcome.map_or_else(|error| fail(&error), |()| ExitCode::SUCCESS)
}

/// Says what went wrong, and picks the exit code.
fn fail(error: &anyhow::Error) -> ExitCode {
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(is_closed_pipe) {
        return ExitCode::SUCCESS;
    }
    let colour = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
    let message = if let Some(problems) = error.downcast_ref::<Problems>() {
        problems.render(colour)
    } else if let Some(error) = error.downcast_ref::<mir::Error>() {
        error.render(colour)
    } else {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[Group::with_title(Level::ERROR.primary_title(format!("{error:#}")))])
    };
    // There is nowhere left to report a failure of this.
    _ = writeln!(io::stderr(), "{message}");
    ExitCode::FAILURE
}
