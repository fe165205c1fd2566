//! `mirecs explain`, and the data behind `mirecs report`.

use std::fs;
use std::process::{Command, Output};

use mirecs_engine::ir::Function;
use mirecs_engine::mir;
use mirecs_engine::target::OpcodeFlags;
use mirecs_systems::explain::{Cause, Explainer, Status};
use mirecs_systems::generate::Generator;
use mirecs_systems::live_debug_values::{LocationFinder, Locations};
use mirecs_tests::locations::{Pass, random_options};
use mirecs_tests::paths::{fixture, mirecs};
use mirecs_tests::sinking::module;
use mirecs_tests::{Flavour, run};
use serde_json::{Value, json};
use tempfile::TempDir;

const X_IS_1: &str = "DBG_INSTR_REF !7, !DIExpression(DW_OP_LLVM_arg, 0), dbg-instr-ref(1, 0)";
const DEFINE_1: &str = "$rcx = MOV64rm $rdi, 1, $noreg, 0, $noreg, debug-instr-number 1";
const CALL: &str = "CALL64r $rdi, csr_64, implicit $rsp, implicit $ssp";

/// An x86-64 function. `;` separates lines, and an instruction with no location gets `!10`.
fn function(body: &str) -> String {
    let locate = |line: &str| match line.trim() {
        line if line.contains(':') || line.contains("debug-location") => format!("{line}\n"),
        line if line.contains(' ') => format!("{line}, debug-location !10\n"),
        line => format!("{line} debug-location !10\n"),
    };
    let lines: String = body.split(';').map(locate).collect();
    module(Flavour::X86, body.contains("DBG_INSTR_REF"), &format!("bb.0:\n{lines}"))
}

/// Runs mirecs in a folder that holds `files`.
fn outcome(files: &[(&str, &str)], arguments: &str, variables: &[&str]) -> Output {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new(mirecs());
    command.current_dir(&folder).env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
    command.args(arguments.split(' ')).envs(variables.iter().map(|name| (name, "1")));
    command.output().unwrap()
}

