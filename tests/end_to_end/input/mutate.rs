//! Changes to MIR text that often leave it readable, so that they reach the passes.

use std::ops::Range;

use fastrand::Rng;
use mirecs::engine::target::Target;

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "1", "2", "3", "7", "8", "63", "64", "255", "4096", "65536", "1000000", "2147483647",
    "2147483648", "4294967295", "9223372036854775807", "18446744073709551615", "-1", "-8",
    "-2147483648", "-9223372036854775808",
];

#[rustfmt::skip]
const OPERANDS: &[&str] = &[
    "0", "$noreg", "%0", "%bb.0", "%stack.0", "%fixed-stack.0", "@f", "&g", "i128 -1", "double 1.0",
    "<mcsymbol a>", "dbg-instr-ref(1, 0)", "dbg-instr-ref(1, 1000000)", "debug-instr-number 1",
    "!DIExpression()", "!DIExpression(DW_OP_LLVM_arg, 1)", "!DIExpression(DW_OP_LLVM_entry_value, 1)",
    "!DIExpression(DW_OP_plus_uconst, 8, DW_OP_deref, DW_OP_stack_value)",
    "!DIExpression(DW_OP_LLVM_fragment, 8, 16)", "CustomRegMask()",
];

const FLAGS: &[&str] = &["killed", "undef", "def", "implicit", "implicit-def", "frame-setup"];

/// `text` with one change, most often to its functions.
pub fn mutate(text: &str, random: &mut Rng) -> String {
    let first = match random.u8(..8) {
        0 => None,
        1 | 2 => text.find("\nname:"),
        _ => text.find("\nbody:"),
    };
    let (head, tail) = text.split_at(first.unwrap_or(0));
    let (range, piece) = edit(tail, random).unwrap_or_default();
    [head, &tail[..range.start], &piece, &tail[range.end..]].concat()
}

/// A part of `text`, and what takes its place.
fn edit(text: &str, random: &mut Rng) -> Option<(Range<usize>, String)> {
    let range = |part: &str| {
        let start = part.as_ptr() as usize - text.as_ptr() as usize;
        start..start + part.len()
    };
    let before = |part: &str| range(part).start..range(part).start;
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let (line, other_line) = (*random.choice(&lines)?, *random.choice(&lines)?);
    let mut operand = |line| random.choice(operands(line));
    let (operand, other_operand) = (operand(line), operand(other_line));
    Some(match random.u8(..12) {
        0 => (range(line), String::new()),
        1 | 2 => (before(line), other_line.into()),
        3 => (range(operand?).start - ", ".len()..range(operand?).end, String::new()),
        4 => (before(operand?), format!("{}, ", other_operand?)),
        5 => (range(operand?), (*random.choice(OPERANDS)?).into()),
        _ => {
            let token = random.choice(tokens(line))?;
            (range(token), replacement(token, text, random)?)
        }
    })
}

/// What follows each comma of a line.
fn operands(line: &str) -> Vec<&str> {
    line.trim_end().split(", ").skip(1).collect()
}

fn tokens(text: &str) -> Vec<&str> {
    let parts = text.split(|next: char| next.is_whitespace() || ",:(){}[]'=".contains(next));
    parts.filter(|part| !part.is_empty()).collect()
}

/// A token of the same kind, from `text` or from a target.
fn replacement(token: &str, text: &str, random: &mut Rng) -> Option<String> {
    let kind = |token: &str| match token.as_bytes()[0] {
        b'0'..=b'9' | b'-' => b'0',
        b'A'..=b'Z' => b'A',
        b'a'..=b'z' => b'a',
        sign => sign,
    };
    let target =
        if text.contains("$x0") || text.contains("$w0") { Target::AARCH64 } else { Target::X86_64 };
    Some(match (kind(token), random.u8(..4)) {
        (b'0', 1..) => (*random.choice(NUMBERS)?).into(),
        (b'$' | b'%' | b'A', 0) => format!("{} {token}", random.choice(FLAGS)?),
        (b'$', 1) => {
            let regs: Vec<_> = target.regs().collect();
            format!("${}", target.reg_name(random.choice(regs)?))
        }
        (b'A', choice @ (1 | 2)) => {
            // The opcodes that passes treat specially have the lowest numbers.
            let count = if choice == 1 { 48 } else { target.opcode_count() };
            target.opcode_name(target.opcodes().nth(random.usize(..count))?).into()
        }
        (wanted, _) => {
            let mut similar = tokens(text);
            similar.retain(|token| kind(token) == wanted);
            random.choice(similar)?.into()
        }
    })
}
