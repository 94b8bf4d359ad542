//! Double Q-learning (van Hasselt, 2010): two estimates, of which a coin picks one to learn. It selects
//! the best next action and the other values it, so noise no longer inflates the maximum.

use rand::RngExt;
use valiter_env::{Archive, Environment, Random};

use super::{Approximator, Estimate};
use crate::{Result, Stored};

/// Two estimators that act as their mean.
pub struct Double<V> {
    twins: [V; 2],
    /// Whether the next update goes to the second.
    turn: bool,
    random: Random,
    mean: Vec<f64>,
}

impl<V: Approximator> Double<V> {
    /// A pair of estimators over the same features, with rows of up to `columns`.
    pub fn new(twins: [V; 2], columns: usize, random: Random) -> Self {
        Self { twins, turn: false, random, mean: Vec::with_capacity(columns) }
    }

    fn learner(&mut self) -> &mut V {
        &mut self.twins[usize::from(self.turn)]
    }
}

impl<V: Approximator> Approximator for Double<V> {
    type Site = V::Site;

    fn site(&self) -> V::Site {
        self.twins[0].site()
    }

    fn locate(&self, observation: &[f32], site: &mut V::Site) {
        self.twins[0].locate(observation, site);
    }

    fn locate_in(&self, environment: &impl Environment, site: &mut V::Site) {
        self.twins[0].locate_in(environment, site);
    }

    fn legal<'a>(&self, environment: &'a impl Environment) -> Option<&'a [u32]> {
        self.twins[0].legal(environment)
    }

    fn action(&self, site: &V::Site, column: usize) -> usize {
        self.twins[0].action(site, column)
    }

    fn row(&mut self, site: &V::Site) -> &[f64] {
        let [first, second] = &mut self.twins;
        self.mean.clear();
        self.mean.extend(first.row(site).iter().zip(second.row(site)).map(|(a, b)| 0.5 * (a + b)));
        &self.mean
    }

    fn best(&mut self, site: &V::Site, legal: Option<&[u32]>) -> f64 {
        let learner = &mut self.twins[usize::from(self.turn)];
        let (column, _) = learner.choose(site, legal, 0.0, &mut self.random);
        self.twins[usize::from(!self.turn)].value(site, column)
    }

    fn weight_count(&self) -> usize {
        2 * self.twins[0].weight_count()
    }

    fn gradient(&mut self, site: &V::Site, column: usize, mut visit: impl FnMut(usize, f64)) {
        let turn = usize::from(self.turn);
        self.learner().gradient(site, column, |weight, slope| visit(2 * weight + turn, slope));
    }

    fn shift(&mut self, weight: usize, amount: f64) {
        self.twins[weight % 2].shift(weight / 2, amount);
    }

    fn update(&mut self, site: &V::Site, column: usize, target: f64, rate: f64) -> f64 {
        let error = self.learner().update(site, column, target, rate);
        self.turn = self.random.random();
        error
    }

    fn estimate(&self) -> Estimate {
        self.twins[0].estimate().blended(&self.twins[1].estimate())
    }

    fn load(&mut self, stored: &Stored) -> Result<()> {
        self.twins.iter_mut().try_for_each(|twin| twin.load(stored))
    }

    fn persist(&mut self, archive: &mut Archive<'_>) {
        self.twins.iter_mut().for_each(|twin| twin.persist(archive));
        archive.flag(&mut self.turn);
        archive.random(&mut self.random);
    }
}
