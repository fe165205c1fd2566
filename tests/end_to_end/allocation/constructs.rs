//! Cases that the random programs do not reach, or cannot judge.

use mirecs::builder::{FunctionBuilder, Program, Scalar, Ty, fixed, undef};
use mirecs::engine::ir::{Function, InstFlags};
use mirecs::engine::mir::inst_text;
use mirecs::engine::target::effects::{Effect, effects};
use mirecs::engine::target::{Opcode, Triple};
use mirecs::systems::allocate::Algorithm;
use mirecs_tests::allocation::{compile, misplaced_variables};
use mirecs_tests::locations::Pass;

use super::{ALGORITHMS, TRIPLES};

const X86: Triple = Triple::X86_64_LINUX;

fn compiled(
    triple: Triple,
    algorithm: Algorithm,
    build: impl Fn(&mut FunctionBuilder),
) -> Function {
    let mut program = Program::new(triple);
    let mut f = program.function("f");
    build(&mut f);
    f.finish().unwrap();
    let mut function = program.to_functions().remove(0);
    compile(&mut function, algorithm);
    function
}

fn code(function: &Function) -> Vec<String> {
    let insts = function.all_insts().filter(|&inst| !function.opcode(inst).is_debug());
    insts.map(|inst| inst_text(function, inst)).collect()
}

/// The `DBG_VALUE` that is in force at the end of a function with one block and one variable.
fn last_location(function: &Function) -> String {
    let after = Pass::default().run(function);
    let mut insts = after.insts(after.blocks().next_back().unwrap());
    let last = insts.rfind(|&inst| after.opcode(inst) == Opcode::DBG_VALUE);
    last.map_or("$noreg,".into(), |inst| inst_text(&after, inst).replace("DBG_VALUE ", ""))
}

#[test]
fn a_leaf_has_no_frame_and_its_copies_cost_nothing() {
    let function = compiled(Triple::AARCH64_LINUX, Algorithm::Optimising, |f| {
        let (a, b) = (f.argument(Ty::F64), f.argument(Ty::F64));
        let sum = f.value("FADDDrr", (a, b));
        f.ret(&[sum]);
    });
    assert_eq!(
        code(&function),
        ["$d0 = FADDDrr $d0, $d1, implicit $fpcr", "RET undef $lr, implicit $d0"]
    );
}

#[test]
fn instructions_that_share_operands_get_their_own_registers() {
    let mut program = Program::new(X86);
    let mut f = program.function("f");
    let value = f.argument(Ty::I64);
    f.inst("TEST64rr", (value, value));
    let [] = f.call("@g", &[], []);
    f.inst("TEST64rr", (value, value));
    f.ret(&[]);
    f.finish().unwrap();
    let separate = program.to_functions().remove(0);
    let is_test = |&inst: &_| inst_text(&separate, inst).contains("TEST64rr");
    let tests: Vec<_> = separate.all_insts().filter(is_test).collect();
    for algorithm in ALGORITHMS {
        let (mut separate, mut shared) = (separate.clone(), separate.clone());
        shared.set_row(tests[1], shared.row(tests[0]));
        compile(&mut separate, algorithm);
        compile(&mut shared, algorithm);
        assert_eq!(code(&shared), code(&separate));
    }
}

#[test]
fn a_variable_outlives_its_last_use() {
    for algorithm in ALGORITHMS {
        let function = compiled(X86, algorithm, |f| {
            f.line(1);
            let (x, variable) = (f.argument(Ty::I64), f.variable("square", Scalar::I64));
            let square = f.value("IMUL64rr", (x, x));
            f.assign(variable, square);
            f.inst("TEST64rr", (square, square));
            f.inst("NOOP", ());
            f.ret(&[]);
        });
        assert!(!last_location(&function).starts_with("$noreg"), "{algorithm:?}");
    }
}

#[test]
fn a_phi_that_only_a_variable_wants_has_a_location() {
    for algorithm in ALGORITHMS {
        let function = compiled(X86, algorithm, |f| {
            f.line(1);
            let (x, variable) = (f.argument(Ty::I64), f.variable("chosen", Scalar::I64));
            let [other, join] = [f.label(), f.label()];
            let phi = f.phi(join, Ty::I64);
            f.pass(phi, x);
            f.inst("TEST64rr", (x, x));
            f.inst("JCC_1", (join, 4));
            f.begin(other);
            let negated = f.value("NEG64r", x);
            f.pass(phi, negated);
            f.begin(join);
            f.assign(variable, phi);
            f.inst("NOOP", ());
            f.ret(&[]);
        });
        let report = Pass::default().judge(&function).unwrap();
        assert!(
            report.counts.described >= 2 && report.losses.is_empty(),
            "{algorithm:?}: {report:?}"
        );
    }
}

#[test]
fn a_single_pass_stores_a_result_straight_to_its_phi() {
    let function = compiled(X86, Algorithm::SinglePass, |f| {
        let (x, [head, body, exit]) = (f.argument(Ty::I64), [f.label(), f.label(), f.label()]);
        let count = f.phi(head, Ty::I64);
        f.pass(count, x);
        f.begin(head);
        f.inst("TEST64rr", (count, count));
        f.inst("JCC_1", (exit, 4));
        f.begin(body);
        let less = f.value("DEC64r", count);
        f.pass(count, less);
        f.inst("JMP_1", head);
        f.begin(exit);
        f.ret(&[]);
    });
    let code = code(&function);
    let count = |opcode| code.iter().filter(|inst| inst.contains(opcode)).count();
    // One store for each edge to the PHI, and one load at the head.
    assert_eq!([count("MOV64mr"), count("MOV64rm")], [2, 1], "{code:#?}");
}

