//! Instructions for x86-64. Most overwrite their first operand, which the allocator copies if need be.

use mirecs::builder::{FunctionBuilder, Label, NO_REG, Operands, Ty, Value, fixed};
use mirecs::engine::{opcodes, registers};

use super::ast::{Comparison, Operator, Type};
use super::lower::{Machine, Right};

opcodes!(X86_64:
    MOV64ri, MOV64ri32, MOVSDrm_alt, MOVSDto64rr, CVTSI642SDrr, CVTTSD2SI64rr, CMOV64rr, CMOV64rm,
    ADC64ri32, ADD64rr, ADD64ri32, SUB64rr, SUB64ri32, IMUL64rr, IMUL64rri32, CQO, IDIV64r,
    AND64rr, AND64ri32, OR64rr, OR64ri32, XOR64rr, XOR64ri32, SHL64rCL, SHL64ri, SAR64rCL, SAR64ri,
    ADDSDrr, SUBSDrr, MULSDrr, DIVSDrr, ADDSDrm, SUBSDrm, MULSDrm, DIVSDrm,
    CMP64rr, CMP64ri32, TEST64rr, UCOMISDrr, UCOMISDrm, CMPSDrri, JCC_1, JMP_1,
);
registers!(X86_64: RAX, RCX, RDX, RIP);

const ABOVE_OR_EQUAL: u8 = 3;
const EQUAL: u8 = 4;
const NOT_EQUAL: u8 = 5;
const BELOW_OR_EQUAL: u8 = 6;
const ABOVE: u8 = 7;
const UNORDERED: u8 = 10;
const LESS: u8 = 12;
const GREATER_OR_EQUAL: u8 = 13;
const LESS_OR_EQUAL: u8 = 14;
const GREATER: u8 = 15;

pub struct X86;

fn immediate(operand: Right) -> Option<i32> {
    match operand {
        Right::Int(constant) => constant.try_into().ok(),
        _ => None,
    }
}

/// A memory operand that holds these bits.
fn in_memory(f: &mut FunctionBuilder, bits: u64) -> impl Operands + use<> {
    (RIP, 1, NO_REG, f.constant(&[bits]), NO_REG)
}

impl X86 {
    fn divide(&self, f: &mut FunctionBuilder, operator: Operator, a: Value, b: Right) -> Value {
        let (can_trap, b) =
            (matches!(b, Right::Value(_) | Right::Int(-1 | 0)), self.in_register(f, b));
        let (mut dividend, mut divisor) = (a, b);
        if can_trap {
            // Dividing by 0 or -1 gives the same as multiplying, so divide that product by 1.
            let (product, one) = (f.value(IMUL64rr, (a, b)), self.int(f, 1));
            let successor = f.value(ADD64ri32, (b, 1));
            f.inst(CMP64ri32, (successor, 1));
            dividend = f.value(CMOV64rr, (a, product, BELOW_OR_EQUAL));
            divisor = f.value(CMOV64rr, (b, one, BELOW_OR_EQUAL));
        }
        f.inst(CQO, fixed(dividend, RAX));
        f.inst(IDIV64r, divisor);
        if operator == Operator::Divide {
            f.read(RAX, Ty::I64)
        } else if !can_trap {
            f.read(RDX, Ty::I64)
        } else {
            let quotient = f.read(RAX, Ty::I64);
            let multiple = f.value(IMUL64rr, (quotient, b));
            f.value(SUB64rr, (a, multiple))
        }
    }
}

impl Machine for X86 {
    fn int(&self, f: &mut FunctionBuilder, constant: i64) -> Value {
        f.value(if i32::try_from(constant).is_ok() { MOV64ri32 } else { MOV64ri }, constant)
    }

    fn float(&self, f: &mut FunctionBuilder, constant: f64) -> Value {
        let bits = in_memory(f, constant.to_bits());
        f.value(MOVSDrm_alt, bits)
    }

    fn convert(&self, f: &mut FunctionBuilder, to: Type, value: Value) -> Value {
        if to == Type::Float {
            return f.value(CVTSI642SDrr, value);
        }
        let [limit, zero] = [(i64::MAX as f64).to_bits(), 0].map(|bits| in_memory(f, bits));
        f.inst(UCOMISDrm, (value, limit));
        // The instruction gives the lowest integer for anything out of range.
        let truncated = f.value(CVTTSD2SI64rr, value);
        let ordered = f.value(CMOV64rm, (truncated, zero, UNORDERED));
        // The carry is clear only from the limit up, where one less wraps to the highest integer.
        f.value(ADC64ri32, (ordered, -1))
    }

