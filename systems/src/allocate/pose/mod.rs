//! Poses the [`Problem`] for a function, or says which construct prevents that.
//!
//! Copies cost nothing: a copy's result is another name for its source. A physical register is a name
//! too, for the value last put there in the same block, and an instruction that uses it fixes that value there.

mod copies;
mod edges;
mod operands;
mod order;
mod plain;

use mirecs_engine::ir::{Block, Columns, Function, Inst, InstFlags, VirtReg};
use mirecs_engine::table::{Id, Span, refill};
use mirecs_engine::target::{MaskEffect, Opcode, OpcodeFlags, Target};
use regalloc2::{OperandPos, VReg};

use super::Algorithm;
use super::problem::{Clobbers, Constraint, NO_INST, Node, NodeId, Origin, Problem, StepKind};
use super::registers::{Bank, Class, Part, RegSet, Registers, Role};
use crate::Diagnostic;
use crate::cfg::Cfg;

type Outcome<T = ()> = Result<T, Box<Diagnostic>>;

/// What a physical register stands for.
#[derive(Clone, Copy, Debug)]
struct Content {
    value: VReg,
    /// Which of its low bytes are the value's: see [`byte_set`].
    bytes: u8,
    /// It was copied from a virtual register, whose class gives its width.
    has_class: bool,
}

/// A bit for each of a part's first bytes. Only x86's 8- and 16-bit registers leave any out.
#[inline]
fn byte_set(part: Part) -> u8 {
    let is_partial = part.bytes < 4 && part.preg.class() == Bank::Int;
    if is_partial { ((1 << part.bytes) - 1) << part.offset } else { u8::MAX }
}

/// A physical register that the current instruction writes.
#[derive(Clone, Copy, Debug)]
struct Written {
    part: Part,
    operand: u16,
    is_early: bool,
}

/// Memory that posing reuses.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    /// By [`VirtReg`]: its value, once that is defined.
    names: Vec<VReg>,
    forms: plain::Forms,
    order: order::Order,
    /// By block: how many edges reach it from reachable blocks.
    entries: Vec<u32>,
    /// By block: the last that was seen to have an edge to it.
    last_source: Vec<Option<Block>>,
    /// By block: its first row of the arguments for the PHIs at hand.
    first_argument: Vec<u32>,
    /// By [`RegSet::index`].
    contents: Vec<Content>,
    /// The current step's constraints on physical registers.
    fixed: Vec<Constraint>,
    written: Vec<Written>,
    /// By value.
    is_read: Vec<bool>,
    /// Pairs of an indirect branch's block and a jump table of its own.
    tables: Vec<(usize, u32)>,
    /// By jump table.
    table_users: Vec<Option<Block>>,
}

struct Poser<'a> {
    function: &'a Function,
    columns: Columns<'a>,
    target: &'static Target,
    registers: &'static Registers,
    algorithm: Algorithm,
    problem: &'a mut Problem,
    scratch: &'a mut Scratch,
    /// The registers whose `contents` hold.
    filled: RegSet,
    /// The registers that the current step reads.
    read: RegSet,
    /// When the current instruction reads the registers that are not tied.
    untied_reads: OperandPos,
    /// Some register so far has a narrow class.
    has_narrow: bool,
    /// The last call's mask, with the registers that it destroys.
    last_mask: Option<(MaskEffect, RegSet, Clobbers)>,
}

