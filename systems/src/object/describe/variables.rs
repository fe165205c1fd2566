//! Location lists, straight from the ranges.

use mirecs_engine::debug::Fragment;
use mirecs_engine::table::{Groups, Id, Span};
use rustc_hash::FxHashMap;

use super::Subject;
use super::expression::{Speller, piece};
use super::scopes::Instance;
use crate::encode::Code;
use crate::live_debug_values::{Anchor, FrameBase, Locations, Place, Point};
use crate::object::entries::{Blank, Patched};

/// The value of a location attribute.
pub(super) enum Whereabouts<'a> {
    Nowhere,
    Everywhere(&'a [u8]),
    List(Blank),
}

/// An expression that holds from one offset in the code up to another.
#[derive(Clone, Copy, Debug, Default)]
struct Run {
    from: u32,
    to: u32,
    /// Bytes of [`Variables::expressions`].
    expression: Span,
    /// A row of [`Locations::variables`].
    variable: u32,
}

/// What the runs of one row of [`Locations::variables`] have in common.
#[derive(Clone, Copy, Debug)]
struct Part {
    /// The group of all its variable's runs.
    whole: u32,
    fragment: Option<Fragment>,
    bits: u64,
}

#[derive(Debug, Default)]
pub(super) struct Variables {
    wholes: FxHashMap<Instance, u32>,
    parts: Vec<Part>,
    expressions: Vec<u8>,
    uses_frame_base: bool,
    /// In order of their starts, within each group.
    runs: Groups<Run>,
    /// The anchor of the realigned base, from each offset on.
    realigned: Vec<(u32, Option<Anchor>)>,
    /// The runs that are being gathered.
    list: Vec<Run>,
    /// The fragments that hold at one offset, in order.
    held: Vec<(Fragment, Run)>,
}

/// Padding runs after the instruction before it, so it has the locations of the instruction after.
#[inline(always)]
fn offset_of(code: &Code, point: Point) -> u32 {
    let start = code.offset(point.inst());
    let is_inside = point.is_inside() && start < code.end(point.inst());
    if is_inside { start + 1 } else { code.before_padding(start) }
}

/// Each anchor of `base` that is not the same as the one before, with its offset.
fn anchors<'a>(
    code: &'a Code,
    locations: &'a Locations,
    base: FrameBase,
) -> impl Iterator<Item = (u32, Option<Anchor>)> + 'a {
    let mut last = None;
    let all = locations.anchors().iter().map(move |(point, both)| (*point, both[base as usize]));
    all.filter(move |&(_, anchor)| last.replace(anchor) != Some(anchor))
        .map(|(point, anchor)| (offset_of(code, point), anchor))
}

impl Variables {
    /// Spells every range, and groups them by variable.
    pub fn translate(&mut self, subject: Subject, locations: Option<&Locations>) {
        let Subject { function, code, .. } = subject;
        self.wholes.clear();
        self.expressions.clear();
        self.uses_frame_base = false;
        let Some(locations) = locations else { return };

        self.parts.clear();
        for tracked in locations.variables() {
            let fresh = self.wholes.len() as u32;
            let instance = Instance { node: tracked.node, inlined_at: tracked.inlined_at };
            let declared = function.metadata.variable(tracked.node).map_or(0, |found| found.bits);
            self.parts.push(Part {
                whole: *self.wholes.entry(instance).or_insert(fresh),
                fragment: tracked.fragment,
                bits: tracked.fragment.map_or(declared.into(), |fragment| fragment.bits),
            });
        }
        self.realigned.clear();
        self.realigned.extend(anchors(code, locations, FrameBase::Realigned));
        self.list.clear();
        let mut is_split = false;
        for range in locations.ranges() {
            let (mut from, end) = (offset_of(code, range.from), offset_of(code, range.to));
            let location = locations.location(range);
            let mut uses = [false; 2];
            for place in location.places {
                if let Place::Slot { address, .. } | Place::Address(address) = place {
                    uses[address.base as usize] = true;
                }
            }
            self.uses_frame_base |= uses[FrameBase::Cfa as usize];
            while from < end {
                let (mut to, mut realigned) = (end, None);
                if uses[FrameBase::Realigned as usize] {
                    let next = self.realigned.partition_point(|&(offset, _)| offset <= from);
                    realigned = self.realigned[..next].last().and_then(|&(_, anchor)| anchor);
                    to = self.realigned.get(next).map_or(end, |&(offset, _)| offset.min(end));
                    is_split |= to != end;
                }
                let start = self.expressions.len() as u32;
                let bits = self.parts[range.variable.index()].bits;
                let mut speller = Speller { function, out: &mut self.expressions, realigned };
                if speller.location(location, bits).is_some() {
                    let expression = Span { start, end: self.expressions.len() as u32 };
                    self.list.push(Run { from, to, expression, variable: range.variable.0 });
                }
                from = to;
            }
        }
        if is_split {
            self.list.sort_by_key(|run| run.from);
        }
        let whole = |run: &Run| (self.parts[run.variable as usize].whole as usize, *run);
        self.runs.fill(self.wholes.len(), self.list.iter().map(whole));
    }

