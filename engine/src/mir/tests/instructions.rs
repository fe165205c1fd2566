//! Each construct of a body, as text and as rows.

use super::*;
use crate::debug::{DebugLoc, Op, ValueRef, dw};
use crate::ir::{
    Block, Edge, FrameIndex, Inst, InstFlags, MemoryFlags, MemoryTarget, Operand, Reg, VirtReg,
};

pub const KEYS: &str = "\
stack: [ { id: 0, size: 8 }, { id: 3, name: a.b, size: 8 }, { id: 4, name: 'odd, name', size: 8 } ]
fixedStack: [ { id: 0, size: 8 } ]
constants: [ { id: 0, value: double 1.0 } ]
jumpTable: { kind: block-address, entries: [ { id: 0, blocks: [ '%bb.0' ] } ] }";

pub const X86_LINES: &str = r#"
NOOP
NOOP debug-location !5
dead renamable $eax = nuw nsw ADD32rr killed renamable $eax, undef $ebx, implicit-def dead $eflags
undef %1.sub_32bit:gr64 = COPY %0.sub_8bit, implicit killed $noreg, debug-instr-number 4
early-clobber %2:gr32, %3:gr32 = IMPLICIT_DEF
$rax = MOV64ri -9223372036854775808
$rax = MOV64ri target-flags(x86-gotpcrel) @"odd \22name" - 8
$rax = MOV64ri blockaddress(@f, %ir-block."a)b") + 4
$rax = MOV64ri <mcsymbol .Ltmp0>, pre-instr-symbol <mcsymbol a>, post-instr-symbol <mcsymbol b>
NOOP pre-instr-symbol <mcsymbol >, post-instr-symbol <mcsymbol b>, pcsections !8, cfi-type 7
EH_LABEL <mcsymbol >
CALL64pcrel32 &memcpy, csr_64, implicit $rsp, heap-alloc-marker !8, debug-location !6
CALL64r $rax, CustomRegMask($rbp,$rbx), liveout($rax, $rdx)
KILL %const.0, %jump-table.0, %stack.0, %stack.3.a.b, %fixed-stack.0, %subreg.sub_8bit, %bb.0, @0
INLINEASM &"a; b # c /* d */", 1, 10, def $eax, 2147483657, $eax(tied-def 3), !8
frame-setup CFI_INSTRUCTION offset $rbp, -16
CFI_INSTRUCTION def_cfa_offset 16, debug-location !5
CFI_INSTRUCTION register $rbp, $rbx
CFI_INSTRUCTION remember_state
CFI_INSTRUCTION escape 0x0f, 0x03, debug-location !5
CFI_INSTRUCTION <unserializable cfi directive>
DBG_VALUE debug-use $eax, 0, !3, !DIExpression(DW_OP_LLVM_convert, 32, DW_ATE_signed, DW_OP_lit3)
DBG_VALUE_LIST !3, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_breg7, 8, 250), i128 -5, double 1.5e+00
DBG_INSTR_REF <0x55d0>, !DIExpression(), dbg-instr-ref(1, 1000000)
NOOP debug-location !DILocation(line: 1, scope: !1, atomGroup: 2, atomRank: 1)
NOOP debug-location !DILocation(line: 1, column: 2, scope: !1, inlinedAt: !DILocation(line: 0, scope: !2, inlinedAt: !5))
NOOP :: (volatile dereferenceable load (s32) from %ir."a b" + 4, align 2, !tbaa !8, addrspace 257)
NOOP :: (store (s64) into %stack.3.a.b + 8, basealign 16), (load (p0) from got, !range <0x55d0>)
NOOP :: (load store syncscope("singlethread") seq_cst monotonic (s8) on @f, align 8)
NOOP :: (load unknown-size from unknown-address + 4, align 4, basealign 8), (store (s1))
NOOP :: (invariant load (<4 x s32>) from `ptr getelementptr (i8, ptr @f, i64 4)`)
NOOP :: (load (s64) from call-entry &memcpy), (store (s64) into stack - 8)"#;

pub const A64_LINES: &str = r#"
$x0 = ADDXri $x0, target-flags(aarch64-pageoff, aarch64-nc) @f + 8, 0
$x0 = ADRP target-flags(aarch64-page) %bb.0
frame-setup CFI_INSTRUCTION negate_ra_sign_state
STR_ZXI $z0, %stack.0, 0 :: ("aarch64-suppress-pair" store (<vscale x 1 x s128>) into %stack.0)
%0:_(s1) = G_ICMP intpred(eq), %1(<2 x s32>), intrinsic(@llvm.trap), shufflemask(0, undef)
%2:gpr(s32) = G_CONSTANT i32 7"#;

