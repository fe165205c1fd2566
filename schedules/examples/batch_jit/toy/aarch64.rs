//! Instructions for AArch64. `MOVi64imm` and the `Xrr` forms are pseudos that mirecs expands.

use mirecs::builder::{FunctionBuilder, Label, Value};
use mirecs::engine::{opcodes, registers};

use super::ast::{Comparison, Operator, Type};
use super::lower::{Machine, Right};

opcodes!(AARCH64:
    MOVi64imm, FMOVXDr, SCVTFUXDri, FCVTZSUXDr, ADDXrr, ADDXri, SUBXrr, SUBXri, MADDXrrr, MSUBXrrr,
    SDIVXr, ANDXrr, ORRXrr, EORXrr, LSLVXr, ASRVXr, FADDDrr, FSUBDrr, FMULDrr, FDIVDrr,
    SUBSXrr, SUBSXri, FCMPDrr, Bcc, B,
);
registers!(AARCH64: XZR);

const EQUAL: u8 = 0;
const NOT_EQUAL: u8 = 1;
const MINUS: u8 = 4;
const LOWER_OR_SAME: u8 = 9;
const GREATER_OR_EQUAL: u8 = 10;
const LESS: u8 = 11;
const GREATER: u8 = 12;
const LESS_OR_EQUAL: u8 = 13;

/// The shift that follows a 12-bit immediate.
const UNSHIFTED: u8 = 0;

pub struct AArch64;

fn condition_code(test: Comparison, ty: Type) -> u8 {
    match (test, ty) {
        (Comparison::Equal, _) => EQUAL,
        (Comparison::NotEqual, _) => NOT_EQUAL,
        (Comparison::Less, Type::Int) => LESS,
        (Comparison::LessOrEqual, Type::Int) => LESS_OR_EQUAL,
        // Those two would hold for a NaN.
        (Comparison::Less, Type::Float) => MINUS,
        (Comparison::LessOrEqual, Type::Float) => LOWER_OR_SAME,
        (Comparison::Greater, _) => GREATER,
        (Comparison::GreaterOrEqual, _) => GREATER_OR_EQUAL,
    }
}

impl Machine for AArch64 {
    fn int(&self, f: &mut FunctionBuilder, constant: i64) -> Value {
        f.value(MOVi64imm, constant)
    }

    fn float(&self, f: &mut FunctionBuilder, constant: f64) -> Value {
        let bits = f.value(MOVi64imm, constant.to_bits());
        f.value(FMOVXDr, bits)
    }

    fn convert(&self, f: &mut FunctionBuilder, to: Type, value: Value) -> Value {
        f.value(if to == Type::Float { SCVTFUXDri } else { FCVTZSUXDr }, value)
    }

    fn int_binary(&self, f: &mut FunctionBuilder, operator: Operator, a: Value, b: Right) -> Value {
        let b = match (operator, b) {
            (Operator::Add, Right::Int(b @ 0..4096)) => {
                return f.value(ADDXri, (a, b, UNSHIFTED));
            }
            (Operator::Subtract, Right::Int(b @ 0..4096)) => {
                return f.value(SUBXri, (a, b, UNSHIFTED));
            }
            _ => self.in_register(f, b),
        };
        let opcode = match operator {
            Operator::Add => ADDXrr,
            Operator::Subtract => SUBXrr,
            Operator::Multiply => return f.value(MADDXrrr, (a, b, XZR)),
            Operator::Divide => SDIVXr,
            Operator::Remainder => {
                let quotient = f.value(SDIVXr, (a, b));
                return f.value(MSUBXrrr, (quotient, b, a));
            }
            Operator::And => ANDXrr,
            Operator::Or => ORRXrr,
            Operator::Xor => EORXrr,
            Operator::ShiftLeft => LSLVXr,
            Operator::ShiftRight => ASRVXr,
        };
        f.value(opcode, (a, b))
    }

    fn float_binary(
        &self,
        f: &mut FunctionBuilder,
        operator: Operator,
        a: Value,
        b: Right,
    ) -> Value {
        let b = self.in_register(f, b);
        let opcode = match operator {
            Operator::Add => FADDDrr,
            Operator::Subtract => FSUBDrr,
            Operator::Multiply => FMULDrr,
            Operator::Divide => FDIVDrr,
            _ => unreachable!("the parser allows {operator:?} only on ints"),
        };
        f.value(opcode, (a, b))
    }

    fn int_compare(&self, f: &mut FunctionBuilder, test: Comparison, a: Value, b: Right) -> u8 {
        if let Right::Int(b @ 0..4096) = b {
            f.inst(SUBSXri, (XZR, a, b, UNSHIFTED));
        } else {
            let b = self.in_register(f, b);
            f.inst(SUBSXrr, (XZR, a, b));
        }
        condition_code(test, Type::Int)
    }

    fn float_compare(&self, f: &mut FunctionBuilder, test: Comparison, a: Value, b: Value) -> u8 {
        f.inst(FCMPDrr, (a, b));
        condition_code(test, Type::Float)
    }

    fn branch(&self, f: &mut FunctionBuilder, code: u8, target: Label) {
        f.inst(Bcc, (code, target));
    }

    fn jump(&self, f: &mut FunctionBuilder, target: Label) {
        f.inst(B, target);
    }
}
