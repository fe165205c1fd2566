//! Unwind directives from `CFI_INSTRUCTION`s.
//!
//! A table's directives hold in the order of the layout, while MIR's hold along the edges between
//! blocks. So a block that does not start as the one before it ends gets directives that make it so.
//! A function that remembers states, or resets registers with `same_value`, has been through such a pass already.

use gimli::Register;
use gimli::write::{CallFrameInstruction as Directive, Expression};
use mirecs_engine::ir::{Block, Cfi, CfiKind, Function, Inst, Operand};
use mirecs_engine::table::{Id, refill};
use mirecs_engine::target::{Arch, Opcode};

use super::RULE;
use crate::Diagnostic;
use crate::encode::Code;

type Fault = &'static str;

/// The most states that may be remembered at once.
const MOST_REMEMBERED: usize = 64;

/// How to unwind from one point.
#[derive(Debug, Default)]
struct State {
    cfa: (u16, i32),
    /// If there is one, it gives the CFA.
    cfa_expression: Option<Expression>,
    is_return_address_signed: bool,
    /// The registers that have rules other than those on entry.
    rules: Vec<(Register, Directive)>,
}

impl State {
    fn copy(&mut self, other: &Self) {
        (self.cfa, self.is_return_address_signed) = (other.cfa, other.is_return_address_signed);
        self.cfa_expression.clone_from(&other.cfa_expression);
        self.rules.clone_from(&other.rules);
    }

    fn apply(&mut self, directive: &Directive) {
        use Directive::*;
        match *directive {
            Cfa(register, offset) => (self.cfa, self.cfa_expression) = ((register.0, offset), None),
            CfaRegister(register) => (self.cfa.0, self.cfa_expression) = (register.0, None),
            CfaOffset(offset) => self.cfa.1 = offset,
            CfaExpression(ref expression) => self.cfa_expression = Some(expression.clone()),
            NegateRaState => self.is_return_address_signed ^= true,
            Restore(register) => self.rules.retain(|rule| rule.0 != register),
            Undefined(register)
            | SameValue(register)
            | Offset(register, _)
            | Register(register, _)
            | Expression(register, _)
            | ValExpression(register, _) => {
                self.rules.retain(|rule| rule.0 != register);
                self.rules.push((register, directive.clone()));
            }
            _ => {}
        }
    }

    /// Gives the directives that lead from this state to `wanted`.
    fn difference(&self, wanted: &Self, mut each: impl FnMut(Directive)) {
        if (self.cfa, &self.cfa_expression) != (wanted.cfa, &wanted.cfa_expression) {
            each(Directive::Cfa(Register(wanted.cfa.0), wanted.cfa.1));
            wanted.cfa_expression.clone().map(Directive::CfaExpression).map(&mut each);
        }
        if self.is_return_address_signed != wanted.is_return_address_signed {
            each(Directive::NegateRaState);
        }
        for &(register, _) in &self.rules {
            if wanted.rules.iter().all(|rule| rule.0 != register) {
                each(Directive::Restore(register));
            }
        }
        let added = wanted.rules.iter().filter(|rule| !self.rules.contains(rule));
        added.for_each(|(_, directive)| each(directive.clone()));
    }
}

#[derive(Debug, Default)]
pub(super) struct Unwinder {
    /// The `CFI_INSTRUCTION`s, in order.
    rows: Vec<(Inst, Cfi)>,
    /// The first `state_count` are in use, and the first of all is the one on entry.
    states: Vec<State>,
    state_count: usize,
    /// The row of `states` in which each reachable block starts.
    starts: Vec<Option<u32>>,
    pending: Vec<Block>,
    current: State,
}

