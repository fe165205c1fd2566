//! Call sites, from which a debugger recovers a callee's entry values.
//!
//! Each argument is followed backwards from its call, as far as the call before or the start of the
//! block, until it is a constant or is found in a place that the callee cannot change.

use mirecs_engine::ir::{
    Block, Function, Inst, MemoryAccess, MemoryTarget, ObjectKind, Operand, Referent, RegFlags,
    Strings,
};
use mirecs_engine::mir;
use mirecs_engine::table::Id;
use mirecs_engine::target::effects::{Address, Effect, Upper, effects};
use mirecs_engine::target::{OpcodeFlags, PhysReg, RootReg};
use smallvec::SmallVec;

use super::Subject;
use super::expression::Speller;
use crate::live_debug_values::Place;
use crate::object::entries::{Attribute, Blank, Patched};

/// A bit for each root.
type Roots = u128;

fn bit(root: RootReg) -> Roots {
    1 << root.index()
}

/// What is known of where a value comes from.
#[derive(Clone, Copy, Debug)]
enum Origin {
    /// It is in this register, at the point that the search has reached.
    Sought(RootReg),
    /// It is in this place while the callee runs.
    Found(Place),
    /// It is in this spill slot while the callee runs.
    Spilled(Address),
    Lost,
}

/// A register that a call reads. It holds the low `bytes` of its origin plus `addend`, zero-extended.
#[derive(Clone, Copy, Debug)]
struct Argument {
    reg: PhysReg,
    is_target: bool,
    origin: Origin,
    addend: i64,
    bytes: u8,
    /// The bits that are kept, and those that are then set, on the way from a constant that is built in steps.
    insertion: Option<(u64, u64)>,
}

#[derive(Debug, Default)]
pub(super) struct Calls {
    calls: Vec<(Block, Inst)>,
    arguments: Vec<Argument>,
    expression: Vec<u8>,
}

impl Calls {
    pub fn clear(&mut self) {
        self.calls.clear();
    }

    #[inline]
    pub fn note(&mut self, block: Block, call: Inst) {
        self.calls.push((block, call));
    }

    /// Writes an entry for each call that has been noted.
    pub fn write(&mut self, subject: Subject, out: &mut Patched, callees: &mut Strings) {
        let Subject { function, code, .. } = subject;
        let mut after_last = 0;
        for index in 0..self.calls.len() {
            let (block, call) = self.calls[index];
            let flags = function.target().flags(function.opcode(call));
            let is_tail = flags.contains(OpcodeFlags::RETURN);
            let first = function.inst_range(block).start.max(after_last);
            self.follow(function, first, call, is_tail);
            if index == 0 && block.index() == 0 && !is_loop_head(function, block) {
                self.use_entry_values(function);
            }
            after_last = call.index() + 1;

            let mut site = out.entry(gimli::DW_TAG_call_site);
            // gdb knows even a tail call by the address after it.
            site.blank(Attribute::ReturnPc, Blank::Address(code.end(call)));
            if is_tail {
                site.blank(Attribute::CallPc, Blank::Address(code.offset(call)));
            }
            let expression = &mut self.expression;
            if let Some(callee) = callee(function, call) {
                site.blank(Attribute::Callee, Blank::Callee(callees.intern(&callee)));
            } else if let Some(target) = self.arguments.iter().find(|found| found.is_target)
                && target.spell(function, expression).is_some()
            {
                site.expression(Attribute::CallTarget, expression);
            }
            site.flag(Attribute::IsTailCall, is_tail);
            site.open();
            for argument in self.arguments.iter().filter(|argument| !argument.is_target) {
                argument.write(function, expression, out);
            }
            out.close();
        }
    }

