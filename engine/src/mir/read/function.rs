//! Parsing one function: the order of its parts, and its properties.

use std::sync::Arc;

use super::Module;
use super::cursor::Cursor;
use super::keys::{FUNCTION, Keys};
use super::yaml::Yaml;
use crate::debug::{DebugLoc, Expression, Location, Node, Op};
use crate::ir::{
    ArgumentRegister, Block, Edge, Function, LiveIn, MemoryAccess, Operand, RecentRun, Reg, Str,
    Strings, VirtReg,
};
use crate::mir::error::{Error, Parsed, count_lines, fail};
use crate::table::{Id, Numbering, refill};
use crate::target::{Opcode, SubRegIndex, Target};

/// Parses functions. It holds only scratch buffers, so keep one for each thread.
#[derive(Debug, Default)]
pub struct Parser {
    pub(super) blocks: Numbering,
    pub(super) stack: Numbering,
    pub(super) fixed_stack: Numbering,
    pub(super) constants: Numbering,
    pub(super) jump_tables: Numbering,
    /// The virtual registers that have a name, or a number too large to keep.
    pub(super) register_names: Strings,
    /// The virtual registers in order of first mention, and whether each has been mentioned.
    pub(super) mentions: (Vec<VirtReg>, Vec<bool>),
    pub(super) operands: Vec<Operand>,
    /// Where the operands of recent instructions are, by hash.
    pub(super) recent_operands: Vec<RecentRun>,
    pub(super) accesses: Vec<MemoryAccess>,
    pub(super) ops: Vec<Op>,
    pub(super) edges: Vec<Edge>,
    pub(super) live_ins: Vec<LiveIn>,
    pub(super) arguments: Vec<ArgumentRegister>,
    pub(super) mask: Vec<u32>,
    pub(super) text: String,
    /// The inline locations whose `inlinedAt` is being read, each with its scope if that has come.
    pub(super) open_locations: Vec<(Location, Option<Node>)>,
    /// The three lists of a stack object's variables.
    pub(super) homed: (Vec<Node>, Vec<Expression>, Vec<DebugLoc>),
    /// The blocks that have no `successors:` line.
    pub(super) unstated: Vec<Block>,
    /// A mark for each block or virtual register.
    pub(super) marks: Vec<u32>,
    /// The emptied jump tables of recycled functions.
    pub(super) spare_tables: Vec<Vec<Block>>,
}

impl Parser {
    /// Parses function `index` of a module.
    pub fn parse(&mut self, module: &Module, index: usize) -> Result<Function, Error> {
        let mut function = Function::new("", module.triple(), Arc::clone(module.metadata()));
        self.parse_into(module, index, &mut function).map(|()| function)
    }

    /// Parses function `index` of a module into `function`, whose memory is reused.
    /// After an error, `function` is only fit to be parsed into again.
    pub fn parse_into(
        &mut self,
        module: &Module,
        index: usize,
        function: &mut Function,
    ) -> Result<(), Error> {
        self.spare_tables.extend(function.jump_tables.drain(..).rev().map(|table| table.blocks));
        function.reset("", module.triple(), Arc::clone(module.metadata()));
        let Self { blocks, stack, fixed_stack, constants, jump_tables, .. } = self;
        [blocks, stack, fixed_stack, constants, jump_tables].into_iter().for_each(Numbering::clear);
        self.register_names.clear();
        self.mentions.0.clear();
        self.mentions.1.clear();
        let mut document = module.document(index);
        let mut reader = Reader {
            module,
            target: function.target(),
            function,
            scratch: self,
            document: document.cursor,
            line: module.documents[index].line,
            first_named_register: None,
            has_own_metadata: false,
        };
        reader.read(&mut document).map_err(|fault| module.error(index, fault))
    }
}

/// The state of parsing one function. Its methods are spread over this folder by topic.
pub(super) struct Reader<'a, 'r> {
    pub module: &'r Module<'a>,
    pub function: &'r mut Function,
    pub scratch: &'r mut Parser,
    pub target: &'static Target,
    /// The whole of the function's text.
    pub document: Cursor<'a>,
    /// The line of the body that is being read.
    pub line: u32,
    /// The number of the first named virtual register, once one has been met.
    pub first_named_register: Option<u32>,
    /// Whether it has `machineMetadataNodes`, which operands may name.
    pub has_own_metadata: bool,
}

