//! Every criterion and method against the best of all policies, on thousands of awkward models.

use rand::seq::IndexedRandom;
use valiter_mdp::{Criterion, Error, Mdp, Method, Options, Policy, Solution, evaluate, solve};

use crate::oracle::{Exact, Process, Sum, distance, exact};
use crate::small::{crowded, models, policies, stochastic_policy};

/// The best of each state's entries over all policies.
pub fn best<T: Ord>(mdp: &Mdp, worths: impl Iterator<Item = Vec<T>>) -> Vec<T> {
    let better = |(a, b): (T, T)| if mdp.minimize { a.min(b) } else { a.max(b) };
    worths.reduce(|a, b| a.into_iter().zip(b).map(better).collect()).unwrap()
}

pub fn chosen(mdp: &Mdp, solution: &Solution) -> Process {
    Process::new(mdp, &Policy::from_actions(mdp, &solution.policy).unwrap())
}

#[track_caller]
fn assert_within(values: &[f64], truth: &[Exact], bound: f64, case: &str) {
    for (state, (&value, truth)) in values.iter().zip(truth).enumerate() {
        let error = distance(value, truth);
        assert!(error <= bound, "{case}: state {state} is {value}, off by {error:e} > {bound:e}");
    }
}

#[track_caller]
fn assert_sums(values: &[f64], truth: &[Option<Sum>], bound: f64, case: &str) {
    for (&value, truth) in values.iter().zip(truth) {
        match truth {
            Some(Sum::Finite(truth)) if value.is_finite() => {
                assert_within(&[value], std::slice::from_ref(truth), bound, case);
            }
            Some(Sum::Gaining) if value == f64::INFINITY => {}
            Some(Sum::Losing) if value == f64::NEG_INFINITY => {}
            _ => panic!("{case}: {values:?} holds {value} for {truth:?}"),
        }
    }
}

#[track_caller]
pub fn assert_bias(solution: &Solution, truth: &[Exact], case: &str) {
    for (state, value) in solution.values.iter().enumerate() {
        assert_within(&[*value], &truth[state..], solution.value_bound(state), case);
    }
}

fn methods(options: &Options) -> impl Iterator<Item = Options> {
    let average = options.criterion == Some(Criterion::Average);
    let usable = Method::ALL.iter().filter(move |&&method| !(average && method == Method::InPlace));
    usable.map(|&method| Options { method, ..options.clone() })
}

#[test]
fn discounted() {
    for (seed, mdp, mut rng) in models(1500, true) {
        let gamma = *[0.0, 0.3, 0.9, 0.99, 0.999].choose(&mut rng).unwrap();
        let tol = *[1e-2, 1e-6, 1e-9].choose(&mut rng).unwrap();
        let worth = |process: Process| process.discounted(&exact(gamma));
        let truth = best(&mdp, policies(&mdp).iter().map(|p| worth(Process::new(&mdp, p))));
        let policy = stochastic_policy(&mdp, &mut rng);
        let policy_truth = worth(Process::new(&mdp, &policy));
        for options in methods(&Options { tol: Some(tol), ..Options::with_gamma(gamma) }) {
            let case = format!("seed {seed}, {:?}", options.method);
            let solution = solve(&mdp, &options).expect(&case);
            assert!(solution.bound <= tol);
            assert_within(&solution.values, &truth, solution.bound, &case);
            assert_within(
                &solution.values,
                &worth(chosen(&mdp, &solution)),
                2.0 * solution.bound,
                &case,
            );
            let evaluated = evaluate(&mdp, &policy, &options).expect(&case);
            assert_within(&evaluated.values, &policy_truth, evaluated.bound, &case);
        }
    }
}

#[test]
fn discounts_next_to_one_are_certified_to_the_last_digit() {
    for (seed, mdp, mut rng) in models(600, true) {
        let gamma = *[0.9999, 1.0 - 1e-7, 1.0 - 1e-10].choose(&mut rng).unwrap();
        let worth = |policy: &Policy| Process::new(&mdp, policy).discounted(&exact(gamma));
        let (options, policy) = (Options::with_gamma(gamma), stochastic_policy(&mdp, &mut rng));
        let case = format!("seed {seed}");
        for (found, truth) in [
            (solve(&mdp, &options), best(&mdp, policies(&mdp).iter().map(worth))),
            (evaluate(&mdp, &policy, &options), worth(&policy)),
        ] {
            let Solution { values, bound, .. } = found.expect(&case);
            let size = values.iter().fold(0.0, |size, value| value.abs().max(size));
            assert!(
                bound <= (4.0 * f64::EPSILON * size).max(1e-6),
                "{case}: {bound:e} for {size:e}"
            );
            assert_within(&values, &truth, bound, &case);
        }
    }
}

