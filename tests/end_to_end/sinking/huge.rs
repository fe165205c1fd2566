//! Shapes on which sinking one block at a time, or searching once for each debug user, would be quadratic.

use mirecs_systems::sink::{Changes, sink};

use super::*;

const SIZE: usize = 20_000;
const ENTRY: &str = "bb.0:\nliveins: $rdi\n%0:gr64 = COPY $rdi\n";

fn each(text: impl Fn(usize) -> String) -> String {
    (1..=SIZE).map(|index| text(index) + "\n").collect()
}

fn branch(to: usize) -> String {
    format!("JCC_1 %bb.{to}, 4, implicit undef $eflags")
}

/// Gives each index a bit of `!7` to itself.
fn assign_bit(value: &str, index: usize) -> String {
    format!(
        "DBG_VALUE {value}, $noreg, !7, !DIExpression(DW_OP_LLVM_fragment, {index}, 1), debug-location !10"
    )
}

fn values() -> String {
    each(|it| format!("%{it}:gr64 = NOT64r %0\n{}", assign_bit(&format!("%{it}"), it)))
}

fn uses() -> String {
    each(|it| format!("$rax = COPY %{it}"))
}

fn run(body: &str) -> (Changes, Vec<Vec<String>>) {
    let mut function = x86(body);
    (sink(&mut function).unwrap(), listing(&function))
}

#[test]
fn values_cross_a_long_chain_of_branches() {
    let chain = each(|it| {
        format!("{}\nbb.{}:\n{}\nbb.{}:", branch(2 * it), 2 * it - 1, assign_bit("0", 0), 2 * it)
    });
    let (changes, blocks) = run(&format!("{ENTRY}{}{chain}{}RET64", values(), uses()));
    assert_eq!(changes.sunk, SIZE);
    assert_eq!(blocks_with(&blocks, "%1:"), [2 * SIZE]);
}

#[test]
fn values_stop_at_the_door_of_a_deep_loop_nest() {
    let headers = each(|it| format!("bb.{}:", it + 1));
    let latches = each(|it| format!("{}\nbb.{}:", branch(SIZE + 2 - it), SIZE + 1 + it));
    let skip = branch(2 * SIZE + 1);
    let (changes, blocks) =
        run(&format!("{ENTRY}{}{skip}\nbb.1:\n{headers}{}{latches}RET64", values(), uses()));
    assert_eq!(changes.sunk, SIZE);
    assert_eq!(blocks_with(&blocks, "%1:"), [1]);
}

#[test]
fn values_go_to_the_arms_of_a_wide_branch() {
    let targets = (1..=SIZE).map(|it| format!("%bb.{it}")).collect::<Vec<_>>().join(", ");
    let entry = ENTRY.replace("liveins", &format!("successors: {targets}\nliveins"));
    let arms = each(|it| format!("bb.{it}:\n$rax = COPY %{it}\nRET64"));
    let (_, blocks) = run(&format!("{entry}{}JMP64r %0\n{arms}", values()));
    assert_eq!(blocks_with(&blocks, &format!("%{SIZE}:")), [SIZE]);
    assert_eq!(blocks[0].len(), SIZE + 2);
}

#[test]
fn only_the_last_of_many_assignments_is_restated() {
    let users = each(|_| assign_bit("%1", 0));
    let mut function = triangle(&format!("%1:gr64 = NOT64r %0\n{users}"), "$rax = COPY %1", "");
    sink(&mut function).unwrap();
    assert_eq!(blocks_with(&listing(&function), "DBG_VALUE %1"), [1]);
}

#[test]
fn a_long_chain_of_copies_is_coalesced() {
    let copies =
        each(|it| format!("%{}:gr64 = COPY %{it}\n{}", it + 1, assign_bit(&format!("%{it}"), 0)));
    let last_use = format!("$rax = COPY %{}", SIZE + 1);
    let mut function = triangle(&format!("%1:gr64 = NOT64r %0\n{copies}"), &last_use, "");
    assert_eq!(sink(&mut function), Ok(Changes { sunk: 1, coalesced: SIZE }));
}
