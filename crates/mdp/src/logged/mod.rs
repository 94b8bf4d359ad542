//! Answers for a model that was counted from data, which say how sure they are.
//!
//! The values and their bound are those of the counted model. The policy is chosen with more care
//! than counting takes, and comes with an interval for what it really earns. All of it is a loop
//! around the one solver.

mod choice;
mod errors;
mod notes;
mod posterior;
mod prior;

use std::borrow::Cow;

use crate::declaration::declare;
use crate::error::{Error, Result, refuse};
use crate::questions::{self, Posed};
use crate::solve::Accuracy;
use crate::{Clock, Criterion, Mdp, Options, Policy, Solution};
use choice::{CautiousPolicy, Resampled};
use errors::Linearised;
use posterior::Posterior;

declare! {
    /// The settings that apply only to a model that [was counted from data](Mdp::is_observed).
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    struct LogOptions {
        /// How often an interval is to hold the truth [default: 0.9]
        level: Option<f64> => Logs "LEVEL",
        /// How much an action pays for having been seen seldom; 0 is nothing [default: 1]
        caution: Option<f64> => Logs "CAUTION",
        /// How many models to draw [default: 1000, and fewer for a large model]
        draws: Option<usize> => Logs "N",
        /// The seed of those draws [default: 0]
        seed: Option<u64> => Logs "SEED",
        /// Take the counted model to be the truth, as plain counting does
        as_exact: bool => Logs,
    }
}

impl LogOptions {
    /// Whether a model that `is_observed`, or is not, gets an answer that allows for its data.
    pub(crate) fn apply(self, is_observed: bool) -> Result<bool> {
        let Self { level, caution, draws, seed, as_exact } = self;
        let given = [
            ("level", level.is_some()),
            ("caution", caution.is_some()),
            ("draws", draws.is_some()),
            ("seed", seed.is_some()),
        ];
        match given.into_iter().find(|it| it.1) {
            Some((name, _)) if as_exact || !is_observed => {
                refuse!(
                    "{name} applies only to a model from a log or from counts that is not taken as exact"
                )
            }
            _ => Ok(is_observed && !as_exact),
        }
    }
}

/// A figure from data, and an interval for the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    /// The figure.
    pub value: f64,
    /// The least that the truth is likely to be.
    pub low: f64,
    /// The most.
    pub high: f64,
}

/// How sure the data make an answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Uncertainty {
    /// How often each interval is to hold the truth.
    pub level: f64,
    /// The number of steps in the data.
    pub steps: f64,
    /// For each stage and state, how often the policy's action was seen there; of several, the least.
    pub observations: Vec<u64>,
    /// For each, the chance that the action is the best of those that were seen there. It is NaN
    /// where none was, and there are none after an evaluation.
    pub chance_best: Vec<f64>,
    /// What the policy really earns from the start.
    pub start: Estimate,
    /// How much better that is than the [logged behaviour](Policy::logged), if there is any choice.
    pub improvement: Option<Estimate>,
    /// The states in which the policy takes an action that was never seen there.
    pub unjudged: Vec<u32>,
}

/// These were set on simulated logs. The standard errors of a given policy and of a chosen one are
/// inflated, as they are themselves estimated, from targets that are seldom normal. A draw's policy
/// is a little worse than the one chosen from the data alone, by none of its optimism where all
/// actions tie and by up to half of it elsewhere. The last is for the spread of the draws' scores.
const INFLATION: [f64; 2] = [1.1, 1.03];
const GIVEN_BACK: f64 = 0.25;
const GIVEN_BACK_ERROR: f64 = 0.17;
const SCORE_ERROR: f64 = 0.4;

/// One question about one model from data.
struct Inference<'a> {
    posterior: Posterior<'a>,
    /// For the posterior's models.
    options: Options,
    start: Vec<f64>,
    /// 1 for rewards, and −1 for costs.
    sign: f64,
}

