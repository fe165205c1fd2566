//! Every opcode through every pass: what llc expands, we expand alike or refuse by name.

use std::fs;

use anyhow::Result;
use mirecs_engine::target::{Arch, Opcode, Triple};
use mirecs_systems::expand::{Pass, TargetOptions};
use mirecs_tests::expansion::{CASE_FILES, Case, expand};
use mirecs_tests::paths;

use super::{essence, functions_of, llc};

/// An instruction with distinct registers of the right classes, and 1 for every other operand.
fn instance(triple: Triple, opcode: Opcode) -> String {
    let (target, mut operands) = (triple.target(), Vec::<String>::new());
    let descriptor = target.descriptor(opcode);
    let name = |reg| format!("${}", target.reg_name(reg));
    for (index, info) in descriptor.operands().iter().enumerate() {
        operands.push(
            match (info.tied_to(), info.class().map(|class| target.class_members(class))) {
                (Some(def), _) => operands[def].clone(),
                (_, Some(members)) => name(members[(index + 1) % members.len()]),
                _ if index < descriptor.def_count() => name(target.frame_pointer()),
                _ => "1".to_owned(),
            },
        );
    }
    operands.extend(
        descriptor.implicit_defs().iter().map(|&reg| format!("implicit-def {}", name(reg))),
    );
    operands
        .extend(descriptor.implicit_uses().iter().map(|&reg| format!("implicit {}", name(reg))));
    let (defs, uses) = operands.split_at(descriptor.def_count());
    let equals = if defs.is_empty() { "" } else { " = " };
    format!("{}{equals}{} {}", defs.join(", "), target.opcode_name(opcode), uses.join(", "))
}

/// A function for each block of text. llc does not verify one whose instruction selection failed.
fn module(triple: Triple, blocks: &[String]) -> String {
    let definitions: String = (0..blocks.len())
        .map(|index| format!("  define void @f{index}() {{ ret void }}\n"))
        .collect();
    let documents = blocks.iter().enumerate().map(|(index, block)| {
        format!("---\nname: f{index}\nfailedISel: true\nbody: |\n  bb.0:\n    {block}\n...\n")
    });
    format!(
        "--- |\n  target triple = \"{triple}\"\n{definitions}...\n{}",
        documents.collect::<String>()
    )
}

fn sweep(triple: Triple, pass: Pass) -> Result<()> {
    let target = triple.target();
    let features =
        if triple.arch == Arch::X86_64 { "+avx512bw,+avx512dq,+amx-tile" } else { "+sve" };
    let (options, llc_options) = (
        TargetOptions { code_model: None, features: features.into() },
        [format!("-mattr={features}")],
    );
    let (handled, others): (Vec<_>, Vec<_>) =
        target.opcodes().partition(|&opcode| pass.handles(triple.arch, opcode));

    // These have a syntax of their own, and are no target's to expand.
    let is_plain = |&opcode: &Opcode| {
        let prefixes = ["G_", "DBG_", "INLINEASM", "CFI_", "PHI", "BUNDLE", "REG_SEQUENCE", "COPY"];
        !prefixes.iter().any(|prefix| target.opcode_name(opcode).starts_with(prefix))
    };
    let lines: Vec<_> =
        others.into_iter().filter(is_plain).map(|it| instance(triple, it)).collect();
    let text = module(triple, &[lines.join("\n    ")]);
    let [before, after] = ["none", pass.name()].map(|pass| llc(&text, pass, &llc_options));
    let (before, after) = (before?, after?);
    // The IR above names the temporary file.
    let mut code =
        before.lines().zip(after.lines()).skip_while(|(line, _)| !line.starts_with("body:"));
    let change = code.find(|(before, after)| before != after);
    assert_eq!(change, None, "llc expands what {} passes on", pass.name());
    assert!(after.lines().count() > lines.len());

    let cases =
        CASE_FILES.iter().map(|file| Case::read_all(file)).collect::<Result<Vec<_>>>()?.concat();
    let docs = fs::read_to_string(paths::workspace().join("docs/expansion.md"))?;
    let mut compared = Vec::new();
    for opcode in handled {
        let (name, line) = (target.opcode_name(opcode), instance(triple, opcode));
        let has_case =
            cases.iter().any(|case| case.input.split([' ', '\n']).any(|word| word == name));
        match expand(&module(triple, std::slice::from_ref(&line)), pass.name(), &options) {
            Err(error) if error.to_string().contains("unsupported-pseudo") => {
                let family = format!("`*_ZP*_{}`", name.rsplit('_').next().unwrap());
                assert!(error.to_string().contains(name), "{error}");
                let is_listed = docs.contains(&format!("`{name}`"))
                    || name.contains("_ZP") && docs.contains(&family);
                assert!(is_listed, "docs/expansion.md does not list {name}");
            }
            _ if has_case => {}
            result => compared.push((line, essence(&result?.1[0]))),
        }
    }
    let lines: Vec<_> = compared.iter().map(|(line, _)| line.clone()).collect();
    if !lines.is_empty() {
        let theirs = llc(&module(triple, &lines), pass.name(), &llc_options)?;
        // llc's `AVX1_SETALLONES` and `RDFLAGS64` lack operands that its own reader demands, as ours does.
        let theirs = (theirs.replace("$ymm1, 15\n", "$ymm1, 15, implicit $mxcsr\n"))
            .replace("POP64r implicit-def $esp", "POP64r implicit-def $rsp");
        let theirs = functions_of(&theirs)?;
        assert_eq!(theirs.len(), compared.len());
        for ((line, ours), theirs) in compared.iter().zip(&theirs) {
            assert_eq!(*ours, essence(theirs), "{line}");
        }
    }
    Ok(())
}

#[test]
fn no_x86_pseudo_is_passed_on() -> Result<()> {
    [Pass::PostRa, Pass::X86].into_iter().try_for_each(|pass| sweep(Triple::X86_64_LINUX, pass))
}

#[test]
fn no_aarch64_pseudo_is_passed_on() -> Result<()> {
    [Pass::PostRa, Pass::AArch64]
        .into_iter()
        .try_for_each(|pass| sweep(Triple::AARCH64_LINUX, pass))
}
