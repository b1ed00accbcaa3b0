//! Yes-or-no answers whose chance both sides know, and lists of rare ones.

use crate::coding::range::{Decoder, Encoder};

const PRECISION: u32 = 20;
/// Chances are whole numbers out of this, and never 0 or all of it.
pub const CERTAIN: u32 = 1 << PRECISION;

#[inline(always)]
pub fn put(encoder: &mut Encoder, chance: u32, answer: bool) {
    let (start, width) = std::hint::select_unpredictable(answer, (0, chance), (chance, CERTAIN - chance));
    encoder.put(start.into(), width.into(), PRECISION);
}

#[inline(always)]
pub fn get(decoder: &mut Decoder, chance: u32) -> bool {
    decoder.take_either(chance.into(), PRECISION)
}

/// Visits the bytes that are not zero, which should be few.
#[inline(always)]
pub fn for_each_set(flags: &[u8], mut visit: impl FnMut(usize)) {
    let (groups, rest) = flags.as_chunks::<8>();
    for (group, &flags) in groups.iter().enumerate() {
        let mut word = u64::from_le_bytes(flags);
        while word != 0 {
            let byte = word.trailing_zeros() / 8;
            word &= !(0xff << (8 * byte));
            visit(8 * group + byte as usize);
        }
    }
    (flags.len() - rest.len()..flags.len()).filter(|&i| flags[i] != 0).for_each(visit);
}

/// The chance that a list of positions under `length` has another, after `listed`.
fn chance_of_more(length: usize, listed: usize) -> u32 {
    if listed == 0 { (32 * length as u32).min(CERTAIN / 2) } else { CERTAIN - CERTAIN / (listed as u32 + 1) }
}

fn position_bits(length: usize) -> u32 {
    length.next_power_of_two().ilog2()
}

/// Writes rising positions under `length`.
pub fn put_list(encoder: &mut Encoder, length: usize, positions: &[usize]) {
    for (listed, &position) in positions.iter().enumerate() {
        put(encoder, chance_of_more(length, listed), true);
        encoder.put_bits(position as u64, position_bits(length));
    }
    put(encoder, chance_of_more(length, positions.len()), false);
}

pub fn get_list(decoder: &mut Decoder, length: usize, positions: &mut Vec<usize>) {
    positions.clear();
    while get(decoder, chance_of_more(length, positions.len())) {
        let position = decoder.bits(position_bits(length)) as usize;
        if position >= length || positions.last().is_some_and(|&last| position <= last) {
            return decoder.refuse();
        }
        positions.push(position);
    }
}
