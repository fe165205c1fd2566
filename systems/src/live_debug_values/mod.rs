//! LiveDebugValues: where each variable can be found, at every instruction.
//!
//! One analysis serves `DBG_VALUE` and `DBG_INSTR_REF` input on every target, in five steps:
//!
//! 1. `decode` reads each instruction once into a flat `program` of events on registers and frame bytes.
//! 2. `flow` runs those events once, naming `values` and making phis where paths meet.
//! 3. `classes` works out which of those values are equal.
//! 4. `sweep` walks the layout with its `outline` and `scopes`, chooses a place for each variable, and records [`Locations`].
//! 5. `view` writes them back as `DBG_VALUE`s, for those who want MIR.

mod classes;
mod decode;
mod flow;
mod graph;
mod lists;
mod locations;
mod loop_writes;
mod outline;
mod program;
mod scopes;
mod slots;
mod state;
mod sweep;
mod values;
mod variables;
mod view;
mod worklist;

use bevy_ecs::prelude::*;
use mirecs_engine::ir::Function;

pub use locations::{
    Anchor, Anchors, Form, FrameAddress, FrameBase, Location, Locations, Place, Point, Range,
    TrackedVariable, VariableId,
};
pub use view::DebugValueInserter;

use crate::cfg::Lacking;
use crate::spares::release_if_huge;
use crate::{Diagnostic, Failure, Spares};

/// Scratch memory for finding [`Locations`].
#[derive(Debug, Default)]
pub struct LocationFinder {
    graph: graph::Graph,
    decoder: decode::Scratch,
    program: program::Program,
    values: values::Values,
    flow: flow::Flow,
    classes: classes::Classes,
    sweep: sweep::Sweep,
    ignores_scopes: bool,
}

impl LocationFinder {
    /// A finder that also follows variables outside their scopes.
    pub fn ignoring_scopes() -> Self {
        Self { ignores_scopes: true, ..Self::default() }
    }

    /// Finds the locations of a function's variables, reusing the memory of `locations`.
    ///
    /// # Errors
    /// If the function's registers have not been allocated, or its frame not laid out.
    pub fn find(
        &mut self,
        function: &Function,
        locations: &mut Locations,
    ) -> Result<(), Diagnostic> {
        locations.clear();
        crate::stage::require_allocation(function, "livedebugvalues")?;
        crate::stage::require_frame(function, "livedebugvalues")?;
        if function.subprogram.is_none() || function.block_count() == 0 {
            return Ok(());
        }
        let Self { graph, decoder, program, values, flow, classes, sweep, ignores_scopes } = self;
        graph.build(function);
        let cfg = &graph.cfg;
        decoder.decode(function, cfg, program, values, locations);
        if program.variables.widths != 0 {
            release_if_huge(function, decoder);
            flow.run(function, cfg, program, values);
            release_if_huge(function, &mut program.events);
            release_if_huge(function, graph);
            classes.solve(values, program.variables.widths);
            release_if_huge(function, &mut classes.solver);
            sweep.scopes.are_ignored = *ignores_scopes;
            sweep.run(sweep::Solution { function, program, values, classes, flow }, locations);
            release_if_huge(function, flow);
            release_if_huge(function, values);
            release_if_huge(function, program);
            release_if_huge(function, classes);
            release_if_huge(function, sweep);
        } else {
            locations.anchors.push((Point::default(), Anchors::default()));
        }
        Ok(())
    }
}

/// Gives [`Locations`] to each function that lacks them.
pub fn find_locations(
    mut commands: Commands,
    functions: Query<(Entity, &Function), Lacking<Locations>>,
    mut finder: Local<LocationFinder>,
    mut spares: Spares<Locations>,
) {
    for (entity, function) in &functions {
        let mut locations = spares.take();
        match finder.find(function, &mut locations) {
            Ok(()) => commands.entity(entity).insert(locations),
            Err(diagnostic) => commands.entity(entity).insert(Failure::from(diagnostic)),
        };
    }
}

/// Writes each function's [`Locations`] into it as `DBG_VALUE`s. That moves its instructions, so the component goes.
pub fn insert_debug_values(
    mut commands: Commands,
    mut functions: Query<(Entity, &mut Function, &Locations), Without<Failure>>,
    mut inserter: Local<DebugValueInserter>,
) {
    for (entity, mut function, locations) in &mut functions {
        inserter.insert(&mut function, locations);
        commands.entity(entity).remove::<Locations>();
    }
}
