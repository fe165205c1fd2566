//! A diagnostic as people read it: by names, and with its line of MIR.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use mirecs_engine::ir::Function;
use mirecs_engine::mir::{self, Module};
use mirecs_systems::Diagnostic;

/// How much of its line a report keeps. A huge instruction can have a report for each operand.
const KEPT_BYTES: usize = 1024;

/// A [`Diagnostic`] that no longer needs its function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The name of the broken rule.
    pub rule: &'static str,
    /// What is wrong.
    pub message: String,
    /// The function's name.
    pub function: String,
    /// The block, as MIR names it.
    pub block: Option<String>,
    /// The MIR file, if the function came from one.
    pub file: Option<String>,
    /// The line of that file.
    pub line: Option<u32>,
    /// The start of that line, or else of the instruction.
    pub text: Option<String>,
}

impl Report {
    /// Describes a fault of `function`, with the module that it was read from, if any.
    pub fn new(function: &Function, diagnostic: Diagnostic, module: Option<&Module>) -> Self {
        let source = module.and_then(|module| module.line(diagnostic.source_line));
        let shortened = |line: &str| line[..line.floor_char_boundary(KEPT_BYTES)].to_owned();
        let printed = || diagnostic.inst.map(|inst| mir::inst_text(function, inst));
        Self {
            rule: diagnostic.rule,
            message: diagnostic.message,
            function: function.name().to_owned(),
            block: diagnostic.block.map(|block| mir::block_text(function, block)),
            file: module.map(|module| module.name().to_owned()),
            line: source.map(|_| diagnostic.source_line),
            text: source.map(shortened).or_else(printed),
        }
    }

    /// Describes a fault of a whole function.
    pub(crate) fn of_function(name: &str, rule: &'static str, message: impl Into<String>) -> Self {
        let (function, message) = (name.to_owned(), message.into());
        Self { rule, message, function, block: None, file: None, line: None, text: None }
    }

    /// Describes a panic during the work on a function.
    pub(crate) fn of_panic(name: &str, message: &str) -> Self {
        let message = format!("a bug in mirecs stopped this function: {message}");
        Self::of_function(name, "internal-error", message)
    }

    /// The report on several lines, with or without a terminal's colours.
    pub fn render(&self, colour: bool) -> String {
        let mut place = format!("in function '{}'", self.function);
        if let Some(block) = &self.block {
            place = format!("{place}, block {block}");
        }
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message).id(self.rule));
        if let (Some(text), Some(line)) = (&self.text, self.line) {
            let span = text.len() - text.trim_start().len()..text.len();
            let snippet = Snippet::source(text).line_start(line as usize).path(self.file.as_ref());
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(span)));
        } else {
            group = group.elements(self.file.as_ref().map(Origin::path));
            group = group.elements(self.text.as_ref().map(|text| Level::NOTE.message(text)));
        }
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        // Wide enough for any ordinary instruction: its operands are what the message is about.
        renderer.term_width(400).render(&[group.element(Level::NOTE.message(place))])
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(false))
    }
}

impl std::error::Error for Report {}
