//! A diagonal Gaussian whose log standard deviations are free parameters.

use rand::RngExt;
use rand_distr::StandardNormal;
use valiter_env::Random;
use valiter_nn::{Network, Pass};

use crate::settings::PerEntry;
use crate::{Error, Result, Settings};

/// ½ ln 2π.
pub const HALF_LOG_TAU: f32 = 0.918_938_5;
/// Bounds further apart than this stand for "unbounded", and give no scale.
const WIDEST: f32 = 1e6;

/// The centre and the half-width of an action's bounds, or 0 and 1 if it has none.
#[inline]
pub fn action_units(low: f32, high: f32) -> (f32, f32) {
    if high - low < WIDEST { (low.midpoint(high), 0.5 * (high - low)) } else { (0.0, 1.0) }
}

/// The distributions of a batch of rows.
#[derive(Clone, Debug)]
pub struct Gaussian {
    pub bounds: Vec<(f32, f32)>,
    /// Whether they are in units that put each entry's bounds at ±1, as a stored policy's are.
    scaled: bool,
    means: Vec<f32>,
    deviations: Vec<f32>,
    /// −log π at the mean.
    log_spread: f32,
}

impl Gaussian {
    pub fn new(bounds: Vec<(f32, f32)>, rows: usize) -> Self {
        let (means, deviations) = (vec![0.0; rows * bounds.len()], vec![1.0; bounds.len()]);
        Self { bounds, scaled: true, means, deviations, log_spread: 0.0 }
    }

    /// Takes the units that a learner's `settings` ask for, and sets the `actor`'s first deviations.
    pub fn prepare(&mut self, settings: &Settings, actor: &mut Network) -> Result<()> {
        let (given, entries) = (settings.log_std_init.numbers(), self.bounds.len());
        if given.len() > 1 && given.len() != entries {
            return Err(Error::Input(format!(
                "log_std_init has {} numbers, but an action has {entries}",
                given.len()
            )));
        }
        self.scaled = settings.scale_actions;
        let is_relative = matches!(settings.log_std_init, PerEntry::Relative { .. });
        for (entry, (place, (_, unit))) in actor.extra_places().zip(self.units()).enumerate() {
            let log = given.get(entry).or(given.first()).map_or(unit.ln(), |&log| log as f32);
            let log = if is_relative { log + unit.ln() } else { log };
            actor.parameters_mut()[place] = if self.scaled { log - unit.ln() } else { log };
        }
        Ok(())
    }

    /// The mean standard deviation of the `actor`'s draws, in the actions' own units.
    pub fn spread(&self, actor: &Network) -> f64 {
        let logs = actor.parameters()[actor.extra_places()].iter().zip(self.units());
        let each = logs.map(|(log, (_, unit))| log.exp() * if self.scaled { unit } else { 1.0 });
        f64::from(each.sum::<f32>()) / self.bounds.len() as f64
    }

    /// Each entry's [`action_units`], with a half-width that can be divided by.
    fn units(&self) -> impl Iterator<Item = (f32, f32)> {
        let units = self.bounds.iter().map(|&(low, high)| action_units(low, high));
        units.map(|(centre, unit)| (centre, if unit >= f32::MIN_POSITIVE { unit } else { 1.0 }))
    }

    /// Changes itself and its `actor` to the units of a stored policy. They act as before.
    pub fn rescale(&mut self, actor: &mut Network) {
        if !std::mem::replace(&mut self.scaled, true) {
            self.convert(actor, std::iter::repeat((0.0, 1.0)));
        }
    }

    /// Changes an `actor` from the units of a stored policy with the head `theirs` to its own.
    pub fn adopt(&self, actor: &mut Network, theirs: &Self) {
        self.convert(actor, theirs.units());
    }

    /// Changes an `actor` whose outputs have these centres and `units` to its own.
    fn convert(&self, actor: &mut Network, units: impl Iterator<Item = (f32, f32)>) {
        let (last, input) = (actor.shape().last(), actor.shape().input);
        let weights: Vec<_> = actor.weight_places(last).collect();
        let rows = weights.chunks_exact(weights.len() / self.bounds.len());
        let (mut biases, logs) = (actor.bias_places(last), actor.extra_places());
        let parameters = actor.parameters_mut();
        let ours = self.units().map(|own| if self.scaled { own } else { (0.0, 1.0) });
        for ((row, log), (ours, theirs)) in rows.zip(logs).zip(ours.zip(units)) {
            let (centre, unit) = ((ours.0 - theirs.0) / theirs.1, ours.1 / theirs.1);
            let bias = biases.next();
            // A table has no bias, so the weights that it adds up share the shift.
            let shift = if bias.is_some() { 0.0 } else { centre / input.width() as f32 };
            let shifts = row.iter().map(|&place| (place, shift));
            for (place, shift) in shifts.chain(bias.map(|place| (place, centre))) {
                parameters[place] = (parameters[place] - shift) / unit;
            }
            parameters[log] -= unit.ln();
        }
    }

    pub fn read(&mut self, pass: &Pass, rows: usize, log_deviations: &[f32]) {
        for (row, means) in self.means.chunks_exact_mut(self.bounds.len()).take(rows).enumerate() {
            valiter_env::copy(pass.output(row), means);
        }
        self.deviations.iter_mut().zip(log_deviations).for_each(|(sigma, log)| *sigma = log.exp());
        self.log_spread = log_deviations.iter().map(|log| log + HALF_LOG_TAU).sum();
    }

    #[inline]
    fn entries(&self, row: usize) -> impl Iterator<Item = (&f32, &f32)> {
        self.means[row * self.bounds.len()..].iter().zip(&self.deviations)
    }

    #[inline]
    pub fn sample(&self, row: usize, random: &mut Random, action: &mut [f32]) {
        for (entry, (mean, sigma)) in action.iter_mut().zip(self.entries(row)) {
            *entry = mean + sigma * random.sample::<f32, _>(StandardNormal);
        }
    }

    /// Brings actions into the environment's units and bounds.
    #[inline]
    pub fn to_environment(&self, action: &mut [f32]) {
        for (entry, &(low, high)) in action.iter_mut().zip(self.bounds.iter().cycle()) {
            let (centre, unit) = if self.scaled { action_units(low, high) } else { (0.0, 1.0) };
            *entry = (centre + unit * *entry).max(low).min(high);
        }
    }

    #[inline]
    pub fn log_probability(&self, row: usize, action: &[f32]) -> f32 {
        let scores =
            action.iter().zip(self.entries(row)).map(|(a, (mean, sigma))| (a - mean) / sigma);
        -0.5 * scores.map(|score| score * score).sum::<f32>() - self.log_spread
    }

    /// With z = (a − μ)/σ: ∂ log π/∂μ = z/σ, ∂ log π/∂ log σ = z² − 1, and ∂H/∂ log σ = 1.
    #[inline]
    pub fn differentiate(
        &self,
        row: usize,
        action: &[f32],
        (weight, bonus): (f32, f32),
        (delta, extras): (&mut [f32], &mut [f32]),
    ) -> f32 {
        for (index, (mean, sigma)) in self.entries(row).enumerate() {
            let score = (action[index] - mean) / sigma;
            delta[index] = -weight * score / sigma;
            extras[index] -= weight * (score * score - 1.0) + bonus;
        }
        self.log_spread + 0.5 * self.bounds.len() as f32
    }
}