    /// Fills `arguments` from the rows between `first` and a call.
    fn follow(&mut self, function: &Function, first: usize, call: Inst, is_tail: bool) {
        let target = function.target();
        let stack = target.written_roots(target.stack_pointer());
        let has_mask = function.writes(call).any(|operand| operand.as_reg().is_none());
        // The registers that will not hold, while the callee runs, what they hold at the present row.
        let mut changed = if has_mask && !is_tail { written(function, call) & !stack } else { !0 };
        let mut sought = 0;
        self.arguments.clear();
        for (index, operand) in function.operands(call).enumerate() {
            let (Some(reg), Some(used)) = (operand.as_physical(), operand.as_reg()) else {
                continue;
            };
            let is_target =
                index == 0 && !target.flags(function.opcode(call)).contains(OpcodeFlags::MAY_LOAD);
            if let Some(part) = target.reg_part(reg)
                && (is_target || used.flags.contains(RegFlags::IMPLICIT))
                && !used.flags.intersects(RegFlags::DEF | RegFlags::UNDEF)
                && part.offset == 0
                && bit(part.root) & stack == 0
            {
                let (origin, bytes) = (Origin::Sought(part.root), part.bytes.min(8));
                let mut argument =
                    Argument { reg, is_target, origin, addend: 0, bytes, insertion: None };
                sought |= argument.settle(function, changed);
                self.arguments.push(argument);
            }
        }
        let mut has_stored = false;
        let mut happenings = SmallVec::<[Effect; 4]>::new();
        for inst in (first..call.index()).rev().map(Inst::new) {
            if sought == 0 {
                break;
            } else if function.opcode(inst).is_debug() {
                continue;
            }
            let mut writes = written(function, inst);
            happenings.clear();
            effects(function, inst, |effect| happenings.push(effect));
            for effect in &happenings {
                writes |= destination(effect).map_or(0, |to| target.written_roots(to));
                has_stored |= matches!(effect, Effect::Store { .. });
            }
            let step = Step { function, inst, effects: &happenings, writes, changed, has_stored };
            changed |= writes;
            sought = 0;
            for argument in &mut self.arguments {
                if let Origin::Sought(root) = argument.origin {
                    argument.origin = step.origin(argument, root).unwrap_or(Origin::Lost);
                    sought |= argument.settle(function, changed);
                }
            }
        }
    }

    /// For a search that has reached the function's first instruction.
    fn use_entry_values(&mut self, function: &Function) {
        for argument in &mut self.arguments {
            if let (Origin::Sought(root), None) = (argument.origin, argument.insertion) {
                argument.origin =
                    Origin::Found(Place::EntryValue(function.target().root_reg(root)));
            }
        }
    }
}

/// One instruction on the way back from a call.
struct Step<'a> {
    function: &'a Function,
    inst: Inst,
    effects: &'a [Effect],
    writes: Roots,
    /// What is written after it.
    changed: Roots,
    has_stored: bool,
}

impl Step<'_> {
    /// Where an argument comes from, given that it is in `root` after this instruction.
    fn origin(&self, argument: &mut Argument, root: RootReg) -> Option<Origin> {
        let target = self.function.target();
        let low_root =
            |reg| target.reg_part(reg).filter(|part| part.offset == 0).map(|part| part.root);
        if self.writes & bit(root) == 0 {
            if let [Effect::Copy { to, from, bytes, .. }] = *self.effects
                && low_root(from) == Some(root)
                && bytes >= argument.bytes
                && argument.insertion.is_none()
                && let Some(copy) = low_root(to).filter(|&copy| self.changed & bit(copy) == 0)
            {
                return Some(Origin::Found(Place::Register(target.root_reg(copy))));
            }
            return Some(Origin::Sought(root));
        }
        let writes_root = |to| target.written_roots(to) & bit(root) != 0;
        let effect =
            self.effects.iter().rfind(|effect| destination(effect).is_some_and(writes_root))?;
        low_root(destination(effect)?)?;
        let (kept, set) = argument.insertion.unwrap_or((!0, 0));
        match *effect {
            Effect::Constant { value, bytes, .. } if bytes >= argument.bytes => {
                Some(Origin::Found(Place::Constant((value & kept | set) as i64)))
            }
            Effect::Insert { keep, value, .. } => {
                argument.insertion = Some((keep & kept, value & kept | set));
                Some(Origin::Sought(root))
            }
            _ if argument.insertion.is_some() => None,
            Effect::Copy { from, bytes, upper, .. } => {
                argument.narrow(bytes, upper)?;
                low_root(from).map(Origin::Sought)
            }
            Effect::Offset { from, amount, .. } => {
                argument.addend = argument.addend.wrapping_add(amount);
                low_root(from).map(Origin::Sought)
            }
            Effect::Load { address, bytes, upper, .. } => {
                argument.narrow(bytes, upper)?;
                let is_reachable = (self.changed | self.writes) & bit(low_root(address.base)?) == 0;
                (is_reachable && !address.indexed && !self.has_stored && self.reads_spill_slot())
                    .then_some(Origin::Spilled(address))
            }
            _ => None,
        }
    }

    fn reads_spill_slot(&self) -> bool {
        let is_slot = |access: &MemoryAccess| match access.target {
            MemoryTarget::Frame(object) => {
                let object = self.function.frame.objects.get(object.index());
                object.is_some_and(|object| object.kind == ObjectKind::SpillSlot)
            }
            _ => false,
        };
        let accesses = self.function.memory(self.inst);
        !accesses.is_empty() && accesses.iter().all(is_slot)
    }
}

