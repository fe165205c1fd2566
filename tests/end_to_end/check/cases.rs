//! The cases in tests/fixtures/locations, on which LLVM is wrong (`w`), loses a location (`l`) or is right (`c`).
//!
//! A comment after an instruction, such as `; x: rax 11, y:`, lists every right place of each variable just before it.
//! We must choose one of them, or none if the list is empty.

use std::fs;

use mirecs_engine::ir::{Function, Inst};
use mirecs_engine::mir;
use mirecs_systems::live_debug_values::{Form, LocationFinder, Locations, Place, Point};
use mirecs_tests::locations::{Pass, list};
use mirecs_tests::paths::fixture;

/// The constant moves that give the variables their values, each with an instruction whose result is unknown.
const UNKNOWNS: [(&str, &str); 5] = [
    ("MOV64ri 11,", "MOV64rm $rip, 1, $noreg, @g, $noreg,"),
    ("MOV64ri 22,", "MOV64rm $rip, 1, $noreg, @g, $noreg,"),
    ("MOV64ri 4660,", "MOV64rm $rip, 1, $noreg, @g, $noreg,"),
    ("MOVZXi 11, 0,", "LDRXl @g,"),
    ("MOVZXi 22, 0,", "LDRXl @g,"),
];

/// Where we say that `name` is before `inst`, as the comments write it.
fn place_of(function: &Function, locations: &Locations, name: &str, inst: Inst) -> Option<String> {
    let metadata = &function.metadata;
    let range = locations.ranges().iter().find(|range| {
        let variable = metadata.variable(locations.variable(range.variable).node).unwrap();
        &metadata.strings[variable.name] == name
            && (range.from..range.to).contains(&Point::before(inst.0 as usize))
    })?;
    let location = locations.location(range);
    let place = match location.places {
        [Place::Register(reg)] => function.target().reg_name(*reg).to_owned(),
        [Place::EntryValue(reg)] => format!("entry({})", function.target().reg_name(*reg)),
        [Place::Slot { address, .. }] => format!("[cfa{:+}]", address.offset),
        [Place::Constant(value)] => value.to_string(),
        others => format!("{others:?}"),
    };
    Some(if location.form == Form::Memory { format!("*{place}") } else { place })
}

/// Checks one case against its comments, less the places that `is_right` refuses, and against the checker.
fn assert_right(name: &str, text: &str, is_right: fn(&&str) -> bool) {
    let (module, functions) = mir::read(name, text, None).unwrap_or_else(|error| panic!("{error}"));
    let (function, mut locations) = (&functions[0], Locations::default());
    LocationFinder::default().find(function, &mut locations).unwrap();
    let mut expectations = 0;
    for inst in function.all_insts() {
        let line = module.line(function.source_line(inst)).unwrap();
        let Some((_, comment)) = line.split_once(" ; ") else { continue };
        for (variable, places) in comment.split(", ").map(|part| part.split_once(':').unwrap()) {
            let places: Vec<_> = places.split_whitespace().filter(is_right).collect();
            let found = place_of(function, &locations, variable, inst);
            let is_listed = found.as_deref().map_or(places.is_empty(), |it| places.contains(&it));
            assert!(is_listed, "{name}: {variable} is {found:?}, not in {places:?}, at\n{line}");
            expectations += 1;
        }
    }
    assert_ne!(expectations, 0, "{name} expects nothing");

    let report = Pass::default().judge(function).unwrap();
    assert_eq!(report.wrong, [], "{name}");
    assert_eq!(list(function, function, &report.losses), "", "{name}");
}

fn cases() -> Vec<(String, String)> {
    let read = |entry: fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
    };
    fs::read_dir(fixture("locations")).unwrap().map(Result::unwrap).map(read).collect()
}

#[test]
fn every_case_gives_a_right_place() {
    for (name, text) in cases() {
        assert_right(&name, &text, |_| true);
    }
}

/// A constant is right everywhere, so it would hide a failure to follow the value.
#[test]
fn every_case_gives_a_right_place_when_its_values_are_unknown() {
    for (name, text) in cases() {
        let text = UNKNOWNS.iter().fold(text, |text, (old, new)| text.replace(old, new));
        assert_right(&name, &text, |place| place.parse::<i64>().is_err());
    }
}

/// Where the variable `x` is before each `NOOP` or `HINT` of a few lines in the notation of [`super::rules`].
fn places(arch: &str, keys: &str, body: &str) -> Vec<Option<String>> {
    let [text, _] = super::rules::sides(arch, keys, body);
    let function = mir::read("body", &text, None).unwrap().1.remove(0);
    let mut locations = Locations::default();
    LocationFinder::default().find(&function, &mut locations).unwrap();
    let is_probe = |&inst: &Inst| {
        matches!(function.target().opcode_name(function.opcode(inst)), "NOOP" | "HINT")
    };
    let probes = function.all_insts().filter(is_probe);
    probes.map(|inst| place_of(&function, &locations, "x", inst)).collect()
}

#[track_caller]
fn assert_places(body: &str, expected: &[Option<&str>]) {
    let found = places("x86_64", super::rules::FRAME, body);
    assert_eq!(found.iter().map(Option::as_deref).collect::<Vec<_>>(), expected);
}

