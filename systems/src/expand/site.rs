//! What a rule works with: one pseudo, and the means to describe its replacement.

use std::borrow::Cow;

use mirecs_engine::ir::{
    Block, Function, Inst, InstFlags, InstRow, MemoryAccess, MemoryFlags, MemoryList, MemoryTarget,
    Operand, OperandKind, Referent, Reg, RegFlags, RegOperand, StoredOperand, Symbol,
};
use mirecs_engine::table::{Id, Span};
use mirecs_engine::target::{Opcode, OpcodeFlags, PhysReg, SubRegIndex};

use super::Subtarget;
use super::plan::{Branch, Definition, Plan, Split};
use crate::Diagnostic;

/// Why a pseudo cannot be expanded.
#[derive(Debug)]
pub enum Fault {
    /// There is no expansion for its opcode.
    Unsupported,
    /// The operand with this index is not of the kind named.
    Operand(usize, &'static str),
    /// This instance of it has no expansion, for the reason given.
    Because(Cow<'static, str>),
}

impl From<&'static str> for Box<Fault> {
    fn from(reason: &'static str) -> Self {
        Self::new(Fault::Because(reason.into()))
    }
}

impl Fault {
    /// The error for the pseudo `inst`.
    pub fn at(&self, function: &Function, inst: Inst) -> Diagnostic {
        let name = function.target().opcode_name(function.opcode(inst));
        let (rule, reason) = match self {
            Self::Unsupported => ("unsupported-pseudo", "it is not supported".into()),
            Self::Operand(index, kind) => {
                ("malformed-pseudo", format!("operand {index} is not {kind}").into())
            }
            Self::Because(reason) => ("unexpandable-pseudo", reason.clone()),
        };
        Diagnostic::new(rule, format!("cannot expand {name}: {reason}")).at(function, inst)
    }
}

/// The result of a rule, or of a step in one. The fault is boxed to keep success in registers.
pub type Outcome<T = ()> = Result<T, Box<Fault>>;

/// A physical register with the flags of the operand that names it.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    pub reg: PhysReg,
    pub flags: RegFlags,
}

impl Register {
    /// The operand as it stood.
    #[inline]
    pub fn operand(self) -> Operand {
        Operand::register(self.reg, self.flags)
    }

    /// A use that is not the last, as when the expansion reads the register again.
    #[inline]
    pub fn read(self) -> Operand {
        Operand::register(self.reg, self.flags & RegFlags::UNDEF)
    }

    /// Another register, with the same flags.
    #[inline]
    pub fn with_reg(self, reg: PhysReg) -> Self {
        Self { reg, ..self }
    }

    /// The same register, without some flags.
    #[inline]
    pub fn without(self, flags: RegFlags) -> Self {
        Self { flags: self.flags - flags, ..self }
    }

    /// Whether it is `killed` or `dead`.
    #[inline]
    pub fn is_last(self) -> bool {
        self.flags.contains(RegFlags::LAST)
    }
}

/// The last use of a register.
#[inline]
pub fn killed(reg: PhysReg) -> Operand {
    Operand::register(reg, RegFlags::LAST)
}

/// A use of a register whose value does not matter.
#[inline]
pub fn undef(reg: PhysReg) -> Operand {
    Operand::register(reg, RegFlags::UNDEF)
}

/// One pseudo on its way to being replaced.
///
/// A rule gives the new instructions in order. One of them is the heir, made by [`Self::complete`],
/// which takes over the pseudo's implicit operands, memory operands and records. All take its flags
/// and location. A rule that gives none deletes the pseudo.
pub struct Site<'a> {
    /// The function. A rule may intern into it, and must not change it otherwise.
    pub function: &'a mut Function,
    pub subtarget: &'a Subtarget,
    pub inst: Inst,
    /// One more implicit operand for the heir.
    pub also: Option<Operand>,
    /// The register that holds the pseudo's result, when its own destination is never written.
    pub stand_in: Option<PhysReg>,
    pub(super) plan: &'a mut Plan,
    pub(super) first_row: usize,
    pub(super) first_split: usize,
    pub(super) heir: Option<usize>,
    /// The row of the header of the bundle that is being filled.
    pub(super) bundle: Option<usize>,
    pub(super) is_numbered: bool,
    /// The pseudo stays, or only its opcode changes.
    pub(super) is_settled: bool,
}

