//! Finding and retargeting debug users.

use mirecs_engine::ir::{Block, Inst, VirtReg};
use mirecs_engine::target::x86::RSP;
use mirecs_systems::uses::{Mention, NotVirtual, UseLists};

use super::*;

/// `%1` has the debug users 3, 6 and 7. `%0` has 7.
fn scattered() -> Function {
    triangle(
        "%1:gr64 = NOT64r %0\nNOOP\nDBG_VALUE %1.sub_32bit, $noreg, !7, !DIExpression(), debug-location !10",
        "DBG_VALUE %1, $noreg, !8, !DIExpression(), debug-location !10",
        "DBG_VALUE_LIST !9, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_LLVM_arg, 2), \
         %1, %0, %1, debug-location !10",
    )
}

fn rows(users: Result<impl Iterator<Item = Inst>, NotVirtual>) -> Vec<u32> {
    users.unwrap().map(|inst| inst.0).collect()
}

#[test]
fn debug_users_are_found_wherever_they_stand_and_apart_from_real_uses() {
    let function = scattered();
    let lists = UseLists::new(&function);
    assert_eq!(rows(lists.debug_users(VirtReg(1))), [3, 6, 7]);
    let in_block = |block| rows(lists.debug_users_in(&function, block, VirtReg(1)));
    assert_eq!(function.blocks().map(in_block).collect::<Vec<_>>(), [[3], [6], [7]]);
    assert_eq!(lists.definitions(VirtReg(1)), [Mention { inst: Inst(1), operand: 0 }]);
    assert_eq!((lists.uses(VirtReg(0)).len(), lists.uses(VirtReg(1)).len()), (3, 0));
    assert!(rows(lists.debug_users(VirtReg(99))).is_empty());
}

#[test]
fn retargeting_changes_only_debug_users_and_keeps_the_lists_right() {
    let mut function = scattered();
    let mut lists = UseLists::new(&function);
    let (first, second) = (VirtReg(0), VirtReg(1));
    assert_eq!(lists.retarget_debug_users(&mut function, Some(Block(0)), second, first), Ok(1));
    assert_eq!(blocks_with(&listing(&function), "DBG_VALUE %0.sub_32bit"), [0]);
    assert_eq!(rows(lists.debug_users(first)), [3, 7]);
    assert_eq!(rows(lists.debug_users(second)), [6, 7]);

    assert_eq!(lists.retarget_debug_users(&mut function, None, first, second), Ok(2));
    for lists in [lists, UseLists::new(&function)] {
        assert_eq!(rows(lists.debug_users(second)), [3, 6, 7]);
        assert_eq!(rows(lists.debug_users_in(&function, Block(1), second)), [6]);
        assert!(rows(lists.debug_users(first)).is_empty());
        assert_eq!(lists.uses(first).len(), 3);
    }
}

#[test]
fn a_physical_register_is_an_error() {
    let mut function = scattered();
    let (mut lists, error) = (UseLists::new(&function), Some(NotVirtual(RSP)));
    assert_eq!(lists.debug_users(RSP).err(), error);
    assert_eq!(lists.debug_users_in(&function, Block(0), RSP).err(), error);
    assert_eq!(lists.retarget_debug_users(&mut function, None, RSP, VirtReg(1)).err(), error);
    assert_eq!(lists.retarget_debug_users(&mut function, None, VirtReg(1), RSP).err(), error);
    assert_eq!(listing(&function), listing(&scattered()));
}
