//! Runs two versions of a function side by side, on symbolic values, along the same random paths.
//!
//! A value is a hash of the opcode and inputs that made it, memory included, so no opcode needs a meaning.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, ensure};
use mirecs_engine::debug::{DebugLoc, Fragment, Node};
use mirecs_engine::ir::{
    Block, Function, Inst, MemoryAccess, MemoryFlags, MemoryTarget, Operand, Reg, RegFlags, VirtReg,
};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, OpcodeFlags, PhysReg, RegUnit, SubRegIndex};

use super::{is_debug, placed};

/// A part of the result that has this hash.
type Value = (u64, SubRegIndex);

type Variable = (Node, Option<DebugLoc>);

fn hash(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

struct Machine<'a> {
    function: &'a Function,
    /// The lines of debug instructions whose registers mean nothing.
    excused: &'a HashSet<u32>,
    registers: HashMap<VirtReg, Value>,
    killed: HashSet<VirtReg>,
    units: HashMap<RegUnit, u64>,
    /// A hash of all that has been written to memory, or done to the world.
    memory: u64,
    /// A hash of what each instruction with an effect was given.
    effects: u64,
    /// The defined parts of each variable.
    variables: HashMap<Variable, Vec<(Option<Fragment>, u64)>>,
    newly_assigned: Vec<Variable>,
}

impl<'a> Machine<'a> {
    fn new(function: &'a Function, excused: &'a HashSet<u32>) -> Self {
        let (registers, killed, units, variables, newly_assigned) = Default::default();
        let (memory, effects) = (0, 0);
        Self {
            function,
            excused,
            registers,
            killed,
            units,
            memory,
            effects,
            variables,
            newly_assigned,
        }
    }

    fn read(&self, operand: Operand) -> Value {
        let target = self.function.target();
        let Operand::Reg(details) = operand else { return (hash(operand), SubRegIndex::NONE) };
        let (whole, part) = match details.reg {
            _ if details.is_def() || details.flags.contains(RegFlags::UNDEF) => Value::default(),
            Reg::Virtual(reg) => self.registers.get(&reg).copied().unwrap_or_default(),
            Reg::Physical(reg) => {
                let units: Vec<_> = target.units(reg).iter().map(|it| self.units.get(it)).collect();
                (hash((reg, units)), SubRegIndex::NONE)
            }
        };
        let nested = (hash((whole, part)), details.sub);
        target.compose(part, details.sub).map_or(nested, |part| (whole, part))
    }

    fn write(&mut self, reg: Reg, value: Value) {
        let target = self.function.target();
        match reg {
            Reg::Virtual(reg) => {
                self.registers.insert(reg, value);
                self.killed.remove(&reg);
            }
            Reg::Physical(reg) if target.is_constant(reg) => {}
            Reg::Physical(reg) => {
                self.units.extend(target.units(reg).iter().map(|&unit| (unit, hash(value))));
            }
        }
    }

    /// Runs the PHIs of `block`, all at once.
    fn enter(&mut self, block: Block, from: Block) {
        let function = self.function;
        let phis = function.insts(block).filter(|&inst| function.opcode(inst) == Opcode::PHI);
        let incoming = phis.filter_map(|phi| {
            let index = function.operands(phi).position(|it| it == Operand::Block(from))?;
            Some((function.defs(phi).next()?.reg, self.read(function.operand(phi, index - 1)?)))
        });
        for (reg, value) in incoming.collect::<Vec<_>>() {
            self.write(reg, value);
        }
    }

    fn step(&mut self, inst: Inst) -> Result<()> {
        let (function, opcode) = (self.function, self.function.opcode(inst));
        if opcode == Opcode::PHI || is_debug(function, inst) {
            self.assign(inst);
            return Ok(());
        }
        let inputs: Vec<_> = function.operands(inst).map(|operand| self.read(operand)).collect();
        let mut last_uses = Vec::new();
        for used in function.operands(inst).filter_map(Operand::as_reg).filter(|it| !it.is_def()) {
            if let Reg::Virtual(reg) = used.reg {
                let line = function.source_line(inst);
                ensure!(!self.killed.contains(&reg), "line {line} reads the killed %{}", reg.0);
                last_uses.extend(used.flags.contains(RegFlags::LAST).then_some(reg));
            }
        }
        self.killed.extend(last_uses);

        let (flags, accesses) = (function.target().flags(opcode), function.memory(inst));
        let ordered = MemoryFlags::VOLATILE | MemoryFlags::ORDERED;
        let writes = flags
            .intersects(OpcodeFlags::MAY_STORE | OpcodeFlags::CALL | OpcodeFlags::SIDE_EFFECTS)
            || accesses.iter().any(|access| access.flags.intersects(ordered));
        let is_constant = |access: &MemoryAccess| match access.target {
            MemoryTarget::Got | MemoryTarget::ConstantPool | MemoryTarget::JumpTable => true,
            MemoryTarget::Frame(object) => function.frame[object].is_immutable,
            _ => access.flags.contains(MemoryFlags::INVARIANT),
        };
        let reads = flags.contains(OpcodeFlags::MAY_LOAD)
            && (accesses.is_empty() || !accesses.iter().all(is_constant));
        let result = hash((opcode, &inputs, (reads || writes).then_some(self.memory)));
        if writes {
            self.memory = result;
        }
        if writes || flags.contains(OpcodeFlags::TERMINATOR) {
            self.effects = hash((self.effects, result));
        }
        for (index, def) in function.defs(inst).enumerate() {
            let computed = (hash((result, index)), SubRegIndex::NONE);
            self.write(def.reg, if opcode == Opcode::COPY { inputs[1] } else { computed });
        }
        Ok(())
    }

