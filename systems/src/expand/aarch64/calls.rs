//! Returns, calls that must be followed at once by a marker, and Swift's asynchronous context.

use mirecs_engine::ir::Operand;
use mirecs_engine::target::aarch64::{FP, LR, XZR};
use mirecs_engine::{opcodes, registers};

use crate::expand::rules::{Real, Rules};
use crate::expand::site::{Outcome, Site, undef};

opcodes!(AARCH64: RET, BL, BLR, BLRA, HINT, ORRXrs, ADDXri, MOVKXi, PACDB, STRXui);
registers!(AARCH64: X16, X17);

const ZERO: Operand = Operand::Imm(0);

pub const fn add_rules(rules: &mut Rules) {
    // The link register is not tracked as live, but the epilogue has restored it.
    rules.add("RET_ReallyLR", |site, _| site.complete(RET, &[undef(LR)]), &[]);
    rules.add("BLR_BTI", call_with_landing_pad, &[]);
    rules.add("BLR_RVMARKER", |site, _| marked_call(site, |site| call(site, 2)), &[]);
    rules.add("BLRA_RVMARKER", |site, _| marked_call(site, authenticated_call), &[]);
    rules.add("StoreSwiftAsyncContext", store_async_context, &[]);
}

/// Calls the register or symbol in operand `callee`.
fn call(site: &mut Site, callee: usize) -> Outcome {
    let target = site.operand(callee)?;
    site.complete_from(callee + 1, if target.as_reg().is_some() { BLR } else { BL }, &[target])
}

fn authenticated_call(site: &mut Site) -> Outcome {
    site.complete(BLRA, &site.operands::<4>(2)?)
}

/// A function such as `setjmp` returns a second time by an indirect jump, which must land on a `bti j`.
fn call_with_landing_pad(site: &mut Site, _: Real) -> Outcome {
    const BTI_J: Operand = Operand::Imm(36);
    site.bundled(|site| {
        call(site, 0)?;
        site.emit(HINT, &[BTI_J]);
        Ok(())
    })
}

/// A call whose result goes straight to the Objective-C runtime function in operand 0.
/// Operand 1 asks for `mov fp, fp` between the two, which the runtime looks for.
fn marked_call(site: &mut Site, call: fn(&mut Site) -> Outcome) -> Outcome {
    site.bundled(|site| {
        call(site)?;
        if site.integer(1)? != 0 {
            site.emit(ORRXrs, &[Operand::def(FP), Operand::read(XZR), Operand::read(FP), ZERO]);
        }
        site.emit(BL, &[site.operand(0)?]);
        Ok(())
    })
}

/// On arm64e, the context is signed with its address and a constant that the ABI fixes.
fn store_async_context(site: &mut Site, _: Real) -> Outcome {
    const DISCRIMINATOR: Operand = Operand::Imm(0xc31a);
    let (mut context, base, offset) = (site.operand(0)?, site.register(1)?, site.integer(2)?);
    if !(0..4096).contains(&offset) || offset % 8 != 0 {
        return Err("its offset is out of range".into());
    }
    if site.subtarget.aarch64.signs_pointers {
        let (modifier, signed) = (Operand::def(X16), Operand::def(X17));
        site.emit(ADDXri, &[modifier, base.read(), Operand::Imm(offset), ZERO]);
        site.emit(MOVKXi, &[modifier, Operand::read(X16), DISCRIMINATOR, Operand::Imm(48)]);
        site.emit(ORRXrs, &[signed, Operand::read(XZR), context, ZERO]);
        context = Operand::read(X17);
        site.emit(PACDB, &[signed, context, Operand::read(X16)]);
    }
    site.complete(STRXui, &[context, base.operand(), Operand::Imm(offset / 8)])
}
