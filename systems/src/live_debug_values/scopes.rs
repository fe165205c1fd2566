//! Which variables are in scope in each block.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use mirecs_engine::debug::{DebugLoc, Node, ScopeKind};
use mirecs_engine::ids;
use mirecs_engine::ir::Function;
use mirecs_engine::table::{Id, push_if, refill};
use rustc_hash::FxBuildHasher;

use super::locations::{Locations, VariableId};
use super::variables::Tracking;

ids! {
    /// A lexical scope that has variables, in one inlined instance.
    struct ScopeId;
}

/// The function's own scope, which is always open.
const ROOT: ScopeId = ScopeId(0);
const NO_VARIABLE: VariableId = VariableId(u32::MAX);

/// A scope's node, and the call that it was inlined at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Instance(Node, DebugLoc);

impl std::hash::Hash for Instance {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.1.paired_with(self.0));
    }
}

impl Instance {
    #[inline]
    fn at(function: &Function, loc: DebugLoc) -> Option<Self> {
        function.location(loc).map(|location| Self(location.scope, location.inlined_at))
    }

    #[inline]
    fn parent(self, function: &Function) -> Option<Self> {
        match function.metadata.scope(self.0).and_then(|scope| scope.parent) {
            Some(parent) => Some(Self(parent, self.1)),
            None => Self::at(function, self.1),
        }
    }

