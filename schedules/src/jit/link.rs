//! Laying a batch out in one piece of memory, and filling in its addresses.
//!
//! Each function is followed by its constants and by any new stubs that it needs. A stub jumps
//! through the address in its second half, which also serves as that address's GOT slot.

use std::ops::Range;

use mirecs_engine::builder::{FunctionId, Program};
use mirecs_engine::table::{Groups, Id};
use mirecs_engine::target::Arch;
use mirecs_systems::Diagnostic;
use mirecs_systems::encode::{Code, Destination, PatchError, Relocation, Route};
use rustc_hash::FxHashMap;

use crate::{CompileError, Report};

/// So that x86-64 reaches all of a batch from anywhere in it.
const MOST_BYTES: usize = i32::MAX as usize;
/// Alignment counts from the start of a mapping, which is only known to start a page.
const MOST_ALIGNMENT: u32 = 4096;
/// How far back a stub is still shared: half the shortest reach, that of AArch64's literal loads.
const STUB_REACH: u32 = 1 << 19;
const STUB_BYTES: usize = 16;
const SLOT_OFFSET: usize = 8;

/// What differs between architectures.
struct Machine {
    /// The first half of a stub.
    jump: [u8; SLOT_OFFSET],
    /// Repeated, it traps.
    padding: u8,
    /// The addend of a call to a symbol's first byte.
    call_addend: i64,
    /// A call reaches across the largest batch.
    has_long_calls: bool,
}

/// `jmp [rip + 2]`, and `int3`.
const X86_64: Machine = Machine {
    jump: [0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc],
    padding: 0xcc,
    call_addend: -4,
    has_long_calls: true,
};

/// `ldr x16, .+8; br x16`, and `udf`.
const AARCH64: Machine = Machine {
    jump: [0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6],
    padding: 0,
    call_addend: 0,
    has_long_calls: false,
};

/// What a relocation refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Referent {
    Function(FunctionId),
    Host(u64),
    /// An offset in the piece or, once that has been placed, in the batch.
    Offset(u32),
}

/// One function's code, then its constants, with its symbols looked up.
#[derive(Default)]
pub(super) struct Piece {
    bytes: Vec<u8>,
    code_bytes: u32,
    alignment: u32,
    relocations: Vec<(Relocation, Referent)>,
}

impl Piece {
    pub(super) fn fill(
        &mut self,
        code: &Code,
        resolve: impl Fn(&str) -> Option<Referent>,
    ) -> Result<(), Diagnostic> {
        self.alignment = code.alignment.max(code.data_alignment).max(1);
        if self.alignment > MOST_ALIGNMENT {
            let message = format!("nothing can be aligned to more than {MOST_ALIGNMENT} bytes");
            return Err(Diagnostic::new("too-large", message));
        }
        self.bytes.clone_from(&code.bytes);
        self.code_bytes = code.bytes.len() as u32;
        let data = self.code_bytes.next_multiple_of(code.data_alignment.max(1));
        self.bytes.resize(data as usize, 0);
        self.bytes.extend_from_slice(&code.data);

        self.relocations.clear();
        for (start, relocations) in [(0, &code.relocations), (data, &code.data_relocations)] {
            for &relocation in relocations {
                let referent = match relocation.destination {
                    Destination::Code => Referent::Offset(0),
                    Destination::Data => Referent::Offset(data),
                    Destination::Symbol(name) => {
                        resolve(&code.names[name]).ok_or_else(|| undefined(&code.names[name]))?
                    }
                };
                let offset = start + relocation.offset;
                self.relocations.push((Relocation { offset, ..relocation }, referent));
            }
        }
        Ok(())
    }
}

fn undefined(name: &str) -> Diagnostic {
    let message = format!("'{name}' is neither a function of the program nor defined by the host");
    Diagnostic::new("undefined-symbol", message)
}

/// A relocation in the batch.
struct Fixup {
    from: FunctionId,
    relocation: Relocation,
    referent: Referent,
    stub: Option<u32>,
}

/// Where a function's code is in the batch, or why it cannot be run.
pub(super) type Placed = Result<Range<u32>, CompileError>;

