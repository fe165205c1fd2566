//! Checking an instruction's operands against its descriptor, and completing them from it.

use std::iter::zip;

use super::forms::Pending;
use super::live_ins::{Access, Exposure};
use super::pools::{Definition, Pools};
use crate::ir::{Function, OperandKind, RegFlags, StoredOperand};
use crate::table::Span;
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

/// The builder's physical registers are whole, and have no ties of their own.
#[inline(always)]
fn physical(operand: StoredOperand) -> PhysReg {
    PhysReg(operand.whole_register() as u16)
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
    pub explicit: &'a [Pending],
    pub trailing: &'a [StoredOperand],
    /// By virtual register.
    pub definitions: &'a mut [Definition],
    /// Its function's first row of values, whose classes it narrows.
    pub first_value: usize,
    pub pools: &'a mut Pools,
}

impl Fitter<'_> {
    /// Appends the operands in MIR's order: explicit ones, any mask, the opcode's implicit ones, and the host's.
    #[inline]
    pub fn record(mut self) -> Result<(), String> {
        if self.opcode <= Opcode::G_PHI && !takes_operands_from_host(self.opcode) {
            return Err(format!("{} cannot be added as an instruction", self.name()));
        }
        let (descriptor, start) = (self.target.descriptor(self.opcode), self.pools.operands.len());
        let infos = descriptor.operands();
        if self.explicit.len() != infos.len()
            && let Some(complaint) = self.miscount()
        {
            return Err(complaint);
        }
        for (index, (operand, info)) in zip(self.explicit, infos).enumerate() {
            let operand = operand.stored();
            let outcome = match index < descriptor.def_count() {
                true => self.result(operand, info, index),
                false => self.input(operand, info, start),
            };
            if let Err(misfit) = outcome {
                return Err(misfit.complaint(self.target, self.opcode, index));
            }
        }
        self.explicit[infos.len()..].iter().for_each(|operand| self.push(operand.stored()));
        if descriptor.flags().contains(OpcodeFlags::CALL) {
            let mask = self.trailing.iter().find(|operand| operand.kind == OperandKind::Mask);
            let payload = mask.map_or_else(|| c_mask(self.triple).0.into(), |mask| mask.payload);
            self.push(StoredOperand { kind: OperandKind::Mask, flags: RegFlags::DEF, payload });
        }
        let own = self.pools.operands.len();
        for &reg in descriptor.implicit_defs() {
            self.push_physical(reg, RegFlags::IMPLICIT | RegFlags::DEF);
        }
        for &reg in descriptor.implicit_uses() {
            self.push_physical(reg, RegFlags::IMPLICIT);
        }
        if !self.trailing.is_empty() {
            self.push_trailing(own)?;
        }
        if self.pools.operands.len() - start > Function::MAX_OPERANDS {
            return Err(format!("an instruction has at most {} operands", Function::MAX_OPERANDS));
        }
        Ok(())
    }

    #[inline(always)]
    fn name(&self) -> &'static str {
        self.target.opcode_name(self.opcode)
    }

    #[inline(always)]
    fn push(&mut self, operand: StoredOperand) {
        match operand.kind {
            OperandKind::Physical => self.push_physical(physical(operand), operand.flags),
            _ => self.pools.push_operand(operand),
        }
    }

    #[inline(always)]
    fn push_physical(&mut self, reg: PhysReg, flags: RegFlags) {
        if let Some(access) = Access::new(self.triple, reg, flags) {
            self.exposure.note(self.block, access);
        }
        let (kind, payload) = (OperandKind::Physical, u32::from(reg.0) << 8);
        self.pools.operands.push(StoredOperand { kind, flags, payload });
    }

    /// Appends the host's implicit operands, unless they are among the opcode's, which begin at row `own`.
    #[inline(always)]
    fn push_trailing(&mut self, own: usize) -> Result<(), String> {
        let own = own..self.pools.operands.len();
        let is_call = self.target.flags(self.opcode).contains(OpcodeFlags::CALL);
        for operand in self.trailing {
            match operand.kind {
                OperandKind::Mask if is_call => {}
                OperandKind::Mask => {
                    return Err(format!("{} is no call, so it takes no mask", self.name()));
                }
                OperandKind::Physical if self.pools.operands[own.clone()].contains(operand) => {}
                OperandKind::Physical => self.push_physical(physical(*operand), operand.flags),
                _ => return Err("an implicit operand is a physical register: use `fixed`".into()),
            }
        }
        Ok(())
    }

    /// Checks and appends explicit operand `index`, which the instruction writes.
    #[inline(always)]
    fn result(
        &mut self,
        mut operand: StoredOperand,
        info: &OperandInfo,
        index: usize,
    ) -> Result<(), Misfit> {
        operand.flags |= RegFlags::DEF;
        operand.flags.set(RegFlags::EARLY_CLOBBER, info.is_early_clobber());
        match operand.kind {
            OperandKind::Virtual => {
                self.value(operand, info)?;
                let definition = self.definitions.get_mut(operand.whole_register());
                *definition.filter(|it| **it == Definition::Missing).ok_or(Misfit::Redefined)? =
                    Definition::Inst(self.block.end, index as u32);
                Ok(())
            }
            OperandKind::Physical => self.register(operand, info),
            _ => Err(Misfit::NotRegister),
        }
    }

    /// Checks and appends an explicit input of the instruction whose operands begin at `start`.
    #[inline(always)]
    fn input(
        &mut self,
        operand: StoredOperand,
        info: &OperandInfo,
        start: usize,
    ) -> Result<(), Misfit> {
        if !matches!(operand.kind, OperandKind::Virtual | OperandKind::Physical) {
            if info.class().is_some() && operand.kind != OperandKind::Frame {
                return Err(Misfit::NotRegister);
            }
            self.pools.push_operand(operand);
            return Ok(());
        }
        if let Some(def) = info.tied_to()
            && let written @ StoredOperand { kind: OperandKind::Physical, .. } =
                self.pools.operands[start + def]
            && (operand.kind, operand.payload) != (written.kind, written.payload)
        {
            return Err(Misfit::NotTiedTo(def as u8));
        }
        match operand.kind {
            OperandKind::Virtual => self.value(operand, info),
            _ => self.register(operand, info),
        }
    }

    /// Appends a physical register, if its operand can take it.
    #[inline(always)]
    fn register(&mut self, operand: StoredOperand, info: &OperandInfo) -> Result<(), Misfit> {
        match (physical(operand), class_wanted(info)?) {
            (PhysReg::NONE, _) => {
                // LLVM leaves the parts of an `LEA`'s address untyped.
                let is_address =
                    matches!(info.operand_type(), OperandType::Memory | OperandType::Unknown);
                if (operand.flags.contains(RegFlags::DEF) || !is_address) && !info.is_optional_def()
                {
                    return Err(Misfit::IsNoReg);
                }
                self.pools.operands.push(operand);
            }
            (reg, Some(class)) if !self.target.class_contains(class, reg) => {
                return Err(Misfit::RegisterOutside(class, reg));
            }
            (reg, _) => self.push_physical(reg, operand.flags),
        }
        Ok(())
    }

    /// Appends a value, and narrows it to the class that its operand wants.
    #[inline(always)]
    fn value(&mut self, operand: StoredOperand, info: &OperandInfo) -> Result<(), Misfit> {
        let class = &mut self.pools.values[self.first_value + (operand.payload >> 8) as usize];
        if let Some(wanted) = class_wanted(info)?.filter(|wanted| wanted != class) {
            let narrowed = match SubRegIndex(operand.payload as u8) {
                SubRegIndex::NONE => self.target.common_subclass(*class, wanted),
                sub => self.target.matching_superclass(*class, sub, wanted),
            };
            *class = narrowed.ok_or(Misfit::ValueOutside(wanted, *class))?;
        }
        self.pools.operands.push(operand);
        Ok(())
    }

    /// What is wrong with the number of explicit operands.
    #[inline(always)]
    fn miscount(&self) -> Option<String> {
        let descriptor = self.target.descriptor(self.opcode);
        let (count, wanted) = (self.explicit.len(), descriptor.operands().len());
        let is_variadic = || descriptor.flags().contains(OpcodeFlags::VARIADIC);
        (count < wanted || (count > wanted && !is_variadic()))
            .then(|| format!("{} takes {wanted} operands, but has {count}", self.name()))
    }
}

/// The class, if any, of an operand that can be a register.
#[inline(always)]
fn class_wanted(info: &OperandInfo) -> Result<Option<RegClass>, Misfit> {
    match (info.class(), info.operand_type()) {
        (class @ Some(_), _) | (class, OperandType::Unknown | OperandType::Register) => Ok(class),
        _ => Err(Misfit::IsRegister),
    }
}

impl Misfit {
    #[cold]
    fn complaint(self, target: &Target, opcode: Opcode, index: usize) -> String {
        let class = |class| target.class_name(class);
        let fault = match self {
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
        format!("operand {index} of {} {fault}", target.opcode_name(opcode))
    }
}
