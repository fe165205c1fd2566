//! What a debug instruction says, whatever its spelling: a program that computes the variable from symbols.

use mirecs_engine::debug::{DebugValue, Fragment, Op, dw};
use mirecs_engine::ir::{Function, Inst, Operand};
use mirecs_engine::target::{PhysReg, RegPart, Target};
use smallvec::SmallVec;

use super::machine::{Machine, Program};
use super::symbols::{Byte, Pairs, Value, address, as_address, constant, entry};

/// No register is wider, so no more of a value can move.
pub const WIDEST_VALUE: usize = 64;

/// The size of an entry on DWARF's stack, and so the most of an operand that an expression sees.
pub const STACK_BYTES: usize = 8;

/// One step of a program for a stack machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    Push(Value),
    Add(i64),
    /// Replaces an address by this many bytes of memory.
    Load(usize),
    Other(Op),
}

/// An operand of a debug instruction.
pub struct Argument {
    /// What a debugger reads when the operand is the whole location: for `$eax`, all of `$rax`.
    pub visible: Value,
    /// How many of those bytes an expression computes with.
    pub width: usize,
}

impl Argument {
    fn all_of(visible: Value) -> Self {
        Self { width: visible.len(), visible }
    }

    /// A register, a constant or a stack object's address; `None` for any other operand.
    pub fn read(
        program: &Program,
        machine: &mut Machine,
        side: &Function,
        operand: Operand,
    ) -> Option<Self> {
        let target = side.target();
        Some(match operand {
            Operand::Imm(number) => Self::all_of(constant(number as u128, 8)),
            Operand::Literal(id) => {
                let literal = side.literals[id];
                let bytes = (literal.width.div_ceil(8) as usize).clamp(8, WIDEST_VALUE);
                Self::all_of(constant(literal.bits, bytes))
            }
            Operand::Frame(object) if std::ptr::eq(side, program.function) => {
                Self::all_of(address(program.layout.object(object)?.start))
            }
            _ => match operand.as_physical()? {
                zero if is_zero_register(target, zero) => Self::all_of(constant(0, 8)),
                reg => {
                    let part = target.reg_part(reg)?;
                    let visible = machine.register(visible_part(target, part));
                    Self { visible, width: part.bytes.into() }
                }
            },
        })
    }

    fn on_entry(target: &Target, reg: PhysReg) -> Option<Self> {
        let part = target.reg_part(reg)?;
        let RegPart { root, offset, bytes } = visible_part(target, part);
        Some(Self { visible: entry(root, offset..offset + bytes), width: part.bytes.into() })
    }
}

/// Whether the register is `$xzr` or `$wzr`.
pub fn is_zero_register(target: &Target, reg: PhysReg) -> bool {
    use mirecs_engine::target::{Arch, aarch64};
    target.arch() == Arch::AArch64 && matches!(reg, aarch64::XZR | aarch64::WZR)
}

/// What a debugger reads for `part`: DWARF names whole general registers and 16-byte vectors.
pub fn visible_part(target: &Target, part: RegPart) -> RegPart {
    match part.offset {
        0 => RegPart { bytes: part.bytes.max(target.root_bytes(part.root).min(16)), ..part },
        _ => part,
    }
}

/// A program that leaves a variable's value on the stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meaning {
    pub terms: SmallVec<[Term; 1]>,
    /// The size of the variable or fragment in bytes, at most [`WIDEST_VALUE`].
    width: usize,
}

impl Meaning {
    /// The variable whose address `ops` compute from that of a stack object.
    pub fn of_home(object: Value, ops: &[Op], width: usize) -> Self {
        let mut meaning = Self { terms: SmallVec::from_buf([Term::Push(object)]), width };
        let mut ops = Fragment::split(ops).1;
        while !ops.is_empty() {
            ops = meaning.push_op(ops);
        }
        meaning.terms.push(Term::Load(width));
        meaning
    }