pub(super) struct Linker {
    machine: &'static Machine,
    bytes: Vec<u8>,
    functions: Vec<Placed>,
    fixups: Vec<Fixup>,
    /// The latest stub for each referent and distance past it.
    stubs: FxHashMap<(Referent, i64), u32>,
}

impl Linker {
    pub(super) fn new(arch: Arch) -> Self {
        let machine = match arch {
            Arch::X86_64 => &X86_64,
            Arch::AArch64 => &AARCH64,
        };
        let (bytes, functions, fixups, stubs) = Default::default();
        Self { machine, bytes, functions, fixups, stubs }
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.functions.clear();
        self.fixups.clear();
        self.stubs.clear();
    }

    /// The size of the batch.
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Adds the program's next function, which has no code.
    pub(super) fn add_failure(&mut self, error: CompileError) {
        self.functions.push(Err(error));
    }

    /// Adds the program's next function, and returns its offset unless it does not fit.
    pub(super) fn add(&mut self, name: &str, piece: &Piece) -> Option<u32> {
        let most_stubs = STUB_BYTES * (piece.relocations.len() + 1);
        if self.len() + piece.alignment as usize + piece.bytes.len() + most_stubs > MOST_BYTES {
            let report =
                Report::of_function(name, "too-large", "a batch has at most 2 GiB of code");
            self.add_failure(report.into());
            return None;
        }
        let from = FunctionId::new(self.functions.len());
        let start = self.append(&piece.bytes, piece.alignment as usize);
        self.functions.push(Ok(start..start + piece.code_bytes));
        for &(relocation, referent) in &piece.relocations {
            let relocation = Relocation { offset: start + relocation.offset, ..relocation };
            let referent = match referent {
                Referent::Offset(offset) => Referent::Offset(start + offset),
                other => other,
            };
            let needs_stub = match relocation.kind.route() {
                Route::Call => {
                    matches!(referent, Referent::Host(_)) || !self.machine.has_long_calls
                }
                route => route == Route::Got,
            };
            let stub = needs_stub.then(|| self.stub(referent, &relocation));
            self.fixups.push(Fixup { from, relocation, referent, stub });
        }
        Some(start)
    }

    fn append(&mut self, bytes: &[u8], alignment: usize) -> u32 {
        let start = self.len().next_multiple_of(alignment);
        self.bytes.resize(start, self.machine.padding);
        self.bytes.extend_from_slice(bytes);
        start as u32
    }

    fn stub(&mut self, referent: Referent, relocation: &Relocation) -> u32 {
        let key = (referent, self.machine.distance_past(relocation));
        if let Some(&stub) = self.stubs.get(&key)
            && relocation.offset.saturating_sub(stub) < STUB_REACH
        {
            return stub;
        }
        let stub = self.append([self.machine.jump, [0; _]].as_flattened(), STUB_BYTES);
        self.stubs.insert(key, stub);
        stub
    }

    /// Writes the batch to `memory`, which will be at `base`, and says what became of each function.
    pub(super) fn link(&mut self, program: &Program, memory: &mut [u8], base: u64) -> Vec<Placed> {
        memory[..self.len()].copy_from_slice(&self.bytes);
        let mut functions = std::mem::take(&mut self.functions);
        for fixup in &self.fixups {
            let address = match fixup.referent {
                Referent::Host(address) => address,
                Referent::Offset(offset) => base + u64::from(offset),
                Referent::Function(id) => match &functions[id.index()] {
                    Ok(code) => base + u64::from(code.start),
                    Err(_) => continue,
                },
            };
            if let Err(error) = self.machine.patch(fixup, memory, base, address) {
                let name = program.name(fixup.from);
                functions[fixup.from.index()] = Err(unpatched(name, fixup, address, error));
            }
        }
        if functions.iter().any(Result::is_err) {
            self.spread_failures(program, &mut functions);
        }
        functions
    }

