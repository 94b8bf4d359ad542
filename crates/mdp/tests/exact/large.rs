//! Models large enough to take each of `auto`'s paths, against plain value iteration written here.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use valiter_mdp::{
    Builder, Criterion, Labels, Mdp, Method, Options, Outcome, Policy, evaluate, solve,
};

use crate::small::Rng;

/// The actions of one state: each a reward, and next states with their probabilities.
pub type Actions = Vec<(f64, Vec<(usize, f64)>)>;

/// The model whose states have these `actions`, and are numbered as `numbers` says.
pub fn numbered(numbers: &[usize], mut actions: impl FnMut(usize) -> Actions) -> Mdp {
    let mut builder = Builder::new(Labels::numbered(numbers.len()), Labels::numbered(80));
    for (state, &number) in numbers.iter().enumerate() {
        for (action, (reward, outcomes)) in actions(state).into_iter().enumerate() {
            for (next, probability) in outcomes {
                let next = numbers[next] as u32;
                builder.add(
                    number,
                    action,
                    Outcome { next, probability, reward, terminated: false },
                );
            }
        }
    }
    builder.build().unwrap()
}

pub fn model(states: usize, actions: impl FnMut(usize) -> Actions) -> Mdp {
    numbered(&Vec::from_iter(0..states), actions)
}

fn moves(side: usize, cell: usize) -> [usize; 4] {
    let (row, column) = (cell / side, cell % side);
    let at = |row: usize, column: usize| row.min(side - 1) * side + column.min(side - 1);
    [
        at(row + 1, column),
        at(row, column + 1),
        at(row.saturating_sub(1), column),
        at(row, column.saturating_sub(1)),
    ]
}

/// One model of each shape, in their natural order and shuffled.
fn shapes(states: usize, seed: u64) -> Vec<(&'static str, Mdp)> {
    shapes_among(states, seed, &[])
}

/// The shapes that are `named`, or all if none is.
pub fn shapes_among(states: usize, seed: u64, named: &[&str]) -> Vec<(&'static str, Mdp)> {
    let (mut rng, side) = (Rng::seed_from_u64(seed), states.isqrt());
    let (mut all, mut numbers) = (Vec::new(), Vec::from_iter(0..side * side));
    let last = numbers.len() - 1;
    for _ in 0..2 {
        let mut add = |name, actions: &dyn Fn(usize, &mut Rng) -> Actions| {
            if named.is_empty() || named.contains(&name) {
                all.push((name, numbered(&numbers, |state| actions(state, &mut rng))));
            }
        };
        add("random", &|_, rng| {
            let row =
                |rng: &mut Rng| [0.5, 0.25, 0.125, 0.125].map(|p| (rng.random_range(0..=last), p));
            (0..4).map(|_| (rng.random(), row(rng).to_vec())).collect()
        });
        add("goal", &|cell, rng| {
            let (to, cost) = (moves(side, cell), -rng.random_range(1.0..2.0));
            let slips = |way: usize| {
                vec![(to[way], 0.75), (to[(way + 1) % 4], 0.125), (to[(way + 3) % 4], 0.125)]
            };
            (0..4).filter(|_| cell != last).map(|way| (cost, slips(way))).collect()
        });
        add("diffusion", &|cell, _| {
            let (to, cost) =
                (moves(side, cell), -((cell / side + cell % side) as f64 / side as f64).powi(2));
            let row = |push: f64| {
                to.into_iter().zip([0.25 - push, 0.25 - push, 0.25 + push, 0.25 + push]).collect()
            };
            vec![(cost, row(0.0)), (cost - 0.1, row(0.0625))]
        });
        add("ageing", &|age, _| {
            let older = vec![(last.min(age + 1), 0.9375), (0, 0.0625)];
            vec![(0.0, older), ((age as f64).sqrt(), vec![(0, 1.0)])]
        });
        add("stock", &|stock, _| {
            let order = |amount: usize| {
                let (level, fill) = (last.min(stock + 2 * amount), stock as f64 / last as f64);
                let cost = 10.0 * (2 * amount + 8 * amount.min(1)) as f64 / last as f64;
                let left = (3..7)
                    .zip([0.125, 0.375, 0.375, 0.125])
                    .map(|(sold, p)| (level.saturating_sub(sold), p));
                (fill.sqrt() - fill - cost, left.collect())
            };
            (0..6).map(order).collect()
        });
        add("many actions", &|state, rng| {
            let near = |rng: &mut Rng| (state + last + rng.random_range(0..3)) % (last + 1);
            let reward = (state as f64 / 50.0).sin();
            (0..if states < 2000 { 26 } else { 64 })
                .map(|_| (reward + rng.random::<f64>(), vec![(near(rng), 0.5), (near(rng), 0.5)]))
                .collect()
        });
        add("acyclic", &|state, rng| {
            let later = |rng: &mut Rng| last.min(state + rng.random_range(0..40));
            let action = |_| (rng.random(), vec![(later(rng), 0.75), (later(rng), 0.25)]);
            (0..3).filter(|_| state != last).map(action).collect()
        });
        add("ring", &|state, rng| {
            let ahead =
                |rng: &mut Rng| ((state / side + 1) % side) * side + rng.random_range(0..side);
            let row = |rng: &mut Rng| [0.5, 0.25, 0.25].map(|p| (ahead(rng), p)).to_vec();
            (0..3).map(|_| (rng.random::<f64>().powi(64), row(rng))).collect()
        });
        add("hubs", &|state, rng| {
            let links = if state % 50 == 0 { 64 } else { 1 << rng.random_range(0..3) };
            let row = |rng: &mut Rng| {
                let link = |_| (rng.random_range(0..=last) / 5 * 5, 1.0 / f64::from(links));
                (0..links).map(link).collect()
            };
            (0..2).map(|_| (rng.random(), row(rng))).collect()
        });
        numbers.shuffle(&mut rng);
    }
    all
}