    /// Reads a debug instruction as llc's DWARF emitter does. `None` if it gives no location.
    pub fn read(
        side: &Function,
        inst: Inst,
        value: &DebugValue,
        width: usize,
        mut argument: impl FnMut(Operand) -> Option<Argument>,
    ) -> Option<Self> {
        let operands = || side.operands(inst).take(value.values.end).skip(value.values.start);
        if operands().any(|operand| operand.as_physical() == Some(PhysReg::NONE)) {
            return None;
        }
        let mut ops = Fragment::split(&side.expressions[value.expression]).1;
        let is_stack_value = ops.last().is_some_and(|op| op.code == dw::STACK_VALUE);
        ops = &ops[..ops.len() - usize::from(is_stack_value)];
        let ends_with_deref = ops.last().is_some_and(|op| op.code == dw::DEREF);

        let mut meaning = Self { terms: SmallVec::new(), width };
        let mut is_address = value.is_indirect;
        let mut next_operand = (!value.is_variadic).then_some(0);
        while next_operand.is_some() || !ops.is_empty() {
            let Some(index) = next_operand.take() else {
                match ops[0] {
                    Op { code: dw::LLVM_ARG, args: [index, _] } => {
                        (next_operand, ops) = (Some(index as usize), &ops[1..]);
                    }
                    _ => ops = meaning.push_op(ops),
                }
                continue;
            };
            let operand = operands().nth(index)?;
            let is_first = meaning.terms.is_empty();
            let Argument { mut visible, width } = match ops {
                [Op { code: dw::LLVM_ENTRY_VALUE, .. }, rest @ ..] if is_first => {
                    ops = rest;
                    Argument::on_entry(side.target(), operand.as_physical()?)?
                }
                _ => argument(operand)?,
            };
            if !is_first || !ops.is_empty() || is_stack_value || value.is_indirect {
                visible.truncate(width.min(STACK_BYTES));
                // An expression over a register gives an address unless it says otherwise.
                is_address |= !matches!(operand, Operand::Imm(_) | Operand::Literal(_));
            }
            meaning.terms.push(Term::Push(visible));
        }

        if !is_stack_value {
            if ends_with_deref && !value.is_indirect {
                // That last dereference only says that the location is in memory.
                *meaning.terms.last_mut()? = Term::Load(width);
            } else if is_address {
                meaning.terms.push(Term::Load(width));
            }
        }
        meaning.narrow();
        Some(meaning).filter(|meaning| !meaning.terms.is_empty())
    }

