//! Every way to back up, against brute force on random rules.

mod oracle;
mod random;

use oracle::Oracle;
use random::case;
use valiter_mdp::{Criterion, Error, Options, Solution};
use valiter_rules::{Backups, Rules, solve_by};

const WAYS: [Backups; 3] = [Backups::Factored, Backups::Direct, Backups::Stored];

/// So many random rules that brute force finds sound. All ways must refuse the others.
fn each_sound(count: u64, staged: bool, mut check: impl FnMut(u64, &Rules, &[Oracle])) {
    let first = std::env::var("VALITER_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() << 32);
    let (mut sound, mut faulty) = (0, 0);
    for seed in first.. {
        let rules = case(seed, staged, 1);
        let stages = if staged { 3 } else { 1 };
        match (0..stages).map(|stage| Oracle::new(&rules, stage)).collect::<Option<Vec<_>>>() {
            Some(oracles) if oracles.iter().any(Oracle::is_empty) => {}
            Some(oracles) => (check(seed, &rules, &oracles), sound += 1).1,
            None => {
                faulty += 1;
                let options = Options { horizon: Some(stages), ..Options::default() };
                for way in WAYS.into_iter().filter(|&way| way != Backups::Stored || !staged) {
                    let error = solve_by(&rules, None, &options, way).map(|it| it.values);
                    let says_where =
                        matches!(&error, Err(Error::Input(it)) if it.starts_with("in the state"));
                    assert!(says_where, "seed {seed}, {way:?}: {error:?}");
                }
            }
        }
        if sound == count {
            return assert!(faulty > count / 50 && faulty < 2 * count, "{faulty} were faulty");
        }
    }
}

#[track_caller]
fn assert_near(found: &[f64], truth: &[f64], within: f64, place: &str) {
    assert_eq!(found.len(), truth.len(), "{place}");
    for (state, (found, truth)) in found.iter().zip(truth).enumerate() {
        let slack = 1e-13 * (1.0 + truth.abs());
        let is_near =
            found == truth || truth.is_finite() && (found - truth).abs() <= within + slack;
        assert!(is_near, "{place}, state {state}: {found} for {truth}, within {within}");
    }
}

fn solved(
    rules: &Rules,
    policy: Option<&[i64]>,
    options: &Options,
    way: Backups,
    place: &str,
) -> Solution {
    solve_by(rules, policy, options, way).unwrap_or_else(|error| panic!("{place}: {error}"))
}

#[test]
fn discounted_values_lie_within_the_bound_and_the_policy_earns_them() {
    each_sound(2000, false, |seed, rules, oracles| {
        let (oracle, gamma) = (&oracles[0], [0.3, 0.6, 0.9][seed as usize % 3]);
        let truth = oracle.discounted(gamma, None);
        let options =
            Options { tol: [None, Some(1e-2)][seed as usize % 2], ..Options::with_gamma(gamma) };
        for way in WAYS {
            let place = format!("seed {seed}, {way:?}");
            let found = solved(rules, None, &options, way, &place);
            assert!(found.bound <= options.tol.unwrap_or(1e-6), "{place}");
            assert_near(&found.values, &truth, found.bound, &place);
            let earned = oracle.discounted(gamma, Some(&found.policy));
            assert_near(&earned, &truth, 2.0 * found.bound, &place);

            let arbitrary = oracle.arbitrary_policy(seed);
            let worth = solved(rules, Some(&arbitrary), &options, way, &place);
            assert_near(
                &worth.values,
                &oracle.discounted(gamma, Some(&arbitrary)),
                worth.bound,
                &place,
            );
        }
    });
}

#[test]
fn a_horizon_follows_rules_that_change_with_the_stage() {
    each_sound(2000, true, |seed, rules, oracles| {
        let last: Vec<f64> = (0..oracles[0].states()).map(|state| (state * 7 % 5) as f64).collect();
        let options = Options {
            horizon: Some(3),
            final_values: Some(last.clone()),
            ..Options::with_gamma(0.9)
        };
        let induct = |policy: Option<&[i64]>| {
            let mut rows = vec![last.clone()];
            for (stage, oracle) in oracles.iter().enumerate().rev() {
                let row = policy.map(|policy| &policy[stage * last.len()..][..last.len()]);
                rows.insert(0, oracle.backup(0.9, &rows[0], row));
            }
            rows[..3].concat()
        };
        let truth = induct(None);
        for way in [Backups::Factored, Backups::Direct, Backups::Auto] {
            let place = format!("seed {seed}, {way:?}");
            let found = solved(rules, None, &options, way, &place);
            assert_near(&found.values, &truth, found.bound, &place);
            assert_near(&induct(Some(&found.policy)), &truth, 2.0 * found.bound, &place);
            let arbitrary: Vec<i64> =
                oracles.iter().flat_map(|it| it.arbitrary_policy(seed)).collect();
            let worth = solved(rules, Some(&arbitrary), &options, way, &place);
            assert_near(&worth.values, &induct(Some(&arbitrary)), worth.bound, &place);
        }
    });
}

/// These have many blocks and tiles. Running the rules directly is held to brute force above.
#[test]
fn larger_rules_are_backed_up_as_by_running_them() {
    let cases = (0..).map(|seed| (seed, case(seed, false, [4, 5, 7][seed as usize % 3])));
    let pairs = |rules: &Rules| rules.states().count() * rules.actions().count();
    let mut sound = 0;
    for (seed, rules) in cases.filter(|(_, rules)| (3e4..2e5).contains(&pairs(rules))).take(100) {
        let last = (0..rules.states().count() as usize).map(|state| (state as f64).sin()).collect();
        let options = Options { horizon: Some(2), final_values: Some(last), ..Options::default() };
        let found = solve_by(&rules, None, &options, Backups::Factored);
        let truth = solve_by(&rules, None, &options, Backups::Direct);
        assert_eq!(found.is_ok(), truth.is_ok(), "seed {seed}");
        if let (Ok(found), Ok(truth)) = (found, truth) {
            let place = format!("seed {seed}");
            assert_near(&found.values, &truth.values, found.bound + truth.bound, &place);
            let earned = solved(&rules, Some(&found.policy), &options, Backups::Factored, &place);
            assert_near(&earned.values, &found.values, 2.0 * found.bound, &place);
            sound += 1;
        }
    }
    assert!(sound > 50, "only {sound} were sound");
}

/// The stored model is held to brute force above, and its solvers to exact fractions elsewhere.
#[test]
fn the_gain_and_the_bias_are_those_of_the_stored_model() {
    let options = Options { criterion: Some(Criterion::Average), ..Options::default() };
    let mut proven = 0;
    each_sound(400, false, |seed, rules, _| {
        let place = format!("seed {seed}");
        let truth = solved(rules, None, &options, Backups::Stored, &place);
        let gains = truth.gain.as_ref().unwrap();
        let found = match solve_by(rules, None, &options, Backups::Factored) {
            Err(Error::Uncertified { best, .. }) => {
                let finite = || gains.iter().copied().filter(|gain| gain.is_finite());
                let spread = finite().fold(f64::MIN, f64::max) - finite().fold(f64::MAX, f64::min);
                assert!(spread > 1e-6, "{place}: one gain, but a bound of {}", best.bound);
                *best
            }
            found => (found.unwrap(), proven += 1).0,
        };
        assert_near(found.gain.as_ref().unwrap(), gains, found.bound + truth.bound, &place);
        if found.bound <= 1e-6 && found.notes.is_empty() {
            let earned = solved(rules, Some(&found.policy), &options, Backups::Stored, &place);
            assert_near(earned.gain.as_ref().unwrap(), gains, 4e-6, &place);
            assert_near(&found.values, &earned.values, 1e-3, &place);
        }
    });
    assert!(proven > 200, "only {proven} had one gain");
}
