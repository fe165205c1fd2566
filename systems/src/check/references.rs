//! The values that `DBG_INSTR_REF`s name, and where each is defined.

use mirecs_engine::debug::{InstNumber, ValueRef};
use mirecs_engine::ir::{Function, Inst, Operand};
use mirecs_engine::target::effects::{Address, Effect};
use mirecs_engine::target::{Opcode, PhysReg, RegPart, SubRegIndex, Target};
use rustc_hash::FxHashMap;

use super::code::{bundle, effects};
use super::frame::Slot;
use super::machine::Program;
use super::meaning::{WIDEST_VALUE, is_zero_register, visible_part};

/// Where a definition leaves its value.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Register(RegPart),
    Zero,
    Frame(Slot),
    /// Where the instruction stores.
    Stored(Address),
    /// Somewhere that is not followed.
    Unknown,
}

/// One definition of a reference.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub reference: u32,
    pub source: Source,
}

/// The sizes of a referenced value, as in [`super::meaning::Argument`].
///
/// Part of a register or of a slot shows only its own bytes: a wider variable is their extension with zeros.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub visible: usize,
    pub width: usize,
}

/// A function's references, numbered from 0. One that was optimised out has no number.
#[derive(Default)]
pub struct References {
    numbers: FxHashMap<ValueRef, Option<u32>>,
    pub sizes: Vec<Size>,
    definitions: FxHashMap<Inst, Vec<Definition>>,
}

impl References {
    pub fn new(program: &Program) -> Self {
        let function = program.function;
        let mut definers = FxHashMap::<InstNumber, Vec<Inst>>::default();
        for inst in function.all_insts() {
            let number = match (function.opcode(inst), function.operand(inst, 1)) {
                (Opcode::DBG_PHI, Some(Operand::Imm(number))) => Some(InstNumber(number as u32)),
                _ => function.number(inst),
            };
            if let Some(number) = number {
                definers.entry(number).or_default().push(inst);
            }
        }
        let mut references = Self::default();
        for operand in function.all_insts().flat_map(|inst| function.operands(inst)) {
            if let Operand::ValueRef(value) = operand
                && !references.numbers.contains_key(&value)
            {
                let number = references.add(program, &definers, value);
                references.numbers.insert(value, number);
            }
        }
        references
    }

    fn add(
        &mut self,
        program: &Program,
        definers: &FxHashMap<InstNumber, Vec<Inst>>,
        mut value: ValueRef,
    ) -> Option<u32> {
        let function = program.function;
        let mut narrowings = Vec::new();
        while let Some(row) = function.substitutions().row_of(value) {
            let substitution = function.substitutions().get(row);
            let index = u8::try_from(substitution.subreg).ok();
            let index = index.filter(|&i| usize::from(i) < function.target().sub_reg_index_count());
            narrowings.extend(Some(SubRegIndex(index?)).filter(|&i| i != SubRegIndex::NONE));
            value = substitution.to;
        }
        narrowings.reverse();

        let mut definers = definers.get(&value.number)?.clone();
        // An instruction's own number wins over a `DBG_PHI` that repeats it.
        if let Some(&real) = definers.iter().find(|&&i| function.opcode(i) != Opcode::DBG_PHI) {
            definers = vec![real];
        }
        let reference = self.sizes.len() as u32;
        let mut size = Size { visible: WIDEST_VALUE, width: WIDEST_VALUE };
        for inst in definers {
            let found = source(program, inst, value.operand, &narrowings);
            if let Some((_, Size { visible, width })) = found {
                size = Size { visible: size.visible.min(visible), width: size.width.min(width) };
            }
            let is_head = function.opcode(inst) == Opcode::BUNDLE;
            let last = if is_head { bundle(function, inst).last()? } else { inst };
            let source = found.map_or(Source::Unknown, |(source, _)| source);
            self.definitions.entry(last).or_default().push(Definition { reference, source });
        }
        self.sizes.push(size);
        Some(reference)
    }

    /// The number of a reference that has a definition.
    pub fn number(&self, value: ValueRef) -> Option<u32> {
        *self.numbers.get(&value)?
    }

    /// The definitions that take effect once `inst` has run.
    pub fn defined_by(&self, inst: Inst) -> &[Definition] {
        self.definitions.get(&inst).map_or(&[], Vec::as_slice)
    }
}

fn source(
    program: &Program,
    inst: Inst,
    operand: u32,
    narrowings: &[SubRegIndex],
) -> Option<(Source, Size)> {
    let (function, target) = (program.function, program.function.target());
    let in_memory = |bytes: u64| {
        let (offset, width) = narrow(target, 0, bytes.try_into().ok()?, narrowings)?;
        let width = usize::from(width).min(WIDEST_VALUE);
        (width != 0).then_some((i64::from(offset), Size { visible: width, width }))
    };
    if function.opcode(inst) == Opcode::DBG_PHI {
        let Operand::Frame(object) = function.operand(inst, 0)? else {
            return register_source(target, function.operand(inst, 0)?.as_physical()?, narrowings);
        };
        let bits = function.operand(inst, 2).and_then(Operand::as_imm);
        let (offset, size) = in_memory(bits.map_or(function.frame[object].size, |n| n as u64 / 8))?;
        Some((Source::Frame(program.layout.object(object)?.start.plus(offset)?), size))
    } else if operand == ValueRef::MEMORY_OPERAND {
        let (address, bytes) = only_store(function, inst)?;
        let (offset, size) = in_memory(bytes.into())?;
        Some((Source::Stored(Address { offset: address.offset + offset, ..address }), size))
    } else {
        let def = function.operand(inst, operand as usize)?;
        def.as_reg().filter(|reg| reg.is_def())?;
        register_source(target, def.as_physical()?, narrowings)
    }
}

fn only_store(function: &Function, inst: Inst) -> Option<(Address, u32)> {
    let mut stores = effects(function, inst).into_iter().filter_map(|effect| match effect {
        Effect::Store { address, bytes, .. } => Some((address, bytes)),
        _ => None,
    });
    let (address, bytes) = stores.next().filter(|_| stores.next().is_none())?;
    Some((address, bytes?))
}

fn register_source(
    target: &Target,
    mut reg: PhysReg,
    mut narrowings: &[SubRegIndex],
) -> Option<(Source, Size)> {
    // A member of a tuple has a root of its own.
    while let (None, [index, rest @ ..]) = (target.reg_part(reg), narrowings) {
        (reg, narrowings) = (target.sub_reg(reg, *index)?, rest);
    }
    if is_zero_register(target, reg) {
        return Some((Source::Zero, Size { visible: 8, width: 8 }));
    }
    let part = target.reg_part(reg)?;
    let (offset, bytes) = narrow(target, part.offset, part.bytes, narrowings)?;
    // A write of one or two bytes leaves the rest of its register to another value.
    let visible = if bytes == part.bytes && bytes >= 4 {
        visible_part(target, part)
    } else {
        RegPart { offset, bytes, ..part }
    };
    Some((Source::Register(visible), Size { visible: visible.bytes.into(), width: bytes.into() }))
}

/// Selects parts of parts of some bytes: offsets add, and the narrowest size wins.
fn narrow(target: &Target, offset: u8, bytes: u8, by: &[SubRegIndex]) -> Option<(u8, u8)> {
    by.iter().try_fold((offset, bytes), |(offset, bytes), &index| {
        let skipped = u8::try_from(target.sub_reg_offset_bits(index)? / 8).ok()?;
        let size = (target.sub_reg_size_bits(index)? / 8).min(bytes.checked_sub(skipped)?.into());
        (size != 0).then_some((offset + skipped, size as u8))
    })
}
