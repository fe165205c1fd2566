//! The tree of a function's lexical blocks and inlined calls, and the code that each covers.

use mirecs_engine::debug::{DebugLoc, Node, ScopeKind};
use mirecs_engine::ids;
use mirecs_engine::ir::Function;
use mirecs_engine::table::{Groups, Id, ids_in};
use rustc_hash::FxHashMap;

use super::Subject;

ids! {
    /// A scope that gets an entry.
    pub(super) struct ScopeId;
}

impl ScopeId {
    /// The function itself.
    pub const ROOT: Self = Self(0);
}

/// A scope or a variable in one inlined call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Instance {
    pub node: Node,
    pub inlined_at: DebugLoc,
}

#[derive(Clone, Copy, Debug)]
struct Scope {
    instance: Instance,
    parent: ScopeId,
    /// Where its present run of code started.
    open_since: Option<u32>,
}

/// A scope is made only when code is entered in it, so each has a range. A block that declares nothing counts as its parent.
#[derive(Debug, Default)]
pub(super) struct Scopes {
    scopes: Vec<Scope>,
    ids: FxHashMap<Instance, ScopeId>,
    unresolved: Vec<Instance>,
    innermost: ScopeId,
    /// Where code began that is only in the scopes that go on after it.
    gap: Option<u32>,
    runs: Vec<(ScopeId, (u32, u32))>,
    ranges: Groups<(u32, u32)>,
    children: Groups<ScopeId>,
}

impl Scopes {
    pub fn start(&mut self, subject: Subject) {
        let instance = Instance { node: subject.subprogram, inlined_at: DebugLoc::NONE };
        self.scopes.clear();
        self.scopes.push(Scope { instance, parent: ScopeId::ROOT, open_since: Some(0) });
        self.ids.clear();
        self.runs.clear();
        self.innermost = ScopeId::ROOT;
    }

    /// Says that the code from `offset` on has no location, and need not follow from the code before it.
    pub fn leave(&mut self, offset: u32) {
        self.gap.get_or_insert(offset);
    }

    /// Says that the code from `offset` on lies in a scope. Offsets must increase.
    pub fn enter(&mut self, function: &Function, instance: Instance, offset: u32) {
        let entered = match self.scopes[ScopeId::ROOT.index()].instance == instance {
            true => ScopeId::ROOT,
            false => self.resolve(function, instance),
        };
        self.move_to(entered, offset);
    }

    fn move_to(&mut self, entered: ScopeId, offset: u32) {
        let (mut common, end) = (entered, self.gap.take().unwrap_or(offset));
        while let scope @ Scope { open_since: None, .. } = &mut self.scopes[common.index()] {
            scope.open_since = Some(offset);
            common = scope.parent;
        }
        while self.innermost != common {
            let scope = &mut self.scopes[self.innermost.index()];
            self.runs.extend(scope.open_since.take().map(|from| (self.innermost, (from, end))));
            self.innermost = scope.parent;
        }
        self.innermost = entered;
    }

    fn resolve(&mut self, function: &Function, instance: Instance) -> ScopeId {
        let metadata = &*function.metadata;
        let (mut next, mut id) = (Some(instance), ScopeId::ROOT);
        while let Some(instance) = next {
            if let Some(&known) = self.ids.get(&instance) {
                id = known;
                break;
            }
            self.unresolved.push(instance);
            next = match metadata.scope(instance.node).and_then(|scope| scope.parent) {
                Some(node) => Some(Instance { node, ..instance }),
                None => function
                    .location(instance.inlined_at)
                    .map(|call| Instance { node: call.scope, inlined_at: call.inlined_at }),
            };
        }
        while let Some(instance) = self.unresolved.pop() {
            let has_entry = metadata.scope(instance.node).is_some_and(|scope| match scope.kind {
                ScopeKind::Subprogram => instance.inlined_at != DebugLoc::NONE,
                ScopeKind::Block => !metadata.variables_in(instance.node).is_empty(),
                ScopeKind::File => false,
            });
            if has_entry {
                self.scopes.push(Scope { instance, parent: id, open_since: None });
                id = ScopeId::new(self.scopes.len() - 1);
            }
            self.ids.insert(instance, id);
        }
        id
    }

    /// Ends every scope at the end of the code.
    pub fn finish(&mut self, code_bytes: u32) {
        self.move_to(ScopeId::ROOT, code_bytes);
        self.runs.push((ScopeId::ROOT, (0, code_bytes)));
        let count = self.scopes.len();
        self.ranges.fill(count, self.runs.iter().map(|&(scope, run)| (scope.index(), run)));
        let parents = self.scopes[1..].iter().map(|scope| scope.parent.index());
        self.children.fill(count, parents.zip(ids_in(1..count)));
    }

    pub fn instance(&self, scope: ScopeId) -> Instance {
        self.scopes[scope.index()].instance
    }

    /// In order, and never none.
    pub fn ranges(&self, scope: ScopeId) -> &[(u32, u32)] {
        &self.ranges[scope.index()]
    }

    pub fn children(&self, scope: ScopeId) -> &[ScopeId] {
        &self.children[scope.index()]
    }
}
