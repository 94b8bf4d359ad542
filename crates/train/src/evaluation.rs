//! Scoring the policies of a run, within a budget of steps.

use valiter_env::{Archive, Environments, Stream};
use valiter_learn::{Figures, Settings};

use super::metrics::info_columns;
use super::playing::{Play, Player, Quota};
use super::{Agent, Poll};
use crate::Result;

/// Under a budget, a policy is ranked by at least so many episodes, or not at all.
const FEWEST: u64 = 3;
/// The episodes from which a ranking, and a final score, may stop for being precise; and the most.
const RANKING: [u64; 2] = [30, 1000];
const FINAL: [u64; 2] = [100, 10_000];
/// The share of the steps that a final score may take where the rankings have no budget.
const FINAL_SHARE: f64 = 0.1;

/// What a policy was found to be worth.
#[derive(Default)]
pub struct Evaluation {
    /// More is better.
    pub score: f64,
    /// The score's standard error, if a budget left it under `eval_episodes`; else 0.
    pub margin: f64,
    pub figures: Figures,
    pub episodes: u64,
    pub steps: u64,
}

/// The episodes to play. The final ones use chance that took no part in ranking, so that selection
/// does not bias the winner's figures.
pub enum Test {
    Ranking(Quota),
    Final(Quota),
}

/// Scores the policies of a run. It keeps no state, so that a resumed run ranks them alike.
pub trait Evaluator: Send {
    /// The names of its figures.
    fn names(&self) -> Vec<&'static str>;

    /// How many episodes it plays at once; none if it is exact.
    fn copies(&self) -> u64 {
        0
    }

    fn evaluate(&mut self, agent: &mut Agent, test: Test, poll: Poll<'_>) -> Result<Evaluation>;
}

/// Evaluates by playing. Every ranking starts from the same seed, which makes comparisons fairer.
pub struct Rollouts {
    environments: Environments,
    how: Play,
    infos: Vec<&'static str>,
}

impl Rollouts {
    pub fn new(environments: Environments, settings: &Settings, has_infos: bool) -> Self {
        let &Settings { eval_episodes: episodes, eval_deterministic: deterministic, seed, .. } =
            settings;
        let how = Play { episodes, seed, deterministic, limit: settings.limit() };
        let infos = if has_infos { info_columns("eval_", settings) } else { Vec::new() };
        Self { environments, how, infos }
    }
}

impl Evaluator for Rollouts {
    fn names(&self) -> Vec<&'static str> {
        let own = ["eval_return", "eval_std", "eval_length", "eval_stderr", "eval_episodes"];
        [&own[..], &self.infos].concat()
    }

    fn copies(&self) -> u64 {
        match &self.environments {
            Environments::Single(_) => 1,
            Environments::Vector(vector) => vector.copies() as u64,
        }
    }

    fn evaluate(&mut self, agent: &mut Agent, test: Test, poll: Poll<'_>) -> Result<Evaluation> {
        let (stream, quota) = match test {
            Test::Ranking(quota) => (Stream::Evaluation(0), quota),
            Test::Final(quota) => (Stream::Test(0), quota),
        };
        let sign = if self.environments.spec().costs { -1.0 } else { 1.0 };
        let score = Player::new(agent, self.environments.spec(), self.how, poll)?
            .evaluating(stream, quota, self.infos.len().saturating_sub(1))
            .play(&mut self.environments)?;
        let (mean, episodes) = (score.mean(), score.returns.len() as u64);
        let own =
            [mean, score.deviation(), score.mean_length(), score.standard_error(), episodes as f64];
        let told = self.infos.iter().copied().zip(score.info_means()).filter(|it| !it.1.is_nan());
        let figures = self.names().into_iter().zip(own).chain(told).collect();
        let is_rough = (2..self.how.episodes).contains(&episodes);
        let margin = if is_rough { score.standard_error() } else { 0.0 };
        Ok(Evaluation { score: sign * mean, margin, figures, episodes, steps: score.steps })
    }
}

/// What the rankings of a run have cost. They get half of `eval_budget`, evenly over the run, and the
/// final score gets what is left. Only steps count, never seconds, so that a run repeats.
#[derive(Default)]
pub struct Budget {
    pub spent: u64,
    /// The episodes and the steps of the last ranking.
    last: [u64; 2],
}

impl Budget {
    /// The quota for a ranking that is due after `steps` steps, unless it must be passed over.
    /// Training episodes have this mean `length`. One that only goes to the log `decides` nothing.
    pub fn ranking(
        &self,
        settings: &Settings,
        (steps, length): (u64, f64),
        copies: u64,
        decides: bool,
    ) -> Option<Quota> {
        if settings.eval_budget == 0.0 || copies == 0 {
            return Some(Quota::exactly(settings.eval_episodes));
        }
        let whole = 0.5 * settings.eval_budget * settings.steps as f64;
        let saved = whole * settings.progress(steps) - self.spent as f64;
        let least = FEWEST.min(settings.eval_episodes);
        let each =
            if self.last[0] > 0 { self.last[1] as f64 / self.last[0] as f64 } else { length };
        let cost = each * least.max(copies) as f64;
        // The last policy must get its chance too. Before any episode has ended, the cost is NaN.
        let left = if steps < settings.steps { whole - self.spent as f64 - cost } else { whole };
        let [enough, most] = match decides {
            true => RANKING.map(|count| count.max(settings.eval_episodes)),
            false => [settings.eval_episodes; 2],
        };
        let quota = Quota { least, enough, most, steps: saved.min(left) as u64 };
        (0.5 * cost <= saved && cost <= left || steps >= settings.steps).then_some(quota)
    }

    /// The quota for the final score.
    pub fn final_score(&self, settings: &Settings) -> Quota {
        let ([enough, most], steps) = (FINAL, settings.steps as f64);
        match (settings.final_episodes, settings.eval_budget) {
            (1.., _) => Quota::exactly(settings.final_episodes),
            (0, 0.0) => Quota {
                least: settings.eval_episodes,
                enough,
                most,
                steps: (FINAL_SHARE * steps) as u64,
            },
            (0, share) => {
                Quota { least: 1, enough, most, steps: (share * steps - self.spent as f64) as u64 }
            }
        }
    }

    /// The quota that repeats the last ranking.
    pub fn again(&self, settings: &Settings) -> Quota {
        Quota::exactly(if self.last[0] > 0 { self.last[0] } else { settings.eval_episodes })
    }

    pub fn pay(&mut self, ranking: &Evaluation) {
        self.spent += ranking.steps;
        self.last = [ranking.episodes, ranking.steps];
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.value(&mut self.spent);
        archive.value(&mut self.last);
    }
}
