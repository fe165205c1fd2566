//! One measure of variable coverage for any compiler of Toy.
//!
//! A variable's scope is the code of the lines after its declaration, to the end of its block.
//! Coverage is the share of those bytes, over all variables, at which the variable has a location.

use std::ops::Range;

use mirecs_tests::toy::ast::{Block, Module, Statement};

/// Where one function's source went in its code.
pub(super) struct Layout {
    pub bytes: usize,
    /// The bytes that have a line, in order.
    pub lines: Vec<(Range<u32>, u32)>,
    /// For each variable, the bytes at which it has a location. They may overlap.
    pub located: Vec<Vec<Range<u32>>>,
}

/// Adds the lines of the scope of each variable that `block` declares, in order, and returns its last line.
fn add_scopes(block: &Block, scopes: &mut Vec<Range<u32>>) -> u32 {
    let (mut last, mut own) = (0, Vec::new());
    for (line, statement) in block.statements {
        let inner = match statement {
            Statement::Let(..) => {
                own.push(scopes.len());
                scopes.push(line + 1..0);
                0
            }
            Statement::If { then, otherwise, .. } => {
                add_scopes(then, scopes).max(add_scopes(otherwise, scopes))
            }
            Statement::While { body, .. } => add_scopes(body, scopes),
            _ => 0,
        };
        last = inner.max(*line);
    }
    own.into_iter().for_each(|index| scopes[index].end = last + 1);
    last
}

/// The coverage of a module, from 0 to 1.
pub(super) fn share(module: &Module, layouts: Vec<Layout>) -> f64 {
    let (mut in_scope, mut covered) = (0, 0);
    for (function, Layout { lines, located, .. }) in module.functions.iter().zip(layouts) {
        let mut scopes = vec![function.line + 1..u32::MAX; function.parameter_count];
        add_scopes(&function.body, &mut scopes);
        let mut by_line: Vec<_> = lines.iter().map(|(bytes, line)| (*line, bytes.len())).collect();
        by_line.sort_unstable();
        for (scope, mut ranges) in scopes.into_iter().zip(located) {
            let own = by_line[by_line.partition_point(|(line, _)| *line < scope.start)..].iter();
            in_scope += own.take_while(|(line, _)| *line < scope.end).map(|it| it.1).sum::<usize>();
            ranges.sort_unstable_by_key(|range| range.start);
            let mut counted = 0;
            for range in ranges {
                let start = range.start.max(counted);
                let touched =
                    lines[lines.partition_point(|(bytes, _)| bytes.end <= start)..].iter();
                for (bytes, line) in touched.take_while(|(bytes, _)| bytes.start < range.end) {
                    if scope.contains(line) {
                        covered += (bytes.start.max(start)..bytes.end.min(range.end)).len();
                    }
                }
                counted = counted.max(range.end);
            }
        }
    }
    covered as f64 / in_scope as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bytes_in_scope_count_and_only_once() {
        let source = "fn main() -> int {\nlet a = 1;\nprint(a);\nreturn a;\n}";
        let arena = mirecs_tests::toy::Bump::new();
        let module = mirecs_tests::toy::parse(source, &arena).unwrap();
        let lines = vec![(0..10, 2), (10..20, 3), (20..30, 4)];
        let layout = Layout { bytes: 30, lines, located: vec![vec![12..15, 5..14]] };
        assert_eq!(share(&module, vec![layout]), 0.25);
    }
}
