//! The pseudos that work on vector, mask and tile registers.

use mirecs_engine::ir::{Operand, RegFlags};
use mirecs_engine::opcodes;
use mirecs_engine::target::Target;
use mirecs_engine::target::x86::K0;

use super::integers::with_itself;
use super::{Features, needs_evex};
use crate::expand::copy::{implicit_def, resized};
use crate::expand::rules::{Real, Rules};
use crate::expand::site::{Outcome, Site, undef};

opcodes!(X86_64: VXORPSrr, VPXORDZ128rr, VPXORDZrr, VCMPPSYrri);

/// The truth table that makes `vpternlog` set every bit.
const ALWAYS: Operand = Operand::Imm(0xff);

/// Adds those of `postrapseudos`.
pub const fn add_rules(rules: &mut Rules) {
    let zeros = "V_SET0 FsFLD0SH FsFLD0SS FsFLD0SD FsFLD0F128";
    rules.add(zeros, sse_constant, &["XORPSrr", "VXORPSrr"]);
    rules.add("V_SETALLONES", sse_constant, &["PCMPEQDrr", "VPCMPEQDrr"]);
    rules.add("MMX_SET0", with_itself, &["MMX_PXORrr"]);
    rules.add("AVX_SET0", zero_by_low_part, &["VXORPSrr"]);
    rules.add("AVX1_SETALLONES", ones_by_float_compare, &[]);
    rules.add("AVX2_SETALLONES", with_itself, &["VPCMPEQDYrr"]);
    let zeros = "AVX512_128_SET0 AVX512_256_SET0 AVX512_512_SET0 \
        AVX512_FsFLD0SH AVX512_FsFLD0SS AVX512_FsFLD0SD AVX512_FsFLD0F128";
    rules.add(zeros, avx512_zero, &[]);
    rules.add("AVX512_128_SETALLONES", narrow_ones, &["VPCMPEQDrr", "VPTERNLOGDZ128rri"]);
    rules.add("AVX512_256_SETALLONES", narrow_ones, &["VPCMPEQDYrr", "VPTERNLOGDZ256rri"]);
    rules.add("AVX512_512_SETALLONES", ones_by_logic, &["VPTERNLOGDZrri"]);
    rules.add("AVX512_512_SEXT_MASK_32", ones_under_mask, &["VPTERNLOGDZrrikz"]);
    rules.add("AVX512_512_SEXT_MASK_64", ones_under_mask, &["VPTERNLOGQZrrikz"]);
    rules.add_family("B W D Q", "KSET0*", mask_constant, &["KXOR*kk"]);
    rules.add_family("B W D Q", "KSET1*", mask_constant, &["KXNOR*kk"]);

    rules.add(
        "MOVSHPrm",
        |site, real| move_half(site, real, 0),
        &["MOVSSrm", "VMOVSSrm", "VMOVSSZrm"],
    );
    rules.add(
        "MOVSHPmr",
        |site, real| move_half(site, real, 5),
        &["MOVSSmr", "VMOVSSmr", "VMOVSSZmr"],
    );
    let moves = "VMOVAPS VMOVUPS";
    rules.add_family(moves, "*Z128rm_NOVLX", load_without_vl, &["*rm", "VBROADCASTF32X4Zrm"]);
    rules.add_family(moves, "*Z256rm_NOVLX", load_without_vl, &["*Yrm", "VBROADCASTF64X4Zrm"]);
    rules.add_family(moves, "*Z128mr_NOVLX", store_without_vl, &["*mr", "VEXTRACTF32X4Zmri"]);
    rules.add_family(moves, "*Z256mr_NOVLX", store_without_vl, &["*Ymr", "VEXTRACTF64X4Zmri"]);
}

fn sse_constant(site: &mut Site, [sse, vex, _]: Real) -> Outcome {
    with_itself(site, [site.by_feature(Features::AVX, sse, vex); 3])
}

/// Writing the low 128 bits of a register with a VEX or EVEX instruction clears the rest.
fn zero_by_low_part(site: &mut Site, real @ [xor, ..]: Real) -> Outcome {
    let to = site.register(0)?;
    let low = resized(Target::X86_64, to.reg, 16)?;
    if low == to.reg {
        return with_itself(site, real);
    }
    site.also = Some(implicit_def(to));
    let result = to.with_reg(low).without(RegFlags::RENAMABLE);
    site.complete(xor, &[result.operand(), undef(low), undef(low)])
}

fn avx512_zero(site: &mut Site, _: Real) -> Outcome {
    let to = site.register(0)?;
    if site.subtarget.x86.contains(Features::VL) || !needs_evex(to.reg) {
        return zero_by_low_part(site, [site.by_feature(Features::VL, VXORPSrr, VPXORDZ128rr); 3]);
    }
    let whole = resized(Target::X86_64, to.reg, 64)?;
    site.complete(VPXORDZrr, &[to.with_reg(whole).operand(), undef(whole), undef(whole)])
}

