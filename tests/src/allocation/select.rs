//! The instructions of a [`super::Sample`], on either target. They are chosen to vary, not to be good.

use mirecs_engine::builder::{
    Address, FunctionBuilder, Label, NO_REG, Operands, Slot, Ty, Value, fixed, part, subreg,
};
use mirecs_engine::target::Arch;

use super::Operator;

pub(super) struct Selector<'a, 'f>(pub &'a mut FunctionBuilder<'f>);

impl Selector<'_, '_> {
    fn is_x86(&self) -> bool {
        self.0.triple().arch == Arch::X86_64
    }

    fn either(&self, x86: &'static str, aarch64: &'static str) -> &'static str {
        if self.is_x86() { x86 } else { aarch64 }
    }

    /// For the opcodes that state no class.
    fn typed(&mut self, ty: Ty, opcode: &str, operands: impl Operands) -> Value {
        let result = self.0.register(ty);
        self.0.inst(opcode, (result, operands));
        result
    }

    pub(super) fn constant(&mut self, word: u64) -> Value {
        self.0.value(self.either("MOV64ri", "MOVi64imm"), word)
    }

    pub(super) fn compute(&mut self, operator: Operator, a: Value, b: Value) -> Value {
        let (is_x86, f) = (self.is_x86(), &mut *self.0);
        match (operator, is_x86) {
            (Operator::Subtract, true) => f.value("SUB64rr", (a, b)),
            (Operator::Subtract, false) => f.value("SUBXrr", (a, b)),
            (Operator::Rotate, true) => f.value("ROR64rCL", (a, fixed(b, "$rcx"))),
            (Operator::Rotate, false) => f.value("RORVXr", (a, b)),
            (Operator::Multiply, true) => {
                f.inst("MUL64r", (b, fixed(a, "$rax")));
                let halves = [f.read("$rax", Ty::I64), f.read("$rdx", Ty::I64)];
                f.value("ADD64rr", halves)
            }
            (Operator::Multiply, false) => {
                let high = f.value("UMULHrr", (a, b));
                f.value("MADDXrrr", (a, b, high))
            }
        }
    }

    /// As [`super::word`].
    pub(super) fn word(&mut self, ty: Ty, value: Value) -> Value {
        match ty {
            Ty::I64 => value,
            Ty::F64 => self.typed(Ty::I64, "COPY", value),
            Ty::F32 => {
                let bits = self.typed(Ty::I32, "COPY", value);
                self.word(Ty::I32, bits)
            }
            Ty::I32 => {
                let low = match self.is_x86() {
                    true => self.0.value("MOV32rr", value),
                    false => self.0.value("ORRWrs", ("$wzr", value, 0)),
                };
                self.typed(
                    Ty::I64,
                    "SUBREG_TO_REG",
                    (0, low, subreg(self.either("sub_32bit", "sub_32"))),
                )
            }
            Ty::V128 => {
                let opcode = self.either("PEXTRQrri", "UMOVvi64");
                let [low, high] = [0, 1].map(|lane| self.0.value(opcode, (value, lane)));
                self.compute(Operator::Subtract, low, high)
            }
        }
    }

    /// As [`super::fit`].
    pub(super) fn fit(&mut self, ty: Ty, low: Value, high: Value) -> Value {
        match ty {
            Ty::I64 => low,
            Ty::F64 => self.typed(ty, "COPY", low),
            Ty::I32 => self.typed(ty, "COPY", part(low, self.either("sub_32bit", "sub_32"))),
            Ty::F32 => {
                let bits = self.fit(Ty::I32, low, high);
                self.typed(ty, "COPY", bits)
            }
            Ty::V128 if self.is_x86() => {
                let lanes = [low, high].map(|word| self.0.value("MOV64toPQIrr", word));
                self.0.value("PUNPCKLQDQrr", lanes)
            }
            Ty::V128 => {
                let (rest, low) =
                    (self.typed(ty, "IMPLICIT_DEF", ()), self.fit(Ty::F64, low, high));
                let vector = self.typed(ty, "INSERT_SUBREG", (rest, low, subreg("dsub")));
                self.0.value("INSvi64gpr", (vector, 1, high))
            }
        }
    }

    pub(super) fn address(&mut self, symbol: Address) -> Value {
        match self.is_x86() {
            true => self.0.value("LEA64r", ("$rip", 1, NO_REG, symbol, NO_REG)),
            false => self.0.value("ADR", symbol),
        }
    }

    fn masked(&mut self, value: Value, mask: u32) -> Value {
        let mask = self.constant(mask.into());
        self.0.value(self.either("AND64rr", "ANDXrr"), (value, mask))
    }

    pub(super) fn misalignment(&mut self, slot: Slot, alignment: u32) -> Value {
        let address = match self.is_x86() {
            true => self.0.value("LEA64r", (slot, 1, NO_REG, 0, NO_REG)),
            false => self.0.value("ADDXri", (slot, 0, 0)),
        };
        self.masked(address, alignment - 1)
    }

    /// With the offset in an index register.
    pub(super) fn store(&mut self, slot: Slot, offset: u32, word: Value) {
        let index = self.constant(offset.into());
        match self.is_x86() {
            true => self.0.inst("MOV64mr", (slot, 1, index, 0, NO_REG, word)),
            false => self.0.inst("STRXroX", (word, slot, index, 0, 0)),
        };
    }

    /// With the offset in the instruction.
    pub(super) fn load(&mut self, slot: Slot, offset: u32) -> Value {
        match self.is_x86() {
            true => self.0.value("MOV64rm", (slot, 1, NO_REG, offset, NO_REG)),
            false => self.0.value("LDRXui", (slot, offset / 8)),
        }
    }

    /// A `FAKE_USE` of the value and the variable's number, then an instruction that does nothing.
    pub(super) fn witness(&mut self, value: Value, variable: usize) {
        self.0.inst("FAKE_USE", (value, variable));
        self.0.inst(self.either("NOOP", "NOP"), ());
    }

    pub(super) fn branch_if_zero(&mut self, value: Value, to: Label) {
        const EQUAL: u8 = 4;
        if self.is_x86() {
            self.0.inst("TEST64rr", (value, value));
            self.0.inst("JCC_1", (to, EQUAL));
        } else {
            self.0.inst("CBZX", (value, to));
        }
    }

    /// Goes to the target that the selector's low bits choose. The block that follows is `next`.
    pub(super) fn switch(&mut self, selector: Value, targets: &[Label], next: Label) {
        let index = self.masked(selector, targets.len() as u32 - 1);
        if let [_, _, _, ..] = targets {
            let table = self.0.jump_table(targets);
            let table = self.address(table);
            if self.is_x86() {
                self.0.inst("JMP64m", (table, 8, index, 0, NO_REG));
            } else {
                let target = self.0.value("LDRXroX", (table, index, 0, 1));
                self.0.inst("BR", target);
            }
            return;
        }
        if let [first, _] = *targets {
            self.branch_if_zero(index, first);
        }
        if let Some(&last) = targets.last().filter(|&&last| last != next) {
            self.0.inst(self.either("JMP_1", "B"), last);
        }
    }
}