/// Solves `mdp` or, given `policies`, evaluates them.
pub(crate) fn answer(mdp: &Mdp, policies: &[Policy], asked: &Options) -> Result<Solution> {
    let terms = check(mdp, asked)?;
    let Posed { model, gamma } =
        Posed::new(Cow::Borrowed(mdp), (&[], asked.reach.as_ref()), terms)?;
    let minimize = asked.minimize.unwrap_or(mdp.minimize && asked.reach.is_none());
    let options = Options {
        gamma: Some(gamma),
        criterion: Some(terms.0),
        minimize: Some(minimize),
        horizon: asked.horizon,
        must_end: asked.must_end,
        final_values: asked.final_values.clone(),
        threads: asked.threads,
        watch: asked.watch.clone(),
        ..Options::default()
    };
    let mut samples = mdp.samples_of(&model);
    samples.iter_mut().filter(|_| asked.reach.is_some()).for_each(|sample| sample.scatter = 0.0);
    if samples.iter().all(|sample| sample.count == 0.0) {
        refuse!("the data show no step from a state that is not terminal");
    }
    let posterior = Posterior::new(
        &model,
        &samples,
        &rough_values(&model, &options)?,
        gamma < 1.0 || asked.horizon.is_some(),
    );
    let inference = Inference {
        posterior,
        options,
        start: mdp.start(),
        sign: if minimize { -1.0 } else { 1.0 },
    };

    let carried = policies.iter().map(|policy| Ok(policy.carried(mdp, &model)?.into_owned()));
    let (actions, mut uncertainty) = inference.run(carried.collect::<Result<_>>()?, asked)?;
    if asked.reach.is_some() {
        let Estimate { value, low, high } = &mut uncertainty.start;
        [value, low, high].into_iter().for_each(|chance| *chance = chance.clamp(0.0, 1.0));
    }
    // Any action will do where the question of reaching is settled.
    let states = (0..mdp.states().len()).cycle();
    let any = |state| mdp.pairs(state).next().map_or(-1, |pair| mdp.action(pair) as i64);
    let actions = Vec::from_iter(
        actions.into_iter().zip(states).map(|(it, state)| if it < 0 { any(state) } else { it }),
    );
    let chosen = Policy::from_stages(mdp, &actions)?;
    let policies = if policies.is_empty() { &chosen } else { policies };
    let found = questions::answer(mdp, policies, &asked.clone().evaluating(), Accuracy::Usual);
    questions::amended(found, |solution| {
        solution.policy = actions;
        solution.notes.extend(notes::of(mdp, solution, &uncertainty));
        solution.uncertainty = Some(Box::new(uncertainty));
    })
}

fn check(mdp: &Mdp, asked: &Options) -> Result<(Criterion, f64)> {
    let (objective, LogOptions { level, caution, draws, .. }) = (asked.resolve(mdp)?, asked.log);
    let others = [
        ("weights", !asked.weights.is_empty()),
        ("limits", !asked.limits.is_empty()),
        ("a temperature", asked.temperature.is_some()),
        ("record", asked.record),
        ("stages, durations or rates", mdp.horizon().is_some() || mdp.clock() != Clock::Steps),
    ];
    if let Some((name, _)) = others.into_iter().find(|other| other.1) {
        refuse!(
            "a model from data cannot be combined with {name}; to take its counts as exact, add \
             --as-exact"
        );
    } else if let Some(level) = level.filter(|level| !(*level > 0.0 && *level < 1.0)) {
        refuse!("level is {level}; it must lie between 0 and 1, as 0.9 does");
    } else if let Some(caution) = caution.filter(|caution| !(0.0..=1e6).contains(caution)) {
        refuse!("caution is {caution}; it must lie between 0 and a million");
    } else if let Some(draws) = draws.filter(|draws| !(10..=10_000_000).contains(draws)) {
        refuse!("draws is {draws}; it must lie between 10 and ten million");
    }
    Ok((objective.criterion(), objective.gamma()))
}

/// A value for each state and, if episodes end, for the end, by which the prior groups them.
fn rough_values(model: &Mdp, options: &Options) -> Result<Vec<f64>> {
    let is_plain = model.terminal_values().iter().all(|it| it.1.is_finite());
    let mut values = vec![0.0; model.states().len()];
    if values.len() >= prior::GROUPS || !is_plain {
        let Options { minimize, threads, watch, gamma, .. } = options.clone();
        let gamma = gamma.map(|gamma| gamma.clamp(0.5, 0.99));
        values = accepted(questions::answer(
            model,
            &[],
            &Options { gamma, minimize, threads, watch, ..Options::default() },
            Accuracy::Usual,
        ))?
        .values;
    }
    values.extend(model.rows.ends.then_some(0.0));
    Ok(values)
}

/// The data's error is far larger than any by which the solver falls short.
fn accepted(found: Result<Solution>) -> Result<Solution> {
    match found {
        Err(Error::Uncertified { best, .. }) => Ok(*best),
        found => found,
    }
}

