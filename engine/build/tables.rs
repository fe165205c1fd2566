//! The fields of `Target` that restate LLVM's own tables.

use crate::description::Description;
use crate::ids::{PhysReg, RegClass, RegUnit, SubRegIndex};
use crate::output::{Output, append};
use crate::rows::{ABSENT, AbiRow, ClassPartRow, ClassRow, IndexRow, RegRow, ShapeRow, Span};

#[derive(Default)]
struct Pools {
    regs: Vec<PhysReg>,
    units: Vec<RegUnit>,
    indices: Vec<SubRegIndex>,
    bits: Vec<u32>,
}

impl Pools {
    fn regs(&mut self, regs: &[PhysReg]) -> Span {
        append(&mut self.regs, regs.iter().copied())
    }

    fn bit_set(&mut self, universe: usize, members: impl Iterator<Item = usize>) -> Span {
        let mut words = vec![0; universe.div_ceil(32)];
        members.for_each(|bit| words[bit / 32] |= 1 << (bit % 32));
        append(&mut self.bits, words)
    }
}

pub fn fields(d: &Description, out: &Output) -> String {
    let mut pools = Pools::default();
    [
        opcodes(d, out, &mut pools),
        registers(d, out, &mut pools),
        indices(d, out),
        conventions(d, out, &mut pools),
        classes(d, out, &mut pools),
        out.table("reg_pool", &pools.regs),
        out.table("unit_pool", &pools.units),
        out.table("index_pool", &pools.indices),
        out.table("bit_pool", &pools.bits),
    ]
    .concat()
}

fn opcodes(d: &Description, out: &Output, pools: &mut Pools) -> String {
    let mut operands = Vec::new();
    let shapes = Vec::from_iter(d.shapes.iter().map(|shape| ShapeRow {
        flags: shape.flags,
        operands: append(&mut operands, shape.operands.iter().copied()),
        implicit_uses: pools.regs(&shape.implicit_uses),
        implicit_defs: pools.regs(&shape.implicit_defs),
        defs: shape.defs,
        size: shape.size,
    }));
    let flags = |field: &str, flags: &[(&str, u16)]| {
        let items = flags
            .iter()
            .map(|(name, value)| format!("TargetFlag {{ name: {name:?}, value: {value} }},"));
        format!("{field}: &[{}],\n", String::from_iter(items))
    };
    [
        out.names("opcode_names", d.ops.iter().map(|op| op.name)),
        out.table("opcode_shapes", &Vec::from_iter(d.ops.iter().map(|op| op.shape))),
        out.table("ts_flags", &Vec::from_iter(d.ops.iter().map(|op| op.ts_flags))),
        out.table("shapes", &shapes),
        out.table("operands", &operands),
        flags("direct_flags", &d.direct_flags),
        flags("bitmask_flags", &d.bitmask_flags),
        flags("memory_flags", &d.memory_flags),
    ]
    .concat()
}

