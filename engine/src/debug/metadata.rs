//! A module's debug metadata, as far as variable locations need it.

use std::ops::Index;
use std::sync::OnceLock;

use super::{Op, Source};
use crate::ids;
use crate::ir::{Function, Str, Strings};
use crate::table::{Groups, Id, Span};

ids! {
    /// A metadata node. Its number in MIR text is [`Metadata::number`].
    pub struct Node;
    /// A row of [`Function::inline_locations`].
    pub struct InlineLocation;
}

/// An instruction's `debug-location`: nothing, a node of the module, or a location of the function's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DebugLoc(u32);

impl DebugLoc {
    /// No location.
    pub const NONE: Self = Self(0);
    const INLINE: u32 = 1 << 31;

    /// The module's node, if it is one.
    #[inline]
    pub fn as_node(self) -> Option<Node> {
        (self.0 != 0 && self.0 < Self::INLINE).then(|| Node(self.0 - 1))
    }

    /// One word that differs for each pair of a location and a node, as the key of an inlined instance.
    #[inline]
    pub fn paired_with(self, node: Node) -> u64 {
        u64::from(self.0) << 32 | u64::from(node.0)
    }

    /// The function's own location, if it is one.
    #[inline]
    pub fn as_inline(self) -> Option<InlineLocation> {
        self.0.checked_sub(Self::INLINE).map(InlineLocation)
    }
}

impl From<Node> for DebugLoc {
    #[inline]
    fn from(node: Node) -> Self {
        Self(node.0 + 1)
    }
}

impl From<InlineLocation> for DebugLoc {
    #[inline]
    fn from(location: InlineLocation) -> Self {
        Self(location.0 | Self::INLINE)
    }
}

/// A `DILocation`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The source line; 0 for code that the compiler made up.
    pub line: u32,
    /// The source column.
    pub column: u32,
    /// The innermost scope.
    pub scope: Node,
    /// The call that the scope's function was inlined at.
    pub inlined_at: DebugLoc,
    /// For a function's own location, the fields that no pass reads, in [`Function::strings`].
    pub opaque: Str,
}

/// The kinds of local scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScopeKind {
    /// A `DISubprogram`.
    Subprogram,
    /// A `DILexicalBlock`.
    Block,
    /// A `DILexicalBlockFile`, which changes the file or discriminator and is no scope of its own.
    File,
}

/// A local scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    /// Its kind.
    pub kind: ScopeKind,
    /// The scope around it; `None` for a subprogram.
    pub parent: Option<Node>,
    /// A subprogram's name, in [`Metadata::strings`].
    pub name: Str,
}

/// A `DILocalVariable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its name, in [`Metadata::strings`].
    pub name: Str,
    /// The scope that declares it.
    pub scope: Node,
    /// Its position among the parameters, from 1; 0 for a local.
    pub argument: u16,
    /// The size of its type in bits, or 0 if that is unknown.
    pub bits: u32,
}

/// What a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeData {
    /// A source location.
    Location(Location),
    /// A local scope.
    Scope(Scope),
    /// A local variable.
    Variable(Variable),
    /// A numbered expression: see [`Metadata::expression`].
    Expression(Span),
    /// Anything else.
    Other,
}

/// The metadata nodes of a module, shared by its functions.
///
/// Whoever fills it sees to it that no chain of parents or of inlined-at locations is a cycle.
#[derive(Clone, Debug, Default)]
pub struct Metadata {
    /// The names of variables and subprograms.
    pub strings: Strings,
    pub(crate) nodes: Vec<NodeData>,
    pub(crate) numbers: Vec<u32>,
    pub(crate) ops: Vec<Op>,
    pub(crate) source: OnceLock<Source>,
    pub(super) variables_by_scope: OnceLock<Groups<Node>>,
}

impl Metadata {
    /// Adds the node that MIR text calls `!number`.
    #[inline]
    pub fn push(&mut self, number: u32, data: NodeData) -> Node {
        self.variables_by_scope.take();
        self.nodes.push(data);
        self.numbers.push(number);
        Node::new(self.nodes.len() - 1)
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The number of a node in MIR text.
    #[inline]
    pub fn number(&self, node: Node) -> u32 {
        self.numbers[node.index()]
    }

    /// The scope that `node` is, if it is one.
    #[inline]
    pub fn scope(&self, node: Node) -> Option<&Scope> {
        if let NodeData::Scope(scope) = &self[node] { Some(scope) } else { None }
    }

    /// The variable that `node` is, if it is one.
    #[inline]
    pub fn variable(&self, node: Node) -> Option<&Variable> {
        if let NodeData::Variable(variable) = &self[node] { Some(variable) } else { None }
    }

    /// The operations of the expression that `node` is, if it is one.
    pub fn expression(&self, node: Node) -> Option<&[Op]> {
        if let NodeData::Expression(ops) = self[node] { Some(&self.ops[ops.range()]) } else { None }
    }
}

impl Index<Node> for Metadata {
    type Output = NodeData;

    #[inline]
    fn index(&self, node: Node) -> &NodeData {
        &self.nodes[node.index()]
    }
}

impl Function {
    /// The source location that `loc` names, if any.
    #[inline]
    pub fn location(&self, loc: DebugLoc) -> Option<&Location> {
        match loc.as_node().map(|node| &self.metadata[node]) {
            Some(NodeData::Location(location)) => Some(location),
            Some(_) => None,
            None => loc.as_inline().map(|id| &self.inline_locations[id]),
        }
    }
}
