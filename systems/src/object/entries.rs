//! DWARF's entries and lists, written as a stream of bytes with patches for what is not yet known.
//!
//! gimli's own tree of entries allocates for every entry and expression, and belongs to one thread.

use gimli::leb128::write::Leb128;
use gimli::{DwAt, DwForm, DwTag};
use mirecs_engine::debug::{Declaration, File, Node, Source};
use mirecs_engine::ir::Str;
use mirecs_engine::table::Id;

/// What belongs in a field that is written as zeros.
#[derive(Clone, Copy, Debug)]
pub(super) enum Blank {
    /// Two bytes: the code of the abbreviation for this shape.
    Abbreviation(Shape),
    /// Two bytes: the file's index in the line table.
    File(File),
    /// Eight bytes: the address of this offset in the code.
    Address(u32),
    /// Four bytes: this offset in the location lists.
    LocationList(u32),
    /// Four bytes: this offset in the range lists.
    RangeList(u32),
    /// Four bytes: the entry that every function shares for this node.
    Node(Node),
    /// Four bytes: the entry of the function with this symbol.
    Callee(Str),
}

/// An entry's tag and attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub tag: DwTag,
    pub has_children: bool,
    /// A bit for each [`Attribute`]. As bytes, so that a patch needs no padding.
    attributes: [u8; 7],
}

impl Shape {
    /// The name and form of each attribute, in order.
    pub fn attributes(self) -> impl Iterator<Item = (DwAt, DwForm)> {
        let has = move |index: &usize| self.attributes[index / 8] >> (index % 8) & 1 == 1;
        (0..Attribute::SPELLINGS.len()).filter(has).map(|index| Attribute::SPELLINGS[index])
    }
}

macro_rules! attributes {
    ($($name:ident = $at:ident $form:ident,)+) => {
        /// An attribute in one form. An entry writes its attributes in this order.
        #[derive(Clone, Copy, Debug)]
        pub(super) enum Attribute {
            $($name,)+
        }

        impl Attribute {
            const SPELLINGS: &[(DwAt, DwForm)] = &[$((gimli::$at, gimli::$form)),+];
        }
    };
}

attributes! {
    Name = DW_AT_name DW_FORM_string,
    LinkageName = DW_AT_linkage_name DW_FORM_string,
    Specification = DW_AT_specification DW_FORM_ref4,
    Origin = DW_AT_abstract_origin DW_FORM_ref4,
    Type = DW_AT_type DW_FORM_ref4,
    DeclaredFile = DW_AT_decl_file DW_FORM_data2,
    DeclaredLine = DW_AT_decl_line DW_FORM_udata,

    Producer = DW_AT_producer DW_FORM_string,
    Directory = DW_AT_comp_dir DW_FORM_string,
    Language = DW_AT_language DW_FORM_udata,
    LineTable = DW_AT_stmt_list DW_FORM_sec_offset,

    LowPc = DW_AT_low_pc DW_FORM_addr,
    Length = DW_AT_high_pc DW_FORM_data4,
    Ranges = DW_AT_ranges DW_FORM_sec_offset,
    FrameBase = DW_AT_frame_base DW_FORM_exprloc,
    FrameBaseList = DW_AT_frame_base DW_FORM_sec_offset,
    Location = DW_AT_location DW_FORM_exprloc,
    LocationList = DW_AT_location DW_FORM_sec_offset,

    CallFile = DW_AT_call_file DW_FORM_data2,
    CallLine = DW_AT_call_line DW_FORM_udata,
    CallColumn = DW_AT_call_column DW_FORM_udata,
    ReturnPc = DW_AT_call_return_pc DW_FORM_addr,
    CallPc = DW_AT_call_pc DW_FORM_addr,
    Callee = DW_AT_call_origin DW_FORM_ref4,
    CallTarget = DW_AT_call_target DW_FORM_exprloc,
    CallValue = DW_AT_call_value DW_FORM_exprloc,

    Encoding = DW_AT_encoding DW_FORM_udata,
    Bytes = DW_AT_byte_size DW_FORM_udata,
    Bits = DW_AT_bit_size DW_FORM_udata,
    BitOffset = DW_AT_data_bit_offset DW_FORM_udata,
    Offset = DW_AT_data_member_location DW_FORM_udata,
    ComputedOffset = DW_AT_data_member_location DW_FORM_exprloc,
    LowerBound = DW_AT_lower_bound DW_FORM_sdata,
    Count = DW_AT_count DW_FORM_udata,
    Signed = DW_AT_const_value DW_FORM_sdata,
    Unsigned = DW_AT_const_value DW_FORM_udata,
    Class = DW_AT_containing_type DW_FORM_ref4,
    Discriminant = DW_AT_discr DW_FORM_ref4,
    DiscriminantValue = DW_AT_discr_value DW_FORM_udata,
    Inline = DW_AT_inline DW_FORM_udata,
    VirtualSlot = DW_AT_vtable_elem_location DW_FORM_exprloc,
    Virtuality = DW_AT_virtuality DW_FORM_udata,
    Access = DW_AT_accessibility DW_FORM_udata,
    Convention = DW_AT_calling_convention DW_FORM_udata,

    IsDeclaration = DW_AT_declaration DW_FORM_flag_present,
    IsPrototyped = DW_AT_prototyped DW_FORM_flag_present,
    IsExternal = DW_AT_external DW_FORM_flag_present,
    IsArtificial = DW_AT_artificial DW_FORM_flag_present,
    IsVector = DW_AT_GNU_vector DW_FORM_flag_present,
    IsEnumClass = DW_AT_enum_class DW_FORM_flag_present,
    ExportsNames = DW_AT_export_symbols DW_FORM_flag_present,
    ListsAllCalls = DW_AT_call_all_calls DW_FORM_flag_present,
    IsTailCall = DW_AT_call_tail_call DW_FORM_flag_present,
}

