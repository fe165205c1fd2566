//! Relocations: what each kind means to a linker, and how to apply one in memory.

use mirecs_engine::ir::Str;
use mirecs_engine::target::Arch;

/// A field whose value depends on final addresses. Its bits are zero until it is patched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Where the field starts. On AArch64 that is where its instruction starts.
    pub offset: u32,
    /// How the value is worked out and stored.
    pub kind: RelocationKind,
    /// What it refers to.
    pub destination: Destination,
    /// ELF's explicit addend.
    pub addend: i64,
}

/// What a relocation refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    /// A symbol, by its linker name in [`super::Code::names`].
    Symbol(Str),
    /// The first byte of this function's code.
    Code,
    /// The first byte of this function's read-only data.
    Data,
}

/// How a relocation gets to its destination, which says what address [`Relocation::patch`] needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// The destination's own.
    Direct,
    /// The destination's own, or that of a stub which jumps to it.
    Call,
    /// That of an eight-byte slot which holds the destination's address.
    Got,
    /// None: it needs the base of the global offset table, which only a linker lays out.
    GotBase,
    /// None: the destination is a thread-local variable, which only a linker lays out.
    ThreadLocal,
}

/// Why a relocation could not be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatchError {
    /// The value does not fit in the field.
    #[error("the address is out of the instruction's reach")]
    OutOfRange,
    /// The field drops low bits that are not zero.
    #[error("the address is not aligned as the instruction requires")]
    Misaligned,
    /// Its route is [`Route::GotBase`] or [`Route::ThreadLocal`].
    #[error("only a linker can resolve thread-local and GOT-relative addresses")]
    NeedsLinker,
}

/// What is subtracted from the address.
#[derive(Clone, Copy)]
enum Origin {
    Zero,
    Place,
    /// The page of the place, from the page of the address.
    Page,
}

/// Where the value goes.
#[derive(Clone, Copy)]
enum Field {
    Quad,
    Signed32,
    Unsigned32,
    /// A signed count of instructions: its first bit and its width.
    Words(u32, u32),
    /// The split immediate of `adr` and `adrp`, which holds the value shifted right by so much.
    Address(u32),
    /// The offset within a page, shifted right by so much.
    Low12(u32),
    /// One of four halfwords, for `movz` or `movk`.
    Halfword(u32),
    Linker,
}

macro_rules! kinds {
    ($($name:ident = $elf:expr, $spelling:literal, $route:ident, $origin:ident, $field:expr;)+) => {
        /// A kind of relocation. Those without an architecture's prefix serve both.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum RelocationKind {
            $(#[doc = concat!("ELF's `", $spelling, "`.")] $name,)+
        }

        impl RelocationKind {
            #[inline]
            fn row(self) -> (u32, Route, Origin, Field) {
                use Field::*;
                match self {
                    $(Self::$name => ($elf, Route::$route, Origin::$origin, $field),)+
                }
            }
        }
    };
}

