//! Turns any bytes into calls to the builder, right or wrong, and compiles what it accepts.
//! The fuzzer shares this with the seeded test.

use std::rc::Rc;

use mirecs::builder::{
    Address, FunctionBuilder, InstResult, Label, Local, NO_REG, Operands, Program, Scalar, Slot,
    Ty, Unavailable, Value, fixed, implicit, implicit_def, part, preserving, subreg, undef,
};
use mirecs::engine::debug::{File, Member, Node, RecordKind, Type};
use mirecs::engine::ir::{CfiKind, InstFlags};
use mirecs::engine::mir;
use mirecs::engine::target::{
    Arch, Opcode, OpcodeFlags, OperandInfo, OperandType, PhysReg, RegClass, SubRegIndex, Target,
    Triple,
};
use mirecs::systems::allocate::{Algorithm, AllocateOptions};
use mirecs::systems::encode::Code;
use mirecs::systems::object::{Description, Linkage, ObjectWriter};
use mirecs::{Emit, Pass, Pipeline, Workers};

const NAMES: &[&str] = &[
    "f", "g", "x", "Vec<T>", "a b", "größe", "\"'\\", "a\n---\n", "#: {", "7", "\x01z", "llvm.x",
    "\0", "",
];
const NUMBERS: &[i64] = &[
    0,
    0,
    1,
    1,
    2,
    4,
    8,
    16,
    64,
    4096,
    65536,
    -1,
    -8,
    i32::MAX as i64,
    1 << 31,
    i64::MIN,
    i64::MAX,
];
const TYPES: &[Ty] = &[Ty::I64, Ty::I32, Ty::F32, Ty::F64, Ty::V128];
const TARGET_FLAGS: &[&[&str]] =
    &[&["x86-gotpcrel"], &["aarch64-page"], &["aarch64-pageoff", "aarch64-nc"], &["x86-tpoff"]];

/// The opcodes that most functions are made of. The first returns.
const X86: &str = "RET64 MOV64ri MOV32ri MOV64rr ADD64rr IMUL32rr CMP64rr MOV64rm MOV64mr LEA64r \
    JCC_1 JMP_1 JMP64r JMP64m CALL64pcrel32 CALL64r PUSH64r POP64r SUB64ri32 ADDSDrr MOVAPSmr SETCCr \
    SHL64rCL IDIV64r COPY IMPLICIT_DEF SUBREG_TO_REG INSERT_SUBREG MOV32r0 TCRETURNdi64 TRAP";
const AARCH64: &str = "RET_ReallyLR MOVi64imm MOVi32imm ORRXrs ADDXri ADDXrr SUBSXrr LDRXui STRXui \
    STPXpre LDPXpost Bcc B BR CBZX TBZW BL BLR FADDDrr STRQui CSELXr ADRP MOVaddr COPY IMPLICIT_DEF \
    SUBREG_TO_REG INSERT_SUBREG REG_SEQUENCE TCRETURNdi BRK";

/// The input, as a supply of choices. Past its end each is the first.
struct Choices<'a>(&'a [u8]);

impl Choices<'_> {
    fn below(&mut self, limit: usize) -> usize {
        let mut byte = || usize::from(self.0.split_off_first().copied().unwrap_or(0));
        (if limit > 256 { byte() << 8 | byte() } else { byte() }) % limit.max(1)
    }

    fn is_odd_one(&mut self) -> bool {
        self.below(128) == 127
    }

    fn of<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.below(items.len())).copied()
    }

    fn number(&mut self) -> i64 {
        self.of(NUMBERS).unwrap()
    }

    fn name(&mut self) -> &'static str {
        NAMES[self.below(NAMES.len())]
    }
}

/// Handles of one kind. Those of earlier functions are kept, to be misused.
struct Handles<T> {
    all: Vec<T>,
    stale: usize,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self { all: Vec::new(), stale: 0 }
    }
}

