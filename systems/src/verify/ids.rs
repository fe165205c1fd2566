//! Every id names a row that exists. The reader ensures this; a host that builds functions may not.

use mirecs_engine::debug::Node;
use mirecs_engine::ir::{Block, Inst, Operand, Referent, Reg};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, PhysReg};

use super::rules::{Check, Place, Rule};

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

    /// Reports a bad id in an instruction. It names the block alone, since the instruction cannot be printed.
    pub(super) fn report_unknown(&mut self, inst: Inst, what: impl FnOnce() -> String) {
        let block = self.function.block_of(inst);
        let position = inst.index() - self.function.inst_range(block).start;
        self.report(Rule::UnknownId, block, |_| {
            format!("{} of the block's instruction {position} does not exist", what())
        });
    }
}

/// Checks all but operands and what hangs on an instruction, which the walk comes to.
pub(super) fn check_tables(check: &mut Check) {
    let (function, target) = (check.function, check.target);
    let is_known = |opcode: Opcode| opcode.index() < target.opcode_count();
    if !function.opcodes().iter().copied().max().is_none_or(is_known) {
        for inst in function.all_insts().filter(|&inst| !is_known(function.opcode(inst))) {
            check.report_unknown(inst, || format!("the opcode ({})", function.opcode(inst).0));
        }
    }
    for block in function.blocks() {
        if !function.successors(block).iter().all(|edge| check.has_block(edge.to)) {
            check.report(Rule::UnknownId, block, |_| "a successor does not exist");
        }
        let highest = function.block_live_ins(block).iter().map(|live_in| live_in.reg).max();
        if !highest.is_none_or(|reg| check.has_reg(reg)) {
            check.report(Rule::UnknownId, block, |_| "a live-in register does not exist");
        }
    }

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
    for (_, what) in tables.into_iter().filter(|&(is_known, _)| !is_known) {
        let message = |_: &Check| format!("{what} names something that does not exist");
        check.report(Rule::UnknownId, Place::Function, message);
    }
}

/// Whether what an operand names exists.
#[inline(always)]
pub(super) fn check_operand(check: &mut Check, inst: Inst, index: usize, operand: Operand) -> bool {
    let (function, target) = (check.function, check.target);
    let is_known = match operand {
        Operand::Reg(register) => {
            register.sub.index() < target.sub_reg_index_count()
                && match register.reg {
                    Reg::Physical(reg) => check.has_reg(reg),
                    Reg::Virtual(reg) => reg.index() < function.virtual_registers.len(),
                }
        }
        Operand::Imm(_) | Operand::ValueRef(_) | Operand::Opaque(_) => true,
        Operand::Literal(id) => id.index() < function.literals.values().len(),
        Operand::Block(block) => check.has_block(block),
        Operand::Frame(object) => object.index() < function.frame.objects.len(),
        Operand::Symbol(id) => id.index() < function.symbols.values().len(),
        Operand::SubRegIndex(sub) => sub.index() < target.sub_reg_index_count(),
        Operand::Mask(mask) => mask.index() < target.mask_count(),
        Operand::CustomMask(id) | Operand::LiveOut(id) => {
            id.index() < function.custom_masks.id_count()
        }
        Operand::Metadata(node) => check.has_node(node),
        Operand::Expression(id) => id.index() < function.expressions.id_count(),
        Operand::Cfi(id) => id.index() < function.cfi.values().len(),
    };
    if !is_known {
        report_operand(check, inst, index);
    }
    is_known
}

#[cold]
fn report_operand(check: &mut Check, inst: Inst, index: usize) {
    check.report_unknown(inst, || format!("operand {index}"));
}
