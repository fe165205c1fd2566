//! Backs the start of glibc's heap, and each large block, with huge pages.
//!
//! A run is short and touches fresh memory throughout, so page faults take up to a third of a pass's time.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};

const HUGE_PAGE: usize = 2 << 20;
/// Address space only: a page counts once it is touched.
const RESERVED: usize = 64 << 20;
/// A larger block is mapped by itself, and so grows without a copy and is returned when freed.
const LARGEST_BLOCK: usize = 4 << 20;
/// What `malloc` adds after such a block, before it rounds up to pages.
const TRAILER: usize = 8;

/// Call it before any other thread starts. If the system refuses a step, the heap only stays slower.
pub fn request() {
    // SAFETY: no other thread is allocating. The advice changes no memory's contents, and the block is freed once.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_BLOCK as i32);
        libc::mallopt(libc::M_TOP_PAD, RESERVED as i32);
        let start = libc::sbrk(0).addr();
        // This is more than the heap has left, so it grows by the padding.
        libc::free(std::hint::black_box(libc::malloc(HUGE_PAGE / 2)));
        let end = libc::sbrk(0);
        let length = end.addr().saturating_sub(start.next_multiple_of(HUGE_PAGE));
        libc::madvise(end.wrapping_byte_sub(length), length, libc::MADV_HUGEPAGE);
    }
}

/// An allocator that ends in `malloc`, with advice for the blocks that are mapped by themselves.
#[cfg_attr(feature = "dhat", allow(dead_code))]
pub struct Advised<A>(pub A);

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGEST_BLOCK && !block.is_null() {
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
