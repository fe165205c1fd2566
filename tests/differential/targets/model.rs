//! Predicts registers and memory from an instruction's definitions and effects alone.

use mirecs_engine::ir::{Function, Inst, Operand};
use mirecs_engine::target::effects::{
    Address, Effect, Stored, Upper, effects, keeps_rest_of_root, zeroes_upper_half,
};
use mirecs_engine::target::{PhysReg, RootReg, Target};
use std::ops::Range;

use super::cases::{WINDOW, WINDOW_BYTES};

/// Where things are in the runner's state: each root in turn, and then the window of memory.
pub struct Layout {
    target: &'static Target,
    root_starts: Vec<usize>,
}

/// A state in which some bytes could be anything.
pub type Prediction = Vec<Option<u8>>;

impl Layout {
    pub fn new(target: &'static Target) -> Self {
        let mut root_starts = vec![0];
        for root in 0..target.root_count() {
            root_starts
                .push(root_starts[root] + usize::from(target.root_bytes(RootReg(root as u8))));
        }
        Self { target, root_starts }
    }

    pub fn window(&self) -> Range<usize> {
        let start = self.root_starts[self.target.root_count()];
        start..start + WINDOW_BYTES
    }

    pub fn root(&self, root: usize) -> Range<usize> {
        self.root_starts[root]..self.root_starts[root + 1]
    }

    pub fn root_of(&self, reg: PhysReg) -> Range<usize> {
        self.root(self.target.reg_part(reg).unwrap().root.index())
    }

    fn low_bytes(&self, reg: PhysReg, bytes: u8) -> Range<usize> {
        let start =
            self.root_of(reg).start + usize::from(self.target.reg_part(reg).unwrap().offset);
        start..start + usize::from(bytes)
    }

    /// Names a byte of the state.
    pub fn describe(&self, byte: usize) -> String {
        let root = self.root_starts.partition_point(|&start| start <= byte) - 1;
        let owner = if root == self.target.root_count() {
            "memory"
        } else {
            self.target.reg_name(self.target.root_reg(RootReg(root as u8)))
        };
        format!("byte {} of {owner}", byte - self.root_starts[root])
    }

    /// The state after `inst`.
    pub fn predict(&self, function: &Function, inst: Inst, before: &[u8]) -> Prediction {
        let mut step =
            Step { layout: self, before, after: before.iter().copied().map(Some).collect() };
        for def in function.defs(inst).filter_map(|def| Operand::Reg(def).as_physical()) {
            if keeps_rest_of_root(function, inst, def) {
                step.after[self.low_bytes(def, self.target.reg_part(def).unwrap().bytes)]
                    .fill(None);
                continue;
            }
            let written = self.target.written_roots(def);
            for root in (0..self.target.root_count()).filter(|root| written >> root & 1 != 0) {
                step.after[self.root(root)].fill(None);
            }
            if zeroes_upper_half(function, inst, def) {
                step.after[self.root_of(def)][4..].fill(Some(0));
            }
        }
        effects(function, inst, |effect| step.apply(effect));
        step.after
    }
}

struct Step<'a> {
    layout: &'a Layout,
    before: &'a [u8],
    after: Prediction,
}

impl Step<'_> {
    fn apply(&mut self, effect: Effect) {
        let (layout, before) = (self.layout, self.before);
        match effect {
            Effect::Copy { to, from, bytes, upper } => {
                self.set(to, &before[layout.low_bytes(from, bytes)], upper)
            }
            Effect::Constant { to, value, bytes } => {
                self.write(layout.root_of(to).start, &widen(value, bytes.into()))
            }
            Effect::Insert { to, keep, value } => self.set_word(to, self.word(to) & keep | value),
            Effect::Offset { to, from, amount } => {
                self.set_word(to, self.word(from).wrapping_add_signed(amount))
            }
            // The low bits are not predicted, but no case aligns to more than 2^56.
            Effect::Align { to, from } => {
                self.after[layout.root_of(to)][7] = Some((self.word(from) >> 56) as u8)
            }
            Effect::Load { to, address, bytes, upper } => {
                if let Some(start) = self.locate(address) {
                    self.set(to, &before[start..][..bytes.into()], upper);
                }
            }
            Effect::Store { value, address, bytes } => match (self.locate(address), bytes, value) {
                (None, ..) => self.after[layout.window()].fill(None),
                (Some(start), None, _) => self.after[start..].fill(None),
                (Some(start), Some(bytes), Stored::Unknown) => {
                    self.after[start..][..bytes as usize].fill(None)
                }
                (Some(start), Some(bytes), Stored::Constant(value)) => {
                    self.write(start, &widen(value, bytes as usize))
                }
                (Some(start), Some(bytes), Stored::Register(reg)) => {
                    self.write(start, &before[layout.low_bytes(reg, bytes as u8)])
                }
            },
        }
    }

    fn word(&self, reg: PhysReg) -> u64 {
        u64::from_le_bytes(*self.before[self.layout.root_of(reg)].first_chunk().unwrap())
    }

    fn locate(&self, address: Address) -> Option<usize> {
        (!address.indexed).then(|| {
            let offset = self.word(address.base).wrapping_add_signed(address.offset) - WINDOW;
            self.layout.window().start + offset as usize
        })
    }

    fn write(&mut self, start: usize, bytes: &[u8]) {
        self.after[start..][..bytes.len()]
            .iter_mut()
            .zip(bytes)
            .for_each(|(to, &byte)| *to = Some(byte));
    }

    fn set(&mut self, to: PhysReg, bytes: &[u8], upper: Upper) {
        if upper == Upper::Zero {
            self.after[self.layout.root_of(to)].fill(Some(0));
        }
        self.write(self.layout.low_bytes(to, 0).start, bytes);
    }

    fn set_word(&mut self, to: PhysReg, value: u64) {
        self.set(to, &value.to_le_bytes(), Upper::Zero);
    }
}

fn widen(value: u64, bytes: usize) -> Vec<u8> {
    let mut widened = value.to_le_bytes().to_vec();
    widened.resize(bytes, 0);
    widened
}