    /// The CFA, reached as the location analysis reaches it. So locations are right even where a
    /// function's call-frame directives are missing or hold only at calls.
    pub fn frame_base(
        &mut self,
        subject: Subject,
        locations: Option<&Locations>,
        lists: &mut Patched,
    ) -> Whereabouts<'_> {
        let Subject { function, code, .. } = subject;
        let Some(locations) = locations.filter(|_| self.uses_frame_base) else {
            return Whereabouts::Everywhere(&[gimli::DW_OP_call_frame_cfa.0]);
        };
        self.list.clear();
        let mut anchors = anchors(code, locations, FrameBase::Cfa).peekable();
        while let Some((from, anchor)) = anchors.next() {
            let to = anchors.peek().map_or(subject.code_bytes(), |&(offset, _)| offset);
            let start = self.expressions.len() as u32;
            let mut speller = Speller { function, out: &mut self.expressions, realigned: None };
            if from < to && anchor.and_then(|anchor| speller.anchored(anchor, 0)).is_some() {
                let expression = Span { start, end: self.expressions.len() as u32 };
                self.list.push(Run { from, to, expression, ..Run::default() });
            }
        }
        whereabouts(&self.list, &self.expressions, (0, subject.code_bytes()), lists)
    }

    /// Where a variable of `bits` is, within the `extent` of its scope.
    #[inline]
    pub fn locate(
        &mut self,
        variable: Instance,
        bits: u32,
        is_long_double: bool,
        extent: (u32, u32),
        lists: &mut Patched,
    ) -> Whereabouts<'_> {
        let Some(&whole) = self.wholes.get(&variable) else { return Whereabouts::Nowhere };
        let runs = &self.runs[whole as usize];
        if runs.iter().all(|run| self.parts[run.variable as usize].fragment.is_none()) {
            return whereabouts(runs, &self.expressions, extent, lists);
        }
        self.join_fragments(whole as usize, bits.into(), is_long_double);
        whereabouts(&self.list, &self.expressions, extent, lists)
    }

    /// Fills the list with a run for each stretch of code in which no fragment changes.
    fn join_fragments(&mut self, whole: usize, bits: u64, is_long_double: bool) {
        let Self { runs, parts, expressions, list, held, .. } = self;
        let (mut runs, mut from) = (runs[whole].iter().peekable(), 0);
        list.clear();
        held.clear();
        loop {
            held.retain(|(_, run)| run.to > from);
            while let Some(&run) = runs.next_if(|run| run.from <= from) {
                match parts[run.variable as usize].fragment {
                    None => list.push(run),
                    Some(fragment) => {
                        let at = held.partition_point(|&(other, _)| other < fragment);
                        held.insert(at, (fragment, run));
                    }
                }
            }
            let ends = held.iter().map(|(_, run)| run.to);
            let Some(to) = ends.chain(runs.peek().map(|run| run.from)).min() else { return };

            let (start, mut covered) = (expressions.len() as u32, 0);
            for &(fragment, run) in &*held {
                let end = fragment.offset.saturating_add(fragment.bits);
                if fragment.offset < covered || fragment.bits == 0 || bits != 0 && end > bits {
                    continue;
                } else if fragment.offset > covered {
                    piece(expressions, fragment.offset - covered);
                }
                expressions.extend_from_within(run.expression.range());
                piece(expressions, fragment.bits);
                covered = end;
            }
            if covered != 0 {
                // gdb shows zeros for whatever the pieces stop short of.
                // That suits the padding of an x87 number, whose absence would hide it all.
                let lacks_only_padding =
                    is_long_double && (held.len(), held[0].0.bits, covered) == (1, 80, 80);
                if covered < bits && !lacks_only_padding {
                    piece(expressions, bits - covered);
                }
                let expression = Span { start, end: expressions.len() as u32 };
                list.push(Run { from, to, expression, ..Run::default() });
            }
            from = to;
        }
    }
}

#[inline]
fn whereabouts<'a>(
    runs: &[Run],
    expressions: &'a [u8],
    (first, last): (u32, u32),
    lists: &mut Patched,
) -> Whereabouts<'a> {
    let expression = |run: &Run| &expressions[run.expression.range()];
    let joined = runs.chunk_by(|a, b| a.to == b.from && expression(a) == expression(b));
    let mut list = None;
    for same in joined {
        let (from, to) = (same[0].from.max(first), same[same.len() - 1].to.min(last));
        if (from, to) == (first, last) {
            return Whereabouts::Everywhere(expression(&same[0]));
        } else if from < to {
            list.get_or_insert_with(|| lists.start_location_list());
            lists.location(from, to, expression(&same[0]));
        }
    }
    list.inspect(|_| lists.close()).map_or(Whereabouts::Nowhere, Whereabouts::List)
}
