//! Each state's own bound and accuracy, on models whose rewards span 40 orders of magnitude and
//! whose chances go down to 1e-15.

use num_traits::{Signed, ToPrimitive, Zero};
use rand::RngExt;
use rand::seq::IndexedRandom;
use valiter_mdp::{
    Builder, Chain, Criterion, Error, Labels, Mdp, Options, Outcome, Policy, Solution, evaluate,
    solve,
};

use crate::enumeration::{assert_bias, best, chosen};
use crate::large::model;
use crate::oracle::{Exact, Process, Sum, distance, exact};
use crate::small::{Rng, policies, seeds, stochastic_policy};

type Worth<'a> = &'a dyn Fn(Process) -> Vec<Option<Sum>>;

fn wild(rng: &mut Rng, unit: f64) -> Mdp {
    let states = rng.random_range(2..=4);
    let scales = [-20.0, 0.0, 20.0, rng.random_range(-20.0..20.0)].map(|power| 10_f64.powf(power));
    let signs: &[f64] =
        [&[-1.0][..], &[-1.0, 0.0], &[1.0, 0.0], &[-1.0, -1.0, 1.0]].choose(rng).unwrap();
    let ending_share = *[0.0, 0.2].choose(rng).unwrap();
    let mut builder = Builder::new(Labels::numbered(states), Labels::numbered(2));
    for state in 0..states {
        let scale = *scales.choose(rng).unwrap();
        for action in 0..rng.random_range(1..=2) {
            let scale = if rng.random_bool(0.8) { scale } else { *scales.choose(rng).unwrap() };
            let reward = unit * scale * signs.choose(rng).unwrap() * rng.random_range(1.0..2.0);
            let rare: Vec<f64> = (0..rng.random_range(0..3))
                .map(|_| 0.4 * 10_f64.powi(-rng.random_range(0..16)))
                .collect();
            for probability in [1.0 - rare.iter().sum::<f64>()].into_iter().chain(rare) {
                let (next, terminated) =
                    (rng.random_range(0..states as u32), rng.random_bool(ending_share));
                builder.add(state, action, Outcome { next, probability, reward, terminated });
            }
        }
    }
    builder.build().unwrap()
}

fn models(count: u64) -> impl Iterator<Item = (String, Mdp, Rng)> {
    seeds(count).map(|(seed, mut rng)| (format!("seed {seed}"), wild(&mut rng, 1.0), rng))
}

fn size(number: &Exact) -> f64 {
    number.abs().to_f64().unwrap()
}

fn mean(start: &[f64], values: &[Exact]) -> Exact {
    start.iter().zip(values).map(|(&share, value)| exact(share) * value).sum()
}

fn figures(found: &Solution) -> &[f64] {
    found.gain.as_ref().unwrap_or(&found.values)
}

/// Each figure is within its own bound of `truth`, and the policy earns it within twice that. The
/// bound is 1e-6, or a few roundings of the figure.
#[track_caller]
fn assert_proved(found: &Solution, truth: &[Exact], earned: &[Exact], case: &str) {
    for (state, (&figure, bound)) in figures(found).iter().zip(found.bounds()).enumerate() {
        let case =
            format!("{case}, state {state}: {figure:e} ± {bound:e} for {:e}", size(&truth[state]));
        assert!(distance(figure, &truth[state]) <= bound, "{case}");
        assert!(distance(figure, &earned[state]) <= 2.0 * bound, "{case}");
        assert!(bound <= 1e-6 + 1e-13 * figure.abs() && bound <= found.bound, "{case}");
    }
}

/// The start value has six digits, and each value five of the largest figure that the tied best
/// actions lead to.
#[track_caller]
fn assert_digits(mdp: &Mdp, found: &Solution, truth: &[Exact], case: &str) {
    let tied = found.choices(mdp, 0).unwrap().enumerate().flat_map(|(state, choice)| {
        let share = 1.0 / choice.tied.len() as f64;
        choice.tied.into_iter().map(move |action| (state, action as i64, share))
    });
    let process = Process::new(mdp, &Policy::from_entries(mdp, tied).unwrap());
    let (start, reach) = (mdp.start(), process.reach());
    let (value, bound) = (found.start_value(&start), found.start_bound(&start));
    assert!(distance(value, &mean(&start, truth)) <= bound, "{case}");
    assert!(value.abs() <= bound || bound <= 1e-6 * value.abs(), "{case}: {value:e} ± {bound:e}");
    for (state, &figure) in figures(found).iter().enumerate() {
        let reached = (0..start.len()).filter(|&other| reach[state][other]);
        let scale =
            reached.map(|s| size(&truth[s]).max(size(&process.rewards[s]))).fold(0.0, f64::max);
        assert!(
            scale == 0.0 || distance(figure, &truth[state]) <= 1e-5 * scale,
            "{case}, state {state}"
        );
    }
}

