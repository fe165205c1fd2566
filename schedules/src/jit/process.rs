//! Telling the processor about new code.
#![allow(unsafe_code)]

use std::io;

use memmap2::{Mmap, MmapMut};

/// Takes away the right to write, and gives the right to execute, in one step.
pub(super) fn make_executable(memory: MmapMut) -> io::Result<Mmap> {
    let memory = memory.make_exec()?;
    #[cfg(target_arch = "aarch64")]
    {
        use rustix::thread::{MembarrierCommand, membarrier};
        let code = memory.as_ptr_range();
        // SAFETY: the range is mapped.
        unsafe { __clear_cache(code.start, code.end) };
        // Other threads may have fetched what was at these addresses before.
        membarrier(MembarrierCommand::RegisterPrivateExpeditedSyncCore)?;
        membarrier(MembarrierCommand::PrivateExpeditedSyncCore)?;
    }
    Ok(memory)
}

#[cfg(target_arch = "aarch64")]
unsafe extern "C" {
    fn __clear_cache(start: *const u8, end: *const u8);
}
