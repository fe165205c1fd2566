//! The pseudos that form the address of a symbol, or load through one.

use mirecs_engine::ir::{Operand, Referent, Symbol};
use mirecs_engine::opcodes;
use mirecs_engine::target::{ObjectFormat, Target};

use super::features::{StackGuard, SystemRegister};
use crate::expand::CodeModel;
use crate::expand::rules::{Real, Rules};
use crate::expand::site::{Outcome, Register, Site, killed};

opcodes!(AARCH64: ADRP, ADDXri, SUBXri, LDRXui, LDURXi, LDRXl, LOADgot, MOVZXi, MOVKXi, MRS);

/// The operand flag `aarch64-NAME`.
const fn flag(name: &str) -> u32 {
    let target = Target::AARCH64;
    let lists = [target.direct_operand_flags(), target.bitmask_operand_flags()];
    let mut index = 0;
    loop {
        let found =
            if index < lists[0].len() { lists[0][index] } else { lists[1][index - lists[0].len()] };
        if found.name.split_at("aarch64-".len()).1.eq_ignore_ascii_case(name) {
            return found.value as u32;
        }
        index += 1;
    }
}

const PAGE: u32 = flag("page");
/// The offset within the page, which is not checked for overflow.
const IN_PAGE: u32 = flag("pageoff") | flag("nc");
const GOT: u32 = flag("got");
const ZERO: Operand = Operand::Imm(0);

/// Adds those of `aarch64-expand-pseudo`.
pub const fn add_rules(rules: &mut Rules) {
    rules.add("MOVaddr MOVaddrJT MOVaddrCP MOVaddrTLS MOVaddrEXT", page_and_offset, &[]);
    rules.add("MOVaddrBA", block_address, &[]);
    rules.add("LOADgot", |site, _| load_from(site, site.register(0)?, site.symbol(1)?), &[]);
    rules.add("MOVbaseTLS", thread_pointer, &[]);
}

fn flagged(site: &mut Site, symbol: Symbol, flags: u32) -> Operand {
    site.address(Symbol { target_flags: symbol.target_flags | flags, ..symbol })
}

fn page_and_offset(site: &mut Site, _: Real) -> Outcome {
    let (to, [page, offset]) = (site.register(0)?, site.operands(1)?);
    let (partial, so_far) = (Operand::def(to.reg), Operand::read(to.reg));
    site.emit(ADRP, &[partial, page]);
    let symbol = site.symbol(1)?;
    if symbol.target_flags & const { flag("tagged") } != 0 {
        // The top of the distance to the symbol is its tag, once 4 GB are added to keep it positive.
        let target_flags = const { flag("g3") | flag("prel") };
        let tag = site.address(Symbol { offset: 1 << 32, target_flags, ..symbol });
        site.emit(MOVKXi, &[partial, so_far, tag, Operand::Imm(48)]);
    }
    site.complete(ADDXri, &[to.operand(), so_far, offset, ZERO])
}

/// Mach-O cannot relocate a page to a place far inside a function, so the address comes from the constant pool.
fn block_address(site: &mut Site, real: Real) -> Outcome {
    if site.function.triple.format != ObjectFormat::MachO {
        return page_and_offset(site, real);
    }
    let Symbol { referent: Referent::BlockAddress(block), offset: 0, .. } = site.symbol(1)? else {
        return Err("operand 1 is not the address of a block".into());
    };
    let spelt_in_ir = site.function.strings[block].replacen("%ir-block.", "%", 1);
    let referent = site.pooled(&format!("ptr blockaddress({spelt_in_ir})"), 8);
    load_by_page(site, site.register(0)?, Symbol { referent, offset: 0, target_flags: 0 })
}

/// Loads the eight bytes at `symbol`, or its entry in the global offset table if its flags say so.
fn load_from(site: &mut Site, to: Register, symbol: Symbol) -> Outcome {
    if site.subtarget.code_model != CodeModel::Tiny {
        return load_by_page(site, to, symbol);
    }
    let address = site.address(symbol);
    site.complete(LDRXl, &[to.operand(), address])
}

fn load_by_page(site: &mut Site, to: Register, symbol: Symbol) -> Outcome {
    let (page, offset) = (flagged(site, symbol, PAGE), flagged(site, symbol, IN_PAGE));
    site.emit(ADRP, &[Operand::def(to.reg), page]);
    site.complete(LDRXui, &[to.operand(), killed(to.reg), offset])
}

fn thread_pointer(site: &mut Site, _: Real) -> Outcome {
    let register = site.subtarget.aarch64.thread_pointer();
    site.complete(MRS, &[site.operand(0)?, Operand::Imm(register.into())])
}

/// Loads the stack protector's guard. This may leave a `LOADgot` for the later pass.
pub fn load_stack_guard(site: &mut Site, _: Real) -> Outcome {
    let (to, format) = (site.register(0)?, site.function.triple.format);
    let is_large = site.subtarget.code_model == CodeModel::Large;
    let table = match site.subtarget.aarch64.stack_guard {
        StackGuard::System { register, offset } => {
            let register =
                register.ok_or("the module's stack-protector-guard-reg is not supported")?;
            return load_from_system_register(site, to, register, offset);
        }
        StackGuard::Imported => GOT | const { flag("dllimport") },
        StackGuard::Preemptible if format == ObjectFormat::Coff => GOT | const { flag("coffstub") },
        StackGuard::Preemptible => GOT,
        StackGuard::Local if is_large && format == ObjectFormat::MachO => GOT,
        StackGuard::Local => 0,
    };
    let (guard, partial) = (site.accessed_global()?, Operand::def(to.reg));
    if table != 0 {
        let entry = flagged(site, guard, table);
        site.emit(LOADgot, &[partial, entry]);
    } else if is_large {
        const UNCHECKED: u32 = flag("nc");
        let lowest = flagged(site, guard, const { flag("g0") } | UNCHECKED);
        site.emit(MOVZXi, &[partial, lowest, ZERO]);
        let others = const { [flag("g1") | UNCHECKED, flag("g2") | UNCHECKED, flag("g3")] };
        for (flags, shift) in others.into_iter().zip([16, 32, 48]) {
            let half = flagged(site, guard, flags);
            site.emit(MOVKXi, &[partial, killed(to.reg), half, Operand::Imm(shift)]);
        }
    } else {
        return load_from(site, to, guard);
    }
    site.complete(LDRXui, &[to.operand(), killed(to.reg), ZERO])
}

fn load_from_system_register(
    site: &mut Site,
    to: Register,
    register: SystemRegister,
    offset: i64,
) -> Outcome {
    let (partial, base) = (Operand::def(to.reg), killed(to.reg));
    site.emit(MRS, &[partial, Operand::Imm(register.into())]);
    let (load, within) = match offset {
        0..=32_760 if offset % 8 == 0 => (LDRXui, offset / 8),
        -256..=255 => (LDURXi, offset),
        -4095..=4095 => {
            let step = if offset < 0 { SUBXri } else { ADDXri };
            site.emit(step, &[partial, base, Operand::Imm(offset.abs()), ZERO]);
            (LDRXui, 0)
        }
        _ => return Err("the module's stack-protector-guard-offset is out of range".into()),
    };
    site.complete(load, &[to.operand(), base, Operand::Imm(within)])
}
