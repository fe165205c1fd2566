//! Use lists: where each virtual register is defined, read, and named by debug instructions.

use std::collections::BTreeSet;
use std::hint::select_unpredictable;
use std::ops::Range;

use bevy_ecs::prelude::*;
use fixedbitset::FixedBitSet;
use mirecs_engine::ir::{
    Block, Function, Inst, Operand, OperandKind, OperandPattern, Reg, RegFlags, RegOperand, VirtReg,
};
use mirecs_engine::table::{Groups, Id, push_if};
use mirecs_engine::target::{Opcode, PhysReg};

use crate::Spares;
use crate::cfg::Lacking;
use crate::spares::release_if_huge;

/// One operand that names a register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mention {
    /// The instruction.
    pub inst: Inst,
    /// The operand's index.
    pub operand: u32,
}

/// A physical register holds many values in turn, so it has no use list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("only a virtual register has a list of debug users")]
pub struct NotVirtual(pub PhysReg);

/// The lists that each register has.
#[derive(Clone, Copy)]
enum List {
    Definitions,
    Uses,
    /// One entry for each instruction, however many of its operands name the register.
    DebugUsers,
}

impl List {
    const COUNT: usize = 3;

    #[inline]
    fn of(self, reg: VirtReg) -> usize {
        reg.index() * Self::COUNT + self as usize
    }
}

/// Every mention of each virtual register, in layout order.
/// A pass that changes instructions removes this component.
#[derive(Clone, Debug, Default, Component)]
pub struct UseLists {
    lists: Groups<Mention>,
    register_count: usize,
    kills: Vec<(VirtReg, Inst)>,
    /// The registers whose debug users have changed. These are in `changed_users`, and no longer in `lists`.
    changed: FixedBitSet,
    changed_users: BTreeSet<(VirtReg, Inst)>,
}

impl UseLists {
    /// Analyses a function. [`UseListBuilder`] does so for many, without allocating.
    pub fn new(function: &Function) -> Self {
        let mut lists = Self::default();
        UseListBuilder::default().build(function, &mut lists);
        lists
    }

    /// One more than the highest virtual register that the function declares or mentions.
    #[inline]
    pub fn register_count(&self) -> usize {
        self.register_count
    }

    /// The operands that write `reg`.
    #[inline]
    pub fn definitions(&self, reg: VirtReg) -> &[Mention] {
        self.list(List::Definitions, reg)
    }

    /// The operands that read `reg`, those of debug instructions excepted.
    #[inline]
    pub fn uses(&self, reg: VirtReg) -> &[Mention] {
        self.list(List::Uses, reg)
    }

    /// The [`Self::uses`] of all registers that are marked `killed`, in layout order.
    pub(crate) fn kills(&self) -> &[(VirtReg, Inst)] {
        &self.kills
    }

    /// The debug instructions that name `reg` anywhere in the function, each once.
    pub fn debug_users(
        &self,
        reg: impl Into<Reg>,
    ) -> Result<impl Iterator<Item = Inst> + '_, NotVirtual> {
        Ok(self.debug_users_of(as_virtual(reg.into())?))
    }

    /// The debug instructions that name `reg` anywhere in `block`, each once.
    pub fn debug_users_in<R: Into<Reg>>(
        &self,
        function: &Function,
        block: Block,
        reg: R,
    ) -> Result<impl Iterator<Item = Inst> + use<'_, R>, NotVirtual> {
        Ok(self.debug_users_among(as_virtual(reg.into())?, function.inst_range(block)))
    }

    /// Makes the debug users of `from` name `to` instead: those in `block`, or else all of them.
    /// The lists stay right. Returns how many instructions changed.
    pub fn retarget_debug_users(
        &mut self,
        function: &mut Function,
        block: Option<Block>,
        from: impl Into<Reg>,
        to: impl Into<Reg>,
    ) -> Result<usize, NotVirtual> {
        let (from, to) = (as_virtual(from.into())?, as_virtual(to.into())?);
        if from == to {
            return Ok(0);
        }
        self.make_changeable(from);
        self.make_changeable(to);
        let rows = block.map_or(0..function.inst_count(), |block| function.inst_range(block));
        let users: Vec<_> = self.debug_users_among(from, rows).collect();
        for &user in &users {
            function.map_operands(user, |_, operand| match virtual_operand(operand) {
                Some((reg, old)) if reg == from => {
                    Operand::Reg(RegOperand { reg: to.into(), ..old })
                }
                _ => operand,
            });
            self.changed_users.remove(&(from, user));
            self.changed_users.insert((to, user));
        }
        Ok(users.len())
    }

    #[inline]
    pub(crate) fn debug_users_of(&self, reg: VirtReg) -> impl Iterator<Item = Inst> + '_ {
        self.debug_users_among(reg, 0..u32::MAX as usize)
    }

    #[inline]
    fn debug_users_among(
        &self,
        reg: VirtReg,
        rows: Range<usize>,
    ) -> impl Iterator<Item = Inst> + '_ {
        let is_changed = self.changed.contains(reg.index());
        let listed = if is_changed { &[] } else { self.list(List::DebugUsers, reg) };
        let place_of = |row| listed.partition_point(|user| user.inst.index() < row);
        let listed = listed[place_of(rows.start)..place_of(rows.end)].iter().map(|user| user.inst);
        let keys = (reg, Inst::new(rows.start))..(reg, Inst::new(rows.end));
        let changed = is_changed.then(|| self.changed_users.range(keys));
        listed.chain(changed.into_iter().flatten().map(|&(_, user)| user))
    }

    fn make_changeable(&mut self, reg: VirtReg) {
        if !self.changed.contains(reg.index()) {
            let users: Vec<_> = self.debug_users_of(reg).map(|user| (reg, user)).collect();
            self.changed_users.extend(users);
            self.changed.grow_and_insert(reg.index());
        }
    }

    #[inline]
    fn list(&self, list: List, reg: VirtReg) -> &[Mention] {
        if reg.index() < self.register_count { &self.lists[list.of(reg)] } else { &[] }
    }
}

