//! Operands: the typed view that passes read, and the six-byte rows that store it.

mod bulk;

pub use bulk::OwnOperands;

use std::ops::Range;

use bitflags::bitflags;
use soa_derive::StructOfArray;

use super::{Block, CfiId, FrameIndex, StoredOperand, Str};
use crate::debug::{Expression, Node, ValueRef};
use crate::ids;
use crate::table::{Footprint, Measured};
use crate::target::{PhysReg, RegMaskId, SubRegIndex};

ids! {
    /// A row of the operand table. Instructions with equal operands may share rows, so only [`OwnOperands`] changes one.
    pub struct OperandId;
    /// A virtual register.
    pub struct VirtReg;
    /// An interned [`Symbol`].
    pub struct SymbolId;
    /// An interned [`Literal`].
    pub struct LiteralId;
    /// An interned set of registers, as LLVM's array of 32-bit words with a bit per register.
    pub struct CustomMaskId;
}

impl VirtReg {
    /// One more than the highest virtual register that an operand can name.
    pub const LIMIT: u32 = 1 << 24;
}

/// A physical or virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reg {
    /// One of the target's registers, or `$noreg`.
    Physical(PhysReg),
    /// A register that awaits allocation.
    Virtual(VirtReg),
}

impl From<PhysReg> for Reg {
    fn from(reg: PhysReg) -> Self {
        Self::Physical(reg)
    }
}

impl From<VirtReg> for Reg {
    fn from(reg: VirtReg) -> Self {
        Self::Virtual(reg)
    }
}

bitflags! {
    /// How an instruction uses a register.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct RegFlags: u8 {
        /// The register is written.
        const DEF = 1;
        /// The operand is not part of the encoding.
        const IMPLICIT = 1 << 1;
        /// Nothing reads the value afterwards: `killed` on a use, `dead` on a definition.
        const LAST = 1 << 2;
        /// The value that is read does not matter.
        const UNDEF = 1 << 3;
        /// The value comes from the same bundle.
        const INTERNAL = 1 << 4;
        /// The register is written before the inputs are read.
        const EARLY_CLOBBER = 1 << 5;
        /// Another register would do.
        const RENAMABLE = 1 << 6;
        /// The text marked the use `debug-use`.
        const DEBUG = 1 << 7;
    }
}

/// A register operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegOperand {
    /// The register.
    pub reg: Reg,
    /// The part of it that is meant.
    pub sub: SubRegIndex,
    /// How it is used.
    pub flags: RegFlags,
    /// The definition named by `(tied-def N)`. Ties that the opcode's descriptor states are not repeated here.
    pub tied_def: Option<u16>,
}

impl RegOperand {
    /// Whether the register is written.
    #[inline]
    pub fn is_def(self) -> bool {
        self.flags.contains(RegFlags::DEF)
    }
}

/// What a [`Symbol`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Referent {
    /// `@name`: the IR global as spelt after the `@`, with any quotes.
    Global(Str),
    /// `&name`, as spelt after the `&`.
    External(Str),
    /// `<mcsymbol name>`.
    Label(Str),
    /// `blockaddress(...)`: the text between the parentheses.
    BlockAddress(Str),
    /// `%const.N`: an index into [`super::Function::constants`].
    ConstantPool(u32),
    /// `%jump-table.N`: an index into [`super::Function::jump_tables`].
    JumpTable(u32),
    /// `target-index(name)`.
    TargetIndex(Str),
    /// A block that carries target flags. Any other is an [`Operand::Block`].
    Block(Block),
}

/// An address that the assembler or linker works out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// What it names.
    pub referent: Referent,
    /// Bytes added to the address.
    pub offset: i64,
    /// LLVM's target operand flags, which select the relocation.
    pub target_flags: u32,
}

/// A constant with an IR type, such as `i128 5` or `double 1.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    /// The type and the value as MIR spells them.
    pub spelling: Str,
    /// The low 128 bits of its representation.
    pub bits: u128,
    /// The width of its type in bits.
    pub width: u32,
}

