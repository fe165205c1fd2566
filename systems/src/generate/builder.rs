//! Appends blocks, instructions and assignments to a function.

use std::sync::Arc;

use fastrand::Rng;
use mirecs_engine::debug::{DebugLoc, InstNumber, Metadata, Op, ValueRef, dw};
use mirecs_engine::ir::{
    Block, BlockAttributes, Edge, FrameIndex, Function, Inst, InstFlags, MemoryAccess, MemoryFlags,
    MemoryTarget, Operand, Referent, Reg, RegFlags, Symbol, SymbolId,
};
use mirecs_engine::target::Opcode;
use mirecs_engine::target::shapes::{Palette, Shape, Spelling};

use super::declarations::{Declarations, Declared};
use super::graph::{Exit, Graph};
use super::{Form, Options, Pattern, Stage};

/// Pushes the first operand of a variadic expression.
pub const FIRST: Op = Op::with(dw::LLVM_ARG, 0);

pub struct Builder<'a> {
    pub options: &'a Options,
    pub declarations: &'a Declarations,
    pub function: Function,
    pub palette: Palette,
    pub rng: Rng,
    /// What new instructions get.
    pub location: DebugLoc,
    /// What new instructions get.
    pub flags: InstFlags,
    spelling: Spelling,
    operands: Vec<Operand>,
    ops: Vec<Op>,
    edges: Vec<Edge>,
}

impl<'a> Builder<'a> {
    pub fn new(
        options: &'a Options,
        declarations: &'a Declarations,
        metadata: Arc<Metadata>,
    ) -> Self {
        let name = metadata.strings[declarations.name].to_owned();
        let mut function = Function::new(&name, options.triple, metadata);
        let is_ssa = options.stage == Stage::Ssa;
        function.subprogram = Some(declarations.subprogram);
        let properties = &mut function.properties;
        properties.uses_instr_refs = options.form == Form::References;
        // Random code reads registers that calls have destroyed.
        properties.tracks_liveness = is_ssa || options.pattern != Pattern::Random;
        (properties.is_ssa, properties.no_phis) = (is_ssa, !is_ssa);
        properties.no_virtual_registers = !is_ssa;
        Self {
            options,
            declarations,
            palette: function.target().palette(),
            spelling: Spelling::new(function.target(), options.stage != Stage::Final),
            function,
            rng: Rng::with_seed(declarations.seed),
            location: declarations.locations[0],
            flags: InstFlags::empty(),
            operands: Vec::new(),
            ops: Vec::new(),
            edges: Vec::new(),
        }
    }

    /// True once in so many times.
    pub fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    /// Any of `choices`, which is not empty.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Starts the next block of the graph.
    pub fn start_block(&mut self, graph: &Graph) -> Block {
        let index = self.function.block_count();
        let is_landing_pad = graph.is_landing_pad[index];
        let attributes = BlockAttributes { is_landing_pad, ..Default::default() };
        let block = self.function.push_block(attributes, 0);
        self.edges.clear();
        self.edges.extend(graph.successors(index).map(Edge::to));
        self.function.set_successors(block, &self.edges);
        if self.options.pattern == Pattern::Inlined {
            let depth = index.min(graph.exits.len() - 1 - index);
            let locations = &self.declarations.locations;
            self.location = locations[depth.min(locations.len() - 1)];
        }
        block
    }

    /// Whether the current block has fewer than its share of the instructions that are left, with `reserve` kept back.
    pub fn has_room(&self, graph: &Graph, reserve: usize) -> bool {
        let block = self.function.block_count() - 1;
        let used = self.function.inst_range(Block(block as u32));
        let left = self.options.instructions.saturating_sub(used.start + reserve);
        // A statement is a few instructions, and the block still needs its branch.
        used.len() + 2 < left / (graph.exits.len() - block)
    }