#[test]
fn total_reward() {
    let (mut solved, mut refused) = (0, 0);
    for (seed, mdp, _) in models(2500, false) {
        let sums: Vec<_> = policies(&mdp).iter().map(|p| Process::new(&mdp, p).total()).collect();
        let of_state = |state: usize| sums.iter().filter_map(move |sum| sum[state].clone());
        let best = |state| if mdp.minimize { of_state(state).min() } else { of_state(state).max() };
        let truth: Vec<_> = (0..mdp.states().len()).map(best).collect();
        for options in methods(&Options::with_gamma(1.0)) {
            let case = format!("seed {seed}, {:?}", options.method);
            match solve(&mdp, &options) {
                Ok(solution) => {
                    solved += 1;
                    assert!(solution.bound <= 1e-6, "{case}");
                    assert_sums(&solution.values, &truth, solution.bound, &case);
                    assert_sums(
                        &solution.values,
                        &chosen(&mdp, &solution).total(),
                        2.0 * solution.bound,
                        &case,
                    );
                }
                Err(Error::Input(message)) => {
                    refused += 1;
                    assert!(
                        message.contains("undefined") && message.contains("average"),
                        "{message}"
                    );
                    assert!(sums.iter().flatten().any(Option::is_none), "{case}: {message}");
                }
                // Plain sweeps cannot follow a process that takes millions of steps to end.
                Err(Error::Uncertified { best, .. }) if best.sweeps >= 1_000_000 => {}
                Err(error) => panic!("{case}: {error}"),
            }
        }
    }
    assert!(refused > 0 && solved > 10 * refused, "{solved} solved, {refused} refused");
}

#[test]
fn a_crowd_of_worse_actions_changes_nothing() {
    for (seed, mdp, mut rng) in models(1000, false) {
        let (crowded, case) = (crowded(&mdp, &mut rng), format!("seed {seed}"));
        let worth = |process: Process| process.discounted(&exact(0.999));
        let truth = best(&mdp, policies(&mdp).iter().map(|p| worth(Process::new(&mdp, p))));
        let found = solve(&crowded, &Options::with_gamma(0.999)).expect(&case);
        assert_within(&found.values, &truth, found.bound, &case);
        assert_within(&found.values, &worth(chosen(&crowded, &found)), 2.0 * found.bound, &case);

        let total = Options::with_gamma(1.0);
        let is_finite = |plain: &Solution| plain.values.iter().all(|value| value.is_finite());
        if let Some(plain) = solve(&mdp, &total).ok().filter(is_finite) {
            let (found, truth) =
                (solve(&crowded, &total).expect(&case), chosen(&mdp, &plain).total());
            assert_sums(&found.values, &truth, found.bound + 2.0 * plain.bound, &case);
            assert_sums(&found.values, &chosen(&crowded, &found).total(), 2.0 * found.bound, &case);
        }
    }
}

#[test]
fn total_reward_of_a_stochastic_policy() {
    for (seed, mdp, mut rng) in models(2000, false) {
        let policy = stochastic_policy(&mdp, &mut rng);
        let truth = Process::new(&mdp, &policy).total();
        match evaluate(&mdp, &policy, &Options::with_gamma(1.0)) {
            Ok(found) => assert_sums(&found.values, &truth, found.bound, &format!("seed {seed}")),
            Err(error) => assert!(truth.contains(&None), "seed {seed}: {error}"),
        }
    }
}

