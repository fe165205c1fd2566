//! Lays out what `tools/probe-aarch64.cpp` prints as AArch64's encoding tables.

use std::collections::HashMap;

use bytemuck::Zeroable;

use crate::aarch64_form::{Field, FormRow};
use crate::description::{Description, Shape};
use crate::output::Output;
use crate::rows::ABSENT;

fn field(text: &str, shape: &Shape) -> Field {
    let [operand, kind, bias, step, fixup, bits] = Vec::from_iter(text.split(':'))[..] else {
        panic!("'{text}' is not a field");
    };
    let operand: u8 = operand.parse().expect("an operand's index");
    let access_bytes = fixup.strip_prefix("ldst_imm12_scale");
    let mut field = Field {
        operand,
        class: shape.operands[usize::from(operand)].class,
        bias: bias.parse().expect("a bias"),
        step: step.parse().expect("a step"),
        is_signed: (kind == "signed").into(),
        fixup: match fixup {
            "pcrel_adr_imm21" => Field::ADDRESS,
            "pcrel_adrp_imm21" => Field::PAGE,
            "add_imm12" => Field::ADD,
            "ldr_pcrel_imm19" => Field::LITERAL,
            "movw" => Field::MOVE,
            "pcrel_branch14" => Field::TEST,
            "pcrel_branch19" => Field::CONDITION,
            "pcrel_branch26" => Field::JUMP,
            "pcrel_call26" => Field::CALL,
            _ if access_bytes.is_some() => Field::ACCESS,
            _ => 0,
        },
        scale: access_bytes.map_or(0, |bytes| bytes.parse::<u8>().expect("a size").ilog2() as u8),
        ..Field::zeroed()
    };
    for (bit, place) in (0u8..).zip(bits.split_terminator(',')).filter(|(_, place)| *place != "x") {
        let rotation = place.parse::<u8>().expect("a bit").wrapping_sub(bit) % 32;
        let piece =
            (0..3).find(|&piece| field.masks[piece] == 0 || field.rotations[piece] == rotation);
        let piece = piece.expect("a field has at most three pieces");
        field.masks[piece] |= 1 << bit;
        field.rotations[piece] = rotation;
    }
    field
}

pub fn write(d: &Description, out: &Output) {
    let path = "src/target/aarch64/encodings.txt";
    println!("cargo::rerun-if-changed={path}");
    let text = std::fs::read_to_string(path).expect("the encodings are committed");
    let lines: HashMap<&str, &str> = text.lines().filter_map(|line| line.split_once(' ')).collect();
    let (mut pool, mut starts) = (Vec::new(), HashMap::new());
    let forms = Vec::from_iter(d.ops.iter().map(|op| {
        let Some(line) = lines.get(op.name) else {
            return FormRow { word: 0, first_field: ABSENT, field_count: 0 };
        };
        let mut words = line.split(' ');
        let word = u32::from_str_radix(words.next().expect("a word"), 16).expect("a word");
        let fields =
            Vec::from_iter(words.map(|text| field(text, &d.shapes[usize::from(op.shape)])));
        let field_count = fields.len() as u16;
        let first_field = *starts.entry(fields).or_insert_with_key(|fields| {
            pool.extend_from_slice(fields);
            (pool.len() - fields.len()) as u16
        });
        FormRow { word, first_field, field_count }
    }));
    let fields = out.table("forms", &forms) + &out.table("fields", &pool);
    out.write("encoding.rs", format!("Tables {{\n{fields}}}").as_bytes());
}
