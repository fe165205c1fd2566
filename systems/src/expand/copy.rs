//! `COPY` and `SUBREG_TO_REG`, given a target's way to move one register to another.

use mirecs_engine::ir::{Operand, RegFlags};
use mirecs_engine::target::{Opcode, PhysReg, SubRegIndex, Target};

use super::site::{Fault, Outcome, Register, Site};

/// Expands `COPY`. One that need move nothing goes, or becomes a `KILL` if liveness depends on it.
#[inline]
pub fn copy(site: &mut Site, mov: impl Fn(&mut Site, Register, Register) -> Outcome) -> Outcome {
    let (to, from) = (site.register(0)?, site.register(1)?);
    let is_undefined = from.flags.contains(RegFlags::UNDEF);
    if is_unused(site, to) {
        site.stand_in = Some(from.reg);
    } else if to.reg != from.reg && !is_undefined {
        return mov(site, to, from);
    } else if !is_undefined && site.operand_count() == 2 {
        return Ok(());
    }
    site.complete(Opcode::KILL, &[to.operand(), from.operand()])
}

/// Expands `SUBREG_TO_REG`: a move to a part of the destination, which defines all of it.
#[inline]
pub fn widen(site: &mut Site, mov: impl Fn(&mut Site, Register, Register) -> Outcome) -> Outcome {
    let (to, from) = (site.register(0)?, site.register(2)?);
    let index = match site.operand(3)? {
        Operand::SubRegIndex(index) => Some(index),
        Operand::Imm(index) => index.try_into().ok().map(SubRegIndex),
        _ => None,
    };
    let part = index.and_then(|index| site.function.target().sub_reg(to.reg, index));
    let part = part.ok_or(Fault::Operand(3, "the index of a part of the destination"))?;
    if part != from.reg {
        if !is_unused(site, to) {
            site.also = Some(implicit_def(to));
            return mov(site, to.with_reg(part).without(RegFlags::RENAMABLE), from);
        }
        site.stand_in = Some(from.reg);
    }
    site.complete(Opcode::KILL, &[to.operand(), from.operand()])
}

#[inline]
fn is_unused(site: &Site, result: Register) -> bool {
    result.is_last() && site.function.defs(site.inst).all(|def| def.flags.contains(RegFlags::LAST))
}

/// Says that an instruction which writes a part of `whole` defines all of it.
pub fn implicit_def(whole: Register) -> Operand {
    Operand::register(
        whole.reg,
        (whole.flags & RegFlags::LAST) | RegFlags::DEF | RegFlags::IMPLICIT,
    )
}

/// The fault of a copy for which the target has no instruction.
#[cold]
pub fn no_move(target: &Target, to: PhysReg, from: PhysReg) -> Box<Fault> {
    let (to, from) = (target.reg_name(to), target.reg_name(from));
    Box::new(Fault::Because(format!("no instruction copies ${from} to ${to}").into()))
}

/// For each register, the kind of the last of the named classes that holds it.
pub fn kinds_of_registers<Kind: Copy + Default>(
    target: &Target,
    classes: &[(&str, Kind)],
) -> Vec<Kind> {
    let mut kinds = vec![Kind::default(); target.reg_count()];
    for &(name, kind) in classes {
        let class = target.class_by_name(name).expect("the target has this class");
        target.class_members(class).iter().for_each(|reg| kinds[reg.index()] = kind);
    }
    kinds
}

/// The register of `bytes` that starts where `reg` does, such as `$xmm1` or `$zmm1` for `$ymm1`.
pub fn resized(target: &Target, reg: PhysReg, bytes: u8) -> Outcome<PhysReg> {
    let found = target.reg_part(reg).and_then(|part| target.reg_at(part.root, 0, bytes));
    found.ok_or_else(|| "a register is not of the class that the opcode takes".into())
}
