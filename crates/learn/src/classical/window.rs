//! Targets from several rewards (Sutton and Barto, 2018, chapters 5 and 7):
//!
//! G = R₁ + γR₂ + … + γʰ⁻¹Rₕ + γʰ × the estimate h steps on, with h = min(n, steps left in the episode).
//!
//! Monte Carlo is n = ∞. Off policy, an update is weighted by the product of its h importance ratios.

use bytemuck::{Pod, Zeroable};
use valiter_env::Archive;

use crate::rules;

/// One step that awaits its target.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PendingStep {
    /// The estimate's column.
    pub column: u64,
    /// The reward, until it is replaced by the target.
    pub reward: f64,
    /// The importance ratio, until it is replaced by the update's weight.
    pub ratio: f64,
}

/// The steps of this episode that have not been learned from.
pub struct Window {
    n: usize,
    gamma: f64,
    /// The numbers in an observation.
    width: usize,
    observations: Vec<f32>,
    records: Vec<PendingStep>,
    /// The records before this one are done with.
    oldest: usize,
}

impl Window {
    /// The bytes that each waiting step takes.
    pub fn bytes_each(width: usize) -> usize {
        size_of::<PendingStep>() + width * size_of::<f32>()
    }

    /// A window for `n`-step targets, with memory ready for `room` steps.
    pub fn new(n: usize, gamma: f64, width: usize, room: usize) -> Self {
        let room = room.min(n.saturating_mul(2));
        let (observations, records) = (Vec::with_capacity(room * width), Vec::with_capacity(room));
        Self { n, gamma, width, observations, records, oldest: 0 }
    }

    /// How many steps are waiting.
    pub fn waiting(&self) -> usize {
        self.records.len() - self.oldest
    }

    /// Notes where the next step starts.
    #[inline]
    pub fn open(&mut self, observation: &[f32]) {
        self.observations.truncate(self.records.len() * self.width);
        self.observations.extend(observation.iter().copied());
    }

    /// Notes how that step went, and shows `learn` each observation whose target is now complete,
    /// oldest first. `ahead` is the discounted estimate of what follows.
    #[inline]
    pub fn close(
        &mut self,
        record: PendingStep,
        ahead: f64,
        over: bool,
        mut learn: impl FnMut(&[f32], PendingStep),
    ) {
        self.records.push(PendingStep { reward: record.reward + ahead, ..record });
        let earlier = |later: PendingStep, step: &PendingStep| PendingStep {
            column: step.column,
            reward: rules::target(step.reward, self.gamma, later.reward),
            ratio: step.ratio * later.ratio,
        };
        let end = PendingStep { column: 0, reward: 0.0, ratio: 1.0 };
        let mut observations = self.observations[self.oldest * self.width..].chunks(self.width);
        let waiting = &mut self.records[self.oldest..];
        if over {
            waiting.iter_mut().rfold(end, |later, step| {
                *step = earlier(later, step);
                *step
            });
            observations.zip(waiting).for_each(|(observation, step)| learn(observation, *step));
            return self.clear();
        }
        if waiting.len() == self.n {
            learn(observations.next().unwrap_or(&[]), waiting.iter().rfold(end, earlier));
            self.oldest += 1;
        }
        // The next step will see further, so this one keeps only its own reward.
        waiting[waiting.len() - 1] = record;
        if self.oldest == self.n {
            self.records.drain(..self.oldest);
            self.observations.drain(..self.oldest * self.width);
            self.oldest = 0;
        }
    }

    /// Forgets the episode.
    pub fn clear(&mut self) {
        self.observations.clear();
        self.records.clear();
        self.oldest = 0;
    }

    /// Saves or restores the waiting steps.
    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.vector(&mut self.observations);
        archive.vector(&mut self.records);
        archive.value(&mut self.oldest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_gets_its_textbook_return_and_weight() {
        let rewards = [1.0, -2.0, 4.0, 8.0, 3.0, 5.0, -7.0];
        let ratios = [2.0, 0.5, 3.0, 1.0, 4.0, 0.25, 2.0];
        let estimate = |time: usize| 16.0 * time as f64;
        for n in [1, 2, 3, 7, usize::MAX] {
            let (mut window, mut learned) = (Window::new(n, 0.5, 1, 7), Vec::new());
            for time in 0..7 {
                window.open(&[time as f32]);
                let step =
                    PendingStep { column: time as u64, reward: rewards[time], ratio: ratios[time] };
                window.close(step, 0.5 * estimate(time + 1), time == 6, |observation, step| {
                    learned.push((observation[0] as usize, step.column, step.reward, step.ratio));
                });
            }
            let wanted = (0..7).map(|time| {
                let h = n.min(7 - time);
                let sum: f64 = (0..h).map(|k| 0.5f64.powi(k as i32) * rewards[time + k]).sum();
                let target = sum + 0.5f64.powi(h as i32) * estimate(time + h);
                (time, time as u64, target, ratios[time..time + h].iter().product::<f64>())
            });
            assert_eq!(learned, wanted.collect::<Vec<_>>(), "n = {n}");
        }
    }
}
