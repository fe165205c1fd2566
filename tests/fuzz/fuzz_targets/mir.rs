//! Fuzzes the MIR reader, and every pass behind it.
#![no_main]

#[path = "../../end_to_end/input/exercise.rs"]
mod exercise;
#[path = "../../end_to_end/input/mutate.rs"]
mod mutate;

use std::sync::{LazyLock, Mutex};

use exercise::Exerciser;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

static EXERCISER: LazyLock<Mutex<Exerciser>> = LazyLock::new(Mutex::default);

fuzz_target!(|bytes: &[u8]| {
    EXERCISER.lock().unwrap().run(bytes);
});

// Few changes to bytes get past the reader, so most changes are to tokens and lines.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    match str::from_utf8(&data[..size]) {
        Ok(text) if random.u8(..4) != 0 => {
            let mutant = mutate::mutate(text, &mut random);
            let size = mutant.len().min(max_size);
            data[..size].copy_from_slice(&mutant.as_bytes()[..size]);
            size
        }
        _ => fuzzer_mutate(data, size, max_size),
    }
});
