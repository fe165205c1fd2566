//! Applying relocations in memory, against lld.

use std::fs;
use std::process::Command;

use anyhow::Result;
use fastrand::Rng;
use mirecs_engine::target::Arch;
use mirecs_systems::encode::RelocationKind::{self, *};
use mirecs_systems::encode::{Destination, Relocation};
use mirecs_tests::encoding::Reference;
use mirecs_tests::run;

const BASE: u64 = 0x4000_0000;

/// Assembly that has `@` for a symbol, its relocation, and how many bits the distance to it may have.
type Case = (&'static str, RelocationKind, u8);

const X86: &[Case] = &[
    (".quad @", Absolute64, 62),
    (".long @", Absolute32, 30),
    (".quad @ - .", Relative64, 62),
    (".long @ - .", Relative32, 31),
    (".reloc ., R_X86_64_32S, @; .long 0", X86Absolute32Signed, 29),
    (".reloc ., R_X86_64_PLT32, @; .long 0", X86Call, 31),
];

const AARCH64: &[Case] = &[
    (".quad @", Absolute64, 62),
    (".long @ - .", Relative32, 31),
    ("bl @", A64Call, 27),
    ("b @", A64Jump, 27),
    ("b.ne @", A64Condition, 20),
    ("tbnz x30, 63, @", A64Test, 15),
    ("ldr x30, @", A64Literal, 20),
    ("adr x30, @", A64Address, 20),
    ("adrp x30, @", A64Page, 31),
    ("add x30, x30, :lo12:@", A64Add, 40),
    ("ldrb w30, [x30, :lo12:@]", A64Access8, 40),
    ("ldrh w30, [x30, :lo12:@]", A64Access16, 40),
    ("ldr w30, [x30, :lo12:@]", A64Access32, 40),
    ("ldr x30, [x30, :lo12:@]", A64Access64, 40),
    ("ldr q31, [x30, :lo12:@]", A64Access128, 40),
    ("movk x30, :abs_g0_nc:@", A64Move0, 62),
    ("movk x30, :abs_g1_nc:@", A64Move1, 62),
    ("movk x30, :abs_g2_nc:@", A64Move2, 62),
    ("movk x30, :abs_g3:@", A64Move3, 62),
];

#[test]
fn patched_fields_are_what_lld_makes_them() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [source, object, linked] = ["a.s", "a.o", "a"].map(|name| folder.path().join(name));
    let rng = &mut Rng::with_seed(1);
    for (arch, triple, cases) in
        [(Arch::X86_64, "x86_64", X86), (Arch::AArch64, "aarch64", AARCH64)]
    {
        let mut linker = Command::new("ld.lld-22");
        let (mut text, mut relocations) = (".globl _start\n_start:\n".to_owned(), Vec::new());
        for (&(line, kind, bits), offset) in cases.iter().cycle().zip((0..1600).step_by(8)) {
            let reach = (1i64 << bits) - 4096;
            let alignment = if matches!(kind, A64Address | A64Add | A64Access8) { 1 } else { 16 };
            let address = BASE.wrapping_add_signed(rng.i64(-reach..reach) & -alignment);
            text += &format!(".balign 8, 0\n{}\n", line.replace('@', &format!("to{offset}")));
            linker.arg(format!("--defsym=to{offset}={address:#x}"));
            let relocation = Relocation { offset, kind, destination: Destination::Code, addend: 0 };
            relocations.push((relocation, address));
        }
        fs::write(&source, text + ".size _start, . - _start\n")?;
        let mut assembler = Command::new("llvm-mc-22");
        run(assembler.args(["--filetype=obj", "--triple", triple, "-o"]).args([&object, &source]))?;
        linker.args([&format!("-Ttext={BASE:#x}"), "--oformat=binary", "--no-relax", "-o"]);
        run(linker.args([&linked, &object]))?;

        let mut ours = Reference::read(&object)?.code("_start")?.to_vec();
        let theirs = fs::read(&linked)?;
        for (relocation, address) in relocations {
            relocation.patch(&mut ours, BASE, address)?;
            let field = relocation.offset as usize..ours.len().min(relocation.offset as usize + 8);
            assert_eq!(
                ours[field.clone()],
                theirs[field],
                "{arch:?}, {relocation:?}, {address:#x}"
            );
        }
    }
    Ok(())
}
