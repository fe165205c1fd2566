//! The fields of `Target` that number registers for sets.

use bytemuck::Zeroable;

use crate::description::Description;
use crate::ids::PhysReg;
use crate::output::Output;
use crate::roots::Choice;
use crate::rows::{MOST_REGISTERS, RegPlace, destroyed_by};

pub fn fields(d: &Description, choice: &Choice, out: &Output) -> String {
    assert!(d.regs.len().max(d.classes.len()) < MOST_REGISTERS);
    let regs = || (1..d.regs.len() as u16).map(PhysReg);
    let aliases = |reg: PhysReg| {
        regs().filter(move |other| d.regs[other.index()].overlaps(&d.regs[reg.index()]))
    };
    let parts = |reg: PhysReg| d.regs[reg.index()].subs.iter().map(|sub| sub.1);

    let mut places = vec![RegPlace::zeroed(); d.regs.len()];
    places[PhysReg::NONE.index()].always_live = 1;
    for &(name, role) in choice.roles {
        aliases(d.reg(name)).for_each(|alias| places[alias.index()].roles |= role);
    }
    // The first ABI is ELF's, and the others reserve no less.
    for reg in &d.abis[0].reserved {
        places[reg.index()].roles |= RegPlace::RESERVED;
        places[reg.index()].always_live = 1;
    }
    for class in d.classes.iter().filter(|class| class.allocatable) {
        class.members.iter().for_each(|reg| places[reg.index()].allocatable = 1);
    }
    let status = Vec::from_iter(regs().filter(|&reg| {
        let place = places[reg.index()];
        place.allocatable == 0 && place.always_live == 0 && aliases(reg).count() == 1
    }));
    assert!(status.len() < 64);

    let families = choice.roots(d).into_iter().map(|(root, _)| parts(root).chain([root]).collect());
    let alone = |reg| vec![reg];
    number(&mut places, status.iter().copied().map(alone).chain(families).chain(regs().map(alone)));
    for reg in regs() {
        let mut place = places[reg.index()];
        if parts(reg).any(|part| places[part.index()].word != place.word) {
            place.scattered = 1;
        } else {
            parts(reg).for_each(|part| place.with_parts |= 1 << places[part.index()].bit);
        }
        places[reg.index()] = place;
    }

    let masks = Vec::from_iter(d.masks.iter().map(|(_, bits)| destroyed_by(&places, bits)));
    places.resize(MOST_REGISTERS, RegPlace { scattered: 1, ..RegPlace::zeroed() });
    let mut compact = [0u32; MOST_REGISTERS / 32];
    for (reg, place) in places.iter().enumerate() {
        compact[reg / 32] |= u32::from(place.scattered == 0) << (reg % 32);
    }
    [
        out.table("places", &places),
        out.table("compact_regs", &compact),
        out.table("status_regs", &status),
        out.table("destroyed_sets", &masks),
    ]
    .concat()
}

/// Gives each register a bit when it first occurs, and keeps each group within one word.
fn number(places: &mut [RegPlace], groups: impl Iterator<Item = Vec<PhysReg>>) {
    let mut next = 0usize;
    for mut group in groups {
        group.retain(|reg| places[reg.index()].with_parts == 0);
        if next % 64 + group.len() > 64 {
            next = next.next_multiple_of(64);
        }
        for reg in group {
            let place = &mut places[reg.index()];
            (place.word, place.bit) = ((next / 64) as u8, (next % 64) as u8);
            place.with_parts = 1 << place.bit;
            next += 1;
        }
    }
    assert!(next <= MOST_REGISTERS);
}
