//! The checker notices every small change that spoils a right output.

use mirecs_engine::debug::{Op, dw};
use mirecs_engine::ir::{Function, Inst, Operand};
use mirecs_engine::target::Opcode;
use mirecs_systems::check::{Mismatch, check, shortfalls};
use mirecs_systems::generate::{Generator, Options, Pattern};
use mirecs_tests::locations::{Pass, VARIANTS, without};

/// Inputs in which no two variables are ever equal, each with our output.
fn samples() -> impl Iterator<Item = (Function, Function)> {
    VARIANTS.into_iter().map(|(triple, form)| {
        let (pattern, instructions) = (Pattern::Irreducible, 90);
        let options = Options { pattern, form, instructions, ..Options::new(triple, 1) };
        let before = Generator::new(options).unwrap().function(0);
        let after = Pass::default().run(&before);
        assert_eq!(check(&before, &after).unwrap().wrong, []);
        (before, after)
    })
}

/// The `DBG_VALUE`s that give a location.
fn descriptions(after: &Function) -> Vec<Inst> {
    let is_description = |&inst: &Inst| {
        after.opcode(inst) == Opcode::DBG_VALUE && after.operand(inst, 0) != Some(Operand::NO_REG)
    };
    let found: Vec<_> = after.all_insts().filter(is_description).collect();
    assert!(found.len() > 30);
    found
}

/// Asserts that replacing any one description's operand `index` makes that description wrong.
fn assert_caught(index: usize, mutate: impl Fn(&mut Function, Operand) -> Operand) {
    for (before, after) in samples() {
        for inst in descriptions(&after) {
            let mut spoilt = after.clone();
            let new = mutate(&mut spoilt, after.operand(inst, index).unwrap());
            spoilt.map_operands(inst, |at, old| if at == index { new } else { old });
            let wrong = check(&before, &spoilt).unwrap().wrong;
            assert!(wrong.iter().any(|wrong| wrong.description == inst), "{inst:?} as {new:?}");
        }
    }
}

#[test]
fn another_register_is_caught() {
    assert_caught(0, |after, _| Operand::read(after.target().palette().arguments[2]));
}

#[test]
fn a_constant_is_caught() {
    assert_caught(0, |_, _| Operand::Imm(0));
}

/// Asserts that putting `first` before any one description's expression makes that description wrong.
fn assert_prefix_caught(first: Op) {
    assert_caught(3, |after, old| {
        let Operand::Expression(old) = old else { unreachable!() };
        let ops = [&[first], &after.expressions[old]].concat();
        Operand::Expression(after.expressions.intern(&ops))
    });
}

#[test]
fn one_dereference_more_is_caught() {
    assert_prefix_caught(Op::new(dw::DEREF));
}

#[test]
fn an_address_that_is_one_byte_off_is_caught() {
    assert_prefix_caught(Op::with(dw::PLUS_UCONST, 1));
}

#[test]
fn a_missing_description_is_a_loss_and_a_shortfall() {
    for (before, after) in samples() {
        assert_eq!(shortfalls(&before, &after, &after).unwrap(), []);
        let block = after.blocks().nth(2).unwrap();
        let first = descriptions(&after).into_iter().find(|&inst| after.block_of(inst) == block);
        let poorer = without(&after, first.unwrap());
        let report = check(&before, &poorer).unwrap();
        assert_eq!((report.wrong.len(), report.losses.len()), (0, 1));
        assert_eq!(shortfalls(&before, &after, &poorer).unwrap(), report.losses);
        assert_eq!(shortfalls(&before, &poorer, &after).unwrap(), []);
    }
}

#[test]
fn changed_code_is_an_error() {
    for (before, after) in samples() {
        let last = after.all_insts().next_back().unwrap();
        let error = check(&before, &without(&after, last)).unwrap_err();
        assert!(matches!(error, Mismatch::Code { before: Some(_), after: None, .. }), "{error}");
    }
}
