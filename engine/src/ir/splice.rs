//! Adding and removing some instructions, with the rest moved once within their own table.
//!
//! Unlike a [`super::Rewrite`] this needs no second table, but the blocks stay as they are.

use std::ops::Range;

use super::instruction::RowVec;
use super::{Block, Function, Inst, InstRow};
use crate::table::{Id, Span};

/// A run this long is quicker to move column by column.
const LONG_RUN: usize = 12;

/// One edit, and the run of old rows that follows it.
#[derive(Clone, Copy, Debug)]
struct Splice {
    /// The old row at which it stands, and the first that stays after it.
    at: u32,
    from: u32,
    /// Where that one goes. The new rows end there.
    to: u32,
    rows: Span,
    /// Whose it is, if it may stand at a block's end.
    block: Option<Block>,
}

/// A batch of edits, given in layout order, for [`Function::splice`]. Until then the function reads as it did.
#[derive(Debug, Default)]
pub struct Splices {
    edits: Vec<Splice>,
    rows: Vec<InstRow>,
}

impl Splices {
    /// Makes room for more edits, and for their new rows.
    pub fn reserve(&mut self, edits: usize, rows: usize) {
        self.edits.reserve(edits);
        self.rows.reserve(rows);
    }

    /// Puts `rows`, which may be none, in place of an instruction.
    ///
    /// # Panics
    /// If an earlier edit stands further down.
    #[inline]
    pub fn replace(&mut self, inst: Inst, rows: impl IntoIterator<Item = InstRow>) {
        self.add(inst.0..inst.0 + 1, None, rows);
    }

    /// Puts `rows` in `block` before row `at`, which may be that block's end.
    ///
    /// # Panics
    /// If an earlier edit stands further down.
    #[inline]
    pub fn insert(&mut self, block: Block, at: usize, rows: impl IntoIterator<Item = InstRow>) {
        self.add(at as u32..at as u32, Some(block), rows);
    }

    #[inline]
    fn add(
        &mut self,
        old: Range<u32>,
        block: Option<Block>,
        new: impl IntoIterator<Item = InstRow>,
    ) {
        let (from, to) = self.edits.last().map_or((0, 0), |last| (last.from, last.to));
        let kept = old.start.checked_sub(from).expect("edits are given in layout order");
        let rows = Span::append(&mut self.rows, new);
        let to = to + kept + (rows.end - rows.start);
        self.edits.push(Splice { at: old.start, from: old.end, to, rows, block });
    }
}

impl Function {
    /// Makes the edits, and leaves `splices` empty.
    ///
    /// # Panics
    /// If one stands outside the function, or outside the block that it names.
    pub fn splice(&mut self, splices: &mut Splices) {
        let Splices { edits, rows } = splices;
        let Some(last) = edits.last() else { return };
        let old_count = self.inst_count();
        let new_count = old_count - last.from as usize + last.to as usize;
        resize(&mut self.insts, old_count.max(new_count));

        // Runs that go down the table move last first, so that none overwrites one that has not moved.
        let mut done = 0;
        for group in edits.chunk_by(|a, b| a.to > a.from && b.to > b.from) {
            done += group.len();
            let mut end = edits.get(done).map_or(old_count, |next| next.at as usize);
            for edit in group.iter().rev() {
                let (to, new) = (edit.to as usize, &rows[edit.rows.range()]);
                move_rows(&mut self.insts, edit.from as usize..end, to);
                (to - new.len()..).zip(new).for_each(|(at, &row)| self.set_row(Inst::new(at), row));
                end = edit.at as usize;
            }
        }
        resize(&mut self.insts, new_count);

        let (mut later, mut shift, mut start) = (edits.iter().peekable(), 0u32, 0);
        for (block, span) in self.blocks.insts.iter_mut().enumerate() {
            let is_own =
                |edit: &&Splice| edit.at < span.end || edit.block == Some(Block::new(block));
            while let Some(edit) = later.next_if(is_own) {
                let is_inside =
                    edit.block.is_none_or(|it| it.index() == block) && edit.at <= span.end;
                assert!(is_inside && edit.at >= span.start, "an insertion lies in its block");
                shift = edit.to.wrapping_sub(edit.from);
            }
            *span = Span { start, end: span.end.wrapping_add(shift) };
            start = span.end;
        }
        assert!(later.next().is_none(), "an edit lies in a block");
        self.move_handles();
        edits.clear();
        rows.clear();
    }
}

/// Does the same to each column.
macro_rules! each_column {
    ($table:expr, $column:ident => $action:expr) => {{
        let RowVec { opcode, operand_count, first_operand, flags, location, source_line, extra } = $table;
        each_column!($column => $action; opcode operand_count first_operand flags location source_line extra);
    }};
    ($column:ident => $action:expr; $($name:ident)+) => {
        $({ let $column = &mut *$name; $action; })+
    };
}

fn resize(table: &mut RowVec, len: usize) {
    each_column!(table, column => column.resize(len, Default::default()));
}

#[inline]
fn move_rows(table: &mut RowVec, run: Range<usize>, to: usize) {
    if run.start == to {
        return;
    }
    if run.len() >= LONG_RUN {
        each_column!(table, column => column.copy_within(run.clone(), to));
    } else {
        let last = run.len().wrapping_sub(1);
        for step in 0..run.len() {
            let offset = if to < run.start { step } else { last - step };
            each_column!(&mut *table, column => column[to + offset] = column[run.start + offset]);
        }
    }
}
