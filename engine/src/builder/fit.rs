//! Checking an instruction's operands against its descriptor, and completing them from it.

use super::live_ins::Exposure;
use super::pools::{Definition, RecordedValue};
use crate::ir::{Function, Operand, OperandTable, Reg, RegFlags, RegOperand, VirtReg};
use crate::table::{Id, Span};
use crate::target::{
    Arch, ObjectFormat, Opcode, OpcodeFlags, OperandInfo, OperandType, PhysReg, RegClass,
    RegMaskId, SubRegIndex, Target, Triple,
};

/// What a call preserves under the platform's C convention.
fn c_mask(triple: Triple) -> RegMaskId {
    let name = match (triple.arch, triple.format) {
        (Arch::X86_64, ObjectFormat::Coff) => "csr_win64",
        (Arch::X86_64, _) => "csr_64",
        (Arch::AArch64, ObjectFormat::Elf) => "csr_aarch64_aapcs",
        (Arch::AArch64, ObjectFormat::MachO) => "csr_darwin_aarch64_aapcs",
        (Arch::AArch64, ObjectFormat::Coff) => "csr_win_aarch64_aapcs",
    };
    triple.target().mask_by_name(name).expect("LLVM has a mask for each platform")
}

/// Of the opcodes that all targets share, the others are the builder's own to add, or need operands that it lacks.
fn takes_operands_from_host(opcode: Opcode) -> bool {
    matches!(
        opcode,
        Opcode::COPY
            | Opcode::IMPLICIT_DEF
            | Opcode::KILL
            | Opcode::SUBREG_TO_REG
            | Opcode::INSERT_SUBREG
            | Opcode::REG_SEQUENCE
            | Opcode::FAKE_USE
            | Opcode::MEMBARRIER
    )
}

/// Whether an operand follows the explicit ones, wherever the host wrote it.
#[inline(always)]
fn is_trailing(operand: &Operand) -> bool {
    match operand {
        Operand::Reg(register) => register.flags.contains(RegFlags::IMPLICIT),
        other => matches!(other, Operand::Mask(_)),
    }
}

/// What is wrong with an explicit operand.
#[derive(Clone, Copy)]
enum Misfit {
    NotRegister,
    IsRegister,
    IsNoReg,
    NotTiedTo(u8),
    RegisterOutside(RegClass, PhysReg),
    ValueOutside(RegClass, RegClass),
    Redefined,
}

/// One instruction on its way into the pools.
pub(super) struct Fitter<'a> {
    pub triple: Triple,
    pub target: &'static Target,
    pub opcode: Opcode,
    /// The rows of its block so far. It will have the next.
    pub block: Span,
    pub exposure: &'a mut Exposure,
    /// Its operands, as the host gave them.
    pub pending: &'a [Operand],
    /// Its function's values, whose classes it narrows.
    pub values: &'a mut [RecordedValue],
    pub recorded: &'a mut OperandTable,
}

