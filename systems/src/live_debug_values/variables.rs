//! The variables that a function assigns, the shapes of their assignments, and the items that track them.

use mirecs_engine::debug::{DebugLoc, Expression, Fragment, Node};
use mirecs_engine::ids;
use mirecs_engine::ir::LiteralId;
use mirecs_engine::table::{Groups, Id, Interner, ListInterner, ids_in};
use rustc_hash::FxHashMap;

use super::locations::{Form, TrackedVariable, VariableId};
use super::state::Item;
use super::values::{Value, Width};

ids! {
    /// An interned [`Shape`].
    pub(super) struct ShapeId;
    /// An interned list of [`Part`]s.
    pub(super) struct Parts;
    /// An interned fragment.
    pub(super) struct FragmentId;
}

/// The bytes of a value that one operand means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Part {
    /// Not zero only for a register such as `$ah`.
    pub offset: u8,
    pub width: Width,
}

impl Part {
    /// The width at which a holder must equal the value.
    #[inline]
    pub(super) fn reach(self) -> Width {
        if self.offset == 0 {
            self.width
        } else {
            Width::covering(self.offset.saturating_add(self.width.bytes()))
        }
    }
}

/// All of an assignment but its operands' values. Assignments on two paths can join only if their shapes are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub form: Form,
    pub expression: Expression,
    pub parts: Parts,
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
    /// The shape of its latest assignment in the text, and the value that stands for that shape.
    pub shape: Option<(ShapeId, Value)>,
    /// Its assignments differ in shape, so one more item tracks that.
    pub has_shape_item: bool,
    /// Its size in bytes, or 0 if that is unknown.
    pub bytes: u32,
    /// A stack object names it as a whole or in part, so its other assignments do not count.
    pub has_home: bool,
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

#[derive(Debug, Default)]
pub(super) struct Variables {
    pub tracking: Vec<Tracking>,
    pub shapes: Interner<ShapeId, Shape>,
    pub parts: ListInterner<Parts, Part>,
    /// `None` is the first.
    pub fragments: Interner<FragmentId, Option<Fragment>>,
    /// A bit for each [`Width`] at which some operand is compared.
    pub widths: u8,
    ids: FxHashMap<(Node, DebugLoc, FragmentId), VariableId>,
    overlapping: Groups<VariableId>,
    sorted: Vec<VariableId>,
    overlapping_pairs: Vec<(VariableId, VariableId)>,
}

impl Variables {
    pub(super) fn reset(&mut self) {
        self.tracking.clear();
        self.shapes.clear();
        self.parts.clear();
        self.fragments.clear();
        self.fragments.intern(None);
        self.widths = 0;
        self.ids.clear();
    }

    /// The id of a variable, which is one past the last if it is new.
    #[inline]
    pub(super) fn id(
        &mut self,
        node: Node,
        inlined_at: DebugLoc,
        fragment: FragmentId,
    ) -> VariableId {
        *self
            .ids
            .entry((node, inlined_at, fragment))
            .or_insert(VariableId::new(self.tracking.len()))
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
            self.sorted.extend(ids_in::<VariableId>(0..variables.len()));
            self.sorted.sort_unstable_by_key(|&id| (identity(id), fragment(id)));
            for (index, &first) in self.sorted.iter().enumerate() {
                let overlaps = |&&later: &&VariableId| {
                    identity(later) == identity(first)
                        && Fragment::overlap(fragment(first), fragment(later))
                };
                for &later in self.sorted[index + 1..].iter().take_while(overlaps) {
                    self.overlapping_pairs.extend([(first, later), (later, first)]);
                }
            }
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
        self.overlapping[variable.index()]
            .iter()
            .map(|other| self.tracking[other.index()].first_item)
    }
}
