//! A function's body: block headers, successors, live-ins and bundles.

use std::fmt::Write;

use super::cursor::Cursor;
use super::function::Reader;
use crate::ir::{Block, BlockAttributes, BlockId, Edge, InstFlags, LiveIn, Str};
use crate::mir::error::{Parsed, fail};
use crate::mir::successors::implied_successors;
use crate::mir::words::is_plain_name;
use crate::mir::write::quote_ir_name;
use crate::table::{Id, refill};

/// The words that can open a header's list of attributes.
const ATTRIBUTE_OPENINGS: [&str; 10] = [
    "%ir-block",
    "machine-block",
    "ir-block",
    "landing-pad",
    "inlineasm-br",
    "eh",
    "align ",
    "bbsections",
    "bb_id",
    "call-frame",
];

/// A body whose lines are shorter on average is mostly not instructions.
const LEAST_LINE_BYTES: usize = 32;
/// For each instruction, when those with equal operands share them.
const USUAL_OPERAND_ROWS: usize = 4;
/// How far back an instruction looks for operands to share. Rows from further back would miss the cache in every pass.
const MOST_RECENT_RUNS: usize = 1 << 13;

fn sees_header(cursor: &Cursor) -> bool {
    cursor.sees("bb.") && cursor.peek_ahead(3).is_ascii_digit()
}

