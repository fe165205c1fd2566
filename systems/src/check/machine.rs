//! The symbols in registers and in the frame, and what instructions do to them.

use std::collections::BTreeMap;
use std::ops::Range;

use mirecs_engine::ir::{Function, Inst, InstFlags, MemoryFlags, MemoryTarget, ObjectKind};
use mirecs_engine::ir::{Operand, Reg};
use mirecs_engine::target::effects::{
    Address, Effect, Stored, Upper, keeps_rest_of_root, zeroes_upper_half,
};
use mirecs_engine::target::{Opcode, PhysReg, RegPart, RootReg};

use super::code::{effects, is_call, is_meta, masks};
use super::frame::{Base, Layout, Slot};
use super::symbols::{Byte, Pairs, Value, address, as_address, as_number, constant, entry};

/// The function that a [`Machine`] runs.
pub struct Program<'a> {
    pub function: &'a Function,
    pub layout: Layout,
}

impl Program<'_> {
    fn part(&self, reg: PhysReg) -> RegPart {
        self.function.target().reg_part(reg).expect("the registers in effects have parts")
    }

    fn stack_root(&self) -> RootReg {
        self.part(self.function.target().stack_pointer()).root
    }

    /// The stack objects that the memory operands of `inst` name for such an access, with their offsets.
    fn named_objects(
        &self,
        inst: Inst,
        access: MemoryFlags,
    ) -> impl Iterator<Item = (ObjectKind, Range<Slot>, i64)> {
        self.function.memory(inst).iter().filter_map(move |memory| match memory.target {
            MemoryTarget::Frame(object) if memory.flags.contains(access) => {
                Some((self.function.frame[object].kind, self.layout.object(object)?, memory.offset))
            }
            _ => None,
        })
    }

    fn names_spill_slot(&self, inst: Inst, access: MemoryFlags) -> bool {
        let mut objects = self.named_objects(inst, access).peekable();
        objects.peek().is_some() && objects.all(|(kind, ..)| kind == ObjectKind::SpillSlot)
    }
}

/// What the registers and the frame hold. A byte that is missing equals no other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    /// The low bytes of each root.
    pub registers: BTreeMap<RootReg, Value>,
    /// The bytes of the frame that no pointer reaches.
    pub private: BTreeMap<Slot, Byte>,
    /// The others.
    exposed: BTreeMap<Slot, Byte>,
    opaque_count: u32,
}

/// What an effect writes, worked out before the instruction has changed anything.
enum Write {
    Register(RegPart, Value, Upper),
    Frame { slot: Slot, value: Value, is_private: bool },
    Wipe(Range<Slot>),
    ThroughPointer,
}

impl Machine {
    /// The machine on entry. Only the registers that `sides` mention can matter.
    pub fn on_entry(program: &Program, sides: [&Function; 2]) -> Self {
        let target = program.function.target();
        let mut machine = Self::default();
        for side in sides {
            let operands = side.all_insts().flat_map(|inst| side.operands(inst));
            for reg in operands.filter_map(Operand::as_physical) {
                if let Some(RegPart { root, .. }) = target.reg_part(reg) {
                    let whole = || entry(root, 0..target.root_bytes(root));
                    machine.registers.entry(root).or_insert_with(whole);
                }
            }
        }
        machine.set_stack(program, program.layout.entry_stack);
        machine
    }

    /// What both machines agree on.
    pub fn meet(&self, other: &Self, pairs: &mut Pairs) -> Self {
        let registers = self.registers.iter().filter_map(|(root, value)| {
            let bytes = value.iter().zip(other.registers.get(root)?);
            Some((*root, bytes.map(|(&a, &b)| pairs.meet(a, b)).collect()))
        });
        let registers = registers.collect();
        let mut meet_frames = |a: &BTreeMap<Slot, Byte>, b: &BTreeMap<Slot, Byte>| {
            a.iter().filter_map(|(slot, &a)| Some((*slot, pairs.meet(a, *b.get(slot)?)))).collect()
        };
        let private = meet_frames(&self.private, &other.private);
        let exposed = meet_frames(&self.exposed, &other.exposed);
        Self { registers, private, exposed, opaque_count: pairs.count() }
    }

