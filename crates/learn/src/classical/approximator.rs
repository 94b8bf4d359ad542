//! The one interface to learned values, be they a table, linear weights or a network.
//!
//! Every rule reads a row of estimates and moves one of them: w ← w + α (target − estimate) ∇estimate
//! (Sutton and Barto, 2018, section 9.3).

use valiter_env::{Archive, Environment, Random};

use super::{Estimate, row};
use crate::{Result, Stored, greedy};

/// How an estimator's loop of one-step control is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    /// It is the general loop.
    None,
    /// Once for each rule, as a step is only a few dozen instructions.
    EachRule,
    /// Once for each width of vector that a processor may have.
    EachProcessor,
}

/// A row of estimates for each observation: one column for a state value, else one for each action.
pub trait Approximator: Send {
    /// What an observation comes to, such as its row in a table or its active tiles.
    type Site: Default + Send;

    /// What makes its loop faster.
    const TUNING: Tuning = Tuning::None;

    /// Room for one site.
    fn site(&self) -> Self::Site;

    /// Sets `site` to that of `observation`.
    fn locate(&self, observation: &[f32], site: &mut Self::Site);

    /// Sets `site` to that of what `environment` shows now.
    #[inline(always)]
    fn locate_in(&self, environment: &impl Environment, site: &mut Self::Site) {
        self.locate(environment.observation(), site);
    }

    /// The columns that may be chosen now, or `None` for all.
    #[inline(always)]
    fn legal<'a>(&self, environment: &'a impl Environment) -> Option<&'a [u32]> {
        environment.legal()
    }

    /// The action that a column stands for.
    #[inline(always)]
    fn action(&self, _site: &Self::Site, column: usize) -> usize {
        column
    }

    /// The estimates at `site`.
    fn row(&mut self, site: &Self::Site) -> &[f64];

    /// One estimate.
    #[inline(always)]
    fn value(&mut self, site: &Self::Site, column: usize) -> f64 {
        self.row(site)[column]
    }

    /// The largest legal estimate.
    #[inline(always)]
    fn best(&mut self, site: &Self::Site, legal: Option<&[u32]>) -> f64 {
        row::largest(self.row(site), legal)
    }

    /// The largest legal estimate and their mean.
    #[inline(always)]
    fn best_and_mean(&mut self, site: &Self::Site, legal: Option<&[u32]>) -> (f64, f64) {
        let row = self.row(site);
        (row::largest(row, legal), row::mean(row, legal))
    }

    /// An ε-greedy column and its estimate.
    #[inline(always)]
    fn choose(
        &mut self,
        site: &Self::Site,
        legal: Option<&[u32]>,
        epsilon: f64,
        random: &mut Random,
    ) -> (usize, f64) {
        let row = self.row(site);
        let column = row::pick(row, legal, greedy::explores(epsilon, random), random);
        (column, row[column])
    }

    /// The number of weights.
    fn weight_count(&self) -> usize;

    /// Shows `visit` each weight that one estimate depends on, with the derivative by it.
    fn gradient(&mut self, site: &Self::Site, column: usize, visit: impl FnMut(usize, f64));

    /// Adds to one weight.
    fn shift(&mut self, weight: usize, amount: f64);

    /// Moves one estimate towards `target` with step size `rate`, and returns the error before.
    fn update(&mut self, site: &Self::Site, column: usize, target: f64, rate: f64) -> f64;

    /// A copy of what has been learned.
    fn estimate(&self) -> Estimate;

    /// Takes the weights of a `stored` estimate of its own form.
    fn load(&mut self, stored: &Stored) -> Result<()>;

    /// Saves or restores the weights.
    fn persist(&mut self, archive: &mut Archive<'_>);

    /// The weight that is the estimate, where each estimate is a single weight.
    #[inline]
    fn cell(&mut self, site: &Self::Site, column: usize) -> usize {
        let mut cell = 0;
        self.gradient(site, column, |weight, _| cell = weight);
        cell
    }
}
