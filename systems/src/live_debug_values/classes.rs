//! Works out which values are equal, at each width that a variable needs.
//!
//! The search is optimistic. It starts as if no loop changed anything, and splits classes until
//! nothing contradicts them. A phi whose edges all bring one class is in that class, and phis of one
//! join that receive the same classes are equal: that is how a variable is matched with a register.
//! Equality at one width implies it at every narrower one, so each width refines the one before.

use std::hash::{BuildHasher, Hash, Hasher};

use mirecs_engine::table::{Groups, Id, ids_in, refill};
use rustc_hash::FxBuildHasher;

use super::values::{Definition, Value, Values, Width};
use super::worklist::Worklist;

/// For each width in use, the value that stands for each value's class.
#[derive(Debug, Default)]
pub(super) struct Classes {
    leaders: [Vec<Value>; Width::COUNT],
    pub solver: Solver,
}

impl Classes {
    /// Solves every width in the bit set `widths`.
    pub(super) fn solve(&mut self, values: &mut Values, widths: u8) {
        let widths = (0..Width::COUNT as u8).filter(|width| widths >> width & 1 == 1).map(Width);
        self.solver.prepare(values, widths.clone());
        for width in widths {
            self.solver.refine(values, width);
            self.leaders[usize::from(width.0)].clone_from(&self.solver.leader);
        }
    }

    /// Stands for every value with the same low `width` bytes. It is a constant if any of them is.
    #[inline]
    pub(super) fn of(&self, value: Value, width: Width) -> Value {
        self.at(width)[value.index()]
    }

    /// [`Self::of`] for every value.
    #[inline]
    pub(super) fn at(&self, width: Width) -> &[Value] {
        &self.leaders[usize::from(width.0)]
    }
}

/// Values whose classes are decided together. Steps stand in the order of the code, so an inner loop
/// settles before the one around it is looked at, and no step sees a mix of old classes and new.
#[derive(Clone, Copy, Debug)]
enum Step {
    Low(Value),
    Join(u32),
    BackEdges(Loop),
}

/// A loop's join, and the step of that join.
#[derive(Clone, Copy, Debug)]
struct Loop {
    join: u32,
    header: u32,
}

/// Settling each loop at its end is quickest unless a change in each crosses all those inside it, as in a deep irreducible
/// nest. After this many passes' worth of steps, the loops wait for each other and one pass serves them all.
const EAGER_PASSES: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Solver {
    steps: Vec<Step>,
    constants: Vec<(Value, u64)>,
    open_loops: Vec<Loop>,
    put_off: Vec<Loop>,
    reads: Vec<(u32, u32)>,
    /// The steps that read each value.
    readers: Groups<u32>,
    leader: Vec<Value>,
    /// For a loop's phi: the last of its join with the same classes on the back edges, or unknown while
    /// those bring only its own class.
    back_edges_like: Vec<Value>,
    stale: Worklist,
    /// An open-addressed set of one join's phis.
    seen: Vec<Value>,
}

impl Solver {
    fn prepare(&mut self, values: &mut Values, widths: impl Iterator<Item = Width> + Clone) {
        self.steps.clear();
        self.constants.clear();
        self.reads.clear();
        let (mut row, mut next_join, mut next_end) = (0, 0, 0);
        loop {
            let step = self.steps.len() as u32;
            let mut read = |value: Value| self.reads.push((value.0, step));
            if values.loop_ends.get(next_end) == Some(&row) {
                let ended = self.open_loops.pop().expect("a loop ends after it starts");
                // Loops end from the inside out, so going backwards reads a deep nest's phis in one stream.
                for phi in ids_in(values.joins[ended.join as usize].phis.clone()).rev() {
                    values.runs(phi).for_each(|run| read(run.value));
                }
                self.steps.push(Step::BackEdges(ended));
                next_end += 1;
                continue;
            } else if row == values.len() {
                break;
            }
            let value = Value::new(row);
            row += 1;
            match values[value] {
                Definition::Constant(number) => {
                    self.constants.push((value, number));
                    for narrow in widths
                        .clone()
                        .map(|width| width.truncate(number))
                        .filter(|&narrow| narrow != number)
                    {
                        values.fixed(Definition::Constant(narrow));
                    }
                }
                Definition::Low { of, .. } => {
                    read(of);
                    self.steps.push(Step::Low(value));
                }
                Definition::Phi { .. } => {
                    let join = &values.joins[next_join];
                    let phis = ids_in(join.phis.clone());
                    if join.is_loop {
                        phis.for_each(|phi| read(entering(values, phi)));
                        self.open_loops.push(Loop { join: next_join as u32, header: step });
                    } else {
                        phis.flat_map(|phi| values.runs(phi)).for_each(|run| read(run.value));
                    }
                    self.steps.push(Step::Join(next_join as u32));
                    (row, next_join) = (join.phis.end, next_join + 1);
                }
                _ => {}
            }
        }
        self.readers
            .fill(values.len(), self.reads.iter().map(|&(value, step)| (value as usize, step)));
        self.leader.clear();
        self.leader.extend(ids_in::<Value>(0..values.len()));
        refill(&mut self.back_edges_like, values.len(), Value::UNKNOWN);
        self.stale.reset(self.steps.len());
    }