fn as_virtual(reg: Reg) -> Result<VirtReg, NotVirtual> {
    match reg {
        Reg::Virtual(reg) => Ok(reg),
        Reg::Physical(reg) => Err(NotVirtual(reg)),
    }
}

/// The virtual register that an operand names, with the operand's details.
#[inline(always)]
pub(crate) fn virtual_operand(operand: Operand) -> Option<(VirtReg, RegOperand)> {
    match operand {
        Operand::Reg(details @ RegOperand { reg: Reg::Virtual(reg), .. }) => Some((reg, details)),
        _ => None,
    }
}

/// Whether an instruction only informs the debugger.
#[inline]
pub(crate) fn is_debug(opcode: Opcode) -> bool {
    (Opcode::DBG_VALUE..=Opcode::DBG_LABEL).contains(&opcode)
}

/// Scratch memory for working out [`UseLists`].
#[derive(Debug, Default)]
pub struct UseListBuilder {
    /// Each mention, with its list.
    mentions: Vec<(u32, Mention)>,
    debug_operands: Vec<(u32, Mention)>,
}

impl UseListBuilder {
    /// Analyses `function` into `lists`, whose memory is reused.
    pub fn build(&mut self, function: &Function, lists: &mut UseLists) {
        self.mentions.clear();
        lists.kills.clear();
        let mut register_count = function.virtual_registers.len();
        let columns = function.columns();
        // Growing as it fills would copy it several times.
        self.mentions.reserve(function.inst_count() * 2);
        for inst in function.all_insts() {
            let (first, rows) = (self.mentions.len(), columns.rows(inst));
            let is_debug = is_debug(columns.opcodes[inst.index()]);
            let reads = select_unpredictable(is_debug, List::DebugUsers, List::Uses);
            let mut add = |index: usize, reg: VirtReg, flags: RegFlags| {
                let is_def = flags.contains(RegFlags::DEF);
                let list = select_unpredictable(is_def, List::Definitions, reads);
                self.mentions.push((list.of(reg) as u32, Mention { inst, operand: index as u32 }));
                let is_kill = flags.contains(RegFlags::LAST) & matches!(list, List::Uses);
                push_if(&mut lists.kills, (reg, inst), is_kill);
                register_count = register_count.max(reg.index() + 1);
            };
            let pattern = columns.pattern(rows.clone());
            if rows.len() <= OperandPattern::LANES
                && pattern.indices_of(OperandKind::TiedVirtual).next().is_none()
            {
                for index in pattern.indices_of(OperandKind::Virtual) {
                    let operand = columns.row(rows.start + index);
                    add(index, VirtReg(operand.payload >> 8), operand.flags);
                }
            } else {
                for (index, operand) in (0..).zip(function.operands(inst)) {
                    if let Some((reg, details)) = virtual_operand(operand) {
                        add(index, reg, details.flags);
                    }
                }
            }
            if is_debug & (self.mentions.len() > first + 1) {
                self.debug_operands.extend(self.mentions.drain(first..));
                self.debug_operands.sort_unstable_by_key(|&(list, _)| list);
                self.debug_operands.dedup_by_key(|&mut (list, _)| list);
                self.mentions.append(&mut self.debug_operands);
            }
        }
        let mentions = self.mentions.iter().map(|&(list, mention)| (list as usize, mention));
        lists.lists.fill(register_count * List::COUNT, mentions);
        lists.register_count = register_count;
        lists.changed.clear();
        lists.changed_users.clear();
        release_if_huge(function, self);
    }
}

/// Gives [`UseLists`] to each function that lacks them.
pub fn analyse_uses(
    mut commands: Commands,
    functions: Query<(Entity, &Function), Lacking<UseLists>>,
    mut builder: Local<UseListBuilder>,
    mut spares: Spares<UseLists>,
) {
    for (entity, function) in &functions {
        let mut lists = spares.take();
        builder.build(function, &mut lists);
        commands.entity(entity).insert(lists);
    }
}