/// One operand of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A register.
    Reg(RegOperand),
    /// An integer.
    Imm(i64),
    /// A typed integer or floating-point constant.
    Literal(LiteralId),
    /// A block.
    Block(Block),
    /// A stack object.
    Frame(FrameIndex),
    /// A symbolic address.
    Symbol(SymbolId),
    /// `%subreg.name`.
    SubRegIndex(SubRegIndex),
    /// One of the target's named sets of registers that survive a call.
    Mask(RegMaskId),
    /// `CustomRegMask(...)`: the registers that survive a call.
    CustomMask(CustomMaskId),
    /// `liveout(...)`.
    LiveOut(CustomMaskId),
    /// A metadata node of the module.
    Metadata(Node),
    /// A `!DIExpression`.
    Expression(Expression),
    /// `dbg-instr-ref(N, M)`.
    ValueRef(ValueRef),
    /// A call-frame directive.
    Cfi(CfiId),
    /// An operand that means nothing to any pass, such as an intrinsic's name, as MIR spells it.
    Opaque(Str),
}

impl Operand {
    /// `$noreg`.
    pub const NO_REG: Self = Self::Reg(RegOperand {
        reg: Reg::Physical(PhysReg::NONE),
        sub: SubRegIndex::NONE,
        flags: RegFlags::empty(),
        tied_def: None,
    });

    /// A whole register with the given flags.
    #[inline]
    pub fn register(reg: impl Into<Reg>, flags: RegFlags) -> Self {
        Self::Reg(RegOperand { reg: reg.into(), sub: SubRegIndex::NONE, flags, tied_def: None })
    }

    /// An explicit use of a register.
    #[inline]
    pub fn read(reg: impl Into<Reg>) -> Self {
        Self::register(reg, RegFlags::empty())
    }

    /// An explicit definition of a register.
    #[inline]
    pub fn def(reg: impl Into<Reg>) -> Self {
        Self::register(reg, RegFlags::DEF)
    }

    /// The register operand, if this is one.
    #[inline]
    pub fn as_reg(self) -> Option<RegOperand> {
        if let Self::Reg(operand) = self { Some(operand) } else { None }
    }

    /// The physical register, which may be `$noreg`, if this is one.
    #[inline]
    pub fn as_physical(self) -> Option<PhysReg> {
        if let Self::Reg(RegOperand { reg: Reg::Physical(reg), .. }) = self {
            Some(reg)
        } else {
            None
        }
    }

    /// The integer, if this is one.
    #[inline]
    pub fn as_imm(self) -> Option<i64> {
        if let Self::Imm(value) = self { Some(value) } else { None }
    }
}

/// Says how to read a row's payload. Each is named after the [`Operand`] that it stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Physical,
    Virtual,
    /// The top byte is the definition that it is tied to.
    TiedPhysical,
    WideTiedPhysical,
    TiedVirtual,
    Imm,
    WideImm,
    Literal,
    Block,
    Frame,
    Symbol,
    SubRegIndex,
    Mask,
    CustomMask,
    LiveOut,
    Metadata,
    Expression,
    /// The low byte is the operand.
    ValueRef,
    WideValueRef,
    Cfi,
    Opaque,
}

#[derive(StructOfArray)]
#[soa_derive(Clone, Debug)]
pub(super) struct OperandRow {
    kind: Kind,
    flags: RegFlags,
    payload: u32,
}

