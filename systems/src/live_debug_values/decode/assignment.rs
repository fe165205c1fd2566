//! Turns the debug instructions that assign variables into events.

use std::ops::Range;

use mirecs_engine::debug::{DebugLoc, Expression, Node, Op, dw};
use mirecs_engine::ir::{Inst, Operand, Reg, RegOperand};
use mirecs_engine::table::Id;

use mirecs_engine::target::{Opcode, PhysReg, RootReg};
use smallvec::SmallVec;

use super::Decoder;
use super::expression::{Body, Reading, ReadingId, Spelling};
use super::layout::Private;
use super::references::Bytes;
use crate::live_debug_values::locations::{
    Declaration, Form, FrameAddress, Point, TrackedVariable, VariableId,
};
use crate::live_debug_values::program::{Action, RootSet, Source, bit};
use crate::live_debug_values::values::{Definition, Value, Width};
use crate::live_debug_values::variables::{FragmentId, Part, Tracking};

/// Something for each operand of an assignment.
type Few<T> = SmallVec<[T; 8]>;

/// One operand of an assignment.
#[derive(Clone, Copy, Debug)]
pub(super) enum Input {
    /// `readable` is how many bytes a debugger may read from its place and still see only this value.
    Value { source: Source, bytes: Bytes, readable: u8 },
    /// It may turn out to be the address of a spill slot that holds the real operand.
    Address(FrameAddress),
}

impl Input {
    fn word(value: Value) -> Self {
        Self::Value {
            source: Source::Fixed(value),
            bytes: Bytes { offset: 0, count: 8 },
            readable: u8::MAX,
        }
    }
}

