//! How `explain` and `report` put variables, locations and causes into words.

use std::fmt::Write;

use mirecs::engine::debug::{DebugLoc, Fragment, Node, Op, dw};
use mirecs::engine::ir::{Block, Function, Inst, Operand};
use mirecs::engine::mir;
use mirecs::systems::explain::{Arrival, Cause, Gap, Period, Status, Variable};
use mirecs::systems::live_debug_values::{Form, FrameAddress, FrameBase, Location, Place};

/// The kinds of location and of gap that a reader tells apart. The report's page lists them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Register,
    Stack,
    Memory,
    Constant,
    Computed,
    EntryValue,
    Missing,
    OutOfScope,
}

impl Kind {
    pub fn of(status: Status) -> Self {
        let Location { form, places, .. } = match status {
            Status::Located(location) => location,
            Status::Missing(_) => return Self::Missing,
            Status::OutOfScope => return Self::OutOfScope,
        };
        match (form, places) {
            (_, [Place::EntryValue(_)]) => Self::EntryValue,
            (Form::Memory, _) => Self::Memory,
            (Form::Plain, [Place::Register(_)]) => Self::Register,
            (Form::Plain, [Place::Slot { .. }]) => Self::Stack,
            (Form::Plain, [Place::Constant(_) | Place::Literal(_)]) => Self::Constant,
            _ => Self::Computed,
        }
    }
}

/// At how many instructions a variable has a location, and how many are in its scope.
pub fn coverage(periods: &[Period]) -> (usize, usize) {
    periods.iter().fold((0, 0), |(located, in_scope), period| match period.status {
        Status::Located(_) => (located + period.stops.len(), in_scope + period.stops.len()),
        Status::Missing(_) => (located, in_scope + period.stops.len()),
        Status::OutOfScope => (located, in_scope),
    })
}

/// A variable's name, with the part of it that is meant.
pub fn name_with_fragment(name: &str, fragment: Option<Fragment>) -> String {
    let name = if name.is_empty() { "<unnamed>" } else { name };
    match fragment {
        Some(Fragment { offset, bits }) => {
            format!("{name} (bits {offset}..{})", offset.saturating_add(bits))
        }
        None => name.to_owned(),
    }
}

/// A line of the source program. The path is a directory and a name, if the file is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SourceLine<'a> {
    pub path: Option<[&'a str; 2]>,
    pub number: u32,
}

impl std::fmt::Display for SourceLine<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.path.and_then(|[_, name]| name.rsplit(['/', '\\']).next()) {
            Some(name) => write!(formatter, "{name}:{}", self.number),
            None => write!(formatter, "line {}", self.number),
        }
    }
}

/// Words about one function.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a Function);