fn one(triple: Triple, line: &str) -> Function {
    function(triple, &file(KEYS, &format!("bb.0:\n{line}")))
}

fn assert_unchanged(triple: Triple, lines: &str) {
    for line in lines.lines().skip(1) {
        assert_eq!(mir::inst_text(&one(triple, line), Inst(0)), line);
    }
}

#[test]
fn x86_instructions_print_as_llc_spells_them() {
    assert_unchanged(X86, X86_LINES);
}

#[test]
fn aarch64_instructions_print_as_llc_spells_them() {
    assert_unchanged(A64, A64_LINES);
}

#[test]
fn other_spellings_are_normalised() {
    for (line, normal) in [
        ("$eax=COPY\t_ ,implicit  $ebx ; why", "$eax = COPY $noreg, implicit $ebx"),
        ("INLINEASM &\"\", 1 /* sideeffect */, 12 /* clobber */", "INLINEASM &\"\", 1, 12"),
        ("DBG_VALUE 0, 0, !3, !7", "DBG_VALUE 0, 0, !3, !DIExpression(DW_OP_deref)"),
        ("KILL %stack.3, %stack.4.odd, name, %bb.0.entry", "KILL %stack.3.a.b, %stack.4, %bb.0"),
        ("KILL 18446744073709551615", "KILL -1"),
        ("CFI_INSTRUCTION def_cfa_offset <mcsymbol >16", "CFI_INSTRUCTION def_cfa_offset 16"),
        ("NOOP debug-location !DILocation(line: 1, scope: <0x55d0>)", "NOOP"),
    ] {
        assert_eq!(mir::inst_text(&one(X86, line), Inst(0)), normal);
    }
}

#[test]
fn debug_operands_are_typed() {
    let function = one(
        X86,
        "DBG_INSTR_REF !3, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_fragment, 8, 16), \
         dbg-instr-ref(9, 2), debug-location !6",
    );
    let value = function.debug_value(Inst(0)).unwrap();
    let fragment = Op { code: dw::LLVM_FRAGMENT, args: [8, 16] };
    assert_eq!(function.expressions[value.expression], [Op::with(dw::LLVM_ARG, 0), fragment]);
    assert_eq!(function.operand(Inst(0), 2), Some(Operand::ValueRef(ValueRef::new(9, 2))));
    assert_eq!(function.highest_number().0, 9);
    let location = function.location(function.debug_loc(Inst(0))).unwrap();
    let call = function.location(location.inlined_at).unwrap();
    assert_eq!((location.line, call.line, call.column, call.inlined_at), (4, 3, 7, DebugLoc::NONE));
}

#[test]
fn constants_have_their_bits() {
    for (text, bits, width) in [
        ("i1 true", 1, 1),
        ("i8 -1", 0xff, 8),
        ("i128 -2", u128::MAX - 1, 128),
        ("i256 340282366920938463463374607431768211457", 1, 256),
        ("double -1.500000e+00", (-1.5f64).to_bits().into(), 64),
        ("float 0x3FB99999A0000000", 0.1f32.to_bits().into(), 32),
        ("float 0x36A0000000000000", 1, 32),
        ("float 0x7FF4000000000000", 0x7fa0_0000, 32),
        ("float -0.000000e+00", 1 << 31, 32),
        ("half 0xH3C00", 0x3c00, 16),
        ("half 1.0", 0x3c00, 16),
        ("x86_fp80 0xK3FFFA000000000000000", 0x3fff_a000_0000_0000_0000, 80),
        ("fp128 0xL00000000000000013FFF400000000000", 0x3fff_4000 << 96 | 1, 128),
    ] {
        let function = one(X86, &format!("KILL {text}"));
        let literal = function.literals.values()[0];
        assert_eq!((literal.bits, literal.width), (bits, width), "{text}");
    }
}

#[test]
fn memory_operands_are_typed() {
    let function = one(
        A64,
        "KILL :: (store release (s24) into %stack.3 + 4), \
         (load unordered (<vscale x 2 x s64>) from %fixed-stack.0), (load (<2 x p0>) from got)",
    );
    let seen = function.memory(Inst(0)).iter().map(|it| (it.flags, it.bytes, it.target, it.offset));
    let frame = |index| MemoryTarget::Frame(FrameIndex(index));
    assert!(seen.eq([
        (MemoryFlags::STORE | MemoryFlags::ORDERED, Some(3), frame(2), 4),
        (MemoryFlags::LOAD, None, frame(0), 0),
        (MemoryFlags::LOAD, Some(16), MemoryTarget::Got, 0),
    ]));
}

