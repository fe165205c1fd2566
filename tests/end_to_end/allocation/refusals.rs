//! What allocation and frame layout refuse, they name, and they leave the function as it was.

use mirecs::engine::ir::Function;
use mirecs::engine::mir::{self, print_standalone};
use mirecs::engine::target::Triple;
use mirecs::systems::Diagnostic;
use mirecs::systems::allocate::{AllocateOptions, allocate};
use mirecs::systems::expand::Change;
use mirecs::systems::frame::lay_out_frame;

/// Each case is a part of the error, further keys, and a body whose lines are parted by `;`.
fn assert_refused(
    triple: Triple,
    pass: impl Fn(&mut Function) -> Result<Change, Diagnostic>,
    cases: &[(&str, &str, &str)],
) {
    for (wanted, keys, body) in cases {
        let body = body.replace("; ", "\n  ");
        let text = format!("---\nname: f\n{keys}\nbody: |\n  bb.0:\n  {body}\n...\n");
        let (_, mut functions) = mir::read("f.mir", text.as_bytes(), Some(triple)).expect(&text);
        let before = print_standalone(&functions);
        let error = pass(&mut functions[0]).expect_err(&text).to_string();
        assert!(error.contains(wanted), "'{error}' lacks '{wanted}'");
        assert_eq!(print_standalone(&functions), before);
    }
}

#[test]
fn allocation_names_what_it_does_not_support() {
    let pass = |function: &mut Function| allocate(function, AllocateOptions::default());
    let tables = "jumpTable: { kind: block-address, entries: [{ id: 0, blocks: ['%bb.1'] }] }";
    #[rustfmt::skip]
    assert_refused(Triple::X86_64_LINUX, pass, &[
        ("INLINEASM", "", "%0:gr64 = MOV64ri 1; INLINEASM &nop, 1; RET64"),
        ("CMOV_GR8, which", "", "%0:gr8 = MOV8ri 1; %1:gr8 = CMOV_GR8 %0, %0, 4, implicit $eflags; RET64"),
        ("class vk16", "", "%0:vk16 = KSET0W; RET64"),
        ("sub_8bit_hi", "", "%0:gr32_abcd = MOV32ri 1; %1:gr8 = COPY %0.sub_8bit_hi; RET64"),
        ("high-byte", "", "$eax = MOV32ri 1; %0:gr8 = COPY $ah; RET64"),
        ("reading $eax", "", "$al = MOV8ri 1; %0:gr32 = COPY $eax; RET64"),
        ("reading $rax", "", "$rax = MOV64ri 1; bb.1:; %0:gr64 = COPY $rax; RET64"),
        ("reading $rdi", "", "$rdi = MOV64ri 1; CALL64pcrel32 &g, csr_64; %0:gr64 = COPY $rdi; RET64"),
        ("INSERT_SUBREG into", "", "%0:gr32 = MOV32ri 1; %1:gr8 = MOV8ri 1; %2:gr32 = INSERT_SUBREG %0, %1, %subreg.sub_8bit; RET64"),
        ("landing pads", "", "successors: %bb.1; %0:gr64 = MOV64ri 1; bb.1 (landing-pad):; RET64"),
        ("entry block", "", "%0:gr64 = MOV64ri 1; JMP_1 %bb.0"),
        ("listed twice", "", "successors: %bb.1, %bb.1; %0:gr64 = MOV64ri 1; JMP_1 %bb.1; bb.1:; RET64"),
        ("without a jump table", "", "%0:gr64 = MOV64ri 1; JMP64r %0"),
        ("several indirect", tables, "successors: %bb.1; %0:gr64 = MOV64ri 1; JMP64r %0; bb.1:; successors: %bb.1; JMP64r %0"),
        ("RET64 after a terminator", "", "%0:gr64 = MOV64ri 1; JCC_1 %bb.1, 4, implicit $eflags; RET64; bb.1:; RET64"),
        ("second definition [allocation-needs-ssa]", "", "%0:gr64 = MOV64ri 1; %0:gr64 = MOV64ri 2; RET64"),
        ("before its definition", "", "%0:gr64 = MOV64rr %1; %1:gr64 = MOV64ri 2; RET64"),
    ]);
    #[rustfmt::skip]
    assert_refused(Triple::AARCH64_LINUX, pass, &[
        ("REG_SEQUENCE", "", "%0:fpr128 = MOVIv2d_ns 0; %1:qq = REG_SEQUENCE %0, %subreg.qsub0, %0, %subreg.qsub1; RET_ReallyLR"),
        ("class zpr", "", "%0:zpr = IMPLICIT_DEF; RET_ReallyLR"),
        ("register $x16", "", "%0:gpr64 = COPY $x16; RET_ReallyLR"),
    ]);
}

#[test]
fn frame_layout_names_what_it_does_not_support() {
    #[rustfmt::skip]
    assert_refused(Triple::X86_64_LINUX, lay_out_frame, &[
        ("allocate first", "", "%0:gr64 = MOV64ri 1; RET64"),
        ("variable size", "stack: [{ id: 0, type: variable-sized, alignment: 1 }]", "RET64"),
        ("[frame-size]", "stack: [{ id: 0, size: 20000000, alignment: 1 }]", "RET64"),
        ("alignment above 4096", "stack: [{ id: 0, size: 8, alignment: 8192 }]", "RET64"),
        ("operand 1 of COPY", "stack: [{ id: 0, size: 8, alignment: 8 }]", "$rax = COPY %stack.0; RET64"),
        ("stack or frame pointer", "", "PUSH64r $rax, implicit-def $rsp, implicit $rsp; RET64"),
        ("stack or frame pointer", "", "CALL64pcrel32 &g, csr_noregs; RET64"),
        ("directives of its own", "", "CFI_INSTRUCTION def_cfa_offset 16; RET64"),
        ("pushed", "", "ADJCALLSTACKDOWN64 16, 8, 0, implicit-def $rsp, implicit-def $eflags, implicit-def $ssp, implicit $rsp, implicit $ssp; RET64"),
    ]);
}
