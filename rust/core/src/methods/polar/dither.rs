//! The dither: a shared place in the first quarter of the cell, thinned to the wrapped normal law.
//!
//! That law is so flat that nearly every dither is kept. The coin's leading bits are shared too, so the
//! encoder answers only for the few dithers that they leave in doubt.

use super::flags::{self, CERTAIN};
use super::{TILE, draw_words, wrapped};
use crate::coding::range::{Decoder, Encoder};
use crate::math::{fraction, uniform};
use crate::random::coins::{Coins, Draw, Purpose};

/// A word's low bits lead its coin, and the other 50 are its dither.
const LEADS: u64 = 1 << 14;
/// From this lead up, a coin is above every chance of refusal.
const SAFE_LEAD: u64 = 38;

/// A dither that the encoder may refuse.
#[derive(Clone, Copy)]
pub struct Doubt {
    coordinate: usize,
    attempt: u64,
    word: u64,
}

#[inline(always)]
fn place(word: u64) -> f64 {
    fraction(word / LEADS)
}

impl Doubt {
    fn chance(self) -> u32 {
        CERTAIN / 64 * (SAFE_LEAD + 12 - self.word % LEADS) as u32
    }

    /// Decides whether to refuse the dither, and says so.
    pub fn encode(self, encoder: &mut Encoder, coins: &Coins, x: &[f64]) -> bool {
        let rest = uniform(coins.draw(Purpose::Retry, self.coordinate, self.attempt)[1]);
        let coin = ((self.word % LEADS) as f64 + rest) / LEADS as f64;
        let refused = coin < wrapped::refusal(wrapped::offset(x[self.coordinate], place(self.word)));
        flags::put(encoder, self.chance(), refused);
        refused
    }

    pub fn decode(self, decoder: &mut Decoder) -> bool {
        flags::get(decoder, self.chance())
    }
}

/// Gives each coordinate its first dither that is not refused.
#[inline(always)]
pub fn draw(
    coins: &Coins,
    length: usize,
    draws: &mut Vec<Draw>,
    places: &mut Vec<f64>,
    mut refused: impl FnMut(Doubt) -> bool,
) {
    draw_words(coins, Purpose::Dither, 0, length, draws);
    places.resize(length, 0.0);
    let mut open = [0; TILE];
    for (tile, (places, words)) in places.chunks_mut(TILE).zip(draws.as_flattened().chunks(TILE)).enumerate()
    {
        for ((kept, open), &word) in places.iter_mut().zip(&mut open).zip(words) {
            (*kept, *open) = (place(word), u8::from(word % LEADS < SAFE_LEAD));
        }
        flags::for_each_set(&open[..places.len()], |i| {
            let mut doubt = Doubt { coordinate: tile * TILE + i, attempt: 0, word: words[i] };
            while doubt.word % LEADS < SAFE_LEAD && refused(doubt) {
                doubt.word = coins.draw(Purpose::Retry, doubt.coordinate, doubt.attempt)[0];
                doubt.attempt += 1;
            }
            places[i] = place(doubt.word);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::coins::Seed;

    #[test]
    fn a_safe_coin_is_never_refused() {
        let largest = (0..=1000).map(|step| wrapped::refusal(f64::from(step) / 2000.0)).fold(0.0, f64::max);
        assert_eq!((largest * LEADS as f64).ceil(), SAFE_LEAD as f64);
    }

    /// The ripple is too faint for any test of `y`, so only the dithers that were replaced are counted.
    #[test]
    fn dithers_are_refused_as_often_as_the_ripple_asks() {
        let (seed, x) = (Seed::new(3), vec![0.4; 1 << 21]);
        let (coins, mut buffer, mut draws, mut places) =
            (seed.coins(0, 0), Vec::new(), Vec::new(), Vec::new());
        let mut encoder = Encoder::new(&mut buffer);
        draw(&coins, x.len(), &mut draws, &mut places, |doubt| doubt.encode(&mut encoder, &coins, &x));
        let (mut counted, mut expected) = ([0.0; 8], [0.0; 8]);
        for (&word, &kept) in draws.as_flattened().iter().zip(&places) {
            let bin = (32.0 * place(word)) as usize;
            counted[bin] += f64::from(kept != place(word));
            expected[bin] += wrapped::refusal(wrapped::offset(0.4, place(word)));
        }
        assert!(
            counted
                .iter()
                .zip(expected)
                .all(|(counted, expected)| (counted - expected).abs() < 4.0 * expected.sqrt())
        );
    }
}
