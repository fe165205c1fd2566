//! Turns LLVM's `TSFlags` into x86-64's encoding tables.

use std::collections::HashMap;

use crate::description::{Description, Op, Shape};
use crate::output::Output;
use crate::rows::ABSENT;
use crate::x86_form::{Form, FormFlags, NO_OPERAND, RegCode, Shortcut};

/// Opcodes that 64-bit mode lacks or reads as something else.
const NOT_IN_64_BIT_MODE: &str = "AAA AAD8i8 AAM8i8 AAS DAA DAS SALC INTO ARPL16mr ARPL16rr \
    BOUNDS16rm BOUNDS32rm DEC16r_alt DEC32r_alt INC16r_alt INC32r_alt LDS16rm LDS32rm LES16rm LES32rm \
    POP32r POP32rmm POP32rmr PUSH32r PUSH32rmm PUSH32rmr PUSH32i PUSH32i8 POPA16 POPA32 PUSHA16 PUSHA32 \
    POPF32 PUSHF32 POPDS16 POPDS32 POPES16 POPES32 POPSS16 POPSS32 POPFS32 POPGS32 PUSHCS16 PUSHCS32 \
    PUSHDS16 PUSHDS32 PUSHES16 PUSHES32 PUSHSS16 PUSHSS32 PUSHFS32 PUSHGS32 CALL16r CALL16m CALL32r CALL32m \
    CALL16r_NT CALL16m_NT CALL32r_NT CALL32m_NT CALLpcrel32 JMP16r JMP16m JMP32r JMP32m JMP16r_NT \
    JMP16m_NT JMP32r_NT JMP32m_NT RET32 RETI32 EH_RETURN LEAVE MOVPC32r \
    ADC8ri8 ADC8mi8 ADD8ri8 ADD8mi8 AND8ri8 AND8mi8 CMP8ri8 CMP8mi8 OR8ri8 OR8mi8 SBB8ri8 SBB8mi8 \
    SUB8ri8 SUB8mi8 XOR8ri8 XOR8mi8";

/// Pseudos that are another opcode with the same operands.
const ALIASES: [(&str, &str); 8] = [
    ("TAILJMPd64", "JMP_4"),
    ("TAILJMPd64_CC", "JCC_4"),
    ("TAILJMPr64", "JMP64r"),
    ("TAILJMPm64", "JMP64m"),
    ("TAILJMPr64_REX", "JMP64r_REX"),
    ("TAILJMPm64_REX", "JMP64m_REX"),
    ("RET", "RETI64"),
    ("MOV32ri64", "MOV32ri"),
];

const ARITHMETIC: [&str; 8] = ["ADC", "ADD", "AND", "CMP", "OR", "SBB", "SUB", "XOR"];
const SHIFTS: [&str; 7] = ["RCL", "RCR", "ROL", "ROR", "SAR", "SHL", "SHR"];
const COMMUTABLE: u64 = 1 << 25;

/// LLVM's `TSFlags`.
#[derive(Clone, Copy)]
struct Bits(u64);

impl Bits {
    fn field(self, first: u32, width: u32) -> u8 {
        (self.0 >> first & ((1 << width) - 1)) as u8
    }

    fn bit(self, bit: u32) -> bool {
        self.field(bit, 1) != 0
    }
}

/// What each operand is, in order, and the fixed bits of the ModRM byte if there is one.
///
/// `r` goes in `reg`, `b` in `r/m` and `v` in `vvvv`. `M` is an address, `k` a mask, `c` a condition,
/// `h` a register in the immediate, `i` an immediate, `p` a pointer and `s` a segment.
fn roles(format: u8) -> Option<(&'static str, Option<u8>)> {
    let extension = (format & 7) << 3;
    Some(match format {
        1 | 7 | 10 => ("", None),
        2 => ("b", None),
        3 => ("is", None),
        4 => ("ps", None),
        5 => ("p", None),
        6 => ("pps", None),
        9 => ("ic", None),
        20 => ("rMvc", Some(0)),
        24 => ("Mkvr", Some(0)),
        25 => ("rkvM", Some(0)),
        26 => ("rMV", Some(0)),
        27 => ("rvhM", Some(0)),
        28 => ("rMc", Some(0)),
        30 => ("Mc", Some(0)),
        31 => ("vkM", Some(0)),
        32..=39 => ("vkM", Some(extension)),
        40 => ("bkvr", Some(0xc0)),
        41 => ("rkvb", Some(0xc0)),
        42 => ("rbV", Some(0xc0)),
        43 => ("rvhb", Some(0xc0)),
        44 => ("rbc", Some(0xc0)),
        46 => ("bc", Some(0xc0)),
        47 => ("vkb", Some(0xc0)),
        48..=55 => ("vkb", Some(0xc0 | extension)),
        56..=63 => ("", Some(0xc0 | extension)),
        64.. => ("", Some(0xc0 | format)),
        _ => return None,
    })
}

