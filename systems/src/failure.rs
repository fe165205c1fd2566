//! Failures as data on a function's entity, so that one bad function does not stop a batch.

use std::fmt;

use bevy_ecs::component::Component;
use mirecs_engine::ir::{Block, Function, Inst};

/// One thing that is wrong with a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// The name of the broken rule.
    pub rule: &'static str,
    /// What is wrong.
    pub message: String,
    /// The block, if the fault lies in one.
    pub block: Option<Block>,
    /// The instruction, if the fault lies in one.
    pub inst: Option<Inst>,
    /// The line of the MIR file, or 0.
    pub source_line: u32,
}

impl Diagnostic {
    /// A fault of the function as a whole.
    pub fn new(rule: &'static str, message: impl Into<String>) -> Self {
        Self { rule, message: message.into(), block: None, inst: None, source_line: 0 }
    }

    /// Places the fault in a block.
    pub fn in_block(self, function: &Function, block: Block) -> Self {
        Self { block: Some(block), source_line: function.block_source_line(block), ..self }
    }

    /// Places the fault at an instruction.
    pub fn at(self, function: &Function, inst: Inst) -> Self {
        Self {
            block: Some(function.block_of(inst)),
            inst: Some(inst),
            source_line: function.source_line(inst),
            ..self
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} [{}]", self.message, self.rule)
    }
}

impl std::error::Error for Diagnostic {}

/// Marks a function that a pass rejected. Later systems leave it alone.
#[derive(Clone, Debug, PartialEq, Eq, Component)]
pub struct Failure(pub Vec<Diagnostic>);

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}
