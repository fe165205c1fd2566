//! Memory operands.

use super::cursor::Cursor;
use super::function::Reader;
use super::instruction::skip_opaque_value;
use crate::ir::{MemoryAccess, MemoryFlags, MemoryList, MemoryTarget};
use crate::mir::error::Parsed;
use crate::mir::words::{MEMORY_QUALIFIERS, MEMORY_TARGETS, meaning, type_bytes};

/// The types that say no more than their size, so that the spelling need not be kept.
const COMMON_SIZES: [(&str, u32); 7] = [
    ("(s64)", 8),
    ("(s32)", 4),
    ("(s8)", 1),
    ("(s16)", 2),
    ("(s128)", 16),
    ("(s256)", 32),
    ("(s512)", 64),
];

impl<'a> Reader<'a, '_> {
    /// The list that follows `::`.
    pub fn memory_operands(&mut self, cursor: &mut Cursor<'a>) -> Parsed<MemoryList> {
        self.scratch.accesses.clear();
        loop {
            let access = self.access(cursor)?;
            self.scratch.accesses.push(access);
            if !cursor.eat_mark(",") {
                return Ok(self.function.memory_lists.intern(&self.scratch.accesses));
            }
        }
    }

    fn access(&mut self, cursor: &mut Cursor<'a>) -> Parsed<MemoryAccess> {
        cursor.expect("(")?;
        let mut access = MemoryAccess::default();
        self.nature(cursor, &mut access)?;
        self.size(cursor, &mut access)?;
        if cursor.eat_keyword("from") || cursor.eat_keyword("into") || cursor.eat_keyword("on") {
            self.memory_target(cursor, &mut access)?;
            access.offset = cursor.offset()?;
        }
        self.scratch.text.clear();
        while cursor.eat_mark(",") {
            let start = cursor.at;
            if cursor.eat_keyword("align") || cursor.eat_keyword("basealign") {
                access.log_alignment = Some(cursor.log_alignment()?);
            } else if cursor.eat("!") || cursor.sees("addrspace") {
                cursor.name();
                cursor.spaces();
                skip_opaque_value(cursor)?;
                self.scratch.text.extend([", ", cursor.since(start).trim_ascii_end()]);
            } else {
                return cursor.expected("an alignment or a hint such as !tbaa");
            }
        }
        access.spelling.hints = self.function.strings.intern(&self.scratch.text);
        cursor.expect(")")?;
        Ok(access)
    }

    /// Everything before the size.
    fn nature(&mut self, cursor: &mut Cursor<'a>, access: &mut MemoryAccess) -> Parsed {
        loop {
            if cursor.eat_keyword("load") {
                access.flags |= MemoryFlags::LOAD;
                access.flags.set(MemoryFlags::STORE, cursor.eat_keyword("store"));
                break;
            } else if cursor.eat_keyword("store") {
                access.flags |= MemoryFlags::STORE;
                break;
            }
            let start = cursor.at;
            if cursor.peek() == b'"' {
                let name = cursor.quoted(b'"')?.trim_matches('"');
                match self.target.memory_operand_flags().iter().position(|flag| flag.name == name) {
                    Some(index) => access.spelling.target_flags |= 1 << index,
                    None => return cursor.reject(start, "unknown target flag"),
                }
            } else if let Some(flag) = meaning(MEMORY_QUALIFIERS, cursor.name()) {
                access.flags |= flag;
            } else {
                cursor.at = start;
                return cursor.expected("'load' or 'store'");
            }
            cursor.spaces();
        }
        if cursor.peek() != b'(' {
            let start = cursor.at;
            if cursor.eat_keyword("syncscope") {
                cursor.parenthesised(false)?;
                cursor.spaces();
            }
            cursor.eat_keyword("unordered");
            let orderings = ["monotonic", "acquire", "release", "acq_rel", "seq_cst"];
            while orderings.iter().any(|ordering| cursor.eat_keyword(ordering)) {
                access.flags |= MemoryFlags::ORDERED;
            }
            access.spelling.atomic = self.intern(cursor.since(start).trim_ascii_end());
        }
        Ok(())
    }

    fn size(&mut self, cursor: &mut Cursor<'a>, access: &mut MemoryAccess) -> Parsed {
        if cursor.peek().is_ascii_digit() {
            access.bytes = Some(cursor.unsigned()?);
        } else if let Some((spelling, bytes)) = COMMON_SIZES.iter().find(|it| cursor.sees(it.0)) {
            cursor.at += spelling.len();
            access.bytes = Some(*bytes);
        } else if !cursor.eat_keyword("unknown-size") {
            let (start, ty) = (cursor.at, cursor.parenthesised(false)?);
            let Some(bytes) = type_bytes(ty) else {
                return cursor.reject(start, "invalid memory type");
            };
            (access.bytes, access.spelling.ty) = (bytes, self.intern(ty));
        }
        cursor.spaces();
        Ok(())
    }

    fn memory_target(&mut self, cursor: &mut Cursor<'a>, access: &mut MemoryAccess) -> Parsed {
        let start = cursor.at;
        if cursor.eat("%ir.") || cursor.eat("@") {
            cursor.ir_name()?;
        } else if cursor.peek() == b'`' {
            cursor.quoted(b'`')?;
        } else if let Some(object) = self.frame_reference(cursor)? {
            access.target = MemoryTarget::Frame(object);
            return Ok(());
        } else if cursor.eat_keyword("call-entry") || cursor.eat_keyword("custom") {
            let _ = cursor.eat("@") || cursor.eat("&");
            cursor.ir_name()?;
            access.spelling.target = self.intern(cursor.since(start));
            return Ok(());
        } else {
            let target = meaning(MEMORY_TARGETS, cursor.name());
            access.target = target.map_or_else(|| cursor.reject(start, "unknown memory"), Ok)?;
            return Ok(());
        }
        access.target = MemoryTarget::Ir(self.intern(cursor.since(start)));
        Ok(())
    }
}
