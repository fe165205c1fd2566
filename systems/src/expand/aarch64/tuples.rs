//! Tuples of registers, and the pseudos that spill, load and form them.

use std::sync::LazyLock;

use mirecs_engine::ir::{Operand, RegFlags};
use mirecs_engine::table::Groups;
use mirecs_engine::target::{PhysReg, Target};

use super::copies::move_members;
use crate::expand::rules::{Real, Rules};
use crate::expand::site::{Fault, Outcome, Register, Site};

const TARGET: &Target = Target::AARCH64;

/// The length of the longest tuple.
pub const MOST_MEMBERS: usize = 8;

/// The members of `reg` in order, or none if it is no tuple.
pub fn members(reg: PhysReg) -> &'static [PhysReg] {
    // Widest first, since a tuple also has the indices of the narrower tuples within it.
    const FAMILIES: [&str; 7] = [
        "zsub0 zsub1 zsub2 zsub3",
        "qsub0 qsub1 qsub2 qsub3",
        "dsub0 dsub1 dsub2 dsub3",
        "psub0 psub1",
        "x8sub_0 x8sub_1 x8sub_2 x8sub_3 x8sub_4 x8sub_5 x8sub_6 x8sub_7",
        "sube64 subo64",
        "sube32 subo32",
    ];
    static MEMBERS: LazyLock<Groups<PhysReg>> = LazyLock::new(|| {
        let index = |name| TARGET.sub_reg_index_by_name(name).expect("AArch64 has this index");
        let families = FAMILIES.map(|names| names.split(' ').map(index).collect::<Vec<_>>());
        let pairs = TARGET.regs().flat_map(|reg| {
            let family = families.iter().find(|family| TARGET.sub_reg(reg, family[0]).is_some());
            let members =
                family.into_iter().flatten().filter_map(move |&at| TARGET.sub_reg(reg, at));
            members.map(move |member| (reg.index(), member))
        });
        let mut members = Groups::default();
        members.fill(TARGET.reg_count(), pairs.collect::<Vec<_>>().into_iter());
        members
    });
    &MEMBERS[reg.index()]
}

pub const fn add_rules(rules: &mut Rules) {
    rules.add_family("LDR STR", "*_PPXI", spill, &["*_PXI"]);
    let tuples = "ZZXI ZZZXI ZZZZXI ZZXI_STRIDED_CONTIGUOUS ZZZZXI_STRIDED_CONTIGUOUS";
    rules.add_family(tuples, "LDR_*", spill, &["LDR_ZXI"]);
    rules.add_family(tuples, "STR_*", spill, &["STR_ZXI"]);
    let loads = "LD1B LD1H LD1W LD1D LDNT1B LDNT1H LDNT1W LDNT1D";
    rules.add_family(loads, "*_2Z_PSEUDO", load_either_layout, &["*_2Z", "*_2Z_STRIDED"]);
    rules.add_family(loads, "*_4Z_PSEUDO", load_either_layout, &["*_4Z", "*_4Z_STRIDED"]);
    rules.add_family(
        loads,
        "*_2Z_IMM_PSEUDO",
        load_either_layout,
        &["*_2Z_IMM", "*_2Z_STRIDED_IMM"],
    );
    rules.add_family(
        loads,
        "*_4Z_IMM_PSEUDO",
        load_either_layout,
        &["*_4Z_IMM", "*_4Z_STRIDED_IMM"],
    );
    let forms = "FORM_TRANSPOSED_REG_TUPLE_X2_PSEUDO FORM_TRANSPOSED_REG_TUPLE_X4_PSEUDO";
    rules.add(forms, form, &[]);
}

fn tuple(site: &Site) -> Outcome<(Register, &'static [PhysReg])> {
    let tuple = site.register(0)?;
    match members(tuple.reg) {
        [] => Err(Fault::Operand(0, "a tuple").into()),
        members => Ok((tuple, members)),
    }
}

/// Stores or loads each member in turn. The offset counts registers.
fn spill(site: &mut Site, [access, ..]: Real) -> Outcome {
    let ((tuple, members), base, start) = (tuple(site)?, site.register(1)?, site.integer(2)?);
    if !(-256..=256 - members.len() as i64).contains(&start) {
        return Err("its offset is out of range".into());
    }
    let mut members = members.iter().zip(start..).peekable();
    while let Some((&member, offset)) = members.next() {
        let member = tuple.with_reg(member).without(RegFlags::RENAMABLE).operand();
        if members.peek().is_some() {
            site.emit(access, &[member, base.read(), Operand::Imm(offset)]);
            site.share_memory();
        } else {
            site.complete(access, &[member, base.operand(), Operand::Imm(offset)])?;
        }
    }
    Ok(())
}

/// The register allocator chose between consecutive and strided registers.
fn load_either_layout(site: &mut Site, [consecutive, strided, _]: Real) -> Outcome {
    let class = TARGET.descriptor(strided).operands()[0].class();
    let tuple = site.register(0)?.reg;
    let is_strided = class.is_some_and(|class| TARGET.class_contains(class, tuple));
    site.rename(if is_strided { strided } else { consecutive })
}

fn form(site: &mut Site, _: Real) -> Outcome {
    let (tuple, members) = tuple(site)?;
    let mut inputs = [tuple; MOST_MEMBERS];
    for (index, input) in inputs[..members.len()].iter_mut().enumerate() {
        // One register may be several inputs.
        *input = site.register(1 + index)?.without(RegFlags::LAST);
    }
    move_members(site, tuple, members, inputs)
}