kinds! {
    Absolute64 = 1, "R_X86_64_64` or `R_AARCH64_ABS64", Direct, Zero, Quad;
    Absolute32 = 10, "R_X86_64_32` or `R_AARCH64_ABS32", Direct, Zero, Unsigned32;
    Relative64 = 24, "R_X86_64_PC64` or `R_AARCH64_PREL64", Direct, Place, Quad;
    Relative32 = 2, "R_X86_64_PC32` or `R_AARCH64_PREL32", Direct, Place, Signed32;

    X86Absolute32Signed = 11, "R_X86_64_32S", Direct, Zero, Signed32;
    X86Call = 4, "R_X86_64_PLT32", Call, Place, Signed32;
    X86Got = 9, "R_X86_64_GOTPCREL", Got, Place, Signed32;
    X86GotRelaxable = 41, "R_X86_64_GOTPCRELX", Got, Place, Signed32;
    X86GotRelaxableRex = 42, "R_X86_64_REX_GOTPCRELX", Got, Place, Signed32;
    X86FromGotBase64 = 25, "R_X86_64_GOTOFF64", GotBase, Zero, Linker;
    X86SlotFromGotBase64 = 27, "R_X86_64_GOT64", GotBase, Zero, Linker;
    X86GotBase32 = 26, "R_X86_64_GOTPC32", GotBase, Zero, Linker;
    X86GotBase64 = 29, "R_X86_64_GOTPC64", GotBase, Zero, Linker;
    X86TlsGeneral = 19, "R_X86_64_TLSGD", ThreadLocal, Zero, Linker;
    X86TlsModule = 20, "R_X86_64_TLSLD", ThreadLocal, Zero, Linker;
    X86TlsModuleOffset32 = 21, "R_X86_64_DTPOFF32", ThreadLocal, Zero, Linker;
    X86TlsModuleOffset64 = 17, "R_X86_64_DTPOFF64", ThreadLocal, Zero, Linker;
    X86TlsGot = 22, "R_X86_64_GOTTPOFF", ThreadLocal, Zero, Linker;
    X86TlsOffset32 = 23, "R_X86_64_TPOFF32", ThreadLocal, Zero, Linker;
    X86TlsOffset64 = 18, "R_X86_64_TPOFF64", ThreadLocal, Zero, Linker;
    X86TlsDescriptor = 34, "R_X86_64_GOTPC32_TLSDESC", ThreadLocal, Zero, Linker;
    X86TlsDescriptorCall = 35, "R_X86_64_TLSDESC_CALL", ThreadLocal, Zero, Linker;

    A64Call = 283, "R_AARCH64_CALL26", Call, Place, Words(0, 26);
    A64Jump = 282, "R_AARCH64_JUMP26", Call, Place, Words(0, 26);
    A64Condition = 280, "R_AARCH64_CONDBR19", Direct, Place, Words(5, 19);
    A64Test = 279, "R_AARCH64_TSTBR14", Direct, Place, Words(5, 14);
    A64Literal = 273, "R_AARCH64_LD_PREL_LO19", Direct, Place, Words(5, 19);
    A64Address = 274, "R_AARCH64_ADR_PREL_LO21", Direct, Place, Address(0);
    A64Page = 275, "R_AARCH64_ADR_PREL_PG_HI21", Direct, Page, Address(12);
    A64Add = 277, "R_AARCH64_ADD_ABS_LO12_NC", Direct, Zero, Low12(0);
    A64Access8 = 278, "R_AARCH64_LDST8_ABS_LO12_NC", Direct, Zero, Low12(0);
    A64Access16 = 284, "R_AARCH64_LDST16_ABS_LO12_NC", Direct, Zero, Low12(1);
    A64Access32 = 285, "R_AARCH64_LDST32_ABS_LO12_NC", Direct, Zero, Low12(2);
    A64Access64 = 286, "R_AARCH64_LDST64_ABS_LO12_NC", Direct, Zero, Low12(3);
    A64Access128 = 299, "R_AARCH64_LDST128_ABS_LO12_NC", Direct, Zero, Low12(4);
    A64Move0 = 264, "R_AARCH64_MOVW_UABS_G0_NC", Direct, Zero, Halfword(0);
    A64Move1 = 266, "R_AARCH64_MOVW_UABS_G1_NC", Direct, Zero, Halfword(1);
    A64Move2 = 268, "R_AARCH64_MOVW_UABS_G2_NC", Direct, Zero, Halfword(2);
    A64Move3 = 269, "R_AARCH64_MOVW_UABS_G3", Direct, Zero, Halfword(3);
    A64GotLiteral = 309, "R_AARCH64_GOT_LD_PREL19", Got, Place, Words(5, 19);
    A64GotPage = 311, "R_AARCH64_ADR_GOT_PAGE", Got, Page, Address(12);
    A64GotLoad = 312, "R_AARCH64_LD64_GOT_LO12_NC", Got, Zero, Low12(3);
    A64TlsGotPage = 541, "R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21", ThreadLocal, Zero, Linker;
    A64TlsGotLoad = 542, "R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC", ThreadLocal, Zero, Linker;
    A64TlsOffsetHigh = 549, "R_AARCH64_TLSLE_ADD_TPREL_HI12", ThreadLocal, Zero, Linker;
    A64TlsOffset = 550, "R_AARCH64_TLSLE_ADD_TPREL_LO12", ThreadLocal, Zero, Linker;
    A64TlsOffsetLow = 551, "R_AARCH64_TLSLE_ADD_TPREL_LO12_NC", ThreadLocal, Zero, Linker;
    A64TlsDescriptorPage = 562, "R_AARCH64_TLSDESC_ADR_PAGE21", ThreadLocal, Zero, Linker;
    A64TlsDescriptorLoad = 563, "R_AARCH64_TLSDESC_LD64_LO12", ThreadLocal, Zero, Linker;
    A64TlsDescriptorAdd = 564, "R_AARCH64_TLSDESC_ADD_LO12", ThreadLocal, Zero, Linker;
    A64TlsDescriptorCall = 569, "R_AARCH64_TLSDESC_CALL", ThreadLocal, Zero, Linker;
}

