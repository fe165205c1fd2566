//! What AArch64 instructions do. Only the build script compiles this file.

use crate::recipes::{Instruction, Rules, immediate};
use crate::rows::ABSENT;
use crate::steps::Number::{self, *};
use crate::steps::Reg::{self, Operand};
use crate::steps::Step::{self, *};
use crate::steps::{Place, RegularDefs, Upper};

/// The arrangements of a vector register.
const LANES: &str = "{8b,16b,4h,8h,2s,4s,1d,2d}";

pub fn describe(rules: &mut Rules) {
    moves(rules);
    constants(rules);
    arithmetic(rules);
    single_transfers(rules);
    pairs(rules);
    structures(rules);
    other_stores(rules);
    rules.regular_defs_where(|op| !op.is_opaque());
    rules.regular_defs("{ADD,SUB,AND,BIC}{,S}Wrr {EON,EOR,ORN,ORR}Wrr", RegularDefs::Explicit);
}

fn copy(from: u8, bytes: u8, upper: Upper) -> Step {
    Move { to: Operand(0), from: Operand(from), bytes, upper }
}

/// The bytes in the element size that a name such as `UMOVvi16` gives after its first `i`.
fn element_bytes(op: &Instruction) -> u8 {
    let (_, size) = op.name.split_once('i').expect(op.name);
    let digits = size.split(|c: char| !c.is_ascii_digit()).next().expect(op.name);
    digits.parse::<u8>().expect(op.name) / 8
}

fn moves(rules: &mut Rules) {
    let whole = |op: &Instruction, from| copy(from, op.bytes(0), Upper::Zero);
    rules.add("{ORR,EOR,ADD}{W,X}rr", |op| [IfZero(1), whole(op, 2), IfZero(2), whole(op, 1)]);
    rules.add("{ORR,EOR,ADD}{W,X}rs", |op| {
        [IfZero(1), IfZero(3), whole(op, 2), IfZero(2), whole(op, 1)]
    });
    rules.add("{ADD,SUB}{,S}Wri", |op| [IfZero(2), whole(op, 1)]);
    rules.add("ORRv{8,16}i8", |op| [IfSame(1, 2), whole(op, 1)]);
    rules.add("FMOV{H,S,D,WH,XH,HW,HX,WS,SW,XD,DX}r", |op| {
        [copy(1, op.bytes(0).min(op.bytes(1)), Upper::Zero)]
    });

    rules
        .add("UMOVvi* DUPi{8,16,32,64}", |op| [IfZero(2), copy(1, element_bytes(op), Upper::Zero)]);
    rules.add("SMOVvi*", |op| [IfZero(2), copy(1, element_bytes(op), Upper::Unknown)]);
    rules.add("DUPv{8i8,16i8,4i16,8i16,2i32,4i32,2i64}{gpr,lane}", |op| {
        let lowest = copy(1, element_bytes(op), Upper::Unknown);
        if op.name.ends_with("lane") { vec![IfZero(2), lowest] } else { vec![lowest] }
    });
    // An insertion either replaces the lowest lane or leaves it alone.
    rules.add("INSvi{8,16,32,64}{gpr,lane}", |op| {
        let lowest = |from| copy(from, element_bytes(op), Upper::Unknown);
        let mut steps = vec![IfNonZero(2), lowest(1), IfZero(2)];
        steps.extend(op.name.ends_with("lane").then_some(IfZero(4)));
        steps.push(lowest(3));
        steps
    });
}

