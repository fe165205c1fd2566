//! The checker on LLVM's output and on ours for the same inputs, and llc on what the generator makes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mirecs_engine::ir::Function;
use mirecs_engine::mir;
use mirecs_engine::target::{OpcodeFlags, Triple};
use mirecs_systems::check::{Report, check, shortfalls};
use mirecs_systems::generate::{Generator, Options, Pattern};
use mirecs_tests::locations::{Pass, VARIANTS, every_shape, list};
use mirecs_tests::paths::{fixture, shared};
use mirecs_tests::run;
use tempfile::NamedTempFile;

fn read(text: &str, triple: Option<Triple>) -> (mir::Module<'_>, Vec<Function>) {
    mir::read("input", text, triple).unwrap_or_else(|error| panic!("{error}"))
}

/// What llc prints for `text`, with the machine verifier on.
fn llc(text: &str, options: &[&str]) -> anyhow::Result<String> {
    let file = NamedTempFile::with_suffix(".mir")?;
    fs::write(&file, text)?;
    run(Command::new("llc-22")
        .args(options)
        .args(["-emit-call-site-info", "-verify-machineinstrs", "-o", "-"])
        .arg(file.path()))
}

/// A case for this pass, with the report on LLVM's output for it.
struct Case {
    name: String,
    before: Function,
    llvm: Report,
}

/// The cases whose names start with `kind`.
fn cases(kind: char) -> Vec<Case> {
    let case = |path: PathBuf| {
        let name = path.file_name()?.to_str().filter(|name| name.starts_with(kind))?;
        let text = fs::read_to_string(&path).unwrap();
        let words = text.lines().next()?.split(' ');
        let options: Vec<_> =
            words.filter(|word| word.starts_with('-') && word.contains('=')).collect();
        let before = read(&text, None).1.remove(0);
        let after = read(&llc(&text, &options).unwrap(), None).1.remove(0);
        Some(Case { name: name.to_owned(), llvm: check(&before, &after).unwrap(), before })
    };
    fs::read_dir(fixture("locations"))
        .unwrap()
        .filter_map(|entry| case(entry.unwrap().path()))
        .collect()
}

impl Case {
    /// Whether LLVM is wrong anywhere but at a return, where it leaves slots described after the epilogue.
    fn is_wrong_in_the_body(&self) -> bool {
        let before = &self.before;
        self.llvm.wrong.iter().any(|wrong| {
            let flags = before.target().flags(before.opcode(wrong.stretch.first));
            let culprit = wrong.cause.culprit().map(|inst| before.flags(inst));
            !flags.contains(OpcodeFlags::RETURN)
                || culprit != Some(mirecs_engine::ir::InstFlags::FRAME_DESTROY)
        })
    }
}

#[test]
fn llvm_is_caught_on_each_wrong_case_and_accepted_on_each_control() {
    for (kind, count, is_wrong) in [('w', 6, true), ('c', 7, false), ('l', 7, false)] {
        let cases = cases(kind);
        assert_eq!(cases.len(), count);
        for case in cases {
            assert_eq!(case.is_wrong_in_the_body(), is_wrong, "{}", case.name);
            assert!(kind != 'l' || !case.llvm.losses.is_empty(), "{} loses nothing", case.name);
        }
    }
}

/// Where the checker cannot judge: a `DBG_PHI` names a stack object that the file's code and its frame put at different addresses.
/// The checker believes the frame, and our pass the code.
const CONTRADICTIONS: [(&str, u32); 3] = [
    ("dbg-phis-in-ldv2.mir", 95),
    ("dbg-phis-in-ldv2.mir", 106),
    ("deref-spills-with-size.mir", 225),
];