impl<'a> Reader<'a, '_> {
    /// Finds each block's number, so that a reference can come before its block, and makes room for the instructions.
    pub fn survey(&mut self, mut body: Cursor<'a>) -> Parsed {
        let (blocks, bytes, mut lines) = (&mut self.scratch.blocks, body.rest().len(), 0);
        while !body.is_done() {
            lines += 1;
            body.next_line();
            body.blanks();
            if sees_header(&body) {
                let start = body.at;
                body.at += "bb.".len();
                if !blocks.insert(body.unsigned()?, blocks.count()) {
                    return body.reject(start, "a second block is named");
                }
            }
        }
        // Room that is never written costs nothing, and growing would copy. Passes add some instructions too.
        let insts = (lines + lines / 4).min(bytes / LEAST_LINE_BYTES);
        self.function.reserve(insts, USUAL_OPERAND_ROWS * insts);
        Ok(())
    }

    /// A `%bb.N`, which may go on with the block's name.
    #[inline]
    pub fn block_reference(&self, cursor: &mut Cursor<'a>) -> Parsed<Block> {
        let start = cursor.at;
        if !cursor.eat("%bb.") {
            return cursor.expected("a block, such as %bb.0");
        }
        let Some(row) = self.scratch.blocks.get(cursor.unsigned()?) else {
            return cursor.reject(start, "undefined block");
        };
        if cursor.peek() == b'.' {
            cursor.name();
        }
        Ok(Block(row))
    }

    pub fn body(&mut self, mut cursor: Cursor<'a>) -> Parsed {
        let cache_size = (cursor.rest().len() / 64).next_power_of_two().min(MOST_RECENT_RUNS);
        refill(&mut self.scratch.recent_operands, cache_size, Default::default());
        self.scratch.unstated.clear();
        self.scratch.edges.clear();
        self.scratch.live_ins.clear();
        // The place of the open bundle's brace.
        let mut bundle = None;
        let mut starts_line = false;
        while !cursor.is_done() {
            cursor.blanks();
            match cursor.peek() {
                b'\n' | b';' | b'#' => {
                    cursor.next_line();
                    self.line += 1;
                    starts_line = true;
                    continue;
                }
                b'b' if starts_line && bundle.is_none() && sees_header(&cursor) => {
                    self.end_block();
                    self.header(&mut cursor)?;
                }
                _ if self.function.block_count() == 0 => {
                    return cursor.expected("a block header, such as 'bb.0:'");
                }
                b's' if cursor.eat("successors:") => self.successors(&mut cursor)?,
                b'l' if cursor.eat("liveins:") => self.live_ins(&mut cursor)?,
                b'}' if bundle.take().is_some() => cursor.at += 1,
                b'b' if sees_header(&cursor) && bundle.is_some() => break,
                _ => {
                    self.instruction(&mut cursor, bundle.is_some())?;
                    if cursor.peek() == b'{' {
                        if bundle.replace(cursor.at).is_some() {
                            return fail(cursor.at, "bundles cannot nest");
                        }
                        cursor.at += 1;
                        starts_line = false;
                        continue;
                    }
                }
            }
            starts_line = false;
            cursor.spaces();
            if cursor.eat("\n") {
                self.line += 1;
                starts_line = true;
            } else if !matches!(cursor.peek(), b'\n' | b';' | b'#' | b'}') {
                return cursor.expected("',' or the end of the line");
            }
        }
        if let Some(brace) = bundle {
            return fail(brace, "the bundle is never closed");
        }
        self.end_block();
        self.infer_successors();
        Ok(())
    }

    /// Joins the last instruction to the one that is about to follow it.
    pub fn extend_bundle(&mut self) {
        let function = &mut *self.function;
        let last = function.all_insts().next_back().expect("a bundle opens after an instruction");
        let flags = function.flags(last) | InstFlags::BUNDLED_WITH_NEXT;
        function.set_row(last, function.row(last).with_flags(flags));
    }

    fn end_block(&mut self) {
        let Some(block) = self.function.blocks().next_back() else { return };
        normalise(&mut self.scratch.edges);
        self.function.set_successors(block, &self.scratch.edges);
        self.function.set_block_live_ins(block, &self.scratch.live_ins);
        self.scratch.edges.clear();
        self.scratch.live_ins.clear();
    }

    fn header(&mut self, cursor: &mut Cursor<'a>) -> Parsed {
        cursor.at += "bb.".len();
        let mut block = BlockAttributes { number: Some(cursor.unsigned()?), ..Default::default() };
        if cursor.eat(".") {
            let name = block_name(cursor);
            block.name =
                if is_plain_name(name) { self.intern(name) } else { self.quoted_name(name) };
        }
        cursor.spaces();
        if cursor.peek() == b'(' {
            self.scratch.text.clear();
            let mut machine_address_taken = false;
            cursor.list(|cursor| self.attribute(cursor, &mut block, &mut machine_address_taken))?;
            if machine_address_taken && block.is_address_taken {
                self.scratch.text.push_str(", machine-block-address-taken");
            }
            block.is_address_taken |= machine_address_taken;
            block.opaque = self.function.strings.intern(self.scratch.text.trim_start_matches(", "));
        }
        self.scratch.unstated.push(self.function.push_block(block, self.line));
        cursor.expect(":")
    }

    fn quoted_name(&mut self, name: &str) -> Str {
        self.scratch.text.clear();
        quote_ir_name(name, &mut self.scratch.text);
        self.function.strings.intern(&self.scratch.text)
    }

    fn attribute(
        &mut self,
        cursor: &mut Cursor<'a>,
        block: &mut BlockAttributes,
        machine_address_taken: &mut bool,
    ) -> Parsed {
        if cursor.eat("%ir-block.") {
            block.name = self.intern(cursor.ir_name()?);
            return Ok(());
        }
        let (start, keyword) = (cursor.at, cursor.name());
        cursor.spaces();
        match keyword {
            "align" => block.log_alignment = cursor.log_alignment()?,
            "landing-pad" => block.is_landing_pad = true,
            "inlineasm-br-indirect-target" => block.is_inline_asm_target = true,
            "machine-block-address-taken" => *machine_address_taken = true,
            "ir-block-address-taken" => {
                cursor.expect("%ir-block.")?;
                block.is_address_taken = true;
                block.address_name = self.intern(cursor.ir_name()?);
            }
            "bb_id" => {
                let base = cursor.unsigned()?;
                cursor.spaces();
                let clone = if cursor.peek().is_ascii_digit() { cursor.unsigned()? } else { 0 };
                block.id = Some(BlockId { base, clone });
            }
            "ehfunclet-entry" | "ehscope-entry" | "bbsections" | "call-frame-size" => {
                cursor.word();
                let _ = write!(self.scratch.text, ", {}", cursor.since(start).trim_end());
            }
            _ => return cursor.reject(start, "unknown block attribute"),
        }
        Ok(())
    }

    fn successors(&mut self, cursor: &mut Cursor<'a>) -> Parsed {
        let current = Block::new(self.function.block_count() - 1);
        self.scratch.unstated.pop_if(|block| *block == current);
        line_list(cursor, |cursor| {
            let mut edge = Edge::to(self.block_reference(cursor)?);
            if cursor.eat_mark("(") {
                edge.probability = cursor.any_base()?;
                cursor.expect(")")?;
            }
            self.scratch.edges.push(edge);
            Ok(())
        })
    }

    fn live_ins(&mut self, cursor: &mut Cursor<'a>) -> Parsed {
        line_list(cursor, |cursor| {
            let mut live_in = LiveIn::from(self.physical_register(cursor)?);
            if cursor.eat(":") {
                cursor.spaces();
                live_in.lanes = cursor.any_base()?;
            }
            self.scratch.live_ins.push(live_in);
            Ok(())
        })
    }

    fn infer_successors(&mut self) {
        let scratch = &mut *self.scratch;
        refill(&mut scratch.marks, self.function.block_count(), u32::MAX);
        for &block in &scratch.unstated {
            let is_new =
                |to: &Block| std::mem::replace(&mut scratch.marks[to.index()], block.0) != block.0;
            scratch.edges.clear();
            scratch
                .edges
                .extend(implied_successors(self.function, block).filter(is_new).map(Edge::to));
            self.function.set_successors(block, &scratch.edges);
        }
    }
}

