//! The inline assembly that needs no assembler: comments, alignment, raw bytes and instructions of one word.

use super::InstructionSet;
use super::draft::{Draft, Fault};

pub(super) const UNSUPPORTED: Fault = "inline assembly may hold only comments, .p2align, .byte, \
                                       .inst and instructions that take no operands";

pub(super) fn assemble<Set: InstructionSet>(draft: &mut Draft, text: &str) -> Result<(), Fault> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let code = lines.map(|line| line.split_once(Set::COMMENT).map_or(line, |(code, _)| code));
    for statement in code.flat_map(|line| line.split(';')).map(str::trim) {
        let (word, arguments) = statement.split_once([' ', '\t']).unwrap_or((statement, ""));
        let mut arguments = arguments.split(',').map(str::trim);
        match word {
            "" => {}
            ".p2align" => {
                let log_alignment = number(arguments.next().unwrap_or(""))?;
                let (filler, most) = (arguments.next(), arguments.next());
                if filler.is_some_and(|filler| !filler.is_empty()) {
                    return Err(UNSUPPORTED);
                }
                draft.align(log_alignment, most.map_or(Ok(u16::MAX), number)?)?;
            }
            ".byte" if Set::INSTRUCTION_ALIGNMENT == 1 => {
                for argument in arguments {
                    draft.code.bytes.push(number(argument)?);
                }
            }
            ".inst" if Set::INSTRUCTION_ALIGNMENT == 4 => {
                for argument in arguments {
                    draft.code.bytes.extend(number::<u32>(argument)?.to_le_bytes());
                }
            }
            _ if word == statement => Set::mnemonic(draft, word)?,
            _ => return Err(UNSUPPORTED),
        }
    }
    Ok(())
}

fn number<T: TryFrom<u32>>(text: &str) -> Result<T, Fault> {
    let plain = if text.starts_with('0') { 8 } else { 10 };
    let (digits, radix) = text.strip_prefix("0x").map_or((text, plain), |digits| (digits, 16));
    let value = u32::from_str_radix(digits, radix).ok();
    value.and_then(|value| value.try_into().ok()).ok_or(UNSUPPORTED)
}