/// What is amiss with our output for one of LLVM's tests.
fn faults(path: &Path, triple: &str) -> String {
    let text = fs::read_to_string(path).unwrap();
    let (module, before) = read(&text, triple.parse().ok());
    let ours: Vec<_> = before.iter().map(|function| Pass::default().run(function)).collect();
    let triple_option = format!("-mtriple={triple}");
    let accepted = llc(&mir::print(&module, &ours), &[&triple_option, "-run-pass=none"]);
    let mut faults = accepted.err().map_or(String::new(), |error| format!("{error}\n"));
    for (before, ours) in before.iter().zip(&ours) {
        let mut wrong = check(before, ours).unwrap().wrong;
        wrong.retain(|wrong| {
            let line = before.source_line(wrong.stretch.first);
            !CONTRADICTIONS.iter().any(|&(file, at)| path.ends_with(file) && at == line)
        });
        let wrong = list(before, ours, wrong.iter().map(|wrong| &wrong.stretch));
        faults.extend(wrong.lines().map(|line| format!("wrong: {line}\n")));
    }
    // Each of LLVM's two implementations.
    for forced in ["-force-instr-ref-livedebugvalues=0", "-force-instr-ref-livedebugvalues=1"] {
        let output = llc(&text, &[&triple_option, "-run-pass=livedebugvalues", forced]).unwrap();
        for ((before, ours), llvm) in before.iter().zip(&ours).zip(read(&output, None).1) {
            let lost = list(before, &llvm, &shortfalls(before, &llvm, ours).unwrap());
            faults.extend(lost.lines().map(|line| format!("only LLVM describes: {line}\n")));
        }
    }
    faults
}

#[test]
fn on_llvms_tests_we_are_right_and_describe_all_that_llvm_rightly_does() {
    let folder = shared().join("llvm-tests");
    let index = fs::read_to_string(folder.join("INDEX.tsv")).unwrap();
    let rows = index.lines().filter(|row| row.starts_with("livedebugvalues/"));
    let files: BTreeMap<_, _> = rows
        .map(|row| row.split('\t').collect::<Vec<_>>())
        .map(|columns| (columns[0], columns[3]))
        .collect();
    assert_eq!(files.len(), 74);
    let faulty = files.into_iter().map(|(file, triple)| (file, faults(&folder.join(file), triple)));
    let faulty = faulty.filter(|(_, faults)| !faults.is_empty());
    let report: Vec<_> = faulty.map(|(file, faults)| format!("{file}\n{faults}")).collect();
    assert!(report.is_empty(), "{}", report.join("\n"));
}

/// Otherwise comparing times on these would be unfair to us, or to LLVM.
#[test]
fn llvm_keeps_nearly_every_variable_of_a_chain_of_diamonds() {
    for &(triple, form) in &VARIANTS[..2] {
        let (pattern, blocks, instructions, variables) = (Pattern::Diamonds, 60, 900, 50);
        let options =
            Options { pattern, form, blocks, instructions, variables, ..Options::new(triple, 0) };
        let before = [Generator::new(options).unwrap().function(0)];
        let output = llc(&mir::print_standalone(&before), &["-run-pass=livedebugvalues"]).unwrap();
        let counts = check(&before[0], &read(&output, None).1[0]).unwrap().counts;
        assert!(counts.share_described() > 0.85, "{options:?}: {counts:?}");
    }
}

#[test]
fn llc_accepts_generated_functions_of_every_shape() {
    // Enough slots that AArch64 cannot reach them in one instruction.
    let (pattern, instructions) = (Pattern::Slots, 20_000);
    let far = Options {
        pattern,
        instructions,
        variables: 5_000,
        ..Options::new(Triple::AARCH64_LINUX, 0)
    };
    for options in every_shape().chain([far]) {
        let functions: Vec<_> = Generator::new(options).unwrap().functions().collect();
        let output = llc(&mir::print_standalone(&functions), &["-run-pass=none"]);
        // llc only warns of bad metadata, and then drops it.
        let output = output.unwrap_or_else(|error| panic!("{options:?}: {error}"));
        assert!(output.contains("() !dbg !"), "{options:?}");
    }
}
