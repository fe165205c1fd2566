//! The variables that a function assigns, the shapes of their assignments, and the items that track them.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use mirecs_engine::debug::{DebugLoc, Expression, Fragment, Node};
use mirecs_engine::ids;
use mirecs_engine::ir::LiteralId;
use mirecs_engine::table::{Groups, Id, Interner, ListInterner, ids_in};
use rustc_hash::FxBuildHasher;

use super::locations::{Form, TrackedVariable, VariableId};
use super::state::Item;
use super::values::Width;

ids! {
    /// An interned [`Shape`].
    pub(super) struct ShapeId;
    /// An interned list of [`Part`]s.
    pub(super) struct Parts;
    /// An interned fragment.
    pub(super) struct FragmentId;
}

/// The bytes of a value that one operand means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Part {
    /// Not zero only for a register such as `$ah`.
    pub offset: u8,
    pub width: Width,
    /// The width at which a holder must equal the value.
    pub reach: Width,
}

impl Part {
    #[inline]
    pub(super) fn new(offset: u8, width: Width) -> Self {
        if offset == 0 {
            return Self { offset, width, reach: width };
        }
        std::hint::cold_path();
        Self { offset, width, reach: Width::covering(offset.saturating_add(width.bytes())) }
    }
}

/// All of an assignment but its operands' values. Assignments on two paths can join only if their shapes are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub form: Form,
    pub expression: Expression,
    /// The part of its first operand.
    first_part: Part,
    /// The parts of all its operands if it has several, and otherwise none.
    all_parts: Parts,
    /// A debugger would follow an operand as a pointer.
    pub reads_memory: bool,
}

/// How one variable is tracked.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tracking {
    /// Its operands' items start here. The variable has no value while the first is unknown.
    pub first_item: Item,
    /// The most operands of any of its assignments.
    pub operand_count: u32,
    /// The shape of its latest assignment in the text.
    pub shape: Option<ShapeId>,
    /// Its assignments differ in shape, so one more item tracks that.
    pub has_shape_item: bool,
    /// Its size in bytes, or 0 if that is unknown.
    pub bytes: u32,
    /// A stack object names it as a whole or in part, so its other assignments do not count.
    pub has_home: bool,
    /// Another of its fragments shares a bit with it.
    pub overlaps: bool,
    /// A typed constant that it is given, which keeps its spelling in the output.
    pub literal: Option<LiteralId>,
}

impl Tracking {
    #[inline]
    pub(super) fn operand_item(&self, operand: usize) -> Item {
        Item::new(self.first_item.index() + operand)
    }

    #[inline]
    pub(super) fn shape_item(&self) -> Item {
        self.operand_item(self.operand_count as usize)
    }

    #[inline]
    pub(super) fn items(&self) -> std::ops::Range<usize> {
        self.first_item.index()..self.shape_item().index() + usize::from(self.has_shape_item)
    }
}

/// A variable's node and inlined instance, where its fragment starts, and its id.
type Sorted = ((Node, DebugLoc), Option<u64>, VariableId);

/// A variable's node paired with its inlined instance, and its fragment.
type Key = (u64, FragmentId);

#[inline(always)]
fn hash(key: Key) -> u64 {
    FxBuildHasher.hash_one(key)
}

#[derive(Debug, Default)]
pub(super) struct Variables {
    pub tracking: Vec<Tracking>,
    pub shapes: Interner<ShapeId, Shape>,
    parts: ListInterner<Parts, Part>,
    /// Most shapes are a plain value's low bytes, and need no hashing.
    plain_shapes: [Option<ShapeId>; Width::COUNT],
    /// `None` is the first.
    pub fragments: Interner<FragmentId, Option<Fragment>>,
    /// A bit for each [`Width`] at which some operand is compared.
    pub widths: u8,

    ids: HashTable<(u64, FragmentId, VariableId)>,
    overlapping: Groups<VariableId>,
    sorted: Vec<Sorted>,
    overlapping_pairs: Vec<(VariableId, VariableId)>,
}

impl Variables {
    pub(super) fn reset(&mut self) {
        self.tracking.clear();
        self.shapes.clear();
        self.parts.clear();
        self.plain_shapes = Default::default();
        self.fragments.clear();
        self.fragments.intern(None);
        self.widths = 0;
        self.ids.clear();
    }

