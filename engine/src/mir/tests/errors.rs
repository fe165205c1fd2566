//! Each error, with its place.

use super::*;

/// Checks that reading fails with `message`, where `text` has a `‸`.
#[track_caller]
fn assert_fails(text: &str, message: &str) {
    let (before, after) = text.split_once('‸').expect("the text marks a place");
    let Err(error) = reprint(X86, &format!("{before}{after}")) else { panic!("read:\n{text}") };
    assert_has(error.message(), message);
    let column = before.rsplit('\n').next().unwrap().chars().count() + 1;
    let place = (before.matches('\n').count() as u32 + 1, column as u32);
    assert_eq!((error.line(), error.column()), place, "{error}");
}

#[test]
fn an_error_shows_its_line() {
    let error =
        reprint(X86, "name: f\r\nbody: |\r\n  bb.0:\r\n    KILL &\"é\", $eux\r\n").unwrap_err();
    let expected = "\
error: unknown X86_64 register '$eux'
 --> test.mir:4:16
  |
4 |     KILL &\"é\", $eux
  |                ^";
    assert_eq!(error.to_string(), expected);
    assert!(error.render(true).contains('\x1b'));
}

#[test]
fn faults_in_instructions() {
    for (line, message) in [
        ("$eax = ‸MOVE 1", "unknown X86_64 opcode 'MOVE'"),
        ("$eax ‸MOV32ri 1", "expected '='"),
        ("$eax = ‸", "expected an instruction"),
        ("KILL 1 ‸2", "expected ',' or the end of the line"),
        ("KILL 1, ‸", "expected an operand"),
        ("KILL ‸what", "unknown or misplaced operand 'what'"),
        ("KILL killed ‸5", "expected a register"),
        ("KILL ‸99999999999999999999", "number out of range"),
        ("KILL ‸-9223372036854775809", "number out of range"),
        ("$eax = ADD32rr $eax, $ebx‸", "'implicit-def $eflags' [implicit-operand]"),
        ("KILL %0.‸sub_9bit", "unknown subregister index"),
        ("KILL %0:‸gr65", "unknown register class"),
        ("KILL %0:gr64, %0:‸gr32", "already has a class"),
        ("KILL %0:_‸(wide)", "invalid register type"),
        ("KILL debug-location !DILocation(line: 1,‸\nscope: !1)", "expected a field name"),
        ("KILL $eax‸:gr32", "takes no class"),
        ("JMP_1 ‸%bb.4000000000", "undefined block"),
        ("KILL ‸%stack.0", "undefined stack object"),
        ("KILL ‸%const.0", "undefined constant"),
        ("KILL ‸%jump-table.0", "undefined jump table"),
        ("KILL ‸!4000000000", "undefined metadata"),
        ("KILL target-flags(‸aarch64-nc) @f", "unknown target flag"),
        ("KILL @‸\"f", "never closed"),
        ("KILL ‸float one", "invalid constant"),
        ("KILL !DIExpression(‸DW_OP_what)", "unknown DWARF operation"),
        ("KILL !DIExpression(‸DW_OP_LLVM_fragment, 8)", "too few arguments"),
        ("KILL debug-location ‸!3", "expected a DILocation, not '!3'"),
        ("KILL debug-location !DILocation(line: 1‸)", "has no scope"),
        ("KILL debug-location !DILocation(scope: ‸!5)", "expected a subprogram or lexical block"),
        ("KILL debug-instr-number ‸4294967296", "number out of range"),
        ("KILL :: (‸fetch (s8))", "expected 'load' or 'store'"),
        ("KILL :: (load ‸(t8))", "invalid memory type"),
        ("KILL :: (load (s8) from ‸heap)", "unknown memory"),
        ("KILL :: (load (s8), align ‸3)", "power of two"),
        ("BUNDLE ‸{\nbb.1:", "the bundle is never closed"),
        ("BUNDLE {\nBUNDLE ‸{", "bundles cannot nest"),
        ("‸bb.0:", "a second block is named 'bb.0'"),
        ("bb.1 (‸cold):", "unknown block attribute"),
        ("liveins: ‸%0", "expected a physical register"),
    ] {
        assert_fails(&file("", &format!("bb.0:\n{line}")), message);
    }
    assert_fails(&file("", "‸NOOP"), "expected a block header");
    let operands = "1, ".repeat(Function::MAX_OPERANDS);
    assert_fails(&file("", &format!("bb.0:\n‸KILL {operands}1")), "more than 65535 operands");
}

