//! Choosing a run's best policy, and scoring the one that it returns.

use valiter_learn::Figures;

use super::Run;
use crate::Result;
use crate::evaluation::{Evaluation, Test};
use crate::playing::Quota;
use crate::{Agent, Poll};

/// The column for the steps that all evaluations have taken so far.
pub const STEPS: &str = "eval_steps";

/// The best policy so far, as the contents of its file; empty until there is one.
#[derive(Default)]
pub struct Best {
    pub score: f64,
    /// What a later policy must score to replace it: the highest of any score less its margin.
    pub threshold: f64,
    /// How many episodes the score came from.
    pub episodes: u64,
    pub steps: u64,
    pub file: Vec<u8>,
    /// Whether it came from a checkpoint, and so was scored on what may have been another environment.
    pub is_stale: bool,
}

impl Run {
    /// Evaluates the policy as it stands, if the budget allows, and returns the figures for the log.
    pub(super) fn evaluate(&mut self, poll: Poll<'_>) -> Result<Figures> {
        let Some(evaluator) = &self.evaluator else { return Ok(Vec::new()) };
        let (settings, steps, copies) = (&self.config.settings, self.steps(), evaluator.copies());
        let is_busy = self.attachments.eval_env.is_none() && !self.problem.can_reopen();
        let is_budgeted = is_busy || settings.eval_budget > 0.0 && copies > 0;
        if steps >= settings.steps && is_budgeted && self.best.file.is_empty() {
            // It has no rival, so one evaluation serves as the last and as the final one. That may
            // take long, and no step is to be lost meanwhile.
            self.save()?;
            self.score_finally(poll)?;
            return Ok(self.verdict.clone());
        }
        let length = self.learner.recent().means()[1];
        let quota = self.budget.ranking(settings, (steps, length), copies, self.keeps_best);
        let Some(quota) = quota.filter(|_| !is_busy) else { return Ok(Vec::new()) };
        let ranking = self.rank(quota, poll)?;
        self.budget.pay(&ranking);
        Ok([ranking.figures, vec![(STEPS, self.budget.spent as f64)]].concat())
    }

    fn score(&mut self, agent: &mut Agent, test: Test, poll: Poll<'_>) -> Result<Evaluation> {
        let evaluation = self.evaluator.as_mut().map(|it| it.evaluate(agent, test, poll));
        Ok(evaluation.transpose()?.unwrap_or_default())
    }

    fn rank(&mut self, quota: Quota, poll: Poll<'_>) -> Result<Evaluation> {
        let mut agent = self.last();
        let ranking = self.score(&mut agent, Test::Ranking(quota), poll)?;
        let Evaluation { score, margin, episodes, .. } = ranking;
        // A tie goes to the policy that has learned for longer, and so does a gap that a few
        // episodes cannot prove: an early policy may do well from those starts alone.
        let earlier = if self.best.file.is_empty() { None } else { Some(self.best.threshold) };
        if self.keeps_best && earlier.is_none_or(|threshold| score >= threshold) {
            let (steps, file) = (self.steps(), agent.to_bytes()?);
            let threshold = earlier.map_or(score - margin, |it| it.max(score - margin));
            self.best = Best { score, threshold, episodes, steps, file, is_stale: false };
        }
        Ok(ranking)
    }

    /// Scores the policy that the run returns, on fresh episodes. A checkpoint does not count their
    /// steps, so that a finished run gives the same score again.
    pub(super) fn score_finally(&mut self, poll: Poll<'_>) -> Result<()> {
        if self.evaluator.is_some() {
            let quota = self.budget.final_score(&self.config.settings);
            let Evaluation { figures, steps, .. } =
                self.score(&mut self.agent()?, Test::Final(quota), poll)?;
            self.verdict = figures;
            self.verdict.extend((steps > 0).then_some((STEPS, (self.budget.spent + steps) as f64)));
        }
        Ok(())
    }

    /// Nothing can tell whether a user's environment has changed between two sessions, so the best
    /// policy earns its score again. If nothing has changed, the score and the run stay the same.
    pub(super) fn rescore_best(&mut self, poll: Poll<'_>) -> Result<()> {
        if self.evaluator.is_none() {
            return Ok(());
        }
        let (quota, settings) = (Quota::exactly(self.best.episodes), &self.config.settings);
        let (again, is_over) = (self.budget.again(settings), self.logged >= settings.steps);
        let Evaluation { score, margin, .. } =
            self.score(&mut self.agent()?, Test::Ranking(quota), poll)?;
        let before = std::mem::replace(&mut self.best.score, score);
        self.best.is_stale = false;
        let has_changed = score.to_bits() != before.to_bits();
        if has_changed {
            self.best.threshold = score - margin;
            self.notes.push(format!(
                "the best policy so far scored {before:.4} and scores {score:.4} now, so the \
                 environment has changed or is not fully seeded; the new score counts"
            ));
        }
        // The run may end before its next evaluation, so the last policy gets its chance now.
        if has_changed || is_over {
            self.rank(again, poll)?;
        }
        Ok(())
    }
}
