//! Distributions, visits, gradients and samples, against fractions, closed forms and differences.

use rand::{RngExt, SeedableRng};
use valiter_mdp::{Chain, Criterion, Mdp, Options, Policy, evaluate};

use crate::large::{model, numbered};
use crate::oracle::{Exact, Process, distance, exact};
use crate::small::{Rng, models, stochastic_policy};

fn mean(start: &[f64], values: &[Exact]) -> Exact {
    start.iter().zip(values).map(|(&share, value)| exact(share) * value).sum()
}

fn has_endings(mdp: &Mdp) -> bool {
    (0..mdp.pair_count()).flat_map(|pair| mdp.outcomes(pair)).any(|outcome| outcome.terminated)
}

#[test]
fn small_chains_match_fractions() {
    let options = Options::default();
    for (seed, mdp, mut rng) in models(600, false) {
        let (policy, start) = (stochastic_policy(&mdp, &mut rng), mdp.start());
        let (chain, truth) =
            (Chain::new(&mdp, &policy, &options).unwrap(), Process::new(&mdp, &policy));
        let (stationary, later) =
            (chain.stationary(&start).unwrap(), chain.distribution(&start, 3).unwrap());
        let (visits, classes) = (chain.occupancy(&start, 0.5).unwrap(), chain.classes().unwrap());
        for shares in [&stationary, &later] {
            assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-10, "seed {seed}");
        }
        for state in 0..start.len() {
            let counting = truth.counting(state);
            let is_recurrent = classes.iter().any(|class| class.states.contains(&(state as u32)));
            assert_eq!(is_recurrent, truth.recurrent()[state], "seed {seed}");
            if !mdp.pairs(state).is_empty() {
                assert!(
                    distance(visits[state], &mean(&start, &counting.discounted(&exact(0.5))))
                        < 1e-12
                );
            }
            if !has_endings(&mdp) {
                let share = mean(&start, &counting.gain_and_bias().0);
                assert!(distance(stationary[state], &share) < 1e-11, "seed {seed}");
                let step = |chances: Vec<Exact>, _| {
                    let after =
                        |row: &Vec<Exact>| row.iter().zip(&chances).map(|(p, c)| p * c).sum();
                    truth.matrix.iter().map(after).collect()
                };
                assert!(
                    distance(later[state], &mean(&start, &(0..3).fold(counting.rewards, step)))
                        < 1e-14
                );
            }
        }
    }
}

#[test]
fn periods() {
    for (lengths, period) in [([4, 6], 2), ([3, 9], 3), ([4, 5], 1)] {
        // Two cycles through state 0, the shorter of which skips the first states of the longer.
        let [short, long] = lengths;
        let mdp = model(long, |state| match state {
            0 => vec![(0.0, vec![(1, 0.5), (1 + long - short, 0.5)])],
            _ => vec![(0.0, vec![((state + 1) % long, 1.0)])],
        });
        let (policy, options) = (Policy::uniform(&mdp), Options::default());
        assert_eq!(
            Chain::new(&mdp, &policy, &options).unwrap().classes().unwrap()[0].period,
            period
        );
    }
}

fn stationary(mdp: &Mdp) -> Vec<f64> {
    let (policy, options) = (Policy::uniform(mdp), Options::default());
    Chain::new(mdp, &policy, &options).unwrap().stationary(&mdp.start()).unwrap()
}

#[test]
fn two_wells_share_the_time_however_high_the_barrier() {
    // Each half drifts away from the middle, whose share is far below the smallest float.
    let last = 4001;
    let wells = model(last + 1, |state| {
        let up = if state <= last / 2 { 0.25 } else { 0.75 };
        vec![(0.0, vec![(state.saturating_sub(1), 1.0 - up), (last.min(state + 1), up)])]
    });
    let shares = stationary(&wells);
    for depth in [0, 1, 300] {
        let truth = (1.0_f64 / 3.0).powi(depth as i32 + 1);
        assert!(
            (shares[depth] / truth - 1.0).abs() < 1e-11
                && (shares[last - depth] / truth - 1.0).abs() < 1e-11
        );
    }
}

