//! Locations as DWARF expressions. Whatever DWARF cannot say exactly gets no expression.

use gimli::DwOp;
use mirecs_engine::debug::{Op, dw};
use mirecs_engine::ir::Function;
use mirecs_engine::target::{PhysReg, RegPart};

use crate::live_debug_values::{Anchor, Form, FrameAddress, FrameBase, Location, Place};
use crate::object::entries::Numbers;

/// The width of the values on DWARF's stack.
const STACK_BITS: u64 = 64;
/// The widest variable that a constant is spelt out for.
const MOST_CONSTANT_BITS: u64 = 512;

/// Appends operations to an expression.
pub(super) struct Speller<'a> {
    pub function: &'a Function,
    pub out: &'a mut Vec<u8>,
    /// How to reach [`FrameBase::Realigned`]. The other base is the function's `DW_AT_frame_base`.
    pub realigned: Option<Anchor>,
}

impl Speller<'_> {
    /// Says where `bits` of a variable are; 0 is an unknown size. After `None`, the output is only fit to be cut off.
    #[inline]
    pub fn location(&mut self, location: Location, bits: u64) -> Option<()> {
        match (location.form, location.places) {
            (Form::Plain, &[place]) => self.plain(place, bits),
            (Form::Plain, _) => None,
            (Form::Memory, _) => self.operations(location),
            (Form::Computed, _) => self.operations(location).and_then(|()| self.end_value(bits)),
        }
    }

    #[inline]
    fn plain(&mut self, place: Place, bits: u64) -> Option<()> {
        let holds = |bytes: u8| bits <= 8 * u64::from(bytes);
        let is_wide = bits > STACK_BITS;
        match place {
            Place::Register(reg) => {
                let (number, part) = self.part(reg)?;
                if part.offset == 0 && holds(part.bytes) {
                    self.register(number);
                    return Some(());
                }
            }
            Place::Slot { address, bytes } if holds(bytes) => return self.address(address, 0),
            Place::Constant(value) if is_wide => {
                return self.wide_constant(i128::from(value).to_le_bytes(), value < 0, bits);
            }
            Place::Literal(id) if is_wide => {
                let literal = self.function.literals[id];
                (literal.width <= u128::BITS).then_some(())?;
                return self.wide_constant(literal.bits.to_le_bytes(), false, bits);
            }
            _ => {}
        }
        self.value(place, 0)?;
        self.end_value(bits)
    }

    fn end_value(&mut self, bits: u64) -> Option<()> {
        (bits <= STACK_BITS).then(|| self.op(gimli::DW_OP_stack_value))
    }

    fn wide_constant(&mut self, low: [u8; 16], is_negative: bool, bits: u64) -> Option<()> {
        let bytes = (bits <= MOST_CONSTANT_BITS).then_some(bits.div_ceil(8))?;
        self.op(gimli::DW_OP_implicit_value);
        self.out.unsigned(bytes);
        let high = std::iter::repeat(if is_negative { 0xff } else { 0 });
        self.out.extend(low.into_iter().chain(high).take(bytes as usize));
        Some(())
    }

    fn operations(&mut self, Location { mut expression, places, .. }: Location) -> Option<()> {
        while let [Op { code, args: [first, second] }, ref rest @ ..] = *expression {
            expression = rest;
            match code {
                dw::LLVM_ARG => {
                    let (addend, rest) = Op::split_offset(expression);
                    expression = rest;
                    self.value(*places.get(first as usize)?, addend)?;
                }
                dw::CONSTU | dw::CONSTS => self.constant(first),
                dw::PLUS_UCONST => self.add(first as i64),
                dw::DEREF_SIZE => self.load(first.try_into().ok()?)?,
                dw::LLVM_CONVERT => self.extract(0, first, is_signed(second)?)?,
                dw::LLVM_EXTRACT_BITS_SEXT => self.extract(first, second, true)?,
                dw::LLVM_EXTRACT_BITS_ZEXT => self.extract(first, second, false)?,
                _ => self.op(u8::try_from(code).ok().map(DwOp).filter(|&op| is_plain(op))?),
            }
        }
        Some(())
    }

    /// Pushes what a place holds, zero-extended, plus `addend`.
    pub fn value(&mut self, place: Place, addend: i64) -> Option<()> {
        match place {
            Place::Register(reg) => {
                let (number, part) = self.part(reg)?;
                if part.bytes >= 8 && part.offset == 0 {
                    self.based_on(number, addend);
                    return Some(());
                }
                self.based_on(number, 0);
                self.narrow(part)?;
            }
            Place::EntryValue(reg) => {
                let (number, part) = self.part(reg)?;
                self.op(gimli::DW_OP_entry_value);
                let length = self.out.len();
                self.out.push(0);
                self.register(number);
                self.out[length] = (self.out.len() - length - 1) as u8;
                self.narrow(part)?;
            }
            Place::Slot { address, bytes } => {
                self.address(address, 0)?;
                self.load(bytes)?;
            }
            Place::Address(address) => return self.address(address, addend),
            Place::Constant(value) => self.constant(value as u64),
            Place::Literal(id) => {
                let literal = self.function.literals[id];
                (u64::from(literal.width) <= STACK_BITS).then_some(())?;
                self.constant(literal.bits as u64);
            }
        }
        self.add(addend);
        Some(())
    }

    fn address(&mut self, FrameAddress { base, offset }: FrameAddress, addend: i64) -> Option<()> {
        let offset = addend.wrapping_add(offset.into());
        if base == FrameBase::Realigned {
            return self.anchored(self.realigned?, offset);
        }
        self.op(gimli::DW_OP_fbreg);
        self.out.signed(offset);
        Some(())
    }

    /// Pushes the address that is `offset` from an anchor's base.
    pub fn anchored(&mut self, anchor: Anchor, offset: i64) -> Option<()> {
        self.value(Place::Register(anchor.reg), offset.wrapping_sub(anchor.offset.into()))
    }

    /// The DWARF number of the register that holds `reg`, and where in that it is.
    #[inline]
    pub fn part(&self, reg: PhysReg) -> Option<(u16, RegPart)> {
        let target = self.function.target();
        let part = target.reg_part(reg)?;
        Some((target.dwarf_number(target.root_reg(part.root))?, part))
    }

    #[inline]
    fn op(&mut self, op: DwOp) {
        self.out.push(op.0);
    }

    /// Writes the short form of an operation for the first 32 numbers, and the long one for the rest.
    #[inline]
    fn numbered(&mut self, first: DwOp, long: DwOp, number: u64) {
        if number < 32 {
            self.out.push(first.0 + number as u8);
        } else {
            self.op(long);
            self.out.unsigned(number);
        }
    }

    /// Names a register as a location.
    #[inline]
    pub fn register(&mut self, number: u16) {
        self.numbered(gimli::DW_OP_reg0, gimli::DW_OP_regx, number.into());
    }

    fn based_on(&mut self, number: u16, offset: i64) {
        self.numbered(gimli::DW_OP_breg0, gimli::DW_OP_bregx, number.into());
        self.out.signed(offset);
    }

    fn constant(&mut self, value: u64) {
        if (value as i64) < 0 {
            self.op(gimli::DW_OP_consts);
            self.out.signed(value as i64);
        } else {
            self.numbered(gimli::DW_OP_lit0, gimli::DW_OP_constu, value);
        }
    }

    fn with_constant(&mut self, value: u64, op: DwOp) {
        self.constant(value);
        self.op(op);
    }

    pub fn add(&mut self, addend: i64) {
        if addend > 0 {
            self.op(gimli::DW_OP_plus_uconst);
            self.out.unsigned(addend as u64);
        } else if addend < 0 {
            self.with_constant(addend.unsigned_abs(), gimli::DW_OP_minus);
        }
    }

    /// Replaces an address with the bytes that are there.
    pub fn load(&mut self, bytes: u8) -> Option<()> {
        match bytes {
            1..8 => self.out.extend([gimli::DW_OP_deref_size.0, bytes]),
            8 => self.op(gimli::DW_OP_deref),
            _ => return None,
        }
        Some(())
    }

    fn narrow(&mut self, RegPart { offset, bytes, .. }: RegPart) -> Option<()> {
        self.extract(8 * u64::from(offset), STACK_BITS.min(8 * u64::from(bytes)), false)
    }

    /// Keeps some bits of the top value, and extends them. `DW_OP_convert` would do, but gdb
    /// refuses to mix its results with the untyped values of the other operations.
    pub fn extract(&mut self, offset: u64, bits: u64, is_signed: bool) -> Option<()> {
        let above = STACK_BITS.checked_sub(offset)?.checked_sub(bits).filter(|_| bits != 0)?;
        if bits == STACK_BITS {
        } else if offset == 0 && !is_signed {
            self.with_constant(u64::MAX >> above, gimli::DW_OP_and);
        } else {
            self.with_constant(above, gimli::DW_OP_shl);
            let shift = if is_signed { gimli::DW_OP_shra } else { gimli::DW_OP_shr };
            self.with_constant(above + offset, shift);
        }
        Some(())
    }
}

