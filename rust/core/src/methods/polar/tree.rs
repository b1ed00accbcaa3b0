//! The tree along which a digit's bits are drawn. It only decides the cost, never the law.
//!
//! A node's *doubt* is Bhattacharyya's parameter of its bits: 0 if they are certain, and 1 if they are fair.

use super::{greater, leaf, lesser};

/// From this `snr` up, a coordinate alone cannot make the prior worth its time.
pub const STRONG_SNR: f64 = 6.5;
/// The prior is left out from this doubt up, where it would save under 0.003 bit.
const USELESS_PRIOR: f64 = 0.998;
/// A digit's log odds are not normal. Normal ones polarise most like them if their doubt is raised to this power.
const ROOT_POWER: f64 = 1.08;
/// A node is predicted if about 2^-14 of its bits, or fewer, are expected to surprise.
const PREDICTED_BELOW: f64 = 3.0 / (1u64 << 28) as f64;
/// A node is raw if that wastes under about this many bits for each bit.
const RAW_BELOW: f64 = 0.004;
/// A node of at most this many bits is split all the way, since deciding would take longer than coding.
pub const SMALL: usize = 4;

/// The kinds of node. A small split node is followed by its leaves' classes, and a larger one by its children.
pub const SPLIT: u8 = 0;
/// The prior draws the same bits as `x` does, but for a few that are listed.
pub const PREDICTED: u8 = 1;
/// The bits are nearly all information, and are sent as they are.
pub const RAW: u8 = 2;

/// The doubt with `x`, and under the prior.
#[derive(Clone, Copy, Default, PartialEq)]
struct Doubts([f64; 2]);

impl Doubts {
    /// Of the xor of two bits, if their log odds are normal.
    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self([0, 1].map(|i| {
            let (a, b) = (self.0[i], other.0[i]);
            let both = a * b;
            a + b - both - both * ((1.0 - a) * (1.0 - b)) * (0.4 + 0.6 * both)
        }))
    }

    /// Of one bit that is seen twice.
    #[inline(always)]
    fn twice(self, other: Self) -> Self {
        Self([0, 1].map(|i| greater(self.0[i] * other.0[i], 1e-100)))
    }

    #[inline(always)]
    fn excess(self) -> f64 {
        greater(self.0[1] / self.0[0] - 1.0, 0.0)
    }

    #[inline(always)]
    fn kind(self) -> u8 {
        let [with_x, prior] = self.0;
        if lesser(self.excess(), 1.0) * (prior * prior) < PREDICTED_BELOW {
            PREDICTED
        } else if 0.5 * with_x + 1.5 * (1.0 - prior) < RAW_BELOW {
            RAW
        } else {
            SPLIT
        }
    }
}

/// A node's bits. Odd lengths make the last one differ from the others.
#[derive(Clone, Copy, Default, PartialEq)]
struct Node {
    length: usize,
    others: Doubts,
    last: Doubts,
}

impl Node {
    #[inline(always)]
    fn children(self) -> [Self; 2] {
        let Self { length, others, last } = self;
        let (xor, twice) = (others.xor(others), others.twice(others));
        let lasts = if length % 2 == 0 { [others.xor(last), others.twice(last)] } else { [xor, last] };
        [
            Self { length: length / 2, others: xor, last: lasts[0] },
            Self { length: length.div_ceil(2), others: twice, last: lasts[1] },
        ]
    }
}

/// The nodes in the order that they are visited. It is kept, as the next chunk often has the same.
#[derive(Default)]
pub struct Tree {
    root: Node,
    pub nodes: Vec<u8>,
    /// The bits in raw nodes.
    pub raw_bits: usize,
}

impl Tree {
    pub fn grow(&mut self, length: usize, with_x: f64, prior: f64) {
        let doubts = Doubts(
            [with_x, if prior < USELESS_PRIOR { prior } else { 1.0 }].map(|z| libm::pow(z, ROOT_POWER)),
        );
        let root = Node { length, others: doubts, last: doubts };
        if root != self.root {
            (self.root, self.raw_bits) = (root, 0);
            self.nodes.clear();
            self.add(root);
        }
    }

    pub fn length(&self) -> usize {
        self.root.length
    }

    pub fn has_prior(&self) -> bool {
        self.root.others.0[1] < 1.0
    }

    fn add(&mut self, node: Node) {
        let kind = if node.others.kind() == node.last.kind() { node.last.kind() } else { SPLIT };
        self.nodes.push(kind);
        match kind {
            SPLIT if node.length <= SMALL => self.add_leaves(node),
            SPLIT => node.children().into_iter().for_each(|child| self.add(child)),
            RAW => self.raw_bits += node.length,
            _ => {}
        }
    }

    fn add_leaves(&mut self, node: Node) {
        if node.length == 1 {
            return self.nodes.push(leaf::class(node.last.excess()));
        }
        for child in node.children() {
            if child.length == 1 {
                self.nodes.push(leaf::class(child.last.excess()));
            } else {
                self.add_leaves(child);
            }
        }
    }
}
