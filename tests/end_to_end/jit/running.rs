//! Loading and calling x86-64 code.
#![allow(unsafe_code)]

use std::fs;

use mirecs::builder::{NO_REG, Operands, Program, implicit, implicit_def};
use mirecs::engine::target::Triple;
use mirecs::jit::{FunctionError, Jit, JitDump, LoadError, Loaded};

use super::{add_constant, add_invalid};

/// Adds a function that returns one more than `callee` does.
fn add_caller(program: &mut Program, name: &str, callee: &str) {
    let mut f = program.function(name);
    f.inst("SUB64ri32", ("$rsp", "$rsp", 8));
    f.cfa_is("$rsp", 16);
    f.inst("CALL64pcrel32", (format!("@{callee}"), implicit_def("$rax")));
    f.inst("INC64r", ("$rax", "$rax"));
    f.inst("ADD64ri32", ("$rsp", "$rsp", 8));
    f.cfa_is("$rsp", 8);
    f.inst("RET64", implicit("$rax"));
    f.finish().unwrap();
}

fn relative(address: impl Operands) -> impl Operands {
    ("$rip", 1, NO_REG, address, NO_REG)
}

fn call(loaded: &Loaded, name: &str) -> i64 {
    // SAFETY: the functions of these tests take nothing, and return an integer.
    unsafe { loaded.function::<fn() -> i64>(name).unwrap().call() }
}

fn rule_broken_by(loaded: &Loaded, name: &str) -> &'static str {
    match loaded.function::<fn()>(name) {
        Err(FunctionError::Failed(error)) => error.reports[0].rule,
        other => panic!("{other:?}"),
    }
}

extern "C" fn forty() -> i64 {
    40
}

#[test]
fn calls_reach_the_batch_and_a_distant_host() {
    let mut program = Program::new(Triple::HOST);
    add_caller(&mut program, "forward", "a \"middle\"");
    add_caller(&mut program, "a \"middle\"", "forty");
    add_caller(&mut program, "backward", "forward");
    let mut jit = Jit::new();
    jit.define("forty", forty as *const ());
    let loaded = jit.load(&program).unwrap();
    assert_eq!(call(&loaded, "backward"), 43);
    let code = loaded.function::<fn()>("forward").unwrap().address();
    assert!(code.addr().abs_diff((forty as *const ()).addr()) > 1 << 32, "no stub was needed");
}

#[test]
fn code_reads_constants_jump_tables_and_host_data() {
    static HUNDRED: i64 = 100;
    let mut program = Program::new(Triple::HOST);
    let mut f = program.function("pick");
    let cases = [f.label(), f.label()];
    let (table, seven) = (f.jump_table(&cases), f.constant(&[7]));
    f.inst("LEA64r", ("$rax", relative(table)));
    f.inst("JMP64m", ("$rax", 8, "$rdi", 0, NO_REG));
    f.begin(cases[0]);
    f.inst("MOV64rm", ("$rax", relative(seven)));
    f.inst("RET64", implicit("$rax"));
    f.begin(cases[1]);
    let slot = f.symbol("hundred").with_flags(&["x86-gotpcrel"]);
    f.inst("MOV64rm", ("$rax", relative(slot)));
    f.inst("MOV64rm", ("$rax", "$rax", 1, NO_REG, 0, NO_REG));
    f.inst("RET64", implicit("$rax"));
    f.finish().unwrap();
    let mut f = program.function("too_far");
    f.inst("MOV64rm", ("$rax", relative("@hundred")));
    f.inst("RET64", implicit("$rax"));
    f.finish().unwrap();

    let mut jit = Jit::new();
    jit.define("hundred", (&raw const HUNDRED).cast());
    let loaded = jit.load(&program).unwrap();
    let pick = loaded.function::<fn(usize) -> i64>("pick").unwrap();
    // SAFETY: both are entries of the table.
    assert_eq!([0, 1].map(|case| unsafe { pick.call(case) }), [7, 100]);
    assert_eq!(rule_broken_by(&loaded, "too_far"), "relocation");
}

