//! Input as it really comes: by mistake, from another LLVM, damaged, huge or past a limit.

mod exercise;
#[cfg(target_os = "linux")]
mod limits;
mod mistakes;
mod misuse;
mod mutate;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use exercise::{Exerciser, Reach};
use mirecs_tests::paths::{fixture, workspace};

/// The small fixtures, and the first function of each sample.
fn seeds() -> Vec<String> {
    let files = |folder| fs::read_dir(fixture(folder)).unwrap().map(|it| it.unwrap().path());
    let mut paths: Vec<_> =
        ["expand", "sinking", "verify", "sample"].into_iter().flat_map(files).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "mir"));
    paths.sort();
    let start = |text: String| text.split_inclusive("\n...\n").take(2).collect();
    paths.iter().map(|path| start(fs::read_to_string(path).unwrap())).collect()
}

/// `MUTANTS` sets how many inputs are tried, and `MUTANT_SEED` which.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

#[test]
fn no_damaged_file_breaks_a_pass() {
    let mut random = fastrand::Rng::with_seed(setting("MUTANT_SEED", 1));
    let (seeds, mut exerciser, mut reached) = (seeds(), Exerciser::default(), Vec::new());
    for seed in seeds.iter().cycle().take(setting("MUTANTS", 1000) as usize) {
        let text =
            (0..random.u8(1..4)).fold(seed.clone(), |text, _| mutate::mutate(&text, &mut random));
        let Ok(reach) = catch_unwind(AssertUnwindSafe(|| exerciser.run(text.as_bytes()))) else {
            let path = workspace().join("target/mutant.mir");
            fs::write(&path, text).unwrap();
            panic!("the file is {}", path.display());
        };
        reached.push(reach);
    }
    for wanted in [Reach::Unreadable, Reach::Invalid, Reach::Valid] {
        let count = reached.iter().filter(|&&reach| reach == wanted).count();
        assert!(count > reached.len() / 20, "only {count} files were {wanted:?}");
    }
}

#[test]
fn no_misuse_of_the_builder_breaks_it_or_a_pass() {
    let mut random = fastrand::Rng::with_seed(setting("MUTANT_SEED", 1));
    let (mut misuser, mut bytes) = (misuse::Misuser::default(), [0; 400]);
    let (count, mut accepted, mut compiled) = (setting("MUTANTS", 1000) as usize, 0, 0);
    for _ in 0..count {
        random.fill(&mut bytes);
        let reached = misuser.run(&bytes);
        (accepted, compiled) = (accepted + reached.0, compiled + reached.1);
    }
    assert!(accepted > count / 2 && compiled > count / 10, "{accepted} and {compiled}");
}