impl Unwinder {
    pub fn translate(
        &mut self,
        function: &Function,
        code: &Code,
        out: &mut Vec<(u32, Directive)>,
    ) -> Result<(), Diagnostic> {
        self.rows.clear();
        for (inst, &opcode) in function.all_insts().zip(function.opcodes()) {
            if opcode == Opcode::CFI_INSTRUCTION
                && let Some(Operand::Cfi(id)) = function.operand(inst, 0)
            {
                self.rows.push((inst, function.cfi[id]));
            }
        }
        if self.rows.is_empty() {
            return Ok(());
        }
        self.current.copy(&State { cfa: entry_cfa(function.triple.arch), ..State::default() });
        self.state_count = 0;
        refill(&mut self.starts, function.block_count(), None);
        let mends_layout = |kind| matches!(kind, CfiKind::RememberState | CfiKind::SameValue);
        let is_mended = self.rows.iter().any(|(_, cfi)| mends_layout(cfi.kind));
        if !is_mended && function.block_count() > 1 {
            self.follow_edges(function)?;
        }

        let end = code.bytes.len() as u32;
        let mut add = |offset, directive| out.extend((offset < end).then_some((offset, directive)));
        let (mut row, mut current_id) = (0, None);
        for block in function.blocks() {
            if let Some(start) = self.starts[block.index()]
                && current_id.replace(start) != Some(start)
            {
                let wanted = &self.states[start as usize];
                if block.index() != 0 {
                    self.current.difference(wanted, |step| add(code.block_offset(block), step));
                }
                self.current.copy(wanted);
            }
            let last = function.inst_range(block).end;
            while let Some(&(inst, cfi)) = self.rows.get(row).filter(|row| row.0.index() < last) {
                add(code.offset(inst), self.step(function, inst, cfi, is_mended)?);
                (row, current_id) = (row + 1, None);
            }
        }
        Ok(())
    }

    /// Works out the state in which each block starts.
    fn follow_edges(&mut self, function: &Function) -> Result<(), Diagnostic> {
        self.starts[0] = Some(self.keep_current());
        self.pending.clear();
        self.pending.push(Block(0));
        while let Some(block) = self.pending.pop() {
            let mut state = self.starts[block.index()].expect("it has been reached");
            let insts = function.inst_range(block);
            let [first, last] = [insts.start, insts.end]
                .map(|index| self.rows.partition_point(|row| row.0.index() < index));
            if first != last {
                self.current.copy(&self.states[state as usize]);
                for row in first..last {
                    let (inst, cfi) = self.rows[row];
                    self.step(function, inst, cfi, false)?;
                }
                state = self.keep_current();
            }
            for edge in function.successors(block) {
                let known = self.starts[edge.to.index()];
                let joined = Some(known.map_or(state, |known| self.join(known, state)));
                if joined != known {
                    self.starts[edge.to.index()] = joined;
                    self.pending.push(edge.to);
                }
            }
        }
        Ok(())
    }

    /// The state `known`, without the rules that `other` lacks.
    ///
    /// An x86 epilogue leaves its rules standing. They are wrong where it meets a path that had no prologue.
    fn join(&mut self, known: u32, other: u32) -> u32 {
        if known == other {
            return known;
        }
        let [old, other] = [known, other].map(|state| &self.states[state as usize]);
        if old.rules.iter().all(|rule| other.rules.contains(rule)) {
            return known;
        }
        self.current.copy(old);
        self.current.rules.retain(|rule| other.rules.contains(rule));
        self.keep_current()
    }

    fn keep_current(&mut self) -> u32 {
        if self.state_count == self.states.len() {
            self.states.push(State::default());
        }
        self.states[self.state_count].copy(&self.current);
        self.state_count += 1;
        self.state_count as u32 - 1
    }

    /// Applies one row. If the function `is_mended`, `states` is the stack of those that it remembers.
    fn step(
        &mut self,
        function: &Function,
        inst: Inst,
        cfi: Cfi,
        is_mended: bool,
    ) -> Result<Directive, Diagnostic> {
        let reject = |fault: Fault| {
            let message = format!("cannot write this call-frame directive: {fault}");
            Diagnostic::new(RULE, message).at(function, inst)
        };
        let directive = directive(function, cfi, self.current.cfa.1).map_err(reject)?;
        match directive {
            Directive::RememberState if self.state_count == MOST_REMEMBERED => {
                return Err(reject("too many states are remembered"));
            }
            Directive::RememberState => _ = self.keep_current(),
            Directive::RestoreState if !is_mended || self.state_count == 0 => {
                return Err(reject("no state is remembered"));
            }
            Directive::RestoreState => {
                self.state_count -= 1;
                self.current.copy(&self.states[self.state_count]);
            }
            _ => self.current.apply(&directive),
        }
        Ok(directive)
    }
}

