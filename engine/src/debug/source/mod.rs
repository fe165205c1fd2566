//! What a debugger needs beyond variable locations: files, lines, types and linkage names.
//!
//! No pass reads these, so a MIR file's are parsed only on request, by
//! [`crate::mir::Module::read_source`]. The calls in `build` make them in memory.

mod build;

pub use build::{Member, Position, RecordKind, SourceError, Type};
use gimli::{DwAte, DwLang, DwTag};

use super::{Metadata, Node, NodeData};
use crate::ids;
use crate::ir::{Str, Strings};
use crate::table::{Groups, Id, Interner, Span, ids_in};

ids! {
    /// A source file, counted from 1. The default is an unknown file.
    pub struct File;
}

impl File {
    /// An unknown file.
    pub const NONE: Self = Self(0);
}

/// The compile unit. A module that has several is described by its first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unit {
    /// Its main file.
    pub file: File,
    /// Its language, which decides how a debugger reads and prints expressions.
    pub language: Option<DwLang>,
    /// The name of the front end, in [`Source::strings`].
    pub producer: Str,
}

bitflags::bitflags! {
    /// The switches of a [`Declaration`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Traits: u32 {
        /// It is defined elsewhere.
        const DECLARATION = 1;
        /// The compiler made it up.
        const ARTIFICIAL = 1 << 1;
        /// A function that other units cannot name.
        const LOCAL = 1 << 2;
        /// A function whose parameters' types are known.
        const PROTOTYPED = 1 << 3;
        /// A member whose size and offset need not be whole bytes.
        const BIT_FIELD = 1 << 4;
        /// A member that is no part of its record's objects.
        const STATIC = 1 << 5;
        /// An array that is a SIMD vector.
        const VECTOR = 1 << 6;
        /// An enumeration whose values need its name.
        const ENUM_CLASS = 1 << 7;
        /// Its members are also members of what contains it.
        const EXPORTS = 1 << 8;
        /// Its value has no sign.
        const UNSIGNED = 1 << 9;
        /// A virtual method, or a virtual base class, whose offset is that of a slot in the virtual table.
        const VIRTUAL = 1 << 10;
        /// A record that calls pass by value.
        const BY_VALUE = 1 << 11;
        /// A record that calls pass by reference.
        const BY_REFERENCE = 1 << 12;
        /// A function whose unit asks for no debug information at all.
        const UNDESCRIBED = 1 << 13;
        /// A member of a class that anything can name.
        const PUBLIC = 1 << 14;
        /// A member that only its record and those derived from it can name.
        const PROTECTED = 1 << 15;
        /// A member of a struct that only the struct can name.
        const PRIVATE = 1 << 16;
    }
}

/// A type, a part of one, a namespace, a scope or a variable. Fields that its tag does not take are at their defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declaration {
    /// What it is.
    pub tag: DwTag,
    /// Its switches.
    pub traits: Traits,
    /// A base type's encoding.
    pub encoding: DwAte,
    /// See [`Metadata::name`].
    pub(crate) name: Str,
    /// A subprogram's symbol, in [`Source::strings`], if that is not its name.
    pub linkage_name: Str,
    /// The namespace, type or local scope that holds it.
    pub scope: Option<Node>,
    /// The file that declares it.
    pub file: File,
    /// The line that declares it.
    pub line: u32,
    /// The line on which a subprogram's body opens.
    pub body_line: u32,
    /// Its type, or the type that it is derived from. `None` is void.
    pub ty: Option<Node>,
    /// A subprogram's declaration, a variant part's discriminant, or a member pointer's class.
    pub related: Option<Node>,
    /// Its size in bits.
    pub bits: u64,
    /// A member's offset in bits, or a subrange's lower bound.
    pub offset: i64,
    /// A constant's value, a subrange's count, a variant's discriminant, or a method's place in the virtual table.
    pub value: Option<i64>,
    /// Its members, enumerators or subranges; or a subroutine type's result and then its parameters.
    /// See [`Source::list`].
    pub elements: Span,
    /// Its template parameters.
    pub templates: Span,
}

impl Declaration {
    pub(crate) fn new(tag: DwTag) -> Self {
        Self {
            tag,
            traits: Traits::empty(),
            encoding: DwAte(0),
            name: Str::EMPTY,
            linkage_name: Str::EMPTY,
            scope: None,
            file: File::NONE,
            line: 0,
            body_line: 0,
            ty: None,
            related: None,
            bits: 0,
            offset: 0,
            value: None,
            elements: Span::default(),
            templates: Span::default(),
        }
    }
}

