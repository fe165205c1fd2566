//! The keys of a function's document.

use super::*;
use crate::debug::ValueRef;
use crate::ir::{Block, FrameIndex, Inst, ObjectKind, Properties};

pub const UNUSED: &str = "\
alignment: 16 # why
legalized: false
calleeSavedRegisters: []
machineFunctionInfo:
  # why
  hasRedZone: false
machineMetadataNodes:
- '!9 = distinct !{!9, !\"a # b\"}'
frameInfo: { maxAlignment: 8, stackSize: 24, hasCalls: false }";

pub const SHARED_OBJECT: &str = "\
stack:
  - { id: 2, name: 'it''s', type: spill-slot, offset: -24, size: 8, alignment: 8,
      stack-id: scalable-vector, callee-saved-register: '$rbx', callee-saved-restored: false,
      local-offset: -8, debug-info-variable: '!3!4',
      debug-info-expression: '!DIExpression()!7',
      debug-info-location: '!5!DILocation(line: 9, scope: !2)' }";

#[test]
fn omitted_properties_are_computed_as_llc_does() {
    let properties = |keys, body| function(X86, &file(keys, body)).properties;
    let simple = Properties { is_ssa: true, no_phis: true, ..Properties::default() };
    assert_eq!(properties("", "bb.0:"), Properties { no_virtual_registers: true, ..simple });
    assert_eq!(properties("", "bb.0:\n %0:gr8 = IMPLICIT_DEF"), simple);
    assert!(!properties("", "bb.0:\n %0:gr8 = IMPLICIT_DEF\n %0 = IMPLICIT_DEF").is_ssa);
    assert!(!properties("", "bb.0:\n %0.sub_8bit:gr16 = IMPLICIT_DEF").is_ssa);
    assert!(!properties("", "bb.0:\n %0:gr8 = PHI").no_phis);
    assert_eq!(
        properties("isSSA: false\nnoPhis: false\nnoVRegs: false", ""),
        Properties::default()
    );
    let stated = properties("debugInstrRef: true\nexposesReturnsTwice: true", "");
    assert!(stated.uses_instr_refs && stated.exposes_returns_twice && !stated.tracks_liveness);
}

#[test]
fn unused_keys_pass_through() {
    let function = function(A64, &file(UNUSED, "bb.0:\n KILL !9"));
    let kept = "\
alignment: 16
calleeSavedRegisters: []
machineFunctionInfo:
  hasRedZone: false
machineMetadataNodes:
- '!9 = distinct !{!9, !\"a # b\"}'
frameInfo:
  stackSize:       24
  maxAlignment: 8
body:";
    assert_has(&printed(&function), kept);
    let setting = |key| mir::setting(&function, key);
    assert_eq!([setting("maxAlignment"), setting("legalized")], [Some("8"), None]);
}

#[test]
fn a_stack_object_may_hold_several_variables() {
    let mut function = function(X86, &file(SHARED_OBJECT, ""));
    let object = function.frame[FrameIndex(0)];
    assert_eq!((object.kind, object.offset, object.size), (ObjectKind::SpillSlot, -24, 8));
    assert_eq!(&function.strings[object.name], "it's");
    assert_has(
        &printed(&function),
        "stack-id: scalable-vector, callee-saved-register: '$rbx', callee-saved-restored: false, \
         local-offset: -8,\n      debug-info-variable: '!3!4', \
         debug-info-expression: '!DIExpression()!DIExpression(DW_OP_deref)', \
         debug-info-location: '!5!DILocation(line: 9, scope: !2)' }",
    );
    function.frame.variables.remove(0);
    assert_has(&printed(&function), "'!4', debug-info-expression: '!DIExpression(DW_OP_deref)'");
    function.frame.variables.clear();
    assert!(!printed(&function).contains("debug-info"));
}

#[test]
fn records_are_typed() {
    let keys = "\
registers:
  - id: 1
    class: gr64
    preferred-register: '$rax'
liveins:
  - { reg: '$rdi', virtual-reg: '%1' }
callSites:
  - { bb: 7, offset: 1, fwdArgRegs:
      - { arg: 0, reg: '$rdi' }
      - { arg: 2, reg: '$esi' } }
debugValueSubstitutions:
  - { srcinst: 1, srcop: 0, dstinst: 2, dstop: 1000000, subreg: 6 }";
    let function = function(X86, &file(keys, "bb.9:\n NOOP\nbb.7:\n NOOP\n CALL64r $rax"));
    let target = function.target();
    assert_eq!(function.virtual_registers[1].class, target.class_by_name("gr64"));
    assert_eq!(function.block_of(Inst(2)), Block(1));
    let arguments = function.call_site(Inst(2)).unwrap().iter();
    assert!(
        arguments.map(|it| (it.argument, target.reg_name(it.reg))).eq([(0, "rdi"), (2, "esi")])
    );
    let substitution = function.substitutions().get(0);
    assert_eq!((substitution.to, substitution.subreg), (ValueRef::new(2, 1_000_000), 6));
    let text = printed(&function);
    assert_has(&text, "{ id: 1, class: gr64, preferred-register: '$rax' }");
    assert_has(&text, "{ reg: '$rdi', virtual-reg: '%1' }");
}
