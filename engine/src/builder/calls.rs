//! Parameters, calls and returns under the platform's C convention: System V or AAPCS64.

use smallvec::SmallVec;

use super::{
    Address, FunctionBuilder, NO_REG, Named, Operands, Value, implicit, implicit_def, undef,
};
use crate::ir::FrameObject;
use crate::target::{Arch, ObjectFormat, Opcode, PhysReg, RegClass, Target};

/// The type of a parameter or a result. It also names the register class that holds it, on either target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// A 32-bit integer. A narrower one is passed as this, once extended.
    I32,
    /// A 64-bit integer or a pointer.
    I64,
    /// A `float`.
    F32,
    /// A `double`.
    F64,
    /// A 128-bit vector.
    V128,
}

impl Ty {
    const ALL: [Self; 5] = [Self::I32, Self::I64, Self::F32, Self::F64, Self::V128];

    fn bytes(self) -> u32 {
        [4, 8, 4, 8, 16][self as usize]
    }

    fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }
}

impl Named<RegClass> for Ty {
    #[inline]
    fn resolve(self, target: &Target) -> Result<RegClass, String> {
        Ok(Convention::of(target).types[self as usize].class)
    }
}

/// What can be called: an [`Address`], text such as `"@name"`, or a [`Value`] that holds an address.
pub trait Callee: Operands {
    /// Whether it is a register.
    const IS_INDIRECT: bool = false;
}

impl Callee for Address {}
impl Callee for &str {}
impl Callee for String {}
impl Callee for Value {
    const IS_INDIRECT: bool = true;
}

/// How values of one [`Ty`] travel.
struct Passing {
    class: RegClass,
    arguments: &'static [PhysReg],
    results: &'static [PhysReg],
    load: Opcode,
    store: Opcode,
}

struct Convention {
    /// By [`Ty`].
    types: [Passing; 5],
    /// The direct call, then the indirect one.
    calls: [Opcode; 2],
    /// The pseudos around a call that has arguments on the stack.
    call_frame: [Opcode; 2],
}

impl Convention {
    #[inline]
    fn of(target: &Target) -> &'static Self {
        match target.arch() {
            Arch::X86_64 => &x86::SYSTEM_V,
            Arch::AArch64 => &aarch64::AAPCS64,
        }
    }
}

const fn passing(
    class: RegClass,
    arguments: &'static [PhysReg],
    results: &'static [PhysReg],
    [load, store]: [Opcode; 2],
) -> Passing {
    Passing { class, arguments, results, load, store }
}

mod x86 {
    use super::*;

    crate::registers!(X86_64: EDI, ESI, EDX, ECX, R8D, R9D, EAX, RDI, RSI, RDX, RCX, R8, R9, RAX);
    crate::registers!(X86_64: XMM0, XMM1, XMM2, XMM3, XMM4, XMM5, XMM6, XMM7);
    crate::registers!(X86_64: pub AL);
    crate::opcodes!(X86_64:
        MOV32rm, MOV32mr, MOV64rm, MOV64mr, MOVSSrm_alt, MOVSSmr, MOVSDrm_alt, MOVSDmr, MOVUPSrm, MOVUPSmr,
        CALL64pcrel32, CALL64r, ADJCALLSTACKDOWN64, ADJCALLSTACKUP64,
    );
    crate::opcodes!(X86_64: pub MOV8ri, RET64);

    const fn class(name: &str) -> RegClass {
        Target::X86_64.expect_class(name)
    }

    const VECTORS: &[PhysReg] = &[XMM0, XMM1, XMM2, XMM3, XMM4, XMM5, XMM6, XMM7];

    pub static SYSTEM_V: Convention = Convention {
        types: [
            passing(
                class("gr32"),
                &[EDI, ESI, EDX, ECX, R8D, R9D],
                &[EAX, EDX],
                [MOV32rm, MOV32mr],
            ),
            passing(class("gr64"), &[RDI, RSI, RDX, RCX, R8, R9], &[RAX, RDX], [MOV64rm, MOV64mr]),
            passing(class("fr32"), VECTORS, &[XMM0, XMM1], [MOVSSrm_alt, MOVSSmr]),
            passing(class("fr64"), VECTORS, &[XMM0, XMM1], [MOVSDrm_alt, MOVSDmr]),
            passing(class("vr128"), VECTORS, &[XMM0, XMM1], [MOVUPSrm, MOVUPSmr]),
        ],
        calls: [CALL64pcrel32, CALL64r],
        call_frame: [ADJCALLSTACKDOWN64, ADJCALLSTACKUP64],
    };
}

mod aarch64 {
    use super::*;

    crate::registers!(AARCH64:
        W0, W1, W2, W3, W4, W5, W6, W7, X0, X1, X2, X3, X4, X5, X6, X7,
        S0, S1, S2, S3, S4, S5, S6, S7, D0, D1, D2, D3, D4, D5, D6, D7, Q0, Q1, Q2, Q3, Q4, Q5, Q6, Q7,
    );
    crate::opcodes!(AARCH64:
        LDRWui, STRWui, LDRXui, STRXui, LDRSui, STRSui, LDRDui, STRDui, LDRQui, STRQui,
        BL, BLR, ADJCALLSTACKDOWN, ADJCALLSTACKUP,
    );
    crate::opcodes!(AARCH64: pub RET);

