//! One thread's world, and the run of one chunk of functions through it.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bevy_ecs::prelude::*;
use mirecs_engine::ir::Function;
use mirecs_engine::target::Triple;
use mirecs_systems::Failure;

use crate::timings::Stopwatch;
use crate::{Batch, Fault, Pipeline, Timings};

/// What became of one function. Its output counts only if there is no fault.
pub(super) struct Slot<B: Batch> {
    pub(super) output: B::Output,
    pub(super) fault: Option<Fault<B::Error>>,
}

impl<B: Batch> Default for Slot<B> {
    fn default() -> Self {
        Self { output: B::Output::default(), fault: None }
    }
}

pub(super) struct Worker {
    world: World,
    schedule: Schedule,
    /// A stack, so that a chunk's first function always gets the same memory.
    /// A huge function is alone in its chunk, so only that one grows huge.
    spare_functions: Vec<Function>,
    /// Each loaded function's place in its chunk, and its entity.
    loaded: Vec<(usize, Entity)>,
}

impl Worker {
    pub(super) fn new(pipeline: &Pipeline) -> Self {
        let (world, schedule) = pipeline.build();
        Self { world, schedule, spare_functions: Vec::new(), loaded: Vec::new() }
    }

    pub(super) fn timings(&self) -> &Timings {
        &self.world.resource::<Stopwatch>().timings
    }

    /// Lets go of the batch's metadata, so that its owner can reuse or free it.
    pub(super) fn release_metadata(&mut self) {
        let none = Arc::default();
        self.spare_functions.iter_mut().for_each(|spare| spare.metadata = Arc::clone(&none));
    }

    /// Fills one slot for each function of `chunk`, whatever panics.
    pub(super) fn run<B: Batch>(
        &mut self,
        pipeline: &Pipeline,
        batch: &B,
        scratch: &mut B::Scratch,
        chunk: Range<usize>,
        slots: &mut [Slot<B>],
    ) {
        let attempt = AssertUnwindSafe(|| self.run_together(batch, scratch, chunk.start, slots));
        let Err(payload) = catch_unwind(attempt) else { return };
        // The panic may have left any scratch memory half-changed.
        let broken = std::mem::replace(self, Self::new(pipeline));
        self.stopwatch().timings.merge(broken.timings());
        *scratch = B::Scratch::default();
        if let [slot] = slots {
            slot.fault = Some(Fault::Panic(panic_message(&*payload)));
            return;
        }
        for (index, slot) in chunk.zip(slots.chunks_mut(1)) {
            self.run(pipeline, batch, scratch, index..index + 1, slot);
        }
    }

    fn run_together<B: Batch>(
        &mut self,
        batch: &B,
        scratch: &mut B::Scratch,
        first: usize,
        slots: &mut [Slot<B>],
    ) {
        self.stopwatch().start();
        for (place, slot) in slots.iter_mut().enumerate() {
            let blank = || Function::new("", Triple::X86_64_LINUX, Arc::default());
            let mut function = self.spare_functions.pop().unwrap_or_else(blank);
            slot.fault = batch.load(first + place, scratch, &mut function).err().map(Fault::Load);
            if slot.fault.is_none() {
                let mut entity = self.world.spawn(function);
                batch.equip(first + place, &mut entity);
                self.loaded.push((place, entity.id()));
            }
        }
        self.stopwatch().stop(B::LOAD);

        self.schedule.run(&mut self.world);

        self.stopwatch().start();
        // Backwards, so that the stacks of spare memory end in the order that they began.
        while let Some((place, entity)) = self.loaded.pop() {
            let slot = &mut slots[place];
            let mut entity = self.world.entity_mut(entity);
            let failure = entity.take::<Failure>();
            if failure.is_none() {
                batch.finish(first + place, scratch, entity.as_readonly(), &mut slot.output);
            }
            let function = entity.take::<Function>().expect("systems leave the function in place");
            entity.despawn();
            match failure {
                Some(failure) => slot.fault = Some(Fault::Rejected(Box::new(function), failure)),
                None => self.spare_functions.push(function),
            }
        }
        // Otherwise the log of removed components would grow with the batch.
        self.world.clear_trackers();
        self.stopwatch().stop(B::FINISH);
    }

    fn stopwatch(&mut self) -> Mut<'_, Stopwatch> {
        self.world.resource_mut()
    }
}

fn panic_message(payload: &(dyn Any + Send)) -> String {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
}