#[test]
fn a_failure_takes_only_its_callers_with_it() {
    let mut program = Program::new(Triple::HOST);
    add_caller(&mut program, "outer", "inner");
    add_caller(&mut program, "inner", "invalid");
    add_invalid(&mut program, "invalid");
    add_caller(&mut program, "dangling", "nowhere");
    add_constant(&mut program, "sound", 5);
    let loaded = Jit::new().load(&program).unwrap();
    assert_eq!(call(&loaded, "sound"), 5);
    assert_eq!(loaded.errors().count(), 4);
    assert_eq!(rule_broken_by(&loaded, "outer"), "failed-callee");
    assert_eq!(rule_broken_by(&loaded, "dangling"), "undefined-symbol");
    assert!(matches!(loaded.function::<fn()>("nowhere"), Err(FunctionError::Unknown(_))));
}

#[test]
fn a_program_for_another_machine_is_refused() {
    let refused = Jit::new().load(&Program::new(Triple::AARCH64_LINUX));
    assert!(matches!(refused, Err(LoadError::WrongTarget(_))));
    assert_eq!(Jit::new().load(&Program::new(Triple::HOST)).unwrap().errors().count(), 0);
}

#[test]
fn code_is_not_writable_and_outlives_its_compiler() {
    let mut program = Program::new(Triple::HOST);
    add_constant(&mut program, "f", 9);
    let loaded = Jit::new().load(&program).unwrap();
    drop(program);
    let address = loaded.function::<fn()>("f").unwrap().address().addr();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let rights = maps.lines().find_map(|line| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|text| usize::from_str_radix(text, 16).unwrap());
        (start..end).contains(&address).then(|| &rest[..3])
    });
    assert_eq!(rights, Some("r-x"));
    assert_eq!(std::thread::spawn(move || call(&loaded, "f")).join().unwrap(), 9);
}

#[test]
fn the_jitdump_holds_each_function_with_its_address() {
    let directory = tempfile::tempdir().unwrap();
    let mut program = Program::new(Triple::HOST);
    add_constant(&mut program, "hot", 1);
    let mut jit = Jit::new().with_jitdump(JitDump::create(directory.path()).unwrap());
    let loaded = jit.load(&program).unwrap();
    let hot = loaded.function::<fn()>("hot").unwrap();
    let dump = fs::read(directory.path().join(format!("jit-{}.dump", std::process::id()))).unwrap();
    let (header, record) = dump.split_at(40);
    assert!(header.starts_with(b"DTiJ"));
    assert_eq!(record[4..8], (record.len() as u32).to_le_bytes());
    assert_eq!(record[32..40], hot.address().addr().to_le_bytes());
    assert_eq!(record[56..], [b"hot\0", hot.code()].concat());
}

#[test]
fn a_panic_in_the_host_unwinds_through_loaded_code() {
    extern "C-unwind" fn give_up() -> i64 {
        std::panic::resume_unwind(Box::new(17))
    }
    let mut program = Program::new(Triple::HOST);
    add_caller(&mut program, "outer", "inner");
    add_caller(&mut program, "inner", "give_up");
    let mut jit = Jit::new();
    jit.define("give_up", give_up as *const ());
    let loaded = jit.load(&program).unwrap();
    let payload = std::panic::catch_unwind(|| call(&loaded, "outer")).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&17));
}

#[test]
fn ten_thousand_cycles_on_several_threads_leak_nothing() {
    const CYCLES: i64 = 10_000;
    let mut host = std::process::Command::new(env!("CARGO_BIN_EXE_jit-host"));
    let printed = mirecs_tests::run(host.arg("cycles").arg(CYCLES.to_string())).unwrap();
    let (heap, code) = printed.trim().split_once(' ').unwrap();
    assert_eq!(code, "0");
    // A leak in each cycle would cost 32 bytes at least. Arenas of threads that came late cost a little.
    assert!(heap.parse::<i64>().unwrap() < 4 * CYCLES, "the heap grew by {heap} bytes");
}