    fn fresh(&mut self) -> Byte {
        self.opaque_count += 1;
        Byte::Opaque(self.opaque_count - 1)
    }

    /// The low bytes of a root, at least `bytes` of them. Those that had no symbol get one.
    fn root_mut(&mut self, root: RootReg, bytes: usize) -> &mut Value {
        let value = self.registers.entry(root).or_default();
        let missing = bytes.saturating_sub(value.len()) as u32;
        value.extend((self.opaque_count..self.opaque_count + missing).map(Byte::Opaque));
        self.opaque_count += missing;
        value
    }

    /// The bytes of part of a register.
    pub fn register(&mut self, RegPart { root, offset, bytes }: RegPart) -> Value {
        let range = usize::from(offset)..usize::from(offset + bytes);
        Value::from_slice(&self.root_mut(root, range.end)[range])
    }

    /// Where in the frame a root points, if that is known.
    pub fn pointer(&self, root: RootReg) -> Option<Slot> {
        as_address(self.registers.get(&root)?)
    }

    /// Where the stack pointer points, if that is known.
    pub fn stack(&self, program: &Program) -> Option<Slot> {
        self.pointer(program.stack_root())
    }

    /// Points the stack pointer at `top`.
    pub fn set_stack(&mut self, program: &Program, top: Slot) {
        self.registers.insert(program.stack_root(), address(top));
    }

    /// Whether `slot` lies below the stack pointer and its red zone.
    pub fn is_dead(&self, program: &Program, slot: Slot) -> bool {
        let red_zone = program.function.triple.red_zone_bytes();
        self.stack(program).is_some_and(|top| is_below(slot, top, red_zone))
    }

    /// Whether no pointer reaches `slot`.
    pub fn is_private(&self, program: &Program, slot: Slot) -> bool {
        self.private.contains_key(&slot) || program.layout.private_bytes_from(slot).is_some()
    }

    /// The `bytes` of the frame from `start` on.
    pub fn frame(&mut self, program: &Program, start: Slot, bytes: usize) -> Value {
        let is_dead = self.is_dead(program, start);
        let read = |index| {
            let Some(slot) = start.plus(index as i64).filter(|_| !is_dead) else {
                return self.fresh();
            };
            if let Some(&byte) = self.private.get(&slot).or_else(|| self.exposed.get(&slot)) {
                return byte;
            }
            let byte = self.fresh();
            self.put(program, slot, byte, false);
            byte
        };
        (0..bytes).map(read).collect()
    }

    fn put(&mut self, program: &Program, slot: Slot, byte: Byte, is_private: bool) {
        let (into, other) = match is_private || program.layout.private_bytes_from(slot).is_some() {
            true => (&mut self.private, &mut self.exposed),
            false => (&mut self.exposed, &mut self.private),
        };
        into.insert(slot, byte);
        other.remove(&slot);
    }

    /// Forgets the bytes of the frame for which `is_wiped` holds.
    pub fn wipe(&mut self, is_wiped: impl Fn(&Slot) -> bool) {
        self.private.retain(|slot, _| !is_wiped(slot));
        self.exposed.retain(|slot, _| !is_wiped(slot));
    }

    /// The byte of the frame at which an access of `inst` starts, if that is known.
    pub fn locate(&self, program: &Program, inst: Inst, at: Address) -> Option<Slot> {
        if at.indexed {
            return None;
        }
        if let Some(base) = self.base_of(program, at) {
            return base.plus(at.offset);
        }
        // Past scalable vectors or a large offset the address is opaque, but a spill still names its slot.
        let [memory] = program.function.memory(inst) else { return None };
        let (kind, object, offset) = program.named_objects(inst, memory.flags).next()?;
        let is_access = |e: &&Effect| matches!(e, Effect::Load { .. } | Effect::Store { .. });
        let is_alone = effects(program.function, inst).iter().filter(is_access).count() == 1;
        object.start.plus(offset).filter(|_| kind == ObjectKind::SpillSlot && is_alone)
    }

    fn base_of(&self, program: &Program, at: Address) -> Option<Slot> {
        self.pointer(program.function.target().reg_part(at.base)?.root)
    }

