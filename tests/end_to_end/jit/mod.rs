//! The builder, the batch compiler, and code that is loaded into this process.

mod batches;
mod misuse;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod running;
mod toy;

use mirecs::builder::{Program, implicit};

/// Adds an x86-64 function that returns `value`.
fn add_constant(program: &mut Program, name: &str, value: i32) {
    let mut f = program.function(name);
    f.inst("MOV64ri32", ("$rax", value));
    f.inst("RET64", implicit("$rax"));
    f.finish().unwrap();
}

/// Adds an x86-64 function that the builder takes and the verifier does not.
fn add_invalid(program: &mut Program, name: &str) {
    let mut f = program.function(name);
    f.inst("RET64", ());
    f.inst("MOV64ri32", ("$rax", 1));
    f.inst("RET64", ());
    f.finish().unwrap();
}
