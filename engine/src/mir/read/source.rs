//! The rest of the IR's debug metadata, which is read only for an object: files, lines and types.

use gimli::{DwAte, DwLang, DwTag};
use rustc_hash::FxHashMap;

use super::Module;
use super::cursor::{Cursor, unquote};
use super::metadata::{next_field, numbered_node, open_node, skip_field};
use crate::debug::{Declaration, File, Node, NodeData, Source, Traits, Unit};
use crate::mir::error::{Error, Parsed};
use crate::table::{Id, Span};

impl Module<'_> {
    /// Reads the module's files, lines and types into [`crate::debug::Metadata::source`], which
    /// its functions share. An object needs them; no pass does.
    pub fn read_source(&self) -> Result<&Source, Error> {
        if let Some(source) = self.metadata().source() {
            return Ok(source);
        }
        let source = Reader::new(self).read();
        let source = source.map_err(|fault| Error::at(self.name(), self.text, 0, 1, fault))?;
        Ok(self.metadata().source.get_or_init(|| source))
    }
}

struct Reader<'m, 'a> {
    module: &'m Module<'a>,
    ir: Cursor<'a>,
    source: Source,
    /// The places of the nodes that are written inside others. They follow the module's nodes.
    inner_nodes: Vec<usize>,
    /// The files, lists and units that have been read, by their place.
    files: FxHashMap<usize, File>,
    lists: FxHashMap<usize, Span>,
    silent_units: FxHashMap<usize, bool>,
    /// The values of the names that start with `DW_`.
    constants: FxHashMap<&'static str, u16>,
}

impl<'m, 'a> Reader<'m, 'a> {
    fn new(module: &'m Module<'a>) -> Self {
        let name = |code: u16| {
            let encoding = u8::try_from(code).ok().and_then(|code| DwAte(code).static_string());
            let names = [DwTag(code).static_string(), DwLang(code).static_string(), encoding];
            names.into_iter().flatten().map(move |name| (name, code))
        };
        let end = module.ir.as_ref().map_or(0, |range| range.end);
        Self {
            module,
            ir: Cursor { text: &module.text[..end], at: 0 },
            source: Source::default(),
            inner_nodes: Vec::new(),
            files: FxHashMap::default(),
            lists: FxHashMap::default(),
            silent_units: FxHashMap::default(),
            constants: (1..0x80).flat_map(name).collect(),
        }
    }

    fn read(mut self) -> Parsed<Source> {
        let metadata = self.module.metadata();
        for index in 0..metadata.node_count() {
            if !matches!(metadata[Node::new(index)], NodeData::Location(_)) {
                self.node(Node::new(index), self.module.node_places[index].1 as usize)?;
            }
        }
        let mut index = 0;
        while let Some(&place) = self.inner_nodes.get(index) {
            self.node(Node::new(metadata.node_count() + index), place)?;
            index += 1;
        }
        Ok(self.source)
    }

    fn node(&mut self, node: Node, place: usize) -> Parsed {
        let (kind, mut cursor) = open_node(Cursor { at: place, ..self.ir });
        let mut found = Declaration::new(match kind {
            "DISubprogram" => gimli::DW_TAG_subprogram,
            "DILexicalBlock" | "DILexicalBlockFile" => gimli::DW_TAG_lexical_block,
            "DILocalVariable" => gimli::DW_TAG_variable,
            "DIBasicType" => gimli::DW_TAG_base_type,
            "DISubroutineType" => gimli::DW_TAG_subroutine_type,
            "DISubrange" => gimli::DW_TAG_subrange_type,
            "DIEnumerator" => gimli::DW_TAG_enumerator,
            "DINamespace" => gimli::DW_TAG_namespace,
            "DITemplateTypeParameter" => gimli::DW_TAG_template_type_parameter,
            "DITemplateValueParameter" => gimli::DW_TAG_template_value_parameter,
            _ if kind.ends_with("Type") => gimli::DW_TAG_unspecified_type,
            _ => return Ok(()),
        });
        let has_name = matches!(
            self.module.metadata().nodes.get(node.index()),
            Some(NodeData::Scope(_) | NodeData::Variable(_))
        );
        found.traits.set(Traits::DECLARATION, found.tag == gimli::DW_TAG_subprogram);
        while let Some(key) = next_field(&mut cursor)? {
            if !(has_name && key == "name") {
                self.field(key, &mut cursor, &mut found)?;
            }
            skip_field(&mut cursor)?;
        }
        self.source.declare(node, found);
        Ok(())
    }

