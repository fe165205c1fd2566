//! A MIR file, split into its documents.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use memchr::{memchr, memchr_iter, memmem};
use rustc_hash::FxHashMap;

use super::cursor::{Cursor, unquote};
use super::facts::Facts;
use super::keys;
use super::metadata::Nodes;
use super::version;
use super::yaml::Yaml;
use crate::debug::{Metadata, Node};
use crate::mir::error::{Error, Fault, Parsed, count_lines, fail};
use crate::table::Numbering;
use crate::target::{Arch, Triple};

/// Where a function's text is.
#[derive(Clone, Debug)]
pub(super) struct Document {
    pub range: Range<usize>,
    /// The line that `range` starts on.
    pub line: u32,
}

/// A MIR file whose functions are yet to be parsed: see [`super::Parser`].
#[derive(Debug)]
pub struct Module<'a> {
    name: &'a str,
    pub(super) text: &'a str,
    /// The IR document, from its `--- |`.
    pub(super) ir: Option<Range<usize>>,
    pub(super) documents: Vec<Document>,
    triple: Triple,
    triple_text: &'a str,
    /// Whether an llc that numbers subregister indices differently printed it.
    pub(super) has_old_subregisters: bool,
    metadata: Arc<Metadata>,
    pub(super) node_numbers: Numbering,
    /// Each node's number, and the offset of its text.
    pub(super) node_places: Vec<(u32, u32)>,
    /// Each function that the IR defines, with its subprogram.
    pub(super) definitions: FxHashMap<Cow<'a, str>, Option<Node>>,
    pub(super) facts: OnceLock<Facts<'a>>,
    line_starts: OnceLock<Vec<u32>>,
}

impl<'a> Module<'a> {
    /// The size of the largest file that can be read: offsets into it are 32 bits.
    pub const MAX_BYTES: u64 = u32::MAX as u64;

    /// Splits a file and reads its debug metadata. `name` is for errors, and `default_triple`
    /// serves a file that names no triple.
    pub fn read(
        name: &'a str,
        bytes: &'a [u8],
        default_triple: Option<Triple>,
    ) -> Result<Self, Error> {
        let text = decode(name, bytes)?;
        let place = |fault| Error::at(name, text, 0, 1, fault);
        let (ir, documents) = split(name, text).map_err(place)?;
        if ir.is_none() && documents.is_empty() {
            return Err(Error::in_file(name, "the file holds no MIR"));
        }
        if let Some(Document { range, .. }) = documents.first() {
            let first = Cursor { text: &text[..range.end], at: range.start };
            version::check_keys(first).map_err(place)?;
        }
        let range = ir.clone().unwrap_or_default();
        let head = Head::read(Cursor { text: &text[..range.end], at: range.start });
        let Head { triple, triple_text, layout, mut nodes, definitions } = head.map_err(place)?;
        let Some(triple) = triple.or(default_triple) else {
            let message = "the file names no target triple: give one with --triple";
            return Err(Error::in_file(name, message));
        };
        let metadata = nodes.parse().map_err(place)?;
        let definitions = definitions.into_iter().map(|(name, attachment)| {
            let subprogram = attachment.map(|cursor| nodes.subprogram(&metadata, cursor));
            Ok((name, subprogram.transpose()?))
        });
        Ok(Self {
            name,
            text,
            ir,
            documents,
            triple,
            triple_text,
            has_old_subregisters: triple.arch == Arch::AArch64
                && layout.is_some_and(version::is_old_aarch64_layout),
            definitions: definitions.collect::<Parsed<_>>().map_err(place)?,
            metadata: Arc::new(metadata),
            node_numbers: nodes.numbers,
            node_places: nodes.places,
            facts: OnceLock::new(),
            line_starts: OnceLock::new(),
        })
    }

    /// The file's name, as given to [`Self::read`].
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The target of its functions.
    pub fn triple(&self) -> Triple {
        self.triple
    }

