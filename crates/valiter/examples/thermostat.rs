//! Learns to heat a room: `cargo run --release --example thermostat`.

use rand::RngExt;
use valiter::env::{Action, Environment, Random, Result, Space, Spec, Status, Step};
use valiter::{Problem, toml};

struct Room {
    spec: Spec,
    degrees: [f32; 1],
}

impl Room {
    fn new() -> Self {
        let (degrees, heat) = (Space::bounded(&[0.0], &[40.0]), Space::bounded(&[0.0], &[3.0]));
        Self { spec: Spec::new("room", degrees, heat).limited_to(50), degrees: [20.0] }
    }
}

impl Environment for Room {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, random: &mut Random) -> Result<()> {
        self.degrees = [random.random_range(10.0..30.0)];
        Ok(())
    }

    fn step(&mut self, heat: Action<'_>, _: &mut Random) -> Result<Step> {
        self.degrees[0] += heat.row()[0] - 0.1 * (self.degrees[0] - 5.0);
        let discomfort = f64::from(self.degrees[0] - 21.0).abs();
        Ok(Step { reward: -discomfort, status: Status::Running })
    }

    fn observation(&self) -> &[f32] {
        &self.degrees
    }
}

fn main() -> valiter::Result<()> {
    let mut agent = valiter::train("ppo", Problem::custom(Room::new), &toml! { steps = 50_000 })?;
    let (cold, hot) = (agent.predict(&[15.0])?[0], agent.predict(&[27.0])?[0]);
    println!("heat {cold:.1} at 15 degrees, and {hot:.1} at 27");
    assert!(cold > hot + 1.0);
    Ok(())
}

#[test]
fn it_heats_a_cold_room_more() {
    main().unwrap();
}