impl<T: Copy> Handles<T> {
    fn own(&self) -> &[T] {
        &self.all[self.stale..]
    }

    fn pick(&self, choices: &mut Choices) -> Option<T> {
        let from = if choices.is_odd_one() { &self.all } else { self.own() };
        choices.of(from)
    }

    fn retire(&mut self) {
        self.stale = self.all.len();
    }
}

/// An operand whose type is chosen at run time.
struct Any(Rc<dyn Operands>);

impl Operands for Any {
    fn add_to(&self, f: &mut FunctionBuilder) {
        self.0.add_to(f);
    }
}

fn any(operands: impl Operands + 'static) -> Any {
    Any(Rc::new(operands))
}

#[derive(Default)]
struct Made {
    values: Handles<Value>,
    phis: Handles<Value>,
    labels: Handles<Label>,
    locals: Handles<Local>,
    slots: Handles<Slot>,
    addresses: Handles<Address>,
    results: Handles<InstResult>,
    files: Vec<File>,
    types: Vec<Node>,
    unbegun: Vec<Label>,
    open_scopes: usize,
}

struct Host<'a> {
    choices: Choices<'a>,
    target: &'static Target,
    common: Vec<Opcode>,
    made: Made,
    /// The values of the instruction in hand, which it cannot read itself.
    fresh: Vec<Value>,
    is_virtual: bool,
}

