//! An environment of pure noise, and finite differences, for the tests of the losses.

use rand::RngExt;
use valiter_env::{Action, Environment, Random, Result, Space, Spec, Status, Step};

use crate::Settings;

pub struct NoiseEnvironment {
    spec: Spec,
    observation: [f32; 3],
    legal: Vec<u32>,
}

/// `count` copies, with masks if the actions are discrete.
pub fn noise(actions: &Space, count: usize) -> Vec<Box<dyn Environment>> {
    let spec = Spec::new("noise", Space::symmetric(&[1.0; 3]), actions.clone()).limited_to(7);
    let spec = Spec { masked: actions.choices() > 0, ..spec };
    (0..count)
        .map(|_| {
            Box::new(NoiseEnvironment { spec: spec.clone(), observation: [0.0; 3], legal: vec![] })
                as _
        })
        .collect()
}

impl Environment for NoiseEnvironment {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, random: &mut Random) -> Result<()> {
        self.observation.fill_with(|| random.random_range(-1.0..1.0));
        let choices = self.spec.actions.choices() as u32;
        let banned = random.random_range(0..=choices);
        self.legal = (0..choices).filter(|&choice| choice != banned).collect();
        Ok(())
    }

    fn step(&mut self, _: Action<'_>, random: &mut Random) -> Result<Step> {
        self.reset(random)?;
        Ok(Step {
            reward: random.random_range(-2.0..2.0),
            status: Status::from_flags(random.random_bool(0.1), false),
        })
    }

    fn observation(&self) -> &[f32] {
        &self.observation
    }

    fn legal(&self) -> Option<&[u32]> {
        Some(&self.legal)
    }
}

pub fn settings(table: toml::Table) -> Settings {
    let mut settings = Settings::default();
    let common = toml::toml! { steps = 1000 gamma = 0.9 activation = "tanh" max_grad_norm = 10.0 optimizer_epsilon = 1e-8 };
    common.iter().chain(&table).for_each(|(name, value)| _ = settings.set(name, value).unwrap());
    settings
}

/// Checks `gradient` at its largest entries and a spread of others. `loss` is given a place and how
/// far to move the parameter there, and leaves it moved.
pub fn check_slopes(gradient: &[f32], mut loss: impl FnMut(usize, f32) -> f32) {
    const STEP: f32 = 1.0 / 512.0;
    let mut places: Vec<_> = (0..gradient.len()).filter(|&place| gradient[place] != 0.0).collect();
    let spread: Vec<_> = places.iter().copied().rev().step_by(places.len() / 30 + 1).collect();
    places.sort_by(|&a, &b| gradient[b].abs().total_cmp(&gradient[a].abs()));
    assert!(gradient[places[0]].abs() > 0.01, "the gradient is too small to check");
    for &place in places.iter().take(10).chain(&spread) {
        let slope = (loss(place, STEP) - loss(place, -2.0 * STEP)) / (2.0 * STEP);
        loss(place, STEP);
        let error = (slope - gradient[place]).abs();
        assert!(error < 1e-3 + 0.02 * slope.abs(), "{} for {slope} at {place}", gradient[place]);
    }
}
