//! Running a pipeline on a batch, on several threads.

mod queue;
#[cfg(test)]
mod tests;
mod worker;

use std::num::NonZeroUsize;
use std::ops::{ControlFlow, Range};
use std::thread;
use std::time::Duration;

use crate::{Batch, Fault, Pipeline, Timings};
use queue::Queue;
use worker::{Slot, Worker};

/// The most functions in a chunk: enough to hide the cost of a run of the schedule.
const CHUNK_FUNCTIONS: usize = 16;
/// The most instructions in a chunk of several functions: few enough to stay in the cache.
pub(crate) const CHUNK_INSTRUCTIONS: usize = 2048;
/// How many chunks each thread may get ahead of a slow one. This bounds memory.
const CHUNKS_AHEAD: usize = 32;

/// Runs a [`Pipeline`] on batches. Each thread owns a `World`, which is kept for the next batch.
pub struct Workers {
    pipeline: Pipeline,
    threads: NonZeroUsize,
    /// Each is made by its own thread, when first needed.
    workers: Vec<Option<Worker>>,
    /// What was spent on a batch outside the workers.
    other_time: Timings,
}

impl Workers {
    /// Workers that use only the calling thread.
    pub fn new(pipeline: Pipeline) -> Self {
        Self {
            pipeline,
            threads: NonZeroUsize::MIN,
            workers: Vec::new(),
            other_time: Timings::default(),
        }
    }

    /// Sets the most threads to use, the calling one included.
    pub fn with_threads(self, threads: NonZeroUsize) -> Self {
        Self { threads, ..self }
    }

    /// Runs another pipeline from now on.
    pub fn with_pipeline(self, pipeline: Pipeline) -> Self {
        Self::new(pipeline).with_threads(self.threads)
    }

    /// What they run.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// The time spent so far in loading, in finishing and, if the pipeline is timed, in each system.
    pub fn timings(&self) -> Timings {
        let mut timings = Timings::default();
        self.workers.iter().flatten().for_each(|worker| timings.merge(worker.timings()));
        timings.merge(&self.other_time);
        timings
    }

    pub(crate) fn count_time(&mut self, name: &'static str, time: Duration) {
        self.other_time.add(name, time);
    }

    /// Runs the pipeline on every function, and gives `deliver` each one's index and result, in order.
    ///
    /// A function's fault, even a panic, does not affect the others. An error from `deliver` ends the batch.
    pub fn run<B: Batch, E: Send>(
        &mut self,
        batch: &B,
        mut deliver: impl FnMut(usize, Result<&mut B::Output, Fault<B::Error>>) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let chunks = chunks(batch);
        let threads = self.threads.get().min(chunks.len());
        if self.workers.len() < threads {
            self.workers.resize_with(threads, || None);
        }
        let mut outcome = Ok(());
        let deliver_chunk = |chunk: usize, slots: &mut Vec<Slot<B>>| {
            outcome = chunks[chunk].clone().zip(slots).try_for_each(|(index, slot)| {
                deliver(index, slot.fault.take().map_or(Ok(&mut slot.output), Err))
            });
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let queue = Queue::new(chunks.len(), threads * CHUNKS_AHEAD, deliver_chunk);
        let pipeline = &self.pipeline;
        let work = |worker: &mut Option<Worker>| {
            let worker = worker.get_or_insert_with(|| Worker::new(pipeline));
            let mut scratch = B::Scratch::default();
            queue.drain(|chunk, slots| {
                let chunk = chunks[chunk].clone();
                slots.resize_with(slots.len().max(chunk.len()), Slot::default);
                let slots = &mut slots[..chunk.len()];
                worker.run(pipeline, batch, &mut scratch, chunk, slots);
            });
            worker.release_metadata();
        };
        if let [own, others @ ..] = &mut self.workers[..threads] {
            thread::scope(|scope| {
                for worker in others {
                    // If the system has no more threads, those that started do the work.
                    if thread::Builder::new().spawn_scoped(scope, || work(worker)).is_err() {
                        break;
                    }
                }
                work(own);
            });
        }
        drop(queue);
        outcome
    }
}

/// Groups consecutive functions. The grouping does not depend on the number of threads.
fn chunks(batch: &impl Batch) -> Vec<Range<usize>> {
    let mut chunks: Vec<Range<usize>> = Vec::new();
    let mut instructions = 0usize;
    for index in 0..batch.function_count() {
        let size = batch.size(index);
        instructions = instructions.saturating_add(size);
        match chunks.last_mut() {
            Some(last) if last.len() < CHUNK_FUNCTIONS && instructions <= CHUNK_INSTRUCTIONS => {
                last.end += 1;
            }
            _ => {
                chunks.push(index..index + 1);
                instructions = size;
            }
        }
    }
    chunks
}
