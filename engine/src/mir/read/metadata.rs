//! The IR's debug metadata: locations, scopes, variables and expressions.

use super::cursor::{Cursor, unquote};
use super::expression::operations;
use crate::debug::{DebugLoc, Location, Metadata, Node, NodeData, Scope, ScopeKind, Variable};
use crate::ir::Str;
use crate::mir::error::{Parsed, fail};
use crate::table::{Id, Numbering, Span};

/// The number of a node that is written inside another, and so has none.
const UNNUMBERED: u32 = u32::MAX;

/// The IR's nodes, found but not yet read.
pub(super) struct Nodes<'a> {
    ir: Cursor<'a>,
    pub numbers: Numbering,
    /// Each node's number, and the offset of its text.
    pub places: Vec<(u32, u32)>,
    /// For each type that has been asked for, its size in bits.
    type_bits: Vec<Option<u32>>,
    /// The types whose size is being looked for.
    chain: Vec<Node>,
}

impl<'a> Nodes<'a> {
    pub fn new(ir: Cursor<'a>) -> Self {
        let (numbers, places, type_bits, chain) = Default::default();
        Self { ir, numbers, places, type_bits, chain }
    }

    /// Notes the `!N = ...` at the cursor. A line that only continues another node is ignored.
    pub fn add(&mut self, cursor: &mut Cursor) -> Parsed {
        let start = cursor.at;
        cursor.at += 1;
        let number = cursor.unsigned()?;
        if cursor.eat_mark("=") {
            if !self.numbers.insert(number, self.places.len()) {
                return fail(start, format_args!("!{number} is defined twice"));
            }
            self.places.push((number, cursor.at as u32));
        }
        Ok(())
    }

    /// Reads every node.
    pub fn parse(&mut self) -> Parsed<Metadata> {
        let mut metadata = Metadata::default();
        metadata.nodes.reserve(self.places.len());
        metadata.numbers.reserve(self.places.len());
        while let Some(&(number, _)) = self.places.get(metadata.node_count()) {
            let data = self.node(Node::new(metadata.node_count()), &mut metadata)?;
            metadata.push(number, data);
        }
        self.check(&metadata)?;
        Ok(metadata)
    }

    /// The subprogram that a definition's `!dbg` names.
    pub fn subprogram(&self, metadata: &Metadata, mut cursor: Cursor) -> Parsed<Node> {
        let start = cursor.at;
        let node = numbered_node(&self.numbers, &mut cursor)?;
        match metadata.scope(node) {
            Some(Scope { kind: ScopeKind::Subprogram, .. }) => Ok(node),
            _ => cursor.reject(start, "expected a DISubprogram, not"),
        }
    }

    fn open(&self, node: Node) -> (&'a str, Cursor<'a>) {
        open_node(Cursor { at: self.places[node.index()].1 as usize, ..self.ir })
    }

    fn node(&mut self, node: Node, metadata: &mut Metadata) -> Parsed<NodeData> {
        let (kind, mut cursor) = self.open(node);
        let scope_kind = match kind {
            "DILocation" | "DILocalVariable" => None,
            "DISubprogram" => Some(ScopeKind::Subprogram),
            "DILexicalBlock" => Some(ScopeKind::Block),
            "DILexicalBlockFile" => Some(ScopeKind::File),
            "DIExpression" => {
                let start = metadata.ops.len() as u32;
                operations(&mut cursor, &mut metadata.ops, true)?;
                return Ok(NodeData::Expression(Span { start, end: metadata.ops.len() as u32 }));
            }
            _ => return Ok(NodeData::Other),
        };
        let (start, is_subprogram) = (cursor.at, scope_kind == Some(ScopeKind::Subprogram));
        let (mut line, mut column, mut argument, mut name) = (0, 0, 0, Str::EMPTY);
        let (mut scope, mut inlined_at, mut ty) = (None, None, None);
        while let Some(key) = next_field(&mut cursor)? {
            match key {
                "line" => line = cursor.unsigned()?,
                "column" => column = cursor.unsigned()?,
                "arg" => argument = cursor.unsigned()?,
                "scope" => scope = self.reference(&mut cursor)?,
                "inlinedAt" => inlined_at = self.reference(&mut cursor)?,
                "type" => ty = self.reference(&mut cursor)?,
                "name" => {
                    name = metadata.strings.intern(&unquote(cursor.ir_name()?));
                    if is_subprogram {
                        break;
                    }
                }
                _ => skip_field(&mut cursor)?,
            }
        }
        Ok(match (scope_kind, scope) {
            (Some(kind), _) if is_subprogram => NodeData::Scope(Scope { kind, parent: None, name }),
            (_, None) => return fail(start, format_args!("the {kind} has no scope")),
            (Some(kind), parent) => NodeData::Scope(Scope { kind, parent, name }),
            (None, Some(scope)) if kind == "DILocation" => {
                let inlined_at = inlined_at.map_or(DebugLoc::NONE, DebugLoc::from);
                NodeData::Location(Location { line, column, scope, inlined_at, opaque: Str::EMPTY })
            }
            (None, Some(scope)) => {
                NodeData::Variable(Variable { name, scope, argument, bits: self.bits(ty)? })
            }
        })
    }

