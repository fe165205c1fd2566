//! A copy of the function whose ranges show all that the analysis knows.
//!
//! - Scopes are ignored, since a variable is often lost in a block that lies outside its own.
//! - A block that leads on ends with an instruction that does nothing, so a range says what leaves the block.
//! - Where an assignment by reference gives no location, a made-up variable, the *probe*, is assigned the same value
//!   straight after its definition. What ends the probe's range is what became of the value.

use std::collections::hash_map::Entry;

use mirecs_engine::debug::{DebugLoc, InstNumber, Location, Node, ValueRef};
use mirecs_engine::ir::{Function, Inst, InstRow, Operand, Rewrite};
use mirecs_engine::table::Id;
use mirecs_engine::target::Opcode;
use rustc_hash::{FxHashMap, FxHashSet};

use super::timeline::Timeline;
use super::{Variable, inlined_at};
use crate::check::code::{bundle, is_stop};
use crate::live_debug_values::{LocationFinder, Locations, Point};

/// Follows one value that an assignment names.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub variable: Variable,
    /// The first instruction of the original to define the value.
    pub definition: Inst,
}

pub(super) struct Instrumented {
    pub function: Function,
    pub timeline: Timeline<Locations>,
    /// For each instruction of the copy, the original that it is or comes before. One more entry marks the end.
    originals: Vec<Inst>,
    /// The assignments to any fragment of each variable, in order.
    pub assignments: FxHashMap<(Node, DebugLoc), Vec<Inst>>,
    /// The variables that stack objects name.
    pub homed: FxHashSet<(Node, DebugLoc)>,
    /// By the original assignment, a probe for each reference in it; `None` if nothing defines that.
    pub probes: FxHashMap<Inst, Vec<Option<Probe>>>,
}

impl Instrumented {
    pub fn new(original: &Function, timeline: &Timeline<&Locations>) -> Self {
        let mut planner = Planner::new(original);
        let probed = unlocated_references(original, timeline);
        let probes = probed.into_iter().map(|inst| (inst, planner.probes_for(inst))).collect();
        let (function, originals) = planner.lay_out();

        let mut locations = Locations::default();
        let found = LocationFinder::ignoring_scopes().find(&function, &mut locations);
        found.expect("the original has locations, and the copy has the same registers");
        let mut assignments = FxHashMap::<_, Vec<_>>::default();
        for inst in function.all_insts() {
            if let Some(variable) = Variable::assigned_by(&function, inst) {
                assignments.entry(variable.instance()).or_default().push(inst);
            }
        }
        let homes = function.frame.variables.iter();
        let homed = homes.map(|it| (it.variable, inlined_at(&function, it.location))).collect();
        Self { function, timeline: Timeline::new(locations), originals, assignments, homed, probes }
    }

    /// The instruction of the original that `inst` is, or comes before.
    pub fn original(&self, inst: Inst) -> Inst {
        self.originals[inst.index()]
    }

    /// The copy of an instruction of the original.
    pub fn copy_of(&self, original: Inst) -> Inst {
        Inst::new(self.originals.partition_point(|&other| other <= original) - 1)
    }
}

/// The `DBG_INSTR_REF`s whose variable is not known to have a location at the next instruction.
fn unlocated_references(function: &Function, timeline: &Timeline<&Locations>) -> Vec<Inst> {
    let mut found = Vec::new();
    for block in function.blocks() {
        let mut next = None;
        for inst in function.insts(block).rev() {
            if is_stop(function, inst) {
                next = Some(Point::inside(inst.index()));
            } else if function.opcode(inst) == Opcode::DBG_INSTR_REF
                && let Some(variable) = Variable::assigned_by(function, inst)
                && next.and_then(|next| timeline.of(variable).covering(next)).is_none()
            {
                found.push(inst);
            }
        }
    }
    found
}

struct Planner<'a> {
    original: &'a Function,
    copy: Function,
    definers: FxHashMap<InstNumber, Vec<Inst>>,
    /// The number at which the chain of substitutions from each value ends.
    chain_ends: FxHashMap<ValueRef, InstNumber>,
    /// Keyed by a probe's operands.
    probes: FxHashMap<Vec<Operand>, Probe>,
    /// Each probe's assignments, with the instructions that they follow.
    insertions: Vec<(Inst, InstRow)>,
}