    /// The triple as the IR spells it; empty if the IR has none.
    pub fn triple_text(&self) -> &'a str {
        self.triple_text
    }

    /// Its debug metadata.
    pub fn metadata(&self) -> &Arc<Metadata> {
        &self.metadata
    }

    /// How many functions it has.
    pub fn function_count(&self) -> usize {
        self.documents.len()
    }

    /// A function's name, found without parsing the function. Empty if its text is too broken to tell.
    pub fn function_name(&self, index: usize) -> Cow<'a, str> {
        keys::function_name(self.document(index)).unwrap_or_default()
    }

    /// The line of a function's first key.
    pub fn function_line(&self, index: usize) -> u32 {
        let (Document { range, line }, mut yaml) = (&self.documents[index], self.document(index));
        yaml.skip_space();
        line + count_lines(yaml.cursor.since(range.start))
    }

    /// The size of a function's text.
    pub fn function_bytes(&self, index: usize) -> usize {
        self.documents[index].range.len()
    }

    /// The text of a line, counted from 1.
    pub fn line(&self, number: u32) -> Option<&'a str> {
        let starts = self.line_starts.get_or_init(|| {
            let later = memchr_iter(b'\n', self.text.as_bytes()).map(|end| end as u32 + 1);
            std::iter::once(0).chain(later).collect()
        });
        let start = *starts.get(number.checked_sub(1)? as usize)? as usize;
        let end = starts.get(number as usize).map_or(self.text.len(), |&next| next as usize);
        (start < end).then(|| self.text[start..end].trim_end_matches(['\r', '\n']))
    }

    /// Appends the IR document, if there is one. Only its line ends may change, to `\n`.
    pub fn print_head(&self, out: &mut Vec<u8>) {
        const END: &[u8] = b"\n...\n";
        let Some(range) = self.ir.clone() else { return };
        let (ir, mut start) = (self.text[range].trim_end_matches('\r').as_bytes(), 0);
        out.reserve(ir.len() + END.len());
        for end in memmem::find_iter(ir, "\r\n") {
            out.extend_from_slice(&ir[start..end]);
            start = end + 1;
        }
        out.extend_from_slice(&ir[start..]);
        out.extend_from_slice(END);
    }

    pub(super) fn document(&self, index: usize) -> Yaml<'a> {
        let range = &self.documents[index].range;
        Yaml::document(Cursor { text: &self.text[..range.end], at: range.start })
    }

    /// Places a fault that was found in a function's text.
    pub(super) fn error(&self, index: usize, fault: Fault) -> Error {
        let document = &self.documents[index];
        Error::at(self.name, self.text, document.range.start, document.line, fault)
    }
}

fn not_mir(what: &str, name: &str) -> String {
    // The command is for pasting, so it has no name that a shell or llc would take for more.
    let is_plain = |next: char| next.is_alphanumeric() || "/._-+".contains(next);
    let name = if name.chars().all(is_plain) && !name.starts_with('-') { name } else { "FILE" };
    format!(
        "this is LLVM {what}, not MIR: make MIR from it with \
         `llc-22 -stop-before=livedebugvalues {name} -o out.mir`"
    )
}

fn decode<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str, Error> {
    if bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b") {
        return Err(Error::in_file(name, not_mir("bitcode", name)));
    } else if bytes.len() as u64 > Module::MAX_BYTES {
        return Err(Error::in_file(name, "the file is larger than the limit of 4 GiB"));
    } else if memchr(b'\n', bytes).is_none() && bytes.trim_ascii_end().contains(&b'\r') {
        return Err(Error::in_file(name, "its lines end in CR alone: convert them to LF or CRLF"));
    }
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.strip_prefix('\u{feff}').unwrap_or(text)),
        Err(error) => {
            let line = 1 + memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
            Err(Error::in_file(name, format!("line {line} is not UTF-8 text")))
        }
    }
}

/// The start of each line that is `---` or `...`, alone or before a space.
fn markers(text: &str) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let after = move |needle| memmem::find_iter(bytes, needle).map(|end| end + 1).peekable();
    let (mut starts, mut ends) = (after("\n---"), after("\n..."));
    let later = std::iter::from_fn(move || {
        let next_start = starts.peek().copied().unwrap_or(usize::MAX);
        ends.next_if(|&end| end < next_start).or_else(|| starts.next())
    });
    let first = (text.starts_with("---") || text.starts_with("...")).then_some(0);
    first
        .into_iter()
        .chain(later)
        .filter(|at| bytes.get(at + 3).is_none_or(u8::is_ascii_whitespace))
}

/// Finds the IR document and the functions' documents.
fn split(name: &str, text: &str) -> Parsed<(Option<Range<usize>>, Vec<Document>)> {
    let (mut ir, mut documents) = (None, Vec::new());
    let (mut start, mut counted, mut line) = (0usize, 0, 1);
    for end in markers(text).chain([text.len()]) {
        let mut yaml = Yaml::document(Cursor { text: &text[..end], at: start });
        yaml.skip_space();
        let is_first = ir.is_none() && documents.is_empty();
        let mut is_function = !yaml.cursor.is_done();
        if is_first && yaml.cursor.peek() == b'|' {
            let length = ir_length(&text[start..end]);
            let kept = without_final_comments(&text[start..start + length]);
            ir = Some(start.saturating_sub(3)..start + kept.len());
            start += length;
            is_function = start < end;
        } else if start == 0 && yaml.cursor.sees("%YAML") {
            is_function = false;
        } else if start == 0 && sees_ir(yaml.cursor) {
            return fail(yaml.cursor.at, not_mir("IR", name));
        } else if start == 0 && is_function && !sees_key(yaml.cursor) {
            return fail(yaml.cursor.at, "this is not MIR, which starts with '---' or with a key");
        }
        if is_function {
            line += count_lines(&text[counted..start]);
            counted = start;
            documents.push(Document { range: start..end, line });
        }
        start = end + 3;
    }
    Ok((ir, documents))
}

