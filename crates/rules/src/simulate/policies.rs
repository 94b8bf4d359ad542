//! Asking a policy about every state, or following it through episodes.

use valiter_env::{Action, Stream};
use valiter_mdp::{Criterion, Labels, Options, Result, Task, check_memory, ranges};

use super::Simulator;
use crate::parts;

/// The states that one thread asks about at a time.
const PART: usize = 1 << 12;
/// By default, so many steps are simulated, in at least and at most so many episodes.
const STEPS: usize = 2_000_000;
const EPISODES: (usize, usize) = (200, 20_000);
/// Under the average criterion, the steps of an episode that do not count, and those that do.
const WARM_UP: usize = 1000;
const STRETCH: usize = 10_000;
/// A discounted episode is cut where the rest counts for this share.
const NEGLIGIBLE: f64 = 1e-6;
/// The most steps in an episode that must end by itself.
const LONGEST: usize = 1_000_000;

/// Something that chooses actions.
pub trait Actor {
    /// Writes the flat row of the action for the state that the simulator is `at`.
    fn act(&mut self, at: &Simulator, action: &mut [f32]) -> Result<()>;
}

/// A table as [`tabulate`] gives, for a simulator whose actions are [flat](super::View::flat).
impl Actor for &[i64] {
    fn act(&mut self, at: &Simulator, action: &mut [f32]) -> Result<()> {
        let row = at.stage * at.rules().states().len() + at.number();
        match self[row % self.len()] {
            ..0 => refuse!(
                "the policy gives no action for the state {}",
                at.rules().states().describe(at.number())
            ),
            chosen => action[0] = chosen as f32,
        }
        Ok(())
    }
}

/// The number of each state's action, or −1 where it allows none; under the simulator's horizon, a
/// row for each stage. Each thread asks its own `actor`.
pub fn tabulate<A: Actor>(
    simulator: &Simulator,
    actor: impl Fn() -> Result<A> + Sync,
    options: &Options,
) -> Result<Vec<i64>> {
    let (rules, stages) = (simulator.rules(), simulator.plan.view.horizon.unwrap_or(1));
    let (states, _) = rules.sizes()?;
    check_memory(8.0 * stages as f64 * states as f64, || "the policy".into())?;
    let mut policy = valiter_memory::zeros(stages * states);
    let ask = |(part, chosen): (usize, &mut [i64])| {
        let (mut simulator, mut actor) = (simulator.clone(), actor()?);
        let mut action = vec![0.0; simulator.spec.actions.width()];
        for (row, chosen) in (part * PART..).zip(chosen) {
            let mut rest = row;
            for (place, variable) in simulator.places.iter_mut().zip(rules.states().0).rev() {
                (*place, rest) =
                    ((rest % variable.domain.len()) as f64, rest / variable.domain.len());
            }
            (simulator.stage, *chosen) = (rest, -1);
            if simulator.enter()? {
                actor.act(&simulator, &mut action)?;
                let digits = simulator.mask.heads.iter().zip(&action);
                *chosen =
                    digits.fold(0, |sum, (head, &digit)| sum * head.len() as i64 + digit as i64);
            }
        }
        Ok(())
    };
    parts::stream(&Task::new(options), policy.chunks_mut(PART).enumerate(), ask, |done| done)?;
    Ok(policy)
}

/// What a policy earned in some episodes.
#[derive(Clone, Debug)]
pub struct Simulation {
    /// Each episode's estimate of the start value, in the model's own sign. Episodes of the same
    /// number and seed have the same luck, whatever the policy.
    pub returns: Vec<f64>,
    /// The criterion that was applied.
    pub criterion: Criterion,
}

impl Simulation {
    /// The mean of the returns, and its standard error.
    pub fn estimate(&self) -> (f64, f64) {
        let count = self.returns.len() as f64;
        let mean = self.returns.iter().sum::<f64>() / count;
        let squares: f64 = self.returns.iter().map(|it| (it - mean).powi(2)).sum();
        (mean, (squares / (count - 1.0) / count).sqrt())
    }
}

/// Follows `actor` from the start, under the criterion of `options`.
pub fn simulate<A: Actor>(
    simulator: &Simulator,
    actor: impl Fn() -> Result<A> + Sync,
    (episodes, seed): (Option<usize>, u64),
    options: &Options,
) -> Result<Simulation> {
    let definition = simulator.rules().definition();
    if options.final_values.is_some() {
        refuse!("a simulation takes no final_values; pay them in step, at the last stage");
    }
    let objective = options.resolve_for(&Labels::numbered(0), definition.gamma)?;
    let (criterion, gamma) = (objective.criterion(), objective.gamma());
    let (skipped, counted, weight) = match (criterion, definition.terminated) {
        (Criterion::Average, Some(_)) => {
            refuse!("these episodes end, so they have no long-run average")
        }
        (Criterion::Total, None) => {
            refuse!("these episodes never end; give a discount or a horizon")
        }
        (Criterion::Average, _) => (WARM_UP, STRETCH, 1.0 / STRETCH as f64),
        (Criterion::Total, _) => (0, LONGEST, 1.0),
        (Criterion::Discounted, _) => (0, NEGLIGIBLE.log(gamma) as usize + 1, 1.0),
        (Criterion::FiniteHorizon, _) => (0, options.horizon.unwrap_or(1), 1.0),
    };
    let usual = if criterion == Criterion::Total { EPISODES.1 } else { STEPS / counted };
    let episodes = episodes.unwrap_or(usual.clamp(EPISODES.0, EPISODES.1));
    if episodes < 2 {
        refuse!("episodes is {episodes}; an interval takes at least 2");
    }
    check_memory(8.0 * episodes as f64, || "the returns".into())?;
    let sign = if definition.minimize { -1.0 } else { 1.0 };
    let play = |episode: usize, simulator: &mut Simulator, actor: &mut A| {
        let (mut random, mut action) =
            (Stream::Test(episode).of(seed), vec![0.0; simulator.spec.actions.width()]);
        simulator.start(&mut random)?;
        let (mut total, mut weight) = (0.0, sign * weight);
        for step in 0..skipped + counted {
            actor.act(simulator, &mut action)?;
            let action = match simulator.plan.view.flat {
                true => Action::Index(action[0] as usize),
                false => Action::Row(&action),
            };
            let outcome = simulator.advance(action, &mut random)?;
            if step >= skipped {
                (total, weight) = (total + weight * outcome.reward, weight * gamma);
            }
            if outcome.status.is_over() {
                return Ok(total);
            }
        }
        if criterion == Criterion::Total {
            refuse!("an episode did not end in {LONGEST} steps; give a discount or a horizon");
        }
        Ok(total)
    };
    let part = |episodes: std::ops::Range<usize>| {
        let (mut simulator, mut actor) = (simulator.clone(), actor()?);
        episodes.map(|it| play(it, &mut simulator, &mut actor)).collect::<Result<Vec<f64>>>()
    };
    let (task, mut returns) = (Task::new(options), Vec::new());
    let size = if criterion == Criterion::Total { 16 } else { PART / counted };
    let parts =
        ranges(episodes, size).inspect(|it| task.set_share(it.start as f64 / episodes as f64));
    parts::stream(&task, parts, part, |own| own.map(|own| returns.extend(own)))?;
    Ok(Simulation { returns, criterion })
}