fn ones_by_float_compare(site: &mut Site, _: Real) -> Outcome {
    const ALWAYS_TRUE: Operand = Operand::Imm(15);
    let to = site.register(0)?;
    site.complete(VCMPPSYrri, &[to.operand(), undef(to.reg), undef(to.reg), ALWAYS_TRUE])
}

fn ones_by_logic(site: &mut Site, [logic, ..]: Real) -> Outcome {
    let to = site.register(0)?;
    let any = undef(to.reg);
    site.complete(logic, &[to.operand(), any, any, any, ALWAYS])
}

fn narrow_ones(site: &mut Site, [compare, logic, _]: Real) -> Outcome {
    if needs_evex(site.register(0)?.reg) {
        ones_by_logic(site, [logic; 3])
    } else {
        with_itself(site, [compare; 3])
    }
}

fn ones_under_mask(site: &mut Site, [logic, ..]: Real) -> Outcome {
    let to = site.register(0)?;
    let any = undef(to.reg);
    site.complete(logic, &[to.operand(), any, site.operand(1)?, any, any, ALWAYS])
}

fn mask_constant(site: &mut Site, [logic, ..]: Real) -> Outcome {
    // `$k0` cannot be a write mask, so it is the least likely to have a result pending.
    site.complete(logic, &[site.operand(0)?, undef(K0), undef(K0)])
}

/// Spills or reloads a half as a float. Its register is operand `index`.
fn move_half(site: &mut Site, [sse, vex, evex]: Real, index: usize) -> Outcome {
    let legacy = site.by_feature(Features::AVX, sse, vex);
    site.rename(if needs_evex(site.register(index)?.reg) { evex } else { legacy })
}

fn load_without_vl(site: &mut Site, [vex, broadcast, _]: Real) -> Outcome {
    let to = site.register(0)?;
    if !needs_evex(to.reg) {
        return site.rename(vex);
    }
    let mut operands: [Operand; 6] = site.operands(0)?;
    operands[0] = to.with_reg(resized(Target::X86_64, to.reg, 64)?).operand();
    site.complete(broadcast, &operands)
}

fn store_without_vl(site: &mut Site, [vex, extract, _]: Real) -> Outcome {
    let from = site.register(5)?;
    if !needs_evex(from.reg) {
        return site.rename(vex);
    }
    let [base, scale, index, offset, segment] = site.operands(0)?;
    let whole = from.with_reg(resized(Target::X86_64, from.reg, 64)?).operand();
    site.complete(extract, &[base, scale, index, offset, segment, whole, Operand::Imm(0)])
}

/// Adds the AMX pseudos of `x86-expand-pseudo`.
pub const fn add_tile_rules(rules: &mut Rules) {
    let transfers = "LDTILECFG TILELOADD TILELOADDT1 TILELOADDRS TILELOADDRST1 TILESTORED";
    rules.add_family(transfers, "P*V", drop_tile_shape, &["*", "*_EVEX"]);
    let arithmetic = "TILEZERO TDPBSSD TDPBSUD TDPBUSD TDPBUUD TDPBF16PS TDPFP16PS TDPBF8PS \
        TDPBHF8PS TDPHBF8PS TDPHF8PS TCMMIMFP16PS TCMMRLFP16PS TMMULTF32PS";
    rules.add_family(arithmetic, "P*V", drop_tile_shape, &["*", "*"]);
    let rows = "TILEMOVROW TCVTROWD2PS TCVTROWPS2BF16H TCVTROWPS2BF16L TCVTROWPS2PHH TCVTROWPS2PHL";
    rules.add_family(rows, "P*rreV", drop_tile_shape, &["*rte", "*rte"]);
    rules.add_family(rows, "P*rriV", drop_tile_shape, &["*rti", "*rti"]);
}

/// The uses that a tile pseudo has beyond its real instruction's come first, and give the tiles' shapes.
fn drop_tile_shape(site: &mut Site, [legacy, evex, _]: Real) -> Outcome {
    let real = site.by_feature(Features::EGPR, legacy, evex);
    let [old, new] = [site.opcode(), real].map(|opcode| Target::X86_64.descriptor(opcode));
    let (count, results) = (new.operands().len(), new.def_count());
    let mut operands = [Operand::NO_REG; 6];
    for (index, operand) in operands[..count].iter_mut().enumerate() {
        let skipped = if index < results { 0 } else { old.operands().len() - count };
        *operand = site.operand(index + skipped)?;
    }
    site.complete(real, &operands[..count])
}
