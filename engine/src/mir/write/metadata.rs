//! Debug metadata that was built in memory, as IR that llc accepts.

use super::text::{expression, put, quoted};
use crate::debug::{
    Declaration, File, Metadata, Node, NodeData, Scope, ScopeKind, Source, Traits, Variable,
};
use crate::table::{Span, ids_in};

/// Appends every node, with the compile unit, files and module flag that LLVM needs around them.
pub(super) fn print(metadata: &Metadata, out: &mut Vec<u8>) {
    let nodes = || ids_in::<Node>(0..metadata.node_count());
    let unit = nodes().map(|node| u64::from(metadata.number(node)) + 1).max().unwrap_or(0);
    let (version, signature, no_file) = (unit + 1, unit + 2, unit + 3);
    let no_source = Source::default();
    let source = metadata.source().unwrap_or(&no_source);
    put!(out, "  !llvm.dbg.cu = !{!", unit, "}\n  !llvm.module.flags = !{!", version, "}\n");
    // llc prints a node that the IR does not reach as a bare address, which nothing can read back.
    put!(out, "  !mirecs.nodes = !{!", version);
    for node in nodes() {
        if matches!(metadata[node], NodeData::Variable(_) | NodeData::Location(_)) {
            put!(out, ", !", metadata.number(node));
        }
    }
    put!(out, "}\n");
    let mut printer = NodePrinter { metadata, source, unit, signature, no_file, out };
    nodes().for_each(|node| printer.node(node));

    let language = source.unit.language.unwrap_or(gimli::DW_LANG_C11);
    put!(out, "  !", unit, " = distinct !DICompileUnit(language: ", language.0);
    put!(out, ", file: !", no_file + u64::from(source.unit.file.0));
    put!(out, ", producer: ", &*quoted(&source.strings[source.unit.producer]));
    put!(out, ", isOptimized: true, emissionKind: FullDebug)\n");
    put!(out, "  !", version, " = !{i32 2, !\"Debug Info Version\", i32 3}\n");
    put!(out, "  !", signature, " = !DISubroutineType(types: !{})\n");
    let files = [[".", "generated"]].into_iter().chain(source.files());
    for (number, [directory, name]) in (no_file..).zip(files) {
        put!(out, "  !", number, " = !DIFile(filename: ", &*quoted(name));
        put!(out, ", directory: ", &*quoted(directory), ")\n");
    }
}

struct NodePrinter<'a> {
    metadata: &'a Metadata,
    source: &'a Source,
    unit: u64,
    /// The type of a subprogram that has none.
    signature: u64,
    /// The number of the unknown file. The others follow it.
    no_file: u64,
    out: &'a mut Vec<u8>,
}

