//! Each misuse of the builder is an error that names its cause and the host's line.

use mirecs::builder::{FunctionBuilder, NO_REG, Program, Scalar};
use mirecs::engine::target::Triple;

#[track_caller]
fn assert_refused(cause: &str, misuse: impl FnOnce(&mut FunctionBuilder)) {
    let mut program = Program::new(Triple::X86_64_LINUX);
    let mut f = program.function("f");
    misuse(&mut f);
    f.inst("RET64", ());
    let error = f.finish().unwrap_err();
    assert!(error.cause.contains(cause), "{error}");
    assert_eq!(error.caller.file(), file!());
    super::add_constant(&mut program, "f", 1);
    assert_eq!(program.functions().len(), 1);
}

#[test]
fn wrong_instructions_are_named() {
    assert_refused("no opcode named 'ADDXrr'", |f| _ = f.inst("ADDXrr", ()));
    assert_refused("no register named '$x0'", |f| _ = f.inst("MOV64ri", ("$x0", 1)));
    assert_refused("takes 2 operands, but has 1", |f| _ = f.inst("MOV64ri", "$rax"));
    assert_refused("$eax is not", |f| _ = f.inst("MOV64ri", ("$eax", 1)));
    assert_refused("must be a register", |f| _ = f.inst("MOV64rr", ("$rax", 1)));
    assert_refused("same register", |f| _ = f.inst("ADD64rr", ("$rax", "$rcx", "$rdx")));
    assert_refused("neither a register", |f| _ = f.inst("CALL64pcrel32", "g"));
}

#[test]
fn a_wrong_instruction_is_refused_after_a_right_one_like_it() {
    assert_refused("same register", |f| {
        f.inst("ADD64rr", ("$rax", "$rax", "$rdx"));
        f.inst("ADD64rr", ("$rax", "$rcx", "$rdx"));
    });
    assert_refused("a value in gr32 is not", |f| {
        let (wide, narrow) = (f.value("MOV64ri", 1), f.value("MOV32ri", 1));
        f.value("ADD64rr", (wide, wide));
        f.value("ADD64rr", (narrow, wide));
    });
    assert_refused("nothing else defines", |f| {
        let value = f.value("MOV64ri", 1);
        f.inst("MOV64ri", (value, 2));
    });
}

#[test]
fn each_use_narrows_its_own_value() {
    let mut program = Program::new(Triple::X86_64_LINUX);
    let mut f = program.function("f");
    for _ in 0..2 {
        let index = f.value("MOV64ri", 1);
        f.value("LEA64r", ("$rdi", 8, index, 0, NO_REG));
        let class = f.class_of(index);
        assert_eq!(f.triple().target().class_name(class), "gr64_nosp");
    }
}

#[test]
fn wrong_structure_is_named() {
    assert_refused("never begun", |f| _ = f.label());
    assert_refused("no instruction defines", |f| _ = f.register("gr64"));
    assert_refused("never left", |f| f.enter_scope());
    assert_refused("no scope", |f| f.leave());
    assert_refused("not a power of two", |f| _ = f.stack_object(8, 3));
    assert_refused("has no 8 bytes at offset 4", |f| {
        let variable = f.variable("v", Scalar::I64);
        f.assign_part(variable, 4, 8, 0);
    });
}

#[test]
fn a_handle_serves_only_its_own_function() {
    let mut program = Program::new(Triple::X86_64_LINUX);
    let mut f = program.function("f");
    let value = f.value("MOV64ri", 1);
    f.inst("RET64", ());
    f.finish().unwrap();
    let mut g = program.function("g");
    g.value("NEG64r", value);
    assert_eq!(g.finish().unwrap_err().cause, "the value belongs to another function");
}
