//! The entries that functions share: types, namespaces, and subprograms that are inlined or declared.
//!
//! Only what some function leads to is written. Whatever is declared inside a function goes at the top level.

use gimli::DwTag;
use mirecs_engine::debug::{Declaration, Metadata, Node, Source, Traits};
use mirecs_engine::table::{Groups, Id, refill};

use crate::object::entries::{
    Attribute, Blank, Entry, Numbers, Patched, holds_names, is_record, signature,
};

const ABSENT: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(super) struct Shared {
    /// The nodes that get entries, in the order that they were found.
    nodes: Vec<Node>,
    /// For each node of the source, its row of `nodes`. Only those rows are reset, since a source may be far larger.
    rows: Vec<u32>,
    /// For each row, where its entry is, or 0 until it is written.
    entries: Vec<u32>,
    /// For each row, the rows that it is the scope of.
    children: Groups<u32>,
    /// The rows to write, and `None` for the end of each one's children.
    pending: Vec<Option<u32>>,
    /// Where entries are written to see what they refer to.
    trial: Patched,
}

impl Shared {
    /// Where the entry of a node that was referred to is.
    #[inline]
    pub fn entry(&self, node: Node) -> u32 {
        self.entries[self.rows[node.index()] as usize]
    }

    /// Writes all that `functions` lead to.
    pub fn write(
        &mut self,
        metadata: &Metadata,
        source: &Source,
        functions: &Patched,
        out: &mut Patched,
    ) {
        let writer = Writer { metadata, source };
        self.find(writer, functions);
        let count = self.nodes.len();
        let parent = |row: usize| Some(self.rows[writer.home(self.nodes[row])?.index()] as usize);
        self.children.fill(count, (0..count).filter_map(|row| Some((parent(row)?, row as u32))));
        refill(&mut self.entries, count, 0);

        // gdb wants a declaration before its definition. What is left by then lies in a cycle of scopes.
        let is_outer = |node| writer.home(node).is_none() && writer.declared_by(node).is_none();
        for takes_all in [false, true] {
            for row in 0..count {
                if takes_all || is_outer(self.nodes[row]) {
                    self.write_tree(writer, row as u32, out);
                }
            }
        }
    }

    fn find(&mut self, writer: Writer, functions: &Patched) {
        let Self { nodes, rows, trial, .. } = self;
        nodes.drain(..).for_each(|node| rows[node.index()] = ABSENT);
        rows.resize(rows.len().max(writer.source.node_count()), ABSENT);
        let mut need = |nodes: &mut Vec<Node>, node: Node| {
            if rows[node.index()] == ABSENT {
                rows[node.index()] = nodes.len() as u32;
                nodes.push(node);
            }
        };
        references(functions).for_each(|node| need(nodes, node));
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            trial.clear();
            writer.node(node, trial);
            let around = writer.home(node).into_iter().chain(writer.methods(node));
            references(trial).chain(around).for_each(|node| need(nodes, node));
            next += 1;
        }
    }

    fn write_tree(&mut self, writer: Writer, row: u32, out: &mut Patched) {
        self.pending.push(Some(row));
        while let Some(next) = self.pending.pop() {
            let Some(row) = next.map(|row| row as usize) else {
                out.close();
                continue;
            };
            if self.entries[row] == 0 {
                self.entries[row] = out.here();
                writer.node(self.nodes[row], out);
                self.pending.push(None);
                self.pending.extend(self.children[row].iter().rev().copied().map(Some));
            }
        }
    }
}

fn references(entries: &Patched) -> impl Iterator<Item = Node> {
    entries.patches.iter().filter_map(|&(_, blank)| match blank {
        Blank::Node(node) => Some(node),
        _ => None,
    })
}

#[derive(Clone, Copy)]
struct Writer<'a> {
    metadata: &'a Metadata,
    source: &'a Source,
}

