//! Draws independent bits with given biases, in an order that makes them cheap to send.
//!
//! A node draws the xor of its two halves, and then the second half given that xor. This is the chain rule,
//! so the bits keep their law (Sriramu, Barsz, Polito and Wagner, 2024). Far down the tree, most bits are
//! either fair, so that the shared threshold alone decides them, or certain, and so pure information.

use fearless_simd::Simd;

use super::leaf::Model;
use super::tree::{PREDICTED, RAW, SMALL, Tree};
use super::{flags, greater, lesser};
use crate::coding::range::{Decoder, Encoder};
use crate::math::uniform;

/// Raw bits go through the range coder this many at a time.
const RAW_GROUP: usize = 32;

/// A bit is 1 if its bias is under this number, which is uniform between -1 and 1.
#[inline(always)]
fn threshold(word: u64) -> f64 {
    2.0 * uniform(word) - 1.0
}

/// The bias of the second of two bits, given their xor.
#[inline(always)]
fn given(first: f64, second: f64, xor: u8) -> f64 {
    let first = f64::from_bits(first.to_bits() ^ u64::from(xor) << 63);
    greater(lesser((first + second) / greater(1.0 + first * second, 1e-18), 1.0), -1.0)
}

/// Writes the first child's biases after those of a node.
#[inline(always)]
fn first_child(biases: &mut [f64], length: usize) {
    let (node, child) = biases.split_at_mut(length);
    let (first, second) = node.split_at(length / 2);
    for ((child, first), second) in child.iter_mut().zip(first).zip(second) {
        *child = first * second;
    }
}

/// Writes the second child's. The last bit of an odd length passes to it unpaired.
#[inline(always)]
fn second_child(biases: &mut [f64], length: usize, xors: &[u8]) {
    let (node, child) = biases.split_at_mut(length);
    let (first, second) = node.split_at(length / 2);
    for (((child, &first), &second), &xor) in child.iter_mut().zip(first).zip(second).zip(xors) {
        *child = given(first, second, xor);
    }
    if length % 2 == 1 {
        child[length / 2] = node[length - 1];
    }
}

/// What passes between the two sides, apart from the leaves' flags.
#[derive(Default)]
struct Lists {
    /// The positions in predicted nodes at which the prior's guess is wrong.
    surprises: Vec<usize>,
    raw: Vec<u8>,
}

/// The encoder or the decoder.
trait Side {
    const KNOWS_X: bool;
    /// Settles a leaf's bit, given the prior's guess and the chance that it is wrong.
    fn leaf(&mut self, drawn: bool, guess: bool, chance: u32) -> bool;
    /// Settles the bits of a raw node.
    fn raw(&mut self, bits: &mut [u8]);
    /// The encoder notes a position at which the guess is wrong.
    fn note_surprise(&mut self, _position: usize) {}
    /// The decoder takes the next such position, if it is under `end`.
    fn next_surprise(&mut self, _end: usize) -> Option<usize> {
        None
    }
}

struct Sender<'a> {
    lists: &'a mut Lists,
    /// Twice each leaf's chance, plus one if the guess was wrong. They wait, as the lists go first.
    flags: &'a mut Vec<u32>,
}

impl Side for Sender<'_> {
    const KNOWS_X: bool = true;

    #[inline(always)]
    fn leaf(&mut self, drawn: bool, guess: bool, chance: u32) -> bool {
        self.flags.push(chance << 1 | u32::from(drawn != guess));
        drawn
    }

    #[inline(always)]
    fn raw(&mut self, bits: &mut [u8]) {
        self.lists.raw.extend_from_slice(bits);
    }

    fn note_surprise(&mut self, position: usize) {
        self.lists.surprises.push(position);
    }
}

struct Receiver<'a, 'm> {
    surprises: &'a [usize],
    raw: &'a [u8],
    decoder: &'a mut Decoder<'m>,
}

impl Side for Receiver<'_, '_> {
    const KNOWS_X: bool = false;

    #[inline(always)]
    fn leaf(&mut self, _: bool, guess: bool, chance: u32) -> bool {
        guess ^ flags::get(self.decoder, chance)
    }

    #[inline(always)]
    fn raw(&mut self, bits: &mut [u8]) {
        bits.copy_from_slice(self.raw.split_off(..bits.len()).expect("the tree counted its raw bits"));
    }

    #[inline(always)]
    fn next_surprise(&mut self, end: usize) -> Option<usize> {
        self.surprises.first().filter(|&&position| position < end)?;
        self.surprises.split_off_first().copied()
    }
}

/// One pass over a tree. `truth` and `prior` hold a node's biases, and after them those of its descendants.
struct Walk<'a, T, const PRIOR: bool> {
    side: T,
    model: &'a Model,
    nodes: &'a [u8],
    words: &'a [u64],
    truth: &'a mut [f64],
    prior: &'a mut [f64],
    bits: &'a mut [u8],
}