fn constants(rules: &mut Rules) {
    let set = |op: &Instruction, value: Number| Set {
        to: Operand(0),
        value,
        bytes: op.bytes(0),
        upper: Upper::Zero,
    };
    rules.add("MOVi{32,64}imm", |op| [set(op, immediate(1, 64))]);
    rules.add("MOVZ{W,X}i", |op| [set(op, Shifted { at: 1, scale: 1, add: 0 })]);
    rules.add("MOVN{W,X}i", |op| [set(op, Shifted { at: 1, scale: -1, add: -1 })]);
    rules.add("MOVK{W,X}i", |op| [SetHalfword { bytes: op.bytes(0) }]);
    rules.add("ORR{W,X}ri", |op| [IfZero(1), set(op, Logical { at: 2, bytes: op.bytes(0) })]);
    rules.add("FMOV{H,S,D}0", |op| [set(op, Literal(0))]);
    rules.add("FMOV{H,S,D}i", |op| [set(op, Float { at: 1, bytes: op.bytes(0) })]);
    rules.add("EORv{8,16}i8", |op| [IfSame(1, 2), set(op, Literal(0))]);

    // A constant effect has 64 bits, so of a 128-bit pattern only zero is given in full.
    let vector = |op: &Instruction, value| {
        let low_half = Set { to: Operand(0), value, bytes: 8, upper: Upper::Unknown };
        if op.bytes(0) == 8 {
            vec![set(op, value)]
        } else {
            vec![IfZero(1), set(op, Literal(0)), IfNonZero(1), low_half]
        }
    };
    rules.add("MOVID MOVIv2d_ns", |op| vector(op, ByteMask { at: 1 }));
    rules.add("MOVIv{8,16}b_ns", |op| vector(op, Lanes { at: 1, bytes: 1 }));
    rules.add("MOVIv{4,8}i16", |op| vector(op, Lanes { at: 1, bytes: 2 }));
    rules.add("MOVIv{2,4}i32", |op| vector(op, Lanes { at: 1, bytes: 4 }));
}

fn arithmetic(rules: &mut Rules) {
    for (patterns, scale) in [("ADD{,S}Xri", 1), ("SUB{,S}Xri", -1)] {
        let place = Place::exact(Operand(1), Shifted { at: 2, scale, add: 0 });
        rules.add(patterns, |_| [Sum { to: Operand(0), place, bytes: 8 }]);
    }
    let mask = |op: &Instruction, mask, upper| Mask {
        to: Operand(0),
        from: Operand(1),
        mask,
        bytes: op.bytes(0),
        upper,
    };
    rules
        .add("AND{,S}{W,X}ri", |op| [mask(op, Logical { at: 2, bytes: op.bytes(0) }, Upper::Zero)]);
    rules.add("UBFM{W,X}ri", |op| [IfZero(2), mask(op, OnesThrough { at: 3 }, Upper::Zero)]);
    rules.add("SBFM{W,X}ri", |op| [IfZero(2), mask(op, OnesThrough { at: 3 }, Upper::Unknown)]);
}

/// The operand that holds the address of a load or store: its last that may be `$sp`.
fn base_operand(op: &Instruction) -> Option<u8> {
    (0..op.operand_count()).rfind(|&at| op.class(at) == "gpr64sp")
}

/// The steps of a load or store of one or two registers, each of `bytes`.
///
/// Such an instruction's operands are the written-back base if any, the data registers, the
/// base, and then the offset. `offset` reads that, given its operand's index and a constant.
fn transfer(
    op: &Instruction,
    bytes: u8,
    upper: Upper,
    offset: impl Fn(u8, i8) -> Number,
) -> Vec<Step> {
    let at = base_operand(op).expect(op.name);
    let base = Operand(at);
    let writes_back = op.shape.operands[usize::from(at)].tied_to != ABSENT;
    let is_post = op.name.to_lowercase().ends_with("post");
    let mut steps = Vec::from_iter((u8::from(writes_back)..at).zip(0..).map(|(data, nth)| {
        let add = nth * bytes as i8;
        let place = match op.name {
            name if name.ends_with("roW") || name.ends_with("roX") => Place::near(base),
            _ if is_post => Place::exact(base, Literal(add.into())),
            _ => Place::exact(base, offset(at + 1, add)),
        };
        if op.name.starts_with("LD") {
            Load { to: Operand(data), place, bytes, upper }
        } else {
            StoreReg { from: Operand(data), place, bytes }
        }
    }));
    if writes_back {
        steps.push(write_back(base, offset(at + 1, 0)));
    }
    steps
}

