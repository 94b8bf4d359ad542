//! Numbers with more digits than a float has, held as a few floats that add up to them. Sums and
//! products are error-free transformations (Ogita, Rump and Oishi, 2005) but in the last word.

use std::borrow::Cow;

use crate::memory;
use crate::operator::ROUNDING;

/// The most words in a number: about 127 digits.
pub const MOST_WORDS: usize = 8;

/// A sum in `K` words, the largest first, that keeps count of its own rounding.
#[derive(Clone, Copy)]
pub struct Sum<const K: usize> {
    pub words: [f64; K],
    /// The sum of the magnitudes of all results that were rounded.
    rounded: f64,
}

/// a + b, and what rounding took from it (Knuth).
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let absorbed = sum - a;
    (sum, (a - (sum - absorbed)) + (b - absorbed))
}

/// Rearranges `words`, without changing their sum, until none overlaps the one before.
#[inline(always)]
fn normalize(words: &mut [f64]) {
    // The limit is for NaN, which never settles.
    for _ in 0..if words.len() > 2 { 4 * MOST_WORDS } else { 1 } {
        let mut is_settled = true;
        for at in (1..words.len()).rev() {
            let before = words[at - 1];
            (words[at - 1], words[at]) = two_sum(before, words[at]);
            is_settled &= words[at - 1] == before;
        }
        if is_settled {
            break;
        }
    }
}

/// a − b for normalised numbers of one length, to a few roundings of the result.
#[inline(always)]
pub fn difference(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| (sum + a) - b)
}

impl<const K: usize> Sum<K> {
    #[inline(always)]
    pub fn new(first: f64) -> Self {
        Self { words: std::array::from_fn(|at| if at == 0 { first } else { 0.0 }), rounded: 0.0 }
    }

    /// Adds `term`, which is expected to be about as small as the word at `level`.
    #[inline(always)]
    pub fn add(&mut self, level: usize, mut term: f64) {
        for word in self.words[..K - 1].iter_mut().skip(level) {
            (*word, term) = two_sum(*word, term);
        }
        self.words[K - 1] += term;
        self.rounded += self.words[K - 1].abs();
    }

    /// Adds `factor` times the number in `words`, the first of which belongs at `level`.
    #[inline(always)]
    pub fn add_product(&mut self, level: usize, factor: f64, words: &[f64]) {
        for at in level..K - 1 {
            if let Some(&word) = words.get(at - level).filter(|&&word| K == 2 || word != 0.0) {
                let product = factor * word;
                self.add(at, product);
                self.add(at + 1, factor.mul_add(word, -product));
            }
        }
        for word in words.iter().skip((K - 1).saturating_sub(level)) {
            self.add(K - 1, factor * word);
            self.rounded += (factor * word).abs();
        }
    }

    /// As [`Sum::add_product`], and takes on the error of `other`.
    #[inline(always)]
    pub fn add_multiple(&mut self, level: usize, factor: f64, other: &Self) {
        self.add_product(level, factor, &other.words);
        self.rounded += factor.abs() * other.rounded;
    }

    /// Counts an error of `size` that arose elsewhere.
    #[inline(always)]
    pub fn blur(&mut self, size: f64) {
        self.rounded += size / ROUNDING;
    }

    /// The nearest float, or its neighbour.
    #[inline(always)]
    pub fn value(&mut self) -> f64 {
        normalize(&mut self.words);
        self.words[0]
    }

    /// How far the sum of the words may be from that of the terms.
    #[inline(always)]
    pub fn error(&self) -> f64 {
        self.rounded * (1.001 * ROUNDING)
    }
}

/// A number for each state and for the end, all of one width and normalised.
#[derive(Clone)]
pub struct WideValues {
    words: Vec<f64>,
    width: usize,
}

impl From<Vec<f64>> for WideValues {
    fn from(words: Vec<f64>) -> Self {
        Self { words, width: 1 }
    }
}

impl From<Vec<[f64; MOST_WORDS]>> for WideValues {
    fn from(numbers: Vec<[f64; MOST_WORDS]>) -> Self {
        Self { words: numbers.into_flattened(), width: MOST_WORDS }
    }
}

impl WideValues {
    #[inline(always)]
    pub fn get(&self, state: usize) -> &[f64] {
        &self.words[state * self.width..][..self.width]
    }

    /// Each number as one float.
    pub fn rounded(&self) -> Vec<f64> {
        memory::collect(self.words.iter().copied().step_by(self.width))
    }

    /// [`WideValues::rounded`], without a copy where nothing is rounded.
    pub fn leading(&self) -> Cow<'_, [f64]> {
        if self.width == 1 { Cow::Borrowed(&self.words) } else { Cow::Owned(self.rounded()) }
    }

    /// Each number less the first.
    pub fn less_first(mut self) -> Self {
        let first: Vec<f64> = self.get(0).iter().map(|word| -word).collect();
        self.add(&Self { words: first.repeat(self.words.len() / self.width), width: self.width });
        self
    }

    /// Adds `other`, exactly unless that takes more than [`MOST_WORDS`].
    pub fn add(&mut self, other: &Self) {
        let (joined, count) = (self.width + other.width, self.words.len() / self.width);
        let width = joined.min(MOST_WORDS);
        let mut words = memory::room(count * width);
        for state in 0..count {
            let mut both = [0.0; 2 * MOST_WORDS];
            both[..self.width].copy_from_slice(self.get(state));
            both[self.width..joined].copy_from_slice(other.get(state));
            if joined > 2 {
                both[..joined].sort_unstable_by(|a, b| b.abs().total_cmp(&a.abs()));
            }
            normalize(&mut both[..joined]);
            words.extend_from_slice(&both[..width]);
        }
        *self = Self { words, width };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_far_apart_survive_a_cancellation() {
        let terms = [1e40, 3.0, 1e-40, -1e40, 1e-80, -3.0];
        let (mut short, mut long) = (Sum::<2>::new(0.0), Sum::<MOST_WORDS>::new(0.0));
        for term in terms {
            short.add_product(0, 0.1, &[term]);
            long.add_product(0, 0.1, &[term]);
        }
        assert_eq!(long.value(), 0.1 * 1e-40);
        assert!(long.error() < 1e-80 && (short.value() - 1e-41).abs() <= short.error());
    }

    #[test]
    fn a_difference_keeps_its_digits_across_a_rounding_boundary() {
        let [mut above, mut below] = [(); 2].map(|()| WideValues::from(vec![1.0]));
        for (number, last) in [(&mut above, 3e-60), (&mut below, -1e-60)] {
            number.add(&vec![ROUNDING].into());
            number.add(&vec![last].into());
        }
        assert!((difference(above.get(0), below.get(0)) / 4e-60 - 1.0).abs() < 1e-15);
    }
}
