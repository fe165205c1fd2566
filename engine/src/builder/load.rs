//! Turning a recorded function into a [`Function`].

use super::live_ins::LiveIns;
use super::pools::{PLAIN_REFERENCE, Pools, RecordedInst, RecordedPhi, Rows};
use super::{FunctionId, Program};
use crate::debug::{Expression, InstNumber};
use crate::ir::{
    Block, BlockAttributes, CfiId, Edge, Function, FunctionLiveIn, InstRow, JumpTable, Operand,
    OperandId, OperandKind, Properties, Referent, Rewrite, StoredOperand, Strings, SymbolId,
    VirtReg, VirtRegInfo,
};
use crate::table::{Groups, Id, refill};
use crate::target::{Opcode, OpcodeFlags};

/// Loads the functions of a [`Program`]. It holds only scratch buffers, so keep one for each thread.
#[derive(Debug, Default)]
pub struct Loader {
    operands: Vec<Operand>,
    text: String,
    rewrite: Rewrite,
    /// For each block, which of the function's PHIs are its own.
    phis: Groups<u32>,
    phi_inputs: Groups<(VirtReg, Block)>,
    /// Each operand that names a block, by its row of the pool.
    branches: Vec<(u32, Block)>,
    edges: Vec<Edge>,
    /// For each block, the last one that was found to lead to it.
    reached_from: Vec<Option<Block>>,
    live_ins: LiveIns,
}

/// One function's part of the pools.
#[derive(Clone, Copy)]
struct Source<'a> {
    pools: &'a Pools,
    rows: &'a Rows,
    strings: &'a Strings,
}

impl<'a> Source<'a> {
    fn insts(self) -> &'a [RecordedInst] {
        &self.pools.insts[self.rows.insts.range()]
    }

    /// The instructions of a block, without its PHIs.
    #[inline]
    fn insts_of(self, block: Block) -> &'a [RecordedInst] {
        let starts = &self.pools.blocks[self.rows.blocks.range()];
        let end = starts.get(block.index() + 1).copied().unwrap_or(self.rows.insts.end);
        &self.pools.insts[starts[block.index()] as usize..end as usize]
    }

    fn block(self, label: u32) -> Block {
        let block = self.pools.labels[(self.rows.labels.start + label) as usize];
        block.expect("a finished function has begun every label")
    }

    /// Moves one of the program's symbols to the function.
    fn symbol(self, function: &mut Function, row: u32) -> SymbolId {
        let mut symbol = self.pools.symbols[row as usize];
        if let Referent::Global(name) = &mut symbol.referent {
            *name = function.strings.intern(&self.strings[*name]);
        }
        function.symbols.intern(symbol)
    }

    fn load_tables(self, function: &mut Function, text: &mut String) {
        let Self { pools, rows, .. } = self;
        let values = pools.values[rows.values.range()].iter();
        function.virtual_registers.extend(values.map(|&class| VirtRegInfo::of(class)));
        function.frame.objects.extend_from_slice(&pools.objects[rows.objects.range()]);
        function.frame.variables.extend_from_slice(&pools.homes[rows.homes.range()]);
        for words in &pools.constants[rows.constants.range()] {
            let words = &pools.constant_words[words.range()];
            spell_constant(words, text);
            function.add_constant(text, size_of_val(words) as u32);
        }
        for entries in &pools.jump_tables[rows.jump_tables.range()] {
            let labels = pools.table_entries[entries.range()].iter();
            let blocks = labels.map(|&label| self.block(label)).collect();
            function.jump_tables.push(JumpTable { blocks });
        }
    }
}

/// Overwrites `text` with the words as IR spells them.
fn spell_constant(words: &[u64], text: &mut String) {
    let mut digits = itoa::Buffer::new();
    let is_vector = words.len() > 1;
    text.clear();
    if is_vector {
        text.extend(["<", digits.format(words.len()), " x i64> <"]);
    }
    for (index, &word) in words.iter().enumerate() {
        text.push_str(if index == 0 { "i64 " } else { ", i64 " });
        text.push_str(digits.format(word as i64));
    }
    if is_vector {
        text.push('>');
    }
}

#[inline]
fn numbered(function: &mut Function, mut row: InstRow, number: InstNumber) -> InstRow {
    if number.0 != 0 {
        function.set_number(&mut row, number);
    }
    row
}

impl Loader {
    /// Overwrites `function` with one of the program's, reusing its memory.
    ///
    /// # Panics
    /// If the program has no such function.
    pub fn load(&mut self, program: &Program, id: FunctionId, function: &mut Function) {
        let recorded = &program.functions.list[id.index()];
        let source = Source {
            pools: &program.pools,
            rows: &recorded.rows,
            strings: &program.names().strings,
        };
        function.reset(program.name(id), program.triple(), program.metadata.clone());
        let is_allocated = recorded.rows.values.is_empty();
        function.properties = Properties {
            tracks_liveness: true,
            uses_instr_refs: true,
            exposes_returns_twice: false,
            is_ssa: !is_allocated,
            no_phis: recorded.rows.phis.is_empty(),
            no_virtual_registers: is_allocated,
        };
        function.subprogram = recorded.subprogram;
        // A function that chose its own registers has made its own frame.
        function.frame.saves_are_known = is_allocated && !recorded.linkage.has_calls;
        function.frame.stack_size = recorded.stack_size;
        source.load_tables(function, &mut self.text);
        self.load_operands(source, function);
        self.load_blocks(source, function);
        self.connect_blocks(source, function);
        let exposed = recorded.exposed_end.saturating_sub(recorded.rows.insts.start) as usize;
        if exposed <= function.inst_range(Block(0)).len() {
            self.live_ins.fill_entry(function, exposed);
        } else {
            self.live_ins.fill(function);
        }
        let mut arguments = std::mem::take(&mut function.live_ins);
        let on_entry = function.block_live_ins(Block(0)).iter();
        arguments.extend(on_entry.map(|live_in| FunctionLiveIn { reg: live_in.reg, copy: None }));
        function.live_ins = arguments;
    }