    /// Reads as much of a field's value as is needed.
    fn field(&mut self, key: &str, cursor: &mut Cursor<'a>, found: &mut Declaration) -> Parsed {
        match key {
            "tag" => found.tag = self.constant(cursor)?.map_or(gimli::DW_TAG_null, DwTag),
            "encoding" => found.encoding = DwAte(self.constant(cursor)?.unwrap_or(0) as u8),
            "name" => found.name = self.source.strings.intern(&unquote(cursor.ir_name()?)),
            "linkageName" => {
                found.linkage_name = self.source.strings.intern(&unquote(cursor.ir_name()?));
            }
            "file" => found.file = self.file(cursor)?,
            "line" => found.line = cursor.unsigned()?,
            "scopeLine" => found.body_line = cursor.unsigned()?,
            "scope" => found.scope = self.reference(cursor)?,
            "type" | "baseType" => found.ty = self.reference(cursor)?,
            "declaration" | "discriminator" if cursor.peek() == b'!' => {
                found.related = self.reference(cursor)?;
            }
            "extraData" if cursor.peek() == b'!' => found.related = self.reference(cursor)?,
            "size" => found.bits = integer(cursor).unwrap_or(0) as u64,
            "offset" | "lowerBound" => found.offset = integer(cursor).unwrap_or(0),
            "value" | "count" | "extraData" | "virtualIndex" => found.value = integer(cursor),
            "elements" | "types" => found.elements = self.list(cursor)?,
            "templateParams" => found.templates = self.list(cursor)?,
            "unit" => {
                found.traits -= Traits::DECLARATION;
                found.traits.set(Traits::UNDESCRIBED, self.unit_is_silent(cursor)?);
            }
            "isUnsigned" if cursor.sees("true") => found.traits |= Traits::UNSIGNED,
            "isLocal" if cursor.sees("true") => found.traits |= Traits::LOCAL,
            "exportSymbols" if cursor.sees("true") => found.traits |= Traits::EXPORTS,
            "flags" | "spFlags" => loop {
                found.traits |= flag(cursor.word());
                if !cursor.eat_mark("|") {
                    break;
                }
            },
            _ => {}
        }
        Ok(())
    }

    /// A number, or a name such as `DW_TAG_member`. `None` for a name that is not standard.
    fn constant(&self, cursor: &mut Cursor) -> Parsed<Option<u16>> {
        if cursor.peek().is_ascii_digit() {
            return cursor.unsigned().map(Some);
        }
        Ok(self.constants.get(cursor.word()).copied())
    }

    /// The place of the node that is named or written at the cursor; `None` for `null` or a constant.
    fn place(&self, cursor: &mut Cursor) -> Parsed<Option<usize>> {
        if cursor.peek() != b'!' {
            return Ok(None);
        } else if !cursor.peek_ahead(1).is_ascii_digit() {
            return Ok(Some(cursor.at));
        }
        let node = numbered_node(&self.module.node_numbers, cursor)?;
        Ok(Some(self.module.node_places[node.index()].1 as usize))
    }

    fn reference(&mut self, cursor: &mut Cursor) -> Parsed<Option<Node>> {
        if cursor.peek() != b'!' {
            return Ok(None);
        } else if cursor.peek_ahead(1).is_ascii_digit() {
            return numbered_node(&self.module.node_numbers, cursor).map(Some);
        }
        self.inner_nodes.push(cursor.at);
        Ok(Some(Node::new(self.module.metadata().node_count() + self.inner_nodes.len() - 1)))
    }

