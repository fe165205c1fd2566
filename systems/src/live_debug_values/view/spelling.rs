//! Spells one location as a `DBG_VALUE` or `DBG_VALUE_LIST`.

use hashbrown::HashMap;
use mirecs_engine::debug::{DebugLoc, Expression, Location as SourceLocation, Op, dw};
use mirecs_engine::ir::{DebugRow, Function, Operand};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, PhysReg, RegPart};
use rustc_hash::FxBuildHasher;

use crate::live_debug_values::locations::{
    Anchors, Form, FrameAddress, Location, Locations, Place, Range, VariableId,
};

/// All of a `DBG_VALUE` but its variable.
#[derive(Clone, Copy, Debug)]
struct Spelt {
    value: Operand,
    is_indirect: bool,
    expression: Expression,
}

/// All that decides the spelling of a location with one place in a register or the frame, packed for quick hashing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Question([u64; 3]);

#[derive(Debug, Default)]
pub(super) struct Speller {
    /// By fragment, the expression with nothing else.
    fragments: Vec<Expression>,
    answers: HashMap<Question, Spelt, FxBuildHasher>,
    ops: Vec<Op>,
    operands: Vec<Operand>,
}

impl Speller {
    pub(super) fn reset(&mut self, function: &mut Function, locations: &Locations) {
        self.answers.clear();
        self.fragments.clear();
        self.fragments.extend(locations.fragments.iter().map(|fragment| {
            function.expressions.intern(fragment.map(|fragment| fragment.op()).as_slice())
        }));
    }

    /// Says that a variable has no location.
    #[inline]
    pub(super) fn blank(
        &mut self,
        function: &mut Function,
        locations: &Locations,
        id: VariableId,
    ) -> DebugRow {
        let expression = self.fragments[locations.declarations[id.index()].fragment.index()];
        let nothing = Spelt { value: Operand::NO_REG, is_indirect: false, expression };
        debug_value(function, locations, id, nothing)
    }

    #[inline(always)]
    pub(super) fn location(
        &mut self,
        function: &mut Function,
        locations: &Locations,
        range: &Range,
        anchors: &Anchors,
    ) -> DebugRow {
        let id = range.variable;
        let expression = self.fragments[locations.declarations[id.index()].fragment.index()];
        let plain = |value| Spelt { value, is_indirect: false, expression };
        // A plain location has one place.
        match (range.form, locations.places[range.places.start as usize]) {
            (Form::Plain, Place::Register(reg)) => {
                debug_value(function, locations, id, plain(Operand::read(reg)))
            }
            (Form::Plain, Place::Constant(number)) => {
                debug_value(function, locations, id, plain(Operand::Imm(number)))
            }
            _ => self.with_expression(function, locations, range, anchors),
        }
    }

    #[inline(never)]
    fn with_expression(
        &mut self,
        function: &mut Function,
        locations: &Locations,
        range: &Range,
        anchors: &Anchors,
    ) -> DebugRow {
        let id = range.variable;
        let question = Question::of(locations, range, anchors);
        if let Some(&spelt) = question.and_then(|question| self.answers.get(&question)) {
            return debug_value(function, locations, id, spelt);
        }
        match self.spell(function, locations, range, anchors) {
            Some(spelt) => {
                question.map(|question| self.answers.insert(question, spelt));
                debug_value(function, locations, id, spelt)
            }
            None => function
                .new_row(Opcode::DBG_VALUE_LIST, &self.operands)
                .with_location(source_location(function, locations, id))
                .into(),
        }
    }

    /// Gives nothing for a location that takes a `DBG_VALUE_LIST`, whose operands it leaves in `self`.
    fn spell(
        &mut self,
        function: &mut Function,
        locations: &Locations,
        range: &Range,
        anchors: &Anchors,
    ) -> Option<Spelt> {
        let (variable, location) = (locations.variable(range.variable), locations.location(range));
        let bits = locations.declarations[range.variable.index()].bits;
        let first = [Op::with(dw::LLVM_ARG, 0)];
        let expression = if location.form == Form::Plain { &first } else { location.expression };
        let is_list = location.places.len() > 1 || expression[0].code != dw::LLVM_ARG;
        let mut form = location.form;
        self.ops.clear();
        self.operands.clear();
        self.operands.extend([Operand::Metadata(variable.node), Operand::NO_REG]);
        for &op in expression {
            if op.code != dw::LLVM_ARG || is_list {
                self.ops.push(op);
            }
            if op.code != dw::LLVM_ARG {
                continue;
            }
            let operand = match location.places[op.args[0] as usize] {
                Place::Register(reg) => self.register(function, bits, location, reg),
                Place::Constant(number) => Operand::Imm(number),
                Place::Literal(literal) => Operand::Literal(literal),
                Place::EntryValue(reg) => {
                    self.ops.push(Op::with(dw::LLVM_ENTRY_VALUE, 1));
                    self.register(function, bits, location, reg)
                }
                Place::Address(address) => {
                    form = if form == Form::Plain { Form::Computed } else { form };
                    self.reach(address, anchors)
                }
                Place::Slot { address, bytes } => {
                    let anchor = self.reach(address, anchors);
                    if form == Form::Plain && !is_wider_than(bits, bytes) {
                        form = Form::Memory;
                    } else {
                        form = if form == Form::Plain { Form::Computed } else { form };
                        self.ops.push(if bytes == 8 {
                            Op::new(dw::DEREF)
                        } else {
                            Op::with(dw::DEREF_SIZE, bytes.into())
                        });
                    }
                    anchor
                }
            };
            self.operands.push(operand);
        }
        match form {
            Form::Computed => self.ops.push(Op::new(dw::STACK_VALUE)),
            Form::Memory if is_list => self.ops.push(Op::new(dw::DEREF)),
            _ => {}
        }
        self.ops.extend(variable.fragment.map(|fragment| fragment.op()));
        let expression = function.expressions.intern(&self.ops);
        self.operands[1] = Operand::Expression(expression);
        let is_indirect = form == Form::Memory;
        (!is_list).then(|| Spelt { value: self.operands[2], is_indirect, expression })
    }

