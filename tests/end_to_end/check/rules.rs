//! The checker's rules, each on a few lines, for which our own output must also be right and complete.
//!
//! A line that starts with `-` is only before the pass, and one with `+` only after it. An instruction ends with
//! `; wrong` or `; lost` exactly if that is the verdict there. `x` is a 64-bit variable, and `narrow` a 32-bit one.

use mirecs_engine::ir::{Function, Inst};
use mirecs_engine::mir;
use mirecs_engine::target::OpcodeFlags;
use mirecs_systems::check::{Stretch, check};
use mirecs_tests::locations::{Pass, list};

const MODULE: &str = r#"--- |
  target triple = "TRIPLE-linux-gnu"
  declare void @g()
  define void @f() !dbg !1 {
    ret void
  }
  !1 = distinct !DISubprogram(name: "f")
  !2 = !DILocation(line: 1, scope: !1)
  !3 = !DILocalVariable(name: "x", scope: !1, type: !5)
  !4 = !DILocalVariable(name: "narrow", scope: !1, type: !6)
  !5 = !DIBasicType(name: "long", size: 64)
  !6 = !DIBasicType(name: "int", size: 32)
  !7 = distinct !DILexicalBlock(scope: !1)
  !8 = !DILocation(line: 2, scope: !7)
  !9 = !DILocalVariable(name: "inner", scope: !7, type: !5)
...
---
name: f
"#;

/// A spill slot at `$rsp` and a local above it, once the prologue has run.
pub const FRAME: &str = "frameInfo: { stackSize: 24 }\nstack:
  - { id: 0, type: spill-slot, offset: -32, size: 8 }
  - { id: 1, offset: -24, size: 8 }\n";

const ABBREVIATIONS: [(&str, &str); 11] = [
    ("CALL", "CALL64pcrel32 @g, csr_64, implicit $rsp, implicit-def $rsp"),
    ("PROLOGUE", "$rsp = frame-setup SUB64ri32 $rsp, 24, implicit-def $eflags"),
    ("EPILOGUE", "$rsp = frame-destroy ADD64ri32 $rsp, 24, implicit-def $eflags"),
    ("UNKNOWN", "MOV64rm $rdi, 1, $noreg, 0, $noreg"),
    ("[rsp]", "$rsp, 1, $noreg, 0, $noreg"),
    ("[rsp+8]", "$rsp, 1, $noreg, 8, $noreg"),
    (" x, (", " !3, !DIExpression("),
    (" narrow, (", " !4, !DIExpression("),
    (" inner, (", " !9, !DIExpression("),
    ("@@", "DW_OP_LLVM_"),
    ("#", "DW_OP_"),
];

/// The two files that `body` stands for. `keys` are further keys of the function, with the same prefixes.
pub fn sides(arch: &str, keys: &str, body: &str) -> [String; 2] {
    let (first_register, mut code) = (if arch == "x86_64" { "$rdi" } else { "$x0" }, String::new());
    for line in body.lines().map(str::trim) {
        let (side, line) = line.split_at(if line.starts_with(['-', '+']) { 2 } else { 0 });
        let line = ABBREVIATIONS
            .iter()
            .fold(line.to_owned(), |line, (short, long)| line.replace(short, long));
        let location = if line.contains("!DIExpression") { ", debug-location !2" } else { "" };
        let indent = if line.starts_with("bb.") { "  " } else { "    " };
        code += &format!("{side}{indent}{line}{location}\n");
    }
    let head = MODULE.replace("TRIPLE", arch);
    let text = format!("{keys}body: |\n  bb.0:\n    liveins: {first_register}\n{code}...\n");
    [("- ", "+ "), ("+ ", "- ")].map(|(own, other)| {
        let lines = text.lines().filter(|line| !line.starts_with(other));
        lines.fold(head.clone(), |file, line| file + line.strip_prefix(own).unwrap_or(line) + "\n")
    })
}

fn lines_of(function: &Function, stretch: Stretch) -> impl Iterator<Item = u32> {
    let is_code =
        |&inst: &Inst| !function.target().flags(function.opcode(inst)).contains(OpcodeFlags::META);
    let code = function.all_insts().skip(stretch.first.0 as usize).filter(is_code);
    code.take(stretch.length).map(|inst| function.source_line(inst))
}

