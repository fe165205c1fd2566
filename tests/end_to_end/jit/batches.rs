//! Running a schedule on a built program, without loading it.

use std::num::NonZeroUsize;

use mirecs::builder::{LiveIns, Program, Scalar, implicit};
use mirecs::ecs::{self as bevy_ecs, prelude::*};
use mirecs::engine::ir::Function;
use mirecs::engine::target::{Arch, Triple};
use mirecs::systems::encode::Code;
use mirecs::systems::live_debug_values::{Locations, Place};
use mirecs::{Built, Emit, Pass, Pipeline, Stage, Workers};

use mirecs_tests::toy;

use super::{add_constant, add_invalid};

fn pipeline(emit: Emit) -> Pipeline {
    Pipeline::new(Pass::standard(Arch::X86_64)).with_emit(emit)
}

#[test]
fn each_function_gets_its_own_result_on_any_number_of_threads() {
    let mut program = Program::new(Triple::X86_64_LINUX);
    for index in 0..100 {
        match index % 7 {
            3 => add_invalid(&mut program, &format!("f{index}")),
            _ => add_constant(&mut program, &format!("f{index}"), index),
        }
    }
    for threads in [1, 4].map(|count| NonZeroUsize::new(count).unwrap()) {
        let mut workers = Workers::new(pipeline(Emit::Code)).with_threads(threads);
        let results = workers.compile(&program, |_, it| it.components::<&Code>().bytes.clone());
        assert_eq!(results.len(), 100);
        for (index, result) in (0..).zip(results) {
            match index % 7 {
                3 => assert_eq!(result.unwrap_err().reports[0].function, format!("f{index}")),
                _ => assert_eq!(result.unwrap(), [0x48, 0xc7, 0xc0, index, 0, 0, 0, 0xc3]),
            }
        }
    }
}

#[test]
fn a_cleared_program_is_as_good_as_new() {
    let add = |program: &mut Program, seed| {
        let (source, arena) = (toy::random_source(seed), toy::Bump::new());
        toy::lower(&toy::parse(&source, &arena).unwrap(), "p.toy", program).unwrap();
    };
    let [mut new, mut reused] = [Triple::X86_64_LINUX; 2].map(Program::new);
    add(&mut reused, 1);
    reused.set_language(mirecs::engine::debug::dwarf::DW_LANG_Rust, "earlier");
    reused.clear();
    add(&mut reused, 2);
    add(&mut new, 2);
    assert_eq!(reused.to_mir(), new.to_mir());
}

#[test]
fn a_register_is_live_in_wherever_it_is_read_before_it_is_written() {
    let bodies: [&[(&str, &[&str])]; 3] = [
        &[("MOV64rr", &["$rax", "$rdi"]), ("ADD64rr", &["$rax", "$rax", "$rax"])],
        &[("MOV64rr", &["$rcx", "$rdi"]), ("ADD64rr", &["$rax", "$rax", "$rcx"])],
        &[("MOV32rr", &["$eax", "$esi"]), ("ADC64rr", &["$rax", "$rax", "$rax"])],
    ];
    for (body, split) in bodies.into_iter().flat_map(|body| (0..3).map(move |split| (body, split)))
    {
        let mut program = Program::new(Triple::X86_64_LINUX);
        let mut f = program.function("f");
        for (index, &(opcode, operands)) in body.iter().enumerate() {
            if index == split {
                let label = f.label();
                f.begin(label);
            }
            f.inst(opcode, operands);
        }
        f.inst("RET64", implicit("$rax"));
        f.finish().unwrap();
        let loaded = program.to_functions().remove(0);
        let mut solved = loaded.clone();
        LiveIns::default().fill(&mut solved);
        for block in loaded.blocks() {
            assert_eq!(
                loaded.block_live_ins(block),
                solved.block_live_ins(block),
                "{body:?}, {split}"
            );
        }
    }
}

#[test]
fn a_host_adds_its_own_system_and_components() {
    #[derive(Component)]
    struct Cost(usize);

    fn add_size(mut functions: Query<(&Code, &mut Cost)>) {
        functions.iter_mut().for_each(|(code, mut cost)| cost.0 += code.bytes.len());
    }

    let mut program = Program::new(Triple::X86_64_LINUX);
    add_constant(&mut program, "f", 1);
    add_constant(&mut program, "g", 2);
    let pipeline = pipeline(Emit::Code)
        .with_setup(|_, schedule| _ = schedule.add_systems(add_size.in_set(Stage::Finish)));
    let built = Built::from(&program).with_components(|id| Cost(100 * id.0 as usize));
    let costs = Workers::new(pipeline).compile(built, |_, it| it.components::<&Cost>().0);
    assert_eq!(costs, [Ok(8), Ok(108)]);
}

#[test]
fn a_host_with_its_own_encoder_maps_ranges_to_its_offsets() {
    let mut program = Program::new(Triple::X86_64_LINUX);
    let mut f = program.function("f");
    let n = f.parameter("n", Scalar::I64);
    f.assign(n, "$rdi");
    f.inst("MOV64ri32", ("$rax", 1));
    f.inst("ADD64rr", ("$rax", "$rax", "$rdi"));
    f.inst("RET64", implicit("$rax"));
    f.finish().unwrap();

    let found = Workers::new(pipeline(Emit::Ranges)).compile(&program, |_, entity| {
        let (function, locations) = entity.components::<(&Function, &Locations)>();
        // This host's instructions take ten bytes each.
        let mut offsets = vec![0];
        for inst in function.all_insts() {
            let is_debug = function.target().opcode_name(function.opcode(inst)).starts_with("DBG");
            offsets.push(offsets[inst.0 as usize] + if is_debug { 0 } else { 10 });
        }
        let [range] = locations.ranges() else { panic!("{locations:?}") };
        let bytes = [range.from, range.to].map(|point| offsets[point.inst().0 as usize]);
        (bytes, locations.location(range).places.to_vec())
    });
    let rdi = Triple::X86_64_LINUX.target().reg_by_name("rdi").unwrap();
    assert_eq!(found, [Ok(([0, 30], vec![Place::Register(rdi)]))]);
}
