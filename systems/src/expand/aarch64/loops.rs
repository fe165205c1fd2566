//! The pseudos that become loops: compare-and-swap, and tagging a range of memory.
//!
//! A compare-and-swap is one instruction until now so that no spill lands between its exclusive
//! load and store, which would make the store fail for ever.

use mirecs_engine::ir::{Block, Operand, RegFlags};
use mirecs_engine::opcodes;
use mirecs_engine::target::Opcode;
use mirecs_engine::target::aarch64::{NZCV, WZR, XZR};

use super::arithmetic::build_constant;
use crate::expand::rules::{Real, Rules};
use crate::expand::site::{Outcome, Register, Site};

opcodes!(AARCH64: Bcc, B, CBNZW, MOVZWi, SUBSXrs, SUBSXri, CCMPXr, CMP_SWAP_16, CMP_SWAP_64);

const ZERO: Operand = Operand::Imm(0);
const IF_EQUAL: Operand = Operand::Imm(0);
const IF_DIFFERENT: Operand = Operand::Imm(1);

pub const fn add_rules(rules: &mut Rules) {
    rules.add("CMP_SWAP_8", compare_and_swap, &["LDAXRB", "SUBSWrx", "STLXRB"]);
    rules.add("CMP_SWAP_16", compare_and_swap, &["LDAXRH", "SUBSWrx", "STLXRH"]);
    rules.add("CMP_SWAP_32", compare_and_swap, &["LDAXRW", "SUBSWrs", "STLXRW"]);
    rules.add("CMP_SWAP_64", compare_and_swap, &["LDAXRX", "SUBSXrs", "STLXRX"]);
    rules.add("CMP_SWAP_128", compare_and_swap_pair, &["LDAXPX", "STLXPX"]);
    rules.add("CMP_SWAP_128_ACQUIRE", compare_and_swap_pair, &["LDAXPX", "STXPX"]);
    rules.add("CMP_SWAP_128_RELEASE", compare_and_swap_pair, &["LDXPX", "STLXPX"]);
    rules.add("CMP_SWAP_128_MONOTONIC", compare_and_swap_pair, &["LDXPX", "STXPX"]);
    rules.add("STGloop_wback", tag_range, &["STGPostIndex", "ST2GPostIndex"]);
    rules.add("STZGloop_wback", tag_range, &["STZGPostIndex", "STZ2GPostIndex"]);
}

fn branch_if_different(site: &mut Site, to: Block) {
    let flags = Operand::register(NZCV, RegFlags::IMPLICIT | RegFlags::LAST);
    site.branch(Bcc, &[IF_DIFFERENT, Operand::Block(to), flags]);
}

/// Adds an exclusive store, whose first operand is `status`, and goes back to `retry` if it fails.
fn store_or_retry(
    site: &mut Site,
    store: Opcode,
    operands: &[Operand],
    status: Register,
    retry: Block,
) {
    site.emit(store, operands);
    site.share_memory();
    let last = status.flags & RegFlags::LAST;
    site.branch(CBNZW, &[Operand::register(status.reg, last), Operand::Block(retry)]);
}

fn status_def(status: Register) -> Operand {
    Operand::register(status.reg, RegFlags::DEF | RegFlags::EARLY_CLOBBER)
}

fn compare_and_swap(site: &mut Site, [load, compare, store]: Real) -> Outcome {
    const EXTEND_HALF: Operand = Operand::Imm(8);
    let (found, status) = (site.register(0)?.reg, site.register(1)?);
    let (address, expected, new) =
        (site.register(2)?.read(), site.register(3)?.read(), site.register(4)?.read());
    let discard = Operand::def(if site.opcode() == CMP_SWAP_64 { XZR } else { WZR });
    // For a byte, zero means to extend a byte. For the wider forms it means no shift.
    let modifier = if site.opcode() == CMP_SWAP_16 { EXTEND_HALF } else { ZERO };
    let [retry, swap, done] = site.next_blocks();

    site.end_block(&[retry]);
    if !status.is_last() {
        site.emit(MOVZWi, &[Operand::def(status.reg), ZERO, ZERO]);
    }
    site.complete(load, &[Operand::def(found), address])?;
    site.emit(compare, &[discard, Operand::read(found), expected, modifier]);
    branch_if_different(site, done);
    site.end_block(&[done, swap]);

    store_or_retry(site, store, &[status_def(status), new, address], status, retry);
    site.end_block(&[retry, done]);
    Ok(())
}

/// Loading a pair is atomic only if a store succeeds after it, so a failed comparison stores back what it found.
fn compare_and_swap_pair(site: &mut Site, [load, store, _]: Real) -> Outcome {
    let (low, high, status) = (site.register(0)?.reg, site.register(1)?.reg, site.register(2)?);
    let input = |index| site.register(index).map(Register::read);
    let (address, expected, new) = (input(3)?, [input(4)?, input(5)?], [input(6)?, input(7)?]);
    let found = [Operand::read(low), Operand::read(high)];
    let [retry, swap, restore, done] = site.next_blocks();

    site.end_block(&[retry]);
    site.complete(load, &[Operand::def(low), Operand::def(high), address])?;
    site.emit(SUBSXrs, &[Operand::def(XZR), found[0], expected[0], ZERO]);
    // If the low halves differ, this clears the flags, which reads as "different".
    site.emit(CCMPXr, &[found[1], expected[1], ZERO, IF_EQUAL]);
    branch_if_different(site, restore);
    site.end_block(&[restore, swap]);

    store_or_retry(site, store, &[status_def(status), new[0], new[1], address], status, retry);
    site.branch(B, &[Operand::Block(done)]);
    site.end_block(&[retry, done]);

    store_or_retry(site, store, &[status_def(status), found[0], found[1], address], status, retry);
    site.end_block(&[retry, done]);
    Ok(())
}

/// Tags two granules of 16 bytes at a time, after one on its own if their number is odd.
fn tag_range(site: &mut Site, [tag_one, tag_two, _]: Real) -> Outcome {
    let (counter, cursor, bytes) = (site.register(0)?.reg, site.register(1)?.reg, site.integer(2)?);
    if bytes < 32 || bytes % 16 != 0 {
        return Err("its size is not two or more granules".into());
    }
    let advance = |granules| {
        [Operand::def(cursor), Operand::read(cursor), Operand::read(cursor), Operand::Imm(granules)]
    };
    if bytes % 32 != 0 {
        site.emit(tag_one, &advance(1));
        site.share_memory();
    }
    let remaining = Register { reg: counter, flags: RegFlags::DEF };
    build_constant(site, remaining, bytes as u64 & !31, XZR, |site, opcode, operands| {
        site.emit(opcode, operands);
        Ok(())
    })?;
    let [again, done] = site.next_blocks();
    site.end_block(&[again]);
    site.complete(tag_two, &advance(2))?;
    site.emit(SUBSXri, &[remaining.operand(), remaining.read(), Operand::Imm(32), ZERO]);
    branch_if_different(site, again);
    site.end_block(&[again, done]);
    Ok(())
}
