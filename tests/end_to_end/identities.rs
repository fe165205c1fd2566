//! Instruction numbers, substitutions, records and cloning.

use mirecs_engine::debug::{IdentityError, InstNumber, Substitution, ValueRef};
use mirecs_engine::ir::{ArgumentRegister, Block, BlockId, Function, Inst, InstRow, Operand};
use mirecs_engine::ir::{Rewrite, StaleHandle};
use mirecs_engine::mir;
use mirecs_engine::target::SubRegIndex;
use mirecs_systems::verify::Verifier;
use mirecs_tests::Flavour;
use mirecs_tests::locations::without;
use mirecs_tests::sinking::module;

/// Defines `$rax`, `$rdx` and the flags, in operands 1 to 3.
const MULTIPLY: Inst = Inst(0);
const LOAD: Inst = Inst(1);
const CALL: Inst = Inst(2);
const BODY: &str = "bb.0 (bb_id 4):
    liveins: $rax, $rdi
    MUL64r $rdi, implicit-def $rax, implicit-def $rdx, implicit-def $eflags, implicit $rax, debug-instr-number 3
    $rdi = MOV64rm $rax, 1, $noreg, 0, $noreg :: (load (s64))
    CALL64r $rdx, csr_64, implicit $rsp, implicit $ssp, implicit $rdi, debug-instr-number 5
    bb.1 (bb_id 7):
    RET64";

fn read(text: &str) -> Function {
    mir::read("test.mir", text, None).unwrap().1.remove(0)
}

fn plain() -> Function {
    read(&module(Flavour::X86, true, BODY))
}

/// It has a substitution and a record of each kind.
fn with_records() -> Function {
    let mut function = plain();
    function.substitute(whole((9, 0), (3, 2))).unwrap();
    let reg = function.operand(LOAD, 0).and_then(Operand::as_physical).unwrap();
    function.add_call_site(CALL, &[ArgumentRegister { argument: 0, reg }]);
    function.add_called_global(CALL, "f", 0);
    function
}

fn whole(from: (u32, u32), to: (u32, u32)) -> Substitution {
    let [from, to] = [from, to].map(|(number, operand)| ValueRef::new(number, operand));
    Substitution::new(from, to, SubRegIndex::NONE)
}

fn substitutions(function: &Function) -> Vec<Substitution> {
    function.substitutions().iter().collect()
}

/// A row that defines the first `count` of the multiplication's results, in operands from 0 on.
fn definer(function: &mut Function, count: usize) -> InstRow {
    let defs: Vec<_> = function.defs(MULTIPLY).take(count).map(Operand::Reg).collect();
    function.new_row(function.opcode(MULTIPLY), &defs)
}