impl Host<'_> {
    fn physical(&mut self) -> PhysReg {
        PhysReg(self.choices.below(self.target.reg_count() + 1) as u16)
    }

    fn class(&mut self) -> RegClass {
        let plain = if self.target.arch() == Arch::X86_64 { "gr64" } else { "gpr64" };
        match self.choices.below(8) {
            7 => RegClass(self.choices.below(self.target.class_count()) as u16),
            _ => self.target.class_by_name(plain).unwrap(),
        }
    }

    fn odd_operand(&mut self) -> Any {
        let (register, index) = (self.physical(), SubRegIndex(self.choices.below(16) as u8));
        let Self { choices, made, .. } = self;
        let value = made.values.pick(choices);
        match choices.below(13) {
            0 => any(value),
            1 => any(register),
            2 => any(choices.number()),
            3 => any(made.labels.pick(choices)),
            4 => any(made.slots.pick(choices)),
            5 => any(made.addresses.pick(choices)),
            6 => any(implicit(register)),
            7 => any(implicit_def(register)),
            8 => any(undef(value)),
            9 => any(value.map(|value| fixed(value, register))),
            10 => any(value.map(|value| part(value, index))),
            11 => any(subreg(index)),
            _ => any(preserving(choices.of(&["csr_noregs", "csr_64", "none"]).unwrap())),
        }
    }

    fn label(&mut self, f: &mut FunctionBuilder) -> Label {
        let known = self.made.labels.pick(&mut self.choices);
        known.filter(|_| self.choices.below(2) == 1).unwrap_or_else(|| {
            let label = f.label();
            self.made.labels.all.push(label);
            self.made.unbegun.push(label);
            label
        })
    }

    /// A register that is likely to suit `class`.
    fn register(&mut self, f: &mut FunctionBuilder, class: RegClass, is_def: bool) -> Any {
        let target = self.target;
        let members = target.class_members(class);
        let physical = self.choices.of(&members[..members.len().min(8)]).unwrap_or(NO_REG);
        let mut values = self.made.values.own().to_vec();
        values.retain(|&value| target.common_subclass(f.class_of(value), class).is_some());
        match self.choices.of(&values) {
            _ if !self.is_virtual || !target.is_allocatable(class) => any(physical),
            Some(value) if !is_def => any(value),
            _ => {
                let value = f.register(class);
                if !is_def {
                    f.inst(Opcode::IMPLICIT_DEF, value);
                }
                self.fresh.push(value);
                any(value)
            }
        }
    }

    fn operand(&mut self, f: &mut FunctionBuilder, info: OperandInfo, is_def: bool) -> Any {
        let is_segment =
            info.class().is_some() && info.class() == self.target.class_by_name("segment_reg");
        match (info.class(), info.operand_type()) {
            _ if self.choices.is_odd_one() => self.odd_operand(),
            _ if is_segment => any(NO_REG),
            (Some(class), _) => match self.made.slots.pick(&mut self.choices) {
                Some(slot) if !is_def && self.choices.below(8) == 7 => any(slot),
                _ => self.register(f, class, is_def),
            },
            _ if is_def => {
                let class = self.class();
                self.register(f, class, true)
            }
            (_, OperandType::PcRelative) => any(self.label(f)),
            _ => match self.made.addresses.pick(&mut self.choices) {
                Some(address) if self.choices.below(4) == 3 => any(address),
                _ if self.choices.below(4) == 3 => any(self.choices.number()),
                _ => any(1),
            },
        }
    }

    fn instruction(&mut self, f: &mut FunctionBuilder, opcode: Opcode) {
        let descriptor = self.target.descriptor(opcode);
        let mut operands = Vec::<Any>::new();
        for (index, &info) in descriptor.operands().iter().enumerate() {
            let is_callee = index == 0 && descriptor.flags().contains(OpcodeFlags::CALL);
            operands.push(match info.tied_to() {
                Some(def) if !self.is_virtual => Any(operands[def].0.clone()),
                _ if is_callee && info.class().is_none() => any("@g"),
                _ if index == 1 && opcode == Opcode::COPY => {
                    let class = self.class();
                    self.register(f, class, false)
                }
                _ => self.operand(f, info, index < descriptor.def_count()),
            });
        }
        if self.choices.below(32) == 31 {
            operands.push(self.odd_operand());
        }
        self.made.results.all.push(f.inst(opcode, &operands[..]));
        self.made.values.all.append(&mut self.fresh);
        if descriptor.flags().contains(OpcodeFlags::TERMINATOR) {
            self.next_block(f);
        }
    }

    fn next_block(&mut self, f: &mut FunctionBuilder) {
        let label = self.made.unbegun.pop().unwrap_or_else(|| f.label());
        self.made.labels.all.push(label);
        f.begin(label);
    }

    fn assignment(&mut self, f: &mut FunctionBuilder) -> Option<()> {
        let register = self.physical();
        let Self { choices, made, .. } = self;
        let local = made.locals.pick(choices)?;
        match choices.below(8) {
            0 | 1 => f.assign(local, made.values.pick(choices)?),
            2 => f.assign(local, made.results.pick(choices)?.nth(choices.below(16) / 14)),
            3 => f.assign(local, choices.number()),
            4 => f.assign(local, Unavailable),
            5 => f.assign(local, register),
            6 => f.lives_in(local, made.slots.pick(choices)?),
            _ => {
                let (offset, bytes) = (choices.number() as u32, choices.number() as u32);
                f.assign_part(local, offset, bytes, made.values.pick(choices)?);
            }
        }
        Some(())
    }

    /// Makes one call, or none if it has no handle to make it with.
    fn step(&mut self, f: &mut FunctionBuilder) -> Option<()> {
        let (kind, number) = (self.choices.below(56), self.choices.number());
        let Self { choices, made, .. } = self;
        match kind {
            0 => f.line_and_column(number as u32, choices.number() as u32),
            1 => made.locals.all.push(f.variable(choices.name(), Scalar::I64)),
            2 => made.locals.all.push(f.variable(choices.name(), choices.of(&made.types)?)),
            3 => made.locals.all.push(f.parameter(choices.name(), Scalar::I32)),
            4 => f.result_type(choices.of(&made.types)?),
            5 | 6 => {
                match choices.of(&made.files).filter(|_| kind == 6) {
                    Some(file) => f.enter_inlined(choices.name(), file, number as u32),
                    None => f.enter_scope(),
                }
                made.open_scopes += 1;
            }
            7 if made.open_scopes > 0 || choices.is_odd_one() => {
                made.open_scopes = made.open_scopes.saturating_sub(1);
                f.leave();
            }
            8 => {
                made.slots.all.push(f.stack_object((number as u32).max(1), 1 << choices.below(32)))
            }
            9 => made.slots.all.push(f.spill_slot(number as i32, 1 << choices.below(32))),
            10 => f.set_stack_size(number as u32),
            11 => made.addresses.all.push(f.symbol(choices.name()).plus(number)),
            12 => made.addresses.all.push(f.constant(&vec![number as u64; 1 << choices.below(4)])),
            13 => made.addresses.all.push(f.jump_table(made.labels.own())),
            14 => {
                let address = made.addresses.pick(choices)?;
                made.addresses.all.push(address.with_flags(choices.of(TARGET_FLAGS)?));
            }
            15 => {
                use CfiKind::*;
                let kinds = [DefCfa, DefCfaOffset, Offset, Restore, RememberState, RestoreState];
                let registers = [self.target.stack_pointer(), self.target.frame_pointer()];
                f.cfi(choices.of(&kinds)?, choices.of(&registers)?, number as i32);
            }
            16 if self.is_virtual => {
                let (label, class) = (self.label(f), self.class());
                let phi = f.phi(label, class);
                self.made.phis.all.push(phi);
                self.made.values.all.push(phi);
            }
            17 | 18 => f.pass(made.phis.pick(choices)?, made.values.pick(choices)?),
            19 if choices.is_odd_one() => f.begin(made.labels.pick(choices)?),
            19 | 20 => self.next_block(f),
            21 if self.is_virtual => {
                let (register, class) = (self.physical(), self.class());
                self.made.values.all.push(f.read(register, class));
            }
            22 => {
                let opcode = Opcode(choices.below(self.target.opcode_count()) as u16);
                self.instruction(f, opcode);
            }
            23 => {
                let opcode = choices.of(&self.common)?;
                f.with_flags(InstFlags::FRAME_SETUP, |f| self.instruction(f, opcode));
            }
            48 | 49
                if self.is_virtual && (made.results.own().is_empty() || choices.is_odd_one()) =>
            {
                made.values.all.push(f.argument(choices.of(TYPES)?));
            }
            50 | 51 if self.is_virtual => {
                let arguments =
                    Vec::from_iter((0..choices.below(12)).flat_map(|_| made.values.pick(choices)));
                let types = [choices.of(TYPES)?, choices.of(TYPES)?];
                match choices.below(3) {
                    0 => made.values.all.extend(f.call("@g", &arguments, types)),
                    1 => made.values.all.extend(f.call_variadic("@g", &arguments, [types[0]])),
                    _ => [] = f.call(made.values.pick(choices)?, &arguments, []),
                }
            }
            52 if self.is_virtual => {
                f.ret(made.values.pick(choices).as_slice());
                self.next_block(f);
            }
            24..32 => self.assignment(f)?,
            _ => {
                let opcode = choices.of(&self.common)?;
                self.instruction(f, opcode);
            }
        }
        Some(())
    }

    fn add_type(&mut self, program: &mut Program) -> Option<Node> {
        let Self { choices, made, .. } = self;
        let (name, number) = (choices.name(), choices.number());
        let ty = choices.of(&made.types).unwrap_or_else(|| program.scalar(Scalar::U8));
        let node = program.add_type(match choices.below(6) {
            0 => Type::Pointer(Some(ty)),
            1 => Type::Typedef { name, ty: Some(ty) },
            2 => Type::Array { element: ty, count: number as u32 },
            3 => Type::Enum { name, base: ty, values: &[("first", -1), ("", i64::MAX)] },
            4 => Type::Const(None),
            _ => Type::Record { kind: RecordKind::Struct, name },
        });
        made.types.push(node.ok()?);
        let member = Member { name, ty: choices.of(&made.types)?, offset: choices.number() as u32 };
        let record = choices.of(&made.types)?;
        program.define_record(record, number as u32, &[member]).ok().map(|()| record)
    }

    fn function(&mut self, program: &mut Program) {
        self.made.files.push(program.file(self.choices.name()));
        (0..self.choices.below(3)).for_each(|_| _ = self.add_type(program));
        let mut f = program.function(self.choices.name());
        self.is_virtual = self.choices.below(2) == 0;
        (0..self.choices.below(40)).for_each(|_| _ = self.step(&mut f));
        if !self.choices.is_odd_one() {
            (0..std::mem::take(&mut self.made.open_scopes)).for_each(|_| f.leave());
            self.made.unbegun.drain(..).for_each(|label| f.begin(label));
            f.inst(self.common[0], ());
        }
        match self.choices.is_odd_one() {
            true => drop(f),
            false => drop(f.finish().inspect_err(|error| assert!(!error.cause.is_empty()))),
        }
        let made = &mut self.made;
        (made.open_scopes, made.unbegun) = (0, Vec::new());
        made.values.retire();
        made.phis.retire();
        made.labels.retire();
        made.locals.retire();
        made.slots.retire();
        made.addresses.retire();
        made.results.retire();
    }
}

