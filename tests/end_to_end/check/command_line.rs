//! `mirecs check` and `mirecs gen`.

use std::fs;
use std::process::Command;

use mirecs_tests::paths::{fixture, mirecs};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The exit code, and standard output followed by standard error.
fn run(folder: &TempDir, arguments: &str) -> (i32, String) {
    let output =
        Command::new(mirecs()).current_dir(folder).args(arguments.split(' ')).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn our_output_for_the_samples_passes() {
    let folder = TempDir::new().unwrap();
    // In one, two variables name their slots just before the store that spills them.
    for (name, share) in [("x86", "100.00"), ("a64", "99.88"), ("a64ir", "100.00")] {
        fs::copy(fixture(format!("sample/{name}.mir")), folder.path().join("in.mir")).unwrap();
        assert_eq!(run(&folder, "run -p livedebugvalues in.mir -o out.mir").0, 0);
        let (code, text) = run(&folder, "check in.mir out.mir");
        assert!(code == 0 && text.contains("wrong locations: 0 (0 pairs)"), "{text}");
        assert!(text.contains(&format!(", {share}% (")), "{text}");
    }
}

#[test]
fn a_wrong_location_is_shown_with_its_cause_and_fails() {
    let folder = TempDir::new().unwrap();
    let body = "- $rcx = MOV64rr $rdi\n- DBG_VALUE $rcx, $noreg, x, ()\n+ $rcx = MOV64rr $rdi\n\
                + DBG_VALUE $rcx, $noreg, x, ()\nCALL\nRET64";
    let [before, after] = super::rules::sides("x86_64", "", body);
    let line_of = |text: &str, part| text.lines().position(|line| line.contains(part)).unwrap() + 1;
    let (call, description) = (line_of(&before, "CALL"), line_of(&after, "DBG_VALUE"));
    fs::write(folder.path().join("a.mir"), before).unwrap();
    fs::write(folder.path().join("b.mir"), after).unwrap();

    let (code, text) = run(&folder, "check a.mir b.mir --losses");
    assert_eq!(code, 1);
    for part in [
        "wrong: \"x\" in \"f\", bb.0",
        &format!("destroyed during a.mir:{call}: CALL"),
        "lost: \"x\"",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    let (code, text) = run(&folder, "check a.mir b.mir --json");
    let report: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
    let wrong = &report["wrong"][0];
    assert_eq!(
        json!([
            code,
            wrong["variable"],
            wrong["cause"],
            wrong["culprit"]["line"],
            wrong["description"]["line"]
        ]),
        json!([1, "x", "callee", call, description])
    );
    assert_eq!(report["pairs"]["available_only_as_entry_value"], 2);
}

#[test]
fn a_variable_that_llc_printed_as_an_address_is_reported_as_not_judged() {
    let folder = TempDir::new().unwrap();
    let [before, after] = super::rules::sides("x86_64", "", "DBG_VALUE 1, $noreg, x, ()\nRET64");
    fs::write(folder.path().join("a.mir"), before).unwrap();
    fs::write(folder.path().join("b.mir"), after.replace("$noreg, !3", "$noreg, <0x55d0>"))
        .unwrap();
    let (_, text) = run(&folder, "check a.mir b.mir");
    assert!(text.contains("not judged: 1 DBG_VALUEs"), "{text}");
}

#[test]
fn different_programs_cannot_be_compared() {
    let folder = TempDir::new().unwrap();
    for arguments in
        ["-o a.mir", "--seed 1 -o b.mir", "--functions 2 -o c.mir", "--triple aarch64 -o d.mir"]
    {
        assert_eq!(run(&folder, &format!("gen --shape diamonds {arguments}")), (0, String::new()));
    }
    for (other, message) in
        [("b", "different code"), ("c", "a.mir has no function 'f1'"), ("d", "different targets")]
    {
        let (code, text) = run(&folder, &format!("check a.mir {other}.mir"));
        assert!(code == 1 && text.contains(message), "{text}");
    }
}

#[test]
fn gen_refuses_sizes_that_it_cannot_make() {
    let folder = TempDir::new().unwrap();
    let (code, text) = run(&folder, "gen --blocks 99999999999");
    assert!(code == 1 && text.contains("cannot generate more than"), "{text}");
    assert_eq!(run(&folder, "gen --functions 0").0, 2);
}
