//! A distribution over the states, carried forward by steps or through continuous time. Nothing is
//! subtracted, so every entry keeps its digits.

use crate::error::{Result, refuse};
use crate::task::Task;
use crate::{Mdp, Policy};

/// So many expected jumps of the uniformised chain are taken at once; e^−x must not underflow.
const MOST_AT_ONCE: f64 = 600.0;
/// Beyond this many, the roundings could add up to the sixth digit.
const MOST_JUMPS: f64 = 1e8;

/// The episodes that go on in each state, and those that have ended there.
#[derive(Clone, PartialEq)]
pub struct Forward {
    pub going: Vec<f64>,
    ended: Vec<f64>,
    spare: Vec<f64>,
}

impl Forward {
    pub fn new(start: Vec<f64>) -> Self {
        Self { ended: vec![0.0; start.len()], spare: vec![0.0; start.len()], going: start }
    }

    pub fn distribution(&self) -> impl Iterator<Item = f64> {
        self.going.iter().zip(&self.ended).map(|(going, ended)| going + ended)
    }

    pub fn step(&mut self, mdp: &Mdp, policy: &Policy, task: &mut Task) -> Result<()> {
        for (state, mass) in self.going.iter_mut().map(std::mem::take).enumerate() {
            if mass > 0.0 && mdp.rows.is_terminal(state) {
                self.ended[state] += mass;
            } else if mass > 0.0 {
                for (pair, weight) in policy.taken(&mdp.rows, state) {
                    spread(mdp, pair, mass * weight, &mut self.spare, &mut self.ended);
                }
            }
        }
        std::mem::swap(&mut self.going, &mut self.spare);
        task.worked(mdp.outcome_count())
    }
}

/// Hands the `mass` that takes `pair` to its outcomes.
#[inline]
fn spread(mdp: &Mdp, pair: usize, mass: f64, going: &mut [f64], ended: &mut [f64]) {
    if !mdp.rows.ends {
        return mdp.rows.entries(pair).for_each(|(next, chance)| going[next] += mass * chance);
    }
    for outcome in mdp.outcomes(pair) {
        let place = if outcome.terminated { &mut *ended } else { &mut *going };
        place[outcome.next as usize] += mass * outcome.probability;
    }
}

/// The same in continuous time, by uniformisation (Jensen, 1953). An action is drawn on each arrival
/// and kept until the next jump, so the mass lies on the pairs.
pub struct Jumps<'a> {
    mdp: &'a Mdp,
    policy: &'a Policy,
    /// The mass of each pair, and then what has ended in each state.
    masses: Vec<f64>,
    /// The least mean sojourn of any pair that is taken.
    shortest: f64,
}

impl<'a> Jumps<'a> {
    pub fn new(mdp: &'a Mdp, policy: &'a Policy, start: &[f64]) -> Self {
        let masses = vec![0.0; mdp.pair_count() + start.len()];
        let mut jumps = Self { mdp, policy, masses: Vec::new(), shortest: f64::INFINITY };
        let taken = (0..start.len()).flat_map(|state| policy.taken(&mdp.rows, state));
        jumps.shortest = taken.map(|(pair, _)| jumps.sojourn(pair)).fold(f64::INFINITY, f64::min);
        jumps.masses = jumps.arrive(start, masses);
        jumps
    }

    fn sojourn(&self, pair: usize) -> f64 {
        self.mdp.clock().times().map_or(1.0, |times| times[self.mdp.rows.outcomes(pair).start])
    }

    fn arrive(&self, arrivals: &[f64], mut masses: Vec<f64>) -> Vec<f64> {
        for (state, &mass) in arrivals.iter().enumerate().filter(|it| *it.1 > 0.0) {
            if self.mdp.rows.is_terminal(state) {
                masses[self.mdp.pair_count() + state] += mass;
            }
            self.policy
                .taken(&self.mdp.rows, state)
                .for_each(|(pair, it)| masses[pair] += mass * it);
        }
        masses
    }

    /// Lets `time` pass, and returns the distribution then.
    pub fn after(&mut self, time: f64, task: &mut Task) -> Result<Vec<f64>> {
        let (mdp, expected) = (self.mdp, time / self.shortest);
        if expected > MOST_JUMPS {
            refuse!(
                "a time of {time} holds over {MOST_JUMPS:e} jumps; ask for the long run instead"
            );
        }
        let (rounds, mut arrivals) =
            ((expected / MOST_AT_ONCE).ceil(), vec![0.0; mdp.states().len()]);
        for _ in 0..rounds as u64 {
            let (mean, mut now) = (expected / rounds, self.masses.clone());
            let (mut chance, mut count) = ((-mean).exp(), 0.0);
            self.masses.fill(0.0);
            while chance > 1e-290 || count < mean {
                self.masses.iter_mut().zip(&now).for_each(|(sum, mass)| *sum += chance * mass);
                let (going, ended) = now.split_at_mut(mdp.pair_count());
                arrivals.fill(0.0);
                for (pair, mass) in going.iter_mut().enumerate().filter(|it| *it.1 > 0.0) {
                    let sojourn = self.sojourn(pair);
                    spread(mdp, pair, *mass * (self.shortest / sojourn), &mut arrivals, ended);
                    *mass *= (sojourn - self.shortest) / sojourn;
                }
                now = self.arrive(&arrivals, now);
                count += 1.0;
                chance *= mean / count;
                task.worked(mdp.outcome_count())?;
            }
        }
        let (going, ended) = self.masses.split_at(mdp.pair_count());
        Ok(ended
            .iter()
            .enumerate()
            .map(|(s, it)| going[mdp.pairs(s)].iter().fold(*it, |a, b| a + b))
            .collect())
    }
}
