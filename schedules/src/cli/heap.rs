//! The program's allocator, which counts for `mirecs bench`. The feature `dhat` makes it record call stacks too.

pub use chosen::{record, totals};

#[cfg(not(feature = "dhat"))]
mod chosen {
    use std::alloc::System;

    use mirecs::Heap;
    use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[global_allocator]
    static ALLOCATOR: crate::huge_pages::Advised<&StatsAlloc<System>> =
        crate::huge_pages::Advised(&INSTRUMENTED_SYSTEM);

    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    #[global_allocator]
    static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

    /// Runs `work`, within which [`totals`] may be called.
    pub fn record<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    /// The heap's use so far.
    pub fn totals() -> Heap {
        let stats = INSTRUMENTED_SYSTEM.stats();
        Heap {
            allocations: (stats.allocations + stats.reallocations) as u64,
            allocated_bytes: stats.bytes_allocated as u64,
            kept_bytes: stats.bytes_allocated as i64 - stats.bytes_deallocated as i64,
        }
    }
}

#[cfg(feature = "dhat")]
mod chosen {
    use mirecs::Heap;

    #[global_allocator]
    static ALLOCATOR: dhat::Alloc = dhat::Alloc;

    /// Enough to reach from the allocator through a collection to the system that grew it.
    const FRAMES: usize = 32;

    /// Runs `work`, within which [`totals`] may be called, and then writes dhat-heap.json.
    pub fn record<T>(work: impl FnOnce() -> T) -> T {
        let _profiler = dhat::Profiler::builder().trim_backtraces(Some(FRAMES)).build();
        work()
    }

    /// The heap's use so far.
    pub fn totals() -> Heap {
        let stats = dhat::HeapStats::get();
        Heap {
            allocations: stats.total_blocks,
            allocated_bytes: stats.total_bytes,
            kept_bytes: stats.curr_bytes as i64,
        }
    }
}
