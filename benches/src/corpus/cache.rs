//! Files that are remade only when their command, their inputs or the compilers change.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use mirecs_tests::run;

/// A folder of derived files. Beside each is a `.recipe` that says how it was made.
pub struct Cache {
    root: PathBuf,
    compiler_versions: String,
}

impl Cache {
    /// Opens `root`, creating it if need be. Files made by other `compiler_versions` are stale.
    pub fn open(root: &Path, compiler_versions: String) -> Result<Self> {
        fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
        Ok(Self { root: root.canonicalize()?, compiler_versions })
    }

    /// Returns the path of `name`, first making it if it is missing or stale.
    ///
    /// `command` is given the path to write, and reads `inputs`.
    pub fn make(
        &self,
        name: &str,
        inputs: &[impl AsRef<Path>],
        command: impl Fn(&Path) -> Command,
    ) -> Result<PathBuf> {
        let path = self.root.join(name);
        let recipe_name = format!("{name}.recipe");
        let recipe = format!("{}{:?}\n", self.compiler_versions, command(&path));
        if !holds(&self.root.join(&recipe_name), &recipe) || !is_up_to_date(&path, inputs)? {
            eprintln!("making {name}");
            write_atomically(&path, |draft| run(&mut command(draft)).map(drop))?;
            self.store(&recipe_name, &recipe)?;
        }
        Ok(path)
    }

    /// Returns the path of `name`, first writing `text` there unless it already holds it.
    pub fn store(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.root.join(name);
        if !holds(&path, text) {
            write_atomically(&path, |draft| Ok(fs::write(draft, text)?))?;
        }
        Ok(path)
    }
}

fn holds(path: &Path, text: &str) -> bool {
    fs::read_to_string(path).is_ok_and(|found| found == text)
}

fn is_up_to_date(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<bool> {
    let modified = |path: &Path| fs::metadata(path)?.modified();
    let Ok(made) = modified(path) else { return Ok(false) };
    for input in inputs.iter().map(AsRef::as_ref) {
        if modified(input).with_context(|| format!("cannot read {}", input.display()))? > made {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Lets `write` fill a draft, which takes the place of `path` only once it is complete.
fn write_atomically(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let folder = path.parent().expect("a cached file is inside the cache");
    fs::create_dir_all(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let draft = scratch.path().join("draft");
    write(&draft)?;
    Ok(fs::rename(draft, path)?)
}

#[cfg(all(test, unix))]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    /// Makes `out` with a shell script that writes to `$1`, and returns its text.
    fn make(cache: &Cache, input: &Path, script: &str) -> Result<String> {
        let path = cache.make("out", &[input], |output| {
            let mut shell = Command::new("sh");
            shell.args(["-c", script]).arg(input).arg(output);
            shell
        })?;
        Ok(fs::read_to_string(path)?)
    }

    fn write_dated(path: &Path, text: &str, time: SystemTime) -> Result<()> {
        fs::write(path, text)?;
        Ok(fs::File::options().append(true).open(path)?.set_modified(time)?)
    }

    #[test]
    fn a_file_is_remade_exactly_when_it_is_stale() -> Result<()> {
        const COPY: &str = r#"cp "$0" "$1""#;
        const CAT: &str = r#"cat "$0" > "$1""#;
        let folder = tempfile::tempdir()?;
        let input = folder.path().join("in");
        let cache = Cache::open(folder.path(), "old".into())?;
        let past = SystemTime::UNIX_EPOCH;

        write_dated(&input, "first", past)?;
        assert_eq!(make(&cache, &input, COPY)?, "first");
        write_dated(&input, "other command", past)?;
        assert_eq!(make(&cache, &input, COPY)?, "first");
        assert_eq!(make(&cache, &input, CAT)?, "other command");

        let cache = Cache::open(folder.path(), "new".into())?;
        write_dated(&input, "other compiler", past)?;
        assert_eq!(make(&cache, &input, CAT)?, "other compiler");
        write_dated(&input, "newer input", SystemTime::now() + Duration::from_secs(60))?;
        assert_eq!(make(&cache, &input, CAT)?, "newer input");
        Ok(())
    }

    #[test]
    fn a_failed_command_leaves_the_old_file() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let cache = Cache::open(folder.path(), String::new())?;
        let (input, output) = (cache.store("in", "")?, cache.store("out", "whole")?);
        assert!(make(&cache, &input, r#"echo half > "$1"; exit 1"#).is_err());
        assert_eq!(fs::read_to_string(output)?, "whole");
        Ok(())
    }
}