/// An opcode's form, without shortcuts. APX, AMX, 3DNow! and 16-bit addresses and branches have none.
fn plain_form(op: &Op, shape: &Shape) -> Option<Form> {
    let bits = Bits(op.ts_flags);
    let (format, scheme, simd_prefix) = (bits.field(0, 7), bits.field(29, 2), bits.field(11, 2));
    let (roles, modrm) = roles(format)?;
    let (address_size, immediate) = (bits.field(9, 2), bits.field(18, 4));
    let is_apx =
        matches!(bits.field(50, 2), 1) || bits.field(52, 3) != 0 || op.name.contains("_EVEX");
    if is_apx || address_size == 1 || immediate == 5 {
        return None;
    }
    let mut flags =
        [FormFlags::empty(), FormFlags::VEX, FormFlags::XOP, FormFlags::EVEX][scheme as usize];
    for (bit, flag) in [
        (17, FormFlags::W),
        (40, FormFlags::L),
        (42, FormFlags::ZEROING),
        (43, FormFlags::L2),
        (44, FormFlags::BROADCAST),
    ] {
        flags.set(flag, bits.bit(bit));
    }
    flags.set(FormFlags::MODRM, modrm.is_some());
    flags.set(
        FormFlags::RELATIVE,
        matches!(immediate, 2 | 7) && shape.operands.first().is_some_and(|first| first.kind == 4),
    );
    let extends_byte = matches!(bits.field(31, 8), 0x6a | 0x6b | 0x83) && bits.field(13, 4) == 0;
    flags.set(FormFlags::SIGNED, immediate == 8 || extends_byte);

    let is_legacy = scheme == 0;
    let wanted = [
        (bits.bit(26), 0xf3),
        (address_size == 2, 0x67),
        (is_legacy && bits.field(7, 2) == 1, 0x66),
        (bits.bit(25), 0xf0),
        (bits.bit(49), 0x3e),
        (is_legacy && simd_prefix != 0, [0, 0x66, 0xf3, 0xf2][simd_prefix as usize]),
    ];
    let mut prefixes = [0; 4];
    for (index, (_, byte)) in wanted.into_iter().filter(|prefix| prefix.0).enumerate() {
        prefixes[index] = byte;
    }
    let mut form = Form {
        flags,
        prefixes,
        simd_prefix,
        map: match bits.field(13, 4) {
            map @ 0..=3 => map,
            xop @ 4..=6 => xop + 4,
            high @ 9..=10 => high - 4,
            _ => return None,
        },
        opcode: bits.field(31, 8),
        modrm: modrm.unwrap_or(0),
        immediate_bytes: [0, 1, 1, 1, 2, 2, 4, 4, 4, 8][immediate as usize],
        displacement_shift: bits.field(45, 3).saturating_sub(1),
        shortcuts: bytemuck::Zeroable::zeroed(),
        extra_bytes: 0,
        ..bytemuck::cast([NO_OPERAND; size_of::<Form>()])
    };

    // A definition that is tied to a use is encoded as that use.
    let is_tied = |def: &u8| shape.operands.iter().any(|op| op.tied_to == u16::from(*def));
    let mut next = (0..).take_while(is_tied).count() as u8;
    let count = shape.operands.len() as u8 - u8::from(bits.bit(48));
    let trailing = [("h", immediate == 3), ("i", immediate != 0), ("j", immediate != 0)];
    let trailing = trailing.iter().filter(|(role, has)| *has && !roles.contains(role));
    for role in roles.chars().chain(trailing.flat_map(|(role, _)| role.chars())) {
        let place = match role {
            'v' if !bits.bit(39) && format != 20 => continue,
            'k' if !bits.bit(41) => continue,
            'i' | 'j' if next >= count => continue,
            'j' => {
                form.extra_bytes = 1;
                continue;
            }
            'r' => &mut form.reg,
            'b' => &mut form.rm,
            'v' | 'V' => &mut form.vvvv,
            'M' => &mut form.address,
            'k' => &mut form.mask,
            'c' => &mut form.condition,
            'h' => &mut form.in_immediate,
            'i' => &mut form.immediate,
            'p' => &mut form.pointer,
            _ => &mut form.segment,
        };
        *place = next;
        next += if role == 'M' { 5 } else { 1 };
    }
    if form.address != NO_OPERAND {
        form.segment = form.address + 4;
    }
    if bits.bit(48) {
        form.rounding = count;
    }
    // Between registers, `b` implies the full length, and the length's bits are for the rounding mode.
    if form.flags.contains(FormFlags::BROADCAST) && form.address == NO_OPERAND {
        form.flags -= FormFlags::L | FormFlags::L2;
    }
    if form.immediate == NO_OPERAND && form.in_immediate == NO_OPERAND {
        form.immediate_bytes = 0;
    }
    (next <= count).then_some(form)
}

