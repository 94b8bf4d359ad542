//! The cautious choice of a policy, and the optimism that choosing leaves in its value.
//!
//! A policy that is chosen for looking good on the data looks better than it is. To measure by how
//! much, the choice is made again in models drawn from the posterior, and each is scored on the data
//! with that draw's error taken off. The two then have independent errors, as in cross-validation,
//! and no observation is held back (data fission: Leiner and others, 2023).

use valiter_env::{Random, Stream};

use super::Inference;
use super::errors::{Linearised, Targets};
use crate::error::{Error, Result};
use crate::parts::LazyPool;
use crate::{Mdp, Options, Policy, Progress, Solution};

/// An action that the whole log has fewer times than this is not chosen in a state where another
/// was seen so many times as often.
const RARE: f64 = 10.0;
/// The default number of draws is as many as visit this many outcomes, within these limits.
const WORK: usize = 50_000_000;
const DRAWS: (usize, usize) = (40, 1000);

/// The policy that is chosen, and what each pair had to give up for being seldom seen.
pub struct CautiousPolicy {
    pub solution: Solution,
    penalties: Vec<f64>,
}

/// What the draws show.
#[derive(Default)]
pub struct Resampled {
    /// The mean and the variance of the scores of their policies.
    pub score: f64,
    pub variance: f64,
    /// What those policies gained by their draws' errors, on average.
    pub optimism: f64,
    /// For each stage and state, the share of the draws in which the chosen action is the best.
    pub chance_best: Vec<f64>,
}

impl Inference<'_> {
    /// The best policy in the posterior's mean, once each pair has paid some of its standard error:
    /// nothing if it is its state's commonest, and up to 2¼ if it was seen once beside very many.
    pub fn choose(&self, caution: f64) -> Result<CautiousPolicy> {
        let (posterior, sign) = (&self.posterior, self.sign);
        let (model, counts) = (&posterior.mean, &posterior.counts);
        let first = self.answer(model, &[], &self.options)?;
        let Targets { posterior_errors: errors, later, .. } = Targets::new(posterior, &first);
        let largest = |numbers: &[f64]| numbers.iter().fold(0.0, |most, it| it.abs().max(most));
        let barring = 100.0 * (largest(&later) + largest(&model.rewards) + largest(&errors)) + 1e-9;
        let mut totals = vec![0.0; model.actions().len()];
        counts.iter().enumerate().for_each(|(pair, count)| totals[model.action(pair)] += count);
        let mut penalties = Vec::with_capacity(counts.len());
        for state in 0..model.states().len() {
            let most = largest(&counts[model.pairs(state)]);
            penalties.extend(model.pairs(state).map(|pair| {
                let (count, rarity) = (counts[pair], 1.0 - counts[pair] / most.max(1.0));
                let is_rare =
                    caution > 0.0 && totals[model.action(pair)] < RARE && most >= RARE * count;
                let error = caution
                    * errors[pair]
                    * (0.25 * rarity + 2.0 * rarity.powi(16) / count.max(1.0));
                // An unknown state is no better than its stand-in.
                let stand_in = sign * (model.rewards[pair] - posterior.counted.rewards[pair]);
                match (most, count) {
                    (0.0, _) => error + stand_in.max(0.0),
                    (_, 0.0) => barring,
                    _ => {
                        if is_rare {
                            barring
                        } else {
                            error
                        }
                    }
                }
            }));
        }
        let rewards = model.rewards.iter().zip(&penalties).map(|(reward, it)| reward - sign * it);
        let solution =
            self.answer(&model.with_rewards(rewards.collect()), &[], &self.near(&first))?;
        Ok(CautiousPolicy { solution, penalties })
    }

    /// The options for a model whose values are near those that were `found`.
    fn near(&self, found: &Solution) -> Options {
        let figures =
            found.gain.as_ref().unwrap_or(&found.values).iter().filter(|it| it.is_finite());
        let size =
            figures.chain(&self.posterior.mean.rewards).fold(0.0, |most, it| it.abs().max(most));
        Options {
            tol: (size > 0.0).then_some(1e-7 * size),
            initial_values: found.horizon.is_none().then(|| found.values.clone()),
            ..self.options.clone()
        }
    }

    /// Makes `choice` again in each draw. `own` is its policy, linearised.
    pub fn resample(
        &self,
        choice: &CautiousPolicy,
        own: &Linearised,
        asked: &Options,
    ) -> Result<Resampled> {
        let work = self.posterior.mean.outcome_count() * choice.solution.stages();
        let draws = asked.log.draws.unwrap_or((WORK / work).clamp(DRAWS.0, DRAWS.1));
        let (shared, seed) = (Resampling::new(self, choice, own)?, asked.log.seed.unwrap_or(0));
        let (pool, batch) = (LazyPool::new(asked.threads), (WORK / 50 / work).clamp(4, 100));
        let (mut found, mut wins) = (Vec::new(), vec![0_u32; choice.solution.policy.len()]);
        for first in (0..draws).step_by(batch) {
            let progress = Progress {
                sweeps: first as u64,
                error: f64::INFINITY,
                share: first as f64 / draws as f64,
            };
            if asked.watch.as_ref().is_some_and(|watch| !watch(progress)) {
                return Err(Error::Interrupted);
            }
            for draw in pool.map(first..draws.min(first + batch), |at| {
                shared.draw(&mut Stream::Environment(at).of(seed))
            }) {
                let (score, optimism, is_best) = draw?;
                wins.iter_mut()
                    .zip(is_best)
                    .for_each(|(wins, is_best)| *wins += u32::from(is_best));
                found.push((score, optimism));
            }
        }
        // Without a discount, a draw's errors may pay for ever. The interval is then as if it had none.
        found.retain(|(score, optimism)| score.is_finite() && optimism.is_finite());
        if found.is_empty() {
            found.push((own.value, 0.0));
        }
        let mean = |of: &dyn Fn(&(f64, f64)) -> f64| {
            found.iter().map(of).sum::<f64>() / found.len() as f64
        };
        let score = mean(&|it| it.0);
        Ok(Resampled {
            score,
            variance: mean(&|it| (it.0 - score).powi(2)),
            optimism: mean(&|it| it.1),
            chance_best: wins.iter().map(|&wins| f64::from(wins) / draws as f64).collect(),
        })
    }
}

