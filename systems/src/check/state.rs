//! The whole state at a point, and how each instruction before the pass changes it.

use std::collections::BTreeMap;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use mirecs_engine::ir::{Inst, Operand};
use mirecs_engine::table::Id;
use mirecs_engine::target::effects::Effect;
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{effects, is_returning_call};
use super::flow::{Analysis, reachable_after, solve};
use super::frame::Slot;
use super::machine::{Machine, Program};
use super::meaning::{Argument, Meaning};
use super::references::{Definition, References, Size, Source};
use super::symbols::{Byte, Pairs, Value, constant};
use super::variables::{Part, Variables};
use crate::second_return::SecondReturns;

/// What is equal to what, on every path to a point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub machine: Machine,
    /// What the last execution of each reference's definition gave.
    pub numbered: BTreeMap<u32, Value>,
    /// The last assignment to each variable.
    pub variables: BTreeMap<Part, Meaning>,
}

/// What code may change between two returns of one call.
#[derive(Default)]
struct Changes {
    frame: Vec<Range<Slot>>,
    variables: Vec<Part>,
}

/// The transfer rules for one function.
pub struct Rules<'a> {
    program: &'a Program<'a>,
    variables: &'a Variables,
    /// The part that each instruction assigns.
    assigned: &'a [Option<Part>],
    references: References,
    /// The uses of references that some path reaches before any definition.
    early_uses: FxHashSet<(Inst, u32)>,
    awaited: FxHashSet<u32>,
    between_returns: FxHashMap<Inst, Changes>,
}

impl<'a> Rules<'a> {
    pub fn new(
        program: &'a Program<'a>,
        variables: &'a Variables,
        assigned: &'a [Option<Part>],
    ) -> Self {
        let references = References::new(program);
        let early_uses = early_uses(program, &references);
        let awaited = early_uses.iter().map(|&(_, reference)| reference).collect();
        let between_returns = FxHashMap::default();
        Self { program, variables, assigned, references, early_uses, awaited, between_returns }
    }

    /// The state at the top of each reachable block.
    pub fn solve(&mut self, on_entry: &State) -> Vec<Option<State>> {
        let function = self.program.function;
        let states = solve(function, self, on_entry);
        let second_returns = SecondReturns::of(function);
        if second_returns == SecondReturns::Never {
            return states;
        }
        // That first solution says where each store goes.
        let mut stores = FxHashMap::<Inst, Vec<Range<Slot>>>::default();
        for (block, state) in function.blocks().zip(states) {
            let Some(mut state) = state else { continue };
            for inst in function.insts(block) {
                for effect in effects(function, inst) {
                    if let Effect::Store { address, bytes, .. } = effect {
                        let reach = state.machine.reach(self.program, inst, address, bytes);
                        stores.entry(inst).or_default().extend(reach);
                    }
                }
                self.step(inst, &mut state);
            }
        }
        let calls = function.all_insts().filter(|&inst| is_returning_call(function, inst));
        for call in calls.filter(|&call| second_returns.include(function, call)) {
            let mut changes = Changes::default();
            for inst in reachable_after(function, call) {
                changes.frame.extend(stores.get(&inst).into_iter().flatten().cloned());
                changes.variables.extend(self.assigned[inst.index()]);
            }
            self.between_returns.insert(call, changes);
        }
        solve(function, self, on_entry)
    }

    fn assign(&self, inst: Inst, part: Part, state: &mut State) -> Option<()> {
        let (program, function) = (self.program, self.program.function);
        part.end_overlapping(&mut state.variables);
        let argument = |operand| {
            let Operand::ValueRef(value) = operand else {
                return Argument::read(program, &mut state.machine, function, operand);
            };
            let reference = self.references.number(value)?;
            let Size { visible, width } = self.references.sizes[reference as usize];
            let mut visible: Value = match self.early_uses.contains(&(inst, reference)) {
                true => {
                    (0..visible as u8).map(|index| Byte::Awaited { reference, index }).collect()
                }
                false => state.numbered.get(&reference)?.clone(),
            };
            visible.resize(visible.len().max(8), Byte::Padding);
            Some(Argument { visible, width })
        };
        let (value, width) = (function.debug_value(inst)?, self.variables.width(part));
        let mut meaning = Meaning::read(function, inst, &value, width, argument)?;
        // llc's input reads eight bytes even of a narrower slot, whose neighbour is no part of the value.
        while meaning.read_frame(program, &mut state.machine, |machine, slot, bytes| {
            let room = program.layout.private_bytes_from(slot).unwrap_or(bytes);
            machine.is_private(program, slot).then_some(bytes.min(room))
        }) {}
        if !meaning.values().any(|value| value.contains(&Byte::Lost)) {
            state.variables.insert(part, meaning);
        }
        Some(())
    }

