//! The instructions that copy one AArch64 register to another.

use std::sync::LazyLock;

use mirecs_engine::ir::{Operand, RegFlags};
use mirecs_engine::opcodes;
use mirecs_engine::target::aarch64::{NZCV, SP, WSP, WZR, XZR};
use mirecs_engine::target::{Opcode, PhysReg, Target};

use super::tuples;
use crate::expand::copy::{implicit_def, kinds_of_registers, no_move, resized};
use crate::expand::site::{Outcome, Register, Site};

opcodes!(AARCH64:
    ORRWrr, ORRXrr, ADDWri, ADDXri, FMOVSr, FMOVDr, ORRv16i8, ORR_ZZZ, ORR_PPzPP, FMOVWSr, FMOVSWr,
    FMOVXDr, FMOVDXr, FMOVS0, FMOVD0, MRS, MSR, STRQpre, LDRQpost, ORRWrs, ORRXrs, ORRv8i8,
);

const TARGET: &Target = Target::AARCH64;
const ZERO: Operand = Operand::Imm(0);
/// The flags, as a system register.
const SYSTEM_NZCV: Operand = Operand::Imm(0xda10);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Other,
    W,
    X,
    /// A byte or a half in a vector register.
    Narrow,
    S,
    D,
    Q,
    Z,
    Predicate,
    /// A predicate register used as a counter.
    Counter,
    Flags,
}
use Kind::*;

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let classes = [
        ("gpr32all", W),
        ("gpr64all", X),
        ("fpr8", Narrow),
        ("fpr16", Narrow),
        ("fpr32", S),
        ("fpr64", D),
        ("fpr128", Q),
        ("zpr", Z),
        ("ppr", Predicate),
        ("pnr", Counter),
        ("ccr", Flags),
    ];
    kinds_of_registers(TARGET, &classes)
});

/// Completes the site with a move.
#[inline]
pub fn mov(site: &mut Site, to: Register, from: Register) -> Outcome {
    // A move's operands may be stricter than a copy's, so later passes must leave them alone.
    let (to, from) = (to.without(RegFlags::RENAMABLE), from.without(RegFlags::RENAMABLE));
    let (result, input) = (to.operand(), from.operand());
    // Encoding 31 means the stack pointer to an addition, and zero to a logical instruction.
    let names = |reg| to.reg == reg || from.reg == reg;
    match (KINDS[to.reg.index()], KINDS[from.reg.index()]) {
        (X, X) if !names(SP) => site.complete(ORRXrr, &[result, Operand::read(XZR), input]),
        (W, W) if !names(WSP) => site.complete(ORRWrr, &[result, Operand::read(WZR), input]),
        (X, X) if !names(XZR) => site.complete(ADDXri, &[result, input, ZERO, ZERO]),
        (W, W) if !names(WZR) => site.complete(ADDWri, &[result, input, ZERO, ZERO]),
        (D, D) => site.complete(FMOVDr, &[result, input]),
        (S, S) => site.complete(FMOVSr, &[result, input]),
        (Q, Q) => move_vector(site, to, from),
        (Z, Z) => site.complete(ORR_ZZZ, &[result, from.read(), input]),
        (D, X) if from.reg == XZR => site.complete(FMOVD0, &[result]),
        (S, W) if from.reg == WZR => site.complete(FMOVS0, &[result]),
        (D, X) if !names(SP) => site.complete(FMOVXDr, &[result, input]),
        (X, D) if !names(SP) => site.complete(FMOVDXr, &[result, input]),
        (S, W) if !names(WSP) => site.complete(FMOVWSr, &[result, input]),
        (W, S) if !names(WSP) => site.complete(FMOVSWr, &[result, input]),
        (Narrow, Narrow) => site.complete(FMOVSr, &[at_width(to, 4)?, at_width(from, 4)?]),
        (Narrow, W) if !names(WSP) => site.complete(FMOVWSr, &[at_width(to, 4)?, input]),
        (W, Narrow) if !names(WSP) => site.complete(FMOVSWr, &[result, at_width(from, 4)?]),
        (Flags, X) if !names(SP) => site.complete(MSR, &[SYSTEM_NZCV, input, implicit_def(to)]),
        (X, Flags) if !names(SP) => {
            let flags = Operand::register(NZCV, from.flags | RegFlags::IMPLICIT);
            site.complete(MRS, &[result, SYSTEM_NZCV, flags])
        }
        (Predicate | Counter, Predicate | Counter) => move_predicate(site, to, from),
        _ => move_tuple(site, to, from),
    }
}

