//! Operands against their opcode's descriptor: count, kind, flags, class and ties.

use mirecs_engine::ir::{Inst, Operand, Referent, Reg, RegFlags, RegOperand, VirtReg};
use mirecs_engine::table::Id;
use mirecs_engine::target::{
    Arch, Descriptor, OpcodeFlags, OperandInfo, OperandType, PhysReg, RegClass, SubRegIndex,
};
use rustc_hash::FxHashMap;

use super::rules::{Check, Rule};

/// What an instruction's opcode asks of its operands.
pub(super) struct Shape {
    inst: Inst,
    flags: OpcodeFlags,
    descriptor: Descriptor<'static>,
    explicit: &'static [OperandInfo],
}

impl Shape {
    pub(super) fn of(check: &Check, inst: Inst) -> Self {
        let descriptor = check.target.descriptor(check.function.opcode(inst));
        Self { inst, flags: descriptor.flags(), descriptor, explicit: descriptor.operands() }
    }

    /// Whether the descriptor's entry only stands for the start of a variadic list.
    fn is_placeholder(&self, index: usize) -> bool {
        self.flags.contains(OpcodeFlags::VARIADIC)
            && index + 1 == self.explicit.len()
            && index >= self.descriptor.def_count()
    }

    /// Checks a register operand, and returns the class that it must be in.
    pub(super) fn check_register(
        &self,
        check: &mut Check,
        index: usize,
        register: RegOperand,
    ) -> Option<RegClass> {
        let inst = self.inst;
        if register.flags.contains(RegFlags::DEBUG) {
            check.report(Rule::OperandFlags, inst, move |_| {
                format!("operand {index} is a debug use outside a debug instruction")
            });
        }
        if let Some(def) = register.tied_def {
            self.check_stated_tie(check, index, def.into());
        }
        let Some(&info) = self.explicit.get(index) else {
            if !register.flags.contains(RegFlags::IMPLICIT) {
                self.check_extra(check, index);
            }
            return None;
        };
        let is_def = index < self.descriptor.def_count();
        let wanted = if is_def { RegFlags::DEF } else { RegFlags::empty() };
        if register.flags & (RegFlags::DEF | RegFlags::IMPLICIT) != wanted {
            self.check_unusual_role(check, index, register);
        }
        let class = info.class();
        if class.is_none() {
            self.check_classless(check, index);
        }
        class
    }

    /// The definition that the descriptor ties a use to.
    pub(super) fn tied_to(&self, index: usize) -> Option<usize> {
        self.explicit.get(index)?.tied_to()
    }

    #[cold]
    fn check_unusual_role(&self, check: &mut Check, index: usize, register: RegOperand) {
        let may_define = self.explicit[index].is_optional_def()
            || self.flags.contains(OpcodeFlags::VARIADIC_OPERANDS_ARE_DEFS);
        let wanted = if self.is_placeholder(index) {
            return;
        } else if register.flags.contains(RegFlags::IMPLICIT) {
            "explicit"
        } else if may_define {
            return;
        } else if register.is_def() {
            "a use"
        } else {
            "a definition"
        };
        self.report_kind(check, index, wanted);
    }

    #[inline]
    fn check_classless(&self, check: &mut Check, index: usize) {
        let allows_register = matches!(
            self.explicit[index].operand_type(),
            OperandType::Unknown | OperandType::Register | OperandType::Generic(_)
        );
        if !allows_register && !self.is_placeholder(index) {
            self.report_kind(check, index, "something other than a register");
        }
    }

