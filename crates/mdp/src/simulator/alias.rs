//! Draws in constant time by Walker's alias method, with the tables built as in Vose (1991).

use rand::Rng;
use valiter_env::Random;

/// One of a lottery's equally likely columns, split between two outcomes. It is kept small, because on
/// a large model each step waits for one to come from memory.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// The first outcome's share of the column, out of 2^32.
    threshold: u32,
    pub next: [u32; 2],
}

/// One random number picks one of `count` columns with its whole part, and a side with its fraction.
/// Returns that side's next state, and its number among all sides.
#[inline(always)]
pub fn draw(columns: &[Column], first: usize, count: usize, random: &mut Random) -> (u32, usize) {
    let scaled = u128::from(random.next_u64()) * count as u128;
    let column = first + (scaled >> 64) as usize;
    let Column { threshold, next } = columns[column];
    let second = (scaled >> 32) as u32 >= threshold;
    (std::hint::select_unpredictable(second, next[1], next[0]), 2 * column + usize::from(second))
}

impl Column {
    /// The same with each outcome's number replaced by its `next` state.
    pub fn leading_to(self, next: impl Fn(usize) -> u32) -> Self {
        Self { next: self.next.map(|outcome| next(outcome as usize)), ..self }
    }
}

/// Builds lotteries, reusing its memory.
#[derive(Default)]
pub struct Dealer {
    columns: Vec<Column>,
    /// How many columns' worth of probability each outcome has left to place.
    shares: Vec<f64>,
    short: Vec<usize>,
    long: Vec<usize>,
}

impl Dealer {
    /// At least `width` columns that draw the number of each outcome in proportion to its weight.
    pub fn deal(&mut self, weights: impl IntoIterator<Item = f64>, width: usize) -> &[Column] {
        let Self { columns, shares, short, long } = self;
        shares.clear();
        shares.extend(weights);
        let count = shares.len();
        shares.resize(count.max(width), 0.0);
        let scale = shares.len() as f64 / shares.iter().sum::<f64>();
        columns.clear();
        short.clear();
        long.clear();
        for (index, share) in shares.iter_mut().enumerate() {
            *share *= scale;
            columns.push(Column { threshold: 0, next: [index.min(count - 1) as u32; 2] });
            if *share < 1.0 { short.push(index) } else { long.push(index) }
        }
        // What rounding leaves unpaired is a whole column already.
        while let (Some(&donor), Some(index)) = (long.last(), short.pop()) {
            columns[index].threshold = (shares[index] * 2f64.powi(32) + 0.5) as u32;
            columns[index].next[1] = donor as u32;
            shares[donor] -= 1.0 - shares[index];
            if shares[donor] < 1.0 {
                short.extend(long.pop());
            }
        }
        columns
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use valiter_env::Stream;

    use super::*;

    #[test]
    fn the_columns_of_a_lottery_add_up_to_its_probabilities() {
        let (mut random, mut dealer) = (Stream::Sampling.of(0), Dealer::default());
        for _ in 0..500 {
            let (count, width) = (random.random_range(1..40), random.random_range(0..50));
            let weights: Vec<f64> = (0..count).map(|_| random.random::<f64>().powi(8)).collect();
            let columns = dealer.deal(weights.clone(), width);
            let mut found = vec![0.0; count];
            for column in columns {
                let share = column.threshold as f64 / 2f64.powi(32);
                found[column.next[0] as usize] += share / columns.len() as f64;
                found[column.next[1] as usize] += (1.0 - share) / columns.len() as f64;
            }
            let total: f64 = weights.iter().sum();
            for (found, weight) in found.iter().zip(&weights) {
                assert!((found - weight / total).abs() < 3e-10, "{found} for {weight} of {total}");
            }
        }
    }
}
