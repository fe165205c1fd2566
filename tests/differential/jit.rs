//! Built programs under gdb, qemu and llc.

use std::fs;
use std::path::Path;

use anyhow::Result;
use mirecs::engine::target::Triple;
use mirecs_tests::toy::generator::{Shape, generate};
use mirecs_tests::toy::running::{self, ALGORITHMS};
use mirecs_tests::toy::{Bump, DEMO, parse, random_source, stepping};
use mirecs_tests::{Flavour, gdb, run};

const HOST: &str = env!("CARGO_BIN_EXE_jit-host");

#[test]
fn gdb_shows_variables_of_loaded_code_and_unwinds_to_the_host() -> Result<()> {
    let script = "set breakpoint pending on
                  break inlined.src:4
                  continue
                  backtrace
                  info locals
                  up
                  info locals
                  print kept == $rcx
                  print (char *) &spilled - (char *) $sp
                  delete
                  catch syscall write
                  continue
                  echo registered:
                  maintenance info jit
                  echo none\\n
                  delete
                  continue";
    let printed = gdb::debug_with_arguments(Path::new(HOST), &["inlined"], script)?;
    let expected = [
        "#0  twice (x=107) at ./inlined.src:4",
        "#1  outer (a=7) at ./inlined.src:13",
        "run_inlined",
        "main ()",
        "doubled = 214\n",
        "spilled = 21\n",
        "kept = 107\n",
        "$1 = 1\n$2 = 8\n",
        "registered:none\n",
        "outer gave 235\n",
    ];
    expected.iter().for_each(|text| assert!(printed.contains(text), "no {text:?} in:\n{printed}"));
    Ok(())
}

#[test]
fn random_programs_run_on_aarch64() -> Result<()> {
    for (seed, algorithm) in (0..6).zip(ALGORITHMS.into_iter().cycle()) {
        running::judge_on_aarch64(&parse(&random_source(seed), &Bump::new())?, algorithm)?;
    }
    Ok(())
}

#[test]
fn stepping_shows_only_the_interpreters_values() -> Result<()> {
    let shape = Shape {
        functions: 2,
        statements: 14,
        most_parameters: 10,
        most_variables: 24,
        prints: false,
    };
    for (seed, algorithm) in (0..).zip(ALGORITHMS) {
        let source = generate(seed, shape);
        for triple in [Triple::HOST, Triple::AARCH64_LINUX] {
            let transcript = stepping::record(&source, triple, algorithm, Path::new(HOST), 300)?;
            let tally = stepping::judge(&parse(&source, &Bump::new())?, &transcript)?;
            assert!(tally.stops > 50 && tally.values > 2 * tally.stops, "{tally:?}");
            let altered = transcript.replace("hash = -", "hash = ").replace("hash = 0", "hash = 1");
            assert!(stepping::judge(&parse(&source, &Bump::new())?, &altered).is_err());
        }
    }
    Ok(())
}

#[test]
fn llc_takes_the_mir_of_a_built_program() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let (mir, object) = (directory.path().join("demo.mir"), directory.path().join("demo.o"));
    for (flavour, triple) in
        [(Flavour::X86, Triple::X86_64_LINUX), (Flavour::A64, Triple::AARCH64_LINUX)]
    {
        fs::write(&mir, running::build(&parse(DEMO, &Bump::new())?, triple)?.to_mir())?;
        let options =
            ["-start-before=machine-sink", "-verify-machineinstrs", "-filetype=obj", "-o"];
        run(flavour.llc().args(options).arg(&object).arg(&mir))?;
    }
    Ok(())
}
