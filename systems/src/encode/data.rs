//! A function's read-only data: its constant pool and jump tables.

use mirecs_engine::mir;
use mirecs_engine::table::Id;

use super::draft::{Draft, MOST_LOG_ALIGNMENT};
use super::{Code, Destination, RULE, Relocation, RelocationKind};
use crate::Diagnostic;

/// What the entries of a jump table hold.
#[derive(Clone, Copy, Debug)]
pub(super) enum TableFormat {
    /// What the function's kind of jump table says.
    AsStated,
    /// Distances from an offset in the code, shifted right, in so many bytes each.
    Distances { base: u32, shift: u8, size: u8 },
}

/// Pads the data to a multiple of `alignment`, and returns its length.
fn align(code: &mut Code, alignment: u32) -> u32 {
    code.data_alignment = code.data_alignment.max(alignment);
    code.data.resize(code.data.len().next_multiple_of(alignment as usize), 0);
    code.data.len() as u32
}

/// A short way for what nearly all of a builder's constants are.
fn append_word(text: &str, bytes: &mut Vec<u8>) -> Option<()> {
    let word: i64 = text.strip_prefix("i64 ")?.parse().ok()?;
    bytes.extend_from_slice(&word.to_le_bytes());
    Some(())
}

pub(super) fn add_constants(draft: &mut Draft) -> Result<(), Diagnostic> {
    let Draft { function, code, scratch } = draft;
    scratch.constant_offsets.clear();
    for constant in &function.constants {
        let text = &function.strings[constant.value];
        let reject =
            |why| Diagnostic::new(RULE, format!("cannot encode the constant '{text:.200}': {why}"));
        let (bytes, first_pointer) = (&mut scratch.spare_bytes, code.data_relocations.len());
        bytes.clear();
        let understood = append_word(text, bytes).or_else(|| {
            mir::append_constant(text, bytes, |offset, name| {
                let destination = Destination::Symbol(code.intern_name(name));
                let (offset, kind) = (offset as u32, RelocationKind::Absolute64);
                code.data_relocations.push(Relocation { offset, kind, destination, addend: 0 });
            })
        });
        understood
            .ok_or_else(|| reject("only scalars, and vectors and arrays of them, are supported"))?;
        let size = bytes.len().next_power_of_two() as u32;
        let alignment = if constant.alignment == 0 { size } else { constant.alignment };
        if !alignment.is_power_of_two() || alignment.ilog2() > MOST_LOG_ALIGNMENT.into() {
            return Err(reject("its alignment must be a power of two, up to 4096"));
        }
        let start = align(code, alignment);
        code.data_relocations[first_pointer..]
            .iter_mut()
            .for_each(|pointer| pointer.offset += start);
        code.data.extend_from_slice(bytes);
        // A vector of three lanes is loaded as one of four.
        code.data.resize((start + size) as usize, 0);
        scratch.constant_offsets.push(start);
    }
    Ok(())
}

/// Needs the final layout.
pub(super) fn add_jump_tables(draft: &mut Draft) -> Result<(), Diagnostic> {
    draft.scratch.table_offsets.clear();
    for index in 0..draft.function.jump_tables.len() {
        let start = match draft.scratch.table_formats[index] {
            TableFormat::AsStated => add_stated_table(draft, index)?,
            TableFormat::Distances { base, shift, size } => {
                let Draft { function, code, .. } = draft;
                let start = align(code, size.into());
                for block in &function.jump_tables[index].blocks {
                    let entry = code.block_offsets[block.index()].wrapping_sub(base) >> shift;
                    code.data.extend_from_slice(&entry.to_le_bytes()[..size.into()]);
                }
                start
            }
        };
        draft.scratch.table_offsets.push(start);
    }
    Ok(())
}

fn add_stated_table(
    Draft { function, code, .. }: &mut Draft,
    index: usize,
) -> Result<u32, Diagnostic> {
    let (kind, size) = match mir::jump_table_kind(function) {
        "block-address" => (RelocationKind::Absolute64, 8),
        "label-difference32" => (RelocationKind::Relative32, 4),
        "label-difference64" => (RelocationKind::Relative64, 8),
        other => {
            let message = format!("cannot encode a jump table of the kind '{other:.200}'");
            return Err(Diagnostic::new(RULE, message));
        }
    };
    let start = align(code, size);
    for block in &function.jump_tables[index].blocks {
        let offset = code.data.len() as u32;
        // A difference counts from the table's start, and its relocation from the entry.
        let correction = if kind.is_distance() { offset - start } else { 0 };
        let addend = i64::from(code.block_offsets[block.index()]) + i64::from(correction);
        code.data_relocations.push(Relocation {
            offset,
            kind,
            destination: Destination::Code,
            addend,
        });
        code.data.resize((offset + size) as usize, 0);
    }
    Ok(start)
}
