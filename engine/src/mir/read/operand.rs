//! Operands other than registers.

use super::cursor::Cursor;
use super::expression::operations;
use super::function::Reader;
use super::instruction::skip_opaque_value;
use super::metadata::numbered_node;
use crate::debug::{Expression, Node, ValueRef};
use crate::ir::{Cfi, CfiKind, CustomMaskId, Literal, Operand, Referent, RegFlags, Str, Symbol};
use crate::mir::error::{Parsed, fail};
use crate::mir::words::{CFI_KINDS, cfi_arguments, meaning};
use crate::table::refill;
use crate::target::{Opcode, PhysReg};

impl<'a> Reader<'a, '_> {
    /// An operand, or `None` if what is next is no operand.
    #[inline(always)]
    pub fn operand(&mut self, cursor: &mut Cursor<'a>, opcode: Opcode) -> Parsed<Option<Operand>> {
        match cursor.peek() {
            b'0'..=b'9' | b'-' => Ok(Some(Operand::Imm(cursor.signed()?))),
            b'!' => self.metadata_operand(cursor).map(Some),
            b'd' if cursor.sees("debug-l") || cursor.sees("debug-i") => Ok(None),
            b'%' if !cursor.peek_ahead(1).is_ascii_digit() => self.other_operand(cursor, opcode),
            _ => match self.register_operand(cursor, RegFlags::empty())? {
                None => self.other_operand(cursor, opcode),
                register => Ok(register),
            },
        }
    }

    fn other_operand(
        &mut self,
        cursor: &mut Cursor<'a>,
        opcode: Opcode,
    ) -> Parsed<Option<Operand>> {
        let start = cursor.at;
        let operand = if cursor.sees("%bb.") {
            Operand::Block(self.block_reference(cursor)?)
        } else if cursor.eat("dbg-instr-ref") {
            cursor.expect("(")?;
            let number = cursor.unsigned()?;
            cursor.expect(",")?;
            let operand = cursor.unsigned()?;
            cursor.expect(")")?;
            Operand::ValueRef(ValueRef::new(number, operand))
        } else if let Some(object) = self.frame_reference(cursor)? {
            Operand::Frame(object)
        } else if cursor.eat("%subreg.") {
            Operand::SubRegIndex(self.sub_reg_index(cursor)?)
        } else if let Some(symbol) = self.symbol(cursor)? {
            symbol
        } else if cursor.peek() == b'%' {
            return self.register_operand(cursor, RegFlags::empty());
        } else if cursor.eat("<") {
            // What llc prints for something that has no spelling.
            cursor.skip_while(|byte| byte != b'>' && byte != b'\n');
            cursor.expect(">")?;
            self.opaque(cursor, start)
        } else {
            let operand = self.keyword_operand(cursor, opcode)?;
            if operand.is_none() {
                cursor.at = start;
            }
            return Ok(operand);
        };
        Ok(Some(operand))
    }

    fn opaque(&mut self, cursor: &Cursor<'a>, start: usize) -> Operand {
        Operand::Opaque(self.intern(cursor.since(start).trim_ascii_end()))
    }

    fn keyword_operand(
        &mut self,
        cursor: &mut Cursor<'a>,
        opcode: Opcode,
    ) -> Parsed<Option<Operand>> {
        let (start, keyword) = (cursor.at, cursor.name());
        if let Some(mask) = self.target.mask_by_name(keyword) {
            return Ok(Some(Operand::Mask(mask)));
        } else if opcode == Opcode::CFI_INSTRUCTION
            && let Some(kind) = meaning(CFI_KINDS, keyword)
        {
            return self.cfi(cursor, kind).map(Some);
        }
        Ok(Some(match keyword {
            "CustomRegMask" => Operand::CustomMask(self.register_set(cursor)?),
            "liveout" => Operand::LiveOut(self.register_set(cursor)?),
            "intrinsic" | "intpred" | "floatpred" | "shufflemask" | "lanemask" => {
                cursor.parenthesised(false)?;
                self.opaque(cursor, start)
            }
            "llvm_def_aspace_cfa" => {
                cursor.skip_while(|byte| byte != b'\n' && byte != b';');
                self.opaque(cursor, start)
            }
            _ => {
                let Some(width) = type_width(keyword) else { return Ok(None) };
                cursor.spaces();
                let value = cursor.take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b));
                let Some(bits) = literal_bits(keyword, value) else {
                    return cursor.reject(start, "invalid constant");
                };
                let bits = bits & u128::MAX >> 128u32.saturating_sub(width);
                let literal = Literal { spelling: self.intern(cursor.since(start)), bits, width };
                Operand::Literal(self.function.literals.intern(literal))
            }
        }))
    }

    #[inline(always)]
    fn metadata_operand(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Operand> {
        if cursor.eat("!DIExpression") {
            return self.inline_expression(cursor).map(Operand::Expression);
        }
        let start = cursor.at;
        match numbered_node(&self.module.node_numbers, cursor) {
            Ok(node) => {
                Ok(self.node_expression(node).map_or(Operand::Metadata(node), Operand::Expression))
            }
            Err(_) if self.has_own_metadata || cursor.sees("DI") => {
                cursor.at = start;
                skip_opaque_value(cursor)?;
                Ok(self.opaque(cursor, start))
            }
            Err(fault) => Err(fault),
        }
    }

    /// A `!DIExpression(...)`, or the number of one.
    pub fn expression(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Expression> {
        let start = cursor.at;
        match self.metadata_operand(cursor)? {
            Operand::Expression(expression) => Ok(expression),
            _ => cursor.reject(start, "expected a DIExpression, not"),
        }
    }

    #[inline]
    fn node_expression(&mut self, node: Node) -> Option<Expression> {
        Some(self.function.expressions.intern(self.module.metadata().expression(node)?))
    }

    #[inline]
    fn inline_expression(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Expression> {
        if cursor.eat("()") {
            return Ok(Expression::default());
        }
        self.scratch.ops.clear();
        operations(cursor, &mut self.scratch.ops, false)?;
        Ok(self.function.expressions.intern(&self.scratch.ops))
    }

    /// A symbolic address, with its target flags and offset.
    fn symbol(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Option<Operand>> {
        let (start, mut target_flags) = (cursor.at, 0);
        if cursor.eat("target-flags") {
            cursor.list(|cursor| {
                let start = cursor.at;
                match self.target.operand_flag_by_name(cursor.name()) {
                    Some(flag) => target_flags |= u32::from(flag),
                    None => return cursor.reject(start, "unknown target flag"),
                }
                Ok(())
            })?;
            cursor.spaces();
        }
        let name_start = cursor.at;
        let referent = if cursor.eat("@") {
            Referent::Global(self.intern(cursor.ir_name()?))
        } else if cursor.eat("&") {
            Referent::External(self.intern(cursor.ir_name()?))
        } else if cursor.sees("<mcsymbol") {
            Referent::Label(self.label(cursor)?)
        } else if cursor.eat("%const.") {
            match self.scratch.constants.get(cursor.unsigned()?) {
                Some(constant) => Referent::ConstantPool(constant),
                None => return cursor.reject(name_start, "undefined constant"),
            }
        } else if cursor.eat("%jump-table.") {
            match self.scratch.jump_tables.get(cursor.unsigned()?) {
                Some(table) => Referent::JumpTable(table),
                None => return cursor.reject(name_start, "undefined jump table"),
            }
        } else if cursor.eat_keyword("blockaddress") {
            Referent::BlockAddress(self.intern(cursor.parenthesised(false)?))
        } else if cursor.eat_keyword("target-index") {
            Referent::TargetIndex(self.intern(cursor.parenthesised(false)?))
        } else if name_start == start {
            return Ok(None);
        } else if cursor.sees("%bb.") {
            Referent::Block(self.block_reference(cursor)?)
        } else if matches!(cursor.peek(), b'0'..=b'9' | b'-') {
            cursor.signed()?;
            return Ok(Some(self.opaque(cursor, start)));
        } else {
            return cursor.expected("a symbol after the target flags");
        };
        let symbol = Symbol { referent, offset: cursor.offset()?, target_flags };
        Ok(Some(Operand::Symbol(self.function.symbols.intern(symbol))))
    }

    /// The name in a `<mcsymbol name>`, which may be empty.
    pub fn label(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Str> {
        cursor.expect("<mcsymbol")?;
        let name = match cursor.peek() {
            b'"' => cursor.quoted(b'"')?,
            _ => cursor.take_while(|byte| byte != b'>' && byte != b'\n'),
        };
        if cursor.eat(">") { Ok(self.intern(name)) } else { cursor.expected("'>'") }
    }

    fn register_set(&mut self, cursor: &mut Cursor<'a>) -> Parsed<CustomMaskId> {
        refill(&mut self.scratch.mask, self.target.mask_words(), 0);
        cursor.list(|cursor| {
            let reg = self.physical_register(cursor)?.index();
            self.scratch.mask[reg / 32] |= 1 << (reg % 32);
            Ok(())
        })?;
        Ok(self.function.custom_masks.intern(&self.scratch.mask))
    }

    fn cfi(&mut self, cursor: &mut Cursor<'a>, kind: CfiKind) -> Parsed<Operand> {
        let mut cfi = Cfi { kind, registers: [PhysReg::NONE; 2], offset: 0, escape: Str::EMPTY };
        let (register_count, has_offset) = cfi_arguments(kind);
        cursor.spaces();
        if cursor.sees("<mcsymbol") {
            // The outliner gives directives a label, which llc never emits and cannot read back.
            self.label(cursor)?;
        }
        for index in 0..register_count + usize::from(has_offset) {
            if index > 0 {
                cursor.expect(",")?;
            }
            if index < register_count {
                cfi.registers[index] = self.physical_register(cursor)?;
            } else {
                cfi.offset = cursor.signed()?;
            }
        }
        if kind == CfiKind::Escape {
            let (start, mut ahead) = (cursor.at, *cursor);
            while ahead.sees("0x") {
                ahead.any_base::<u8>()?;
                cursor.at = ahead.at;
                if !ahead.eat_mark(",") {
                    break;
                }
            }
            if cursor.at == start {
                return fail(start, "expected the bytes of the escape");
            }
            cfi.escape = self.intern(cursor.since(start));
        }
        Ok(Operand::Cfi(self.function.cfi.intern(cfi)))
    }
}

/// The width of an IR type that a constant operand can have.
pub(super) fn type_width(name: &str) -> Option<u32> {
    match name {
        "half" | "bfloat" => Some(16),
        "float" => Some(32),
        "double" => Some(64),
        "x86_fp80" => Some(80),
        "fp128" | "ppc_fp128" => Some(128),
        _ => name.strip_prefix('i')?.parse().ok().filter(|&width| width > 0),
    }
}

/// The low 128 bits of a constant's representation.
pub(super) fn literal_bits(ty: &str, value: &str) -> Option<u128> {
    if ty.starts_with('i') {
        let digits = match value {
            "true" => "1",
            "false" => "0",
            _ => value.strip_prefix('-').unwrap_or(value),
        };
        let magnitude = digits.chars().try_fold(0u128, |sum, digit| {
            Some(sum.wrapping_mul(10).wrapping_add(digit.to_digit(10)?.into()))
        });
        let magnitude = magnitude.filter(|_| !digits.is_empty())?;
        return Some(if value.starts_with('-') { magnitude.wrapping_neg() } else { magnitude });
    }
    let hex = |digits| u128::from_str_radix(digits, 16).ok();
    let double = match value.strip_prefix("0x") {
        Some(digits) if digits.starts_with(['H', 'R', 'K']) => return hex(&digits[1..]),
        // These two are spelt with their low half first.
        Some(digits) if digits.starts_with(['L', 'M']) => {
            return Some(hex(&digits[1..])?.rotate_left(64));
        }
        Some(digits) => f64::from_bits(hex(digits)?.try_into().ok()?),
        None => value.parse().ok()?,
    };
    match ty {
        "double" => Some(double.to_bits().into()),
        "float" => Some(narrow(double, 8, 23)),
        "bfloat" => Some(narrow(double, 8, 7)),
        "half" => Some(narrow(double, 5, 10)),
        _ => None,
    }
}

/// The bits of `value` in a narrower format. LLVM admits only values that fit exactly, and a cast
/// would change a NaN's payload.
fn narrow(value: f64, exponent_bits: u32, fraction_bits: u32) -> u128 {
    let bits = value.to_bits();
    let (exponent, fraction) = ((bits >> 52 & 0x7ff) as i64, bits & ((1 << 52) - 1));
    let highest = (1i64 << exponent_bits) - 1;
    let (exponent, fraction) = match exponent - 1023 + highest / 2 {
        narrowed @ 1.. => (narrowed.min(highest) as u64, fraction),
        below => (0, (fraction | 1 << 52).unbounded_shr((1 - below) as u32)),
    };
    let magnitude = exponent << fraction_bits | fraction >> (52 - fraction_bits);
    (bits >> 63 << (exponent_bits + fraction_bits) | magnitude).into()
}
