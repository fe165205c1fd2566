//! Scopes and variables, under names that both sides share although each numbers its metadata for itself.

use mirecs_engine::debug::{DebugLoc, Fragment, Node, ScopeKind};
use mirecs_engine::ir::{Function, Inst};
use mirecs_engine::table::{Id, ids_in};
use rustc_hash::FxHashMap;

use super::code::is_stop;
use super::meaning::WIDEST_VALUE;

/// The function's own scope.
const ROOT: u32 = 0;

/// The lexical scopes of one side, numbered as its code first enters them. Equal code gives equal numbers.
pub struct Scopes {
    pub numbers: FxHashMap<(Node, DebugLoc), u32>,
    /// A parent has a lower number than its children.
    pub parents: Vec<u32>,
    pub of_inst: Vec<u32>,
}

impl Scopes {
    pub fn new(side: &Function) -> Self {
        let of_inst = vec![ROOT; side.inst_count()];
        let mut scopes = Self { numbers: FxHashMap::default(), parents: vec![ROOT], of_inst };
        let mut current = ROOT;
        let mut unplaced = Vec::new();
        for block in side.blocks() {
            let mut is_placed = false;
            for inst in side.insts(block).filter(|&inst| is_stop(side, inst)) {
                if let Some(location) = side.location(side.debug_loc(inst)) {
                    let next = scopes.enter(side, location.scope, location.inlined_at);
                    // Code with no location at the top of a block is in the scopes that span it.
                    let around = scopes.common(current, next);
                    unplaced.drain(..).for_each(|inst: Inst| scopes.of_inst[inst.index()] = around);
                    (current, is_placed) = (next, true);
                }
                match is_placed {
                    true => scopes.of_inst[inst.index()] = current,
                    false => unplaced.push(inst),
                }
            }
        }
        scopes
    }

    /// Numbers a scope, and those around it.
    fn enter(&mut self, side: &Function, scope: Node, inlined_at: DebugLoc) -> u32 {
        let mut new = Vec::new();
        let mut key = (without_files(side, scope), inlined_at);
        let mut number = loop {
            if let Some(&number) = self.numbers.get(&key) {
                break number;
            }
            let parent = side.metadata.scope(key.0).and_then(|scope| scope.parent);
            let outer = match (parent, side.location(key.1)) {
                (Some(parent), _) => (parent, key.1),
                (None, Some(call)) => (call.scope, call.inlined_at),
                (None, None) => break *self.numbers.entry(key).or_insert(ROOT),
            };
            new.push(std::mem::replace(&mut key, (without_files(side, outer.0), outer.1)));
        };
        for key in new.into_iter().rev() {
            self.parents.push(number);
            number = self.parents.len() as u32 - 1;
            self.numbers.insert(key, number);
        }
        number
    }

    /// The innermost scope that holds both.
    fn common(&self, mut a: u32, mut b: u32) -> u32 {
        while a != b {
            (a, b) = (a.min(b), self.parents[a.max(b) as usize]);
        }
        a
    }

    /// Whether `inst` lies in `scope`.
    pub fn contains(&self, scope: u32, inst: Inst) -> bool {
        let mut inner = self.of_inst[inst.index()];
        while inner > scope {
            inner = self.parents[inner as usize];
        }
        inner == scope
    }
}

fn without_files(side: &Function, mut node: Node) -> Node {
    while let Some(scope) = side.metadata.scope(node)
        && let (ScopeKind::File, Some(parent)) = (scope.kind, scope.parent)
    {
        node = parent;
    }
    node
}

/// A variable or a fragment of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Part {
    /// An index into [`Variables::list`].
    pub variable: u32,
    pub fragment: Option<Fragment>,
}

impl Part {
    /// Removes from `parts` those that an assignment to this one ends.
    pub fn end_overlapping<T>(self, parts: &mut std::collections::BTreeMap<Self, T>) {
        let whole = |variable| Self { variable, fragment: None };
        let siblings = whole(self.variable)..whole(self.variable + 1);
        let overlaps = |part: &Self, _: &mut T| Fragment::overlap(part.fragment, self.fragment);
        parts.extract_if(siblings, overlaps).for_each(drop);
    }
}

/// One instance of a source variable.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    /// The side that mentioned it first: 0 before the pass, 1 after it.
    pub side: usize,
    /// Its node on that side.
    pub node: Node,
    pub scope: u32,
    bits: u32,
}

/// The variables of both sides.
#[derive(Default)]
pub struct Variables {
    pub list: Vec<Variable>,
    by_key: FxHashMap<(u32, String, u16, u32), Vec<u32>>,
    by_node: FxHashMap<(usize, Node, u32), u32>,
}

impl Variables {
    /// The part that an assignment names, if its scope holds any code.
    pub fn part(
        &mut self,
        sides: [(&Function, &Scopes); 2],
        side: usize,
        node: Node,
        location: DebugLoc,
        fragment: Option<Fragment>,
    ) -> Option<Part> {
        let (function, scopes) = sides[side];
        let data = function.metadata.variable(node)?;
        let inlined_at = function.location(location).map_or(DebugLoc::NONE, |at| at.inlined_at);
        let key = (without_files(function, data.scope), inlined_at);
        let is_own = Some(key.0) == function.subprogram && inlined_at == DebugLoc::NONE;
        let scope = if is_own { ROOT } else { *scopes.numbers.get(&key)? };
        let variable = *self.by_node.entry((side, node, scope)).or_insert_with(|| {
            let name = function.metadata.strings[data.name].to_owned();
            let alike = self.by_key.entry((scope, name, data.argument, data.bits)).or_default();
            let others = alike.iter().copied().filter(|&n| self.list[n as usize].side != side);
            let twin = match others.collect::<Vec<_>>()[..] {
                [only] => Some(only),
                ref several => several.iter().copied().find(|&other| {
                    rank(sides[1 - side].0, self.list[other as usize].node) == rank(function, node)
                }),
            };
            twin.unwrap_or_else(|| {
                alike.push(self.list.len() as u32);
                self.list.push(Variable { side, node, scope, bits: data.bits });
                self.list.len() as u32 - 1
            })
        });
        Some(Part { variable, fragment })
    }

    /// How many bytes of a part are compared.
    pub fn width(&self, part: Part) -> usize {
        let whole = self.list[part.variable as usize].bits.into();
        match part.fragment.map_or(whole, |fragment| fragment.bits) {
            0 => WIDEST_VALUE,
            bits => bits.div_ceil(8).min(WIDEST_VALUE as u64) as usize,
        }
    }
}

/// Tells apart variables with one name, scope and size by their order in the module.
fn rank(side: &Function, node: Node) -> usize {
    let metadata = &side.metadata;
    let is_earlier_twin = |&other: &Node| {
        metadata[other] == metadata[node] && metadata.number(other) < metadata.number(node)
    };
    ids_in(0..metadata.node_count()).filter(is_earlier_twin).count()
}
