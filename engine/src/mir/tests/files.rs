//! Whole files: their documents, their IR, and the forms that they come in.

use super::*;
use crate::debug::{Node, NodeData, ScopeKind};
use crate::mir::Module;
use crate::table::ids_in;

fn module(ir: &str) -> Module<'_> {
    Module::read("test.mir", ir.as_bytes(), Some(X86)).unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn the_samples_keep_their_ir_and_their_instructions() {
    for text in samples() {
        let printed = reprint(X86, &text).unwrap();
        assert_eq!(printed.split_once("\n...\n").unwrap().0, text.split_once("\n...\n").unwrap().0);
        // Blocks are renumbered, so lines that name one are left out.
        let instructions = |text: &str| -> Vec<String> {
            let bodies = text.split("\nbody:").skip(1).flat_map(|rest| rest.split("\n...").next());
            let lines = bodies.flat_map(str::lines).map(str::trim);
            lines.filter(|line| line.len() > 1 && !line.contains("bb.")).map(String::from).collect()
        };
        assert!(instructions(&text).len() > 100);
        assert_eq!(instructions(&printed), instructions(&text));
    }
}

#[test]
fn untidy_files_give_the_clean_result() {
    let [text, ..] = samples();
    let clean = reprint(X86, &text).unwrap();
    let reordered = text.split_inclusive("\n...\n").map(|document| {
        let Some(keys) = document.strip_prefix("---\n") else { return document.to_owned() };
        let (head, tail) = keys.trim_end_matches("...\n").split_once("frameInfo:").unwrap();
        format!("---\nframeInfo:{tail}{head}...\n")
    });
    for (name, untidy) in [
        ("CRLF", text.replace('\n', "\r\n")),
        ("byte-order mark", format!("\u{feff}{text}")),
        ("no final dots", text.trim_end().trim_end_matches('.').trim_end().to_owned()),
        ("no dots at all", text.replace("\n...\n", "\n")),
        ("empty documents", format!("{text}---\n...\n\n")),
        ("reordered keys", reordered.collect()),
        ("opening comment", format!("# RUN: llc\n\n{text}")),
        ("comments between documents", text.replace("\n...\n", "\n# a\n...\n# b\n")),
        ("comments between keys", text.replace("\nstack:", "\n# a: b\n\nstack:")),
        ("comments after keys", text.replace("\nlegalized:", " # it's\nlegalized:")),
        ("comments in bodies", text.replace("\n    RET", "\n    ; a\n# b\n    RET")),
    ] {
        let printed = reprint(X86, &untidy).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(printed == clean, "{name}");
    }
}

#[test]
fn names_may_be_quoted_or_not_ascii() {
    for (in_ir, in_yaml, name) in [
        (r#""gr\C3\B6\C3\9Fe""#, "größe", "größe"),
        (r#""a\22 'b'""#, r#"'a" ''b'''"#, "a\" 'b'"),
        (r#""\01\\é""#, r#""\x01\\\u00e9""#, "\x01\\é"),
        ("a$b.c", "a$b.c", "a$b.c"),
    ] {
        let text = format!("--- |\n  define void @{in_ir}() {{ ret void }}\n---\nname: {in_yaml}");
        assert_eq!(function(X86, &text).name(), name);
        assert_eq!(module(&text).function_name(0), name);
    }
}

#[test]
fn the_triple_is_the_files_own_or_else_the_default() {
    assert_eq!(function(A64, "name: f").triple, A64);
    let text = "--- |\n  target triple = \"arm64e-apple-ios\"\n";
    assert_eq!(module(text).triple().name(), "arm64-apple-macosx");
    assert_eq!(module(text).triple_text(), "arm64e-apple-ios");
}

#[test]
fn variables_have_the_size_of_their_type() {
    let module = module(
        r#"--- |
  !4000000000 = distinct !DISubprogram(name: "f")
  !1 = !DILocalVariable(name: "a, (\22", scope: !4000000000, type: !6)
  !2 = !DILocalVariable(name: "b", type: !7,
                        scope: !DILexicalBlockFile(scope: !4000000000, discriminator: 1))
  !3 = !DILocalVariable(name: "c", scope: !4000000000, type: !9)
  !4 = !DILocalVariable(name: "d", scope: !4000000000, type: !DIBasicType(size: 8))
  !5 = !DILocalVariable(name: "e", scope: !4000000000, type: !10)
  !6 = !DIDerivedType(tag: DW_TAG_typedef, name: "size: 1", baseType: !7)
  !7 = !DIDerivedType(tag: DW_TAG_const_type, baseType: !8)
  !8 = !DICompositeType(elements: !{!1, !2}, flags: A | B, size: 96)
  !9 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !8, size: 64)
  !10 = !DIDerivedType(tag: DW_TAG_typedef, baseType: !10)
"#,
    );
    let metadata = module.metadata();
    let variables = ids_in(0..metadata.node_count()).filter_map(|node| metadata.variable(node));
    let sizes: Vec<_> = variables.map(|it| (&metadata.strings[it.name], it.bits)).collect();
    assert_eq!(sizes, [("a, (\"", 96), ("b", 96), ("c", 64), ("d", 8), ("e", 0)]);
    let NodeData::Scope(scope) = metadata[metadata.variable(Node(2)).unwrap().scope] else {
        panic!("the scope is no scope");
    };
    assert_eq!((scope.kind, scope.parent), (ScopeKind::File, Some(Node(0))));
}

#[test]
fn attributes_and_flags_are_found() {
    let module = module(
        r#"--- |
  @guard = external hidden global [2 x i8] c"optsize"
  declare i32 @"set jmp"(ptr cold) #1
  define internal void @f() optsize #0 {
  }
  attributes #0 = { memory(read, argmem: none) "target-features"="+avx,+sse" "note"="cold" }
  attributes #1 = { returns_twice }
  !llvm.module.flags = !{!0, !1}
  !0 = !{i32 1, !"Code Model", i32 4}
  !1 = !{i32 1, !"stack-protector-guard", !"sysreg"}
  !2 = !{i32 1, !"PIC Level", i32 2}
"#,
    );
    let has = |global, name| module.attributes(global).has(name);
    assert!(has("\"set jmp\"", "returns_twice") && has("set jmp", "returns_twice"));
    assert!(has("f", "optsize") && has("f", "internal") && has("guard", "hidden"));
    assert!(!has("f", "cold") && !has("set jmp", "cold") && !has("guard", "optsize"));
    assert!(!has("f", "returns_twice") && !has("absent", "optsize"));
    assert_eq!(module.attributes("f").get("target-features"), Some("+avx,+sse"));
    assert_eq!((module.flag("Code Model"), module.flag("PIC Level")), (Some(4), None));
    assert_eq!(module.flag_text("stack-protector-guard"), Some("sysreg"));
}

#[test]
fn a_function_may_follow_the_ir_with_no_marker() {
    let ir = "--- |\n  target triple = \"x86_64\"\n  define void @f() { ret void }\n";
    let keys = "alignment: 4\nname: f\nbody: |\n  bb.0:\n    RET64\n";
    let bare = reprint(X86, &format!("{ir}\n# A comment\n{keys}")).unwrap();
    assert_has(&bare, "RET64");
    assert_eq!(bare, reprint(X86, &format!("{ir}...\n---\n{keys}")).unwrap());
}
