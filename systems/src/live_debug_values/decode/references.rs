//! Matches each `DBG_INSTR_REF` operand with the definition that it means, through any substitutions.

use mirecs_engine::debug::{InstNumber, ValueRef};
use mirecs_engine::ir::{Block, FrameIndex, Function, Inst, Operand};
use mirecs_engine::table::{Id, Numbering, refill};
use mirecs_engine::target::{Opcode, RegPart, SubRegIndex};
use rustc_hash::FxHashSet;

use crate::live_debug_values::locations::VariableId;
use crate::live_debug_values::program::Reference;
use crate::window::{BlockCursor, Window};

const NONE: u32 = u32::MAX;

/// Where a definition leaves its value.
#[derive(Clone, Copy, Debug)]
pub(super) enum Site {
    Register(RegPart),
    Zero,
    /// What the instruction stores to.
    Stored {
        bytes: u8,
    },
    Object {
        object: FrameIndex,
        bytes: u8,
    },
}

impl Site {
    pub(super) fn of(function: &Function, inst: Inst, operand: u32) -> Option<Self> {
        let target = function.target();
        if function.opcode(inst) == Opcode::DBG_PHI {
            return match function.operand(inst, 0)? {
                Operand::Frame(object) => {
                    let bits = function.operand(inst, 2)?.as_imm()?;
                    Some(Self::Object {
                        object,
                        bytes: u8::try_from(bits / 8)
                            .ok()
                            .filter(|bytes| (1..=64).contains(bytes))?,
                    })
                }
                other => other.as_physical().and_then(|reg| {
                    target
                        .reg_part(reg)
                        .map(Self::Register)
                        .or(target.is_constant(reg).then_some(Self::Zero))
                }),
            };
        }
        if operand == ValueRef::MEMORY_OPERAND {
            let bytes = function.memory(inst).first()?.bytes?;
            return (1..=64).contains(&bytes).then_some(Self::Stored { bytes: bytes as u8 });
        }
        let def = function
            .operand(inst, operand as usize)
            .filter(|def| def.as_reg().is_some_and(|reg| reg.is_def()))?;
        target.reg_part(def.as_physical()?).map(Self::Register)
    }

    /// The bytes of the value that the definition means.
    pub(super) fn bytes(self) -> Bytes {
        match self {
            Self::Register(part) => Bytes { offset: part.offset, count: part.bytes },
            Self::Zero => Bytes { offset: 0, count: 8 },
            Self::Stored { bytes } | Self::Object { bytes, .. } => {
                Bytes { offset: 0, count: bytes }
            }
        }
    }
}

/// A run of a value's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bytes {
    pub offset: u8,
    pub count: u8,
}

impl Bytes {
    const ALL: Self = Self { offset: 0, count: u8::MAX };

    /// The part `inner` of these bytes. A subregister that is too wide means them all.
    fn part(self, inner: Self) -> Option<Self> {
        let left = self.count.checked_sub(inner.offset).filter(|&left| left != 0)?;
        Some(Self { offset: self.offset.checked_add(inner.offset)?, count: left.min(inner.count) })
    }
}

/// One operand of a `DBG_INSTR_REF`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Use {
    pub reference: Reference,
    pub bytes: Bytes,
    /// How many bytes a debugger may read from the definition's place and still see only this value.
    pub readable: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Target {
    pub operand: u32,
    /// The bytes that its first definition means.
    pub bytes: Bytes,
    readable: u8,
    /// It is used outside the block that defines it, or defined more than once.
    pub is_shared: bool,
    pub is_defined: bool,
    next_of_number: u32,
    first_waiter: u32,
}

#[derive(Clone, Copy, Debug)]
struct Numbered {
    inst: Inst,
    /// `None` if several instructions have the number.
    block: Option<Block>,
    first_target: u32,
}

/// Where a chain of substitutions ends, and which bytes of that value it means.
type ChainEnd = Option<(ValueRef, Bytes)>;

#[derive(Debug, Default)]
pub(super) struct References {
    pub targets: Vec<Target>,
    /// For a numbered instruction, its row of `numbered`. For a `DBG_INSTR_REF`, its first row of `uses`.
    by_inst: Vec<u32>,
    uses: Vec<Option<Use>>,
    numbered: Vec<Numbered>,
    by_number: Numbering,

