//! The pseudos of AArch64.

mod addresses;
mod arithmetic;
mod calls;
mod copies;
mod features;
mod immediates;
mod loops;
mod tuples;

use std::sync::LazyLock;

use mirecs_engine::target::{OpcodeFlags, Target};

use super::copy;
use super::rules::{Rules, delete};
pub use features::Features;

/// The rules of `postrapseudos`.
pub static POST_RA: LazyLock<Rules> = LazyLock::new(|| {
    let mut rules = Rules::new(Target::AARCH64);
    rules.add("COPY", |site, _| copy::copy(site, copies::mov), &[]);
    rules.add("SUBREG_TO_REG", |site, _| copy::widen(site, copies::mov), &[]);
    rules.add("LOAD_STACK_GUARD", addresses::load_stack_guard, &[]);
    rules.refuse_each("CATCHRET");
    rules
});

/// The rules of `aarch64-expand-pseudo`.
pub static LATE: LazyLock<Rules> = LazyLock::new(|| {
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
    rules.add_each(markers, delete, &[]);
    rules.refuse_each(
        "EXT_ZZI_CONSTRUCTIVE MSRpstatePseudo RestoreZAPseudo CommitZASavePseudo STGloop STZGloop",
    );
    // SVE's predicated arithmetic, whose names say what becomes of the inactive lanes.
    // LLVM numbers the pseudos first.
    let is_pseudo = |&opcode: &_| target.flags(opcode).contains(OpcodeFlags::PSEUDO);
    for opcode in target.opcodes().take_while(is_pseudo) {
        let name = target.opcode_name(opcode);
        if (name.ends_with("_UNDEF") || name.ends_with("_ZERO")) && name.contains("_ZP") {
            rules.refuse(opcode);
        }
    }
    rules
});
