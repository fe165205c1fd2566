//! Finding a short sequence of instructions that builds a constant.
//!
//! A *half* is one of a register's 16-bit fields. A *pattern* is the immediate of a logical
//! instruction: one run of ones, rotated, and repeated with a period of 2 to 64 bits.

use std::ops::Deref;

/// How a value is combined with a shifted copy of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    Or,
    Xor,
    XorNot,
}

/// One instruction. Patterns are given by their encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Zeros, but for one half.
    Zeros {
        half: u8,
        bits: u16,
    },
    /// Ones, but for one half.
    Ones {
        half: u8,
        bits: u16,
    },
    Pattern(u16),
    /// Replaces one half of the value so far.
    Insert {
        half: u8,
        bits: u16,
    },
    OrPattern(u16),
    AndPattern(u16),
    XorPattern(u16),
    /// Combines the value so far with itself, shifted left.
    WithShifted(Logic, u8),
}

/// One to four steps.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    steps: [Step; 4],
    count: usize,
}

impl Steps {
    fn of(first: Step) -> Self {
        Self { steps: [first; 4], count: 1 }
    }

    fn then(mut self, step: Step) -> Self {
        self.steps[self.count] = step;
        self.count += 1;
        self
    }

    /// Goes on from `so_far` to `value` by inserting the halves that differ.
    fn patched(self, so_far: u64, value: u64) -> Self {
        let wrong = (0..4).filter(|&index| half(so_far ^ value, index) != 0);
        wrong.fold(self, |steps, index| {
            steps.then(Step::Insert { half: index, bits: half(value, index) })
        })
    }
}

impl Deref for Steps {
    type Target = [Step];

    fn deref(&self) -> &[Step] {
        &self.steps[..self.count]
    }
}

/// The steps that build `value` in a register of 64 bits if `is_wide`, and of 32 otherwise.
#[inline]
pub fn materialise(value: u64, is_wide: bool) -> Steps {
    let width = if is_wide { u64::MAX } else { u32::MAX.into() };
    let value = value & width;
    let plain = by_halves(value, width);
    if plain.len() == 1 {
        return plain;
    }
    // A 32-bit pattern is encoded as the 64-bit one that repeats it.
    if let Some(pattern) = encode(if is_wide { value } else { value | value << 32 }) {
        return Steps::of(Step::Pattern(pattern));
    }
    if plain.len() == 2 { plain } else { search(value, plain) }
}

/// Tries to beat `plain`, which has three or four steps.
fn search(value: u64, plain: Steps) -> Steps {
    let mut best = plain;
    let ways = [patched_pattern, two_patterns, doubled_word, xor_with_shifted];
    for way in ways {
        match way(value) {
            Some(steps) if steps.len() == 2 => return steps,
            Some(steps) if steps.len() < best.len() => best = steps,
            _ => {}
        }
    }
    best
}

fn half(value: u64, index: u8) -> u16 {
    (value >> (16 * index)) as u16
}

fn with_half(value: u64, index: u8, bits: u16) -> u64 {
    value ^ u64::from(half(value, index) ^ bits) << (16 * index)
}

/// How many halves of `value` are not zero.
#[inline]
fn nonzero_halves(value: u64) -> u32 {
    const LOW: u64 = 0x7fff_7fff_7fff_7fff;
    let tops = (((value & LOW) + LOW) | value) & !LOW;
    ((tops >> 15).wrapping_mul(0x0001_0001_0001_0001) >> 48) as u32
}

/// Starts from zeros or ones, whichever leaves fewer halves to insert. `width` masks the register.
#[inline]
fn by_halves(value: u64, width: u64) -> Steps {
    let background = if nonzero_halves(value ^ width) < nonzero_halves(value) { width } else { 0 };
    let index = ((value ^ background).trailing_zeros() / 16 % 4) as u8;
    let bits = half(value, index);
    let first = match background {
        0 => Step::Zeros { half: index, bits },
        _ => Step::Ones { half: index, bits },
    };
    Steps::of(first).patched(with_half(background, index, bits), value)
}

/// The encoding of `value` as a pattern, if it is one.
#[inline]
fn encode(value: u64) -> Option<u16> {
    let starts = value & !value.rotate_left(1);
    if starts == 0 {
        return None;
    }
    // With a run at bit 0, the next run begins one period on.
    let start = starts.trailing_zeros();
    let period = (starts >> start & !1).trailing_zeros();
    if value.rotate_right(period) != value {
        return None;
    }
    let ones = value.rotate_right(start).trailing_ones();
    let rotation = period.wrapping_sub(start) & (period - 1);
    let length = (!(2 * period - 1) & 63) | (ones - 1);
    Some((u32::from(period == 64) << 12 | rotation << 6 | length) as u16)
}

