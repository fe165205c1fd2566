//! Operands, memory operands and source locations.

use super::Outlet;
use super::text::{expression, put};
use crate::debug::DebugLoc;
use crate::ir::{
    Block, Cfi, CfiKind, CustomMaskId, FrameIndex, Function, MemoryAccess, MemoryFlags,
    MemoryTarget, Operand, Referent, Reg, RegFlags, RegOperand, Str, Symbol,
};
use crate::mir::words::{
    CFI_KINDS, MEMORY_QUALIFIERS, MEMORY_TARGETS, cfi_arguments, is_plain_name, type_bytes, word,
};
use crate::table::Id;
use crate::target::{SubRegIndex, Target};

/// A stack object's name is optional in a reference. A longer one is left out, to keep the output linear.
const MAX_REPEATED_NAME: usize = 256;

/// The numbers that blocks and stack objects are printed under.
#[derive(Clone, Copy)]
pub(super) enum Numbers<'a> {
    /// Those that the input gave them.
    AsRead,
    /// Blocks in layout order, and each stack object as listed.
    ForFile(&'a [u32]),
}

/// Prints parts of one function. Its methods are spread over this folder by topic.
pub(super) struct Writer<'a> {
    pub function: &'a Function,
    pub target: &'static Target,
    pub numbers: Numbers<'a>,
    pub out: &'a mut Vec<u8>,
    pub outlet: Outlet<'a>,
}

impl<'a> Writer<'a> {
    pub fn new(function: &'a Function, numbers: Numbers<'a>, out: &'a mut Vec<u8>) -> Self {
        Self { function, target: function.target(), numbers, out, outlet: Outlet::default() }
    }