struct Builder<'a> {
    plain: HashMap<&'a str, Form>,
    forms: Vec<Form>,
}

impl Builder<'_> {
    fn add(&mut self, form: Form) -> u16 {
        self.forms.push(form);
        self.forms.len() as u16 - 1
    }

    /// The shorter or faster forms that LLVM's assembly printer would choose.
    fn shortcuts(&self, name: &str, shape: &Shape, form: Form) -> Vec<(u8, u8, Form)> {
        let named = |name: &str| self.plain.get(name).copied();
        let (stem, suffix) = name.split_at(name.find(|c: char| c.is_lowercase()).unwrap_or(0));
        let operation = stem.trim_end_matches(|c: char| c.is_ascii_digit());
        let mut found = Vec::new();
        let mut offer =
            |when, value, form: Option<Form>| found.extend(form.map(|form| (when, value, form)));

        let is_arithmetic = ARITHMETIC.contains(&operation);
        if form.immediate_bytes > 1 && (is_arithmetic || ["IMUL", "PUSH"].contains(&operation)) {
            let is_accumulator = suffix.starts_with('i') && is_arithmetic;
            let short = named(&format!("{}8", name.trim_end_matches("32")));
            offer(Shortcut::SMALL_IMMEDIATE, 0, short.filter(|_| !is_accumulator));
        }
        if (is_arithmetic || operation == "TEST") && ["ri", "ri32"].contains(&suffix) {
            let short = named(&format!("{stem}i{}", form.immediate_bytes * 8));
            let moved = short.map(|short| Form { immediate: form.immediate, ..short });
            offer(Shortcut::ACCUMULATOR, 1, moved);
        }
        if SHIFTS.contains(&operation) && ["ri", "mi"].contains(&suffix) {
            offer(Shortcut::IMMEDIATE_IS, 1, named(&format!("{stem}{}1", &suffix[..1])));
        }
        if let Some(lanes) = name.strip_prefix("VPCMP").filter(|rest| !rest.starts_with('U'))
            && form.flags.contains(FormFlags::EVEX)
            && form.immediate != NO_OPERAND
        {
            let lanes = lanes.replacen('i', "", 1);
            offer(Shortcut::IMMEDIATE_IS, 0, named(&format!("VPCMPEQ{lanes}")));
            offer(Shortcut::IMMEDIATE_IS, 6, named(&format!("VPCMPGT{lanes}")));
        }
        let could_be_short = form.flags & (FormFlags::VEX | FormFlags::W) == FormFlags::VEX
            && form.map == 1
            && (form.reg, form.modrm) == (0, 0xc0);
        if could_be_short {
            let swapped = (form.vvvv == 1).then_some(Form { vvvv: form.rm, rm: form.vvvv, ..form });
            // These two are commutable only by changing the opcode.
            let commutes =
                shape.flags & COMMUTABLE != 0 && !["VMOVHLPSrr", "VUNPCKHPDrr"].contains(&name);
            match name {
                "VMOVZPQILo2PQIrr" => offer(Shortcut::LOW_RM, 0, named("VMOVPQI2QIrr")),
                _ if name.starts_with("VMOV")
                    && suffix == "rr"
                    && named(&format!("{name}_REV")).is_some() =>
                {
                    offer(Shortcut::LOW_RM, 0, named(&format!("{name}_REV")));
                }
                _ if name.starts_with("VCMP") && suffix == "rri" => {
                    offer(Shortcut::LOW_RM_IF_SYMMETRIC, 0, swapped);
                }
                _ if commutes && shape.operands.len() == 3 => offer(Shortcut::LOW_RM, 0, swapped),
                _ => {}
            }
        }
        match name {
            "MOVSX16rr8" => offer(Shortcut::ACCUMULATOR, 2, named("CBW")),
            "MOVSX32rr16" => offer(Shortcut::ACCUMULATOR, 2, named("CWDE")),
            "MOVSX64rr32" => offer(Shortcut::ACCUMULATOR, 2, named("CDQE")),
            "JMP_1" => offer(Shortcut::SYMBOL, 0, named("JMP_4")),
            "JCC_1" => offer(Shortcut::SYMBOL, 0, named("JCC_4")),
            "RET" => offer(Shortcut::IMMEDIATE_IS, 0, named("RET64")),
            // With `rep` it is the faster `tzcnt` on processors that have one.
            _ if operation == "BSF" => {
                let prefixes = [0xf3, form.prefixes[0], 0, 0];
                offer(Shortcut::DEAD_FLAGS, 0, Some(Form { prefixes, ..form }));
            }
            _ => {}
        }
        found
    }
}