/// The most by which one backup changes `values`, under the best action and under `policy`.
fn residuals(mdp: &Mdp, gamma: f64, values: &[f64], policy: &[i64]) -> (f64, f64) {
    let q = |pair| -> f64 {
        mdp.outcomes(pair)
            .map(|o| o.probability * (o.reward + gamma * values[o.next as usize]))
            .sum()
    };
    let of_state = |state: usize| {
        let best = mdp.pairs(state).map(q).reduce(f64::max).unwrap_or(0.0);
        let chosen = mdp.pair(state, policy[state] as usize).map_or(0.0, q);
        ((best - values[state]).abs(), (chosen - values[state]).abs())
    };
    (0..values.len()).map(of_state).fold((0.0, 0.0), |a, b| (b.0.max(a.0), b.1.max(a.1)))
}

fn gap(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

#[test]
fn every_method_stays_within_its_bound() {
    let mut finishers = Vec::new();
    for (name, mdp) in shapes(2500, 0) {
        for (gamma, fine) in [(0.9, 4e-12), (0.999, 1e-10)] {
            // A residual this small pins the optimum, whichever solver found it.
            let truth =
                solve(&mdp, &Options { tol: Some(fine), ..Options::with_gamma(gamma) }).unwrap();
            assert!(residuals(&mdp, gamma, &truth.values, &truth.policy).0 < 1e-11, "{name}");
            let methods =
                [Method::Auto, Method::ModifiedPolicyIteration, Method::Krylov, Method::Wavefront];
            for (method, tol) in
                methods.into_iter().flat_map(|method| [(method, 1e-2), (method, 1e-6)])
            {
                let options = Options { method, tol: Some(tol), ..Options::with_gamma(gamma) };
                let found = solve(&mdp, &options).unwrap();
                let case = format!("{name}, {gamma}, {method:?}");
                assert!(gap(&found.values, &truth.values) <= found.bound + 1e-8, "{case}");
                let policy = Policy::from_actions(&mdp, &found.policy).unwrap();
                let earned = evaluate(
                    &mdp,
                    &policy,
                    &Options { tol: Some(fine), ..Options::with_gamma(gamma) },
                )
                .unwrap();
                assert!(residuals(&mdp, gamma, &earned.values, &found.policy).1 < 1e-11, "{case}");
                assert!(gap(&found.values, &earned.values) <= 2.0 * found.bound + 1e-8, "{case}");
                finishers.extend((method == Method::Auto).then_some(found.method));
            }
        }
    }
    for method in
        [Method::InPlace, Method::ModifiedPolicyIteration, Method::Krylov, Method::Wavefront]
    {
        assert!(finishers.contains(&method.name()), "auto never ended in {method:?}");
    }
}

#[test]
fn models_that_keep_all_threads_busy_solve_their_equations() {
    for (name, mdp) in shapes_among(40_000, 7, &["ring", "diffusion", "stock", "many actions"]) {
        for gamma in [0.9, 0.99] {
            let found = solve(&mdp, &Options::with_gamma(gamma)).unwrap();
            let (best, chosen) = residuals(&mdp, gamma, &found.values, &found.policy);
            // Values within the bound of the optimum cannot have a larger residual than this.
            assert!(best.max(chosen) <= 4.0 * found.bound && found.bound <= 1e-6, "{name}");
            let fine =
                Options { tol: Some(1e-10), method: Method::Krylov, ..Options::with_gamma(gamma) };
            let truth = solve(&mdp, &fine).unwrap();
            assert!(gap(&found.values, &truth.values) <= found.bound + 1e-10, "{name}, {gamma}");
        }
    }
}

#[test]
fn factorising_agrees_with_iterating() {
    for (name, mdp) in shapes(2500, 1).into_iter().filter(|(name, _)| *name != "random") {
        let (policy, options) = (Policy::uniform(&mdp), Options::with_gamma(0.9999));
        let iterated = evaluate(&mdp, &policy, &options).unwrap();
        let direct =
            evaluate(&mdp, &policy, &Options { method: Method::PolicyIteration, ..options })
                .unwrap();
        assert!(gap(&iterated.values, &direct.values) <= iterated.bound + direct.bound, "{name}");
    }
}

#[test]
fn the_gain_is_the_limit_of_discounting() {
    const LEAK: f64 = 1.0 / (1_u64 << 40) as f64;
    for (name, mdp) in shapes(1600, 2) {
        let options = Options { criterion: Some(Criterion::Average), ..Options::default() };
        let average = solve(&mdp, &options).unwrap();
        let limit = solve(&mdp, &Options::with_gamma(1.0 - LEAK)).unwrap().values;
        let limit: Vec<f64> = limit.iter().map(|value| value * LEAK).collect();
        assert!(average.bound <= 1e-6 && gap(&average.gain.unwrap(), &limit) < 2e-6, "{name}");
    }
}

#[test]
fn total_reward_solves_its_equations() {
    for (_, mdp) in shapes_among(10_000, 3, &["goal"]) {
        for method in [Method::Auto, Method::Krylov] {
            let found = solve(&mdp, &Options { method, ..Options::with_gamma(1.0) }).unwrap();
            let (best, chosen) = residuals(&mdp, 1.0, &found.values, &found.policy);
            // Every step costs 1 or more, so a value limits the steps over which errors add up.
            let steps = found.values.iter().fold(0.0, |most, value| value.abs().max(most));
            assert!(best.max(chosen) * steps <= found.bound && found.bound <= 1e-6);
        }
    }
}

#[test]
fn threads_change_no_bit() {
    for (name, mdp) in shapes_among(62_500, 4, &["random", "goal", "diffusion"]).into_iter().take(3)
    {
        for (gamma, horizon) in [(0.9, None), (0.99, None), (0.9999, None), (0.99, Some(3))] {
            let with = |threads| {
                solve(&mdp, &Options { threads, horizon, ..Options::with_gamma(gamma) }).unwrap()
            };
            let one = with(Some(1));
            for all in [with(None), with(Some(7))] {
                assert!(
                    one.values == all.values && one.policy == all.policy && one.bound == all.bound,
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn skipping_actions_changes_no_stage() {
    let mut rng = Rng::seed_from_u64(5);
    // Rows of very different lengths make the copy of a policy's rows move, shrink and give up.
    let mut action = |_| {
        let outcomes = 1 << rng.random_range(0..6);
        let outcome = |_| (rng.random_range(0..300), 1.0 / f64::from(outcomes));
        let row = (0..outcomes).map(outcome).collect();
        (rng.random::<f64>() / 8.0, row)
    };
    let mdp = model(300, |_| (0..5).map(&mut action).collect());
    let found = solve(&mdp, &Options { horizon: Some(40), ..Options::default() }).unwrap();
    let mut values = vec![0.0; 300];
    for stage in (0..40).rev() {
        let q = |pair| {
            mdp.outcomes(pair).map(|o| o.probability * (o.reward + values[o.next as usize])).sum()
        };
        values = (0..300).map(|state| mdp.pairs(state).map(q).fold(f64::MIN, f64::max)).collect();
        assert!(gap(found.values_at(stage).unwrap(), &values) <= 2.0 * found.bound);
    }
}

#[test]
fn a_warm_start_at_the_answer_takes_one_round() {
    for (name, mdp) in shapes(2500, 6) {
        let cold = solve(&mdp, &Options::with_gamma(0.99)).unwrap();
        let initial_values = Some(cold.values.clone());
        let warm = solve(&mdp, &Options { initial_values, ..Options::with_gamma(0.99) }).unwrap();
        assert!(gap(&warm.values, &cold.values) <= warm.bound + cold.bound, "{name}");
        assert!(warm.sweeps <= 2, "{name} took {}", warm.sweeps);
    }
}
