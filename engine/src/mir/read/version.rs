//! Telling MIR that an older llc printed. MIR states no version, so its keys have to give it away.

use super::cursor::Cursor;
use crate::mir::error::{Parsed, fail};

const REMEDY: &str = "print it again from its LLVM IR with llc-22";

/// Refuses a function that has a key in a form that LLVM 22 no longer prints or reads.
pub(super) fn check_keys(mut line: Cursor) -> Parsed {
    while !line.is_done() && !line.sees("body:") {
        line.blanks();
        let start = line.at;
        let newest = if line.eat("hasEHCatchret:") {
            Some(20)
        } else {
            (line.eat("savePoint") && line.eat_mark(":") && line.peek() == b'\'').then_some(21)
        };
        if let Some(version) = newest {
            let problem = "whose instructions and subregister numbers differ from LLVM 22's";
            let message =
                format_args!("this MIR is from LLVM {version} or older, {problem}: {REMEDY}");
            return fail(start, message);
        }
        line.next_line();
    }
    Ok(())
}

/// Whether the AArch64 data layout at the cursor is that of LLVM 19 or older, which numbered
/// subregister indices differently. It is the one sign that survives `-simplify-mir`.
pub(super) fn is_old_aarch64_layout(mut cursor: Cursor) -> bool {
    cursor.eat_mark("=") && cursor.ir_name().is_ok_and(|it| it.len() > 2 && !it.contains("p270"))
}

/// Refuses the subregister number at `at`, which such a version wrote.
pub(super) fn refuse_subregister<T>(at: usize) -> Parsed<T> {
    let sign = "the data layout says that this MIR is from LLVM 19 or older";
    fail(at, format_args!("{sign}, whose subregister numbers differ from LLVM 22's: {REMEDY}"))
}
