//! What x86-64 instructions do. Only the build script compiles this file.

use crate::recipes::{Instruction, Rules, immediate};
use crate::steps::Number::{self, Linear, Literal};
use crate::steps::Reg::{self, Operand};
use crate::steps::Step::{self, *};
use crate::steps::{Index, Place, RegularDefs, Upper};

/// The stems of the moves of a whole vector, and their widths.
const VECTOR: &str =
    "{,V}MOV{APS,APD,UPS,UPD,DQA,DQU,DQA32,DQA64,DQU8,DQU16,DQU32,DQU64}{,Y,Z,Z128,Z256}";
/// The encodings that APX adds to an arithmetic instruction.
const APX: &str = "{,_EVEX,_ND,_NF,_NF_ND}";

pub fn describe(rules: &mut Rules) {
    moves(rules);
    constants(rules);
    arithmetic(rules);
    loads(rules);
    stack(rules);
    stores(rules);
    narrow_definitions(rules);
}

/// What lies above operand 0 after an instruction has written all of it.
fn beyond_def(op: &Instruction) -> Upper {
    let class = op.class(0);
    let is_any = |kinds: &[&str]| kinds.iter().any(|kind| class.starts_with(kind));
    if is_any(&["gr8", "gr16"]) || is_any(&["fr", "vr128", "vr256"]) && !is_vex(op) {
        Upper::Unknown
    } else {
        Upper::Zero
    }
}

/// Whether the instruction clears a vector register above the part that it names.
fn is_vex(op: &Instruction) -> bool {
    op.name.starts_with('V') && !op.is_opaque()
}

/// What lies above a value of `bytes` that was sign-extended or merged into operand 0.
fn unless_whole(op: &Instruction, bytes: u8) -> Upper {
    if bytes == op.bytes(0) { beyond_def(op) } else { Upper::Unknown }
}

fn copy(from: u8, bytes: u8, upper: Upper) -> Step {
    Move { to: Operand(0), from: Operand(from), bytes, upper }
}

fn memory(op: &Instruction) -> Place {
    Place::x86(op.memory_operand().expect(op.name), 0)
}

/// The width of the memory operand. LLVM prints no pseudo, so it gives none for those.
fn memory_bytes(op: &Instruction) -> u8 {
    match op.shape.memory_bytes {
        // Without AVX512-FP16, a half is spilled as a float.
        0 if op.name.starts_with("MOVSHP") => 4,
        0 if op.name.ends_with("_NOVLX") => op.bytes(if op.shape.defs == 1 { 0 } else { 5 }),
        bytes => bytes,
    }
}

