//! MIR text against llc: what we print must mean to llc what the original did.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mirecs::engine::mir;
use mirecs::engine::target::Triple;
use mirecs_tests::llvm::llc_ready;
use mirecs_tests::{paths, run};

/// The stages at which most forms appear. `ALL_STAGES=1` adds [`OTHER_STAGES`].
const STAGES: [&str; 2] = ["finalize-isel", "livedebugvalues"];
const OTHER_STAGES: [&str; 8] = [
    "localstackalloc",
    "phi-node-elimination",
    "twoaddressinstruction",
    "register-coalescer",
    "prologepilog",
    "postrapseudos",
    "funclet-layout",
    "stack-frame-layout",
];

/// A source under `text/`, its triple, clang's options and llc's.
#[rustfmt::skip]
const BUILDS: &[(&str, &str, &str, &str)] = &[
    ("constructs.c", "x86_64-linux-gnu", "-O2 -march=skylake-avx512 -fPIC -fstack-protector-all", ""),
    ("constructs.c", "x86_64-linux-gnu", "-O2 -fsanitize=kcfi -fcf-protection -mretpoline", "-basic-block-sections=all"),
    ("constructs.c", "x86_64-pc-windows-msvc", "-O2 -gcodeview", "-simplify-mir"),
    ("constructs.c", "aarch64-linux-gnu", "-O2 -march=armv9-a -fPIC -mbranch-protection=standard", ""),
    ("constructs.c", "aarch64-linux-gnu", "-Oz -mcmodel=large -fno-pic -ftls-model=local-exec", "-experimental-debug-variable-locations"),
    ("constructs.c", "arm64-apple-macosx13", "-O0", "-O0 -global-isel -global-isel-abort=0"),
    ("exceptions.cpp", "x86_64-linux-gnu", "-O2", "-save-temp-labels"),
    ("exceptions.cpp", "aarch64-linux-gnu", "-O2", ""),
    ("exceptions.cpp", "aarch64-pc-windows-msvc", "-O2", ""),
    ("runtime.ll", "x86_64-linux-gnu", "-O0", ""),
    ("runtime.ll", "aarch64-linux-gnu", "-O0", ""),
];

fn reprint(text: &str, triple: Triple) -> Result<String> {
    let (module, functions) = mir::read("input.mir", text, Some(triple))?;
    Ok(mir::print(&module, &functions))
}

/// What llc makes of a file: it prints every key, and numbers everything afresh.
fn as_llc_sees(path: &Path, triple: &str) -> Result<String> {
    let mut llc = Command::new("llc-22");
    llc.args(["-x=mir", "-run-pass=none", "-emit-call-site-info", "-o=-", "-mtriple", triple]);
    let text = run(llc.stdin(File::open(path)?))?;
    // A node that the IR does not mention is printed as its address.
    let mut parts = text.split("<0x");
    let first = parts.next();
    Ok(first.into_iter().chain(parts.map(|it| it.trim_start_matches(|c| c != '>'))).collect())
}

fn ensure_same<'a>(
    llvm: impl Iterator<Item = &'a str>,
    ours: impl Iterator<Item = &'a str>,
) -> Result<()> {
    for (llvm, ours) in llvm.chain(["the end"]).zip(ours.chain(["the end"])) {
        ensure!(llvm == ours, "the first difference:\nLLVM:   {llvm}\nmirecs: {ours}");
    }
    Ok(())
}

#[test]
fn llvm_tests_mean_the_same_after_a_round_trip() -> Result<()> {
    let (tests, folder) = (paths::shared().join("llvm-tests"), tempfile::tempdir()?);
    let (ours, mut compared) = (folder.path().join("ours.mir"), 0);
    let index = fs::read_to_string(tests.join("INDEX.tsv"))?;
    for columns in index.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()) {
        let (original, triple) = (tests.join(columns[0]), columns[3]);
        let mut compare = || {
            fs::write(&ours, reprint(&fs::read_to_string(&original)?, triple.parse()?)?)?;
            // llc verifies what it reads, so it refuses the verifier's own tests.
            if !columns[0].starts_with("machineverifier/") {
                let llvm = as_llc_sees(&original, triple)?;
                ensure_same(llvm.lines(), as_llc_sees(&ours, triple)?.lines())?;
                compared += 1;
            }
            anyhow::Ok(())
        };
        compare().context(columns[0].to_owned())?;
    }
    assert!(compared > 90, "{compared}");
    Ok(())
}

