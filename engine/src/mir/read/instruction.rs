//! One instruction: its definitions, flags, opcode, operands and attachments.

use super::cursor::Cursor;
use super::function::{Parser, Reader};
use super::metadata::{next_field, numbered_node};
use crate::debug::{DebugLoc, InstNumber, Location, Node, NodeData};
use crate::ir::{Function, InstFlags, InstRow, RegFlags};
use crate::mir::error::{Parsed, fail};
use crate::mir::words::{INST_FLAGS, meaning};
use crate::target::{Opcode, OpcodeFlags};

/// The attachments that no pass reads.
const OPAQUE_ATTACHMENTS: [&str; 5] =
    ["heap-alloc-marker", "pcsections", "mmra", "cfi-type", "deactivation-symbol"];

/// Those, two labels, a number and a location.
const MAX_ATTACHMENTS: usize = OPAQUE_ATTACHMENTS.len() + 4;

/// Whether the cursor is past the operands and attachments.
#[inline(always)]
fn sees_end(cursor: &Cursor) -> bool {
    matches!(cursor.peek(), b'\n' | b';' | b':' | b'{' | b'}' | b'#')
}

impl<'a> Reader<'a, '_> {
    /// Reads an instruction and adds it to the last block.
    pub fn instruction(&mut self, cursor: &mut Cursor<'a>, in_bundle: bool) -> Parsed {
        let start = cursor.at;
        self.scratch.operands.clear();
        self.definitions(cursor)?;
        let (mut flags, opcode) = self.opcode(cursor)?;
        let mut has_more = !sees_end(cursor);
        while has_more && let Some(operand) = self.operand(cursor, opcode)? {
            self.scratch.operands.push(operand);
            has_more = cursor.eat_mark(",");
        }
        self.check_implicit_operands(opcode, cursor.at)?;
        if self.scratch.operands.len() > Function::MAX_OPERANDS {
            return fail(start, format_args!("more than {} operands", Function::MAX_OPERANDS));
        }
        let Parser { operands, recent_operands, .. } = self.scratch;
        let mut row = self.function.new_sharing_row(opcode, operands, recent_operands);
        let mut attachment_count = 0;
        while has_more {
            if attachment_count == MAX_ATTACHMENTS {
                return fail(cursor.at, "the instruction repeats an attachment");
            }
            self.attachment(cursor, &mut row)?;
            attachment_count += 1;
            has_more = cursor.eat_mark(",");
        }
        if cursor.eat("::") {
            let memory = self.memory_operands(cursor)?;
            self.function.set_memory(&mut row, memory);
        }
        if in_bundle {
            flags |= InstFlags::BUNDLED_WITH_PREVIOUS;
            self.extend_bundle();
        }
        self.function.push(row.with_flags(flags).with_source_line(self.line));
        Ok(())
    }

    /// The registers before the `=`, if there is one.
    #[inline(always)]
    fn definitions(&mut self, cursor: &mut Cursor<'a>) -> Parsed {
        if cursor.peek().is_ascii_uppercase() {
            return Ok(());
        }
        while let Some(def) = self.register_operand(cursor, RegFlags::DEF)? {
            self.scratch.operands.push(def);
            if !cursor.eat_mark(",") {
                break;
            }
        }
        if self.scratch.operands.is_empty() { Ok(()) } else { cursor.expect("=") }
    }

    #[inline(always)]
    fn opcode(&self, cursor: &mut Cursor<'a>) -> Parsed<(InstFlags, Opcode)> {
        let mut flags = InstFlags::empty();
        loop {
            let (start, name) = (cursor.at, cursor.name());
            cursor.spaces();
            if let Some(opcode) = self.target.opcode_by_name(name) {
                return Ok((flags, opcode));
            }
            match meaning(INST_FLAGS, name) {
                Some(flag) => flags |= flag,
                None if name.is_empty() => return fail(start, "expected an instruction"),
                None => return cursor.reject(start, &format!("unknown {:?} opcode", self.target)),
            }
        }
    }

    /// Like llc, insists on the implicit operands that the opcode always has: passes trust the operands.
    #[inline(always)]
    fn check_implicit_operands(&self, opcode: Opcode, at: usize) -> Parsed {
        let descriptor = self.target.descriptor(opcode);
        if descriptor.flags().intersects(OpcodeFlags::CALL | OpcodeFlags::VARIADIC) {
            return Ok(());
        }
        for (regs, is_def) in
            [(descriptor.implicit_defs(), true), (descriptor.implicit_uses(), false)]
        {
            for &reg in regs {
                let mut stated = self.scratch.operands.iter().rev().filter_map(|it| it.as_reg());
                if !stated.any(|it| it.reg == reg.into() && it.is_def() == is_def)
                    && !self.target.may_be_left_implicit(reg)
                {
                    let (role, name) =
                        (if is_def { "-def" } else { "" }, self.target.reg_name(reg));
                    return fail(
                        at,
                        format_args!("missing operand 'implicit{role} ${name}' [implicit-operand]"),
                    );
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn attachment(&mut self, cursor: &mut Cursor<'a>, row: &mut InstRow) -> Parsed {
        if cursor.eat_keyword("debug-location") {
            // Fields may wrap in the IR, but not in a body.
            let is_inline = cursor.peek_ahead(1) == b'D';
            let mut line =
                if is_inline { cursor.within(cursor.at, cursor.line_end()) } else { *cursor };
            *row = row.with_location(self.debug_location(&mut line)?);
            cursor.at = line.at;
        } else if cursor.eat_keyword("debug-instr-number") {
            self.function.set_number(row, InstNumber(cursor.unsigned()?));
        } else {
            self.rare_attachment(cursor, row)?;
        }
        Ok(())
    }

    fn rare_attachment(&mut self, cursor: &mut Cursor<'a>, row: &mut InstRow) -> Parsed {
        let (start, keyword) = (cursor.at, cursor.name());
        let opaque = self.function.annotate(row).opaque;
        if keyword == "pre-instr-symbol" || keyword == "post-instr-symbol" {
            cursor.spaces();
            let label = self.label(cursor)?;
            // A label with no name is kept as text, and then so is what follows it, to keep the order.
            if label != Default::default() && opaque == Default::default() {
                let annotations = self.function.annotate(row);
                match keyword {
                    "pre-instr-symbol" => annotations.pre_symbol = label,
                    _ => annotations.post_symbol = label,
                }
                return Ok(());
            }
        } else if OPAQUE_ATTACHMENTS.contains(&keyword) {
            cursor.spaces();
            skip_opaque_value(cursor)?;
        } else if keyword.is_empty() {
            return cursor.expected("an operand");
        } else {
            return cursor.reject(start, "unknown or misplaced operand");
        }
        let (text, earlier) = (&mut self.scratch.text, &self.function.strings[opaque]);
        text.clear();
        text.extend([earlier, if earlier.is_empty() { "" } else { ", " }, cursor.since(start)]);
        self.function.annotate(row).opaque = self.function.strings.intern(text);
        Ok(())
    }

    /// A `!N` or a `!DILocation(...)`.
    #[inline(always)]
    pub fn debug_location(&mut self, cursor: &mut Cursor<'a>) -> Parsed<DebugLoc> {
        if cursor.peek_ahead(1) == b'D' && cursor.eat("!DILocation") {
            return self.inline_location(cursor);
        }
        let start = cursor.at;
        let node = numbered_node(&self.module.node_numbers, cursor)?;
        match self.function.metadata[node] {
            NodeData::Location(_) => Ok(node.into()),
            _ => cursor.reject(start, "expected a DILocation, not"),
        }
    }

    fn inline_location(&mut self, cursor: &mut Cursor<'a>) -> Parsed<DebugLoc> {
        let (mut location, mut scope) = (Location::default(), None);
        let mut is_lost = false;
        self.scratch.open_locations.clear();
        loop {
            let Some(key) = next_field(cursor)? else {
                let Some(own_scope) = scope else {
                    return fail(cursor.at - 1, "the DILocation has no scope");
                };
                let whole = Location { scope: own_scope, ..location };
                let id = match is_lost {
                    true => DebugLoc::NONE,
                    false => self.function.inline_locations.intern(whole).into(),
                };
                let Some(inlined) = self.scratch.open_locations.pop() else { return Ok(id) };
                (location, scope) = (Location { inlined_at: id, ..inlined.0 }, inlined.1);
                continue;
            };
            let start = cursor.at;
            match key {
                "line" => location.line = cursor.unsigned()?,
                "column" => location.column = cursor.unsigned()?,
                // llc prints a scope that the IR does not have as its address, which says nothing.
                "scope" if cursor.peek() == b'<' => {
                    skip_opaque_value(cursor)?;
                    (is_lost, scope) = (true, Some(Node::default()));
                }
                "scope" => {
                    let node = numbered_node(&self.module.node_numbers, cursor)?;
                    if self.function.metadata.scope(*scope.insert(node)).is_none() {
                        return cursor.reject(start, "expected a subprogram or lexical block, not");
                    }
                }
                "inlinedAt" if cursor.eat("!DILocation") => {
                    self.scratch.open_locations.push((location, scope));
                    (location, scope) = Default::default();
                }
                "inlinedAt" => location.inlined_at = self.debug_location(cursor)?,
                "isImplicitCode" | "atomGroup" | "atomRank" => {
                    let (text, strings) = (&mut self.scratch.text, &mut self.function.strings);
                    if strings[location.opaque].contains(key) {
                        return fail(start, format_args!("the field '{key}' is given twice"));
                    }
                    text.clear();
                    text.extend([&strings[location.opaque], ", ", key, ": ", cursor.word()]);
                    location.opaque = strings.intern(text);
                }
                _ => return fail(start, format_args!("unknown DILocation field '{key:.80}'")),
            }
        }
    }
}

/// Moves past a number, a global, or metadata in any form that llc prints.
pub(super) fn skip_opaque_value(cursor: &mut Cursor) -> Parsed {
    if cursor.eat("<") {
        cursor.word();
        return cursor.expect(">");
    }
    let _ = cursor.eat("!") || cursor.eat("@");
    cursor.ir_name()?;
    if cursor.peek() == b'(' {
        cursor.parenthesised(false)?;
    }
    Ok(())
}
