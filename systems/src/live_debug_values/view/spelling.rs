//! Spells one location as a `DBG_VALUE` or `DBG_VALUE_LIST`.

use mirecs_engine::debug::{DebugLoc, Expression, Location as SourceLocation, Op, dw};
use mirecs_engine::ir::{Function, InstRow, Operand};
use mirecs_engine::table::{Id, refill};
use mirecs_engine::target::{Opcode, PhysReg, RegPart};

use crate::live_debug_values::locations::{
    Anchors, Form, FrameAddress, Location, Locations, Place, Range, TrackedVariable, VariableId,
};

/// What every debug instruction of one variable has in common.
#[derive(Clone, Copy, Debug)]
struct Heading {
    loc: DebugLoc,
    /// The expression with nothing but its fragment.
    fragment: Expression,
    blank: Option<InstRow>,
}

impl Heading {
    #[inline(never)]
    fn new(function: &mut Function, variable: &TrackedVariable) -> Self {
        let fragment = variable.fragment.map_or_else(Expression::default, |fragment| {
            function.expressions.intern(&[fragment.op()])
        });
        // llc judges a location against the scope of its instruction, so that must be the variable's.
        let declared_in = function.metadata.variable(variable.node).map(|declared| declared.scope);
        let loc = match declared_in.filter(|&scope| {
            function.location(variable.assigned_at).is_none_or(|location| location.scope != scope)
        }) {
            Some(scope) => function
                .inline_locations
                .intern(SourceLocation {
                    scope,
                    inlined_at: variable.inlined_at,
                    ..Default::default()
                })
                .into(),
            None => variable.assigned_at,
        };
        Self { loc, fragment, blank: None }
    }
}

#[derive(Debug, Default)]
pub(super) struct Speller {
    headings: Vec<Option<Heading>>,
    ops: Vec<Op>,
    operands: Vec<Operand>,
}

impl Speller {
    pub(super) fn reset(&mut self, locations: &Locations) {
        refill(&mut self.headings, locations.variables.len(), None);
    }

    #[inline(always)]
    fn heading(
        &mut self,
        function: &mut Function,
        variable: &TrackedVariable,
        id: VariableId,
    ) -> &mut Heading {
        self.headings[id.index()].get_or_insert_with(|| Heading::new(function, variable))
    }

    /// Says that a variable has no location.
    #[inline]
    pub(super) fn blank(
        &mut self,
        function: &mut Function,
        locations: &Locations,
        id: VariableId,
    ) -> InstRow {
        let variable = locations.variable(id);
        let Heading { loc, fragment, blank } = self.heading(function, variable, id);
        *blank.get_or_insert_with(|| {
            function
                .new_debug_value(Operand::NO_REG, false, variable.node, *fragment)
                .with_location(*loc)
        })
    }

    #[inline]
    pub(super) fn location(
        &mut self,
        function: &mut Function,
        locations: &Locations,
        range: &Range,
        anchors: &Anchors,
    ) -> InstRow {
        let (variable, location) = (locations.variable(range.variable), locations.location(range));
        let Heading { loc, fragment, .. } = *self.heading(function, variable, range.variable);
        let row = match (location.form, location.places) {
            (Form::Plain, &[Place::Register(reg)]) => {
                function.new_debug_value(Operand::read(reg), false, variable.node, fragment)
            }
            (Form::Plain, &[Place::Constant(number)]) => {
                function.new_debug_value(Operand::Imm(number), false, variable.node, fragment)
            }
            _ => self.in_general(function, variable, location, anchors),
        };
        row.with_location(loc)
    }

    #[inline(never)]
    fn in_general(
        &mut self,
        function: &mut Function,
        variable: &TrackedVariable,
        location: Location,
        anchors: &Anchors,
    ) -> InstRow {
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
                Place::Register(reg) => self.register(function, variable, location, reg),
                Place::Constant(number) => Operand::Imm(number),
                Place::Literal(literal) => Operand::Literal(literal),
                Place::EntryValue(reg) => {
                    self.ops.push(Op::with(dw::LLVM_ENTRY_VALUE, 1));
                    self.register(function, variable, location, reg)
                }
                Place::Address(address) => {
                    form = if form == Form::Plain { Form::Computed } else { form };
                    self.reach(address, anchors)
                }
                Place::Slot { address, bytes } => {
                    let anchor = self.reach(address, anchors);
                    if form == Form::Plain && !is_wider_than(function, variable, bytes) {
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
        if !is_list {
            return function.new_debug_value(
                self.operands[2],
                form == Form::Memory,
                variable.node,
                expression,
            );
        }
        self.operands[1] = Operand::Expression(expression);
        function.new_row(Opcode::DBG_VALUE_LIST, &self.operands)
    }

    /// The operand for a register. In an expression that is one with a DWARF number, with the bytes around `reg` cleared.
    ///
    /// llc does not clear them for `$w0`. It does for `$eax`, but then also in every later operand.
    fn register(
        &mut self,
        function: &Function,
        variable: &TrackedVariable,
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
                    && !is_wider_than(function, variable, bytes)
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

/// Whether a debugger that found the variable in a slot of `bytes` would read past the slot.
fn is_wider_than(function: &Function, variable: &TrackedVariable, bytes: u8) -> bool {
    let declared =
        || function.metadata.variable(variable.node).map_or(0, |declared| declared.bits.into());
    bytes <= 8
        && variable.fragment.map_or_else(declared, |fragment| fragment.bits) > 8 * u64::from(bytes)
}
