//! Compares the encoder's code, relocations and data with those in an object that llc made.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use mirecs_engine::ir::{Function, Inst, Operand, Referent};
use mirecs_engine::mir;
use mirecs_engine::target::Arch;
use mirecs_systems::encode::{Code, Destination, Encoder, Relocation, RelocationKind};
use object::{
    Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionIndex,
};

/// Encodes a function on its own.
pub fn encode(function: &Function) -> Result<Code> {
    let mut code = Code::default();
    match Encoder::default().encode(function, &mut code) {
        Ok(()) => Ok(code),
        Err(diagnostic) => bail!("{diagnostic}"),
    }
}

/// The context of an error from [`Reference::compare`] whose first difference is in a branch.
#[derive(Debug)]
pub struct OtherLayout;

impl fmt::Display for OtherLayout {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the layout differs")
    }
}

/// A section and an offset in it.
type Place = (usize, i64);

/// A relocation of llc's.
#[derive(Clone, Debug)]
struct Theirs {
    elf_type: u32,
    symbol: String,
    addend: i64,
    /// The symbol plus the addend, if the object defines the symbol.
    target: Option<Place>,
}

/// An ELF object from llc.
pub struct Reference {
    sections: HashMap<usize, Vec<u8>>,
    /// Each defined symbol's place and size.
    symbols: HashMap<String, (Place, u64)>,
    relocations: BTreeMap<Place, Theirs>,
}

impl Reference {
    /// Reads an object file.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path)?;
        let file = object::File::parse(&*bytes)?;
        let place = |symbol: &object::Symbol| {
            symbol.section_index().map(|SectionIndex(section)| (section, symbol.address() as i64))
        };
        let (mut sections, mut symbols, mut relocations) =
            (HashMap::new(), HashMap::new(), BTreeMap::new());
        for symbol in file.symbols() {
            let name = symbol.name()?.to_owned();
            symbols.extend(place(&symbol).map(|place| (name, (place, symbol.size()))));
        }
        for section in file.sections().filter(|it| !it.name().unwrap_or("").starts_with(".debug")) {
            sections.insert(section.index().0, section.data()?.to_vec());
            for (offset, relocation) in section.relocations() {
                let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
                    (relocation.target(), relocation.flags())
                else {
                    bail!("{relocation:?} names no symbol");
                };
                let (symbol, addend) = (file.symbol_by_index(symbol)?, relocation.addend());
                let target = place(&symbol).map(|(section, start)| (section, start + addend));
                let symbol = symbol.name()?.to_owned();
                let theirs = Theirs { elf_type: r_type.0, symbol, addend, target };
                relocations.insert((section.index().0, offset as i64), theirs);
            }
        }
        Ok(Self { sections, symbols, relocations })
    }

    fn bytes(&self, (section, offset): Place, count: usize) -> Result<&[u8]> {
        let bytes = self.sections[&section].get(offset as usize..offset as usize + count);
        bytes.context("llc's section ends before these bytes do")
    }

    /// The code of the function with this name.
    pub fn code(&self, name: &str) -> Result<&[u8]> {
        let &(start, size) = self.symbols.get(name).context("llc's object lacks the function")?;
        self.bytes(start, size as usize)
    }

    /// Fails with the first difference between `code` and llc's code for `function`.
    pub fn compare(&self, function: &Function, code: &Code) -> Result<()> {
        let name = function.name().trim_start_matches('\x01');
        let theirs = self.code(name)?;
        let comparison =
            Comparison { reference: self, function, code, start: self.symbols[name].0 };
        comparison.run(theirs).with_context(|| format!("in {name}"))
    }
}

struct Comparison<'a> {
    reference: &'a Reference,
    function: &'a Function,
    code: &'a Code,
    start: Place,
}

