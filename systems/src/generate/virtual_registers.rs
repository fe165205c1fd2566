//! SSA code on virtual registers, in which many results are used only in a successor and so can be sunk.

use mirecs_engine::ir::{Block, FunctionLiveIn, Inst, Operand, Reg, VirtReg, VirtRegInfo};
use mirecs_engine::table::{Groups, Id};
use mirecs_engine::target::Opcode;
use mirecs_engine::target::shapes::Shape;

use super::Pattern;
use super::builder::Builder;
use super::graph::Graph;

/// A block with more predecessors gets no PHI.
const MOST_INCOMING: usize = 1000;

/// Appends an instruction that defines a new register.
fn define(builder: &mut Builder, shape: impl FnOnce(Reg) -> Shape) -> (Reg, Inst) {
    let reg = new_register(builder).into();
    (reg, builder.emit(shape(reg)).expect("every target has the basic shapes"))
}

fn new_register(builder: &mut Builder) -> VirtReg {
    let registers = &mut builder.function.virtual_registers;
    registers.push(VirtRegInfo { class: Some(builder.palette.class), ..Default::default() });
    VirtReg::new(registers.len() - 1)
}

pub fn fill(builder: &mut Builder, graph: &Graph) {
    let (options, variables) = (builder.options, &builder.declarations.variables);
    let count = graph.exits.len();
    let mut predecessors = Groups::default();
    let edges: Vec<_> = (0..count)
        .flat_map(|from| graph.successors(from).map(move |to| (to.index(), Block::new(from))))
        .collect();
    predecessors.fill(count, edges.into_iter());

    let entry = builder.start_block(graph);
    let argument = builder.palette.arguments[0];
    let (base, _) = define(builder, |to| Shape::Copy { to, from: argument.into(), bytes: 8 });
    builder.function.set_block_live_ins(entry, &[argument.into()]);
    builder.function.live_ins.push(FunctionLiveIn { reg: argument, copy: Some(VirtReg(0)) });
    let load = |(index, &variable)| {
        let offset = 8 * (index % 4096);
        let (reg, inst) = define(builder, |to| Shape::Load { to, base, offset, bytes: 8 });
        builder.assign_result(variable, inst);
        reg
    };
    let initial: Vec<Reg> = (0..).zip(variables).map(load).collect();

    // The results that each block must use, and how many of those there are in all.
    let (mut uses, mut unused) = (vec![Vec::new(); count], 0);
    let mut chain = Vec::new();
    for (index, exit) in graph.exits.iter().enumerate() {
        if index != 0 {
            builder.start_block(graph);
        }
        if (2..=MOST_INCOMING).contains(&predecessors[index].len()) {
            let reg = new_register(builder).into();
            let mut operands = vec![Operand::def(reg)];
            for &from in &predecessors[index] {
                operands.extend([Operand::read(builder.pick(&initial)), Operand::Block(from)]);
            }
            builder.push(Opcode::PHI, &operands);
            uses[index].push(reg);
            unused += 1;
        }
        for from in std::mem::take(&mut uses[index]) {
            builder.emit(Shape::Store { from, base, offset: 0, bytes: 8 });
            unused -= 1;
        }

        let is_giant = matches!(options.pattern, Pattern::Straight | Pattern::DebugUsers);
        let has_room = |builder: &Builder, unused: usize| match is_giant {
            true => index == 0 && builder.function.inst_count() + unused < options.instructions,
            false => builder.has_room(graph, unused),
        };
        let owned: Vec<_> = graph.successors(index).filter(|&to| graph.owns(index, to)).collect();
        while has_room(builder, unused) {
            let (from, other) = (builder.pick(&initial), builder.pick(&initial));
            let (reg, sum) = define(builder, |to| Shape::Add { to, from, other, bytes: 8 });
            let mut value = builder.result(sum);
            if let (Pattern::Substitutions, Operand::ValueRef(end)) = (options.pattern, value) {
                if chain.is_empty() {
                    chain = builder.chain(end, options.instructions / 4 + 1);
                }
                value = Operand::ValueRef(builder.pick(&chain));
            }
            loop {
                let local = builder.extra().filter(|_| options.pattern == Pattern::Inlined);
                let variable = local.unwrap_or_else(|| builder.pick(variables));
                builder.assign(variable, &[value], &[], false);
                if options.pattern != Pattern::DebugUsers || !has_room(builder, unused) {
                    break;
                }
            }
            if owned.is_empty() {
                builder.emit(Shape::Store { from: reg, base, offset: 0, bytes: 8 });
            } else {
                uses[builder.pick(&owned).index()].push(reg);
                unused += 1;
            }
        }
        let condition = builder.pick(&initial);
        builder.branch(exit, condition);
    }
}