    /// Appends the operation or the offset that `ops` start with, and returns the rest.
    fn push_op<'a>(&mut self, ops: &'a [Op]) -> &'a [Op] {
        let (offset, rest) = Op::split_offset(ops);
        if rest.len() < ops.len() {
            self.terms.extend((offset != 0).then_some(Term::Add(offset)));
            return rest;
        }
        self.terms.push(match ops[0] {
            Op { code: dw::DEREF, .. } => Term::Load(8),
            Op { code: dw::DEREF_SIZE, args: [bytes, _] } => Term::Load(bytes.min(8) as usize),
            op => Term::Other(op),
        });
        &ops[1..]
    }

    /// Drops the bytes of the result that lie beyond the variable.
    fn narrow(&mut self) {
        match &mut self.terms[..] {
            [Term::Push(value)] => value.truncate(self.width),
            [.., Term::Load(bytes)] => *bytes = self.width.min(*bytes),
            _ => {}
        }
    }

    /// The operands.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.terms.iter().filter_map(|term| if let Term::Push(v) = term { Some(v) } else { None })
    }

    /// The operands, for changing.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let terms = self.terms.iter_mut();
        terms.filter_map(|term| if let Term::Push(v) = term { Some(v) } else { None })
    }

    /// Replaces each frame address and the offset that is added to it by their sum.
    pub fn fold_addresses(&mut self) {
        let mut index = 0;
        while index + 1 < self.terms.len() {
            if let [Term::Push(value), Term::Add(amount), ..] = &self.terms[index..]
                && let Some(sum) = as_address(value).and_then(|slot| slot.plus(*amount))
            {
                self.terms[index] = Term::Push(address(sum));
                self.terms.remove(index + 1);
            }
            index += 1;
        }
        self.narrow();
    }

    /// Replaces each operand and the shifts and masks that select its bytes by the result.
    pub fn fold_masks(&mut self) {
        let mut index = 0;
        while index < self.terms.len() {
            if let [Term::Push(value), Term::Other(mask), Term::Other(and), ..] =
                &mut self.terms[index..]
                && (mask.code, and.code) == (dw::CONSTU, dw::AND)
                && let Some(bytes) = (1..STACK_BYTES).find(|n| mask.args[0] == (1 << (8 * n)) - 1)
            {
                value.truncate(bytes);
                value.resize(STACK_BYTES, Byte::Constant(0));
                self.terms.drain(index + 1..index + 3);
            } else if let [Term::Push(value), Term::Other(bits), Term::Other(shift), ..] =
                &mut self.terms[index..]
                && (bits.code, bits.args[0], shift.code) == (dw::CONSTU, 8, dw::SHR)
            {
                value.resize(STACK_BYTES + 1, Byte::Constant(0));
                value.remove(0);
                self.terms.drain(index + 1..index + 3);
            } else {
                index += 1;
            }
        }
        self.narrow();
    }

    /// Each load from a known place in the frame: the terms that make it, the place and the size.
    pub fn frame_loads(
        &self,
    ) -> impl Iterator<Item = (std::ops::Range<usize>, super::frame::Slot, usize)> {
        (0..self.terms.len()).filter_map(|index| match &self.terms[index..] {
            [Term::Push(base), Term::Load(bytes), ..] => {
                Some((index..index + 2, as_address(base)?, *bytes))
            }
            [Term::Push(base), Term::Add(amount), Term::Load(bytes), ..] => {
                Some((index..index + 3, as_address(base)?.plus(*amount)?, *bytes))
            }
            _ => None,
        })
    }

    /// Replaces the first load from the frame that `size` gives a size for by what it reads now.
    pub fn read_frame(
        &mut self,
        program: &Program,
        machine: &mut Machine,
        size: impl Fn(&Machine, super::frame::Slot, usize) -> Option<usize>,
    ) -> bool {
        let sized = |(terms, slot, bytes)| Some((terms, slot, size(machine, slot, bytes)?));
        let Some((terms, slot, bytes)) = self.frame_loads().find_map(sized) else { return false };
        self.terms[terms.start] = Term::Push(machine.frame(program, slot, bytes));
        self.terms.drain(terms.start + 1..terms.end);
        self.narrow();
        true
    }

    /// Whether the two differ at most in their operands.
    fn has_shape_of(&self, other: &Self) -> bool {
        let is_alike = |pair: (&Term, &Term)| match pair {
            (Term::Push(_), Term::Push(_)) => true,
            (a, b) => a == b,
        };
        self.terms.len() == other.terms.len() && self.terms.iter().zip(&other.terms).all(is_alike)
    }

    /// Whether `description` computes the same. A short operand is extended with zeros, as on DWARF's stack.
    pub fn is_computed_by(&self, description: &Self) -> bool {
        let holds = |(wanted, found): (&Value, &Value)| {
            let padding =
                std::iter::repeat_n(&Byte::Constant(0), STACK_BYTES.saturating_sub(found.len()));
            found
                .iter()
                .chain(padding)
                .take(wanted.len())
                .copied()
                .eq(wanted.iter().map(|byte| byte.stored()))
        };
        self.has_shape_of(description) && self.values().zip(description.values()).all(holds)
    }

    /// What a variable is after a join, unless the machine has lost an operand.
    pub fn meet(&self, other: &Self, pairs: &Pairs) -> Option<Self> {
        if !self.has_shape_of(other) {
            let [mut a, mut b] = [self, other].map(Self::clone);
            a.fold_addresses();
            b.fold_addresses();
            return if a.has_shape_of(&b) { a.meet(&b, pairs) } else { None };
        }
        let mut met = self.clone();
        for (value, other) in met.values_mut().zip(other.values()) {
            *value = Some(pairs.find(value, other)).filter(|v| !v.contains(&Byte::Lost))?;
        }
        Some(met)
    }
}
