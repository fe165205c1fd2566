//! Every id names a row that exists. The reader ensures this; a host that builds functions may not.
//!
//! A function with an unknown id cannot be analysed further, or even printed. So whatever part of the walk meets one
//! only ends the walk, and [`report_all`] then looks for them all.

use mirecs_engine::debug::Node;
use mirecs_engine::ir::{
    Block, Function, Inst, MemoryTarget, Operand, OperandKind, Referent, Reg, RegOperand,
    StoredOperand,
};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, PhysReg};

use super::Known;
use super::rules::{Check, Place, Rule};

/// For each kind of operand, one more than the highest payload that it may have.
#[derive(Clone, Copy)]
pub(super) struct Limits([u64; 32]);

impl Limits {
    /// For a kind whose payload is no id.
    pub(super) const NONE: u64 = u64::MAX;

    pub(super) fn of(function: &Function) -> Self {
        let target = function.target();
        let mut limits = [Self::NONE; 32];
        let mut limit = |kind: OperandKind, count: usize| limits[kind as usize] = count as u64;
        limit(OperandKind::Literal, function.literals.values().len());
        limit(OperandKind::Block, function.block_count());
        limit(OperandKind::Frame, function.frame.objects.len());
        limit(OperandKind::Symbol, function.symbols.values().len());
        limit(OperandKind::SubRegIndex, target.sub_reg_index_count());
        limit(OperandKind::Mask, target.mask_count());
        limit(OperandKind::CustomMask, function.custom_masks.id_count());
        limit(OperandKind::LiveOut, function.custom_masks.id_count());
        limit(OperandKind::Metadata, function.metadata.node_count());
        limit(OperandKind::Expression, function.expressions.id_count());
        limit(OperandKind::Cfi, function.cfi.values().len());
        Self(limits)
    }

    #[inline(always)]
    pub(super) fn get(&self, kind: OperandKind) -> u64 {
        self.0[kind as usize]
    }

    /// Whether what an operand names exists, if it is no register.
    #[inline(always)]
    pub(super) fn admit(&self, operand: StoredOperand) -> bool {
        u64::from(operand.payload) < self.get(operand.kind)
    }
}

impl Check<'_> {
    fn has_block(&self, block: Block) -> bool {
        block.index() < self.function.block_count()
    }

    pub(super) fn has_reg(&self, reg: PhysReg) -> bool {
        reg.index() < self.target.reg_count()
    }

    fn has_node(&self, node: Node) -> bool {
        node.index() < self.function.metadata.node_count()
    }

    fn has_opcode(&self, opcode: Opcode) -> bool {
        opcode.index() < self.target.opcode_count()
    }

    pub(super) fn has_register(&self, register: RegOperand) -> bool {
        register.sub.index() < self.target.sub_reg_index_count()
            && match register.reg {
                Reg::Physical(reg) => self.has_reg(reg),
                Reg::Virtual(reg) => reg.index() < self.function.virtual_registers.len(),
            }
    }

    /// The indices of the operands that name nothing.
    fn unknown_operands(&self, inst: Inst) -> impl Iterator<Item = usize> {
        let columns = self.function.columns();
        let is_known = move |index, operand| match operand {
            Operand::Reg(register) => self.has_register(register),
            _ => self.limits.admit(columns.operand(inst, index)),
        };
        let operands = self.function.operands(inst).enumerate();
        operands.filter(move |&(index, operand)| !is_known(index, operand)).map(|(index, _)| index)
    }

    pub(super) fn know_operands(&self, inst: Inst) -> Known {
        self.unknown_operands(inst).next().is_none().then_some(())
    }

    pub(super) fn has_argument_registers(&self, inst: Inst) -> bool {
        let arguments = self.function.call_site(inst).unwrap_or_default();
        arguments.iter().all(|argument| self.has_reg(argument.reg))
    }

    /// Reports a bad id in an instruction. It names the block alone, since the instruction cannot be printed.
    fn report_unknown(&mut self, inst: Inst, what: &str) {
        let block = self.function.block_of(inst);
        let position = inst.index() - self.function.inst_range(block).start;
        self.report(Rule::UnknownId, block, |_| {
            format!("{what} of the block's instruction {position} does not exist")
        });
    }
}