#[test]
fn faults_in_keys() {
    for (keys, message) in [
        ("‸tracksRegLivenes: true", "unknown key 'tracksRegLivenes'"),
        ("‸name: g", "given twice"),
        ("‸hasEHCatchret: false", "LLVM 20 or older"),
        ("frameInfo:\n  ‸savePoint: ''", "LLVM 21 or older"),
        ("isSSA: ‸maybe", "expected true or false"),
        ("stack: ‸[ { id: 0 }", "never closed"),
        ("stack: ‸3", "expected a list"),
        ("stack: [ { id: 0 }, ‸{ id: 0 } ]", "a second stack object"),
        ("stack: [ { id: 0, type: ‸heap } ]", "unknown type"),
        ("stack: [ ‸{ id: 0, debug-info-variable: '!3' } ]", "needs one expression"),
        ("stack: [ { id: 0, debug-info-variable: '‸!5' } ]", "expected a DILocalVariable"),
        ("registers: [ ‸{ id: 0 } ]", "needs an 'id' and a 'class'"),
        ("callSites: [ ‸{ bb: 0, offset: 1 } ]", "bb.0 has no instruction at offset 1"),
    ] {
        assert_fails(&file(keys, "bb.0:\n NOOP"), message);
    }
    assert_fails("---\n‸isSSA: true", "has no 'name'");
    assert_fails(&format!("{HEAD}---\nname: ‸g"), "the IR does not define 'g'");
}

#[test]
fn invalid_substitutions_name_their_rule() {
    for (source, target, rule) in
        [(2, 1, "cycle"), (1, 3, "second-target"), (0, 3, "zero"), (3, 3, "self")]
    {
        let entry = |source, target| {
            format!("{{ srcinst: {source}, srcop: 0, dstinst: {target}, dstop: 0, subreg: 0 }}")
        };
        let keys =
            format!("debugValueSubstitutions:\n- {}\n- ‸{}", entry(1, 2), entry(source, target));
        assert_fails(&file(&keys, ""), &format!("[substitution-{rule}]"));
    }
}

#[test]
fn subregister_numbers_of_an_older_llvm_are_refused() {
    let text = |triple: &str, layout: &str, keys: &str, subreg: &str| {
        format!(
            "--- |\n  target datalayout = \"{layout}\"\n  target triple = \"{triple}\"\n  \
             define void @f() {{ ret void }}\n---\nname: f\n{keys}\ndebugValueSubstitutions:\n\
             - ‸{{ srcinst: 2, srcop: 0, dstinst: 1, dstop: 0, subreg: {subreg} }}"
        )
    };
    let (old, new) = ("e-m:e-i64:64-n32:64-S128", "e-m:e-p270:32:32-i64:64-n32:64-S128");
    assert_fails(&text("aarch64", old, "", "16"), "LLVM 19 or older");
    for sound in [
        text("aarch64", new, "", "20"),
        text("aarch64", old, "noPhis: true", "20"),
        text("aarch64", old, "", "0"),
        text("x86_64", old, "", "6"),
    ] {
        assert_eq!(function(X86, &sound.replace('‸', "")).substitutions().len(), 1);
    }
}

#[test]
fn faults_in_the_ir() {
    let nested = format!("!9 = !DILocation(scope: !1, x: {}‸(", "(".repeat(256));
    for (lines, message) in [
        ("target triple = ‸\"riscv64-linux\"", "unsupported target 'riscv64-linux'"),
        ("‸!1 = !{}", "!1 is defined twice"),
        ("!9 = !DILocation(scope: ‸!99)", "undefined metadata '!99'"),
        ("!9 = !DILocation‸(line: 1)", "has no scope"),
        ("!9 = ‸!DILocation(scope: !8)", "its scope is no subprogram"),
        ("!9 = ‸!DILocation(scope: !1, inlinedAt: !1)", "its inlinedAt is no DILocation"),
        ("!9 = ‸!DILocation(scope: !1, inlinedAt: !9)", "cycle"),
        ("!9 = !DILexicalBlock(scope: !10)\n  !10 = ‸!DILexicalBlock(scope: !9)", "cycle"),
        ("define void @g() !dbg ‸!2 {", "expected a DISubprogram"),
        (&nested, "nested more than 256 deep"),
    ] {
        assert_fails(&HEAD.replace("...", &format!("  {lines}")), message);
    }
}

#[test]
fn a_file_that_is_not_mir_is_told_apart() {
    let command = "`llc-22 -stop-before=livedebugvalues a.ll -o out.mir`";
    for (bytes, message) in [
        (&b"; ModuleID = 'a.c'\n"[..], command),
        (b"define void @f() {\n", command),
        (b"BC\xc0\xde\x35\x14", command),
        (b"---\nname: \xff", "line 2 is not UTF-8"),
        (b"# nothing\n", "holds no MIR"),
        (b"int main(void) {}\n", "this is not MIR"),
        (b"```\n--- |\n", "this is not MIR"),
        (b"# old\rname: f\r", "CR alone"),
        (b"name: f", "give one with --triple"),
    ] {
        let error = mir::read("a.ll", bytes, None).unwrap_err();
        assert_has(error.message(), message);
        assert_has(&error.to_string(), "a.ll");
    }
    let error = mir::read("$(a b).ll", "define void @f()", None).unwrap_err();
    assert_has(error.message(), "livedebugvalues FILE -o");
}
