//! Average reward where the gain is 0 or tiny: episodes, rare prizes and rare exits.

use num_traits::{ToPrimitive, Zero};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use valiter_mdp::{Criterion, Mdp, Method, Options, Policy, solve};

use crate::enumeration::{assert_bias, best, chosen};
use crate::large::model;
use crate::oracle::{Exact, Process, distance, exact};
use crate::small::{Rng, policies, seeds};

fn average() -> Options {
    Options { criterion: Some(Criterion::Average), ..Options::default() }
}

/// Few pairs pay, most outcomes are rare, and some states absorb or end.
fn sparse(rng: &mut Rng) -> Mdp {
    let states = rng.random_range(3..=6);
    let prizes: &[f64] = [&[1.0][..], &[-1.0], &[1.0, -3.0]].choose(rng).unwrap();
    model(states, |state| {
        let action = |rng: &mut Rng, absorbs: bool| {
            let reward = if rng.random_bool(0.3) { *prizes.choose(rng).unwrap() } else { 0.0 };
            let rare: Vec<f64> = (0..rng.random_range(0..3))
                .map(|_| 0.4 * 0.1_f64.powi(rng.random_range(0..14)))
                .collect();
            let chances = [1.0 - rare.iter().sum::<f64>()].into_iter().chain(rare);
            let next = |rng: &mut Rng| if absorbs { state } else { rng.random_range(0..states) };
            (reward, chances.map(|chance| (next(rng), chance)).collect())
        };
        match rng.random_range(0..8) {
            0 if state > 0 => vec![],
            1 => vec![action(rng, true)],
            _ => (0..rng.random_range(1..=2)).map(|_| action(rng, false)).collect(),
        }
    })
}

#[test]
fn rare_prizes_and_rare_exits() {
    for (seed, mut rng) in seeds(600) {
        let (mdp, case) = (sparse(&mut rng), format!("seed {seed}"));
        let gains = |policy: &Policy| Process::new(&mdp, policy).gain_and_bias().0;
        let truth = best(&mdp, policies(&mdp).iter().map(gains));
        let found = solve(&mdp, &average()).expect(&case);
        let (earned, bias) = chosen(&mdp, &found).gain_and_bias();
        for (state, &gain) in found.gain.iter().flatten().enumerate() {
            let bound = found.gain_bound(state);
            assert!(distance(gain, &truth[state]) <= bound && bound <= 1e-6, "{case}");
            assert!(distance(gain, &earned[state]) <= 2.0 * bound, "{case}");
        }
        assert_bias(&found, &bias, &case);
        let start = mdp.start();
        let truth: Exact = start.iter().zip(&truth).map(|(&share, gain)| exact(share) * gain).sum();
        let (bound, size) = (found.start_bound(&start), truth.to_f64().unwrap().abs());
        let cancels = mdp.rewards().contains(&1.0) && mdp.rewards().contains(&-3.0);
        let allowed =
            if cancels || truth.is_zero() { 1e-14_f64.max(1e-6 * size) } else { 1e-6 * size };
        assert!(bound <= allowed, "{case}: {size:e} ± {bound:e}");
    }
}

/// A slippery walk with a pit at the left and a goal at the right. Standing still is free.
fn walk(length: usize, step: f64) -> Mdp {
    model(length + 1, |state| {
        let prize = if state + 1 == length { 0.75 } else { 0.0 };
        let slide = |forth: f64| vec![(state + 1, forth), (state.max(1) - 1, 1.0 - forth)];
        let actions = [(step, vec![(state, 1.0)]), (step, slide(0.0)), (step + prize, slide(0.75))];
        actions.into_iter().filter(|_| state % length != 0).collect()
    })
}

#[test]
fn in_an_episode_the_gain_is_zero_and_the_bias_is_the_total_reward() {
    for step in [0.0, -1e-4] {
        let mdp = walk(40, step);
        let (found, total) =
            (solve(&mdp, &average()).unwrap(), solve(&mdp, &Options::with_gamma(1.0)).unwrap());
        assert_eq!(found.gain, Some(vec![0.0; 41]));
        assert_eq!(found.policy, total.policy);
        assert!(found.values.iter().zip(&total.values).all(|(a, b)| (a - b).abs() < 1e-6));
        assert!(found.sweeps < 100, "{}", found.sweeps);
    }
}

/// The gambler's ruin, in which whoever wins earns 0.5 a step for ever, by turns.
#[test]
fn a_gain_against_long_odds_has_six_digits() {
    for (goal, has_choice) in [(25, false), (25, true), (40, true), (90, false)] {
        let mut mdp = model(goal + 2, |state| match state {
            0 => vec![(0.0, vec![(0, 1.0)])],
            _ if state >= goal => {
                vec![((state - goal) as f64, vec![(goal, 0.5), (goal + 1, 0.5)])]
            }
            _ => [0.125, 0.0625][..1 + usize::from(has_choice)]
                .iter()
                .map(|&wins| (0.0, vec![(state + 1, wins), (state - 1, 1.0 - wins)]))
                .collect(),
        });
        let start = Vec::from_iter((0..goal + 2).map(|state| f64::from(state == 1)));
        mdp.set_start(start.clone()).unwrap();
        let (found, truth) =
            (solve(&mdp, &average()).unwrap(), 3.0 / (7_f64.powi(goal as i32) - 1.0));
        let (gain, bound) = (found.start_value(&start), found.start_bound(&start));
        assert!((gain - truth).abs() <= bound + 1e-14 * truth, "{gain:e} for {truth:e}");
        assert!(bound <= 1e-6 * truth, "{goal}: {gain:e} ± {bound:e}");
    }
}

#[test]
fn the_sweeps_of_separate_classes_do_not_add_up() {
    for actions in [1, 2] {
        let pairs = model(400, |state| {
            let swap = |by: usize| ((state + by) as f64, vec![(state, 0.5), (state ^ 1, 0.5)]);
            (0..actions).map(swap).collect()
        });
        let few = Options { method: Method::ValueIteration, max_sweeps: Some(500), ..average() };
        let gain = solve(&pairs, &few).unwrap().gain.unwrap();
        assert!((gain[399] - 397.5 - actions as f64).abs() < 1e-6);
    }
}

/// Two random halves pay 0 and 1, and each step crosses with the same small chance.
#[test]
fn weakly_linked_halves_have_their_bias() {
    let (half, mut rng) = (3000, Rng::seed_from_u64(0));
    for link in [1e-3, 1e-7] {
        let mdp = model(2 * half, |state| {
            let (side, stays) = (state / half, (1.0 - link) / 4.0);
            let moves = [(side, stays); 4].into_iter().chain([(1 - side, link)]);
            let next =
                moves.map(|(side, chance)| (side * half + rng.random_range(0..half), chance));
            vec![(side as f64, next.collect())]
        });
        let (found, truth) = (solve(&mdp, &average()).unwrap(), 0.25 / link);
        assert!((found.gain.as_ref().unwrap()[0] - 0.5).abs() <= found.bound);
        let bound = found.value_bound(0);
        assert!(
            (found.values[0] + truth).abs() <= bound + 1e-15 * truth && bound < 1e-5,
            "{bound}"
        );
    }
}