impl Inference<'_> {
    fn answer(&self, model: &Mdp, policies: &[Policy], options: &Options) -> Result<Solution> {
        accepted(questions::answer(model, policies, options, Accuracy::Usual))
    }

    fn linearised(&self, policies: &[Policy]) -> Result<Linearised> {
        let options = self.options.clone().evaluating();
        let found = self.answer(&self.posterior.mean, policies, &options)?;
        Linearised::new(&self.posterior, policies, &found, &self.start, &options)
    }

    /// Chooses actions, unless `given` policies, and says how sure their value is.
    fn run(&self, given: Vec<Policy>, asked: &Options) -> Result<(Vec<i64>, Uncertainty)> {
        let Posterior { mean: model, counts, .. } = &self.posterior;
        let states = 0..model.states().len();
        let has_choice = states.clone().any(|state| model.pairs(state).len() > 1);
        let (caution, is_solving) = (asked.log.caution.unwrap_or(1.0), given.is_empty());
        let of_choice =
            |choice: &CautiousPolicy| Policy::from_stages(model, &choice.solution.policy);
        let (choice, policies) = match is_solving {
            true => self
                .choose(caution)
                .and_then(|choice| Ok((of_choice(&choice)?, choice)))
                .map(|it| (Some(it.1), it.0))?,
            // A policy that these data would choose was most likely chosen from them.
            false if has_choice && given.iter().all(Policy::is_deterministic) => {
                let choice = self.choose(caution)?;
                ((of_choice(&choice)? == given).then_some(choice), given)
            }
            false => (None, given),
        };
        let own = self.linearised(&policies)?;
        let resampled = match &choice {
            Some(choice) if has_choice && own.value.is_finite() => {
                self.resample(choice, &own, asked)?
            }
            _ => Resampled { score: own.value, ..Resampled::default() },
        };
        let level = asked.log.level.unwrap_or(0.9);
        let optimism = (self.sign * resampled.optimism).max(0.0);
        let value = resampled.score + self.sign * GIVEN_BACK * optimism;
        let of_choosing =
            (GIVEN_BACK_ERROR * optimism).powi(2) + SCORE_ERROR.powi(2) * resampled.variance;
        let inflation = INFLATION[usize::from(has_choice && choice.is_some())];
        let estimate = |value: f64, variance: f64| {
            let radius =
                normal_quantile(level) * (inflation.powi(2) * variance + of_choosing).sqrt();
            match value.is_finite() && radius.is_finite() {
                true => Estimate { value, low: value - radius, high: value + radius },
                false => Estimate { value, low: f64::NEG_INFINITY, high: f64::INFINITY },
            }
        };
        let logged = has_choice
            .then(|| self.linearised(&[Policy::by_counts(model, counts)?]))
            .transpose()?;
        let improvement = logged.map(|it| {
            estimate(self.sign * (value - it.value), own.variance(Some(&it), &self.posterior))
        });

        let stages = asked.horizon.unwrap_or(1);
        let rows = || (0..stages).flat_map(|stage| states.clone().map(move |state| (stage, state)));
        let least = |(stage, state): (usize, usize)| {
            let taken = policies.get(stage).unwrap_or(&policies[0]).taken(&model.rows, state);
            taken.filter(|it| it.1 > 0.0).map(|it| counts[it.0] as u64).min()
        };
        let is_unjudged =
            |&state: &usize| (0..policies.len()).any(|stage| least((stage, state)) == Some(0));
        let chance = |(row, place)| match least(place) {
            None | Some(0) => f64::NAN,
            _ if has_choice => resampled.chance_best.get(row).copied().unwrap_or(f64::NAN),
            _ => 1.0,
        };
        let uncertainty = Uncertainty {
            level,
            steps: counts.iter().sum(),
            observations: rows().map(|place| least(place).unwrap_or(0)).collect(),
            chance_best: rows().enumerate().filter(|_| is_solving).map(chance).collect(),
            start: estimate(value, own.variance(None, &self.posterior)),
            improvement,
            unjudged: states.clone().filter(is_unjudged).map(|state| state as u32).collect(),
        };
        Ok((
            choice.filter(|_| is_solving).map(|it| it.solution.policy).unwrap_or_default(),
            uncertainty,
        ))
    }
}

/// The z within which a standard normal lies with the chance `level`, by bisection.
fn normal_quantile(level: f64) -> f64 {
    let halve = |(low, high): (f64, f64), _| {
        let middle = low.midpoint(high);
        if libm::erf(middle / std::f64::consts::SQRT_2) < level {
            (middle, high)
        } else {
            (low, middle)
        }
    };
    (0..60).fold((0.0, 10.0), halve).1
}

impl Policy {
    /// What was done in the data: each action with its share of its state's observations.
    pub fn logged(mdp: &Mdp) -> Result<Self> {
        if !mdp.is_observed() {
            refuse!("the model was not counted from data, so it has no logged behaviour");
        }
        Self::by_counts(mdp, &Vec::from_iter(mdp.samples().iter().map(|sample| sample.count)))
    }

    fn by_counts(mdp: &Mdp, counts: &[f64]) -> Result<Self> {
        let shares = |state| {
            let own = &counts[mdp.pairs(state)];
            let total: f64 = own.iter().sum();
            own.iter()
                .map(move |count| if total > 0.0 { count / total } else { 1.0 / own.len() as f64 })
        };
        Self::from_pairs(mdp, (0..mdp.states().len()).flat_map(shares).collect())
    }
}
