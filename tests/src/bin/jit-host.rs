//! A program with a JIT in it, for the tests that need a whole process: under gdb, or to count its memory.
//!
//! `jit-host inlined`, `jit-host cycles COUNT`, or `jit-host toy FILE [single-pass]`.
#![allow(unsafe_code)]

use std::num::NonZeroUsize;
use std::{env, fs, thread};

use anyhow::{Result, bail, ensure};
use mirecs::builder::{NO_REG, Program, Scalar, implicit};
use mirecs::engine::target::Triple;
use mirecs::jit::{Algorithm, Jit};
use mirecs_tests::small_functions::{self, add_allocated, add_ssa};
use mirecs_tests::toy::{self, running};

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match *arguments.iter().map(String::as_str).collect::<Vec<_>>() {
        ["inlined"] => run_inlined(),
        ["cycles", count] => report_growth(count.parse()?),
        ["toy", file] => run_toy(file, Algorithm::Optimising),
        ["toy", file, "single-pass"] => run_toy(file, Algorithm::SinglePass),
        _ => bail!("wrong usage"),
    }
}

fn run_toy(file: &str, algorithm: Algorithm) -> Result<()> {
    let (source, arena) = (fs::read_to_string(file)?, toy::Bump::new());
    let program = running::build(&toy::parse(&source, &arena)?, Triple::HOST)?;
    let loaded = running::equip(Jit::new().with_algorithm(algorithm)).load(&program)?;
    println!("{:?}", running::run_loaded(&loaded)?);
    Ok(())
}

/// Runs `outer(7)` of this source, in a batch with other functions.
///
/// ```text
///  2 fn twice(x) {          10 fn outer(a) {
///  3     let doubled = x + x;   11     let spilled = a * 3;
///  4     return doubled; }      12     let kept = a + 100;
///                               13     return twice(kept) + spilled; }
/// ```
#[inline(never)]
fn run_inlined() -> Result<()> {
    let mut program = Program::new(Triple::HOST);
    add_allocated(&mut program, "before", 0)?;
    let file = program.file("inlined.src");
    let mut f = program.function("outer");
    let slot = ("$rsp", 1, NO_REG, 8, NO_REG);
    f.line(10);
    let a = f.parameter("a", Scalar::I64);
    f.assign(a, "$rdi");
    f.set_stack_size(24);
    f.spill_slot(-24, 8);
    f.inst("SUB64ri32", ("$rsp", "$rsp", 24));
    f.cfa_is("$rsp", 32);
    f.line(11);
    let (spilled, triple) =
        (f.variable("spilled", Scalar::I64), f.inst("IMUL64rri32", ("$rcx", "$rdi", 3)));
    f.assign(spilled, triple);
    f.inst("MOV64mr", (slot, "$rcx"));
    f.line(12);
    let kept = f.variable("kept", Scalar::I64);
    let sum = f.inst("LEA64r", ("$rcx", "$rdi", 1, NO_REG, 100, NO_REG));
    f.assign(kept, sum);
    f.line(13);
    f.enter_inlined("twice", file, 2);
    let x = f.parameter("x", Scalar::I64);
    f.assign(x, sum);
    f.line(3);
    let doubled = f.variable("doubled", Scalar::I64);
    let double = f.inst("LEA64r", ("$rdx", "$rcx", 1, "$rcx", 0, NO_REG));
    f.assign(doubled, double);
    f.line(4);
    f.inst("MOV64rr", ("$rax", "$rdx"));
    f.leave();
    f.inst("ADD64rm", ("$rax", "$rax", slot));
    f.inst("ADD64ri32", ("$rsp", "$rsp", 24));
    f.cfa_is("$rsp", 8);
    f.inst("RET64", implicit("$rax"));
    f.finish()?;

    let loaded = Jit::new().load(&program)?;
    // SAFETY: the function has this signature, and touches only its own frame.
    let result = unsafe { loaded.function::<fn(i64) -> i64>("outer")?.call(7) };
    drop(loaded);
    println!("outer gave {result}");
    Ok(())
}

const THREADS: usize = 4;

/// Compiles, runs and drops `count` batches, shared among threads.
fn run_cycles(count: usize) -> Result<()> {
    let work = || {
        let (mut jit, mut program) = (Jit::new(), Program::new(Triple::HOST));
        for start in 0..(count / THREADS) as i32 {
            program.clear();
            let add = if start % 4 == 0 { add_ssa } else { add_allocated };
            let mut ids = vec![add(&mut program, "first", start)?];
            // Now and then a new compiler, and a batch large enough for its second thread.
            if start % 250 == 0 {
                jit = Jit::new().with_threads(NonZeroUsize::MIN.saturating_add(1));
                for index in 0..20 {
                    ids.push(add_ssa(&mut program, &format!("f{index}"), start)?);
                }
            }
            let loaded = jit.load(&program)?;
            for id in ids {
                // SAFETY: the functions have this signature, and touch no memory.
                let result = unsafe { loaded.function_by_id::<fn(i64) -> i64>(id)?.call(5) };
                ensure!(result == small_functions::result(start, 5));
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(work));
        threads.into_iter().try_for_each(|thread| thread.join().expect("no cycle panics"))
    })
}

/// The bytes that `malloc` has given out, to Rust and to the unwinder, and those that are mapped as code.
fn memory_in_use() -> Result<[i64; 2]> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let executable = maps.lines().filter(|line| line.contains("xp ")).map(|line| {
        let mut ends = line.split([' ', '-']).map(|end| i64::from_str_radix(end, 16));
        Some(-ends.next()?.ok()? + ends.next()?.ok()?)
    });
    let executable = executable.flatten().sum();
    // SAFETY: it has no preconditions.
    let heap = unsafe { libc::mallinfo2() };
    Ok([(heap.uordblks + heap.hblkhd) as i64, executable])
}

/// Prints how many bytes of heap and of executable memory `count` cycles leave behind.
fn report_growth(count: usize) -> Result<()> {
    // Tables and arenas that are made once are no leak.
    run_cycles(400)?;
    let before = memory_in_use()?;
    run_cycles(count)?;
    let after = memory_in_use()?;
    println!("{} {}", after[0] - before[0], after[1] - before[1]);
    Ok(())
}
