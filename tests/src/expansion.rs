//! What the tests and comparisons of pseudo expansion share.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result, bail};
use mirecs_engine::debug::{InstNumber, ValueRef};
use mirecs_engine::ir::{Function, Inst, Operand};
use mirecs_engine::mir;
use mirecs_engine::target::{Opcode, OpcodeFlags, PhysReg, SubRegIndex};
use mirecs_systems::expand::{Expander, Pass, Subtarget, TargetOptions};

use crate::paths;

/// The instructions of `function` that stand for code.
pub fn code(function: &Function) -> impl Iterator<Item = Inst> {
    function.all_insts().filter(|&inst| {
        let opcode = function.opcode(inst);
        opcode != Opcode::BUNDLE && !function.target().flags(opcode).contains(OpcodeFlags::META)
    })
}

/// Where a reference leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// The instruction or `DBG_PHI` that defines the value.
    pub inst: Inst,
    /// The register that holds it there, or `None` for a stack slot.
    pub reg: Option<PhysReg>,
}

/// What each operand of each `DBG_INSTR_REF` resolves to, in layout order.
pub fn resolve_references(function: &Function) -> Vec<Option<Resolved>> {
    let number = |inst| match (function.opcode(inst), function.operand(inst, 1)) {
        (Opcode::DBG_PHI, Some(Operand::Imm(number))) => Some(InstNumber(number as u32)),
        _ => function.number(inst),
    };
    let numbered: HashMap<_, _> =
        function.all_insts().filter_map(|inst| Some((number(inst)?, inst))).collect();
    let resolve = |mut value: ValueRef| {
        let mut parts = Vec::new();
        while let Some(row) = function.substitutions().row_of(value) {
            let substitution = function.substitutions().get(row);
            parts.push(SubRegIndex(substitution.subreg as u8));
            value = substitution.to;
        }
        let inst = *numbered.get(&value.number)?;
        let mut reg = match function.operand(inst, value.operand as usize) {
            _ if value.operand == ValueRef::MEMORY_OPERAND => None,
            Some(place) if function.opcode(inst) == Opcode::DBG_PHI => place.as_physical(),
            operand => Some(
                operand.filter(|it| it.as_reg().is_some_and(|it| it.is_def()))?.as_physical()?,
            ),
        };
        for &part in parts.iter().rev() {
            reg = reg.map(|reg| function.target().sub_reg(reg, part).unwrap_or(reg));
        }
        Some(Resolved { inst, reg })
    };
    let operands = function.all_insts().flat_map(|inst| function.operands(inst));
    operands
        .filter_map(|operand| {
            if let Operand::ValueRef(value) = operand { Some(resolve(value)) } else { None }
        })
        .collect()
}

/// Runs the pass that LLVM calls `pass` on each function of a file, through the library.
pub fn expand(text: &str, pass: &str, options: &TargetOptions) -> Result<(String, Vec<Function>)> {
    let known = [Pass::PostRa, Pass::AArch64, Pass::X86];
    let pass = known.into_iter().find(|known| known.name() == pass).context("no such pass")?;
    let (module, mut functions) = mir::read("case.mir", text, None)?;
    let mut expander = Expander::default();
    for function in &mut functions {
        let subtarget = Subtarget::of(&module, function, options);
        if let Err(failure) = expander.run(pass, function, &subtarget) {
            bail!("{}", failure.0[0]);
        }
    }
    Ok((mir::print(&module, &functions), functions))
}

/// The files of cases, in tests/fixtures/expand. docs/expansion.md describes their form.
pub const CASE_FILES: [&str; 2] = ["aarch64.txt", "x86.txt"];

/// A few lines of MIR, and what a pass makes of them.
#[derive(Clone, Debug, Default)]
pub struct Case {
    /// The target.
    pub triple: String,
    /// The pass.
    pub pass: String,
    /// Options that both llc and mirecs take, such as `--mattr=+avx`.
    pub options: Vec<String>,
    /// The attributes of the IR function.
    pub attributes: String,
    /// Further lines of IR.
    pub ir: String,
    /// The lines of the first block.
    pub input: String,
    /// The lines that are expected.
    pub output: String,
    /// llc gives other instructions, or fails.
    pub differs_from_llc: bool,
}

impl Case {
    /// Reads one of [`CASE_FILES`].
    pub fn read_all(file: &str) -> Result<Vec<Self>> {
        let text = fs::read_to_string(paths::fixture("expand").join(file))?;
        let (mut section, mut cases) = (Self::default(), Vec::new());
        for paragraph in text.split("\n\n") {
            let mut case = section.clone();
            for line in paragraph.lines() {
                let (mark, rest) =
                    line.split_once(' ').with_context(|| format!("{file}: {line}"))?;
                match mark {
                    "==" => {
                        let mut words = rest.split(' ').map(str::to_owned);
                        let mut next = || words.next().unwrap_or_default();
                        let (triple, pass) = (next(), next());
                        section =
                            Self { triple, pass, options: words.collect(), ..Self::default() };
                    }
                    "attributes" => section.attributes = rest.to_owned(),
                    "ir" => section.ir += &format!("  {rest}\n"),
                    "<" => case.input += &format!("{rest}\n"),
                    ">" => case.output += &format!("{rest}\n"),
                    "~" => case.differs_from_llc = true,
                    "#" => {}
                    _ => bail!("{file}: {line}"),
                }
            }
            cases.extend((!case.input.is_empty()).then_some(case));
        }
        Ok(cases)
    }

    /// The case as a MIR file. It tracks liveness if it lists live-ins.
    pub fn mir(&self) -> String {
        let Self { triple, attributes, ir, input, .. } = self;
        let tracks_liveness = input.contains("liveins:");
        let body = input.replace('\n', "\n    ");
        format!(
            "--- |\n  target triple = \"{triple}\"\n  @far = external global i64\n  \
             @near = dso_local global i64 0\n  declare void @callee()\n  \
             define void @f() {attributes} {{\n    br label %next\n  next:\n    ret void\n  }}\n{ir}...\n\
             ---\nname: f\ntracksRegLiveness: {tracks_liveness}\ndebugInstrRef: true\n\
             body: |\n  bb.0:\n    {body}\n...\n"
        )
    }

    /// Expands it with mirecs.
    pub fn expand(&self) -> Result<(String, Vec<Function>)> {
        let mut options = TargetOptions::default();
        for option in &self.options {
            match option.split_once('=') {
                Some(("--mattr", features)) => options.features = features.to_owned(),
                Some(("--code-model", model)) => {
                    options.code_model = Some(model.parse().map_err(anyhow::Error::msg)?);
                }
                _ => bail!("unknown option {option}"),
            }
        }
        expand(&self.mir(), &self.pass, &options)
    }
}
