//! Cranelift as a [`Compiler`], with no optimisation, which is its default and its fastest setting.
//!
//! It keeps source lines and value labels, but writes no DWARF and no unwind tables.
#![allow(unsafe_code)]

use std::collections::HashMap;

use anyhow::Result;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{
    self, AbiParam, FuncRef, InstBuilder, SourceLoc, Value, ValueLabel, types,
};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module as _, default_libcall_names};
use mirecs::jit::Algorithm;
use mirecs_tests::toy::ast::{
    Block, Call, Comparison, Condition, Expr, Function, Module, Operator, Statement, Type, Var,
};
use mirecs_tests::toy::interpreter::Number;
use mirecs_tests::toy::running::{HOST_FUNCTIONS, output_of};

use super::coverage::Layout;
use super::speed::Compiler;

pub(super) struct Cranelift {
    isa: OwnedTargetIsa,
    context: Context,
    builder: FunctionBuilderContext,
}

impl Compiler for Cranelift {
    /// The address of `main`. The code is never freed.
    type Loaded = *const u8;

    fn new(algorithm: Algorithm, verifies: bool) -> Self {
        let allocator = match algorithm {
            Algorithm::SinglePass => "single_pass",
            Algorithm::Optimising => "backtracking",
        };
        let verifies = if verifies { "true" } else { "false" };
        let mut flags = settings::builder();
        let choices =
            [("opt_level", "none"), ("enable_verifier", verifies), ("unwind_info", "false")];
        for (name, value) in choices.into_iter().chain([("regalloc_algorithm", allocator)]) {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        let isa = cranelift_native::builder().expect("Cranelift supports this machine");
        let isa = isa.finish(settings::Flags::new(flags)).expect("the settings agree");
        Self { isa, context: Context::new(), builder: FunctionBuilderContext::new() }
    }

    #[inline(never)]
    fn compile(&mut self, module: &Module) -> Result<*const u8> {
        self.load(module, |_, _| {})
    }

    fn run(&main: &*const u8) -> Result<Vec<Number>> {
        // SAFETY: `main` was declared with this signature, and Toy has no pointers.
        let main: extern "C" fn() -> i64 = unsafe { std::mem::transmute(main) };
        Ok(output_of(|| main()))
    }

    fn layouts(&mut self, module: &Module) -> Result<Vec<Layout>> {
        let mut layouts = Vec::new();
        self.load(module, |function, code| layouts.push(layout(function, code)))?;
        Ok(layouts)
    }
}

fn layout(function: &Function, code: &CompiledCode) -> Layout {
    let lines = code.buffer.get_srclocs_sorted().iter().filter(|it| !it.loc.is_default());
    let located = (0..function.variables.len() as u32).map(|index| {
        let ranges = code.value_labels_ranges.get(&ValueLabel::from_u32(index));
        ranges.into_iter().flatten().map(|range| range.start..range.end).collect()
    });
    Layout {
        bytes: code.code_buffer().len(),
        lines: lines.map(|it| (it.start..it.end, it.loc.bits())).collect(),
        located: located.collect(),
    }
}

fn class(ty: Type) -> ir::Type {
    if ty == Type::Int { types::I64 } else { types::F64 }
}

impl Cranelift {
    fn load(
        &mut self,
        module: &Module,
        mut each: impl FnMut(&Function, &CompiledCode),
    ) -> Result<*const u8> {
        let mut builder = JITBuilder::with_isa(self.isa.clone(), default_libcall_names());
        builder.symbols(HOST_FUNCTIONS.map(|(name, address)| (name, address.cast())));
        let mut jit = JITModule::new(builder);
        let (mut ids, mut signature) = (Vec::new(), jit.make_signature());
        for function in &module.functions {
            signature.clear(signature.call_conv);
            signature
                .params
                .extend(function.parameters().iter().map(|it| AbiParam::new(class(it.ty))));
            signature.returns.push(AbiParam::new(class(function.result)));
            ids.push(jit.declare_function(function.name, Linkage::Local, &signature)?);
        }
        // The host's functions come after the module's.
        for ((name, _), ty) in HOST_FUNCTIONS.into_iter().zip([Type::Int, Type::Float]) {
            signature.clear(signature.call_conv);
            signature.params.push(AbiParam::new(class(ty)));
            ids.push(jit.declare_function(name, Linkage::Import, &signature)?);
        }
        for (function, &id) in module.functions.iter().zip(&ids) {
            jit.clear_context(&mut self.context);
            let clif = &mut self.context.func;
            clif.signature.clone_from(&jit.declarations().get_function_decl(id).signature);
            clif.collect_debug_info();
            let f = FunctionBuilder::new(clif, &mut self.builder);
            let (callees, loops) = Default::default();
            Lowering { f, jit: &mut jit, ids: &ids, callees, loops }.function(function);
            jit.define_function(id, &mut self.context)?;
            each(function, self.context.compiled_code().expect("it has just been compiled"));
        }
        jit.finalize_definitions()?;
        let main = module.functions.iter().position(|function| function.name == "main");
        Ok(jit.get_finalized_function(ids[main.expect("the parser asks for one")]))
    }
}

struct Lowering<'a> {
    f: FunctionBuilder<'a>,
    jit: &'a mut JITModule,
    ids: &'a [FuncId],
    callees: HashMap<usize, FuncRef>,
    /// The head and the exit of each open loop.
    loops: Vec<[ir::Block; 2]>,
}

