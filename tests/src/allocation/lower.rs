//! From a [`Sample`] to SSA form. Every block has a PHI for every variable that ever changes.

use mirecs_engine::builder::{FunctionBuilder, Label, Local, Program, Scalar, Slot, Ty, Value};

use super::select::Selector;
use super::{FUEL, Operator, Routine, Sample, Statement, initial};

impl Sample {
    /// Adds its functions to `program`, with lines and variables if `has_debug_info`.
    pub fn add_to(&self, program: &mut Program, has_debug_info: bool) {
        for (index, routine) in self.routines.iter().enumerate() {
            let mut f = program.function(&self.name(index));
            let (locals, values, slots) = Default::default();
            let (select, changed) = (Selector(&mut f), routine.changed());
            Lowering { select, sample: self, routine, changed, locals, values, slots }
                .run(has_debug_info);
            f.finish().unwrap();
        }
    }
}

/// A block's label, and its PHIs: those of the changed variables, then that of the fuel.
struct Join(Label, Vec<Value>);

struct Lowering<'a, 'f> {
    select: Selector<'a, 'f>,
    sample: &'a Sample,
    routine: &'a Routine,
    changed: Vec<usize>,
    locals: Vec<Option<Local>>,
    values: Vec<Value>,
    slots: Vec<Slot>,
}

impl Lowering<'_, '_> {
    fn run(mut self, has_debug_info: bool) {
        let routine = self.routine;
        self.enter(has_debug_info);
        let join = |_| {
            let (f, types) =
                (&mut *self.select.0, self.changed.iter().map(|&at| routine.variables[at]));
            let label = f.label();
            Join(label, types.chain([Ty::I64]).map(|ty| f.phi(label, ty)).collect())
        };
        let joins: Vec<_> = (0..=routine.blocks.len()).map(join).collect();
        let (exit, fuel) = (&joins[routine.blocks.len()], self.select.constant(FUEL));
        self.pass(&joins[0], fuel);
        for (index, block) in routine.blocks.iter().enumerate() {
            let fuel = self.begin(&joins[index]);
            block.statements.iter().for_each(|statement| self.statement(statement));
            let one = self.select.constant(1);
            let fuel = self.select.compute(Operator::Subtract, fuel, one);
            self.pass(exit, fuel);
            self.select.branch_if_zero(fuel, exit.0);

            let rest = self.select.0.label();
            self.select.0.begin(rest);
            let mut distinct = block.targets.clone();
            distinct.sort_unstable();
            distinct.dedup();
            distinct.iter().for_each(|&target| self.pass(&joins[target], fuel));
            let labels: Vec<_> = block.targets.iter().map(|&target| joins[target].0).collect();
            let selector = self.word(block.selector);
            self.select.switch(selector, &labels, joins[index + 1].0);
        }
        self.begin(exit);
        let one = self.select.constant(1);
        let sum = routine.summed.iter().fold(one, |sum, &variable| {
            let word = self.word(variable);
            self.select.compute(Operator::Subtract, word, sum)
        });
        let result = self.select.fit(routine.result, sum, one);
        self.select.0.ret(&[result]);
    }

    fn enter(&mut self, has_debug_info: bool) {
        let routine = self.routine;
        if has_debug_info {
            self.select.0.line(1);
        }
        for (index, &ty) in routine.variables.iter().enumerate() {
            let declare = |ty| self.select.0.variable(&format!("v{index}"), ty);
            self.locals.push(scalar(ty).filter(|_| has_debug_info).map(declare));
            let value = if index < routine.parameter_count {
                self.select.0.argument(ty)
            } else {
                let [low, high] = [index, index + 1].map(|at| self.select.constant(initial(at)));
                self.select.fit(ty, low, high)
            };
            self.values.push(value);
            self.assign(index, value);
        }
        for object in &routine.objects {
            let slot = self.select.0.stack_object(object.bytes, object.alignment);
            // That is zero if the object is aligned.
            let misalignment = self.select.misalignment(slot, object.alignment);
            self.select.store(slot, object.offset, misalignment);
            self.slots.push(slot);
        }
    }

    fn assign(&mut self, variable: usize, value: Value) {
        self.values[variable] = value;
        if let Some(local) = self.locals[variable] {
            self.select.0.assign(local, value);
        }
    }

    fn pass(&mut self, Join(_, phis): &Join, fuel: Value) {
        let values = self.changed.iter().map(|&variable| self.values[variable]).chain([fuel]);
        phis.iter().zip(values).for_each(|(&phi, value)| self.select.0.pass(phi, value));
    }

    /// Returns the fuel.
    fn begin(&mut self, Join(label, phis): &Join) -> Value {
        self.select.0.begin(*label);
        (0..self.changed.len()).for_each(|rank| self.assign(self.changed[rank], phis[rank]));
        phis[self.changed.len()]
    }

    fn word(&mut self, variable: usize) -> Value {
        self.select.word(self.routine.variables[variable], self.values[variable])
    }

    fn statement(&mut self, statement: &Statement) {
        let (to, low, high) = match *statement {
            Statement::Compute(to, operator, a, b) => {
                let (a, b) = (self.word(a), self.word(b));
                (to, self.select.compute(operator, a, b), a)
            }
            Statement::Load { object, to } => {
                let word =
                    self.select.load(self.slots[object], self.routine.objects[object].offset);
                (to, word, word)
            }
            Statement::Call { routine, is_indirect, ref arguments, to } => {
                let arguments: Vec<_> = arguments.iter().map(|&from| self.values[from]).collect();
                let ty = routine.map_or(Ty::I64, |callee| self.sample.routines[callee].result);
                let name = routine.map_or("host".into(), |callee| self.sample.name(callee));
                let result = call(&mut self.select, &name, is_indirect, &arguments, ty);
                let word = self.select.word(ty, result);
                (to, word, word)
            }
            Statement::Swap(a, b) => {
                let (first, second) = (self.values[a], self.values[b]);
                self.assign(a, second);
                return self.assign(b, first);
            }
            Statement::Store { object, from } => {
                let word = self.word(from);
                return self.select.store(
                    self.slots[object],
                    self.routine.objects[object].offset,
                    word,
                );
            }
            Statement::Witness(variable) => {
                return self.select.witness(self.values[variable], variable);
            }
        };
        let value = self.select.fit(self.routine.variables[to], low, high);
        self.assign(to, value);
    }
}

fn call(
    select: &mut Selector,
    name: &str,
    is_indirect: bool,
    arguments: &[Value],
    ty: Ty,
) -> Value {
    let symbol = select.0.symbol(name);
    let pointer = is_indirect.then(|| select.address(symbol));
    let f: &mut FunctionBuilder = select.0;
    let [result] = match pointer {
        Some(pointer) => f.call(pointer, arguments, [ty]),
        None => f.call(symbol, arguments, [ty]),
    };
    result
}

fn scalar(ty: Ty) -> Option<Scalar> {
    match ty {
        Ty::I32 => Some(Scalar::I32),
        Ty::I64 => Some(Scalar::I64),
        Ty::F32 => Some(Scalar::F32),
        Ty::F64 => Some(Scalar::F64),
        Ty::V128 => None,
    }
}
