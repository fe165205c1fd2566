//! Whatever LLVM's hooks recognise as a copy, a spill, a reload or an address, so do we.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Result, bail};
use mirecs_engine::ir::Inst;
use mirecs_engine::target::effects::{Effect, Stored, effects};
use mirecs_engine::target::{PhysReg, Target, Triple};
use mirecs_tests::run;

use super::cases::Cases;

/// Whether `ours` bears out one line of ask-hooks.
fn agrees(target: &Target, kind: &str, numbers: &[i64], ours: &[Effect]) -> bool {
    let reg = |at: usize| PhysReg(numbers[at] as u16);
    let is_zero = |at| target.is_constant(reg(at));
    let has = |test: &dyn Fn(Effect) -> bool| ours.iter().any(|&effect| test(effect));
    match kind {
        "copy" if is_zero(0) => ours.is_empty(),
        "copy" if is_zero(1) => {
            has(&|effect| matches!(effect, Effect::Constant { to, value: 0, .. } if to == reg(0)))
        }
        "copy" => has(
            &|effect| matches!(effect, Effect::Copy { to, from, .. } if [to, from] == [reg(0), reg(1)]),
        ),
        "spill" => {
            let expected = if is_zero(0) { Stored::Constant(0) } else { Stored::Register(reg(0)) };
            has(&|effect| matches!(effect, Effect::Store { value, .. } if value == expected))
        }
        "reload" => {
            is_zero(0) || has(&|effect| matches!(effect, Effect::Load { to, .. } if to == reg(0)))
        }
        _ => {
            let mut accesses = ours.iter().filter_map(|&effect| match effect {
                Effect::Load { address, bytes, .. } => Some((address, Some(bytes.into()))),
                Effect::Store { address, bytes, .. } => Some((address, bytes)),
                _ => None,
            });
            // LLVM describes a pair as one access. Half of a pair can be a load of `$xzr`.
            let (base, start, width) = (reg(0), numbers[1], numbers[2]);
            accesses.all(|(address, bytes)| {
                let (at, bytes) = (address.offset - start, i64::from(bytes.unwrap_or(0)));
                let fits = match width {
                    0 => at == 0,
                    _ => {
                        [(0, width), (0, width / 2), (width / 2, width / 2)].contains(&(at, bytes))
                    }
                };
                address.indexed || address.base == base && fits
            })
        }
    }
}

#[test]
fn effects_agree_with_llvms_hooks() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tool = super::build_tool("ask-hooks", folder.path())?;
    let mut disagreements = Vec::new();
    for triple in [Triple::X86_64_LINUX, Triple::AARCH64_LINUX] {
        let cases = Cases::new(triple);
        let answers =
            run(Command::new(&tool).arg(triple.name()).arg(cases.write_mir(folder.path())?))?;
        let mut kinds = BTreeSet::new();
        for line in answers.lines() {
            let words = Vec::from_iter(line.split(' '));
            let (number, kind): (u32, _) = (words[0].parse()?, words[1]);
            let numbers =
                words[2..].iter().map(|word| word.parse()).collect::<Result<Vec<_>, _>>()?;
            let mut ours = Vec::new();
            effects(&cases.function, Inst(number), |effect| ours.push(effect));
            let text = &cases.all[number as usize].text;
            // The address in a push from memory is its source, for which we give no effect.
            let is_push_source = kind == "address" && text.starts_with("PUSH");
            if !is_push_source && !agrees(triple.target(), kind, &numbers, &ours) {
                disagreements.push(format!("{text}: LLVM says '{line}', we say {ours:?}"));
            }
            kinds.insert(kind);
        }
        assert_eq!(Vec::from_iter(kinds), ["address", "copy", "reload", "spill"]);
    }
    if !disagreements.is_empty() {
        bail!("{}", disagreements.join("\n"));
    }
    Ok(())
}