    fn int_binary(&self, f: &mut FunctionBuilder, operator: Operator, a: Value, b: Right) -> Value {
        let (with_register, with_immediate) = match operator {
            Operator::Add => (ADD64rr, ADD64ri32),
            Operator::Subtract => (SUB64rr, SUB64ri32),
            Operator::Multiply => (IMUL64rr, IMUL64rri32),
            Operator::Divide | Operator::Remainder => return self.divide(f, operator, a, b),
            Operator::And => (AND64rr, AND64ri32),
            Operator::Or => (OR64rr, OR64ri32),
            Operator::Xor => (XOR64rr, XOR64ri32),
            Operator::ShiftLeft => (SHL64rCL, SHL64ri),
            Operator::ShiftRight => (SAR64rCL, SAR64ri),
        };
        let is_shift = matches!(operator, Operator::ShiftLeft | Operator::ShiftRight);
        if let Some(b) = immediate(b) {
            return f.value(with_immediate, (a, if is_shift { b & 63 } else { b }));
        }
        let b = self.in_register(f, b);
        if is_shift {
            f.value(with_register, (a, fixed(b, RCX)))
        } else {
            f.value(with_register, (a, b))
        }
    }

    fn float_binary(
        &self,
        f: &mut FunctionBuilder,
        operator: Operator,
        a: Value,
        b: Right,
    ) -> Value {
        let (with_register, with_memory) = match operator {
            Operator::Add => (ADDSDrr, ADDSDrm),
            Operator::Subtract => (SUBSDrr, SUBSDrm),
            Operator::Multiply => (MULSDrr, MULSDrm),
            Operator::Divide => (DIVSDrr, DIVSDrm),
            _ => unreachable!("the parser allows {operator:?} only on ints"),
        };
        if let Right::Float(b) = b {
            let b = in_memory(f, b.to_bits());
            return f.value(with_memory, (a, b));
        }
        let b = self.in_register(f, b);
        f.value(with_register, (a, b))
    }

    fn int_compare(&self, f: &mut FunctionBuilder, test: Comparison, a: Value, b: Right) -> u8 {
        if let Some(b) = immediate(b) {
            f.inst(CMP64ri32, (a, b));
        } else {
            let b = self.in_register(f, b);
            f.inst(CMP64rr, (a, b));
        }
        match test {
            Comparison::Equal => EQUAL,
            Comparison::NotEqual => NOT_EQUAL,
            Comparison::Less => LESS,
            Comparison::LessOrEqual => LESS_OR_EQUAL,
            Comparison::Greater => GREATER,
            Comparison::GreaterOrEqual => GREATER_OR_EQUAL,
        }
    }

    fn float_compare(&self, f: &mut FunctionBuilder, test: Comparison, a: Value, b: Value) -> u8 {
        // After `ucomisd` a NaN looks both below and equal, so only "above" can be trusted.
        let (operands, code) = match test {
            Comparison::Less => ((b, a), ABOVE),
            Comparison::LessOrEqual => ((b, a), ABOVE_OR_EQUAL),
            Comparison::Greater => ((a, b), ABOVE),
            Comparison::GreaterOrEqual => ((a, b), ABOVE_OR_EQUAL),
            Comparison::Equal | Comparison::NotEqual => {
                const ONES_IF_EQUAL: u8 = 0;
                let mask = f.value(CMPSDrri, (a, b, ONES_IF_EQUAL));
                let mask = f.value(MOVSDto64rr, mask);
                f.inst(TEST64rr, (mask, mask));
                return if test == Comparison::Equal { NOT_EQUAL } else { EQUAL };
            }
        };
        f.inst(UCOMISDrr, operands);
        code
    }

    fn branch(&self, f: &mut FunctionBuilder, code: u8, target: Label) {
        f.inst(JCC_1, (target, code));
    }

    fn jump(&self, f: &mut FunctionBuilder, target: Label) {
        f.inst(JMP_1, target);
    }
}
