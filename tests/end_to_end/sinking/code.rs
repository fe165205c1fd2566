//! Where code goes.

use mirecs_systems::sink::sink;

use super::*;

const LOAD: &str = "%1:gr64 = MOV64rm %0, 1, $noreg, 0, $noreg";
const STORE: &str = "MOV64mr %0, 1, $noreg, 0, $noreg, %0 :: (store (s64))";
const USE: &str = "MOV64mr %0, 1, $noreg, 8, $noreg, %1 :: (store (s64))";

fn home_of(head: &str, taken: &str, join: &str) -> usize {
    blocks_with(&sunk(&triangle(head, taken, join)), "%1:")[0]
}

#[test]
fn a_chain_sinks_in_order_and_loses_stale_kill_flags() {
    let head = "%3:gr64 = MOV64rm %0, 1, $noreg, 0, $noreg :: (volatile load (s64))
                %2:gr64 = NOT64r %3
                %1:gr64 = NOT64r %2
                TEST64rr %0, killed %3, implicit-def $eflags";
    let blocks = sunk(&triangle(head, USE, ""));
    assert_eq!(blocks[1][..2], ["%2:gr64 = NOT64r %3", "%1:gr64 = NOT64r %2"]);
    assert_eq!(blocks_with(&blocks, "TEST64rr %0, %3"), [0]);
}

#[test]
fn a_load_passes_no_store_unless_its_memory_is_constant() {
    let plain = format!("{LOAD} :: (load (s64))");
    assert_eq!(home_of(&format!("{STORE}\n{plain}"), USE, ""), 1);
    assert_eq!(home_of(&format!("{plain}\n{STORE}"), USE, ""), 0);
    assert_eq!(home_of(&format!("{plain}\nMFENCE"), USE, ""), 0);
    assert_eq!(home_of(&plain, "", USE), 2);
    assert_eq!(home_of(&plain, STORE, USE), 0);
    assert_eq!(home_of(&format!("{LOAD} :: (load (s64) from constant-pool)"), STORE, USE), 2);
}

#[test]
fn ordered_and_undescribed_loads_stay() {
    for memory in ["", ":: (volatile load (s64))", ":: (load acquire (s64))"] {
        assert_eq!(home_of(&format!("{LOAD} {memory}"), USE, ""), 0, "{memory}");
    }
}

#[test]
fn physical_registers_hold_an_instruction_unless_they_are_constant_or_dead() {
    let clobbering = "%1:gr64 = NEG64r %0, implicit-def dead $eflags";
    assert_eq!(home_of(clobbering, USE, ""), 1);
    assert_eq!(home_of(clobbering, &format!("liveins: $rdi\n{USE}"), ""), 1);
    assert_eq!(home_of(clobbering, &format!("liveins: $eflags\n{USE}"), ""), 0);
    assert_eq!(home_of("%1:gr64 = COPY $rdi", USE, ""), 0);
    assert_eq!(home_of("%1:gr64 = LEA64r $rip, 1, $noreg, 0, $noreg", USE, ""), 1);
    assert_eq!(home_of("%1:gr64 = COPY $rsp\n$rsp = COPY %0", USE, ""), 0);
}

#[test]
fn two_registers_are_not_kept_alive_for_a_block_that_always_runs() {
    let head = "%2:gr64 = COPY $rdi\n%3:gr64 = COPY $rdi\n%1:gr64 = LEA64r %3, 1, %2, 0, $noreg";
    assert_eq!(home_of(head, USE, ""), 1);
    assert_eq!(home_of(head, "", USE), 0);
}

#[test]
fn a_register_that_lives_on_or_follows_is_no_reason_to_stay() {
    let add = "%3:gr64 = COPY $rdi\n%1:gr64 = LEA64r %3, 1, %2, 0, $noreg";
    assert_eq!(home_of(&format!("%2:gr64 = MOV64ri 1\n{add}"), "", USE), 2);
    let both = format!("{USE}\nTEST64rr %2, %2, implicit-def $eflags");
    assert_eq!(home_of(&format!("%2:gr64 = COPY $rdi\n{add}"), "", &both), 2);
}

#[test]
fn a_phi_needs_its_operand_in_the_block_that_it_comes_from() {
    let value = "%1:gr64 = NOT64r %0";
    assert_eq!(home_of(value, "", "%2:gr64 = PHI %0, %bb.0, %1, %bb.1"), 1);
    assert_eq!(home_of(value, "", "%2:gr64 = PHI %1, %bb.0, %0, %bb.1"), 0);
    let blocks = sunk(&triangle(value, "", &format!("%2:gr64 = PHI %0, %bb.0, %0, %bb.1\n{USE}")));
    assert_eq!(blocks[2][1], value);
}

#[test]
fn code_leaves_loops_and_never_enters_them() {
    let looping = format!("{USE}\n%2:gr64 = NOT64r %0\nTEST64rr %0, %0, implicit-def $eflags");
    let blocks = sunk(&x86(&format!(
        "bb.0:
         liveins: $rdi
         %0:gr64 = COPY $rdi
         %1:gr64 = NOT64r %0
         JCC_1 %bb.4, 4, implicit undef $eflags
         bb.1:
         bb.2:
         {looping}
         JCC_1 %bb.2, 4, implicit $eflags
         bb.3:
         $rax = COPY %2
         bb.4:
         RET64"
    )));
    assert_eq!((blocks_with(&blocks, "%1:"), blocks_with(&blocks, "%2:")), (vec![1], vec![3]));
}

#[test]
fn nothing_sinks_into_a_landing_pad() {
    let mut function = triangle("%1:gr64 = NOT64r %0", USE, "");
    function.attributes_mut(function.blocks().nth(1).unwrap()).is_landing_pad = true;
    assert_eq!(blocks_with(&sunk(&function), "%1:"), [0]);
}

#[test]
fn copies_of_a_value_with_no_other_use_are_coalesced() {
    let head = "%3:gr64 = NOT64r %0\n%2:gr64 = COPY %3\n%1:gr64 = COPY killed %2";
    let blocks = sunk(&triangle(head, USE, ""));
    assert_eq!(blocks[1], ["%3:gr64 = NOT64r %0".to_owned(), USE.replace("%1", "%3")]);
    assert_eq!(blocks[0].len(), 3);
    let other_class = head.replace("%1:gr64", "%1:gr64_nosp");
    assert_eq!(sunk(&triangle(&other_class, USE, ""))[1][1], "%1:gr64_nosp = COPY %3");
}

#[test]
fn a_function_that_is_not_in_ssa_form_is_an_error() {
    let mut function = triangle("%1:gr64 = MOV64ri 1", "%1:gr64 = MOV64ri 2", USE);
    assert_eq!(sink(&mut function).unwrap_err().rule, "wrong-stage");
}