#[test]
fn large_chains_balance() {
    // Two independent queues have geometric shares. Reversing the numbers' digits scatters them.
    let side = 128;
    let queues = |cell: usize| {
        let (x, y) = (cell / side, cell % side);
        let at = |x: usize, y: usize| x.min(side - 1) * side + y.min(side - 1);
        let steps =
            [at(x + 1, y), at(x.saturating_sub(1), y), at(x, y + 1), at(x, y.saturating_sub(1))];
        vec![(0.0, steps.into_iter().zip([0.24, 0.26, 0.2, 0.3]).collect())]
    };
    let share = |ratio: f64, level: usize| {
        ratio.powi(level as i32) * (1.0 - ratio) / (1.0 - ratio.powi(128))
    };
    for scatter in [|cell: usize| cell, |cell: usize| cell.reverse_bits() >> (usize::BITS - 14)] {
        let numbers: Vec<usize> = (0..side * side).map(scatter).collect();
        let shares = stationary(&numbered(&numbers, queues));
        let error = |cell: usize| {
            (shares[numbers[cell]]
                - share(12.0 / 13.0, cell / side) * share(2.0 / 3.0, cell % side))
            .abs()
        };
        let total: f64 = (0..side * side).map(error).sum();
        assert!(total < 1e-8, "{total}");
    }

    let mut rng = Rng::seed_from_u64(0);
    let random =
        model(5000, |_| vec![(0.0, (0..8).map(|_| (rng.random_range(0..5000), 0.125)).collect())]);
    let shares = stationary(&random);
    let mut surplus = shares.clone();
    for (state, share) in shares.iter().enumerate() {
        random.outcomes(state).for_each(|o| surplus[o.next as usize] -= share * o.probability);
    }
    assert!(surplus.iter().map(|entry| entry.abs()).sum::<f64>() < 1e-12);
}

/// Independent units that fail and are repaired, with each state's share in closed form.
fn units(rates: &[(f64, f64)]) -> (Mdp, Vec<f64>) {
    let chance = |state: usize, unit: usize| [rates[unit].0, rates[unit].1][state >> unit & 1];
    let (states, units) = (1 << rates.len(), 0..rates.len());
    let mdp = model(states, |state| {
        let mut row =
            Vec::from_iter(units.clone().map(|unit| (state ^ 1 << unit, chance(state, unit))));
        row.push((state, 1.0 - row.iter().map(|it| it.1).sum::<f64>()));
        vec![(0.0, row)]
    });
    let own = |state: usize, unit: usize| chance(!state, unit) / (rates[unit].0 + rates[unit].1);
    (mdp, (0..states).map(|state| units.clone().map(|unit| own(state, unit)).product()).collect())
}

#[test]
fn rare_shares_keep_their_digits() {
    let seldom_mixing = [&[(1e-14, 3e-14)][..], &[(0.02, 0.06); 10]].concat();
    for rates in [&[(1e-10, 0.08); 9][..], &seldom_mixing, &[(0.07, 0.08); 12]] {
        let (mdp, truth) = units(rates);
        let mut pairs = stationary(&mdp).into_iter().zip(truth);
        assert!(pairs.all(|(share, truth)| (share / truth - 1.0).abs() < 1e-9), "{rates:?}");
    }
}

