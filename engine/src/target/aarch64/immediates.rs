//! The values that AArch64's encoded immediates stand for.

/// The bit pattern of a logical instruction's immediate (`N:immr:imms`), for a register of
/// 4 or 8 `bytes`. Some encodings are reserved.
pub fn decode_logical(encoded: u64, bytes: u8) -> Option<u64> {
    let (rotation, imms) = ((encoded >> 6) & 63, encoded & 63);
    // The highest set bit of `N:!imms` is the size of the repeating element.
    let size = 1u64 << ((encoded >> 12 & 1) << 6 | (imms ^ 63)).checked_ilog2()?;
    let ones = (imms & (size - 1)) + 1;
    if encoded >> 13 != 0 || size > u64::from(bytes) * 8 || ones == size {
        return None;
    }
    let pattern = repeat((1 << ones) - 1, size as u32).rotate_right(rotation as u32);
    Some(pattern & u64::MAX >> (64 - 8 * bytes))
}

/// The bits of the float of 2, 4 or 8 `bytes` that `fmov`'s eight-bit immediate stands for.
pub fn decode_float(encoded: u8, bytes: u8) -> u64 {
    let exponent_bits = match bytes {
        2 => 5,
        4 => 8,
        _ => 11,
    };
    let encoded = u64::from(encoded);
    // The exponent is bit 6 inverted, then copies of bit 6, then bits 5 and 4.
    let exponent_head = (1 << (exponent_bits - 3)) - (encoded >> 6 & 1);
    let head = (encoded >> 7) << (exponent_bits + 4) | exponent_head << 6 | encoded & 63;
    head << (bytes * 8 - exponent_bits - 5)
}

/// `movi`'s 64-bit immediate, in which each bit stands for a byte.
pub fn decode_byte_mask(encoded: u8) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|byte| (encoded >> byte & 1) * 0xff))
}

/// Fills 64 bits with copies of an element of `bits`, a power of two.
pub(crate) fn repeat(element: u64, bits: u32) -> u64 {
    element.wrapping_mul(u64::MAX / (u64::MAX >> (64 - bits)))
}
