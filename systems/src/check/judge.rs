//! Walks both sides together, and gives a verdict on each (instruction, variable) pair.

use std::collections::BTreeMap;

use mirecs_engine::debug::{Fragment, Node};
use mirecs_engine::ir::{Function, Inst, Operand};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Arch, Opcode, aarch64};
use rustc_hash::FxHashSet;

use super::alignment::{Mismatch, align};
use super::code::{bundle, is_call, is_returning_call, is_stop};
use super::emitter::{Description, Emitter, is_entry_value, registers};
use super::flow::Analysis;
use super::frame::Layout;
use super::machine::{Machine, Program};
use super::meaning::{Argument, Meaning, STACK_BYTES, Term, is_zero_register};
use super::report::Cause;
use super::state::{Rules, State};
use super::symbols::{Byte, Value, address, as_address, entry};
use super::variables::{Part, Scopes, Variables};

/// Where a variable could be described, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Availability {
    Nowhere,
    EntryValueOnly,
    Held,
}

/// What the output says of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Absent,
    Right {
        is_entry_value: bool,
    },
    Wrong {
        description: Inst,
        cause: Cause,
    },
    /// It names a register whose contents are not followed, such as one of the x87 stack.
    Unjudged,
}

impl Verdict {
    pub fn is_right(self) -> bool {
        matches!(self, Self::Right { .. })
    }
}

/// A variable at an instruction in its scope, where it is available or described.
pub struct Pair {
    pub inst: Inst,
    /// How many instructions have been judged before this one.
    pub sequence: usize,
    pub part: Part,
    /// The variable's node and scope, which are the same for every output of one input.
    pub variable: (Node, u32),
    /// The node is that of the output, since the input never mentions the variable.
    pub is_invented: bool,
    pub availability: Availability,
    pub verdict: Verdict,
}

/// What each side's debug instructions and stack objects name.
struct Names {
    variables: Variables,
    /// For each instruction before the pass, and after it.
    parts: [Vec<Option<Part>>; 2],
    /// The variables of stack objects that the output must describe itself.
    homes: BTreeMap<Part, Meaning>,
}

impl Names {
    fn new(program: &Program, sides: [(&Function, &Scopes); 2]) -> Self {
        let mut variables = Variables::default();
        let [(mut assigned, old_homes), (mut described, new_homes)] = [0, 1].map(|side| {
            let function = sides[side].0;
            let mut name = |node, location, expression| {
                let fragment = Fragment::split(&function.expressions[expression]).0;
                variables.part(sides, side, node, location, fragment)
            };
            let parts = function.all_insts().map(|inst| {
                let value = function.debug_value(inst)?;
                name(value.variable, function.debug_loc(inst), value.expression)
            });
            let parts: Vec<_> = parts.collect();
            let homes = function.frame.variables.iter().filter_map(|home| {
                Some((name(home.variable, home.location, home.expression)?, *home))
            });
            (parts, homes.collect::<Vec<_>>())
        });

        // llc ignores the debug instructions of a variable that a stack object names.
        let [had_home, keeps_home] = [&old_homes, &new_homes]
            .map(|homes| homes.iter().map(|(part, _)| part.variable).collect::<FxHashSet<_>>());
        for (parts, homed) in [(&mut assigned, &had_home), (&mut described, &keeps_home)] {
            parts.iter_mut().for_each(|part| *part = part.filter(|p| !homed.contains(&p.variable)));
        }
        let given_up = old_homes.iter().filter(|(part, _)| !keeps_home.contains(&part.variable));
        let homes = given_up.filter_map(|&(part, home)| {
            let object = address(program.layout.object(home.object)?.start);
            let ops = &program.function.expressions[home.expression];
            Some((part, Meaning::of_home(object, ops, variables.width(part))))
        });
        let homes = homes.collect();
        Self { variables, parts: [assigned, described], homes }
    }
}

/// Calls `each` with every pair, in layout order.
pub fn judge(
    before: &Function,
    after: &Function,
    mut each: impl FnMut(&Pair),
) -> Result<(), Mismatch> {
    let counterparts = align(before, after)?;
    let program = &Program { function: before, layout: Layout::new(before) };
    let scopes = [before, after].map(Scopes::new);
    let Names { variables, parts: [assigned, described], homes } =
        Names::new(program, [(before, &scopes[0]), (after, &scopes[1])]);
    if variables.list.is_empty() {
        return Ok(());
    }
    let machine = Machine::on_entry(program, [before, after]);
    let mut rules = Rules::new(program, &variables, &assigned);
    let states = rules.solve(&State { machine, numbered: BTreeMap::new(), variables: homes });
    let judge = Judge {
        program,
        after,
        variables: &variables,
        arguments: argument_roots(before),
        callers: before.callers_roots(),
    };

    let mut sequence = 0;
    for (block, state) in before.blocks().zip(states) {
        let Some(mut state) = state else { continue };
        let mut emitter = Emitter::new(after, &described, program.layout.has_frame_pointer, block);
        for inst in before.insts(block) {
            if let Some(part) = assigned[inst.index()] {
                let is_hit = |other: &Part| {
                    other.variable == part.variable
                        && Fragment::overlap(other.fragment, part.fragment)
                };
                for (_, open) in emitter.open.iter_mut().filter(|(p, o)| o.was_right && is_hit(p)) {
                    open.suspect = Cause::Reassigned(inst);
                }
            } else if is_stop(before, inst) {
                emitter.advance(counterparts[inst.index()].expect("code is on both sides"));
                rules.settle_stack(inst, &mut state.machine);
                judge.instruction(inst, &mut state, &mut emitter, |part, availability, verdict| {
                    let variable = variables.list[part.variable as usize];
                    if scopes[0].contains(variable.scope, inst) {
                        let is_invented = variable.side == 1;
                        let variable = (variable.node, variable.scope);
                        let (availability, part) = (availability(), part);
                        if availability != Availability::Nowhere || verdict != Verdict::Absent {
                            each(&Pair {
                                inst,
                                sequence,
                                part,
                                variable,
                                is_invented,
                                availability,
                                verdict,
                            });
                        }
                    }
                });
                sequence += 1;
            }
            rules.step(inst, &mut state);
        }
        // No stretch runs from one block into the next.
        sequence += 1;
    }
    Ok(())
}

