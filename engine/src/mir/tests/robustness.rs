//! Damaged, huge and deep input, and the memory that reading takes.

use std::fmt::Write;

use allocation_counter::measure;

use super::*;
use crate::mir::{Module, Parser, Printer};

/// Makes one small change at a random place.
fn mutate(text: &mut Vec<u8>, random: &mut fastrand::Rng) {
    const PIECES: [&str; 24] = [
        "\n",
        " ",
        ",",
        "'",
        "\"",
        "(",
        ")",
        "{",
        "}",
        "[",
        "]",
        ":",
        "#",
        ";",
        "-",
        "!",
        "%",
        "\\",
        "é",
        "\r",
        "0",
        "4294967295",
        "18446744073709551615",
        "\n---\n",
    ];
    let at = random.usize(..text.len());
    let end = (at + random.usize(..12)).min(text.len());
    let from = random.usize(..text.len());
    let piece = match random.u8(..4) {
        0 => Vec::new(),
        1 => text[from..(from + random.usize(..40)).min(text.len())].to_vec(),
        _ => PIECES[random.usize(..PIECES.len())].into(),
    };
    text.splice(at..if random.bool() { at } else { end }, piece);
}

/// `MIR_MUTATIONS` sets how many files are tried.
#[test]
fn a_damaged_file_gives_an_error_or_a_stable_result() {
    let count = std::env::var("MIR_MUTATIONS").map_or(20_000, |count| count.parse().unwrap());
    let rare = |triple, lines| (triple, file(instructions::KEYS, &format!("bb.0:{lines}")), 1);
    let mut seeds = vec![rare(X86, instructions::X86_LINES), rare(A64, instructions::A64_LINES)];
    seeds.extend([keys::UNUSED, keys::SHARED_OBJECT].map(|keys| (X86, file(keys, "bb.0.a b:"), 1)));
    seeds.push((X86, file(edits::KEYS, edits::BODY), 1));
    seeds.extend(samples().map(|text| (X86, text, 16)));
    let (mut random, mut accepted, mut refused) = (fastrand::Rng::with_seed(1), 0, 0);
    for (triple, seed, cost) in &seeds {
        reprint(*triple, seed).unwrap_or_else(|error| panic!("{error}"));
        for _ in 0..count / seeds.len() / cost {
            let mut text = seed.clone().into_bytes();
            (0..random.u8(1..4)).for_each(|_| mutate(&mut text, &mut random));
            let text = String::from_utf8_lossy(&text);
            match reprint(*triple, &text) {
                Ok(_) => accepted += 1,
                Err(error) => refused += usize::from(error.to_string().contains("test.mir")),
            }
            if let Ok(module) = Module::read("test.mir", text.as_bytes(), Some(*triple)) {
                module.attributes("f").has("optsize");
                (0..module.function_count()).for_each(|index| drop(module.function_name(index)));
            }
        }
    }
    assert!(
        accepted > count / 50 && refused > count / 50,
        "{accepted} accepted, {refused} refused"
    );
}

#[test]
fn huge_numbers_in_a_tiny_file_take_little_memory() {
    let text = "\
--- |
  define void @f() { ret void }
  !4000000000 = !{}
---
name: f
registers: [ { id: 16000000, class: gr8 } ]
stack: [ { id: 4294967295, size: 1 } ]
constants: [ { id: 4294967295, value: i8 1 } ]
body: |
  bb.4294967295:
    KILL %16000000, %bb.4294967295, %stack.4294967295, !4000000000, debug-instr-number 4294967295
";
    let memory = measure(|| assert_has(&reprint(X86, text).unwrap(), "KILL %0, %bb.0, %stack.0,"));
    assert!(memory.bytes_max < 100_000, "{memory:?}");
}

#[test]
fn long_chains_need_no_deep_stack() {
    const DEPTH: u32 = 100_000;
    let mut ir = String::from("  !100 = !DILocalVariable(scope: !1, type: !101)\n");
    for link in (101..).step_by(2).take(DEPTH as usize) {
        writeln!(ir, "  !{link} = !DIDerivedType(baseType: !{})", link + 2).unwrap();
        writeln!(ir, "  !{} = !DILexicalBlock(scope: !{})", link + 1, link + 3).unwrap();
    }
    let last = 101 + 2 * DEPTH;
    writeln!(ir, "  !{last} = !DIBasicType(size: 16)\n  !{} = !DISubprogram()", last + 1).unwrap();
    let opening = "!DILocation(line: 1, scope: !1, inlinedAt: ".repeat(DEPTH as usize);
    let line = format!("NOOP debug-location {opening}!5{}", ")".repeat(DEPTH as usize));
    let text = file("", &format!("bb.0:\n{line}")).replacen("...", &format!("{ir}..."), 1);
    let function = function(X86, &text);
    assert_eq!(function.metadata.variable(crate::debug::Node(8)).unwrap().bits, 16);
    assert!(printed(&function).contains(&line));
}

#[test]
fn recycling_allocates_nothing_and_leaves_nothing_behind() {
    let extra = file(edits::KEYS, edits::BODY);
    for text in samples().iter().chain([&extra]) {
        let (module, functions) = mir::read("test.mir", text, Some(X86)).unwrap();
        let (mut parser, mut printer, mut out) =
            (Parser::default(), Printer::default(), Vec::new());
        let mut recycled = functions[0].clone();
        let mut pass = || {
            out.clear();
            module.print_head(&mut out);
            for index in 0..module.function_count() {
                parser.parse_into(&module, index, &mut recycled).unwrap();
                printer.print(&recycled, &mut out);
            }
        };
        pass();
        assert_eq!(measure(pass).count_total, 0);
        assert!(out == mir::print(&module, &functions).into_bytes());
    }
}

#[test]
fn table_sizes_account_for_the_heap() {
    for text in samples() {
        let (_, functions) = mir::read("test.mir", &text, None).unwrap();
        let (mut copies, mut core_bytes) = (Vec::with_capacity(functions.len()), 0);
        let heap = measure(|| copies.extend(functions.iter().cloned())).bytes_current as usize;
        let tables = || copies.iter().flat_map(Function::table_sizes);
        let reserved: usize = tables().map(|(_, size)| size.reserved).sum();
        assert!(reserved <= heap && reserved > heap * 98 / 100, "{reserved} of {heap}");
        for (name, size) in tables() {
            assert!(size.used <= size.reserved, "{name}");
            if matches!(name, "instructions" | "operands" | "extras") {
                core_bytes += size.used;
            }
        }
        assert!(core_bytes <= 52 * functions.iter().map(Function::inst_count).sum::<usize>());
    }
}