fn text(function: &Function) -> String {
    let mut out = Vec::new();
    mir::Printer::default().print(function, &mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn the_next_number_exceeds_every_number_mentioned() {
    let with_line =
        |line: &str| module(Flavour::X86, true, &BODY.replace("RET64", &format!("{line}\nRET64")));
    let with_substitution = |from: u32, to: u32| {
        let row = format!("{{ srcinst: {from}, srcop: 0, dstinst: {to}, dstop: 1, subreg: 0 }}");
        with_line("").replace("body:", &format!("debugValueSubstitutions:\n  - {row}\nbody:"))
    };
    let reference = "DBG_INSTR_REF !7, !DIExpression(DW_OP_LLVM_arg, 0), dbg-instr-ref(40, 0)";
    for text in [
        with_line("$eax = MOV32ri 1, debug-instr-number 40"),
        with_line("DBG_PHI $rax, 40"),
        with_line(&format!("{reference}, debug-location !10")),
        with_substitution(40, 3),
        with_substitution(1, 40),
    ] {
        assert_eq!(read(&text).fresh_number(), Ok(InstNumber(41)), "{text}");
    }
}

#[test]
fn numbers_come_on_demand_and_are_never_reused() {
    let mut function = without(&plain(), CALL);
    let mut row = function.row(LOAD);
    assert_eq!(function.row_number(row), None);
    assert_eq!(function.ensure_number(&mut row), Ok(InstNumber(6)));
    assert_eq!(function.ensure_number(&mut row), Ok(InstNumber(6)));
    assert_eq!(function.fresh_number(), Ok(InstNumber(7)));
    function.set_number(&mut row, InstNumber(u32::MAX));
    assert_eq!(function.fresh_number(), Err(IdentityError::OutOfNumbers));
}

#[test]
fn a_replacement_takes_over_the_first_definitions() {
    let mut function = plain();
    let mut new = definer(&mut function, 3);
    function.record_replacement(MULTIPLY, &mut new, 2).unwrap();
    assert_eq!(function.row_number(new), Some(InstNumber(6)));
    assert_eq!(substitutions(&function), [whole((3, 1), (6, 0)), whole((3, 2), (6, 1))]);

    let mut function = plain();
    let mut short = definer(&mut function, 1);
    let missing = IdentityError::MissingDefinition(ValueRef::new(3, 2));
    assert_eq!(function.record_replacement(MULTIPLY, &mut short, 2), Err(missing));
}

#[test]
fn replacing_what_no_reference_can_name_records_nothing() {
    for (uses_references, old) in [(true, LOAD), (false, MULTIPLY)] {
        let mut function = read(&module(Flavour::X86, uses_references, BODY));
        let mut new = definer(&mut function, 1);
        function.record_replacement(old, &mut new, 1).unwrap();
        assert_eq!((function.row_number(new), substitutions(&function)), (None, vec![]));
    }
}

#[test]
fn a_refused_substitution_changes_nothing() {
    let mut function = with_records();
    function.substitute(whole((3, 2), (8, 0))).unwrap();
    let before = substitutions(&function);
    for (refused, error) in [
        (whole((0, 0), (50, 0)), IdentityError::ZeroNumber),
        (whole((50, 0), (50, 1)), IdentityError::SelfReference(ValueRef::new(50, 0))),
        (whole((9, 0), (50, 0)), IdentityError::SecondTarget(ValueRef::new(9, 0))),
        (whole((8, 0), (9, 0)), IdentityError::Cycle(ValueRef::new(8, 0))),
    ] {
        assert_eq!(function.substitute(refused), Err(error));
    }
    assert_eq!((substitutions(&function), function.highest_number()), (before, InstNumber(9)));
}

#[test]
fn a_clone_has_the_same_numbers_counter_and_records() {
    let mut original = with_records();
    let (spent, handle) = (original.fresh_number().unwrap(), original.handle(CALL));
    let mut clone = original.clone_as("copy");
    assert_eq!((original.name(), clone.name()), ("f", "copy"));
    assert_eq!(text(&clone).replacen("copy", "f", 1), text(&original));
    assert_eq!(substitutions(&clone), [whole((9, 0), (3, 2))]);
    assert_eq!(clone.call_sites().map(|(inst, _)| inst).collect::<Vec<_>>(), [CALL]);
    assert_eq!(&clone.strings[clone.called_global(CALL).unwrap().callee], "f");
    assert_eq!(clone.resolve(handle), Ok(CALL));
    assert_eq!(clone.fresh_number(), Ok(InstNumber(spent.0 + 1)));
}

#[test]
fn editing_a_clone_leaves_the_original_alone() {
    let mut original = with_records();
    let (handle, before) = (original.handle(CALL), text(&original));
    let mut clone = original.clone();
    clone.map_operands(LOAD, |index, old| if index == 4 { Operand::Imm(8) } else { old });
    clone.add_call_site(CALL, &[]);
    clone.add_called_global(CALL, "g", 1);
    clone.set_block_id(Block(1), BlockId { base: 7, clone: 1 });
    clone.substitute(whole((20, 0), (3, 1))).unwrap();
    let clone = without(&clone, CALL);
    assert_eq!((clone.resolve(handle), clone.call_sites().count()), (Err(StaleHandle), 0));
    assert_eq!((original.resolve(handle), text(&original)), (Ok(CALL), before));
    assert_eq!(original.fresh_number(), Ok(InstNumber(10)));
}

#[test]
fn records_and_block_ids_follow_a_new_layout() {
    let (mut function, mut rewrite) = (with_records(), Rewrite::default());
    for block in function.blocks().rev() {
        rewrite.begin(block);
        rewrite.keep(&function, function.inst_range(block));
    }
    function.apply(&mut rewrite);
    let moved = Inst(CALL.0 + 1);
    assert_eq!(function.call_sites().map(|(inst, _)| inst).collect::<Vec<_>>(), [moved]);
    assert_eq!(function.called_globals().map(|(inst, _)| inst).collect::<Vec<_>>(), [moved]);
    assert_eq!(function.block_with_id(BlockId { base: 4, clone: 0 }), Some(Block(1)));
}

#[test]
fn a_cloned_instruction_has_all_but_the_identity() {
    let (mut function, mut rewrite) = (with_records(), Rewrite::default());
    let handle = function.handle(CALL);
    rewrite.begin(Block(0));
    for inst in function.insts(Block(0)) {
        rewrite.place(function.row(inst));
    }
    rewrite.begin(Block(1));
    for inst in function.insts(Block(0)) {
        rewrite.place(function.clone_instruction(inst));
    }
    function.apply(&mut rewrite);
    for (original, copy) in function.insts(Block(0)).zip(function.insts(Block(1))) {
        assert_eq!(function.number(copy), None);
        assert!(function.operands(copy).eq(function.operands(original)));
        assert_eq!(function.memory(copy), function.memory(original));
        assert_eq!(function.call_site(copy), function.call_site(original));
        assert_eq!(function.called_global(copy), function.called_global(original));
    }
    assert_eq!((function.number(CALL), function.resolve(handle)), (Some(InstNumber(5)), Ok(CALL)));
    function.properties.tracks_liveness = false;
    assert_eq!(Verifier::default().verify(&function), Ok(()));
}
