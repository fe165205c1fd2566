//! Rare facts about an instruction. They hang on its row, so they move with it and die with it.

use super::{Function, InstHandle, InstRow, Str};
use crate::table::Span;
use crate::target::PhysReg;

/// A register that carries one argument of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArgumentRegister {
    /// The argument's position.
    pub argument: u16,
    /// The register.
    pub reg: PhysReg,
}

/// The global that an indirect call is known to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CalledGlobal {
    /// Its name.
    pub callee: Str,
    /// LLVM's target operand flags for it.
    pub flags: u32,
}

/// What few instructions have. An empty string means that the attachment is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    /// The label defined just before the instruction.
    pub pre_symbol: Str,
    /// The label defined just after it.
    pub post_symbol: Str,
    /// Attachments that no pass reads, such as `pcsections` and `cfi-type`, as MIR spells them.
    pub opaque: Str,
    /// The global that it calls.
    pub called_global: Option<CalledGlobal>,
    /// Its call-site record: see [`Function::call_site`].
    pub(crate) call_site: Option<Span>,
    /// The record's `calleeTypeIds`, as MIR spells them.
    pub(crate) callee_types: Str,
    pub(crate) handle: Option<InstHandle>,
}

impl Function {
    /// The instructions that have annotations, in layout order.
    pub(crate) fn annotated(&self) -> impl Iterator<Item = (super::Inst, &Annotations)> {
        let count = if self.annotations.is_empty() { 0 } else { self.inst_count() };
        self.all_insts().take(count).filter_map(|inst| Some((inst, self.annotations(inst)?)))
    }

    /// Records that `row` is a call whose arguments are in these registers.
    pub fn set_call_site(&mut self, row: &mut InstRow, arguments: &[ArgumentRegister]) {
        let span = Span::append(&mut self.argument_registers, arguments.iter().copied());
        self.annotate(row).call_site = Some(span);
    }

    /// The argument registers of a call, if it has a call-site record.
    pub fn call_site(&self, inst: super::Inst) -> Option<&[ArgumentRegister]> {
        Some(&self.argument_registers[self.annotations(inst)?.call_site?.range()])
    }
}
