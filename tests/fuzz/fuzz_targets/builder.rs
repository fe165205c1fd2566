//! Fuzzes the builder, and the passes behind it.
#![no_main]

#[path = "../../end_to_end/input/misuse.rs"]
mod misuse;

use std::sync::{LazyLock, Mutex};

use libfuzzer_sys::fuzz_target;
use misuse::Misuser;

static MISUSER: LazyLock<Mutex<Misuser>> = LazyLock::new(Mutex::default);

fuzz_target!(|bytes: &[u8]| {
    MISUSER.lock().unwrap().run(bytes);
});
