//! The pseudos of `postrapseudos` that work on general registers and flags.

use mirecs_engine::ir::{Function, InstFlags, Operand, RegFlags};
use mirecs_engine::target::x86::{EFLAGS, RBP, RSP};
use mirecs_engine::target::{PhysReg, Target};
use mirecs_engine::{opcodes, registers};

use crate::expand::copy::{implicit_def, resized};
use crate::expand::rules::{Real, Rules, rename};
use crate::expand::site::{Outcome, Site, undef};

opcodes!(X86_64: XOR32rr, MOV32ri, MOV64rr, LEA64r, PUSHF64, POPF64, PUSH64r, POP64r);
registers!(X86_64: DF);

pub const fn add_rules(rules: &mut Rules) {
    rules.add("MOV32r0", with_itself, &["XOR32rr"]);
    rules.add("SETB_C32r", with_itself, &["SBB32rr"]);
    rules.add("SETB_C64r", with_itself, &["SBB64rr"]);
    rules.add("MOV32r1", step_from_zero, &["INC32r"]);
    rules.add("MOV32r_1", step_from_zero, &["DEC32r"]);
    rules.add("MOV32ri64", zero_extended_constant, &[]);
    // A push and a pop would be shorter, but MIR does not say whether the red zone is in use.
    rules.add("MOV32ImmSExti8", rename, &["MOV32ri"]);
    rules.add("MOV64ImmSExti8", rename, &["MOV64ri32"]);
    rules.add("RDFLAGS64", read_flags, &[]);
    rules.add("WRFLAGS64", write_flags, &[]);
    // The operands of these additions have no set bit in common.
    rules.add_family("8rr 16rr 32rr 64rr 8ri 16ri 32ri 64ri32", "ADD*_DB", rename, &["OR*"]);
    rules.add_family("32 64", "SHLDROT*ri", rotate, &["SHLD*rri8"]);
    rules.add_family("32 64", "SHRDROT*ri", rotate, &["SHRD*rri8"]);
    rules.add("XOR32_FP", |site, real| mix_in_frame(site, real, 4), &["XOR32rr"]);
    rules.add("XOR64_FP", |site, real| mix_in_frame(site, real, 8), &["XOR64rr"]);
}

/// An operation of the destination with itself, whose result does not depend on its value.
pub fn with_itself(site: &mut Site, [real, ..]: Real) -> Outcome {
    let to = site.register(0)?;
    site.complete(real, &[to.operand(), undef(to.reg), undef(to.reg)])
}

fn step_from_zero(site: &mut Site, [step, ..]: Real) -> Outcome {
    let to = site.register(0)?;
    site.emit(XOR32rr, &[Operand::def(to.reg), undef(to.reg), undef(to.reg)]);
    site.complete(step, &[to.operand(), Operand::read(to.reg)])
}

fn zero_extended_constant(site: &mut Site, _: Real) -> Outcome {
    let to = site.register(0)?;
    let low = to.with_reg(resized(Target::X86_64, to.reg, 4)?).without(RegFlags::RENAMABLE);
    site.also = Some(implicit_def(to));
    site.complete(MOV32ri, &[low.operand(), site.operand(1)?])
}

fn rotate(site: &mut Site, [double_shift, ..]: Real) -> Outcome {
    let [to, from, amount] = site.operands(0)?;
    site.complete(double_shift, &[to, from, site.register(1)?.read(), amount])
}

fn read_flags(site: &mut Site, _: Real) -> Outcome {
    let unmodelled = |flags| Operand::register(flags, RegFlags::IMPLICIT | RegFlags::UNDEF);
    site.emit(PUSHF64, &[unmodelled(EFLAGS), unmodelled(DF)]);
    site.complete(POP64r, &[site.operand(0)?])
}

fn write_flags(site: &mut Site, _: Real) -> Outcome {
    site.emit(PUSH64r, &[site.operand(0)?]);
    site.complete(POPF64, &[])
}

/// Windows ties the stack guard to its frame by mixing in the frame's address.
fn mix_in_frame(site: &mut Site, [xor, ..]: Real, bytes: u8) -> Outcome {
    let frame = *site.plan.x86.frame_register.get_or_insert_with(|| frame_register(site.function));
    let [to, from] = site.operands(0)?;
    site.complete(xor, &[to, from, undef(resized(Target::X86_64, frame, bytes)?)])
}

fn frame_register(function: &Function) -> PhysReg {
    let has_frame_pointer = function.all_insts().any(|inst| {
        [MOV64rr, LEA64r].contains(&function.opcode(inst))
            && function.flags(inst).contains(InstFlags::FRAME_SETUP)
            && function.defs(inst).any(|def| def.reg == RBP.into())
    });
    if has_frame_pointer { RBP } else { RSP }
}