impl StoredOperand {
    /// A payload that does not fit in the row is added to `wide`.
    #[inline(always)]
    pub(crate) fn new(operand: Operand, wide: &mut Vec<u64>) -> Self {
        let mut spill = |bits: u64| {
            wide.push(bits);
            wide.len() as u32 - 1
        };
        let (kind, payload) = match operand {
            Operand::Reg(RegOperand { reg, sub, tied_def, .. }) => {
                let (kind, tied_kind, number) = match reg {
                    Reg::Physical(reg) => (Kind::Physical, Kind::WideTiedPhysical, reg.0.into()),
                    Reg::Virtual(reg) => (Kind::Virtual, Kind::TiedVirtual, reg.0),
                };
                let packed = number << 8 | u32::from(sub.0);
                match tied_def {
                    None => (kind, packed),
                    Some(def @ ..256) if kind == Kind::Physical => {
                        (Kind::TiedPhysical, u32::from(def) << 24 | packed)
                    }
                    Some(def) => (tied_kind, spill(u64::from(def) << 32 | u64::from(packed))),
                }
            }
            Operand::Imm(value) => match i32::try_from(value) {
                Ok(narrow) => (Kind::Imm, narrow as u32),
                Err(_) => (Kind::WideImm, spill(value as u64)),
            },
            Operand::Literal(id) => (Kind::Literal, id.0),
            Operand::Block(id) => (Kind::Block, id.0),
            Operand::Frame(id) => (Kind::Frame, id.0),
            Operand::Symbol(id) => (Kind::Symbol, id.0),
            Operand::SubRegIndex(index) => (Kind::SubRegIndex, index.0.into()),
            Operand::Mask(id) => (Kind::Mask, id.0.into()),
            Operand::CustomMask(id) => (Kind::CustomMask, id.0),
            Operand::LiveOut(id) => (Kind::LiveOut, id.0),
            Operand::Metadata(id) => (Kind::Metadata, id.0),
            Operand::Expression(id) => (Kind::Expression, id.0),
            Operand::ValueRef(value) if value.number.0 >> 24 == 0 && value.operand >> 8 == 0 => {
                (Kind::ValueRef, value.number.0 << 8 | value.operand)
            }
            Operand::ValueRef(value) => (
                Kind::WideValueRef,
                spill(u64::from(value.number.0) << 32 | u64::from(value.operand)),
            ),
            Operand::Cfi(id) => (Kind::Cfi, id.0),
            Operand::Opaque(id) => (Kind::Opaque, id.0),
        };
        // A mask counts as a definition, so that the flags column alone shows what an instruction writes.
        let flags = match operand {
            Operand::Reg(reg) => reg.flags,
            Operand::Mask(_) | Operand::CustomMask(_) => RegFlags::DEF,
            _ => RegFlags::empty(),
        };
        Self { kind, flags, payload }
    }
}

/// Every operand of a function.
#[derive(Clone, Debug, Default)]
pub(super) struct Operands {
    rows: OperandRowVec,
    /// Payloads that do not fit in a row.
    wide: Vec<u64>,
}

/// Where one instruction's operands are. The hash spares a look at old rows that differ, which would miss the cache.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RecentRun {
    hash: u32,
    first: u32,
}

/// Reads some rows. `Map` would do, but its `next` is not inlined, so that no match on an operand folds.
#[derive(Clone)]
pub(super) struct Reader<'a>(pub &'a Operands, pub Range<usize>);

impl Iterator for Reader<'_> {
    type Item = Operand;

    #[inline(always)]
    fn next(&mut self) -> Option<Operand> {
        Some(self.0.get(self.1.next()?))
    }

    #[inline(always)]
    fn nth(&mut self, count: usize) -> Option<Operand> {
        Some(self.0.get(self.1.nth(count)?))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.1.size_hint()
    }
}

impl DoubleEndedIterator for Reader<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Operand> {
        Some(self.0.get(self.1.next_back()?))
    }
}

impl ExactSizeIterator for Reader<'_> {}

impl Measured for Operands {
    fn footprint(&self) -> Footprint {
        self.rows.kind.footprint().with(&self.rows.flags).with(&self.rows.payload).with(&self.wide)
    }
}

