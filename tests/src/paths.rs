//! Where the workspace, its fixtures, the shared folder and the `mirecs` binary are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::run;

/// The root of the workspace.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is inside the workspace")
}

/// The file `name` under tests/fixtures.
pub fn fixture(name: impl AsRef<Path>) -> PathBuf {
    workspace().join("tests/fixtures").join(name)
}

/// The folder beside the workspace that holds `tools/`, `cases/` and `llvm-tests/`.
pub fn shared() -> PathBuf {
    workspace().join("../shared")
}

/// The `mirecs` binary in the dev profile, brought up to date on the first call.
///
/// # Panics
///
/// If it does not build.
pub fn mirecs() -> &'static Path {
    static BINARY: LazyLock<PathBuf> =
        LazyLock::new(|| build_mirecs("dev").expect("mirecs should build"));
    &BINARY
}

/// Builds the `mirecs` binary in a cargo profile and returns its path.
pub fn build_mirecs(profile: &str) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Message {
        executable: Option<PathBuf>,
    }

    let messages = run(Command::new(env!("CARGO"))
        .current_dir(workspace())
        .args(["build", "--quiet", "--package=mirecs", "--bin=mirecs", "--profile", profile])
        .arg("--message-format=json-render-diagnostics"))?;
    serde_json::Deserializer::from_str(&messages)
        .into_iter::<Message>()
        .find_map(|message| message.ok()?.executable)
        .context("cargo built no executable")
}