#[test]
fn total_reward_of_the_policies_that_end() {
    for (seed, mdp, _) in models(2000, false) {
        let states = mdp.states().len();
        let outcomes = |state| mdp.pairs(state).flat_map(|pair| mdp.outcomes(pair));
        let has_end =
            (0..states).any(|s| mdp.pairs(s).is_empty() || outcomes(s).any(|o| o.terminated));
        let absorbs = |s| !has_end && outcomes(s).all(|o| o.next as usize == s && o.reward == 0.0);
        let never = if mdp.minimize { Sum::Gaining } else { Sum::Losing };
        let worth = |process: Process| -> Vec<Option<Sum>> {
            let sums = process.total().into_iter().zip(process.ends(absorbs));
            sums.map(|(sum, ends)| if ends { sum } else { Some(never.clone()) }).collect()
        };
        let all = policies(&mdp);
        let case = format!("seed {seed}");
        match solve(&mdp, &Options { must_end: true, ..Options::with_gamma(1.0) }) {
            Ok(solution) => {
                let truth = best(&mdp, all.iter().map(|policy| worth(Process::new(&mdp, policy))));
                assert!(solution.bound <= 1e-6, "{case}");
                assert_sums(&solution.values, &truth, solution.bound, &case);
                assert_sums(
                    &solution.values,
                    &worth(chosen(&mdp, &solution)),
                    2.0 * solution.bound,
                    &case,
                );
            }
            Err(error) => {
                let gains = |sum: Option<Sum>| {
                    sum.is_some_and(|s| s != never && !matches!(s, Sum::Finite(_)))
                };
                assert!(
                    all.iter().flat_map(|p| Process::new(&mdp, p).total()).any(gains),
                    "{case}: {error}"
                );
            }
        }
    }
}

#[test]
fn average_reward() {
    for (seed, mdp, mut rng) in models(1500, false) {
        let truth =
            best(&mdp, policies(&mdp).iter().map(|p| Process::new(&mdp, p).gain_and_bias().0));
        let policy = stochastic_policy(&mdp, &mut rng);
        let policy_truth = Process::new(&mdp, &policy).gain_and_bias();
        for options in
            methods(&Options { criterion: Some(Criterion::Average), ..Options::default() })
        {
            let case = format!("seed {seed}, {:?}", options.method);
            let solution = match solve(&mdp, &options) {
                Err(Error::Uncertified { best, .. }) if best.sweeps >= 1_000_000 => continue,
                found => found.expect(&case),
            };
            assert!(solution.bound <= 1e-6, "{case}");
            let (gain, earned) =
                (solution.gain.as_ref().unwrap(), chosen(&mdp, &solution).gain_and_bias());
            assert_within(gain, &truth, solution.bound, &case);
            assert_within(gain, &earned.0, 2.0 * solution.bound, &case);
            assert_within(&solution.values, &earned.1, 1e-4, &case);
            assert_bias(&solution, &earned.1, &case);
            if options.method == Method::Auto {
                let evaluated = evaluate(&mdp, &policy, &options).expect(&case);
                assert_within(
                    evaluated.gain.as_ref().unwrap(),
                    &policy_truth.0,
                    evaluated.bound,
                    &case,
                );
                assert_within(&evaluated.values, &policy_truth.1, 1e-4, &case);
                assert_bias(&evaluated, &policy_truth.1, &case);
            }
        }
    }
}

#[test]
fn finite_horizon() {
    for (seed, mdp, mut rng) in models(1000, true) {
        let (gamma, states) = (*[0.0, 0.9, 1.0].choose(&mut rng).unwrap(), mdp.states().len());
        let options = Options { horizon: Some(6), ..Options::with_gamma(gamma) };
        let back_up = |policy: &Policy, later: &[Exact]| -> Vec<Exact> {
            let Process { matrix, rewards, .. } = Process::new(&mdp, policy);
            let mean = |row: &Vec<Exact>| row.iter().zip(later).map(|(p, v)| p * v).sum::<Exact>();
            matrix.iter().zip(rewards).map(|(row, r)| r + exact(gamma) * mean(row)).collect()
        };
        let mixed = stochastic_policy(&mdp, &mut rng);
        let (solution, evaluated) =
            (solve(&mdp, &options).unwrap(), evaluate(&mdp, &mixed, &options).unwrap());
        let [mut truth, mut earned, mut of_mixed] = [(); 3].map(|()| vec![exact(0.0); states + 1]);
        for stage in (0..6).rev() {
            let case = format!("seed {seed}, stage {stage}");
            truth = best(&mdp, policies(&mdp).iter().map(|policy| back_up(policy, &truth)));
            earned = back_up(
                &Policy::from_actions(&mdp, solution.policy_at(stage).unwrap()).unwrap(),
                &earned,
            );
            of_mixed = back_up(&mixed, &of_mixed);
            assert_within(solution.values_at(stage).unwrap(), &truth, solution.bound, &case);
            assert_within(solution.values_at(stage).unwrap(), &earned, 2.0 * solution.bound, &case);
            assert_within(evaluated.values_at(stage).unwrap(), &of_mixed, evaluated.bound, &case);
        }
    }
}
