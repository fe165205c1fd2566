//! The example's language, from source text to results.

use mirecs::engine::target::Triple;
use mirecs::jit::{Algorithm, Jit};
use mirecs_tests::toy::interpreter::Number::{Float, Int};
use mirecs_tests::toy::running::{ALGORITHMS, Judge, build, equip, run_loaded};
use mirecs_tests::toy::{Bump, DEMO, parse, random_source};

#[test]
fn random_programs_pass_the_checkers_and_agree_with_the_interpreter() {
    for algorithm in ALGORITHMS {
        let mut judge = Judge::new(algorithm);
        for seed in 0..8 {
            let verdict = judge.judge(&parse(&random_source(seed), &Bump::new()).unwrap());
            verdict.unwrap_or_else(|error| panic!("seed {seed}, {algorithm:?}: {error:#}"));
        }
    }
}

/// The single-pass algorithm gives each value a slot, and each return releases them all.
#[test]
fn early_returns_cost_linear_memory() {
    let source = |returns: usize| {
        let steps = "a = a * 3 + b;\nif a == 364 { return a; }\n".repeat(returns);
        format!("fn main() -> int {{\nlet a = 0;\nlet b = 1;\n{steps}return 0;\n}}")
    };
    Judge::new(Algorithm::SinglePass).judge(&parse(&source(20), &Bump::new()).unwrap()).unwrap();
    let [few, many] = [250, 1000].map(|returns| {
        let program = build(&parse(&source(returns), &Bump::new()).unwrap(), Triple::HOST).unwrap();
        let mut jit = equip(Jit::new().with_algorithm(Algorithm::SinglePass));
        allocation_counter::measure(|| drop(jit.load(&program).unwrap())).bytes_max
    });
    assert!(many < 5 * few, "{few} bytes, then {many}");
}

#[test]
fn the_demo_gives_known_answers() {
    let program = build(&parse(DEMO, &Bump::new()).unwrap(), Triple::HOST).unwrap();
    let output = run_loaded(&equip(Jit::new()).load(&program).unwrap()).unwrap();
    let [Int(832_040), Int(77_031), Int(9592), Float(root), Float(area), Int(0)] = output[..]
    else {
        panic!("{output:?}");
    };
    assert!((root - 2f64.sqrt()).abs() < 1e-15 && (area - 1.51).abs() < 0.03, "{output:?}");
}

#[test]
fn a_mistake_in_the_source_is_reported_with_its_place() {
    let error = |body: &str| {
        parse(&format!("fn main() -> int {{\n{body}\n}}"), &Bump::new()).unwrap_err().to_string()
    };
    assert_eq!(error("return x;"), "2:8: there is no variable `x`");
    assert!(error("print(1);").contains("can end without a `return`"));
    assert!(error("return 1 + 2.0;").starts_with("2:"));
    assert!(error(&format!("return {}1;", "(".repeat(100_000))).contains("nest more than"));
    assert!(error(&format!("return 1{};", "+1".repeat(100_000))).contains("nest more than"));
}
