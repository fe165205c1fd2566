//! Printing what passes have changed or made.

use std::sync::Arc;

use super::*;
use crate::ir::{
    Block, BlockAttributes, Edge, FrameIndex, FrameObject, Inst, MemoryAccess, MemoryFlags,
    MemoryTarget, Operand, Restatement, Rewrite, Splices, VirtReg, VirtRegInfo,
};
use crate::target::Opcode;

pub const KEYS: &str = "\
frameInfo:
  stackProtector: '%stack.5'
  savePoint:
    - point: '%bb.7'
      registers: [ '$rbx' ]
  restorePoint:
    - point: '%bb.9'
stack: [ { id: 5, size: 8 } ]
callSites: [ { bb: 7, offset: 0, calleeTypeIds: [ 12 ] } ]
calledGlobals: [ { bb: 7, offset: 0, callee: f, flags: 3 } ]
jumpTable: { kind: inline, entries: [ { id: 4, blocks: [ '%bb.7', '%bb.9' ] } ] }";

pub const BODY: &str = "bb.9:\n JMP_1 %bb.7\nbb.7:\n CALL64r %jump-table.4";

/// Long enough for several batches, with empty blocks at any place.
#[test]
fn a_restatement_puts_each_row_where_it_was_asked() {
    let mut restatement = Restatement::default();
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut function = Function::new("f", X86, Arc::default());
        let mut made = 0;
        let mut make = |function: &mut Function, opcode| {
            made += 1;
            (function.new_row(opcode, &[Operand::Imm(made)]), made)
        };
        for _ in 0..rng.usize(1..60) {
            function.push_block(BlockAttributes::default(), 0);
            for _ in 0..rng.usize(0..60).saturating_sub(15) {
                let opcode = if rng.bool() { Opcode::KILL } else { Opcode::DBG_VALUE };
                let (row, id) = make(&mut function, opcode);
                function.push(row.with_source_line(id as u32));
            }
        }
        let describe = |function: &Function, inst| {
            (
                function.operand(inst, 0).and_then(Operand::as_imm).unwrap(),
                function.source_line(inst),
            )
        };
        let mut expected = vec![Vec::new(); function.block_count()];
        for (block, expected) in function.blocks().zip(&mut expected) {
            for inst in function.insts(block) {
                let mut some = || {
                    Vec::from_iter(
                        (0..rng.usize(0..3)).map(|_| make(&mut function, Opcode::DBG_VALUE)),
                    )
                };
                let (singles, run) = (some(), some());
                singles.iter().for_each(|&(row, _)| restatement.add(inst, row.into()));
                restatement.add_run(inst, &Vec::from_iter(run.iter().map(|&(row, _)| row.into())));
                expected.extend(run.iter().chain(&singles).map(|&(_, id)| (id, 0)));
                expected.extend(
                    (function.opcode(inst) == Opcode::KILL).then(|| describe(&function, inst)),
                );
                restatement.reach(&function, inst.0 as usize + 1);
            }
        }
        restatement.apply_to(&mut function);
        let found =
            |block| Vec::from_iter(function.insts(block).map(|inst| describe(&function, inst)));
        assert_eq!(Vec::from_iter(function.blocks().map(found)), expected, "seed {seed}");
    }
}

/// The function is spliced again and again, with runs of every length that go either way.
#[test]
fn splices_put_each_row_where_it_was_asked() {
    let (mut rng, mut splices) = (fastrand::Rng::with_seed(1), Splices::default());
    let mut function = function(X86, &file("", "bb.0:\nbb.1:\nbb.2:\nbb.3:\nbb.4:"));
    let mut serial = 0;
    for round in 0..200 {
        let (rarity, most) = (rng.u8(1..40), if function.inst_count() < 200 { 6 } else { 2 });
        let mut fresh = |function: &mut Function, expected: &mut Vec<u32>, count: u32| {
            let lines = serial + 1..=serial + count;
            serial += count;
            expected.extend(lines.clone());
            let row = |line: u32| {
                function.new_row(Opcode::KILL, &[Operand::Imm(line.into())]).with_source_line(line)
            };
            lines.map(row).collect::<Vec<_>>()
        };
        let mut expected = vec![Vec::new(); function.block_count()];
        for (block, expected) in function.blocks().zip(&mut expected) {
            let rows = function.inst_range(block);
            for row in rows.start..=rows.end {
                if rng.u8(..3 * rarity) == 0 {
                    splices.insert(block, row, fresh(&mut function, expected, rng.u32(..most)));
                }
                let inst = Inst(row as u32);
                if row < rows.end && rng.u8(..rarity) == 0 {
                    splices.replace(inst, fresh(&mut function, expected, rng.u32(..most)));
                } else if row < rows.end {
                    expected.push(function.source_line(inst));
                }
            }
        }
        function.splice(&mut splices);
        for (block, expected) in function.blocks().zip(expected) {
            let found = |inst| (function.source_line(inst), function.operand(inst, 0));
            let wanted = |line: u32| (line, Some(Operand::Imm(line.into())));
            assert!(
                function.insts(block).map(found).eq(expected.into_iter().map(wanted)),
                "{round}"
            );
        }
    }
    assert!(function.inst_count() > 100);
}

