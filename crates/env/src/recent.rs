//! The episodes that ended last.

use crate::{Archive, Environment, Episodes, Result};

/// A ring with a row for each episode: its return, its length and its [`Environment::info`].
#[derive(Clone, Debug)]
pub struct Recent {
    rows: Vec<f64>,
    width: usize,
    /// Where the next row begins.
    next: usize,
}

impl Recent {
    /// Room for so many `episodes`, each with a success and `figures` more.
    pub fn new(episodes: usize, figures: usize) -> Self {
        let width = 3 + figures;
        Self { rows: vec![f64::NAN; episodes.max(1) * width], width, next: 0 }
    }

    /// Adds an episode, and returns the place for its info.
    #[inline]
    pub fn push(&mut self, reward: f64, length: u64) -> &mut [f64] {
        let (start, end) = (self.next, self.next + self.width);
        self.next = if end < self.rows.len() { end } else { 0 };
        let (totals, info) = self.rows[start..end].split_at_mut(2);
        totals.copy_from_slice(&[reward, length as f64]);
        // There is always a success, and most often no more, which then takes no loop.
        info[0] = f64::NAN;
        info[1..].fill(f64::NAN);
        info
    }

    /// Adds the episode that has just ended in `episodes`.
    #[inline]
    pub fn record<E: Environment>(&mut self, episodes: &Episodes<E>) -> Result<()> {
        episodes.environment().info(self.push(episodes.reward(), episodes.length()))
    }

    /// The mean of each column, over the episodes that have a figure there; NaN if none has.
    pub fn means(&self) -> Vec<f64> {
        let mean = |column: usize| {
            let known = self.rows[column..].iter().step_by(self.width).filter(|it| !it.is_nan());
            known.clone().sum::<f64>() / known.count() as f64
        };
        (0..self.width).map(mean).collect()
    }

    /// The info of the episode that ended `back` episodes before the last.
    pub fn info(&self, back: usize) -> &[f64] {
        let start = (self.next + self.rows.len() - (back + 1) * self.width) % self.rows.len();
        &self.rows[start..][2..self.width]
    }

    /// Saves or restores it.
    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.rows);
        archive.value(&mut self.next);
        if self.next >= self.rows.len() || !self.next.is_multiple_of(self.width) {
            self.next = 0;
            archive.refuse("its recent episodes do not fit the settings");
        }
    }
}
