//! Reads what `tools/dump-target.cpp` prints: a record a line, with fields separated by spaces.
//!
//! A record's id is its position among those of its kind. A list has commas, or is `-` if empty.

use crate::ids::{PhysReg, RegUnit, SubRegIndex};
use crate::rows::OperandInfo;

/// The part of a descriptor that many opcodes share.
pub struct Shape {
    pub flags: u64,
    pub defs: u32,
    pub size: u32,
    /// On x86, the width of the memory operand, or 0 if LLVM gives none.
    pub memory_bytes: u8,
    pub operands: Vec<OperandInfo>,
    pub implicit_uses: Vec<PhysReg>,
    pub implicit_defs: Vec<PhysReg>,
}

pub struct Op<'a> {
    pub name: &'a str,
    pub shape: u16,
    pub ts_flags: u64,
}

pub struct Reg<'a> {
    pub name: &'a str,
    pub encoding: u16,
    pub dwarf: u16,
    pub constant: bool,
    pub artificial: bool,
    pub units: Vec<RegUnit>,
    pub subs: Vec<(SubRegIndex, PhysReg)>,
}

impl Reg<'_> {
    pub fn overlaps(&self, other: &Reg) -> bool {
        self.units.iter().any(|unit| other.units.contains(unit))
    }
}

pub struct Index<'a> {
    pub name: &'a str,
    pub offset_bits: u32,
    pub size_bits: u32,
    pub lanes: u64,
    /// An inner index, and its composition with this one.
    pub composed: Vec<[u16; 2]>,
}

pub struct Class<'a> {
    pub name: &'a str,
    pub bits: u16,
    pub spill_bytes: u16,
    pub allocatable: bool,
    pub largest_super: u16,
    pub members: Vec<PhysReg>,
    pub subclasses: Vec<u16>,
    /// An index, the largest subclass that has it, and the class of those parts.
    pub by_index: Vec<[u16; 3]>,
}

pub struct Abi {
    pub reserved: Vec<PhysReg>,
    pub callee_saved: Vec<PhysReg>,
}

#[derive(Default)]
pub struct Description<'a> {
    pub shapes: Vec<Shape>,
    pub ops: Vec<Op<'a>>,
    pub direct_flags: Vec<(&'a str, u16)>,
    pub bitmask_flags: Vec<(&'a str, u16)>,
    pub memory_flags: Vec<(&'a str, u16)>,
    pub regs: Vec<Reg<'a>>,
    pub dwarf_regs: Vec<PhysReg>,
    pub indices: Vec<Index<'a>>,
    pub masks: Vec<(&'a str, Vec<u32>)>,
    pub classes: Vec<Class<'a>>,
    pub banks: Vec<&'a str>,
    pub abis: Vec<Abi>,
}

impl<'a> Description<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut description = Self::default();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            description.add(&mut Fields(line.split(' ')));
        }
        description
    }

    pub fn reg(&self, name: &str) -> PhysReg {
        PhysReg(self.regs.iter().position(|reg| reg.name == name).expect(name) as u16)
    }

    fn add(&mut self, f: &mut Fields<'a>) {
        match f.word() {
            "shape" => self.shapes.push(Shape {
                flags: f.hex(),
                defs: f.number() as u32,
                size: f.number() as u32,
                memory_bytes: f.number() as u8,
                operands: f.groups(|[kind, class, tied_to, flags]| OperandInfo {
                    class,
                    tied_to,
                    kind: kind as u8,
                    flags: flags as u8,
                }),
                implicit_uses: f.regs(),
                implicit_defs: f.regs(),
            }),
            "op" => {
                self.ops.push(Op { name: f.word(), shape: f.number() as u16, ts_flags: f.hex() })
            }
            "direct-flag" => self.direct_flags.push((f.word(), f.number() as u16)),
            "bitmask-flag" => self.bitmask_flags.push((f.word(), f.number() as u16)),
            "memory-flag" => self.memory_flags.push((f.word(), f.number() as u16)),
            "reg" => self.regs.push(Reg {
                name: f.word(),
                encoding: f.number() as u16,
                dwarf: f.number() as u16,
                constant: f.number() != 0,
                artificial: f.number() != 0,
                units: f.groups(|[unit]| RegUnit(unit)),
                subs: f.groups(|[index, reg]| (SubRegIndex(index as u8), PhysReg(reg))),
            }),
            "dwarf" => {
                self.dwarf_regs.resize(f.number() as usize, PhysReg::NONE);
                self.dwarf_regs.push(PhysReg(f.number() as u16));
            }
            "index" => self.indices.push(Index {
                name: f.word(),
                offset_bits: f.number() as u32,
                size_bits: f.number() as u32,
                lanes: f.hex(),
                composed: f.groups(|pair| pair),
            }),
            "mask" => self.masks.push((f.word(), f.numbers().map(|word| word as u32).collect())),
            "class" => self.classes.push(Class {
                name: f.word(),
                bits: f.number() as u16,
                spill_bytes: f.number() as u16,
                allocatable: f.number() != 0,
                largest_super: f.number() as u16,
                members: f.regs(),
                subclasses: f.groups(|[class]| class),
                by_index: f.groups(|triple| triple),
            }),
            "bank" => self.banks.push(f.word()),
            "abi" => {
                assert_eq!(f.word(), ["elf", "mach-o", "coff"][self.abis.len()]);
                self.abis.push(Abi { reserved: f.regs(), callee_saved: f.regs() });
            }
            kind => panic!("unknown record '{kind}'"),
        }
    }
}

/// The rest of a line. Narrowing its -1 to 16 bits gives `ABSENT`.
struct Fields<'a>(std::str::Split<'a, char>);

impl<'a> Fields<'a> {
    fn word(&mut self) -> &'a str {
        let word = self.0.next().expect("a field");
        if word == "-" { "" } else { word }
    }

    fn hex(&mut self) -> u64 {
        u64::from_str_radix(self.word(), 16).expect("a hexadecimal number")
    }

    fn numbers(&mut self) -> impl Iterator<Item = i64> {
        self.word().split_terminator(',').map(|number| number.parse().expect("a number"))
    }

    fn number(&mut self) -> i64 {
        self.word().parse().expect("a number")
    }

    fn groups<const N: usize, T>(&mut self, make: impl Fn([u16; N]) -> T) -> Vec<T> {
        let numbers: Vec<u16> = self.numbers().map(|number| number as u16).collect();
        numbers.as_chunks().0.iter().copied().map(make).collect()
    }

    fn regs(&mut self) -> Vec<PhysReg> {
        self.groups(|[reg]| PhysReg(reg))
    }
}
