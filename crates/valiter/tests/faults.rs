//! An environment's mistakes are errors, not panics.

use valiter::env::{Action, Environment, Random, Result, Space, Spec, Status, Step};
use valiter::{Problem, toml};

/// From its third step on, it allows an action that it does not have.
struct Miscounting {
    spec: Spec,
    steps: usize,
}

impl Environment for Miscounting {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, _: &mut Random) -> Result<()> {
        self.steps = 0;
        Ok(())
    }

    fn step(&mut self, _: Action<'_>, _: &mut Random) -> Result<Step> {
        self.steps += 1;
        Ok(Step { reward: 0.0, status: Status::Running })
    }

    fn observation(&self) -> &[f32] {
        &[0.0]
    }

    fn legal(&self) -> Option<&[u32]> {
        Some(if self.steps < 3 { &[0, 1] } else { &[0, 2] })
    }
}

#[test]
fn a_legal_action_that_does_not_exist_is_named() {
    let make = || {
        let spec = Spec::new("counter", Space::discrete(1), Space::discrete(2)).limited_to(10);
        Miscounting { spec: Spec { masked: true, ..spec }, steps: 0 }
    };
    for algorithm in ["q-learning", "dqn", "ppo"] {
        let outcome = valiter::train(algorithm, Problem::custom(make), &toml! { steps = 100 });
        let message = outcome.err().expect("it is refused").to_string();
        assert!(message.contains("counter returned the legal action 2 at step 3"), "{message}");
    }
}