    /// Fails each function from which a failed one can be reached.
    fn spread_failures(&self, program: &Program, functions: &mut [Placed]) {
        let references = self.fixups.iter().filter_map(|fixup| match fixup.referent {
            Referent::Function(to) => Some((to.index(), fixup.from)),
            _ => None,
        });
        let mut users = Groups::default();
        users.fill(functions.len(), references);
        let has_failed = |id: &FunctionId| functions[id.index()].is_err();
        let mut failed: Vec<_> =
            program.functions().filter(has_failed).map(|id| (id, id)).collect();
        while let Some((id, cause)) = failed.pop() {
            for &user in &users[id.index()] {
                if functions[user.index()].is_ok() {
                    let message = format!("it depends on '{}', which failed", program.name(cause));
                    let report = Report::of_function(program.name(user), "failed-callee", message);
                    functions[user.index()] = Err(report.into());
                    failed.push((user, cause));
                }
            }
        }
    }
}

impl Machine {
    /// How far past its referent a call goes, which a stub must then go too.
    fn distance_past(&self, relocation: &Relocation) -> i64 {
        match relocation.kind.route() {
            Route::Call => relocation.addend.wrapping_sub(self.call_addend),
            _ => 0,
        }
    }

    fn patch(
        &self,
        Fixup { relocation, stub, .. }: &Fixup,
        memory: &mut [u8],
        base: u64,
        address: u64,
    ) -> Result<(), PatchError> {
        let Some(stub) = *stub else { return relocation.patch(memory, base, address) };
        let (slot, past) = (stub as usize + SLOT_OFFSET, self.distance_past(relocation));
        memory[slot..slot + 8].copy_from_slice(&address.wrapping_add_signed(past).to_le_bytes());
        if relocation.kind.route() == Route::Got {
            return relocation.patch(memory, base, base + slot as u64);
        }
        let to_stub = Relocation { addend: self.call_addend, ..*relocation };
        relocation
            .patch(memory, base, address)
            .or_else(|_| to_stub.patch(memory, base, base + u64::from(stub)))
    }
}

fn unpatched(name: &str, fixup: &Fixup, address: u64, error: PatchError) -> CompileError {
    let advice = match error {
        PatchError::OutOfRange => "; load it from the GOT, or as a 64-bit immediate",
        _ => "",
    };
    let kind = fixup.relocation.kind;
    let message = format!("cannot refer to {address:#x} by {kind:?}: {error}{advice}");
    Report::of_function(name, "relocation", message).into()
}

#[cfg(test)]
mod tests {
    use mirecs_engine::target::Triple;
    use mirecs_systems::encode::RelocationKind;

    use super::*;

    const BASE: u64 = 0x7f00_0000_0000;

    /// One `bl`.
    fn caller(referent: Referent) -> Piece {
        let (kind, destination) = (RelocationKind::A64Call, Destination::Code);
        let relocations = vec![(Relocation { offset: 0, kind, destination, addend: 0 }, referent)];
        Piece { bytes: vec![0, 0, 0, 0x94], code_bytes: 4, alignment: 4, relocations }
    }

    /// Where the `bl` at `offset` arrives, through any stub.
    fn follow(memory: &[u8], offset: u32) -> u64 {
        let word = i32::from_le_bytes(*memory[offset as usize..].first_chunk().unwrap());
        let to = offset.wrapping_add_signed(word << 6 >> 4) as usize;
        match memory[to..].strip_prefix(&AARCH64.jump) {
            Some(slot) => u64::from_le_bytes(*slot.first_chunk().unwrap()),
            None => BASE + to as u64,
        }
    }

    #[test]
    fn aarch64_calls_reach_across_a_batch_longer_than_a_branch() {
        let filler = Piece { bytes: vec![0; 130 << 20], alignment: 4, ..Piece::default() };
        let (host, function) = (Referent::Host(0x1000), |id| Referent::Function(FunctionId(id)));
        let pieces = [caller(host), caller(function(4)), filler, caller(host), caller(function(0))];
        let mut linker = Linker::new(Arch::AArch64);
        let offsets = pieces.map(|piece| linker.add("f", &piece).unwrap());
        let mut memory = vec![0; linker.len()];
        let placed = linker.link(&Program::new(Triple::AARCH64_LINUX), &mut memory, BASE);
        assert!(placed.iter().all(Result::is_ok));
        let arrivals = [0, 1, 3, 4].map(|index| follow(&memory, offsets[index]));
        assert_eq!(arrivals, [0x1000, BASE + u64::from(offsets[4]), 0x1000, BASE]);
    }
}
