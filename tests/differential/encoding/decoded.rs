//! Our code, read by LLVM's disassembler.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use mirecs_engine::ir::Operand;
use mirecs_engine::target::{Opcode, Target, Triple};
use mirecs_tests::encoding::encode;
use mirecs_tests::run;

use super::opcodes::{alone, cases, has_form};

const TARGET: &Target = Target::AARCH64;

/// Reads one instruction of `llvm-mc --show-encoding --show-inst`, from its bytes on.
fn parse(text: &str) -> Option<(Vec<u8>, Opcode, Vec<Operand>)> {
    let (bytes, rest) = text.split_once(']')?;
    let bytes = bytes.split(',').map(|byte| u8::from_str_radix(byte.get(2..)?, 16).ok());
    let number = rest.split_once("<MCInst #")?.1.split(' ').next()?;
    let operands = rest.split("<MCOperand ").skip(1).map(|operand| {
        match operand.split('>').next()?.split_once(':')? {
            ("Reg", name) => TARGET.reg_by_name(name.to_lowercase()).map(Operand::read),
            (_, value) => value.parse().ok().map(Operand::Imm),
        }
    });
    let (opcode, mut operands) =
        (Opcode(number.parse().ok()?), operands.collect::<Option<Vec<_>>>()?);
    // For a vector immediate of 64 bits, the disassembler names the whole register.
    for (operand, info) in operands.iter_mut().zip(TARGET.descriptor(opcode).operands()) {
        if let (Some(reg), Some(class)) = (operand.as_physical(), info.class())
            && let Some(number) = TARGET.reg_name(reg).strip_prefix('q')
            && TARGET.class_name(class) == "fpr64"
        {
            *operand = Operand::read(TARGET.reg_by_name(format!("d{number}"))?);
        }
    }
    Some((bytes.collect::<Option<_>>()?, opcode, operands))
}

/// Finds an operand that the tables wrongly refuse, which operands made from them cannot.
#[test]
fn aarch64_words_near_ours_decode_and_encode_again() -> Result<()> {
    let (rng, mut words) = (&mut Rng::with_seed(1), String::new());
    for case in cases(Triple::AARCH64_LINUX)? {
        let word = u32::from_le_bytes(case.bytes[..].try_into()?);
        let [a, b, c, d] = (word ^ 1 << rng.u8(5..24)).to_le_bytes();
        writeln!(words, "{a} {b} {c} {d}")?;
    }
    let input = tempfile::NamedTempFile::new()?;
    fs::write(&input, words)?;
    let mut llvm = Command::new("llvm-mc-22");
    llvm.args(["--triple=aarch64", "--mattr=+all", "--disassemble", "--show-encoding"]);
    let listing = run(llvm.arg("--show-inst").arg(input.path()))?;

    let (mut compared, mut differences) = (0, BTreeMap::new());
    for text in listing.split("encoding: [").skip(1) {
        let (bytes, opcode, operands) = parse(text).with_context(|| text.to_owned())?;
        if has_form(TARGET, opcode) {
            let ours = encode(&alone(Triple::AARCH64_LINUX, opcode, &operands)).map(|it| it.bytes);
            if ours.as_ref().ok() != Some(&bytes) {
                let ours = ours.map_err(|error| error.to_string());
                let numbers = Vec::from_iter(operands.iter().filter_map(|it| it.as_imm()));
                let report = format!("{numbers:?}: {bytes:02x?}, but {ours:02x?}");
                differences.insert(TARGET.opcode_name(opcode), report);
            }
            compared += 1;
        }
    }
    ensure!(differences.is_empty(), "{differences:#?}");
    assert!(compared > 20_000, "{compared}");
    Ok(())
}

/// LLVM's encoder takes any opcode on trust, but its disassembler knows which 64-bit mode has.
#[test]
fn x86_code_is_valid_in_64_bit_mode() -> Result<()> {
    let mut cases = cases(Triple::X86_64_LINUX)?;
    cases.retain(|case| !Target::X86_64.opcode_name(case.opcode).ends_with("_PREFIX"));
    cases.dedup_by_key(|case| case.opcode);
    let input = tempfile::NamedTempFile::new()?;
    // The brackets of a list make it one instruction.
    fs::write(&input, String::from_iter(cases.iter().map(|case| format!("{:?}\n", case.bytes))))?;
    let mut llvm = Command::new("llvm-mc-22");
    let output = llvm.args(["--triple=x86_64", "--disassemble"]).arg(input.path()).output()?;
    let errors = String::from_utf8(output.stderr)?;
    let lines = errors.lines().filter_map(|line| line.split(':').nth(1)?.parse::<usize>().ok());
    let invalid = lines.map(|line| Target::X86_64.opcode_name(cases[line - 1].opcode));
    assert_eq!(Vec::from_iter(invalid), [""; 0]);
    assert!(output.status.success() && output.stdout.len() > 10 * cases.len(), "{errors}");
    Ok(())
}