/// A bit's biases with `x` and under the prior. One that a side does not track is 0.
type Biases = [f64; 2];

impl<T: Side, const PRIOR: bool> Walk<'_, T, PRIOR> {
    #[inline(always)]
    fn next_node(&mut self) -> u8 {
        *self.nodes.split_off_first().expect("the tree has a byte for each node")
    }

    #[inline(always)]
    fn one(&mut self, [truth, prior]: Biases, position: usize) -> u8 {
        let (class, threshold) = (self.next_node(), threshold(self.words[position]));
        let (guess, chance) = self.model.guess(class, if PRIOR { prior } else { 0.0 }, threshold);
        self.side.leaf(truth < threshold, guess, chance).into()
    }

    #[inline(always)]
    fn two(&mut self, [a, b]: [Biases; 2], position: usize) -> [u8; 2] {
        let xor = self.one(both_xor(a, b), position);
        let second = self.one(both_given(a, b, xor), position + 1);
        [xor ^ second, second]
    }

    /// The recursion written out for the smallest nodes, which keeps their biases in registers.
    #[inline(always)]
    fn small(&mut self, length: usize, from: usize, position: usize) {
        const { assert!(SMALL == 4) };
        let [a, b, c, d] = [0, 1, 2, 3].map(|i| {
            [
                if T::KNOWS_X { self.truth[from + i] } else { 0.0 },
                if PRIOR { self.prior[from + i] } else { 0.0 },
            ]
        });
        match length {
            1 => self.bits[position] = self.one(a, position),
            2 => {
                let bits = self.two([a, b], position);
                self.bits[position..][..2].copy_from_slice(&bits);
            }
            3 => {
                let xor = self.one(both_xor(a, b), position);
                let [second, third] = self.two([both_given(a, b, xor), c], position + 1);
                self.bits[position..][..3].copy_from_slice(&[xor ^ second, second, third]);
            }
            _ => {
                let xors = self.two([both_xor(a, c), both_xor(b, d)], position);
                let last = self.two([both_given(a, c, xors[0]), both_given(b, d, xors[1])], position + 2);
                self.bits[position..][..4].copy_from_slice(&[
                    xors[0] ^ last[0],
                    xors[1] ^ last[1],
                    last[0],
                    last[1],
                ]);
            }
        }
    }

    #[inline(always)]
    fn raw(&mut self, length: usize, from: usize, position: usize) {
        let bits = &mut self.bits[position..][..length];
        if T::KNOWS_X {
            for ((bit, &truth), &word) in
                bits.iter_mut().zip(&self.truth[from..][..length]).zip(&self.words[position..][..length])
            {
                *bit = u8::from(truth < threshold(word));
            }
        }
        self.side.raw(bits);
    }

    #[inline(always)]
    fn predicted(&mut self, length: usize, from: usize, position: usize) {
        let (bits, words) = (&mut self.bits[position..][..length], &self.words[position..][..length]);
        let truth = if T::KNOWS_X { &self.truth[from..][..length] } else { &[] };
        let prior = if PRIOR { &self.prior[from..][..length] } else { &[] };
        let guess = |i: usize| (if PRIOR { prior[i] } else { 0.0 }) < threshold(words[i]);
        let mut surprised = false;
        for i in 0..length {
            let bit = if T::KNOWS_X { truth[i] < threshold(words[i]) } else { guess(i) };
            surprised |= bit != guess(i);
            bits[i] = bit.into();
        }
        if surprised {
            for i in (0..length).filter(|&i| bits[i] != u8::from(guess(i))) {
                self.side.note_surprise(position + i);
            }
        }
        while let Some(surprise) = self.side.next_surprise(position + length) {
            // Only damage lists a position that lies in another kind of node.
            self.bits[surprise] ^= 1;
        }
    }

    /// Draws the bits of the next node, whose biases start at `from`, into `bits` at `position`.
    #[inline(always)]
    fn node<S: Simd>(&mut self, simd: S, length: usize, from: usize, position: usize) {
        match self.next_node() {
            PREDICTED => self.predicted(length, from, position),
            RAW => self.raw(length, from, position),
            _ if length <= SMALL => self.small(length, from, position),
            _ => self.call_split(simd, length, from, position),
        }
    }

    #[inline(always)]
    fn split<S: Simd>(&mut self, simd: S, length: usize, from: usize, position: usize) {
        let half = length / 2;
        if T::KNOWS_X {
            first_child(&mut self.truth[from..], length);
        }
        if PRIOR {
            first_child(&mut self.prior[from..], length);
        }
        self.node(simd, half, from + length, position);
        if T::KNOWS_X {
            second_child(&mut self.truth[from..], length, &self.bits[position..][..half]);
        }
        if PRIOR {
            second_child(&mut self.prior[from..], length, &self.bits[position..][..half]);
        }
        self.node(simd, length - half, from + length, position + half);
        let (xors, second) = self.bits[position..][..2 * half].split_at_mut(half);
        for (xor, second) in xors.iter_mut().zip(second) {
            *xor ^= *second;
        }
    }

    /// Recursion cannot be inlined, so each call turns the vector instructions on again.
    #[inline(always)]
    fn call_split<S: Simd>(&mut self, simd: S, length: usize, from: usize, position: usize) {
        match length {
            8 => self.split_fixed::<S, 8>(simd, from, position),
            16 => self.split_fixed::<S, 16>(simd, from, position),
            32 => self.split_fixed::<S, 32>(simd, from, position),
            _ => self.split_any(simd, length, from, position),
        }
    }

    #[inline(never)]
    fn split_fixed<S: Simd, const LENGTH: usize>(&mut self, simd: S, from: usize, position: usize) {
        simd.vectorize(
            #[inline(always)]
            || self.split(simd, LENGTH, from, position),
        );
    }

    #[inline(never)]
    fn split_any<S: Simd>(&mut self, simd: S, length: usize, from: usize, position: usize) {
        simd.vectorize(
            #[inline(always)]
            || self.split(simd, length, from, position),
        );
    }
}

