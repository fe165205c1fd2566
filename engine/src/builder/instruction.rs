//! Adding instructions: checking their operands against the descriptor, and completing them from it.

use super::pools::{Definition, RecordedInst};
use super::{FunctionBuilder, Named, Operands, Value};
use crate::debug::{DebugLoc, InstNumber};
use crate::ir::{Cfi, CfiKind, Function, InstFlags, Operand, Reg, RegFlags, RegOperand, Str};
use crate::table::Span;
use crate::target::{
    Arch, Descriptor, ObjectFormat, Opcode, OpcodeFlags, OperandType, PhysReg, RegClass, RegMaskId,
    SubRegIndex, Triple,
};

/// A register that an instruction has written, for [`FunctionBuilder::assign`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstResult {
    pub(super) row: u32,
    pub(super) rank: usize,
}

impl InstResult {
    /// The instruction's result of this rank, from 0: explicit ones come first, then its opcode's, then [`super::implicit_def`]s.
    pub fn nth(self, rank: usize) -> Self {
        Self { rank, ..self }
    }
}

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

/// Whether an operand follows the explicit ones, wherever the host wrote it.
#[inline]
fn is_trailing(operand: &Operand) -> bool {
    match operand {
        Operand::Reg(register) => register.flags.contains(RegFlags::IMPLICIT),
        other => matches!(other, Operand::Mask(_)),
    }
}

