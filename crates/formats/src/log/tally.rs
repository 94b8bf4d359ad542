//! How often each transition was seen, and what it paid.

use foldhash::HashMap;

/// The state, the action, the next state, and whether the episode ended.
pub type Key = (u32, u32, u32, bool);

#[derive(Default)]
pub struct Tallies(HashMap<u128, Tally>);

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: f64,
    sum: Sum,
    squares: Sum,
    /// The reward if it was always the same, and otherwise NaN.
    certain: f64,
}

/// A sum with the error of its rounding. Threads add in no fixed order, and 106 bits hide that.
#[derive(Clone, Copy, Default)]
struct Sum(f64, f64);

impl Sum {
    /// Knuth's two-sum.
    #[inline]
    fn add(&mut self, Self(term, error): Self) {
        let total = self.0 + term;
        let taken = total - self.0;
        *self = Self(total, self.1 + error + ((self.0 - (total - taken)) + (term - taken)));
    }

    fn total(self) -> f64 {
        self.0 + self.1
    }
}

impl Tally {
    #[inline]
    pub fn of(count: f64, reward: f64) -> Self {
        let (sum, squares) = (Sum(count * reward, 0.0), Sum(count * reward * reward, 0.0));
        Self { count, sum, squares, certain: reward + 0.0 }
    }

    #[inline]
    fn join(&mut self, more: Self) {
        self.count += more.count;
        self.sum.add(more.sum);
        self.squares.add(more.squares);
        self.certain = if self.certain == more.certain { self.certain } else { f64::NAN };
    }

    pub fn mean(&self) -> f64 {
        if self.certain.is_nan() { self.sum.total() / self.count } else { self.certain }
    }

    /// The sum of the squared differences of the rewards from their mean.
    pub fn scatter(&self) -> f64 {
        match self.certain.is_nan() {
            true => (self.squares.total() - self.sum.total() * self.mean()).max(0.0),
            false => 0.0,
        }
    }
}

impl Tallies {
    #[inline]
    pub fn add(&mut self, (state, action, next, ends): Key, more: Tally) {
        let key = u128::from(state) << 96
            | u128::from(action) << 64
            | u128::from(next) << 32
            | u128::from(ends);
        let own = self.0.entry(key).or_insert(Tally { certain: more.certain, ..Tally::default() });
        own.join(more);
    }

    pub fn drain(self) -> impl Iterator<Item = (Key, Tally)> {
        let parts =
            |key: u128| ((key >> 96) as u32, (key >> 64) as u32, (key >> 32) as u32, key & 1 == 1);
        self.0.into_iter().map(move |(key, tally)| (parts(key), tally))
    }
}

/// `tallies` in the order of their keys, with those of one key joined.
pub fn sorted(mut tallies: Vec<(Key, Tally)>) -> Vec<(Key, Tally)> {
    tallies.sort_unstable_by_key(|it| it.0);
    tallies.dedup_by(|(key, more), (first, own)| {
        if key == first {
            own.join(*more);
        }
        key == first
    });
    tallies
}
