//! The calls that make debug metadata in memory.
//!
//! Each links only to nodes that exist already, so no chain of scopes or calls can be a cycle.

use gimli::{DwAte, DwLang, DwTag};

use super::{Declaration, File, Source, Traits, Unit};
use crate::debug::{DebugLoc, Location, Metadata, Node, NodeData, Scope, ScopeKind, Variable};
use crate::ir::Str;
use crate::table::{Id, Span};

const POINTER_BITS: u64 = 64;

/// Where something is declared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The file.
    pub file: File,
    /// The line, from 1.
    pub line: u32,
}

/// A type to add with [`Metadata::add_type`]. `None` in place of a type is void.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Type<'a> {
    /// An integer, float, character or boolean, with an encoding such as [`gimli::DW_ATE_signed`].
    Base { name: &'a str, bytes: u32, encoding: DwAte },
    /// A pointer to a type.
    Pointer(Option<Node>),
    /// A type that is `const`.
    Const(Option<Node>),
    /// A type that is `volatile`.
    Volatile(Option<Node>),
    /// Another name for a type.
    Typedef { name: &'a str, ty: Option<Node> },
    /// An array of a fixed length.
    Array { element: Node, count: u32 },
    /// Names for values of an integer type.
    Enum { name: &'a str, base: Node, values: &'a [(&'a str, i64)] },
    /// A function's signature.
    Subroutine { result: Option<Node>, parameters: &'a [Node] },
    /// A struct or union. It is opaque until [`Metadata::define_record`], so its members can point to it.
    Record { kind: RecordKind, name: &'a str },
}

/// The kinds of type that have members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum RecordKind {
    Struct,
    Union,
}

/// A member of a struct or union.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its type.
    pub ty: Node,
    /// Its offset in bytes.
    pub offset: u32,
}

/// Why debug metadata cannot be added.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum SourceError {
    #[error("node {} is not {expected} of this metadata", .node.0)]
    WrongNode { node: Node, expected: &'static str },
    #[error("file {} is no file of this metadata", .0.0)]
    WrongFile(File),
    #[error("an inlined call needs a location that is a node of this metadata")]
    WrongCall,
    #[error("the member '{0}' ends beyond its record")]
    MemberOutside(String),
    #[error("the array is larger than 2^64 bits")]
    TooLarge,
}

const FIRST_UNIT: Unit =
    Unit { file: File::NONE, language: Some(gimli::DW_LANG_C11), producer: Str::EMPTY };

type Built<T = Node> = Result<T, SourceError>;

impl Metadata {
    /// Forgets everything, and keeps most of the memory.
    pub(crate) fn clear(&mut self) {
        let Self { strings, nodes, numbers, ops, source, variables_by_scope } = self;
        strings.clear();
        nodes.clear();
        numbers.clear();
        ops.clear();
        variables_by_scope.take();
        if let Some(Source { strings, unit, files, rows, declarations, lists }) = source.get_mut() {
            *unit = FIRST_UNIT;
            strings.clear();
            files.clear();
            rows.clear();
            declarations.clear();
            lists.clear();
        }
    }

    /// Adds a source file. The first one is the compile unit's.
    pub fn add_file(&mut self, directory: &str, name: &str) -> File {
        let source = self.source_mut();
        let file = source.add_file(directory, name);
        if source.unit.file == File::NONE {
            source.unit.file = file;
        }
        file
    }

    /// Names the language, such as [`gimli::DW_LANG_Rust`], and the front end. The default is C.
    pub fn set_language(&mut self, language: DwLang, producer: &str) {
        let source = self.source_mut();
        source.unit.language = Some(language);
        source.unit.producer = source.strings.intern(producer);
    }

    /// Adds a type.
    pub fn add_type(&mut self, ty: Type) -> Built {
        let derived = |tag, ty| Declaration { ty, ..Declaration::new(tag) };
        let (name, declaration) = match ty {
            Type::Base { name, bytes, encoding } => {
                let (bits, base) = (8 * u64::from(bytes), gimli::DW_TAG_base_type);
                (name, Declaration { bits, encoding, ..Declaration::new(base) })
            }
            Type::Pointer(ty) => {
                ("", Declaration { bits: POINTER_BITS, ..derived(gimli::DW_TAG_pointer_type, ty) })
            }
            Type::Const(ty) => ("", derived(gimli::DW_TAG_const_type, ty)),
            Type::Volatile(ty) => ("", derived(gimli::DW_TAG_volatile_type, ty)),
            Type::Typedef { name, ty } => (name, derived(gimli::DW_TAG_typedef, ty)),
            Type::Array { element, count } => ("", self.array(element, count)?),
            Type::Enum { name, base, values } => (name, self.enumeration(base, values)?),
            Type::Subroutine { result, parameters } => ("", self.subroutine(result, parameters)?),
            Type::Record { kind, name } => {
                let tag = match kind {
                    RecordKind::Struct => gimli::DW_TAG_structure_type,
                    RecordKind::Union => gimli::DW_TAG_union_type,
                };
                (name, Declaration { traits: Traits::DECLARATION, ..Declaration::new(tag) })
            }
        };
        declaration.ty.map(|ty| self.type_bits(ty)).transpose()?;
        Ok(self.add_named(name, declaration))
    }

    /// Gives a [`Type::Record`] its size and members.
    pub fn define_record(&mut self, record: Node, bytes: u32, members: &[Member]) -> Built<()> {
        let is_opaque = |found: &Declaration| found.traits.contains(Traits::DECLARATION);
        let opaque = *self.declared(record, "an opaque struct or union", is_opaque)?;
        let bits = 8 * u64::from(bytes);
        let mut nodes = Vec::with_capacity(members.len());
        for &Member { name, ty, offset } in members {
            let member = Declaration {
                scope: Some(record),
                ty: Some(ty),
                bits: self.type_bits(ty)?,
                offset: 8 * i64::from(offset),
                ..Declaration::new(gimli::DW_TAG_member)
            };
            if member.bits.saturating_add(member.offset as u64) > bits {
                return Err(SourceError::MemberOutside(name.into()));
            }
            nodes.push(self.add_named(name, member));
        }
        let elements = self.add_list(nodes.into_iter().map(Some));
        let defined = Declaration { traits: Traits::empty(), bits, elements, ..opaque };
        self.source_mut().declare(record, defined);
        Ok(())
    }

    /// Adds a function, to be compiled or inlined. `signature` is a [`Type::Subroutine`].
    pub fn add_subprogram(&mut self, name: &str, at: Position, signature: Option<Node>) -> Built {
        let is_signature = |found: &Declaration| found.tag == gimli::DW_TAG_subroutine_type;
        signature.map(|ty| self.declared(ty, "a subroutine type", is_signature)).transpose()?;
        let declaration = Declaration {
            ty: signature,
            body_line: at.line,
            traits: Traits::PROTOTYPED,
            ..self.placed(gimli::DW_TAG_subprogram, at)?
        };
        let name = self.strings.intern(name);
        let scope = Scope { kind: ScopeKind::Subprogram, parent: None, name };
        Ok(self.add(NodeData::Scope(scope), declaration))
    }

    /// Gives a subprogram a [`Type::Subroutine`], in place of any that it had.
    pub(crate) fn set_signature(&mut self, subprogram: Node, signature: Node) {
        let source = self.source_mut();
        if let Some(row) = source.row(subprogram) {
            source.declarations[row].ty = Some(signature);
        }
    }

    /// Adds a lexical block inside a subprogram or another block.
    pub fn add_block(&mut self, parent: Node, at: Position) -> Built {
        self.check_scope(parent)?;
        let declaration = self.placed(gimli::DW_TAG_lexical_block, at)?;
        let scope = Scope { kind: ScopeKind::Block, parent: Some(parent), name: Str::EMPTY };
        Ok(self.add(NodeData::Scope(scope), declaration))
    }

    /// Adds a variable, in its scope's file. `argument` is its position among the parameters, from 1, or 0 for a local.
    pub fn add_variable(
        &mut self,
        name: &str,
        scope: Node,
        argument: u16,
        ty: Node,
        line: u32,
    ) -> Built {
        self.check_scope(scope)?;
        let bits = self.type_bits(ty)?.try_into().unwrap_or(0);
        let file = self.source_mut().declaration(scope).map_or(File::NONE, |scope| scope.file);
        let declaration =
            Declaration { ty: Some(ty), file, line, ..Declaration::new(gimli::DW_TAG_variable) };
        let name = self.strings.intern(name);
        Ok(self.add(NodeData::Variable(Variable { name, scope, argument, bits }), declaration))
    }

    /// Adds a source location. `inlined_at` is the location of a call, or [`DebugLoc::NONE`].
    #[inline]
    pub fn add_location(
        &mut self,
        line: u32,
        column: u32,
        scope: Node,
        inlined_at: DebugLoc,
    ) -> Built<DebugLoc> {
        self.check_scope(scope)?;
        let call = inlined_at.as_node().and_then(|call| self.nodes.get(call.index()));
        if inlined_at != DebugLoc::NONE && !matches!(call, Some(NodeData::Location(_))) {
            return Err(SourceError::WrongCall);
        }
        let location = Location { line, column, scope, inlined_at, ..Location::default() };
        Ok(self.push(self.node_count() as u32, NodeData::Location(location)).into())
    }

    /// The size of a type in bits, through typedefs and qualifiers; 0 if it has none.
    pub fn type_bits(&self, ty: Node) -> Built<u64> {
        let mut found = self.declared(ty, "a type", |found| is_type(found.tag))?;
        // Only metadata that was read can hold a cycle.
        for _ in 0..self.node_count() {
            match found.ty.and_then(|ty| self.source()?.declaration(ty)) {
                Some(base) if found.bits == 0 && found.elements.is_empty() => found = base,
                _ => break,
            }
        }
        Ok(found.bits)
    }

    fn array(&mut self, element: Node, count: u32) -> Built<Declaration> {
        let bits = self.type_bits(element)?.checked_mul(count.into());
        let bits = bits.ok_or(SourceError::TooLarge)?;
        let range = Declaration::new(gimli::DW_TAG_subrange_type);
        let range = self.add_named("", Declaration { value: Some(count.into()), ..range });
        let (ty, elements) = (Some(element), self.add_list([Some(range)]));
        Ok(Declaration { ty, bits, elements, ..Declaration::new(gimli::DW_TAG_array_type) })
    }

    fn enumeration(&mut self, base: Node, values: &[(&str, i64)]) -> Built<Declaration> {
        let (ty, bits) = (Some(base), self.type_bits(base)?);
        let enumerator = Declaration::new(gimli::DW_TAG_enumerator);
        let add = |&(name, value): &(&str, i64)| {
            Some(self.add_named(name, Declaration { value: Some(value), ..enumerator }))
        };
        let nodes: Vec<_> = values.iter().map(add).collect();
        let elements = self.add_list(nodes);
        Ok(Declaration { ty, bits, elements, ..Declaration::new(gimli::DW_TAG_enumeration_type) })
    }

    fn subroutine(&mut self, result: Option<Node>, parameters: &[Node]) -> Built<Declaration> {
        result.iter().chain(parameters).try_for_each(|&ty| self.type_bits(ty).map(drop))?;
        let types = [result].into_iter().chain(parameters.iter().copied().map(Some));
        Ok(Declaration {
            elements: self.add_list(types),
            traits: Traits::PROTOTYPED,
            ..Declaration::new(gimli::DW_TAG_subroutine_type)
        })
    }

    #[inline]
    fn source_mut(&mut self) -> &mut Source {
        self.source.get_or_init(|| Source { unit: FIRST_UNIT, ..Source::default() });
        self.source.get_mut().expect("it has just been set")
    }

    #[inline(always)]
    fn add(&mut self, data: NodeData, declaration: Declaration) -> Node {
        let node = self.push(self.node_count() as u32, data);
        self.source_mut().declare(node, declaration);
        node
    }

    fn add_named(&mut self, name: &str, declaration: Declaration) -> Node {
        let name = self.source_mut().strings.intern(name);
        self.add(NodeData::Other, Declaration { name, ..declaration })
    }

    fn add_list(&mut self, nodes: impl IntoIterator<Item = Option<Node>>) -> Span {
        Span::append(&mut self.source_mut().lists, nodes)
    }

    fn placed(&mut self, tag: DwTag, Position { file, line }: Position) -> Built<Declaration> {
        if file.index() > self.source_mut().files().len() {
            return Err(SourceError::WrongFile(file));
        }
        Ok(Declaration { file, line, ..Declaration::new(tag) })
    }

    fn declared(
        &self,
        node: Node,
        expected: &'static str,
        fits: impl Fn(&Declaration) -> bool,
    ) -> Built<&Declaration> {
        let found = self.source().and_then(|source| source.declaration(node));
        found.filter(|found| fits(found)).ok_or(SourceError::WrongNode { node, expected })
    }

    #[inline]
    fn check_scope(&self, node: Node) -> Built<()> {
        match self.nodes.get(node.index()) {
            Some(NodeData::Scope(_)) => Ok(()),
            _ => Err(SourceError::WrongNode { node, expected: "a subprogram or block" }),
        }
    }
}

fn is_type(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_base_type | gimli::DW_TAG_typedef)
        || tag != gimli::DW_TAG_subrange_type
            && tag.static_string().is_some_and(|name| name.ends_with("_type"))
}