impl<'a> Planner<'a> {
    fn new(original: &'a Function) -> Self {
        let mut definers = FxHashMap::<_, Vec<_>>::default();
        for inst in original.all_insts() {
            let number = match (original.opcode(inst), original.operand(inst, 1)) {
                (Opcode::DBG_PHI, Some(Operand::Imm(number))) => Some(InstNumber(number as u32)),
                _ => original.number(inst),
            };
            if let Some(number) = number {
                definers.entry(number).or_default().push(inst);
            }
        }
        let (chain_ends, probes, insertions) = Default::default();
        Self { original, copy: original.clone(), definers, chain_ends, probes, insertions }
    }

    fn chain_end(&mut self, mut value: ValueRef) -> InstNumber {
        let (substitutions, mut chain) = (self.original.substitutions(), Vec::new());
        let end = loop {
            match (self.chain_ends.get(&value), substitutions.row_of(value)) {
                (Some(&end), _) => break end,
                (None, None) => break value.number,
                (None, Some(row)) => {
                    chain.push(std::mem::replace(&mut value, substitutions.get(row).to));
                }
            }
        };
        self.chain_ends.extend(chain.into_iter().map(|link| (link, end)));
        end
    }

    fn probes_for(&mut self, assignment: Inst) -> Vec<Option<Probe>> {
        let references = self.original.operands(assignment).filter_map(|operand| match operand {
            Operand::ValueRef(value) => Some(value),
            _ => None,
        });
        references.map(|value| self.probe(assignment, value)).collect()
    }

    /// A probe is the assigned variable, inlined at a call of its own. It keeps the expression, and so the width.
    fn probe(&mut self, assignment: Inst, value: ValueRef) -> Option<Probe> {
        let (original, end, serial) = (self.original, self.chain_end(value), self.probes.len());
        let definers = self.definers.get(&end)?;
        let operands = original.operands(assignment).map(|operand| match operand {
            Operand::ValueRef(_) => Operand::ValueRef(value),
            other => other,
        });
        let vacancy = match self.probes.entry(operands.collect()) {
            Entry::Occupied(known) => return Some(*known.get()),
            Entry::Vacant(vacancy) => vacancy,
        };
        let assigned = Variable::assigned_by(original, assignment)?;
        let made_up = Location { line: u32::MAX, column: serial as u32, ..Location::default() };
        let inlined_at = self.copy.inline_locations.intern(made_up).into();
        let place = self.copy.inline_locations.intern(Location { inlined_at, ..made_up });
        let row = self.copy.new_row(Opcode::DBG_INSTR_REF, vacancy.key());
        for &definer in definers {
            let last = bundle(original, definer).last().unwrap_or(definer);
            self.insertions.push((last, row.with_location(place.into())));
        }
        let variable = Variable { inlined_at, ..assigned };
        Some(*vacancy.insert(Probe { variable, definition: definers[0] }))
    }

    fn lay_out(mut self) -> (Function, Vec<Inst>) {
        let original = self.original;
        let idle = self.copy.new_row(original.target().expect_opcode("G_IMPLICIT_DEF"), &[]);
        self.insertions.sort_by_key(|&(after, _)| after);
        let mut insertions = self.insertions.iter().peekable();
        let (mut rewrite, mut originals) = (Rewrite::default(), Vec::new());
        for block in original.blocks() {
            rewrite.begin(block);
            for inst in original.insts(block) {
                rewrite.place(original.row(inst));
                originals.push(inst);
                while let Some(&(_, row)) = insertions.next_if(|&&(after, _)| after == inst) {
                    rewrite.place(row);
                    originals.push(Inst(inst.0 + 1));
                }
            }
            if !original.successors(block).is_empty() {
                rewrite.place(idle);
                originals.push(Inst::new(original.inst_range(block).end));
            }
        }
        originals.push(Inst::new(original.inst_count()));
        self.copy.apply(&mut rewrite);
        (self.copy, originals)
    }
}
