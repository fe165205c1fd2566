//! Lua, built with every pass of mirecs in place of llc's or from mirecs's object, runs a script as clang's own build does.

use std::path::Path;

use anyhow::{Result, ensure};
use mirecs_tests::chain::Chain;
use mirecs_tests::objects::Halves;
use mirecs_tests::run;

use super::{Measurements, Sides};
use crate::corpus::{File, LUA_WITH_SWITCH};
use crate::report::Report;

/// The input of the corpus that holds the whole library.
pub const INPUT: &str = "lua";

/// Adds a row for each of `files`, of which only the program and the target matter.
pub fn compare(sides: &Sides, files: &[File], report: &mut Report) {
    let lines = Measurements::take(files, report, |file| measure(sides, file));
    let title = "Lua through every pass of mirecs, and from its object";
    report.tables.push(lines.by_file(title, |row, &lines| row.with("lines printed alike", lines)));
}

fn measure(sides: &Sides, file: File) -> Result<usize> {
    let (flavour, bitcode) = (file.flavour, file.bitcode(&sides.cache)?);
    let host = sides.cache.store("sources/lua_host.c", include_str!("../../corpus/lua_host.c"))?;
    let script =
        sides.cache.store("sources/workout.lua", include_str!("../../corpus/workout.lua"))?;
    let output = |library: &[&Path]| {
        let program = sides.scratch("lua");
        flavour.link(&[library, &[&host]].concat(), &program)?;
        run(flavour.execute(&program).arg(&script))
    };
    let reference =
        sides.cache.make(&format!("llc/{flavour}/{INPUT}.whole.o"), &[&bitcode], |object| {
            let mut llc = flavour.llc();
            llc.arg("-filetype=obj").arg(&bitcode).arg("-o").arg(object);
            llc
        })?;
    let passes = &["machine-sink", "postrapseudos", flavour.expand_pseudo(), "livedebugvalues"];
    let chain =
        Chain { flavour, mirecs: &sides.mirecs, shared: &sides.shared, passes, llc_options: &[] };
    let expected = output(&[&reference])?;
    ensure!(expected.ends_with("done\n"), "the script stops early:\n{expected}");
    let folder = sides.scratch("");
    let through_passes = output(&[&chain.compile(&bitcode, &folder)?])?;
    let separable = File { input: &LUA_WITH_SWITCH, ..file }.bitcode(&sides.cache)?;
    let halves = Halves::compile(flavour, &sides.mirecs, &separable, &folder)?;
    let from_object = output(&[&halves.functions, &halves.data])?;
    for (way, found) in [("through the passes", through_passes), ("from the object", from_object)] {
        ensure!(found == expected, "the output {way} differs\nLLVM:\n{expected}\nmirecs:\n{found}");
    }
    Ok(expected.lines().count())
}