/// Reading the pseudo.
impl<'a> Site<'a> {
    #[inline]
    pub fn new(
        function: &'a mut Function,
        subtarget: &'a Subtarget,
        plan: &'a mut Plan,
        inst: Inst,
    ) -> Self {
        plan.definitions.clear();
        Self {
            is_numbered: function.number(inst).is_some(),
            first_row: plan.rows.len(),
            first_split: plan.splits.len(),
            function,
            subtarget,
            inst,
            also: None,
            stand_in: None,
            plan,
            heir: None,
            bundle: None,
            is_settled: false,
        }
    }

    #[inline]
    pub fn opcode(&self) -> Opcode {
        self.function.opcode(self.inst)
    }

    #[inline]
    pub fn operand_count(&self) -> usize {
        self.function.operand_count(self.inst)
    }

    #[inline(always)]
    fn typed<T>(
        &self,
        index: usize,
        kind: &'static str,
        view: impl FnOnce(Operand) -> Option<T>,
    ) -> Outcome<T> {
        #[cold]
        fn fault(index: usize, kind: &'static str) -> Box<Fault> {
            Box::new(Fault::Operand(index, kind))
        }
        self.function.operand(self.inst, index).and_then(view).ok_or_else(|| fault(index, kind))
    }

    #[inline(always)]
    pub fn operand(&self, index: usize) -> Outcome<Operand> {
        self.typed(index, "present", Some)
    }

    /// `N` operands, from `first` on.
    #[inline(always)]
    pub fn operands<const N: usize>(&self, first: usize) -> Outcome<[Operand; N]> {
        let mut operands = [Operand::NO_REG; N];
        for (index, operand) in (first..).zip(&mut operands) {
            *operand = self.operand(index)?;
        }
        Ok(operands)
    }

    #[inline(always)]
    pub fn register(&self, index: usize) -> Outcome<Register> {
        self.typed(index, "a physical register", |operand| match operand.as_reg()? {
            RegOperand { reg: Reg::Physical(reg), sub: SubRegIndex::NONE, flags, .. } => {
                Some(Register { reg, flags }).filter(|_| reg != PhysReg::NONE)
            }
            _ => None,
        })
    }

    #[inline(always)]
    pub fn integer(&self, index: usize) -> Outcome<i64> {
        self.typed(index, "an integer", Operand::as_imm)
    }

    pub fn symbol(&self, index: usize) -> Outcome<Symbol> {
        self.typed(index, "a symbol", |operand| match operand {
            Operand::Symbol(id) => Some(self.function.symbols[id]),
            _ => None,
        })
    }

    /// The global that the pseudo's memory operand names.
    pub fn accessed_global(&mut self) -> Outcome<Symbol> {
        let name = accessed_global(self.function, self.inst).map(str::to_owned);
        let name = self.function.strings.intern(&name.ok_or("no memory operand names its global")?);
        Ok(Symbol { referent: Referent::Global(name), offset: 0, target_flags: 0 })
    }
}