#[test]
fn a_chain_too_large_to_eliminate_is_right_within_its_bound_or_refused() {
    let options = Options::default();
    let (mdp, truth) = units(&[(0.002, 0.05); 15]);
    let policy = Policy::uniform(&mdp);
    let chain = Chain::new(&mdp, &policy, &options).unwrap();
    // From the stationary distribution, the visits are a multiple of it.
    let visits = chain.occupancy(&truth, 0.875).unwrap().into_iter().map(|visits| visits / 8.0);
    for found in [chain.stationary(&truth).unwrap(), visits.collect()] {
        assert!(found.iter().zip(&truth).all(|(&it, truth)| (it - truth).abs() <= chain.bound(it)));
    }

    let (mdp, truth) = units(&[&[(1e-20, 3e-20)][..], &[(0.05, 0.05); 14]].concat());
    let policy = Policy::uniform(&mdp);
    let refusal = Chain::new(&mdp, &policy, &options).unwrap().stationary(&truth).unwrap_err();
    assert!(refusal.to_string().contains("too large for elimination"));
}

#[test]
fn the_gradient_matches_finite_differences() {
    let average = Options { criterion: Some(Criterion::Average), ..Options::default() };
    let mut checked = [0; 3];
    for (seed, mdp, mut rng) in models(300, false) {
        let preferences: Vec<f64> =
            (0..mdp.pair_count()).map(|_| rng.random_range(-1.0..1.0)).collect();
        let softmax = |nudged: usize, by: f64| {
            let weight =
                |pair: usize| (preferences[pair] + if pair == nudged { by } else { 0.0 }).exp();
            let of_state = |state| {
                let total: f64 = mdp.pairs(state).map(weight).sum();
                mdp.pairs(state).map(move |pair| weight(pair) / total)
            };
            Policy::from_pairs(&mdp, (0..mdp.states().len()).flat_map(of_state).collect()).unwrap()
        };
        let (policy, start) = (softmax(0, 0.0), mdp.start());
        for (options, count) in
            [Options::with_gamma(0.9), Options::with_gamma(1.0), average.clone()]
                .iter()
                .zip(&mut checked)
        {
            let chain = Chain::new(&mdp, &policy, options).unwrap();
            let gradient =
                evaluate(&mdp, &policy, options).and_then(|found| chain.gradient(&start, &found));
            for (pair, slope) in gradient.unwrap_or_default().into_iter().enumerate() {
                let objective = |by| {
                    let found = evaluate(&mdp, &softmax(pair, by), options).unwrap();
                    found.gain.as_ref().map_or(found.mean(&start), |gain| gain[0])
                };
                let difference = (objective(1e-3) - objective(-1e-3)) / 2e-3;
                assert!(
                    (slope - difference).abs() < 1e-5 * (1.0 + slope.abs()) + 1e-4,
                    "seed {seed}: {slope} {difference}"
                );
                *count += 1;
            }
        }
    }
    assert!(checked.iter().all(|&count| count > 200), "{checked:?}");
}

#[test]
fn samples_follow_their_probabilities_and_average_to_the_value() {
    const EPISODES: usize = 4000;
    for (seed, mdp, mut rng) in models(40, false) {
        let (policy, start) = (stochastic_policy(&mdp, &mut rng), mdp.start());
        let options = Options { horizon: Some(3), ..Options::with_gamma(0.5) };
        let chain = Chain::new(&mdp, &policy, &options).unwrap();
        let paths = chain.sample(&start, 3, rng.random()).unwrap().take(EPISODES);
        let paths: Vec<_> = paths.map(Result::unwrap).collect();

        let first = &paths[0];
        let share = paths
            .iter()
            .filter(|p| {
                p.states.starts_with(&first.states) && p.actions.starts_with(&first.actions)
            })
            .count();
        let chance = first.log_probability.exp();
        assert!((share as f64 / EPISODES as f64 - chance).abs() < 0.04, "seed {seed}");

        let average = paths.iter().map(|path| path.returns(0.5)[0]).sum::<f64>() / EPISODES as f64;
        let widest = 1.75 * mdp.rewards().iter().fold(0.0, |most, r| r.abs().max(most));
        let value = evaluate(&mdp, &policy, &options).unwrap().mean(&start);
        assert!((average - value).abs() <= 5.0 * widest / (EPISODES as f64).sqrt(), "seed {seed}");
    }
}
