use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};

use bevy_ecs::prelude::*;
use mirecs_engine::ir::Function;
use mirecs_systems::{Diagnostic, Failure};

use super::*;
use crate::{Pass, Stage};

/// Functions with no blocks, named by their indices.
#[derive(Default)]
struct Numbered {
    count: usize,
    unloadable: Option<usize>,
    loads: AtomicUsize,
}

#[derive(Component)]
struct Trail(String);

impl Batch for Numbered {
    type Scratch = ();
    type Output = String;
    type Error = &'static str;

    fn function_count(&self) -> usize {
        self.count
    }

    fn size(&self, index: usize) -> usize {
        if index % 100 == 99 { CHUNK_INSTRUCTIONS } else { 10 }
    }

    fn load(&self, index: usize, (): &mut (), function: &mut Function) -> Result<(), &'static str> {
        self.loads.fetch_add(1, Ordering::Relaxed);
        function.name = function.strings.intern(&index.to_string());
        if self.unloadable == Some(index) { Err("unloadable") } else { Ok(()) }
    }

    fn equip(&self, _: usize, entity: &mut EntityWorldMut) {
        entity.insert(Trail(String::new()));
    }

    fn finish(&self, _: usize, (): &mut (), entity: EntityRef, output: &mut String) {
        let (function, trail) = entity.components::<(&Function, &Trail)>();
        *output = format!("{}{}", function.name(), trail.0);
    }
}

fn workers(pipeline: Pipeline, threads: usize) -> Workers {
    Workers::new(pipeline).with_threads(threads.try_into().unwrap())
}

fn results(workers: &mut Workers, batch: &Numbered) -> Vec<String> {
    let mut results = Vec::new();
    let Ok(()) = workers.run(batch, |index, result| {
        assert_eq!(index, results.len());
        results.push(match result {
            Ok(output) => output.clone(),
            Err(Fault::Load(error)) => error.to_owned(),
            Err(Fault::Rejected(function, why)) => format!("{}: {}", function.name(), why.0[0]),
            Err(Fault::Panic(message)) => message,
        });
        Ok::<(), Infallible>(())
    });
    results
}

#[test]
fn every_kind_of_fault_stays_with_its_function_at_any_thread_count() {
    fn misbehave(mut commands: Commands, functions: Query<(Entity, &Function)>) {
        for (entity, function) in &functions {
            assert!(function.name() != "5", "five");
            if function.name() == "7" {
                commands.entity(entity).insert(Failure::from(Diagnostic::new("odd", "seven")));
            }
        }
    }
    let pipeline = Pipeline::new([]).with_setup(|_, schedule| _ = schedule.add_systems(misbehave));
    let mut expected: Vec<_> = (0..5000).map(|index| index.to_string()).collect();
    expected[3] = "unloadable".into();
    expected[5] = "five".into();
    expected[7] = "7: seven [odd]".into();
    for threads in [1, 2, 7] {
        let mut workers = workers(pipeline.clone(), threads);
        let batch = Numbered { count: 5000, unloadable: Some(3), ..Numbered::default() };
        assert_eq!(results(&mut workers, &batch), expected);
        assert_eq!(results(&mut workers, &batch), expected, "the workers can be used again");
        assert!(results(&mut workers, &Numbered::default()).is_empty());
    }
}

#[test]
fn a_host_orders_its_systems_by_stage_and_pass() {
    let mark = |mark| {
        move |mut trails: Query<&mut Trail>| {
            trails.iter_mut().for_each(|mut trail| trail.0.push(mark))
        }
    };
    let pipeline = Pipeline::new([Pass::Verify; 2]).with_timing(true);
    let pipeline = pipeline.with_setup(move |_, schedule| {
        schedule.add_systems((
            mark('d').in_set(Stage::Finish),
            mark('c').in_set(Stage::Passes).after(Pass::Verify),
            mark('b').in_set(Stage::Passes).before(Pass::Verify),
            mark('a').in_set(Stage::Prepare),
        ));
    });
    let mut workers = workers(pipeline, 1);
    assert_eq!(results(&mut workers, &Numbered { count: 1, ..Numbered::default() }), ["0abcd"]);
    let names: Vec<_> = workers.timings().iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["load", "machineverifier", "finish"]);
}

#[test]
fn loading_keeps_near_delivery_and_stops_with_it() {
    let batch = Numbered { count: 100_000, ..Numbered::default() };
    let most_ahead = 3 * CHUNKS_AHEAD * CHUNK_FUNCTIONS;
    let outcome = workers(Pipeline::new([]), 3).run(&batch, |index, _| {
        assert!(batch.loads.load(Ordering::Relaxed) <= index + most_ahead);
        if index == 10_000 { Err("enough") } else { Ok(()) }
    });
    assert_eq!(outcome, Err("enough"));
    assert!(batch.loads.into_inner() <= 10_000 + most_ahead);
}

#[test]
#[should_panic]
fn a_panic_in_delivery_reaches_the_caller_and_leaves_no_thread_waiting() {
    let batch = Numbered { count: 100_000, ..Numbered::default() };
    let _: Result<(), ()> = workers(Pipeline::new([]), 3).run(&batch, |_, _| panic!("delivery"));
}
