//! Allocated code in which every variable stays live: the first few in saved registers, the rest in spill slots.
//!
//! Each statement leaves each variable where it found it, so that any control flow can join them.

use mirecs_engine::debug::{Op, ValueRef};
use mirecs_engine::ir::{FrameIndex, Inst, LiveIn, MemoryFlags, ObjectKind, Operand};
use mirecs_engine::target::PhysReg;
use mirecs_engine::target::shapes::Shape;
use smallvec::SmallVec;

use super::builder::Builder;
use super::graph::{Exit, Graph};
use super::stack::{Features, Stack};
use super::{Form, Pattern};

/// Keeps a frame within the 16 MiB that AArch64 reaches in two instructions.
const MOST_SPARE_SLOTS: usize = 1_500_000;
/// About how many instructions an epilogue has.
const EPILOGUE: usize = 6;

struct Steady<'a, 'b> {
    builder: &'a mut Builder<'b>,
    stack: Stack,
    /// The saved registers, which hold the first variables.
    registers: Vec<PhysReg>,
    /// The slot of each variable, and after them of the end of the chain of substitutions.
    slots: Vec<FrameIndex>,
    unused_slots: std::ops::Range<u32>,
    links: Vec<ValueRef>,
}

pub fn fill(builder: &mut Builder, graph: &Graph) {
    let (options, palette) = (builder.options, builder.palette);
    let registers = palette.saved[..options.variables.min(palette.saved.len())].to_vec();
    let spare = if options.pattern == Pattern::Slots { options.instructions / 4 } else { 0 };
    let used = options.variables as u32 + 1;
    let unused_slots = used..used + spare.min(MOST_SPARE_SLOTS) as u32;
    builder.start_block(graph);
    let objects = std::iter::repeat_n((ObjectKind::SpillSlot, 8), unused_slots.end as usize);
    let stack = Stack::enter(builder, Features::default(), &registers, objects);
    let live: Vec<_> = registers.iter().copied().map(LiveIn::from).collect();
    let slots = (0..used).map(FrameIndex).collect();
    let mut code = Steady { builder, stack, registers, slots, unused_slots, links: Vec::new() };
    code.initialise();

    for (index, exit) in graph.exits.iter().enumerate() {
        if index != 0 {
            let block = code.builder.start_block(graph);
            code.builder.function.set_block_live_ins(block, &live);
        }
        if options.pattern == Pattern::Inlined {
            code.assign_local();
        }
        while code.builder.has_room(graph, EPILOGUE) {
            code.statement();
        }
        if *exit == Exit::Return {
            code.stack.leave(code.builder);
        }
        let condition = code.builder.pick(&code.registers);
        code.builder.branch(exit, condition.into());
    }
}

impl Steady<'_, '_> {
    fn emit(&mut self, shape: Shape) -> Inst {
        self.builder.emit(shape).expect("every target has the basic shapes")
    }

    fn transfer(&mut self, access: MemoryFlags, reg: PhysReg, variable: usize) {
        self.stack.transfer(self.builder, access, reg, (self.slots[variable], 0), 8);
    }

    /// Moves a variable into its slot. Without references, llc's allocator says so, or else LLVM would soon lose it.
    fn spill(&mut self, reg: PhysReg, index: usize) {
        self.transfer(MemoryFlags::STORE, reg, index);
        if self.builder.options.form == Form::Values {
            let (base, offset) = self.stack.address(self.builder, self.slots[index]);
            let ops: SmallVec<[Op; 2]> = Op::adding(offset.into()).collect();
            let variable = self.builder.declarations.variables[index];
            self.builder.assign(variable, &[Operand::read(base)], &ops, true);
        }
    }

    fn add(&mut self, to: PhysReg, from: PhysReg, other: PhysReg) -> Inst {
        self.emit(Shape::Add { to: to.into(), from: from.into(), other: other.into(), bytes: 8 })
    }

    /// Reads each variable from an array that the first argument points to.
    fn initialise(&mut self) {
        let (palette, variables) = (self.builder.palette, &self.builder.declarations.variables);
        let has_chain = self.builder.options.pattern == Pattern::Substitutions;
        for index in 0..variables.len() + usize::from(has_chain) {
            let home = self.registers.get(index).copied();
            let to = home.unwrap_or(palette.scratch);
            let (base, offset) = (palette.arguments[0].into(), 8 * (index % 4096) as i32);
            let load = self.emit(Shape::Load { to: to.into(), base, offset, bytes: 8 });
            if let Some(&variable) = variables.get(index) {
                self.builder.assign_result(variable, load);
            } else if let Operand::ValueRef(end) = self.builder.result(load) {
                self.links = self.builder.chain(end, self.builder.options.instructions / 4 + 1);
            }
            if home.is_none() {
                self.spill(to, index);
            }
        }
    }

    /// Gives the current inlined call's variable the value of one of the function's.
    fn assign_local(&mut self) {
        let (to, from) = (self.builder.palette.scratch, self.builder.pick(&self.registers));
        let sum = self.add(to, from, from);
        if let Some(local) = self.builder.extra() {
            self.builder.assign_result(local, sum);
        }
    }

    /// Brings a variable into a register: its own, or else `scratch`.
    fn fetch(&mut self, variable: usize, scratch: PhysReg) -> PhysReg {
        self.registers.get(variable).copied().unwrap_or_else(|| {
            self.transfer(MemoryFlags::LOAD, scratch, variable);
            scratch
        })
    }

    fn statement(&mut self) {
        let (palette, variables) = (self.builder.palette, &self.builder.declarations.variables);
        let (scratch, argument) = (palette.scratch, palette.arguments[0]);
        let hot = self.builder.rng.usize(..self.registers.len());
        let index =
            if self.builder.one_in(4) { hot } else { self.builder.rng.usize(..variables.len()) };
        let other = self.registers[hot];
        match self.builder.rng.u8(..16) {
            ..8 => {
                let reg = self.fetch(index, scratch);
                let sum = self.add(reg, reg, other);
                self.builder.assign_result(variables[index], sum);
                if reg == scratch {
                    if let Some(slot) = self.unused_slots.next() {
                        self.slots[index] = FrameIndex(slot);
                    }
                    self.spill(reg, index);
                }
            }
            8..12 => {
                let from = self.fetch(index, scratch);
                self.add(argument, from, other);
                self.emit(Shape::Store {
                    from: argument.into(),
                    base: other.into(),
                    offset: 0,
                    bytes: 8,
                });
            }
            12..14 => {
                let from = self.fetch(index, scratch).into();
                self.emit(Shape::Copy { to: argument.into(), from, bytes: 8 });
                self.builder.call();
            }
            // A register is lent out, and its variable waits in a slot.
            _ => {
                self.transfer(MemoryFlags::STORE, other, hot);
                let value = self.builder.rng.i16(-100..1000);
                self.emit(Shape::Constant { to: other.into(), value, bytes: 8 });
                self.add(scratch, other, other);
                self.transfer(MemoryFlags::LOAD, other, hot);
            }
        }
        if let Some(extra) = self.builder.extra().filter(|_| !self.links.is_empty()) {
            let link = Operand::ValueRef(self.builder.pick(&self.links));
            self.builder.assign(extra, &[link], &[], false);
        }
    }
}
