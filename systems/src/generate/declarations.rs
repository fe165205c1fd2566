//! The debug metadata of a generated function.

use fastrand::Rng;
use mirecs_engine::debug::{
    DebugLoc, Location, Metadata, Node, NodeData, Scope, ScopeKind, Variable,
};
use mirecs_engine::ir::Str;

use super::{Options, Pattern, Stage};

/// A variable, and a location in the instance of its scope.
#[derive(Clone, Copy)]
pub struct Declared {
    pub node: Node,
    pub location: DebugLoc,
    pub bytes: u8,
}

/// What one function declares.
pub struct Declarations {
    pub name: Str,
    pub seed: u64,
    pub subprogram: Node,
    /// A location in each scope, the function's own first.
    pub locations: Vec<DebugLoc>,
    /// As many as the options ask for.
    pub variables: Vec<Declared>,
    /// A variable for the pattern's own use, which each scope of an inlined nest has an instance of.
    pub extra: Node,
}

fn add(metadata: &mut Metadata, data: NodeData) -> Node {
    metadata.push(metadata.node_count() as u32, data)
}

fn add_scope(metadata: &mut Metadata, kind: ScopeKind, parent: Option<Node>, name: &str) -> Node {
    let name = metadata.strings.intern(name);
    add(metadata, NodeData::Scope(Scope { kind, parent, name }))
}

fn add_location(
    metadata: &mut Metadata,
    scope: Node,
    inlined_at: DebugLoc,
    line: usize,
) -> DebugLoc {
    let location = Location { line: line as u32, column: 1, scope, inlined_at, opaque: Str::EMPTY };
    add(metadata, NodeData::Location(location)).into()
}

fn add_variable(
    metadata: &mut Metadata,
    name: &str,
    scope: Node,
    argument: u16,
    bytes: u8,
) -> Node {
    let (name, bits) = (metadata.strings.intern(name), u32::from(bytes) * 8);
    add(metadata, NodeData::Variable(Variable { name, scope, argument, bits }))
}

impl Declarations {
    pub fn new(options: &Options, index: usize, metadata: &mut Metadata, rng: &mut Rng) -> Self {
        let is_random = options.pattern == Pattern::Random && options.stage != Stage::Ssa;
        let is_nest = options.pattern == Pattern::Inlined;
        let name = format!("f{index}");
        let subprogram = add_scope(metadata, ScopeKind::Subprogram, None, &name);
        let mut scopes = vec![(subprogram, DebugLoc::NONE)];
        let mut locations = vec![add_location(metadata, subprogram, DebugLoc::NONE, 1)];

        let inner = match (is_random, is_nest) {
            (true, _) => rng.usize(..5),
            (_, true) => options.blocks.div_ceil(2).max(1),
            _ => 0,
        };
        let mut callee = None;
        for _ in 0..inner {
            let outer = if is_nest { scopes.len() - 1 } else { rng.usize(..scopes.len()) };
            let (scope, inlined_at) = if is_nest || rng.u8(..3) == 0 {
                let new = || add_scope(metadata, ScopeKind::Subprogram, None, "inlined");
                (*callee.get_or_insert_with(new), locations[outer])
            } else {
                (add_scope(metadata, ScopeKind::Block, Some(scopes[outer].0), ""), scopes[outer].1)
            };
            scopes.push((scope, inlined_at));
            let is_wrapped = is_random && rng.u8(..4) == 0;
            let scope = if is_wrapped {
                add_scope(metadata, ScopeKind::File, Some(scope), "")
            } else {
                scope
            };
            locations.push(add_location(metadata, scope, inlined_at, scopes.len()));
        }

        let variables = (0..options.variables).map(|number| {
            let is_parameter = number < 2;
            let scope = if is_random && !is_parameter { rng.usize(..scopes.len()) } else { 0 };
            let bytes = if is_random { [1, 2, 4, 4, 8, 8, 8, 16][rng.usize(..8)] } else { 8 };
            let argument = if is_parameter { number as u16 + 1 } else { 0 };
            let node =
                add_variable(metadata, &format!("v{number}"), scopes[scope].0, argument, bytes);
            Declared { node, location: locations[scope], bytes }
        });
        let variables = variables.collect();
        let home = callee.filter(|_| is_nest).unwrap_or(subprogram);
        let extra = add_variable(metadata, "extra", home, 0, 8);
        let name = metadata.strings.intern(&name);
        Self { name, seed: rng.u64(..), subprogram, locations, variables, extra }
    }
}
