//! A pole hinged on a cart (Barto, Sutton and Anderson, 1983), integrated by Euler's method.

use rand::RngExt;
use valiter_env::{Action, Environment, Random, Result, Space, Spec, Status, Step};

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = POLE_MASS + 1.0;
const HALF_LENGTH: f64 = 0.5;
const MOMENT: f64 = POLE_MASS * HALF_LENGTH;
const FORCE: f64 = 10.0;
const SECONDS: f64 = 0.02;
const TRACK_END: f64 = 2.4;
const FALLEN: f64 = 12.0 * std::f64::consts::TAU / 360.0;

/// Each step pays 1, until the pole leans by 12 degrees or the cart leaves the track.
#[derive(Clone, Debug)]
pub struct CartPole {
    spec: Spec,
    /// Position, velocity, angle and angular velocity.
    state: [f64; 4],
    observation: [f32; 4],
}

impl CartPole {
    /// Its id.
    pub const ID: &str = "CartPole-v1";

    #[inline]
    fn enter(&mut self, state: [f64; 4]) {
        (self.state, self.observation) = (state, state.map(|value| value as f32));
    }
}

impl Default for CartPole {
    fn default() -> Self {
        let high = [2.0 * TRACK_END, f64::INFINITY, 2.0 * FALLEN, f64::INFINITY];
        let observations = Space::symmetric(&high.map(|bound| bound as f32));
        let spec = Spec::new(Self::ID, observations, Space::discrete(2)).limited_to(500);
        Self { spec, state: [0.0; 4], observation: [0.0; 4] }
    }
}

impl Environment for CartPole {
    state_accessors!();

    #[inline]
    fn reset(&mut self, random: &mut Random) -> Result<()> {
        self.enter(std::array::from_fn(|_| random.random_range(-0.05..0.05)));
        Ok(())
    }

    #[inline]
    fn step(&mut self, action: Action<'_>, _: &mut Random) -> Result<Step> {
        let [_, velocity, angle, spin] = self.state;
        let force = if action.index() == 1 { FORCE } else { -FORCE };
        let (sin, cos) = angle.sin_cos();
        let push = (force + MOMENT * (spin * spin) * sin) / TOTAL_MASS;
        let spin_rate = (GRAVITY * sin - cos * push)
            / (HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * (cos * cos) / TOTAL_MASS));
        let acceleration = push - MOMENT * spin_rate * cos / TOTAL_MASS;
        let rates = [velocity, acceleration, spin, spin_rate];
        self.enter(std::array::from_fn(|entry| self.state[entry] + SECONDS * rates[entry]));
        let [position, _, angle, _] = self.state;
        let failed = position.abs() > TRACK_END || angle.abs() > FALLEN;
        Ok(Step { reward: 1.0, status: Status::from_flags(failed, false) })
    }
}

impl_physical!(CartPole);