    /// Checks an operand that is not a register, and says whether the verdict depends on its kind alone.
    pub(super) fn check_other(&self, check: &mut Check, index: usize, operand: Operand) -> bool {
        let Some(&info) = self.explicit.get(index) else {
            self.check_extra_other(check, index, operand);
            return self.flags.contains(OpcodeFlags::VARIADIC)
                || !matches!(operand, Operand::Symbol(_));
        };
        let wants_register = info.class().is_some()
            || info.tied_to().is_some()
            || index < self.descriptor.def_count();
        if wants_register {
            // Until the frame is laid out, a stack object stands for its base register.
            let is_base =
                matches!(operand, Operand::Frame(_)) && index >= self.descriptor.def_count();
            if !is_base && !self.is_placeholder(index) {
                self.report_kind(check, index, "a register");
            }
        } else if self.flags.contains(OpcodeFlags::BRANCH)
            && !self.flags.contains(OpcodeFlags::CALL)
            && info.operand_type() == OperandType::PcRelative
            && !matches!(operand, Operand::Block(_) | Operand::Symbol(_))
        {
            self.report_kind(check, index, "a block");
        }
        true
    }

    fn check_extra_other(&self, check: &mut Check, index: usize, operand: Operand) {
        let is_attachment = match operand {
            Operand::Mask(_) | Operand::CustomMask(_) | Operand::Metadata(_) => true,
            Operand::Symbol(id) => {
                matches!(check.function.symbols[id].referent, Referent::Label(_))
            }
            _ => false,
        };
        if !is_attachment {
            self.check_extra(check, index);
        }
    }

    fn check_extra(&self, check: &mut Check, index: usize) {
        if !self.flags.contains(OpcodeFlags::VARIADIC) {
            let (inst, count) = (self.inst, self.explicit.len());
            check.report(Rule::OperandCount, inst, move |check| {
                format!("operand {index} is extra: {} takes {count}", check.opcode(inst))
            });
        }
    }

    #[cold]
    fn report_kind(&self, check: &mut Check, index: usize, wanted: &str) {
        check.report(Rule::OperandKind, self.inst, |check| {
            format!("operand {index} of {} must be {wanted}", check.opcode(self.inst))
        });
    }

    /// Checks a `(tied-def N)`.
    #[cold]
    fn check_stated_tie(&self, check: &mut Check, index: usize, def: usize) {
        let definition = check.function.operand(self.inst, def).and_then(Operand::as_reg);
        let fault = match self.explicit.get(index).filter(|_| !self.is_placeholder(index)) {
            _ if !definition.is_some_and(RegOperand::is_def) => "which defines no register",
            Some(info) if info.tied_to() == Some(def) => return,
            Some(_) => "which its opcode does not say",
            None => return check_tie(check, self.inst, index, def),
        };
        let message = |_: &Check| format!("operand {index} is tied to operand {def}, {fault}");
        check.report(Rule::TiedOperands, self.inst, message);
    }

    /// Checks that no explicit operand is missing.
    pub(super) fn check_count(&self, check: &mut Check) {
        let inst = self.inst;
        let (count, wanted) = (check.function.operand_count(inst), self.explicit.len());
        if count < wanted {
            check.report(Rule::OperandCount, inst, move |check| {
                format!("{} takes {wanted} operands, but has {count}", check.opcode(inst))
            });
        }
    }

    /// The registers that must be among the operands, and whether each is defined.
    pub(super) fn implied(&self) -> impl Iterator<Item = (PhysReg, bool)> {
        let defs = self.descriptor.implicit_defs().iter().map(|&reg| (reg, true));
        let uses = self.descriptor.implicit_uses().iter().map(|&reg| (reg, false));
        // A call's implicit operands follow its convention, not its opcode.
        defs.chain(uses).filter(|_| !self.flags.contains(OpcodeFlags::CALL))
    }
}

/// Tests whether an operand is this definition or use.
pub(super) fn names(reg: PhysReg, is_def: bool) -> impl Fn(Operand) -> bool {
    move |operand| operand.as_reg().is_some_and(|it| it.reg == reg.into() && it.is_def() == is_def)
}