impl<'a> Words<'a> {
    fn line_in(self, node: Node, number: u32) -> Option<SourceLine<'a>> {
        let source = self.0.metadata.source();
        let path = source.and_then(|source| source.path(source.declaration(node)?.file));
        (number != 0).then_some(SourceLine { path, number })
    }

    pub fn line(self, location: DebugLoc) -> Option<SourceLine<'a>> {
        let location = self.0.location(location)?;
        self.line_in(location.scope, location.line)
    }

    pub fn name(self, variable: Variable) -> String {
        name_with_fragment(self.0.metadata.name(variable.node), variable.fragment)
    }

    /// Where a variable is declared and inlined, which tells it from others of its name. It may be empty.
    pub fn origin(self, variable: Variable) -> String {
        let (metadata, node) = (&self.0.metadata, variable.node);
        let declaration = metadata.source().and_then(|source| source.declaration(node));
        let declared = declaration.and_then(|it| self.line_in(node, it.line));
        let mut parts = Vec::from_iter(declared.map(|line| format!("declared at {line}")));
        if variable.inlined_at != DebugLoc::NONE {
            let innermost = metadata.variable(node).map(|it| it.scope);
            let scopes = std::iter::successors(innermost, |&it| metadata.scope(it)?.parent);
            let callee = scopes.last().map_or("", |subprogram| metadata.name(subprogram));
            let call = self.line(variable.inlined_at).map(|line| format!(" at {line}"));
            parts.push(format!("in {callee}, inlined{}", call.unwrap_or_default()));
        }
        parts.join(", ")
    }

    /// An instruction without its implicit operands, flags and attachments.
    pub fn brief(self, inst: Inst) -> String {
        let text = mir::inst_text(self.0, inst);
        let ends =
            [" :: ", " debug-location ", " debug-instr-number ", " implicit ", " implicit-def "];
        let end = ends.iter().filter_map(|mark| text.find(mark)).min().unwrap_or(text.len());
        let words = text[..end].trim_end_matches(',').split(' ');
        let is_noise = |word: &&str| matches!(*word, "renamable" | "killed" | "debug-use");
        words.filter(|word| !is_noise(word)).collect::<Vec<_>>().join(" ")
    }

    pub fn block(self, block: Block) -> String {
        mir::block_text(self.0, block)
    }

    /// An instruction, with its block and source line. A debug value is too long to quote.
    fn cite(self, inst: Inst) -> String {
        let block = self.block(self.0.block_of(inst));
        if self.0.debug_value(inst).is_some() {
            let name = self.0.target().opcode_name(self.0.opcode(inst));
            return format!("the {name} on MIR line {} ({block})", self.0.source_line(inst));
        }
        let line = self.line(self.0.debug_loc(inst)).map(|line| format!(", {line}"));
        format!("`{}` ({block}{})", self.brief(inst), line.unwrap_or_default())
    }

    fn place(self, place: Place) -> String {
        let address = |FrameAddress { base, offset }| match base {
            FrameBase::Cfa => format!("cfa{offset:+}"),
            FrameBase::Realigned => format!("realigned{offset:+}"),
        };
        match place {
            Place::Register(reg) => mir::reg_text(self.0, reg.into()),
            Place::Slot { address: start, .. } => format!("the stack slot at {}", address(start)),
            Place::Address(start) => address(start),
            Place::Constant(value) => value.to_string(),
            Place::Literal(id) => mir::operand_text(self.0, Operand::Literal(id)),
            Place::EntryValue(reg) => {
                format!("the entry value of {}", mir::reg_text(self.0, reg.into()))
            }
        }
    }

    fn location(self, Location { form, expression, places }: Location) -> String {
        let list = places.iter().map(|&place| self.place(place)).collect::<Vec<_>>().join(", ");
        let is_trivial = form == Form::Plain || expression == [Op::with(dw::LLVM_ARG, 0)];
        let ops = mir::expression_text(expression);
        match (form, places) {
            (Form::Memory, _) if is_trivial => format!("in memory at {list}"),
            (Form::Memory, _) => format!("in memory at {ops} of {list}"),
            _ if !is_trivial => format!("computed from {list} by {ops}"),
            (_, [Place::Constant(_) | Place::Literal(_)]) => format!("the constant {list}"),
            (_, [Place::Address(_)]) => format!("the address {list}"),
            (_, [Place::EntryValue(_)]) => list,
            _ => format!("in {list}"),
        }
    }

    fn gap(self, Gap { cause, before }: Gap) -> String {
        let culprit = cause.culprit().map(|inst| self.cite(inst)).unwrap_or_default();
        let mut text = match cause {
            Cause::Overwritten(_) => format!("overwritten by {culprit}"),
            Cause::Call(_) => format!("destroyed by the call {culprit}"),
            Cause::SecondReturn(_) => format!("unknown after {culprit}, which may return twice"),
            Cause::Released(_) => format!("its part of the frame is given up by {culprit}"),
            Cause::Join(block) => format!("paths disagree at the join {}", self.block(block)),
            Cause::Deleted(_) => format!("its definition was deleted, so {culprit} names nothing"),
            Cause::Dropped(_) => {
                format!(
                    "an earlier pass deleted its definition or lost track of it, so {culprit} is empty"
                )
            }
            Cause::Awaited(_) => format!("its value is computed only later, by {culprit}"),
            Cause::Superseded(_) => format!("an overlapping part is assigned by {culprit}"),
            Cause::Unsupported(_) => format!("mirecs cannot follow what {culprit} assigns"),
            Cause::Unassigned => "not assigned yet".to_owned(),
            Cause::NeverAssigned => "earlier passes deleted every assignment to it".to_owned(),
            Cause::NoFrame => "it lives in the frame, which is not set up here".to_owned(),
            Cause::UnknownHome => "mirecs does not know where its stack object lies".to_owned(),
            Cause::Entering(block) => {
                format!("mirecs loses it on the way into {}", self.block(block))
            }
        };
        if let Some(assignment) = before {
            _ = write!(text, ", before {} assigns it", self.cite(assignment));
        }
        text
    }

    /// A period's status on one line, then a line for each path into a join.
    pub fn period(self, period: &Period) -> String {
        let mut text = self.status(period.status);
        for &(from, arrival) in &period.arrivals {
            let brought = match arrival {
                Arrival::Status(Status::Missing(gap)) => self.gap(gap),
                Arrival::Status(status) => self.status(status),
                Arrival::Loop(Some(inst)) => format!("round a loop that runs {}", self.cite(inst)),
                Arrival::Loop(None) => "round a loop, with no location".to_owned(),
            };
            _ = write!(text, "\nfrom {}: {brought}", self.block(from));
        }
        text
    }

    fn status(self, status: Status) -> String {
        match status {
            Status::Located(location) => self.location(location),
            Status::Missing(gap) => format!("optimised out: {}", self.gap(gap)),
            Status::OutOfScope => "out of scope".to_owned(),
        }
    }
}
