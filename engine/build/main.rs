//! Lays out each target's `description.txt` as static tables.
//!
//! Large tables become binary files that the engine includes and casts at compile time, which
//! costs rustc far less than array literals would.

mod aarch64_forms;
mod description;
mod output;
mod recipes;
mod roots;
mod sets;
mod tables;
mod x86_forms;

#[allow(dead_code, reason = "the engine uses the rest")]
#[path = "../src/target/aarch64/form.rs"]
mod aarch64_form;
#[allow(dead_code, reason = "the engine uses the rest")]
#[path = "../src/target/ids.rs"]
mod ids;
#[allow(dead_code, reason = "the engine uses the rest")]
#[path = "../src/target/names.rs"]
mod names;
#[path = "../src/target/rows.rs"]
mod rows;
#[allow(dead_code, reason = "the engine uses the rest")]
#[path = "../src/target/steps.rs"]
mod steps;
#[path = "../src/target/x86/form.rs"]
mod x86_form;

#[path = "../src/target/aarch64/effects.rs"]
mod aarch64;
#[path = "../src/target/x86/effects.rs"]
mod x86;

use description::Description;
use output::Output;
use recipes::Rules;

fn main() {
    build("x86", "X86_64", &roots::X86, x86::describe, x86_forms::write);
    build("aarch64", "AArch64", &roots::AARCH64, aarch64::describe, aarch64_forms::write);
}

fn build(
    folder: &str,
    arch: &str,
    roots: &roots::Choice,
    describe: fn(&mut Rules),
    write_encodings: fn(&Description, &Output),
) {
    let path = format!("src/target/{folder}/description.txt");
    println!("cargo::rerun-if-changed={path}");
    let text = std::fs::read_to_string(&path).expect("the description is committed");
    let description = Description::parse(&text);
    let output = Output::new(folder);
    write_encodings(&description, &output);
    let mut rules = Rules::new(&description);
    describe(&mut rules);
    let fields = tables::fields(&description, &output)
        + &roots.fields(&description, &output)
        + &sets::fields(&description, roots, &output)
        + &rules.fields(&output);
    output.write("target.rs", format!("Target {{\narch: Arch::{arch},\n{fields}}}").as_bytes());
}
