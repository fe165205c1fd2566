//! Every opcode that has an encoding, with random operands, against llc.

use std::fmt::Write;

use anyhow::{Result, ensure};
use fastrand::Rng;
use mirecs_engine::ir::{Function, Inst, Operand, RegFlags};
use mirecs_engine::mir;
use mirecs_engine::target::{
    Arch, Opcode, OpcodeFlags, OperandInfo, OperandType, PhysReg, Target, Triple, aarch64, x86,
};
use mirecs_tests::encoding::encode;

use super::{TUNING, emit_with_llc};

/// Each instruction has a block of its own, aligned to this, so that one difference hides no other.
const SLOT: usize = 16;

pub fn has_form(target: &Target, opcode: Opcode) -> bool {
    match target.arch() {
        Arch::X86_64 => x86::encoding::form(opcode).is_some(),
        Arch::AArch64 => aarch64::encoding::form(opcode).is_some(),
    }
}

/// A function that is one instruction.
pub fn alone(triple: Triple, opcode: Opcode, operands: &[Operand]) -> Function {
    let mut function = Function::new("f", triple, Default::default());
    function.push_block(Default::default(), 0);
    let row = function.new_row(opcode, operands);
    function.push(row);
    function
}

/// Often at the edge of a field's range.
fn immediate(rng: &mut Rng) -> i64 {
    let bits = rng.choice([0, 1, 1, 2, 3, 4, 5, 6, 7, 7, 8, 8, 9, 12, 15, 16, 31, 32, 62]).unwrap();
    let limit = 1i64 << bits;
    match rng.u8(..8) {
        0 => limit,
        1 => limit - 1,
        2 => -limit,
        3 => rng.i64(-limit..limit),
        4 => rng.i64(-130..130) << rng.u8(..7),
        _ => rng.i64(0..limit),
    }
}

fn register(target: &Target, info: OperandInfo, rng: &mut Rng) -> PhysReg {
    let members = target.class_members(info.class().unwrap());
    loop {
        // The first registers of a class are those that have short forms.
        let reg = members[if rng.u8(..4) == 0 { 0 } else { rng.usize(..members.len()) }];
        let name = target.reg_name(reg);
        let is_apx = || x86::encoding::reg_code(reg).contains(x86::encoding::RegCode::APX);
        if target.arch() == Arch::AArch64 || !(is_apx() || name.ends_with("ip")) {
            return reg;
        }
    }
}

fn x86_address(infos: &[OperandInfo], rng: &mut Rng) -> [Operand; 5] {
    let target = Target::X86_64;
    let has_lanes = target.class_name(infos[2].class().unwrap()).starts_with('v');
    let [mut base, mut index, mut segment] = [0, 2, 4].map(|at| register(target, infos[at], rng));
    if !has_lanes && (rng.bool() || target.reg_encoding(index) == 4) {
        index = PhysReg::NONE;
    }
    match rng.u8(..8) {
        0 => base = PhysReg::NONE,
        1 if index == PhysReg::NONE => base = x86::RIP,
        _ => {}
    }
    if rng.u8(..8) != 0 {
        segment = PhysReg::NONE;
    }
    let scale = if index == PhysReg::NONE { 1 } else { 1 << rng.u8(..4) };
    let [base, index, segment] = [base, index, segment].map(Operand::read);
    [base, Operand::Imm(scale), index, Operand::Imm(immediate(rng)), segment]
}

