//! Two critics Q(S, A), each with a target network (Fujimoto et al. 2018).
//!
//! Each minimises ½ (Q(S, A) − R − γ (min Q⁻(S', A') + bonus))², where the rule chooses A'.

use valiter_env::{Archive, copy};
use valiter_nn::{Network, Pass, Trainer, Update};
use valiter_parallel::{fold, map};

use super::ADVICE;
use crate::off_policy::Minibatch;
use crate::settings::CriticSettings;
use crate::{Result, Settings, neural};

pub struct Critics {
    pub all: Vec<QCritic>,
    settings: CriticSettings,
    /// The numbers in an action.
    width: usize,
    taken: Vec<f32>,
    targets: Vec<f32>,
    /// For each row, the critic with the lowest value, and that value.
    lowest: Vec<(usize, f32)>,
    /// The lowest value of each row, as last asked for, and its slope by each entry of the action.
    pub values: Vec<f32>,
    pub slopes: Vec<f32>,
}

pub struct QCritic {
    pub trainer: Trainer,
    pub target: Network,
    values: Vec<f32>,
    slopes: Vec<f32>,
    errors: Vec<f32>,
}

/// The rows of a minibatch as critics read them: inputs of the actor's, and an action for each.
pub type StateActions<'a> = (&'a Pass, &'a [f32]);

impl Critics {
    pub fn new(
        networks: impl IntoIterator<Item = Network>,
        width: usize,
        settings: &Settings,
    ) -> Self {
        let (values, slopes) =
            (vec![0.0; settings.batch_size], vec![0.0; settings.batch_size * width]);
        let critic = |network: Network| QCritic {
            target: network.clone(),
            trainer: neural::trainer(network, values.len(), settings),
            values: values.clone(),
            slopes: slopes.clone(),
            errors: values.clone(),
        };
        let (all, taken, targets) =
            (networks.into_iter().map(critic).collect(), slopes.clone(), values.clone());
        let lowest = vec![(0, 0.0); values.len()];
        Self { all, settings: settings.into(), width, taken, targets, lowest, values, slopes }
    }

    /// Takes step number `count` from the `observations`, towards the targets that follow from the
    /// successors `ahead` and each row's `bonus`. Returns the mean loss.
    pub fn fit(
        &mut self,
        (minibatch, count): (Minibatch<'_>, u64),
        observations: &Pass,
        ahead: StateActions<'_>,
        bonus: impl Fn(usize) -> f32,
    ) -> Result<f32> {
        map(&mut self.all, |critic| critic.evaluate(true, ahead));
        for (row, ((step, _), taken)) in
            minibatch.iter().zip(self.taken.chunks_exact_mut(self.width)).enumerate()
        {
            self.targets[row] = minibatch.target(&step, lowest(&self.all, row).1 + bonus(row));
            copy(step.continuous_action(), taken);
        }

        let (update, share) = (minibatch.update(count), (self.targets.len() as f32).recip());
        let update = Update { rate: update.rate * self.settings.critic_rate as f32, ..update };
        let step = |critic: &mut QCritic| -> Result<f32> {
            critic.evaluate(false, (observations, &self.taken));
            let mut loss = 0.0;
            for (row, (&(_, weight), delta)) in
                minibatch.picks.iter().zip(critic.trainer.pass.deltas()).enumerate()
            {
                let error = critic.values[row] - self.targets[row];
                (critic.errors[row], delta[0]) = (error, weight * share * error);
                loss += 0.5 * weight * share * error * error;
            }
            neural::ensure_finite(critic.trainer.backward(), minibatch.steps, ADVICE)?;
            critic.trainer.step(update);
            Ok(loss)
        };
        let total = fold(&mut self.all, step, Result::Ok(0.0), |total, loss| Ok(total? + loss?));
        Ok(total? / self.all.len() as f32)
    }

    /// Sets the `values` and the `slopes` of the `chosen` actions, by the lowest of the first `count`
    /// critics. Each row goes back through that critic alone.
    pub fn differentiate_actions(&mut self, count: usize, chosen: StateActions<'_>) {
        let (critics, width) = (&mut self.all[..count], self.width);
        map(&mut *critics, |critic| critic.evaluate(false, chosen));
        self.lowest.iter_mut().enumerate().for_each(|(row, it)| *it = lowest(critics, row));
        let lowest = &self.lowest;
        map(critics.iter_mut().enumerate(), |(index, critic)| {
            let Trainer { network, pass, .. } = &mut critic.trainer;
            pass.deltas().zip(lowest).for_each(|(delta, it)| delta[0] = f32::from(it.0 == index));
            network.input_gradient(pass, width, &mut critic.slopes);
        });
        for (row, (&(index, value), slopes)) in
            lowest.iter().zip(self.slopes.chunks_exact_mut(width)).enumerate()
        {
            self.values[row] = value;
            copy(&critics[index].slopes[row * width..][..width], slopes);
        }
    }

    /// Moves the target networks a share τ of the way, and returns τ.
    pub fn refresh(&mut self) -> f32 {
        let tau = self.settings.tau as f32;
        map(&mut self.all, |critic| critic.target.move_towards(&critic.trainer.network, tau));
        tau
    }

    /// The mean size of each row's TD errors.
    pub fn errors(&self) -> impl Iterator<Item = f32> {
        let sum = |row: usize| self.all.iter().map(|it| it.errors[row].abs()).sum::<f32>();
        (0..self.values.len()).map(move |row| sum(row) / self.all.len() as f32)
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        for critic in &mut self.all {
            neural::persist(&mut critic.trainer, "critic", archive);
            archive.section("target", |archive| archive.slice(critic.target.parameters_mut()));
        }
    }
}

/// The first of the `critics` with the lowest value for a row, and that value.
#[inline]
fn lowest(critics: &[QCritic], row: usize) -> (usize, f32) {
    let values = critics.iter().map(|critic| critic.values[row]).enumerate();
    let lower = |a: (usize, f32), b: (usize, f32)| std::hint::select_unpredictable(b.1 < a.1, b, a);
    values.reduce(lower).unwrap_or_default()
}

impl QCritic {
    /// Sets the `values` of these rows, by the `target` network or the learning one.
    fn evaluate(&mut self, target: bool, (observations, actions): StateActions<'_>) {
        let (Trainer { network, pass, .. }, rows) = (&mut self.trainer, self.values.len());
        let width = actions.len() / rows;
        pass.fill(rows, |row, input| {
            let (seen, action) = input.split_at_mut(input.len() - width);
            copy(observations.filled_input(row), seen);
            copy(&actions[row * width..][..width], action);
        });
        if target { &self.target } else { &*network }.forward(pass, rows);
        self.values.iter_mut().zip(pass.outputs()).for_each(|(value, output)| *value = output[0]);
    }
}
