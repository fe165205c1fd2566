//! Compiling a Toy program with every check on, and comparing what it does with the interpreter.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mirecs::builder::Program;
use mirecs::engine::ir::Function;
use mirecs::engine::target::Triple;
use mirecs::jit::{Algorithm, Jit, Loaded};
use mirecs::systems::allocate::AllocateOptions;
use mirecs::{Emit, Pass, Pipeline, Workers};

use super::ast::Module;
use super::interpreter::{Number, expected_output};
use super::{PRINT_FLOAT, PRINT_INT, lower};
use crate::{Flavour, locations, run};

/// Both of the allocator's algorithms.
pub const ALGORITHMS: [Algorithm; 2] = [Algorithm::SinglePass, Algorithm::Optimising];
/// The name that debuggers know every program's source by.
pub const FILE: &str = "program.toy";

thread_local! {
    static OUTPUT: RefCell<Vec<Number>> = const { RefCell::new(Vec::new()) };
}

extern "C" fn print_int(value: i64) {
    OUTPUT.with_borrow_mut(|output| output.push(Number::Int(value)));
}

extern "C" fn print_float(value: f64) {
    OUTPUT.with_borrow_mut(|output| output.push(Number::Float(value)));
}

/// The symbols that programs need. What they print is kept for [`output_of`].
pub const HOST_FUNCTIONS: [(&str, *const ()); 2] =
    [(PRINT_INT, print_int as *const ()), (PRINT_FLOAT, print_float as *const ())];

/// What a compiled `main` prints, and then its result.
pub fn output_of(main: impl FnOnce() -> i64) -> Vec<Number> {
    print_int(main());
    OUTPUT.take()
}

/// `jit`, with the host functions defined.
pub fn equip(mut jit: Jit) -> Jit {
    HOST_FUNCTIONS.into_iter().for_each(|(name, address)| jit.define(name, address));
    jit
}

/// The [`output_of`] a Toy program that has been loaded.
pub fn run_loaded(loaded: &Loaded) -> Result<Vec<Number>> {
    let main = loaded.function::<fn() -> i64>("main")?;
    // SAFETY: the parser checked the signature, and Toy has no pointers.
    #[allow(unsafe_code)]
    Ok(output_of(|| unsafe { main.call() }))
}

/// Picks a module's instructions.
pub fn build(module: &Module, triple: Triple) -> Result<Program> {
    let mut program = Program::new(triple);
    lower(module, FILE, &mut program)?;
    Ok(program)
}

/// The JIT's pipeline for any target, with regalloc2's checker on.
fn checked_pipeline(triple: Triple, algorithm: Algorithm) -> Pipeline {
    let options = AllocateOptions { algorithm, check: true };
    Pipeline::new(Pass::from_ssa(triple.arch)).with_resource(options).with_emit(Emit::Code)
}

fn compare(module: &Module, output: &[Number]) -> Result<()> {
    let expected = expected_output(module);
    ensure!(output == expected, "it gave {output:?}, and the interpreter gave {expected:?}");
    Ok(())
}

/// Judges programs under one algorithm. It keeps its compilers, so stale scratch memory would show.
pub struct Judge {
    jit: Jit,
    checked: [(Triple, Workers); 2],
}

impl Judge {
    /// A judge of this algorithm.
    pub fn new(algorithm: Algorithm) -> Self {
        let workers = |triple| (triple, Workers::new(checked_pipeline(triple, algorithm)));
        Self {
            jit: equip(Jit::new().with_algorithm(algorithm)),
            checked: [Triple::X86_64_LINUX, Triple::AARCH64_LINUX].map(workers),
        }
    }

    /// Runs the allocation and location checkers for both targets, and then the program in this process.
    pub fn judge(&mut self, module: &Module) -> Result<()> {
        for (triple, workers) in &mut self.checked {
            let program = build(module, *triple)?;
            let verdicts =
                workers.compile(&program, |_, it| check_locations(it.components::<&Function>()));
            for verdict in verdicts {
                verdict.with_context(|| *triple)?.with_context(|| *triple)?;
            }
        }
        compare(module, &run_loaded(&self.jit.load(&build(module, Triple::HOST)?)?)?)
    }
}

fn check_locations(function: &Function) -> Result<()> {
    let after = locations::Pass::default().run(function);
    let report = mirecs::systems::check::check(function, &after)?;
    let wrong = locations::list(function, &after, report.wrong.iter().map(|it| &it.stretch));
    ensure!(wrong.is_empty(), "wrong locations:\n{wrong}");
    Ok(())
}

/// Compiles a module for AArch64, and links it into an executable in `directory`.
pub fn link_for_aarch64(
    module: &Module,
    algorithm: Algorithm,
    directory: &Path,
) -> Result<PathBuf> {
    let triple = Triple::AARCH64_LINUX;
    let [object, driver, executable] =
        ["toy.o", "driver.c", "toy"].map(|name| directory.join(name));
    let mut workers = Workers::new(checked_pipeline(triple, algorithm));
    fs::write(&object, workers.compile_to_object(&build(module, triple)?)?)?;
    fs::write(&driver, include_str!("driver.c"))?;
    Flavour::A64.link(&[&object, &driver], &executable)?;
    Ok(executable)
}

/// Runs a module under qemu, and compares its output with the interpreter's.
pub fn judge_on_aarch64(module: &Module, algorithm: Algorithm) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let executable = link_for_aarch64(module, algorithm, directory.path())?;
    let number = |line: &str| -> Result<Number> {
        let (ty, bits) = line.split_once(' ').context("a line has a type")?;
        let bits: i64 = bits.parse()?;
        Ok(if ty == "int" { Number::Int(bits) } else { Number::Float(f64::from_bits(bits as u64)) })
    };
    let printed = run(&mut Flavour::A64.execute(&executable))?;
    compare(module, &printed.lines().map(number).collect::<Result<Vec<_>>>()?)
}