/// The roots in which the function receives arguments.
fn argument_roots(function: &Function) -> u128 {
    let target = function.target();
    let first = function.blocks().take(1).flat_map(|block| function.block_live_ins(block));
    let live = first.map(|live| live.reg).chain(function.live_ins.iter().map(|live| live.reg));
    let link = (target.arch() == Arch::AArch64).then_some(aarch64::LR);
    let others = function.triple.callee_saved().iter().copied();
    let others = others.chain([target.stack_pointer(), target.frame_pointer()]).chain(link);
    target.roots_of(live) & !target.roots_of(others)
}

fn unpadded(value: &[Byte]) -> &[Byte] {
    &value[..value.iter().position(|&byte| byte == Byte::Padding).unwrap_or(value.len())]
}

/// A point within an instruction, which a description of that instruction covers too.
struct Moment {
    machine: Machine,
    /// What spoils a description that is wrong here. `None` if no debugger looks.
    blame: Option<Cause>,
}

struct Judge<'a> {
    program: &'a Program<'a>,
    after: &'a Function,
    variables: &'a Variables,
    arguments: u128,
    callers: u128,
}

impl Judge<'_> {
    /// Calls `each` for every variable that has an assignment or a description before `inst`.
    fn instruction(
        &self,
        inst: Inst,
        state: &mut State,
        emitter: &mut Emitter,
        mut each: impl FnMut(Part, &dyn Fn() -> Availability, Verdict),
    ) {
        let mut moments = self.moments(inst, &state.machine);
        let mut verdicts: BTreeMap<_, _> =
            state.variables.keys().map(|&part| (part, Verdict::Absent)).collect();
        for (&part, open) in &mut emitter.open {
            let assignment = state.variables.get(&part);
            let verdict =
                self.verdict(inst, part, open, assignment, &mut state.machine, &mut moments);
            verdicts.insert(part, verdict);
        }
        for (part, verdict) in verdicts {
            let availability = || {
                let Some(assignment) = state.variables.get(&part) else {
                    return Availability::Nowhere;
                };
                let later =
                    moments.iter().map(|moment| self.availability(assignment, &moment.machine));
                later.fold(self.availability(assignment, &state.machine), Availability::min)
            };
            each(part, &availability, verdict);
        }
    }

    /// The moments within `inst`: while a callee runs, and between the members of a bundle.
    fn moments(&self, inst: Inst, machine: &Machine) -> Vec<Moment> {
        let before = self.program.function;
        let mut members = bundle(before, inst)
            .filter(|&member| before.opcode(member) != Opcode::BUNDLE)
            .peekable();
        let mut moments: Vec<Moment> = Vec::new();
        while let Some(member) = members.next() {
            let blame = if is_call(before, member) {
                // Nothing looks up a caller that has made a tail call.
                is_returning_call(before, member).then_some(Cause::Callee(inst))
            } else if members.peek().is_some() {
                Some(Cause::Overwritten(member))
            } else {
                break;
            };
            let mut machine = moments.last().map_or(machine, |last| &last.machine).clone();
            machine.execute(self.program, member);
            moments.push(Moment { machine, blame });
        }
        moments
    }

    fn verdict(
        &self,
        inst: Inst,
        part: Part,
        open: &mut Description,
        assignment: Option<&Meaning>,
        machine: &mut Machine,
        moments: &mut [Moment],
    ) -> Verdict {
        let (description, target) = (open.inst, self.after.target());
        let is_followed = |reg| target.reg_part(reg).is_some() || is_zero_register(target, reg);
        if !registers(self.after, description).all(is_followed) {
            return Verdict::Unjudged;
        }
        let wanted = assignment.filter(|wanted| self.is_right(part, description, wanted, machine));
        open.was_right = wanted.is_some();
        let Some(wanted) = wanted else {
            return Verdict::Wrong { description, cause: open.suspect };
        };
        open.suspect = Cause::Overwritten(inst);
        let spoilt = moments.iter_mut().find_map(|Moment { machine, blame }| {
            blame.filter(|_| !self.is_right(part, description, wanted, machine))
        });
        match spoilt {
            None => Verdict::Right { is_entry_value: is_entry_value(self.after, description) },
            Some(cause) => Verdict::Wrong { description, cause },
        }
    }

    fn is_right(&self, part: Part, inst: Inst, wanted: &Meaning, machine: &mut Machine) -> bool {
        let (program, after) = (self.program, self.after);
        let value = after.debug_value(inst).expect("a description is a debug value");
        let target = after.target();
        let mut mask = None;
        let argument = |operand: Operand| {
            // llc gives AArch64's zero register the DWARF number of the stack pointer.
            let is_zero = operand.as_physical().is_some_and(|reg| is_zero_register(target, reg));
            let operand = if is_zero { Operand::read(target.stack_pointer()) } else { operand };
            let mut argument = Argument::read(program, machine, after, operand)?;
            // llc masks a register that has no DWARF number, and goes on to mask the later ones too.
            if let Some(reg) = operand.as_physical() {
                if target.dwarf_number(reg).is_none() {
                    mask = Some(argument.width);
                }
                argument.width = mask.map_or(argument.width, |mask| argument.width.min(mask));
            }
            Some(argument)
        };
        let Some(mut found) =
            Meaning::read(after, inst, &value, self.variables.width(part), argument)
        else {
            return false;
        };
        let mut wanted = wanted.clone();
        wanted.fold_addresses();
        wanted.fold_masks();
        if self.has_dead_home(&wanted, machine) {
            return false;
        }
        // A load from the frame may be the variable's own, or fetch an operand: try each reading.
        loop {
            found.fold_addresses();
            found.fold_masks();
            if wanted.is_computed_by(&found) {
                return true;
            }
            let private =
                |machine: &Machine, slot, bytes| machine.is_private(program, slot).then_some(bytes);
            if !found.read_frame(program, machine, private)
                && !found.read_frame(program, machine, |_, _, bytes| Some(bytes))
            {
                return false;
            }
        }
    }

    fn has_dead_home(&self, meaning: &Meaning, machine: &Machine) -> bool {
        meaning.frame_loads().any(|(_, slot, _)| machine.is_dead(self.program, slot))
    }

    /// Whether it reads through a pointer of unknown origin once the locals are dead. That may be right, or may not.
    fn may_have_dead_home(&self, meaning: &Meaning, machine: &Machine) -> bool {
        meaning.terms.iter().any(|term| matches!(term, Term::Load(_)))
            && meaning.values().any(|value| matches!(value[0], Byte::Opaque(_)))
            && self
                .program
                .layout
                .lowest_local
                .is_some_and(|local| machine.is_dead(self.program, local))
    }

    fn availability(&self, assignment: &Meaning, machine: &Machine) -> Availability {
        let is_entry_value = |value: &[Byte]| match value[0] {
            // An entry value passes through DWARF's stack.
            Byte::Entry { root, .. } if value.len() <= STACK_BYTES => {
                self.arguments & root.bit() != 0 && *value == *entry(root, 0..value.len() as u8)
            }
            _ => false,
        };
        let mut values = assignment.values().map(|value| unpadded(value));
        // An assignment of what the caller left in a saved register stands ahead of its real value.
        let is_callers = |value: &Value| matches!(value[0], Byte::Entry { root, .. } if self.callers & root.bit() != 0);
        if self.has_dead_home(assignment, machine)
            || self.may_have_dead_home(assignment, machine)
            || assignment.values().any(is_callers)
        {
            Availability::Nowhere
        } else if assignment.values().all(|value| self.is_held(unpadded(value), machine)) {
            Availability::Held
        } else if values.next().is_some_and(is_entry_value) && values.next().is_none() {
            Availability::EntryValueOnly
        } else {
            Availability::Nowhere
        }
    }

    /// Whether a constant, a register, a frame address or a spill slot gives `value`.
    fn is_held(&self, value: &[Byte], machine: &Machine) -> bool {
        let target = self.after.target();
        let is_in_register = || {
            machine.registers.iter().any(|(&root, bytes)| {
                bytes.starts_with(value)
                    || bytes.get(1..2) == Some(value) && target.reg_at(root, 1, 1).is_some()
            })
        };
        let is_reachable = |base| {
            let mut pointers = machine.registers.keys().filter_map(|&root| machine.pointer(root));
            pointers.any(|pointer| pointer.base == base)
        };
        let is_in_slot = || {
            machine.private.iter().filter(|(_, first)| **first == value[0]).any(|(start, _)| {
                let at = |index| machine.private.get(&start.plus(index)?);
                (0..).zip(value).all(|(index, byte)| at(index) == Some(byte))
                    && is_reachable(start.base)
            })
        };
        value.iter().all(|byte| matches!(byte, Byte::Constant(_)))
            || is_in_register()
            || as_address(value).is_some_and(|slot| is_reachable(slot.base))
            || is_in_slot()
    }
}
