//! Near-equal parts: vectors are cut into chunks this way, and chunks into blocks.

/// The fewest parts of at most a given size. Sizes differ by at most one, the larger first.
#[derive(Clone, Copy, Debug)]
pub struct Partition {
    pub parts: usize,
    smaller: usize,
    larger_parts: usize,
}

impl Partition {
    pub fn new(length: usize, at_most: usize) -> Self {
        let parts = length.div_ceil(at_most);
        Self { parts, smaller: length / parts, larger_parts: length % parts }
    }

    /// Where a part starts. One past the last part starts at the length.
    #[inline(always)]
    pub fn start(&self, part: usize) -> usize {
        part * self.smaller + part.min(self.larger_parts)
    }

    #[inline(always)]
    pub fn size(&self, part: usize) -> usize {
        self.smaller + usize::from(part < self.larger_parts)
    }

    #[inline(always)]
    pub fn range(&self, part: usize) -> std::ops::Range<usize> {
        self.start(part)..self.start(part + 1)
    }

    pub fn largest(&self) -> usize {
        self.size(0)
    }
}