/// Overwrites `problem`.
pub(super) fn pose(
    function: &Function,
    cfg: &Cfg,
    algorithm: Algorithm,
    scratch: &mut Scratch,
    problem: &mut Problem,
) -> Outcome {
    problem.clear();
    refill(&mut problem.node_of, function.block_count(), None);
    refill(&mut problem.is_absorbed, function.inst_count(), false);
    refill(&mut scratch.names, function.virtual_registers.len(), VReg::invalid());
    let nothing = Content { value: VReg::invalid(), bytes: 0, has_class: false };
    scratch.contents.resize(RegSet::CAPACITY, nothing);
    scratch.forms.prepare(function.triple.arch);
    scratch.fixed.clear();
    scratch.written.clear();
    let (target, registers) = (function.target(), Registers::of(function.triple.arch));
    let (filled, read, has_narrow, last_mask) = Default::default();
    let mut poser = Poser {
        function,
        columns: function.columns(),
        target,
        registers,
        algorithm,
        problem,
        scratch,
        filled,
        read,
        untied_reads: OperandPos::Early,
        has_narrow,
        last_mask,
    };
    poser.count_entries(cfg)?;
    let mut order = std::mem::take(&mut poser.scratch.order);
    let blocks = match algorithm {
        Algorithm::Optimising => cfg.order(),
        Algorithm::SinglePass => order.shortest_first(function, cfg),
    };
    blocks.iter().try_for_each(|&block| poser.block(block))?;
    poser.scratch.order = order;
    poser.connect()?;
    let Problem { clobbers, vector_bytes, .. } = problem;
    for call in clobbers.iter_mut().filter(|call| call.kept_bytes < *vector_bytes) {
        call.truncated.iter().for_each(|preg| call.lost.add(preg));
    }
    Ok(())
}

#[cold]
fn unsupported(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new("unsupported-construct", format!("register allocation does not support {what}"))
}

