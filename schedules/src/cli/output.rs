//! Output that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, SpooledTempFile};

const BUFFER_BYTES: usize = 1 << 17;
/// Held-back output beyond this goes to a temporary file.
const MOST_IN_MEMORY: usize = 1 << 25;

/// Collects what is written. Nothing reaches the destination until [`Self::commit`].
pub struct Output {
    path: PathBuf,
    buffer: BufWriter<Staging>,
}

enum Staging {
    /// A file beside the destination, which is renamed over it.
    Sibling(NamedTempFile, PathBuf),
    /// Bytes to copy to what cannot be replaced, such as a pipe or a device.
    Held(SpooledTempFile),
    Discarded(io::Sink),
}

impl Output {
    /// Prepares to write a file, or standard output for `-`.
    pub fn create(path: &Path) -> Result<Self> {
        let staging = Staging::new(path).with_context(|| cannot_write(path))?;
        Ok(Self { path: path.to_owned(), buffer: BufWriter::with_capacity(BUFFER_BYTES, staging) })
    }

    /// Adds to what is written.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.write_all(bytes).map_err(|error| self.blame(error))
    }

    /// Writes `text`, and nothing else, to standard output.
    pub fn print(text: &str) -> Result<()> {
        let mut output = Self::create(Path::new("-"))?;
        output.write(text.as_bytes())?;
        output.commit()
    }

    /// Where to write.
    pub fn writer(&mut self) -> &mut (impl Write + Send + use<>) {
        &mut self.buffer
    }

    /// Names the destination in an error from [`Self::writer`].
    pub fn blame(&self, error: io::Error) -> anyhow::Error {
        anyhow::Error::new(error).context(cannot_write(&self.path))
    }

    /// Puts all that was written in place.
    pub fn commit(self) -> Result<()> {
        let staging = self.buffer.into_inner().map_err(io::IntoInnerError::into_error);
        let committed = staging.and_then(|staging| staging.commit(&self.path));
        committed.with_context(|| cannot_write(&self.path))
    }
}

fn is_stdout(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout"
}

fn cannot_write(path: &Path) -> String {
    let name = if is_stdout(path) { Path::new("standard output") } else { path };
    format!("cannot write {}", name.display())
}

impl Staging {
    fn new(path: &Path) -> io::Result<Self> {
        let held = || Self::Held(SpooledTempFile::new(MOST_IN_MEMORY));
        if path == "/dev/null" {
            return Ok(Self::Discarded(io::sink()));
        } else if is_stdout(path) || path.starts_with("/dev") || path.starts_with("/proc") {
            // These may lead to a regular file, but they mean the descriptor that is open on it.
            return Ok(held());
        }
        match fs::metadata(path) {
            Ok(old) if old.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(old) if old.is_file() && !has_other_names(&old) => {
                // Renaming would get round the file's own permissions.
                File::options().write(true).open(path)?;
                match Self::sibling(fs::canonicalize(path)?, Some(old.permissions())) {
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(held()),
                    sibling => sibling,
                }
            }
            Ok(_) => Ok(held()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            Err(_) if path.is_symlink() => Ok(held()),
            Err(_) => Self::sibling(std::path::absolute(path)?, None),
        }
    }

    fn sibling(path: PathBuf, permissions: Option<fs::Permissions>) -> io::Result<Self> {
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        // Opened the ordinary way, so that a new file gets the ordinary permissions.
        let open = |path: &Path| File::create_new(path);
        let file = tempfile::Builder::new().prefix(".mirecs-").make_in(folder, open)?;
        if let Some(permissions) = permissions {
            file.as_file().set_permissions(permissions)?;
        }
        Ok(Self::Sibling(file, path))
    }

    fn commit(self, path: &Path) -> io::Result<()> {
        match self {
            Self::Sibling(file, target) => file.persist(target).map(drop).map_err(Into::into),
            Self::Held(held) if is_stdout(path) => copy(held, io::stdout().lock()),
            Self::Held(held) => copy(held, File::create(path)?),
            Self::Discarded(_) => Ok(()),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Sibling(file, _) => file.as_file_mut(),
            Self::Held(held) => held,
            Self::Discarded(sink) => sink,
        }
    }
}

impl Write for Staging {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}

fn copy(mut held: SpooledTempFile, destination: impl Write) -> io::Result<()> {
    held.rewind()?;
    let mut destination = BufWriter::with_capacity(BUFFER_BYTES, destination);
    io::copy(&mut held, &mut destination)?;
    destination.flush()
}

/// Whether replacing the file would part it from a hard link.
#[cfg(unix)]
fn has_other_names(file: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(file) > 1
}

#[cfg(not(unix))]
fn has_other_names(_: &fs::Metadata) -> bool {
    false
}
