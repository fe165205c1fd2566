//! The one walk over the instructions, which makes the line rows and tells of scopes and calls.

use std::iter::zip;

use mirecs_engine::debug::{DebugLoc, File, Node, Source};
use mirecs_engine::ir::InstFlags;
use mirecs_engine::table::Id;
use mirecs_engine::target::OpcodeFlags;

use super::Subject;
use super::calls::Calls;
use super::scopes::{Instance, Scopes};
use crate::object::LineRow;

#[inline]
pub(super) fn file_of(source: &Source, scope: Node) -> File {
    source.declaration(scope).map_or(File::NONE, |scope| scope.file)
}

pub(super) fn walk(
    Subject { function, code, source, declaration, .. }: Subject,
    rows: &mut Vec<LineRow>,
    scopes: &mut Scopes,
    calls: &mut Calls,
) {
    let (target, columns, offsets) = (function.target(), function.columns(), code.offsets());
    let line = if declaration.body_line == 0 { declaration.line } else { declaration.body_line };
    let mut last =
        LineRow { file: declaration.file, line, is_statement: true, ..LineRow::default() };
    rows.push(last);
    let (mut last_statement, mut in_prologue) = (line, true);
    let (mut last_instance, mut file) = (None, last.file);
    for block in function.blocks() {
        // A jump may arrive here, so the row before says nothing of this code.
        let mut starts_block = block.index() != 0;
        let mut last_loc = DebugLoc::NONE;
        let range = function.inst_range(block);
        let extents = offsets[range.start..=range.end].array_windows();
        let facts = zip(&columns.opcodes[range.clone()], &columns.locations[range]);
        for (inst, (&[offset, next], (&opcode, &loc))) in
            zip(function.insts(block), zip(extents, facts))
        {
            let (flags, is_same) = (target.flags(opcode), (loc == last_loc) & !starts_block);
            if (offset == next) | (is_same & !flags.contains(OpcodeFlags::CALL)) {
                continue;
            }
            if flags.contains(OpcodeFlags::META) || offset == code.end(inst) {
                continue;
            } else if flags.contains(OpcodeFlags::CALL) {
                calls.note(block, inst);
            }
            if is_same || function.flags(inst).contains(InstFlags::FRAME_SETUP) {
                continue;
            }
            let mut row = LineRow { offset, file: last.file, ..LineRow::default() };
            match function.location(loc) {
                Some(location) => {
                    let instance =
                        Instance { node: location.scope, inlined_at: location.inlined_at };
                    if last_instance.replace(instance) != Some(instance) {
                        scopes.enter(function, instance, offset);
                        file = file_of(source, location.scope);
                    }
                    (row.file, row.line) = (file, location.line);
                    row.column = location.column.try_into().unwrap_or(0);
                    last_loc = loc;
                }
                None if starts_block && !in_prologue => {
                    scopes.leave(offset);
                    last_instance = None;
                }
                None => continue,
            }
            if row.line != 0 {
                row.ends_prologue = std::mem::take(&mut in_prologue);
                row.is_statement =
                    row.ends_prologue || row.line != last_statement || row.file != last.file;
                last_statement = row.line;
            }
            starts_block = false;
            let has_moved = (row.file, row.line, row.column) != (last.file, last.line, last.column);
            if row.ends_prologue || has_moved && !in_prologue {
                rows.push(row);
                last = row;
            }
        }
    }
}
