//! Sections and symbols, and their layout in an ELF file.

use std::ops::Range;

use gimli::LittleEndian;
use gimli::write::{Address, EndianVec, RelocateWriter, RelocationTarget};
use mirecs_engine::target::Arch;
use object::write::elf::{FileHeader, Rel, SectionHeader, SectionIndex, Sym, Writer};
use object::{Endianness, elf};

use crate::encode::RelocationKind;
use crate::object::ObjectError;

/// Who can name a symbol, and whether another definition may take its place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Binding {
    /// Only this object.
    Local,
    /// Any object.
    #[default]
    Global,
    /// Any object. A definition gives way to another, and a reference needs none.
    Weak,
}

/// What other shared objects see of a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    /// They can name it, and stand in for it.
    #[default]
    Default,
    /// They can only name it.
    Protected,
    /// Nothing.
    Hidden,
}

/// How a linker is to treat a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Linkage {
    /// Its binding.
    pub binding: Binding,
    /// Its visibility.
    pub visibility: Visibility,
    /// The code assumes that nothing stands in for it when the program is loaded: IR's `dso_local`.
    pub is_never_preempted: bool,
}

/// The sections, in the order that a file has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Code,
    Data,
    /// Data that the loader must relocate.
    Pointers,
    Exceptions,
    Unwinding,
    Entries,
    Abbreviations,
    Lines,
    LocationLists,
    RangeLists,
    /// Says, by being there, that the stack need not be executable.
    StackNote,
}

const KINDS: usize = Kind::StackNote as usize + 1;

/// For each [`Kind`], the name of its section of relocations, which ends with its own.
const NAMES: [&str; KINDS] = [
    ".rela.text",
    ".rela.rodata",
    ".rela.data.rel.ro",
    ".rela.gcc_except_table",
    ".rela.eh_frame",
    ".rela.debug_info",
    ".rela.debug_abbrev",
    ".rela.debug_line",
    ".rela.debug_loclists",
    ".rela.debug_rnglists",
    ".rela.note.GNU-stack",
];

const UNDEFINED: Sym = Sym {
    section: None,
    st_name: 0,
    st_info: elf::SymbolInfo(0),
    st_other: elf::SymbolOther(0),
    st_shndx: elf::SHN_UNDEF,
    st_value: 0,
    st_size: 0,
};

/// What a relocation refers to.
#[derive(Clone, Copy, Debug)]
pub(super) enum Referent {
    Section(Kind),
    /// A row of the file's symbols.
    Symbol(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Relocation {
    pub offset: u32,
    pub kind: RelocationKind,
    pub referent: Referent,
    pub addend: i64,
}

#[derive(Debug, Default)]
pub(super) struct Section {
    pub bytes: Vec<u8>,
    pub alignment: u32,
    pub relocations: Vec<Relocation>,
}

impl Section {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.relocations.clear();
        self.alignment = 1;
    }
}

impl Kind {
    /// Those that gimli knows as symbols.
    const ADDRESSED: [Self; 3] = [Self::Code, Self::Pointers, Self::Exceptions];

    /// The address of an offset in this section, for a [`Table`].
    pub fn address(self, offset: u32) -> Address {
        let symbol = Self::ADDRESSED.iter().position(|&kind| kind == self);
        Address::Symbol { symbol: symbol.expect("tables refer to it"), addend: offset.into() }
    }
}

/// A section that gimli writes.
pub(super) struct Table {
    writer: EndianVec<LittleEndian>,
    relocations: Vec<Relocation>,
}

impl Default for Table {
    fn default() -> Self {
        Self { writer: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }
}

impl RelocateWriter for Table {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.writer
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.writer
    }

    fn relocate(&mut self, relocation: gimli::write::Relocation) {
        let gimli::write::Relocation { offset, target, addend, eh_pe, .. } = relocation;
        let RelocationTarget::Symbol(symbol) = target else { unreachable!("strings are inline") };
        let is_relative = eh_pe.is_some_and(|form| form.application() == gimli::DW_EH_PE_pcrel);
        let kind =
            if is_relative { RelocationKind::Relative32 } else { RelocationKind::Absolute64 };
        let referent = Referent::Section(Kind::ADDRESSED[symbol]);
        self.relocations.push(Relocation { offset: offset as u32, kind, referent, addend });
    }
}

impl From<Table> for Section {
    fn from(Table { writer, relocations }: Table) -> Self {
        Self { bytes: writer.into_vec(), alignment: 1, relocations }
    }
}

/// Every section of a file. An empty one is left out.
#[derive(Debug, Default)]
pub(super) struct Contents(pub [Section; KINDS]);

impl std::ops::Index<Kind> for Contents {
    type Output = Section;

