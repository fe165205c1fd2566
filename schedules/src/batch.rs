//! Where a batch's functions come from, and what becomes of them.

use bevy_ecs::prelude::*;
use mirecs_engine::ir::Function;
use mirecs_systems::Failure;

/// Functions, numbered from 0, that [`crate::Workers`] load, run a schedule on, and finish.
///
/// A function exists only while a worker has it. After a panic, the functions that were in the
/// same world are loaded again, one at a time, so `load` and `finish` may be called twice for an index.
pub trait Batch: Sync {
    /// One thread's reusable memory.
    type Scratch: Default;
    /// The result for one function. Delivered ones are reused.
    type Output: Default + Send;
    /// Why a function cannot be loaded.
    type Error: Send;

    /// What [`crate::Timings`] call the time in [`Self::load`].
    const LOAD: &'static str = "load";
    /// What they call the time in [`Self::finish`].
    const FINISH: &'static str = "finish";

    /// How many functions there are.
    fn function_count(&self) -> usize;

    /// Roughly how many instructions a function has, for sharing out the work.
    fn size(&self, index: usize) -> usize;

    /// Overwrites `function`, which holds an earlier one's memory and contents.
    fn load(
        &self,
        index: usize,
        scratch: &mut Self::Scratch,
        function: &mut Function,
    ) -> Result<(), Self::Error>;

    /// Gives a loaded function's entity any further components.
    fn equip(&self, _index: usize, _entity: &mut EntityWorldMut) {}

    /// Overwrites `output` from a function that came through the schedule without a [`Failure`].
    fn finish(
        &self,
        index: usize,
        scratch: &mut Self::Scratch,
        entity: EntityRef,
        output: &mut Self::Output,
    );
}

/// Why one function of a batch has no output.
#[derive(Debug)]
pub enum Fault<E> {
    /// It could not be loaded.
    Load(E),
    /// A system rejected it. The function is as that system left it.
    Rejected(Box<Function>, Failure),
    /// The work on it panicked, with this message.
    Panic(String),
}
