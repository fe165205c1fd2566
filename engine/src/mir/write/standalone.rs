//! An IR document for functions that were built in memory, and so have none.

use std::collections::BTreeSet;

use super::Printer;
use super::text::{expression, put, quote_ir_name, to_string};
use crate::debug::{Metadata, Node, NodeData, ScopeKind};
use crate::ir::{Function, Referent, Str};
use crate::mir::read::unquote;
use crate::table::ids_in;

/// Prints a file for functions that were not read from one, under an IR document that llc accepts.
///
/// That document has the triple, an empty definition for each function, a declaration for each
/// other global that they name, and their debug metadata, which they must share.
pub fn print_standalone(functions: &[Function]) -> String {
    to_string(|out| {
        let Some(first) = functions.first() else { return };
        put!(out, "--- |\n  target triple = \"", first.triple.name(), "\"\n");
        declarations(functions, out);
        functions.iter().for_each(|function| definition(function, out));
        if first.metadata.node_count() > 0 {
            metadata(&first.metadata, out);
        }
        put!(out, "...\n");
        let mut printer = Printer::default();
        functions.iter().for_each(|function| printer.print(function, out));
    })
}

fn quoted(name: &str) -> String {
    let mut text = String::new();
    quote_ir_name(name, &mut text);
    text
}

fn declarations(functions: &[Function], out: &mut Vec<u8>) {
    let mut globals = BTreeSet::new();
    for function in functions {
        for symbol in function.symbols.values() {
            if let Referent::Global(name) = symbol.referent {
                globals.insert(unquote(&function.strings[name]));
            }
        }
    }
    for function in functions {
        globals.remove(function.name());
    }
    for name in globals {
        put!(out, "  @", &*quoted(&name), " = external dso_local global i8\n");
    }
}

/// A definition with the allocas and blocks that the function's own are named after.
fn definition(function: &Function, out: &mut Vec<u8>) {
    put!(out, "  define dso_local void @", &*quoted(function.name()), "()");
    if let Some(subprogram) = function.subprogram {
        put!(out, " !dbg !", function.metadata.number(subprogram));
    }
    put!(out, " {\n");
    let named = |name: &Str| *name != Str::EMPTY;
    let objects = function.frame.objects.iter().map(|object| object.name);
    for name in objects.filter(named).collect::<BTreeSet<_>>() {
        put!(out, "    %", &*quoted(&function.strings[name]), " = alloca i8\n");
    }
    put!(out, "    unreachable\n");
    let blocks = function.blocks().map(|block| function.attributes(block).name);
    for name in blocks.filter(named).collect::<BTreeSet<_>>() {
        put!(out, "  ", &*quoted(&unquote(&function.strings[name])), ":\n    unreachable\n");
    }
    put!(out, "  }\n");
}

fn metadata(metadata: &Metadata, out: &mut Vec<u8>) {
    let nodes = || ids_in::<Node>(0..metadata.node_count());
    let first_free = nodes().map(|node| u64::from(metadata.number(node)) + 1).max().unwrap_or(0);
    let [file, unit, version, signature] = [0, 1, 2, 3].map(|offset| first_free + offset);
    put!(out, "  !llvm.dbg.cu = !{!", unit, "}\n  !llvm.module.flags = !{!", version, "}\n");
    for node in nodes() {
        let number = |node| metadata.number(node);
        put!(out, "  !", number(node), " = ");
        // Each is distinct, since LLVM would merge nodes that differ only in what is not modelled.
        match metadata[node] {
            NodeData::Location(location) => {
                put!(out, "distinct !DILocation(line: ", location.line);
                put!(out, ", column: ", location.column, ", scope: !", number(location.scope));
                if let Some(call) = location.inlined_at.as_node() {
                    put!(out, ", inlinedAt: !", number(call));
                }
                put!(out, ")");
            }
            NodeData::Scope(scope) => {
                match (scope.kind, scope.parent) {
                    (ScopeKind::Block, Some(parent)) => {
                        put!(out, "distinct !DILexicalBlock(scope: !", number(parent));
                    }
                    (ScopeKind::File, Some(parent)) => {
                        put!(out, "distinct !DILexicalBlockFile(scope: !", number(parent));
                        put!(out, ", discriminator: 0");
                    }
                    _ => {
                        let name = quoted(&metadata.strings[scope.name]);
                        put!(out, "distinct !DISubprogram(name: ", &*name, ", type: !", signature);
                        put!(out, ", spFlags: DISPFlagDefinition | DISPFlagOptimized");
                        put!(out, ", unit: !", unit);
                    }
                }
                put!(out, ", file: !", file, ")");
            }
            NodeData::Variable(variable) => {
                let name = quoted(&metadata.strings[variable.name]);
                put!(out, "distinct !DILocalVariable(name: ", &*name, ", arg: ", variable.argument);
                put!(out, ", scope: !", number(variable.scope), ", file: !", file);
                put!(out, ", type: !DIBasicType(name: \"u", variable.bits, "\", size: ");
                put!(out, variable.bits, ", encoding: DW_ATE_unsigned))");
            }
            NodeData::Expression(_) => expression(metadata.expression(node).unwrap_or(&[]), out),
            NodeData::Other => put!(out, "!{}"),
        }
        put!(out, "\n");
    }
    put!(out, "  !", file, " = !DIFile(filename: \"generated\", directory: \".\")\n");
    put!(out, "  !", unit, " = distinct !DICompileUnit(language: DW_LANG_C11, file: !", file);
    put!(out, ", isOptimized: true, emissionKind: FullDebug)\n");
    put!(out, "  !", version, " = !{i32 2, !\"Debug Info Version\", i32 3}\n");
    put!(out, "  !", signature, " = !DISubroutineType(types: !{})\n");
}