#[test]
fn bundles_are_flags_on_rows() {
    let body = "bb.0:\n  BUNDLE { NOOP\n    KILL internal $eax }\n  NOOP";
    let function = function(X86, &file("", body));
    let (previous, next) = (InstFlags::BUNDLED_WITH_PREVIOUS, InstFlags::BUNDLED_WITH_NEXT);
    let flags = function.all_insts().map(|inst| function.flags(inst));
    assert!(flags.eq([next, previous | next, previous, InstFlags::empty()]));
    let bundle = "    BUNDLE {\n      NOOP\n      KILL internal $eax\n    }\n    NOOP\n";
    assert_has(&printed(&function), bundle);
}

#[test]
fn headers_keep_their_attributes() {
    for (header, normal) in [
        ("bb.7..entry:", "bb.0..entry:"),
        ("bb.0.a name (x) (align 4):", r#"bb.0 (%ir-block."a name (x)", align 4):"#),
        ("bb.0.größe: ; why", r#"bb.0 (%ir-block."gr\C3\B6\C3\9Fe"):"#),
        ("bb.0 (%ir-block.3, ir-block-address-taken %ir-block.3, landing-pad, bb_id 4 1):", ""),
        ("bb.0 (ir-block-address-taken %ir-block.a, machine-block-address-taken):", ""),
        ("bb.0.a (machine-block-address-taken, inlineasm-br-indirect-target, align 16):", ""),
        ("bb.0 (ehfunclet-entry, bbsections Cold, call-frame-size 8):", ""),
        ("bb.0:\n    liveins: $rax, $xmm0:0x0000000000000003", ""),
    ] {
        let text = printed(&function(X86, &file("", header)));
        let normal = if normal.is_empty() { header } else { normal };
        assert_has(&text, &format!("\n  {normal}\n"));
    }
}

#[test]
fn omitted_successors_are_the_branch_targets_and_the_fall_through() {
    let body = "\
bb.5:
  JCC_1 %bb.9, 4, implicit $eflags
  JCC_1 %bb.9, 5, implicit $eflags
bb.2:
  %0:gr32 = PHI %1, %bb.5
  JMP_1 %bb.2
  DBG_PHI $eax, 1
bb.3:
bb.4:
  successors:
bb.9:
  NOOP";
    let function = function(X86, &file("", body));
    let targets = |block| function.successors(block).iter().map(|edge| edge.to.0).collect();
    let successors: Vec<Vec<u32>> = function.blocks().map(targets).collect();
    assert_eq!(successors, [vec![4, 1], vec![1], vec![3], vec![], vec![]]);
    assert_has(&printed(&function), "  bb.3:\n    successors:\n\n  bb.4:\n    NOOP\n");
    assert_eq!(mir::block_text(&function, Block(4)), "bb.9");
    assert_eq!(mir::inst_text(&function, Inst(3)), "JMP_1 %bb.2");
}

#[test]
fn weights_become_probabilities() {
    let function = function(X86, &file("", "bb.0:\n successors: %bb.0(3), %bb.1(1)\nbb.1:"));
    let edge = |to, probability| Edge { to: Block(to), probability };
    assert_eq!(function.successors(Block(0)), [edge(0, 0x6000_0000), edge(1, 0x2000_0000)]);
}

#[test]
fn named_registers_are_numbered_after_the_others() {
    let body = "bb.0:\n %sum:gr64 = COPY %4000000000:gr32\n %7:gr8 = COPY %sum.sub_8bit";
    let function = function(X86, &file("", body));
    assert_eq!(mir::inst_text(&function, Inst(0)), "%8:gr64 = COPY %9");
    assert_eq!(mir::inst_text(&function, Inst(1)), "%7:gr8 = COPY %8.sub_8bit");
    assert_eq!(mir::reg_text(&function, Reg::Virtual(VirtReg(7))), "%7");
    // llc numbers registers by first mention, so they are declared in that order.
    let declared = "{ id: 8, class: gr64 }\n  - { id: 9, class: gr32 }\n  - { id: 7, class: gr8 }";
    assert_has(&printed(&function), declared);
}

#[test]
fn rows_know_their_lines() {
    let text =
        file("# a comment", "bb.0:\n\n  ; why\n  NOOP\n  BUNDLE {\n  KILL\n  }\nbb.1:\n RET64");
    let (module, functions) = mir::read("test.mir", &text, Some(X86)).unwrap();
    let line = |number| module.line(number).unwrap().trim();
    let lines = functions[0].all_insts().map(|inst| line(functions[0].source_line(inst)));
    assert!(lines.eq(["NOOP", "BUNDLE {", "KILL", "RET64"]));
    assert_eq!(line(functions[0].block_source_line(Block(1))), "bb.1:");
    assert_eq!(line(module.function_line(0)), "name: f");
    assert_eq!((module.line(0), module.line(1000)), (None, None));
}
