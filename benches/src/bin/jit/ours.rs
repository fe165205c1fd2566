//! mirecs as a [`Compiler`]: the example's lowering, and the JIT.

use std::collections::HashMap;

use anyhow::Result;
use mirecs::builder::Program;
use mirecs::ecs::world::EntityRef;
use mirecs::engine::ir::Function;
use mirecs::engine::table::Id;
use mirecs::engine::target::Triple;
use mirecs::jit::{Algorithm, Jit, Loaded};
use mirecs::systems::allocate::AllocateOptions;
use mirecs::systems::encode::Code;
use mirecs::systems::live_debug_values::{Locations, Place, Point};
use mirecs::{Pass, Pipeline, Workers};
use mirecs_tests::toy::interpreter::Number;
use mirecs_tests::toy::{ast, lower, running};

use super::coverage::Layout;
use super::speed::Compiler;

pub(super) struct Ours {
    algorithm: Algorithm,
    program: Program,
    jit: Jit,
}

impl Compiler for Ours {
    type Loaded = Loaded;

    fn new(algorithm: Algorithm, verifies: bool) -> Self {
        let mut passes = Pass::from_ssa(Triple::HOST.arch);
        passes.retain(|&pass| verifies || pass != Pass::Verify);
        let jit = Jit::new().with_pipeline(Pipeline::new(passes));
        let jit = running::equip(jit.with_algorithm(algorithm));
        Self { algorithm, program: Program::new(Triple::HOST), jit }
    }

    #[inline(never)]
    fn compile(&mut self, module: &ast::Module) -> Result<Loaded> {
        self.program.clear();
        lower(module, running::FILE, &mut self.program)?;
        Ok(self.jit.load(&self.program)?)
    }

    fn run(loaded: &Loaded) -> Result<Vec<Number>> {
        running::run_loaded(loaded)
    }

    fn layouts(&mut self, module: &ast::Module) -> Result<Vec<Layout>> {
        let options = AllocateOptions { algorithm: self.algorithm, check: false };
        let program = running::build(module, Triple::HOST)?;
        let layouts = Workers::new(Jit::pipeline().with_resource(options))
            .compile(&program, |id, entity| layout(&module.functions[id.index()], entity));
        Ok(layouts.into_iter().collect::<Result<_, _>>()?)
    }
}

fn layout(source: &ast::Function, entity: EntityRef) -> Layout {
    let (function, code, locations) = entity.components::<(&Function, &Code, &Locations)>();
    let lines = function.all_insts().filter_map(|inst| {
        let line = function.location(function.debug_loc(inst))?.line;
        let bytes = code.offset(inst)..code.end(inst);
        (line != 0 && !bytes.is_empty()).then_some((bytes, line))
    });
    let names: HashMap<_, _> = source.variables.iter().map(|it| it.name).zip(0..).collect();
    let mut located = vec![Vec::new(); source.variables.len()];
    let offset = |point: Point| code.offset(point.inst()) + u32::from(point.is_inside());
    for range in locations.ranges() {
        // A debugger often cannot recover an entry value, so it does not count.
        if !matches!(locations.location(range).places, [Place::EntryValue(_)]) {
            let index: usize =
                names[function.metadata.name(locations.variable(range.variable).node)];
            located[index].push(offset(range.from)..offset(range.to));
        }
    }
    Layout { bytes: code.bytes.len() + code.data.len(), lines: lines.collect(), located }
}