#[inline(always)]
fn both_xor(first: Biases, second: Biases) -> Biases {
    [first[0] * second[0], first[1] * second[1]]
}

#[inline(always)]
fn both_given(first: Biases, second: Biases, xor: u8) -> Biases {
    [given(first[0], second[0], xor), given(first[1], second[1], xor)]
}

/// The biases of a node and of one descendant at each depth.
#[derive(Default)]
struct Stacks {
    truth: Vec<f64>,
    prior: Vec<f64>,
    bits: Vec<u8>,
}

impl Stacks {
    #[inline(always)]
    fn walk<S: Simd>(&mut self, simd: S, side: impl Side, tree: &Tree, words: &[u64]) {
        self.bits.resize(tree.length(), 0);
        let (model, nodes, Self { truth, prior, bits }) = (Model::get(), &tree.nodes[..], self);
        if tree.has_prior() {
            Walk::<_, true> { side, model, nodes, words, truth, prior, bits }.node(simd, tree.length(), 0, 0);
        } else {
            Walk::<_, false> { side, model, nodes, words, truth, prior, bits }.node(
                simd,
                tree.length(),
                0,
                0,
            );
        }
    }
}

/// The root's part of a stack. Halves are rounded up, so each depth may take one more.
fn root(stack: &mut Vec<f64>, length: usize) -> &mut [f64] {
    stack.resize(stack.len().max(2 * length + 32), 0.0);
    &mut stack[..length]
}

/// Working memory for one digit of a chunk.
#[derive(Default)]
pub struct Walker {
    stacks: Stacks,
    lists: Lists,
    flags: Vec<u32>,
}

impl Walker {
    /// Where the encoder puts the biases that the bits must have.
    pub fn true_biases(&mut self, length: usize) -> &mut [f64] {
        root(&mut self.stacks.truth, length)
    }

    /// Where both sides put the prior's biases, if the tree has a prior.
    pub fn prior_biases(&mut self, length: usize) -> &mut [f64] {
        root(&mut self.stacks.prior, length)
    }

    /// The bits that were last drawn or read.
    pub fn bits(&self) -> &[u8] {
        &self.stacks.bits
    }

    #[inline(always)]
    pub fn encode<S: Simd>(&mut self, simd: S, tree: &Tree, words: &[u64], encoder: &mut Encoder) {
        let Self { stacks, lists, flags } = self;
        lists.surprises.clear();
        lists.raw.clear();
        flags.clear();
        stacks.walk(simd, Sender { lists, flags }, tree, words);
        flags::put_list(encoder, tree.length(), &lists.surprises);
        for group in lists.raw.chunks(RAW_GROUP) {
            let packed = group.iter().enumerate().fold(0, |packed, (i, &bit)| packed | u32::from(bit) << i);
            encoder.put_bits(packed.into(), group.len() as u32);
        }
        for &flag in &*flags {
            flags::put(encoder, flag >> 1, flag & 1 == 1);
        }
    }

    #[inline(always)]
    pub fn decode<S: Simd>(&mut self, simd: S, tree: &Tree, words: &[u64], decoder: &mut Decoder) {
        let Lists { surprises, raw } = &mut self.lists;
        flags::get_list(decoder, tree.length(), surprises);
        raw.resize(tree.raw_bits, 0);
        for group in raw.chunks_mut(RAW_GROUP) {
            let packed = decoder.bits(group.len() as u32) as u32;
            for (i, bit) in group.iter_mut().enumerate() {
                *bit = (packed >> i & 1) as u8;
            }
        }
        self.stacks.walk(simd, Receiver { surprises, raw, decoder }, tree, words);
    }
}
