//! Random instances of every opcode that can safely run on its own.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fastrand::Rng;
use mirecs_engine::ir::{Function, Operand, RegFlags, RegOperand};
use mirecs_engine::target::aarch64::immediates::decode_logical;
use mirecs_engine::target::{
    Arch, Opcode, OpcodeFlags, OperandInfo, OperandType, PhysReg, RegClass, Target, Triple, aarch64,
};

/// Where `runner.c` maps the memory that instructions may touch.
pub const WINDOW: u64 = 0x1000_0000;
pub const WINDOW_BYTES: usize = 1024;

/// One instruction, and the values that some registers need for it not to fault.
pub struct Case {
    pub opcode: Opcode,
    pub text: String,
    pub setup: Vec<(PhysReg, u64)>,
}

/// x86 opcodes that would disturb the runner, or that mean something else in 64-bit mode.
const X86_UNSAFE: &[&str] = &[
    "ARPL",
    "BOUNDS",
    "DEC16r_alt",
    "DEC32r_alt",
    "INC16r_alt",
    "INC32r_alt",
    "FLDCW",
    "FLDENV",
    "FRSTOR",
    "FXRSTOR",
    "XRSTOR",
    "LDMXCSR",
    "VLDMXCSR",
    "LDS",
    "LES",
    "LFS",
    "LGS",
    "LSS",
    "LDTILECFG",
    "POP32",
    "PUSH32",
    "INVEPT32",
    "INVVPID32",
    "INVPCID32",
    "ENQCMD",
    "MOVDIR64B16",
    "MOVDIR64B32",
    "VMREAD",
    "VMWRITE",
    "LEA16r",
    "LEA32r",
    "TLS",
    "VAARG",
    "VASTART",
    "MOVPC32r",
    "MASKPAIR",
    "LCMPXCHG16B_",
    "XOR32_FP",
    "XOR64_FP",
    "PLEA",
    "SEH_",
];

/// x86 opcodes that have effects although their operands do not show it.
const X86_IMPLICIT: &[&str] = &[
    "PUSH64",
    "PUSH16",
    "PUSH2",
    "PUSHP",
    "PUSHF64",
    "POP64",
    "POP2",
    "POPP",
    "LEAVE64",
    "CBW",
    "CWD",
    "CDQ",
    "CQO",
    "VZERO",
    "MUL",
    "IMUL",
    "DIV",
    "IDIV",
    "XCHG",
    "MASKMOVDQU64",
    "REP_MOVSB_64",
    "REP_STOSQ_64",
];

/// The stems of the classes whose registers the runner sets and reads.
const CLASSES: &[&str] =
    &["gr", "vr", "fr", "vk", "segment", "gpr", "fpr", "v64", "v128", "dd", "qq", "wseq", "xseq"];

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether to run an opcode: it touches memory or defines a register, and control passes on.
fn is_runnable(target: &Target, opcode: Opcode) -> bool {
    let (name, descriptor) = (target.opcode_name(opcode), target.descriptor(opcode));
    let (flags, operands) = (descriptor.flags(), descriptor.operands());
    let never = OpcodeFlags::CALL
        | OpcodeFlags::TERMINATOR
        | OpcodeFlags::PRE_ISEL
        | OpcodeFlags::CUSTOM_INSERTER
        | OpcodeFlags::VARIADIC;
    let classes =
        || operands.iter().filter_map(|op| op.class()).map(|class| target.class_name(class));
    if opcode <= Opcode::G_PHI
        || flags.intersects(never)
        || !classes().all(|class| starts_with_any(class, CLASSES))
    {
        return false;
    }
    let is_plain = descriptor.def_count() > 0
        && (!flags.contains(OpcodeFlags::SIDE_EFFECTS) || name.contains("MOV"));
    let is_pseudo = flags.contains(OpcodeFlags::PSEUDO);
    match target.arch() {
        Arch::X86_64 => {
            let addresses = operands.iter().filter(|op| op.operand_type() == OperandType::Memory);
            let segments = classes().filter(|class| class.starts_with("segment")).count();
            let has_address =
                addresses.count() == 5 || name.starts_with("LEA64_") || name == "LEA64r";
            let is_encoded = descriptor.ts_flags() & 0x7f != 0;
            (if is_pseudo {
                target.has_effects(opcode) && !name.starts_with("PT")
            } else {
                is_encoded
            }) && segments == usize::from(has_address)
                && !starts_with_any(name, X86_UNSAFE)
                && (has_address || is_plain || starts_with_any(name, X86_IMPLICIT))
        }
        Arch::AArch64 if is_pseudo => {
            starts_with_any(name, &["MOVi", "FMOV", "UMOV", "SMOV"])
                || name.ends_with("Wrr")
                || name.ends_with("Xrr")
        }
        Arch::AArch64 => {
            let has_label = operands.iter().any(|op| op.operand_type() == OperandType::PcRelative);
            (is_plain || classes().any(|class| class == "gpr64sp")) && !has_label
        }
    }
}