#[test]
fn a_variable_that_is_given_a_physical_register_follows_its_value() {
    for algorithm in ALGORITHMS {
        let function = compiled(X86, algorithm, |f| {
            f.line(1);
            let (x, variable) = (f.argument(Ty::I64), f.variable("v0", Scalar::I64));
            // Nothing needs it in `$r9`, so it never gets there.
            let negated = f.value("NEG64r", x);
            f.inst("COPY", ("$r9", negated));
            f.assign(variable, "$r9");
            let [] = f.call("@g", &[], []);
            f.inst("FAKE_USE", (negated, 0));
            f.inst("NOOP", ());
            f.ret(&[]);
        });
        assert_eq!(misplaced_variables(&function), (1, 0), "{algorithm:?}");
    }
}

/// The verifier in `compile` checks each operand's class, and that tied and read registers are right.
#[test]
fn special_operands_get_registers_that_fit() {
    for algorithm in ALGORITHMS {
        let function = compiled(Triple::AARCH64_LINUX, algorithm, |f| {
            let pointer = f.argument(Ty::I64);
            let vectors: Vec<_> =
                (0..30).map(|index| f.value("LDRQui", (pointer, index))).collect();
            // The last register of this must be one of the first sixteen.
            let multiply = |product, &factor| f.value("MULv8i16_indexed", (product, factor, 0));
            let product = vectors.iter().rev().fold(vectors[0], multiply);
            f.value("STRXpost", (pointer, pointer, 8));
            f.ret(&[product]);
        });
        let store = function.all_insts().find(|&at| inst_text(&function, at).contains("STRXpost"));
        let [data, base] = [1, 2].map(|index| function.operand(store.unwrap(), index));
        assert_ne!(data, base, "the architecture forbids it");

        let function = compiled(X86, algorithm, |f| {
            let (callee, junk) = (f.argument(Ty::I64), f.register(Ty::I32));
            f.inst("IMPLICIT_DEF", junk);
            let [] = f.call("@g", &[], []);
            let zero = f.value("XOR32rr", undef((junk, junk)));
            f.inst("TCRETURNri64", (callee, 0, fixed(zero, "$edi")));
        });
        let find = |name| function.all_insts().find(|&at| inst_text(&function, at).contains(name));
        let registers =
            [0, 1, 2].map(|at| function.operand(find("XOR32rr").unwrap(), at)?.as_physical());
        assert_eq!(registers, [registers[0]; 3]);
        let epilogue = find("POP64r").or(find("LEAVE64"));
        assert!(epilogue.is_some() && epilogue < find("TAILJMPr64"));
    }
}

#[test]
fn a_large_frame_is_touched_on_every_page() {
    for (triple, bytes) in TRIPLES.into_iter().flat_map(|it| [5000, 8192, 1 << 20].map(|n| (it, n)))
    {
        let function = compiled(triple, Algorithm::SinglePass, |f| {
            f.stack_object(bytes, 16);
            let [] = f.call("@g", &[], []);
            f.ret(&[]);
        });
        let (stack, mut depth, mut touched) = (triple.target().stack_pointer(), 0, 0);
        for inst in function.all_insts().filter(|&at| function.flags(at) == InstFlags::FRAME_SETUP)
        {
            let before = depth;
            effects(&function, inst, |effect| match effect {
                Effect::Offset { to, amount, .. } if to == stack => depth -= amount,
                Effect::Store { address, .. } => touched = touched.max(before - address.offset),
                _ => {}
            });
            assert!(depth - touched <= 4096, "{triple}, {bytes}");
        }
        assert!(depth >= bytes.into() && depth - touched <= 1024, "{triple}, {bytes}");
    }
}

#[test]
fn the_builder_names_what_the_conventions_cannot_do() {
    let cause = |triple: &str, build: &dyn Fn(&mut FunctionBuilder)| {
        let mut program = Program::new(triple.parse().unwrap());
        let mut f = program.function("f");
        build(&mut f);
        f.finish().unwrap_err().cause
    };
    let late = cause("x86_64", &|f| _ = (f.inst("NOOP", ()), f.argument(Ty::I64)));
    assert_eq!(late, "arguments are read first, in the entry block");
    let many = cause("x86_64", &|f| _ = f.call("@g", &[], [Ty::I64; 3]));
    assert_eq!(many, "a function has at most 2 integer results");
    let narrow = cause("x86_64", &|f| {
        let byte = f.value("MOV8ri", 1);
        f.ret(&[byte]);
    });
    assert!(narrow.starts_with("a value in gr8 cannot be passed"), "{narrow}");
    assert!(cause("x86_64-windows", &|f| f.ret(&[])).starts_with("Windows"));
    assert!(cause("arm64-apple-macosx", &|f| _ = f.call_variadic("@g", &[], [])).contains("Apple"));
}
