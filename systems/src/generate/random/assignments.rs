//! Every way to assign a variable.

use mirecs_engine::debug::{Fragment, InstNumber, Op, ValueRef, dw};
use mirecs_engine::ir::{FrameIndex, Inst, MemoryFlags, ObjectKind, Operand};
use mirecs_engine::target::{PhysReg, SubRegIndex};

use crate::generate::Form;
use crate::generate::builder::{Builder, FIRST};
use crate::generate::declarations::Declared;
use crate::generate::stack::Stack;

/// How a variable is computed from its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Plain,
    Computed,
    Sum,
    /// It lives in memory that its operand points to.
    Indirect,
}

const STYLES: [Style; 8] = {
    use Style::*;
    [Plain, Plain, Plain, Plain, Plain, Computed, Sum, Indirect]
};

/// What the assignments so far have left for later ones.
pub struct Assignments {
    /// Each variable mostly keeps to one style, since only equal expressions survive a join.
    styles: Vec<Style>,
    /// The values that have been named, each with its register if it has one.
    named: Vec<(ValueRef, Option<PhysReg>)>,
    /// The numbers that have been used before any instruction has them.
    promised: Vec<InstNumber>,
    /// The last `DBG_PHI` of a register, which a later one may repeat.
    last_phi: Option<(PhysReg, InstNumber)>,
}

impl Assignments {
    pub fn new(builder: &mut Builder) -> Self {
        let styles = (0..builder.options.variables).map(|_| builder.pick(&STYLES)).collect();
        Self { styles, named: Vec::new(), promised: Vec::new(), last_phi: None }
    }

    /// Gives the parameters, and most other variables, a first value.
    pub fn parameters(&mut self, builder: &mut Builder) {
        let palette = builder.palette;
        for (index, variable) in builder.declarations.variables.iter().enumerate() {
            if index < 2 || builder.rng.bool() {
                let reg = if variable.bytes > 8 {
                    palette.vectors[0]
                } else {
                    palette.arguments[index % 3]
                };
                let value = self.register(builder, reg, variable.bytes);
                self.finish(builder, index, value, reg);
            }
        }
    }

    /// Assigns some variable the result of an instruction, or else something to do with `reg` or `object`.
    pub fn assign(
        &mut self,
        builder: &mut Builder,
        stack: &Stack,
        result: Option<Inst>,
        reg: PhysReg,
        object: FrameIndex,
    ) {
        let index = builder.rng.usize(..self.styles.len());
        let variable = builder.declarations.variables[index];
        let uses_references = builder.options.form == Form::References;
        let is_spill_slot = builder.function.frame[object].kind == ObjectKind::SpillSlot;
        let value = match (result.and_then(|inst| self.result(builder, inst)), builder.rng.u8(..16))
        {
            (Some(value), _) => value,
            (_, 0) => Operand::NO_REG,
            (_, 1..4) => Operand::Imm(builder.pick(&[0, 1, 5, -1, 300])),
            (_, 4) if uses_references && is_spill_slot => {
                let number = builder.fresh_number();
                let value = builder.name_value(Operand::Frame(object), number);
                self.remember(builder, value, None)
            }
            (_, 4 | 5) => return in_frame(builder, stack, variable, object, reg),
            (_, 6 | 7) if uses_references => {
                let number = builder.fresh_number();
                self.promised.push(number);
                Operand::ValueRef(ValueRef { number, operand: 0 })
            }
            (_, 8..11) if !self.named.is_empty() => self.earlier(builder),
            _ => self.register(builder, reg, variable.bytes),
        };
        self.finish(builder, index, value, reg);
    }

    /// Wraps `value` in the variable's expression. A second operand may come from `reg`.
    fn finish(&mut self, builder: &mut Builder, index: usize, value: Operand, reg: PhysReg) {
        let variable = builder.declarations.variables[index];
        let mut style = if builder.one_in(10) { builder.pick(&STYLES) } else { self.styles[index] };
        if value == Operand::NO_REG || style == Style::Indirect && !is_pointer(builder, self, value)
        {
            style = Style::Plain;
        }
        let stack_value = Op::new(dw::STACK_VALUE);
        let (mut values, mut ops) = (vec![value], Vec::new());
        match style {
            Style::Plain | Style::Indirect => {}
            Style::Computed => {
                ops.extend([Op::with(dw::PLUS_UCONST, 1 + index as u64), stack_value])
            }
            Style::Sum => {
                let is_constant = builder.one_in(4);
                values.push(if is_constant {
                    Operand::Imm(5)
                } else {
                    self.register(builder, reg, 8)
                });
                ops.extend([FIRST, Op::with(dw::LLVM_ARG, 1), Op::new(dw::PLUS), stack_value]);
            }
        }
        ops.extend(fragment(builder, variable).map(Fragment::op));
        builder.assign(variable, &values, &ops, style == Style::Indirect);
    }

    /// What `reg` holds now, mostly at the given width.
    fn register(&mut self, builder: &mut Builder, reg: PhysReg, bytes: u8) -> Operand {
        let target = builder.function.target();
        let bytes = if builder.one_in(5) { builder.pick(&[1, 4, 8]) } else { bytes };
        let high_byte = target.reg_part(reg).and_then(|part| target.reg_at(part.root, 1, 1));
        let high_byte = high_byte.filter(|&high| !target.is_artificial(high) && builder.one_in(16));
        let reg = high_byte.unwrap_or(target.low_reg(reg, bytes));
        if builder.options.form == Form::Values {
            return Operand::read(reg);
        }
        // Tail duplication leaves one number on several `DBG_PHI`s, each in a block of its own.
        let block = builder.function.blocks().next_back().expect("there is a block");
        let is_first = builder.function.inst_range(block).is_empty();
        let shared = self.last_phi.filter(|_| is_first && builder.rng.bool());
        let (reg, number) = shared.unwrap_or_else(|| (reg, builder.fresh_number()));
        self.last_phi = Some((reg, number));
        let value = builder.name_value(Operand::read(reg), number);
        self.remember(builder, value, Some(reg))
    }