fn moves(rules: &mut Rules) {
    let zero_extending = format!(
        "MOV{{8,16,32,64}}rr{{,_REV,_NOREX}} MOVZX{{16,32,64}}rr{{8,16}}{{,_NOREX}} \
         {VECTOR}rr{{,_REV}} MMX_MOVQ64rr{{,_REV}}"
    );
    rules.add(&zero_extending, |op| [copy(1, op.bytes(1), beyond_def(op))]);
    rules.add("MOVSX{16,32,64}rr{8,16,32}{,_NOREX}", |op| {
        let bytes = op.bytes(0).min(op.bytes(1));
        [copy(1, bytes, unless_whole(op, bytes))]
    });
    for (name, from, to, bytes) in
        [("CBW", "al", "ax", 1), ("CWDE", "ax", "eax", 2), ("CDQE", "eax", "rax", 4)]
    {
        rules.add(name, |op| {
            [Move { to: op.reg(to), from: op.reg(from), bytes, upper: Upper::Unknown }]
        });
    }

    let scalars = [
        (1, "KMOVB{kk,kr,rk}{,_EVEX}"),
        (2, "KMOVW{kk,kr,rk}{,_EVEX} VMOV{W2SH,SH2W,W64toSH,SHtoW64}rr"),
        (4, "KMOVD{kk,kr,rk}{,_EVEX} {,V}MOV{DI2PDI,DI2SS,PDI2DI,SS2DI}{,Z}rr MMX_MOVD64{,g}rr"),
        (
            8,
            "KMOVQ{kk,kr,rk}{,_EVEX} {,V}MOV{64toPQI,64toSD,PQIto64,SDto64,PQI2QI,ZPQILo2PQI}{,Z}rr",
        ),
        (8, "MMX_MOV{D64to64,D64from64,DQ2Q,FR642Q,Q2DQ,Q2FR64}rr"),
    ];
    for (bytes, patterns) in scalars {
        rules.add(patterns, |op| [copy(1, bytes, beyond_def(op))]);
    }
    // These fill the rest of the destination from their other source.
    rules.add("VMOVSHZrr{,_REV}", |_| [copy(2, 2, Upper::Unknown)]);
    rules.add("{,V}MOVSS{,Z}rr{,_REV}", |_| [copy(2, 4, Upper::Unknown)]);
    rules.add("{,V}MOVSD{,Z}rr{,_REV}", |_| [copy(2, 8, Upper::Unknown)]);
    // These build a vector around a scalar, which stays in the lowest lane.
    let packing = [
        (4, "{,V}{UNPCKLPS,PUNPCKLDQ,MOVSLDUP,BROADCASTSS,PBROADCASTD}{,Y,Z,Z128,Z256}rr"),
        (8, "{,V}{UNPCKLPD,PUNPCKLQDQ,MOVDDUP,BROADCASTSD,PBROADCASTQ}{,Y,Z,Z128,Z256}rr"),
        (8, "{,V}MOVLHPS{,Z}rr {,V}MOVH{PS,PD}{,Z128}rm"),
    ];
    for (bytes, patterns) in packing {
        rules.add(patterns, |_| [copy(1, bytes, Upper::Unknown)]);
    }

    rules.add("XCHG{8,16,32,64}rr", |op| {
        let (bytes, upper) = (op.bytes(0), beyond_def(op));
        [copy(3, bytes, upper), Move { to: Operand(1), from: Operand(2), bytes, upper }]
    });
    for (name, other) in [("XCHG16ar", "ax"), ("XCHG32ar", "eax"), ("XCHG64ar", "rax")] {
        // With `$eax` on both sides this is `nop`, which clears nothing.
        rules.add(name, |op| {
            let bytes = op.bytes(0);
            let upper = if bytes == 8 { Upper::Zero } else { Upper::Unknown };
            [(Operand(0), op.reg(other)), (op.reg(other), Operand(1))].map(|(to, from)| Move {
                to,
                from,
                bytes,
                upper,
            })
        });
    }
    // Their operands define the accumulator, which they only read.
    rules.add("CWD CDQ CQO", |op| {
        [Move { to: op.reg("rax"), from: op.reg("rax"), bytes: 8, upper: Upper::Zero }]
    });
    // Its operands define all of `$ymm0` to `$ymm15`, but the low halves survive.
    rules.add("VZEROUPPER", |op| {
        let low_halves = (0..16).map(|number| op.reg(&format!("xmm{number}")));
        Vec::from_iter(low_halves.map(|to| Move { to, from: to, bytes: 16, upper: Upper::Zero }))
    });
}

fn constants(rules: &mut Rules) {
    let set = |op: &Instruction, value: Number| {
        // A scalar class names a vector register, and these instructions write all 16 bytes.
        let bytes = if op.class(0).starts_with("fr") { 16 } else { op.bytes(0) };
        Set { to: Operand(0), value, bytes, upper: beyond_def(op) }
    };
    rules.add("MOV{8,16,32,64}ri{,_alt}", |op| [set(op, immediate(1, 64))]);
    rules.add("MOV64ri32", |op| [set(op, immediate(1, 32))]);
    // These become a push and a pop, which write 64 bits.
    rules.add("MOV{32,64}ImmSExti8", |op| {
        let (value, bytes) = (immediate(1, 8), op.bytes(0));
        [
            Set { to: Operand(0), value, bytes, upper: Upper::Unknown },
            Overwrite { place: top(op, -8), bytes: 8 },
        ]
    });
    rules.add("MOV32ri64", |_| {
        [Set { to: Operand(0), value: immediate(1, 32), bytes: 4, upper: Upper::Zero }]
    });
    rules.add("MOV32r1", |op| [set(op, Literal(1))]);
    rules.add("MOV32r_1", |op| [set(op, Literal(-1))]);
    rules.add(
        "MOV32r0 MMX_SET0 V_SET0 AVX_SET0 AVX512_{128,256,512}_SET0 KSET0{B,W,D,Q} \
         {,AVX512_}FsFLD0{SH,SS,SD,F128}",
        |op| [set(op, Literal(0))],
    );
    rules.add(
        "{XOR,SUB}{8,16,32,64}rr{,_REV} {XOR,SUB}{32,64}rr{_EVEX,_ND,_NF,_NF_ND} MMX_PXORrr \
         {,V}{XORPS,XORPD,PXOR,PXORD,PXORQ}{,Y,Z,Z128,Z256}rr KXOR{B,W,D,Q}kk",
        |op| {
            let (to, upper) = (Operand(0), beyond_def(op));
            [IfSame(1, 2), Set { to, value: Literal(0), bytes: op.bytes(0), upper }]
        },
    );
}

/// How many bits of an arithmetic instruction's immediate count.
fn immediate_bits(op: &Instruction) -> u8 {
    if op.name.contains("i8") { 8 } else { 32 }
}