impl Fitter<'_> {
    /// Appends the operands in MIR's order: explicit ones, any mask, the opcode's implicit ones, and the host's.
    #[inline]
    pub fn record(mut self) -> Result<(), String> {
        if self.opcode <= Opcode::G_PHI && !takes_operands_from_host(self.opcode) {
            return Err(format!("{} cannot be added as an instruction", self.name()));
        }
        let (descriptor, start) = (self.target.descriptor(self.opcode), self.recorded.len());
        let (infos, mut count) = (descriptor.operands(), 0);
        for operand in self.pending.iter().filter(|operand| !is_trailing(operand)) {
            match infos.get(count) {
                Some(info) => {
                    let is_def = count < descriptor.def_count();
                    if let Err(misfit) = self.explicit(operand, info, start, count, is_def) {
                        return Err(self.complaint(count, misfit));
                    }
                }
                None => self.push(*operand),
            }
            count += 1;
        }
        if count != infos.len()
            && let Some(complaint) = self.miscount(count)
        {
            return Err(complaint);
        }
        if descriptor.flags().contains(OpcodeFlags::CALL) {
            let mask = self.pending.iter().find(|operand| matches!(operand, Operand::Mask(_)));
            self.push(mask.copied().unwrap_or_else(|| Operand::Mask(c_mask(self.triple))));
        }
        let own = self.recorded.len();
        for &reg in descriptor.implicit_defs() {
            self.push_physical(reg, RegFlags::IMPLICIT | RegFlags::DEF);
        }
        for &reg in descriptor.implicit_uses() {
            self.push_physical(reg, RegFlags::IMPLICIT);
        }
        if count < self.pending.len() {
            self.trailing(own)?;
        }
        if self.recorded.len() - start > Function::MAX_OPERANDS {
            return Err(format!("an instruction has at most {} operands", Function::MAX_OPERANDS));
        }
        Ok(())
    }

    fn name(&self) -> &str {
        self.target.opcode_name(self.opcode)
    }

    /// For the rarer operands, whose kind is not known here.
    #[inline(never)]
    fn push(&mut self, operand: Operand) {
        match operand {
            Operand::Reg(RegOperand { reg: Reg::Physical(reg), flags, .. }) => {
                self.push_physical(reg, flags)
            }
            _ => self.recorded.push(operand),
        }
    }

    #[inline(always)]
    fn push_physical(&mut self, reg: PhysReg, flags: RegFlags) {
        if reg != PhysReg::NONE {
            self.exposure.note(self.triple, self.target, self.block, reg, flags);
        }
        self.recorded.push(Operand::register(reg, flags));
    }

    /// Appends the host's implicit operands, unless they are among the opcode's, which begin at row `own`.
    fn trailing(&mut self, own: usize) -> Result<(), String> {
        let own = own..self.recorded.len();
        let is_call = self.target.flags(self.opcode).contains(OpcodeFlags::CALL);
        for &operand in self.pending.iter().filter(|operand| is_trailing(operand)) {
            match operand.as_reg() {
                None if is_call => {}
                None => return Err(format!("{} is no call, so it takes no mask", self.name())),
                Some(RegOperand { reg: Reg::Virtual(_), .. }) => {
                    return Err("an implicit operand is a physical register: use `fixed`".into());
                }
                Some(_) if own.clone().any(|row| self.recorded.get(row) == operand) => {}
                Some(_) => self.push(operand),
            }
        }
        Ok(())
    }

    /// Checks and appends explicit operand `index` of the instruction whose operands begin at `start`.
    #[inline(always)]
    fn explicit(
        &mut self,
        operand: &Operand,
        info: &OperandInfo,
        start: usize,
        index: usize,
        is_def: bool,
    ) -> Result<(), Misfit> {
        let class = info.class();
        let &Operand::Reg(RegOperand { reg, sub, mut flags, .. }) = operand else {
            if is_def || (class.is_some() && !matches!(operand, Operand::Frame(_))) {
                return Err(Misfit::NotRegister);
            }
            match *operand {
                Operand::Imm(value) => self.recorded.push(Operand::Imm(value)),
                other => self.push(other),
            }
            return Ok(());
        };
        if is_def {
            flags |= RegFlags::DEF;
            flags.set(RegFlags::EARLY_CLOBBER, info.is_early_clobber());
        }
        let ty = || info.operand_type();
        if class.is_none() && !matches!(ty(), OperandType::Unknown | OperandType::Register) {
            return Err(Misfit::IsRegister);
        }
        if let Some(def) = info.tied_to()
            && let Some(written) = self.recorded.physical(start + def)
            && reg != written.into()
        {
            return Err(Misfit::NotTiedTo(def as u8));
        }
        match (reg, class) {
            (Reg::Virtual(value), _) => {
                self.value(value, sub, class, is_def.then_some(index))?;
                self.recorded.push(Operand::Reg(RegOperand { reg, sub, flags, tied_def: None }));
            }
            (Reg::Physical(PhysReg::NONE), _) => {
                // LLVM leaves the parts of an `LEA`'s address untyped.
                let is_address = matches!(ty(), OperandType::Memory | OperandType::Unknown);
                if (is_def || !is_address) && !info.is_optional_def() {
                    return Err(Misfit::IsNoReg);
                }
                self.push_physical(PhysReg::NONE, flags);
            }
            (Reg::Physical(reg), Some(class)) if !self.target.class_contains(class, reg) => {
                return Err(Misfit::RegisterOutside(class, reg));
            }
            (Reg::Physical(reg), _) => self.push_physical(reg, flags),
        }
        Ok(())
    }

    /// Narrows a value to the class that its operand wants, and notes the operand that defines it.
    #[inline(always)]
    fn value(
        &mut self,
        reg: VirtReg,
        sub: SubRegIndex,
        wanted: Option<RegClass>,
        defined_by: Option<usize>,
    ) -> Result<(), Misfit> {
        let value = &mut self.values[reg.index()];
        if let Some(wanted) = wanted.filter(|&wanted| wanted != value.class) {
            let narrowed = match sub {
                SubRegIndex::NONE => self.target.common_subclass(value.class, wanted),
                sub => self.target.matching_superclass(value.class, sub, wanted),
            };
            value.class = narrowed.ok_or(Misfit::ValueOutside(wanted, value.class))?;
        }
        if let Some(index) = defined_by {
            if value.definition != Definition::Missing || sub != SubRegIndex::NONE {
                return Err(Misfit::Redefined);
            }
            value.definition = Definition::Inst(self.block.end, index as u32);
        }
        Ok(())
    }

    /// What is wrong with having `count` explicit operands.
    fn miscount(&self, count: usize) -> Option<String> {
        let descriptor = self.target.descriptor(self.opcode);
        let wanted = descriptor.operands().len();
        let is_variadic = || descriptor.flags().contains(OpcodeFlags::VARIADIC);
        (count < wanted || (count > wanted && !is_variadic()))
            .then(|| format!("{} takes {wanted} operands, but has {count}", self.name()))
    }

    #[cold]
    fn complaint(&self, index: usize, misfit: Misfit) -> String {
        let (target, class) = (self.target, |class| self.target.class_name(class));
        let fault = match misfit {
            Misfit::NotRegister => "must be a register".into(),
            Misfit::IsRegister => "cannot be a register".into(),
            Misfit::IsNoReg => "cannot be $noreg".into(),
            Misfit::NotTiedTo(def) => format!("must be the same register as operand {def}"),
            Misfit::RegisterOutside(wanted, reg) => {
                format!("must be in {}, and ${} is not", class(wanted), target.reg_name(reg))
            }
            Misfit::ValueOutside(wanted, given) => {
                format!("must be in {}, and a value in {} is not", class(wanted), class(given))
            }
            Misfit::Redefined => "must be a whole value that nothing else defines".into(),
        };
        // A missing operand makes those after it misfits.
        let count = self.pending.iter().filter(|operand| !is_trailing(operand)).count();
        self.miscount(count)
            .unwrap_or_else(|| format!("operand {index} of {} {fault}", self.name()))
    }
}