/// The DWARF register and the offset that give the CFA on entry.
pub(in crate::object) fn entry_cfa(arch: Arch) -> (u16, i32) {
    let target = arch.target();
    let stack = target.dwarf_number(target.stack_pointer()).expect("DWARF knows the stack pointer");
    (stack, target.return_address_bytes().into())
}

fn directive(function: &Function, cfi: Cfi, cfa_offset: i32) -> Result<Directive, Fault> {
    let register = |index: usize| {
        let number = function.target().dwarf_number(cfi.registers[index]);
        number.map(Register).ok_or("its register has no DWARF number")
    };
    let offset_plus = |amount: i32| {
        let sum = cfi.offset.checked_add(amount.into()).and_then(|sum| i32::try_from(sum).ok());
        sum.filter(|&sum| sum != i32::MIN).ok_or("its offset is out of range")
    };
    let is_aarch64 = function.triple.arch == Arch::AArch64;
    Ok(match cfi.kind {
        CfiKind::DefCfa => Directive::Cfa(register(0)?, offset_plus(0)?),
        CfiKind::DefCfaRegister => Directive::CfaRegister(register(0)?),
        CfiKind::DefCfaOffset => Directive::CfaOffset(offset_plus(0)?),
        CfiKind::AdjustCfaOffset => Directive::CfaOffset(offset_plus(cfa_offset)?),
        CfiKind::Offset => Directive::Offset(register(0)?, offset_plus(0)?),
        CfiKind::RelOffset => Directive::Offset(register(0)?, offset_plus(-cfa_offset)?),
        CfiKind::Restore => Directive::Restore(register(0)?),
        CfiKind::SameValue => Directive::SameValue(register(0)?),
        CfiKind::Undefined => Directive::Undefined(register(0)?),
        CfiKind::Register => Directive::Register(register(0)?, register(1)?),
        CfiKind::RememberState => Directive::RememberState,
        CfiKind::RestoreState => Directive::RestoreState,
        CfiKind::NegateRaSignState | CfiKind::WindowSave if is_aarch64 => Directive::NegateRaState,
        CfiKind::Escape => escape(&function.strings[cfi.escape])
            .ok_or("an escape must be one expression rule, or the size of the arguments")?,
        _ => return Err("its kind is not supported"),
    })
}

fn escape(text: &str) -> Option<Directive> {
    let byte = |word: &str| u8::from_str_radix(word.trim().strip_prefix("0x")?, 16).ok();
    let bytes: Vec<u8> = text.split(',').map(byte).collect::<Option<_>>()?;
    let (&code, rest) = bytes.split_first()?;
    let expression = |bytes| {
        let (length, rest) = number(bytes)?;
        (length as usize == rest.len()).then(|| Expression::raw(rest.to_vec()))
    };
    let (first, after) = number(rest)?;
    let register = u8::try_from(first).ok().map(|number| Register(number.into()));
    match gimli::DwCfa(code) {
        gimli::DW_CFA_def_cfa_expression => expression(rest).map(Directive::CfaExpression),
        gimli::DW_CFA_expression => Some(Directive::Expression(register?, expression(after)?)),
        gimli::DW_CFA_val_expression => {
            Some(Directive::ValExpression(register?, expression(after)?))
        }
        gimli::DW_CFA_GNU_args_size if after.is_empty() => Some(Directive::ArgsSize(first)),
        _ => None,
    }
}

/// Splits off an unsigned LEB128 of up to four bytes.
fn number(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().take(4).position(|&byte| byte < 0x80)? + 1);
    Some((digits.iter().rfold(0, |value, digit| value << 7 | u32::from(digit & 0x7f)), rest))
}
