//! Constants, and the operations that have a handier form until registers are allocated.

use mirecs_engine::ir::{Operand, RegFlags};
use mirecs_engine::opcodes;
use mirecs_engine::target::aarch64::{SP, WZR, XZR};
use mirecs_engine::target::{Opcode, PhysReg, Target};

use super::immediates::{Logic, Step, materialise};
use crate::expand::rules::{Real, Rules, rename};
use crate::expand::site::{Outcome, Register, Site};

opcodes!(AARCH64:
    MOVZWi, MOVNWi, MOVKWi, ORRWri, MOVZXi, MOVNXi, MOVKXi, ORRXri, ANDXri, EORXri, ORRXrs, EORXrs,
    EONXrs, ORRv8i8, ORRv16i8, IRG, ADDG, SUBG,
);

pub const fn add_rules(rules: &mut Rules) {
    let operations = "ADD ADDS SUB SUBS AND ANDS BIC BICS EON EOR ORN ORR";
    rules.add_family(operations, "*Wrr", with_zero_shift, &["*Wrs"]);
    rules.add_family(operations, "*Xrr", with_zero_shift, &["*Xrs"]);
    rules.add("ADDlowTLS", with_zero_shift, &["ADDXri"]);
    rules.add("MOVi32imm", |site, _| constant(site, WZR), &[]);
    rules.add("MOVi64imm", |site, _| constant(site, XZR), &[]);
    rules.add(
        "BSPv8i8",
        |site, real| select_bits(site, real, ORRv8i8),
        &["BSLv8i8", "BIFv8i8", "BITv8i8"],
    );
    rules.add(
        "BSPv16i8",
        |site, real| select_bits(site, real, ORRv16i8),
        &["BSLv16i8", "BIFv16i8", "BITv16i8"],
    );
    rules.add("AESMCrrTied", rename, &["AESMCrr"]);
    rules.add("AESIMCrrTied", rename, &["AESIMCrr"]);
    rules.add("IRGstack", tag_stack_base, &[]);
    rules.add("TAGPstack", tag_stack_slot, &[]);
}

fn with_zero_shift(site: &mut Site, [real, ..]: Real) -> Outcome {
    if site.try_adding_zero(real, 3) {
        return Ok(());
    }
    let [to, left, right] = site.operands(0)?;
    site.complete(real, &[to, left, right, Operand::Imm(0)])
}

/// `zero` is the zero register of the constant's width.
fn constant(site: &mut Site, zero: PhysReg) -> Outcome {
    let (to, value) = (site.register(0)?, site.integer(1)?);
    // `ORR` would take this destination for the stack pointer.
    if Target::AARCH64.is_constant(to.reg) {
        return Ok(());
    }
    build_constant(site, to, value as u64, zero, Site::complete)
}

/// Builds `value` in `to`. The instruction that finishes it is added by `last`.
#[inline]
pub fn build_constant<'a>(
    site: &mut Site<'a>,
    to: Register,
    value: u64,
    zero: PhysReg,
    last: impl Fn(&mut Site<'a>, Opcode, &[Operand]) -> Outcome,
) -> Outcome {
    let is_wide = zero == XZR;
    let sized = |narrow, wide| if is_wide { wide } else { narrow };
    let (steps, so_far) = (materialise(value, is_wide), Operand::read(to.reg));
    let mut steps = steps.iter().peekable();
    while let Some(&step) = steps.next() {
        let is_last = steps.peek().is_none();
        let result = if is_last { to } else { to.without(RegFlags::LAST) }.operand();
        let number = |number: u16| Operand::Imm(number.into());
        let place = |half: u8| Operand::Imm(16 * i64::from(half));
        let (opcode, operands): (_, &[Operand]) = match step {
            Step::Zeros { half, bits } => {
                (sized(MOVZWi, MOVZXi), &[result, number(bits), place(half)])
            }
            Step::Ones { half, bits } => {
                (sized(MOVNWi, MOVNXi), &[result, number(!bits), place(half)])
            }
            Step::Insert { half, bits } => {
                (sized(MOVKWi, MOVKXi), &[result, so_far, number(bits), place(half)])
            }
            Step::Pattern(encoded) => {
                (sized(ORRWri, ORRXri), &[result, Operand::read(zero), number(encoded)])
            }
            Step::OrPattern(encoded) => (ORRXri, &[result, so_far, number(encoded)]),
            Step::AndPattern(encoded) => (ANDXri, &[result, so_far, number(encoded)]),
            Step::XorPattern(encoded) => (EORXri, &[result, so_far, number(encoded)]),
            Step::WithShifted(logic, shift) => {
                let opcode = match logic {
                    Logic::Or => ORRXrs,
                    Logic::Xor => EORXrs,
                    Logic::XorNot => EONXrs,
                };
                (opcode, &[result, so_far, so_far, number(shift.into())])
            }
        };
        if is_last {
            return last(site, opcode, operands);
        }
        site.emit(opcode, operands);
    }
    Ok(())
}

/// Each of the three real selections overwrites a different input.
fn select_bits(site: &mut Site, [over_mask, over_set, over_clear]: Real, copy: Opcode) -> Outcome {
    let [result, by, if_set, if_clear] = site.operands(0)?;
    let (to, mask) = (site.register(0)?, site.register(1)?);
    if if_clear.as_physical() == Some(to.reg) {
        site.complete(over_clear, &[result, if_clear, if_set, by])
    } else if if_set.as_physical() == Some(to.reg) {
        site.complete(over_set, &[result, if_set, if_clear, by])
    } else if mask.reg == to.reg {
        site.rename(over_mask)
    } else {
        let is_read_again =
            [if_set, if_clear].iter().any(|input| input.as_physical() == Some(mask.reg));
        let last_read = if is_read_again { mask.read() } else { by };
        site.emit(copy, &[to.without(RegFlags::LAST).operand(), mask.read(), last_read]);
        let copied = Operand::register(to.reg, (to.flags & RegFlags::RENAMABLE) | RegFlags::LAST);
        site.complete(over_mask, &[result, copied, if_set, if_clear])
    }
}

/// Gives a random tag to the base of the tagged slots, which is where the stack pointer stands.
fn tag_stack_base(site: &mut Site, _: Real) -> Outcome {
    site.complete(IRG, &[site.operand(0)?, Operand::read(SP), site.operand(2)?])
}

fn tag_stack_slot(site: &mut Site, _: Real) -> Outcome {
    let [to, base, _, _, tag] = site.operands(0)?;
    let granules = site.integer(2)?;
    let opcode = if granules < 0 { SUBG } else { ADDG };
    site.complete(opcode, &[to, base, Operand::Imm(granules.saturating_abs()), tag])
}