    fn index(&self, kind: Kind) -> &Section {
        &self.0[kind as usize]
    }
}

impl std::ops::IndexMut<Kind> for Contents {
    fn index_mut(&mut self, kind: Kind) -> &mut Section {
        &mut self.0[kind as usize]
    }
}

#[derive(Clone, Debug)]
pub(super) struct Symbol<'a> {
    pub name: &'a str,
    pub linkage: Linkage,
    /// Where it is in the code, if this file defines it.
    pub code: Option<Range<u32>>,
    pub ty: elf::SymbolType,
}

/// What an ELF file is made from.
pub(super) struct File<'a> {
    pub arch: Arch,
    pub contents: &'a Contents,
    pub symbols: &'a [Symbol<'a>],
    /// Where the code is in memory, in which case the file does not hold it.
    pub loaded: Option<Range<u64>>,
}

impl File<'_> {
    /// Returns the file, and where each section starts in it.
    pub fn write(&self) -> Result<(Vec<u8>, [u64; KINDS]), ObjectError> {
        let sections = &self.contents.0;
        if sections.iter().any(|section| section.bytes.len() > i32::MAX as usize) {
            return Err(ObjectError::TooLarge("2 GiB in a section"));
        }
        let is_object = self.loaded.is_none();
        let is_present = |kind: &usize| {
            *kind == Kind::Code as usize
                || *kind == Kind::StackNote as usize && is_object
                || !sections[*kind].bytes.is_empty()
        };
        let present = || (0..KINDS).filter(is_present);
        // A section's index is also that of its symbol.
        let mut indices = [0; KINDS];
        present().zip(1..).for_each(|(kind, index)| indices[kind] = index);

        let size = |section: &Section| section.bytes.len() + 24 * section.relocations.len();
        let estimate = sections.iter().map(size).sum::<usize>() + 48 * self.symbols.len() + 2048;
        let mut bytes = Vec::with_capacity(estimate);
        let mut writer = Writer::new_single_phase(Endianness::Little, true, &mut bytes);
        writer.write_file_header(&FileHeader {
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            e_type: if is_object { elf::ET_REL } else { elf::ET_EXEC },
            e_machine: match self.arch {
                Arch::X86_64 => elf::EM_X86_64,
                Arch::AArch64 => elf::EM_AARCH64,
            },
            e_entry: 0,
            e_flags: Default::default(),
        })?;
        let mut starts = [0; KINDS];
        for kind in present() {
            starts[kind] = writer.write_align(8);
            writer.write(&sections[kind].bytes);
        }

        writer.write_null_symbol();
        let address = self.loaded.as_ref().map_or(0, |code| code.start);
        for kind in present() {
            writer.write_symbol(&Sym {
                section: Some(indices[kind]),
                st_info: elf::SymbolInfo::new(elf::STB_LOCAL, elf::STT_SECTION),
                st_value: if kind == Kind::Code as usize { address } else { 0 },
                ..UNDEFINED
            });
        }
        let mut symbol_indices = vec![0; self.symbols.len()];
        let is_local = |symbol: &Symbol| symbol.linkage.binding == Binding::Local;
        for wants_local in [true, false] {
            for (symbol, index) in self.symbols.iter().zip(&mut symbol_indices) {
                if is_local(symbol) == wants_local {
                    if symbol.name.is_empty() || symbol.name.contains('\0') {
                        return Err(ObjectError::BadName(symbol.name.into()));
                    }
                    let name = writer.add_string(symbol.name.as_bytes());
                    let st_name = writer.string_offset(Some(name));
                    let row = symbol.row(indices[Kind::Code as usize], address);
                    *index = writer.write_symbol(&Sym { st_name, ..row }).0;
                }
            }
        }
        let local_count =
            1 + present().count() + self.symbols.iter().filter(|s| is_local(s)).count();

        let mut relocation_starts = [0; KINDS];
        for kind in present() {
            relocation_starts[kind] = writer.write_align_relocation();
            for relocation in &sections[kind].relocations {
                let row = Rel {
                    r_offset: relocation.offset.into(),
                    r_sym: match relocation.referent {
                        Referent::Section(kind) => indices[kind as usize],
                        Referent::Symbol(row) => symbol_indices[row as usize],
                    },
                    r_type: elf::RelocationType(relocation.kind.elf_type(self.arch)),
                    r_addend: relocation.addend,
                };
                writer.write_relocation(true, &row);
            }
        }
        let relocated = || present().filter(|&kind| !sections[kind].relocations.is_empty());
        let mut names = [[None; 2]; KINDS];
        for kind in present() {
            names[kind][0] =
                Some(writer.add_section_name(&NAMES[kind].as_bytes()[".rela".len()..]));
        }
        for kind in relocated() {
            names[kind][1] = Some(writer.add_section_name(NAMES[kind].as_bytes()));
        }
        writer.write_strtab()?;
        writer.write_shstrtab()?;

        writer.write_null_section_header();
        for kind in present() {
            let (sh_name, sh_offset) = (writer.section_name_offset(names[kind][0]), starts[kind]);
            writer.write_section_header(&SectionHeader { sh_name, sh_offset, ..self.header(kind) });
        }
        writer.write_strtab_section_header();
        writer.write_symtab_section_header(local_count as u32);
        let symbol_table = SectionIndex(present().count() as u32 + 2);
        for kind in relocated() {
            writer.write_relocation_section_header(
                names[kind][1].expect("it has been named"),
                SectionIndex(indices[kind]),
                symbol_table,
                relocation_starts[kind],
                sections[kind].relocations.len(),
                true,
            );
        }
        writer.write_shstrtab_section_header();
        let mut header = Vec::new();
        writer.write_file_header_to(&mut header)?;
        bytes[..header.len()].copy_from_slice(&header);
        Ok((bytes, starts))
    }

    fn header(&self, kind: usize) -> SectionHeader {
        let section = &self.contents.0[kind];
        let is = |wanted: Kind| kind == wanted as usize;
        let mut header = SectionHeader {
            sh_type: elf::SHT_PROGBITS,
            sh_size: section.bytes.len() as u64,
            sh_addralign: section.alignment.max(1).into(),
            ..SectionHeader::default()
        };
        if is(Kind::Code) {
            header.sh_flags = elf::SHF_ALLOC | elf::SHF_EXECINSTR;
            if let Some(code) = &self.loaded {
                (header.sh_addr, header.sh_size) = (code.start, code.end - code.start);
                header.sh_type = elf::SHT_NOBITS;
            }
        } else if is(Kind::Pointers) {
            header.sh_flags = elf::SHF_ALLOC | elf::SHF_WRITE;
        } else if is(Kind::Data)
            || is(Kind::Exceptions)
            || is(Kind::Unwinding) && self.loaded.is_none()
        {
            header.sh_flags = elf::SHF_ALLOC;
        }
        header
    }
}

impl Symbol<'_> {
    /// Its row of the symbol table, without a name.
    fn row(&self, code_section: u32, address: u64) -> Sym {
        let binding = match self.linkage.binding {
            Binding::Local => elf::STB_LOCAL,
            Binding::Global => elf::STB_GLOBAL,
            Binding::Weak => elf::STB_WEAK,
        };
        let visibility = match self.linkage.visibility {
            Visibility::Default => elf::STV_DEFAULT,
            Visibility::Protected => elf::STV_PROTECTED,
            Visibility::Hidden => elf::STV_HIDDEN,
        };
        let code = self.code.as_ref();
        Sym {
            section: code.map(|_| code_section),
            st_info: elf::SymbolInfo::new(binding, self.ty),
            st_other: elf::SymbolOther::default().with_visibility(visibility),
            st_value: code.map_or(0, |code| address + u64::from(code.start)),
            st_size: code.map_or(0, |code| code.len() as u64),
            ..UNDEFINED
        }
    }
}