#[test]
fn discounted() {
    for (case, mdp, mut rng) in models(500) {
        let gamma = *[0.5, 0.99, 1.0 - 1e-9].choose(&mut rng).unwrap();
        let (options, worth) =
            (Options::with_gamma(gamma), |it: &Process| it.discounted(&exact(gamma)));
        let truth = best(&mdp, policies(&mdp).iter().map(|it| worth(&Process::new(&mdp, it))));
        let found = solve(&mdp, &options).expect(&case);
        assert_proved(&found, &truth, &worth(&chosen(&mdp, &found)), &case);
        assert_digits(&mdp, &found, &truth, &case);

        let policy = stochastic_policy(&mdp, &mut rng);
        let truth = worth(&Process::new(&mdp, &policy));
        assert_proved(&evaluate(&mdp, &policy, &options).expect(&case), &truth, &truth, &case);
    }
}

#[test]
fn total_reward() {
    let finite = |sums: Vec<Option<Sum>>| -> Option<Vec<Exact>> {
        let value = |sum| if let Some(Sum::Finite(value)) = sum { Some(value) } else { None };
        sums.into_iter().map(value).collect()
    };
    let (options, mut solved) = (Options::with_gamma(1.0), 0);
    for (case, mdp, mut rng) in models(300) {
        let sums: Vec<_> = policies(&mdp).iter().map(|it| Process::new(&mdp, it).total()).collect();
        let is_defined = sums.iter().flatten().all(Option::is_some);
        if let Some(truth) = finite(best(&mdp, sums.into_iter())).filter(|_| is_defined) {
            let found = solve(&mdp, &options).expect(&case);
            let process = chosen(&mdp, &found);
            assert_proved(&found, &truth, &finite(process.total()).expect(&case), &case);
            assert_digits(&mdp, &found, &truth, &case);
            solved += 1;
        }
        let policy = stochastic_policy(&mdp, &mut rng);
        if let Some(truth) = finite(Process::new(&mdp, &policy).total()) {
            assert_proved(&evaluate(&mdp, &policy, &options).expect(&case), &truth, &truth, &case);
        }
    }
    assert!(solved > 50, "{solved}");
}

#[test]
fn average_reward() {
    let options = Options { criterion: Some(Criterion::Average), ..Options::default() };
    for (case, mdp, mut rng) in models(200) {
        let gains = |policy: &Policy| Process::new(&mdp, policy).gain_and_bias().0;
        let found = solve(&mdp, &options).expect(&case);
        let (truth, (earned, bias)) =
            (best(&mdp, policies(&mdp).iter().map(gains)), chosen(&mdp, &found).gain_and_bias());
        assert_proved(&found, &truth, &earned, &case);
        assert_bias(&found, &bias, &case);
        let (start, truth) = (found.start_value(&mdp.start()), mean(&mdp.start(), &truth));
        assert!(truth.is_zero() || distance(start, &truth) <= 1e-6 * size(&truth), "{case}");

        let policy = stochastic_policy(&mdp, &mut rng);
        let (found, (gain, bias)) = (
            evaluate(&mdp, &policy, &options).expect(&case),
            Process::new(&mdp, &policy).gain_and_bias(),
        );
        for (state, &figure) in figures(&found).iter().enumerate() {
            assert!(distance(figure, &gain[state]) <= found.gain_bound(state), "{case}");
        }
        assert_bias(&found, &bias, &case);
    }
}

#[test]
fn finite_horizon() {
    for (case, mdp, _) in models(300) {
        let found = solve(&mdp, &Options { horizon: Some(4), ..Options::default() }).unwrap();
        let states = mdp.states().len();
        let processes: Vec<_> = policies(&mdp).iter().map(|it| Process::new(&mdp, it)).collect();
        let back_up = |process: &Process, later: &[Exact], of: fn(&Exact) -> Exact| -> Vec<Exact> {
            let mean = |row: &Vec<Exact>| row.iter().zip(later).map(|(p, v)| p * v).sum::<Exact>();
            process.matrix.iter().zip(&process.rewards).map(|(row, r)| of(r) + mean(row)).collect()
        };
        let [mut truth, mut sizes] = [(); 2].map(|()| vec![exact(0.0); states + 1]);
        for stage in (0..4).rev() {
            truth = best(&mdp, processes.iter().map(|it| back_up(it, &truth, Exact::clone)));
            let taken = Policy::from_actions(&mdp, found.policy_at(stage).unwrap()).unwrap();
            sizes = back_up(&Process::new(&mdp, &taken), &sizes, Exact::abs);
            for (state, &value) in found.values_at(stage).unwrap().iter().enumerate() {
                let bound = found.value_bound(stage * states + state);
                assert!(distance(value, &truth[state]) <= bound, "{case}");
                assert!(bound <= 1e-6 + 1e-13 * size(&sizes[state]), "{case}");
            }
        }
    }
}

#[test]
fn every_share_and_visit_has_six_digits() {
    let options = Options::default();
    for (case, mdp, mut rng) in models(150) {
        let (policy, start) = (stochastic_policy(&mdp, &mut rng), mdp.start());
        let (chain, process) =
            (Chain::new(&mdp, &policy, &options).unwrap(), Process::new(&mdp, &policy));
        let (shares, visits) =
            (chain.stationary(&start).unwrap(), chain.occupancy(&start, 0.999).unwrap());
        let can_end = process.reach()[..start.len()].iter().any(|reach| reach[start.len()]);
        for state in 0..start.len() {
            let counting = process.counting(state);
            let truth = mean(&start, &counting.discounted(&exact(0.999)));
            assert!(distance(visits[state], &truth) <= 1e-12 * visits[state], "{case}");
            let truth = mean(&start, &counting.gain_and_bias().0);
            assert!(can_end || distance(shares[state], &truth) <= 1e-12 * shares[state], "{case}");
        }
    }
}