fn arithmetic(rules: &mut Rules) {
    let sum = |offset| [Sum { to: Operand(0), place: Place::exact(Operand(1), offset), bytes: 8 }];
    rules.add(&format!("ADD64ri{{8,32}}{APX}"), |op| sum(immediate(2, immediate_bits(op))));
    rules.add(&format!("SUB64ri{{8,32}}{APX}"), |op| {
        sum(Linear { at: 2, bits: immediate_bits(op), scale: -1, add: 0 })
    });
    rules.add(&format!("INC64r{APX}"), |_| sum(Literal(1)));
    rules.add(&format!("DEC64r{APX}"), |_| sum(Literal(-1)));
    rules.add("LEA64r LEA64_32r", |op| {
        [Sum { to: Operand(0), place: Place::x86(1, 0), bytes: op.bytes(0) }]
    });
    rules.add(&format!("AND{{32,64}}ri{{,8,32}}{APX}"), |op| {
        let (mask, bytes) = (immediate(2, immediate_bits(op)), op.bytes(0));
        [Mask { to: Operand(0), from: Operand(1), mask, bytes, upper: Upper::Zero }]
    });
}

fn load(op: &Instruction, bytes: u8, upper: Upper) -> Step {
    Load { to: Operand(0), place: memory(op), bytes, upper }
}

fn loads(rules: &mut Rules) {
    let zero_extending = format!(
        "MOV{{8,16,32,64}}rm{{,_NOREX}} MOVZX{{16,32,64}}rm{{8,16}}{{,_NOREX}} \
         {VECTOR}rm{{,_NOVLX}} {{,V}}{{MOVNTDQA,LDDQU}}{{,Y,Z,Z128,Z256}}rm \
         {{,V}}MOV{{SH,SS,SD,W,DI2PDI,QI2PQI,64toPQI}}{{,Z}}rm{{,_alt}} \
         KMOV{{B,W,D,Q}}km{{,_EVEX}} MMX_MOV{{D64,D64to64,Q64}}rm"
    );
    rules.add(&zero_extending, |op| [load(op, memory_bytes(op), beyond_def(op))]);
    rules.add("MOVSX{16,32,64}rm{8,16,32}{,_NOREX} {,V}MOVL{PS,PD}{,Z128}rm MOVSHPrm", |op| {
        let bytes = memory_bytes(op).min(op.bytes(0));
        let upper =
            if op.class(0).starts_with("gr") { unless_whole(op, bytes) } else { Upper::Unknown };
        [load(op, bytes, upper)]
    });
    rules.add("XCHG{8,16,32,64}rm", |op| {
        let bytes = op.bytes(0);
        [load(op, bytes, beyond_def(op)), StoreReg { from: Operand(1), place: memory(op), bytes }]
    });
}

fn top(op: &Instruction, offset: i32) -> Place {
    Place::exact(op.reg("rsp"), Literal(offset))
}

fn stack(rules: &mut Rules) {
    let adjust = |op: &Instruction, by| Sum { to: op.reg("rsp"), place: top(op, by), bytes: 8 };
    let push = |op: &Instruction, at, offset| StoreReg {
        from: Operand(at),
        place: top(op, offset),
        bytes: 8,
    };
    let pop = |to: Reg, place| Load { to, place, bytes: 8, upper: Upper::Zero };

    rules.add("PUSH64r PUSH64rmr PUSHP64r", |op| [push(op, 0, -8), adjust(op, -8)]);
    rules.add("PUSH2 PUSH2P", |op| [push(op, 0, -8), push(op, 1, -16), adjust(op, -16)]);
    rules.add("PUSH64i8 PUSH64i32", |op| {
        let value = immediate(0, immediate_bits(op));
        [StoreNumber { value, place: top(op, -8), bytes: 8 }, adjust(op, -8)]
    });
    for (patterns, bytes) in
        [("PUSH64rmm PUSHF64 PUSH{FS,GS}64", 8), ("PUSH16{r,rmr,rmm,i,i8} PUSHF16", 2)]
    {
        let by = -i32::from(bytes);
        rules.add(patterns, |op| [Overwrite { place: top(op, by), bytes }, adjust(op, by)]);
    }
    // Each becomes a push and a pop.
    rules.add("{RD,WR}FLAGS64", |op| [Overwrite { place: top(op, -8), bytes: 8 }, adjust(op, 0)]);

    // The adjustment comes first because `pop rsp` overrides it.
    rules.add("POP64r POP64rmr POPP64r", |op| [adjust(op, 8), pop(Operand(0), top(op, 0))]);
    rules.add("POP2 POP2P", |op| {
        [adjust(op, 16), pop(Operand(0), top(op, 0)), pop(Operand(1), top(op, 8))]
    });
    rules.add("POPF64 POP{FS,GS}64", |op| [adjust(op, 8)]);
    // An address based on `$rsp` is formed after the pop, and any other before it.
    rules.add("POP64rmm", |op| [Overwrite { place: memory(op), bytes: 16 }, adjust(op, 8)]);
    rules.add("POP16rmm", |op| [Overwrite { place: memory(op), bytes: 4 }, adjust(op, 2)]);
    rules.add("LEAVE64", |op| {
        let frame = |offset| Place::exact(op.reg("rbp"), Literal(offset));
        [Sum { to: op.reg("rsp"), place: frame(8), bytes: 8 }, pop(op.reg("rbp"), frame(0))]
    });
}

