//! The control-flow analyses against their definitions, on random graphs.

use mirecs_engine::ir::{BlockAttributes, Edge};
use mirecs_engine::target::Triple;

use super::*;
use crate::cfg::CfgBuilder;

fn graph(successors: impl IntoIterator<Item = Vec<u32>>) -> Function {
    let mut function = Function::new("f", Triple::X86_64_LINUX, Default::default());
    for targets in successors {
        let block = function.push_block(BlockAttributes::default(), 0);
        let edges: Vec<_> = targets.into_iter().map(|to| Edge::to(Block(to))).collect();
        function.set_successors(block, &edges);
    }
    function
}

/// Graphs with unreachable blocks, repeated edges, endless loops and irreducible ones.
fn random_graphs() -> impl Iterator<Item = Function> {
    (0..3000).map(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.u32(1..20);
        graph((0..count).map(|block| {
            let edges = [0, 1, 1, 2, 2, 2, 2, 3][random.usize(..8)];
            let mut target = || match random.bool() {
                true => random.u32(..count),
                false => (block + random.u32(1..3)) % count,
            };
            (0..edges).map(|_| target()).collect()
        }))
    })
}

fn targets(function: &Function, block: Block) -> Vec<Block> {
    function.successors(block).iter().map(|edge| edge.to).collect()
}

/// The blocks on paths from `roots` that stay within `allowed`.
fn reached(
    roots: &[Block],
    next: impl Fn(Block) -> Vec<Block>,
    allowed: impl Fn(Block) -> bool,
) -> Vec<Block> {
    let (mut found, mut pending) = (Vec::new(), roots.to_vec());
    while let Some(block) = pending.pop() {
        if allowed(block) && !found.contains(&block) {
            found.push(block);
            pending.extend(next(block));
        }
    }
    found
}

fn check_tree(
    function: &Function,
    tree: &DominatorTree,
    roots: &[Block],
    next: impl Fn(Block) -> Vec<Block>,
) {
    let reachable = reached(roots, &next, |_| true);
    assert_eq!(tree.preorder().len(), reachable.len());
    for above in function.blocks() {
        let avoiding = reached(roots, &next, |block| block != above);
        for block in function.blocks() {
            assert_eq!(tree.dominates(above, block), !avoiding.contains(&block));
        }
        let is_child = |block: &Block| tree.parent(*block) == Some(above);
        assert!(tree.children(above).eq(tree.preorder().iter().copied().filter(is_child)));
    }
    for &block in &reachable {
        let ancestors = std::iter::successors(Some(block), |&block| tree.parent(block));
        let mut ancestors: Vec<_> = ancestors.collect();
        ancestors.sort();
        assert!(function.blocks().filter(|&above| tree.dominates(above, block)).eq(ancestors));
    }
}

#[test]
fn trees_match_the_definition() {
    let mut builder = DominatorBuilder::default();
    let (mut dominators, mut post_dominators) = Default::default();
    for function in random_graphs() {
        let cfg = Cfg::new(&function);
        builder.build(&function, &cfg, &mut dominators);
        check_tree(&function, &dominators, &[Block(0)], |block| targets(&function, block));
        builder.build_post(&function, &cfg, &mut post_dominators);
        let exits: Vec<_> =
            function.blocks().filter(|&block| function.successors(block).is_empty()).collect();
        check_tree(&function, &post_dominators, &exits, |block| cfg.predecessors(block).to_vec());
    }
}

/// A loop is the blocks that lie on a cycle with its header once the headers around it are taken away.
#[test]
fn loops_and_order_match_the_definition() {
    let (mut builder, mut cfg) = (CfgBuilder::default(), Cfg::default());
    let mut irreducible = 0;
    for function in random_graphs() {
        builder.build(&function, &mut cfg);
        let next = |block| targets(&function, block);
        let reachable = reached(&[Block(0)], next, |_| true);
        assert_eq!((cfg.order().len(), cfg.order()[0]), (reachable.len(), Block(0)));
        let dominators = Dominators::new(&function, &cfg);
        for block in function.blocks() {
            let sources = function.blocks().flat_map(|from| {
                next(from).into_iter().filter(move |&to| to == block).map(move |_| from)
            });
            assert!(sources.eq(cfg.predecessors(block).iter().copied()));
            assert_eq!(cfg.position(block).is_some(), reachable.contains(&block));
        }
        for (position, &block) in cfg.order().iter().enumerate() {
            assert_eq!(cfg.position(block), Some(position));
            let around: Vec<_> = cfg.loops_around(block).collect();
            assert_eq!(cfg.loop_depth(block) as usize, around.len());
            for to in next(block) {
                assert_eq!(cfg.position(to) <= Some(position), around.contains(&to));
            }
            let allowed = |other| other == block || !around.contains(&other);
            let returns = |from: &Block| reached(&[*from], next, allowed).contains(&block);
            let mut cycle = reached(&next(block), next, allowed);
            cycle.retain(returns);
            cycle.sort_by_key(|&member| cfg.position(member));
            let is_header = cycle.first() == Some(&block);
            let members = cfg.loop_positions(block).map(|positions| &cfg.order()[positions]);
            assert_eq!(members, is_header.then_some(&cycle[..]));
            for &member in members.unwrap_or_default() {
                assert!(cfg.loops_around(member).any(|header| header == block));
                irreducible += usize::from(!dominators.dominates(block, member));
            }
        }
    }
    assert!(irreducible > 100, "the graphs include irreducible loops");
}

#[test]
fn a_deep_loop_nest_needs_no_stack() {
    const DEPTH: u32 = 100_000;
    let headers = (1..=DEPTH).map(|next| vec![next]);
    let latches = (0..DEPTH).map(|latch| vec![DEPTH - 1 - latch, DEPTH + latch + 1]);
    let function = graph(headers.chain(latches).chain([vec![]]));
    let cfg = Cfg::new(&function);
    assert_eq!(cfg.loop_depth(Block(DEPTH)), DEPTH);
    assert!(Dominators::new(&function, &cfg).preorder().iter().copied().eq(function.blocks()));
    assert!(PostDominators::new(&function, &cfg).dominates(Block(DEPTH), Block(0)));
}