/// What all draws share.
struct Resampling<'a> {
    inference: &'a Inference<'a>,
    choice: &'a CautiousPolicy,
    own: &'a Linearised,
    options: Options,
    /// What turns a value under those options into one under the criterion that was asked for.
    scale: f64,
    /// The posterior's mean, with the rewards that make each pair's target the one that was seen.
    seen: Mdp,
    /// What the chosen policy earns there.
    own_seen: f64,
}

impl<'a> Resampling<'a> {
    fn new(
        inference: &'a Inference,
        choice: &'a CautiousPolicy,
        own: &'a Linearised,
    ) -> Result<Self> {
        let (mean, found) = (&inference.posterior.mean, &choice.solution);
        let mut options = Options { threads: Some(1), watch: None, ..inference.near(found) };
        let mut scale = 1.0;
        // Proving a gain takes ten times as long, and the draws give only differences of gains.
        if let Some(gains) = &found.gain {
            scale = 1e-4;
            (options.criterion, options.gamma) = (None, Some(1.0 - scale));
            options.tol = options.tol.map(|tol| 100.0 * tol);
            let values = options.initial_values.iter_mut().flatten().zip(gains);
            values.for_each(|(bias, gain)| *bias += gain / scale);
        }
        let rewards = mean.rewards.iter().zip(&own.targets.residuals).map(|it| it.0 + it.1);
        let seen = mean.with_rewards(rewards.collect());
        let mut draws = Self { inference, choice, own, options, scale, seen, own_seen: 0.0 };
        draws.own_seen =
            draws.earned(&draws.seen, &Policy::from_stages(mean, &found.policy)?, true)?;
        Ok(draws)
    }

    /// Unless the model `is_whole`, only its rewards count. NaN if they have no sum.
    fn earned(&self, model: &Mdp, policies: &[Policy], is_whole: bool) -> Result<f64> {
        let mut options = Options { must_end: false, ..self.options.clone() };
        if !is_whole {
            (options.initial_values, options.final_values) = (None, None);
        }
        match self.inference.answer(model, policies, &options) {
            Err(Error::Input(_)) => Ok(f64::NAN),
            found => Ok(self.scale * found?.start_value(&self.inference.start)),
        }
    }

    /// The score of one draw, its optimism, and where the chosen action is its best.
    fn draw(&self, random: &mut Random) -> Result<(f64, f64, Vec<bool>)> {
        let Self { inference: Inference { posterior, sign, .. }, choice, own, .. } = *self;
        let (mean, later, mut model) =
            (&posterior.mean, &own.targets.later, posterior.draw(random));
        let target = |of: &Mdp, pair: usize| of.rewards[pair] + of.rows.expect(pair, later);
        let errors =
            Vec::from_iter((0..mean.pair_count()).map(|it| target(&model, it) - target(mean, it)));
        model
            .rewards
            .iter_mut()
            .zip(&choice.penalties)
            .for_each(|(reward, it)| *reward -= sign * it);
        let found = match self.inference.answer(&model, &[], &self.options) {
            Err(Error::Input(_)) => return Ok((f64::NAN, f64::NAN, Vec::new())),
            found => found?,
        };

        let mut is_best = Vec::with_capacity(found.policy.len());
        for stage in 0..found.stages() {
            let q = found.q(&model, stage)?;
            let worth = |pair: usize| sign * q[pair] + choice.penalties[pair];
            is_best.extend(choice.solution.policy_at(stage)?.iter().enumerate().map(
                |(state, &action)| {
                    let Some(chosen) = mean.pair(state, action as usize) else { return false };
                    let mut rivals = mean.pairs(state).filter(|&pair| posterior.counts[pair] > 0.0);
                    rivals.all(|pair| worth(pair) <= worth(chosen) + 2.0 * found.bound)
                },
            ));
        }
        if found.policy == choice.solution.policy {
            return Ok((own.value, 0.0, is_best));
        }
        let policies = Policy::from_stages(mean, &found.policy)?;
        // The chosen policy's own error is 0 on average, and taking it off steadies the mean.
        let (own_error, mut of_errors) = (own.total(&errors), mean.with_rewards(errors));
        of_errors.terminal_values.clear();
        let optimism = self.earned(&of_errors, &policies, false)? - own_error;
        let change = self.earned(&self.seen, &policies, true)? - self.own_seen;
        Ok((own.value + change - optimism, optimism, is_best))
    }
}
