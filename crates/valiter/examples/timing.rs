//! Times the library's calls on one model, for `benchmarks/interfaces.py`: `timing TABLE NPZ`.

use std::path::Path;
use std::time::Instant;

use valiter::{Agent, Options, Policy, Result, formats, results, toml};

/// The best of as many repeats as fit in half a second.
fn time<T, E>(name: &str, mut work: impl FnMut() -> std::result::Result<T, E>) -> Result<T>
where
    valiter::Error: From<E>,
{
    let (first, mut best) = (Instant::now(), f64::INFINITY);
    loop {
        let began = Instant::now();
        let result = work()?;
        best = best.min(began.elapsed().as_secs_f64());
        if first.elapsed().as_secs_f64() > 0.5 {
            println!("{name}\t{best}");
            return Ok(result);
        }
    }
}

fn main() -> Result<()> {
    let [table, npz] = [1, 2].map(|at| std::env::args().nth(at).expect("give a table and an npz"));
    time("read, CSV", || valiter::model(&table))?;
    let mdp = std::sync::Arc::new(time("read, npz", || valiter::model(&npz))?);
    time("mdp.save, CSV", || formats::write(&mdp, Path::new("n.csv")))?;
    time("mdp.save, npz", || formats::write(&mdp, Path::new("n.npz")))?;

    let options = Options::default();
    let best = time("solve", || valiter::solve(&mdp, &options))?;
    time("best.save, CSV", || results::write(Path::new("d.csv"), &mdp, &best, &[]))?;
    time("evaluate, an array", || {
        valiter::evaluate(&mdp, &Policy::from_actions(&mdp, &best.policy)?, &options)
    })?;

    let steps = 10 * mdp.states().len() as i64;
    let settings = toml! { steps = steps eval_every = 0 };
    let mut agent = time("train", || valiter::train("q-learning", mdp.clone().into(), &settings))?;
    time("agent.predict, every state", || {
        (0..mdp.states().len()).try_for_each(|state| agent.predict(&[state as f32]).map(drop))
    })?;
    time("agent.save", || agent.save("agent.safetensors"))?;
    time("load", || Agent::load("agent.safetensors")).map(drop)
}
