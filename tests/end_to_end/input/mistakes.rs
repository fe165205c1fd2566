//! Files that are not what the command needs.

use std::process::Command;

use mirecs_tests::paths::{fixture, mirecs};

/// Standard output after success, or else standard error.
fn run(arguments: &str, file: &str) -> Result<String, String> {
    let mut command = Command::new(mirecs());
    let output = command.arg("run").args(arguments.split(' ')).arg(fixture(file)).output().unwrap();
    if output.status.success() {
        return Ok(String::from_utf8(output.stdout).unwrap());
    }
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    Err(String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_mistake_is_named_once_with_its_remedy() {
    let early = "sinking/w10-sink-past-assignment-in-middle-block.mir";
    for (passes, file, message) in [
        ("none", "text/runtime.ll", "this is LLVM IR, not MIR: make MIR from it with `llc-22 "),
        ("livedebugvalues", early, " -stop-before=livedebugvalues"),
        ("postrapseudos", early, " -stop-before=postrapseudos"),
        ("machine-sink", "sample/x86.mir", " -stop-before=machine-sink"),
        ("aarch64-expand-pseudo", "sample/x86.mir", "[wrong-target]"),
        ("none", "text/older/19-a64.mir", "from LLVM 20 or older"),
        ("none", "text/older/19-a64-simplified.mir", "from LLVM 19 or older"),
        ("none", "text/older/16-a64-simplified.mir", "from LLVM 19 or older"),
    ] {
        let errors = run(&format!("-p {passes}"), file).map(drop).expect_err(file);
        assert_eq!(errors.matches(message).count(), 1, "{errors}");
    }
}

#[test]
fn older_x86_subregister_numbers_mean_what_they_did() {
    let mir = run("-p livedebugvalues", "text/older/16-x86-simplified.mir").unwrap();
    assert!(mir.contains("DW_OP_LLVM_arg, 0), $eax") || mir.contains("DBG_VALUE $eax"), "{mir}");
}

/// Runs mirecs on one x86-64 function, given its text after `name:`.
fn run_on(arguments: &str, function: &str) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("%YAML 1.2\n---\nname: {function}\n")).unwrap();
    run(&format!("--triple x86_64-linux-gnu {arguments}"), file.path().to_str().unwrap())
}

#[test]
fn a_frame_that_is_not_laid_out_is_the_wrong_stage() {
    let function = "f\nstack: [ { id: 0, size: 8 } ]\nbody: |\n  bb.0:
    $rax = MOV64rm %stack.0, 1, $noreg, 0, $noreg";
    let errors = run_on("-p livedebugvalues", function).unwrap_err();
    assert!(errors.contains("needs a frame that is laid out"), "{errors}");
}

#[test]
fn a_source_name_leads_to_its_symbol() {
    let errors = run_on("--function stop", "_Z4stopv\nbody: |\n  bb.0:\n    RET64").unwrap_err();
    assert!(errors.ends_with("such as _Z4stopv\n"), "{errors}");
}

#[test]
fn an_x87_comparison_needs_no_top_of_stack() {
    let function = "f\nbody: |\n  bb.0:
    UCOM_FIPr $st1, implicit-def $eflags, implicit-def $fpsw, implicit $fpcw\n    RET64";
    assert!(run_on("-p machineverifier", function).unwrap().contains("UCOM_FIPr $st1"));
}
