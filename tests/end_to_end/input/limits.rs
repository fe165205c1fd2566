//! The program under caps on memory and processor time, which quadratic work or a table sized by
//! a number in the text would break.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use mirecs_tests::paths::mirecs;
use tempfile::NamedTempFile;

const CAPS: &str = r#"ulimit -v 400000 && ulimit -t 20 && exec "$@""#;

/// The size of the output, or else the errors.
fn run_file(passes: &str, path: &Path) -> Result<usize, String> {
    let mut command = Command::new("sh");
    command.args(["-c", CAPS, "sh"]).arg(mirecs()).args(["run", "--threads=1", "-p", passes]);
    let output = command.arg(path).output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(!errors.contains("internal-error"), "{errors:.2000}");
    match output.status.code() {
        Some(0) => Ok(output.stdout.len()),
        Some(1) => Err(errors),
        _ => panic!("{}: {errors:.2000}", output.status),
    }
}

fn run(passes: &str, text: &str) -> Result<usize, String> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    run_file(passes, file.path())
}

/// A function with a variable `!2` and a location `!3`.
fn file(ir: &str, keys: &str, body: &str) -> String {
    format!(
        "--- |\n  target triple = \"x86_64\"\n  define void @f() !dbg !1 {{ ret void }}\n  \
         !1 = distinct !DISubprogram(name: \"f\")\n  !2 = !DILocalVariable(name: \"x\", scope: !1)\n  \
         !3 = !DILocation(line: 1, scope: !1)\n  {ir}\n...\n---\nname: f\n{keys}\nbody: |\n  bb.0:\n    {body}\n"
    )
}

fn repeat(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[test]
fn input_past_a_limit_is_refused() {
    let many = |text: &str| text.repeat(200_000);
    let body = |body: String| file("", "", &body);
    for (text, message) in [
        (body(format!("KILL {}1", many("1, "))), "more than 65535 operands"),
        (body(format!("KILL !DIExpression({}1)", many("DW_OP_neg, "))), "than 4096 operations"),
        (body(format!("KILL {}cfi-type 1", many("cfi-type 1, "))), "repeats an attachment"),
        (body(format!("KILL %0:_(s{}1)", many("0"))), "invalid register type"),
        (body(format!("KILL intrinsic{}", many("("))), "nested more than 256 deep"),
        (file(&format!("!4 = !DILocation(x: {}", many("(")), "", ""), "nested more than 256 deep"),
        (file("", &format!("stack: {}", many("[")), ""), "never closed"),
        (body("bb.4294967296:".into()), "number out of range"),
        (body("KILL %4294967296".into()), "number out of range"),
        (body("KILL debug-instr-number 4294967296".into()), "number out of range"),
        (body("KILL !4294967296".into()), "number out of range"),
    ] {
        let errors = run("none", &text).unwrap_err();
        assert!(errors.contains(message) && errors.len() < 2000, "{message}: {errors:.2000}");
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let sparse = NamedTempFile::new().unwrap();
    File::create(&sparse).unwrap().set_len(1 << 32).unwrap();
    assert!(run_file("none", sparse.path()).unwrap_err().contains("limit of 4 GiB"));
}

#[test]
fn huge_numbers_in_a_tiny_file_cost_nothing() {
    let keys = "\
debugInstrRef: true
frameInfo: { stackSize: 4000000000 }
stack: [ { id: 4294967295, type: spill-slot, offset: -4000000000, size: 4000000000 } ]
debugValueSubstitutions: [ { srcinst: 4294967295, srcop: 0, dstinst: 4294967294, dstop: 0, subreg: 0 } ]";
    let late = "JMP_1 %bb.4294967295
  bb.4294967295 (bb_id 4294967295):
    $rsp = frame-setup SUB64ri32 $rsp, 2000000000, implicit-def $eflags
    $rax = MOV64ri 1, debug-instr-number 4294967294, debug-location !3
    DBG_INSTR_REF !4000000000, !DIExpression(DW_OP_LLVM_arg, 0), dbg-instr-ref(4294967295, 0), debug-location !3
    MOV64mr $rsp, 1, $noreg, 2000000000, $noreg, $rax :: (store (s32000000000) into %stack.4294967295)
    RET64 debug-location !3";
    let ir = "!4000000000 = !DILocalVariable(scope: !1, arg: 65535, type: !DIBasicType(size: 4294967295))";
    run("machineverifier,postrapseudos,x86-expand-pseudo,livedebugvalues", &file(ir, keys, late))
        .unwrap();

    let early = "%4294967295:gr32 = MOV32ri 1\n    %16000000:gr32 = COPY %4294967295\n    RET 0";
    run("machineverifier,machine-sink", &file("", "", early)).unwrap();
}

#[test]
fn reading_and_printing_are_linear() {
    const COUNT: usize = 50_000;
    let many = |text: &str| text.repeat(COUNT);
    let shared_slot = format!(
        "stack: [ {{ id: 0, debug-info-variable: '{}', debug-info-expression: '{}', debug-info-location: '{}' }} ]",
        many("!2"),
        many("!DIExpression()"),
        many("!DILocation(line: 1, column: 2, scope: !1)"),
    );
    let long_name = format!("stack: [ {{ id: 0, name: {} }} ]", many("long"));
    let chain = repeat(COUNT, |at| {
        format!("\n- {{ srcinst: {}, srcop: 0, dstinst: {}, dstop: 0, subreg: 0 }}", at + 2, at + 1)
    });
    let sites = repeat(COUNT, |at| format!("{{ bb: 0, offset: {at} }}, "));
    for (name, text) in [
        ("one slot's variables", file("", &shared_slot, "")),
        ("a long name", file("", &long_name, &many("KILL %stack.0.long\n    "))),
        ("a chain", file("", &format!("debugValueSubstitutions:{chain}"), "")),
        ("call sites", file("", &format!("callSites: [ {sites} ]"), &many("CALL64r $rax\n    "))),
        (
            "blocks",
            file(
                "",
                "",
                &repeat(COUNT, |at| format!("JMP_1 %bb.0\n  bb.{}:\n    ", at * 80_000 + 1)),
            ),
        ),
        (
            "named registers",
            file("", "", &repeat(COUNT, |at| format!("%r{at}:gr8 = IMPLICIT_DEF\n    "))),
        ),
    ] {
        let size = run("none", &text).unwrap_or_else(|errors| panic!("{name}: {errors:.2000}"));
        assert!(size < 4 * text.len(), "{name}");
    }
}

#[test]
fn many_faults_in_one_long_line_are_linear() {
    let body = format!("RET64 {}", ["implicit $rcx"; 10_000].join(", "));
    let errors = run("machineverifier", &file("", "tracksRegLiveness: true", &body)).unwrap_err();
    assert!(errors.contains("[undefined-physical]"), "{errors:.2000}");
}