    const fn both_ways(class: &str, registers: &'static [PhysReg], access: [Opcode; 2]) -> Passing {
        passing(Target::AARCH64.expect_class(class), registers, registers, access)
    }

    pub static AAPCS64: Convention = Convention {
        types: [
            both_ways("gpr32", &[W0, W1, W2, W3, W4, W5, W6, W7], [LDRWui, STRWui]),
            both_ways("gpr64", &[X0, X1, X2, X3, X4, X5, X6, X7], [LDRXui, STRXui]),
            both_ways("fpr32", &[S0, S1, S2, S3, S4, S5, S6, S7], [LDRSui, STRSui]),
            both_ways("fpr64", &[D0, D1, D2, D3, D4, D5, D6, D7], [LDRDui, STRDui]),
            both_ways("fpr128", &[Q0, Q1, Q2, Q3, Q4, Q5, Q6, Q7], [LDRQui, STRQui]),
        ],
        calls: [BL, BLR],
        call_frame: [ADJCALLSTACKDOWN, ADJCALLSTACKUP],
    };
}

#[derive(Clone, Copy)]
enum Place {
    Register(PhysReg),
    /// This far above the stack pointer at the call.
    Stack(u32),
}

/// What a list of arguments or results has used up so far.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    integers: u8,
    vectors: u8,
    stack_bytes: u32,
}

impl Cursor {
    #[inline]
    fn next(&mut self, ty: Ty, registers: &[PhysReg]) -> Place {
        let used = if ty.is_integer() { &mut self.integers } else { &mut self.vectors };
        if let Some(&register) = registers.get(usize::from(*used)) {
            *used += 1;
            return Place::Register(register);
        }
        let room = ty.bytes().max(8);
        let offset = self.stack_bytes.next_multiple_of(room);
        self.stack_bytes = offset + room;
        Place::Stack(offset)
    }
}

/// What a function has asked of the convention.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Linkage {
    parameters: Cursor,
    /// How many instructions the function had after its last parameter was read.
    head: u32,
    /// It calls, so it needs a frame even if it has no values.
    pub has_calls: bool,
}