/// A module's files and declarations.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Names and paths.
    pub strings: Strings,
    /// The compile unit.
    pub unit: Unit,
    /// The directory and name of file `id`, at `id - 1`.
    files: Interner<File, [Str; 2]>,
    /// For each node, one more than its row of `declarations`, or 0.
    rows: Vec<u32>,
    declarations: Vec<Declaration>,
    pub(crate) lists: Vec<Option<Node>>,
}

impl Source {
    /// What `node` declares, if anything.
    #[inline]
    pub fn declaration(&self, node: Node) -> Option<&Declaration> {
        Some(&self.declarations[self.row(node)?])
    }

    #[inline]
    fn row(&self, node: Node) -> Option<usize> {
        Some(self.rows.get(node.index())?.checked_sub(1)? as usize)
    }

    /// The nodes of [`Declaration::elements`] or [`Declaration::templates`].
    #[inline]
    pub fn list(&self, span: Span) -> &[Option<Node>] {
        &self.lists[span.range()]
    }

    /// The directory and name of each file, in order of id.
    pub fn files(&self) -> impl ExactSizeIterator<Item = [&str; 2]> {
        self.files.values().iter().map(|path| path.map(|part| &self.strings[part]))
    }

    /// The directory and name of a file, unless it is unknown.
    pub fn path(&self, file: File) -> Option<[&str; 2]> {
        Some(self.files.values().get(file.index().checked_sub(1)?)?.map(|part| &self.strings[part]))
    }

    /// One more than the highest node that declares anything. It may pass [`Metadata::node_count`],
    /// since a node that is written inside another is counted only here.
    pub fn node_count(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn add_file(&mut self, directory: &str, name: &str) -> File {
        let path = [directory, name].map(|part| self.strings.intern(part));
        File(self.files.intern(path).0 + 1)
    }

    /// Sets what `node` declares, in place of anything that it did.
    #[inline(always)]
    pub(crate) fn declare(&mut self, node: Node, declaration: Declaration) {
        self.declarations.push(declaration);
        self.rows.resize(self.rows.len().max(node.index() + 1), 0);
        self.rows[node.index()] = self.declarations.len() as u32;
    }
}

impl Metadata {
    /// Its files and declarations, if they have been built or read.
    #[inline]
    pub fn source(&self) -> Option<&Source> {
        self.source.get()
    }

    /// The name of a variable, subprogram or declaration; empty if it has none.
    #[inline]
    pub fn name(&self, node: Node) -> &str {
        match self.nodes.get(node.index()) {
            Some(NodeData::Variable(variable)) => &self.strings[variable.name],
            Some(NodeData::Scope(scope)) => &self.strings[scope.name],
            _ => {
                let name = |source: &Source| Some(source.declaration(node)?.name);
                self.source().and_then(|source| Some(&source.strings[name(source)?])).unwrap_or("")
            }
        }
    }

    /// The scope that `node` is, or else the one that its `DILexicalBlockFile`s wrap.
    #[inline]
    pub fn unwrapped_scope(&self, mut node: Node) -> Node {
        while let Some(scope) = self.scope(node)
            && let (super::ScopeKind::File, Some(parent)) = (scope.kind, scope.parent)
        {
            node = parent;
        }
        node
    }

    /// The variables that a subprogram or block declares: its parameters in order, then its locals.
    pub fn variables_in(&self, scope: Node) -> &[Node] {
        let groups = self.variables_by_scope.get_or_init(|| {
            let nodes = ids_in::<Node>(0..self.node_count());
            let (mut parameters, mut locals) = (Vec::new(), Vec::new());
            for (node, variable) in nodes.filter_map(|node| Some((node, self.variable(node)?))) {
                let list = if variable.argument == 0 { &mut locals } else { &mut parameters };
                list.push((variable.argument, self.unwrapped_scope(variable.scope), node));
            }
            parameters.sort_by_key(|&(argument, scope, _)| (scope, argument));
            let (mut groups, variables) = (Groups::default(), parameters.iter().chain(&locals));
            groups
                .fill(self.node_count(), variables.map(|&(_, scope, node)| (scope.index(), node)));
            groups
        });
        &groups[scope.index()]
    }
}