const _: () = assert!(Attribute::SPELLINGS.len() <= 7 * 8, "a shape has a bit for each");

/// Bytes that take LEB128 numbers.
pub(super) trait Numbers {
    fn unsigned(&mut self, value: u64);
    fn signed(&mut self, value: i64);
    /// Appends bytes after their count.
    fn counted(&mut self, bytes: &[u8]);
}

impl Numbers for Vec<u8> {
    #[inline(always)]
    fn unsigned(&mut self, value: u64) {
        match value {
            ..0x80 => self.push(value as u8),
            0x80..0x4000 => self.extend_from_slice(&two_byte_number(value as u16)),
            _ => append_long(self, Leb128::unsigned, value),
        }
    }

    #[inline]
    fn signed(&mut self, value: i64) {
        match value {
            -0x40..0x40 => self.push(value as u8 & 0x7f),
            -0x2000..0x2000 => self.extend_from_slice(&two_byte_number(value as u16 & 0x3fff)),
            _ => append_long(self, Leb128::signed, value),
        }
    }

    #[inline]
    fn counted(&mut self, bytes: &[u8]) {
        self.unsigned(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

#[inline(never)]
fn append_long<T>(bytes: &mut Vec<u8>, encode: impl Fn(T) -> Leb128, value: T) {
    bytes.extend_from_slice(encode(value).bytes());
}

/// The LEB128 of a number that takes two bytes.
#[inline]
pub(super) fn two_byte_number(value: u16) -> [u8; 2] {
    [value as u8 | 0x80, (value >> 7) as u8]
}

/// As much of `text` as a string that ends at a zero byte can hold.
#[inline]
pub(super) fn up_to_zero(text: &str) -> &[u8] {
    let bytes = text.as_bytes();
    &bytes[..bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len())]
}

/// Part of a section.
#[derive(Debug, Default)]
pub(super) struct Patched {
    pub bytes: Vec<u8>,
    /// Where each blank is.
    pub patches: Vec<(u32, Blank)>,
    /// The patch of the last entry, while that is open and has no child.
    childless: Option<usize>,
}

impl Patched {
    #[inline]
    pub fn here(&self) -> u32 {
        self.bytes.len() as u32
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.patches.clear();
        self.childless = None;
    }

    pub fn copy((to, from): (&mut Self, &Self)) {
        to.bytes.clone_from(&from.bytes);
        to.patches.clone_from(&from.patches);
    }

    #[inline(always)]
    pub fn blank(&mut self, blank: Blank) {
        self.patches.push((self.here(), blank));
        match blank {
            Blank::Abbreviation(_) | Blank::File(_) => self.bytes.extend_from_slice(&[0; 2]),
            Blank::Address(_) => self.bytes.extend_from_slice(&[0; 8]),
            _ => self.bytes.extend_from_slice(&[0; 4]),
        }
    }

    /// Starts an entry.
    #[inline]
    pub fn entry(&mut self, tag: DwTag) -> Entry<'_> {
        let patch = self.patches.len();
        self.blank(Blank::Abbreviation(Shape { tag, has_children: false, attributes: [0; _] }));
        Entry { out: self, patch, tag, attributes: 0 }
    }

    /// Ends the children of the entry that was last left open, or ends a list.
    #[inline]
    pub fn close(&mut self) {
        match self.childless.take().map(|patch| &mut self.patches[patch].1) {
            Some(Blank::Abbreviation(shape)) => shape.has_children = false,
            _ => self.bytes.push(0),
        }
    }

    /// Starts a location list, whose offsets count from the start of the function.
    #[inline]
    pub fn start_location_list(&mut self) -> Blank {
        let list = Blank::LocationList(self.here());
        self.bytes.push(gimli::DW_LLE_base_address.0);
        self.blank(Blank::Address(0));
        list
    }

    /// Adds to a location list.
    #[inline]
    pub fn location(&mut self, from: u32, to: u32, expression: &[u8]) {
        self.bytes.push(gimli::DW_LLE_offset_pair.0);
        self.bytes.unsigned(from.into());
        self.bytes.unsigned(to.into());
        self.bytes.counted(expression);
    }

    /// Writes a whole range list, whose offsets count from the start of the function.
    pub fn range_list(&mut self, ranges: &[(u32, u32)]) -> Blank {
        let list = Blank::RangeList(self.here());
        self.bytes.push(gimli::DW_RLE_base_address.0);
        self.blank(Blank::Address(0));
        for &(from, to) in ranges {
            self.bytes.push(gimli::DW_RLE_offset_pair.0);
            self.bytes.unsigned(from.into());
            self.bytes.unsigned(to.into());
        }
        self.close();
        list
    }
}

/// The sections that functions add to.
#[derive(Debug, Default)]
pub(super) struct Sections {
    pub entries: Patched,
    pub location_lists: Patched,
    pub range_lists: Patched,
}

impl Sections {
    pub fn all(&self) -> [&Patched; 3] {
        [&self.entries, &self.location_lists, &self.range_lists]
    }