/// Ends one part of a variable.
pub(super) fn piece(out: &mut Vec<u8>, bits: u64) {
    if bits.is_multiple_of(8) {
        out.push(gimli::DW_OP_piece.0);
        out.unsigned(bits / 8);
    } else {
        out.push(gimli::DW_OP_bit_piece.0);
        out.unsigned(bits);
        out.push(0);
    }
}

/// `None` for an encoding that is not an integer's.
fn is_signed(encoding: u64) -> Option<bool> {
    match gimli::DwAte(encoding.try_into().ok()?) {
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => Some(true),
        gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_boolean => Some(false),
        _ => None,
    }
}

/// Whether an operation takes no argument and works only on the stack and memory.
fn is_plain(op: DwOp) -> bool {
    let within = |first: DwOp, last: DwOp| (first..=last).contains(&op);
    op == gimli::DW_OP_deref
        || within(gimli::DW_OP_dup, gimli::DW_OP_over)
        || within(gimli::DW_OP_swap, gimli::DW_OP_rot)
        || within(gimli::DW_OP_abs, gimli::DW_OP_plus)
        || within(gimli::DW_OP_shl, gimli::DW_OP_xor)
        || within(gimli::DW_OP_eq, gimli::DW_OP_ne)
        || within(gimli::DW_OP_lit0, gimli::DW_OP_lit31)
}