/// The calling convention. Aggregates are the host's to split into these values, or to pass by address.
impl FunctionBuilder<'_> {
    /// The value of the function's next parameter. Read them all before adding any other instruction.
    #[track_caller]
    pub fn argument(&mut self, ty: Ty) -> Value {
        let passing = &self.convention().types[ty as usize];
        let (rows, linkage) = (&self.function.rows, &mut self.function.linkage);
        let since = &self.pools.insts[(rows.insts.start + linkage.head) as usize..];
        let is_late = self.pools.blocks.len() > rows.blocks.start as usize + 1
            || since.iter().any(|inst| !inst.opcode.is_debug());
        let place = linkage.parameters.next(ty, passing.arguments);
        if is_late {
            self.fail("arguments are read first, in the entry block");
        }
        let value = self.register(passing.class);
        match place {
            Place::Register(register) => _ = self.inst(Opcode::COPY, (value, register)),
            Place::Stack(offset) => {
                self.refuse_on_apple("an argument on the stack");
                let slot = self.frame_object(FrameObject {
                    is_fixed: true,
                    is_immutable: true,
                    offset: offset.into(),
                    size: ty.bytes().into(),
                    alignment: ty.bytes().max(8),
                    ..FrameObject::default()
                });
                match self.triple.arch {
                    Arch::X86_64 => self.inst(passing.load, (value, slot, 1, NO_REG, 0, NO_REG)),
                    Arch::AArch64 => self.inst(passing.load, (value, slot, 0)),
                };
            }
        }
        self.function.linkage.head = self.pools.insts.len() as u32 - self.function.rows.insts.start;
        value
    }

    /// Calls a C function, and returns its results. An argument's class says how it is passed.
    #[track_caller]
    pub fn call<const N: usize>(
        &mut self,
        callee: impl Callee,
        arguments: &[Value],
        results: [Ty; N],
    ) -> [Value; N] {
        self.call_any(callee, arguments, results, false)
    }

    /// [`Self::call`] for a function such as `printf`. The host promotes the arguments, as C would.
    #[track_caller]
    pub fn call_variadic<const N: usize>(
        &mut self,
        callee: impl Callee,
        arguments: &[Value],
        results: [Ty; N],
    ) -> [Value; N] {
        self.refuse_on_apple("a variadic call");
        self.call_any(callee, arguments, results, true)
    }

    /// Returns these results.
    #[track_caller]
    pub fn ret(&mut self, results: &[Value]) {
        let (mut cursor, mut registers) = (Cursor::default(), SmallVec::<[PhysReg; 16]>::new());
        self.convention();
        for &value in results {
            let ty = self.type_of(value);
            let register = self.next_result(&mut cursor, ty);
            self.inst(Opcode::COPY, (register, value));
            registers.push(register);
        }
        let read = implicit(&registers[..]);
        match self.triple.arch {
            Arch::X86_64 => self.inst(x86::RET64, read),
            Arch::AArch64 => self.inst(aarch64::RET, (undef(crate::target::aarch64::LR), read)),
        };
    }

    #[track_caller]
    fn call_any<C: Callee, const N: usize>(
        &mut self,
        callee: C,
        arguments: &[Value],
        results: [Ty; N],
        is_variadic: bool,
    ) -> [Value; N] {
        let (convention, mut cursor) = (self.convention(), Cursor::default());
        let (read, frame_bytes) = self.pass_arguments(arguments, is_variadic);
        let written = results.map(|ty| self.next_result(&mut cursor, ty));
        let opcode = convention.calls[usize::from(C::IS_INDIRECT)];
        self.inst(opcode, (callee, implicit(&read[..]), implicit_def(written)));
        if frame_bytes != 0 {
            self.inst(convention.call_frame[1], (frame_bytes, 0));
        }
        self.function.linkage.has_calls = true;
        std::array::from_fn(|index| self.read(written[index], results[index]))
    }

    /// Puts the arguments in their places. Returns the registers among those, and the size of the rest.
    #[track_caller]
    fn pass_arguments(
        &mut self,
        arguments: &[Value],
        is_variadic: bool,
    ) -> (SmallVec<[PhysReg; 16]>, u32) {
        let (convention, mut cursor) = (Convention::of(self.target), Cursor::default());
        let (mut registers, mut values) = (SmallVec::new(), SmallVec::<[Value; 16]>::new());
        let mut stacked = Vec::new();
        for &value in arguments {
            let ty = self.type_of(value);
            match cursor.next(ty, convention.types[ty as usize].arguments) {
                Place::Register(register) => {
                    registers.push(register);
                    values.push(value);
                }
                Place::Stack(offset) => stacked.push((value, ty, offset)),
            }
        }
        let (frame_bytes, arch) = (cursor.stack_bytes.next_multiple_of(16), self.triple.arch);
        if frame_bytes != 0 {
            self.refuse_on_apple("an argument on the stack");
            let already_pushed = (arch == Arch::X86_64).then_some(0);
            self.inst(convention.call_frame[0], (frame_bytes, 0, already_pushed));
        }
        for (value, ty, offset) in stacked {
            let (store, stack) = (convention.types[ty as usize].store, self.target.stack_pointer());
            match arch {
                Arch::X86_64 => self.inst(store, (stack, 1, NO_REG, offset, NO_REG, value)),
                Arch::AArch64 => self.inst(store, (value, stack, offset / ty.bytes())),
            };
        }
        for (&register, &value) in std::iter::zip(&registers, &values) {
            self.inst(Opcode::COPY, (register, value));
        }
        if is_variadic && arch == Arch::X86_64 {
            self.inst(x86::MOV8ri, (x86::AL, cursor.vectors));
            registers.push(x86::AL);
        }
        (registers, frame_bytes)
    }

    #[track_caller]
    fn next_result(&mut self, cursor: &mut Cursor, ty: Ty) -> PhysReg {
        let registers = Convention::of(self.target).types[ty as usize].results;
        if let Place::Register(register) = cursor.next(ty, registers) {
            return register;
        }
        let kind = if ty.is_integer() { "integer" } else { "floating-point or vector" };
        self.fail(format!("a function has at most {} {kind} results", registers.len()));
        registers[0]
    }

    #[track_caller]
    fn type_of(&mut self, value: Value) -> Ty {
        let (target, class) = (self.target, self.class_of(value));
        let own_class = |ty: Ty| Convention::of(target).types[ty as usize].class;
        // x86's classes of scalars and of vectors have the same members, so the width must agree too.
        let fits = |&ty: &Ty| {
            target.class_spill_bytes(class) == ty.bytes()
                && target.common_subclass(class, own_class(ty)).is_some()
        };
        let exact = Ty::ALL.into_iter().find(|&ty| own_class(ty) == class);
        let Some(ty) = exact.or_else(|| Ty::ALL.into_iter().find(fits)) else {
            let class = target.class_name(class);
            self.fail(format!("a value in {class} cannot be passed or returned: see `Ty`"));
            return Ty::I64;
        };
        ty
    }

    #[inline]
    #[track_caller]
    fn convention(&mut self) -> &'static Convention {
        if self.triple.format == ObjectFormat::Coff {
            self.fail("Windows's calling conventions are not supported");
        }
        Convention::of(self.target)
    }

    /// Apple's variant of AAPCS64 packs the stack, and puts every variadic argument there.
    #[track_caller]
    fn refuse_on_apple(&mut self, what: &str) {
        if (self.triple.arch, self.triple.format) == (Arch::AArch64, ObjectFormat::MachO) {
            self.fail(format!("{what} is not supported under Apple's AArch64 convention"));
        }
    }
}
