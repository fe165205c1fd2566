//! Turns debug instructions, and the variables that stack objects name, into events.

use mirecs_engine::debug::{DebugLoc, Node, Op, dw};
use mirecs_engine::ir::{Inst, Operand};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, RegPart, RootReg};

use super::Decoder;
use super::expression::{Body, Reading, Spelling};
use super::layout::Private;
use super::references::{Bytes, Site};
use crate::live_debug_values::locations::{Form, FrameAddress, Point, TrackedVariable, VariableId};
use crate::live_debug_values::program::{Action, Program, Reference, Source, bit};
use crate::live_debug_values::values::{Definition, Value, Width};
use crate::live_debug_values::variables::{FragmentId, Part, Tracking};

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
    #[inline]
    pub(super) fn assignment(&mut self, inst: Inst, at: Point) {
        let Some(assignment) = self.function.debug_value(inst) else { return };
        let spelling = match (assignment.is_variadic, assignment.is_indirect) {
            (true, _) => Spelling::Variadic,
            (false, false) => Spelling::Direct,
            (false, true) => Spelling::Indirect,
        };
        let reading = self.reading(assignment.expression, spelling);
        let Some(variable) =
            self.variable(assignment.variable, self.function.debug_loc(inst), reading.fragment)
        else {
            return;
        };
        if self.program.variables.tracking[variable.index()].has_home {
            return;
        }
        self.scratch.inputs.clear();
        let is_complete = reading.values.range().all(|row| {
            let index = usize::from(self.scratch.readings.values[row]);
            let operand = self
                .function
                .operand(inst, assignment.values.start + index)
                .filter(|_| index < assignment.values.len());
            let input = operand.and_then(|operand| {
                self.input(inst, index, operand, reading.is_entry_value, variable)
            });
            self.scratch.inputs.extend(input);
            input.is_some()
        });
        let action = self.assign(variable, reading.body.filter(|_| is_complete), true);
        self.emit(at, action);
    }

    #[inline]
    fn reading(
        &mut self,
        expression: mirecs_engine::debug::Expression,
        spelling: Spelling,
    ) -> Reading {
        self.scratch.readings.read(
            &self.function.expressions,
            expression,
            spelling,
            &mut self.program.variables,
            &mut self.locations.expressions,
        )
    }

    #[inline(always)]
    fn variable(
        &mut self,
        node: Node,
        assigned_at: DebugLoc,
        fragment: FragmentId,
    ) -> Option<VariableId> {
        let declared_bits = self.function.metadata.variable(node)?.bits;
        let inlined_at = self
            .function
            .location(assigned_at)
            .map_or(DebugLoc::NONE, |location| location.inlined_at);
        let variables = &mut self.program.variables;
        let id = variables.id(node, inlined_at, fragment);
        if id.index() == variables.tracking.len() {
            let fragment = variables.fragments[fragment];
            let bits = fragment
                .map_or(declared_bits, |fragment| fragment.bits.try_into().unwrap_or(u32::MAX));
            let has_home = self.scratch.homed.contains(&(node, inlined_at));
            variables.tracking.push(Tracking {
                bytes: bits.div_ceil(8),
                has_home,
                ..Tracking::default()
            });
            self.locations.variables.push(TrackedVariable {
                node,
                inlined_at,
                fragment,
                assigned_at,
            });
        }
        Some(id)
    }

    #[inline]
    fn input(
        &mut self,
        inst: Inst,
        index: usize,
        operand: Operand,
        is_entry_value: bool,
        variable: VariableId,
    ) -> Option<Input> {
        let target = self.function.target();
        Some(match operand {
            Operand::Reg(_) => {
                let reg = operand.as_physical()?;
                let Some(part) = target.reg_part(reg) else {
                    return target
                        .is_constant(reg)
                        .then(|| Input::word(self.values.fixed(Definition::Constant(0))));
                };
                let source = match self.frame.address_in(part.root) {
                    _ if is_entry_value => {
                        Source::Fixed(self.values.fixed(Definition::Entry(part.root)))
                    }
                    Some(address) if part.bytes == 8 => return Some(Input::Address(address)),
                    _ => self.described_register(part),
                };
                let readable =
                    if part.offset == 0 { target.root_bytes(part.root) } else { part.bytes };
                Input::Value { source, bytes: Site::Register(part).bytes(), readable }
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

    /// A register that a debug instruction reads. If nothing has written it yet, it is an argument, even one that the code never uses.
    #[inline]
    fn described_register(&mut self, part: RegPart) -> Source {
        self.arguments |= self.unwritten & bit(part.root);
        self.register(part.root)
    }

    /// Assigns `scratch.inputs` to a variable, or nothing without a body.
    #[inline(always)]
    fn assign(&mut self, variable: VariableId, body: Option<Body>, may_be_spilled: bool) -> Action {
        let Some(mut body) = body else {
            return Action::Assign {
                variable,
                shape: Value::UNKNOWN,
                first_source: Program::NO_SOURCES,
            };
        };
        let size = self.program.variables.tracking[variable.index()].bytes;
        if self.scratch.inputs.iter().any(|input| matches!(input, Input::Address(_))) {
            body = self.fold_addresses(body, size, may_be_spilled);
        }
        if let (Form::Plain, [Input::Value { readable, .. }]) =
            (body.form, &self.scratch.inputs[..])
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
        self.scratch.parts.clear();
        for index in 0..self.scratch.inputs.len() {
            let Input::Value { mut source, bytes, readable } = self.scratch.inputs[index] else {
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
                && self.constants.unbounded_shr(cell.0) & 1 == 1
            {
                self.scratch
                    .constant_reads
                    .push((RootReg(cell.0 as u8), self.program.sources.len() as u32));
            }
            self.program.sources.push(source);
            self.scratch.parts.push(Part { offset: bytes.offset, width: Width::covering(count) });
        }
        Action::Assign { variable, shape: self.shape(variable, body), first_source }
    }

    /// The value that stands for the shape of `body` with `scratch.parts`.
    #[inline]
    fn shape(
        &mut self,
        variable: VariableId,
        Body { form, expression, reads_memory }: Body,
    ) -> Value {
        let (variables, parts) = (&mut self.program.variables, &self.scratch.parts[..]);
        let id = variables.shape(form, expression, reads_memory, parts);
        if id.index() == self.scratch.shape_values.len() {
            self.scratch.shape_values.push(self.values.push(Definition::Shape(id), false));
            parts.iter().for_each(|part| variables.widths |= 1 << part.reach().0);
        }
        let tracking = &mut variables.tracking[variable.index()];
        tracking.has_shape_item |= tracking.shape.replace(id).is_some_and(|last| last != id);
        tracking.operand_count = tracking.operand_count.max(parts.len() as u32);
        self.scratch.shape_values[id.index()]
    }

    /// Moves the offset that follows each frame address into it. A load from a spill slot becomes an operand in that slot.
    fn fold_addresses(&mut self, body: Body, size: u32, may_be_spilled: bool) -> Body {
        let scratch = &mut *self.scratch;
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
            let input = if op.code == dw::LLVM_ARG {
                scratch.inputs.get_mut(op.args[0] as usize)
            } else {
                None
            };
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

    /// Gives names to the values that `inst` defines, if anything refers to them.
    #[inline(always)]
    pub(super) fn definitions(&mut self, inst: Inst, at: Point) {
        if let Some(first) = self.scratch.references.first_defined_by(inst) {
            self.name_values(inst, first, at);
        }
    }

    fn name_values(&mut self, inst: Inst, first: Reference, at: Point) {
        let mut next = Some(first);

        while let Some(reference) = next {
            next = self.scratch.references.next_of_number(reference);
            let target = &mut self.scratch.references.targets[reference.index()];
            target.is_defined = true;
            let site = Site::of(self.function, inst, target.operand)
                .filter(|site| site.bytes().offset == target.bytes.offset);
            let from = site
                .and_then(|site| self.defined_at(site))
                .unwrap_or(Source::Fixed(Value::UNKNOWN));
            self.emit(at, Action::Name { reference, from });
            for (variable, operand) in self.scratch.references.waiters(reference) {
                self.program.events.push(super::Event {
                    at,
                    action: Action::Deliver { variable, operand, reference },
                });
            }
        }
    }

    #[inline]
    fn defined_at(&mut self, site: Site) -> Option<Source> {
        let (address, bytes) = match site {
            Site::Register(part) => return Some(self.described_register(part)),
            Site::Zero => return Some(Source::Fixed(self.values.fixed(Definition::Constant(0)))),
            Site::Stored { bytes } => (self.last_private_store?, bytes),
            Site::Object { object, bytes } => {
                Private::of(&self.function.frame[object])?;
                (self.scratch.layout.address_of(self.function, object)?, bytes)
            }
        };
        Some(Source::Cell(self.program.slots.access(address, bytes, true)))
    }

    /// Holds a place at the start of the function for the assignment of each variable that a stack object names.
    pub(super) fn reserve_homes(&mut self) {
        self.scratch.homed.clear();
        for home in &self.function.frame.variables {
            self.scratch.homed.insert((
                home.variable,
                self.function
                    .location(home.location)
                    .map_or(DebugLoc::NONE, |location| location.inlined_at),
            ));
            self.emit(Point::before(0), Action::BeginGroup);
        }
    }

    /// Makes those assignments, now that the frame's bases are known. If one cannot be made, none is:
    /// llc ignores the debug instructions of a variable that any stack object names.
    pub(super) fn assign_homes(&mut self) -> bool {
        let function = self.function;
        let is_known = |home: &mirecs_engine::ir::FrameVariable| {
            self.scratch.layout.address_of(function, home.object).is_some()
                && function.expressions[home.expression]
                    .iter()
                    .all(|op| op.code != dw::LLVM_TAG_OFFSET)
        };
        if self.lost_the_frame || !function.frame.variables.iter().all(is_known) {
            return false;
        }
        for (row, home) in function.frame.variables.iter().enumerate() {
            let reading = self.reading(home.expression, Spelling::Indirect);
            let Some(variable) = self.variable(home.variable, home.location, reading.fragment)
            else {
                continue;
            };
            self.scratch.inputs.clear();
            self.scratch
                .inputs
                .extend(self.scratch.layout.address_of(function, home.object).map(Input::Address));
            self.program.events[row].action = self.assign(
                variable,
                reading.body.filter(|_| reading.values.range().len() == 1),
                false,
            );
        }
        true
    }
}
