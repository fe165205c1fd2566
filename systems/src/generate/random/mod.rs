//! Allocated code that does anything, in so few registers and slots that values keep meeting and colliding.

mod assignments;

use mirecs_engine::ir::{
    FrameIndex, FrameObject, FrameVariable, Inst, MemoryFlags, ObjectKind, Reg,
};
use mirecs_engine::target::PhysReg;
use mirecs_engine::target::shapes::Shape;

use super::builder::Builder;
use super::graph::{Exit, Graph};
use super::stack::{Features, Stack};
use assignments::Assignments;

/// The frame's first objects: spill slots, of which the first two can take a pair, and then a local.
const OBJECTS: [(ObjectKind, i32); 6] = {
    use ObjectKind::SpillSlot as Spill;
    [(Spill, 8), (Spill, 8), (Spill, 16), (Spill, 4), (Spill, 4), (ObjectKind::Default, 16)]
};
const LOCAL: FrameIndex = FrameIndex(5);
/// About how many instructions an epilogue has.
const EPILOGUE: usize = 4;

struct Random<'a, 'b> {
    builder: &'a mut Builder<'b>,
    stack: Stack,
    general: Vec<PhysReg>,
    /// An immutable argument on the stack.
    argument: FrameIndex,
    assignments: Assignments,
}

pub fn fill(builder: &mut Builder, graph: &Graph) {
    let palette = builder.palette;
    let saved = &palette.saved[..builder.rng.usize(..3)];
    let general = [&palette.arguments[..2], &[palette.scratch], saved].concat();
    let [has_frame_pointer, is_realigned, has_dynamic_allocation] =
        [3, 6, 8].map(|n| builder.one_in(n));
    let features = Features { has_frame_pointer, is_realigned, has_dynamic_allocation };
    builder.function.properties.exposes_returns_twice = builder.one_in(40);
    builder.start_block(graph);
    let mut assignments = Assignments::new(builder);
    assignments.parameters(builder);
    let stack = Stack::enter(builder, features, saved, OBJECTS.into_iter());

    let frame = &mut builder.function.frame;
    let (id, size, alignment) = (frame.objects.len() as u32, 8, 8);
    let (is_fixed, is_immutable) = (true, true);
    frame.objects.push(FrameObject {
        id,
        size,
        alignment,
        is_fixed,
        is_immutable,
        ..Default::default()
    });
    if builder.one_in(3) {
        let (variable, location) = (builder.declarations.extra, builder.location);
        let home =
            FrameVariable { object: LOCAL, variable, expression: Default::default(), location };
        builder.function.frame.variables.push(home);
    }

    let mut code = Random { builder, stack, general, argument: FrameIndex(id), assignments };
    let mut displacements = vec![0; graph.exits.len()];
    for (index, exit) in graph.exits.iter().enumerate() {
        if index != 0 {
            code.builder.start_block(graph);
        }
        code.stack.displacement = displacements[index];
        if graph.is_landing_pad[index] {
            code.builder.label();
        }
        if graph.predecessor_counts[index] > 1 && code.builder.rng.bool() {
            code.assign(None);
        }
        while code.builder.has_room(graph, EPILOGUE) {
            code.statement();
        }
        // Pushes stay on the stack into blocks that nothing else leads to.
        if !graph.successors(index).all(|to| graph.owns(index, to))
            || matches!(exit, Exit::Invoke(_))
        {
            code.adjust_stack(code.stack.displacement);
        }
        graph
            .successors(index)
            .for_each(|to| displacements[to.0 as usize] = code.stack.displacement);
        code.finish_block(exit);
    }
}

impl Random<'_, '_> {
    fn general(&mut self) -> Reg {
        self.builder.pick(&self.general).into()
    }

    fn any_register(&mut self) -> PhysReg {
        let vectors = self.builder.palette.vectors;
        let choices = if self.builder.one_in(6) { &vectors[..] } else { &self.general };
        self.builder.pick(choices)
    }

    fn size(&mut self) -> u8 {
        self.builder.pick(&[1, 2, 4, 4, 4, 8, 8, 8, 8, 8, 8, 8])
    }

    fn assign(&mut self, result: Option<Inst>) {
        let (reg, object) = (self.any_register(), FrameIndex(self.builder.rng.u32(..=LOCAL.0)));
        self.assignments.assign(self.builder, &self.stack, result, reg, object);
    }

    fn adjust_stack(&mut self, amount: i32) {
        let sp = self.builder.function.target().stack_pointer().into();
        if amount != 0 {
            self.builder.emit(Shape::Offset { to: sp, from: sp, amount });
            self.stack.displacement -= amount;
        }
    }

    fn finish_block(&mut self, exit: &Exit) {
        match exit {
            Exit::Return => self.stack.leave(self.builder),
            Exit::Invoke(_) => {
                self.builder.label();
                self.builder.call();
                self.builder.label();
                // The landing pad must not see these.
                for _ in 0..self.builder.rng.u8(..3) {
                    let result = self.memory();
                    self.assign(result);
                }
            }
            _ => {}
        }
        let condition = self.general();
        self.builder.branch(exit, condition);
    }

    fn statement(&mut self) {
        if self.builder.one_in(5) {
            let is_missing = self.builder.one_in(8);
            let location = self.builder.pick(&self.builder.declarations.locations);
            self.builder.location = if is_missing { Default::default() } else { location };
        }
        let result = match self.builder.rng.u8(..32) {
            ..12 => {
                let shape = self.arithmetic();
                self.builder.emit(shape)
            }
            12..22 => self.memory(),
            22..25 => self.stack_change(),
            25 | 26 => Some(self.builder.call()),
            27 => {
                let shapes = [self.arithmetic(), self.arithmetic()];
                self.builder.emit_bundle(&shapes)
            }
            _ => return self.assign(None),
        };
        if result.is_some() && self.builder.one_in(3) {
            self.assign(result);
        }
    }