/// Cases for every runnable opcode, with more of those that have effects.
pub struct Cases {
    pub all: Vec<Case>,
    /// Instruction N of this is case N.
    pub function: Function,
}

impl Cases {
    pub fn new(triple: Triple) -> Self {
        let (target, rng) = (triple.target(), &mut Rng::with_seed(1));
        let mut all = Vec::new();
        let mut function = Function::new("cases", triple, Default::default());
        function.push_block(Default::default(), 0);
        for opcode in target.opcodes().filter(|&opcode| is_runnable(target, opcode)) {
            for _ in 0..if target.has_effects(opcode) { 12 } else { 1 } {
                let mut maker = Maker { target, opcode, rng, used: Vec::new(), setup: Vec::new() };
                let operands = maker.operands();
                let row = function.new_row(opcode, &operands);
                function.push(row);
                all.push(Case {
                    opcode,
                    text: text(target, opcode, &operands),
                    setup: maker.setup,
                });
            }
        }
        Self { all, function }
    }

    /// Writes one function, `cases`, with each case in a block of its own, 64 bytes after the last.
    pub fn write_mir(&self, folder: &Path) -> Result<PathBuf> {
        let triple = self.function.triple;
        let (features, jump) = match triple.arch {
            Arch::X86_64 => (
                "+avx512bw,+avx512dq,+avx512vl",
                "TAILJMPd64 &resume, implicit $rsp, implicit $ssp",
            ),
            Arch::AArch64 => ("+all", "TCRETURNdi &resume, 0, implicit $sp"),
        };
        let mut text = format!(
            r#"--- |
  target triple = "{triple}"
  define void @cases() nounwind "target-features"="{features}" {{ unreachable }}
...
---
name: cases
alignment: 64
stack: [{{ id: 0, type: spill-slot, size: 64, alignment: 8 }}]
body: |
"#
        );
        for (number, case) in self.all.iter().enumerate() {
            writeln!(text, "  bb.{number} (align 64):\n    {}\n    {jump}\n", case.text)?;
        }
        let path = folder.join("cases.mir");
        std::fs::write(&path, text)?;
        Ok(path)
    }
}

/// The instruction in MIR.
fn text(target: &Target, opcode: Opcode, operands: &[Operand]) -> String {
    let spell = |operand: &Operand| {
        let Some(RegOperand { flags, .. }) = operand.as_reg() else {
            return operand.as_imm().unwrap().to_string();
        };
        let prefix = match flags {
            _ if flags.contains(RegFlags::IMPLICIT | RegFlags::DEF) => "implicit-def ",
            RegFlags::IMPLICIT => "implicit ",
            _ if flags.contains(RegFlags::EARLY_CLOBBER) => "early-clobber ",
            _ => "",
        };
        format!("{prefix}${}", target.reg_name(operand.as_physical().unwrap()))
    };
    let (defs, uses) = operands.split_at(target.descriptor(opcode).def_count());
    let [defs, uses] = [defs, uses].map(|list| Vec::from_iter(list.iter().map(spell)).join(", "));
    // LLVM's hooks know a spill or a reload by its memory operand.
    let access = match target.flags(opcode) {
        flags if flags.contains(OpcodeFlags::MAY_STORE) => " :: (store (s8) into %stack.0)",
        flags if flags.contains(OpcodeFlags::MAY_LOAD) => " :: (load (s8) from %stack.0)",
        _ => "",
    };
    let equals = if defs.is_empty() { "" } else { " = " };
    format!("{defs}{equals}{} {uses}{access}", target.opcode_name(opcode))
}

struct Maker<'a> {
    target: &'static Target,
    opcode: Opcode,
    rng: &'a mut Rng,
    used: Vec<PhysReg>,
    setup: Vec<(PhysReg, u64)>,
}

