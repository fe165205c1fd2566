//! Target triples, reduced to what changes machine code.

use super::rows::has_bit;
use super::{PhysReg, Target};

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    /// x86-64 with 64-bit pointers.
    X86_64,
    /// Little-endian AArch64 with 64-bit pointers.
    AArch64,
}

impl Arch {
    /// The architecture's tables.
    #[inline]
    pub const fn target(self) -> &'static Target {
        // Given a `match`, the optimiser repeats the choice at each use of each table.
        const TARGETS: &[&Target; 2] = &[Target::X86_64, Target::AARCH64];
        TARGETS[self as usize]
    }
}

/// An object file format, which also stands for its platform's calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectFormat {
    /// Linux, the BSDs and bare metal.
    Elf,
    /// Apple's systems.
    MachO,
    /// Windows and UEFI.
    Coff,
}

/// An architecture on a platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Triple {
    /// The instruction set.
    pub arch: Arch,
    /// The platform.
    pub format: ObjectFormat,
}

/// A triple that names a target other than ours.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "unsupported target '{0}': only x86-64 and little-endian AArch64 with 64-bit pointers are supported"
)]
pub struct UnsupportedTarget(pub String);

impl Triple {
    /// x86-64 Linux.
    pub const X86_64_LINUX: Self = Self { arch: Arch::X86_64, format: ObjectFormat::Elf };
    /// AArch64 Linux.
    pub const AARCH64_LINUX: Self = Self { arch: Arch::AArch64, format: ObjectFormat::Elf };

    /// The machine that this code was compiled for.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub const HOST: Self = Self {
        arch: if cfg!(target_arch = "x86_64") { Arch::X86_64 } else { Arch::AArch64 },
        format: if cfg!(target_vendor = "apple") {
            ObjectFormat::MachO
        } else if cfg!(windows) {
            ObjectFormat::Coff
        } else {
            ObjectFormat::Elf
        },
    };

    /// Reads a triple as LLVM spells it. One that names no known platform means ELF.
    pub fn parse(text: &str) -> Result<Self, UnsupportedTarget> {
        let mut parts = text.split('-');
        let first = parts.next();
        let names = |prefixes: &[&str]| {
            parts.clone().any(|part| prefixes.iter().any(|prefix| part.starts_with(prefix)))
        };
        let narrow_pointers = names(&["gnux32", "muslx32", "gnu_ilp32"]);
        let arch = match first {
            Some("x86_64" | "x86_64h" | "amd64") if !narrow_pointers => Arch::X86_64,
            Some("aarch64" | "arm64" | "arm64e") if !narrow_pointers => Arch::AArch64,
            _ => return Err(UnsupportedTarget(text.to_owned())),
        };
        let apple = ["darwin", "macos", "ios", "tvos", "watchos", "xros", "driverkit", "macho"];
        let format = if names(&apple) {
            ObjectFormat::MachO
        } else if names(&["windows", "win32", "mingw", "cygwin", "uefi", "coff"]) {
            ObjectFormat::Coff
        } else {
            ObjectFormat::Elf
        };
        Ok(Self { arch, format })
    }

    /// A spelling that both LLVM and [`Triple::parse`] read as this triple.
    pub const fn name(self) -> &'static str {
        match (self.arch, self.format) {
            (Arch::X86_64, ObjectFormat::Elf) => "x86_64-unknown-linux-gnu",
            (Arch::X86_64, ObjectFormat::MachO) => "x86_64-apple-macosx",
            (Arch::X86_64, ObjectFormat::Coff) => "x86_64-pc-windows-msvc",
            (Arch::AArch64, ObjectFormat::Elf) => "aarch64-unknown-linux-gnu",
            (Arch::AArch64, ObjectFormat::MachO) => "arm64-apple-macosx",
            (Arch::AArch64, ObjectFormat::Coff) => "aarch64-pc-windows-msvc",
        }
    }

    /// The architecture's tables.
    #[inline]
    pub const fn target(self) -> &'static Target {
        self.arch.target()
    }

    /// How many bytes below the stack pointer the platform leaves alone in a signal or interrupt.
    #[inline]
    pub const fn red_zone_bytes(self) -> u32 {
        match (self.arch, self.format) {
            (Arch::X86_64, ObjectFormat::Elf) | (_, ObjectFormat::MachO) => 128,
            (Arch::AArch64, ObjectFormat::Elf) | (_, ObjectFormat::Coff) => 0,
        }
    }

    /// Whether every function on this platform reserves `reg`. A function also reserves its
    /// frame and base pointers, if it has them.
    #[inline]
    pub fn is_reserved(self, reg: PhysReg) -> bool {
        let target = self.target();
        has_bit(target.abis[self.format as usize].reserved_bits.of(target.bit_pool), reg.index())
    }

    /// The registers that the C calling convention preserves, in LLVM's order of saving.
    #[inline]
    pub fn callee_saved(self) -> &'static [PhysReg] {
        let target = self.target();
        target.abis[self.format as usize].callee_saved.of(target.reg_pool)
    }
}

impl std::fmt::Display for Triple {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl std::str::FromStr for Triple {
    type Err = UnsupportedTarget;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text)
    }
}
