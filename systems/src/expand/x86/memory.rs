//! The pseudos that become several accesses to memory, or one with moves around it.

use mirecs_engine::ir::{MemoryAccess, MemoryTarget, Operand, RegFlags, RegOperand, Symbol};
use mirecs_engine::target::x86::{EFLAGS, RBX, RIP};
use mirecs_engine::target::{PhysReg, Target};
use mirecs_engine::{opcodes, registers};

use super::Features;
use crate::expand::copy::resized;
use crate::expand::rules::{Real, Rules};
use crate::expand::site::{Fault, Outcome, Site, killed};

opcodes!(X86_64:
    MOV32rr, MOV64rr, MOV64rm, TEST8rr, JCC_1, MOVAPSmr, VMOVAPSmr, LCMPXCHG16B, MWAITXrrr,
);
registers!(X86_64: EBX);

/// The five operands of an address: base, scale, index, displacement and segment.
type Address = [Operand; 5];

/// Adds those of `x86-expand-pseudo`.
pub const fn add_late_rules(rules: &mut Rules) {
    rules.add("VASTART_SAVE_XMM_REGS", save_vector_arguments, &[]);
    rules.add("LCMPXCHG16B_SAVE_RBX", exchange_saving_rbx, &[]);
    rules.add("MWAITX_SAVE_RBX", wait_saving_rbx, &[]);
    rules.add("MASKPAIR16LOAD", load_mask_pair, &["KMOVWkm", "KMOVWkm_EVEX"]);
    rules.add("MASKPAIR16STORE", store_mask_pair, &["KMOVWmk", "KMOVWmk_EVEX"]);
    let operations = "ADD ADC SUB SBB AND OR XOR";
    rules.add_family(operations, "*32mi_ND", split_if_too_long, &["MOV32rm", "*32ri"]);
    rules.add_family(operations, "*64mi32_ND", split_if_too_long, &["MOV64rm", "*64ri32"]);
}

/// `address`, moved on by `bytes`, for a use that is not the last.
fn displaced(address: Address, bytes: i64) -> Outcome<Address> {
    let mut address = address.map(|operand| match operand {
        Operand::Reg(reg) => Operand::Reg(RegOperand { flags: reg.flags - RegFlags::LAST, ..reg }),
        other => other,
    });
    let sum = address[3].as_imm().and_then(|old| i32::try_from(old.checked_add(bytes)?).ok());
    address[3] = Operand::Imm(sum.ok_or("its displacement is no integer of 32 bits")?.into());
    Ok(address)
}

/// Loads the guard through the global offset table.
pub fn load_stack_guard(site: &mut Site, _: Real) -> Outcome {
    let (to, guard) = (site.register(0)?, site.accessed_global()?);
    let flags = Target::X86_64.operand_flag_by_name("x86-gotpcrel").expect("x86 has this flag");
    let slot = site.address(Symbol { target_flags: flags.into(), ..guard });
    let (none, one) = (Operand::NO_REG, Operand::Imm(1));
    site.emit(MOV64rm, &[Operand::def(to.reg), Operand::read(RIP), one, none, slot, none]);
    site.derive_memory(|guard| MemoryAccess::new(guard.flags, Some(8), MemoryTarget::Got, 0));
    site.complete(MOV64rm, &[to.operand(), killed(to.reg), one, none, Operand::Imm(0), none])
}

/// The caller of a variadic function says in `$al` whether any argument is in a vector register.
fn save_vector_arguments(site: &mut Site, _: Real) -> Outcome {
    const FIRST_VECTOR: usize = 7;
    const IF_ZERO: Operand = Operand::Imm(4);
    let (count, address, start) = (site.register(0)?, site.operands(1)?, site.integer(6)?);
    let [save, done] = site.next_blocks();
    site.emit(TEST8rr, &[count.read(), count.operand()]);
    let flags = Operand::register(EFLAGS, RegFlags::IMPLICIT | RegFlags::LAST);
    site.branch(JCC_1, &[Operand::Block(done), IF_ZERO, flags]);
    site.end_block(&[save, done]);
    for index in FIRST_VECTOR..site.operand_count() {
        let vector = site.register(index)?;
        if vector.flags.contains(RegFlags::IMPLICIT) {
            break;
        }
        let within = start.saturating_add(16 * (index - FIRST_VECTOR) as i64);
        let [base, scale, index, offset, segment] = displaced(address, within)?;
        let store = site.by_feature(Features::AVX, MOVAPSmr, VMOVAPSmr);
        site.emit(store, &[base, scale, index, offset, segment, vector.operand()]);
        site.derive_memory(|area| MemoryAccess { bytes: Some(16), offset: within, ..area });
    }
    site.end_block(&[done]);
    Ok(())
}

