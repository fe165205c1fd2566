//! LLVM's own tests of `aarch64-expand-pseudo`, judged by their CHECK lines.

use std::fs;
use std::process::Command;

use anyhow::Result;
use mirecs_tests::{paths, run};

use super::llc;

/// Runs mirecs on a test, after llc's passes in `earlier`, and FileCheck on what `edit` makes of the result.
fn check(
    name: &str,
    triple: &str,
    earlier: Option<&str>,
    edit: fn(String) -> String,
) -> Result<()> {
    let test = paths::shared().join(format!("llvm-tests/aarch64-expand-pseudo/{name}.mir"));
    let scratch = tempfile::tempdir()?;
    let [input, output] = ["in.mir", "out.mir"].map(|name| scratch.path().join(name));
    let (text, options) =
        (fs::read_to_string(&test)?, [format!("-mtriple={triple}"), "-mattr=+mte".into()]);
    fs::write(&input, earlier.map_or(Ok(text.clone()), |pass| llc(&text, pass, &options))?)?;
    let mut mirecs = Command::new(paths::mirecs());
    let ours =
        run(mirecs.args(["run", "-p", "aarch64-expand-pseudo", "--triple", triple]).arg(&input))?;
    // The CHECK lines are written for llc's way of numbering metadata.
    fs::write(&output, edit(llc(&ours, "none", &options)?))?;
    run(Command::new("FileCheck-22").arg(test).arg("--input-file").arg(output)).map(drop)
}

#[test]
fn check_lines_match() -> Result<()> {
    check("addg_subg", "aarch64", Some("prologepilog"), |text| text)?;
    check("expand-load-got-pseudo", "aarch64-unknown-linux-gnu", None, |text| text)?;
    check("expand-movi-renamable", "arm64-apple-darwin", None, |text| text)?;
    check("movimm-wzr", "aarch64--linux-gnu", None, |text| text)
}

#[test]
fn check_lines_match_but_for_a_flag_that_llc_drops() -> Result<()> {
    check("expand-subs-pseudo", "aarch64-unknown-linux-gnu", None, |text| {
        assert_eq!(text.matches("= nsw SUBSWrs").count(), 2, "{text}");
        text.replace("= nsw ", "= ")
    })
}

#[test]
fn sve_arithmetic_is_refused_by_name() {
    let error =
        check("sve-pseudos-expand-undef", "aarch64-linux-gnu", None, |text| text).unwrap_err();
    for name in ["FADD_ZPZZ_S_UNDEF", "MLS_ZPZZZ_B_UNDEF", "MLA_ZPZZZ_B_UNDEF", "FADD_ZPZZ_D_UNDEF"]
    {
        assert!(error.to_string().contains(&format!("cannot expand {name}")), "{error}");
    }
}
