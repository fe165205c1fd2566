//! An IR document for functions that were built in memory, and so have none.

use std::collections::BTreeSet;

use super::text::{put, quoted, to_string};
use super::{Printer, metadata};
use crate::ir::{Function, Referent, Str};
use crate::mir::read::unquote;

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
            metadata::print(&first.metadata, out);
        }
        put!(out, "...\n");
        let mut printer = Printer::default();
        functions.iter().for_each(|function| printer.print(function, out));
    })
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
