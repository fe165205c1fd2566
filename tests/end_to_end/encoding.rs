//! The encoder's layout and errors. The differential tests compare its bytes with LLVM's.

use std::fmt::Write;

use mirecs_engine::ir::{Block, Function, Operand};
use mirecs_engine::mir;
use mirecs_engine::target::Triple;
use mirecs_systems::encode::{Code, Destination, PatchError, Relocation, RelocationKind};
use mirecs_tests::encoding::encode;

const X86: Triple = Triple::X86_64_LINUX;
const A64: Triple = Triple::AARCH64_LINUX;

fn function(triple: Triple, keys: &str, body: &str) -> Function {
    let text = format!("---\nname: f\n{keys}\nbody: |\n  bb.0:\n    {body}\n");
    mir::read("f.mir", &text, Some(triple)).unwrap().1.remove(0)
}

fn code(triple: Triple, keys: &str, body: &str) -> Code {
    encode(&function(triple, keys, body)).unwrap()
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// AArch64 code of this many bytes, made cheaply by aligning blocks to pages.
fn pages(blocks: std::ops::Range<u32>) -> String {
    blocks.map(|block| format!("  bb.{block} (align 4096):\n    HINT 0\n")).collect()
}

#[test]
fn an_aarch64_branch_that_falls_short_skips_a_jump() {
    // Each is the branch, its word, the word of its opposite, and how many pages it cannot span.
    for (branch, short, opposite, reach) in [
        ("TBZW $w3, 5,", 0x3628_0003, 0x3728_0003, 8),
        ("TBNZX $x3, 37,", 0xb728_0003, 0xb628_0003, 8),
        ("CBZX $x3,", 0xb400_0003, 0xb500_0003, 256),
        ("Bcc 11,", 0x5400_000b, 0x5400_000a, 256),
    ] {
        let flags = if branch.starts_with("Bcc") { ", implicit $nzcv" } else { "" };
        let first_words = |count: u32| {
            let body = format!("{branch} %bb.{count}{flags}\n{}", pages(1..count + 1));
            words(&code(A64, "", &body).bytes[..8])
        };
        const NOP: u32 = 0xd503_201f;
        assert_eq!(first_words(reach - 1), [short | ((reach - 1) * 1024) << 5, NOP], "{branch}");
        let jump = 0x1400_0000 | (reach * 1024 - 1);
        assert_eq!(first_words(reach), [opposite | 2 << 5, jump], "{branch}");

        // Backwards, the short form goes one word further.
        let body = format!(
            "HINT 0\n{}  bb.{reach} (align 4096):\n    {branch} %bb.0{flags}\n    {branch} %bb.0{flags}",
            pages(1..reach)
        );
        let bytes = code(A64, "", &body).bytes;
        let back = 0x1400_0000 | (0x400_0000 - reach * 1024 - 2);
        let expected = [short | (reach * 1024) << 5, opposite | 2 << 5, back];
        assert_eq!(words(&bytes[reach as usize * 4096..]), expected, "{branch}");
    }
}

#[test]
fn a_branch_on_rcx_that_falls_short_goes_by_a_long_jump() {
    let bytes = code(X86, "", "JRCXZ %bb.1, implicit $rcx\n  bb.1 (align 256):\n    RET64").bytes;
    assert_eq!(bytes[..9], [0xe3, 2, 0xeb, 5, 0xe9, 247, 0, 0, 0]);
    assert_eq!(bytes[256..], [0xc3]);
}

#[test]
fn a_chain_of_branches_that_each_push_the_last_too_far_settles() {
    // Each branch just spans the next, and only the last starts too far from its target.
    const COUNT: u32 = 2000;
    let filler = |bytes| "    NOOP\n".repeat(bytes);
    let mut body = String::new();
    for block in 1..=COUNT {
        write!(
            body,
            "\n  bb.{block}:\n    JCC_1 %bb.{}, 4, implicit $eflags\n{}",
            block + 2,
            filler(62)
        )
        .unwrap();
    }
    write!(body, "  bb.{}:\n{}  bb.{}:\n    RET64", COUNT + 1, filler(66), COUNT + 2).unwrap();
    let function = function(X86, "", &body);
    let code = encode(&function).unwrap();
    for inst in (1..=COUNT).flat_map(|block| function.insts(Block(block)).next()) {
        let Some(Operand::Block(to)) = function.operand(inst, 0) else { panic!() };
        let distance = match code.bytes[code.offset(inst) as usize..code.end(inst) as usize] {
            [0x0f, 0x84, a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
            ref other => panic!("{other:x?}"),
        };
        assert_eq!(code.end(inst).wrapping_add_signed(distance), code.block_offset(to));
    }
}

#[test]
fn an_aarch64_jump_table_has_the_narrowest_entries_that_span_its_targets() {
    let keys = "jumpTable:\n  kind: label-difference32\n  entries: [ { id: 0, blocks: [ '%bb.999', '%bb.1' ] } ]";
    let table = |between: &str| {
        let dispatch = "$x1, $x2 = JumpTableDest32 $x3, $x4, %jump-table.0\n    BR $x1";
        let code = code(A64, keys, &format!("{dispatch}\n  bb.1:\n    HINT 0\n{between}"));
        (words(&code.bytes[..12]), code.data)
    };
    // adr x1, bb.1; ldrb or ldrh; add x1, x1, x2, lsl 2
    assert_eq!(table("  bb.999:"), (vec![0x1000_0081, 0x3864_6862, 0x8b02_0821], vec![1, 0]));
    let halves = (vec![0x1000_0081, 0x7864_7862, 0x8b02_0821], vec![0xfc, 3, 0, 0]);
    assert_eq!(table("  bb.999 (align 4096):"), halves);
    // adr x1, .; ldrsw; add x1, x1, x2
    let whole = (vec![0x1000_0001, 0xb8a4_7862, 0x8b02_0021], vec![0, 0x10, 4, 0, 16, 0, 0, 0]);
    assert_eq!(table(&(pages(2..66) + "  bb.999 (align 4096):")), whole);
}

#[test]
fn constants_are_aligned_and_pointers_in_them_relocated() {
    let keys = "constants:\n- { id: 0, value: 'half 0xH3C00', alignment: 2 }\n\
                - { id: 1, value: '<2 x ptr> <ptr null, ptr @g>', alignment: 16 }";
    let code = code(X86, keys, "$xmm0 = PSHUFDmi $rip, 1, $noreg, %const.1, $noreg, 0");
    assert_eq!(
        (&code.data[..3], code.data.len(), code.data_alignment),
        (&[0, 0x3c, 0][..], 32, 16)
    );
    let (kind, destination) = (RelocationKind::Relative32, Destination::Data);
    assert_eq!(code.relocations, [Relocation { offset: 4, kind, destination, addend: 16 - 5 }]);
    let [Relocation { offset: 24, destination: Destination::Symbol(name), .. }] =
        code.data_relocations[..]
    else {
        panic!("{:?}", code.data_relocations);
    };
    assert_eq!(&code.names[name], "g");
}

#[test]
fn a_field_that_cannot_hold_its_address_is_left_alone() {
    for (kind, address, error) in [
        (RelocationKind::A64Call, 1 << 27, PatchError::OutOfRange),
        (RelocationKind::A64Call, 2, PatchError::Misaligned),
        (RelocationKind::A64Access64, 4, PatchError::Misaligned),
        (RelocationKind::X86Call, 1 << 31, PatchError::OutOfRange),
        (RelocationKind::Absolute32, 1 << 32, PatchError::OutOfRange),
        (RelocationKind::X86TlsGot, 0, PatchError::NeedsLinker),
    ] {
        let relocation = Relocation { offset: 0, kind, destination: Destination::Code, addend: 0 };
        let mut bytes = [7; 4];
        assert_eq!((relocation.patch(&mut bytes, 0, address), bytes), (Err(error), [7; 4]));
    }
}

#[test]
fn what_has_no_encoding_is_refused_by_name() {
    for (triple, body, message) in [
        (
            X86,
            "$rax = ADD64rr_ND $rcx, $rdx, implicit-def $eflags",
            "ADD64rr_ND: the opcode is not supported",
        ),
        (X86, "$rax = COPY $rcx", "COPY: it is a pseudo-instruction"),
        (X86, "$r16 = MOV64rr $rcx", "MOV64rr: it cannot name a register above 15"),
        (X86, "$ah = MOV8rr $sil", "MOV8rr: it needs a REX prefix"),
        (X86, "$rax = MOV64ri32 2147483648", "MOV64ri32: an immediate is out of range"),
        (X86, "$rax = MOV64rm $rax, 3, $rcx, 0, $noreg", "MOV64rm: its address has no encoding"),
        (X86, "$rax = MOV64rm $rax, 1, $rsp, 0, $noreg", "MOV64rm: its address has no encoding"),
        (X86, "INLINEASM &\"inc %eax\", 1", "INLINEASM: inline assembly may hold only"),
        (A64, "$z0 = ADD_ZZZ_B $z1, $z2", "ADD_ZZZ_B: the opcode is not supported"),
        (A64, "$x0 = ADDXri $xzr, 1, 0", "ADDXri: a register is not in its operand's class"),
        (A64, "$x0 = LDRXui $x1, 4096", "LDRXui: an immediate is out of range"),
        (A64, "$x0 = ADRP &g", "ADRP: no supported relocation"),
    ] {
        let error = encode(&function(triple, "", body)).map(drop).expect_err(body).to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_mask_may_be_written_as_an_unsigned_32_bit_number() {
    let bytes = |mask| code(X86, "", &format!("$xmm0 = VSHUFPSrri $xmm0, $xmm0, {mask}")).bytes;
    assert_eq!(bytes(u32::MAX), bytes(255));
}