fn at_width(register: Register, bytes: u8) -> Outcome<Operand> {
    Ok(register.with_reg(resized(TARGET, register.reg, bytes)?).operand())
}

/// The member of `class` with the same number as `register`.
fn in_class(class: &str, register: Register) -> Register {
    let members =
        TARGET.class_members(TARGET.class_by_name(class).expect("AArch64 has this class"));
    register.with_reg(members[usize::from(TARGET.reg_encoding(register.reg))])
}

fn move_vector(site: &mut Site, to: Register, from: Register) -> Outcome {
    if site.subtarget.aarch64.can_use_neon() {
        site.complete(ORRv16i8, &[to.operand(), from.read(), from.operand()])
    } else if site.subtarget.aarch64.can_use_sve() {
        mov(site, in_class("zpr", to), in_class("zpr", from))
    } else {
        let new_sp = Operand::register(SP, RegFlags::DEF | RegFlags::EARLY_CLOBBER);
        site.emit(STRQpre, &[new_sp, from.operand(), Operand::read(SP), Operand::Imm(-16)]);
        site.complete(LDRQpost, &[new_sp, to.operand(), Operand::read(SP), Operand::Imm(16)])
    }
}

fn move_predicate(site: &mut Site, to: Register, from: Register) -> Outcome {
    let (result, input) = (in_class("ppr", to), in_class("ppr", from));
    if result.reg == input.reg {
        return site.complete(Opcode::KILL, &[to.operand(), from.operand()]);
    }
    if result.reg != to.reg {
        site.also = Some(implicit_def(to));
    }
    site.complete(ORR_PPzPP, &[result.operand(), input.read(), input.read(), input.operand()])
}

fn move_tuple(site: &mut Site, to: Register, from: Register) -> Outcome {
    let (results, inputs) = (tuples::members(to.reg), tuples::members(from.reg));
    let kind = |members: &[PhysReg]| members.first().map(|reg| KINDS[reg.index()]);
    if results.is_empty() || results.len() != inputs.len() || kind(results) != kind(inputs) {
        return Err(no_move(TARGET, to.reg, from.reg));
    }
    // An implicit operand of the last move may still read a member that an earlier one has copied.
    let from = if site.operand_count() > 2 { from.without(RegFlags::LAST) } else { from };
    move_members(site, to, results, inputs.iter().map(|&input| from.with_reg(input)))
}

/// Copies an input to each member of a tuple, in an order that overwrites no input too early.
pub fn move_members(
    site: &mut Site,
    tuple: Register,
    members: &[PhysReg],
    inputs: impl IntoIterator<Item = Register>,
) -> Outcome {
    let mut moves = [(tuple, tuple); tuples::MOST_MEMBERS];
    let mut count = 0;
    for (&member, input) in members.iter().zip(inputs) {
        moves[count] = (tuple.with_reg(member).without(RegFlags::RENAMABLE), input);
        count += usize::from(input.reg != member);
    }
    let mut pending = &mut moves[..count];
    while !pending.is_empty() {
        let is_needed = |reg| pending.iter().any(|(_, from)| from.reg == reg);
        let next = pending.iter().position(|(to, _)| !is_needed(to.reg));
        pending[..=next.ok_or("its registers would have to be swapped")?].rotate_right(1);
        let (to, from) = pending[0];
        pending = &mut pending[1..];
        let (result, again, last) = (to.operand(), from.read(), from.operand());
        let (opcode, operands): (_, &[Operand]) = match KINDS[to.reg.index()] {
            W => (ORRWrs, &[result, Operand::read(WZR), last, ZERO]),
            X => (ORRXrs, &[result, Operand::read(XZR), last, ZERO]),
            D => (ORRv8i8, &[result, again, last]),
            Q => (ORRv16i8, &[result, again, last]),
            Z => (ORR_ZZZ, &[result, again, last]),
            _ => (ORR_PPzPP, &[result, again, again, last]),
        };
        if pending.is_empty() {
            site.complete(opcode, operands)?;
        } else {
            site.emit(opcode, operands);
        }
    }
    Ok(())
}
