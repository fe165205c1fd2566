//! Stepping a Toy program under gdb, one instruction at a time, and judging every value that is shown.
//!
//! Instructions move, but assignments keep their order. So each stop must show one moment of the
//! interpreter's run, in every frame at once, and no stop may show an earlier moment than the last.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use mirecs::engine::target::Triple;
use mirecs::jit::Algorithm;

use super::Bump;
use super::ast::{Function, Module, Type};
use super::interpreter::{Event, Number, interpret};
use super::parse;
use super::running::{FILE, link_for_aarch64};
use crate::{Flavour, gdb};

const STOP: &str = "@stop\n";

/// What gdb prints in stepping a program that has no `print`, until `main` ends or for `most_steps`.
///
/// Code for this machine is loaded by `host`, the `jit-host` program. AArch64 code is linked, and run by qemu.
pub fn record(
    source: &str,
    triple: Triple,
    algorithm: Algorithm,
    host: &Path,
    most_steps: usize,
) -> Result<String> {
    let (directory, script) = (tempfile::tempdir()?, script(most_steps));
    if triple != Triple::HOST {
        let executable =
            link_for_aarch64(&parse(source, &Bump::new())?, algorithm, directory.path())?;
        return gdb::debug(Flavour::A64, &executable, &script);
    }
    let file = directory.path().join("source");
    fs::write(&file, source)?;
    let mut arguments = vec!["toy", file.to_str().context("the temporary path is not UTF-8")?];
    arguments.extend((algorithm == Algorithm::SinglePass).then_some("single-pass"));
    gdb::debug_with_arguments(host, &arguments, &script)
}

fn script(most_steps: usize) -> String {
    format!(
        "set breakpoint pending on
         set width 0
         set backtrace past-main on
         set print entry-values no
         set print frame-arguments all
         set suppress-cli-notifications on
         break {FILE}:main
         continue
         set language c
         up-silently
         set $host = (unsigned long) $sp
         down-silently
         set $steps = 0
         while (unsigned long) $sp < $host && $steps++ < {most_steps}
           echo {}
           backtrace -full -frame-info location
           stepi
         end
         kill
        ",
        STOP.escape_default()
    )
}

/// How much gdb showed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Instructions at which it stopped.
    pub stops: usize,
    /// Variables that it showed with a value, over all stops and frames.
    pub values: usize,
    /// Variables that it showed without one.
    pub unavailable: usize,
}

/// A call in progress, with whichever of its variables are known.
struct Frame<'a> {
    function: &'a Function<'a>,
    values: Vec<Option<Number>>,
}

impl<'a> Frame<'a> {
    fn new(function: &'a Function<'a>) -> Self {
        Self { function, values: vec![None; function.variables.len()] }
    }

    fn agrees_with(&self, truth: &Self) -> bool {
        let mut values = self.values.iter().zip(&truth.values);
        self.function.name == truth.function.name
            && values.all(|(shown, truth)| shown.is_none() || shown == truth)
    }

    /// Reads `name = value`.
    fn read(&mut self, text: &str, tally: &mut Tally) -> Result<()> {
        let (name, value) = text.split_once('=').with_context(|| format!("gdb said '{text}'"))?;
        let (variables, value) = (&self.function.variables, value.trim());
        let index = variables.iter().position(|variable| variable.name == name.trim());
        let index = index.with_context(|| format!("there is no variable {name}"))?;
        if value == "<optimized out>" {
            tally.unavailable += 1;
            return Ok(());
        }
        tally.values += 1;
        self.values[index] = Some(match variables[index].ty {
            Type::Int => Number::Int(value.parse()?),
            Type::Float if value.contains("nan(") => Number::Float(f64::NAN),
            Type::Float => Number::Float(value.parse()?),
        });
        Ok(())
    }
}

/// Reads a backtrace down to `main`. The outermost frame comes first.
fn read_stack<'a>(
    module: &'a Module<'a>,
    backtrace: &str,
    tally: &mut Tally,
) -> Result<Vec<Frame<'a>>> {
    let mut stack: Vec<Frame> = Vec::new();
    for text in backtrace.split('#').skip(1) {
        let (heading, locals) = text.split_once('\n').context("a frame has a heading")?;
        let (start, rest) = heading.split_once(" (").context("a frame has arguments")?;
        let name = start.rsplit(' ').next().unwrap_or(start);
        let function = module.functions.iter().find(|function| function.name == name);
        let mut frame = Frame::new(function.with_context(|| format!("no function is {name}"))?);
        let arguments = rest.rsplit_once(')').context("arguments end")?.0.split_terminator(", ");
        for variable in arguments.chain(locals.lines().filter(|line| line.starts_with(' '))) {
            frame.read(variable, tally)?;
        }
        stack.insert(0, frame);
        if name == "main" {
            return Ok(stack);
        }
    }
    bail!("the backtrace does not reach main")
}

/// Judges what [`record`] gave. Variables must have distinct names within each function.
pub fn judge(module: &Module, transcript: &str) -> Result<Tally> {
    let mut events = Vec::new();
    interpret(module, &mut |event| events.push(event));
    let (mut events, mut truth, mut tally) = (events.into_iter(), Vec::new(), Tally::default());
    for stop in transcript.split(STOP).skip(1) {
        let shown = read_stack(module, stop, &mut tally).with_context(|| stop.to_owned())?;
        while shown.len() != truth.len() || !shown.iter().zip(&truth).all(|(a, b)| a.agrees_with(b))
        {
            match (events.next(), truth.last_mut()) {
                (Some(Event::Enter(callee)), _) => {
                    truth.push(Frame::new(&module.functions[callee.0]))
                }
                (Some(Event::Assign(var, value)), Some(frame)) => frame.values[var.0] = Some(value),
                (Some(Event::Leave), _) => _ = truth.pop(),
                (Some(_), _) => {}
                (None, _) => bail!("the interpreter never comes to stop {}:\n{stop}", tally.stops),
            }
        }
        tally.stops += 1;
    }
    ensure!(tally.stops > 0, "gdb never stopped:\n{transcript}");
    Ok(tally)
}
