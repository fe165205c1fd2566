//! The table that gives each pseudo of a pass its rule.

use mirecs_engine::ir::Inst;
use mirecs_engine::target::{Opcode, Target};

use super::site::{Fault, Outcome, Site};

/// The opcodes that the table hands a rule, so that one function can serve a family of pseudos.
pub type Real = [Opcode; 3];

/// Describes the replacement of the pseudo at a site.
pub type Expand = fn(&mut Site, Real) -> Outcome;

/// What to do with one pseudo.
#[derive(Clone, Copy)]
pub struct Rule {
    expand: Expand,
    real: Real,
}

impl Rule {
    #[inline]
    pub fn apply(&self, site: &mut Site) -> Outcome {
        (self.expand)(site, self.real)
    }
}

/// The rules of one pass on one target. A name that the target lacks panics when the table is built.
pub struct Rules {
    target: &'static Target,
    /// For each opcode, one more than its row of `rules`, or 0.
    rows: Vec<u8>,
    rules: Vec<Rule>,
}

impl Rules {
    const REFUSAL: u8 = 1;

    pub fn new(target: &'static Target) -> Self {
        let refusal = Rule { expand: |_, _| Err(Fault::Unsupported.into()), real: Real::default() };
        Self { target, rows: vec![0; target.opcode_count()], rules: vec![refusal] }
    }

    /// Has `expand` deal with `pseudo`, given the opcodes named in `real`.
    pub fn add(&mut self, pseudo: &str, expand: Expand, real: &[&str]) {
        let mut rule = Rule { expand, real: Real::default() };
        for (index, name) in real.iter().enumerate() {
            rule.real[index] = self.target.expect_opcode(name);
        }
        self.rules.push(rule);
        self.rows[self.target.expect_opcode(pseudo).index()] =
            self.rules.len().try_into().expect("a pass has fewer than 256 rules");
    }

    /// [`Self::add`] for each of the space-separated `pseudos`.
    pub fn add_each(&mut self, pseudos: &str, expand: Expand, real: &[&str]) {
        pseudos.split_whitespace().for_each(|pseudo| self.add(pseudo, expand, real));
    }

    /// Makes an error of a pseudo that LLVM expands in this pass and we do not.
    pub fn refuse(&mut self, pseudo: Opcode) {
        self.rows[pseudo.index()] = Self::REFUSAL;
    }

    /// [`Self::refuse`] for each of the space-separated `pseudos`.
    pub fn refuse_each(&mut self, pseudos: &str) {
        pseudos.split_whitespace().for_each(|name| self.refuse(self.target.expect_opcode(name)));
    }

    #[inline]
    pub fn get(&self, opcode: Opcode) -> Option<&Rule> {
        self.rules.get(usize::from(*self.rows.get(opcode.index())?).checked_sub(1)?)
    }

    /// The instructions that have a rule, among those from `first` on with these `opcodes`.
    pub fn find<'a>(
        &self,
        opcodes: &[Opcode],
        first: Inst,
        found: &'a mut Vec<Inst>,
    ) -> &'a [Inst] {
        if found.len() < opcodes.len() {
            found.resize(opcodes.len(), first);
        }
        // Where pseudos stand is unpredictable, so this loop does not branch on it.
        let mut count = 0;
        for (row, opcode) in (first.0..).zip(opcodes) {
            found[count] = Inst(row);
            count += usize::from(self.rows.get(opcode.index()).is_some_and(|&rule| rule != 0));
        }
        &found[..count]
    }
}

/// The rule for a pseudo that has the operands of its real instruction.
pub fn rename(site: &mut Site, [real, ..]: Real) -> Outcome {
    site.rename(real)
}

/// The rule for a pseudo that stands for no code.
pub fn delete(_: &mut Site, _: Real) -> Outcome {
    Ok(())
}
