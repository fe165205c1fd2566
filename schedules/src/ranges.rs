//! The JSON Lines view of variable locations: one object for each range.

use mirecs_engine::debug::{DebugLoc, Fragment};
use mirecs_engine::ir::{Function, Operand};
use mirecs_engine::mir::{self, Outlet};
use mirecs_systems::live_debug_values::{Form, FrameAddress, FrameBase, Locations, Place, Point};
use serde::Serialize;

#[derive(Serialize)]
struct Line<'a> {
    function: &'a str,
    variable: &'a str,
    node: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    inlined_at: Option<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fragment: Option<Bits>,
    from: u32,
    to: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    from_inside: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    to_inside: bool,
    form: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    expression: Option<String>,
    places: &'a [PlaceJson<'a>],
}

#[derive(Serialize)]
struct Call {
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<u32>,
    line: u32,
    column: u32,
}

#[derive(Serialize)]
struct Bits {
    offset: u64,
    bits: u64,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum PlaceJson<'a> {
    Register { register: &'a str },
    Slot { base: &'static str, offset: i32, bytes: u8 },
    Address { base: &'static str, offset: i32 },
    Constant { value: i64 },
    Literal { value: String },
    EntryValue { register: &'a str },
}

impl PlaceJson<'_> {
    fn new(function: &Function, place: Place) -> Self {
        let base_of = |address: FrameAddress| match address.base {
            FrameBase::Cfa => "cfa",
            FrameBase::Realigned => "realigned",
        };
        match place {
            Place::Register(reg) => Self::Register { register: function.target().reg_name(reg) },
            Place::Slot { address, bytes } => {
                Self::Slot { base: base_of(address), offset: address.offset, bytes }
            }
            Place::Address(address) => {
                Self::Address { base: base_of(address), offset: address.offset }
            }
            Place::Constant(value) => Self::Constant { value },
            Place::Literal(id) => {
                Self::Literal { value: mir::operand_text(function, Operand::Literal(id)) }
            }
            Place::EntryValue(reg) => {
                Self::EntryValue { register: function.target().reg_name(reg) }
            }
        }
    }
}

/// Appends a line of JSON to `out` for each of a function's ranges.
pub fn write_ranges(function: &Function, locations: &Locations, out: &mut Vec<u8>) {
    write_ranges_in_parts(function, locations, out, Outlet::default());
}

pub(crate) fn write_ranges_in_parts(
    function: &Function,
    locations: &Locations,
    out: &mut Vec<u8>,
    mut outlet: Outlet,
) {
    let metadata = &function.metadata;
    let call = |loc: DebugLoc| {
        let node = loc.as_node().map(|node| metadata.number(node));
        function.location(loc).map(|call| Call { node, line: call.line, column: call.column })
    };
    let row = |point: Point| point.inst().0;
    let mut places = Vec::new();
    for range in locations.ranges() {
        let (variable, location) = (locations.variable(range.variable), locations.location(range));
        places.clear();
        places.extend(location.places.iter().map(|&place| PlaceJson::new(function, place)));
        let line = Line {
            function: function.name(),
            variable: metadata
                .variable(variable.node)
                .map_or("", |declared| &metadata.strings[declared.name]),
            node: metadata.number(variable.node),
            inlined_at: call(variable.inlined_at),
            fragment: variable.fragment.map(|Fragment { offset, bits }| Bits { offset, bits }),
            from: row(range.from),
            to: row(range.to),
            from_inside: range.from.is_inside(),
            to_inside: range.to.is_inside(),
            form: match location.form {
                Form::Plain => "plain",
                Form::Computed => "computed",
                Form::Memory => "memory",
            },
            expression: (location.form != Form::Plain)
                .then(|| mir::expression_text(location.expression)),
            places: &places,
        };
        serde_json::to_writer(&mut *out, &line).expect("writing plain data to memory cannot fail");
        out.push(b'\n');
        outlet.offer(out);
    }
}
