//! Runs each case on random registers and memory, and compares the result with our prediction.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use mirecs_engine::ir::Inst;
use mirecs_engine::target::effects::{Address, Effect, Stored, effects};
use mirecs_engine::target::{Arch, Triple};
use mirecs_tests::paths::workspace;
use mirecs_tests::{Flavour, run};

use super::cases::Cases;
use super::model::{Layout, Prediction};

const ILLEGAL_INSTRUCTION: u8 = 4;
/// The runner's status for a write outside the window.
const STRAYED: u8 = 255;

fn build_runner(flavour: Flavour, cases: &Cases, folder: &Path) -> Result<PathBuf> {
    let [expanded, object, runner] =
        ["expanded.mir", "cases.o", "runner"].map(|name| folder.join(name));
    let mir = cases.write_mir(folder)?;
    // Only the expansions run: any other pass could replace the instruction under test.
    let passes = format!("-run-pass=postrapseudos,{}", flavour.expand_pseudo());
    run(Command::new("llc-22").arg(passes).arg(mir).arg("-o").arg(&expanded))?;
    let emit = ["-start-after=livedebugvalues", "-O0", "-filetype=obj"];
    run(Command::new("llc-22").args(emit).arg(expanded).arg("-o").arg(&object))?;
    let source = workspace().join("tests/differential/targets/runner.c");
    let mut clang = flavour.clang();
    clang.args((flavour == Flavour::X86).then_some("-march=native"));
    run(clang.args(["-static", "-fuse-ld=lld"]).args([source, object]).arg("-o").arg(&runner))?;
    Ok(runner)
}

fn random_states(cases: &Cases, layout: &Layout) -> Vec<u8> {
    let mut states = vec![0; cases.all.len() * layout.window().end];
    fastrand::Rng::with_seed(1).fill(&mut states);
    for (case, state) in cases.all.iter().zip(states.chunks_mut(layout.window().end)) {
        for &(reg, value) in &case.setup {
            state[layout.root_of(reg)].copy_from_slice(&value.to_le_bytes());
        }
    }
    states
}

/// Drops from an x86 prediction what the runner cannot observe.
fn excuse_x86(cases: &Cases, inst: Inst, layout: &Layout, predicted: &mut Prediction) {
    let target = cases.function.target();
    let roots = |class| {
        target
            .class_members(target.class_by_name(class).unwrap())
            .iter()
            .map(|&reg| layout.root_of(reg))
    };
    // The x87 stack overlays the MMX registers, and no valid program has both live.
    let implicit_defs = target.descriptor(cases.function.opcode(inst)).implicit_defs();
    if implicit_defs.iter().any(|&reg| target.reg_name(reg) == "fpsw") {
        roots("vr64").for_each(|root| predicted[root].fill(None));
    }
    if !std::arch::is_x86_feature_detected!("avx512bw") {
        roots("vr512").for_each(|root| predicted[root][32..].fill(None));
    }
}

fn check(flavour: Flavour, triple: Triple) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (target, cases) = (triple.target(), Cases::new(triple));
    let layout = Layout::new(target);
    let runner = build_runner(flavour, &cases, folder.path())?;
    let [input, output] = ["input", "output"].map(|name| folder.path().join(name));
    let states = random_states(&cases, &layout);
    std::fs::write(&input, &states)?;
    run(flavour.execute(&runner).args([&input, &output]))?;
    let results = std::fs::read(output)?;

    let size = layout.window().end;
    let mut faults = Vec::new();
    let (mut ran, mut unsupported) = (BTreeSet::new(), BTreeSet::new());
    let runs = states.chunks(size).zip(results.chunks(1 + size));
    for ((case, inst), (before, result)) in
        cases.all.iter().zip(cases.function.all_insts()).zip(runs)
    {
        let name = target.opcode_name(case.opcode);
        let (status, after) = (result[0], &result[1..]);
        let (mut moves_value, mut is_unbounded) = (false, false);
        effects(&cases.function, inst, |effect| match effect {
            Effect::Store { address: Address { indexed, .. }, bytes, value: Stored::Unknown } => {
                is_unbounded |= indexed || bytes.is_none();
            }
            _ => moves_value = true,
        });
        match status {
            0 => {}
            STRAYED if is_unbounded => continue,
            ILLEGAL_INSTRUCTION if moves_value => {
                unsupported.insert(name);
                continue;
            }
            _ if moves_value || status == STRAYED => {
                faults.push(format!("{}: status {status}", case.text));
                continue;
            }
            // Privileged, unknown to this processor, or unhappy with random operands.
            _ => continue,
        }
        ran.insert(name);
        let mut predicted = layout.predict(&cases.function, inst, before);
        if triple.arch == Arch::X86_64 {
            excuse_x86(&cases, inst, &layout, &mut predicted);
        }
        if let Some(at) = predicted
            .iter()
            .zip(after)
            .position(|(ours, &real)| ours.is_some_and(|ours| ours != real))
        {
            faults.push(format!(
                "{}: {} is {}, not {:?}",
                case.text,
                layout.describe(at),
                after[at],
                predicted[at]
            ));
        }
    }
    println!(
        "{triple}: ran {} opcodes; the processor lacks these moves: {unsupported:?}",
        ran.len()
    );
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    ensure!(ran.len() > 2000, "only {} opcodes ran", ran.len());
    Ok(())
}

#[test]
fn x86_effects_predict_execution() -> Result<()> {
    check(Flavour::X86, Triple::X86_64_LINUX)
}

#[test]
fn aarch64_effects_predict_execution() -> Result<()> {
    check(Flavour::A64, Triple::AARCH64_LINUX)
}
