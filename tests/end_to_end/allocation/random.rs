//! What holds for random programs without running them.

use mirecs::builder::Program;
use mirecs::engine::ir::{Function, Operand};
use mirecs::engine::mir::print_standalone;
use mirecs::engine::target::{Opcode, Triple};
use mirecs::systems::allocate::Algorithm;
use mirecs::systems::check::Counts;
use mirecs_tests::allocation::{Sample, compile, misplaced_variables};
use mirecs_tests::locations::Pass;

use super::{ALGORITHMS, TRIPLES, seeds};

fn compiled(
    seed: u64,
    triple: Triple,
    algorithm: Algorithm,
    has_debug_info: bool,
) -> Vec<Function> {
    let mut program = Program::new(triple);
    Sample::new(seed).add_to(&mut program, has_debug_info);
    let mut functions = program.to_functions();
    functions.iter_mut().for_each(|function| compile(function, algorithm));
    functions
}

fn settings() -> impl Iterator<Item = (Triple, Algorithm)> {
    TRIPLES.into_iter().flat_map(|triple| ALGORITHMS.map(|algorithm| (triple, algorithm)))
}

#[test]
fn variables_keep_their_values_and_are_described() {
    for (triple, algorithm) in settings() {
        let (mut pass, mut counts, mut witnessed) = (Pass::default(), Counts::default(), 0);
        let functions = seeds(16).flat_map(|seed| compiled(seed, triple, algorithm, true));
        // The checker is slow.
        for function in functions.filter(|function| function.inst_count() < 220) {
            let context = format!("{} on {triple}, {algorithm:?}", function.name());
            let (right, wrong) = misplaced_variables(&function);
            assert_eq!(wrong, 0, "a reference has changed its meaning in {context}");
            witnessed += right;
            let report = pass.judge(&function).expect(&context);
            assert_eq!(report.counts.wrong, 0, "{}\n{context}", print_standalone(&[function]));
            counts += report.counts;
        }
        println!("{triple}, {algorithm:?}: {witnessed} witnesses, {counts:?}");
        assert!(witnessed > 0 && counts.share_described() > 0.99, "{counts:?}");
    }
}

#[test]
fn debug_information_does_not_change_the_code() {
    let code = |function: &Function| -> Vec<(Opcode, Vec<Operand>)> {
        let insts = function.all_insts().filter(|&inst| !function.opcode(inst).is_debug());
        insts.map(|inst| (function.opcode(inst), function.operands(inst).collect())).collect()
    };
    for (triple, algorithm) in settings() {
        for seed in seeds(4) {
            let [with, without] = [true, false].map(|it| compiled(seed, triple, algorithm, it));
            assert!(
                with.iter().map(code).eq(without.iter().map(code)),
                "{seed}, {triple}, {algorithm:?}"
            );
        }
    }
}
