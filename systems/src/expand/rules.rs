//! The table that gives each pseudo of a pass its rule.

use mirecs_engine::target::{Opcode, Target};

use super::site::{Fault, Outcome, Site};
use crate::window::{Selection, Window};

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

/// More than any target has.
const MOST_OPCODES: usize = 1 << 15;

/// The rules of one pass on one target. The compiler builds the table, and refuses a name that the target lacks.
pub struct Rules {
    target: &'static Target,
    rules: [Rule; 256],
    /// How many of those are in use. The first stands for none.
    count: usize,
    /// For each opcode, its row of `rules`.
    rows: [u8; MOST_OPCODES],
}

impl Rules {
    pub const fn new(target: &'static Target) -> Self {
        let unused = Rule { expand: refuse, real: [Opcode(0); 3] };
        Self { target, rules: [unused; _], count: 1, rows: [0; _] }
    }

    /// Has `expand` deal with each of the space-separated `pseudos`, given the opcodes named in `real`.
    pub const fn add(&mut self, pseudos: &str, expand: Expand, real: &[&str]) {
        self.add_family(pseudos, "*", expand, real);
    }

    /// Adds a rule for each of the space-separated `words`, which takes the place of a `*` in the names.
    pub const fn add_family(
        &mut self,
        mut words: &str,
        pseudo: &str,
        expand: Expand,
        real: &[&str],
    ) {
        while !words.is_empty() {
            let word;
            (word, words) = split_once(words, b' ');
            let (mut rule, mut index) = (Rule { expand, real: [Opcode(0); 3] }, 0);
            while index < real.len() {
                rule.real[index] = self.opcode(real[index], word);
                index += 1;
            }
            assert!(self.count < u8::MAX as usize);
            self.rules[self.count] = rule;
            self.rows[self.opcode(pseudo, word).index()] = self.count as u8;
            self.count += 1;
        }
    }

    /// Gives `pseudo` the rule [`refuse`], which every unused row holds.
    pub const fn refuse_opcode(&mut self, pseudo: Opcode) {
        self.rows[pseudo.index()] = u8::MAX;
    }

    const fn opcode(&self, name: &str, word: &str) -> Opcode {
        let (before, after) = split_once(name, b'*');
        let parts = [before, if before.len() < name.len() { word } else { "" }, after];
        let (mut buffer, mut len, mut index) = ([0; 64], 0, 0);
        while index < parts.len() {
            let part = parts[index].as_bytes();
            buffer.split_at_mut(len).1.split_at_mut(part.len()).0.copy_from_slice(part);
            (len, index) = (len + part.len(), index + 1);
        }
        let Ok(name) = str::from_utf8(buffer.split_at(len).0) else { unreachable!() };
        self.target.expect_opcode(name)
    }

    #[inline]
    pub fn get(&self, opcode: Opcode) -> Option<&Rule> {
        let row = self.rows.get(opcode.index()).filter(|&&row| row != 0)?;
        Some(&self.rules[usize::from(*row)])
    }

    /// The instructions of a window that may have a rule.
    #[inline]
    pub fn find(&self, window: Window, opcodes: &[Opcode]) -> Selection {
        window.select(opcodes, |opcode| self.rows[opcode.index() % MOST_OPCODES] != 0)
    }
}

/// What stands before the first `mark`, and after it.
const fn split_once(text: &str, mark: u8) -> (&str, &str) {
    let mut at = 0;
    while at < text.len() {
        if text.as_bytes()[at] == mark {
            return (text.split_at(at).0, text.split_at(at + 1).1);
        }
        at += 1;
    }
    (text, "")
}

/// The rule for a pseudo that LLVM expands in this pass and we do not.
pub fn refuse(_: &mut Site, _: Real) -> Outcome {
    Err(Fault::Unsupported.into())
}

/// The rule for a pseudo that has the operands of its real instruction.
pub fn rename(site: &mut Site, [real, ..]: Real) -> Outcome {
    site.rename(real)
}

/// The rule for a pseudo that stands for no code.
pub fn delete(_: &mut Site, _: Real) -> Outcome {
    Ok(())
}