    /// The bytes of the frame that a store may write, other than those that any pointer may.
    pub fn reach(
        &self,
        program: &Program,
        inst: Inst,
        at: Address,
        bytes: Option<u32>,
    ) -> Vec<Range<Slot>> {
        if let Some((start, bytes)) = self.locate(program, inst, at).zip(bytes) {
            return vec![start.extent(bytes.into())];
        }
        if program.function.memory(inst).is_empty()
            && let Some(Slot { base, .. }) = self.base_of(program, at)
        {
            // It is aimed at the frame, and nothing says at which object.
            let from = self.locate(program, inst, at).map_or(i32::MIN, |start| start.offset);
            return vec![Slot { base, offset: from }..Slot { base, offset: i32::MAX }];
        }
        program.named_objects(inst, MemoryFlags::STORE).map(|(_, object, _)| object).collect()
    }

    /// Runs one instruction. The head of a bundle leaves everything to its members.
    pub fn execute(&mut self, program: &Program, inst: Inst) {
        let function = program.function;
        if is_meta(function, inst) || function.opcode(inst) == Opcode::BUNDLE {
            return;
        }
        let stack_before = self.stack(program);
        let mut writes = Vec::new();
        for effect in effects(function, inst) {
            self.evaluate(program, inst, effect, &mut writes);
        }
        self.destroy_registers(program, inst);
        let mut has_stored = false;
        for write in writes {
            has_stored |= matches!(write, Write::Frame { .. });
            self.write(program, write);
        }

        let (is_call, stack) = (is_call(function, inst), self.stack(program));
        if is_call {
            self.exposed.clear();
        }
        if let Some(top) = stack.filter(|_| is_call || has_stored || stack != stack_before) {
            let spared = if is_call { 0 } else { function.triple.red_zone_bytes() };
            self.wipe(|&slot| is_below(slot, top, spared));
        }
    }

    fn evaluate(&mut self, program: &Program, inst: Inst, effect: Effect, writes: &mut Vec<Write>) {
        let mut low = |reg, bytes| self.register(RegPart { bytes, ..program.part(reg) });
        let whole = |reg| RegPart { offset: 0, ..program.part(reg) };
        let (to, value, upper) = match effect {
            Effect::Copy { to, from, bytes, upper } => (program.part(to), low(from, bytes), upper),
            Effect::Constant { to, value, bytes } => {
                (whole(to), constant(value.into(), bytes.into()), Upper::Unknown)
            }
            Effect::Insert { to, keep, value } => {
                let old = low(to, 8).into_iter().zip(keep.to_le_bytes()).zip(value.to_le_bytes());
                let new = old.map(|((old, keep), set)| match (old, keep, set) {
                    (_, 0xff, 0) => old,
                    (_, 0, _) => Byte::Constant(set),
                    (Byte::Constant(old), ..) => Byte::Constant(old & keep | set),
                    _ => self.fresh(),
                });
                (whole(to), new.collect(), Upper::Unknown)
            }
            Effect::Offset { to, from, amount } => {
                let old = low(from, 8);
                let sum = match (as_address(&old), as_number(&old)) {
                    (Some(slot), _) => slot.plus(amount).map(address),
                    (_, Some(old)) => Some(constant(old.wrapping_add_signed(amount).into(), 8)),
                    _ => None,
                };
                (whole(to), sum.unwrap_or_else(|| self.unknown(8)), Upper::Unknown)
            }
            Effect::Align { to, from } => {
                let is_realignment = program.layout.realignment == Some(inst)
                    && as_address(&low(from, 8)).is_some_and(|slot| slot.base == Base::Cfa);
                let aligned = address(Slot { base: Base::Aligned, offset: 0 });
                (whole(to), if is_realignment { aligned } else { self.unknown(8) }, Upper::Unknown)
            }
            Effect::Load { to, address, bytes, upper } => {
                let value = match self.locate(program, inst, address) {
                    Some(slot) => self.frame(program, slot, bytes.into()),
                    None => self.unknown(bytes),
                };
                (program.part(to), value, upper)
            }
            Effect::Store { value, address, bytes } => {
                return self.evaluate_store(program, inst, value, address, bytes, writes);
            }
        };
        writes.push(Write::Register(to, value, upper));
    }