    /// The branch that ends a block, on the value of `reg`.
    pub fn branch(&mut self, exit: &Exit, reg: Reg) {
        self.emit(match *exit {
            Exit::Fall | Exit::Invoke(_) => return,
            Exit::Jump(to) => Shape::Jump(Block(to)),
            Exit::Branch(to) => Shape::BranchIfZero(reg, Block(to)),
            Exit::Switch(_) => Shape::JumpTo(reg),
            Exit::Return => Shape::Return,
        });
    }

    /// Appends an instruction.
    pub fn push(&mut self, opcode: Opcode, operands: &[Operand]) -> Inst {
        let row = self.function.new_row(opcode, operands);
        self.function.push(row.with_location(self.location).with_flags(self.flags))
    }

    /// Appends the instructions for `shape`, if the target has them, and returns the one that does its work.
    pub fn emit(&mut self, shape: Shape) -> Option<Inst> {
        self.spelling.clear();
        self.spelling.add(shape);
        self.flush(|_| InstFlags::empty())
    }

    fn flush(&mut self, flags_at: impl Fn(usize) -> InstFlags) -> Option<Inst> {
        let mut last = None;
        for (index, (opcode, operands)) in self.spelling.insts().enumerate() {
            let row = self.function.new_row(opcode, operands).with_location(self.location);
            last = Some(self.function.push(row.with_flags(self.flags | flags_at(index))));
        }
        last
    }

    /// Appends the instructions for `shapes` as one bundle, and returns its last.
    pub fn emit_bundle(&mut self, shapes: &[Shape]) -> Option<Inst> {
        self.spelling.clear();
        shapes.iter().for_each(|&shape| self.spelling.add(shape));
        let last = self.spelling.insts().len().checked_sub(1)?;
        let registers = self.spelling.insts().flat_map(|(_, operands)| operands);
        let defs = registers.filter_map(|operand| operand.as_reg()).filter(|reg| reg.is_def());
        let defs = defs.map(|def| Operand::register(def.reg, RegFlags::DEF | RegFlags::IMPLICIT));
        let head = self.function.new_row(Opcode::BUNDLE, &Vec::from_iter(defs));
        self.function
            .push(head.with_location(self.location).with_flags(InstFlags::BUNDLED_WITH_NEXT));
        self.flush(|index| match index == last {
            true => InstFlags::BUNDLED_WITH_PREVIOUS,
            false => InstFlags::BUNDLED_WITH_PREVIOUS | InstFlags::BUNDLED_WITH_NEXT,
        })
    }

    /// Says that `inst` reaches `bytes` at each of these offsets in stack objects.
    pub fn note_accesses<const N: usize>(
        &mut self,
        inst: Inst,
        flags: MemoryFlags,
        bytes: u8,
        places: [(FrameIndex, i32); N],
    ) {
        let accesses = places.map(|(object, offset)| {
            MemoryAccess::new(flags, Some(bytes.into()), MemoryTarget::Frame(object), offset.into())
        });
        let (list, mut row) =
            (self.function.memory_lists.intern(&accesses), self.function.row(inst));
        self.function.set_memory(&mut row, list);
        self.function.set_row(inst, row);
    }

    fn symbol(&mut self, referent: Referent) -> SymbolId {
        self.function.symbols.intern(Symbol { referent, offset: 0, target_flags: 0 })
    }

    /// Appends a call.
    pub fn call(&mut self) -> Inst {
        let name = self.function.strings.intern("callee");
        let callee = self.symbol(Referent::Global(name));
        self.emit(Shape::Call(callee)).expect("every target has calls")
    }

    /// Appends an `EH_LABEL`.
    pub fn label(&mut self) {
        let name = format!(".L{}_{}", self.function.name(), self.function.inst_count());
        let name = self.function.strings.intern(&name);
        let label = self.symbol(Referent::Label(name));
        self.push(Opcode::EH_LABEL, &[Operand::Symbol(label)]);
    }

    pub fn fresh_number(&mut self) -> InstNumber {
        self.function.fresh_number().expect("the size limits leave enough numbers")
    }

    /// Gives `inst` a number.
    pub fn set_number(&mut self, inst: Inst, number: InstNumber) {
        let mut row = self.function.row(inst);
        self.function.set_number(&mut row, number);
        self.function.set_row(inst, row);
    }

