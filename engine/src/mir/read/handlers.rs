//! What a function's landing pads catch. MIR leaves that to the IR.

use std::borrow::Cow;

use bevy_ecs::component::Component;
use rustc_hash::FxHashMap;

use super::Module;
use super::cursor::{Cursor, unquote};
use super::facts::words;
use crate::ir::{Str, Strings};
use crate::table::Id;

/// One clause of a `landingpad`. Each type is a row of [`Handlers::types`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clause {
    /// The pad takes this type.
    Catch(u32),
    /// The pad takes every type but these.
    Filter(Vec<u32>),
}

/// A `landingpad` instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LandingPad {
    /// It runs even for an exception that no clause takes.
    pub is_cleanup: bool,
    /// Its clauses, in the order that they are tried.
    pub clauses: Vec<Clause>,
}

/// All that a function's exception table needs besides its code.
#[derive(Clone, Debug, Default, Component)]
pub struct Handlers {
    /// The names of symbols and of IR blocks.
    pub names: Strings,
    /// The routine that reads the table.
    pub personality: Str,
    /// The symbols that stand for types, and [`Str::EMPTY`] for any type. The code compares selectors with their rows plus one.
    pub types: Vec<Str>,
    /// The pads, by the names of their IR blocks.
    pub pads: FxHashMap<Str, LandingPad>,
}

/// An IR block. Types are still names here.
#[derive(Default)]
struct IrBlock {
    name: Str,
    pad: Option<LandingPad>,
    /// The arguments of `llvm.eh.typeid.for`.
    queries: Vec<u32>,
    successors: Vec<Str>,
}

impl Module<'_> {
    /// Reads the handlers of a function that the IR defines.
    ///
    /// Returns `None` if it names no personality, or has a clause that is no plain list of globals.
    pub fn handlers(&self, function: &str) -> Option<Handlers> {
        let (personality, mut cursor) = self.personality_and_body(function)?;
        let mut handlers = Handlers::default();
        let names = &mut handlers.names;
        handlers.personality = global(personality, names).filter(|&name| name != Str::EMPTY)?;
        let mut blocks = vec![IrBlock::default()];
        loop {
            cursor.next_line();
            let mut line = cursor.within(cursor.at, cursor.line_end());
            line.blanks();
            if cursor.is_done() || line.sees("}") {
                break;
            }
            let mut ahead = line;
            match ahead.ir_name() {
                Ok(label) if ahead.eat(":") => {
                    blocks.push(IrBlock {
                        name: names.intern(&unquote(label)),
                        ..IrBlock::default()
                    });
                }
                _ => read_instruction(line, blocks.last_mut()?, names)?,
            }
        }
        // An entry that has a label has left the first block empty.
        if blocks.len() > 1 && blocks[0].successors.is_empty() {
            blocks.remove(0);
        }
        handlers.number_types(blocks);
        Some(handlers)
    }
}

fn read_instruction(line: Cursor, block: &mut IrBlock, names: &mut Strings) -> Option<()> {
    let words = words(&line.text[line.at..]).filter(|word| !word.is_empty());
    let mut words = words.take_while(|word| !word.starts_with(';') && !word.starts_with("#dbg_"));
    let is_global = |word: &&str| word.starts_with('@') || word.starts_with("null");
    while let Some(word) = words.next() {
        match (word, &mut block.pad) {
            ("label" | "[label", _) => {
                block.successors.push(names.intern(&name(words.next()?, "%")?))
            }
            ("landingpad", pad) => *pad = Some(LandingPad::default()),
            ("cleanup", Some(pad)) => pad.is_cleanup = true,
            ("catch", Some(pad)) => {
                pad.clauses.push(Clause::Catch(global(words.nth(1)?, names)?.0))
            }
            ("filter", Some(pad)) => {
                let count: usize = words.next()?.strip_prefix('[')?.parse().ok()?;
                // The rest of `[N x ptr]`, and then a type before each value.
                words.nth(1)?;
                let types = (0..count).map(|_| Some(global(words.nth(1)?, names)?.0));
                pad.clauses.push(Clause::Filter(types.collect::<Option<_>>()?));
            }
            _ if word.starts_with("@llvm.eh.typeid.for") => {
                block.queries.push(global(words.find(is_global)?, names)?.0);
            }
            _ => {}
        }
    }
    Some(())
}

/// The name that follows a sigil at the start of a word.
fn name<'a>(word: &'a str, sigil: &str) -> Option<Cow<'a, str>> {
    Cursor { text: word.strip_prefix(sigil)?, at: 0 }.ir_name().ok().map(unquote)
}

fn global(word: &str, names: &mut Strings) -> Option<Str> {
    if word.starts_with("null") { Some(Str::EMPTY) } else { Some(names.intern(&name(word, "@")?)) }
}

impl Handlers {
    /// Instruction selection has put the types' numbers in the code. It numbers each as it first
    /// meets it, taking blocks in reverse post-order and a pad's clauses from the last.
    fn number_types(&mut self, mut blocks: Vec<IrBlock>) {
        let rows: FxHashMap<Str, usize> = blocks.iter().map(|block| block.name).zip(0..).collect();
        let mut is_seen = vec![false; blocks.len()];
        let (mut path, mut post_order) = (vec![(0, 0)], Vec::new());
        is_seen[0] = true;
        while let Some((block, taken)) = path.pop() {
            let Some(successor) = blocks[block].successors.get(taken) else {
                post_order.push(block);
                continue;
            };
            path.push((block, taken + 1));
            if let Some(&next) = rows.get(successor)
                && !std::mem::replace(&mut is_seen[next], true)
            {
                path.push((next, 0));
            }
        }
        let mut numbers = FxHashMap::default();
        let mut number = |ty: &mut u32| {
            *ty = *numbers.entry(*ty).or_insert_with(|| {
                self.types.push(Str::new(*ty as usize));
                self.types.len() as u32 - 1
            });
        };
        for row in post_order.into_iter().rev() {
            let IrBlock { name, mut pad, mut queries, .. } = std::mem::take(&mut blocks[row]);
            for clause in pad.iter_mut().flat_map(|pad| pad.clauses.iter_mut().rev()) {
                match clause {
                    Clause::Catch(ty) => number(ty),
                    Clause::Filter(types) => types.iter_mut().for_each(&mut number),
                }
            }
            queries.iter_mut().for_each(&mut number);
            self.pads.extend(pad.map(|pad| (name, pad)));
        }
    }
}