    /// Copies them all at once, to the start of the function's empty table.
    fn load_operands(&mut self, source: Source, function: &mut Function) {
        let Source { pools, rows, .. } = source;
        function.import_operands(
            &pools.operands[rows.operands.range()],
            &pools.wide[rows.wide.range()],
        );
        if !rows.locals.is_empty() {
            function.expressions.intern(&PLAIN_REFERENCE.1);
        }
        self.branches.clear();
        for &row in &pools.references[rows.references.range()] {
            let StoredOperand { kind, payload: id, .. } = pools.operands[row as usize];
            let translated = match kind {
                OperandKind::Block => {
                    self.branches.push((row, source.block(id)));
                    source.block(id).0
                }
                OperandKind::Symbol => source.symbol(function, id).0,
                OperandKind::Cfi => function.cfi.intern(pools.cfi[CfiId(id)]).0,
                _ => function.expressions.intern(&pools.expressions[Expression(id)]).0,
            };
            function.redirect_operand((row - rows.operands.start) as usize, translated);
        }
    }

    fn load_blocks(&mut self, source: Source, function: &mut Function) {
        let Source { pools, rows, .. } = source;
        let (block_count, phis) = (rows.blocks.range().len(), &pools.phis[rows.phis.range()]);
        if !phis.is_empty() {
            let homes = phis.iter().map(|phi| source.block(phi.label).index());
            self.phis.fill(block_count, homes.zip(0..));
            let inputs = pools.phi_inputs[rows.phi_inputs.range()].iter();
            let inputs = inputs.map(|input| (input.phi as usize, (input.value, input.from)));
            self.phi_inputs.fill(phis.len(), inputs);
        }
        self.rewrite.reserve(source.insts().len() + phis.len());
        for _ in 0..block_count {
            let block = function.push_block(BlockAttributes::default(), 0);
            self.rewrite.begin(block);
            if !phis.is_empty() {
                self.load_phis(phis, block.index(), function);
            }
            for inst in source.insts_of(block) {
                let first = OperandId(inst.first_operand - rows.operands.start);
                let row = InstRow::new(inst.opcode, first, inst.operand_count);
                let row = row.with_flags(inst.flags).with_location(inst.location);
                self.rewrite.place(numbered(function, row, inst.number));
            }
        }
        function.apply(&mut self.rewrite);
    }

    fn load_phis(&mut self, phis: &[RecordedPhi], block: usize, function: &mut Function) {
        for &index in &self.phis[block] {
            let phi = phis[index as usize];
            self.operands.clear();
            self.operands.push(Operand::def(phi.result));
            for &(value, from) in &self.phi_inputs[index as usize] {
                self.operands.extend([Operand::read(value), Operand::Block(from)]);
            }
            let row = function.new_row(Opcode::PHI, &self.operands);
            self.rewrite.place(numbered(function, row, phi.number));
        }
    }

    fn connect_blocks(&mut self, source: Source, function: &mut Function) {
        let mut branches = self.branches.iter().peekable();
        refill(&mut self.reached_from, function.block_count(), None);
        for block in function.blocks() {
            self.edges.clear();
            let mut reach = |to: Block| {
                if self.reached_from[to.index()].replace(block) != Some(block) {
                    self.edges.push(Edge::to(to));
                }
            };
            let insts = source.insts_of(block);
            let end = insts.last().map_or(0, |last| last.operands().end as u32);
            while let Some(&(_, to)) = branches.next_if(|&&(row, _)| row < end) {
                reach(to);
            }
            let last = insts.iter().rfind(|inst| !inst.opcode.is_debug());
            let is_barrier = |inst: &RecordedInst| {
                function.target().flags(inst.opcode).contains(OpcodeFlags::BARRIER)
            };
            if block.index() + 1 < function.block_count() && !last.is_some_and(is_barrier) {
                reach(Block(block.0 + 1));
            }
            if !function.jump_tables.is_empty() {
                table_targets(function, block, reach);
            }
            function.set_successors(block, &self.edges);
        }
    }
}

/// Calls `each` with the blocks that an indirect branch at the end of `block` may go to.
fn table_targets(function: &Function, block: Block, each: impl FnMut(Block)) {
    let flags = function.insts(block).map(|inst| function.target().flags(function.opcode(inst)));
    if !flags.rev().take(1).any(|last| last.contains(OpcodeFlags::INDIRECT_BRANCH)) {
        return;
    }
    let operands = function.insts(block).flat_map(|inst| function.operands(inst));
    let named = operands.filter_map(|operand| match operand {
        Operand::Symbol(symbol) => match function.symbols[symbol].referent {
            Referent::JumpTable(table) => Some(&function.jump_tables[table as usize]),
            _ => None,
        },
        _ => None,
    });
    let mut named = named.peekable();
    let all = if named.peek().is_none() { function.jump_tables.as_slice() } else { &[] };
    named.chain(all).flat_map(|table| table.blocks.iter().copied()).for_each(each);
}
