//! Branch relaxation and alignment.
//!
//! Branches start short and only grow. Each round lays the code out and lengthens those that fall
//! short, which is how LLVM's assembler goes about it, so the two agree. Real code settles in a few
//! rounds. A chain of branches can be built to need a round for each, so the rounds are limited:
//! the last one assumes the worst of everything, and that leaves nothing to settle.

use std::mem;

use mirecs_engine::ir::Block;
use mirecs_engine::table::Id;

use super::draft::{Draft, Scratch};
use super::{Code, InstructionSet, RULE};
use crate::Diagnostic;

const EXACT_ROUNDS: usize = 16;

/// The most bytes in a function: what AArch64's longest branch can span.
const LARGEST_FUNCTION: i64 = 1 << 27;

/// How far the short form of a branch goes, and what the long form takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reach {
    /// The width of the signed distance, in bytes, that it can hold.
    pub bits: u8,
    /// Where that distance counts from, after the branch's start.
    pub origin: u8,
    pub long_size: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Stretchy {
    Branch { to: Block, reach: Reach },
    Padding { log_alignment: u8, most: u16 },
}

/// A part of the code whose size may change.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    /// Where it is in the draft.
    pub at: u32,
    pub draft_size: u16,
    pub size: u16,
    pub kind: Stretchy,
}

/// Gives the code, and every offset into it, their final form.
pub(super) fn settle<Set: InstructionSet>(draft: &mut Draft) -> Result<(), Diagnostic> {
    let Draft { code, scratch, .. } = draft;
    for round in 0.. {
        let is_last = round == EXACT_ROUNDS;
        if is_last {
            measure(code, scratch, |stretch, _| match stretch.kind {
                Stretchy::Branch { reach, .. } => reach.long_size.into(),
                Stretchy::Padding { log_alignment, .. } => 1 << log_alignment,
            })?;
        } else {
            measure(code, scratch, exact_size)?;
        }
        if round > EXACT_ROUNDS || !(lengthen(code, scratch) || is_last) {
            break;
        }
    }
    if !scratch.stretches.is_empty() {
        copy_out::<Set>(code, scratch);
    }
    Ok(())
}

#[inline]
fn exact_size(stretch: &mut Stretch, start: u32) -> u16 {
    if let Stretchy::Padding { log_alignment, most } = stretch.kind {
        let needed = (start.wrapping_neg() & ((1 << log_alignment) - 1)) as u16;
        stretch.size = if needed <= most { needed } else { 0 };
    }
    stretch.size
}

/// Works out the growth, given the size of a stretch that starts at some offset.
#[inline]
fn measure(
    code: &Code,
    scratch: &mut Scratch,
    size: impl Fn(&mut Stretch, u32) -> u16,
) -> Result<(), Diagnostic> {
    let mut total = 0i64;
    scratch.growth.clear();
    scratch.growth.push(0);
    scratch.growth.extend(scratch.stretches.iter_mut().map(|stretch| {
        let start = stretch.at.wrapping_add(total as u32);
        total += i64::from(size(stretch, start)) - i64::from(stretch.draft_size);
        total as i32
    }));
    if code.bytes.len() as i64 + total >= LARGEST_FUNCTION {
        return Err(Diagnostic::new(RULE, "the function is larger than the limit of 128 MiB"));
    }
    Ok(())
}

/// Lengthens the branches that fall short, and says whether there were any.
fn lengthen(code: &Code, scratch: &mut Scratch) -> bool {
    let Scratch { stretches, stretches_before, growth, .. } = scratch;
    let mut changed = false;
    for (stretch, grown) in stretches.iter_mut().zip(&*growth) {
        if let Stretchy::Branch { to, reach } = stretch.kind
            && stretch.size < reach.long_size.into()
        {
            let target = code.block_offsets[to.index()] as i32
                + growth[stretches_before[to.index()] as usize];
            let distance = target - (stretch.at as i32 + grown + i32::from(reach.origin));
            if !matches!(distance >> (reach.bits - 1), 0 | -1) {
                (stretch.size, changed) = (reach.long_size.into(), true);
            }
        }
    }
    changed
}

fn copy_out<Set: InstructionSet>(code: &mut Code, scratch: &mut Scratch) {
    let Scratch { stretches, stretches_before, growth, spare_bytes: draft, .. } = scratch;
    for (offset, &before) in code.block_offsets.iter_mut().zip(&*stretches_before) {
        *offset = offset.wrapping_add_signed(growth[before as usize]);
    }
    shift(code.offsets.iter_mut(), stretches, growth);
    shift(code.relocations.iter_mut().map(|relocation| &mut relocation.offset), stretches, growth);
    shift(code.labels.iter_mut().map(|label| &mut label.offset), stretches, growth);
    shift(code.padding.iter_mut().map(|(_, start)| start), stretches, growth);

    mem::swap(&mut code.bytes, draft);
    let (bytes, mut copied) = (&mut code.bytes, 0);
    bytes.clear();
    for stretch in &*stretches {
        bytes.extend_from_slice(&draft[copied..stretch.at as usize]);
        copied = stretch.at as usize + usize::from(stretch.draft_size);
        match stretch.kind {
            Stretchy::Branch { to, reach } => {
                let distance = code.block_offsets[to.index()] as i32 - bytes.len() as i32;
                let is_long = stretch.size != stretch.draft_size;
                Set::branch(bytes, &draft[stretch.at as usize..copied], is_long, reach, distance);
            }
            Stretchy::Padding { .. } => Set::pad(bytes, stretch.size.into()),
        }
    }
    bytes.extend_from_slice(&draft[copied..]);
}

/// Turns offsets in the draft, which never decrease, into final ones.
#[inline]
fn shift<'a>(offsets: impl Iterator<Item = &'a mut u32>, stretches: &[Stretch], growth: &[i32]) {
    let start = |index: usize| stretches.get(index).map_or(u32::MAX, |stretch| stretch.at);
    let (mut passed, mut next, mut grown) = (0, start(0), 0);
    for offset in offsets {
        while next < *offset {
            passed += 1;
            (next, grown) = (start(passed), growth[passed]);
        }
        *offset = offset.wrapping_add_signed(grown);
    }
}
