//! One small x86-64 function, built with its registers chosen and with virtual ones.
//!
//! ```text
//! 1 fn name(n: i64) -> i64 {
//! 2     let total = start;
//! 3     do {
//! 4         let square = n * n;
//! 5         total += square;
//! 6     } while --n > 0;
//! 7     return total;
//! ```

use mirecs::builder::{BuildError, FunctionId, Program, Scalar, Ty, implicit};
use mirecs::engine::{opcodes, registers};

opcodes!(X86_64: MOV64ri32, MOV64rr, IMUL64rr, ADD64rr, DEC64r, JCC_1, RET64);
registers!(X86_64: RAX, RCX, RDI);

const GREATER: u8 = 15;

/// Either way to add the function, given its name and `start`.
pub type Add = fn(&mut Program, &str, i32) -> Result<FunctionId, BuildError>;

/// What the function returns for a positive `n`.
pub fn result(start: i32, n: i64) -> i64 {
    i64::from(start) + (1..=n).map(|n| n * n).sum::<i64>()
}

/// Adds the function with physical registers.
pub fn add_allocated(
    program: &mut Program,
    name: &str,
    start: i32,
) -> Result<FunctionId, BuildError> {
    let mut f = program.function(name);
    f.line(1);
    f.result_type(Scalar::I64);
    let n = f.parameter("n", Scalar::I64);
    f.assign(n, RDI);
    f.line(2);
    let (total, first) = (f.variable("total", Scalar::I64), f.inst(MOV64ri32, (RAX, start)));
    f.assign(total, first);
    let again = f.label();
    f.begin(again);
    f.enter_scope();
    f.line(4);
    f.inst(MOV64rr, (RCX, RDI));
    let (square, product) = (f.variable("square", Scalar::I64), f.inst(IMUL64rr, (RCX, RCX, RDI)));
    f.assign(square, product);
    f.line(5);
    let sum = f.inst(ADD64rr, (RAX, RAX, RCX));
    f.assign(total, sum);
    f.leave();
    f.line(6);
    let fewer = f.inst(DEC64r, (RDI, RDI));
    f.assign(n, fewer);
    f.inst(JCC_1, (again, GREATER));
    let end = f.label();
    f.begin(end);
    f.line(7);
    f.inst(RET64, implicit(RAX));
    f.finish()
}

/// Adds the function in SSA form.
pub fn add_ssa(program: &mut Program, name: &str, start: i32) -> Result<FunctionId, BuildError> {
    let mut f = program.function(name);
    f.line(1);
    f.result_type(Scalar::I64);
    let (n, argument) = (f.parameter("n", Scalar::I64), f.argument(Ty::I64));
    f.assign(n, argument);
    f.line(2);
    let (total, first) = (f.variable("total", Scalar::I64), f.value(MOV64ri32, start));
    f.assign(total, first);
    let (again, end) = (f.label(), f.label());
    let (count, so_far) = (f.phi(again, Ty::I64), f.phi(again, Ty::I64));
    f.pass(count, argument);
    f.pass(so_far, first);
    f.begin(again);
    f.assign(n, count);
    f.assign(total, so_far);
    f.enter_scope();
    f.line(4);
    let (square, product) = (f.variable("square", Scalar::I64), f.value(IMUL64rr, [count; 2]));
    f.assign(square, product);
    f.line(5);
    let sum = f.value(ADD64rr, (so_far, product));
    f.assign(total, sum);
    f.leave();
    f.line(6);
    let fewer = f.value(DEC64r, count);
    f.assign(n, fewer);
    f.pass(count, fewer);
    f.pass(so_far, sum);
    f.inst(JCC_1, (again, GREATER));
    f.begin(end);
    f.line(7);
    f.ret(&[sum]);
    f.finish()
}
