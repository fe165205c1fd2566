//! What changes an AArch64 expansion: a few features, streaming mode, and where the stack guard is.

use mirecs_engine::ir::{Function, Inst};
use mirecs_engine::mir::Module;
use mirecs_engine::table::Id;
use mirecs_engine::target::Opcode;

use crate::expand::site::accessed_global;

/// The encoding of a system register, as `MRS` takes it.
pub type SystemRegister = u16;

/// Those that can hold a thread's pointer. `TPIDR_EL0` serves unless a feature asks for another,
/// and of several features the first here wins.
const THREAD_POINTERS: [(&str, &str, SystemRegister); 5] = [
    ("tpidr-el3", "tpidr_el3", 0xf682),
    ("tpidr-el2", "tpidr_el2", 0xe682),
    ("tpidr-el1", "tpidr_el1", 0xc684),
    ("tpidrro-el0", "tpidrro_el0", 0xde83),
    ("", "tpidr_el0", 0xde82),
];
const SP_EL0: SystemRegister = 0xc208;

/// Where the stack protector's guard is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StackGuard {
    /// In a global that another shared object may define.
    #[default]
    Preemptible,
    /// In a global that a DLL exports.
    Imported,
    /// In a global of this program or library.
    Local,
    /// At an offset from a system register, which is `None` if we do not know its name.
    System { register: Option<SystemRegister>, offset: i64 },
}

/// The AArch64 part of a subtarget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    lacks_neon: bool,
    has_sve: bool,
    /// Streaming mode allows NEON.
    has_full_streaming: bool,
    is_streaming: bool,
    may_be_streaming: bool,
    thread_pointers: [bool; THREAD_POINTERS.len() - 1],
    pub stack_guard: StackGuard,
    /// The triple is arm64e.
    pub signs_pointers: bool,
}

impl Features {
    /// What a function's attributes and module say, but for `target-features`.
    pub fn of(module: &Module, function: &Function) -> Self {
        let attributes = module.attributes(function.name());
        let is_streaming =
            attributes.has("aarch64_pstate_sm_enabled") || attributes.has("aarch64_pstate_sm_body");
        let load = function.opcodes().iter().position(|&opcode| opcode == Opcode::LOAD_STACK_GUARD);
        Self {
            is_streaming,
            may_be_streaming: is_streaming || attributes.has("aarch64_pstate_sm_compatible"),
            stack_guard: load
                .map(|row| stack_guard(module, function, Inst::new(row)))
                .unwrap_or_default(),
            signs_pointers: module.triple_text().starts_with("arm64e"),
            ..Self::default()
        }
    }

    pub fn switch(&mut self, name: &str, is_on: bool) {
        match name {
            "neon" => self.lacks_neon = !is_on,
            "fp-armv8" => self.lacks_neon |= !is_on,
            "sve" => self.has_sve = is_on,
            "sme-fa64" => self.has_full_streaming = is_on,
            _ if name.starts_with("sve2") => self.has_sve |= is_on,
            _ => {
                let mut pointers = self.thread_pointers.iter_mut().zip(THREAD_POINTERS);
                if let Some((is_wanted, _)) = pointers.find(|(_, (feature, ..))| *feature == name) {
                    *is_wanted = is_on;
                }
            }
        }
    }

    /// Whether NEON instructions may run, in whatever mode the function is called.
    pub fn can_use_neon(&self) -> bool {
        !self.lacks_neon && (self.has_full_streaming || !self.may_be_streaming)
    }

    /// Whether the common part of SVE may run.
    pub fn can_use_sve(&self) -> bool {
        self.has_sve || self.is_streaming
    }

    /// The register that points to thread-local storage.
    pub fn thread_pointer(&self) -> SystemRegister {
        let wanted = self.thread_pointers.iter().position(|&is_wanted| is_wanted);
        THREAD_POINTERS[wanted.unwrap_or(self.thread_pointers.len())].2
    }
}

fn stack_guard(module: &Module, function: &Function, load: Inst) -> StackGuard {
    if module.flag_text("stack-protector-guard") == Some("sysreg") {
        let name = module.flag_text("stack-protector-guard-reg").unwrap_or("");
        let known = THREAD_POINTERS.map(|(_, name, register)| (name, register));
        let mut known = known.into_iter().chain([("sp_el0", SP_EL0)]);
        return StackGuard::System {
            register: known
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
                .map(|known| known.1),
            offset: module.flag("stack-protector-guard-offset").unwrap_or(0),
        };
    }
    let Some(name) = accessed_global(function, load) else { return StackGuard::default() };
    let global = module.attributes(name);
    if global.has("dllimport") {
        StackGuard::Imported
    } else if !global.has("extern_weak")
        && ["dso_local", "hidden", "protected", "internal", "private"]
            .iter()
            .any(|word| global.has(word))
    {
        StackGuard::Local
    } else {
        StackGuard::Preemptible
    }
}