/// Describing the replacement.
impl Site<'_> {
    /// Leaves the instruction as it is.
    pub fn keep(&mut self) -> Outcome {
        self.is_settled = true;
        Ok(())
    }

    /// Changes the opcode alone. The new one has the same operands, implicit ones included.
    #[inline]
    pub fn rename(&mut self, opcode: Opcode) -> Outcome {
        self.plan.renames.push((self.inst, opcode));
        self.keep()
    }

    /// Changes the opcode and adds a zero after the `explicit` operands, of which the first is the result, if that is
    /// all that [`Self::complete`] would come to. It is several times faster.
    #[inline]
    pub fn try_adding_zero(&mut self, real: Opcode, explicit: usize) -> bool {
        let (columns, inst) = (self.function.columns(), self.inst);
        let (operands, real_descriptor) =
            (columns.operands(inst), self.function.target().descriptor(real));
        let is_def = |operand: StoredOperand| {
            operand.kind == OperandKind::Physical && operand.flags.contains(RegFlags::DEF)
        };
        // Such an operand moves up by one, so a reference to it would need a substitution.
        let is_implied = |(index, reg): (usize, &PhysReg)| {
            let operand = operands.at(index);
            is_def(operand)
                && operand.whole_register() == reg.index()
                && operand.flags.contains(RegFlags::IMPLICIT)
                && !self.is_numbered
        };
        let has_plain_extras = || {
            let (_, memory, is_annotated) = columns.extras_of(inst);
            memory == MemoryList::default() && !is_annotated
        };
        self.is_settled = operands.count() == explicit + real_descriptor.implicit_defs().len()
            && real_descriptor.implicit_uses().is_empty()
            && is_def(operands.at(0))
            && (explicit..).zip(real_descriptor.implicit_defs()).all(is_implied)
            && !columns.inst_flags[inst.index()].intersects(BUNDLED)
            && (columns.extras[inst.index()] == 0 || has_plain_extras());
        if self.is_settled {
            self.plan.added_zeros.push((inst, real, explicit as u16));
        }
        self.is_settled
    }

    /// Gives an instruction that is no pseudo other operands, which define the same registers.
    pub fn amend(&mut self, inst: Inst, operands: &[Operand]) {
        let row = self.function.with_operands(self.function.row(inst), operands);
        self.plan.amendments.push((inst, row));
    }

    /// Adds an instruction. The implicit operands of its descriptor need not be given.
    pub fn emit(&mut self, opcode: Opcode, operands: &[Operand]) {
        self.push(opcode, operands, usize::MAX);
    }

    /// Adds the heir. It takes the operands that follow those of the pseudo's descriptor.
    #[inline]
    pub fn complete(&mut self, opcode: Opcode, operands: &[Operand]) -> Outcome {
        let declared = self.function.target().descriptor(self.opcode()).operands().len();
        self.complete_from(declared, opcode, operands)
    }

    /// Adds the heir. It takes the pseudo's operands from index `inherited` on.
    pub fn complete_from(&mut self, inherited: usize, opcode: Opcode, own: &[Operand]) -> Outcome {
        /// More than any rule adds to the inherited operands.
        const ROOM: usize = 64;
        if self.operand_count() > Function::MAX_OPERANDS - ROOM {
            return Err("it has too many operands".into());
        }
        self.heir = Some(self.plan.rows.len());
        self.push(opcode, own, inherited);
        self.share_memory();
        Ok(())
    }

    /// Gives the latest instruction the pseudo's memory operands, if it can make those accesses.
    #[inline]
    pub fn share_memory(&mut self) {
        let list = self.function.memory_list(self.inst);
        if list == MemoryList::default() {
            return;
        }
        let able = self.function.target().flags(self.plan.latest_opcode);
        let is_possible = |access: &MemoryAccess| {
            (able.contains(OpcodeFlags::MAY_LOAD) || !access.flags.contains(MemoryFlags::LOAD))
                && (able.contains(OpcodeFlags::MAY_STORE)
                    || !access.flags.contains(MemoryFlags::STORE))
        };
        if self.function.memory_lists[list].iter().all(is_possible) {
            self.set_memory(list);
        }
    }

    /// Gives the latest instruction what `change` makes of the pseudo's one memory operand.
    pub fn derive_memory(&mut self, change: impl FnOnce(MemoryAccess) -> MemoryAccess) {
        if let &[access] = self.function.memory(self.inst) {
            let list = self.function.memory_lists.intern(&[change(access)]);
            self.set_memory(list);
        }
    }

    fn set_memory(&mut self, list: MemoryList) {
        if let Some(row) = self.plan.rows.last_mut() {
            self.function.set_memory(row, list);
        }
    }

    /// Gives the latest instruction flags beyond the pseudo's.
    pub fn add_flags(&mut self, flags: InstFlags) {
        if let Some(row) = self.plan.rows.last_mut() {
            *row = row.with_flags(flags | (self.function.flags(self.inst) - BUNDLED));
        }
    }

    /// An operand for a symbolic address.
    pub fn address(&mut self, symbol: Symbol) -> Operand {
        Operand::Symbol(self.function.symbols.intern(symbol))
    }

    /// The entry of the constant pool for an IR constant, such as `ptr null`.
    pub fn pooled(&mut self, value: &str, alignment: u32) -> Referent {
        let added = self.plan.constants.intern((self.function.strings.intern(value), alignment));
        Referent::ConstantPool(self.function.constants.len() as u32 + added.0)
    }

    /// The blocks that the next `N` calls of [`Self::end_block`] begin.
    pub fn next_blocks<const N: usize>(&self) -> [Block; N] {
        let first = self.function.block_count() + self.plan.splits.len();
        std::array::from_fn(|index| Block::new(first + index))
    }

    /// Ends the block with edges to one or two of [`Self::next_blocks`], and begins another.
    /// The last that a rule begins holds what followed the pseudo.
    pub fn end_block(&mut self, successors: &[Block]) {
        let successors = [successors[0], successors[successors.len() - 1]];
        self.plan.splits.push(Split { row: self.plan.rows.len() as u32, successors });
    }

    /// Adds a branch to one of [`Self::next_blocks`], with all its operands.
    pub fn branch(&mut self, opcode: Opcode, operands: &[Operand]) {
        // Its block does not exist yet, so the operands wait outside the function.
        let operands = Span::append(&mut self.plan.branch_operands, operands.iter().copied());
        self.plan.branches.push(Branch { row: self.plan.rows.len() as u32, operands });
        let row = self.function.new_row(opcode, &[]);
        self.place(opcode, row);
    }

    fn push(&mut self, opcode: Opcode, own: &[Operand], inherited: usize) {
        let descriptor = self.function.target().descriptor(opcode);
        let is_heir = inherited != usize::MAX;
        let is_plain = descriptor.implicit_defs().is_empty()
            && descriptor.implicit_uses().is_empty()
            && inherited >= self.operand_count()
            && !(is_heir && self.also.is_some())
            && self.bundle.is_none();
        let operands = if is_plain {
            own
        } else {
            self.gather_operands(descriptor, own, inherited);
            self.plan.operands.extend(self.also.filter(|_| is_heir));
            self.join_bundle();
            &self.plan.operands
        };
        if self.is_numbered && !descriptor.flags().contains(OpcodeFlags::META) {
            let row = self.plan.rows.len();
            self.plan.definitions.extend((0..).zip(operands).filter_map(|(operand, found)| {
                let reg =
                    found.as_physical().filter(|_| found.as_reg().is_some_and(|r| r.is_def()));
                Some(Definition { row, operand, reg: reg? })
            }));
        }
        let row = self.function.new_row(opcode, operands);
        self.place(opcode, row);
    }

    #[inline]
    pub(super) fn place(&mut self, opcode: Opcode, row: InstRow) {
        let (function, inst) = (&*self.function, self.inst);
        let row = row.with_flags(function.flags(inst) - BUNDLED);
        let row = row.with_location(function.debug_loc(inst));
        self.plan.rows.push(row.with_source_line(function.source_line(inst)));
        self.plan.latest_opcode = opcode;
    }
}

/// The flags that tie an instruction to its neighbours.
pub const BUNDLED: InstFlags = InstFlags::BUNDLED_WITH_PREVIOUS.union(InstFlags::BUNDLED_WITH_NEXT);

/// The global that an instruction's first memory operand names, as spelt after the `@`.
pub fn accessed_global(function: &Function, inst: Inst) -> Option<&str> {
    match function.memory(inst).first()?.target {
        MemoryTarget::Ir(pointer) => function.strings[pointer].strip_prefix('@'),
        _ => None,
    }
}