impl RelocationKind {
    /// Its `r_type` in an ELF object for `arch`.
    #[inline]
    pub fn elf_type(self, arch: Arch) -> u32 {
        match (arch, self) {
            (Arch::AArch64, Self::Absolute64) => 257,
            (Arch::AArch64, Self::Absolute32) => 258,
            (Arch::AArch64, Self::Relative64) => 260,
            (Arch::AArch64, Self::Relative32) => 261,
            _ => self.row().0,
        }
    }

    /// How it gets to its destination.
    #[inline]
    pub fn route(self) -> Route {
        self.row().1
    }

    /// Whether its value is the distance from its field to its destination, and so the same wherever both are moved.
    pub(super) fn is_distance(self) -> bool {
        matches!(self.row(), (_, Route::Direct | Route::Call, Origin::Place, _))
    }
}

impl Relocation {
    /// Fills in the field. `bytes` are the code or data that hold it, and will be at `base`.
    /// `address` is the one that the kind's [`Route`] asks for, without the addend.
    /// After an error nothing is changed, so a call can be tried again with a stub's address.
    ///
    /// # Panics
    /// If the field lies outside `bytes`.
    pub fn patch(&self, bytes: &mut [u8], base: u64, address: u64) -> Result<(), PatchError> {
        const PAGE: u64 = !0xfff;
        let (_, _, origin, field) = self.kind.row();
        let place = base.wrapping_add(self.offset.into());
        let address = address.wrapping_add_signed(self.addend);
        let value = match origin {
            Origin::Zero => address,
            Origin::Place => address.wrapping_sub(place),
            Origin::Page => (address & PAGE).wrapping_sub(place & PAGE),
        } as i64;
        let bytes = &mut bytes[self.offset as usize..];
        let (mask, bits) = match field {
            Field::Quad => {
                bytes[..8].copy_from_slice(&value.to_le_bytes());
                return Ok(());
            }
            Field::Signed32 => (u32::MAX, signed(value, 32)?),
            Field::Unsigned32 => (u32::MAX, value.try_into().or(Err(PatchError::OutOfRange))?),
            Field::Words(first, width) => {
                (((1 << width) - 1) << first, signed(scaled(value, 2)?, width)? << first)
            }
            Field::Address(shift) => {
                let bits = signed(value >> shift, 21)?;
                (0x60ff_ffe0, bits << 29 | (bits >> 2 & 0x7_ffff) << 5)
            }
            Field::Low12(shift) => (0xfff << 10, (scaled(value & 0xfff, shift)? as u32) << 10),
            Field::Halfword(index) => (0xffff << 5, ((value >> (16 * index)) as u32) << 5),
            Field::Linker => return Err(PatchError::NeedsLinker),
        };
        let word = bytes.first_chunk_mut().expect("the field lies within the bytes");
        *word = (u32::from_le_bytes(*word) & !mask | bits & mask).to_le_bytes();
        Ok(())
    }
}

fn signed(value: i64, width: u32) -> Result<u32, PatchError> {
    matches!(value >> (width - 1), 0 | -1).then_some(value as u32).ok_or(PatchError::OutOfRange)
}

fn scaled(value: i64, shift: u32) -> Result<i64, PatchError> {
    (value.trailing_zeros() >= shift).then_some(value >> shift).ok_or(PatchError::Misaligned)
}