    fn arithmetic(&mut self) -> Shape {
        let (to, from, bytes) = (self.general(), self.general(), self.size());
        let value = self.builder.pick(&[0, 0, 1, 5, 5, -1, 300]);
        match self.builder.rng.u8(..20) {
            ..5 => Shape::Copy { to, from, bytes },
            5 | 6 => {
                let [to, from] = [self.any_register(), self.any_register()].map(Reg::from);
                Shape::Copy { to, from, bytes: self.builder.pick(&[4, 8, 8, 16]) }
            }
            7 | 8 => {
                Shape::Extend { to, from, bytes: bytes.min(4), is_signed: self.builder.rng.bool() }
            }
            9..12 => Shape::Constant { to, value, bytes },
            12 => Shape::Patch { to, value: value as u8 & 0x7f, lane: self.builder.rng.u8(..) },
            13 if to != from => Shape::Swap { a: to, b: from },
            14 => Shape::Offset { to, from, amount: value.into() },
            15 => {
                let (from, amount) = self.stack.address(self.builder, LOCAL);
                Shape::Offset { to, from, amount }
            }
            _ => Shape::Add { to, from, other: self.general(), bytes },
        }
    }

    fn memory(&mut self) -> Option<Inst> {
        use MemoryFlags as Access;
        let (first, second) = (self.general(), self.general());
        let word = FrameIndex(self.builder.rng.u32(..3));
        let (base, offset) = self.stack.address(self.builder, word);
        let (shape, access) = match self.builder.rng.u8(..20) {
            ..8 => return self.transfer(Access::STORE),
            8..13 => return self.transfer(Access::LOAD),
            13 => {
                let reg = self.any_register();
                return self.stack.transfer(self.builder, Access::LOAD, reg, (self.argument, 0), 8);
            }
            14 => (Shape::StoreZero { base, offset }, Access::STORE),
            15 => (Shape::AddToMemory { from: first, base, offset }, Access::LOAD | Access::STORE),
            16 | 17 => return self.pair([first, second]),
            18 => {
                return self.builder.emit(Shape::Load {
                    to: first,
                    base: second,
                    offset: 0,
                    bytes: 8,
                });
            }
            _ => return self.store_through_pointer(first, second),
        };
        let inst = self.builder.emit(shape)?;
        self.builder.note_accesses(inst, access, 8, [(word, 0)]);
        Some(inst)
    }

    /// Loads or stores all of an object, or some of it.
    fn transfer(&mut self, access: MemoryFlags) -> Option<Inst> {
        let object = self.builder.pick(&[0, 0, 0, 1, 1, 2, 2, 3, 4, LOCAL.0]);
        let (reg, size) = (self.any_register(), OBJECTS[object as usize].1 as u8);
        let widest = if self.general.contains(&reg) { size.min(8) } else { size };
        let bytes = if self.builder.one_in(4) { self.size().min(widest) } else { widest };
        let within = i32::from(self.builder.rng.u8(..size / bytes) * bytes);
        self.stack.transfer(self.builder, access, reg, (FrameIndex(object), within), bytes)
    }

    fn pair(&mut self, registers: [Reg; 2]) -> Option<Inst> {
        let (base, offset) = self.stack.address(self.builder, FrameIndex(0));
        let (shape, access) = match registers[0] != registers[1] && self.builder.rng.bool() {
            true => (Shape::LoadPair { to: registers, base, offset }, MemoryFlags::LOAD),
            false => (Shape::StorePair { from: registers, base, offset }, MemoryFlags::STORE),
        };
        let inst = self.builder.emit(shape)?;
        self.builder.note_accesses(inst, access, 8, [(FrameIndex(0), 0), (FrameIndex(1), 0)]);
        Some(inst)
    }

    /// Stores through a pointer that was just loaded, or with an index into the local.
    fn store_through_pointer(&mut self, from: Reg, base: Reg) -> Option<Inst> {
        if self.builder.rng.bool() {
            self.builder.emit(Shape::Load { to: base, base: from, offset: 0, bytes: 8 });
            self.builder.emit(Shape::Store { from, base, offset: 0, bytes: 8 });
        } else {
            let (frame, amount) = self.stack.address(self.builder, LOCAL);
            self.builder.emit(Shape::Offset { to: base, from: frame, amount });
            let inst = self.builder.emit(Shape::StoreIndexed { from, base, index: from })?;
            self.builder.note_accesses(inst, MemoryFlags::STORE, 8, [(LOCAL, 0)]);
        }
        None
    }

    fn stack_change(&mut self) -> Option<Inst> {
        let (reg, step) = (self.general(), self.builder.palette.push_bytes);
        let is_displaced = self.stack.displacement != 0;
        match self.builder.rng.u8(..6) {
            ..3 if self.stack.features.has_dynamic_allocation && !is_displaced => {
                self.builder.emit(Shape::Allocate(reg));
            }
            ..3 if is_displaced => {
                self.stack.displacement -= step;
                return self.builder.emit(Shape::Pop(reg));
            }
            3 => self.adjust_stack(if is_displaced { self.stack.displacement } else { -16 }),
            _ => {
                self.stack.displacement += step;
                self.builder.emit(Shape::Push(reg));
            }
        }
        None
    }
}
