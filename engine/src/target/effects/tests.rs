//! The differential tests run every opcode. These pin the contract and what cannot be run.

use super::*;
use crate::ir::{FrameIndex, Operand, RegFlags, VirtReg};
use crate::target::Triple;
use crate::target::aarch64::{FP, LR, SP, X19, XZR};
use crate::target::x86::{RAX, RBP, RBX, RSP};
use Operand::Imm;

const X86: Triple = Triple::X86_64_LINUX;
const A64: Triple = Triple::AARCH64_LINUX;

crate::registers!(X86_64: EAX, AL, AH);

fn build(triple: Triple, opcode: Opcode, operands: &[Operand]) -> (Function, Inst) {
    let mut function = Function::new("f", triple, Default::default());
    function.push_block(Default::default(), 0);
    let row = function.new_row(opcode, operands);
    let inst = function.push(row);
    (function, inst)
}

fn effects_of(triple: Triple, name: &str, operands: &[Operand]) -> Vec<Effect> {
    let (function, inst) = build(triple, triple.target().expect_opcode(name), operands);
    let mut all = Vec::new();
    effects(&function, inst, |effect| all.push(effect));
    all
}

fn store(value: Stored, base: PhysReg, offset: i64, bytes: Option<u32>) -> Effect {
    Effect::Store { value, address: Address { base, offset, indexed: false }, bytes }
}

fn x86_address(base: Operand, offset: i64) -> [Operand; 5] {
    [base, Imm(1), Operand::NO_REG, Imm(offset), Operand::NO_REG]
}

#[test]
fn a_prologue_reads_the_stack_pointer_from_before() {
    assert_eq!(
        effects_of(X86, "PUSH64r", &[Operand::read(RBP)]),
        [
            store(Stored::Register(RBP), RSP, -8, Some(8)),
            Effect::Offset { to: RSP, from: RSP, amount: -8 }
        ]
    );
    let pair = [Operand::def(SP), Operand::read(FP), Operand::read(LR), Operand::read(SP), Imm(-4)];
    assert_eq!(
        effects_of(A64, "STPXpre", &pair),
        [
            store(Stored::Register(FP), SP, -32, Some(8)),
            store(Stored::Register(LR), SP, -24, Some(8)),
            Effect::Offset { to: SP, from: SP, amount: -32 },
        ]
    );
    assert_eq!(
        effects_of(X86, "AND64ri32", &[Operand::def(RSP), Operand::read(RSP), Imm(-64)]),
        [Effect::Align { to: RSP, from: RSP }]
    );
    assert_eq!(
        effects_of(A64, "ADDXri", &[Operand::def(FP), Operand::read(SP), Imm(0), Imm(0)]),
        [Effect::Copy { to: FP, from: SP, bytes: 8, upper: Upper::Zero }]
    );
}

#[test]
fn apx_pairs_push_their_first_operand_first() {
    let effects = effects_of(X86, "PUSH2", &[Operand::read(RBP), Operand::read(RBX)]);
    assert_eq!(effects[1], store(Stored::Register(RBX), RSP, -16, Some(8)));
}

#[test]
fn a_generic_copy_moves_what_it_is_sure_to() {
    assert_eq!(
        effects_of(A64, "COPY", &[Operand::def(X19), Operand::read(XZR)]),
        [Effect::Constant { to: X19, value: 0, bytes: 8 }]
    );
    assert_eq!(
        effects_of(X86, "COPY", &[Operand::def(AL), Operand::read(AH)]),
        [Effect::Copy { to: AL, from: AH, bytes: 1, upper: Upper::Unknown }]
    );
    assert_eq!(
        effects_of(X86, "COPY", &[Operand::def(RAX), Operand::register(RBX, RegFlags::UNDEF)]),
        []
    );
}

#[test]
fn inline_assembly_stores_at_its_memory_operands() {
    let asm = |flags| {
        let head =
            [Imm(0), Imm(flags), Imm(1 << 3 | 1), Operand::read(RAX), Imm(4 << 16 | 5 << 3 | 6)];
        effects_of(X86, "INLINEASM", &[head, x86_address(Operand::read(RSP), 24)].concat())
    };
    let anywhere = Effect::Store { value: Stored::Unknown, address: Address::UNKNOWN, bytes: None };
    assert_eq!(asm(16), [anywhere, store(Stored::Unknown, RSP, 24, None)]);
    assert_eq!(asm(8), []);
}

#[test]
fn only_a_real_write_clears_the_upper_half() {
    let zeroes = |name, operands: &[Operand]| {
        let (function, inst) = build(X86, Target::X86_64.expect_opcode(name), operands);
        zeroes_upper_half(&function, inst, EAX)
    };
    let implicit = Operand::register(EAX, RegFlags::DEF | RegFlags::IMPLICIT);
    assert!(zeroes("ADD32rr", &[Operand::def(EAX)]) && zeroes("DIV32r", &[implicit]));
    assert!(!zeroes("MOV8ri", &[Operand::def(AL), Imm(1), implicit]));
    for name in ["BSF32rr", "CMPXCHG32rr", "KILL", "COPY", "CALL64pcrel32", "INLINEASM"] {
        assert!(!zeroes(name, &[Operand::def(EAX), implicit]), "{name}");
    }
}

#[test]
fn malformed_operands_keep_every_store_and_move_no_value() {
    let fillers =
        [Operand::read(VirtReg(1)), Operand::Frame(FrameIndex(0)), Imm(i64::MIN), Imm(-1)];
    for triple in [X86, A64] {
        let target = triple.target();
        for opcode in target.opcodes().filter(|&opcode| target.has_effects(opcode)) {
            let name = target.opcode_name(opcode);
            let stores_and_others = |operands: &[Operand]| {
                let effects = effects_of(triple, name, operands);
                let is_store = |effect: &Effect| matches!(effect, Effect::Store { .. });
                let (stores, others): (Vec<_>, Vec<_>) = effects.into_iter().partition(is_store);
                (stores.len(), others)
            };
            let (stores, _) = stores_and_others(&[Operand::read(target.stack_pointer()); 8]);
            // What remains with no operands at all, such as a push's adjustment, depends on none.
            let expected = (stores, stores_and_others(&[]).1);
            for filler in fillers {
                let found = stores_and_others(&[filler; 8]);
                assert!(found == expected || name.starts_with("INLINEASM"), "{name}");
            }
        }
    }
}