    fn define(&self, Definition { reference, source }: Definition, state: &mut State) {
        let bytes = self.references.sizes[reference as usize].visible;
        let mut value = match source {
            Source::Register(part) => state.machine.register(part),
            Source::Zero => constant(0, bytes),
            Source::Frame(slot) => state.machine.frame(self.program, slot, bytes),
            Source::Stored(_) | Source::Unknown => Value::from_elem(Byte::Lost, bytes),
        };
        value.truncate(bytes);
        if self.awaited.contains(&reference) {
            for byte in state.variables.values_mut().flat_map(Meaning::values_mut).flatten() {
                match *byte {
                    Byte::Awaited { reference: awaited, index } if awaited == reference => {
                        *byte = value[usize::from(index)];
                    }
                    _ => {}
                }
            }
        }
        state.numbered.insert(reference, value);
    }

    /// Runs an instruction that assigns nothing. `changes` come between two returns of it.
    fn execute(&self, inst: Inst, changes: Option<&Changes>, state: &mut State) {
        self.settle_stack(inst, &mut state.machine);
        // A store's address is that before any writeback.
        let located = |&definition: &Definition| match definition.source {
            Source::Stored(address) => {
                let slot = state.machine.locate(self.program, inst, address);
                Definition { source: slot.map_or(Source::Unknown, Source::Frame), ..definition }
            }
            _ => definition,
        };
        let definitions: Vec<_> = self.references.defined_by(inst).iter().map(located).collect();
        state.machine.execute(self.program, inst);
        if let Some(Changes { frame, variables }) = changes {
            state.machine.wipe(|slot| frame.iter().any(|range| range.contains(slot)));
            variables.iter().for_each(|part| part.end_overlapping(&mut state.variables));
        }
        definitions.into_iter().for_each(|definition| self.define(definition, state));
    }

    /// Tells the state what the frame layout says, where a probing loop has hidden it.
    pub fn settle_stack(&self, inst: Inst, machine: &mut Machine) {
        let layout = &self.program.layout;
        if let Some(top) = layout.settled_stack
            && layout.body == Some(inst)
            && machine.stack(self.program).is_none()
        {
            machine.set_stack(self.program, top);
        }
    }
}

impl Analysis for Rules<'_> {
    type State = State;

    fn meet(&self, a: &State, b: &State) -> State {
        let mut pairs = Pairs::default();
        let machine = a.machine.meet(&b.machine, &mut pairs);
        let numbered = a.numbered.iter().filter_map(|(reference, value)| {
            let value = pairs.find(value, b.numbered.get(reference)?);
            (value[0] != Byte::Lost).then_some((*reference, value))
        });
        let variables = a.variables.iter().filter_map(|(part, meaning)| {
            Some((*part, meaning.meet(b.variables.get(part)?, &pairs)?))
        });
        State { machine, numbered: numbered.collect(), variables: variables.collect() }
    }

    fn step(&self, inst: Inst, state: &mut State) {
        if let Some(part) = self.assigned[inst.index()] {
            self.assign(inst, part, state);
            return;
        }
        self.execute(inst, self.between_returns.get(&inst), state);
    }

    fn unwind(&self, call: Inst, state: &mut State) {
        // A second return does not throw.
        self.execute(call, None, state);
        // The unwinder pops the arguments that were pushed for the call.
        let layout = &self.program.layout;
        if let Some((top, settled)) = state.machine.stack(self.program).zip(layout.settled_stack)
            && !layout.has_dynamic_allocation
            && layout.body.is_some()
            && top.base == settled.base
            && top < settled
        {
            state.machine.set_stack(self.program, settled);
            state.machine.wipe(|slot| (top..settled).contains(slot));
        }
    }
}

/// The references whose definitions have run on every path.
struct Defined<'a>(&'a References);

impl Analysis for Defined<'_> {
    type State = FixedBitSet;

    fn meet(&self, a: &FixedBitSet, b: &FixedBitSet) -> FixedBitSet {
        let mut both = a.clone();
        both.intersect_with(b);
        both
    }

    fn step(&self, inst: Inst, state: &mut FixedBitSet) {
        state.extend(self.0.defined_by(inst).iter().map(|def| def.reference as usize));
    }
}

fn early_uses(program: &Program, references: &References) -> FxHashSet<(Inst, u32)> {
    let (function, analysis) = (program.function, Defined(references));
    let mut early = FxHashSet::default();
    let states = solve(function, &analysis, &FixedBitSet::with_capacity(references.sizes.len()));
    for (block, defined) in function.blocks().zip(states) {
        let Some(mut defined) = defined else { continue };
        for inst in function.insts(block) {
            analysis.step(inst, &mut defined);
            let used = function.operands(inst).filter_map(|operand| match operand {
                Operand::ValueRef(value) => references.number(value),
                _ => None,
            });
            early.extend(used.filter(|&used| !defined[used as usize]).map(|used| (inst, used)));
        }
    }
    early
}