impl FunctionBuilder<'_> {
    /// Adds an instruction with its explicit operands, definitions first, and returns its first result.
    ///
    /// A tied operand is written twice, as in MIR. The opcode's implicit operands are added.
    #[inline]
    #[track_caller]
    pub fn inst(&mut self, opcode: impl Named<Opcode>, operands: impl Operands) -> InstResult {
        let (opcode, first) = (self.resolve(opcode), self.scratch.operands.len());
        operands.add_to(self);
        self.complete(opcode, first)
    }

    /// Adds an instruction whose first operand is a new virtual register, of the class that the opcode asks for.
    #[inline]
    #[track_caller]
    pub fn value(&mut self, opcode: impl Named<Opcode>, operands: impl Operands) -> Value {
        let opcode = self.resolve(opcode).unwrap_or_default();
        let value = self.result_register(opcode);
        self.inst(opcode, (value, operands));
        value
    }

    #[track_caller]
    fn result_register(&mut self, opcode: Opcode) -> Value {
        let descriptor = self.target.descriptor(opcode);
        let result = descriptor.operands()[..descriptor.def_count()].first();
        let class = result.and_then(|result| result.class());
        if class.is_none() {
            let name = self.target.opcode_name(opcode);
            self.fail(format!("{name} states no class for a result: use `register` and `inst`"));
        }
        self.register(class.unwrap_or_default())
    }

    /// Copies what a physical register holds now to a new value: an argument, or a result in a fixed register.
    #[track_caller]
    pub fn read(&mut self, register: impl Named<PhysReg>, class: impl Named<RegClass>) -> Value {
        let (register, value) = (self.resolve(register).unwrap_or_default(), self.register(class));
        self.inst(Opcode::COPY, (value, register));
        value
    }

    /// Gives the instructions that `body` adds some flags, such as [`InstFlags::FRAME_SETUP`] in a prologue.
    pub fn with_flags<T>(&mut self, flags: InstFlags, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.flags;
        self.flags |= flags;
        let result = body(self);
        self.flags = outer;
        result
    }

    /// Tells unwinders that from here on the canonical frame address is `register + offset`.
    #[track_caller]
    pub fn cfa_is(&mut self, register: impl Named<PhysReg>, offset: i32) {
        self.cfi(CfiKind::DefCfa, register, offset);
    }

    /// Tells unwinders that from here on the caller's `register` is at `offset` from the canonical frame address.
    #[track_caller]
    pub fn saved_at(&mut self, register: impl Named<PhysReg>, offset: i32) {
        self.cfi(CfiKind::Offset, register, offset);
    }

    /// Adds a call-frame directive. Give [`super::NO_REG`] and 0 for what its kind does not take.
    #[track_caller]
    pub fn cfi(&mut self, kind: CfiKind, register: impl Named<PhysReg>, offset: i32) {
        use CfiKind::*;
        let Some(register) = self.resolve(register) else { return };
        let takes_register = matches!(
            kind,
            SameValue | Offset | RelOffset | DefCfaRegister | DefCfa | Restore | Undefined
        );
        if matches!(kind, Register | Escape) {
            return self.fail(format!("the builder has no {kind:?} directive"));
        } else if takes_register && self.target.dwarf_number(register).is_none() {
            let name = self.target.reg_name(register);
            return self.fail(format!("unwinders have no number for ${name}"));
        }
        let registers = [register, PhysReg::NONE];
        let cfi = self.pools.cfi.intern(Cfi {
            kind,
            registers,
            offset: offset.into(),
            escape: Str::EMPTY,
        });
        self.record(Opcode::CFI_INSTRUCTION, &[Operand::Cfi(cfi)], DebugLoc::NONE);
    }

    /// Adds an instruction that needs no checking.
    pub(super) fn record(&mut self, opcode: Opcode, operands: &[Operand], location: DebugLoc) {
        let operands = Span::append(&mut self.pools.operands, operands.iter().copied());
        self.push(opcode, operands, location);
    }

    #[inline]
    fn push(&mut self, opcode: Opcode, operands: Span, location: DebugLoc) {
        let (flags, number) = (self.flags, InstNumber(0));
        self.pools.insts.push(RecordedInst { opcode, operands, flags, location, number });
    }

    /// Makes an instruction of the pending operands from `first` on.
    #[track_caller]
    fn complete(&mut self, opcode: Option<Opcode>, first: usize) -> InstResult {
        let row = self.pools.insts.len() as u32;
        if let (Some(opcode), None) = (opcode, &self.error) {
            let operands = self.place_operands(opcode, first);
            if let Some(operands) = self.accept(operands) {
                let location = self.current_location();
                self.push(opcode, operands, location);
            }
        }
        self.scratch.operands.truncate(first);
        InstResult { row, rank: 0 }
    }

    fn place_operands(&mut self, opcode: Opcode, first: usize) -> Result<Span, String> {
        let target = self.target;
        let (descriptor, name) = (target.descriptor(opcode), || target.opcode_name(opcode));
        if opcode <= Opcode::G_PHI && !takes_operands_from_host(opcode) {
            return Err(format!("{} cannot be added as an instruction", name()));
        }
        let start = self.pools.operands.len();
        let pending = &self.scratch.operands[first..];
        self.pools.operands.extend(pending.iter().filter(|operand| !is_trailing(operand)));
        let (count, wanted) = (self.pools.operands.len() - start, descriptor.operands().len());
        let is_variadic = descriptor.flags().contains(OpcodeFlags::VARIADIC);
        if count < wanted || (count > wanted && !is_variadic) {
            return Err(format!("{} takes {wanted} operands, but has {count}", name()));
        }
        let has_trailing = count < pending.len();
        for index in 0..wanted {
            self.fit(descriptor, start, index)
                .map_err(|fault| format!("operand {index} of {} {fault}", name()))?;
        }

        let (operands, pending) = (&mut self.pools.operands, &self.scratch.operands[first..]);
        let is_mask = |operand: &&Operand| matches!(operand, Operand::Mask(_));
        let flags = descriptor.flags();
        if flags.contains(OpcodeFlags::CALL) {
            let mask = pending.iter().find(is_mask).copied();
            operands.push(mask.unwrap_or_else(|| Operand::Mask(c_mask(self.triple))));
        }
        let own = operands.len();
        let with = |flags| move |&reg: &PhysReg| Operand::register(reg, RegFlags::IMPLICIT | flags);
        operands.extend(descriptor.implicit_defs().iter().map(with(RegFlags::DEF)));
        operands.extend(descriptor.implicit_uses().iter().map(with(RegFlags::empty())));
        if has_trailing {
            let own = own..operands.len();
            for operand in pending.iter().filter(|operand| is_trailing(operand)) {
                match operand.as_reg() {
                    None if flags.contains(OpcodeFlags::CALL) => {}
                    None => return Err(format!("{} is no call, so it takes no mask", name())),
                    Some(RegOperand { reg: Reg::Virtual(_), .. }) => {
                        return Err(
                            "an implicit operand is a physical register: use `fixed`".into()
                        );
                    }
                    Some(_) if operands[own.clone()].contains(operand) => {}
                    Some(_) => operands.push(*operand),
                }
            }
        }
        if operands.len() - start > Function::MAX_OPERANDS {
            return Err(format!("an instruction has at most {} operands", Function::MAX_OPERANDS));
        }
        Ok(Span { start: start as u32, end: operands.len() as u32 })
    }

    /// Checks explicit operand `index` of the instruction whose operands begin at `start`, and gives it its role.
    #[inline]
    fn fit(&mut self, descriptor: Descriptor, start: usize, index: usize) -> Result<(), String> {
        let (target, info) = (self.target, descriptor.operands()[index]);
        let is_def = index < descriptor.def_count();
        let Operand::Reg(register) = &mut self.pools.operands[start + index] else {
            let is_base = matches!(self.pools.operands[start + index], Operand::Frame(_));
            let wants_register = is_def || (info.class().is_some() && !is_base);
            return if wants_register { Err("must be a register".into()) } else { Ok(()) };
        };
        if is_def {
            register.flags |= RegFlags::DEF;
            register.flags.set(RegFlags::EARLY_CLOBBER, info.is_early_clobber());
        }
        let (register, class) = (*register, info.class());
        let takes_any = matches!(info.operand_type(), OperandType::Unknown | OperandType::Register);
        if class.is_none() && !takes_any {
            return Err("cannot be a register".into());
        }
        let misfit = |class, given: String| {
            Err(format!("must be in {}, and {given} is not", target.class_name(class)))
        };
        if let Some(def) = info.tied_to() {
            let written = self.pools.operands[start + def].as_reg().map(|def| def.reg);
            if matches!(written, Some(Reg::Physical(_))) && written != Some(register.reg) {
                return Err(format!("must be the same register as operand {def}"));
            }
        }
        match (register.reg, class) {
            (Reg::Physical(PhysReg::NONE), _) => {
                // LLVM leaves the parts of an `LEA`'s address untyped.
                let is_address =
                    matches!(info.operand_type(), OperandType::Memory | OperandType::Unknown);
                let is_optional = (is_address && !is_def) || info.is_optional_def();
                if is_optional { Ok(()) } else { Err("cannot be $noreg".into()) }
            }
            (Reg::Physical(reg), Some(class)) if !target.class_contains(class, reg) => {
                misfit(class, format!("${}", target.reg_name(reg)))
            }
            (Reg::Physical(_), _) => Ok(()),
            (Reg::Virtual(reg), wanted) => {
                let row = self.pools.insts.len() as u32;
                let value = self.recorded(reg);
                if let Some(wanted) = wanted.filter(|&wanted| wanted != value.class) {
                    let narrowed = match register.sub {
                        SubRegIndex::NONE => target.common_subclass(value.class, wanted),
                        sub => target.matching_superclass(value.class, sub, wanted),
                    };
                    let Some(narrowed) = narrowed else {
                        return misfit(
                            wanted,
                            format!("a value in {}", target.class_name(value.class)),
                        );
                    };
                    value.class = narrowed;
                }
                match (is_def, value.definition) {
                    (true, Definition::Missing) if register.sub == SubRegIndex::NONE => {
                        value.definition = Definition::Inst(row, index as u32);
                        Ok(())
                    }
                    (true, _) => Err("must be a whole value that nothing else defines".into()),
                    (false, _) => Ok(()),
                }
            }
        }
    }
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