    /// The operand for a register. In an expression that is one with a DWARF number, with the bytes around `reg` cleared.
    ///
    /// llc does not clear them for `$w0`. It does for `$eax`, but then also in every later operand.
    fn register(
        &mut self,
        function: &Function,
        variable_bits: u32,
        location: Location,
        reg: PhysReg,
    ) -> Operand {
        let target = function.target();
        let narrow =
            target.reg_part(reg).filter(|part| part.bytes < 8 && location.form != Form::Plain);
        let Some(RegPart { root, offset, bytes }) = narrow else { return Operand::read(reg) };
        if offset != 0 {
            self.ops.extend([Op::with(dw::CONSTU, 8 * u64::from(offset)), Op::new(dw::SHR)]);
        }
        let carries_only_upwards = |op: &Op| {
            matches!(
                op.code,
                dw::LLVM_ARG
                    | dw::CONSTU
                    | dw::CONSTS
                    | dw::PLUS_UCONST
                    | dw::PLUS
                    | dw::MINUS
                    | dw::MUL
                    | dw::AND
            )
        };
        let is_harmless = match location.expression {
            [_, Op { code: dw::CONSTU, args: [mask, _] }, Op { code: dw::AND, .. }, ..]
                if location.places.len() == 1 && mask >> (8 * bytes) == 0 =>
            {
                true
            }
            [_, Op { code: dw::LLVM_CONVERT, args: [bits, _] }, ..]
                if location.places.len() == 1 =>
            {
                *bits <= 8 * u64::from(bytes)
            }
            ops => {
                location.form == Form::Computed
                    && !is_wider_than(variable_bits, bytes)
                    && ops.iter().all(carries_only_upwards)
            }
        };
        if !is_harmless || target.dwarf_number(reg).is_none() {
            self.ops.extend([Op::with(dw::CONSTU, (1 << (8 * bytes)) - 1), Op::new(dw::AND)]);
        }
        let mut names = std::iter::once(&reg).chain(target.root_members(root)).copied();
        Operand::read(names.find(|&name| target.dwarf_number(name).is_some()).unwrap_or(reg))
    }

    /// Adds the offset from an anchor to `address`, and returns the anchor.
    fn reach(&mut self, address: FrameAddress, anchors: &Anchors) -> Operand {
        let Some(anchor) = anchors[address.base as usize] else { return Operand::NO_REG };
        self.ops.extend(Op::adding(i64::from(address.offset) - i64::from(anchor.offset)));
        Operand::read(anchor.reg)
    }
}

impl Question {
    #[inline]
    fn of(locations: &Locations, range: &Range, anchors: &Anchors) -> Option<Self> {
        let in_frame = |address: FrameAddress| {
            let anchor = anchors[address.base as usize]?;
            Some((anchor.reg, address.offset.checked_sub(anchor.offset)?))
        };
        let (kind, (reg, offset)) = match locations.places[range.places.range()] {
            [Place::Register(reg)] => (0, (reg, 0)),
            [Place::EntryValue(reg)] => (1, (reg, 0)),
            [Place::Address(address)] => (2, in_frame(address)?),
            [Place::Slot { address, bytes }] => (3 + u16::from(bytes), in_frame(address)?),
            _ => return None,
        };
        let declaration = &locations.declarations[range.variable.index()];
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        Some(Self([
            pair(offset as u32, u32::from(kind) << 16 | u32::from(reg.0)),
            pair(range.expression.0, declaration.fragment.0),
            pair(range.form as u32, declaration.bits.min(WIDER_THAN_ANY)),
        ]))
    }
}

#[inline(always)]
fn debug_value(
    function: &mut Function,
    locations: &Locations,
    id: VariableId,
    spelt: Spelt,
) -> DebugRow {
    let Spelt { value, is_indirect, expression } = spelt;
    function
        .new_debug_value(value, is_indirect, locations.variable(id).node, expression)
        .with_location(source_location(function, locations, id))
        .into()
}

/// llc judges a location against the scope of its instruction, so that must be the variable's.
#[inline(always)]
fn source_location(function: &mut Function, locations: &Locations, id: VariableId) -> DebugLoc {
    let (variable, declaration) = (locations.variable(id), &locations.declarations[id.index()]);
    if declaration.is_assigned_in_scope {
        return variable.assigned_at;
    }
    std::hint::cold_path();
    let (scope, inlined_at) = (declaration.scope, variable.inlined_at);
    function
        .inline_locations
        .intern(SourceLocation { scope, inlined_at, ..Default::default() })
        .into()
}

/// A size in bits from which on [`is_wider_than`] gives the same answers.
const WIDER_THAN_ANY: u32 = 65;

/// Whether a debugger that found a variable of `bits` in a slot of `bytes` would read past the slot.
fn is_wider_than(bits: u32, bytes: u8) -> bool {
    bytes <= 8 && bits > 8 * u32::from(bytes)
}