fn stores(rules: &mut Rules) {
    let plain = format!(
        "MOV{{8,16,32,64}}mr{{,_NOREX}} MOVNTI{{,_64}}mr {VECTOR}mr{{,_NOVLX}} \
         {{,V}}MOV{{NTDQ,NTPS,NTPD,LPS,LPD}}{{,Y,Z,Z128,Z256}}mr MOVSHPmr \
         {{,V}}MOV{{SH,SS,SD,W,PDI2DI,PQI2QI,PQIto64}}{{,Z}}mr \
         KMOV{{B,W,D,Q}}mk{{,_EVEX}} MMX_MOV{{D64,D64from64,Q64,NTQ}}mr"
    );
    rules.add(&plain, |op| {
        [StoreReg { from: Operand(5), place: memory(op), bytes: memory_bytes(op) }]
    });
    rules.add("MOV{8,16,32}mi MOV64mi32", |op| {
        [StoreNumber { value: immediate(5, 32), place: memory(op), bytes: memory_bytes(op) }]
    });

    // LLVM says that these may store only to keep them in order.
    rules.add(
        "PREFETCH* V{GATHER,SCATTER}PF* CLDEMOTE CLFLUSH* CLWB {,V}LDMXCSR {FX,X}RSTOR* \
         LDTILECFG* {L,M,S}FENCE PAUSE TRAP INT3 {MMX_E,FE}MMS {RD,WR}{FS,GS}BASE*",
        |_| [],
    );
    // The address is not what the memory operand says, or that is only read.
    rules.add(
        "MOVDIR64B* ENQCMD* CLZERO* ENTER PUSH32rmm POP32rmm EH_SjLj_SetJmp* INS{B,W,L}",
        |_| [Overwrite { place: Place::ANYWHERE, bytes: 0 }],
    );
    // A bit number in a register can reach any distance from the address.
    rules.add("BT{C,R,S}{16,32,64}mr LOCK_BT{C,R,S}_RM* TILESTORED* PTILESTORED*", |op| {
        [Overwrite { place: Place { index: Index::Always, ..memory(op) }, bytes: 0 }]
    });
    // The calling conventions keep the direction flag clear, so these run upwards.
    rules.add(
        "REP_{MOVS,STOS}{B,W,D,Q}_64 {MOVS,STOS}{B,W,L,Q} {,V}MASKMOVDQU64 MMX_MASKMOVQ64",
        |op| [Overwrite { place: Place::exact(op.reg("rdi"), Literal(0)), bytes: 0 }],
    );
    // The width that LLVM gives is that of a placeholder, or of one element.
    rules.add("VAARG_* VASTART_SAVE_XMM_REGS V{,P}SCATTER*", |op| {
        [Overwrite { place: memory(op), bytes: 0 }]
    });

    let other = |op: &Instruction| match op.memory_operand() {
        Some(_) => Overwrite { place: memory(op), bytes: memory_bytes(op) },
        None => Overwrite { place: Place::ANYWHERE, bytes: 0 },
    };
    // These store although their descriptors do not say so.
    rules.add(
        "VEXTRACT{F,I}{32X8,64X2}{Z,Z256}mri OR32mi8Locked S{G,I}DT* SMSW16m VMPTRSTm",
        |op| [other(op)],
    );
    rules.add_other_stores(other);
}

fn narrow_definitions(rules: &mut Rules) {
    /// The bits of `TSFlags` that give the encoding's form; 0 means that there is none.
    const FORM: u64 = 0x7f;
    rules.regular_defs_where(|op| {
        // APX's forms with a new destination clear the rest even of a byte register.
        let widens = op.name.contains("_ND") && op.shape.defs > 0 && op.bytes(0) < 4;
        !op.is_opaque() && op.ts_flags & FORM != 0 && !widens
    });
    rules.regular_defs("{,I}{MUL,DIV}{8,16,32}{r,m} CWDE CWD CBW CPUID RDTSC", RegularDefs::Both);
    // These do not always write their result, or write more or less than its class says.
    rules.regular_defs(
        "BS{F,R}* CMPXCHG* CMPCCXADD* LAR* LSL* RDSSP* XCHG32ar LEA64_{8,16}r CFCMOV* SETZUCC* \
         IMULZU* MOVBE16rr* MOVBE16rm_EVEX VMREAD* RDPID32 SLWPCB",
        RegularDefs::Neither,
    );
}
