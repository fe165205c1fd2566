//! The instruction that copies one x86 register to another.

use std::sync::LazyLock;

use mirecs_engine::opcodes;
use mirecs_engine::target::{Opcode, Target};

use super::{Features, needs_evex};
use crate::expand::copy::{kinds_of_registers, no_move, resized};
use crate::expand::site::{Outcome, Register, Site};

opcodes!(X86_64:
    MOV8rr, MOV8rr_NOREX, MOV16rr, MOV32rr, MOV64rr, MMX_MOVQ64rr, MMX_MOVD64to64rr, MMX_MOVD64from64rr,
    MOVAPSrr, VMOVAPSrr, VMOVAPSYrr, VMOVAPSZrr, VMOVAPSZ128rr, VMOVAPSZ256rr,
    MOV64toPQIrr, VMOV64toPQIrr, VMOV64toPQIZrr, MOVPQIto64rr, VMOVPQIto64rr, VMOVPQIto64Zrr,
    MOVDI2PDIrr, VMOVDI2PDIrr, VMOVDI2PDIZrr, MOVPDI2DIrr, VMOVPDI2DIrr, VMOVPDI2DIZrr,
    KMOVWkk, KMOVQkk, KMOVWkk_EVEX, KMOVQkk_EVEX, KMOVWkr, KMOVDkr, KMOVQkr, KMOVWrk, KMOVDrk, KMOVQrk,
    KMOVWkr_EVEX, KMOVDkr_EVEX, KMOVQkr_EVEX, KMOVWrk_EVEX, KMOVDrk_EVEX, KMOVQrk_EVEX,
);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Other,
    Byte,
    HighByte,
    Word,
    Long,
    Quad,
    Mmx,
    Xmm,
    Ymm,
    Zmm,
    Mask,
}
use Kind::*;

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let classes = [
        ("gr8", Byte),
        ("gr8_abcd_h", HighByte),
        ("gr16", Word),
        ("gr32", Long),
        ("gr64", Quad),
        ("vr64", Mmx),
        ("vr128x", Xmm),
        ("vr256x", Ymm),
        ("vr512", Zmm),
        ("vk16", Mask),
    ];
    kinds_of_registers(Target::X86_64, &classes)
});

/// Completes the site with a move.
#[inline]
pub fn mov(site: &mut Site, to: Register, from: Register) -> Outcome {
    let has = |feature| site.subtarget.x86.contains(feature);
    let by_encoding = |sse, vex, evex| {
        site.by_feature(Features::AVX512F, site.by_feature(Features::AVX, sse, vex), evex)
    };
    let by_mask_width = |narrow: [Opcode; 2], wide| {
        site.by_feature(Features::BW, narrow, wide)[usize::from(has(Features::EGPR))]
    };
    let opcode = match (KINDS[to.reg.index()], KINDS[from.reg.index()]) {
        (Quad, Quad) => MOV64rr,
        (Long, Long) => MOV32rr,
        (Word, Word) => MOV16rr,
        (Byte, Byte) => MOV8rr,
        (Byte | HighByte, Byte | HighByte) => MOV8rr_NOREX,
        (Xmm, Xmm) if has(Features::VL) => VMOVAPSZ128rr,
        (Ymm, Ymm) if has(Features::VL) => VMOVAPSZ256rr,
        (Xmm, Xmm) | (Ymm, Ymm) if needs_evex(to.reg) || needs_evex(from.reg) => {
            let whole = |part: Register| {
                resized(Target::X86_64, part.reg, 64).map(|reg| part.with_reg(reg).operand())
            };
            return site.complete(VMOVAPSZrr, &[whole(to)?, whole(from)?]);
        }
        (Xmm, Xmm) => site.by_feature(Features::AVX, MOVAPSrr, VMOVAPSrr),
        (Ymm, Ymm) => VMOVAPSYrr,
        (Zmm, Zmm) => VMOVAPSZrr,
        (Xmm, Quad) => by_encoding(MOV64toPQIrr, VMOV64toPQIrr, VMOV64toPQIZrr),
        (Quad, Xmm) => by_encoding(MOVPQIto64rr, VMOVPQIto64rr, VMOVPQIto64Zrr),
        (Xmm, Long) => by_encoding(MOVDI2PDIrr, VMOVDI2PDIrr, VMOVDI2PDIZrr),
        (Long, Xmm) => by_encoding(MOVPDI2DIrr, VMOVPDI2DIrr, VMOVPDI2DIZrr),
        (Mask, Mask) => by_mask_width([KMOVWkk, KMOVWkk_EVEX], [KMOVQkk, KMOVQkk_EVEX]),
        (Mask, Long) => by_mask_width([KMOVWkr, KMOVWkr_EVEX], [KMOVDkr, KMOVDkr_EVEX]),
        (Long, Mask) => by_mask_width([KMOVWrk, KMOVWrk_EVEX], [KMOVDrk, KMOVDrk_EVEX]),
        (Mask, Quad) => site.by_feature(Features::EGPR, KMOVQkr, KMOVQkr_EVEX),
        (Quad, Mask) => site.by_feature(Features::EGPR, KMOVQrk, KMOVQrk_EVEX),
        (Mmx, Mmx) => MMX_MOVQ64rr,
        (Mmx, Quad) => MMX_MOVD64to64rr,
        (Quad, Mmx) => MMX_MOVD64from64rr,
        _ => return Err(no_move(Target::X86_64, to.reg, from.reg)),
    };
    if site.opcode() == Opcode::COPY {
        return site.rename(opcode);
    }
    site.complete(opcode, &[to.operand(), from.operand()])
}