/// Workers for each target, and for each with and without the verifier.
pub struct Misuser([(Triple, &'static str, [Workers; 2]); 2]);

impl Default for Misuser {
    fn default() -> Self {
        Self([(Triple::X86_64_LINUX, X86), (Triple::AARCH64_LINUX, AARCH64)].map(
            |(triple, common)| {
                let passes = Pass::from_ssa(triple.arch);
                let workers = |passes: &[Pass], algorithm| {
                    let pipeline = Pipeline::new(passes.iter().copied()).with_emit(Emit::Code);
                    Workers::new(pipeline.with_resource(AllocateOptions { algorithm, check: true }))
                };
                let unverified = workers(&passes[1..], Algorithm::SinglePass);
                (triple, common, [workers(&passes, Algorithm::Optimising), unverified])
            },
        ))
    }
}

impl Misuser {
    /// Returns how many functions the builder accepted, and how many of them were compiled.
    ///
    /// # Panics
    /// If anything does, or if the program prints as MIR that cannot be read.
    pub fn run(&mut self, bytes: &[u8]) -> (usize, usize) {
        let mut choices = Choices(bytes);
        let (triple, common, workers) = &mut self.0[choices.below(2)];
        let (target, mut program) = (triple.target(), Program::new(*triple));
        let common = common.split_whitespace().map(|name| target.expect_opcode(name)).collect();
        let (made, fresh) = Default::default();
        let mut host = Host { choices, target, common, made, fresh, is_virtual: false };
        while !host.choices.0.is_empty() {
            host.function(&mut program);
        }
        let text = program.to_mir();
        let count = program.functions().len();
        if count == 0 {
            return (0, 0);
        }
        match mir::read("built.mir", &text, None) {
            Ok((_, functions)) => assert_eq!(functions.len(), count, "{text}"),
            Err(error) => panic!("the program prints as unreadable MIR: {error}"),
        }
        let [verified, _] = workers.each_mut().map(|workers| {
            let results = workers.compile(&program, |id, entity| {
                let (code, description) = entity.components::<(&Code, &Description)>();
                (id, code.clone(), description.clone())
            });
            for error in results.iter().filter_map(|result| result.as_ref().err()) {
                let is_bug = error.reports.iter().any(|report| report.rule == "internal-error");
                assert!(!is_bug, "{error}\n{text}");
            }
            // A JIT describes its functions with the same code. It may refuse, but not panic.
            let mut writer = ObjectWriter::new(triple.arch);
            let mut compiled = results.iter().flatten();
            let added = compiled
                .try_for_each(|(id, code, about)| writer.add(program.name(*id), code, about));
            drop(added.and_then(|()| writer.finish(program.metadata(), |_| Linkage::default())));
            results.iter().flatten().count()
        });
        (count, verified)
    }
}