fn write_back(base: Reg, amount: Number) -> Step {
    Sum { to: Operand(0), place: Place::exact(base, amount), bytes: 8 }
}

/// An offset operand counted in units of `scale` bytes.
fn scaled(scale: u8) -> impl Fn(u8, i8) -> Number {
    move |at, add| Linear { at, bits: 64, scale: scale as i8, add }
}

/// An offset that the opcode implies.
fn implied(offset: i8) -> impl Fn(u8, i8) -> Number {
    move |_, add| Literal((offset + add).into())
}

fn single_transfers(rules: &mut Rules) {
    let (zero, sign) = (Upper::Zero, Upper::Unknown);
    // The letters of the ordinary forms, and those of the ordered and unprivileged forms.
    let sizes = [
        (1, zero, "{B,BB}", "{B,b}"),
        (2, zero, "{H,HH}", "{H,h}"),
        (4, zero, "{W,S}", "{W,s,}"),
        (8, zero, "{X,D}", "{X,d}"),
        (16, zero, "Q", "q"),
        (1, sign, "SB{W,X}", "SB{W,X}"),
        (2, sign, "SH{W,X}", "SH{W,X}"),
        (4, sign, "SW", "SW"),
    ];
    for (bytes, upper, size, ordered) in sizes {
        rules.add(&format!("{{LD,ST}}R{size}{{ui,roW,roX}}"), |op| {
            transfer(op, bytes, upper, scaled(bytes))
        });
        let unscaled = format!(
            "{{LD,ST}}R{size}{{pre,post}} {{LD,ST}}UR{size}i {{LDAPUR,STLUR,LDTR,STTR}}{ordered}i"
        );
        rules.add(&unscaled, |op| transfer(op, bytes, upper, scaled(1)));
    }
    for (bytes, size) in [(1, 'B'), (2, 'H'), (4, 'W'), (8, 'X')] {
        let patterns = format!("{{LDAR,LDAPR,LDLAR,LDXR,LDAXR,STLR,STLLR}}{size}");
        rules.add(&patterns, |op| transfer(op, bytes, zero, implied(0)));
    }
    rules.add("LDAPR{W,X}post", |op| transfer(op, op.bytes(1), zero, implied(op.bytes(1) as i8)));
    rules.add("STLR{W,X}pre", |op| transfer(op, op.bytes(1), zero, implied(-(op.bytes(1) as i8))));
}

fn pairs(rules: &mut Rules) {
    // Operand 1 is a data register with or without writeback.
    let pair = |op: &Instruction, offset| transfer(op, op.bytes(1), Upper::Zero, implied(offset));
    rules.add("{LD,ST}{P,NP,TP,TNP}{W,X,S,D,Q,}{i,pre,post}", |op| {
        transfer(op, op.bytes(1), Upper::Zero, scaled(op.bytes(1)))
    });
    rules.add("LDPSW{i,pre,post}", |op| transfer(op, 4, Upper::Unknown, scaled(4)));
    rules.add("STGP{i,pre,post}", |op| transfer(op, 8, Upper::Zero, scaled(16)));
    rules.add("{LDXP,LDAXP,LDIAPP,STILP}{W,X}", |op| pair(op, 0));
    rules.add("LDIAPP{W,X}post", |op| pair(op, 2 * op.bytes(1) as i8));
    rules.add("STILP{W,X}pre", |op| pair(op, -2 * op.bytes(1) as i8));
}

