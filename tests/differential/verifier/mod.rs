//! The verifier against llc's: on LLVM's tests, on llc's output at each stage, and on mutants of it.

mod mutants;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mirecs::engine::mir::Module;
use mirecs::engine::target::Triple;
use mirecs::text::Text;
use mirecs::{Emit, Pass, Pipeline, Workers};
use mirecs_tests::{Flavour, paths, run};

/// Passes between which the form of the code changes.
const STAGES: [&str; 9] = [
    "finalize-isel",
    "machine-sink",
    "phi-node-elimination",
    "register-coalescer",
    "greedy",
    "prologepilog",
    "postrapseudos",
    "livedebugvalues",
    "stack-frame-layout",
];

fn verify(text: &str, triple: Option<Triple>) -> Result<()> {
    let module = Module::read("input.mir", text.as_bytes(), triple)?;
    let mut workers = Workers::new(Pipeline::new([Pass::Verify]).with_emit(Emit::Nothing));
    Ok(Text::new(&module).compile(&mut workers, &mut std::io::sink())?)
}

/// The MIR of a fixture's source before each of `stages`.
fn compile(flavour: Flavour, source: &str, stages: &[&str], folder: &Path) -> Result<Vec<String>> {
    let (bitcode, mir) = (folder.join("program.bc"), folder.join("program.mir"));
    run(&mut flavour.clang_to_bitcode(&paths::fixture(source), &bitcode))?;
    let at_stage = |stage: &&str| {
        run(&mut flavour.llc_to_mir(&bitcode, stage, &mir))?;
        Ok(fs::read_to_string(&mir)?)
    };
    stages.iter().map(at_stage).collect()
}

#[test]
fn the_shared_files_pass_but_for_the_negative_ones() -> Result<()> {
    let expected = BTreeMap::from([
        ("no-duplicates", "duplicate-number"),
        ("no-metainstrs", "number-on-meta"),
        ("v01-substitution-cycle", "substitution-cycle"),
        ("v03-substitution-bad-subreg", "substitution-subregister"),
        ("v04-substitution-to-non-def", "substitution-target"),
        ("v05-dbg-phi-shares-instr-number", "duplicate-number"),
    ]);
    let mut files = BTreeMap::new();
    let tests = paths::shared().join("llvm-tests");
    for line in fs::read_to_string(tests.join("INDEX.tsv"))?.lines().skip(1) {
        let columns: Vec<_> = line.split('\t').collect();
        files.insert(tests.join(columns[0]), Some(columns[3].parse()?));
    }
    for entry in fs::read_dir(paths::shared().join("cases"))? {
        files.insert(entry?.path(), None);
    }
    files.retain(|path, _| path.extension().is_some_and(|extension| extension == "mir"));

    let mut rejected = 0;
    for (path, triple) in files {
        let name = path.file_stem().and_then(|name| name.to_str()).context("a file has a name")?;
        let verdict = verify(&fs::read_to_string(&path)?, triple);
        let Some(rule) = expected.get(name) else {
            verdict.with_context(|| format!("{name} is valid"))?;
            continue;
        };
        let errors = verdict.err().with_context(|| format!("{name} is invalid"))?.to_string();
        ensure!(errors.contains(&format!("[{rule}]")), "{name} breaks {rule}, not:\n{errors}");
        rejected += 1;
    }
    assert_eq!(rejected, expected.len());
    Ok(())
}

#[test]
fn what_llc_prints_is_valid_at_every_stage() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for flavour in Flavour::ALL {
        for source in ["sample/sample.c"] {
            let texts = compile(flavour, source, &STAGES, folder.path())?;
            for (stage, text) in STAGES.iter().zip(texts) {
                verify(&text, None).with_context(|| format!("{source}, {flavour}, {stage}"))?;
            }
        }
    }
    Ok(())
}