#[test]
fn what_names_blocks_and_instructions_follows_them() {
    let mut function = function(X86, &file(KEYS, BODY));
    let fresh = function.push_block(BlockAttributes::default(), 0);
    function.set_successors(fresh, &[Edge { to: Block(0), probability: 1 << 29 }, Edge::to(fresh)]);
    function.frame.objects.push(FrameObject::default());
    let marker = function.new_row(Opcode::KILL, &[Operand::Frame(FrameIndex(1))]);
    let mut rewrite = Rewrite::default();
    for block in [fresh, Block(0), Block(1)] {
        rewrite.begin(block);
        rewrite.place(marker);
        rewrite.keep(&function, function.inst_range(block));
    }
    function.apply(&mut rewrite);

    let text = reprint(X86, &printed(&function)).unwrap();
    for part in [
        "stackProtector: '%stack.5'",
        "savePoint:\n  - { point: '%bb.2', registers: [ '$rbx' ] }",
        "restorePoint:\n  - { point: '%bb.1',",
        "callSites:\n  - { bb: 2, offset: 1, fwdArgRegs: [ ], calleeTypeIds: [ 12 ] }",
        "calledGlobals:\n  - { bb: 2, offset: 1, callee: f, flags: 3 }",
        "inline\n  entries:\n  - { id: 0, blocks: [ '%bb.2', '%bb.1' ] }",
        "successors: %bb.1(0x20000000), %bb.0(0x60000000)",
        "KILL %stack.6\n    JMP_1 %bb.2",
        "CALL64r %jump-table.0",
    ] {
        assert_has(&text, part);
    }
}

#[test]
fn a_resized_access_loses_its_old_type() {
    let mut function = function(X86, &file("", "bb.0:\n NOOP :: (load (<4 x s32>), !tbaa !8)"));
    let (old, mut row) = (function.memory(Inst(0))[0], function.row(Inst(0)));
    let made = MemoryAccess::new(MemoryFlags::STORE, Some(2), MemoryTarget::Stack, 6);
    let list = function.memory_lists.intern(&[MemoryAccess { bytes: Some(8), ..old }, made]);
    function.set_memory(&mut row, list);
    function.set_row(Inst(0), row);
    let expected = "NOOP :: (load (s64), !tbaa !8), (store (s16) into stack + 6)";
    assert_eq!(mir::inst_text(&function, Inst(0)), expected);
}

#[test]
fn copies_of_a_debug_value_keep_their_own_locations() {
    let lines = ["!5", "!5", "!6", "!5"].map(|location| {
        format!("DBG_VALUE 1, $noreg, !3, !DIExpression(), debug-location {location}")
    });
    let function = function(X86, &file("", &format!("bb.0:\n{}", lines.join("\n"))));
    assert_has(&printed(&function), &lines.join("\n    "));
}

#[test]
fn a_function_with_no_text_behind_it_gets_an_ir_document() {
    let parsed = function(A64, &file("", "bb.0:"));
    let mut function = Function::new("it's \"new\"\n", A64, Arc::clone(&parsed.metadata));
    function.subprogram = parsed.subprogram;
    function.virtual_registers.push(VirtRegInfo::of(A64.target().class_by_name("gpr64").unwrap()));
    function.push_block(BlockAttributes::default(), 0);
    let row = function.new_row(Opcode::IMPLICIT_DEF, &[Operand::def(VirtReg(0))]);
    function.push(row);

    let text = mir::print_standalone(std::slice::from_ref(&function));
    let read = super::function(X86, &text);
    assert_eq!((read.name(), read.triple), (function.name(), A64));
    assert_eq!(printed(&read), printed(&function));
    let variable = read.metadata.variable(crate::debug::Node(2)).unwrap();
    assert_eq!((&read.metadata.strings[variable.name], variable.bits), ("x", 32));
    assert_eq!(read.subprogram, Some(variable.scope));
}

#[test]
fn an_operand_is_the_same_on_either_side_of_its_rows_capacity() {
    use crate::debug::ValueRef;
    use crate::ir::RegOperand;
    use crate::target::PhysReg;

    let tied = |def| {
        let read = Operand::read(PhysReg(u16::MAX)).as_reg().unwrap();
        Operand::Reg(RegOperand { tied_def: Some(def), ..read })
    };
    let references = [(0xff_ffff, 255), (1 << 24, 0), (1, 256), (1, ValueRef::MEMORY_OPERAND)];
    let references = references.map(|(number, at)| Operand::ValueRef(ValueRef::new(number, at)));
    let operands = [&references[..], &[0, 255, 256].map(tied)].concat();
    let mut function = function(X86, &file("", "bb.0:"));
    let row = function.new_row(Opcode::KILL, &operands);
    let inst = function.push(row);
    assert_eq!(function.operands(inst).collect::<Vec<_>>(), operands);
}