    /// Linked lists of the operands that were assigned a reference before its definition.
    waiters: Vec<(VariableId, u16, u32)>,
    waiting: FxHashSet<(Reference, VariableId, u16)>,
    chain_ends: Vec<Option<ChainEnd>>,
    chain: Vec<usize>,
    /// What the operands of one window mean, each with its block.
    wanted: Vec<(ChainEnd, Block)>,
}

impl References {
    pub(super) fn resolve(&mut self, function: &Function) {
        self.targets.clear();
        self.by_inst.clear();
        self.waiters.clear();
        self.waiting.clear();
        if function.highest_number() == InstNumber::default() {
            return;
        }
        self.uses.clear();
        self.numbered.clear();
        self.by_number.clear();
        self.by_number.expect(function.inst_count());

        self.by_inst.resize(function.inst_count(), NONE);
        refill(&mut self.chain_ends, function.substitutions().len(), None);
        let columns = function.columns();
        let (mut numbered, mut phis, mut users) =
            <(BlockCursor, BlockCursor, BlockCursor)>::default();
        for window in Window::all(function) {
            let with_extras = window.select(columns.extras, |extra| extra != 0);
            for inst in with_extras.those(|inst| columns.extras_of(inst).0 != InstNumber::default())
            {
                if !matches!(function.opcode(inst), Opcode::DBG_PHI | Opcode::DBG_INSTR_REF) {
                    self.index(columns.extras_of(inst).0, inst, numbered.seek(function, inst));
                }
            }
            for inst in window.select(columns.opcodes, |opcode| opcode == Opcode::DBG_PHI) {
                let number = function.operand(inst, 1).and_then(Operand::as_imm);
                if let Some(number) = number.and_then(|number| u32::try_from(number).ok()) {
                    self.index(InstNumber(number), inst, phis.seek(function, inst));
                }
            }
        }
        for window in Window::all(function) {
            for inst in window.select(columns.opcodes, |opcode| opcode == Opcode::DBG_INSTR_REF) {
                let (block, operands) = (users.seek(function, inst), function.operand_list(inst));
                self.by_inst[inst.index()] = (self.uses.len() + self.wanted.len()) as u32;
                self.wanted.extend((2..function.operand_count(inst)).map(|index| {
                    match operands.get(index) {
                        Some(Operand::ValueRef(value)) => (Some((value, Bytes::ALL)), block),
                        _ => (None, block),
                    }
                }));
            }
            let mut wanted = std::mem::take(&mut self.wanted);
            // In a loop of their own, several look-ups can wait for memory at once.
            if !function.substitutions().is_empty() {
                for (end, _) in &mut wanted {
                    *end = end.and_then(|(value, _)| self.follow(function, value));
                }
            }
            for (end, block) in wanted.drain(..) {
                let found = self.find(function, end, block);
                self.uses.push(found);
            }
            self.wanted = wanted;
        }
    }

    #[inline]
    fn index(&mut self, number: InstNumber, inst: Inst, block: Block) {
        let fresh = self.numbered.len();
        let row = self.by_number.get_or_insert(number.0, fresh).unwrap_or(fresh as u32);
        match self.numbered.get_mut(row as usize) {
            Some(earlier) => earlier.block = None,
            None => self.numbered.push(Numbered { inst, block: Some(block), first_target: NONE }),
        }
        self.by_inst[inst.index()] = row;
    }