    /// A register that `inst` defines, or what it stores to a slot.
    fn result(&mut self, builder: &mut Builder, inst: Inst) -> Option<Operand> {
        let function = &builder.function;
        let target = function.target();
        let defs = (0..).zip(function.operands(inst)).filter_map(|(index, operand)| {
            let reg =
                operand.as_physical().filter(|_| operand.as_reg().is_some_and(|r| r.is_def()))?;
            let is_data = reg != target.stack_pointer() && Some(reg) != builder.palette.link;
            (is_data && target.reg_part(reg).is_some()).then_some((index, reg))
        });
        let defs: Vec<_> = defs.collect();
        let is_spill =
            matches!(function.memory(inst), [only] if only.flags.contains(MemoryFlags::STORE));
        let def = (!defs.is_empty()).then(|| builder.pick(&defs));
        if builder.options.form == Form::Values {
            return def.map(|(_, reg)| Operand::read(reg));
        }
        let operand =
            def.map(|(index, _)| index).or(is_spill.then_some(ValueRef::MEMORY_OPERAND))?;
        let promised = self.promised.pop_if(|_| operand == 0);
        let number = promised.unwrap_or_else(|| builder.fresh_number());
        builder.set_number(inst, number);
        Some(self.remember(builder, ValueRef { number, operand }, def.map(|(_, reg)| reg)))
    }

    fn earlier(&mut self, builder: &mut Builder) -> Operand {
        let (value, reg) = builder.pick(&self.named[self.named.len().saturating_sub(6)..]);
        self.remember(builder, value, reg)
    }

    /// Keeps `value` for later use, at times under new names that select parts of it.
    fn remember(
        &mut self,
        builder: &mut Builder,
        mut value: ValueRef,
        mut reg: Option<PhysReg>,
    ) -> Operand {
        let target = builder.function.target();
        while builder.one_in(5) {
            let parts = reg.map_or(&[][..], |reg| target.sub_regs(reg)).iter().copied();
            let parts =
                parts.filter(|&sub| target.reg_part(sub).is_some() && !target.is_artificial(sub));
            let parts: Vec<_> = parts.chain(reg).collect();
            let part = reg.map(|_| builder.pick(&parts));
            let index = reg.zip(part).and_then(|(reg, part)| target.sub_reg_index_of(reg, part));
            (value, reg) =
                (builder.substitute(value, index.unwrap_or(SubRegIndex::NONE).0.into()), part);
        }
        self.named.push((value, reg));
        Operand::ValueRef(value)
    }
}

/// Whether `value` is a whole general register.
fn is_pointer(builder: &Builder, assignments: &Assignments, value: Operand) -> bool {
    let target = builder.function.target();
    let reg = match (value, assignments.named.last()) {
        (Operand::ValueRef(value), Some(&(last, reg))) if value == last => reg,
        _ => value.as_physical(),
    };
    let part = reg.and_then(|reg| target.reg_part(reg));
    part.is_some_and(|part| part.bytes == 8 && target.root_bytes(part.root) == 8)
}

/// Usually a part of a wide variable, and now and then of a narrower one.
fn fragment(builder: &mut Builder, variable: Declared) -> Option<Fragment> {
    let is_split = match variable.bytes {
        16 => !builder.one_in(4),
        8 => builder.one_in(8),
        _ => false,
    };
    let whole = u64::from(variable.bytes) * 8;
    let bits = if builder.one_in(4) { whole / 4 } else { whole / 2 };
    is_split.then(|| Fragment { offset: builder.rng.u64(..whole / bits) * bits, bits })
}

/// Assigns a variable that lives in `object`, points to it, or is computed from it and `reg`.
fn in_frame(
    builder: &mut Builder,
    stack: &Stack,
    variable: Declared,
    object: FrameIndex,
    reg: PhysReg,
) {
    let data = builder.function.frame[object];
    let is_spill_slot = data.kind == ObjectKind::SpillSlot;
    // An allocator names a slot just after the spill.
    if is_spill_slot && builder.rng.bool() {
        stack.transfer(builder, MemoryFlags::STORE, reg, (object, 0), data.size.min(8) as u8);
    }
    let (base, offset) = stack.address(builder, object);
    let fragment = fragment(builder, variable);
    let bits = fragment.map_or(u64::from(variable.bytes) * 8, |fragment| fragment.bits);
    let (mut values, mut ops) =
        (vec![Operand::read(base)], Vec::from_iter(Op::adding(offset.into())));
    let [deref, stack_value] = [dw::DEREF, dw::STACK_VALUE].map(Op::new);
    let mut is_indirect = false;
    match builder.rng.u8(..4) {
        0 if !is_spill_slot => ops.push(stack_value),
        0 if data.size >= 8 => {
            values.push(Operand::read(reg));
            ops.insert(0, FIRST);
            ops.extend([deref, Op::with(dw::LLVM_ARG, 1), Op::new(dw::PLUS), stack_value]);
        }
        _ if bits > data.size * 8 => return,
        1 => ops.push(deref),
        _ => is_indirect = true,
    }
    ops.extend(fragment.map(Fragment::op));
    builder.assign(variable, &values, &ops, is_indirect);
}
