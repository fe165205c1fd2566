//! Calling loaded code.
//!
//! Invariant: an entry borrows its code from a [`Loaded`](super::Loaded), which keeps it mapped and executable.
#![allow(unsafe_code)]

use std::marker::PhantomData;

/// A loaded function with the signature `F`. It cannot outlive its batch:
///
/// ```compile_fail,E0505
/// # use mirecs::{builder::Program, engine::target::Triple, jit::Jit};
/// let loaded = Jit::new().load(&Program::new(Triple::HOST)).unwrap();
/// let entry = loaded.function::<fn()>("f").unwrap();
/// drop(loaded);
/// unsafe { entry.call() };
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a, F> {
    code: &'a [u8],
    signature: PhantomData<F>,
}

impl<'a, F> Entry<'a, F> {
    pub(super) fn new(code: &'a [u8]) -> Self {
        Self { code, signature: PhantomData }
    }

    /// Its machine code.
    pub fn code(&self) -> &'a [u8] {
        self.code
    }

    /// Its address, which is valid only until the batch is dropped.
    pub fn address(&self) -> *const () {
        self.code.as_ptr().cast()
    }
}

macro_rules! signatures {
    ($($first:ident: $First:ident $(, $argument:ident: $Argument:ident)*)?) => {
        impl<R $(, $First $(, $Argument)*)?> Entry<'_, fn($($First $(, $Argument)*)?) -> R> {
            /// Calls the function by the C convention. A panic in a host function unwinds through it.
            ///
            /// # Safety
            /// The function must have this signature, and its instructions must be sound for these arguments.
            #[allow(clippy::too_many_arguments)]
            pub unsafe fn call(&self $(, $first: $First $(, $argument: $Argument)*)?) -> R {
                // SAFETY: the code is executable while it is borrowed. The caller vouches for what it does.
                let function: extern "C-unwind" fn($($First $(, $Argument)*)?) -> R =
                    unsafe { std::mem::transmute(self.address()) };
                function($($first $(, $argument)*)?)
            }
        }
        $(signatures!($($argument: $Argument),*);)?
    };
}

signatures!(a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I, j: J, k: K, l: L);
