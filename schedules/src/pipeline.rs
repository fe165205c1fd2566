//! Which systems run, and in what order.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{ScheduleConfigs, SingleThreadedExecutor};
use bevy_ecs::system::ScheduleSystem;
use mirecs_systems::encode::encode;
use mirecs_systems::expand::TargetOptions;
use mirecs_systems::object::describe;

use crate::Pass;
use crate::timings::{Heap, HeapGauge, Stopwatch};

/// The parts of every schedule, in order. A host puts its systems in one, or beside a [`Pass`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SystemSet)]
pub enum Stage {
    /// Before the first pass.
    Prepare,
    /// The passes.
    Passes,
    /// After the last pass, and after any encoding.
    Finish,
}

/// What the caller wants of each function. A pass leaves out work that only another view needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Emit {
    /// MIR text.
    #[default]
    Mir,
    /// The ranges of [`Pass::LiveDebugValues`], as JSON Lines.
    Ranges,
    /// Machine code: after the passes, each function is given its `Code` and its `Description`.
    /// A MIR file becomes an ELF object.
    Code,
    /// No text: the caller wants the failures, or reads components itself.
    Nothing,
}

type Setup = dyn Fn(&mut World, &mut Schedule) + Send + Sync;

/// The recipe from which each worker makes its own `World` and `Schedule`.
///
/// ```
/// use mirecs::ecs::prelude::*;
/// use mirecs::{Pass, Pipeline, Stage, engine::ir::Function};
///
/// #[derive(Component)]
/// struct Size(usize);
///
/// fn measure(mut commands: Commands, functions: Query<(Entity, &Function)>) {
///     for (entity, function) in &functions {
///         commands.entity(entity).insert(Size(function.inst_count()));
///     }
/// }
///
/// let pipeline = Pipeline::new([Pass::Verify]).with_setup(|_, schedule| {
///     schedule.add_systems(measure.in_set(Stage::Finish));
/// });
/// ```
#[derive(Clone)]
pub struct Pipeline {
    passes: Vec<Pass>,
    emit: Emit,
    is_timed: bool,
    heap_gauge: HeapGauge,
    target_options: TargetOptions,
    setups: Vec<Arc<Setup>>,
}

impl Pipeline {
    /// Runs exactly these passes, in order, with the analyses that they need. One may repeat.
    pub fn new(passes: impl IntoIterator<Item = Pass>) -> Self {
        let passes = passes.into_iter().collect();
        Self {
            passes,
            emit: Emit::default(),
            is_timed: false,
            heap_gauge: Heap::default,
            target_options: TargetOptions::default(),
            setups: Vec::new(),
        }
    }

    /// Sets what is wanted of each function.
    pub fn with_emit(self, emit: Emit) -> Self {
        Self { emit, ..self }
    }

    /// Overrides the code model and features that a MIR file gives its functions.
    pub fn with_target_options(self, target_options: TargetOptions) -> Self {
        Self { target_options, ..self }
    }

    /// The options to work out each function's subtarget with, if any pass reads it.
    pub(crate) fn subtarget_options(&self) -> Option<&TargetOptions> {
        self.passes.iter().any(|pass| pass.reads_subtarget()).then_some(&self.target_options)
    }

    /// Sets whether each system is timed, for [`crate::Workers::timings`].
    pub fn with_timing(self, is_timed: bool) -> Self {
        Self { is_timed, ..self }
    }

    /// Makes the timings count memory too. A gauge sees the whole process, so use one thread.
    pub fn with_heap_gauge(self, heap_gauge: HeapGauge) -> Self {
        Self { heap_gauge, ..self }
    }

    /// Gives each worker a copy of `resource`, such as a pass's options.
    pub fn with_resource(self, resource: impl Resource + Clone) -> Self {
        self.with_setup(move |world, _| world.insert_resource(resource.clone()))
    }

    /// Lets the host add systems and resources. `setup` runs each time that a worker is made.
    pub fn with_setup(
        mut self,
        setup: impl Fn(&mut World, &mut Schedule) + Send + Sync + 'static,
    ) -> Self {
        self.setups.push(Arc::new(setup));
        self
    }

    /// What is wanted of each function.
    pub fn emit(&self) -> Emit {
        self.emit
    }

    /// Makes a world and the schedule to run on its function entities.
    pub fn build(&self) -> (World, Schedule) {
        let mut world = World::new();
        world.insert_resource(Stopwatch::new(self.heap_gauge));
        let mut schedule = Schedule::default();
        // The other executor, which a host's features may make the default, uses a global pool.
        schedule.set_executor(SingleThreadedExecutor::new());
        schedule.configure_sets((Stage::Prepare, Stage::Passes, Stage::Finish).chain());
        for (position, &pass) in self.passes.iter().enumerate() {
            let mut plan = Plan { pipeline: self, pass, systems: Vec::new() };
            pass.planner()(&mut plan);
            let chain = plan.systems.into_iter().reduce(|first, next| (first, next).chain());
            let systems = chain.expect("a pass has a system").in_set(pass);
            schedule.add_systems(systems.in_set(Position(position)));
            schedule.configure_sets(
                Position(position).in_set(Stage::Passes).before(Position(position + 1)),
            );
        }
        if self.emit == Emit::Code {
            let systems = (self.timed("encode", encode), self.timed("describe", describe)).chain();
            schedule.add_systems(systems.after(Stage::Passes).before(Stage::Finish));
        }
        for setup in &self.setups {
            setup(&mut world, &mut schedule);
        }
        (world, schedule)
    }

    /// `system`, with its time counted under `name` if the pipeline is timed.
    fn timed<M>(
        &self,
        name: &'static str,
        system: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) -> ScheduleConfigs<ScheduleSystem> {
        if !self.is_timed {
            return system.into_configs();
        }
        // Chaining applies the system's commands before the watch stops.
        let start = |mut watch: ResMut<Stopwatch>| watch.start();
        let stop = move |mut watch: ResMut<Stopwatch>| watch.stop(name);
        (start, system, stop).chain()
    }
}

/// The systems of the pass at one place in the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SystemSet)]
struct Position(usize);

/// Collects one pass's systems, in the order that they run.
pub(crate) struct Plan<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pass: Pass,
    systems: Vec<ScheduleConfigs<ScheduleSystem>>,
}

impl Plan<'_> {
    /// Adds a system whose time counts as the pass's.
    pub(crate) fn system<M>(&mut self, system: impl IntoScheduleConfigs<ScheduleSystem, M>) {
        self.analysis(self.pass.name(), system);
    }

    /// Adds a system that is timed under its own name.
    pub(crate) fn analysis<M>(
        &mut self,
        name: &'static str,
        system: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) {
        self.systems.push(self.pipeline.timed(name, system));
    }
}
