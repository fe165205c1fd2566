//! The builder of one function: its errors, blocks and virtual registers.

use std::fmt;
use std::panic::Location as Caller;

use super::debug::{Position, SharedDebug};
use super::pools::{Definition, PhiInput, Pools, RecordedFunction, RecordedPhi};
use super::program::{FunctionId, Functions, Scratch};
use crate::debug::{InstNumber, Metadata};
use crate::ir::{Block, InstFlags, VirtReg};
use crate::table::{Id, Span};
use crate::target::{Opcode, OpcodeFlags, PhysReg, RegClass, SubRegIndex, Target, Triple};

/// The first misuse of a [`FunctionBuilder`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{caller}: in function '{function}': {cause}")]
pub struct BuildError {
    /// The function that was being built.
    pub function: String,
    /// What is wrong.
    pub cause: String,
    /// The host's call that was wrong.
    pub caller: &'static Caller<'static>,
}

/// A block that can be named before it is begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub(super) u32);

/// A virtual register in SSA form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub(super) u32);

/// One of the target's opcodes, registers, classes or subregister indices: its id, or its name in MIR.
///
/// Ids from [`opcodes!`](crate::opcodes) and [`registers!`](crate::registers) are checked at compile time.
pub trait Named<T> {
    /// The id, or why the target has none.
    fn resolve(self, target: &Target) -> Result<T, String>;
}

macro_rules! named {
    ($($id:ty: $what:literal, $count:ident, $by_name:expr;)+) => {$(
        impl Named<$id> for $id {
            #[inline]
            fn resolve(self, target: &Target) -> Result<$id, String> {
                if self.index() < target.$count() { Ok(self) } else { Err(unknown($what, self.index())) }
            }
        }

        impl Named<$id> for &str {
            #[inline]
            fn resolve(self, target: &Target) -> Result<$id, String> {
                $by_name(target, self).ok_or_else(|| format!("there is no {} named '{self}'", $what))
            }
        }
    )+};
}

#[cold]
fn unknown(what: &str, number: usize) -> String {
    format!("there is no {what} number {number}")
}

fn reg_by_spelling(target: &Target, name: &str) -> Option<PhysReg> {
    target.reg_by_name(name.strip_prefix('$').unwrap_or(name))
}

named! {
    Opcode: "opcode", opcode_count, Target::opcode_by_name;
    PhysReg: "register", reg_count, reg_by_spelling;
    RegClass: "register class", class_count, Target::class_by_name;
    SubRegIndex: "subregister index", sub_reg_index_count, Target::sub_reg_index_by_name;
}

/// Adds one function to a [`Program`](super::Program), block by block in layout order.
///
/// No method panics or returns an error: the first misuse is kept, and [`Self::finish`] reports it.
/// Rules that span instructions, such as dominance, are left to the verifier.
#[must_use = "a function counts only once it is finished"]
pub struct FunctionBuilder<'a> {
    pub(super) triple: Triple,
    pub(super) target: &'static Target,
    pub(super) pools: &'a mut Pools,
    pub(super) metadata: &'a mut Metadata,
    pub(super) shared: &'a mut SharedDebug,
    pub(super) functions: &'a mut Functions,
    pub(super) scratch: &'a mut Scratch,
    pub(super) function: RecordedFunction,
    pub(super) position: Position,
    pub(super) flags: InstFlags,
    pub(super) highest_number: u32,
    pub(super) error: Option<Box<BuildError>>,
}

