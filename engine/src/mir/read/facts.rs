//! Attributes and module flags. Few passes need them, so the IR is searched only when one asks.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::Module;
use super::cursor::{Cursor, unquote};
use super::module::global_name;
use crate::mir::error::Parsed;

#[derive(Debug, Default)]
pub(super) struct Facts<'a> {
    /// For each global, the parts of its line that hold attributes.
    globals: FxHashMap<Cow<'a, str>, [&'a str; 2]>,
    /// Where each function's definition starts.
    definitions: FxHashMap<Cow<'a, str>, usize>,
    /// Each alias of a whole global, with that global.
    aliases: Vec<[Cow<'a, str>; 2]>,
    /// The text of each `attributes #N`, by its `#N`.
    groups: FxHashMap<&'a str, &'a str>,
    /// The nodes of `!llvm.module.flags`, each as `!N`.
    flag_nodes: Vec<&'a str>,
    /// The nodes shaped like a module flag, each with its name and value.
    flags: FxHashMap<&'a str, (&'a str, &'a str)>,
}

impl<'a> Facts<'a> {
    fn read(mut cursor: Cursor<'a>) -> Self {
        let mut facts = Self::default();
        while !cursor.is_done() {
            // A line that cannot be understood states no fact. Judging the IR is left to llc.
            let _ = facts.read_line(cursor.within(cursor.at, cursor.line_end()));
            cursor.next_line();
        }
        facts
    }

    fn read_line(&mut self, mut line: Cursor<'a>) -> Parsed {
        line.blanks();
        let start = line.at;
        if line.eat_keyword("define") || line.eat_keyword("declare") {
            let name = global_name(&mut line)?;
            let before = &line.text[start..line.at - name.len()];
            line.parenthesised(false)?;
            if before.starts_with("define") {
                self.definitions.insert(unquote(name), start);
            }
            self.globals.insert(unquote(name), [before, &line.text[line.at..]]);
        } else if line.eat("@") {
            let name = unquote(line.ir_name()?);
            // The type and the initial value, which may be long, come after the attributes.
            let before = line.take_while(|byte| !matches!(byte, b'[' | b'{' | b'<' | b'"' | b','));
            if words(before).any(|word| word == "alias")
                && let Some((_, target)) = line.text[line.at..].split_once(", ptr @")
            {
                let target = Cursor { text: target, at: 0 }.ir_name()?;
                self.aliases.push([name.clone(), unquote(target)]);
            }
            self.globals.insert(name, [before, ""]);
        } else if line.eat_keyword("attributes") {
            let group = line.take_while(|byte| byte == b'#' || byte.is_ascii_digit());
            self.groups.insert(group, &line.text[line.at..]);
        } else if line.eat_keyword("!llvm.module.flags") {
            self.flag_nodes.extend(words(&line.text[line.at..]).filter(|word| word.len() > 1));
        } else if line.eat("!") {
            line.word();
            let node = line.since(start);
            if line.eat_mark("=") && line.eat("!{") && line.eat_mark("i32") {
                line.signed()?;
                line.expect(",")?;
                line.expect("!")?;
                let name = line.ir_name()?.trim_matches('"');
                line.expect(",")?;
                if !line.eat("!") {
                    line.word();
                    line.spaces();
                }
                self.flags.insert(node, (name, line.ir_name()?.trim_matches('"')));
            }
        }
        Ok(())
    }
}

/// Splits at blanks, commas and braces that are outside quotes.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    text.split(move |next: char| {
        is_quoted ^= next == '"';
        !is_quoted && matches!(next, ' ' | '\t' | '\r' | ',' | '{' | '}')
    })
}

/// The attributes and linkage of an IR global. One that the IR lacks has none.
#[derive(Clone, Copy, Debug)]
pub struct IrAttributes<'a> {
    facts: &'a Facts<'a>,
    parts: [&'a str; 2],
}

impl<'a> IrAttributes<'a> {
    /// Whether it has an attribute, such as `optsize`, `returns_twice`, `dso_local` or `internal`.
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The words before a function's name or a variable's type, which give its linkage and visibility.
    pub fn keywords(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        words(self.parts[0])
    }

    /// The value of an attribute, such as `target-features`; empty for one that has none.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.all().find_map(|(key, value)| (key == name).then_some(value))
    }

    /// Every attribute with its value, in order.
    pub fn all(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let groups = &self.facts.groups;
        let expand = move |word| words(groups.get(word).copied().unwrap_or(word));
        self.parts.into_iter().flat_map(words).flat_map(expand).map(|attribute| {
            let (key, value) = attribute.split_once(['=', '(']).unwrap_or((attribute, ""));
            (key.trim_matches('"'), value.trim_matches(['"', ')']))
        })
    }
}

impl<'a> Module<'a> {
    fn facts(&self) -> &Facts<'a> {
        let range = self.ir.clone().unwrap_or_default();
        let ir = Cursor { text: &self.text[..range.end], at: range.start };
        self.facts.get_or_init(|| Facts::read(ir))
    }

    /// The attributes of a function or variable that the IR defines or declares. `global` is its name, either
    /// plain or as spelt after an `@`.
    pub fn attributes(&self, global: &str) -> IrAttributes<'_> {
        let facts = self.facts();
        let parts = facts.globals.get(&*unquote(global)).copied().unwrap_or_default();
        IrAttributes { facts, parts }
    }

    /// Each alias of a whole global, with the name of that global.
    pub fn aliases(&self) -> impl Iterator<Item = [&str; 2]> {
        self.facts().aliases.iter().map(|[alias, target]| [&**alias, &**target])
    }

    /// The word that names a function's personality, and a cursor on the first line of its definition.
    pub(super) fn personality_and_body(&self, function: &str) -> Option<(&'a str, Cursor<'a>)> {
        let facts = self.facts();
        let mut header = words(facts.globals.get(function)?[1]);
        header.find(|&word| word == "personality")?;
        let (text, at) = (&self.text[..self.ir.as_ref()?.end], *facts.definitions.get(function)?);
        Some((header.nth(1)?, Cursor { text, at }))
    }

    /// The value of an integer module flag, such as `Code Model` or `PIC Level`.
    pub fn flag(&self, name: &str) -> Option<i64> {
        self.flag_text(name)?.parse().ok()
    }

    /// The value of a module flag as text, such as that of `stack-protector-guard`.
    pub fn flag_text(&self, name: &str) -> Option<&'a str> {
        let facts = self.facts();
        let mut flags = facts.flag_nodes.iter().filter_map(|node| facts.flags.get(node));
        flags.find(|(key, _)| *key == name).map(|&(_, value)| value)
    }
}
