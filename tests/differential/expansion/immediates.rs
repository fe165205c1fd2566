//! Constants take no more instructions than llc's.

use anyhow::Result;
use mirecs_systems::expand::TargetOptions;
use mirecs_tests::constants::{evaluate, module, sample};
use mirecs_tests::expansion::expand;

use super::{functions_of, llc};

const PASS: &str = "aarch64-expand-pseudo";

/// `CONSTANTS_SEED` picks another sample.
#[test]
fn no_constant_takes_more_instructions_than_in_llc() -> Result<()> {
    let seed = std::env::var("CONSTANTS_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let constants = sample(seed, 100_000);
    let text = module(&constants);
    let ours = evaluate(&expand(&text, PASS, &TargetOptions::default())?.1[0]);
    let theirs = evaluate(&functions_of(&llc(&text, PASS, &[])?)?[0]);
    assert_eq!((ours.len(), theirs.len()), (constants.len(), constants.len()));
    for ((constant, ours), theirs) in constants.iter().zip(ours).zip(theirs) {
        // That llc's code evaluates right shows that the evaluator does.
        assert_eq!((ours.value, theirs.value), (constant.value, constant.value), "{constant:x?}");
        assert!(ours.length <= theirs.length, "{constant:x?}: {ours:x?}, llc {theirs:x?}");
    }
    Ok(())
}