impl FunctionBuilder<'_> {
    /// What the function runs on.
    pub fn triple(&self) -> Triple {
        self.triple
    }

    /// Makes [`Self::finish`] fail with this cause, unless there is an earlier one.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub fn fail(&mut self, cause: impl Into<String>) {
        if self.error.is_none() {
            let function = self.functions.names.strings[self.function.name].to_owned();
            let caller = Caller::caller();
            self.error = Some(Box::new(BuildError { function, cause: cause.into(), caller }));
        }
    }

    /// The id that `name` stands for. If there is none, the function fails.
    #[inline(always)]
    #[track_caller]
    pub(super) fn resolve<T>(&mut self, name: impl Named<T>) -> Option<T> {
        let id = name.resolve(self.target);
        self.accept(id)
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn accept<T>(&mut self, outcome: Result<T, String>) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(cause) => {
                self.fail(cause);
                None
            }
        }
    }

    /// Counts `row` of a pool of `len` rows from this function's first. If it is not ours, the function fails.
    #[inline]
    #[track_caller]
    pub(super) fn own(&mut self, what: &str, row: u32, rows: Span, len: usize) -> Option<u32> {
        if row < rows.start || row as usize >= len {
            self.fail_with(format_args!("the {what} belongs to another function"));
            return None;
        }
        Some(row - rows.start)
    }

    /// [`Self::fail`] with the formatting out of line, so that its caller is small enough to inline.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) fn fail_with(&mut self, cause: fmt::Arguments) {
        self.fail(cause.to_string());
    }

    #[inline]
    #[track_caller]
    pub(super) fn label_number(&mut self, label: Label) -> Option<u32> {
        self.own("label", label.0, self.function.rows.labels, self.pools.labels.len())
    }

    #[inline]
    #[track_caller]
    pub(super) fn virtual_register(&mut self, value: Value) -> Option<VirtReg> {
        self.own("value", value.0, self.function.rows.values, self.pools.values.len()).map(VirtReg)
    }

    #[inline]
    pub(super) fn class(&mut self, reg: VirtReg) -> &mut RegClass {
        &mut self.pools.values[self.function.rows.values.start as usize + reg.index()]
    }

    /// Names a block, for branches to it and for [`Self::begin`].
    pub fn label(&mut self) -> Label {
        self.pools.labels.push(None);
        Label(self.pools.labels.len() as u32 - 1)
    }

    /// Puts a block next in the layout. The one before falls into it, unless it ends in a jump or return.
    #[track_caller]
    pub fn begin(&mut self, label: Label) {
        if self.label_number(label).is_none() {
            return;
        }
        self.pools.blocks.push(self.pools.insts.len() as u32);
        let block = self.current_block();
        if self.pools.labels[label.0 as usize].replace(block).is_some() {
            self.fail("the label has already been begun");
        }
    }

    fn current_block(&self) -> Block {
        Block(self.pools.blocks.len() as u32 - 1 - self.function.rows.blocks.start)
    }

    /// A virtual register for one later instruction to define. [`Self::value`] makes its own.
    #[inline]
    #[track_caller]
    pub fn register(&mut self, class: impl Named<RegClass>) -> Value {
        let class = self.resolve(class).unwrap_or_default();
        if self.pools.values.len() as u32 - self.function.rows.values.start >= VirtReg::LIMIT {
            self.fail_with(format_args!("a function has at most {} values", VirtReg::LIMIT));
        }
        self.pools.values.push(class);
        self.scratch.definitions.push(Definition::Missing);
        Value(self.pools.values.len() as u32 - 1)
    }

    /// The class of a value, as its uses so far have narrowed it.
    #[track_caller]
    pub fn class_of(&mut self, value: Value) -> RegClass {
        self.virtual_register(value).map(|reg| *self.class(reg)).unwrap_or_default()
    }

    /// A PHI at the head of a block, which may have been begun or not. Each predecessor must [`Self::pass`] it a value.
    #[track_caller]
    pub fn phi(&mut self, block: Label, class: impl Named<RegClass>) -> Value {
        let value = self.register(class);
        if let (Some(label), Some(result)) =
            (self.label_number(block), self.virtual_register(value))
        {
            self.scratch.definitions[result.index()] =
                Definition::Phi(self.pools.phis.len() as u32);
            self.pools.phis.push(RecordedPhi { label, result, number: InstNumber(0) });
        }
        value
    }

    /// Says that `phi` takes `value` when control comes from the current block.
    #[track_caller]
    pub fn pass(&mut self, phi: Value, value: Value) {
        let (Some(result), Some(value)) =
            (self.virtual_register(phi), self.virtual_register(value))
        else {
            return;
        };
        let Definition::Phi(row) = self.scratch.definitions[result.index()] else {
            return self.fail("only a PHI can be passed a value");
        };
        let (wanted, given) = (*self.class(result), *self.class(value));
        if wanted != given && self.target.common_subclass(wanted, given).is_none() {
            let [wanted, given] = [wanted, given].map(|class| self.target.class_name(class));
            return self.fail(format!("a PHI in {wanted} cannot take a value in {given}"));
        }
        let (phi, from) = (row - self.function.rows.phis.start, self.current_block());
        self.pools.phi_inputs.push(PhiInput { phi, value, from });
    }

    /// Adds the function to the program, or says what was wrong first. The program stays usable either way.
    #[track_caller]
    pub fn finish(mut self) -> Result<FunctionId, BuildError> {
        self.pools.wide.extend_from_slice(&self.scratch.wide);
        self.pools.close(&mut self.function.rows);
        self.function.exposed_end = self.scratch.exposure.end;
        if self.error.is_none() {
            let whole = self.check_whole();
            self.accept(whole);
        }
        match self.error {
            Some(error) => Err(*error),
            None => Ok(self.functions.add(self.function)),
        }
    }

    fn check_whole(&self) -> Result<(), String> {
        let (pools, rows) = (&*self.pools, &self.function.rows);
        let name = &self.functions.names.strings[self.function.name];
        if name.is_empty() || name.contains('\0') {
            return Err("a function needs a name, with no NUL in it".into());
        }
        if self.functions.names.named(self.function.name).is_some() {
            return Err("the program already has a function of this name".into());
        }
        if !self.scratch.scopes.is_empty() {
            return Err("a scope or inlined call was never left".into());
        }
        if let Some(label) = pools.labels[rows.labels.range()].iter().position(Option::is_none) {
            return Err(format!("label {label} of the function was never begun"));
        }
        if let Some(value) =
            self.scratch.definitions.iter().position(|&it| it == Definition::Missing)
        {
            return Err(format!("no instruction defines %{value}"));
        }
        let last_block = &pools.insts[pools.blocks[rows.blocks.end as usize - 1] as usize..];
        let flags = last_block.iter().map(|inst| self.target.flags(inst.opcode));
        let stops = OpcodeFlags::BARRIER | OpcodeFlags::CALL | OpcodeFlags::TRAP;
        match flags.rev().find(|flags| !flags.contains(OpcodeFlags::META)) {
            Some(last) if last.intersects(stops) => Ok(()),
            _ => Err("control can fall off the end of the function".into()),
        }
    }
}