    fn find(&mut self, function: &Function, end: ChainEnd, block: Block) -> Option<Use> {
        let (value, wanted) = end?;
        let row = self.by_number.get(value.number.0)? as usize;
        let numbered = self.numbered[row];
        let operand =
            if function.opcode(numbered.inst) == Opcode::DBG_PHI { 0 } else { value.operand };
        let existing = self
            .targets_from(numbered.first_target)
            .find(|found| self.targets[found.index()].operand == operand);
        let reference = match existing {
            Some(reference) => reference,
            None => {
                let site = Site::of(function, numbered.inst, operand)?;
                let readable = match site {
                    // Writing one or two bytes leaves the rest of a register to some other value.
                    Site::Register(part) if part.offset == 0 && part.bytes >= 4 => {
                        function.target().root_bytes(part.root)
                    }
                    _ => site.bytes().count,
                };
                let next_of_number = std::mem::replace(
                    &mut self.numbered[row].first_target,
                    self.targets.len() as u32,
                );
                self.targets.push(Target {
                    operand,
                    bytes: site.bytes(),
                    readable,
                    is_shared: false,
                    is_defined: false,
                    next_of_number,
                    first_waiter: NONE,
                });
                Reference::new(self.targets.len() - 1)
            }
        };
        let target = &mut self.targets[reference.index()];
        target.is_shared |= numbered.block != Some(block);
        let bytes = target.bytes.part(wanted)?;
        Some(Use {
            reference,
            bytes,
            readable: if bytes == target.bytes { target.readable } else { bytes.count },
        })
    }

    /// Each substitution's end is worked out once, however many chains pass through it.
    #[inline]
    fn follow(&mut self, function: &Function, mut value: ValueRef) -> ChainEnd {
        let (substitutions, target) = (function.substitutions(), function.target());
        let mut end = loop {
            let Some(row) = substitutions.row_of(value) else { break Some((value, Bytes::ALL)) };
            if let Some(end) = self.chain_ends[row] {
                break end;
            }
            self.chain.push(row);
            value = substitutions.get(row).to;
        };
        let bytes_of = |subreg: u32| {
            if subreg == 0 {
                return Some(Bytes::ALL);
            }
            let index = SubRegIndex(
                u8::try_from(subreg)
                    .ok()
                    .filter(|&index| usize::from(index) < target.sub_reg_index_count())?,
            );
            let whole_bytes =
                |bits: u32| u8::try_from(bits / 8).ok().filter(|_| bits.is_multiple_of(8));
            Some(Bytes {
                offset: whole_bytes(target.sub_reg_offset_bits(index)?)?,
                count: whole_bytes(target.sub_reg_size_bits(index)?)?,
            })
        };
        while let Some(row) = self.chain.pop() {
            end = end.and_then(|(value, bytes)| {
                Some((value, bytes.part(bytes_of(substitutions.get(row).subreg)?)?))
            });
            self.chain_ends[row] = Some(end);
        }
        end
    }

    fn targets_from(&self, first: u32) -> impl Iterator<Item = Reference> + '_ {
        let some = |row: u32| (row != NONE).then_some(Reference(row));
        std::iter::successors(some(first), move |&reference| self.next_of_number(reference))
    }

    /// The first reference that an instruction other than a `DBG_INSTR_REF` defines.
    #[inline]
    pub(super) fn first_defined_by(&self, inst: Inst) -> Option<Reference> {
        self.targets_from(
            self.numbered.get(*self.by_inst.get(inst.index())? as usize)?.first_target,
        )
        .next()
    }

    /// The next reference with the same definition.
    #[inline]
    pub(super) fn next_of_number(&self, reference: Reference) -> Option<Reference> {
        Some(Reference(self.targets[reference.index()].next_of_number))
            .filter(|next| next.0 != NONE)
    }

    /// What value `index` of a `DBG_INSTR_REF` means, unless it was optimised out.
    #[inline]
    pub(super) fn used_by(&self, inst: Inst, index: usize) -> Option<Use> {
        *self.uses.get(*self.by_inst.get(inst.index())? as usize + index)?
    }

    pub(super) fn add_waiter(&mut self, reference: Reference, variable: VariableId, operand: u16) {
        if !self.waiting.insert((reference, variable, operand)) {
            return;
        }
        let next = std::mem::replace(
            &mut self.targets[reference.index()].first_waiter,
            self.waiters.len() as u32,
        );
        self.waiters.push((variable, operand, next));
    }

    #[inline]
    pub(super) fn waiters(
        &self,
        reference: Reference,
    ) -> impl Iterator<Item = (VariableId, u16)> + '_ {
        let first = self.waiters.get(self.targets[reference.index()].first_waiter as usize);
        std::iter::successors(first, |&&(.., next)| self.waiters.get(next as usize))
            .map(|&(variable, operand, _)| (variable, operand))
    }
}
