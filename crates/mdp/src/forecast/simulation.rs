//! Many episodes under a policy. They all take each step together, so that a stage's model is made once.

use rand::{RngExt, SeedableRng};
use valiter_env::{Random, Stream};

use super::Forecast;
use crate::chain::pick;
use crate::error::{Result, refuse};
use crate::questions::payoff::Payoff;
use crate::task::Task;
use crate::{Clock, Criterion, Mdp, Policy, check_memory};

/// The episodes that share a random stream and a thread.
const BATCH: usize = 2048;
/// Without a number of steps, an episode stops once the discount is below this,
const NEGLIGIBLE: f64 = 1e-9;
/// and without a discount it has to end within so many.
const MOST_STEPS: usize = 100_000;

/// Simulated episodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Simulation {
    /// The discounted sum of each one's rewards, with the weights of the question and any worth at
    /// its end; or, for reaching a goal, 1 or 0.
    pub returns: Vec<f64>,
    /// The steps that each took.
    pub lengths: Vec<u32>,
    /// The time that each took.
    pub times: Vec<f64>,
    /// Every step, if that was asked for.
    pub steps: Option<Steps>,
}

/// One row for each step, episode after episode.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steps {
    /// The state that it starts from.
    pub states: Vec<u32>,
    /// Its action.
    pub actions: Vec<u32>,
    /// The state that it leads to.
    pub next_states: Vec<u32>,
    /// The time at which it starts.
    pub times: Vec<f64>,
    /// For each of the model's [measures](Mdp::measures), what it pays, with no discount.
    pub measures: Vec<Vec<f64>>,
}

impl Simulation {
    /// The mean return, and its standard error.
    pub fn mean(&self) -> (f64, f64) {
        let count = self.returns.len() as f64;
        let mean = self.returns.iter().sum::<f64>() / count;
        let squares: f64 = self.returns.iter().map(|it| (it - mean).powi(2)).sum();
        (mean, (squares / (count - 1.0) / count).sqrt())
    }

    /// For each of `shares`, the least return that so many of the episodes do not exceed.
    pub fn quantiles(&self, shares: &[f64]) -> Result<Vec<f64>> {
        let mut sorted = self.returns.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let quantile = |share: &f64| match (share * sorted.len() as f64 * (1.0 - 1e-15)).ceil() {
            _ if !(0.0..=1.0).contains(share) => {
                refuse!("a quantile lies between 0 and 1, not at {share}")
            }
            count => Ok(sorted[(count as usize).max(1) - 1]),
        };
        shares.iter().map(quantile).collect()
    }
}

#[derive(Clone, Copy)]
struct Episode {
    state: u32,
    length: u32,
    discount: f64,
    earned: f64,
    time: f64,
}

struct Cohort {
    random: Random,
    episodes: Vec<Episode>,
    /// The places of those that go on.
    going: Vec<u32>,
    /// Step after step: the place of each row's episode, and the rows.
    log: Option<(Vec<u32>, Steps)>,
}

/// What holds during one step.
struct Sampler<'a> {
    mdp: &'a Mdp,
    policy: &'a Policy,
    gamma: f64,
    objective: Payoff<'a>,
    /// What a terminal state's worth counts for.
    worths: Payoff<'a>,
    measures: Vec<Payoff<'a>>,
}

impl Forecast<'_> {
    /// Draws `episodes` of at most `steps` steps, and with `keeps_steps` lists every step. By default
    /// an episode runs to the horizon, until it ends, or until the discount leaves a billionth.
    pub fn simulate(
        &self,
        episodes: usize,
        steps: Option<usize>,
        seed: u64,
        keeps_steps: bool,
    ) -> Result<Simulation> {
        let (answer, steps, mut task) = (self.answer, self.steps(steps)?, Task::new(self.options));
        if episodes == 0 || steps.is_some_and(|steps| steps > u32::MAX as usize) {
            refuse!("a simulation has 1 episode or more, each of at most {} steps", u32::MAX);
        } else if steps.is_none() && answer.criterion == Criterion::Average {
            refuse!("give the number of steps of an episode, as the average criterion has no end");
        }
        check_memory(64.0 * episodes as f64, || format!("a simulation of {episodes} episodes"))?;
        let mut batches = self.batches(episodes, seed, keeps_steps);
        let names = if keeps_steps { self.mdp.measures() } else { Vec::new() };
        let (floor, mut rows) = (if steps.is_some() { -1.0 } else { NEGLIGIBLE }, 0);
        self.each_step(steps.unwrap_or(u32::MAX as usize), |step, mdp, policy| {
            let going: usize = batches.iter().map(|batch| batch.going.len()).sum();
            if steps.is_none() && answer.gamma == 1.0 && step == MOST_STEPS {
                refuse!("{going} episodes have not ended after {MOST_STEPS} steps; give steps");
            } else if keeps_steps && (rows + going).ilog2() > rows.max(1).ilog2() {
                let bytes = 6.0 * (rows + going) as f64 * (24 + 8 * names.len()) as f64;
                check_memory(bytes, || format!("a table of {episodes} episodes"))?;
            }
            let rules = self.rules(mdp, policy, &names)?;
            let busy = batches.iter_mut().filter(|batch| !batch.going.is_empty());
            task.pool.map(Vec::from_iter(busy), |batch| batch.step(&rules, floor));
            rows += going;
            task.set_share(step as f64 / steps.unwrap_or(usize::MAX) as f64);
            task.worked(16 * going)?;
            Ok(batches.iter().any(|batch| !batch.going.is_empty()))
        })?;

        let (last, mut found) = (self.model_at(steps.unwrap_or(0)), Simulation::default());
        let worths = self.rules(&last, &self.policies[0], &[])?.worths;
        let is_out_of_time = steps.is_some() && steps == answer.horizon;
        for mut batch in batches {
            for &place in &batch.going {
                let Episode { state, discount, earned, .. } = &mut batch.episodes[place as usize];
                let worth = match &answer.final_values {
                    Some(values) if is_out_of_time => values[*state as usize],
                    _ if is_out_of_time => 0.0,
                    _ => worths.worth(*state as usize),
                };
                *earned += discounted(*discount, worth);
            }
            batch.hand_to(&mut found);
        }
        Ok(found)
    }

    fn batches(&self, episodes: usize, seed: u64, keeps_steps: bool) -> Vec<Cohort> {
        let (mut below, mut seeds) = (self.mdp.start(), Stream::Sampling.of(seed));
        (1..below.len()).for_each(|state| below[state] += below[state - 1]);
        let batch = |first: usize| {
            let (mut random, count) = (Random::from_rng(&mut seeds), BATCH.min(episodes - first));
            let begin = |_| {
                let draw = random.random::<f64>() * below[below.len() - 1];
                let state = below.partition_point(|&sum| sum <= draw) as u32;
                Episode { state, length: 0, discount: 1.0, earned: 0.0, time: 0.0 }
            };
            let (episodes, going) = ((0..count).map(begin).collect(), (0..count as u32).collect());
            Cohort { random, episodes, going, log: keeps_steps.then(Default::default) }
        };
        (0..episodes).step_by(BATCH).map(batch).collect()
    }

    fn rules<'m>(
        &self,
        mdp: &'m Mdp,
        policy: &'m Policy,
        measures: &[&str],
    ) -> Result<Sampler<'m>> {
        let weighted = || Payoff::weighted(mdp, &self.answer.weights);
        let objective =
            if self.answer.reach.is_some() { Payoff::new(mdp, 0.0, []) } else { weighted() };
        let measures = measures.iter().map(|&name| Payoff::new(mdp, 0.0, [(name, 1.0)]));
        let (gamma, measures) = (self.answer.gamma, measures.collect::<Result<_>>()?);
        Ok(Sampler { mdp, policy, gamma, objective: objective?, worths: weighted()?, measures })
    }
}

