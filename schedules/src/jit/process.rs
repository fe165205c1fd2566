//! Telling the processor, the unwinder and gdb about new code.
//!
//! Invariant: a [`Registration`] owns the image that the unwinder and gdb point into, never changes it,
//! and withdraws it from both before freeing it. gdb's list is touched only under [`LIST`].
#![allow(unsafe_code)]

use std::io;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, PoisonError};

use memmap2::{Mmap, MmapMut};
use mirecs_systems::object::Image;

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

/// `struct jit_code_entry` of gdb's JIT interface.
#[repr(C)]
struct Link {
    next: *mut Link,
    previous: *mut Link,
    image: *const u8,
    image_bytes: u64,
}

/// `struct jit_descriptor`.
#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    changed: *mut Link,
    first: *mut Link,
}

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

// gdb finds these two by name. They are weak, which Rust cannot say, so that a host can also link another JIT.
std::arch::global_asm!(
    ".pushsection .data.__jit_debug_descriptor, \"aw\"",
    ".weak __jit_debug_descriptor",
    ".type __jit_debug_descriptor, %object",
    ".balign 8",
    "__jit_debug_descriptor: .long 1, 0",
    ".quad 0, 0",
    ".size __jit_debug_descriptor, 24",
    ".popsection",
    ".pushsection .text.__jit_debug_register_code, \"ax\"",
    ".weak __jit_debug_register_code",
    ".type __jit_debug_register_code, %function",
    ".balign 4",
    "__jit_debug_register_code: ret",
    ".popsection",
);

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    /// gdb keeps a breakpoint here.
    fn __jit_debug_register_code();
    /// libgcc's, which takes a whole `.eh_frame` section.
    fn __register_frame(eh_frame: *const u8);
    fn __deregister_frame(eh_frame: *const u8);
    #[cfg(target_arch = "aarch64")]
    fn __clear_cache(start: *const u8, end: *const u8);
}

static LIST: Mutex<()> = Mutex::new(());

/// One batch's image, known to gdb and the unwinder for as long as this lives.
pub(super) struct Registration {
    image: Image,
    link: NonNull<Link>,
}

// SAFETY: the link is reached only under `LIST`.
unsafe impl Send for Registration {}
// SAFETY: a shared reference gives only the image, which never changes.
unsafe impl Sync for Registration {}

impl Registration {
    pub(super) fn new(image: Image) -> Self {
        let link = NonNull::from(Box::leak(Box::new(Link {
            next: ptr::null_mut(),
            previous: ptr::null_mut(),
            image: image.bytes.as_ptr(),
            image_bytes: image.bytes.len() as u64,
        })));
        let registration = Self { image, link };
        // SAFETY: the section is well formed and terminated, and stays until `drop` withdraws it.
        unsafe { __register_frame(registration.eh_frame()) };
        let _guard = LIST.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock is held, and every link of the list is alive.
        unsafe {
            let (link, first) = (link.as_ptr(), __jit_debug_descriptor.first);
            (*link).next = first;
            if !first.is_null() {
                (*first).previous = link;
            }
            __jit_debug_descriptor.first = link;
            tell_gdb(REGISTER, link);
        }
        registration
    }

    pub(super) fn image(&self) -> &[u8] {
        &self.image.bytes
    }

    fn eh_frame(&self) -> *const u8 {
        self.image.bytes[self.image.eh_frame.clone()].as_ptr()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: `new` registered this section.
        unsafe { __deregister_frame(self.eh_frame()) };
        let _guard = LIST.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock is held, and `new` put the link in the list. Once it is out, nothing points to it.
        unsafe {
            let link = self.link.as_ptr();
            let Link { next, previous, .. } = *link;
            if !next.is_null() {
                (*next).previous = previous;
            }
            if previous.is_null() {
                __jit_debug_descriptor.first = next;
            } else {
                (*previous).next = next;
            }
            tell_gdb(UNREGISTER, link);
            drop(Box::from_raw(link));
        }
    }
}

/// # Safety
/// [`LIST`] must be held.
unsafe fn tell_gdb(action: u32, link: *mut Link) {
    // SAFETY: the caller holds the lock.
    unsafe {
        (__jit_debug_descriptor.action, __jit_debug_descriptor.changed) = (action, link);
        __jit_debug_register_code();
        (__jit_debug_descriptor.action, __jit_debug_descriptor.changed) = (0, ptr::null_mut());
    }
}
