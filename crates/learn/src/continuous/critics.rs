//! Two critics Q(S, A), each with a target network and a thread (Fujimoto et al. 2018).
//!
//! Each minimises ½ (Q(S, A) − R − γ (min Q⁻(S', A') + bonus))², where the rule chooses A'.

use valiter_env::{Archive, copy};
use valiter_nn::{Network, Pair, Pass, Update};

use super::ADVICE;
use crate::neural::{self, Trainee};
use crate::off_policy::Minibatch;
use crate::{Result, Settings, rules};

pub struct Critics {
    pub both: [Critic; 2],
    /// The numbers in an action.
    width: usize,
    taken: Vec<f32>,
    targets: Vec<f32>,
}

#[repr(align(128))]
pub struct Critic {
    pub trainee: Trainee,
    pub target: Network,
    /// Each row's value, as last asked for.
    pub values: Vec<f32>,
    /// The slope of that value by each entry of the action.
    pub slopes: Vec<f32>,
    errors: Vec<f32>,
}

/// Some rows of a minibatch as critics read them: inputs of the actor's, and an action for each.
pub type Pairs<'a> = (&'a Pass, &'a [f32]);

impl Critics {
    pub fn new(networks: [Network; 2], width: usize, settings: &Settings) -> Self {
        let rows = settings.batch_size;
        let critic = |network: Network| Critic {
            target: network.clone(),
            trainee: Trainee::new(network, rows, settings),
            values: vec![0.0; rows],
            slopes: vec![0.0; rows * width],
            errors: vec![0.0; rows],
        };
        Self {
            both: networks.map(critic),
            width,
            taken: vec![0.0; rows * width],
            targets: vec![0.0; rows],
        }
    }

    /// Sets the targets, from the successors with their actions, and each row's `bonus`.
    pub fn aim(
        &mut self,
        pair: &mut Pair,
        minibatch: Minibatch<'_>,
        ahead: Pairs<'_>,
        bonus: impl Fn(usize) -> f32,
    ) {
        let [first, second] = &mut self.both;
        pair.join(|| first.evaluate(true, ahead), || second.evaluate(true, ahead));
        let per_unit = minibatch.unit.recip();
        let (largest, actions) =
            (minibatch.settings.largest_reward(), self.taken.chunks_exact_mut(self.width));
        for (row, (&(slot, _), taken)) in minibatch.picks.iter().zip(actions).enumerate() {
            let transition = minibatch.replay.get(slot);
            let reward = (f64::from(transition.reward) * per_unit).clamp(-largest, largest);
            let ahead = first.values[row].min(second.values[row]) + bonus(row);
            self.targets[row] =
                rules::target(reward, transition.discount.into(), ahead.into()) as f32;
            copy(transition.continuous_action(), taken);
        }
    }

    /// Takes step number `count` towards the targets, from the `observations`, and returns the mean
    /// loss. Then each critic does what is `next`, on its own thread, given its number.
    pub fn fit(
        &mut self,
        pair: &mut Pair,
        (minibatch, count): (Minibatch<'_>, u64),
        observations: &Pass,
        next: impl Fn(&mut Critic, usize) + Sync,
    ) -> Result<f32> {
        let update = super::update(count, minibatch);
        let update = Update { rate: update.rate * minibatch.settings.critic_rate as f32, ..update };
        let (taken, targets) = ((observations, &self.taken[..]), &self.targets);
        let work = |critic: &mut Critic, number| {
            let loss = critic.differentiate(taken, targets, minibatch.picks);
            neural::ensure_finite(critic.trainee.squares(), minibatch.steps, ADVICE)?;
            critic.trainee.step(Some(update));
            next(critic, number);
            Result::Ok(loss)
        };
        let [first, second] = &mut self.both;
        let losses = pair.join(|| work(first, 0), || work(second, 1));
        Ok(0.5 * (losses.0? + losses.1?))
    }

    /// The mean size of each row's two TD errors.
    pub fn errors(&self) -> impl Iterator<Item = f32> {
        let [first, second] = &self.both;
        first.errors.iter().zip(&second.errors).map(|(one, other)| 0.5 * (one.abs() + other.abs()))
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        for critic in &mut self.both {
            critic.trainee.persist(archive);
            archive.slice(critic.target.parameters_mut());
        }
    }
}

impl Critic {
    /// Sets the `values` of these pairs, by the `target` network or the learning one.
    fn evaluate(&mut self, target: bool, (observations, actions): Pairs<'_>) {
        let (Trainee { network, pass, .. }, rows) = (&mut self.trainee, self.values.len());
        let pairs = observations.filled_inputs().zip(actions.chunks_exact(actions.len() / rows));
        for ((observation, action), input) in pairs.zip(pass.inputs()) {
            let (seen, rest) = input.split_at_mut(observation.len());
            copy(observation, seen);
            copy(action, &mut rest[..action.len()]);
        }
        if target { &self.target } else { &*network }.forward(pass, rows);
        self.values.iter_mut().zip(pass.outputs()).for_each(|(value, output)| *value = output[0]);
    }

    fn differentiate(&mut self, taken: Pairs<'_>, targets: &[f32], picks: &[(usize, f32)]) -> f32 {
        self.evaluate(false, taken);
        let (share, mut loss) = ((picks.len() as f32).recip(), 0.0);
        for (row, (&(_, weight), delta)) in picks.iter().zip(self.trainee.pass.deltas()).enumerate()
        {
            let error = self.values[row] - targets[row];
            (self.errors[row], delta[0]) = (error, weight * share * error);
            loss += 0.5 * weight * share * error * error;
        }
        self.trainee.backpropagate(0);
        loss
    }

    /// Sets the `values` and the `slopes` of the actor's own actions.
    pub fn advise(&mut self, chosen: Pairs<'_>) {
        self.evaluate(false, chosen);
        let (Trainee { network, pass, .. }, width) =
            (&mut self.trainee, self.slopes.len() / self.values.len());
        pass.deltas().for_each(|delta| delta[0] = 1.0);
        network.input_gradient(pass, width, &mut self.slopes);
    }

    /// Moves the target network a share `tau` of the way.
    pub fn refresh(&mut self, tau: f64) {
        self.target.move_towards(&self.trainee.network, tau as f32);
    }
}