impl<'a> Writer<'a> {
    fn declaration(self, node: Node) -> &'a Declaration {
        self.source.declaration(node).expect("only nodes that declare something are referred to")
    }

    fn declarations(
        self,
        list: &'a [Option<Node>],
    ) -> impl Iterator<Item = (Node, &'a Declaration)> {
        list.iter().filter_map(move |&node| Some((node?, self.source.declaration(node?)?)))
    }

    /// The separate declaration of a subprogram.
    fn declared_by(self, node: Node) -> Option<Node> {
        let is_subprogram = |node| {
            self.source.declaration(node).is_some_and(|found| found.tag == gimli::DW_TAG_subprogram)
        };
        let related = self.declaration(node).related;
        related.filter(|&related| related != node && is_subprogram(node) && is_subprogram(related))
    }

    /// The namespace or type whose child a node's entry is.
    fn home(self, node: Node) -> Option<Node> {
        let scope = self.declaration(node).scope.filter(|_| self.declared_by(node).is_none())?;
        holds_names(self.source.declaration(scope)?.tag).then_some(scope)
    }

    fn methods(self, node: Node) -> impl Iterator<Item = Node> {
        let found = self.declaration(node);
        let elements = if is_record(found.tag) { self.source.list(found.elements) } else { &[] };
        let is_method =
            |(_, element): &(Node, &Declaration)| element.tag == gimli::DW_TAG_subprogram;
        self.declarations(elements).filter(is_method).map(|(node, _)| node)
    }

    /// Writes a node with the children that are parts of it, and leaves it open.
    fn node(self, node: Node, out: &mut Patched) {
        let (source, found) = (self.source, self.declaration(node));
        let is_subprogram = found.tag == gimli::DW_TAG_subprogram;
        let is_definition = is_subprogram && !found.traits.contains(Traits::DECLARATION);
        let (result, parameters) = match found.tag {
            gimli::DW_TAG_subprogram => {
                signature(source, found.ty.and_then(|ty| source.declaration(ty)))
            }
            gimli::DW_TAG_subroutine_type => signature(source, Some(found)),
            _ => (found.ty, &[][..]),
        };
        // Each instance of a definition lists its own parameters.
        let parameters = if is_definition { &[] } else { parameters };
        let elements = match found.tag {
            gimli::DW_TAG_subroutine_type => &[],
            _ => source.list(found.elements),
        };
        let templates = source.list(found.templates);

        let tag = if found.tag == gimli::DW_TAG_null {
            gimli::DW_TAG_unspecified_type
        } else {
            found.tag
        };
        let mut entry = out.entry(tag);
        let declared_by = self.declared_by(node);
        entry.text(
            Attribute::Name,
            if declared_by.is_some() { "" } else { self.metadata.name(node) },
        );
        entry.text(Attribute::LinkageName, &source.strings[found.linkage_name]);
        entry.node(Attribute::Specification, source, declared_by);
        entry.node(Attribute::Type, source, result);
        entry.position(found);
        if found.encoding.0 != 0 {
            entry.number(Attribute::Encoding, found.encoding.0);
        }
        let is_complete_record = is_record(tag) && !found.traits.contains(Traits::DECLARATION);
        let has_size = tag != gimli::DW_TAG_array_type || found.traits.contains(Traits::VECTOR);
        if found.bits != 0 && has_size || is_complete_record {
            entry.number(Attribute::Bytes, found.bits.div_ceil(8));
        }
        if tag == gimli::DW_TAG_ptr_to_member_type {
            entry.node(Attribute::Class, source, found.related);
        } else if is_definition {
            entry.number(Attribute::Inline, gimli::DW_INL_inlined.0);
        }
        if let Some(slot) =
            found.value.filter(|_| is_subprogram && found.traits.contains(Traits::VIRTUAL))
        {
            let mut expression = vec![gimli::DW_OP_constu.0];
            expression.unsigned(slot as u64);
            entry.expression(Attribute::VirtualSlot, &expression);
            entry.number(Attribute::Virtuality, gimli::DW_VIRTUALITY_virtual.0);
        }
        let is_external = is_subprogram && !found.traits.contains(Traits::LOCAL);
        traits(&mut entry, found.traits, is_external);
        entry.open();

        for &ty in parameters {
            let Some(declared) = ty.and_then(|ty| source.declaration(ty)) else {
                out.entry(gimli::DW_TAG_unspecified_parameters).end();
                continue;
            };
            let mut entry = out.entry(gimli::DW_TAG_formal_parameter);
            entry.node(Attribute::Type, source, ty);
            entry.flag(Attribute::IsArtificial, declared.traits.contains(Traits::ARTIFICIAL));
            entry.end();
        }
        for (part, declared) in self.declarations(templates).chain(self.declarations(elements)) {
            match declared.tag {
                gimli::DW_TAG_variant_part => self.variants(declared, out),
                _ => self.part(part, declared, out),
            }
        }
    }

    /// Writes a member, an enumerator, a subrange or a template parameter.
    fn part(self, node: Node, found: &Declaration, out: &mut Patched) {
        if !is_part(found.tag) {
            return;
        }
        let is_static = found.traits.contains(Traits::STATIC);
        let mut entry = out.entry(found.tag);
        entry.text(Attribute::Name, self.metadata.name(node));
        entry.node(Attribute::Type, self.source, found.ty);
        entry.position(found);
        let offset = found.offset as u64;
        match (found.tag, found.value) {
            (gimli::DW_TAG_subrange_type, count) => {
                if found.offset != 0 {
                    entry.add(Attribute::LowerBound).bytes.signed(found.offset);
                }
                if let Some(count @ 0..) = count {
                    entry.number(Attribute::Count, count as u64);
                }
            }
            (gimli::DW_TAG_inheritance, _) if found.traits.contains(Traits::VIRTUAL) => {
                // The object's address, plus what its virtual table holds at minus the offset.
                let mut expression = [gimli::DW_OP_dup, gimli::DW_OP_deref, gimli::DW_OP_constu]
                    .map(|op| op.0)
                    .to_vec();
                expression.unsigned(offset);
                expression.extend([
                    gimli::DW_OP_minus.0,
                    gimli::DW_OP_deref.0,
                    gimli::DW_OP_plus.0,
                ]);
                entry.expression(Attribute::ComputedOffset, &expression);
                entry.number(Attribute::Virtuality, gimli::DW_VIRTUALITY_virtual.0);
            }
            (gimli::DW_TAG_member, _) if found.traits.contains(Traits::BIT_FIELD) => {
                entry.number(Attribute::Bits, found.bits);
                entry.number(Attribute::BitOffset, offset);
            }
            (gimli::DW_TAG_member | gimli::DW_TAG_inheritance, _) if !is_static => {
                entry.number(Attribute::Offset, offset / 8);
            }
            (_, Some(value)) if found.traits.contains(Traits::UNSIGNED) => {
                entry.number(Attribute::Unsigned, value as u64);
            }
            (_, Some(value)) => entry.add(Attribute::Signed).bytes.signed(value),
            (_, None) => {}
        }
        let implied = if is_static { Traits::DECLARATION } else { Traits::empty() };
        traits(&mut entry, found.traits | implied, is_static);
        entry.end();
    }

    /// Writes the part of a record whose members depend on a discriminant, as in Rust's enums.
    fn variants(self, found: &'a Declaration, out: &mut Patched) {
        let discriminant =
            found.related.and_then(|node| Some((node, self.source.declaration(node)?)));
        let discriminant = discriminant.filter(|(_, member)| member.tag == gimli::DW_TAG_member);
        let mut entry = out.entry(gimli::DW_TAG_variant_part);
        if discriminant.is_some() {
            // It is the entry that follows this field.
            let field = entry.add(Attribute::Discriminant);
            field.bytes.extend((field.here() + 4).to_le_bytes());
        }
        entry.open();
        discriminant.inspect(|&(node, member)| self.part(node, member, out));
        for (node, member) in self.declarations(self.source.list(found.elements)) {
            let mut variant = out.entry(gimli::DW_TAG_variant);
            if let Some(value) = member.value {
                // IR writes it with a sign, at the discriminant's width.
                let bits = discriminant.map_or(64, |(_, member)| member.bits.clamp(1, 64));
                variant
                    .number(Attribute::DiscriminantValue, value as u64 & u64::MAX >> (64 - bits));
            }
            variant.open();
            self.part(node, member, out);
            out.close();
        }
        out.close();
    }
}