fn registers(d: &Description, out: &Output, pools: &mut Pools) -> String {
    let regs = || (0..).map(PhysReg).zip(&d.regs);
    let unit_count = d.regs.iter().flat_map(|reg| &reg.units).max().map_or(0, |unit| unit.0 + 1);
    let mut with_unit = vec![Vec::new(); unit_count.into()];
    let mut supers = vec![Vec::new(); d.regs.len()];
    for (id, reg) in regs() {
        reg.units.iter().for_each(|unit| with_unit[unit.index()].push(id));
        reg.subs.iter().for_each(|(_, sub)| supers[sub.index()].push(id));
    }
    let mut minimal_class = vec![ABSENT; d.regs.len()];
    for (id, class) in (0..).zip(&d.classes) {
        for reg in &class.members {
            let best = &mut minimal_class[reg.index()];
            if *best == ABSENT || d.classes[usize::from(*best)].subclasses.contains(&id) {
                *best = id;
            }
        }
    }
    let rows = Vec::from_iter(regs().map(|(id, reg)| {
        let mut aliases =
            Vec::from_iter(reg.units.iter().flat_map(|unit| &with_unit[unit.index()]));
        aliases.sort();
        aliases.dedup();
        supers[id.index()].sort_by_key(|reg| d.regs[reg.index()].subs.len());
        RegRow {
            units: append(&mut pools.units, reg.units.iter().copied()),
            subs: append(&mut pools.regs, reg.subs.iter().map(|sub| sub.1)),
            sub_indices: append(&mut pools.indices, reg.subs.iter().map(|sub| sub.0)),
            supers: pools.regs(&supers[id.index()]),
            aliases: append(&mut pools.regs, aliases.into_iter().copied()),
            encoding: reg.encoding,
            dwarf: reg.dwarf,
            minimal_class: minimal_class[id.index()],
            constant: reg.constant.into(),
            artificial: reg.artificial.into(),
        }
    }));
    [
        out.names("reg_names", d.regs.iter().map(|reg| reg.name)),
        out.table("regs", &rows),
        format!("unit_count: {unit_count},\n"),
        out.table("dwarf_regs", &d.dwarf_regs),
    ]
    .concat()
}

fn indices(d: &Description, out: &Output) -> String {
    let count = d.indices.len();
    let mut compositions = vec![SubRegIndex::NONE; count * count];
    let mut rows = Vec::new();
    for (index, row) in d.indices.iter().zip(compositions.chunks_mut(count)) {
        for &[inner, result] in &index.composed {
            row[usize::from(inner)] = SubRegIndex(result as u8);
        }
        let (offset_bits, size_bits) = (index.offset_bits, index.size_bits);
        rows.push(IndexRow { lanes: index.lanes, offset_bits, size_bits });
    }
    rows[SubRegIndex::NONE.index()].lanes = u64::MAX;
    [
        out.names("index_names", d.indices.iter().map(|index| index.name)),
        out.table("indices", &rows),
        out.table("compositions", &compositions),
    ]
    .concat()
}

fn conventions(d: &Description, out: &Output, pools: &mut Pools) -> String {
    let masks =
        Vec::from_iter(d.masks.iter().map(|(_, bits)| append(&mut pools.bits, bits.clone())));
    let abis = Vec::from_iter(d.abis.iter().map(|abi| AbiRow {
        reserved_bits: pools.bit_set(d.regs.len(), abi.reserved.iter().map(|reg| reg.index())),
        callee_saved: pools.regs(&abi.callee_saved),
    }));
    [
        out.names("mask_names", d.masks.iter().map(|mask| mask.0)),
        out.table("masks", &masks),
        out.table("abis", &abis),
    ]
    .concat()
}

fn classes(d: &Description, out: &Output, pools: &mut Pools) -> String {
    let mut parts = Vec::new();
    let part = |&[index, subclass, part_class]: &[u16; 3]| ClassPartRow {
        subclass: RegClass(subclass),
        part_class,
        index: SubRegIndex(index as u8),
        padding: 0,
    };
    let rows = Vec::from_iter(d.classes.iter().map(|class| ClassRow {
        members: pools.regs(&class.members),
        member_bits: pools.bit_set(d.regs.len(), class.members.iter().map(|reg| reg.index())),
        subclass_bits: pools.bit_set(d.classes.len(), class.subclasses.iter().map(|&id| id.into())),
        by_index: append(&mut parts, class.by_index.iter().map(part)),
        bits: class.bits,
        spill_bytes: class.spill_bytes,
        largest_super: RegClass(class.largest_super),
        allocatable: class.allocatable.into(),
    }));
    [
        out.names("class_names", d.classes.iter().map(|class| class.name)),
        out.table("classes", &rows),
        out.table("class_parts", &parts),
        out.names("bank_names", d.banks.iter().copied()),
    ]
    .concat()
}
