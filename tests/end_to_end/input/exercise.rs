//! Puts any bytes through the reader and every pass. The fuzzer shares this with the mutation test.

use mirecs::engine::mir;
use mirecs::engine::target::{Arch, Triple};
use mirecs::systems::check::check;
use mirecs::text::{Error, Problem, Text};
use mirecs::{Emit, Pass, Pipeline, Workers};

/// How far an input got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The reader refused it.
    Unreadable,
    /// The verifier refused it.
    Invalid,
    /// Neither did.
    Valid,
}

/// Workers for each pipeline. They are reused, which also exposes stale scratch memory.
pub struct Exerciser {
    verifier: Workers,
    locations: Workers,
    others: Vec<Workers>,
}

impl Default for Exerciser {
    fn default() -> Self {
        // `-p` runs a pass without the verifier, so each must survive what only the reader accepted.
        let alone =
            Pass::ALL.iter().filter(|pass| ![Pass::Verify, Pass::LiveDebugValues].contains(pass));
        let alone = alone.map(|&pass| Pipeline::new([pass]));
        let standard = [Arch::X86_64, Arch::AArch64]
            .map(|arch| Pipeline::new(Pass::standard(arch)).with_emit(Emit::Ranges));
        let encoder = Pipeline::new([Pass::LiveDebugValues]).with_emit(Emit::Code);
        Self {
            verifier: Workers::new(Pipeline::new([Pass::Verify])),
            locations: Workers::new(Pipeline::new([Pass::LiveDebugValues])),
            others: alone.chain(standard).chain([encoder]).map(Workers::new).collect(),
        }
    }
}

impl Exerciser {
    /// # Panics
    /// If anything does, or if a pass prints MIR that cannot be read.
    pub fn run(&mut self, bytes: &[u8]) -> Reach {
        let read = |triple| mir::read("input.mir", bytes, Some(triple));
        let (module, functions) =
            match read(Triple::X86_64_LINUX).or_else(|_| read(Triple::AARCH64_LINUX)) {
                Ok(file) => file,
                Err(error) => {
                    assert!(error.to_string().contains("input.mir"), "{error}");
                    return Reach::Unreadable;
                }
            };
        let compile = |workers: &mut Workers| {
            let output = compile(&module, workers)?;
            if workers.pipeline().emit() != Emit::Mir {
                return None;
            }
            let read = mir::read("output.mir", &output, Some(module.triple()));
            Some(read.unwrap_or_else(|error| panic!("the output is unreadable: {error}")).1)
        };
        self.others.iter_mut().for_each(|workers| drop(compile(workers)));
        for (before, after) in functions.iter().zip(compile(&mut self.locations).iter().flatten()) {
            // Damaged code may have no right answer, so the checker only has to give one.
            drop(check(before, after));
        }
        if compile(&mut self.verifier).is_some() { Reach::Valid } else { Reach::Invalid }
    }
}

/// The output, unless a function was refused.
fn compile(module: &mir::Module, workers: &mut Workers) -> Option<Vec<u8>> {
    let mut output = Vec::new();
    let Err(error) = Text::new(module).compile(workers, &mut output) else { return Some(output) };
    let problems = match error {
        Error::Invalid(problems) => problems,
        Error::Object(_) => return None,
        Error::Write(error) => panic!("{error}"),
    };
    let is_bug = |problem: &&Problem| matches!(problem, Problem::Rejected(it) if it.rule == "internal-error");
    if let Some(bug) = problems.0.iter().find(is_bug) {
        panic!("{bug:?}");
    }
    assert!(problems.to_string().starts_with("error"));
    None
}