    /// Appends a `DBG_PHI` that names what a register or a spill slot holds.
    pub fn name_value(&mut self, place: Operand, number: InstNumber) -> ValueRef {
        let bits = match place {
            Operand::Frame(object) => {
                Some(Operand::Imm(self.function.frame[object].size as i64 * 8))
            }
            _ => None,
        };
        let operands = [place, Operand::Imm(number.0.into()), bits.unwrap_or(place)];
        let row =
            self.function.new_row(Opcode::DBG_PHI, &operands[..2 + usize::from(bits.is_some())]);
        self.function.push(row);
        ValueRef { number, operand: 0 }
    }

    /// The first operand of `inst`, which it defines, as an operand for [`Self::assign`].
    pub fn result(&mut self, inst: Inst) -> Operand {
        match self.options.form {
            Form::Values => Operand::read(self.function.defs(inst).next().expect("a result").reg),
            Form::References => {
                let number = self.function.number(inst).unwrap_or_else(|| self.fresh_number());
                self.set_number(inst, number);
                Operand::ValueRef(ValueRef { number, operand: 0 })
            }
        }
    }

    /// Appends an assignment. `ops` name each of several values; a lone value is on the stack at their start.
    pub fn assign(
        &mut self,
        variable: Declared,
        values: &[Operand],
        ops: &[Op],
        is_indirect: bool,
    ) {
        let has_reference = values.iter().any(|value| matches!(value, Operand::ValueRef(_)));
        self.ops.clear();
        self.ops.extend((has_reference && values.len() == 1).then_some(FIRST));
        self.ops.extend(ops);
        if has_reference && is_indirect {
            let fragment = self.ops.pop_if(|op| op.code == dw::LLVM_FRAGMENT);
            self.ops.extend([Op::new(dw::DEREF)].into_iter().chain(fragment));
        }
        let expression = Operand::Expression(self.function.expressions.intern(&self.ops));
        let subject = [Operand::Metadata(variable.node), expression];
        self.operands.clear();
        let opcode = if let ([value], false) = (values, has_reference) {
            let indirection = if is_indirect { Operand::Imm(0) } else { Operand::NO_REG };
            self.operands.extend([*value, indirection].into_iter().chain(subject));
            Opcode::DBG_VALUE
        } else {
            self.operands.extend(subject.iter().chain(values));
            if has_reference { Opcode::DBG_INSTR_REF } else { Opcode::DBG_VALUE_LIST }
        };
        let row = self.function.new_row(opcode, &self.operands);
        self.function.push(row.with_location(variable.location));
    }

    /// Assigns the result of `inst` to a variable as it is.
    pub fn assign_result(&mut self, variable: Declared, inst: Inst) {
        let value = self.result(inst);
        self.assign(variable, &[value], &[], false);
    }

    /// The pattern's own variable, in the current scope if that has an instance of it.
    pub fn extra(&self) -> Option<Declared> {
        let is_outside = self.options.pattern == Pattern::Inlined
            && self.location == self.declarations.locations[0];
        (!is_outside).then_some(Declared {
            node: self.declarations.extra,
            location: self.location,
            bytes: 8,
        })
    }

    /// Makes a chain of `length` substitutions that ends at `end`, and returns each link, the nearest first.
    pub fn chain(&mut self, end: ValueRef, length: usize) -> Vec<ValueRef> {
        let mut to = end;
        let link = |_| {
            to = self.substitute(to, 0);
            to
        };
        (0..length).map(link).collect()
    }

    /// A new name for `to`, or for the part of it that a subregister index selects.
    pub fn substitute(&mut self, to: ValueRef, subreg: u32) -> ValueRef {
        let from = ValueRef { number: self.fresh_number(), operand: 0 };
        let substitution = mirecs_engine::debug::Substitution { from, to, subreg };
        self.function.substitute(substitution).expect("a fresh number closes no cycle");
        from
    }
}
