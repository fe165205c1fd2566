//! x86-64: branches, padding and the pseudo-instructions that stand for several instructions.

#![allow(non_upper_case_globals, reason = "opcodes have LLVM's names")]

mod instruction;
mod symbols;

use mirecs_engine::ir::{Inst, Operand, RegFlags, Symbol};
use mirecs_engine::opcodes;
use mirecs_engine::target::x86::encoding::{FormFlags, form};
use mirecs_engine::target::{Opcode, Target};

use super::draft::{Draft, Fault, MISSING, OUT_OF_RANGE};
use super::layout::Reach;
use super::{InstructionSet, RelocationKind, inline_asm};

opcodes!(X86_64: JMP_1, JCC_1, JECXZ, JRCXZ, LOOP, LOOPE, LOOPNE, TLS_addr64, TLS_base_addr64, TLS_desc64, EH_RETURN64);

const JUMP: u8 = 0xeb;
const LONG_JUMP: u8 = 0xe9;

pub(super) struct X86;

impl InstructionSet for X86 {
    const FUNCTION_ALIGNMENT: u32 = 16;
    const INSTRUCTION_ALIGNMENT: u32 = 1;
    const COMMENT: &str = "#";

    #[inline]
    fn instruction(draft: &mut Draft, inst: Inst, opcode: Opcode) -> Result<bool, Fault> {
        let Some(form) = form(opcode) else { return pseudo(draft, inst, opcode) };
        if form.flags.contains(FormFlags::RELATIVE)
            && let Some(Operand::Block(to)) = draft.function.operand(inst, 0)
        {
            let (short, long_size): (&[u8], _) = match (opcode, draft.function.operand(inst, 1)) {
                (JMP_1, _) => (&[JUMP, 0], 5),
                (JCC_1, Some(Operand::Imm(condition @ 0..16))) => {
                    (&[form.opcode + condition as u8, 0], 6)
                }
                (JCC_1, _) => return Err(OUT_OF_RANGE),
                (JRCXZ | LOOP | LOOPE | LOOPNE, _) => (&[form.opcode, 0], 9),
                (JECXZ, _) => (&[0x67, form.opcode, 0], 10),
                _ => return instruction::encode(draft, form, inst).map(|()| true),
            };
            draft.branch(short, to, Reach { bits: 8, origin: short.len() as u8, long_size });
            return Ok(true);
        }
        instruction::encode(draft, form, inst).map(|()| true)
    }

    fn mnemonic(draft: &mut Draft, mnemonic: &str) -> Result<(), Fault> {
        let mut buffer = [0; 16];
        let name = buffer.get_mut(..mnemonic.len()).ok_or(inline_asm::UNSUPPORTED)?;
        name.copy_from_slice(mnemonic.as_bytes());
        name.make_ascii_uppercase();
        let opcode = Target::X86_64.opcode_by_name(match &*name {
            b"NOP" => b"NOOP".as_slice(),
            b"UD2" => b"TRAP",
            b"REP" => b"REP_PREFIX",
            b"LOCK" => b"LOCK_PREFIX",
            name => name,
        });
        let opcode =
            opcode.filter(|&opcode| Target::X86_64.descriptor(opcode).operands().is_empty());
        instruction::encode_bare(draft, opcode.and_then(form).ok_or(inline_asm::UNSUPPORTED)?)
    }

    #[inline]
    fn branch(bytes: &mut Vec<u8>, short: &[u8], is_long: bool, reach: Reach, distance: i32) {
        let mut end_short = |distance: i32| {
            short[..short.len() - 1].iter().for_each(|&byte| bytes.push(byte));
            bytes.push(distance as u8);
        };
        match short[0] {
            _ if !is_long => return end_short(distance - i32::from(reach.origin)),
            JUMP => bytes.push(LONG_JUMP),
            conditional @ 0x70..0x80 => bytes.extend_from_slice(&[0x0f, conditional + 0x10]),
            // The branches on `$rcx` have no long form and no opposite, so they go by way of a long jump.
            _ => {
                end_short(2);
                bytes.extend_from_slice(&[JUMP, 5, LONG_JUMP]);
            }
        }
        bytes.extend_from_slice(&(distance - i32::from(reach.long_size)).to_le_bytes());
    }

    fn pad(bytes: &mut Vec<u8>, mut count: usize) {
        /// The no-operations that the processor manuals recommend, by length.
        const NOPS: [&[u8]; 10] = [
            b"\x90",
            b"\x66\x90",
            b"\x0f\x1f\x00",
            b"\x0f\x1f\x40\x00",
            b"\x0f\x1f\x44\x00\x00",
            b"\x66\x0f\x1f\x44\x00\x00",
            b"\x0f\x1f\x80\x00\x00\x00\x00",
            b"\x0f\x1f\x84\x00\x00\x00\x00\x00",
            b"\x66\x0f\x1f\x84\x00\x00\x00\x00\x00",
            b"\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00",
        ];
        const LONGEST_INSTRUCTION: usize = 15;
        while count != 0 {
            let length = count.min(LONGEST_INSTRUCTION);
            let nop = NOPS[length.min(NOPS.len()) - 1];
            bytes.resize(bytes.len() + length - nop.len(), 0x66);
            bytes.extend_from_slice(nop);
            count -= length;
        }
    }
}

/// Linkers rewrite the thread-local sequences in place, so the ABI fixes their every byte.
fn pseudo(draft: &mut Draft, inst: Inst, opcode: Opcode) -> Result<bool, Fault> {
    let load_address = |draft: &mut Draft, bytes: &[u8], kind| -> Result<Symbol, Fault> {
        let variable = draft.function.operand(inst, 3).and_then(|operand| draft.symbol(operand));
        let variable = variable.ok_or(MISSING)?;
        draft.code.bytes.extend_from_slice(bytes);
        draft.refer(variable, kind, -4)?;
        draft.code.bytes.extend([0; 4]);
        Ok(variable)
    };
    let call = |draft: &mut Draft, bytes: &[u8], callee| {
        draft.code.bytes.extend_from_slice(bytes);
        draft.refer_by_name(callee, RelocationKind::X86Call, -4);
        draft.code.bytes.extend([0; 4]);
    };
    match opcode {
        TLS_addr64 => {
            load_address(draft, b"\x66\x48\x8d\x3d", RelocationKind::X86TlsGeneral)?;
            call(draft, b"\x66\x66\x48\xe8", "__tls_get_addr");
        }
        TLS_base_addr64 => {
            load_address(draft, b"\x48\x8d\x3d", RelocationKind::X86TlsModule)?;
            call(draft, b"\xe8", "__tls_get_addr");
        }
        TLS_desc64 => {
            let variable = load_address(draft, b"\x48\x8d\x05", RelocationKind::X86TlsDescriptor)?;
            draft.refer(variable, RelocationKind::X86TlsDescriptorCall, 0)?;
            draft.code.bytes.extend(b"\xff\x10");
        }
        Opcode::FENTRY_CALL => call(draft, b"\xe8", "__fentry__"),
        EH_RETURN64 => draft.code.bytes.push(0xc3),
        _ => return Ok(false),
    }
    Ok(true)
}

/// Whether an instruction says that nothing reads the flags that it sets.
fn has_dead_flags(draft: &Draft, inst: Inst) -> bool {
    let flags = mirecs_engine::target::x86::EFLAGS.into();
    draft.function.defs(inst).any(|def| def.reg == flags && def.flags.contains(RegFlags::LAST))
}
