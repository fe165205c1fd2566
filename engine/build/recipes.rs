//! Turns a target's `effects.rs` into the fields of `Target` that say what opcodes do.

use crate::description::{Description, Shape};
use crate::output::Output;
use crate::rows::ABSENT;
use crate::steps::{Number, Reg, RegularDefs, Step};
use std::collections::HashMap;

const PSEUDO: u64 = 1 << 3;
const CALL: u64 = 1 << 7;
const MAY_STORE: u64 = 1 << 20;
const CUSTOM_INSERTER: u64 = 1 << 27;
const MEMORY_OPERAND: u8 = 3;

/// An opcode, as a target's rules see it.
pub struct Instruction<'a> {
    pub name: &'a str,
    pub shape: &'a Shape,
    pub ts_flags: u64,
    description: &'a Description<'a>,
}

impl Instruction<'_> {
    /// The name of an operand's register class; empty if it has none.
    pub fn class(&self, at: u8) -> &str {
        let class = self.shape.operands[usize::from(at)].class;
        if class == ABSENT { "" } else { self.description.classes[usize::from(class)].name }
    }

    /// The width of a register operand's class.
    pub fn bytes(&self, at: u8) -> u8 {
        let class = self.shape.operands[usize::from(at)].class;
        (self.description.classes[usize::from(class)].bits / 8) as u8
    }

    pub fn operand_count(&self) -> u8 {
        self.shape.operands.len() as u8
    }

    /// The first of five operands that form an x86 address.
    pub fn memory_operand(&self) -> Option<u8> {
        let mut windows = self.shape.operands.windows(5);
        windows.position(|five| five.iter().all(|op| op.kind == MEMORY_OPERAND)).map(|at| at as u8)
    }

    /// Whether this is a call, or stands for instructions that are not known yet.
    pub fn is_opaque(&self) -> bool {
        self.shape.flags & (PSEUDO | CALL | CUSTOM_INSERTER) != 0
    }

    /// The register with this name.
    pub fn reg(&self, name: &str) -> Reg {
        Reg::Fixed(self.description.reg(name))
    }
}

/// The steps of each opcode. The first rule that names an opcode decides.
pub struct Rules<'a> {
    instructions: Vec<Instruction<'a>>,
    by_name: HashMap<&'a str, usize>,
    steps: Vec<Option<Vec<Step>>>,
    regular_defs: Vec<RegularDefs>,
}

impl<'a> Rules<'a> {
    /// Starts with the rules for target-independent opcodes.
    pub fn new(description: &'a Description<'a>) -> Self {
        let instructions = Vec::from_iter(description.ops.iter().map(|op| Instruction {
            name: op.name,
            shape: &description.shapes[usize::from(op.shape)],
            ts_flags: op.ts_flags,
            description,
        }));
        let mut rules = Self {
            by_name: instructions.iter().zip(0..).map(|(op, id)| (op.name, id)).collect(),
            steps: vec![None; instructions.len()],
            regular_defs: vec![RegularDefs::Neither; instructions.len()],
            instructions,
        };
        let to = Reg::Operand(0);
        rules.add("COPY", |_| [Step::Transfer { to, from: Reg::Operand(1) }]);
        rules.add("SUBREG_TO_REG", |_| [Step::Transfer { to, from: Reg::Operand(2) }]);
        rules.add("INLINEASM{,_BR}", |_| [Step::InlineAsm]);
        rules
    }

    /// Gives steps to the opcodes that `patterns` name.
    pub fn add<S: Into<Vec<Step>>>(&mut self, patterns: &str, steps: impl Fn(&Instruction) -> S) {
        for id in self.matching(patterns) {
            self.steps[id].get_or_insert_with(|| steps(&self.instructions[id]).into());
        }
    }

    /// Gives a step to each remaining opcode that LLVM says may store, calls apart.
    pub fn add_other_stores(&mut self, step: impl Fn(&Instruction) -> Step) {
        for (op, steps) in self.instructions.iter().zip(&mut self.steps) {
            if op.shape.flags & (MAY_STORE | CALL) == MAY_STORE {
                steps.get_or_insert_with(|| vec![step(op)]);
            }
        }
    }

    /// Declares the explicit definitions of the opcodes that pass `test` to be regular.
    pub fn regular_defs_where(&mut self, test: impl Fn(&Instruction) -> bool) {
        for (op, defs) in self.instructions.iter().zip(&mut self.regular_defs) {
            if test(op) {
                *defs = RegularDefs::Explicit;
            }
        }
    }

    /// Overrides which definitions are regular for the opcodes that `patterns` name.
    pub fn regular_defs(&mut self, patterns: &str, defs: RegularDefs) {
        self.matching(patterns).into_iter().for_each(|id| self.regular_defs[id] = defs);
    }

    /// Patterns are separated by spaces and have a shell's `{a,b}`, and `*` at the end.
    /// Each must name some opcode, though not every alternative need exist.
    fn matching(&self, patterns: &str) -> Vec<usize> {
        let mut ids = Vec::new();
        for pattern in patterns.split_whitespace() {
            let before = ids.len();
            for name in expand(pattern) {
                if let Some(prefix) = name.strip_suffix('*') {
                    let all = self.instructions.iter().enumerate();
                    ids.extend(all.filter(|(_, op)| op.name.starts_with(prefix)).map(|(id, _)| id));
                } else {
                    ids.extend(self.by_name.get(name.as_str()));
                }
            }
            assert!(ids.len() > before, "no opcode matches {pattern}");
        }
        ids
    }

    pub fn fields(&self, out: &Output) -> String {
        let mut known = HashMap::new();
        let mut recipes = String::new();
        let all = self.steps.iter().map(|steps| steps.as_deref().unwrap_or_default());
        let ids = Vec::from_iter(all.zip(&self.regular_defs).map(|(steps, defs)| {
            let next = known.len() as u16;
            *known.entry((steps, defs)).or_insert_with(|| {
                let base = sole_base(steps);
                recipes += &format!(
                    "Recipe {{ steps: &{steps:?}, regular_defs: {defs:?}, sole_base: {base:?} }},\n"
                );
                next
            })
        }));
        let imports = "#[allow(unused_imports)] use steps::{Index::*, Number::*, Place, Reg::*, RegularDefs::*, Step::*, Upper::*};";
        format!("{}recipes: {{ {imports} &[\n{recipes}] }},\n", out.table("opcode_recipes", &ids))
    }
}

fn sole_base(steps: &[Step]) -> Option<Reg> {
    let mut bases = steps.iter().map(|step| match step {
        Step::Load { to: Reg::Operand(_), place, .. }
        | Step::StoreReg { place, .. }
        | Step::StoreNumber { place, .. }
        | Step::Overwrite { place, .. } => Some(place.base),
        _ => None,
    });
    bases.next()?.filter(|&first| bases.all(|base| base == Some(first)))
}

fn expand(pattern: &str) -> Vec<String> {
    let Some((head, rest)) = pattern.split_once('{') else { return vec![pattern.to_owned()] };
    let (choices, tail) = rest.split_once('}').expect("a closing brace");
    choices.split(',').flat_map(|choice| expand(&format!("{head}{choice}{tail}"))).collect()
}

/// An immediate operand of which the low `bits` count.
pub fn immediate(at: u8, bits: u8) -> Number {
    Number::Linear { at, bits, scale: 1, add: 0 }
}
