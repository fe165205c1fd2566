//! perf's jitdump file, from which `perf inject --jit` names loaded code.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process;
use std::sync::{Arc, Mutex, PoisonError};

use memmap2::{Mmap, MmapOptions};
use mirecs_engine::target::{Arch, Triple};
use rustix::time::{ClockId, clock_gettime};

use super::Loaded;

const MAGIC: u32 = u32::from_be_bytes(*b"JiTD");
const VERSION: u32 = 1;
const HEADER_BYTES: u32 = 40;
const CODE_LOAD: u32 = 0;
/// The part of a code-load record before the name.
const CODE_LOAD_BYTES: usize = 56;

/// This process's `jit-PID.dump`. Make one, and give a clone to each [`Jit`](super::Jit).
#[derive(Clone, Debug)]
pub struct JitDump(Arc<Mutex<Dump>>);

#[derive(Debug)]
struct Dump {
    file: File,
    functions: u64,
    /// perf learns of the file by seeing it mapped as code.
    _marker: Mmap,
}

impl JitDump {
    /// Creates the file in `directory`, in place of any that is there.
    pub fn create(directory: impl AsRef<Path>) -> io::Result<Self> {
        let path = directory.as_ref().join(format!("jit-{}.dump", process::id()));
        let mut file =
            File::options().read(true).write(true).create(true).truncate(true).open(path)?;
        let elf_machine = match Triple::HOST.arch {
            Arch::X86_64 => 62,
            Arch::AArch64 => 183,
        };
        let mut header = Vec::new();
        let words = [MAGIC, VERSION, HEADER_BYTES, elf_machine, 0, process::id()];
        header.extend(words.map(u32::to_ne_bytes).as_flattened());
        header.extend([now(), 0].map(u64::to_ne_bytes).as_flattened());
        file.write_all(&header)?;
        // SAFETY: the mapping is never read, so no change to the file can be seen through it.
        #[allow(unsafe_code)]
        let _marker = unsafe { MmapOptions::new().map_exec(&file) }?;
        Ok(Self(Arc::new(Mutex::new(Dump { file, functions: 0, _marker }))))
    }

    pub(super) fn record(&self, loaded: &Loaded) -> io::Result<()> {
        let mut dump = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let ids = [process::id(), rustix::thread::gettid().as_raw_pid() as u32];
        let (time, mut records) = (now(), Vec::new());
        for (name, code) in loaded.code() {
            let bytes = CODE_LOAD_BYTES + name.len() + 1 + code.len();
            let address = code.as_ptr().addr() as u64;
            records.extend([CODE_LOAD, bytes as u32].map(u32::to_ne_bytes).as_flattened());
            records.extend(time.to_ne_bytes());
            records.extend(ids.map(u32::to_ne_bytes).as_flattened());
            let words = [address, address, code.len() as u64, dump.functions];
            records.extend(words.map(u64::to_ne_bytes).as_flattened());
            records.extend(name.as_bytes());
            records.push(0);
            records.extend(code);
            dump.functions += 1;
        }
        dump.file.write_all(&records)
    }
}

/// Nanoseconds on the clock of `perf record -k mono`.
fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