/// Checks the ids that the walk does not come to, or needs beforehand.
pub(super) fn check_tables(check: &Check) -> Known {
    // Signed, since that is the maximum that every processor finds in parallel.
    let highest = check.function.opcodes().iter().map(|opcode| opcode.0 as i16 ^ i16::MIN).max();
    let has_opcodes = highest.is_none_or(|it| check.has_opcode(Opcode((it ^ i16::MIN) as u16)));
    (has_opcodes && unknown_tables(check).next().is_none()).then_some(())
}

/// Reports every unknown id, in place of all other faults.
#[cold]
pub(super) fn report_all(check: &mut Check) {
    let function = check.function;
    check.found.clear();
    for inst in function.all_insts() {
        if !check.has_opcode(function.opcode(inst)) {
            check.report_unknown(inst, &format!("the opcode ({})", function.opcode(inst).0));
        }
    }
    for block in function.blocks() {
        if !function.successors(block).iter().all(|edge| check.has_block(edge.to)) {
            check.report(Rule::UnknownId, block, |_| "a successor does not exist");
        }
        if !function.block_live_ins(block).iter().all(|live_in| check.has_reg(live_in.reg)) {
            check.report(Rule::UnknownId, block, |_| "a live-in register does not exist");
        }
    }
    for what in unknown_tables(check) {
        let message = |_: &Check| format!("{what} names something that does not exist");
        check.report(Rule::UnknownId, Place::Function, message);
    }
    if check.found.is_empty() {
        function.all_insts().for_each(|inst| report_instruction(check, inst));
    }
    assert!(!check.found.is_empty(), "the walk ends early only at an unknown id");
}

fn report_instruction(check: &mut Check, inst: Inst) {
    let function = check.function;
    for index in Vec::from_iter(check.unknown_operands(inst)) {
        check.report_unknown(inst, &format!("operand {index}"));
    }
    if function.memory_list(inst).index() >= function.memory_lists.id_count() {
        check.report_unknown(inst, "the list of memory operands");
    } else {
        for access in function.memory(inst) {
            if let MemoryTarget::Frame(object) = access.target
                && object.index() >= function.frame.objects.len()
            {
                check.report_unknown(inst, "a memory operand's stack object");
            }
        }
    }
    if !check.has_argument_registers(inst) {
        check.report_unknown(inst, "an argument register");
    }
}

/// The function's own tables that name something unknown.
fn unknown_tables(check: &Check) -> impl Iterator<Item = &'static str> + use<> {
    let (function, target) = (check.function, check.target);
    let frame = &function.frame;
    let has_blocks = |blocks: &[Block]| blocks.iter().all(|&block| check.has_block(block));
    let mut classes = function.virtual_registers.iter().filter_map(|info| info.class);
    let mut saved = frame.objects.iter().filter_map(|object| object.saves);
    let symbols_are_known = function.symbols.values().iter().all(|symbol| match symbol.referent {
        Referent::JumpTable(table) => (table as usize) < function.jump_tables.len(),
        Referent::Block(block) => check.has_block(block),
        _ => true,
    });
    let live_ins_are_known = function.live_ins.iter().all(|live_in| {
        let has_copy =
            live_in.copy.is_none_or(|reg| reg.index() < function.virtual_registers.len());
        check.has_reg(live_in.reg) && has_copy
    });
    let variables_are_known = frame.variables.iter().all(|variable| {
        variable.object.index() < frame.objects.len()
            && variable.expression.index() < function.expressions.id_count()
            && check.has_node(variable.variable)
    });
    let tables = [
        (function.jump_tables.iter().all(|table| has_blocks(&table.blocks)), "a jump table"),
        (has_blocks(&frame.save_points) && has_blocks(&frame.restore_points), "the frame"),
        (classes.all(|class| class.index() < target.class_count()), "a virtual register"),
        (saved.all(|reg| check.has_reg(reg)), "a stack object"),
        (function.subprogram.is_none_or(|node| check.has_node(node)), "the subprogram"),
        (symbols_are_known, "a symbol"),
        (live_ins_are_known, "a live-in of the function"),
        (variables_are_known, "a variable of the frame"),
    ];
    tables.into_iter().filter(|&(is_known, _)| !is_known).map(|(_, what)| what)
}
