//! Backs glibc's heap, and each large block, with huge pages.
//!
//! A run is short and touches fresh memory throughout, so page faults take up to a third of a pass's time.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicUsize, Ordering};

const HUGE_PAGE: usize = 2 << 20;
/// What the heap grows by. It is address space only: a page counts once it is touched.
const GROWTH: usize = 64 << 20;
/// A larger block is mapped by itself, and so grows without a copy and is returned when freed. Smaller ones are better
/// in the heap: the next system reuses their pages, and the ends of a mapping get no huge ones. glibc allows no more.
const LARGEST_BLOCK: usize = 32 << 20;
/// What `malloc` adds after a block, before it rounds up to pages.
const TRAILER: usize = 8;

/// How far the main thread's heap has been advised.
static ADVISED_END: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Call it before any other thread starts. If the system refuses a step, the heap only stays slower.
pub fn request() {
    // SAFETY: no other thread is allocating, and the block is freed once.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_BLOCK as i32);
        libc::mallopt(libc::M_TOP_PAD, GROWTH as i32);
        // A heap that shrank would lose its advice.
        libc::mallopt(libc::M_TRIM_THRESHOLD, -1);
        // The smallest runs stay below this, and are spared clearing a huge page.
        ADVISED_END.store(libc::sbrk(0).addr().next_multiple_of(HUGE_PAGE), Ordering::Relaxed);
        // This is more than the heap has left, so it grows.
        libc::free(std::hint::black_box(libc::malloc(HUGE_PAGE / 2)));
    }
    advise_heap();
}

fn advise_heap() {
    // SAFETY: asking for the heap's end changes nothing, and the advice changes no memory's contents.
    unsafe {
        let end = libc::sbrk(0);
        let length =
            end.addr().saturating_sub(ADVISED_END.fetch_max(end.addr(), Ordering::Relaxed));
        if length != 0 {
            libc::madvise(end.wrapping_byte_sub(length), length, libc::MADV_HUGEPAGE);
        }
    }
}

/// An allocator that ends in `malloc`, with advice for large blocks and for the heap as it grows.
#[cfg_attr(feature = "dhat", allow(dead_code))]
pub struct Advised<A>(pub A);

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= HUGE_PAGE / 8 && !block.is_null() {
        advise_heap();
    }
    // It may be mapped by itself, or lie in another thread's heap.
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        // SAFETY: the advice changes no memory's contents. It covers the whole mapping, since one that is advised in
        // part cannot be grown in place.
        unsafe {
            let header = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(
                block.wrapping_sub(header).cast(),
                header + size + TRAILER,
                libc::MADV_HUGEPAGE,
            );
        }
    }
    block
}

// SAFETY: every call goes to the inner allocator as it came, and gives that result.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Advised<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { self.0.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { self.0.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { self.0.dealloc(block, layout) }
    }
}
