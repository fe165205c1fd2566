//! Choosing the relocation for a symbol in an x86-64 instruction.

use mirecs_engine::ir::{Referent, Symbol};

use crate::encode::RelocationKind::{self, *};
use crate::encode::draft::{Draft, Fault, NO_RELOCATION, OwnPlace};

// LLVM's target operand flags.
const PLAIN: u32 = 0;
const PIC_BASE_OFFSET: u32 = 2;
const GOT: u32 = 3;
const GOTOFF: u32 = 4;
const GOTPCREL: u32 = 5;
const GOTPCREL_NORELAX: u32 = 6;
const PLT: u32 = 7;
const GOTTPOFF: u32 = 11;
const TPOFF: u32 = 13;
const DTPOFF: u32 = 14;

/// Where in an instruction a symbol stands.
#[derive(Clone, Copy)]
pub(super) enum Site {
    /// The target of a call or jump.
    Branch,
    /// A displacement from `$rip`.
    FromRip {
        /// How many bytes of the instruction follow it.
        trailing: u8,
        /// The kind to use if it addresses the global offset table.
        through_got: RelocationKind,
    },
    Signed32,
    Unsigned32,
    Quad,
}

/// Appends a field that refers to `symbol`.
pub(super) fn field(draft: &mut Draft, symbol: Symbol, site: Site) -> Result<(), Fault> {
    let strings = &draft.function.strings;
    let is_got = matches!(symbol.referent, Referent::External(name) if &strings[name] == "_GLOBAL_OFFSET_TABLE_");
    let kind = match (site, symbol.target_flags) {
        (Site::Branch, PLAIN | PLT) => X86Call,
        (Site::FromRip { .. }, PLAIN) if is_got => X86GotBase32,
        (Site::FromRip { .. }, PLAIN) => Relative32,
        (Site::FromRip { .. }, PLT) => X86Call,
        (Site::FromRip { through_got, .. }, GOTPCREL) if symbol.offset == 0 => through_got,
        (Site::FromRip { .. }, GOTPCREL | GOTPCREL_NORELAX) => X86Got,
        (Site::FromRip { .. }, GOTTPOFF) => X86TlsGot,
        (Site::Signed32, PLAIN) => X86Absolute32Signed,
        (Site::Unsigned32, PLAIN) => Absolute32,
        (Site::Signed32 | Site::Unsigned32, TPOFF) => X86TlsOffset32,
        (Site::Signed32 | Site::Unsigned32, DTPOFF) => X86TlsModuleOffset32,
        (Site::Quad, PLAIN) => Absolute64,
        (Site::Quad, GOT) => X86SlotFromGotBase64,
        (Site::Quad, GOTOFF) => X86FromGotBase64,
        (Site::Quad, TPOFF) => X86TlsOffset64,
        (Site::Quad, DTPOFF) => X86TlsModuleOffset64,
        (Site::Quad, PIC_BASE_OFFSET) if is_got => {
            let index = draft.code.relocations.len() as u32;
            draft.scratch.own_places.push((index, OwnPlace::FromPicBase));
            X86GotBase64
        }
        _ => return Err(NO_RELOCATION),
    };
    let bias = match site {
        Site::Branch => -4,
        Site::FromRip { trailing, .. } => -4 - i64::from(trailing),
        _ => 0,
    };
    draft.refer(symbol, kind, bias)?;
    match site {
        Site::Quad => draft.code.bytes.extend_from_slice(&[0; 8]),
        _ => draft.code.bytes.extend_from_slice(&[0; 4]),
    }
    Ok(())
}