    #[inline(always)]
    pub(super) fn id(
        &self,
        node: Node,
        inlined_at: DebugLoc,
        fragment: FragmentId,
    ) -> Option<VariableId> {
        let key = (inlined_at.paired_with(node), fragment);
        self.ids
            .find(hash(key), |&(instance, fragment, _)| (instance, fragment) == key)
            .map(|found| found.2)
    }

    /// Adds a variable that has no [`Self::id`] yet.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        node: Node,
        inlined_at: DebugLoc,
        fragment: FragmentId,
        tracking: Tracking,
    ) -> VariableId {
        let (instance, id) = (inlined_at.paired_with(node), VariableId::new(self.tracking.len()));
        self.tracking.push(tracking);
        let rehash = |&(instance, fragment, _): &_| hash((instance, fragment));
        self.ids.insert_unique(hash((instance, fragment)), (instance, fragment, id), rehash);
        id
    }

    /// The id of a shape with at least one operand.
    #[inline(always)]
    pub(super) fn shape(
        &mut self,
        form: Form,
        expression: Expression,
        reads_memory: bool,
        parts: &[Part],
    ) -> ShapeId {
        let first_part = parts[0];
        let is_plain = form == Form::Plain && first_part.offset == 0;
        if is_plain && let Some(id) = self.plain_shapes[usize::from(first_part.width.0)] {
            return id;
        }
        let all_parts = if parts.len() > 1 { self.parts.intern(parts) } else { Parts(0) };
        let id =
            self.shapes.intern(Shape { form, expression, first_part, all_parts, reads_memory });
        if is_plain {
            self.plain_shapes[usize::from(first_part.width.0)] = Some(id);
        }
        id
    }

    /// The part of each operand of a shape.
    #[inline]
    pub(super) fn parts<'a>(&'a self, shape: &'a Shape) -> &'a [Part] {
        match shape.all_parts {
            Parts(0) => std::slice::from_ref(&shape.first_part),
            parts => &self.parts[parts],
        }
    }

    /// Numbers the variables' items from `first` on, and returns the end.
    pub(super) fn lay_out(&mut self, variables: &[TrackedVariable], first: usize) -> usize {
        self.find_overlaps(variables);
        self.tracking.iter_mut().fold(first, |next, tracking| {
            tracking.first_item = Item::new(next);
            tracking.items().end
        })
    }

    fn find_overlaps(&mut self, variables: &[TrackedVariable]) {
        self.overlapping_pairs.clear();
        if self.fragments.values().len() > 1 {
            let identity =
                |id: VariableId| (variables[id.index()].node, variables[id.index()].inlined_at);
            let fragment = |id: VariableId| variables[id.index()].fragment;
            self.sorted.clear();
            // A whole variable matters only if it has a fragment too.
            let keyed = |id: VariableId| (identity(id), fragment(id).map(|part| part.offset), id);
            for id in ids_in(0..variables.len()).filter(|&id| fragment(id).is_some()) {
                let (node, inlined_at) = identity(id);
                let whole = self.id(node, inlined_at, FragmentId(0));
                self.sorted.extend(whole.into_iter().chain([id]).map(keyed));
            }
            self.sorted.sort_unstable();
            self.sorted.dedup();
            for (index, &(.., first)) in self.sorted.iter().enumerate() {
                let overlaps = |&&(.., later): &&Sorted| {
                    identity(later) == identity(first)
                        && Fragment::overlap(fragment(first), fragment(later))
                };
                for &(.., later) in self.sorted[index + 1..].iter().take_while(overlaps) {
                    self.overlapping_pairs.extend([(first, later), (later, first)]);
                    self.tracking[first.index()].overlaps = true;
                    self.tracking[later.index()].overlaps = true;
                }
            }
        }
        if self.overlapping_pairs.is_empty() {
            return;
        }
        let is_tracked = |(_, other): &&(VariableId, VariableId)| {
            self.tracking[other.index()].operand_count != 0
        };
        self.overlapping.fill(
            variables.len(),
            self.overlapping_pairs
                .iter()
                .filter(is_tracked)
                .map(|&(id, other)| (id.index(), other)),
        );
    }

    /// The first items of the other fragments that an assignment to `variable` ends.
    #[inline]
    pub(super) fn ended_by(&self, variable: VariableId) -> impl Iterator<Item = Item> + '_ {
        let overlaps = self.tracking[variable.index()].overlaps;
        let others = if overlaps { &self.overlapping[variable.index()] } else { &[] };
        others.iter().map(|other| self.tracking[other.index()].first_item)
    }
}
