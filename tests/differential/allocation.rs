//! Allocated code under llc's verifier, linked with C, and unwound by gdb. It all goes through printed MIR.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use mirecs::builder::{Program, Ty};
use mirecs::engine::target::Triple;
use mirecs_tests::allocation::{SIGNATURE, Sample, argument};
use mirecs_tests::{Flavour, gdb, paths, run};

const TARGETS: [(Flavour, Triple); 2] =
    [(Flavour::X86, Triple::X86_64_LINUX), (Flavour::A64Ir, Triple::AARCH64_LINUX)];

fn compile(mir: &Path, allocator: &str, format: &str) -> Result<PathBuf> {
    let output = mir.with_extension(format!("{allocator}.{format}"));
    let mut mirecs = Command::new(paths::mirecs());
    mirecs.args(["run", "--from-ssa", "--check-allocation", "--allocator", allocator]);
    run(mirecs.args(["--emit", format]).arg(mir).arg("-o").arg(&output))?;
    Ok(output)
}

fn verify_with_llc(flavour: Flavour, mir: &Path) -> Result<()> {
    run(flavour.llc().args(["-run-pass=machineverifier", "-filetype=null"]).arg(mir)).map(drop)
}

/// A C program that defines `host`, and prints the result of each sample.
fn harness(samples: &[Sample]) -> String {
    let name = |ty| match ty {
        Ty::I32 => "unsigned",
        Ty::I64 => "word",
        Ty::F32 => "float",
        Ty::F64 => "double",
        Ty::V128 => "vector",
    };
    let each = |separator, item: &dyn Fn(usize, &str) -> String| {
        let items = SIGNATURE.iter().enumerate().map(|(index, &ty)| item(index, name(ty)));
        items.collect::<Vec<_>>().join(separator)
    };
    let parameters = each(", ", &|index, ty| format!("{ty} p{index}"));
    let sums = each(" ", &|index, _| format!("sum = 3 * sum + fold(&p{index}, sizeof p{index});"));
    let arguments = each(", ", &|index, ty| {
        let bits = argument(index);
        format!("(union {{ word w[2]; {ty} v; }}){{{{{}ul, {}ul}}}}.v", bits as u64, bits >> 64)
    });
    let call = |sample: &Sample| {
        format!("word {0}({parameters}); printf(\"%lu\\n\", {0}({arguments}));\n", sample.entry())
    };
    format!(
        "#include <stdio.h>
         #include <string.h>
         typedef unsigned long word;
         typedef word vector __attribute__((vector_size(16)));
         static word fold(void *value, size_t size) {{ word w[2] = {{0}}; memcpy(w, value, size); return w[0] - w[1]; }}
         word host({parameters}) {{ word sum = 0; {sums} return sum; }}
         int main(void) {{ {} }}",
        samples.iter().map(call).collect::<String>()
    )
}

#[test]
fn random_programs_satisfy_llc_and_give_the_interpreters_results() -> Result<()> {
    let count = std::env::var("MIRECS_CASES").map_or(Ok(12), |text| text.parse())?;
    let samples: Vec<_> = (1000..1000 + count).map(Sample::new).collect();
    let expected: String = samples.iter().map(|it| format!("{}\n", it.result())).collect();
    let scratch = tempfile::tempdir()?;
    let [mir, main, executable] = ["in.mir", "main.c", "main"].map(|it| scratch.path().join(it));
    fs::write(&main, harness(&samples))?;
    for (flavour, triple) in TARGETS {
        let mut program = Program::new(triple);
        samples.iter().for_each(|sample| sample.add_to(&mut program, true));
        fs::write(&mir, program.to_mir())?;
        verify_with_llc(flavour, &mir)?;
        for allocator in ["optimising", "single-pass"] {
            verify_with_llc(flavour, &compile(&mir, allocator, "mir")?)?;
            flavour.link(&[&main, &compile(&mir, allocator, "obj")?], &executable)?;
            assert_eq!(run(&mut flavour.execute(&executable))?, expected, "{triple}, {allocator}");
        }
    }
    Ok(())
}

/// A function with two returns and a large, realigned frame, that keeps many values across a call.
fn framed(triple: Triple) -> Result<Program> {
    let is_x86 = triple == Triple::X86_64_LINUX;
    let mut program = Program::new(triple);
    let mut f = program.function("framed");
    let (x, real, late) = (f.argument(Ty::I64), f.argument(Ty::F64), f.label());
    f.stack_object(9000, 64);
    let constant = if is_x86 { "MOV64ri" } else { "MOVi64imm" };
    let kept: Vec<_> = (1..9).map(|number| f.value(constant, number)).collect();
    let [] = f.call("@nothing", &[], []);
    let sum = kept
        .iter()
        .fold(x, |sum, &it| f.value(if is_x86 { "ADD64rr" } else { "ADDXrr" }, (sum, it)));
    if is_x86 {
        f.inst("TEST64rr", (x, x));
        f.inst("JCC_1", (late, 4));
    } else {
        f.inst("CBZX", (x, late));
    }
    let early = f.label();
    for label in [early, late] {
        f.begin(label);
        f.ret(&[sum, real]);
    }
    f.finish()?;
    Ok(program)
}

#[test]
fn gdb_unwinds_to_the_same_caller_from_every_instruction() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [mir, main, executable] = ["in.mir", "main.c", "main"].map(|it| scratch.path().join(it));
    fs::write(
        &main,
        "long framed(long, double); void nothing(void) {}
         int main(void) { return framed(0, 1.5) + framed(1, 2.5) != 73; }",
    )?;
    for (flavour, triple) in TARGETS {
        fs::write(&mir, framed(triple)?.to_mir())?;
        flavour.link(&[&main, &compile(&mir, "optimising", "obj")?], &executable)?;
        run(&mut flavour.execute(&executable))?;
        let mut registers = "$pc, $sp, $rbp, $rbx, $r12, $r13, $r14, $r15".to_owned();
        if flavour != Flavour::X86 {
            let saves = fs::read_to_string(compile(&mir, "optimising", "mir")?)?;
            assert!(saves.contains("STRDpre"), "a float must cross the call in a saved register");
            registers = "$pc, $sp, $x29, $x19, $x20, $x23, $x24, $x27".to_owned();
            // Not `$d8`: before version 15, gdb reads such a view of a register from the innermost frame.
            registers.extend((8..16).map(|number| format!(", $z{number}.d.u[0]")));
        }
        let call = format!(
            "continue\nup-silently\nset $return = $pc\ndown-silently\necho call\\n\n\
             while $pc != $return\nup-silently\nprintf \"caller {}\\n\", {registers}\ndown-silently\nnexti\nend\n",
            "%lx ".repeat(registers.matches('$').count())
        );
        let printed = gdb::debug(flavour, &executable, &format!("break *framed\n{call}{call}"))?;
        let calls: Vec<_> = printed.split("call\n").skip(1).collect();
        assert_eq!(calls.len(), 2, "{printed}");
        for call in calls {
            let callers: Vec<_> = call.lines().filter(|line| line.starts_with("caller")).collect();
            assert!(callers.len() > 30 && callers.iter().all(|it| *it == callers[0]), "{call}");
        }
    }
    Ok(())
}