#[test]
fn the_unit_of_reward_changes_no_decision() {
    let average = Options { criterion: Some(Criterion::Average), ..Options::default() };
    let queue = |unit: f64| {
        model(400, |waiting| {
            let serving = |(rate, cost): (f64, f64)| {
                let moves =
                    vec![(waiting.saturating_sub(1), rate), (399.min(waiting + 1), 1.0 - rate)];
                (-unit * (waiting as f64 + cost), moves)
            };
            [(0.4, 0.0), (0.55, 30.0), (0.7, 200.0)].map(serving).to_vec()
        })
    };
    for options in
        [Options::with_gamma(0.99), average, Options { horizon: Some(50), ..Options::default() }]
    {
        let plain = solve(&queue(1.0), &options).unwrap();
        for unit in [1e-30, 1e-12, 1e15] {
            let found = solve(&queue(unit), &options).unwrap();
            assert_eq!(found.policy, plain.policy);
            let ratio = figures(&found)[0] / unit / figures(&plain)[0];
            assert!((ratio - 1.0).abs() < 1e-5, "{unit:e}: {ratio}");
        }
    }
}

/// A terminal state's worth is that of one more step which pays it, and a dead end is worse than any
/// cost.
#[test]
fn terminal_worths_count_under_every_criterion() {
    let average = Options { criterion: Some(Criterion::Average), ..Options::default() };
    let mut doomed = 0;
    for (seed, mut mdp, mut rng) in crate::small::models(1500, false) {
        let (states, ruin) =
            (mdp.states().len(), if mdp.minimize { f64::INFINITY } else { f64::NEG_INFINITY });
        let terminal = (0..states).filter(|&state| mdp.pairs(state).is_empty());
        let worths: Vec<_> =
            terminal.map(|s| (s, *[-3.0, 7.5, ruin].choose(&mut rng).unwrap())).collect();
        mdp.set_terminal_values(worths.clone()).unwrap();
        let mixed = stochastic_policy(&mdp, &mut rng);
        let of_policy = |policy: &Policy, worth: Worth| {
            let mut process = Process::new(&mdp, policy);
            let reach = process.reach();
            for &(state, worth) in worths.iter().filter(|it| it.1.is_finite()) {
                process.matrix[state].swap(state, states);
                process.rewards[state] = exact(worth);
            }
            let is_doomed = |s: usize| worths.iter().any(|it| it.1 == ruin && reach[s][it.0]);
            let ruin = Some(if mdp.minimize { Sum::Gaining } else { Sum::Losing });
            let sums = worth(process).into_iter().enumerate();
            sums.map(|(s, sum)| if is_doomed(s) { ruin.clone() } else { sum }).collect::<Vec<_>>()
        };
        let sums =
            |values: Vec<Exact>| values.into_iter().map(|it| Some(Sum::Finite(it))).collect();
        let criteria: [(Options, Worth); 4] = [
            (Options::with_gamma(0.75), &|it| sums(it.discounted(&exact(0.75)))),
            (Options { horizon: Some(150), ..Options::with_gamma(0.75) }, &|it| {
                sums(it.discounted(&exact(0.75)))
            }),
            (Options::with_gamma(1.0), &|it| it.total()),
            (average.clone(), &|it| sums(it.gain_and_bias().0)),
        ];
        for (options, worth) in criteria.into_iter().filter(|_| !worths.is_empty()) {
            let all: Vec<_> = policies(&mdp).iter().map(|it| of_policy(it, worth)).collect();
            if all.iter().flatten().any(Option::is_none) {
                continue;
            }
            let answers = [
                (solve(&mdp, &options), best(&mdp, all.into_iter())),
                (evaluate(&mdp, &mixed, &options), of_policy(&mixed, worth)),
            ];
            for (found, truth) in answers.into_iter().filter(|it| !it.1.contains(&None)) {
                let found = match found {
                    Err(Error::Input(message)) if message.contains("undefined") => continue,
                    found => found.unwrap(),
                };
                for (&value, truth) in
                    figures(&found)[..states].iter().zip(truth.into_iter().flatten())
                {
                    doomed += usize::from(value == ruin && found.gamma < 1.0);
                    let is_right = match &truth {
                        Sum::Finite(truth) => {
                            value.is_finite() && distance(value, truth) <= found.bound + 1e-14
                        }
                        Sum::Gaining => value == f64::INFINITY,
                        Sum::Losing => value == f64::NEG_INFINITY,
                    };
                    assert!(is_right, "seed {seed}: {value} for {truth:?} in {found:?}");
                }
            }
        }
    }
    assert!(doomed > 100, "{doomed}");
}