/// The instructions of a file, less what the printer may spell differently: comments, the numbers
/// of blocks and the labels of CFI directives.
fn instructions(text: &str) -> String {
    let bodies = text.split("\nbody:").skip(1).flat_map(|rest| rest.split("\n...").next());
    let mut kept = String::new();
    for line in bodies.flat_map(str::lines).map(str::trim) {
        if line.len() < 2 || ["bb.", "successors:", "; "].iter().any(|it| line.starts_with(it)) {
            continue;
        }
        let mut line = line.replace(" <mcsymbol >", " ");
        while let Some(start) = line.find(" /* ") {
            let length = line[start..].find(" */").expect("a comment ends") + " */".len();
            line.replace_range(start..start + length, "");
        }
        while let Some(class) = undefined_class(&line) {
            line.replace_range(class, "");
        }
        let words = line.split_whitespace().map(|it| if it.contains("%bb.") { "%bb" } else { it });
        kept.extend(words.flat_map(|word| [word, " "]).chain(["\n"]));
    }
    kept
}

/// llc repeats the class of a register that has no definition at each use.
fn undefined_class(line: &str) -> Option<Range<usize>> {
    line.match_indices("undef %").find_map(|(start, _)| {
        let word = line[start..].split([',', '(']).next()?;
        let colon = word.find(':').filter(|&colon| word[..colon].matches(' ').count() == 1)?;
        let length = word[colon..].find(' ').unwrap_or(word.len() - colon);
        Some(start + colon..start + colon + length)
    })
}

/// Says whether llc could read its own output, and so be asked about ours.
fn round_trip(original: &Path, triple: &str) -> Result<bool> {
    let (text, ours) = (fs::read_to_string(original)?, original.with_extension("ours.mir"));
    let printed = reprint(&text, triple.parse()?)?;
    ensure_same(instructions(&text).lines(), instructions(&printed).lines())?;
    fs::write(&ours, printed)?;
    let through_llc = |path: &Path| {
        run(&mut llc_ready(&paths::shared(), path, path))?;
        as_llc_sees(path, triple)
    };
    let Ok(llvm) = through_llc(original) else { return Ok(false) };
    ensure_same(llvm.lines(), through_llc(&ours)?.lines()).map(|()| true)
}

#[test]
fn rare_constructs_mean_the_same_after_a_round_trip() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (bitcode, mir) = (folder.path().join("program.bc"), folder.path().join("program.mir"));
    let others = if std::env::var_os("ALL_STAGES").is_some() { &OTHER_STAGES[..] } else { &[] };
    let (mut files, mut compared) = (0, 0);
    for &(source, triple, clang_options, llc_options) in BUILDS {
        let mut clang = Command::new("clang-22");
        clang.args(["-g", "-emit-llvm", "-c", "-fno-discard-value-names", "-target", triple]);
        clang.args(clang_options.split(' ')).arg(paths::fixture("text").join(source));
        run(clang.arg("-o").arg(&bitcode))?;
        // Without optimisation, llc has no coalescer.
        let exists = |stage: &&&str| !llc_options.contains("-O0") || !stage.contains("coalescer");
        for stage in STAGES.iter().chain(others).filter(exists) {
            let mut llc = Command::new("llc-22");
            llc.args(["-emit-call-site-info", "-stop-before", stage]);
            run(llc.args(llc_options.split_whitespace()).arg(&bitcode).arg("-o").arg(&mir))?;
            let context = || format!("{source}, {triple}, {clang_options}, before {stage}");
            compared += usize::from(round_trip(&mir, triple).with_context(context)?);
            files += 1;
        }
    }
    println!("llc read {compared} of its {files} files");
    assert!(compared * 2 >= files);
    Ok(())
}
