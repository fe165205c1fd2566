//! Finds what last happened to one variable before a point. It works on the instrumented copy, and blames the original.

use mirecs_engine::debug::Fragment;
use mirecs_engine::ir::{Block, Function, Inst, Reg};
use mirecs_engine::table::{Id, ids_in};
use mirecs_engine::target::{OpcodeFlags, PhysReg};
use rustc_hash::FxHashMap;

use super::instrumented::{Instrumented, Probe};
use super::timeline::Ranges;
use super::{Arrival, Cause, Gap, Status, Variable};
use crate::cfg::Cfg;
use crate::check::code::{bundle, is_call, is_stop, masks};
use crate::live_debug_values::{Place, Point, Range};
use crate::second_return::SecondReturns;

/// How many kinds of arrival are listed for one join.
const MOST_ARRIVALS: usize = 4;

/// What is known of a block that the sweep has passed.
#[derive(Clone, Copy)]
struct Passed<'a> {
    /// The reason, if the variable has no location on entry.
    entry: Gap,
    exit: Status<'a>,
}

pub(super) struct Tracer<'a> {
    code: &'a Instrumented,
    cfg: &'a Cfg,
    variable: Variable,
    ranges: Ranges<'a>,
    /// The assignments to it and to the fragments that overlap it, in order.
    assignments: Vec<Inst>,
    /// The reason until something happens to it.
    at_first: Gap,
    /// The first position in the order of blocks at which something does.
    first: usize,
    /// The blocks from there on, as far as they have been needed.
    passed: Vec<Passed<'a>>,
    arrivals: FxHashMap<Block, Vec<(Block, Arrival<'a>)>>,
    probes: FxHashMap<Variable, Self>,
}

impl<'a> Tracer<'a> {
    pub fn new(code: &'a Instrumented, cfg: &'a Cfg, variable: Variable) -> Self {
        let function = &code.function;
        let has_home = code.homed.contains(&variable.instance());
        let overlaps = |&inst: &Inst| {
            let assigned = Variable::assigned_by(function, inst);
            assigned.is_some_and(|other| Fragment::overlap(other.fragment, variable.fragment))
        };
        // A stack object that names a variable overrides its assignments.
        let all = code.assignments.get(&variable.instance()).filter(|_| !has_home);
        let assignments: Vec<_> = all.into_iter().flatten().copied().filter(overlaps).collect();
        let positions = assignments.iter().filter_map(|&it| cfg.position(function.block_of(it)));
        let (at_first, first) = match has_home {
            true if code.timeline.locations().covers_frame_variables() => (Cause::NoFrame, 0),
            true => (Cause::UnknownHome, usize::MAX),
            false if assignments.is_empty() => (Cause::NeverAssigned, usize::MAX),
            false => (Cause::Unassigned, positions.min().unwrap_or(usize::MAX)),
        };
        let (ranges, at_first) = (code.timeline.of(variable), at_first.into());
        let (passed, arrivals, probes) = Default::default();
        Self { code, cfg, variable, ranges, assignments, at_first, first, passed, arrivals, probes }
    }

    /// Why the variable has no location at an instruction of the original, and the first at which that may change.
    pub fn gap_at(&mut self, original: Inst) -> (Gap, Inst) {
        let (function, inst) = (&self.code.function, self.code.copy_of(original));
        let (block, at) = (function.block_of(inst), Point::inside(inst.index()));
        if self.first == usize::MAX {
            return (self.at_first, self.code.original(Inst::new(function.inst_count())));
        }
        let later = self.assignments.partition_point(|&assignment| assignment < inst);
        let changes = [
            self.assignments.get(later).copied(),
            self.ranges.next_start(at).map(Point::inst),
            self.ranges.covering(at).map(|range| range.to.inst()),
        ];
        let end = Inst::new(function.inst_range(block).end);
        let until = self.code.original(changes.into_iter().flatten().fold(end, Inst::min));
        match self.status(block, at) {
            Status::Missing(gap) => (gap, until),
            _ => (Cause::Entering(block).into(), until),
        }
    }