fn is_relaxable(name: &str) -> bool {
    let loaded = name.strip_suffix("32rm").or(name.strip_suffix("64rm"));
    loaded.is_some_and(|operation| operation == "MOV" || ARITHMETIC.contains(&operation))
        || ["TEST32mr", "TEST64mr", "CALL64m", "JMP64m"].contains(&name)
}

fn reg_codes(d: &Description) -> Vec<RegCode> {
    let mut codes =
        Vec::from_iter(d.regs.iter().map(|reg| RegCode::from_bits_retain(reg.encoding & 31)));
    for (class, flag) in [
        ("gr8", RegCode::empty()),
        ("gr16", RegCode::empty()),
        ("gr32", RegCode::GENERAL32),
        ("gr64", RegCode::GENERAL64),
        ("vr128x", RegCode::VECTOR),
        ("vr256x", RegCode::VECTOR),
        ("vr512", RegCode::VECTOR),
    ] {
        for reg in &d.classes.iter().find(|found| found.name == class).expect(class).members {
            let code = &mut codes[reg.index()];
            *code |= flag;
            code.set(RegCode::APX, flag != RegCode::VECTOR && code.number() >= 16);
        }
    }
    codes[d.reg("rip").index()] = RegCode::empty();
    for (names, flag) in [
        (["spl", "bpl", "sil", "dil"], RegCode::NEEDS_REX),
        (["ah", "bh", "ch", "dh"], RegCode::HIGH_BYTE),
    ] {
        names.iter().for_each(|name| codes[d.reg(name).index()] |= flag);
    }
    codes
}

pub fn write(d: &Description, out: &Output) {
    let shape = |op: &Op| &d.shapes[usize::from(op.shape)];
    let uses_tiles = |op: &Op| {
        let mut classes =
            shape(op).operands.iter().filter_map(|op| d.classes.get(usize::from(op.class)));
        classes.any(|class| class.name.starts_with("tile"))
    };
    let mut plain = HashMap::new();
    for op in d.ops.iter().filter(|op| !uses_tiles(op)) {
        if let Some(mut form) = plain_form(op, shape(op)) {
            form.flags.set(FormFlags::RELAXABLE, is_relaxable(op.name));
            plain.insert(op.name, form);
        }
    }
    NOT_IN_64_BIT_MODE.split_whitespace().for_each(|name| _ = plain.remove(name));
    for (pseudo, real) in ALIASES {
        plain.insert(pseudo, plain[real]);
    }
    // These store through `$edi`, and so need the prefix for a short address.
    for (name, prefixes) in [("MASKMOVDQU", [0x67, 0x66, 0, 0]), ("VMASKMOVDQU", [0x67, 0, 0, 0])] {
        plain.insert(name, Form { prefixes, ..plain[name] });
    }
    // These keep only the high half of the product, by writing both halves to one register.
    for (pseudo, real) in [("MULX32Hrr", "MULX32rr"), ("MULX64Hrr", "MULX64rr")] {
        plain.insert(pseudo, Form { vvvv: 0, rm: 1, ..plain[real] });
    }
    for (pseudo, real) in [("MULX32Hrm", "MULX32rm"), ("MULX64Hrm", "MULX64rm")] {
        plain.insert(pseudo, Form { vvvv: 0, address: 1, segment: 5, ..plain[real] });
    }

    let mut builder = Builder { plain, forms: Vec::new() };
    let opcode_forms = Vec::from_iter(d.ops.iter().map(|op| {
        let Some(mut form) = builder.plain.get(op.name).copied() else { return ABSENT };
        for (index, (when, value, better)) in
            builder.shortcuts(op.name, shape(op), form).into_iter().enumerate()
        {
            form.shortcuts[index] = Shortcut { when, value, form: builder.add(better) };
        }
        builder.add(form)
    }));
    let fields = [
        out.table("opcode_forms", &opcode_forms),
        out.table("forms", &builder.forms),
        out.table("reg_codes", &reg_codes(d)),
    ];
    out.write("encoding.rs", format!("Tables {{\n{}}}", fields.concat()).as_bytes());
}
