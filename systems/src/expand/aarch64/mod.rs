//! The pseudos of AArch64.

mod addresses;
mod arithmetic;
mod calls;
mod copies;
mod features;
mod immediates;
mod loops;
mod tuples;

use mirecs_engine::target::{Opcode, Target};

use super::copy;
use super::rules::{Rules, delete, refuse};
pub use features::Features;

/// The rules of `postrapseudos`.
pub static POST_RA: Rules = {
    let mut rules = Rules::new(Target::AARCH64);
    rules.add("COPY", |site, _| copy::copy(site, copies::mov), &[]);
    rules.add("SUBREG_TO_REG", |site, _| copy::widen(site, copies::mov), &[]);
    rules.add("LOAD_STACK_GUARD", addresses::load_stack_guard, &[]);
    rules.add("CATCHRET", refuse, &[]);
    rules
};

/// The rules of `aarch64-expand-pseudo`.
pub static LATE: Rules = {
    let target = Target::AARCH64;
    let mut rules = Rules::new(target);
    arithmetic::add_rules(&mut rules);
    addresses::add_rules(&mut rules);
    calls::add_rules(&mut rules);
    loops::add_rules(&mut rules);
    tuples::add_rules(&mut rules);
    let markers = "COALESCER_BARRIER_FPR16 COALESCER_BARRIER_FPR32 COALESCER_BARRIER_FPR64 \
        COALESCER_BARRIER_FPR128 InOutZAUsePseudo RequiresZASavePseudo RequiresZT0SavePseudo \
        SMEStateAllocPseudo";
    rules.add(markers, delete, &[]);
    rules.add(
        "EXT_ZZI_CONSTRUCTIVE MSRpstatePseudo RestoreZAPseudo CommitZASavePseudo STGloop STZGloop",
        refuse,
        &[],
    );
    let mut opcode = Opcode(0);
    while opcode.index() < target.opcode_count() {
        if is_predicated_pseudo(target.opcode_name(opcode).as_bytes()) {
            rules.refuse_opcode(opcode);
        }
        opcode.0 += 1;
    }
    rules
};

/// SVE's predicated arithmetic has `_ZP` in its name, and then says what becomes of the inactive lanes.
const fn is_predicated_pseudo(name: &[u8]) -> bool {
    let ([rest @ .., b'_', b'U', b'N', b'D', b'E', b'F']
    | [rest @ .., b'_', b'Z', b'E', b'R', b'O']) = name
    else {
        return false;
    };
    let mut rest = rest;
    loop {
        match rest {
            [] => return false,
            [b'_', b'Z', b'P', ..] => return true,
            [_, after @ ..] => rest = after,
        }
    }
}
