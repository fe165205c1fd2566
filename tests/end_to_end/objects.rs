//! Objects: their symbols, what is refused, and hostile metadata.

use std::fmt::Write;
use std::fs;
use std::num::NonZeroUsize;

use mirecs::engine::mir::Module;
use mirecs::engine::target::Triple;
use mirecs::text::Text;
use mirecs::{Emit, Pass, Pipeline, Workers};
use mirecs_tests::Flavour;
use mirecs_tests::paths::fixture;
use object::{File, Object, ObjectSection, ObjectSymbol, SymbolScope};

fn emit_on(threads: usize, text: &str) -> Result<Vec<u8>, String> {
    let module = Module::read("in.mir", text.as_bytes(), Some(Triple::X86_64_LINUX));
    let module = module.map_err(|error| error.to_string())?;
    let mut workers = Workers::new(Pipeline::new([Pass::LiveDebugValues]).with_emit(Emit::Code))
        .with_threads(NonZeroUsize::new(threads).unwrap());
    let mut object = Vec::new();
    Text::new(&module).compile(&mut workers, &mut object).map_err(|error| error.to_string())?;
    Ok(object)
}

fn emit(text: &str) -> Result<Vec<u8>, String> {
    emit_on(1, text)
}

fn function(name: &str, body: &str) -> String {
    format!("---\nname: {name}\nbody: |\n  bb.0:\n    {body}\n    RET64\n...\n")
}

fn section_size(object: &[u8], name: &str) -> u64 {
    File::parse(object).unwrap().section_by_name(name).map_or(0, |section| section.size())
}

#[test]
fn an_object_is_the_same_on_any_number_of_threads() {
    for flavour in Flavour::ALL {
        let text = fs::read_to_string(fixture(format!("sample/{flavour}.mir"))).unwrap();
        let object = emit(&text).unwrap();
        assert!(object == emit_on(3, &text).unwrap(), "{flavour}");
        for name in [".text", ".eh_frame", ".debug_info", ".debug_line", ".debug_loclists"] {
            assert_ne!(section_size(&object, name), 0, "{flavour}: {name}");
        }
    }
}

#[test]
fn symbols_have_the_linkage_of_the_ir_and_data_is_undefined() {
    let mut text = "--- |
  @data = internal global i32 0
  @twin = weak alias void (), ptr @open
  declare extern_weak void @optional()
  define void @open() { ret void }
  define internal void @own() { ret void }
  define linkonce_odr hidden void @shared() { ret void }
...
"
    .to_owned();
    text += &function("open", "$rax = LEA64r $rip, 1, $noreg, @data, $noreg");
    text += &function("own", "CALL64pcrel32 @optional, csr_64");
    text += &function("shared", "NOOP");
    let object = emit(&text).unwrap();
    let file = File::parse(&*object).unwrap();
    let symbol = |name| file.symbol_by_name(name).unwrap();
    let linkage = |name| (symbol(name).scope(), symbol(name).is_weak());
    assert_eq!(linkage("open"), (SymbolScope::Dynamic, false));
    assert_eq!(linkage("twin"), (SymbolScope::Dynamic, true));
    assert_eq!(linkage("own"), (SymbolScope::Compilation, false));
    assert_eq!(linkage("shared"), (SymbolScope::Linkage, true));
    assert!(symbol("data").is_undefined() && symbol("data").is_global());
    assert!(symbol("optional").is_undefined() && symbol("optional").is_weak());
    assert_eq!(["open", "twin", "own"].map(|name| symbol(name).size()), [8, 8, 6]);
    assert_eq!(section_size(&object, ".debug_info"), 0);
}

#[test]
fn what_cannot_be_emitted_is_named() {
    let with_ir = |header: &str| {
        format!("--- |\n  define void @f() {header} {{ ret void }}\n...\n{}", function("f", "NOOP"))
    };
    let label = "EH_LABEL <mcsymbol twice>";
    let cases = [
        (with_ir("section \"boot\""), "the section 'boot'"),
        (with_ir("prefix i32 1"), "'prefix' data"),
        (function("f", "RET64\n  bb.1 (landing-pad):"), "exception table"),
        (function("f", "CFI_INSTRUCTION restore_state"), "no state is remembered"),
        (function("f", "CFI_INSTRUCTION escape 0x0a, 0x0b"), "an escape must be"),
        (function("f", "CFI_INSTRUCTION window_save"), "not supported"),
        (function("f", label) + &function("g", label), "'twice' is defined twice"),
    ];
    for (text, expected) in cases {
        let error = emit(&text).map(drop).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn deep_scopes_and_cyclic_types_need_no_stack() {
    const DEPTH: usize = 20_000;
    let points = fs::read_to_string(fixture("objects/points.mir")).unwrap();
    // Each level has a block, a variable, and a type that is the scope of the one before. The last closes the cycle.
    let mut nodes = String::new();
    for level in 0..DEPTH {
        let [block, variable, ty] = [0, 1, 2].map(|index| 10 + 3 * level + index);
        let (parent, next) =
            (if level == 0 { 4 } else { block - 3 }, 12 + 3 * ((level + 1) % DEPTH));
        writeln!(
            nodes,
            "  !{block} = distinct !DILexicalBlock(scope: !{parent})
  !{variable} = !DILocalVariable(name: \"v\\00\", scope: !{block}, type: !{ty})
  !{ty} = !DICompositeType(tag: DW_TAG_structure_type, scope: !{next}, baseType: !{next})"
        )
        .unwrap();
    }
    let innermost = format!("{nodes}  !8 = !DILocation(line: 2, scope: !{})", 7 + 3 * DEPTH);
    let text = points.replace("  !8 = !DILocation(line: 2, scope: !4)", &innermost);
    let bytes = section_size(&emit(&text).unwrap(), ".debug_info") as usize;
    assert!((20 * DEPTH..40 * DEPTH).contains(&bytes), "{bytes}");
}
