//! Models on which iteration hangs, recursion overflows or rounding takes over.

use std::sync::Arc;

use valiter_mdp::{
    Chain, Criterion, Error, Mdp, Method, Options, Policy, Solution, evaluate, solve,
};

use crate::large::model;
use crate::oracle::{distance, exact};

const DEEP: usize = 1_000_000;

#[track_caller]
fn assert_value(solution: &Solution, state: usize, truth: f64) {
    let (value, bound) = (solution.values[state], solution.bound);
    assert!(
        (value - truth).abs() <= bound + f64::EPSILON * truth.abs(),
        "{value} ± {bound} for {truth}"
    );
}

#[test]
fn a_tiny_leak_takes_a_few_sweeps() {
    for length in [1, 2, 5000] {
        let stays = 1.0 - 1e-7;
        let ring = model(length + 1, |state| match state < length {
            true => vec![(1.0, vec![((state + 1) % length, stays), (length, 1.0 - stays)])],
            false => vec![],
        });
        let solution = solve(&ring, &Options::with_gamma(1.0)).unwrap();
        assert_value(&solution, 0, 1.0 / (1.0 - stays));
        assert!(solution.bound <= 1e-6 && solution.sweeps < 20, "{solution:?}");
    }
}

#[test]
fn a_chain_a_million_states_deep() {
    let line = model(DEEP + 1, |state| match state < DEEP {
        true => vec![(0.0, vec![(state, 1.0)]), (1.0, vec![(state + 1, 1.0)])],
        false => vec![],
    });
    assert_value(&solve(&line, &Options::with_gamma(1.0)).unwrap(), 0, DEEP as f64);

    let ring =
        model(DEEP, |state| vec![(f64::from(state < DEEP / 4), vec![((state + 1) % DEEP, 1.0)])]);
    assert_eq!(solve(&ring, &Options::with_gamma(1.0)).unwrap().values[0], f64::INFINITY);
    let average =
        solve(&ring, &Options { criterion: Some(Criterion::Average), ..Options::default() })
            .unwrap();
    assert!((average.gain.unwrap()[0] - 0.25).abs() <= average.bound && average.bound <= 1e-6);
}

#[test]
fn a_long_fair_walk() {
    let length = 100_000;
    for (step_reward, prize, truth) in [(1.0, 0.0, 2.5e9), (0.0, 0.5, 0.5)] {
        let walk = model(length + 1, |state| match state % length {
            0 => vec![],
            _ => {
                let reward = step_reward + if state == length - 1 { prize } else { 0.0 };
                vec![(reward, vec![(state - 1, 0.5), (state + 1, 0.5)])]
            }
        });
        let solution = solve(&walk, &Options::with_gamma(1.0)).unwrap();
        assert_value(&solution, length / 2, truth);
        assert!(solution.bound <= 2e-6, "{}", solution.bound);
    }
}

#[test]
fn costs_in_the_millions_get_the_best_bound_or_an_error_that_names_it() {
    let gamma = 0.9999;
    let cycle = model(2, |state| vec![([-3e6, -5e6][state], vec![(1 - state, 1.0)])]);
    let solution = solve(&cycle, &Options::with_gamma(gamma)).unwrap();
    assert!(solution.bound < 2e-5 && solution.notes[0].contains("rounding"));

    let strict = Options { tol: Some(1e-9), ..Options::with_gamma(gamma) };
    let Err(Error::Uncertified { message, best }) = solve(&cycle, &strict) else { panic!() };
    assert!((best.values[0] - solution.values[0]).abs() <= best.bound + solution.bound);
    let offered = message.split("proved is ").nth(1).unwrap().split(',').next().unwrap();
    assert!(solve(&cycle, &Options { tol: offered.parse().ok(), ..strict }).is_ok());
}

#[test]
fn a_forbidding_penalty_spoils_no_bound() {
    let mdp = model(2, |state| match state {
        0 => vec![(-1e300, vec![(1, 1.0)]), (-1.0, vec![(0, 0.5), (1, 0.5)])],
        _ => vec![],
    });
    for (gamma, truth) in [(0.5, -4.0 / 3.0), (1.0, -2.0)] {
        let solution = solve(&mdp, &Options::with_gamma(gamma)).unwrap();
        assert_value(&solution, 0, truth);
        assert!(solution.bound <= 1e-6);
    }
}

