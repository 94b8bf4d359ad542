//! Feedback on the actor's step size and on the entropy bonus, so that one setting serves many tasks.

use valiter_env::Archive;

use crate::Settings;

/// The share of its scheduled step size that the actor takes (after Heess et al. 2017).
///
/// As a policy sharpens, the same step in its weights moves it ever further, until one update undoes
/// what many have learned. So the share falls while updates overshoot the desired KL divergence.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct StepControl {
    factor: f64,
    /// The sum of the divergences in this rollout's last epoch, and their count.
    total: f64,
    count: f64,
}

impl StepControl {
    pub fn new() -> Self {
        Self { factor: 1.0, total: 0.0, count: 0.0 }
    }

    pub fn factor(&self) -> f64 {
        self.factor
    }

    pub fn observe(&mut self, divergence: f32) {
        (self.total, self.count) = (self.total + f64::from(divergence), self.count + 1.0);
    }

    /// Comes after a rollout's updates. A `desired` divergence of 0 leaves the step size alone.
    pub fn adjust(&mut self, desired: f64) {
        if desired > 0.0 {
            // The divergence goes with the square of the step. A lower power damps the estimate's noise.
            let change = (desired * self.count / self.total.max(1e-9)).powf(0.3).clamp(0.7, 1.15);
            self.factor = (self.factor * change).clamp(0.01, 1.0);
        }
        (self.total, self.count) = (0.0, 0.0);
    }
}

/// The weight of the entropy bonus: as given, or learned so that the entropy stays above a falling
/// floor, as SAC's temperature is.
///
/// Without a floor, a softmax drops an action that is usually bad before it has tried it where it is
/// good. A Gaussian's entropy falls slowly by itself, so it gets no learned bonus.
pub struct EntropyBonus {
    weight: f64,
    is_learned: bool,
    /// The entropy of the first policy, which is uniform unless the run began from another.
    first_entropy: f64,
    /// The share of the run that was over at the last update.
    progress: f64,
}

impl EntropyBonus {
    /// The floor at the start, as a share of the first entropy.
    const FIRST_FLOOR: f64 = 0.9;
    /// The share of the run after which the floor is 0.
    const SPAN: f64 = 0.7;
    /// How fast the weight's logarithm moves over a whole run, for each share of entropy that is missing.
    const GAIN: f64 = 300.0;
    const RANGE: (f64, f64) = (0.003, 3.0);

    pub fn new(settings: &Settings, is_discrete: bool) -> Self {
        Self {
            weight: settings.ent_coef.number().unwrap_or_default(),
            is_learned: settings.ent_coef.is_auto() && is_discrete,
            first_entropy: 0.0,
            progress: 0.0,
        }
    }

    pub fn weight(&self) -> f64 {
        self.weight
    }

    pub fn is_learned(&self) -> bool {
        self.is_learned
    }

    /// Takes in a minibatch's mean `entropy`, at the run's `progress`.
    pub fn observe(&mut self, entropy: f32, progress: f64) {
        // Only a rollout's first minibatch counts: it shows the policy that acted.
        let elapsed = progress - std::mem::replace(&mut self.progress, progress);
        if !self.is_learned || elapsed <= 0.0 {
            return;
        }
        if self.first_entropy == 0.0 {
            self.first_entropy = f64::from(entropy).max(1e-6);
        }
        let floor = Self::FIRST_FLOOR * (1.0 - progress / Self::SPAN);
        let missing = floor - f64::from(entropy) / self.first_entropy;
        let change = (Self::GAIN * elapsed * missing).clamp(-1.0, 1.0).exp();
        let (least, most) = Self::RANGE;
        self.weight = if floor > 0.0 { (self.weight.max(least) * change).min(most) } else { 0.0 };
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        for number in [&mut self.weight, &mut self.first_entropy, &mut self.progress] {
            archive.value(number);
        }
    }
}