    #[inline]
    pub fn text(&self, id: Str) -> &'a str {
        &self.function.strings[id]
    }

    /// Prints `before` and the text, unless that is empty.
    #[inline]
    pub fn optional(&mut self, before: &str, id: Str) {
        if id != Str::EMPTY {
            put!(self.out, before, self.text(id));
        }
    }

    #[inline(always)]
    pub fn operand(&mut self, operand: Operand) {
        match operand {
            Operand::Reg(register) => self.register_operand(register, false),
            Operand::Imm(value) => put!(self.out, value),
            Operand::Metadata(node) => put!(self.out, "!", self.function.metadata.number(node)),
            other => self.other_operand(other),
        }
    }

    fn other_operand(&mut self, operand: Operand) {
        let function = self.function;
        match operand {
            Operand::Reg(_) | Operand::Imm(_) | Operand::Metadata(_) => self.operand(operand),
            Operand::Literal(id) => match function.literals[id] {
                literal if literal.spelling == Str::EMPTY => {
                    put!(self.out, "i", literal.width, " ", literal.bits);
                }
                literal => put!(self.out, self.text(literal.spelling)),
            },
            Operand::Block(block) => self.block_reference(block),
            Operand::Frame(object) => self.frame_reference(object),
            Operand::Symbol(id) => self.symbol(function.symbols[id]),
            Operand::SubRegIndex(index) => {
                put!(self.out, "%subreg.", self.target.sub_reg_index_name(index));
            }
            Operand::Mask(mask) => put!(self.out, self.target.mask_name(mask)),
            Operand::CustomMask(id) => self.register_set("CustomRegMask(", ",", id),
            Operand::LiveOut(id) => self.register_set("liveout(", ", ", id),
            Operand::Expression(id) => expression(&function.expressions[id], self.out),
            Operand::ValueRef(value) => {
                put!(self.out, "dbg-instr-ref(", value.number.0, ", ", value.operand, ")");
            }
            Operand::Cfi(id) => self.cfi(function.cfi[id]),
            Operand::Opaque(text) => put!(self.out, self.text(text)),
        }
    }

    #[inline(always)]
    pub fn register(&mut self, reg: impl Into<Reg>) {
        match reg.into() {
            Reg::Physical(reg) => put!(self.out, "$", self.target.reg_name(reg)),
            Reg::Virtual(reg) => put!(self.out, "%", reg.0),
        }
    }

    /// `is_result` says that the operand stands before the `=`.
    #[inline(always)]
    pub fn register_operand(&mut self, operand: RegOperand, is_result: bool) {
        let RegOperand { reg, sub, flags, tied_def } = operand;
        if !flags.is_empty() {
            self.register_flags(flags, is_result);
        }
        self.register(reg);
        if sub != SubRegIndex::NONE {
            put!(self.out, ".", self.target.sub_reg_index_name(sub));
        }
        if let Reg::Virtual(reg) = reg
            && let Some(info) = self.function.virtual_registers.get(reg.index())
        {
            match info.class {
                Some(class) if is_result => put!(self.out, ":", self.target.class_name(class)),
                None if is_result => self.optional(":", info.bank),
                _ => {}
            }
            if info.generic_type != Str::EMPTY && tied_def.is_none() {
                put!(self.out, "(", self.text(info.generic_type), ")");
            }
        }
        if let Some(def) = tied_def {
            put!(self.out, "(tied-def ", def, ")");
        }
    }

    fn register_flags(&mut self, flags: RegFlags, is_result: bool) {
        let is_def = flags.contains(RegFlags::DEF);
        match (flags.contains(RegFlags::IMPLICIT), is_def) {
            (true, true) => put!(self.out, "implicit-def "),
            (true, false) => put!(self.out, "implicit "),
            (false, true) if !is_result => put!(self.out, "def "),
            (false, _) => {}
        }
        let mut flag = |flag, keyword: &str| {
            if flags.contains(flag) {
                put!(self.out, keyword);
            }
        };
        flag(RegFlags::INTERNAL, "internal ");
        flag(RegFlags::LAST | RegFlags::DEF, "dead ");
        if !is_def {
            flag(RegFlags::LAST, "killed ");
        }
        flag(RegFlags::UNDEF, "undef ");
        flag(RegFlags::EARLY_CLOBBER, "early-clobber ");
        flag(RegFlags::RENAMABLE, "renamable ");
        flag(RegFlags::DEBUG, "debug-use ");
    }

    fn register_set(&mut self, opening: &str, separator: &str, id: CustomMaskId) {
        let mask = &self.function.custom_masks[id];
        put!(self.out, opening);
        for (index, reg) in self.target.regs().filter(|reg| reg.is_preserved_by(mask)).enumerate() {
            put!(self.out, if index == 0 { "" } else { separator });
            self.register(reg);
        }
        put!(self.out, ")");
    }

    pub fn block_name(&mut self, block: Block) {
        let as_read = match self.numbers {
            Numbers::AsRead if block.index() < self.function.block_count() => {
                self.function.attributes(block).number
            }
            _ => None,
        };
        put!(self.out, "bb.", as_read.unwrap_or(block.0));
    }

    pub fn block_reference(&mut self, block: Block) {
        put!(self.out, "%");
        self.block_name(block);
    }

    pub fn object_number(&self, index: FrameIndex) -> u32 {
        match self.numbers {
            Numbers::AsRead => self.function.frame[index].id,
            Numbers::ForFile(objects) => objects[index.index()],
        }
    }

    pub fn frame_reference(&mut self, index: FrameIndex) {
        let object = &self.function.frame[index];
        let opening = if object.is_fixed { "%fixed-stack." } else { "%stack." };
        put!(self.out, opening, self.object_number(index));
        let name = self.text(object.name);
        if !object.is_fixed && name.len() <= MAX_REPEATED_NAME && is_plain_name(name) {
            self.optional(".", object.name);
        }
    }

    fn offset(&mut self, offset: i64) {
        if offset != 0 {
            put!(self.out, if offset < 0 { " - " } else { " + " }, offset.unsigned_abs());
        }
    }

    fn symbol(&mut self, Symbol { referent, offset, target_flags }: Symbol) {
        if target_flags != 0 {
            for (index, name) in self.target.operand_flag_names(target_flags as u16).enumerate() {
                put!(self.out, if index == 0 { "target-flags(" } else { ", " }, name);
            }
            put!(self.out, ") ");
        }
        match referent {
            Referent::Global(name) => put!(self.out, "@", self.text(name)),
            Referent::External(name) => put!(self.out, "&", self.text(name)),
            Referent::Label(name) => put!(self.out, "<mcsymbol ", self.text(name), ">"),
            Referent::BlockAddress(text) => put!(self.out, "blockaddress(", self.text(text), ")"),
            Referent::ConstantPool(index) => put!(self.out, "%const.", index),
            Referent::JumpTable(index) => put!(self.out, "%jump-table.", index),
            Referent::TargetIndex(name) => put!(self.out, "target-index(", self.text(name), ")"),
            Referent::Block(block) => self.block_reference(block),
        }
        self.offset(offset);
    }

    fn cfi(&mut self, cfi: Cfi) {
        put!(self.out, word(CFI_KINDS, cfi.kind).expect("every kind has a keyword"));
        let (register_count, has_offset) = cfi_arguments(cfi.kind);
        let mut separator = " ";
        for &reg in &cfi.registers[..register_count] {
            put!(self.out, std::mem::replace(&mut separator, ", "));
            self.register(reg);
        }
        if has_offset {
            put!(self.out, separator, cfi.offset);
        } else if cfi.kind == CfiKind::Escape {
            self.optional(" ", cfi.escape);
        }
    }

    pub fn access(&mut self, access: &MemoryAccess) {
        let MemoryAccess { flags, bytes, offset, spelling, .. } = *access;
        put!(self.out, "(");
        for &(keyword, _) in MEMORY_QUALIFIERS.iter().filter(|(_, flag)| flags.contains(*flag)) {
            put!(self.out, keyword, " ");
        }
        for (index, flag) in self.target.memory_operand_flags().iter().enumerate() {
            if spelling.target_flags & 1 << index != 0 {
                put!(self.out, "\"", flag.name, "\" ");
            }
        }
        let (verb, preposition) =
            match (flags.contains(MemoryFlags::LOAD), flags.contains(MemoryFlags::STORE)) {
                (true, true) => ("load store", " on "),
                (false, true) => ("store", " into "),
                (_, false) => ("load", " from "),
            };
        put!(self.out, verb);
        self.optional(" ", spelling.atomic);
        if flags.contains(MemoryFlags::ORDERED) && spelling.atomic == Str::EMPTY {
            put!(self.out, " seq_cst");
        }
        // The type that was read is stale if a pass has changed the size.
        let ty = self.text(spelling.ty);
        match bytes {
            _ if type_bytes(ty) == Some(bytes) => put!(self.out, " (", ty, ")"),
            Some(bytes) => put!(self.out, " (s", u64::from(bytes) * 8, ")"),
            None => put!(self.out, " unknown-size"),
        }
        match access.target {
            MemoryTarget::Ir(pointer) => put!(self.out, preposition, self.text(pointer)),
            MemoryTarget::Frame(object) => {
                put!(self.out, preposition);
                self.frame_reference(object);
            }
            MemoryTarget::Unknown if spelling.target != Str::EMPTY || offset == 0 => {
                self.optional(preposition, spelling.target);
            }
            named => {
                put!(self.out, preposition, word(MEMORY_TARGETS, named).expect("it is listed"))
            }
        }
        self.offset(offset);
        if let Some(base) = access.log_alignment {
            let actual = offset.trailing_zeros().min(base.into());
            if actual == base.into() || bytes.map(u64::from) != Some(1 << actual) {
                put!(self.out, ", align ", 1u64 << actual);
            }
            if actual != base.into() {
                put!(self.out, ", basealign ", 1u64 << base);
            }
        }
        self.optional("", spelling.hints);
        put!(self.out, ")");
    }

    #[inline]
    pub fn debug_location(&mut self, location: DebugLoc) {
        match location.as_node() {
            Some(node) => put!(self.out, "!", self.function.metadata.number(node)),
            None => self.inline_location(location),
        }
    }

    fn inline_location(&mut self, mut next: DebugLoc) {
        let (function, mut depth) = (self.function, 0);
        while let Some(id) = next.as_inline() {
            let location = function.inline_locations[id];
            put!(self.out, "!DILocation(line: ", location.line);
            if location.column != 0 {
                put!(self.out, ", column: ", location.column);
            }
            put!(self.out, ", scope: !", function.metadata.number(location.scope));
            // llc takes fields in any order, and with this one nothing follows a nested location.
            self.optional("", location.opaque);
            next = location.inlined_at;
            if next != DebugLoc::NONE {
                put!(self.out, ", inlinedAt: ");
            }
            depth += 1;
        }
        if let Some(node) = next.as_node() {
            put!(self.out, "!", function.metadata.number(node));
        }
        self.out.resize(self.out.len() + depth, b')');
    }
}
