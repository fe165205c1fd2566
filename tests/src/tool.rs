//! Running other programs.

use std::process::Command;

use anyhow::{Context, Result, ensure};

/// How many lines of a failed program's output its error shows.
const SHOWN_LINES: usize = 40;

/// Runs `command` to its end and returns its standard output.
///
/// A program that is missing or fails is an error that shows the command and what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| {
        format!("cannot start {:?}: is it installed? See docs/corpus.md", command.get_program())
    })?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{command:?} failed ({}):\n{}",
        output.status,
        stderr.lines().chain(stdout.lines()).take(SHOWN_LINES).collect::<Vec<_>>().join("\n")
    );
    Ok(stdout.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_is_named() {
        let error = run(&mut Command::new("no-such-program")).unwrap_err();
        assert!(error.to_string().starts_with("cannot start \"no-such-program\""), "{error}");
    }

    #[test]
    fn a_failure_shows_what_the_program_printed() {
        let error = run(Command::new(env!("CARGO")).arg("--no-such-option")).unwrap_err();
        assert!(error.to_string().contains("unexpected argument"), "{error}");
    }
}