#[test]
fn ruins_of_any_size_spoil_no_other_value() {
    let mdp = model(5, |state| match state {
        0 => vec![(-1.0, vec![(0, 0.5), (4, 0.5)]), (0.0, vec![(1, 1.0)]), (-3.0, vec![(4, 1.0)])],
        1 => vec![(-1e130, vec![(1, 0.3), (0, 0.7)]), (0.0, vec![(2, 1.0)])],
        2 | 3 => vec![(-1e280, vec![(5 - state, 0.1), (0, 0.9)])],
        _ => vec![],
    });
    let found = solve(&mdp, &Options::with_gamma(0.9)).unwrap();
    assert!((found.values[0] + 1.0 / 0.55).abs() < 1e-10, "{found:?}");
    assert!(found.value_bound(0) < 1e-10 && found.value_bound(1) < 1e115);
    assert_eq!(found.policy[..2], [0, 0]);
    let refusal = solve(&mdp, &Options::with_gamma(1.0)).unwrap_err();
    assert!(refusal.to_string().contains("too far apart"), "{refusal}");
}

#[test]
fn values_that_overflow_are_refused() {
    let mdp = model(2, |state| vec![(1e307, vec![(1 - state, 1.0)]), (0.0, vec![(state, 1.0)])]);
    for &method in Method::ALL {
        let error = solve(&mdp, &Options { method, ..Options::with_gamma(0.999) }).unwrap_err();
        assert!(error.to_string().contains("too large"), "{method:?}: {error}");
    }
}

#[test]
fn running_out_of_sweeps_is_an_error_with_a_true_bound() {
    let cycle = model(2, |state| vec![(state as f64, vec![(1 - state, 1.0)])]);
    let options = Options {
        method: Method::ValueIteration,
        max_sweeps: Some(5),
        ..Options::with_gamma(0.75)
    };
    let Err(Error::Uncertified { best, .. }) = solve(&cycle, &options) else { panic!() };
    assert_eq!(best.sweeps, 5);
    assert_value(&best, 1, 16.0 / 7.0);
}

#[test]
fn the_watch_stops_a_solve() {
    let cycle = model(1000, |state| vec![(state as f64, vec![((state + 1) % 1000, 1.0)])]);
    let endless = Options {
        method: Method::ValueIteration,
        max_sweeps: Some(u64::MAX),
        ..Options::with_gamma(1.0 - 1e-12)
    };
    let stopped = solve(&cycle, &Options { watch: Some(Arc::new(|_| false)), ..endless });
    assert!(matches!(stopped, Err(Error::Interrupted)));
}

#[test]
fn a_bias_that_takes_ages_to_settle_keeps_its_digits() {
    let average = Options { criterion: Some(Criterion::Average), ..Options::default() };
    for crossing in [0.5_f64.powi(10), 0.5_f64.powi(45), 1e-30] {
        let row = |state: usize| vec![(state, 1.0 - crossing), (1 - state, crossing)];
        let wells = model(2, |state| vec![(state as f64 * 1e-9, row(state))]);
        let (found, truth) = (solve(&wells, &average).unwrap(), 1e-9 / 4.0 / crossing);
        assert!((found.values[1] - truth).abs() <= found.value_bound(1), "{found:?}");
        assert!(found.value_bound(1) < 1e-9 * truth && found.notes.is_empty(), "{found:?}");
    }
}

/// The prize is certain for whoever waits for so many lucky steps in a row; giving up pays a little.
fn ladder(rungs: usize) -> Mdp {
    model(rungs + 1, |state| {
        let prize = if state + 1 == rungs { 0.25 } else { 0.0 };
        let actions = [(0.125, vec![(rungs, 1.0)]), (prize, vec![(state + 1, 0.25), (0, 0.75)])];
        actions.into_iter().filter(|_| state < rungs).collect()
    })
}

#[test]
fn a_prize_that_takes_ages_to_win_is_worth_the_wait() {
    for rungs in [30, 50, 130] {
        let found = solve(&ladder(rungs), &Options::with_gamma(1.0)).unwrap();
        assert_value(&found, 0, 1.0);
        assert!(found.bound <= 1e-6 && found.policy[..rungs].iter().all(|&action| action == 1));
    }
}

#[test]
fn a_wait_beyond_all_numbers_leaves_a_finite_interval() {
    let Err(Error::Uncertified { message, best }) = solve(&ladder(600), &Options::with_gamma(1.0))
    else {
        panic!()
    };
    assert_value(&best, 0, 1.0);
    assert!(best.bound < 0.5 && message.contains("lies between 1.2"), "{message}");
}