fn operands(target: &Target, opcode: Opcode, rng: &mut Rng) -> Vec<Operand> {
    let descriptor = target.descriptor(opcode);
    let (infos, mut made) = (descriptor.operands(), Vec::<Operand>::new());
    let fields =
        (target.arch() == Arch::AArch64).then(|| aarch64::encoding::form(opcode)).flatten();
    while let Some(&info) = infos.get(made.len()) {
        let at = made.len();
        let ends_address = |info: &OperandInfo| info.class() == target.class_by_name("segment_reg");
        let field = fields.and_then(|(_, all)| all.iter().find(|it| usize::from(it.operand) == at));
        if target.arch() == Arch::X86_64 && infos.get(at + 4).is_some_and(ends_address) {
            made.extend(x86_address(&infos[at..], rng));
        } else if ends_address(&info) && at == 1 && target.opcode_name(opcode).contains("o32") {
            // LLVM puts these opcodes' two prefixes in the other order, which means the same.
            made.push(Operand::NO_REG);
        } else if let Some(def) = info.tied_to() {
            made.push(Operand::read(made[def].as_physical().unwrap()));
        } else if info.class().is_some() {
            let mut flags = RegFlags::empty();
            flags.set(RegFlags::DEF, at < descriptor.def_count());
            made.push(Operand::register(register(target, info, rng), flags));
        } else if let Some(field) = field {
            // Chance would seldom hit its few values. The disassembler's test checks the range.
            let number = i64::from(rng.u32(..) & field.mask());
            let range = i64::from(field.mask()) + 1;
            let is_negative = field.is_signed != 0 && number >= range / 2;
            let number = if is_negative { number - range } else { number };
            made.push(Operand::Imm(i64::from(field.bias) + i64::from(field.step) * number));
        } else {
            made.push(Operand::Imm(immediate(rng)));
        }
    }
    for (flags, regs) in [
        (RegFlags::DEF, descriptor.implicit_defs()),
        (RegFlags::empty(), descriptor.implicit_uses()),
    ] {
        made.extend(regs.iter().map(|&reg| Operand::register(reg, flags | RegFlags::IMPLICIT)));
    }
    made
}

/// An instruction, as text and as we encode it.
pub struct Case {
    pub opcode: Opcode,
    text: String,
    pub bytes: Vec<u8>,
}

/// `ENCODING_CASES` sets how many each opcode has, and `ENCODING_SEED` which.
pub fn cases(triple: Triple) -> Result<Vec<Case>> {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (target, rng) = (triple.target(), &mut Rng::with_seed(setting("ENCODING_SEED", 1)));
    let mut cases = Vec::new();
    for opcode in target.opcodes().filter(|&opcode| has_form(target, opcode)) {
        // Of the many AVX-512 opcodes, each shares its operands' forms with dozens of others.
        let is_evex = triple.arch == Arch::X86_64
            && x86::encoding::form(opcode).unwrap().flags.contains(x86::encoding::FormFlags::EVEX);
        let wanted = setting("ENCODING_CASES", if is_evex { 2 } else { 10 }) as usize;
        let end = cases.len() + wanted;
        for attempt in 0.. {
            let function = alone(triple, opcode, &operands(target, opcode, rng));
            let text = mir::inst_text(&function, Inst(0));
            match encode(&function) {
                Ok(code) => cases.push(Case { opcode, text, bytes: code.bytes }),
                Err(error) => {
                    let error = error.to_string();
                    let is_fair = triple.arch == Arch::X86_64
                        && (error.contains("out of range") || error.contains("cannot name $ah"));
                    ensure!(is_fair && attempt < 100 * wanted, "{text}: {error}");
                }
            }
            if cases.len() == end {
                break;
            }
        }
    }
    Ok(cases)
}

fn sweep(triple: Triple, features: &str, least_opcodes: usize) -> Result<()> {
    let (target, mut cases) = (triple.target(), cases(triple)?);
    // llc takes a direct branch's target for a block. The programs' tests have those.
    cases.retain(|case| {
        let descriptor = target.descriptor(case.opcode);
        let is_label = |info: &OperandInfo| info.operand_type() == OperandType::PcRelative;
        !(descriptor.flags().intersects(OpcodeFlags::BRANCH | OpcodeFlags::CALL)
            && descriptor.operands().iter().any(is_label))
    });
    // It expands these two before it emits anything.
    cases.retain(|case| {
        !["MOV32ri64", "RET"].contains(&target.opcode_name(case.opcode))
            || triple.arch == Arch::AArch64
    });
    // llc does not verify a function whose instruction selection failed.
    let mut text = format!(
        "--- |\n  target triple = \"{triple}\"\n  define void @f() nounwind {TUNING} {{ unreachable }}\n...\n\
         ---\nname: f\nalignment: {SLOT}\nfailedISel: true\nbody: |\n"
    );
    for (number, case) in cases.iter().enumerate() {
        writeln!(text, "  bb.{number} (align {SLOT}):\n    successors:\n    {}", case.text)?;
    }
    let (_, functions) = mir::read("cases.mir", &text, None)?;
    let code = encode(&functions[0])?;
    let reference = emit_with_llc(&text, &["-O0", features])?;
    let slots = code.bytes.chunks(SLOT).zip(reference.code("f")?.chunks(SLOT));
    let mut differences = Vec::from_iter(cases.iter().zip(slots).filter(|(_, (a, b))| a != b));
    differences.dedup_by_key(|(case, _)| case.opcode);
    for (case, (ours, theirs)) in differences.iter().take(20) {
        println!("{}\n  LLVM:   {theirs:02x?}\n  mirecs: {ours:02x?}", case.text);
    }
    ensure!(differences.is_empty(), "{} opcodes differ", differences.len());
    reference.compare(&functions[0], &code)?;
    let opcodes = cases.chunk_by(|a, b| a.opcode == b.opcode).count();
    println!("{triple}: {} instances of {opcodes} opcodes", cases.len());
    assert!(opcodes >= least_opcodes);
    Ok(())
}

