//! The smallest game that must be played from pixels (after Mnih and others, 2014).

use rand::RngExt;
use valiter_env::{Action, Environment, Random, Result, Space, Spec, Status, Step};

const SIDE: usize = 10;
const LAST: f64 = (SIDE - 1) as f64;

/// A ball falls from a random column. A paddle on the floor moves left, stays or moves right, and
/// earns 1 for a catch or −1 for a miss. Every ball can be caught.
#[derive(Clone, Debug)]
pub struct Catch {
    spec: Spec,
    /// The ball's row and column, and the paddle's column.
    state: [f64; 3],
    observation: [f32; SIDE * SIDE],
}

impl Catch {
    /// Its id.
    pub const ID: &str = "catch";

    fn enter(&mut self, state: [f64; 3]) {
        self.state = state;
        let [row, column, paddle] = state.map(|place| (place as usize).min(SIDE - 1));
        self.observation.fill(0.0);
        self.observation[row * SIDE + column] = 1.0;
        self.observation[(SIDE - 1) * SIDE + paddle] = 1.0;
    }
}

impl Default for Catch {
    fn default() -> Self {
        let screen = Space::Image { shape: vec![1, SIDE, SIDE], high: 1 };
        let spec = Spec::new(Self::ID, screen, Space::discrete(3));
        Self { spec, state: [0.0; 3], observation: [0.0; SIDE * SIDE] }
    }
}

impl Environment for Catch {
    state_accessors!();

    fn reset(&mut self, random: &mut Random) -> Result<()> {
        self.enter([0.0, random.random_range(0..SIDE as u32).into(), (SIDE / 2) as f64]);
        Ok(())
    }

    fn step(&mut self, action: Action<'_>, _: &mut Random) -> Result<Step> {
        let [row, column, paddle] = self.state;
        let paddle = (paddle + action.index() as f64 - 1.0).clamp(0.0, LAST);
        self.enter([row + 1.0, column, paddle]);
        if row + 1.0 < LAST {
            return Ok(Step::default());
        }
        Ok(Step { reward: if paddle == column { 1.0 } else { -1.0 }, status: Status::Terminated })
    }
}

impl_physical!(Catch);

#[cfg(test)]
mod tests {
    use valiter_env::Stream;

    use super::*;
    use crate::envs::Physical;

    #[test]
    fn following_the_pixels_catches_every_ball_and_standing_still_only_the_middle_one() {
        let (mut game, mut random) = (Catch::default(), Stream::Environment(0).of(0));
        for (column, follow) in (0..SIDE).flat_map(|column| [(column, true), (column, false)]) {
            game.reset(&mut random).unwrap();
            game.set_physical_state(&[0.0, column as f64, game.state[2]]);
            let steps = (1..SIDE).map(|_| {
                let lit: Vec<_> =
                    (0..SIDE * SIDE).filter(|&at| game.observation[at] == 1.0).collect();
                let towards = ((lit[0] % SIDE).cmp(&(lit[1] % SIDE)) as isize + 1) as usize;
                game.step(Action::Index(if follow { towards } else { 1 }), &mut random).unwrap()
            });
            let mut expected = vec![Step::default(); SIDE - 2];
            let reward = if follow || column == SIDE / 2 { 1.0 } else { -1.0 };
            expected.push(Step { reward, status: Status::Terminated });
            assert_eq!(steps.collect::<Vec<_>>(), expected);
        }
    }
}
