//! What is learnt from one instruction for all that are like it.
//!
//! Most rules for operands depend only on the opcode and on the operands' kinds and flags, and a program has few such
//! patterns. Those rules are applied to the first instruction of each. Its recipe says what is left to check in every
//! one: which operands are registers, and which other rules depend on the operands' values.

use std::ops::Range;

use mirecs_engine::ir::{Columns, Function, Inst, Operand, OperandPattern, Reg, RegFlags};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Arch, Opcode, OpcodeFlags};

use super::ids::Limits;
use super::immediates::AddressForm;
use super::mentions::{Mention, Mentions, Terms};
use super::operands::{self, Shape};
use super::rules::Check;
use super::{Known, call_frames, forms, phis};
use crate::window::{Selection, Window};

/// Past either, all recipes are forgotten. That keeps a long-lived verifier small, whatever it is given.
const MOST_RECIPES: usize = 1 << 12;
const MOST_LIST_ROWS: usize = 1 << 16;
const BUCKETS: usize = 1 << 12;
const LANES: usize = OperandPattern::LANES;
/// How many physical and virtual registers a short instruction has at most.
const SHORT_PHYSICAL: usize = 6;
const SHORT_VIRTUAL: usize = 4;

/// Bits for the checks that only some instructions need.
pub(super) mod duty {
    /// One operand is an id.
    pub const ID: u8 = 1;
    /// Several are.
    pub const IDS: u8 = 1 << 1;
    pub const TIE: u8 = 1 << 2;
    pub const ADDRESS: u8 = 1 << 3;
    pub const TERMINATOR: u8 = 1 << 4;
    pub const CALL_FRAME: u8 = 1 << 5;
    /// It is a PHI, or has rules in `forms`.
    pub const FORM: u8 = 1 << 6;
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Key {
    /// Of the first eight operands.
    head: OperandPattern,
    /// The opcode, and above it the number of operands.
    shape: u32,
}

impl Key {
    #[inline(always)]
    fn of(columns: &Columns, opcode: Opcode, rows: Range<usize>) -> Self {
        let shape = ((rows.end - rows.start) as u32) << 16 | u32::from(opcode.0);
        Self { head: columns.pattern(rows), shape }
    }

    #[inline(always)]
    fn bucket(self) -> usize {
        let digest = self.head.digest().wrapping_add(u64::from(self.shape) << 13);
        (digest.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKETS.ilog2())) as usize
    }
}

/// The patterns of the operands after the first eight.
fn tail(columns: Columns, rows: Range<usize>) -> impl Iterator<Item = OperandPattern> {
    rows.clone().step_by(LANES).skip(1).map(move |first| columns.pattern(first..rows.end))
}

#[derive(Clone, Copy, Default)]
struct Recipe {
    key: Key,
    /// Where the [`tail`] starts in `tails`.
    tail: u32,
    /// Where the physical registers start in `templates`. The virtual ones follow.
    templates: u32,
    physical_count: u16,
    virtual_count: u16,
    /// Whether `key` says all, and these hold all the registers.
    is_short: bool,
    physical: [Mention; SHORT_PHYSICAL],
    virtuals: [Mention; SHORT_VIRTUAL],
    /// One more than the row of the next recipe in its bucket, or 0.
    next: u16,
    /// The operand for [`duty::ID`].
    id: u16,
    /// The use and the definition for [`duty::TIE`].
    tie: [u16; 2],
    address: AddressForm,
    duties: u8,
}

/// The patterns that have passed on one target, and those of the current window.
pub(super) struct Patterns {
    arch: Option<Arch>,
    /// One more than the row of each bucket's first recipe, or 0.
    buckets: Box<[u16; BUCKETS]>,
    recipes: Vec<Recipe>,
    tails: Vec<OperandPattern>,
    templates: Vec<Mention>,
    /// The registers of the instruction that is being learnt, each with its index.
    registers: Vec<(usize, Terms)>,
    /// Each lane's row of `recipes`, and its duties.
    rows: [u16; Window::SIZE],
    duties: [u8; Window::SIZE],
}

impl Default for Patterns {
    fn default() -> Self {
        /// About as many as a source file has.
        const USUAL: usize = 400;
        Self {
            arch: None,
            buckets: Box::new([0; BUCKETS]),
            recipes: Vec::with_capacity(USUAL),
            tails: Vec::new(),
            templates: Vec::with_capacity(USUAL * 4),
            registers: Vec::new(),
            rows: [0; Window::SIZE],
            duties: [0; Window::SIZE],
        }
    }
}

impl Patterns {
    pub(super) fn begin(&mut self, arch: Arch, mentions: &mut Mentions) {
        if self.arch.replace(arch).is_some_and(|last| last != arch) {
            self.forget();
            mentions.forget_demands();
        }
    }

    fn forget(&mut self) {
        self.buckets.fill(0);
        self.recipes.clear();
        self.tails.clear();
        self.templates.clear();
    }

