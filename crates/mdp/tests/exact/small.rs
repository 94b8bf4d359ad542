//! Small random models, chosen to be awkward: ties, free loops, periods, closed classes and ends.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use valiter_mdp::{Builder, Labels, Mdp, Outcome, Policy};

pub type Rng = Xoshiro256PlusPlus;

/// Distributions whose sums are exactly 1 in binary, so that loops can cancel exactly.
const SPLITS: [&[f64]; 6] =
    [&[1.0], &[1.0], &[0.5, 0.5], &[0.25, 0.75], &[0.125, 0.375, 0.5], &[0.984375, 0.015625]];
const REWARDS: [&[f64]; 6] = [
    &[0.0, 0.0, 0.0, 1.0],
    &[0.0, 0.0, -1.0, -2.0],
    &[-1.0, -2.0, -3.0],
    &[-2.0, -1.0, 0.0, 0.0, 1.0, 2.0],
    &[-5.0, -3.0, -1.0, -1.0, 0.0, 1.0],
    &[-1700.25, -0.5, 0.0, 0.125, 300.0],
];

/// `count` models with their seeds. `VALITER_SEED` moves on to others.
pub fn models(count: u64, inexact: bool) -> impl Iterator<Item = (u64, Mdp, Rng)> {
    seeds(count).map(move |(seed, mut rng)| (seed, model(&mut rng, inexact), rng))
}

pub fn seeds(count: u64) -> impl Iterator<Item = (u64, Rng)> {
    let first = std::env::var("VALITER_SEED").map_or(0, |seed| seed.parse().unwrap());
    // Under this seed's stochastic policy the process takes long to end, and has a bias of 2e7.
    (first..first + count).chain([70_908]).map(|seed| (seed, Rng::seed_from_u64(seed)))
}

fn model(rng: &mut Rng, inexact: bool) -> Mdp {
    let states = rng.random_range(1..=5);
    let rewards = REWARDS.choose(rng).unwrap();
    let (terminal_share, ending_share) =
        *[(0.0, 0.0), (0.3, 0.0), (0.1, 0.15)].choose(rng).unwrap();
    let mut builder = Builder::new(Labels::numbered(states), Labels::numbered(3));
    for state in 0..states {
        if state > 0 && rng.random_bool(terminal_share) {
            continue;
        }
        let sure = rng.random_range(0..3);
        for action in 0..3 {
            if action != sure && rng.random_bool(0.55) {
                continue;
            }
            let reward = *rewards.choose(rng).unwrap();
            let split = match inexact && rng.random_bool(0.3) {
                true => &[0.1, 0.2, 0.7],
                false => *SPLITS.choose(rng).unwrap(),
            };
            for &probability in split {
                let (next, terminated) =
                    (rng.random_range(0..states as u32), rng.random_bool(ending_share));
                builder.add(state, action, Outcome { next, probability, reward, terminated });
            }
        }
    }
    let mut mdp = builder.build().unwrap();
    mdp.minimize = rng.random_bool(0.3);
    mdp
}

/// The same model with 200 actions in each state: copies of its own, most of them made worse.
pub fn crowded(mdp: &Mdp, rng: &mut Rng) -> Mdp {
    let states = mdp.states().len();
    let mut builder = Builder::new(Labels::numbered(states), Labels::numbered(200));
    for (state, pairs) in (0..states).map(|state| (state, mdp.pairs(state))) {
        for (action, pair) in (0..200).rev().zip(pairs.clone().cycle()) {
            let loss = if action + pairs.len() < 200 { rng.random_range(0..64) } else { 0 };
            let change = f64::from(if mdp.minimize { loss } else { -loss }) / 64.0;
            for outcome in mdp.outcomes(pair) {
                builder.add(state, action, Outcome { reward: outcome.reward + change, ..outcome });
            }
        }
    }
    let mut crowded = builder.build().unwrap();
    crowded.minimize = mdp.minimize;
    crowded
}

/// Every deterministic policy.
pub fn policies(mdp: &Mdp) -> Vec<Policy> {
    let mut all = vec![Vec::new()];
    for state in 0..mdp.states().len() {
        let mut actions: Vec<i64> = mdp.pairs(state).map(|pair| mdp.action(pair) as i64).collect();
        actions.resize(actions.len().max(1), -1);
        let extended = |policy: &Vec<i64>| {
            actions.iter().map(|&a| [policy, &[a][..]].concat()).collect::<Vec<_>>()
        };
        all = all.iter().flat_map(extended).collect();
    }
    all.iter().map(|actions| Policy::from_actions(mdp, actions).unwrap()).collect()
}

pub fn stochastic_policy(mdp: &Mdp, rng: &mut Rng) -> Policy {
    let mut weights = vec![0.0; mdp.pair_count()];
    for pairs in (0..mdp.states().len()).map(|state| mdp.pairs(state)).filter(|p| !p.is_empty()) {
        for share in *SPLITS.choose(rng).unwrap() {
            weights[rng.random_range(pairs.clone())] += share;
        }
    }
    Policy::from_pairs(mdp, weights).unwrap()
}