/// A pattern that is wrong in at most two halves, which are then inserted.
fn patched_pattern(value: u64) -> Option<Steps> {
    // Two halves must be right. In a pattern, each has few edges or repeats within itself.
    let could_be_right = |&index: &u8| {
        let bits = half(value, index);
        (bits ^ bits.rotate_left(1)).count_ones() <= 2 || bits == bits.swap_bytes()
    };
    if (0..4).filter(could_be_right).count() < 2 {
        return None;
    }
    // A half that will be replaced may as well hold no edge, or repeat the half 32 bits away.
    let free = |base: u64, index: u8| {
        [0, 0xffff, half(base, index ^ 2)].map(|bits| with_half(base, index, bits))
    };
    let patched = |base| Some(Steps::of(Step::Pattern(encode(base)?)).patched(base, value));
    let mut with_one = (0..4).flat_map(|index| free(value, index));
    let with_two =
        [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)].into_iter().flat_map(|(low, high)| {
            free(value, low).into_iter().flat_map(move |base| free(base, high))
        });
    let repeated = (0..4).map(|index| u64::from(half(value, index)) * 0x0001_0001_0001_0001);
    let repeated = repeated.filter(|&base| nonzero_halves(base ^ value) <= 2);
    with_one.find_map(patched).or_else(|| with_two.chain(repeated).find_map(patched))
}

fn two_patterns(value: u64) -> Option<Steps> {
    let pair = |first, second, combine: fn(u16) -> Step| {
        Some(Steps::of(Step::Pattern(encode(first)?)).then(combine(encode(second)?)))
    };
    let or = || union(value).and_then(|(first, second)| pair(first, second, Step::OrPattern));
    let and = || union(!value).and_then(|(first, second)| pair(!first, !second, Step::AndPattern));
    let xor =
        || xor_candidates(value).find_map(|first| pair(first, value ^ first, Step::XorPattern));
    or().or_else(and).or_else(xor)
}

/// Two patterns whose union is `value`. Each may as well be as large as `value` allows.
fn union(value: u64) -> Option<(u64, u64)> {
    // The bits that recur with each period, from 64 down.
    let mut recurring = [value; 6];
    for level in 1..6 {
        recurring[level] = recurring[level - 1] & recurring[level - 1].rotate_left(64 >> level);
    }
    let largest_with = |bit: u32| {
        let levels = (0..6).take_while(move |&level| recurring[level] >> bit & 1 != 0);
        levels.map(move |level| repeat(run_around(recurring[level], bit), 64 >> level))
    };
    largest_with(value.trailing_zeros() % 64).find_map(|first| {
        let mut seconds = largest_with((value & !first).trailing_zeros() % 64);
        Some((first, seconds.find(|second| first | second == value)?))
    })
}

/// The run of ones in `bits` that holds `bit`, which may wrap around. `bits` has a zero.
fn run_around(bits: u64, bit: u32) -> u64 {
    let start = bit.wrapping_sub(bits.rotate_right(bit).leading_ones());
    let from_start = bits.rotate_right(start);
    (from_start & !from_start.wrapping_add(1)).rotate_left(start)
}

/// `bits`, with its copies at every multiple of `period`.
fn repeat(mut bits: u64, mut period: u32) -> u64 {
    while period < 64 {
        bits |= bits.rotate_left(period);
        period *= 2;
    }
    bits
}

/// If `value` is the exclusive or of two patterns, these include the one with the longer period, or its inverse.
///
/// The edges of `value` are those of both patterns. Folding them by a half or a quarter of the period
/// cancels the edges of a pattern with a shorter one.
fn xor_candidates(value: u64) -> impl Iterator<Item = u64> {
    let mut period = 64;
    while period > 2 && value.rotate_left(period / 2) == value {
        period /= 2;
    }
    let edges = value ^ value.rotate_left(1);
    let folds = [0, edges.rotate_left(period / 2), edges.rotate_left(period / 4)];
    let in_period = folds.map(|fold| (edges ^ fold) & u64::MAX >> (64 - period));
    in_period.into_iter().filter(|edges| edges.count_ones() <= 6).flat_map(move |edges| {
        each_bit(edges).flat_map(move |start| {
            let ends = each_bit(edges & !(start | (start - 1)));
            ends.map(move |end| repeat(end - start, period))
        })
    })
}

/// Each set bit of `bits` on its own, lowest first.
fn each_bit(mut bits: u64) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || {
        let lowest = bits & bits.wrapping_neg();
        bits ^= lowest;
        (lowest != 0).then_some(lowest)
    })
}

fn doubled_word(value: u64) -> Option<Steps> {
    let low = value & u64::from(u32::MAX);
    (value >> 32 == low).then(|| by_halves(low, u64::MAX).then(Step::WithShifted(Logic::Or, 32)))
}

/// A negative 33-bit number, exclusive-ored with itself shifted left, and perhaps inverted.
fn xor_with_shifted(value: u64) -> Option<Steps> {
    let mut best: Option<Steps> = None;
    for (logic, wanted) in [(Logic::Xor, value), (Logic::XorNot, !value)] {
        for shift in 16..48 {
            // Undoes `seed ^ seed << shift`.
            let partly = wanted ^ wanted << shift;
            let seed = partly ^ partly << shift << shift;
            if seed >> 32 == u64::from(u32::MAX) {
                let steps = by_halves(seed, u64::MAX).then(Step::WithShifted(logic, shift));
                best = best.filter(|best| best.len() <= steps.len()).or(Some(steps));
            }
        }
    }
    best
}