impl Lowering<'_> {
    fn function(mut self, function: &Function) {
        function.variables.iter().for_each(|variable| _ = self.f.declare_var(class(variable.ty)));
        let entry = self.f.create_block();
        self.f.append_block_params_for_function_params(entry);
        self.begin(entry);
        self.f.set_srcloc(SourceLoc::new(function.line));
        for index in 0..function.parameter_count {
            self.assign(Var(index), self.f.block_params(entry)[index]);
        }
        self.block(&function.body, None);
        self.f.finalize(self.jit.target_config());
    }

    /// Starts a block whose predecessors are all known.
    fn begin(&mut self, block: ir::Block) {
        self.f.switch_to_block(block);
        self.f.seal_block(block);
    }

    fn assign(&mut self, var: Var, value: Value) {
        self.f.def_var(Variable::from_u32(var.0 as u32), value);
        self.f.set_val_label(value, ValueLabel::from_u32(var.0 as u32));
    }

    fn block(&mut self, block: &Block, next: Option<ir::Block>) {
        for (line, statement) in block.statements {
            self.f.set_srcloc(SourceLoc::new(*line));
            self.statement(statement);
        }
        if let (true, Some(next)) = (block.falls_through, next) {
            self.f.ins().jump(next, &[]);
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Let(var, value) | Statement::Assign(var, value) => {
                let value = self.value(value);
                self.assign(*var, value);
            }
            Statement::If { condition, then, otherwise, .. } => {
                let (first, end) = (self.f.create_block(), self.f.create_block());
                let has_else = !otherwise.statements.is_empty();
                let second = if has_else { self.f.create_block() } else { end };
                self.branch(condition, first, second);
                self.begin(first);
                self.block(then, Some(end));
                if has_else {
                    self.begin(second);
                    self.block(otherwise, Some(end));
                }
                if then.falls_through || otherwise.falls_through {
                    self.begin(end);
                }
            }
            Statement::While { condition, body, .. } => {
                let [head, inside, exit] = [(); 3].map(|()| self.f.create_block());
                self.f.ins().jump(head, &[]);
                self.f.switch_to_block(head);
                self.branch(condition, inside, exit);
                self.begin(inside);
                self.loops.push([head, exit]);
                self.block(body, Some(head));
                self.loops.pop();
                self.f.seal_block(head);
                self.begin(exit);
            }
            Statement::Break | Statement::Continue => {
                let [head, exit] =
                    *self.loops.last().expect("the parser allows this only in a loop");
                self.f
                    .ins()
                    .jump(if matches!(statement, Statement::Break) { exit } else { head }, &[]);
            }
            Statement::Return(value) => {
                let value = self.value(value);
                self.f.ins().return_(&[value]);
            }
            Statement::Print(value) => {
                let callee = self.ids.len() - if value.ty() == Type::Int { 2 } else { 1 };
                self.call(callee, std::slice::from_ref(value));
            }
            Statement::Discard(value) => _ = self.value(value),
        }
    }

    fn branch(&mut self, condition: &Condition, yes: ir::Block, no: ir::Block) {
        match condition {
            Condition::Not(inner) => self.branch(inner, no, yes),
            Condition::ShortCircuit(decisive, both) => {
                let second = self.f.create_block();
                let (first_yes, first_no) = if *decisive { (yes, second) } else { (second, no) };
                self.branch(&both[0], first_yes, first_no);
                self.begin(second);
                self.branch(&both[1], yes, no);
            }
            Condition::Compare(test, [left, right]) => {
                let (on_ints, on_floats) = match test {
                    Comparison::Equal => (IntCC::Equal, FloatCC::Equal),
                    Comparison::NotEqual => (IntCC::NotEqual, FloatCC::NotEqual),
                    Comparison::Less => (IntCC::SignedLessThan, FloatCC::LessThan),
                    Comparison::LessOrEqual => {
                        (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual)
                    }
                    Comparison::Greater => (IntCC::SignedGreaterThan, FloatCC::GreaterThan),
                    Comparison::GreaterOrEqual => {
                        (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual)
                    }
                };
                let (a, b) = (self.value(left), self.value(right));
                let holds = match left.ty() {
                    Type::Int => self.f.ins().icmp(on_ints, a, b),
                    Type::Float => self.f.ins().fcmp(on_floats, a, b),
                };
                self.f.ins().brif(holds, yes, &[], no, &[]);
            }
        }
    }

    fn call(&mut self, callee: usize, arguments: &[Expr]) -> ir::Inst {
        let arguments: Vec<_> = arguments.iter().map(|it| self.value(it)).collect();
        let declare = || self.jit.declare_func_in_func(self.ids[callee], self.f.func);
        let callee = *self.callees.entry(callee).or_insert_with(declare);
        self.f.ins().call(callee, &arguments)
    }

    fn value(&mut self, expr: &Expr) -> Value {
        match expr {
            Expr::Int(constant) => self.f.ins().iconst(types::I64, *constant),
            Expr::Float(constant) => self.f.ins().f64const(*constant),
            Expr::Read(_, var) => {
                // Labelling each read is what gives block parameters their labels.
                let value = self.f.use_var(Variable::from_u32(var.0 as u32));
                self.f.set_val_label(value, ValueLabel::from_u32(var.0 as u32));
                value
            }
            Expr::Binary(ty, operator, operands) => {
                let (a, b) = (self.value(&operands[0]), self.value(&operands[1]));
                let is_safe_divisor = matches!(operands[1], Expr::Int(..-1 | 1..));
                let ins = self.f.ins();
                match (ty, operator) {
                    (Type::Float, Operator::Add) => ins.fadd(a, b),
                    (Type::Float, Operator::Subtract) => ins.fsub(a, b),
                    (Type::Float, Operator::Multiply) => ins.fmul(a, b),
                    (Type::Float, _) => ins.fdiv(a, b),
                    (_, Operator::Add) => ins.iadd(a, b),
                    (_, Operator::Subtract) => ins.isub(a, b),
                    (_, Operator::Multiply) => ins.imul(a, b),
                    (_, Operator::Divide) if is_safe_divisor => ins.sdiv(a, b),
                    (_, Operator::Remainder) if is_safe_divisor => ins.srem(a, b),
                    (_, Operator::Divide | Operator::Remainder) => self.divide(*operator, a, b),
                    (_, Operator::And) => ins.band(a, b),
                    (_, Operator::Or) => ins.bor(a, b),
                    (_, Operator::Xor) => ins.bxor(a, b),
                    (_, Operator::ShiftLeft) => ins.ishl(a, b),
                    (_, Operator::ShiftRight) => ins.sshr(a, b),
                }
            }
            Expr::Convert(to, value) => match (to, self.value(value)) {
                (Type::Float, value) => self.f.ins().fcvt_from_sint(types::F64, value),
                (Type::Int, value) => self.f.ins().fcvt_to_sint_sat(types::I64, value),
            },
            Expr::Call(_, Call { callee, arguments }) => {
                let call = self.call(callee.0, arguments);
                self.f.inst_results(call)[0]
            }
        }
    }

    /// As the example does it: dividing by 0 or -1 gives the same as multiplying.
    fn divide(&mut self, operator: Operator, a: Value, b: Value) -> Value {
        let f = &mut self.f;
        let (product, one) = (f.ins().imul(a, b), f.ins().iconst(types::I64, 1));
        let successor = f.ins().iadd(b, one);
        let would_trap = f.ins().icmp(IntCC::UnsignedLessThanOrEqual, successor, one);
        let (dividend, divisor) =
            (f.ins().select(would_trap, product, a), f.ins().select(would_trap, one, b));
        let quotient = f.ins().sdiv(dividend, divisor);
        if operator == Operator::Divide {
            return quotient;
        }
        let multiple = f.ins().imul(quotient, b);
        f.ins().isub(a, multiple)
    }
}