impl Maker<'_> {
    fn name(&self) -> &'static str {
        self.target.opcode_name(self.opcode)
    }

    fn operands(&mut self) -> Vec<Operand> {
        let target = self.target;
        let descriptor = target.descriptor(self.opcode);
        let operands = descriptor.operands();
        self.point(target.stack_pointer());
        if target.arch() == Arch::X86_64 {
            self.prepare_implicit_addresses();
        }
        let mut made: Vec<Operand> = Vec::new();
        while let Some(&info) = operands.get(made.len()) {
            let at = made.len();
            let ends_address = |op: &OperandInfo| op.class() == target.class_by_name("segment_reg");
            if target.arch() == Arch::X86_64 && operands.get(at + 4).is_some_and(ends_address) {
                made.extend(self.x86_address(info, operands[at + 2]));
            } else if let Some(tied) = info.tied_to() {
                made.push(Operand::read(made[tied].as_physical().unwrap()));
            } else if let Some(class) = info.class() {
                let mut flags = RegFlags::empty();
                flags.set(RegFlags::DEF, at < descriptor.def_count());
                flags.set(RegFlags::EARLY_CLOBBER, info.is_early_clobber());
                made.push(Operand::register(self.operand_register(class, at), flags));
            } else {
                made.push(Operand::Imm(self.immediate(at)));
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

    /// Makes `reg` point near the middle of the window.
    fn point(&mut self, reg: PhysReg) {
        self.setup.push((reg, WINDOW + 448 + 64 * self.rng.u64(0..2)));
    }

    fn prepare_implicit_addresses(&mut self) {
        if starts_with_any(self.name(), &["LEAVE", "REP_", "MASKMOV"]) {
            let reg = |name| self.target.reg_by_name(name).unwrap();
            self.setup.push((reg("rcx"), 5));
            ["rbp", "rdi", "rsi"].map(reg).into_iter().for_each(|reg| self.point(reg));
        }
    }

    fn x86_address(&mut self, base: OperandInfo, index: OperandInfo) -> [Operand; 5] {
        let base = self.register(base.class().unwrap(), true);
        self.point(base);
        let index_class = index.class().unwrap();
        let is_vector = self.target.class_name(index_class).starts_with('v');
        let index = if is_vector || self.rng.u8(..8) == 0 {
            self.register(index_class, true)
        } else {
            PhysReg::NONE
        };
        if !is_vector && index != PhysReg::NONE {
            self.setup.push((index, 64));
        }
        let displacement = Operand::Imm(64 * self.rng.i64(-3..3));
        [Operand::read(base), Operand::Imm(1), Operand::read(index), displacement, Operand::NO_REG]
    }

    fn operand_register(&mut self, class: RegClass, at: usize) -> PhysReg {
        let target = self.target;
        let descriptor = target.descriptor(self.opcode);
        let is_access =
            descriptor.flags().intersects(OpcodeFlags::MAY_LOAD | OpcodeFlags::MAY_STORE)
                || starts_with_any(self.name(), &["LD", "ST", "SWP", "GCS"]);
        // Repeated registers make moves and zeros, but are unpredictable in some accesses.
        let again = self.used.last().copied().filter(|&reg| target.class_contains(class, reg));
        let may_repeat = !is_access && descriptor.def_count() < 2;
        if let Some(reg) = again.filter(|_| may_repeat && self.rng.bool()) {
            return reg;
        }
        if target.arch() == Arch::X86_64 {
            return self.register(class, true);
        }
        let is_def = at < descriptor.def_count();
        let zero =
            [aarch64::WZR, aarch64::XZR].into_iter().find(|&reg| target.class_contains(class, reg));
        let is_free = |reg: &PhysReg| !(is_access && self.used.contains(reg));
        if let Some(zero) =
            zero.filter(is_free).filter(|_| self.rng.u8(..if is_def { 12 } else { 3 }) == 0)
        {
            self.used.push(zero);
            return zero;
        }
        let reg = self.register(
            class,
            is_access || descriptor.operands().iter().any(|op| op.is_early_clobber()),
        );
        if is_access && target.class_name(class) == "gpr64sp" {
            self.point(reg);
        } else if self.name().ends_with("roW") || self.name().ends_with("roX") {
            self.setup.extend((at == 2).then_some((reg, 2)));
        }
        reg
    }

    /// A register of `class` that the runner controls and that every encoding can name.
    fn register(&mut self, class: RegClass, must_be_new: bool) -> PhysReg {
        let target = self.target;
        let roots = |reg| target.written_roots(reg);
        let avoided = match target.arch() {
            Arch::X86_64 => 0xffff_0000,
            // x16 is the runner's. Encoding 31 is the stack pointer in some operands only.
            Arch::AArch64 if target.class_name(class) == "gpr64sp" => 1 << 16,
            Arch::AArch64 => 1 << 16 | 1 << 31,
        };
        let used = self.used.iter().fold(0, |all, &reg| all | roots(reg));
        let avoided = if must_be_new { avoided | used } else { avoided };
        let allows_high_bytes = target.class_name(class).contains("norex");
        let is_high_byte = |reg| target.reg_part(reg).is_some_and(|part| part.offset != 0);
        let members = target.class_members(class).iter().copied();
        let choices = Vec::from_iter(members.filter(|&reg| {
            roots(reg) != 0
                && roots(reg) & avoided == 0
                && (allows_high_bytes || !is_high_byte(reg))
        }));
        let reg =
            self.rng.choice(choices).unwrap_or_else(|| panic!("no register for {}", self.name()));
        self.used.push(reg);
        reg
    }

    fn immediate(&mut self, at: usize) -> i64 {
        let name = self.name();
        if !self.target.has_effects(self.opcode) {
            // Only these shifts have no encoding for 0.
            return if name.ends_with("_msl") && at == 2 { 264 } else { 0 };
        }
        match self.target.arch() {
            Arch::X86_64 => x86_immediate(name, self.rng),
            Arch::AArch64 => {
                let is_last = at + 1 == self.target.descriptor(self.opcode).operands().len();
                aarch64_immediate(name, is_last, self.rng)
            }
        }
    }
}

fn x86_immediate(name: &str, rng: &mut Rng) -> i64 {
    let is_byte = name.contains("i8") || name.starts_with("MOV8");
    match name {
        _ if name.starts_with("AND") && is_byte => rng.choice([-1, -16, -64, 15]).unwrap(),
        _ if name.starts_with("AND") && !name.starts_with("AND8") => {
            rng.choice([255, 0xffff, 0x1ff, -256, -4096, 0x7f00]).unwrap()
        }
        "MOV64ri" => rng.i64(..),
        "MOV32ri64" => rng.u32(..).into(),
        _ if starts_with_any(
            name,
            &["MOV32ri", "MOV32mi", "MOV64ri32", "MOV64mi", "ADD64ri32", "SUB64ri32", "PUSH64i32"],
        ) =>
        {
            rng.i32(..).into()
        }
        _ if starts_with_any(name, &["MOV", "ADD", "SUB", "PUSH"]) => rng.i8(..).into(),
        _ => rng.i64(0..8),
    }
}

fn aarch64_immediate(name: &str, is_last: bool, rng: &mut Rng) -> i64 {
    let bytes = if name.contains('W') { 4 } else { 8 };
    let is = |prefixes: &[&str]| starts_with_any(name, prefixes);
    let often_zero = |rng: &mut Rng, end: i64| if rng.bool() { 0 } else { rng.i64(0..end) };
    match name {
        _ if name.ends_with("_idx0") => 0,
        "MOVi32imm" => rng.i32(..).into(),
        "MOVi64imm" => rng.i64(..),
        _ if is(&["MOVZ", "MOVN", "MOVK"]) && is_last => 16 * rng.i64(0..bytes / 2),
        _ if is(&["MOVZ", "MOVN", "MOVK"]) => rng.u16(..).into(),
        _ if is(&["MOVI"]) && is_last && name.contains('i') => 8 * rng.i64(0..2),
        _ if is(&["MOVI", "FMOV"]) => often_zero(rng, 256),
        _ if is(&["AND", "ORR"]) && name.ends_with("ri") => loop {
            // Whole low bytes, all but the low four bits, or anything.
            let wide = if bytes == 8 { 1 << 12 } else { 0 };
            let choices = [wide | 7, wide | 15, wide | 60 << 6 | 59, rng.i64(0..1 << 13)];
            let encoded = rng.choice(choices).unwrap();
            let is_canonical = bytes == 8 || encoded & 0x800 == 0;
            if is_canonical && decode_logical(encoded as u64, bytes as u8).is_some() {
                break encoded;
            }
        },
        _ if is(&["ADD", "SUB"]) && name.ends_with("ri") && is_last => 12 * rng.i64(0..2),
        _ if is(&["ADD", "SUB"]) && name.ends_with("ri") => often_zero(rng, 4096),
        _ if is(&["UBFM", "SBFM"]) && is_last => 4 * rng.i64(1..=2 * bytes) - 1,
        // An ordered access must be aligned.
        _ if is(&["LDAPUR", "STLUR"]) => 16 * rng.i64(-9..9),
        _ if name.ends_with("ui") => rng.i64(0..20),
        _ if is(&["LD", "ST"])
            && ["i", "pre", "post", "Index"].iter().any(|end| name.ends_with(end)) =>
        {
            rng.i64(-20..20)
        }
        _ => often_zero(rng, 2),
    }
}