/// `$rbx` is the base pointer, so it waits in another register while it serves as an input.
fn exchange_saving_rbx(site: &mut Site, _: Real) -> Outcome {
    let (mut address, input, saved) =
        (site.operands::<5>(1)?, site.register(6)?, site.register(7)?);
    site.emit(MOV64rr, &[Operand::def(RBX), input.read()]);
    for part in &mut address {
        match part.as_physical() {
            Some(RBX) => *part = saved.read(),
            Some(EBX) => *part = Operand::read(resized(Target::X86_64, saved.reg, 4)?),
            _ => {}
        }
    }
    site.complete(LCMPXCHG16B, &address)?;
    site.emit(MOV64rr, &[Operand::def(RBX), saved.read()]);
    Ok(())
}

fn wait_saving_rbx(site: &mut Site, _: Real) -> Outcome {
    let (input, saved) = (site.register(1)?, site.register(2)?);
    site.emit(MOV32rr, &[Operand::def(EBX), input.read()]);
    site.complete(MWAITXrrr, &[])?;
    site.emit(MOV64rr, &[Operand::def(RBX), saved.read()]);
    Ok(())
}

fn load_mask_pair(site: &mut Site, real: Real) -> Outcome {
    move_mask_pair(site, real, 0, 1)
}

fn store_mask_pair(site: &mut Site, real: Real) -> Outcome {
    move_mask_pair(site, real, 5, 0)
}

/// The pair is operand `pair_at`, and the address begins at `address_at`.
fn move_mask_pair(
    site: &mut Site,
    [vex, evex, _]: Real,
    pair_at: usize,
    address_at: usize,
) -> Outcome {
    let (pair, address) = (site.register(pair_at)?, site.operands(address_at)?);
    let &[low, high] = Target::X86_64.sub_regs(pair.reg) else {
        return Err(Fault::Operand(pair_at, "a pair of mask registers").into());
    };
    let real = site.by_feature(Features::EGPR, vex, evex);
    for (half, within) in [(low, 0), (high, 2)] {
        let mut operands = [pair.with_reg(half).without(RegFlags::RENAMABLE).operand(); 6];
        operands[address_at..][..5].copy_from_slice(&displaced(address, within)?);
        if half == low {
            site.emit(real, &operands);
        } else {
            site.complete(real, &operands)?;
        }
        site.derive_memory(|both| MemoryAccess {
            bytes: Some(2),
            offset: both.offset.wrapping_add(within),
            ..both
        });
    }
    Ok(())
}

/// An APX instruction would pass the limit of 15 bytes if it had all of a long immediate,
/// a long displacement, a SIB byte and a prefix. Then it loads first.
fn split_if_too_long(site: &mut Site, [load, operation, _]: Real) -> Outcome {
    let target = Target::X86_64;
    let [to, base, scale, index, offset, segment, value] = site.operands(0)?;
    let is_long =
        |operand: Operand| operand.as_imm().is_none_or(|value| i8::try_from(value).is_err());
    let named = |operand: Operand| operand.as_physical().filter(|&reg| reg != PhysReg::NONE);
    let is_narrow = |reg| target.reg_part(reg).is_some_and(|part| part.bytes == 4);
    let has_sib =
        named(index).is_some() || named(base).is_none_or(|reg| target.reg_encoding(reg) & 7 == 4);
    let has_prefix =
        named(segment).is_some() || [base, index].into_iter().filter_map(named).any(is_narrow);
    if !(is_long(value) && is_long(offset) && has_sib && has_prefix) {
        return site.keep();
    }
    let reg = site.register(0)?.reg;
    site.emit(load, &[Operand::def(reg), base, scale, index, offset, segment]);
    site.share_memory();
    site.complete(operation, &[to, Operand::read(reg), value])
}
