//! A complete JIT. Under gdb, `break square.src:3` stops in its code, and `print square` works.
#![allow(unsafe_code)]

use mirecs::builder::{Program, Scalar, Ty};
use mirecs::{engine::target::Triple, jit::Jit};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut program = Program::new(Triple::X86_64_LINUX);
    program.file("square.src");
    let mut f = program.function("square_plus_one");
    f.line(1);
    let (x, argument) = (f.parameter("x", Scalar::I64), f.argument(Ty::I64));
    f.assign(x, argument);
    f.line(2);
    let (square, product) = (f.variable("square", Scalar::I64), f.value("IMUL64rr", [argument; 2]));
    f.assign(square, product);
    f.line(3);
    let result = f.value("ADD64ri32", (product, 1));
    f.ret(&[result]);
    f.finish()?;

    let loaded = Jit::new().load(&program)?;
    let function = loaded.function::<fn(i64) -> i64>("square_plus_one")?;
    // SAFETY: the function has this signature, and touches no memory.
    println!("{}", unsafe { function.call(7) });
    Ok(())
}