    fn assign(&mut self, inst: Inst) {
        let function = self.function;
        let Some(value) = function.debug_value(inst) else { return };
        let inlined_at = function.location(function.debug_loc(inst)).map(|it| it.inlined_at);
        let variable = (value.variable, inlined_at.filter(|&at| at != DebugLoc::NONE));
        let fragment = Fragment::split(&function.expressions[value.expression]).0;
        let operands = value.values.filter_map(|index| function.operand(inst, index));
        let is_undefined = operands.clone().any(|it| it.as_physical() == Some(PhysReg::NONE))
            || self.excused.contains(&function.source_line(inst));
        // A physical register that is named but not live may hold anything, so only its name counts.
        let meaning = |it: Operand| it.as_physical().ok_or_else(|| self.read(it));
        let values: Vec<_> = operands.map(meaning).collect();
        let parts = self.variables.entry(variable).or_default();
        parts.retain(|&(other, _)| !Fragment::overlap(fragment, other));
        if !is_undefined {
            parts.push((fragment, hash((value.expression, value.is_indirect, values))));
        }
        self.newly_assigned.push(variable);
    }
}

fn compare(before: &mut Machine, after: &mut Machine) -> Result<()> {
    ensure!(before.effects == after.effects, "the effects differ");
    for variable in before.newly_assigned.drain(..).chain(after.newly_assigned.drain(..)) {
        let right = before.variables.get(&variable).map_or(&[][..], Vec::as_slice);
        let mut shown = after.variables.get(&variable).into_iter().flatten();
        let number = before.function.metadata.number(variable.0);
        ensure!(shown.all(|part| right.contains(part)), "variable !{number} has a wrong value");
    }
    Ok(())
}

/// Runs one block on both machines, and compares them at each instruction of the new code and at the end.
fn run_block(
    block: Block,
    old_places: &HashMap<u32, (Block, Inst)>,
    before: &mut Machine,
    after: &mut Machine,
) -> Result<()> {
    let mut old = before.function.insts(block).peekable();
    for inst in after.function.insts(block) {
        if !is_debug(after.function, inst) {
            let line = after.function.source_line(inst);
            let (old_block, old_inst) = old_places[&line];
            while let Some(next) = old.next_if(|&next| old_block == block && next < old_inst) {
                before.step(next)?;
            }
            compare(before, after).with_context(|| format!("before line {line}"))?;
            if let Some(next) = old.next_if_eq(&old_inst) {
                before.step(next)?;
            }
        }
        after.step(inst)?;
    }
    old.try_for_each(|inst| before.step(inst))?;
    compare(before, after).with_context(|| format!("at the end of block {}", block.0))
}

/// Each walk favours the blocks that have been seen least, so that few walks reach them all.
pub(super) fn compare_along_paths(
    before: &Function,
    after: &Function,
    excused: &HashSet<u32>,
    walks: u64,
) -> Result<()> {
    let old_places = placed(before).map(|place| (before.source_line(place.1), place)).collect();
    let mut visits = vec![0u32; before.block_count()];
    for seed in 0..walks {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut old, mut new) = (Machine::new(before, excused), Machine::new(after, excused));
        let mut block = Block(0);
        for _ in 0..4 * before.block_count() {
            visits[block.index()] += 1;
            run_block(block, &old_places, &mut old, &mut new)?;
            let mut pick = || random.choice(before.successors(block)).map(|edge| edge.to);
            let Some((one, other)) = pick().zip(pick()) else { break };
            let next = std::cmp::min_by_key(one, other, |block| visits[block.index()]);
            old.enter(next, block);
            new.enter(next, block);
            block = next;
        }
    }
    Ok(())
}
