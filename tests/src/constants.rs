//! Constants that are rich in the patterns which AArch64 can build quickly, and an evaluator of the code that builds them.

use std::fmt::Write;

use fastrand::Rng;
use mirecs_engine::ir::Function;
use mirecs_engine::target::aarch64::immediates::decode_logical;

/// A constant for a register of 4 or 8 `bytes`.
#[derive(Clone, Copy, Debug)]
pub struct Constant {
    /// Its bits.
    pub value: u64,
    /// The width of its register.
    pub bytes: u8,
}

fn pattern(random: &mut Rng) -> u64 {
    let period = 2 << random.u32(..6);
    let run = (1u64 << random.u32(1..period)) - 1;
    (0..64 / period)
        .fold(0, |bits, index| bits | run << (index * period))
        .rotate_left(random.u32(..64))
}

/// Zeros, ones or a pattern, with up to three of its 16-bit fields replaced.
fn patched(random: &mut Rng) -> u64 {
    let mut value = [0, u64::MAX, pattern(random)][random.usize(..3)];
    for _ in 0..random.u8(..4) {
        let choices = [0, 0xffff, random.u64(..), pattern(random), value >> (16 * random.u32(..4))];
        let shift = 16 * random.u32(..4);
        value = value & !(0xffff << shift) | (choices[random.usize(..5)] & 0xffff) << shift;
    }
    value
}

/// `count` constants, the same for the same `seed`.
pub fn sample(seed: u64, count: usize) -> Vec<Constant> {
    let random = &mut Rng::with_seed(seed);
    let mut next = || {
        let first = if random.bool() { patched(random) } else { pattern(random) };
        let shift = random.u32(..64);
        let second =
            [pattern(random), pattern(random), first << shift, first >> shift][random.usize(..4)];
        let values = [
            first,
            first | second,
            first & second,
            first ^ second,
            !(first ^ second),
            first.wrapping_add(second),
            first << 32 | first & 0xffff_ffff,
            random.u64(..) >> shift,
        ];
        let (value, bytes) =
            (values[random.usize(..values.len())], if random.u8(..8) == 0 { 4 } else { 8 });
        Constant { value: value & u64::MAX >> (64 - 8 * bytes), bytes }
    };
    (0..count).map(|_| next()).collect()
}

/// A MIR file that moves each constant to register 0, with a `HINT` after each.
pub fn module(constants: &[Constant]) -> String {
    let mut text =
        "--- |\n  target triple = \"aarch64-linux-gnu\"\n  define void @f() { ret void }\n...\n\
                    ---\nname: f\nbody: |\n  bb.0:\n"
            .to_owned();
    for &Constant { value, bytes } in constants {
        let (reg, bits) = if bytes == 4 { ("w0", 32) } else { ("x0", 64) };
        writeln!(text, "    ${reg} = MOVi{bits}imm {}\n    HINT 0", value as i64)
            .expect("a string grows");
    }
    text + "...\n"
}

/// What one sequence of instructions leaves in register 0.
#[derive(Clone, Copy, Debug)]
pub struct Built {
    /// The register's bits.
    pub value: u64,
    /// The number of instructions.
    pub length: usize,
}

/// Runs the expansion of a [`module`], and reports at each `HINT`.
///
/// # Panics
/// On an instruction that is not one of those that build constants.
pub fn evaluate(function: &Function) -> Vec<Built> {
    const START: Built = Built { value: 0x0bad_0bad_0bad_0bad, length: 0 };
    let (target, mut results, mut built) = (function.target(), Vec::new(), START);
    for inst in function.all_insts() {
        let name = target.opcode_name(function.opcode(inst));
        let bytes = if name.contains('W') { 4 } else { 8 };
        let number = |index| function.operand(inst, index).unwrap().as_imm().unwrap() as u64;
        let reg = |index| match target
            .reg_name(function.operand(inst, index).unwrap().as_physical().unwrap())
        {
            "wzr" | "xzr" => 0,
            "w0" | "x0" => built.value,
            other => panic!("{name} reads {other}"),
        };
        let field = |index| u64::from(u16::try_from(number(index)).unwrap()) << number(index + 1);
        let pattern = || decode_logical(number(2), bytes).unwrap();
        let value = match name {
            "HINT" => {
                results.push(std::mem::replace(&mut built, START));
                continue;
            }
            "MOVZWi" | "MOVZXi" => field(1),
            "MOVNWi" | "MOVNXi" => !field(1),
            "MOVKWi" | "MOVKXi" => reg(1) & !(0xffff << number(3)) | field(2),
            "ORRWri" | "ORRXri" => reg(1) | pattern(),
            "ANDXri" => reg(1) & pattern(),
            "EORXri" => reg(1) ^ pattern(),
            "ORRXrs" => reg(1) | reg(2) << number(3),
            "EORXrs" => reg(1) ^ reg(2) << number(3),
            "EONXrs" => reg(1) ^ !(reg(2) << number(3)),
            _ => panic!("{name} builds no constant"),
        };
        built = Built { value: value & u64::MAX >> (64 - 8 * bytes), length: built.length + 1 };
    }
    results
}