    pub fn all_mut(&mut self) -> [&mut Patched; 3] {
        [&mut self.entries, &mut self.location_lists, &mut self.range_lists]
    }
}

/// An entry that is taking its attributes.
#[must_use = "an entry must be ended"]
pub(super) struct Entry<'a> {
    out: &'a mut Patched,
    patch: usize,
    tag: DwTag,
    attributes: u64,
}

impl Entry<'_> {
    /// Notes an attribute, and returns where its value goes.
    #[inline]
    pub fn add(&mut self, attribute: Attribute) -> &mut Patched {
        debug_assert!(self.attributes >> attribute as u32 == 0, "{attribute:?} is out of order");
        self.attributes |= 1 << attribute as u32;
        self.out
    }

    #[inline]
    pub fn flag(&mut self, attribute: Attribute, is_set: bool) {
        if is_set {
            self.add(attribute);
        }
    }

    #[inline]
    pub fn number(&mut self, attribute: Attribute, value: impl Into<u64>) {
        self.add(attribute).bytes.unsigned(value.into());
    }

    /// Adds nothing for an empty string.
    #[inline]
    pub fn text(&mut self, attribute: Attribute, text: &str) {
        if !text.is_empty() {
            let bytes = &mut self.add(attribute).bytes;
            bytes.extend_from_slice(up_to_zero(text));
            bytes.push(0);
        }
    }

    #[inline]
    pub fn blank(&mut self, attribute: Attribute, blank: Blank) {
        self.add(attribute).blank(blank);
    }

    #[inline]
    pub fn expression(&mut self, attribute: Attribute, expression: &[u8]) {
        self.add(attribute).bytes.counted(expression);
    }

    /// Refers to a node's shared entry. Adds nothing for void, or for a node that declares nothing.
    #[inline]
    pub fn node(&mut self, attribute: Attribute, source: &Source, node: Option<Node>) {
        if let Some(node) = node.filter(|&node| source.declaration(node).is_some()) {
            self.blank(attribute, Blank::Node(node));
        }
    }

    /// Says where something is declared, if that is known.
    #[inline]
    pub fn position(&mut self, declaration: &Declaration) {
        if declaration.file.index() != 0 && declaration.line != 0 {
            self.blank(Attribute::DeclaredFile, Blank::File(declaration.file));
            self.number(Attribute::DeclaredLine, declaration.line);
        }
    }

    /// Says that it covers one run of code.
    #[inline]
    pub fn code(&mut self, from: u32, to: u32) {
        self.blank(Attribute::LowPc, Blank::Address(from));
        self.add(Attribute::Length).bytes.extend_from_slice(&(to - from).to_le_bytes());
    }

    /// Ends an entry that has no children.
    #[inline]
    pub fn end(self) {
        self.finish(false);
    }

    /// Makes the entries that follow its children, until [`Patched::close`].
    #[inline]
    pub fn open(self) {
        self.finish(true);
    }

    #[inline]
    fn finish(self, has_children: bool) {
        self.out.childless = has_children.then_some(self.patch);
        let attributes = *self.attributes.to_le_bytes().first_chunk().expect("it has eight bytes");
        let shape = Shape { tag: self.tag, has_children, attributes };
        self.out.patches[self.patch].1 = Blank::Abbreviation(shape);
    }
}

/// The result type of a subprogram, and the types of its parameters. A last `None` stands for `...`.
pub(super) fn signature<'a>(
    source: &'a Source,
    subroutine_type: Option<&Declaration>,
) -> (Option<Node>, &'a [Option<Node>]) {
    let types = subroutine_type.map_or(&[][..], |found| source.list(found.elements));
    types.split_first().map_or((None, &[]), |(&result, parameters)| (result, parameters))
}

/// Whether other declarations can be named through one with this tag.
pub(super) fn holds_names(tag: DwTag) -> bool {
    tag == gimli::DW_TAG_namespace || is_record(tag) || tag == gimli::DW_TAG_enumeration_type
}

pub(super) fn is_record(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
    )
}