impl Poser<'_> {
    #[cold]
    fn refuse<T>(&self, inst: Inst, what: impl std::fmt::Display) -> Outcome<T> {
        Err(Box::new(unsupported(what).at(self.function, inst)))
    }

    #[cold]
    fn refuse_block<T>(&self, block: Block, what: &str) -> Outcome<T> {
        Err(Box::new(unsupported(what).in_block(self.function, block)))
    }

    #[cold]
    fn not_ssa<T>(&self, inst: Inst, message: String) -> Outcome<T> {
        Err(Box::new(Diagnostic::new("allocation-needs-ssa", message).at(self.function, inst)))
    }

    fn block(&mut self, block: Block) -> Outcome {
        let function = self.function;
        let attributes = function.attributes(block);
        if attributes.is_landing_pad {
            return self.refuse_block(block, "landing pads");
        } else if attributes.is_address_taken || attributes.is_inline_asm_target {
            return self.refuse_block(block, "blocks whose address is taken");
        }
        let (first_step, first_parameter) =
            (self.problem.steps.len(), self.problem.parameters.len());
        self.filled = RegSet::default();
        if block == Block(0) {
            self.receive_arguments();
        }
        // The first terminator, and its first constraint.
        let mut ending = None;
        let mut ends_indirectly = false;
        let mut rows = function.inst_range(block);
        loop {
            if ending.is_none() {
                rows.start = self.plain_run(rows.clone());
            }
            let Some(inst) = rows.next().map(Inst::new) else { break };
            let opcode = function.opcode(inst);
            let may_be_shared = opcode <= Opcode::G_PHI && (ending.is_none() || opcode.is_debug());
            if may_be_shared && self.shared_opcode(inst, block)? {
                self.problem.is_absorbed[inst.index()] = !opcode.is_debug();
                continue;
            }
            let descriptor = self.target.descriptor(opcode);
            let flags = descriptor.flags();
            let first = self.problem.constraints.len();
            self.admit(inst, flags, ending.is_some())?;
            if flags.contains(OpcodeFlags::TERMINATOR) {
                let (_, first) = *ending.get_or_insert((inst, first));
                ends_indirectly |= flags.contains(OpcodeFlags::INDIRECT_BRANCH);
                self.terminator(inst, flags, first)?;
            } else {
                let clobbers = self.instruction(inst, descriptor.operands(), first)?;
                self.problem.push_step(inst, StepKind::Plain, first, clobbers);
            }
        }
        let (inst, first) = ending.unwrap_or((NO_INST, self.problem.constraints.len()));
        self.close_step();
        let is_exit = function.successors(block).is_empty();
        let kind = if is_exit { StepKind::Exit } else { StepKind::Branch };
        self.problem.push_step(inst, kind, first, 0);
        if ends_indirectly {
            self.claim_tables(block, inst)?;
        }

        let problem = &mut *self.problem;
        let span = |start: usize, end: usize| Span { start: start as u32, end: end as u32 };
        problem.node_of[block.index()] = Some(NodeId::new(problem.nodes.len()));
        problem.nodes.push(Node {
            block,
            edge_to: None,
            steps: span(first_step, problem.steps.len()),
            successors: Span::default(),
            parameters: span(first_parameter, problem.parameters.len()),
            arguments: Span::default(),
        });
        self.leave(block, self.problem.constraints.len() > first);
        Ok(())
    }

    #[inline]
    fn admit(&self, inst: Inst, flags: OpcodeFlags, follows_terminator: bool) -> Outcome {
        let name = || self.target.opcode_name(self.function.opcode(inst));
        let bundled = InstFlags::BUNDLED_WITH_PREVIOUS | InstFlags::BUNDLED_WITH_NEXT;
        if flags.intersects(OpcodeFlags::PRE_ISEL | OpcodeFlags::CUSTOM_INSERTER) {
            self.refuse(inst, format!("{}, which instruction selection must replace", name()))
        } else if self.function.flags(inst).intersects(bundled) {
            self.refuse(inst, "bundles")
        } else if follows_terminator
            && !flags.contains(OpcodeFlags::BRANCH | OpcodeFlags::TERMINATOR)
        {
            self.refuse(inst, format!("{} after a terminator in the same block", name()))
        } else {
            Ok(())
        }
    }

    /// A step that defines whatever is live into the function.
    fn receive_arguments(&mut self) {
        for live_in in self.function.block_live_ins(Block(0)) {
            if let Role::Managed(Part { preg, bytes, .. }) = self.registers.role(live_in.reg)
                && self.filled.insert(preg)
            {
                let origin = Origin { inst: NO_INST, operand: preg.index() as u16, bytes };
                let value = self.problem.new_value(preg.class(), origin);
                self.problem.constraints.push(Constraint::reg_fixed_def(value, preg));
                self.scratch.contents[RegSet::index(preg)] =
                    Content { value, bytes: u8::MAX, has_class: false };
            }
        }
        self.problem.named = self.filled;
        if self.filled != RegSet::default() {
            self.problem.push_step(NO_INST, StepKind::Plain, 0, 0);
        }
    }

    #[inline]
    fn class_of(&self, inst: Inst, reg: VirtReg) -> Outcome<&'static Class> {
        let class = self.function.virtual_registers.get(reg.index()).and_then(|info| info.class);
        match class.map(|class| (class, self.registers.class(class))) {
            Some((_, Some(known))) => Ok(known),
            Some((class, None)) => {
                self.refuse(inst, format!("the register class {}", self.target.class_name(class)))
            }
            None => self.refuse(inst, "virtual registers without a class"),
        }
    }

    #[inline(always)]
    fn note_class(&mut self, class: &Class) {
        self.has_narrow |= class.is_narrow;
        let vector_bytes = if class.bank == Bank::Int { 0 } else { class.value_bytes };
        self.problem.vector_bytes = self.problem.vector_bytes.max(vector_bytes);
    }

    /// Makes `reg` a name for `value`.
    #[inline]
    fn name(&mut self, inst: Inst, reg: VirtReg, class: &Class, value: VReg) -> Outcome {
        self.note_class(class);
        if std::mem::replace(&mut self.scratch.names[reg.index()], value) != VReg::invalid() {
            return self.not_ssa(inst, format!("%{} has a second definition", reg.0));
        }
        Ok(())
    }

    #[inline]
    fn value_of(&self, inst: Inst, reg: VirtReg) -> Outcome<VReg> {
        match self.scratch.names.get(reg.index()) {
            Some(&value) if value != VReg::invalid() => Ok(value),
            _ => self.not_ssa(inst, format!("%{} is used before its definition", reg.0)),
        }
    }
}
