//! A MIR file as a relocatable ELF object.

use std::io::Write;
use std::time::Instant;

use bevy_ecs::prelude::*;
use mirecs_engine::ir::Function;
use mirecs_engine::mir::{self, IrAttributes};
use mirecs_systems::encode::Code;
use mirecs_systems::object::{Binding, Description, Linkage, ObjectWriter, Visibility};
use mirecs_systems::{Diagnostic, Failure};

use super::{Error, Problem, Problems, Text, View};
use crate::{Batch, Emit, Workers};

/// What [`crate::Timings`] call the time spent in joining functions into a file.
const JOINING: &str = "object";

impl Text<'_, '_> {
    pub(super) fn compile_object(
        &self,
        workers: &mut Workers,
        out: &mut impl Write,
    ) -> Result<(), Error> {
        let (module, started) = (self.module, Instant::now());
        let unreadable = |error| Error::Invalid(Problems(vec![Problem::Unreadable(error)]));
        module.read_source().map_err(unreadable)?;
        workers.count_time(View::LOAD, started.elapsed());

        let mut writer = ObjectWriter::new(module.triple().arch);
        let (mut problems, mut joining) = (Vec::new(), Default::default());
        let target_options = workers.pipeline().subtarget_options().cloned();
        let batch =
            Pieces(View { text: self, emit: Emit::Code, target_options, destination: None });
        workers.run(&batch, |index, result| {
            (self.on_done)(self.functions[index]);
            match result {
                Ok(Piece { code, description }) if problems.is_empty() => {
                    let started = Instant::now();
                    let name = module.function_name(self.functions[index]);
                    // This mark tells LLVM to take the rest as it stands.
                    writer.add(name.strip_prefix('\x01').unwrap_or(&name), code, description)?;
                    joining += started.elapsed();
                }
                Ok(_) => {}
                Err(fault) => self.describe(index, fault, &mut problems),
            }
            Ok::<(), Error>(())
        })?;
        if !problems.is_empty() {
            return Err(Error::Invalid(Problems(problems)));
        }
        let started = Instant::now();
        module.aliases().try_for_each(|[name, target]| writer.add_alias(name, target))?;
        let object = writer.finish(module.metadata(), |name| linkage(module.attributes(name)))?;
        out.write_all(&object)?;
        workers.count_time(JOINING, started.elapsed() + joining);
        Ok(())
    }
}

struct Pieces<'a, 'file>(View<'a, 'file, 'static>);

#[derive(Default)]
struct Piece {
    code: Code,
    description: Description,
}

impl<'a, 'file> Batch for Pieces<'a, 'file> {
    type Scratch = <View<'a, 'file, 'static> as Batch>::Scratch;
    type Output = Piece;
    type Error = mir::Error;

    const LOAD: &'static str = View::LOAD;
    const FINISH: &'static str = JOINING;

    fn function_count(&self) -> usize {
        self.0.function_count()
    }

    fn size(&self, index: usize) -> usize {
        self.0.size(index)
    }

    fn load(
        &self,
        index: usize,
        scratch: &mut Self::Scratch,
        function: &mut Function,
    ) -> Result<(), mir::Error> {
        self.0.load(index, scratch, function)
    }

    fn equip(&self, index: usize, entity: &mut EntityWorldMut) {
        self.0.equip(index, entity);
        let Text { module, functions, .. } = self.0.text;
        let name = module.function_name(functions[index]);
        let has_pads = entity.get().is_some_and(|function: &Function| {
            function.blocks().any(|block| function.attributes(block).is_landing_pad)
        });
        if let Some(handlers) = has_pads.then(|| module.handlers(&name)).flatten() {
            entity.insert(handlers);
        }
        if let Some(feature) = unsupported(module.attributes(&name)) {
            let message = format!("an object cannot hold a function with {feature}");
            entity.insert(Failure::from(Diagnostic::new("object", message)));
        }
    }

    fn finish(&self, _: usize, _: &mut Self::Scratch, entity: EntityRef, out: &mut Piece) {
        let (code, description) = entity.components::<(&Code, &Description)>();
        out.code.clone_from(code);
        out.description.clone_from(description);
    }
}

/// Whatever the IR asks of a function's place in an object that is not done.
fn unsupported(attributes: IrAttributes) -> Option<String> {
    let mut all = attributes.all();
    loop {
        match all.next()? {
            ("section", _) => {
                // Sections such as `.text.unlikely` only order the code.
                let (name, _) = all.next()?;
                if name != ".text" && !name.starts_with(".text.") {
                    return Some(format!("the section '{name:.200}'"));
                }
            }
            ("sign-return-address-key", "b_key") => {
                return Some("return addresses signed by the B key".into());
            }
            ("patchable-function-prefix", "0") => {}
            (name @ ("prefix" | "prologue" | "patchable-function-prefix"), _)
            | (name @ ("!kcfi_type" | "!func_sanitize"), _) => {
                return Some(format!("'{name}' data"));
            }
            _ => {}
        }
    }
}

fn linkage(attributes: IrAttributes) -> Linkage {
    let mut linkage = Linkage::default();
    for keyword in attributes.keywords() {
        match keyword {
            "internal" | "private" => linkage.binding = Binding::Local,
            "weak" | "weak_odr" | "linkonce" | "linkonce_odr" | "extern_weak" => {
                linkage.binding = Binding::Weak;
            }
            "hidden" => linkage.visibility = Visibility::Hidden,
            "protected" => linkage.visibility = Visibility::Protected,
            "dso_local" => linkage.is_never_preempted = true,
            _ => {}
        }
    }
    linkage
}