#[test]
fn a_slot_is_given_up_after_a_callee_that_pops_its_arguments() {
    let body = "PROLOGUE
        $rax = UNKNOWN
        DBG_VALUE $rax, $noreg, x, ()
        MOV64mr [rsp], $rax :: (store (s64) into %stack.0)
        PUSH64r $rdi, implicit-def $rsp, implicit $rsp
        CALL
        POP
        NOOP
        EPILOGUE
        RET64";
    let pop = "$rcx = POP64r implicit-def $rsp, implicit $rsp";
    assert_places(&body.replace("POP", pop), &[Some("[cfa-32]")]);
    assert_places(&body.replace("POP", ""), &[None]);
}

/// The frame is larger than the red zone.
#[test]
fn a_slot_dies_at_an_early_return_and_serves_the_block_after() {
    let keys = "frameInfo: { stackSize: 264 }\nstack: [ { id: 0, type: spill-slot, offset: -272, size: 8 } ]\n";
    let grow = "$rsp = frame-setup SUB64ri32 $rsp, 264, implicit-def $eflags";
    let body = format!(
        "{grow}
        $rax = UNKNOWN
        DBG_VALUE $rax, $noreg, x, ()
        MOV64mr [rsp], $rax :: (store (s64) into %stack.0)
        $rax = UNKNOWN
        JCC_1 %bb.2, 4, implicit undef $eflags
        bb.1:
        NOOP
        $rsp = frame-destroy ADD64ri32 $rsp, 264, implicit-def $eflags
        AFTERWARDS
        NOOP
        RET64
        bb.2:
        NOOP"
    );
    let reload = "$rcx = MOV64rm $rsp, 1, $noreg, -264, $noreg :: (load (s64) from %stack.0)";
    let slot = || Some("[cfa-272]".to_owned());
    for afterwards in ["", grow, reload] {
        let found = places("x86_64", keys, &body.replace("AFTERWARDS", afterwards));
        assert_eq!(found, [slot(), None, slot()], "{afterwards}");
    }
}

#[test]
fn an_inner_loop_overwrites_a_slot_that_the_outer_one_was_first_to_use() {
    let body = "PROLOGUE
        bb.1:
        $rax = UNKNOWN
        DBG_VALUE $rax, $noreg, x, ()
        MOV64mr [rsp], $rax :: (store (s64) into %stack.0)
        $rax = UNKNOWN
        NOOP
        bb.2:
        NOOP
        MOV64mr [rsp], $rax :: (store (s64) into %stack.0)
        JCC_1 %bb.2, 4, implicit undef $eflags
        bb.3:
        JMP_1 %bb.1";
    assert_places(body, &[Some("[cfa-32]"), None]);
}

#[test]
fn a_slot_that_is_named_before_its_spill_gives_no_value() {
    let body = "PROLOGUE
        $rax = UNKNOWN
        DBG_VALUE $rsp, 0, x, ()
        NOOP
        BETWEEN
        MOV64mr [rsp], $rax :: (store (s64) into %stack.0)
        EPILOGUE
        RET64";
    let load = "$rcx = MOV64rm [rsp] :: (load (s64) from %stack.0)";
    assert_places(&body.replace("BETWEEN", ""), &[None]);
    assert_places(&body.replace("BETWEEN", load), &[Some("[cfa-32]")]);
    let called = body.replace("BETWEEN", "CALL");
    assert_places(&called, &[None]);
    let filled = "PROLOGUE\nMOV64mr [rsp], $rcx :: (store (s64) into %stack.0)";
    assert_places(&called.replace("PROLOGUE", filled), &[Some("[cfa-32]")]);
}

#[test]
fn a_saved_register_that_is_still_the_callers_gives_no_value() {
    let keys = "fixedStack: [ { id: 0, type: spill-slot, offset: -16, size: 8, callee-saved-register: '$rbx' } ]\n";
    let body = "frame-setup PUSH64r $rbx, implicit-def $rsp, implicit $rsp
        DBG_VALUE $rbx, $noreg, x, ()
        $rbx = UNKNOWN
        NOOP
        DBG_VALUE $rbx, $noreg, x, ()
        NOOP";
    assert_eq!(places("x86_64", keys, body), [None, Some("rbx".to_owned())]);
}

#[test]
fn a_local_among_the_saved_registers_is_not_realigned() {
    let keys = "frameInfo: { stackSize: 128 }\nstack:
  - { id: 0, offset: -8, size: 8, debug-info-variable: '!3', debug-info-expression: '!DIExpression()', debug-info-location: '!2' }
  - { id: 1, offset: -128, size: 8, alignment: 128 }
  - { id: 2, type: spill-slot, offset: -32, size: 8, callee-saved-register: '$fp' }\n";
    let body = "early-clobber $sp = frame-setup STRXpre $fp, $sp, -32
        $fp = frame-setup ADDXri $sp, 0, 0
        $x9 = frame-setup SUBXri $sp, 96, 0
        $sp = frame-setup ANDXri $x9, 7800
        HINT 0";
    let found = places("aarch64", keys, body);
    assert_eq!(found[0].as_deref(), Some("*[Address(FrameAddress { base: Cfa, offset: -8 })]"));
}