    fn list(&mut self, cursor: &mut Cursor) -> Parsed<Span> {
        let Some(place) = self.place(cursor)? else { return Ok(Span::default()) };
        if let Some(&known) = self.lists.get(&place) {
            return Ok(known);
        }
        let (_, mut cursor) = open_node(Cursor { at: place, ..self.ir });
        let start = self.source.lists.len() as u32;
        cursor.expect("{")?;
        loop {
            cursor.skip_while(|byte| byte.is_ascii_whitespace() || byte == b',');
            if cursor.eat("}") {
                break;
            }
            let item = cursor.at;
            let node = self.reference(&mut cursor)?;
            self.source.lists.push(node);
            skip_field(&mut cursor)?;
            if cursor.at == item {
                return cursor.expected("a metadata node or '}'");
            }
        }
        let span = Span { start, end: self.source.lists.len() as u32 };
        self.lists.insert(place, span);
        Ok(span)
    }

    fn file(&mut self, cursor: &mut Cursor) -> Parsed<File> {
        let start = cursor.at;
        let Some(place) = self.place(cursor)? else { return Ok(File::NONE) };
        if let Some(&known) = self.files.get(&place) {
            return Ok(known);
        }
        let ("DIFile", mut fields) = open_node(Cursor { at: place, ..self.ir }) else {
            return cursor.reject(start, "expected a DIFile, not");
        };
        let (mut directory, mut name) = ("", "");
        while let Some(key) = next_field(&mut fields)? {
            match key {
                "directory" => directory = fields.ir_name()?,
                "filename" => name = fields.ir_name()?,
                _ => skip_field(&mut fields)?,
            }
        }
        let file = self.source.add_file(&unquote(directory), &unquote(name));
        self.files.insert(place, file);
        Ok(file)
    }

    /// Whether a compile unit asks for no debug information. The first that does ask becomes the source's.
    fn unit_is_silent(&mut self, cursor: &mut Cursor) -> Parsed<bool> {
        let Some(place) = self.place(cursor)? else { return Ok(false) };
        if let Some(&known) = self.silent_units.get(&place) {
            return Ok(known);
        }
        let (_, mut fields) = open_node(Cursor { at: place, ..self.ir });
        let (mut unit, mut is_silent) = (Unit::default(), false);
        while let Some(key) = next_field(&mut fields)? {
            match key {
                "language" => unit.language = self.constant(&mut fields)?.map(DwLang),
                "file" => unit.file = self.file(&mut fields)?,
                "producer" => {
                    unit.producer = self.source.strings.intern(&unquote(fields.ir_name()?));
                }
                "emissionKind" => is_silent = fields.sees("NoDebug"),
                _ => {}
            }
            skip_field(&mut fields)?;
        }
        if !is_silent && self.source.unit == Unit::default() {
            self.source.unit = unit;
        }
        self.silent_units.insert(place, is_silent);
        Ok(is_silent)
    }
}

/// A number, with or without a type such as `i32`. `None` for anything else, or for more than 64 bits.
fn integer(cursor: &mut Cursor) -> Option<i64> {
    if cursor.peek() == b'i' && cursor.peek_ahead(1).is_ascii_digit() {
        cursor.word();
        cursor.spaces();
    }
    match cursor.name() {
        "true" => Some(1),
        "false" => Some(0),
        text => text.parse().ok().or_else(|| text.parse::<u64>().ok().map(u64::cast_signed)),
    }
}

fn flag(name: &str) -> Traits {
    match name {
        "DIFlagFwdDecl" => Traits::DECLARATION,
        "DIFlagArtificial" => Traits::ARTIFICIAL,
        "DIFlagPrototyped" => Traits::PROTOTYPED,
        "DIFlagBitField" => Traits::BIT_FIELD,
        "DIFlagStaticMember" => Traits::STATIC,
        "DIFlagVector" => Traits::VECTOR,
        "DIFlagEnumClass" => Traits::ENUM_CLASS,
        "DIFlagExportSymbols" => Traits::EXPORTS,
        "DIFlagVirtual" | "DISPFlagVirtual" | "DISPFlagPureVirtual" => Traits::VIRTUAL,
        "DIFlagTypePassByValue" => Traits::BY_VALUE,
        "DIFlagTypePassByReference" => Traits::BY_REFERENCE,
        "DIFlagPublic" => Traits::PUBLIC,
        "DIFlagProtected" => Traits::PROTECTED,
        "DIFlagPrivate" => Traits::PRIVATE,
        "DISPFlagLocalToUnit" => Traits::LOCAL,
        _ => Traits::empty(),
    }
}