#[test]
fn x86_opcodes_encode_as_in_llvm() -> Result<()> {
    sweep(Triple::X86_64_LINUX, "-mattr=+avx512f", 15_000)
}

#[test]
fn aarch64_opcodes_encode_as_in_llvm() -> Result<()> {
    sweep(Triple::AARCH64_LINUX, "-mattr=+all", 3_500)
}

/// Parts of the names of x86's opcodes that docs/encoding.md leaves out. `^` is the start and `$` the end.
const X86_LEFT_OUT: &[(&str, &str)] = &[
    (
        "APX",
        "_ND _NF _EVEX ^CCMP ^CTEST ^CFCMOV ZU ^JMPABS ^POP2 ^PUSH2 ^POPP ^PUSHP ^MOVBE16rr \
         ^MOVBE32rr ^MOVBE64rr",
    ),
    ("3DNow!", "^PF ^PI2F ^PAVGUSB ^PMULHRWr ^PSWAPD"),
    ("AVX10.2", "SZ256rrb"),
    ("immediate forms of MSR access", "MSRri$ MSRir$ MSRNSir$"),
    (
        "16-bit addresses and branches",
        "_2$ ^JCXZ o16 pcrel16 ^ENQCMD16 ^ENQCMDS16 ^MOVDIR64B16 ^UMONITOR16",
    ),
    (
        "not in 64-bit mode",
        "^AA ^DA ^SALC ^INTO ^ARPL ^BOUNDS _alt$ ^LDS ^LES ^POP32 ^PUSH32 ^POPA ^PUSHA F32$ S16$ \
         S32$ ^CALL16 ^CALL32 ^JMP16 ^JMP32 pcrel32 ^FARCALL16i ^FARCALL32i ^FARJMP16i ^FARJMP32i \
         ^RET32 ^RETI32 ^EH_RETURN$ ^LEAVE$ 8ri8$ 8mi8$",
    ),
];

fn is_left_out(target: &Target, opcode: Opcode) -> bool {
    let name = format!("^{}$", target.opcode_name(opcode));
    let has_class = |stems: &[&str]| {
        let classes = target.descriptor(opcode).operands().iter().filter_map(|info| info.class());
        classes.map(|it| target.class_name(it)).any(|it| stems.iter().any(|s| it.starts_with(s)))
    };
    match target.arch() {
        Arch::X86_64 => {
            let mut parts = X86_LEFT_OUT.iter().flat_map(|(_, parts)| parts.split_whitespace());
            has_class(&["tile"]) || parts.any(|part| name.contains(part))
        }
        Arch::AArch64 => has_class(&["zpr", "ppr", "pnr", "mpr", "ztr"]),
    }
}

#[test]
fn only_the_listed_extensions_lack_encodings() {
    for target in [Target::X86_64, Target::AARCH64] {
        let is_real = |&opcode: &Opcode| {
            let has_format =
                target.arch() == Arch::AArch64 || target.descriptor(opcode).ts_flags() & 0x7f != 0;
            has_format && !target.flags(opcode).contains(OpcodeFlags::PSEUDO)
        };
        let lacking = target.opcodes().filter(is_real).filter(|&it| !has_form(target, it));
        let unlisted = lacking.filter(|&opcode| !is_left_out(target, opcode));
        assert_eq!(Vec::from_iter(unlisted.map(|it| target.opcode_name(it))), [""; 0]);
    }
}