/// No discount makes an infinite worth finite.
fn discounted(discount: f64, worth: f64) -> f64 {
    if worth.is_finite() { discount * worth } else { worth }
}

impl Cohort {
    /// An episode stops when its discount is no longer above `floor`.
    fn step(&mut self, rules: &Sampler, floor: f64) {
        let (&Sampler { mdp, policy, gamma, .. }, Self { random, episodes, going, log }) =
            (rules, self);
        let clock = mdp.clock();
        going.retain(|&place| {
            let episode = &mut episodes[place as usize];
            let state = episode.state as usize;
            if mdp.rows.is_terminal(state) {
                episode.earned += discounted(episode.discount, rules.worths.worth(state));
                return false;
            }
            let pair = pick(policy.taken(&mdp.rows, state), random);
            let offset = pick((0..).zip(mdp.rows.row(pair).1.iter().copied()), random);
            let (outcome, at) = (mdp.outcome(pair, offset), mdp.rows.outcomes(pair).start + offset);
            let time = match clock {
                Clock::Steps => 1.0,
                Clock::Durations(times) => times[at],
                Clock::Rates(sojourns) => -sojourns[at] * (-random.random::<f64>()).ln_1p(),
            };
            let ((once, per_time), mut later) = (rules.objective.of(pair, at), gamma);
            let mut paid = once;
            if clock.times().is_some() {
                later = gamma.powf(time);
                let lasting =
                    if gamma < 1.0 { (time * gamma.ln()).exp_m1() / gamma.ln() } else { time };
                paid = per_time * lasting
                    + if let Clock::Rates(_) = clock { later * once } else { once };
            }
            if let Some((places, steps)) = log {
                places.push(place);
                steps.states.push(episode.state);
                steps.actions.push(mdp.action(pair) as u32);
                steps.next_states.push(outcome.next);
                steps.times.push(episode.time);
                steps.measures.resize(rules.measures.len(), Vec::new());
                for (column, measure) in steps.measures.iter_mut().zip(&rules.measures) {
                    let (once, per_time) = measure.of(pair, at);
                    column.push(once + per_time * time + 0.0);
                }
            }
            episode.earned += episode.discount * paid;
            (episode.state, episode.length) = (outcome.next, episode.length + 1);
            (episode.discount, episode.time) = (episode.discount * later, episode.time + time);
            !outcome.terminated && episode.discount > floor
        });
    }

    fn hand_to(self, all: &mut Simulation) {
        all.returns.extend(self.episodes.iter().map(|episode| episode.earned + 0.0));
        all.lengths.extend(self.episodes.iter().map(|episode| episode.length));
        all.times.extend(self.episodes.iter().map(|episode| episode.time));
        let Some((places, own)) = self.log else { return };
        let (_, order) =
            crate::graph::grouped(self.episodes.len(), places.iter().copied().zip(0_usize..));
        let steps = all.steps.get_or_insert_default();
        steps.states.extend(order.iter().map(|&row| own.states[row]));
        steps.actions.extend(order.iter().map(|&row| own.actions[row]));
        steps.next_states.extend(order.iter().map(|&row| own.next_states[row]));
        steps.times.extend(order.iter().map(|&row| own.times[row]));
        steps.measures.resize(steps.measures.len().max(own.measures.len()), Vec::new());
        for (column, own) in steps.measures.iter_mut().zip(&own.measures) {
            column.extend(order.iter().map(|&row| own[row]));
        }
    }
}