    /// Finds or makes the recipe of each instruction, and lists their registers in `mentions`.
    pub(super) fn recognise(
        &mut self,
        check: &mut Check,
        mut insts: Selection,
        mentions: &mut Mentions,
    ) -> Known {
        let list_rows = self.templates.len() + self.tails.len();
        if self.recipes.len() > MOST_RECIPES || list_rows > MOST_LIST_ROWS {
            self.forget();
        }
        self.duties.fill(0);
        mentions.physical.clear();
        mentions.virtuals.clear();
        let function = check.function;
        loop {
            let other = match function.virtual_registers.is_empty() {
                true => self.recognise_short::<false>(function, &mut insts, mentions),
                false => self.recognise_short::<true>(function, &mut insts, mentions),
            };
            let Some(inst) = other else { return Some(()) };
            let row = self.find_or_learn(check, inst, mentions)?;
            let (recipe, first) = (&self.recipes[row], function.columns().rows(inst).start);
            self.rows[Window::lane(inst)] = row as u16;
            self.duties[Window::lane(inst)] = recipe.duties;
            let mut templates = self.templates[recipe.templates as usize..].iter();
            for (list, count) in [
                (&mut mentions.physical, usize::from(recipe.physical_count)),
                (&mut mentions.virtuals, usize::from(recipe.virtual_count)),
            ] {
                let mut pen = list.pen(count);
                templates.by_ref().take(count).for_each(|it| pen.push_if(true, it.at(inst, first)));
            }
        }
    }

    /// Does that for as long as each has a short recipe at the head of its bucket. Returns the first that has none.
    #[inline(never)]
    fn recognise_short<const HAS_VIRTUALS: bool>(
        &mut self,
        function: &Function,
        insts: &mut Selection,
        mentions: &mut Mentions,
    ) -> Option<Inst> {
        let (columns, buckets, recipes) = (function.columns(), &*self.buckets, &*self.recipes);
        let mut physical = mentions.physical.pen(SHORT_PHYSICAL * Window::SIZE);
        let mut virtuals = mentions.virtuals.pen(SHORT_VIRTUAL * Window::SIZE);
        let mut rest = *insts;
        while let Some(inst) = rest.next() {
            let rows = columns.rows(inst);
            let key = Key::of(&columns, columns.opcodes[inst.index()], rows.clone());
            let row = usize::from(buckets[key.bucket()]).wrapping_sub(1);
            let serves = |it: &&Recipe| {
                it.key == key && it.is_short && (HAS_VIRTUALS || it.virtual_count == 0)
            };
            let Some(recipe) = recipes.get(row).filter(serves) else {
                *insts = rest;
                return Some(inst);
            };
            let placed = |template: Mention| template.at(inst, rows.start);
            physical.push_first(recipe.physical_count.into(), recipe.physical.map(placed));
            if HAS_VIRTUALS {
                virtuals.push_first(recipe.virtual_count.into(), recipe.virtuals.map(placed));
            }
            self.rows[Window::lane(inst)] = row as u16;
            self.duties[Window::lane(inst)] = recipe.duties;
        }
        None
    }

    fn find_or_learn(
        &mut self,
        check: &mut Check,
        inst: Inst,
        mentions: &mut Mentions,
    ) -> Known<usize> {
        let columns = check.function.columns();
        let rows = columns.rows(inst);
        let key = Key::of(&columns, check.function.opcode(inst), rows.clone());
        let (mut link, mut last) = (self.buckets[key.bucket()], None);
        while let Some(row) = usize::from(link).checked_sub(1) {
            let recipe = &self.recipes[row];
            let known = &self.tails[recipe.tail as usize..];
            if recipe.key == key && tail(columns, rows.clone()).zip(known).all(|(a, &b)| a == b) {
                return Some(row);
            }
            (link, last) = (recipe.next, Some(row));
        }

        // The mentions will show whether the registers exist.
        let operands = columns.operands(inst);
        operands.iter().all(|operand| check.limits.admit(operand)).then_some(())?;
        let faults = check.found.len();
        let mut recipe = Recipe { key, tail: self.tails.len() as u32, ..Recipe::default() };
        let is_typical = self.study(check, inst, &mut recipe);
        self.add_templates(check, inst, &mut recipe, mentions);
        self.recipes.push(recipe);
        // Any other recipe serves this once. The first to be met are the commonest, so a new one goes last.
        if is_typical && check.found.len() == faults {
            self.tails.extend(tail(columns, rows));
            let link = self.recipes.len() as u16;
            *last.map_or(&mut self.buckets[key.bucket()], |row| &mut self.recipes[row].next) = link;
        }
        Some(self.recipes.len() - 1)
    }

