//! Tests of MIR text that need no LLVM. tests/differential/text.rs compares with llc.

mod edits;
mod errors;
mod files;
mod instructions;
mod keys;
mod robustness;

use crate::ir::Function;
use crate::mir::{self, Error};
use crate::target::Triple;

const X86: Triple = Triple::X86_64_LINUX;
const A64: Triple = Triple::AARCH64_LINUX;

/// An IR document for a function `f`, with a node of each kind.
const HEAD: &str = r#"--- |
  define void @f() #0 !dbg !1 {
    ret void, !dbg !5
  }
  !1 = distinct !DISubprogram(name: "f", scope: null)
  !2 = distinct !DILexicalBlock(scope: !1, line: 2)
  !3 = !DILocalVariable(name: "x", arg: 1, scope: !1, type: !8)
  !4 = !DILocalVariable(name: "y", scope: !2)
  !5 = !DILocation(line: 3, column: 7, scope: !2)
  !6 = !DILocation(line: 4, scope: !1, inlinedAt: !5)
  !7 = !DIExpression(DW_OP_deref)
  !8 = !DIBasicType(name: "int", size: 32)
...
"#;

/// A file with [`HEAD`] and a function `f` that has these keys and this body.
fn file(keys: &str, body: &str) -> String {
    let body: String = body.lines().map(|line| format!("  {line}\n")).collect();
    format!("{HEAD}---\nname: f\n{keys}\nbody: |\n{body}...\n")
}

/// Reads and prints a file, and checks that the result reads and prints as itself.
fn reprint(triple: Triple, text: &str) -> Result<String, Error> {
    let (module, functions) = mir::read("test.mir", text, Some(triple))?;
    let printed = mir::print(&module, &functions);
    let again = mir::read("printed.mir", &printed, Some(triple));
    let (module, functions) = again.unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(mir::print(&module, &functions), printed);
    Ok(printed)
}

/// The first function of a file that is valid.
fn function(triple: Triple, text: &str) -> Function {
    reprint(triple, text).unwrap_or_else(|error| panic!("{error}"));
    mir::read("test.mir", text, Some(triple)).unwrap().1.swap_remove(0)
}

/// A function's document.
fn printed(function: &Function) -> String {
    let mut out = Vec::new();
    mir::Printer::default().print(function, &mut out);
    String::from_utf8(out).unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected\n{part}\nin\n{text}");
}

/// The committed output of llc for each target.
fn samples() -> [String; 3] {
    ["x86", "a64", "a64ir"].map(|name| {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/sample");
        std::fs::read_to_string(format!("{folder}/{name}.mir")).unwrap()
    })
}