#[track_caller]
fn judge(arch: &str, keys: &str, body: &str) {
    let texts = sides(arch, keys, body);
    let read =
        |text| mir::read("side", text, None).unwrap_or_else(|error| panic!("{error}")).1.remove(0);
    let (before, after) = (read(&texts[0]), read(&texts[1]));
    let report = check(&before, &after).unwrap();
    let wrong: Vec<_> =
        report.wrong.iter().flat_map(|wrong| lines_of(&before, wrong.stretch)).collect();
    let lost: Vec<_> = report.losses.iter().flat_map(|&loss| lines_of(&before, loss)).collect();
    for (number, line) in (1..).zip(texts[0].lines()) {
        let found = [(&wrong, "wrong"), (&lost, "lost")]
            .into_iter()
            .find(|(lines, _)| lines.contains(&number));
        assert_eq!(
            found.map(|(_, name)| name),
            line.split_once("; ").map(|(_, name)| name),
            "at {line}"
        );
    }
    let ours = Pass::default().judge(&before).unwrap();
    assert_eq!(ours.wrong, [], "in our output");
    assert_eq!(list(&before, &before, &ours.losses), "", "in our output");
}

#[track_caller]
fn x86(body: &str) {
    judge("x86_64", FRAME, body);
}

#[test]
fn values_are_compared_at_the_variables_width() {
    x86("$rax = UNKNOWN
        $ecx = MOV32rr $eax
        - DBG_VALUE $rax, $noreg, narrow, ()
        + DBG_VALUE $rcx, $noreg, narrow, ()
        NOOP
        + DBG_VALUE $ecx, $noreg, x, ()
        - DBG_VALUE $eax, $noreg, x, ()
        NOOP ; wrong
        - DBG_VALUE $eax, $noreg, x, (#plus_uconst, 1, #stack_value)
        + DBG_VALUE_LIST x, (@@arg, 0, #constu, 1, #plus, #stack_value), $ecx
        NOOP
        + DBG_VALUE $ecx, $noreg, x, (#plus_uconst, 2, #stack_value)
        RET64 ; wrong");
}

#[test]
fn a_call_must_not_be_covered_by_what_it_destroys() {
    x86("$rax = UNKNOWN
        DBG_VALUE $rax, $noreg, x, ()
        CALL ; wrong
        $rax = UNKNOWN
        DBG_VALUE $rax, $noreg, x, ()
        NOOP
        + DBG_VALUE $noreg, $noreg, x, ()
        CALL
        $rax = UNKNOWN
        DBG_VALUE $rax, $noreg, x, ()
        TAILJMPd64 @g, csr_64, implicit $rsp");
}

#[test]
fn a_slot_lasts_until_a_store_reaches_it_or_the_stack_leaves_it() {
    x86("PROLOGUE
        $rax = UNKNOWN
        MOV64mr [rsp], $rax
        - DBG_VALUE $rax, $noreg, x, ()
        + DBG_VALUE $rsp, 0, x, ()
        CALL
        PUSH64r $rax, implicit-def $rsp, implicit $rsp
        NOOP ; lost
        + DBG_VALUE $rsp, $noreg, x, (#plus_uconst, 8, #deref, #stack_value)
        $rax = POP64r implicit-def $rsp, implicit $rsp
        + DBG_VALUE $rsp, 0, x, ()
        MOV8mi $rsp, 1, $noreg, 7, $noreg, 0
        NOOP ; wrong
        - DBG_VALUE $rsp, 0, x, ()
        EPILOGUE
        RET64 ; wrong");
}

#[test]
fn a_copy_in_a_local_is_right_only_until_a_pointer_could_change_it() {
    x86("PROLOGUE
        $rax = UNKNOWN
        MOV64mr [rsp+8], $rax
        - DBG_VALUE $rax, $noreg, x, ()
        + DBG_VALUE $rsp, 0, x, (#plus_uconst, 8)
        $rax = UNKNOWN
        MOV64mr $rdi, 1, $noreg, 0, $noreg, $rax
        NOOP ; wrong");
}

#[test]
fn a_home_is_followed_by_its_address() {
    x86("PROLOGUE
        $rbx = LEA64r [rsp+8]
        - DBG_VALUE $rsp, $noreg, x, (#plus_uconst, 8, #deref)
        + DBG_VALUE $rbx, 0, x, ()
        CALL
        $rax = MOV64rm [rsp+8]
        + DBG_VALUE $rax, $noreg, x, ()
        NOOP ; wrong");
}

#[test]
fn a_stack_objects_variable_is_judged_once_its_key_is_gone() {
    let (frame, local) = FRAME.split_at(FRAME.rfind("  - ").unwrap());
    let keys = "debug-info-variable: '!3', debug-info-expression: '!DIExpression()', debug-info-location: '!2'";
    let homed = local.replace(" }", &format!(", {keys} }}"));
    let body = "+ DBG_VALUE $rsp, 0, x, (#constu, 16, #minus)\nPROLOGUE\nNOOP ; wrong\n\
                + DBG_VALUE $rsp, 0, x, (#plus_uconst, 8)\nCALL";
    judge("x86_64", &format!("{frame}- {homed}+ {local}"), body);
    judge("x86_64", &format!("{frame}{homed}"), &body.replace(" ; wrong", ""));
}

#[test]
fn a_join_keeps_what_every_reachable_path_gives() {
    x86("successors: %bb.1, %bb.3
        $eax = MOV32ri 5
        DBG_VALUE 5, $noreg, x, ()
        JCC_1 %bb.3, 4, implicit $eflags
        bb.1:
        successors: %bb.3
        $rax = UNKNOWN ; lost
        DBG_VALUE $rax, $noreg, x, ()
        JMP_1 %bb.3
        bb.2:
        successors: %bb.3
        $rax = UNKNOWN
        bb.3:
        + DBG_VALUE $rax, $noreg, x, ()
        NOOP
        + DBG_VALUE 5, $noreg, x, ()
        RET64 ; wrong");
}

#[test]
fn a_back_edge_spoils_a_loops_first_iteration() {
    x86("successors: %bb.1
        $rax = UNKNOWN
        DBG_VALUE $rax, $noreg, x, ()
        bb.1:
        successors: %bb.1
        + DBG_VALUE $rax, $noreg, x, ()
        $rax = UNKNOWN ; wrong
        JMP_1 %bb.1");
}

#[test]
fn an_entry_value_serves_until_the_variable_is_reassigned() {
    x86("DBG_VALUE $rdi, $noreg, x, (#plus_uconst, 1, #stack_value)
        $rdi = UNKNOWN
        NOOP ; lost
        + DBG_VALUE $rdi, $noreg, x, (@@entry_value, 1, #plus_uconst, 1, #stack_value)
        CALL
        - DBG_VALUE $rdi, $noreg, x, (#plus_uconst, 1, #stack_value)
        RET64 ; wrong");
}

#[test]
fn a_fragment_ends_those_that_it_overlaps() {
    x86("DBG_VALUE 1, $noreg, x, (@@fragment, 0, 32)
        DBG_VALUE 2, $noreg, x, (@@fragment, 32, 32)
        NOOP
        - DBG_VALUE $noreg, $noreg, x, (@@fragment, 48, 16)
        NOOP ; wrong
        + DBG_VALUE $noreg, $noreg, x, (@@fragment, 32, 8)
        RET64");
}

#[test]
fn a_reference_before_its_definition_means_the_next_execution() {
    x86("successors: %bb.1
        bb.1:
        successors: %bb.1
        - DBG_INSTR_REF x, (@@arg, 0), dbg-instr-ref(1, 0)
        + DBG_VALUE $rax, $noreg, x, ()
        $rax = UNKNOWN, debug-instr-number 1 ; wrong
        + DBG_VALUE $rax, $noreg, x, ()
        JMP_1 %bb.1");
}

#[test]
fn a_narrowed_reference_is_extended_with_zeros() {
    let keys =
        "debugValueSubstitutions:\n  - { srcinst: 2, srcop: 0, dstinst: 1, dstop: 0, subreg: 6 }\n";
    let body = "$rax = UNKNOWN, debug-instr-number 1
        - DBG_INSTR_REF x, (@@arg, 0), dbg-instr-ref(2, 0)
        NOOP ; lost
        + DBG_VALUE $eax, $noreg, x, ()
        NOOP ; wrong
        + DBG_VALUE $eax, $noreg, x, (#stack_value)
        RET64";
    judge("x86_64", keys, body);
}

#[test]
fn a_subregister_masks_the_operands_after_it() {
    x86("$eax = MOV32rm $rdi, 1, $noreg, 0, $noreg
        $rcx = UNKNOWN
        - DBG_VALUE_LIST x, (@@arg, 0, @@arg, 1, #plus, #stack_value), $eax, $rcx
        + DBG_VALUE_LIST x, (@@arg, 0, @@arg, 1, #plus, #stack_value), $eax, $rcx
        NOOP ; wrong
        + DBG_VALUE_LIST x, (@@arg, 0, #constu, 4294967295, #and, @@arg, 1, #plus, #stack_value), $rax, $rcx
        RET64");
}

#[test]
fn a_landing_pad_sees_the_state_at_the_call() {
    x86("successors: %bb.1
        DBG_VALUE 1, $noreg, x, ()
        EH_LABEL <mcsymbol a>
        CALL
        EH_LABEL <mcsymbol b>
        DBG_VALUE 2, $noreg, x, ()
        bb.1 (landing-pad):
        + DBG_VALUE 1, $noreg, x, ()
        NOOP
        + DBG_VALUE 2, $noreg, x, ()
        RET64 ; wrong");
}

#[test]
fn a_second_return_does_not_throw() {
    let body = "successors: %bb.1
        DBG_VALUE 1, $noreg, x, ()
        CALL
        DBG_VALUE 2, $noreg, x, ()
        bb.1 (landing-pad):
        + DBG_VALUE 1, $noreg, x, ()
        RET64";
    judge("x86_64", "exposesReturnsTwice: true\n", body);
}

#[test]
fn a_description_covers_every_member_of_a_bundle() {
    x86("$rax = UNKNOWN
        DBG_VALUE $rax, $noreg, x, ()
        BUNDLE implicit-def $rax, implicit-def $rcx { ; wrong
        $rax = UNKNOWN
        $rcx = UNKNOWN
        }
        RET64");
}

#[test]
fn a_second_return_may_follow_any_later_store() {
    let body = "PROLOGUE
        $rax = UNKNOWN
        MOV64mr [rsp], $rax
        DBG_VALUE $rsp, 0, x, ()
        CALL
        MOV64mi32 [rsp], 0 ; wrong
        + DBG_VALUE $noreg, $noreg, x, ()
        CALL";
    judge("x86_64", &format!("exposesReturnsTwice: true\n{FRAME}"), body);
    x86(&body.replace(" ; wrong", ""));
}

#[test]
fn the_frame_layout_places_the_stack_after_a_probing_loop() {
    x86("successors: %bb.1
        bb.1:
        successors: %bb.1, %bb.2
        $rsp = frame-setup SUB64ri32 $rsp, 8, implicit-def $eflags
        frame-setup JCC_1 %bb.1, 5, implicit $eflags
        bb.2:
        $rax = UNKNOWN
        MOV64mr [rsp], $rax
        - DBG_VALUE $rax, $noreg, x, ()
        + DBG_VALUE $rsp, 0, x, ()
        CALL");
}

#[test]
fn only_instructions_in_a_variables_scope_count() {
    x86("- DBG_VALUE 1, $noreg, inner, ()
        NOOP debug-location !2
        NOOP debug-location !8 ; lost
        NOOP ; lost
        + DBG_VALUE 2, $noreg, inner, ()
        RET64 debug-location !2");
}

#[test]
fn aarch64_has_constants_in_pieces_and_no_name_for_its_zero_register() {
    let body = "$x1 = MOVZXi 1, 0
        $x1 = MOVKXi $x1, 2, 16
        - DBG_VALUE $x1, $noreg, x, ()
        + DBG_VALUE 131073, $noreg, x, ()
        $x2 = LDRXui $x0, 0
        - DBG_VALUE $w2, $noreg, x, (#constu, 3, #div, #stack_value)
        + DBG_VALUE $w2, $noreg, x, (#constu, 4294967295, #and, #constu, 3, #div, #stack_value)
        $x1 = MOVZXi 0, 0
        DBG_VALUE $xzr, $noreg, x, ()
        RET $lr ; wrong";
    judge("aarch64", "", body);
}

#[test]
fn a_home_behind_a_saved_pointer_dies_with_the_frame() {
    let body = "$sp = frame-setup SUBXri $sp, 16, 0
        $x8 = ADDXri $sp, 8, 0
        early-clobber $sp = STRXpre $x8, $sp, -16
        early-clobber $sp, $x9 = LDRXpost $sp, 16
        DBG_VALUE $x9, 0, x, ()
        $sp = frame-destroy ADDXri $sp, 16, 0
        RET undef $lr ; wrong";
    let frame = "frameInfo: { stackSize: 16 }\nstack:\n  - { id: 0, offset: -8, size: 8 }\n";
    judge("aarch64", frame, body);
}

#[test]
fn an_insertion_keeps_the_bytes_below_it() {
    let body = "$x8 = LDRXui $x0, 0
        DBG_VALUE $w8, $noreg, narrow, ()
        $x8 = MOVKXi $x8, 1, 32
        RET undef $lr ; lost";
    judge("aarch64", "", body);
}

#[test]
fn the_last_member_of_a_bundle_may_overwrite_a_place() {
    x86("$rax = UNKNOWN
        DBG_VALUE $rax, $noreg, x, ()
        BUNDLE implicit-def $rax, implicit-def $rcx {
        $rcx = UNKNOWN
        $rax = UNKNOWN
        }
        RET64");
}

#[test]
fn a_reference_to_a_store_into_a_local_is_the_stored_value() {
    let body = "PROLOGUE
        $rax = UNKNOWN
        MOV64mr [rsp+8], $rax, debug-instr-number 1 :: (store (s64) into %stack.1)
        - DBG_INSTR_REF x, (@@arg, 0), dbg-instr-ref(1, 1000000)
        RET64 ; lost";
    judge("x86_64", &format!("debugInstrRef: true\n{FRAME}"), body);
}
