//! Our LiveDebugValues on generated functions, judged by the checker.
//!
//! `MIRECS_CASES` sets how many random functions there are, and `MIRECS_SEED` the first seed.

use std::path::Path;

use mirecs_engine::ir::Function;
use mirecs_engine::mir::print_standalone;
use mirecs_systems::check::{Counts, Report};
use mirecs_systems::generate::{Generator, Options, Pattern};
use mirecs_tests::locations::{Pass, VARIANTS, list, random_options, shrink};

/// How many failures are cut down and written out.
const MOST_SHOWN: usize = 12;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("it should be a number"))
}

/// Writes a small function that still fails, and returns its path.
fn reproducer(name: &str, function: Function, fails: fn(Option<Report>) -> bool) -> String {
    let small = shrink(function, |function| fails(Pass::default().judge(function)));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.mir"));
    std::fs::write(&path, print_standalone(&[small])).unwrap();
    path.display().to_string()
}

#[test]
fn no_location_in_random_functions_is_wrong_and_nearly_none_is_lost() {
    let (first, cases) = (setting("MIRECS_SEED", 0), setting("MIRECS_CASES", 2000));
    let is_wrong = |report: Option<Report>| report.is_none_or(|report| !report.wrong.is_empty());
    let is_lossy = |report: Option<Report>| report.is_some_and(|report| !report.losses.is_empty());
    let function = |seed| Generator::new(random_options(seed)).unwrap().function(0);
    let (mut pass, mut counts) = (Pass::default(), Counts::default());
    let (mut wrong, mut lossy) = (Vec::new(), Vec::new());
    for seed in first..first + cases {
        let report = pass.judge(&function(seed));
        counts += report.as_ref().map(|report| report.counts).unwrap_or_default();
        wrong.extend(is_wrong(report.clone()).then_some(seed));
        lossy.extend(is_lossy(report).then_some(seed));
    }
    println!("{counts:?}: {} functions are wrong, and {} have losses", wrong.len(), lossy.len());

    let show = |kind: &str, seeds: &[u64], fails| {
        let write = |&seed| reproducer(&format!("{kind}-{seed}"), function(seed), fails);
        seeds.iter().take(MOST_SHOWN).map(write).collect::<Vec<_>>().join("\n")
    };

    let is_right = wrong.is_empty() && counts.share_described() >= 0.99;
    assert!(
        is_right,
        "see\n{}\n{}",
        show("wrong", &wrong, is_wrong),
        if wrong.is_empty() { show("lost", &lossy, is_lossy) } else { String::new() }
    );
    assert!(counts.available > 50 * cases, "the functions keep too little available");
}

#[test]
fn every_variable_of_every_huge_shape_is_described_throughout() {
    let mut pass = Pass::default();
    let is_steady = |pattern| !matches!(pattern, Pattern::Random | Pattern::DebugUsers);
    for &(name, pattern) in Pattern::NAMED.iter().filter(|(_, pattern)| is_steady(*pattern)) {
        for (triple, form) in VARIANTS {
            let (blocks, instructions, variables) = (40, 600, 12);
            let small = Options::new(triple, 7);
            let options = Options { pattern, form, blocks, instructions, variables, ..small };
            let before = Generator::new(options).unwrap().function(0);
            let Report { counts, wrong, losses } = pass.judge(&before).unwrap();
            assert_eq!(wrong, [], "{name} {options:?}");
            assert_eq!(list(&before, &before, &losses), "", "{name} {options:?}");

            // Only the first assignments and the epilogue may lack a variable.
            let code = before.all_insts().filter(|&inst| before.debug_value(inst).is_none());
            let throughout = (code.count() - 2 * variables - 15) * variables;
            assert!(counts.described >= throughout as u64, "{name} {options:?}: {counts:?}");
        }
    }
}