fn printed(files: &[(&str, &str)], arguments: &str) -> String {
    let Output { status, stdout, stderr } = outcome(files, arguments, &[]);
    assert!(status.success() && stderr.is_empty(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn explain(text: &str) -> String {
    printed(&[("f.mir", text)], "explain f.mir --function f --variable x")
}

#[track_caller]
fn assert_says(body: &str, expected: &[&str]) {
    let text = explain(&function(body));
    let mut lines = text.lines();
    for line in expected {
        assert!(lines.any(|it| it.trim().starts_with(line)), "no {line:?} in its place:\n{text}");
    }
}

#[test]
fn an_overwrite_is_blamed_on_what_ends_the_last_copy() {
    for assign in [X_IS_1, "DBG_VALUE $rcx, $noreg, !7, !DIExpression()"] {
        let writes = "$rdx = MOV64rr $rcx; $ecx = MOV32ri 1; $dl = MOV8ri 2";
        assert_says(
            &format!("{DEFINE_1}; {assign}; {writes}; RET64"),
            &[
                "has a location at 3 of 5 instructions in scope",
                "optimised out: not assigned yet",
                "in $rdx",
                "optimised out: overwritten by `$dl = MOV8ri 2` (bb.0, f.c:2)",
            ],
        );
    }
}

#[test]
fn a_call_is_blamed_in_later_blocks_too() {
    let body = format!("successors: %bb.1; {DEFINE_1}; {X_IS_1}; NOOP; {CALL}; bb.1:; RET64");
    assert_says(&body, &["in $rcx", "optimised out: destroyed by the call `CALL64r $rdi, csr_64`"]);
    assert_eq!(explain(&function(&body)).matches("optimised out").count(), 2);
}

#[test]
fn a_join_lists_what_each_path_brings() {
    assert_says(
        &format!(
            "successors: %bb.1, %bb.2; {DEFINE_1}; {X_IS_1}; JCC_1 %bb.2, 4, implicit undef $eflags;
             bb.1:; successors: %bb.2; $ecx = MOV32ri 1; bb.2:; RET64"
        ),
        &[
            "optimised out: paths disagree at the join bb.2",
            "from bb.0: in $rcx",
            "from bb.1: overwritten by `$ecx = MOV32ri 1`",
        ],
    );
}

#[test]
fn a_loop_is_blamed_for_what_it_writes() {
    assert_says(
        &format!(
            "successors: %bb.1; {DEFINE_1}; {X_IS_1}; bb.1:; successors: %bb.1; NOOP;
             $ecx = MOV32ri 1; JMP_1 %bb.1"
        ),
        &[
            "optimised out: paths disagree at the join bb.1",
            "from bb.0: in $rcx",
            "from bb.1: round a loop that runs `$ecx = MOV32ri 1`",
        ],
    );
}

#[test]
fn an_assignment_that_gives_no_location_says_what_became_of_the_value() {
    let undefined = "DBG_VALUE $noreg, $noreg, !7, !DIExpression()";
    for (body, cause) in [
        (X_IS_1.to_owned(), "its definition was deleted"),
        (undefined.to_owned(), "an earlier pass deleted its definition"),
        (format!("{DEFINE_1}; {CALL}; {X_IS_1}"), "destroyed by the call"),
        (format!("{X_IS_1}; NOOP; {DEFINE_1}"), "its value is computed only later, by `$rcx ="),
        ("NOOP".to_owned(), "earlier passes deleted every assignment"),
    ] {
        assert_says(&format!("{body}; RET64"), &[&format!("optimised out: {cause}")]);
    }
}

#[test]
fn an_inlined_variable_is_out_of_scope_in_its_caller() {
    let inlined = "DBG_VALUE 7, $noreg, !7, !DIExpression(), debug-location !11";
    assert_says(
        &format!("NOOP; {inlined}; NOOP debug-location !11; RET64"),
        &["x in f, in f, inlined at f.c:2", "out of scope", "the constant 7", "out of scope"],
    );
}

#[test]
fn source_lines_are_quoted_and_cannot_drive_a_terminal() {
    let text = function("RET64").replace(r#"directory: "/""#, r#"directory: ".""#);
    let files = [("f.mir", text.as_str()), ("f.c", "\n\treturn \u{1b}[2J;\n")];
    let listing = printed(&files, "explain f.mir --variable x");
    assert!(listing.contains("f.c:2  return \\u{1b}[2J;\n"), "{listing}");
    let is_coloured =
        |variables| outcome(&files, "explain f.mir --variable x", variables).stdout.contains(&0x1b);
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]) && !is_coloured(&[]));
}

#[test]
fn an_unknown_variable_is_answered_with_the_known_ones() {
    let failed = outcome(&[("f.mir", &function("RET64"))], "explain f.mir --variable w", &[]);
    assert_eq!((failed.status.code(), failed.stdout), (Some(1), Vec::new()));
    let message = String::from_utf8(failed.stderr).unwrap();
    assert_eq!(message, "error: there is no variable named 'w'; there are: x, y, z\n");
}

/// Checks each variable's history, and returns how many gaps there are and how many have no real cause.
fn count_gaps(function: &Function) -> (usize, usize) {
    let mut locations = Locations::default();
    LocationFinder::default().find(function, &mut locations).unwrap();
    let (explainer, ours) = (Explainer::new(function, &locations), Pass::default().run(function));
    let flags = |inst| function.target().flags(function.opcode(inst));
    let (mut gaps, mut vague) = (0, 0);
    for &variable in explainer.variables() {
        let mut covered = 0;
        for period in explainer.history(variable) {
            assert_eq!(std::mem::replace(&mut covered, period.stops.end), period.stops.start);
            let Status::Missing(gap) = period.status else { continue };
            gaps += 1;
            match gap.cause {
                Cause::Call(inst) => assert!(flags(inst).contains(OpcodeFlags::CALL)),
                Cause::Overwritten(inst) => assert!(
                    function.defs(inst).next().is_some()
                        || flags(inst).contains(OpcodeFlags::MAY_STORE),
                    "{} writes nothing",
                    mir::inst_text(function, inst)
                ),
                Cause::Entering(_) | Cause::Unsupported(_) => vague += 1,
                _ => {}
            }
        }
        assert_eq!(covered, explainer.stops().len());
    }
    assert_eq!(explainer.compare(&ours).unwrap(), [], "we differ from ourselves");
    (gaps, vague)
}

#[test]
fn nearly_every_gap_of_real_and_random_code_has_a_cause() {
    let real = Flavour::ALL.into_iter().flat_map(|flavour| {
        let text = fs::read(fixture(format!("sample/{flavour}.mir"))).unwrap();
        mir::read("sample.mir", &text, None).unwrap().1
    });
    let random =
        (0..300).flat_map(|seed| Generator::new(random_options(seed)).unwrap().functions().next());
    let counts = real.chain(random).map(|function| count_gaps(&function));
    let (gaps, vague) = counts.fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1));
    assert!(gaps > 1000 && vague * 50 < gaps, "{vague} of {gaps} gaps have no cause");
}

/// The JSON in a report's element.
fn data(page: &str, id: &str) -> Value {
    let rest = page.split_once(&format!("id=\"{id}\">")).unwrap().1;
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn a_report_marks_where_another_output_is_wrong_and_worse() {
    let assign = "DBG_VALUE $rcx, $noreg, !7, !DIExpression()";
    // The other output misses the copy, and at the end names the overwritten register again.
    let text = function(&format!(
        "{DEFINE_1}; {assign}; $rdx = MOV64rr $rcx; $ecx = MOV32ri 1; NOOP; NOOP; RET64"
    ));
    let other = text.replacen("RET64", &format!("{assign}, debug-location !10\n  RET64"), 1);
    let page = printed(&[("f.mir", &text), ("g.mir", &other)], "report f.mir --against g.mir");
    let totals = json!({"scope": 6, "located": 5, "wrong": 1, "better": 0, "worse": 2});
    assert_eq!(data(&page, "sheet-0")["variables"][0]["totals"], totals);

    let files = [("f.mir", &*text), ("g.mir", &text.replace("MOV32ri 1", "MOV32ri 2"))];
    let failed = outcome(&files, "report f.mir --against g.mir", &[]);
    assert_eq!((failed.status.code(), failed.stdout), (Some(1), Vec::new()));
    assert!(String::from_utf8(failed.stderr).unwrap().contains("MOV32ri 2"));
}

#[test]
fn a_report_can_be_narrowed_to_a_function() {
    let mut command = Command::new(mirecs());
    command.args(["report", "--function", "bounce"]).arg(fixture("sample/a64.mir"));
    let functions = data(&run(&mut command).unwrap(), "index")["functions"].take();
    assert_eq!((&functions[0]["name"], &functions[1]), (&json!("bounce"), &Value::Null));
}
