//! One function's data, in the form that page.js declares.

use std::collections::HashMap;
use std::iter::Sum;

use mirecs::engine::ir::Function;
use mirecs::systems::check::Cause;
use mirecs::systems::explain::{
    Cause as GapCause, Difference, Explainer, Status, Subject, Variable, Verdict,
};
use serde::Serialize;

use crate::wording::{Kind, Words, coverage, name_with_fragment};

/// Numbers of (instruction, variable) pairs.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    scope: usize,
    located: usize,
    wrong: usize,
    better: usize,
    worse: usize,
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            scope: a.scope + b.scope,
            located: a.located + b.located,
            wrong: a.wrong + b.wrong,
            better: a.better + b.better,
            worse: a.worse + b.worse,
        })
    }
}

/// Texts that are stored once, and named by their index.
#[derive(Default, Serialize)]
#[serde(transparent)]
struct Texts {
    list: Vec<String>,
    #[serde(skip)]
    indices: HashMap<String, usize>,
}

impl Texts {
    fn add(&mut self, text: String) -> usize {
        *self.indices.entry(text).or_insert_with_key(|text| {
            self.list.push(text.clone());
            self.list.len() - 1
        })
    }
}

/// The first instruction, the one after the last, a kind and a text; then the instruction to blame, if there is one.
#[derive(Serialize)]
#[serde(untagged)]
enum Span {
    Plain([usize; 4]),
    Blaming([usize; 5]),
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    origin: String,
    totals: Totals,
    /// Those out of scope are left out.
    periods: Vec<Span>,
    /// How the other implementation differs.
    marks: Vec<Span>,
}

#[derive(Default, Serialize)]
pub struct Sheet {
    texts: Texts,
    /// For each instruction, the texts of its block, its source line and itself.
    code: Vec<[usize; 3]>,
    variables: Vec<Row>,
}

impl Sheet {
    pub fn new(function: &Function, explainer: &Explainer) -> Self {
        let (mut sheet, words) = (Self::default(), Words(function));
        for &inst in explainer.stops() {
            let line = words.line(function.debug_loc(inst)).map(|line| line.to_string());
            let texts =
                [words.block(function.block_of(inst)), line.unwrap_or_default(), words.brief(inst)];
            sheet.code.push(texts.map(|text| sheet.texts.add(text)));
        }
        explainer.variables().iter().for_each(|&it| sheet.add_variable(words, explainer, it));
        sheet
    }

    fn add_variable(&mut self, words: Words, explainer: &Explainer, variable: Variable) {
        let history = explainer.history(variable);
        let in_scope = history.iter().filter(|period| period.status != Status::OutOfScope);
        let periods = in_scope.map(|period| {
            let (from, to, kind) = (period.stops.start, period.stops.end, Kind::of(period.status));
            let text = self.texts.add(words.period(period));
            let culprit = match period.status {
                Status::Missing(gap) => match gap.cause {
                    GapCause::Join(block) => words.0.insts(block).next(),
                    cause => cause.culprit(),
                },
                _ => None,
            };
            match culprit.map(|inst| explainer.stop_of(inst).min(self.code.len() - 1)) {
                Some(culprit) => Span::Blaming([from, to, kind as usize, text, culprit]),
                None => Span::Plain([from, to, kind as usize, text]),
            }
        });
        let (periods, (located, scope)) = (periods.collect(), coverage(&history));
        self.variables.push(Row {
            name: words.name(variable),
            origin: words.origin(variable),
            totals: Totals { scope, located, ..Totals::default() },
            periods,
            marks: Vec::new(),
        });
    }

    /// Adds how `theirs` differs from our locations for `function`.
    pub fn mark(&mut self, function: &Function, theirs: &Function, differences: &[Difference]) {
        let mut invented = HashMap::new();
        for &Difference { subject, ref stops, verdict } in differences {
            let row = match subject {
                Subject::Known(row) => row,
                Subject::Invented(name, fragment) => {
                    *invented.entry(subject).or_insert_with(|| {
                        let origin = "which the input never assigns".to_owned();
                        let name = name_with_fragment(name, fragment);
                        self.variables.push(Row { name, origin, ..Row::default() });
                        self.variables.len() - 1
                    })
                }
            };
            let Row { totals, marks, .. } = &mut self.variables[row];
            let (kind, count, text) = match verdict {
                Verdict::Wrong { description, cause } => {
                    let culprit = cause.culprit().map(|it| Words(function).brief(it));
                    let (said, culprit) =
                        (Words(theirs).brief(description), culprit.unwrap_or_default());
                    let fault = match cause {
                        Cause::NeverRight => "on some path, that place does not hold it".to_owned(),
                        Cause::Overwritten(_) => format!("`{culprit}` changed that place"),
                        Cause::Callee(_) => format!("the call `{culprit}` destroys that place"),
                        Cause::Reassigned(_) => format!("`{culprit}` gave it another value"),
                    };
                    (0, &mut totals.wrong, format!("wrong: it says `{said}`, but {fault}"))
                }
                Verdict::Better => {
                    (1, &mut totals.better, "better: it has a right location".into())
                }
                Verdict::Worse => (2, &mut totals.worse, "worse: it has no location".into()),
            };
            *count += stops.len();
            marks.push(Span::Plain([stops.start, stops.end, kind, self.texts.add(text)]));
        }
    }

    pub fn variable_count(&self) -> usize {
        self.variables.len()
    }

    pub fn totals(&self) -> Totals {
        self.variables.iter().map(|row| row.totals).sum()
    }
}
