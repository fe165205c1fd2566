//! The stops that lie in each scope, by the checker's definition, and the variables that the scopes declare.

use std::ops::Range;

use mirecs_engine::debug::DebugLoc;
use mirecs_engine::ir::{Function, Inst};
use mirecs_engine::table::Id;
use rustc_hash::FxHashSet;

use super::Variable;
use crate::check::variables::Scopes;

pub(super) struct ScopeRuns {
    scopes: Scopes,
    /// For each scope, the runs of stops that lie in it or in a scope within it.
    runs: Vec<Vec<Range<usize>>>,
}

impl ScopeRuns {
    pub fn new(function: &Function, stops: &[Inst]) -> Self {
        let mut scopes = Scopes::new(function);
        scopes.numbers.extend(function.subprogram.map(|own| ((own, DebugLoc::NONE), 0)));
        let mut runs = vec![Vec::new(); scopes.parents.len()];
        runs[0].push(0..stops.len());
        let mut current = 0;
        for (stop, inst) in stops.iter().enumerate() {
            let mut entered = scopes.of_inst[inst.index()] as usize;
            let mut left = std::mem::replace(&mut current, entered);
            // A parent has a lower number than its children, so the two meet at the scope around both.
            while left != entered {
                if left > entered {
                    runs[left].last_mut().expect("the scope was entered").end = stop;
                    left = scopes.parents[left] as usize;
                } else {
                    runs[entered].push(stop..stops.len());
                    entered = scopes.parents[entered] as usize;
                }
            }
        }
        Self { scopes, runs }
    }

    /// The number of a variable's scope, if that holds any code.
    pub fn scope_of(&self, function: &Function, variable: Variable) -> Option<u32> {
        let metadata = &function.metadata;
        let scope = metadata.unwrapped_scope(metadata.variable(variable.node)?.scope);
        self.scopes.numbers.get(&(scope, variable.inlined_at)).copied()
    }

    pub fn runs(&self, function: &Function, variable: Variable) -> &[Range<usize>] {
        self.scope_of(function, variable).map_or(&[], |scope| &self.runs[scope as usize])
    }

    /// `assigned`, and the declared variables that are not among them, by scope and with parameters first.
    pub fn variables(
        &self,
        function: &Function,
        assigned: impl Iterator<Item = Variable>,
    ) -> Vec<Variable> {
        let metadata = &function.metadata;
        let mut variables: Vec<_> = assigned.collect();
        let instances: FxHashSet<_> = variables.iter().map(|it| it.instance()).collect();
        for &(scope, inlined_at) in self.scopes.numbers.keys() {
            let declared = metadata.variables_in(scope).iter();
            let declared = declared.map(|&node| Variable { node, inlined_at, fragment: None });
            variables.extend(declared.filter(|it| !instances.contains(&it.instance())));
        }
        variables.sort_by_cached_key(|&variable| {
            let scope = self.scope_of(function, variable).unwrap_or(u32::MAX);
            let argument = metadata.variable(variable.node).map(|it| it.argument.wrapping_sub(1));
            let number = metadata.number(variable.node);
            (scope, variable.inlined_at, argument, number, variable.fragment)
        });
        variables
    }
}
