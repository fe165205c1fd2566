//! Which variables are in scope in each block.

use hashbrown::HashMap;
use mirecs_engine::debug::{DebugLoc, Node, ScopeKind};
use mirecs_engine::ids;
use mirecs_engine::ir::{Block, Function};
use mirecs_engine::table::{Groups, Id, ids_in};
use mirecs_engine::target::OpcodeFlags;
use rustc_hash::FxBuildHasher;

use super::locations::{TrackedVariable, VariableId};
use super::variables::Tracking;

ids! {
    /// A lexical scope in one inlined instance. The default is the function's own.
    struct ScopeId;
}

const ROOT: ScopeId = ScopeId(0);

type Key = (Node, DebugLoc);

/// A scope is open in a block if one of the block's instructions lies in it or in a scope within it.
/// A block with no source locations goes on in the scopes of the one before it, as in llc's DWARF.
#[derive(Debug, Default)]
pub(super) struct Scopes {
    ids: HashMap<Key, ScopeId, FxBuildHasher>,
    parents: Vec<ScopeId>,
    /// How many open children and runs of instructions hold each scope open.
    holders: Vec<u32>,
    scope_of: Vec<ScopeId>,
    variables: Groups<VariableId>,
    held: Vec<ScopeId>,
    unresolved: Vec<Key>,
    is_flat: bool,
    /// Every variable counts as in scope throughout.
    pub are_ignored: bool,
}

impl Scopes {
    pub(super) fn reset(
        &mut self,
        function: &Function,
        variables: &[TrackedVariable],
        tracking: &[Tracking],
    ) {
        self.ids.clear();
        self.parents.clear();
        self.parents.push(ROOT);
        self.scope_of.clear();
        self.held.clear();
        for (variable, tracking) in variables.iter().zip(tracking) {
            // The scope of a variable that never has a value does not matter.
            if self.are_ignored || tracking.operand_count == 0 {
                self.scope_of.push(ROOT);
                continue;
            }
            let declared_in = function
                .metadata
                .variable(variable.node)
                .map(|declared| (declared.scope, variable.inlined_at));
            let scope = declared_in.map_or(ROOT, |key| self.resolve(function, key, true));
            self.scope_of.push(scope);
        }
        self.is_flat = self.parents.len() == 1;
        mirecs_engine::table::refill(&mut self.holders, self.parents.len(), 0);
        self.holders[ROOT.index()] = 1;
        self.variables.fill(
            self.parents.len(),
            self.scope_of.iter().map(|scope| scope.index()).zip(ids_in(0..variables.len())),
        );
    }

    /// The id of a scope. Unless `adds`, a scope that is around no variable's counts as the nearest one that is.
    #[inline]
    fn resolve(&mut self, function: &Function, key: Key, adds: bool) -> ScopeId {
        match self.ids.get(&key) {
            Some(&id) => id,
            None => self.resolve_new(function, key, adds),
        }
    }

    fn resolve_new(&mut self, function: &Function, key: Key, adds: bool) -> ScopeId {
        let mut next = Some(key);
        let mut id = ROOT;
        while let Some(key @ (node, inlined_at)) = next {
            if let Some(&known) = self.ids.get(&key) {
                id = known;
                break;
            }
            self.unresolved.push(key);
            next = match function.metadata.scope(node).and_then(|scope| scope.parent) {
                Some(parent) => Some((parent, inlined_at)),
                None => function.location(inlined_at).map(|call| (call.scope, call.inlined_at)),
            };
        }
        while let Some(key @ (node, inlined_at)) = self.unresolved.pop() {
            let is_own_scope =
                function.metadata.scope(node).is_some_and(|scope| match scope.kind {
                    ScopeKind::Subprogram => inlined_at != DebugLoc::NONE,
                    ScopeKind::Block => true,
                    ScopeKind::File => false,
                });
            if adds && is_own_scope {
                self.parents.push(id);
                id = ScopeId::new(self.parents.len() - 1);
            }
            self.ids.insert(key, id);
        }
        id
    }

    #[inline]
    pub(super) fn is_open(&self, variable: VariableId) -> bool {
        self.holders[self.scope_of[variable.index()].index()] != 0
    }

    /// Goes on to `block`, and calls `changed` with the variables of each scope that opens or closes.
    pub(super) fn enter(
        &mut self,
        function: &Function,
        block: Block,
        mut changed: impl FnMut(&[VariableId]),
    ) {
        if self.is_flat {
            return;
        }
        let previous = self.held.len();
        let (mut last_loc, mut last_key) = (DebugLoc::NONE, None);
        for inst in function.insts(block) {
            let loc = function.debug_loc(inst);
            if loc == last_loc
                || function.target().flags(function.opcode(inst)).contains(OpcodeFlags::META)
            {
                continue;
            }
            last_loc = loc;
            let Some(key) =
                function.location(loc).map(|location| (location.scope, location.inlined_at))
            else {
                continue;
            };
            if last_key.replace(key) != Some(key) {
                let mut scope = self.resolve(function, key, false);
                self.held.push(scope);
                while self.holders[scope.index()] == 0 {
                    self.holders[scope.index()] = 1;
                    changed(&self.variables[scope.index()]);
                    scope = self.parents[scope.index()];
                }
                self.holders[scope.index()] += 1;
            }
        }
        if last_key.is_some() {
            for mut scope in self.held.drain(..previous) {
                while self.holders[scope.index()] == 1 {
                    self.holders[scope.index()] = 0;
                    changed(&self.variables[scope.index()]);
                    scope = self.parents[scope.index()];
                }
                self.holders[scope.index()] -= 1;
            }
        }
    }
}