#[test]
fn a_mix_whose_reward_rounds_to_zero_keeps_its_bound() {
    let bet = |reward| (reward, vec![(1, 1.0)]);
    let mdp = model(2, |state| if state == 0 { vec![bet(9e15), bet(-1e15)] } else { vec![] });
    let policy = Policy::from_pairs(&mdp, vec![0.1, 0.9]).unwrap();
    let truth = exact(policy.weights()[0]) * exact(9e15) - exact(policy.weights()[1]) * exact(1e15);
    let found = evaluate(&mdp, &policy, &Options::with_gamma(1.0)).unwrap();
    assert!(distance(found.values[0], &truth) <= found.bound && found.bound <= 1e-6);
}

#[test]
fn neither_the_unit_of_cost_nor_a_wild_guess_stops_a_shortest_path() {
    for (unit, guess) in [(1.0, 1e20), (1.0, -1e100), (1e-30, 0.0), (1e200, 0.0)] {
        let paths = model(3, |state| match state {
            2 => vec![],
            _ => vec![
                (-unit * (1 + state) as f64, vec![(state, 0.5), (1 - state, 0.25), (2, 0.25)]),
                (-unit, vec![(1 - state, 1.0)]),
            ],
        });
        let initial_values = (guess != 0.0).then(|| vec![guess, guess, 0.0]);
        let found = solve(&paths, &Options { initial_values, ..Options::with_gamma(1.0) }).unwrap();
        assert_value(&found, 0, -5.0 * unit);
        assert!(found.bound <= 0.01 * unit);
    }
}

#[test]
fn vast_rewards_are_discounted_like_any_others() {
    let cycle = model(3, |state| vec![(1e200 * (1 << state) as f64, vec![((state + 1) % 3, 1.0)])]);
    let gamma = 1.0 - 1.0 / 1024.0;
    let found = solve(&cycle, &Options::with_gamma(gamma)).unwrap();
    let truth = 1e200 * (1.0 + 2.0 * gamma + 4.0 * gamma * gamma) / (1.0 - gamma * gamma * gamma);
    assert!((found.values[0] / truth - 1.0).abs() < 1e-14);
}

#[test]
fn a_long_corridor_behind_a_crowded_hall_takes_few_rounds() {
    let (hall, goal) = (16_000, 19_999);
    let mdp = model(goal + 1, |state| {
        let step = |by: isize| state.saturating_add_signed(by).clamp(hall, goal);
        let action = |by: isize| match state < hall {
            true => (-1.0, vec![(goal, 0.75), ((7 * state + usize::from(by > 0)) % goal, 0.25)]),
            false => (-1.0, vec![(step(by), 0.75), (step(-by), 0.25)]),
        };
        [-1, 1].into_iter().filter(|_| state != goal).map(action).collect()
    });
    let found = solve(&mdp, &Options::with_gamma(0.999)).unwrap();
    assert!(found.sweeps < 50, "{}", found.sweeps);
    assert!(found.policy[hall + 1..goal].iter().all(|&action| action == 1));
}

/// Escaping takes so many lucky steps in a row, and each step costs. Resting costs more.
#[test]
fn a_cost_beyond_all_numbers_leaves_a_true_interval() {
    for rungs in [200, 600] {
        let mdp = model(rungs + 1, |state| {
            let actions = [(-2.0, vec![(state, 1.0)]), (-1.0, vec![(state + 1, 0.25), (0, 0.75)])];
            actions.into_iter().filter(|_| state < rungs).collect()
        });
        let best = match solve(&mdp, &Options::with_gamma(1.0)) {
            Err(Error::Uncertified { best, .. }) => *best,
            found => found.unwrap(),
        };
        match rungs {
            200 => assert_value(&best, 0, -4_f64.powi(200) / 0.75),
            _ => assert_eq!(best.value_bound(0), f64::INFINITY),
        }
        assert_eq!(best.bound.is_finite(), rungs == 200);
    }
}

