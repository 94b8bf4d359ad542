//! A car too weak to climb out of its valley in one go (Moore, 1990).

use rand::RngExt;
use valiter_env::{Action, Environment, Random, Result, Space, Spec, Status, Step};

use super::Physical;

const WALL: f64 = -1.2;
const GOAL: f64 = 0.5;
const RIGHT_END: f64 = 0.6;
const TOP_SPEED: f64 = 0.07;
const FORCE: f64 = 0.001;
const GRAVITY: f64 = 0.0025;

/// Each step costs 1, until the car reaches the flag. The actions are left, coast and right.
#[derive(Clone, Debug)]
pub struct MountainCar {
    spec: Spec,
    /// Position and velocity.
    state: [f64; 2],
    observation: [f32; 2],
}

impl MountainCar {
    /// Its id.
    pub const ID: &str = "MountainCar-v0";

    #[inline(always)]
    fn enter(&mut self, state: [f64; 2]) {
        (self.state, self.observation) = (state, state.map(|value| value as f32));
    }
}

/// The cosine of an angle within ±4, to 1e-14. The library's, which takes any angle, would be a third
/// of a step of tile-coded SARSA.
#[inline(always)]
fn cosine(angle: f64) -> f64 {
    const TAYLOR: [f64; 16] = {
        let (mut terms, mut n) = ([1.0; 16], 1);
        while n < 16 {
            terms[n] = -terms[n - 1] / (2 * n * (2 * n - 1)) as f64;
            n += 1;
        }
        terms
    };
    // Estrin's scheme adds neighbouring terms in pairs, so that few operations wait for each other.
    let (mut terms, mut power) = (TAYLOR, angle * angle);
    for count in [8, 4, 2, 1] {
        (0..count).for_each(|at| terms[at] = terms[2 * at] + power * terms[2 * at + 1]);
        power *= power;
    }
    terms[0]
}

impl Default for MountainCar {
    fn default() -> Self {
        let speed = TOP_SPEED as f32;
        let observations = Space::bounded(&[WALL as f32, -speed], &[RIGHT_END as f32, speed]);
        let spec = Spec::new(Self::ID, observations, Space::discrete(3)).limited_to(200);
        Self { spec, state: [0.0; 2], observation: [0.0; 2] }
    }
}

impl Environment for MountainCar {
    state_accessors!();

    #[inline(always)]
    fn reset(&mut self, random: &mut Random) -> Result<()> {
        self.enter([random.random_range(-0.6..-0.4), 0.0]);
        Ok(())
    }

    #[inline(always)]
    fn step(&mut self, action: Action<'_>, _: &mut Random) -> Result<Step> {
        let [before, velocity] = self.state;
        let push = (action.index() as i32 - 1) as f64 * FORCE;
        let mut velocity = (velocity + push) - GRAVITY * cosine(3.0 * before);
        let mut position = before + velocity;
        // One rare branch keeps the limits off the path from each step to the next.
        if velocity.abs() > TOP_SPEED || position <= WALL || position > RIGHT_END {
            velocity = std::hint::black_box(velocity).clamp(-TOP_SPEED, TOP_SPEED);
            position = (before + velocity).clamp(WALL, RIGHT_END);
            velocity = if position == WALL { velocity.max(0.0) } else { velocity };
        }
        self.enter([position, velocity]);
        let arrived = position >= GOAL && velocity >= 0.0;
        Ok(Step { reward: -1.0, status: Status::from_flags(arrived, false) })
    }

    #[inline(always)]
    fn is_always_finite(&self) -> bool {
        true
    }
}

impl Physical for MountainCar {
    fn physical_state(&self) -> &[f64] {
        &self.state
    }

    fn set_physical_state(&mut self, state: &[f64]) {
        let [position, velocity] = state.try_into().expect("a car has 2 numbers");
        self.enter([f64::clamp(position, WALL, RIGHT_END), velocity]);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_cosine_matches_the_library_over_the_whole_track() {
        for angle in (-4000..=4000).map(|step| f64::from(step) / 1000.0) {
            assert!((super::cosine(angle) - angle.cos()).abs() < 1e-14, "{angle}");
        }
    }
}