/// How much of the first document is IR. llc lets a function follow it with no `---` between.
fn ir_length(document: &str) -> usize {
    let bytes = document.as_bytes();
    let Some(name) = memmem::find(bytes, b"\nname:") else { return bytes.len() };
    let mut line_starts = memchr_iter(b'\n', bytes).map(|end| end + 1);
    line_starts.find(|&start| bytes[start].is_ascii_alphabetic()).unwrap_or(name + 1)
}

fn sees_key(mut cursor: Cursor) -> bool {
    b"{'\"".contains(&cursor.peek()) || !cursor.name().is_empty() && cursor.eat_mark(":")
}

fn sees_ir(cursor: Cursor) -> bool {
    let openings = [";", "source_filename", "target ", "define ", "declare ", "@", "%", "$", "!"];
    openings.iter().any(|opening| cursor.sees(opening))
}

/// The IR document without its last line end, and without the YAML comments and empty lines after it.
fn without_final_comments(mut ir: &str) -> &str {
    while let Some((before, last)) = ir.rsplit_once('\n')
        && (last.starts_with('#') || matches!(last, "" | "\r"))
    {
        ir = before;
    }
    ir
}

/// What one walk over the IR's lines finds.
struct Head<'a> {
    triple: Option<Triple>,
    triple_text: &'a str,
    /// The place after `target datalayout`.
    layout: Option<Cursor<'a>>,
    nodes: Nodes<'a>,
    /// Each function's name, and the place of its `!dbg` node.
    definitions: Vec<(Cow<'a, str>, Option<Cursor<'a>>)>,
}

impl<'a> Head<'a> {
    fn read(mut cursor: Cursor<'a>) -> Parsed<Self> {
        let mut head = Self {
            triple: None,
            triple_text: "",
            layout: None,
            nodes: Nodes::new(cursor),
            definitions: Vec::new(),
        };
        while !cursor.is_done() {
            cursor.blanks();
            match cursor.peek() {
                b'!' if cursor.peek_ahead(1).is_ascii_digit() => head.nodes.add(&mut cursor)?,
                b'd' if cursor.eat_keyword("define") => {
                    let name = unquote(global_name(&mut cursor)?);
                    head.definitions.push((name, debug_attachment(&mut cursor)));
                }
                b't' if cursor.eat_keyword("target") => head.target(&mut cursor)?,
                _ => {}
            }
            cursor.next_line();
        }
        Ok(head)
    }

    fn target(&mut self, cursor: &mut Cursor<'a>) -> Parsed {
        if cursor.eat_keyword("datalayout") {
            self.layout = Some(*cursor);
        } else if cursor.eat_keyword("triple") {
            cursor.expect("=")?;
            let start = cursor.at;
            self.triple_text = cursor.ir_name()?.trim_matches('"');
            self.triple = match self.triple_text {
                "" => None,
                triple => Some(Triple::parse(triple).or_else(|error| fail(start, error))?),
            };
        }
        Ok(())
    }
}

/// The name that a `define` or `declare` gives, as spelt after its `@`.
pub(super) fn global_name<'a>(cursor: &mut Cursor<'a>) -> Parsed<&'a str> {
    cursor.skip_while(|byte| byte != b'@');
    cursor.expect("@")?;
    cursor.ir_name()
}

/// Finds the `!dbg` of a definition, whose header ends on the first line with a brace.
fn debug_attachment<'a>(cursor: &mut Cursor<'a>) -> Option<Cursor<'a>> {
    let start = cursor.at;
    cursor.at = memchr::memchr(b'{', cursor.rest()).map_or(cursor.text.len(), |far| start + far);
    cursor.at = cursor.line_end();
    let header = cursor.since(start);
    // A body on the header's line has attachments of its own, each after a comma.
    let (found, _) = header.match_indices("!dbg").find(|&(at, _)| !header[..at].ends_with(", "))?;
    let mut node = cursor.within(start + found + "!dbg".len(), cursor.at);
    node.spaces();
    Some(node)
}
