//! Backs the start of glibc's heap with huge pages.
//!
//! A run is short and touches fresh memory throughout, so page faults take up to a third of a pass's time.
#![allow(unsafe_code)]

const HUGE_PAGE: usize = 2 << 20;
/// Address space only: a page counts once it is touched.
const RESERVED: usize = 64 << 20;
/// A larger block is mapped by itself, and so grows without a copy and is returned when freed.
const LARGEST_BLOCK: usize = 4 << 20;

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