    /// What the edges into `join` bring, one of each kind.
    pub fn arrivals(&mut self, join: Block) -> Vec<(Block, Arrival<'a>)> {
        if let Some(known) = self.arrivals.get(&join) {
            return known.clone();
        }
        let (cfg, mut found) = (self.cfg, Vec::new());
        let mut sources = cfg.predecessors(join).to_vec();
        sources.retain(|&source| cfg.position(source).is_some());
        sources.sort_by_key(|&source| cfg.position(source));
        for source in sources {
            let arrival = match self.leaving(source, join) {
                Status::Missing(gap) if gap == Cause::Join(join).into() => Arrival::Loop(None),
                status => Arrival::Status(status),
            };
            if found.len() < MOST_ARRIVALS && found.iter().all(|&(_, other)| other != arrival) {
                found.push((source, arrival));
            }
        }
        if let Some(&(_, Arrival::Status(Status::Located(entering)))) = found.first()
            && let Some((_, Arrival::Loop(writer))) =
                found.iter_mut().find(|(_, arrival)| matches!(arrival, Arrival::Loop(_)))
        {
            let function = &self.code.function;
            let blocks = &cfg.order()[cfg.loop_positions(join).unwrap_or_default()];
            let mut insts = blocks.iter().flat_map(|&block| function.insts(block));
            let first = insts.find(|&inst| writes_register(function, inst, entering.places));
            *writer = first.map(|inst| self.code.original(inst));
        }
        self.arrivals.insert(join, found.clone());
        found
    }

