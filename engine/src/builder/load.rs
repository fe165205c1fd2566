//! Turning a recorded function into a [`Function`].

use super::live_ins::LiveIns;
use super::pools::{Pools, RecordedPhi, Rows};
use super::{FunctionId, Program};
use crate::debug::InstNumber;
use crate::ir::{
    Block, BlockAttributes, Edge, Function, FunctionLiveIn, InstRow, JumpTable, Operand,
    Properties, Referent, Symbol, VirtReg, VirtRegInfo,
};
use crate::mir::implied_successors;
use crate::table::{Groups, Id, refill};
use crate::target::{Opcode, OpcodeFlags};

/// Loads the functions of a [`Program`]. It holds only scratch buffers, so keep one for each thread.
#[derive(Debug, Default)]
pub struct Loader {
    operands: Vec<Operand>,
    /// For each block, which of the function's PHIs are its own.
    phis: Groups<u32>,
    phi_inputs: Groups<(VirtReg, Block)>,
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
}

impl Source<'_> {
    fn block(self, label: u32) -> Block {
        let block = self.pools.labels[(self.rows.labels.start + label) as usize];
        block.expect("a finished function has begun every label")
    }

    /// Moves what an operand names from the program's pools to the function's.
    #[inline]
    fn operand(self, function: &mut Function, operand: Operand) -> Operand {
        let pools = self.pools;
        match operand {
            Operand::Block(label) => Operand::Block(self.block(label.0)),
            Operand::Cfi(cfi) => Operand::Cfi(function.cfi.intern(pools.cfi[cfi])),
            Operand::Expression(expression) => {
                Operand::Expression(function.expressions.intern(&pools.expressions[expression]))
            }
            Operand::Symbol(id) => {
                let symbol = pools.symbols[id.index()];
                let referent = match symbol.referent {
                    Referent::Global(name) => {
                        Referent::Global(function.strings.intern(&pools.strings[name]))
                    }
                    other => other,
                };
                Operand::Symbol(function.symbols.intern(Symbol { referent, ..symbol }))
            }
            other => other,
        }
    }

    fn load_tables(self, function: &mut Function) {
        let Self { pools, rows } = self;
        let values = pools.values[rows.values.range()].iter();
        function.virtual_registers.extend(values.map(|value| VirtRegInfo::of(value.class)));
        function.frame.objects.extend_from_slice(&pools.objects[rows.objects.range()]);
        function.frame.variables.extend_from_slice(&pools.homes[rows.homes.range()]);
        for constant in &pools.constants[rows.constants.range()] {
            function.add_constant(&pools.strings[constant.value], constant.alignment);
        }
        for entries in &pools.jump_tables[rows.jump_tables.range()] {
            let labels = pools.table_entries[entries.range()].iter();
            let blocks = labels.map(|&label| self.block(label)).collect();
            function.jump_tables.push(JumpTable { blocks });
        }
    }
}

#[inline]
fn push_numbered(function: &mut Function, mut row: InstRow, number: InstNumber) {
    if number.0 != 0 {
        function.set_number(&mut row, number);
    }
    function.push(row);
}

impl Loader {
    /// Overwrites `function` with one of the program's, reusing its memory.
    ///
    /// # Panics
    /// If the program has no such function.
    pub fn load(&mut self, program: &Program, id: FunctionId, function: &mut Function) {
        let recorded = &program.functions.list[id.index()];
        let source = Source { pools: &program.pools, rows: &recorded.rows };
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
        source.load_tables(function);
        self.load_blocks(source, function);
        self.connect_blocks(function);
        self.live_ins.fill(function);
        let mut arguments = std::mem::take(&mut function.live_ins);
        let on_entry = function.block_live_ins(Block(0)).iter();
        arguments.extend(on_entry.map(|live_in| FunctionLiveIn { reg: live_in.reg, copy: None }));
        function.live_ins = arguments;
    }

    fn load_blocks(&mut self, source: Source, function: &mut Function) {
        let Source { pools, rows } = source;
        let (starts, phis) = (&pools.blocks[rows.blocks.range()], &pools.phis[rows.phis.range()]);
        if !phis.is_empty() {
            let homes = phis.iter().map(|phi| source.block(phi.label).index());
            self.phis.fill(starts.len(), homes.zip(0..));
            let inputs = pools.phi_inputs[rows.phi_inputs.range()].iter();
            let inputs = inputs.map(|input| (input.phi as usize, (input.value, input.from)));
            self.phi_inputs.fill(phis.len(), inputs);
        }
        for (block, &start) in starts.iter().enumerate() {
            function.push_block(BlockAttributes::default(), 0);
            if !phis.is_empty() {
                self.load_phis(phis, block, function);
            }
            let end = starts.get(block + 1).copied().unwrap_or(rows.insts.end);
            for inst in &pools.insts[start as usize..end as usize] {
                let operands = pools.operands[inst.operands.range()].iter();
                self.operands.clear();
                self.operands.extend(operands.map(|&operand| source.operand(function, operand)));
                let row = function.new_row(inst.opcode, &self.operands);
                let row = row.with_flags(inst.flags).with_location(inst.location);
                push_numbered(function, row, inst.number);
            }
        }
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
            push_numbered(function, row, phi.number);
        }
    }

    fn connect_blocks(&mut self, function: &mut Function) {
        refill(&mut self.reached_from, function.block_count(), None);
        for block in function.blocks() {
            self.edges.clear();
            let mut reach = |to: Block| {
                if self.reached_from[to.index()].replace(block) != Some(block) {
                    self.edges.push(Edge::to(to));
                }
            };
            implied_successors(function, block).for_each(&mut reach);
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