    fn unknown(&mut self, bytes: u8) -> Value {
        (0..bytes).map(|_| self.fresh()).collect()
    }

    fn evaluate_store(
        &mut self,
        program: &Program,
        inst: Inst,
        stored: Stored,
        at: Address,
        bytes: Option<u32>,
        writes: &mut Vec<Write>,
    ) {
        let exact = self.locate(program, inst, at).zip(bytes);
        let mut is_private = program.names_spill_slot(inst, MemoryFlags::STORE);
        let (slot, value) = match (exact, stored) {
            (Some((slot, bytes)), Stored::Constant(number)) => {
                (slot, constant(number.into(), bytes as usize))
            }
            (Some((slot, bytes)), Stored::Register(reg)) => {
                is_private |= program.function.flags(inst).contains(InstFlags::FRAME_SETUP)
                    && program.function.triple.callee_saved().contains(&reg);
                (slot, self.register(RegPart { bytes: bytes as u8, ..program.part(reg) }))
            }
            _ => {
                writes.extend(self.reach(program, inst, at, bytes).into_iter().map(Write::Wipe));
                return writes.extend(exact.is_none().then_some(Write::ThroughPointer));
            }
        };
        writes.push(Write::Frame { slot, value, is_private });
    }

    fn destroy_registers(&mut self, program: &Program, inst: Inst) {
        let (function, target) = (program.function, program.function.target());
        // A call gives the stack pointer back as it found it, whatever its operands say.
        let spared = if is_call(function, inst) { program.stack_root().bit() } else { 0 };
        let defs = || {
            function.defs(inst).filter_map(|def| match def.reg {
                Reg::Physical(reg) => Some(reg),
                Reg::Virtual(_) => None,
            })
        };
        let mut destroyed = 0;
        for def in defs() {
            if keeps_rest_of_root(function, inst, def) {
                let part = program.part(def);
                let unknown = self.unknown(part.bytes);
                self.write(program, Write::Register(part, unknown, Upper::Unknown));
            } else {
                destroyed |= target.written_roots(def) & !spared;
            }
        }
        for mask in masks(function, inst).map(|mask| target.custom_mask_effect(mask)) {
            destroyed |= mask.clobbered & !program.stack_root().bit();
            let halved = self.registers.iter_mut().filter(|(r, _)| mask.low_only & r.bit() != 0);
            halved.for_each(|(_, value)| value.truncate(mask.low_bytes.into()));
        }
        if destroyed != 0 {
            self.registers.retain(|root, _| destroyed & root.bit() == 0);
        }
        for def in defs().filter(|&def| zeroes_upper_half(function, inst, def)) {
            self.root_mut(program.part(def).root, 8)[4..].fill(Byte::Constant(0));
        }
    }

    fn write(&mut self, program: &Program, write: Write) {
        match write {
            Write::Register(RegPart { root, offset, .. }, value, upper) => {
                let range = usize::from(offset)..usize::from(offset) + value.len();
                let bytes = self.root_mut(root, range.end);
                bytes[range.clone()].copy_from_slice(&value);
                if upper == Upper::Zero {
                    bytes.truncate(range.end);
                    let width = program.function.target().root_bytes(root);
                    bytes.resize(width.into(), Byte::Constant(0));
                }
            }
            Write::Frame { slot, value, is_private } => {
                let slots = (0..).map_while(|index| slot.plus(index));
                slots.zip(value).for_each(|(slot, byte)| self.put(program, slot, byte, is_private));
            }
            Write::Wipe(range) => self.wipe(|slot| range.contains(slot)),
            Write::ThroughPointer => self.exposed.clear(),
        }
    }
}

/// Whether `slot` lies more than `spared` bytes below `top`. A realigned area lies below the rest.
fn is_below(slot: Slot, top: Slot, spared: u32) -> bool {
    match slot.base == top.base {
        true => i64::from(slot.offset) + i64::from(spared) < i64::from(top.offset),
        false => slot.base == Base::Aligned,
    }
}