/// NEON's loads and stores of whole registers or of lanes, which have no offset.
fn structures(rules: &mut Rules) {
    let structure = |op: &Instruction, bytes: u8, step: &dyn Fn(Reg, Place) -> Option<Step>| {
        let at = base_operand(op).expect(op.name);
        let is_post = op.name.ends_with("_POST");
        let mut steps =
            Vec::from_iter(step(Operand(is_post.into()), Place::exact(Operand(at), Literal(0))));
        if is_post {
            // `$xzr` as the increment means the size of the transfer.
            steps.extend([IfZero(at + 1), write_back(Operand(at), Literal(bytes.into()))]);
        }
        steps
    };
    let list_bytes = |op: &Instruction| op.bytes(op.name.ends_with("_POST").into());
    rules.add(&format!("{{LD,ST}}{{1,2,3,4}}{{One,Two,Three,Four}}v{LANES}{{,_POST}}"), |op| {
        let bytes = list_bytes(op);
        structure(op, bytes, &|reg, place| match (
            op.name.starts_with("LD"),
            op.name.contains("One"),
        ) {
            (true, true) => Some(Load { to: reg, place, bytes, upper: Upper::Zero }),
            (true, false) => None,
            (false, true) => Some(StoreReg { from: reg, place, bytes }),
            (false, false) => Some(Overwrite { place, bytes }),
        })
    });
    rules.add("ST{1,2,3,4}i{8,16,32,64}{,_POST}", |op| {
        let bytes = element_bytes(op) * (list_bytes(op) / 16);
        structure(op, bytes, &|_, place| Some(Overwrite { place, bytes }))
    });
}

fn other_stores(rules: &mut Rules) {
    // LLVM says that these may store only to keep them in order.
    rules.add("CLREX DMB DSB HINT ISB PRF* {SET,WR}FFR LDATXR*", |_| []);

    // These set memory tags, and the `Z` forms also clear the data.
    for (stem, bytes) in [("ST{,2}G", 0), ("STZG", 16), ("STZ2G", 32)] {
        rules.add(&format!("{stem}{{i,PreIndex,PostIndex}}"), |op| {
            let at = base_operand(op).expect(op.name);
            let offset = scaled(16)(at + 1, 0);
            let first = if op.name.ends_with("PostIndex") { Literal(0) } else { offset };
            let clear =
                (bytes > 0).then_some(Overwrite { place: Place::exact(Operand(at), first), bytes });
            Vec::from_iter(
                clear
                    .into_iter()
                    .chain(op.name.ends_with("Index").then(|| write_back(Operand(at), offset))),
            )
        });
    }
    rules.add("ST{,Z}GM SYS{,P}xt{,_XZR}", |_| [Overwrite { place: Place::ANYWHERE, bytes: 0 }]);
    // These store although their descriptors do not say so.
    rules.add("SWPT* LDT{ADD,CLR,SET}* GCSST{,T}R", |op| [any_store(op)]);
    rules.add_other_stores(any_store);
}

/// A store that covers what an atomic, scalable or otherwise unusual instruction may write.
fn any_store(op: &Instruction) -> Step {
    let Some(at) = base_operand(op) else { return Overwrite { place: Place::ANYWHERE, bytes: 0 } };
    let sources = op.shape.defs as u8..at;
    let is_fixed =
        |at| ["gpr", "fpr", "wseq", "xseq"].iter().any(|kind| op.class(at).starts_with(kind));
    if at + 1 < op.operand_count()
        || sources.is_empty()
        || !sources.clone().all(is_fixed)
        || op.is_opaque()
    {
        return Overwrite { place: Place::near(Operand(at)), bytes: 0 };
    }
    // A compare-and-swap has the expected value among its sources, and stores only the other.
    let all: u8 = sources.map(|at| op.bytes(at)).sum();
    let bytes = match op.name.as_bytes() {
        [.., b'B'] if op.class(at - 1) == "gpr32" => 1,
        [.., b'H'] if op.class(at - 1) == "gpr32" => 2,
        _ if op.name.contains("CAS") => all / 2,
        _ => all,
    };
    Overwrite { place: Place::exact(Operand(at), Literal(0)), bytes }
}
