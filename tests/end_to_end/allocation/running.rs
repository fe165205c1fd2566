//! Running x86-64 code, which calls and is called by Rust.
#![allow(unsafe_code, improper_ctypes_definitions)]

use std::arch::x86_64::__m128i;
use std::ffi::c_char;
use std::mem::transmute;

use mirecs::builder::{NO_REG, Program, Ty};
use mirecs::engine::target::Triple;
use mirecs::jit::Jit;
use mirecs::systems::allocate::{Algorithm, AllocateOptions};
use mirecs::{Pass, Pipeline};
use mirecs_tests::allocation::{self, Sample, argument};

use super::{ALGORITHMS, seeds};

fn jit(algorithm: Algorithm) -> Jit {
    let pipeline = Pipeline::new(Pass::from_ssa(Triple::HOST.arch));
    Jit::new().with_pipeline(pipeline.with_resource(AllocateOptions { algorithm, check: true }))
}

/// The first bytes of `bits`, as a number or a vector.
fn from_bits<T: Copy>(bits: u128) -> T {
    // SAFETY: it is only used for plain data of at most 16 bytes.
    unsafe { std::mem::transmute_copy(&bits) }
}

fn to_bits<T: Copy>(value: T) -> u128 {
    let mut bits = 0u128;
    // SAFETY: likewise.
    unsafe { (&raw mut bits).cast::<T>().write(value) };
    bits
}

macro_rules! with_signature {
    ($($name:ident: $ty:ty),+) => {
        extern "C" fn host($($name: $ty),+) -> u64 {
            allocation::host(&[$(to_bits($name)),+])
        }

        /// # Safety
        /// `entry` must be a sample's.
        unsafe fn enter(entry: *const u8) -> u64 {
            let mut arguments = (0..).map(argument);
            // SAFETY: this is the samples' signature.
            let entry: extern "C" fn($($ty),+) -> u64 = unsafe { transmute(entry) };
            entry($(from_bits::<$ty>(arguments.next().unwrap())),+)
        }
    };
}

with_signature! {
    a: u32, b: f64, c: __m128i, d: f32, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: f64,
    m: f64, n: f64, o: f64, p: f64, q: u32, r: __m128i, s: f32, t: u64, u: f64, v: f32, w: __m128i
}

#[test]
fn random_programs_give_the_interpreters_results() {
    for algorithm in ALGORITHMS {
        let mut jit = jit(algorithm);
        jit.define("host", host as *const ());
        for seed in seeds(30) {
            let (sample, mut program) = (Sample::new(seed), Program::new(Triple::HOST));
            sample.add_to(&mut program, true);
            let loaded = jit.load(&program).unwrap();
            let entry = loaded.function::<fn()>(&sample.entry()).unwrap().address();
            // SAFETY: it is the sample's entry, and stays loaded.
            assert_eq!(
                unsafe { enter(entry.cast()) },
                sample.result(),
                "seed {seed}, {algorithm:?}"
            );
        }
    }
}

#[test]
fn a_variadic_callee_finds_its_arguments() {
    unsafe extern "C" {
        fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> i32;
    }
    let mut program = Program::new(Triple::HOST);
    let mut f = program.function("show");
    let mut arguments = [Ty::I64; 3].map(|ty| f.argument(ty)).to_vec();
    for number in 1..=9 {
        let integer = f.value("MOV64ri", number);
        arguments.extend([integer, f.value("CVTSI642SDrr", integer)]);
    }
    let [length] = f.call_variadic("@snprintf", &arguments, [Ty::I32]);
    f.ret(&[length]);
    f.finish().unwrap();
    for algorithm in ALGORITHMS {
        let mut jit = jit(algorithm);
        jit.define("snprintf", snprintf as *const ());
        let loaded = jit.load(&program).unwrap();
        let show = loaded.function::<fn(*mut u8, usize, *const u8) -> i32>("show").unwrap();
        let (mut text, format) = ([0; 64], "%ld %.1f,".repeat(9) + "\0");
        // SAFETY: the buffer has that size, and the format asks for what is passed.
        let length = unsafe { show.call(text.as_mut_ptr(), text.len(), format.as_ptr()) };
        let expected: String = (1..=9).map(|number| format!("{number} {number}.0,")).collect();
        assert_eq!(&text[..length as usize], expected.as_bytes());
    }
}

#[test]
fn wide_vectors_are_spilled_whole() {
    extern "C" fn nothing() {}
    let mut program = Program::new(Triple::HOST);
    let mut f = program.function("reverse");
    let (data, at) = (f.argument(Ty::I64), |index: i32| (1, NO_REG, 32 * index, NO_REG));
    let vectors: Vec<_> = (0..3).map(|index| f.value("VMOVUPSYrm", (data, at(index)))).collect();
    let [] = f.call("@nothing", &[], []);
    for (index, vector) in (0..3).rev().zip(vectors) {
        f.inst("VMOVUPSYmr", (data, at(index), vector));
    }
    f.ret(&[]);
    f.finish().unwrap();
    for algorithm in ALGORITHMS {
        let mut jit = jit(algorithm);
        jit.define("nothing", nothing as *const ());
        let loaded = jit.load(&program).unwrap();
        let reverse = loaded.function::<fn(*mut [u8; 32])>("reverse").unwrap();
        if is_x86_feature_detected!("avx") {
            let mut data = [[1; 32], [2; 32], [3; 32]];
            // SAFETY: it accesses three vectors.
            unsafe { reverse.call(data.as_mut_ptr()) };
            assert_eq!(data, [[3; 32], [2; 32], [1; 32]]);
        }
    }
}