impl Comparison<'_> {
    fn inst_at(&self, offset: u32) -> Inst {
        Inst(self.code.offsets().partition_point(|&start| start <= offset) as u32 - 1)
    }

    fn text_at(&self, offset: u32) -> String {
        format!("at {offset:#x}: {}", mir::inst_text(self.function, self.inst_at(offset)))
    }

    /// Which no-operations LLVM pads with depends on the processor that it tunes for.
    fn is_padding(&self, offset: u32) -> bool {
        let inst = self.inst_at(offset);
        offset >= self.code.end(inst) || mir::inst_text(self.function, inst).contains(".p2align")
    }

    fn run(&self, theirs: &[u8]) -> Result<()> {
        let Self { reference, code, start: (section, start), .. } = *self;
        let (mut ours, mut matched) = (code.bytes.clone(), 0);
        let mut mismatch = Ok(());
        for relocation in &code.relocations {
            let place = (section, start + i64::from(relocation.offset));
            let outcome = match reference.relocations.get(&place) {
                Some(theirs) => self.relocation(relocation, theirs).map(|()| matched += 1),
                None => self.resolve(relocation, &mut ours),
            };
            mismatch =
                mismatch.and_then(|()| outcome.with_context(|| self.text_at(relocation.offset)));
        }
        // A difference in length moves every later relocation, so the bytes tell more.
        let mut offsets = (0..ours.len().min(theirs.len())).filter(|&at| ours[at] != theirs[at]);
        if let Some(offset) = offsets.find(|&at| !self.is_padding(at as u32)) {
            let from = code.offset(self.inst_at(offset as u32)) as usize;
            let [ours, theirs] = [&ours, theirs].map(|all| &all[from..all.len().min(from + 16)]);
            let error = anyhow!(
                "{}\nLLVM:   {theirs:02x?}\nmirecs: {ours:02x?}",
                self.text_at(from as u32)
            );
            let mut operands = self.function.operands(self.inst_at(offset as u32));
            let is_branch = operands.any(|operand| matches!(operand, Operand::Block(_)));
            return Err(if is_branch { error.context(OtherLayout) } else { error });
        }
        ensure!(ours.len() == theirs.len(), "{} bytes, and llc has {}", ours.len(), theirs.len());
        mismatch?;
        let all = reference.relocations.range(self.start..(section, start + ours.len() as i64));
        for (&(_, offset), theirs) in all.clone().filter(|_| all.clone().count() != matched) {
            let offset = (offset - start) as u32;
            let is_ours = code.relocations.binary_search_by_key(&offset, |it| it.offset).is_ok();
            ensure!(is_ours, "{}: only llc has {theirs:?}", self.text_at(offset));
        }
        Ok(())
    }

    /// Applies a relocation that LLVM's assembler has no need of: one within the section.
    fn resolve(&self, relocation: &Relocation, bytes: &mut [u8]) -> Result<()> {
        let Destination::Symbol(name) = relocation.destination else { bail!("llc has none") };
        let symbol = self.reference.symbols.get(&self.code.names[name]);
        let &((section, address), _) = symbol.context("llc has no relocation")?;
        ensure!(section == self.start.0, "llc has no relocation");
        Ok(relocation.patch(bytes, self.start.1 as u64, address as u64)?)
    }

    fn relocation(&self, ours: &Relocation, theirs: &Theirs) -> Result<()> {
        let is_same_target = match ours.destination {
            Destination::Code => theirs.target == Some((self.start.0, self.start.1 + ours.addend)),
            Destination::Data => self.data(ours, theirs).map(|()| true)?,
            Destination::Symbol(name) => {
                let name = &self.code.names[name];
                match (self.reference.symbols.get(name), theirs.target) {
                    (Some(&((section, start), _)), target) => {
                        target == Some((section, start + ours.addend))
                    }
                    // The object keeps no name for a private global, such as a string.
                    (None, Some(_)) => theirs.symbol.is_empty() || theirs.symbol.starts_with(".L"),
                    (None, None) => (&*theirs.symbol, theirs.addend) == (name, ours.addend),
                }
            }
        };
        // Against a local symbol, LLVM's assembler has no use for the procedure linkage table.
        let is_local_call = ours.kind == RelocationKind::X86Call && theirs.symbol.is_empty();
        let is_same_kind = theirs.elf_type == ours.kind.elf_type(self.function.triple.arch)
            || is_local_call
                && theirs.elf_type == RelocationKind::Relative32.elf_type(Arch::X86_64);
        ensure!(is_same_kind && is_same_target, "LLVM:   {theirs:?}\nmirecs: {ours:?}");
        Ok(())
    }

    /// Compares the constant or jump table that two relocations lead to.
    fn data(&self, ours: &Relocation, theirs: &Theirs) -> Result<()> {
        let Self { reference, function, code, .. } = *self;
        let inst = self.inst_at(ours.offset);
        let symbol = function.operands(inst).find_map(|operand| match operand {
            Operand::Symbol(id) => Some(function.symbols[id]),
            _ => None,
        });
        let symbol = symbol.context("the instruction names no data")?;
        let from_end = ours.kind == RelocationKind::Relative32;
        let bias =
            symbol.offset - i64::from(if from_end { code.end(inst) - ours.offset } else { 0 });
        let (section, target) = theirs.target.context("llc's data is undefined")?;
        let (start, their_start) = ((ours.addend - bias) as usize, target - bias);
        let size = match symbol.referent {
            Referent::ConstantPool(index) => {
                let text = &function.strings[function.constants[index as usize].value];
                let mut bytes = Vec::new();
                mir::append_constant(text, &mut bytes, |_, _| ());
                bytes.len()
            }
            Referent::JumpTable(index) => {
                let first = code.data_relocations.iter().find(|it| it.offset as usize == start);
                let entry = match first.map(|relocation| relocation.kind) {
                    Some(RelocationKind::Relative32) => 4,
                    Some(_) => 8,
                    // The code, which is compared too, says how wide a compressed entry is.
                    None => 1,
                };
                entry * function.jump_tables[index as usize].blocks.len()
            }
            other => bail!("{other:?} is not data"),
        };
        let their_bytes = reference.bytes((section, their_start), size)?;
        let our_bytes = &code.data[start..start + size];
        ensure!(our_bytes == their_bytes, "LLVM:   {their_bytes:02x?}\nmirecs: {our_bytes:02x?}");
        let inside = |it: &&Relocation| (start..start + size).contains(&(it.offset as usize));
        for entry in code.data_relocations.iter().filter(inside) {
            let place = (section, their_start + i64::from(entry.offset) - start as i64);
            let theirs =
                reference.relocations.get(&place).context("llc's data has no relocation")?;
            self.relocation(entry, theirs)?;
        }
        Ok(())
    }
}
