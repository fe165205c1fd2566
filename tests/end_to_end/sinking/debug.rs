//! What becomes of variables.

use mirecs_engine::debug::ValueRef;

use super::*;

const ADD: &str = "%1:gr64 = NOT64r %0";
const USE: &str = "$rax = COPY %1";

fn assign(value: &str, variable: u32, expression: &str) -> String {
    format!(
        "DBG_VALUE {value}, $noreg, !{variable}, !DIExpression({expression}), debug-location !10"
    )
}

fn x_is(value: &str) -> String {
    assign(value, 7, "")
}

#[test]
fn an_assignment_is_restated_right_after_the_sunk_definition() {
    let blocks = sunk(&triangle(&format!("{ADD}\nNOOP\n{}", x_is("%1")), USE, ""));
    assert_eq!(blocks_with(&blocks, &x_is("$noreg")), [0]);
    assert_eq!(blocks[1], [ADD, &x_is("%1"), USE]);
}

#[test]
fn it_does_not_pass_an_overlapping_fragment() {
    let blocks = sunk(&case("w09-sink-past-overlapping-fragment"));
    assert_eq!(blocks_with(&blocks, "%2:"), [1]);
    assert_eq!(blocks_with(&blocks, "DBG_VALUE"), [0, 0]);
}

#[test]
fn it_passes_other_fragments_and_other_inlined_copies_of_the_variable() {
    let low = assign("%1", 7, "DW_OP_LLVM_fragment, 0, 32");
    let high = assign("5", 7, "DW_OP_LLVM_fragment, 32, 32");
    let inlined = x_is("5").replace("!10", "!11");
    let blocks = sunk(&triangle(&format!("{ADD}\n{low}\n{high}\n{inlined}"), USE, ""));
    assert_eq!(blocks[1], [ADD, &low, USE]);
}

#[test]
fn it_does_not_pass_an_assignment_in_a_block_between() {
    let blocks = sunk(&case("w10-sink-past-assignment-in-middle-block"));
    assert_eq!(blocks_with(&blocks, "%2:"), [3]);
    assert_eq!(blocks_with(&blocks, "DBG_VALUE"), [0, 1]);
}

#[test]
fn an_assignment_on_a_path_that_leads_elsewhere_is_no_obstacle() {
    let blocks = sunk(&x86(&format!(
        "bb.0:
         liveins: $rdi
         %0:gr64 = COPY $rdi
         {ADD}
         {}
         JCC_1 %bb.3, 4, implicit undef $eflags
         JMP_1 %bb.1
         bb.1:
         JCC_1 %bb.2, 4, implicit undef $eflags
         JMP_1 %bb.3
         bb.2:
         {}
         RET64
         bb.3:
         {USE}
         RET64",
        x_is("%1"),
        x_is("5"),
    )));
    assert_eq!(blocks_with(&blocks, &x_is("%1")), [3]);
}

#[test]
fn an_exception_may_leave_a_block_before_its_assignment() {
    let mut function = triangle(&format!("{ADD}\n{}", x_is("%1")), "", USE);
    assert_eq!(blocks_with(&sunk(&function), &x_is("%1")), [2]);
    function.attributes_mut(function.blocks().nth(1).unwrap()).is_landing_pad = true;
    assert_eq!(sunk(&function)[2], [ADD, USE, "RET64"]);
}

#[test]
fn the_sunk_instruction_keeps_its_line() {
    let blocks = sunk(&case("w12-sink-line-depends-on-dbg-value"));
    assert!(blocks[1][0].starts_with("%2:") && blocks[1][0].ends_with("debug-location !10"));
}

#[test]
fn users_in_other_blocks_are_mended_too() {
    let blocks = sunk(&triangle(ADD, &format!("{}\n{USE}", x_is("%1")), &x_is("%1")));
    assert_eq!(blocks_with(&blocks, &x_is("%1")), [1]);
    assert_eq!(blocks_with(&blocks, &x_is("$noreg")), [2]);
    let blocks = sunk(&triangle(ADD, &x_is("%1"), USE));
    assert_eq!(blocks_with(&blocks, "DBG_VALUE"), blocks_with(&blocks, &x_is("$noreg")));
}

#[test]
fn a_variable_follows_the_sources_of_sunk_copies_through_their_parts() {
    let with_source = |class: &str| {
        let copies = "%2:gr32 = COPY %3.sub_32bit\n%1:gr32_abcd = COPY %2";
        let head = format!("%3:{class} = COPY $rdi\n{copies}\n{}", x_is("%1.sub_8bit"));
        sunk(&triangle(&head, "$eax = COPY %1", &x_is("%1")))
    };
    let blocks = with_source("gr64_abcd");
    assert_eq!(blocks_with(&blocks, &x_is("%3.sub_8bit")), [0]);
    assert_eq!(blocks_with(&blocks, &x_is("%1.sub_8bit")), [1]);
    assert_eq!(blocks_with(&blocks, &x_is("%3.sub_32bit")), [2]);
    // Not every register of this class has a low byte.
    assert_eq!(blocks_with(&with_source("gr64"), &x_is("$noreg")), [0]);
}

#[test]
fn a_list_is_restated_after_the_last_of_its_values() {
    let list = |values: &str| {
        format!(
            "DBG_VALUE_LIST !7, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus, \
             DW_OP_stack_value), {values}, debug-location !10"
        )
    };
    let head = format!("%2:gr64 = NOT64r %0\n%1:gr64 = NOT64r %2\n{}", list("%1, %2"));
    let blocks = sunk(&triangle(&head, USE, ""));
    assert_eq!(blocks_with(&blocks, &list("$noreg, $noreg")), [0]);
    assert_eq!(blocks[1][2], list("%1, %2"));
}

#[test]
fn an_unreachable_assignment_is_not_brought_to_life() {
    let blocks = sunk(&triangle(ADD, USE, &format!("RET64\nbb.3:\n{}", x_is("%1"))));
    assert_eq!(blocks_with(&blocks, "DBG_VALUE"), [3]);
}

#[test]
fn a_reference_stays_and_still_finds_a_coalesced_copys_value() {
    let head = "%2:gr64 = NOT64r %0
                %1:gr64 = COPY %2, debug-instr-number 4
                DBG_INSTR_REF !7, !DIExpression(DW_OP_LLVM_arg, 0), dbg-instr-ref(4, 0), debug-location !10";
    let after = sink_and_judge(&triangle(head, USE, ""), 4).unwrap();
    assert_eq!(blocks_with(&listing(&after), "DBG_INSTR_REF"), [0]);
    assert_eq!(listing(&after)[1][0], "%2:gr64 = NOT64r %0, debug-instr-number 5");
    let substitution = after.substitutions().get(0);
    assert_eq!((substitution.from, substitution.to), (ValueRef::new(4, 0), ValueRef::new(5, 0)));
}