/// Calls `item` for each member of a list that fills the rest of the line.
fn line_list<'a>(
    cursor: &mut Cursor<'a>,
    mut item: impl FnMut(&mut Cursor<'a>) -> Parsed,
) -> Parsed {
    cursor.spaces();
    let mut has_more = !matches!(cursor.peek(), b'\n' | b';');
    while has_more {
        item(cursor)?;
        has_more = cursor.eat_mark(",");
    }
    Ok(())
}

/// The IR name in a header. llc prints it without quotes, whatever it holds.
fn block_name<'a>(cursor: &mut Cursor<'a>) -> &'a str {
    let (start, line) = (cursor.at, cursor.text[cursor.at..cursor.line_end()].trim_ascii_end());
    let opens_attributes = |text: &str| {
        let inside = text.trim_ascii_start().strip_prefix('(').map(str::trim_ascii_start);
        inside.is_some_and(|text| ATTRIBUTE_OPENINGS.iter().any(|word| text.starts_with(word)))
    };
    let plain = cursor.name();
    let rest = &line[plain.len()..];
    let after_colon = rest.trim_ascii_start().strip_prefix(':').map(str::trim_ascii_start);
    if after_colon.is_some_and(|text| text.is_empty() || text.starts_with([';', '#']))
        || opens_attributes(rest)
    {
        return plain;
    }
    let attributes = line.rfind(" (").filter(|&at| opens_attributes(&line[at..]));
    cursor.at = start + attributes.or_else(|| line.rfind(':')).unwrap_or(plain.len());
    cursor.since(start)
}

/// Makes stated probabilities add up to 2^31, as hand-written weights need not.
fn normalise(edges: &mut [Edge]) {
    let stated = |edge: &Edge| Some(edge.probability).filter(|&p| p != Edge::UNKNOWN_PROBABILITY);
    let total: u64 = edges.iter().filter_map(stated).map(u64::from).sum();
    let is_normal = total.abs_diff(1 << 31) <= edges.len() as u64;
    for edge in edges {
        let weight = u64::from(stated(edge).unwrap_or(0));
        edge.probability = match total {
            0 => Edge::UNKNOWN_PROBABILITY,
            _ if is_normal => weight as u32,
            _ => (((weight << 31) + total / 2) / total) as u32,
        };
    }
}