impl Argument {
    /// Ends the search if the sought register is not among those `changed`. Otherwise returns its bit.
    fn settle(&mut self, function: &Function, changed: Roots) -> Roots {
        let Origin::Sought(root) = self.origin else { return 0 };
        if changed & bit(root) == 0 {
            self.origin = Origin::Found(Place::Register(function.target().root_reg(root)));
        }
        changed & bit(root)
    }

    /// Goes back through a move of so many bytes.
    fn narrow(&mut self, bytes: u8, upper: Upper) -> Option<()> {
        if bytes < self.bytes {
            self.bytes = (upper == Upper::Zero && self.addend == 0).then_some(bytes)?;
        }
        Some(())
    }

    /// Overwrites `out` with the expression for its value.
    fn spell(&self, function: &Function, out: &mut Vec<u8>) -> Option<()> {
        out.clear();
        let mut speller = Speller { function, out, realigned: None };
        let bits = 8 * u64::from(self.bytes);
        match self.origin {
            Origin::Found(Place::Constant(value)) => {
                let value = value.wrapping_add(self.addend) as u64 & u64::MAX >> (64 - bits);
                return speller.value(Place::Constant(value as i64), 0);
            }
            Origin::Found(place) => speller.value(place, self.addend)?,
            Origin::Spilled(Address { base, offset, .. }) => {
                speller.value(Place::Register(base), offset)?;
                speller.load(self.bytes)?;
                speller.add(self.addend);
            }
            Origin::Sought(_) | Origin::Lost => return None,
        }
        speller.extract(0, bits, false)
    }

    fn write(&self, function: &Function, scratch: &mut Vec<u8>, out: &mut Patched) -> Option<()> {
        self.spell(function, scratch)?;
        let value_bytes = scratch.len();
        let mut speller = Speller { function, out: scratch, realigned: None };
        speller.register(speller.part(self.reg)?.0);
        let mut parameter = out.entry(gimli::DW_TAG_call_site_parameter);
        parameter.expression(Attribute::Location, &scratch[value_bytes..]);
        parameter.expression(Attribute::CallValue, &scratch[..value_bytes]);
        parameter.end();
        Some(())
    }
}

/// The roots whose low eight bytes an instruction's operands say that it may change.
fn written(function: &Function, inst: Inst) -> Roots {
    let target = function.target();
    function.writes(inst).fold(0, |roots, operand| {
        let mask = match operand {
            Operand::Mask(mask) => target.mask_effect(mask),
            Operand::CustomMask(mask) => target.custom_mask_effect(&function.custom_masks[mask]),
            _ => return roots | operand.as_physical().map_or(0, |reg| target.written_roots(reg)),
        };
        roots | mask.clobbered | if mask.low_bytes < 8 { mask.low_only } else { 0 }
    })
}

fn destination(effect: &Effect) -> Option<PhysReg> {
    match *effect {
        Effect::Copy { to, .. }
        | Effect::Constant { to, .. }
        | Effect::Insert { to, .. }
        | Effect::Load { to, .. }
        | Effect::Offset { to, .. }
        | Effect::Align { to, .. } => Some(to),
        Effect::Store { .. } => None,
    }
}

/// The symbol that a direct call names.
fn callee(function: &Function, call: Inst) -> Option<std::borrow::Cow<'_, str>> {
    let Operand::Symbol(symbol) = function.operand(call, 0)? else { return None };
    let symbol = function.symbols[symbol];
    let (Referent::Global(name) | Referent::External(name)) = symbol.referent else { return None };
    (symbol.offset == 0).then(|| mir::unquoted_name(&function.strings[name]))
}

fn is_loop_head(function: &Function, block: Block) -> bool {
    function.blocks().any(|from| function.successors(from).iter().any(|edge| edge.to == block))
}