impl Operands {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.rows.kind.len()
    }

    #[inline(always)]
    pub(super) fn columns(&self) -> (&[Kind], &[RegFlags], &[u32]) {
        (&self.rows.kind, &self.rows.flags, &self.rows.payload)
    }

    pub(super) fn reserve(&mut self, count: usize) {
        self.rows.reserve(count);
    }

    pub(crate) fn clear(&mut self) {
        self.rows.clear();
        self.wide.clear();
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, operand: Operand) {
        let OperandRow { kind, flags, payload } = self.encode(operand);
        // The derived `push` is a call.
        self.rows.kind.push(kind);
        self.rows.flags.push(flags);
        self.rows.payload.push(payload);
    }

    /// Overwrites a row that nothing shares yet.
    #[inline(always)]
    pub(super) fn set(&mut self, row: usize, operand: Operand) {
        let OperandRow { kind, flags, payload } = self.encode(operand);
        (self.rows.kind[row], self.rows.flags[row], self.rows.payload[row]) =
            (kind, flags, payload);
    }

    /// The stack objects among `rows`, each with its place there. It reads little but the kind column.
    #[inline]
    pub(super) fn frames(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = (usize, FrameIndex)> + '_ {
        let start = rows.start;
        let kinds = self.rows.kind[rows].iter().enumerate();
        kinds
            .filter(|(_, kind)| **kind == Kind::Frame)
            .map(move |(index, _)| (index, FrameIndex(self.rows.payload[start + index])))
    }

    /// Adds a few operands with one write to each column.
    #[inline(always)]
    pub(super) fn push_four(&mut self, [a, b, c, d]: [Operand; 4]) {
        let [a, b, c, d] = [self.encode(a), self.encode(b), self.encode(c), self.encode(d)];
        self.rows.kind.extend_from_slice(&[a.kind, b.kind, c.kind, d.kind]);
        self.rows.flags.extend_from_slice(&[a.flags, b.flags, c.flags, d.flags]);
        self.rows.payload.extend_from_slice(&[a.payload, b.payload, c.payload, d.payload]);
    }

    #[inline(always)]
    fn encode(&mut self, operand: Operand) -> OperandRow {
        let StoredOperand { kind, flags, payload } = StoredOperand::new(operand, &mut self.wide);
        OperandRow { kind, flags, payload }
    }

    /// The whole physical register in a row, if it holds one.
    #[inline(always)]
    pub(crate) fn physical(&self, row: usize) -> Option<PhysReg> {
        let packed = match self.rows.kind[row] {
            Kind::Physical | Kind::TiedPhysical => self.rows.payload[row],
            Kind::WideTiedPhysical => self.wide[self.rows.payload[row] as usize] as u32,
            _ => return None,
        };
        (packed as u8 == 0).then_some(PhysReg((packed >> 8) as u16))
    }

    /// The metadata in a row and the expression in the next, if that is what they hold.
    #[inline(always)]
    pub(super) fn description(&self, row: usize) -> Option<(Node, Expression)> {
        let &[node, expression] = self.payloads(row, [Kind::Metadata, Kind::Expression])?;
        Some((Node(node), Expression(expression)))
    }

    /// The same after two physical registers, with the first of those.
    #[inline(always)]
    pub(super) fn described_register(&self, row: usize) -> Option<(PhysReg, Node, Expression)> {
        let kinds = [Kind::Physical, Kind::Physical, Kind::Metadata, Kind::Expression];
        let &[reg, _, node, expression] = self.payloads(row, kinds)?;
        Some((PhysReg((reg >> 8) as u16), Node(node), Expression(expression)))
    }

    /// The payloads from `row` on, if they are of these kinds.
    #[inline(always)]
    fn payloads<const N: usize>(&self, row: usize, kinds: [Kind; N]) -> Option<&[u32; N]> {
        let bytes = |kinds: &[Kind; N]| kinds.map(|kind| kind as u8);
        let found = self.rows.kind[row..row + N].first_chunk()?;
        self.rows.payload[row..row + N].first_chunk().filter(|_| bytes(found) == bytes(&kinds))
    }

    // Inlined so that a caller's match on one variant folds into a test of the kind.
    #[inline(always)]
    pub(crate) fn get(&self, row: usize) -> Operand {
        let payload = self.rows.payload[row];
        let wide = || self.wide[payload as usize];
        let register = |is_virtual: bool, packed: u32, tied_def: Option<u16>| {
            let number = packed >> 8;
            let reg = if is_virtual {
                Reg::Virtual(VirtReg(number))
            } else {
                Reg::Physical(PhysReg(number as u16))
            };
            Operand::Reg(RegOperand {
                reg,
                sub: SubRegIndex(packed as u8),
                flags: self.rows.flags[row],
                tied_def,
            })
        };
        match self.rows.kind[row] {
            Kind::Physical => register(false, payload, None),
            Kind::Virtual => register(true, payload, None),
            Kind::TiedPhysical => register(false, payload, Some((payload >> 24) as u16)),
            Kind::WideTiedPhysical => register(false, wide() as u32, Some((wide() >> 32) as u16)),
            Kind::TiedVirtual => register(true, wide() as u32, Some((wide() >> 32) as u16)),
            Kind::Imm => Operand::Imm((payload as i32).into()),
            Kind::WideImm => Operand::Imm(wide() as i64),
            Kind::Literal => Operand::Literal(LiteralId(payload)),
            Kind::Block => Operand::Block(Block(payload)),
            Kind::Frame => Operand::Frame(FrameIndex(payload)),
            Kind::Symbol => Operand::Symbol(SymbolId(payload)),
            Kind::SubRegIndex => Operand::SubRegIndex(SubRegIndex(payload as u8)),
            Kind::Mask => Operand::Mask(RegMaskId(payload as u8)),
            Kind::CustomMask => Operand::CustomMask(CustomMaskId(payload)),
            Kind::LiveOut => Operand::LiveOut(CustomMaskId(payload)),
            Kind::Metadata => Operand::Metadata(Node(payload)),
            Kind::Expression => Operand::Expression(Expression(payload)),
            Kind::ValueRef => Operand::ValueRef(ValueRef::new(payload >> 8, payload & 0xff)),
            Kind::WideValueRef => {
                Operand::ValueRef(ValueRef::new((wide() >> 32) as u32, wide() as u32))
            }
            Kind::Cfi => Operand::Cfi(CfiId(payload)),
            Kind::Opaque => Operand::Opaque(Str(payload)),
        }
    }

    /// The rows among `rows` that define a register or are a mask. It reads the flags column alone.
    #[inline]
    pub(super) fn defs(&self, rows: Range<usize>) -> impl Iterator<Item = usize> + '_ {
        // Eight flags at a time, since a branch on each is hard to predict.
        const DEFS: u64 = u64::from_ne_bytes([RegFlags::DEF.bits(); 8]);
        let (mut first, mut next, mut found) = (0, rows.start, 0u64);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                while found == 0 {
                    let left = rows.end.checked_sub(next).filter(|&left| left != 0)?;
                    let rest = &self.rows.flags[next..];
                    let word = match rest.first_chunk::<8>() {
                        Some(flags) => u64::from_le_bytes(flags.map(|flags| flags.bits())),
                        None => last_flags(rest),
                    };
                    found = word & DEFS >> (64 - 8 * left.min(8));
                    (first, next) = (next, next + 8);
                }
                let row = first + found.trailing_zeros() as usize / 8;
                found &= found - 1;
                Some(row)
            },
        )
    }

    /// Drops the rows from `first` on if `recent` knows an equal run, and returns the run to use.
    #[inline]
    pub(super) fn share_last(&mut self, first: usize, recent: &mut [RecentRun]) -> usize {
        let OperandRowVec { kind, flags, payload } = &self.rows;
        let run = |start: usize| {
            let rows = start..start + (kind.len() - first);
            let words = kind[rows.clone()].iter().zip(&flags[rows.clone()]).zip(&payload[rows]);
            words.map(|((&kind, flags), &payload)| {
                u64::from(payload) << 16 | u64::from(flags.bits()) << 8 | kind as u64
            })
        };
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let hash = (run(first).fold(0, mix) >> 32) as u32;
        let slot = &mut recent[(hash >> 8) as usize & (recent.len() - 1)];
        let earlier = slot.first as usize;
        if slot.hash == hash
            && earlier + (kind.len() - first) <= first
            && run(earlier).eq(run(first))
        {
            self.rows.truncate(first);
            return earlier;
        }
        *slot = RecentRun { hash, first: first as u32 };
        first
    }

    /// Makes every block operand name the block's new row.
    pub(super) fn renumber_blocks(&mut self, new_row: &[Block]) {
        for (_, payload) in self
            .rows
            .kind
            .iter()
            .zip(&mut self.rows.payload)
            .filter(|(kind, _)| **kind == Kind::Block)
        {
            *payload = new_row[*payload as usize].0;
        }
    }
}

/// Fewer than eight flags, as a little-endian word.
#[cold]
fn last_flags(flags: &[RegFlags]) -> u64 {
    flags.iter().rfold(0, |word, flags| word << 8 | u64::from(flags.bits()))
}