    fn status(&mut self, block: Block, at: Point) -> Status<'a> {
        self.within(block, at).unwrap_or_else(|| Status::Missing(self.pass(block).entry))
    }

    /// The status on an edge. A landing pad sees the state at the call that threw.
    fn leaving(&mut self, from: Block, to: Block) -> Status<'a> {
        let function = &self.code.function;
        if function.attributes(to).is_landing_pad
            && let Some(call) = function.insts(from).rfind(|&inst| is_call(function, inst))
        {
            return self.status(from, Point::inside(call.index()));
        }
        self.pass(from).exit
    }

    /// Takes the sweep as far as `wanted`. It looks only along forward edges, so each block is settled once.
    fn pass(&mut self, wanted: Block) -> Passed<'a> {
        let position = self.cfg.position(wanted);
        let Some(index) = position.and_then(|position| position.checked_sub(self.first)) else {
            return Passed { entry: self.at_first, exit: Status::Missing(self.at_first) };
        };
        while self.passed.len() <= index {
            let block = self.cfg.order()[self.first + self.passed.len()];
            let entry = self.entering(block);
            let last = self.code.function.insts(block).next_back();
            let exit = last.and_then(|last| self.within(block, Point::inside(last.index())));
            self.passed.push(Passed { entry, exit: exit.unwrap_or(Status::Missing(entry)) });
        }
        self.passed[index]
    }

    /// Why the variable would have no location at the top of a block.
    fn entering(&mut self, block: Block) -> Gap {
        let (cfg, mut inherited) = (self.cfg, self.at_first);
        let sources = cfg.predecessors(block).iter().filter(|&&it| cfg.position(it).is_some());
        for &source in sources.clone().filter(|&&it| cfg.position(it) < cfg.position(block)) {
            match self.leaving(source, block) {
                Status::Missing(gap) if inherited == self.at_first => inherited = gap,
                Status::Missing(_) => {}
                _ if sources.clone().any(|&other| other != source) => {
                    return Cause::Join(block).into();
                }
                _ => return Cause::Entering(block).into(),
            }
        }
        inherited
    }

    /// The status at a point, if it has a location there or something in the block explains why not.
    fn within(&mut self, block: Block, at: Point) -> Option<Status<'a>> {
        let (function, range) = (&self.code.function, self.ranges.latest(at));
        if let Some(range) = range.filter(|range| at < range.to) {
            return Some(Status::Located(self.ranges.location(range)));
        }
        let start = function.inst_range(block).start;
        let last_covered = range.and_then(|range| {
            let end = range.to.inst().index() + usize::from(range.to.is_inside());
            Some((range, ids_in(start..end.max(start)).rfind(|&inst| is_stop(function, inst))?))
        });
        let earlier = self.assignments.partition_point(|&assignment| assignment < at.inst());
        let assignment = self.assignments[..earlier].last().filter(|it| it.index() >= start);
        Some(Status::Missing(match (assignment, last_covered) {
            (Some(&assignment), Some((_, stop))) if assignment > stop => self.failed(assignment),
            (_, Some((range, stop))) => self.ended(range, stop).into(),
            (assignment, None) => self.failed(*assignment?),
        }))
    }

    /// Why `range` ends with the instruction `stop`.
    fn ended(&self, range: &Range, stop: Inst) -> Cause {
        let (function, places) = (&self.code.function, self.ranges.location(range).places);
        let flags = |inst| function.target().flags(function.opcode(inst));
        // What a bundle or a run of terminators writes is lost from its start.
        let end = match bundle(function, stop).any(|it| flags(it).contains(OpcodeFlags::TERMINATOR))
        {
            true => function.inst_range(function.block_of(stop)).end,
            false => stop.index() + bundle(function, stop).count(),
        };
        let group = || ids_in::<Inst>(stop.index()..end);
        let call = group().find(|&inst| is_call(function, inst));
        let writer = group().rfind(|&inst| writes_register(function, inst, places));
        let culprit = writer.or(call).unwrap_or(stop);
        let stack_pointer = function.target().stack_pointer().into();
        let is_store = flags(culprit).contains(OpcodeFlags::MAY_STORE)
            && function.defs(culprit).all(|def| def.reg != stack_pointer);
        let is_slot = |place: &Place| matches!(place, Place::Slot { .. });
        let is_in_frame = |place: &Place| is_slot(place) || matches!(place, Place::Address(_));
        let cause = if call == Some(culprit) {
            // A callee does its damage while it runs, and a second return comes only afterwards.
            let is_later = writer.is_none() && !range.to.is_inside();
            match is_later && SecondReturns::of(function).include(function, culprit) {
                true => Cause::SecondReturn,
                false => Cause::Call,
            }
        } else if writer.is_some()
            || is_store && places.iter().any(is_slot)
            || !places.iter().any(is_in_frame)
        {
            Cause::Overwritten
        } else {
            Cause::Released
        };
        cause(self.code.original(culprit))
    }

    /// Why an assignment leaves the variable with no location.
    fn failed(&mut self, assignment: Inst) -> Gap {
        let (code, function) = (self.code, &self.code.function);
        let original = code.original(assignment);
        let values = function.debug_value(assignment).map_or(0..0, |value| value.values);
        let mut values = function.operands(assignment).take(values.end).skip(values.start);
        // A probe's own assignment is no instruction of the original.
        let probes = code.probes.get(&original).filter(|_| code.copy_of(original) == assignment);
        let probes = probes.map_or(&[][..], Vec::as_slice);
        if Variable::assigned_by(function, assignment) != Some(self.variable) {
            Cause::Superseded(original).into()
        } else if values.len() == 0 || values.any(|it| it.as_physical() == Some(PhysReg::NONE)) {
            Cause::Dropped(original).into()
        } else if probes.iter().any(Option::is_none) {
            Cause::Deleted(original).into()
        } else {
            let gap = probes.iter().flatten().find_map(|&probe| self.fate(probe, assignment));
            gap.unwrap_or(Cause::Unsupported(original).into())
        }
    }

    /// What has become of a probe's value by the time that `assignment` names it, if it is gone or yet to come.
    fn fate(&mut self, Probe { variable, definition }: Probe, assignment: Inst) -> Option<Gap> {
        let (code, cfg) = (self.code, self.cfg);
        let tracer = self.probes.entry(variable).or_insert_with(|| Self::new(code, cfg, variable));
        if tracer.ranges.is_empty() {
            return None;
        }
        // Ranges change only at stops.
        let block = code.function.block_of(assignment);
        let mut later = ids_in::<Inst>(assignment.index()..code.function.inst_range(block).end);
        let next = later.find(|&inst| is_stop(&code.function, inst))?;
        match tracer.status(block, Point::before(next.index())) {
            Status::Missing(gap) => match gap.cause {
                Cause::Unassigned => Some(Cause::Awaited(definition).into()),
                Cause::Unsupported(_) => None,
                cause => Some(Gap { cause, before: Some(code.original(assignment)) }),
            },
            _ => None,
        }
    }
}

/// Whether `inst` may change a register among `places`.
fn writes_register(function: &Function, inst: Inst, places: &[Place]) -> bool {
    let target = function.target();
    let is_written = |reg: PhysReg| {
        let is_hit = |def| target.written_roots(def) & target.written_roots(reg) != 0;
        masks(function, inst).any(|mask| !reg.is_preserved_by(mask))
            || function.defs(inst).any(|def| matches!(def.reg, Reg::Physical(def) if is_hit(def)))
    };
    !target.flags(function.opcode(inst)).contains(OpcodeFlags::META)
        && places.iter().any(|place| matches!(*place, Place::Register(reg) if is_written(reg)))
}