    fn refine(&mut self, values: &mut Values, width: Width) {
        for index in 0..self.constants.len() {
            let (value, number) = self.constants[index];
            let narrow = width.truncate(number);
            self.set_leader(
                value,
                if narrow == number { value } else { values.fixed(Definition::Constant(narrow)) },
            );
        }
        for (index, &step) in self.steps.iter().enumerate() {
            if matches!(step, Step::Low(value) if self.leader[value.index()] != value) {
                self.stale.insert(index as u32);
            }
        }
        let mut patience = EAGER_PASSES * self.steps.len();
        loop {
            while let Some(step) = self.stale.pop() {
                patience = patience.saturating_sub(1);
                match self.steps[step as usize] {
                    Step::Low(value) => {
                        let Definition::Low { of, bytes } = values[value] else { continue };
                        let is_same = width.bytes() <= bytes;
                        self.set_leader(
                            value,
                            if is_same { self.leader[of.index()] } else { value },
                        );
                    }
                    Step::Join(join) => self.classify(values, join as usize),
                    Step::BackEdges(end) if patience == 0 => self.put_off.push(end),
                    Step::BackEdges(end) => self.compare_back_edges(values, end),
                }
            }
            if self.put_off.is_empty() {
                return;
            }
            while let Some(end) = self.put_off.pop() {
                self.compare_back_edges(values, end);
            }
        }
    }

    #[inline]
    fn set_leader(&mut self, value: Value, leader: Value) {
        if std::mem::replace(&mut self.leader[value.index()], leader) != leader {
            self.readers[value.index()].iter().for_each(|&step| self.stale.insert(step));
        }
    }

    fn classify(&mut self, values: &Values, join: usize) {
        let join = &values.joins[join];
        refill(&mut self.seen, (2 * join.phis.len()).next_power_of_two(), Value::UNKNOWN);
        for phi in ids_in::<Value>(join.phis.clone()) {
            let leader = &self.leader;
            let found = if join.is_loop {
                let key = |phi: Value| {
                    (leader[entering(values, phi).index()], self.back_edges_like[phi.index()])
                };
                match key(phi) {
                    (class, Value::UNKNOWN) => class,
                    _ => first_like(&mut self.seen, phi, |phi| std::iter::once(key(phi))),
                }
            } else {
                let key = |phi| class_runs(values, phi, |value| leader[value.index()]);
                let mut runs = key(phi);
                match (runs.next(), runs.next()) {
                    (Some((_, class)), None) => class,
                    _ => first_like(&mut self.seen, phi, key),
                }
            };
            self.set_leader(phi, found);
        }
    }

    fn compare_back_edges(&mut self, values: &Values, Loop { join, header }: Loop) {
        const OWN_CLASS: Value = Value(u32::MAX);
        let (phis, leader) = (values.joins[join as usize].phis.clone(), &self.leader);
        refill(&mut self.seen, (2 * phis.len()).next_power_of_two(), Value::UNKNOWN);
        let key = |phi: Value| {
            class_runs(values, phi, move |value| {
                if leader[value.index()] == leader[phi.index()] {
                    OWN_CLASS
                } else {
                    leader[value.index()]
                }
            })
        };
        let mut changed = false;
        for phi in ids_in::<Value>(phis).rev() {
            let like = if key(phi).all(|(_, class)| class == OWN_CLASS) {
                Value::UNKNOWN
            } else if key(phi).any(|(_, class)| class == Value::UNKNOWN) {
                phi
            } else {
                first_like(&mut self.seen, phi, key)
            };
            changed |= std::mem::replace(&mut self.back_edges_like[phi.index()], like) != like;
        }
        if changed {
            self.stale.insert(header);
        }
    }
}

#[inline]
fn entering(values: &Values, phi: Value) -> Value {
    if let Definition::Phi { entering, .. } = values[phi] { entering } else { Value::UNKNOWN }
}

/// The runs of a phi's edges that bring one class each, as the run's end and the class.
#[inline]
fn class_runs(
    values: &Values,
    phi: Value,
    class_of: impl Fn(Value) -> Value,
) -> impl Iterator<Item = (u32, Value)> {
    let mut later = None;
    values
        .runs(phi)
        .map(move |run| (run.end, class_of(run.value)))
        .filter(move |&(_, class)| later.replace(class) != Some(class))
}

/// The phi in `seen` with the same key as `phi`, which is added if there is none.
#[inline]
fn first_like<Key: Iterator<Item: Hash + Eq>>(
    seen: &mut [Value],
    phi: Value,
    key: impl Fn(Value) -> Key,
) -> Value {
    let mut hasher = FxBuildHasher.build_hasher();
    key(phi).for_each(|part| part.hash(&mut hasher));
    let mut index = hasher.finish() as usize;
    loop {
        index &= seen.len() - 1;
        match seen[index] {
            Value::UNKNOWN => {
                seen[index] = phi;
                return phi;
            }
            other if key(other).eq(key(phi)) => return other,
            _ => index += 1,
        }
    }
}