impl Decoder<'_> {
    /// Most assignments are of a register as it stands, and for that nearly all of `assign` compiles away.
    #[inline(always)]
    pub(super) fn assignment(&mut self, inst: Inst, at: Point) {
        let Some((reg, node, Expression(0))) = self.function.register_debug_value(inst) else {
            return self.any_assignment(inst, at);
        };
        let Some(variable) = self.assigned_variable(inst, node, FragmentId(0)) else { return };
        match self.register_input(reg, false) {
            Some(only @ Input::Value { .. }) => self.assign_one(variable, Body::PLAIN, only, at),
            Some(address) => self.assign_generally(variable, Body::PLAIN, address, at),
            None => self.emit(at, Action::unassign(variable)),
        }
    }

    #[inline(never)]
    fn assign_generally(&mut self, variable: VariableId, body: Body, only: Input, at: Point) {
        self.assign_one(variable, body, only, at);
    }

    #[inline(never)]
    pub(super) fn any_assignment(&mut self, inst: Inst, at: Point) {
        let Some(assignment) = self.function.debug_value(inst) else { return };
        let spelling = match (assignment.is_variadic, assignment.is_indirect) {
            (true, _) => Spelling::Variadic,
            (false, false) => Spelling::Direct,
            (false, true) => Spelling::Indirect,
        };
        let row = self.read(assignment.expression, spelling);
        let Reading { fragment, body, values, is_entry_value } = self.scratch.readings[row];
        let Some(variable) = self.assigned_variable(inst, assignment.variable, fragment) else {
            return;
        };
        let Some(body) = body else { return self.emit(at, Action::unassign(variable)) };
        let input = |decoder: &mut Self, row: usize| {
            let index = decoder.scratch.readings.values[row].into();
            decoder.input(inst, assignment.values.clone(), index, is_entry_value, variable)
        };
        if values.range().len() == 1 {
            return match input(self, values.start as usize) {
                Some(only @ Input::Value { .. }) if body.form == Form::Plain => {
                    self.assign_one(variable, Body::PLAIN, only, at)
                }
                Some(only) => self.assign_generally(variable, body, only, at),
                None => self.emit(at, Action::unassign(variable)),
            };
        }
        let inputs: Option<Few<_>> = values.range().map(|row| input(self, row)).collect();
        let action = inputs.map(|mut inputs| self.assign_any(variable, body, &mut inputs, true));
        self.emit(at, action.unwrap_or(Action::unassign(variable)));
    }

    #[inline(always)]
    fn assign_one(&mut self, variable: VariableId, body: Body, only: Input, at: Point) {
        let action = self.assign(variable, body, &mut [only], &mut [Part::default()], true);
        self.emit(at, action);
    }

    /// The variable that a debug instruction assigns, unless it has a home, which makes the instruction void.
    #[inline(always)]
    fn assigned_variable(
        &mut self,
        inst: Inst,
        node: Node,
        fragment: FragmentId,
    ) -> Option<VariableId> {
        let variable = self.variable(node, self.function.debug_loc(inst), fragment)?;
        (!self.program.variables.tracking[variable.index()].has_home).then_some(variable)
    }

    #[inline(always)]
    pub(super) fn read(&mut self, expression: Expression, spelling: Spelling) -> ReadingId {
        self.scratch.readings.read(
            &self.function.expressions,
            expression,
            spelling,
            &mut self.program.variables,
            &mut self.locations.expressions,
        )
    }

    /// The variable that an assignment at `assigned_at` is to, which is added if it is new.
    #[inline(always)]
    pub(super) fn variable(
        &mut self,
        node: Node,
        assigned_at: DebugLoc,
        id: FragmentId,
    ) -> Option<VariableId> {
        let location = self.function.location(assigned_at);
        let inlined_at = location.map_or(DebugLoc::NONE, |location| location.inlined_at);
        let variables = &mut self.program.variables;
        if let Some(variable) = variables.id(node, inlined_at, id) {
            return Some(variable);
        }
        let declared = self.function.metadata.variable(node)?;
        let fragment = variables.fragments[id];
        let bits =
            fragment.map_or(declared.bits, |fragment| fragment.bits.try_into().unwrap_or(u32::MAX));
        let has_home =
            !self.scratch.homed.is_empty() && self.scratch.homed.contains(&(node, inlined_at));
        let variable = variables.add(
            node,
            inlined_at,
            id,
            Tracking { bytes: bits.div_ceil(8), has_home, ..Tracking::default() },
        );
        self.locations.variables.push(TrackedVariable { node, inlined_at, fragment, assigned_at });
        self.locations.declarations.push(Declaration {
            scope: declared.scope,
            fragment: id,
            bits,
            is_assigned_in_scope: location.is_some_and(|at| at.scope == declared.scope),
        });
        Some(variable)
    }

    /// Value `index` of a debug instruction whose values are `operands`.
    #[inline(always)]
    fn input(
        &mut self,
        inst: Inst,
        mut operands: Range<usize>,
        index: usize,
        is_entry_value: bool,
        variable: VariableId,
    ) -> Option<Input> {
        Some(match self.function.operand(inst, operands.nth(index)?)? {
            Operand::Reg(RegOperand { reg: Reg::Physical(reg), .. }) => {
                return self.register_input(reg, is_entry_value);
            }
            Operand::ValueRef(_) if self.function.opcode(inst) == Opcode::DBG_INSTR_REF => {
                let found = self.scratch.references.used_by(inst, index)?;
                Input::Value {
                    source: Source::Reference(found.reference),
                    bytes: found.bytes,
                    readable: found.readable,
                }
            }
            Operand::Imm(number) => {
                Input::word(self.values.fixed(Definition::Constant(number as u64)))
            }
            Operand::Literal(id) => {
                let literal = self.function.literals[id];
                self.program.variables.tracking[variable.index()].literal = Some(id);
                Input::word(self.values.fixed(if literal.width <= 64 {
                    Definition::Constant(literal.bits as u64)
                } else {
                    Definition::Literal(id)
                }))
            }
            Operand::Frame(object) => {
                Input::Address(self.scratch.layout.address_of(self.function, object)?)
            }
            _ => return None,
        })
    }

    #[inline(always)]
    fn register_input(&mut self, reg: PhysReg, is_entry_value: bool) -> Option<Input> {
        let Some(part) = self.target.reg_part_row(reg) else {
            let is_zero = reg != PhysReg::NONE && self.target.is_constant(reg);
            return is_zero.then(|| Input::word(self.values.fixed(Definition::Constant(0))));
        };
        let source = if is_entry_value {
            Source::Fixed(self.values.fixed(Definition::Entry(part.root)))
        } else if !self.notable.has(part.root) {
            Source::Cell(part.root.into())
        } else {
            match self.frame.address_in(part.root) {
                Some(address) if part.bytes == 8 => return Some(Input::Address(address)),
                // It is still the caller's, so the scheduler has moved its definition down.
                _ if (self.unwritten & self.callers).has(part.root) => return None,
                _ => self.described_register(part.root),
            }
        };
        let readable =
            if part.offset == 0 { self.target.root_bytes(part.root) } else { part.bytes };
        Some(Input::Value {
            source,
            bytes: Bytes { offset: part.offset, count: part.bytes },
            readable,
        })
    }

    /// A register that a debug instruction reads. If nothing has written it yet, it is an argument, even one that the code never uses.
    #[inline]
    pub(super) fn described_register(&mut self, root: RootReg) -> Source {
        self.arguments |= self.unwritten & bit(root);
        self.register(root)
    }

    #[inline(never)]
    pub(super) fn assign_any(
        &mut self,
        variable: VariableId,
        body: Body,
        inputs: &mut [Input],
        may_be_spilled: bool,
    ) -> Action {
        let mut parts = Few::from_elem(Part::default(), inputs.len());
        self.assign(variable, body, inputs, &mut parts, may_be_spilled)
    }

    /// Assigns `inputs` to a variable. `parts` is room for one each.
    #[inline(always)]
    fn assign(
        &mut self,
        variable: VariableId,
        mut body: Body,
        inputs: &mut [Input],
        parts: &mut [Part],
        may_be_spilled: bool,
    ) -> Action {
        let size = self.program.variables.tracking[variable.index()].bytes;
        match inputs {
            [Input::Value { .. }] => {}
            // Only a copy is handed on, so that the others can stay in registers.
            [only] => {
                let mut copy = [*only];
                body = self.fold_addresses(body, &mut copy, size, may_be_spilled);
                *only = copy[0];
            }
            _ if inputs.iter().all(|input| matches!(input, Input::Value { .. })) => {}
            _ => body = self.fold_addresses(body, inputs, size, may_be_spilled),
        }
        if let (Form::Plain, [Input::Value { readable, .. }]) = (body.form, &*inputs)
            && u32::from(*readable) < size.min(8)
        {
            // The bytes around the value are not the variable's, so it is the value zero-extended.
            body = Body {
                form: Form::Computed,
                expression: self.locations.expressions.intern(&[Op::with(dw::LLVM_ARG, 0)]),
                ..body
            };
        }
        let first_source = self.program.sources.len() as u32;
        for (index, (&input, part)) in inputs.iter().zip(&mut *parts).enumerate() {
            let Input::Value { mut source, bytes, readable } = input else {
                unreachable!("addresses are folded")
            };
            let count = match (body.form, source) {
                (Form::Plain, Source::Fixed(_)) if size != 0 => size.min(8) as u8,
                (Form::Plain, _) if size != 0 => size.min(readable.into()) as u8,
                (Form::Plain, _) => bytes.count,
                _ => bytes.count.min(8),
            };
            if let Source::Reference(reference) = source
                && !self.scratch.references.targets[reference.index()].is_defined
            {
                let placeholder = &mut self.program.references[reference.index()].placeholder;
                if *placeholder == Value::UNKNOWN {
                    *placeholder = self.values.push(Definition::Opaque, false);
                }
                source = Source::Fixed(*placeholder);
                self.scratch.references.add_waiter(reference, variable, index as u16);
            }
            if let Source::Cell(cell) = source
                && (self.constants.has(cell) || self.program.slots.get(cell).is_some())
            {
                self.scratch.recent_reads.add(cell, self.program.sources.len());
            }
            self.program.sources.push(source);
            *part = Part::new(bytes.offset, Width::covering(count));
        }
        Action::Assign { variable, shape: self.shape(variable, body, parts), first_source }
    }

    /// The value that stands for the shape of `body` with `parts`.
    #[inline(always)]
    fn shape(
        &mut self,
        variable: VariableId,
        Body { form, expression, reads_memory }: Body,
        parts: &[Part],
    ) -> Value {
        let variables = &mut self.program.variables;
        let id = variables.shape(form, expression, reads_memory, parts);
        if id.index() == self.scratch.shape_values.len() {
            self.scratch.shape_values.push(self.values.push(Definition::Shape(id), false));
            parts.iter().for_each(|part| variables.widths |= 1 << part.reach.0);
        }
        let tracking = &mut variables.tracking[variable.index()];
        tracking.has_shape_item |= tracking.shape.replace(id).is_some_and(|last| last != id);
        tracking.operand_count = tracking.operand_count.max(parts.len() as u32);
        self.scratch.shape_values[id.index()]
    }

    /// Moves the offset that follows each frame address into it. A load from a spill slot becomes an operand in that slot.
    fn fold_addresses(
        &mut self,
        body: Body,
        inputs: &mut [Input],
        size: u32,
        may_be_spilled: bool,
    ) -> Body {
        let scratch = &mut self.scratch;
        let first = [Op::with(dw::LLVM_ARG, 0)];
        let mut rest = if body.form == Form::Plain {
            &first
        } else {
            &self.locations.expressions[body.expression]
        };
        let mut is_address = body.form == Form::Memory;
        scratch.ops.clear();
        while let [op, after @ ..] = rest {
            scratch.ops.push(*op);
            rest = after;
            let input =
                if op.code == dw::LLVM_ARG { inputs.get_mut(op.args[0] as usize) } else { None };
            let Some(input) = input else { continue };
            let Input::Address(mut address) = *input else { continue };
            let (offset, after) = Op::split_offset(rest);
            if let Some(sum) = address.plus(offset) {
                (address, rest) = (sum, after);
            }
            let is_whole_variable = is_address && rest.is_empty() && scratch.ops.len() == 1;
            let loaded = match rest.first() {
                _ if is_whole_variable => Some(if size == 0 { 8 } else { size })
                    .filter(|&bytes| bytes <= 64)
                    .map(|bytes| Width::covering(bytes as u8).bytes()),
                Some(Op { code: dw::DEREF, .. }) => Some(8),
                Some(&Op { code: dw::DEREF_SIZE, args: [bytes @ (1 | 2 | 4 | 8), _] }) => {
                    Some(bytes as u8)
                }
                _ => None,
            };
            let is_spill = || {
                self.program.slots.starting_at(address).is_some_and(|slot| slot.is_spill)
                    || scratch.layout.private_at(address, 1) == Some(Private::Spill)
            };
            *input = match loaded.filter(|_| may_be_spilled && is_spill()) {
                Some(count) => {
                    is_address &= !is_whole_variable;
                    rest = rest.get(1..).unwrap_or_default();
                    Input::Value {
                        source: Source::Cell(self.program.slots.access(address, count, true)),
                        bytes: Bytes { offset: 0, count },
                        readable: count,
                    }
                }
                None => Input::word(self.values.fixed(Definition::Address(address))),
            };
        }
        Body::new(&scratch.ops, is_address, &mut self.locations.expressions)
    }
}