/// Checks that the instruction has an operand that its opcode implies.
pub(super) fn check_implicit(check: &mut Check, inst: Inst, reg: PhysReg, is_def: bool) {
    if !check.function.operands(inst).any(names(reg, is_def))
        && !check.target.may_be_left_implicit(reg)
    {
        check.report(Rule::ImplicitOperand, inst, move |check| {
            let keyword = if is_def { "implicit-def" } else { "implicit" };
            format!("{} needs the operand '{keyword} {}'", check.opcode(inst), check.reg(reg))
        });
    }
}

/// Virtual registers may differ: they are made the same only on the way out of SSA form.
pub(super) fn check_tie(check: &mut Check, inst: Inst, index: usize, def: usize) {
    let physical = |index| check.function.operand(inst, index)?.as_physical();
    if let (Some(read), Some(written)) = (physical(index), physical(def))
        && read != written
        && read != PhysReg::NONE
        && written != PhysReg::NONE
    {
        check.report(Rule::TiedOperands, inst, move |_| {
            format!("operand {index} must be the same register as operand {def}")
        });
    }
}

/// Checks a physical register against the class that its operand asks for.
pub(super) fn check_physical(
    check: &mut Check,
    inst: Inst,
    index: usize,
    reg: PhysReg,
    register: RegOperand,
    class: Option<RegClass>,
) {
    if register.sub != SubRegIndex::NONE {
        check.report(Rule::SubRegister, inst, move |check| {
            format!("{} is physical, so it takes no subregister index", check.reg(reg))
        });
    }
    if let Some(class) = class.filter(|&class| !check.target.class_contains(class, reg)) {
        report_class(check, inst, index, class, reg.into());
    }
}

#[cold]
fn report_class(check: &mut Check, inst: Inst, index: usize, wanted: RegClass, reg: Reg) {
    check.report(Rule::RegisterClass, inst, |check| {
        let (opcode, wanted) = (check.opcode(inst), check.target.class_name(wanted));
        format!("operand {index} of {opcode} must be in {wanted}, and {} is not", check.reg(reg))
    });
}

/// Remembers which classes have parts in which others, since finding out is slow.
#[derive(Default)]
pub(super) struct Classes(FxHashMap<(Arch, RegClass, SubRegIndex, RegClass), bool>);

impl Classes {
    /// Checks a virtual register against the class that its operand asks for.
    pub(super) fn check_virtual(
        &mut self,
        check: &mut Check,
        inst: Inst,
        index: usize,
        reg: VirtReg,
        register: RegOperand,
        wanted: Option<RegClass>,
    ) {
        // A generic register has a type instead.
        let Some(class) = check.function.virtual_registers[reg.index()].class else { return };
        let fits = if register.sub == SubRegIndex::NONE {
            if register.flags.contains(RegFlags::DEF | RegFlags::UNDEF) {
                let message = |_: &Check| "only a definition of a subregister can be undef";
                check.report(Rule::OperandFlags, inst, message);
            }
            wanted.is_none_or(|wanted| check.target.is_subclass(class, wanted))
        } else {
            self.part_fits(check, inst, class, register.sub, wanted)
        };
        if let Some(wanted) = wanted.filter(|_| !fits) {
            report_class(check, inst, index, wanted, reg.into());
        }
    }

    fn part_fits(
        &mut self,
        check: &mut Check,
        inst: Inst,
        class: RegClass,
        sub: SubRegIndex,
        wanted: Option<RegClass>,
    ) -> bool {
        let target = check.target;
        if target.subclass_with_sub_reg(class, sub) != Some(class) {
            check.report(Rule::SubRegister, inst, |_| {
                let (class, sub) = (target.class_name(class), target.sub_reg_index_name(sub));
                format!("not every register of {class} has a {sub}")
            });
            return true;
        }
        wanted.is_none_or(|wanted| {
            *self.0.entry((target.arch(), class, sub, wanted)).or_insert_with(|| {
                let mut parts =
                    target.class_members(class).iter().map(|&reg| target.sub_reg(reg, sub));
                parts.all(|part| part.is_some_and(|part| target.class_contains(wanted, part)))
            })
        })
    }
}
