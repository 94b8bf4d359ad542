//! Two links with a motor at the joint between them (Sutton, 1996), integrated by Runge-Kutta.

use std::f64::consts::{PI, TAU};

use rand::RngExt;
use valiter_env::{Action, Environment, Random, Result, Space, Spec, Status, Step};

const GRAVITY: f64 = 9.8;
const SECONDS: f64 = 0.2;
const TOP_SPEEDS: [f64; 2] = [4.0 * PI, 9.0 * PI];

/// Each step costs 1, until the tip is one link's length above the pivot. The actions are torques
/// of -1, 0 and 1.
#[derive(Clone, Debug)]
pub struct Acrobot {
    spec: Spec,
    /// The upper link's angle from hanging, the lower's from the upper, and their velocities.
    state: [f64; 4],
    observation: [f32; 6],
}

impl Acrobot {
    /// Its id.
    pub const ID: &str = "Acrobot-v1";

    /// Moves to `state` and returns the height of the tip.
    fn enter(&mut self, state @ [upper, lower, upper_spin, lower_spin]: [f64; 4]) -> f64 {
        let ((sin1, cos1), (sin2, cos2)) = (upper.sin_cos(), lower.sin_cos());
        self.observation = [cos1, sin1, cos2, sin2, upper_spin, lower_spin].map(|x| x as f32);
        self.state = state;
        -cos1 - (cos1 * cos2 - sin1 * sin2)
    }
}

/// The equations of motion, for links of unit mass, length and inertia, balanced at their middles.
fn rates([upper, lower, upper_spin, lower_spin]: [f64; 4], torque: f64) -> [f64; 4] {
    const LOWER_INERTIA: f64 = 1.25;
    let (sin, cos) = lower.sin_cos();
    let (inertia, coupling) = (3.5 + cos, LOWER_INERTIA + 0.5 * cos);
    let lower_pull = 0.5 * GRAVITY * (upper + lower).sin();
    let upper_pull = 1.5 * GRAVITY * upper.sin() + lower_pull
        - (0.5 * lower_spin + upper_spin) * lower_spin * sin;
    let share = coupling / inertia;
    let lower_rate =
        (torque + share * upper_pull - 0.5 * upper_spin * upper_spin * sin - lower_pull)
            / (LOWER_INERTIA - coupling * share);
    [upper_spin, lower_spin, -(coupling * lower_rate + upper_pull) / inertia, lower_rate]
}

fn wrapped(angle: f64) -> f64 {
    if angle.abs() <= PI { angle } else { (angle + PI).rem_euclid(TAU) - PI }
}

impl Default for Acrobot {
    fn default() -> Self {
        let high = [1.0, 1.0, 1.0, 1.0, TOP_SPEEDS[0] as f32, TOP_SPEEDS[1] as f32];
        let spec = Spec::new(Self::ID, Space::symmetric(&high), Space::discrete(3)).limited_to(500);
        Self { spec, state: [0.0; 4], observation: [1.0, 0.0, 1.0, 0.0, 0.0, 0.0] }
    }
}

impl Environment for Acrobot {
    state_accessors!();

    fn reset(&mut self, random: &mut Random) -> Result<()> {
        self.enter(std::array::from_fn(|_| random.random_range(-0.1..0.1)));
        Ok(())
    }

    fn step(&mut self, action: Action<'_>, _: &mut Random) -> Result<Step> {
        let torque = action.index() as f64 - 1.0;
        let after = |seconds: f64, rates: [f64; 4]| -> [f64; 4] {
            std::array::from_fn(|entry| self.state[entry] + seconds * rates[entry])
        };
        let k1 = rates(self.state, torque);
        let k2 = rates(after(SECONDS / 2.0, k1), torque);
        let k3 = rates(after(SECONDS / 2.0, k2), torque);
        let k4 = rates(after(SECONDS, k3), torque);
        let blend = std::array::from_fn(|i| k1[i] + 2.0 * k2[i] + 2.0 * k3[i] + k4[i]);
        let [upper, lower, upper_spin, lower_spin] = after(SECONDS / 6.0, blend);
        let height = self.enter([
            wrapped(upper),
            wrapped(lower),
            upper_spin.clamp(-TOP_SPEEDS[0], TOP_SPEEDS[0]),
            lower_spin.clamp(-TOP_SPEEDS[1], TOP_SPEEDS[1]),
        ]);
        let arrived = height > 1.0;
        let reward = if arrived { 0.0 } else { -1.0 };
        Ok(Step { reward, status: Status::from_flags(arrived, false) })
    }
}

impl_physical!(Acrobot);