#[test]
fn a_vast_cost_elsewhere_changes_no_loop() {
    // States 0 and 1 form a loop; 2 is ruinous, and 3 is the end.
    let with_lap = |back: f64| {
        model(4, |state| match state {
            0 => vec![(1.0, vec![(1, 1.0)]), (0.5, vec![(3, 1.0)])],
            1 => vec![(back, vec![(0, 1.0)]), (0.0, vec![(3, 1.0)])],
            2 => vec![(-1e20, vec![(3, 1.0)]), (-3e20, vec![(3, 1.0)])],
            _ => vec![],
        })
    };
    let total = Options::with_gamma(1.0);
    let found = solve(&with_lap(-1.0), &Options { must_end: true, ..total.clone() }).unwrap();
    assert!((found.values[0] - 1.0).abs() <= found.value_bound(0) && found.value_bound(0) < 1e-9);

    let losing = with_lap(-1.5);
    let mixed = Policy::from_pairs(&losing, vec![1.0, 0.0, 1.0, 0.0, 0.3, 0.7]).unwrap();
    assert_eq!(evaluate(&losing, &mixed, &total).unwrap().values[0], f64::NEG_INFINITY);
}

#[test]
fn a_guess_without_a_value_is_no_reason_to_refuse() {
    // Under the guess, state 0 may gain for ever or lose for ever.
    let mdp = model(4, |state| match state {
        0 => vec![(0.0, vec![(1, 1.0)]), (0.0, vec![(2, 1.0)])],
        1 => vec![(1.0, vec![(1, 1.0)])],
        2 => vec![(-1.0, vec![(2, 1.0)]), (0.0, vec![(3, 1.0)])],
        _ => vec![],
    });
    let initial_policy = Policy::from_pairs(&mdp, vec![0.5, 0.5, 1.0, 1.0, 0.0]).ok();
    let found = solve(&mdp, &Options { initial_policy, ..Options::with_gamma(1.0) }).unwrap();
    assert_eq!(found.values, [f64::INFINITY, f64::INFINITY, 0.0, 0.0]);
}

#[test]
fn a_final_value_can_forbid_ending_in_a_state() {
    // Selling the one unit pays 5, and buying it back costs 6.
    let mdp =
        model(2, |held| vec![(0.0, vec![(held, 1.0)]), ([-6.0, 5.0][held], vec![(1 - held, 1.0)])]);
    let ending = |empty: f64| Options {
        horizon: Some(3),
        final_values: Some(vec![empty, 0.0]),
        ..Options::default()
    };
    let found = solve(&mdp, &ending(f64::NEG_INFINITY)).unwrap();
    assert_eq!(
        (found.first_values(), found.policy_at(2).unwrap()),
        (&[-6.0, 0.0][..], &[1, 0][..])
    );
    assert!(found.bound < 1e-12);
    let refusal = solve(&mdp, &ending(f64::INFINITY)).unwrap_err();
    assert!(refusal.to_string().contains("endless gain"), "{refusal}");
}

#[test]
fn a_terminal_worth_is_exact_and_enters_the_chain_equation() {
    let mut mdp = model(3, |state| match state {
        2 => vec![],
        _ => vec![(0.3, vec![(1 - state, 0.9), (2, 0.1)])],
    });
    mdp.set_terminal_values([(2, 120.1)]).unwrap();
    let (policy, options) =
        (Policy::from_actions(&mdp, &[0, 0, -1]).unwrap(), Options::with_gamma(0.9));
    let rough = Options { tol: Some(0.1), method: Method::ValueIteration, ..options.clone() };
    assert_eq!(solve(&mdp, &rough).unwrap().values[2], 120.1);
    let chain = Chain::new(&mdp, &policy, &options).unwrap();
    assert_eq!(chain.rewards(), [0.3, 0.3, 120.1]);
    let worth = evaluate(&mdp, &policy, &options).unwrap();
    assert_eq!(chain.averages(&mdp.start(), &worth).unwrap().reward, 0.0);
}

#[test]
fn an_answer_refuses_a_stage_or_a_model_that_it_is_not_for() {
    let ring = |states| model(states, |state| vec![(1.0, vec![((state + 1) % states, 1.0)])]);
    let (mdp, other) = (ring(3), ring(4));
    let found = solve(&mdp, &Options { horizon: Some(2), ..Options::default() }).unwrap();
    let late = "there is no stage 2; the answer has stages 0 to 1";
    assert_eq!(found.values_at(2).unwrap_err().to_string(), late);
    assert_eq!(found.policy_at(2).unwrap_err().to_string(), late);
    let misfit = "the answer is for a model of 3 states, but this one has 4";
    for (model, stage, cause) in [(&mdp, 2, late), (&other, 0, misfit)] {
        for read in [Solution::q, Solution::q_bounds, Solution::advantages, Solution::probabilities]
        {
            assert_eq!(read(&found, model, stage).unwrap_err().to_string(), cause);
        }
        assert_eq!(found.choices(model, stage).err().unwrap().to_string(), cause);
    }
}