    /// A field's value that is `null`, a node's number, or a node itself.
    fn reference(&mut self, cursor: &mut Cursor) -> Parsed<Option<Node>> {
        if cursor.peek_ahead(1).is_ascii_digit() {
            return numbered_node(&self.numbers, cursor).map(Some);
        } else if cursor.eat_keyword("null") {
            return Ok(None);
        }
        self.places.push((UNNUMBERED, cursor.at as u32));
        skip_field(cursor)?;
        Ok(Some(Node::new(self.places.len() - 1)))
    }

    /// The size of a type, through typedefs and qualifiers; 0 if it has none.
    fn bits(&mut self, mut next: Option<Node>) -> Parsed<u32> {
        let mut bits = 0;
        while let Some(ty) = next.take() {
            self.type_bits.resize(self.places.len(), None);
            if let Some(known) = self.type_bits[ty.index()] {
                bits = known;
                break;
            }
            // Zero for now, which also ends a cycle.
            self.type_bits[ty.index()] = Some(0);
            self.chain.push(ty);
            let (kind, mut cursor) = self.open(ty);
            while kind.ends_with("Type")
                && bits == 0
                && let Some(key) = next_field(&mut cursor)?
            {
                match key {
                    "size" if cursor.peek().is_ascii_digit() => {
                        let size: u64 = cursor.unsigned()?;
                        bits = size.try_into().unwrap_or(0);
                    }
                    "baseType" if kind == "DIDerivedType" => next = self.reference(&mut cursor)?,
                    _ => skip_field(&mut cursor)?,
                }
            }
            next = next.filter(|_| bits == 0);
        }
        self.chain.drain(..).for_each(|ty| self.type_bits[ty.index()] = Some(bits));
        Ok(bits)
    }

    /// Checks that each link names the right kind of node, and that every chain of links ends.
    fn check(&self, metadata: &Metadata) -> Parsed {
        let complain = |node: Node, problem| fail(self.places[node.index()].1 as usize, problem);
        let links = |node: Node| match metadata[node] {
            NodeData::Location(location) => (Some(location.scope), location.inlined_at.as_node()),
            NodeData::Scope(scope) => (scope.parent, scope.parent),
            NodeData::Variable(variable) => (Some(variable.scope), None),
            NodeData::Expression(_) | NodeData::Other => (None, None),
        };
        // For each node, one more than the node whose chain reached it first.
        let mut reached_from = vec![0; metadata.node_count()];
        for first in (0..metadata.node_count()).map(Node::new) {
            let (scope, outer) = links(first);
            if scope.is_some_and(|scope| metadata.scope(scope).is_none()) {
                return complain(first, "its scope is no subprogram or lexical block");
            } else if let (NodeData::Location(_), Some(call)) = (metadata[first], outer)
                && !matches!(metadata[call], NodeData::Location(_))
            {
                return complain(first, "its inlinedAt is no DILocation");
            }
            let mut next = outer;
            while let Some(node) = next {
                match reached_from[node.index()] {
                    0 => reached_from[node.index()] = first.0 + 1,
                    from if from == first.0 + 1 => {
                        return complain(node, "its chain of scopes or inlinedAt is a cycle");
                    }
                    _ => break,
                }
                next = links(node).1;
            }
        }
        Ok(())
    }
}

/// The kind of the node at the cursor, such as `DILocation`, and the cursor after that.
#[inline]
pub(super) fn open_node(mut cursor: Cursor<'_>) -> (&str, Cursor<'_>) {
    cursor.eat_keyword("distinct");
    cursor.eat("!");
    (cursor.word(), cursor)
}

/// The node that the `!N` at the cursor names.
#[inline]
pub(super) fn numbered_node(numbers: &Numbering, cursor: &mut Cursor) -> Parsed<Node> {
    let start = cursor.at;
    if !cursor.eat("!") {
        return cursor.expected("a metadata node");
    }
    match numbers.get(cursor.unsigned()?) {
        Some(row) => Ok(Node(row)),
        None => cursor.reject(start, "undefined metadata"),
    }
}

/// Moves from a node's `(`, or from the end of a value, to the next value, and gives its key.
#[inline(always)]
pub(super) fn next_field<'a>(cursor: &mut Cursor<'a>) -> Parsed<Option<&'a str>> {
    let skip_space = |cursor: &mut Cursor| cursor.skip_while(|byte| byte.is_ascii_whitespace());
    skip_space(cursor);
    let has_separator = matches!(cursor.peek(), b'(' | b',');
    cursor.at += usize::from(has_separator);
    skip_space(cursor);
    if cursor.eat(")") {
        return Ok(None);
    } else if !has_separator {
        return cursor.expected("',' or ')'");
    }
    let key = cursor.word();
    if !cursor.eat(":") {
        return cursor.expected("a field name and ':'");
    }
    skip_space(cursor);
    Ok(Some(key))
}

pub(super) fn skip_field(cursor: &mut Cursor) -> Parsed {
    let mut braces = 0usize;
    loop {
        cursor.skip_while(|byte| !matches!(byte, b',' | b'(' | b')' | b'"' | b'{' | b'}' | b'\n'));
        match cursor.peek() {
            b'"' => drop(cursor.quoted(b'"')?),
            b'(' => drop(cursor.parenthesised(true)?),
            b'{' => (braces, cursor.at) = (braces + 1, cursor.at + 1),
            b'}' if braces > 0 => (braces, cursor.at) = (braces - 1, cursor.at + 1),
            b',' if braces > 0 => cursor.at += 1,
            _ => return Ok(()),
        }
    }
}