fn is_part(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_member
            | gimli::DW_TAG_variable
            | gimli::DW_TAG_inheritance
            | gimli::DW_TAG_enumerator
            | gimli::DW_TAG_subrange_type
            | gimli::DW_TAG_template_type_parameter
            | gimli::DW_TAG_template_value_parameter
    )
}

fn traits(entry: &mut Entry, traits: Traits, is_external: bool) {
    if traits.contains(Traits::PUBLIC) {
        entry.number(Attribute::Access, gimli::DW_ACCESS_public.0);
    } else if traits.contains(Traits::PROTECTED) {
        entry.number(Attribute::Access, gimli::DW_ACCESS_protected.0);
    } else if traits.contains(Traits::PRIVATE) {
        entry.number(Attribute::Access, gimli::DW_ACCESS_private.0);
    }
    if traits.contains(Traits::BY_VALUE) {
        entry.number(Attribute::Convention, gimli::DW_CC_pass_by_value.0);
    } else if traits.contains(Traits::BY_REFERENCE) {
        entry.number(Attribute::Convention, gimli::DW_CC_pass_by_reference.0);
    }
    entry.flag(Attribute::IsDeclaration, traits.contains(Traits::DECLARATION));
    entry.flag(Attribute::IsPrototyped, traits.contains(Traits::PROTOTYPED));
    entry.flag(Attribute::IsExternal, is_external);
    entry.flag(Attribute::IsArtificial, traits.contains(Traits::ARTIFICIAL));
    entry.flag(Attribute::IsVector, traits.contains(Traits::VECTOR));
    entry.flag(Attribute::IsEnumClass, traits.contains(Traits::ENUM_CLASS));
    entry.flag(Attribute::ExportsNames, traits.contains(Traits::EXPORTS));
}