impl NodePrinter<'_> {
    fn node(&mut self, node: Node) {
        let metadata = self.metadata;
        let declaration = self.source.declaration(node);
        put!(self.out, "  !", metadata.number(node), " = ");
        // Locations, scopes and variables are distinct, or LLVM would merge those that look alike.
        match (metadata[node], declaration) {
            (NodeData::Location(location), _) => {
                put!(self.out, "distinct !DILocation(line: ", location.line);
                put!(self.out, ", column: ", location.column);
                self.link("scope", Some(location.scope));
                self.link("inlinedAt", location.inlined_at.as_node());
                put!(self.out, ")");
            }
            (NodeData::Scope(scope), _) => self.scope(node, scope, declaration),
            (NodeData::Variable(variable), _) => self.variable(node, variable, declaration),
            (NodeData::Expression(_), _) => {
                expression(metadata.expression(node).unwrap_or(&[]), self.out);
            }
            (NodeData::Other, Some(declaration)) => self.ty(node, declaration),
            (NodeData::Other, None) => put!(self.out, "!{}"),
        }
        put!(self.out, "\n");
    }

    fn scope(&mut self, node: Node, scope: Scope, declaration: Option<&Declaration>) {
        let line = declaration.map_or(0, |found| found.line);
        match scope.kind {
            ScopeKind::Block => put!(self.out, "distinct !DILexicalBlock(line: ", line),
            ScopeKind::File => put!(self.out, "distinct !DILexicalBlockFile(discriminator: 0"),
            ScopeKind::Subprogram => {
                let ty = declaration.and_then(|found| self.number(found.ty));
                put!(self.out, "distinct !DISubprogram(line: ", line, ", scopeLine: ", line);
                self.name(node);
                put!(self.out, ", type: !", ty.map_or(self.signature, u64::from));
                put!(self.out, ", flags: DIFlagPrototyped");
                put!(self.out, ", spFlags: DISPFlagDefinition | DISPFlagOptimized");
                put!(self.out, ", unit: !", self.unit);
            }
        }
        self.link("scope", scope.parent);
        self.close_with_file(declaration);
    }

    fn variable(&mut self, node: Node, variable: Variable, declaration: Option<&Declaration>) {
        put!(self.out, "distinct !DILocalVariable(arg: ", variable.argument);
        self.name(node);
        self.link("scope", Some(variable.scope));
        if let Some(declaration) = declaration {
            put!(self.out, ", line: ", declaration.line);
            self.link("type", declaration.ty);
        } else {
            put!(self.out, ", type: !DIBasicType(name: \"u", variable.bits, "\", size: ");
            put!(self.out, variable.bits, ", encoding: DW_ATE_unsigned)");
        }
        self.close_with_file(declaration);
    }

    fn ty(&mut self, node: Node, declaration: &Declaration) {
        let Declaration { tag, ty, bits, value, elements, .. } = *declaration;
        match tag {
            gimli::DW_TAG_base_type => {
                put!(self.out, "!DIBasicType(size: ", bits);
                put!(self.out, ", encoding: ", u16::from(declaration.encoding.0));
            }
            gimli::DW_TAG_subrange_type => {
                put!(self.out, "!DISubrange(count: ", value.unwrap_or(-1));
            }
            gimli::DW_TAG_enumerator => put!(self.out, "!DIEnumerator(value: ", value.unwrap_or(0)),
            gimli::DW_TAG_subroutine_type => {
                put!(self.out, "!DISubroutineType(types: ");
                self.list(elements);
            }
            gimli::DW_TAG_structure_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_array_type
            | gimli::DW_TAG_enumeration_type => {
                put!(self.out, "distinct !DICompositeType(tag: ", tag.0, ", size: ", bits);
                self.link("baseType", ty);
                if declaration.traits.contains(Traits::DECLARATION) {
                    put!(self.out, ", flags: DIFlagFwdDecl");
                }
                put!(self.out, ", elements: ");
                self.list(elements);
            }
            _ => {
                put!(self.out, "!DIDerivedType(tag: ", tag.0, ", size: ", bits);
                put!(self.out, ", offset: ", declaration.offset, ", baseType: ");
                self.reference(ty);
                self.link("scope", declaration.scope);
            }
        }
        if tag == gimli::DW_TAG_enumerator || !self.metadata.name(node).is_empty() {
            self.name(node);
        }
        put!(self.out, ")");
    }

    fn number(&self, node: Option<Node>) -> Option<u32> {
        self.metadata.numbers.get(node?.0 as usize).copied()
    }

    fn reference(&mut self, node: Option<Node>) {
        match self.number(node) {
            Some(number) => put!(self.out, "!", number),
            None => put!(self.out, "null"),
        }
    }

    fn link(&mut self, field: &str, node: Option<Node>) {
        if let Some(number) = self.number(node) {
            put!(self.out, ", ", field, ": !", number);
        }
    }

    fn list(&mut self, span: Span) {
        put!(self.out, "!{");
        for (index, &node) in self.source.list(span).iter().enumerate() {
            put!(self.out, if index > 0 { ", " } else { "" });
            self.reference(node);
        }
        put!(self.out, "}");
    }

    fn name(&mut self, node: Node) {
        put!(self.out, ", name: ", &*quoted(self.metadata.name(node)));
    }

    fn close_with_file(&mut self, declaration: Option<&Declaration>) {
        let file = declaration.map_or(File::NONE, |found| found.file);
        put!(self.out, ", file: !", self.no_file + u64::from(file.0), ")");
    }
}
