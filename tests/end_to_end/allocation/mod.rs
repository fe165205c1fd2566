//! Register allocation, the calling conventions and frame layout.
//!
//! `MIRECS_CASES` sets how many random programs there are, and `MIRECS_SEED` the first seed.

mod constructs;
mod random;
mod refusals;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod running;

use std::ops::Range;

use mirecs::engine::target::Triple;
use mirecs::systems::allocate::Algorithm;

const ALGORITHMS: [Algorithm; 2] = [Algorithm::Optimising, Algorithm::SinglePass];
const TRIPLES: [Triple; 2] = [Triple::X86_64_LINUX, Triple::AARCH64_LINUX];

fn seeds(count: u64) -> Range<u64> {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse().expect("a number"));
    let first = setting("MIRECS_SEED").unwrap_or(0);
    first..first + setting("MIRECS_CASES").unwrap_or(count)
}