impl<'a> Reader<'a, '_> {
    #[inline]
    pub fn intern(&mut self, text: &str) -> Str {
        self.function.strings.intern(text)
    }

    fn read(&mut self, document: &mut Yaml<'a>) -> Parsed {
        document.skip_space();
        let start = document.cursor.at;
        let keys = Keys::find(FUNCTION, document)?;
        document.skip_space();
        if !document.cursor.is_done() {
            return fail(document.cursor.at, "unexpected text or indentation");
        } else if keys.read("name", |yaml| self.name(yaml))?.is_none() {
            return fail(start, "the function has no 'name'");
        }
        keys.keep("", &mut self.function.kept.keys);
        self.has_own_metadata = keys.get("machineMetadataNodes").is_some();

        // Each part names only what an earlier one has declared.
        let body = keys.get("body").map(|yaml| body_text(yaml.cursor)).transpose()?;
        body.map(|body| self.survey(body)).transpose()?;
        keys.read("registers", |yaml| self.virtual_registers(yaml))?;
        keys.read("liveins", |yaml| self.function_live_ins(yaml))?;
        keys.read("fixedStack", |yaml| self.frame_objects(yaml, true))?;
        keys.read("stack", |yaml| self.frame_objects(yaml, false))?;
        keys.read("frameInfo", |yaml| self.frame_info(yaml))?;
        keys.read("constants", |yaml| self.constants(yaml))?;
        keys.read("jumpTable", |yaml| self.jump_tables(yaml))?;
        if let Some(body) = body {
            self.line += count_lines(body.since(self.document.at));
            self.body(body)?;
        }
        keys.read("callSites", |yaml| self.call_sites(yaml))?;
        keys.read("calledGlobals", |yaml| self.called_globals(yaml))?;
        // Since LLVM 20, llc always prints `noPhis`, so a file that has it only kept an old layout.
        let is_old = self.module.has_old_subregisters && keys.get("noPhis").is_none();
        keys.read("debugValueSubstitutions", |yaml| self.substitutions(yaml, is_old))?;

        self.keep_register_order();

        let stated = |key| keys.read(key, Yaml::boolean);
        let is_ssa = stated("isSSA")?.unwrap_or_else(|| self.is_ssa());
        let function = &mut *self.function;
        let is_phi = |opcode: &Opcode| matches!(*opcode, Opcode::PHI | Opcode::G_PHI);
        let no_phis = stated("noPhis")?.unwrap_or_else(|| !function.opcodes().iter().any(is_phi));
        let properties = &mut function.properties;
        (properties.is_ssa, properties.no_phis) = (is_ssa, no_phis);
        properties.no_virtual_registers =
            stated("noVRegs")?.unwrap_or(function.virtual_registers.is_empty());
        properties.tracks_liveness = stated("tracksRegLiveness")?.unwrap_or(false);
        properties.uses_instr_refs = stated("debugInstrRef")?.unwrap_or(false);
        properties.exposes_returns_twice = stated("exposesReturnsTwice")?.unwrap_or(false);
        Ok(())
    }

    fn name(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        yaml.cursor.blanks();
        let (start, name) = (yaml.cursor.at, yaml.string()?);
        self.function.name = self.intern(&name);
        match self.module.definitions.get(&*name) {
            Some(&subprogram) => self.function.subprogram = subprogram,
            None if self.module.ir.is_none() => {}
            None => return fail(start, format_args!("the IR does not define '{name:.200}'")),
        }
        Ok(())
    }

    /// Whether each virtual register has at most one definition, and that of the whole register.
    fn is_ssa(&mut self) -> bool {
        let (function, def_counts) = (&*self.function, &mut self.scratch.marks);
        refill(def_counts, function.virtual_registers.len(), 0);
        let mut defs = function.all_insts().flat_map(|inst| function.defs(inst));
        def_counts.is_empty()
            || defs.all(|def| {
                let Reg::Virtual(reg) = def.reg else { return true };
                def_counts[reg.index()] += 1;
                def_counts[reg.index()] == 1 && def.sub == SubRegIndex::NONE
            })
    }
}

/// The text of the block scalar that is the value of `body:`.
fn body_text(mut cursor: Cursor<'_>) -> Parsed<Cursor<'_>> {
    cursor.blanks();
    if !cursor.eat("|") && !cursor.eat("''") && !cursor.is_done() {
        return cursor.expected("'|'");
    }
    cursor.skip_while(|byte| matches!(byte, b'+' | b'-' | b'1'..=b'9'));
    Ok(cursor)
}