    /// Applies the rules that no duty or mention covers, and says whether their verdict holds for the whole pattern.
    fn study(&mut self, check: &mut Check, inst: Inst, recipe: &mut Recipe) -> bool {
        let (function, target) = (check.function, check.target);
        let (shape, opcode) = (Shape::of(check, inst), function.opcode(inst));
        let (mut is_typical, mut id_count) = (true, 0);
        self.registers.clear();
        let stored = function.columns().operands(inst);
        for index in 0..stored.count() {
            let operand = function.operand(inst, index).expect("it has that many");
            let Operand::Reg(register) = operand else {
                is_typical &= shape.check_other(check, index, operand);
                if let Operand::Mask(_) | Operand::CustomMask(_) = operand {
                    self.registers
                        .push((index, Terms { needs_decoding: true, ..Terms::default() }));
                } else if check.limits.get(stored.at(index).kind) != Limits::NONE {
                    (recipe.id, id_count) = (index as u16, id_count + 1);
                }
                continue;
            };
            let class = shape.check_register(check, index, register);
            let is_virtual = matches!(register.reg, Reg::Virtual(_));
            let needs_decoding = register.tied_def.is_some();
            let terms = Terms { class, implied: None, is_virtual, needs_decoding };
            self.registers.push((index, terms));
            is_typical &= !needs_decoding;
            match shape.tied_to(index).filter(|_| !is_virtual) {
                Some(def) if is_typical && recipe.duties == 0 && def < index => {
                    (recipe.tie, recipe.duties) = ([index as u16, def as u16], duty::TIE);
                }
                Some(def) => {
                    operands::check_tie(check, inst, index, def);
                    is_typical = false;
                }
                None => {}
            }
        }
        shape.check_count(check);
        for (reg, is_def) in shape.implied() {
            let stands_for_it = |(index, terms): &&mut (usize, Terms)| {
                terms.class.is_none()
                    && terms.implied.is_none()
                    && function.operand(inst, *index).is_some_and(operands::names(reg, is_def))
            };
            if let Some((_, terms)) = self.registers.iter_mut().find(stands_for_it) {
                terms.implied = Some(reg);
            } else {
                operands::check_implicit(check, inst, reg, is_def);
                is_typical = false;
            }
        }
        forms::check_copy(check, inst);

        recipe.address = AddressForm::of(target, opcode);
        let duties = [
            (id_count == 1, duty::ID),
            (id_count > 1, duty::IDS),
            (recipe.address != AddressForm::None, duty::ADDRESS),
            (target.flags(opcode).contains(OpcodeFlags::TERMINATOR), duty::TERMINATOR),
            (call_frames::opcodes(target.arch()).contains(&opcode), duty::CALL_FRAME),
            (phis::is_phi(opcode) || forms::has_rules(opcode), duty::FORM),
        ];
        duties.iter().for_each(|&(applies, duty)| recipe.duties |= duty * u8::from(applies));
        is_typical
    }

    fn add_templates(
        &mut self,
        check: &Check,
        inst: Inst,
        recipe: &mut Recipe,
        mentions: &mut Mentions,
    ) {
        // A PHI reads its inputs in other blocks.
        let is_phi = phis::is_phi(check.function.opcode(inst));
        let assumed = if is_phi { RegFlags::INTERNAL } else { RegFlags::empty() };
        recipe.templates = self.templates.len() as u32;
        recipe.is_short = check.function.operand_count(inst) <= LANES;
        for (is_virtual, count, short) in [
            (false, &mut recipe.physical_count, &mut recipe.physical[..]),
            (true, &mut recipe.virtual_count, &mut recipe.virtuals[..]),
        ] {
            for &(index, terms) in self.registers.iter().filter(|it| it.1.is_virtual == is_virtual)
            {
                let template = mentions.template(check.target, index, terms, assumed);
                self.templates.push(template);
                match short.get_mut(usize::from(*count)) {
                    Some(place) => *place = template,
                    None => recipe.is_short = false,
                }
                *count += 1;
            }
        }
    }

    /// The instructions of the window last recognised that have a duty.
    #[inline(always)]
    pub(super) fn with(&self, window: Window, duty: u8) -> Selection {
        window.marked(&self.duties, duty)
    }

    /// Checks the ids, ties and addresses of the window last recognised.
    #[inline(never)]
    pub(super) fn check_values(&self, check: &mut Check, window: Window) -> Known {
        let columns = check.function.columns();
        let recipe = |inst| &self.recipes[usize::from(self.rows[Window::lane(inst)])];
        for inst in self.with(window, duty::ID) {
            check.limits.admit(columns.operand(inst, recipe(inst).id.into())).then_some(())?;
        }
        for inst in self.with(window, duty::IDS) {
            columns.operands(inst).iter().all(|it| check.limits.admit(it)).then_some(())?;
        }
        for inst in self.with(window, duty::TIE) {
            let [index, def] = recipe(inst).tie.map(usize::from);
            let (read, written) = (columns.operand(inst, index), columns.operand(inst, def));
            if (read.kind, read.payload) != (written.kind, written.payload) {
                operands::check_tie(check, inst, index, def);
            }
        }
        for inst in self.with(window, duty::ADDRESS) {
            recipe(inst).address.check(check, columns.operands(inst), inst);
        }
        Some(())
    }
}