    /// Whether a debugger sees it as a scope within the function's.
    #[inline]
    fn is_nested(self, function: &Function) -> bool {
        function.metadata.scope(self.0).is_some_and(|scope| {
            (scope.kind == ScopeKind::Block)
                | (scope.kind == ScopeKind::Subprogram) & (self.1 != DebugLoc::NONE)
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct Scope {
    instance: Instance,
    parent: ScopeId,
    /// How many open children and runs of instructions hold it open.
    holders: u32,
    first_variable: VariableId,
}

impl Scope {
    fn closed(instance: Instance) -> Self {
        Self { instance, parent: ROOT, holders: 0, first_variable: NO_VARIABLE }
    }
}

/// A scope is open in a block if one of the block's instructions lies in it or in a scope within it.
/// A block with no source locations goes on in the scopes of the one before it, as in llc's DWARF.
#[derive(Debug, Default)]
pub(super) struct Scopes {
    /// A scope with no variables counts as the nearest one around it that has some.
    ids: HashMap<Instance, ScopeId, FxBuildHasher>,
    scopes: Vec<Scope>,
    /// For each variable, the next of its scope.
    next_variable: Vec<VariableId>,
    instances: Vec<Instance>,
    held: Vec<ScopeId>,
    unresolved: Vec<Instance>,
    /// Every variable counts as in scope throughout.
    pub are_ignored: bool,
}

impl Scopes {
    pub(super) fn reset(
        &mut self,
        function: &Function,
        locations: &Locations,
        tracking: &[Tracking],
    ) {
        self.ids.clear();
        self.held.clear();
        self.scopes.clear();
        self.scopes.push(Scope { holders: 1, ..Scope::closed(Instance(Node(0), DebugLoc::NONE)) });
        let mut last = None;
        refill(&mut self.next_variable, tracking.len(), NO_VARIABLE);
        let variables = locations.variables.iter().zip(&locations.declarations).zip(tracking);
        for (index, ((variable, declaration), tracking)) in variables.enumerate().rev() {
            // The scope of a variable that never has a value does not matter.
            if tracking.operand_count == 0 {
                continue;
            }
            let declared_in = Instance(declaration.scope, variable.inlined_at);
            let id = match last {
                _ if self.are_ignored => ROOT,
                Some((instance, id)) if instance == declared_in => id,
                _ => self.add(function, declared_in),
            };
            last = Some((declared_in, id));
            self.next_variable[index] = std::mem::replace(
                &mut self.scopes[id.index()].first_variable,
                VariableId::new(index),
            );
        }
        for index in 1..self.scopes.len() {
            if let Some(parent) = self.scopes[index].instance.parent(function) {
                self.scopes[index].parent = self.resolve(function, parent);
            }
        }
    }

    /// The scope that `instance` is or stands for, which is added if it is new.
    #[inline(always)]
    fn add(&mut self, function: &Function, instance: Instance) -> ScopeId {
        self.search(function, instance, |scopes, instance| {
            instance.is_nested(function).then(|| {
                scopes.push(Scope::closed(instance));
                ScopeId::new(scopes.len() - 1)
            })
        })
    }

    /// The nearest scope with variables that is `instance` or lies around it.
    #[inline(always)]
    fn resolve(&mut self, function: &Function, instance: Instance) -> ScopeId {
        match self.ids.get(&instance) {
            Some(&id) => id,
            None => self.resolve_new(function, instance),
        }
    }

    #[inline(never)]
    fn resolve_new(&mut self, function: &Function, instance: Instance) -> ScopeId {
        self.search(function, instance, |_, _| None)
    }

    /// Goes outwards to a scope that has an id or gets one from `make`, and gives that to each on the way.
    #[inline(always)]
    fn search(
        &mut self,
        function: &Function,
        mut instance: Instance,
        mut make: impl FnMut(&mut Vec<Scope>, Instance) -> Option<ScopeId>,
    ) -> ScopeId {
        let id = loop {
            let vacant = match self.ids.entry(instance) {
                Entry::Occupied(known) => break *known.get(),
                Entry::Vacant(vacant) => vacant,
            };
            if let Some(id) = make(&mut self.scopes, instance) {
                break *vacant.insert(id);
            }
            self.unresolved.push(instance);
            let Some(parent) = instance.parent(function) else { break ROOT };
            instance = parent;
        };
        while let Some(instance) = self.unresolved.pop() {
            self.ids.insert(instance, id);
        }
        id
    }

    #[inline]
    fn variables(&self, scope: ScopeId) -> impl Iterator<Item = VariableId> {
        let mut next = self.scopes[scope.index()].first_variable;
        std::iter::from_fn(move || {
            let after = *self.next_variable.get(next.index())?;
            Some(std::mem::replace(&mut next, after))
        })
    }

    /// The variables that are in scope throughout.
    pub(super) fn outermost_variables(&self) -> impl Iterator<Item = VariableId> {
        self.variables(ROOT)
    }

    /// Goes on to a block whose code has `locations`. Tells `changed` of each variable whether it comes into scope or leaves.
    #[inline]
    pub(super) fn enter(
        &mut self,
        function: &Function,
        locations: &[DebugLoc],
        mut changed: impl FnMut(VariableId, bool),
    ) {
        if self.scopes.len() == 1 {
            return;
        }
        self.instances.clear();
        let mut last = Instance(Node(u32::MAX), DebugLoc::NONE);
        for instance in locations.iter().rev().filter_map(|&loc| Instance::at(function, loc)) {
            push_if(&mut self.instances, instance, (instance.0 != last.0) | (instance.1 != last.1));
            last = instance;
        }
        if self.instances.is_empty() {
            return;
        }
        let previous = self.held.len();
        for index in 0..self.instances.len() {
            let mut id = self.resolve(function, self.instances[index]);
            self.held.push(id);
            loop {
                let scope = &mut self.scopes[id.index()];
                scope.holders += 1;
                if scope.holders != 1 {
                    break;
                }
                let parent = scope.parent;
                self.variables(id).for_each(|variable| changed(variable, true));
                id = parent;
            }
        }
        for index in 0..previous {
            let mut id = self.held[index];
            loop {
                let scope = &mut self.scopes[id.index()];
                scope.holders -= 1;
                if scope.holders != 0 {
                    break;
                }
                let parent = scope.parent;
                self.variables(id).for_each(|variable| changed(variable, false));
                id = parent;
            }
        }
        self.held.drain(..previous);
    }
}
