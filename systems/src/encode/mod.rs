//! Machine code from allocated, expanded MIR. See `docs/encoding.md`.
//!
//! One walk encodes every instruction into a draft, in which each branch is short and no block is
//! aligned. `layout` then settles their sizes, and `data` adds the jump tables.

mod aarch64;
mod code;
mod data;
mod draft;
mod inline_asm;
mod layout;
mod relocation;
mod x86;

use bevy_ecs::prelude::*;
use mirecs_engine::ir::{Function, Inst, Operand, Referent};
use mirecs_engine::mir;
use mirecs_engine::target::{Arch, ObjectFormat, Opcode, OpcodeFlags};

pub use code::{Code, Label};
use draft::{Draft, Fault, Scratch};
use layout::Reach;
pub use relocation::{Destination, PatchError, Relocation, RelocationKind, Route};

use crate::cfg::Lacking;
use crate::{Diagnostic, Failure, Spares};

/// The rule that the encoder's diagnostics name.
const RULE: &str = "encoding";

/// What differs between the architectures.
trait InstructionSet {
    /// The alignment of a function that states none.
    const FUNCTION_ALIGNMENT: u32;
    /// What the address of any instruction is a multiple of.
    const INSTRUCTION_ALIGNMENT: u32;
    /// What starts a comment in assembly.
    const COMMENT: &str;

    /// Appends an instruction, or returns `false` if its opcode is not one of the target's that has an encoding.
    fn instruction(draft: &mut Draft, inst: Inst, opcode: Opcode) -> Result<bool, Fault>;

    /// Appends the instruction that assembly writes as this one word.
    fn mnemonic(draft: &mut Draft, mnemonic: &str) -> Result<(), Fault>;

    /// Appends a branch in its final form. `short` is its draft, and `distance` counts from its start.
    fn branch(bytes: &mut Vec<u8>, short: &[u8], is_long: bool, reach: Reach, distance: i32);

    /// Appends so many bytes that do nothing.
    fn pad(bytes: &mut Vec<u8>, count: usize);
}

/// Encodes functions. It holds only scratch memory, so keep one for each thread.
#[derive(Debug, Default)]
pub struct Encoder {
    scratch: Scratch,
}

impl Encoder {
    /// Encodes a function into `code`, whose memory is reused.
    ///
    /// # Errors
    /// If an instruction or a constant has no encoding. `code` is then only fit to be encoded into again.
    pub fn encode(&mut self, function: &Function, code: &mut Code) -> Result<(), Diagnostic> {
        if function.triple.format != ObjectFormat::Elf {
            let message = format!("only code for ELF can be encoded, not for {}", function.triple);
            return Err(Diagnostic::new(RULE, message));
        }
        let draft = &mut Draft::new(function, code, &mut self.scratch);
        match function.triple.arch {
            Arch::X86_64 => encode_for::<x86::X86>(draft),
            Arch::AArch64 => encode_for::<aarch64::AArch64>(draft),
        }
    }
}

fn encode_for<Set: InstructionSet>(draft: &mut Draft) -> Result<(), Diagnostic> {
    let function = draft.function;
    let stated = mir::setting(function, "alignment").and_then(|text| text.parse::<u32>().ok());
    let alignment = stated.unwrap_or(Set::FUNCTION_ALIGNMENT).max(Set::INSTRUCTION_ALIGNMENT);
    if !alignment.is_power_of_two() || alignment.ilog2() > draft::MOST_LOG_ALIGNMENT.into() {
        return Err(Diagnostic::new(RULE, format!("{alignment} cannot be a function's alignment")));
    }
    draft.code.alignment = alignment;
    data::add_constants(draft)?;
    for block in function.blocks() {
        draft
            .start_block(block)
            .map_err(|fault| Diagnostic::new(RULE, fault).in_block(function, block))?;
        for inst in function.insts(block) {
            draft.start_row();
            row::<Set>(draft, inst).map_err(|fault| rejection(function, inst, fault))?;
        }
    }
    draft.start_row();
    layout::settle::<Set>(draft)?;
    aarch64::shrink_dispatches(draft)?;
    data::add_jump_tables(draft)?;
    draft.resolve_own_places()
}

#[inline]
fn row<Set: InstructionSet>(draft: &mut Draft, inst: Inst) -> Result<(), Fault> {
    let opcode = draft.function.opcode(inst);
    // These are most of the rows in optimised code with debug information.
    if (Opcode::DBG_VALUE.0..=Opcode::DBG_LABEL.0).contains(&opcode.0) {
        return Ok(());
    }
    let annotations = draft.function.annotations(inst);
    if let Some(annotations) = annotations {
        draft.define_label(annotations.pre_symbol);
    }
    if !Set::instruction(draft, inst, opcode)? {
        common_row::<Set>(draft, inst, opcode)?;
    }
    if let Some(annotations) = annotations {
        draft.define_label(annotations.post_symbol);
    }
    Ok(())
}

/// Handles the opcodes that every target has.
fn common_row<Set: InstructionSet>(
    draft: &mut Draft,
    inst: Inst,
    opcode: Opcode,
) -> Result<(), Fault> {
    let function = draft.function;
    let referent = || match function.operand(inst, 0) {
        Some(Operand::Symbol(id)) => Some(function.symbols[id].referent),
        _ => None,
    };
    match opcode {
        Opcode::EH_LABEL | Opcode::GC_LABEL | Opcode::ANNOTATION_LABEL => {
            let Some(Referent::Label(name)) = referent() else { return Err("it names no label") };
            draft.define_label(name);
            Ok(())
        }
        Opcode::INLINEASM | Opcode::INLINEASM_BR => {
            let Some(Referent::External(text)) = referent() else { return Err("it has no text") };
            inline_asm::assemble::<Set>(draft, &mir::unquoted_name(&function.strings[text]))
        }
        Opcode::BUNDLE => Ok(()),
        _ if function.target().flags(opcode).contains(OpcodeFlags::META) => Ok(()),
        _ if function.target().flags(opcode).contains(OpcodeFlags::PSEUDO) => {
            Err("it is a pseudo-instruction that is not supported, or that has yet to be expanded")
        }
        _ => Err("the opcode is not supported"),
    }
}

#[cold]
fn rejection(function: &Function, inst: Inst, fault: Fault) -> Diagnostic {
    let name = function.target().opcode_name(function.opcode(inst));
    Diagnostic::new(RULE, format!("cannot encode {name}: {fault}")).at(function, inst)
}

/// Gives [`Code`] to each function that lacks it.
pub fn encode(
    mut commands: Commands,
    functions: Query<(Entity, &Function), Lacking<Code>>,
    mut encoder: Local<Encoder>,
    mut spares: Spares<Code>,
) {
    for (entity, function) in &functions {
        let mut code = spares.take();
        match encoder.encode(function, &mut code) {
            Ok(()) => commands.entity(entity).insert(code),
            Err(diagnostic) => commands.entity(entity).insert(Failure::from(diagnostic)),
        };
    }
}
