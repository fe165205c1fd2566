//! Which items each loop may change, so that one pass can give its header the phis that it needs.

use mirecs_engine::ir::Block;
use mirecs_engine::table::{Groups, Id, Span, ids_in, push_if, refill};

use super::program::{Action, Program, Roots, roots_in};
use super::state::Item;
use crate::cfg::Cfg;

#[derive(Clone, Copy, Debug)]
struct OpenLoop {
    header: Block,
    /// The positions of its blocks.
    start: usize,
    end: usize,
    /// Where its writes begin in `LoopWrites::pending`.
    first_write: usize,
    roots: Roots,
    /// The earliest position that an edge comes from which is not listed for it.
    unlisted_from: usize,
}

/// An edge is listed for at most this many of the loops that it enters, which keeps a deep irreducible nest linear.
const MOST_LISTED: usize = 8;

#[derive(Debug, Default)]
pub(super) struct LoopWrites {
    items: Vec<Item>,
    /// Indexed by header.
    spans: Vec<Span>,
    side_entries: Groups<(Block, Block)>,
    has_unlisted_entries: Vec<bool>,
    /// For each item, one more than the position of the last block that writes it. Only calls that return twice need it.
    written_until: Vec<u32>,

    open: Vec<OpenLoop>,
    pending: Vec<Item>,
    listed_for: Vec<Block>,
    side_edges: Vec<(Block, (Block, Block))>,
}

impl LoopWrites {
    pub(super) fn find(&mut self, program: &Program, cfg: &Cfg, returns_twice: bool) {
        if returns_twice {
            self.find_last_writes(program, cfg);
        }
        let Some(last_in_loop) = cfg.order().iter().rposition(|&block| cfg.loop_depth(block) != 0)
        else {
            return;
        };
        self.items.clear();
        self.side_edges.clear();
        refill(&mut self.spans, program.blocks.len(), Span::default());
        refill(&mut self.has_unlisted_entries, program.blocks.len(), false);
        refill(&mut self.listed_for, program.item_count, Block(u32::MAX));

        for (position, &block) in cfg.order()[..=last_in_loop].iter().enumerate() {
            if cfg.loop_depth(block) == 0 {
                continue;
            }
            self.note_side_entries(cfg, block);
            if let Some(positions) = cfg.loop_positions(block) {
                self.open.push(OpenLoop {
                    header: block,
                    start: position,
                    end: positions.end,
                    first_write: self.pending.len(),
                    roots: 0,
                    unlisted_from: position,
                });
            }
            // An item that is first written inside a loop is unknown at its header, and needs no phi.
            let needs_phi = program.is_older_than(self.open[self.open.len() - 1].header);
            let mut roots = 0;
            for event in program.events_of(block) {
                if let Action::SecondReturn = event.action {
                    self.pending.extend(written_from(&self.written_until, self.open[0].start));
                }
                roots |= program
                    .writes(event.action, |item| push_if(&mut self.pending, item, needs_phi(item)));
            }
            while let Some(innermost) = self.open.last_mut() {
                innermost.roots |= roots;
                roots = innermost.roots;
                let Some(finished) = self.open.pop_if(|innermost| innermost.end == position + 1)
                else {
                    break;
                };
                self.close(finished, program);
            }
        }
        self.side_entries.fill(
            program.blocks.len(),
            self.side_edges.iter().map(|&(header, edge)| (header.index(), edge)),
        );
    }

    /// Lists a loop's writes once each, and leaves those that matter to the loop around it.
    fn close(&mut self, finished: OpenLoop, program: &Program) {
        let distinct = self.pending.drain(finished.first_write..).filter(|item| {
            std::mem::replace(&mut self.listed_for[item.index()], finished.header)
                != finished.header
        });
        let span = Span::append(&mut self.items, distinct);
        self.has_unlisted_entries[finished.header.index()] =
            finished.unlisted_from < finished.start;
        if let Some(outer) = self.open.last_mut() {
            outer.unlisted_from = outer.unlisted_from.min(finished.unlisted_from);
            let needs_phi = program.is_older_than(outer.header);
            self.pending.extend(self.items[span.range()].iter().filter(|&&item| needs_phi(item)));
        }
        self.items.extend(roots_in(finished.roots).map(Item::from));
        self.spans[finished.header.index()] =
            Span { start: span.start, end: self.items.len() as u32 };
    }

    fn note_side_entries(&mut self, cfg: &Cfg, block: Block) {
        for &source in cfg.predecessors(block) {
            let Some(position) = cfg.position(source) else { continue };
            let mut entered = self.open.iter_mut().rev().take_while(|open| position < open.start);
            let listed = entered.by_ref().take(MOST_LISTED);
            self.side_edges.extend(listed.map(|open| (open.header, (source, block))));
            if let Some(open) = entered.next() {
                open.unlisted_from = open.unlisted_from.min(position);
            }
        }
    }

    fn find_last_writes(&mut self, program: &Program, cfg: &Cfg) {
        refill(&mut self.written_until, program.item_count, 0);
        for (position, &block) in cfg.order().iter().enumerate() {
            // Nothing jumps back once the epilogue has released the frame.
            for event in program
                .events_of(block)
                .iter()
                .filter(|event| !matches!(event.action, Action::Release(_)))
            {
                program.writes(event.action, |item| {
                    self.written_until[item.index()] = position as u32 + 1
                });
            }
        }
    }

    /// The items that the loop headed by `header` may write.
    pub(super) fn of(&self, header: Block) -> &[Item] {
        &self.items[self.spans[header.index()].range()]
    }

    /// The edges that enter the loop headed by `header` elsewhere. They all start before it.
    pub(super) fn side_entries(&self, header: Block) -> &[(Block, Block)] {
        &self.side_entries[header.index()]
    }

    /// Whether [`Self::side_entries`] leaves some out.
    pub(super) fn has_unlisted_entries(&self, header: Block) -> bool {
        self.has_unlisted_entries[header.index()]
    }

    /// The items other than registers that a block at `position` or later writes.
    pub(super) fn written_from(&self, position: usize) -> impl Iterator<Item = Item> + '_ {
        written_from(&self.written_until, position)
    }
}

fn written_from(written_until: &[u32], position: usize) -> impl Iterator<Item = Item> + '_ {
    let items = ids_in(0..written_until.len()).zip(written_until);
    items.filter(move |&(_, &until)| until as usize > position).map(|(item, _)| item)
}
