use super::*;

const TARGETS: [&Target; 2] = [Target::X86_64, Target::AARCH64];

fn reg(target: &Target, name: &str) -> PhysReg {
    target.reg_by_name(name).unwrap()
}

fn root(target: &Target, name: &str) -> u128 {
    target.reg_part(reg(target, name)).unwrap().root.bit()
}

#[test]
fn every_name_finds_its_id_and_near_misses_find_nothing() {
    for t in TARGETS {
        let tables = [&t.opcode_names, &t.reg_names, &t.index_names, &t.mask_names, &t.class_names];
        for names in tables {
            for id in 0..names.len() {
                let mut name = names.name(id).as_bytes().to_vec();
                assert_eq!(names.find(&name), Some(id as u16));
                for at in 0..name.len() {
                    let original = std::mem::replace(&mut name[at], b'?');
                    assert_eq!(names.find(&name), None);
                    name[at] = original;
                }
            }
        }
    }
}

#[test]
fn target_independent_opcodes_have_one_numbering() {
    for opcode in (0..=Opcode::G_PHI.0).map(Opcode) {
        assert_eq!(Target::X86_64.opcode_name(opcode), Target::AARCH64.opcode_name(opcode));
    }
}

#[test]
fn descriptors_give_flags_ties_classes_and_implicit_operands() {
    let t = Target::X86_64;
    let add = t.descriptor(t.expect_opcode("ADD64rm"));
    assert!(add.flags().contains(OpcodeFlags::MAY_LOAD));
    assert_eq!((add.def_count(), add.operands().len()), (1, 7));
    assert_eq!(add.operands()[1].tied_to(), Some(0));
    assert_eq!(add.operands()[2].operand_type(), OperandType::Memory);
    assert_eq!(add.operands()[2].class(), t.class_by_name("gr64"));
    assert_eq!(add.implicit_defs(), [x86::EFLAGS]);
    assert!(t.flags(Opcode::DBG_VALUE).contains(OpcodeFlags::META | OpcodeFlags::VARIADIC));

    let t = Target::AARCH64;
    assert!(t.descriptor(t.expect_opcode("STXRX")).operands()[0].is_early_clobber());
    assert!(t.flags(t.expect_opcode("RETAA")).contains(OpcodeFlags::AUTHENTICATED));
    let flags = t.operand_flag_by_name("aarch64-nc").unwrap() | 2;
    assert!(t.operand_flag_names(flags).eq(["aarch64-pageoff", "aarch64-nc"]));
}

#[test]
fn subregisters_compose_and_constrain_classes() {
    let t = Target::X86_64;
    let index = |name| t.sub_reg_index_by_name(name).unwrap();
    let class = |name| t.class_by_name(name).unwrap();
    let high = index("sub_8bit_hi");
    assert_eq!(t.sub_reg(x86::RAX, high), Some(reg(t, "ah")));
    assert_eq!(t.sub_reg(x86::RSI, high), None);
    assert_eq!(t.compose(index("sub_32bit"), high), Some(high));
    assert_eq!(t.compose(high, index("sub_32bit")), None);
    assert_eq!(t.subclass_with_sub_reg(class("gr64"), high), Some(class("gr64_abcd")));
    assert_eq!(t.common_subclass(class("gr32"), class("gr32_nosp")), Some(class("gr32_nosp")));
    assert_eq!(
        t.matching_superclass(class("gr64"), index("sub_32bit"), class("gr32_abcd")),
        Some(class("gr64_abcd"))
    );
    assert!(t.overlap(x86::RAX, reg(t, "ah")) && !t.overlap(reg(t, "al"), reg(t, "ah")));
    assert_eq!(t.super_regs(reg(t, "ax")), [reg(t, "eax"), x86::RAX]);
}

#[test]
fn parts_and_registers_are_inverse() {
    assert_eq!(TARGETS.map(Target::root_count), [80, 64]);
    for t in TARGETS {
        for reg in t.regs() {
            if let Some(part) = t.reg_part(reg) {
                assert_eq!(t.reg_at(part.root, part.offset, part.bytes), Some(reg));
                assert_eq!(t.written_roots(reg), part.root.bit());
            }
        }
    }
    let ah = Target::X86_64.reg_part(reg(Target::X86_64, "ah")).unwrap();
    assert_eq!((ah.offset, ah.bytes), (1, 1));
    let t = Target::AARCH64;
    assert_eq!(t.written_roots(reg(t, "z31_z0")), root(t, "q31") | root(t, "b0"));
    assert_eq!([aarch64::XZR, reg(t, "z0")].map(|reg| t.reg_part(reg)), [None, None]);
}

#[test]
fn masks_keep_the_stack_pointer_and_low_halves() {
    let t = Target::AARCH64;
    let effect = t.mask_effect(t.mask_by_name("csr_aarch64_aapcs").unwrap());
    assert_eq!((effect.low_only, effect.low_bytes), (root(t, "d8") * 0xff, 8));
    let probed = root(t, "x0") | root(t, "x19") | root(t, "sp") | root(t, "q8");
    assert_eq!(effect.clobbered & probed, root(t, "x0"));

    let t = Target::X86_64;
    assert_eq!(t.mask_effect(t.mask_by_name("csr_win64").unwrap()).low_bytes, 16);
    assert_eq!(t.custom_mask_effect(&[]).clobbered, ((1 << 80) - 1) & !root(t, "rsp"));
}

#[test]
fn triples_select_the_platform() {
    let darwin = Triple::parse("arm64-apple-ios13.0").unwrap();
    let x18 = reg(Target::AARCH64, "x18");
    assert!(darwin.is_reserved(x18) && !Triple::AARCH64_LINUX.is_reserved(x18));
    assert!(darwin.is_reserved(aarch64::FP) && !Triple::AARCH64_LINUX.is_reserved(aarch64::FP));
    assert_eq!(Triple::parse(darwin.name()), Ok(darwin));
    assert_eq!(Triple::parse("x86_64--"), Ok(Triple::X86_64_LINUX));
    assert_eq!(Triple::parse("x86_64-pc-windows-msvc").unwrap().red_zone_bytes(), 0);
    for other in ["i386-linux", "x86_64-linux-gnux32", "aarch64_be-linux", ""] {
        assert!(Triple::parse(other).unwrap_err().to_string().contains(&format!("'{other}'")));
    }
}
