//! The life of a virtual register within a block, as a state machine in a table.
//!
//! A step, which is an instruction or a bundle, reads all that it reads before it writes anything. So a state holds
//! the life before the last step that mentioned the register, and what that step makes of it.

use mirecs_engine::ir::RegFlags;

/// Two bits for what a block has shown of a register. Of two changes in one step, the greater holds.
mod life {
    pub const UNKNOWN: u16 = 0;
    pub const DEAD: u16 = 1;
    pub const LIVE: u16 = 2;
}

/// From the lowest bit: the life before the last step, that step's change, and the bits below.
#[derive(Clone, Copy, Default)]
pub(super) struct State(u16);

impl State {
    // What has happened to the register anywhere.
    pub(super) const DEFINED: u16 = 1 << 4;
    pub(super) const REDEFINED: u16 = 1 << 5;
    pub(super) const KILLED: u16 = 1 << 6;
    // What the last operand did.
    /// It read a value from another block.
    pub(super) const NEEDS: u16 = 1 << 8;
    pub(super) const READS_DEAD: u16 = 1 << 9;
    pub(super) const DEFINES: u16 = 1 << 10;
    pub(super) const REDEFINES: u16 = 1 << 11;
    /// It defined or killed the register.
    pub(super) const CHANGES: u16 = 1 << 12;
    /// The step's changes so far leave the register live.
    pub(super) const LEAVES_LIVE: u16 = life::LIVE << 2;

    /// How many states differ in what follows from them.
    const COUNT: usize = 32;

    #[inline(always)]
    pub(super) fn has_any(self, bits: u16) -> bool {
        self.0 & bits != 0
    }

    /// The state after an operand, given where the register was last mentioned.
    #[inline(always)]
    pub(super) fn after(self, action: Action, is_same_block: bool, is_same_step: bool) -> Self {
        static NEXT: [u16; Action::COUNT * 4 * State::COUNT] = {
            let (mut next, mut row) = ([0; _], 0);
            while row < next.len() {
                let (action, nearness) = (row / State::COUNT / 4, row / State::COUNT % 4);
                next[row] = State((row % State::COUNT) as u16).next(action as u8, nearness);
                row += 1;
            }
            next
        };
        let nearness = usize::from(is_same_block) + usize::from(is_same_step);
        let row = (usize::from(action.0) % Action::COUNT * 4 + nearness) * Self::COUNT;
        let kept = self.0 & (Self::REDEFINED | Self::KILLED);
        Self(NEXT[row + usize::from(self.0) % Self::COUNT] | kept)
    }

    /// `nearness` is 2 in the step that last mentioned the register, 1 in the rest of its block, and 0 elsewhere.
    const fn next(self, action: u8, nearness: usize) -> u16 {
        const fn when(condition: bool, bits: u16) -> u16 {
            if condition { bits } else { 0 }
        }
        let (before, change) = match (nearness, self.0 & 3, self.0 >> 2 & 3) {
            (0, ..) => (life::UNKNOWN, life::UNKNOWN),
            (1, before, life::UNKNOWN) | (1, _, before) => (before, life::UNKNOWN),
            (_, before, change) => (before, change),
        };
        let (reads, defines) = (action & Action::READS != 0, action & Action::DEFINES != 0);
        let ends = action & Action::ENDS != 0;
        let own_change = if ends { life::DEAD } else { when(defines, life::LIVE) };
        let needs = reads && before == life::UNKNOWN;
        (if needs { life::LIVE | Self::NEEDS } else { before })
            | (if own_change > change { own_change } else { change }) << 2
            | self.0 & Self::DEFINED
            | when(defines, Self::DEFINED | Self::DEFINES)
            | when(defines && self.0 & Self::DEFINED != 0, Self::REDEFINED | Self::REDEFINES)
            | when(ends, Self::KILLED)
            | when(reads && before == life::DEAD, Self::READS_DEAD)
            | when(own_change != life::UNKNOWN, Self::CHANGES)
    }
}

/// What an operand does to its register.
#[derive(Clone, Copy)]
pub(super) struct Action(u8);

impl Action {
    const READS: u8 = 1;
    const DEFINES: u8 = 2;
    const ENDS: u8 = 4;
    const COUNT: usize = 8;

    pub(super) const fn of(flags: RegFlags, is_part: bool) -> Self {
        let defines = flags.contains(RegFlags::DEF);
        let reads =
            !flags.intersects(RegFlags::UNDEF.union(RegFlags::INTERNAL)) && (!defines || is_part);
        // A dead part says nothing of the rest.
        let ends = flags.contains(RegFlags::LAST) && if defines { !is_part } else { reads };
        Self(
            (reads as u8 * Self::READS)
                | (defines as u8 * Self::DEFINES)
                | (ends as u8 * Self::ENDS),
        )
    }

    /// [`Self::of`] a whole register.
    #[inline(always)]
    pub(super) fn of_whole(flags: RegFlags) -> Self {
        static BY_FLAGS: [Action; 256] = {
            let (mut actions, mut bits) = ([Action(0); _], 0);
            while bits < actions.len() {
                actions[bits] = Action::of(RegFlags::from_bits_retain(bits as u8), false);
                bits += 1;
            }
            actions
        };
        BY_FLAGS[usize::from(flags.bits())]
    }

    pub(super) fn reads(self) -> bool {
        self.0 & Self::READS != 0
    }
}
