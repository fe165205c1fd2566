//! Reading input files, and the options that say how.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mirecs::engine::mir::Module;
use mirecs::engine::target::Triple;
use mirecs::text::Text;

/// The options of every subcommand that reads MIR.
#[derive(clap::Args)]
pub struct Reading {
    /// The target, for a file that names none
    #[arg(long, value_name = "T")]
    triple: Option<Triple>,
    /// Work on this function only (may be repeated)
    #[arg(long = "function", value_name = "NAME")]
    functions: Vec<String>,
}

impl Reading {
    /// Reads a file's IR and finds its functions.
    pub fn module<'a>(&self, input: &'a Input) -> Result<Module<'a>> {
        Ok(Module::read(&input.name, &input.bytes, self.triple)?)
    }

    /// The functions to work on.
    pub fn select<'a, 'file>(&self, module: &'a Module<'file>) -> Result<Text<'a, 'file>> {
        if self.functions.is_empty() {
            return Ok(Text::new(module));
        }
        Text::only(module, &self.functions).with_context(|| module.name().to_owned())
    }
}

/// A file's contents, and what messages call it.
pub struct Input {
    name: String,
    bytes: Vec<u8>,
}

impl Input {
    /// Reads a file that is to be compared with `other`.
    pub fn read_beside(path: &Path, other: &Path) -> Result<Self> {
        ensure!(path != "-" || other != "-", "only one of the two files can be standard input");
        Self::read(path)
    }

    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let (name, bytes) = if path == "-" {
            ("<stdin>".to_owned(), read_limited(io::stdin(), 0))
        } else {
            let read = |file: File| read_limited(&file, file.metadata()?.len());
            (path.display().to_string(), File::open(path).and_then(read))
        };
        Ok(Self { bytes: bytes.with_context(|| format!("cannot read {name}"))?, name })
    }

    /// How many bytes it has.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

/// Reads no more than a module can hold. `known_size` is 0 for a stream.
fn read_limited(source: impl Read, known_size: u64) -> io::Result<Vec<u8>> {
    if known_size > Module::MAX_BYTES {
        return Err(io::Error::other("the file is larger than the limit of 4 GiB"));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(known_size as usize)?;
    source.take(Module::MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
