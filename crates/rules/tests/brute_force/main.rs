//! Every way to back up, against brute force on random rules.

mod oracle;
mod random;

use oracle::Oracle;
use random::case;
use twofloat::TwoFloat;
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
            Some(oracles) => {
                check(seed, &rules, &oracles);
                sound += 1;
            }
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

/// Each of `found` must lie within `bound` of its `truth`, which may itself be off by `blur`.
#[track_caller]
fn assert_near<T: Copy + Into<TwoFloat>>(
    found: &[T],
    truth: &[T],
    bound: impl Fn(usize) -> f64,
    blur: f64,
    place: &str,
) {
    assert_eq!(found.len(), truth.len(), "{place}");
    for (state, (&found, &truth)) in found.iter().zip(truth).enumerate() {
        let (found, truth, bound) = (found.into(), truth.into(), bound(state));
        let is_near = match truth.hi().is_finite() {
            true => (found - truth).hi().abs() <= bound + blur * (1.0 + truth.hi().abs()),
            false => found.hi() == truth.hi(),
        };
        assert!(is_near, "{place}, state {state}: {found:?} for {truth:?}, within {bound}");
    }
}

/// What a truth in plain floats may be off by, and the rounding of a matrix that is multiplied out.
const BLUR: f64 = 1e-13;

fn solved(
    rules: &Rules,
    policy: Option<&[i64]>,
    options: &Options,
    way: Backups,
    place: &str,
) -> Solution {
    match solve_by(rules, policy, options, way) {
        // What rounding leaves of values near 1e20 is too much for any `tol`, but must be true.
        Err(Error::Uncertified { best, .. }) if best.bound > 1e-2 => *best,
        found => found.unwrap_or_else(|error| panic!("{place}: {error}")),
    }
}

#[test]
fn discounted_values_lie_within_the_bound_and_the_policy_earns_them() {
    each_sound(2000, false, |seed, rules, oracles| {
        let (oracle, gamma) = (&oracles[0], [0.3, 0.6, 0.9][seed as usize % 3]);
        let truth = oracle.discounted(gamma, None);
        let options =
            Options { tol: [None, Some(1e-2)][seed as usize % 2], ..Options::with_gamma(gamma) };
        let arbitrary = oracle.arbitrary_policy(seed);
        let worth = oracle.discounted(gamma, Some(&arbitrary));
        for way in WAYS {
            let place = format!("seed {seed}, {way:?}");
            let found = solved(rules, None, &options, way, &place);
            let is_huge = truth.iter().any(|value| value.is_finite() && value.abs() > 1e4);
            assert!(is_huge || found.bound <= options.tol.unwrap_or(1e-6), "{place}");
            assert_near(&found.values, &truth, |at| found.value_bound(at), BLUR, &place);
            let earned = oracle.discounted(gamma, Some(&found.policy));
            assert_near(&earned, &truth, |at| 2.0 * found.value_bound(at), BLUR, &place);

            let found = solved(rules, Some(&arbitrary), &options, way, &place);
            assert_near(&found.values, &worth, |at| found.value_bound(at), BLUR, &place);
        }
    });
}

#[test]
fn under_a_horizon_the_bound_covers_all_rounding_of_rules_that_change_with_the_stage() {
    each_sound(2000, true, |seed, rules, oracles| {
        let ruin = if rules.definition().minimize { f64::INFINITY } else { f64::NEG_INFINITY };
        let worth = |state: usize| {
            if (state + seed as usize).is_multiple_of(41) { ruin } else { (state * 7 % 5) as f64 }
        };
        let last: Vec<f64> = (0..oracles[0].states()).map(worth).collect();
        let options = Options {
            horizon: Some(3),
            final_values: Some(last.clone()),
            ..Options::with_gamma(0.9)
        };
        let induct = |policy: Option<&[i64]>| Oracle::induct(oracles, 0.9, &last, policy);
        let long =
            |found: &Solution| Vec::from_iter(found.values.iter().copied().map(TwoFloat::from));
        let arbitrary = Vec::from_iter(oracles.iter().flat_map(|it| it.arbitrary_policy(seed)));
        let (truth, worth) = (induct(None), induct(Some(&arbitrary)));
        for (way, blur) in
            [(Backups::Factored, 1e-28), (Backups::Direct, 1e-28), (Backups::Auto, BLUR)]
        {
            let place = format!("seed {seed}, {way:?}");
            let found = solved(rules, None, &options, way, &place);
            assert_near(&long(&found), &truth, |at| found.value_bound(at), blur, &place);
            let earned = induct(Some(&found.policy));
            assert_near(&earned, &truth, |at| 2.0 * found.value_bound(at), blur, &place);
            let found = solved(rules, Some(&arbitrary), &options, way, &place);
            assert_near(&long(&found), &worth, |at| found.value_bound(at), blur, &place);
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
            assert_near(
                &found.values,
                &truth.values,
                |at| found.value_bound(at) + truth.value_bound(at),
                0.0,
                &place,
            );
            let earned = solved(&rules, Some(&found.policy), &options, Backups::Factored, &place);
            assert_near(
                &earned.values,
                &found.values,
                |at| 2.0 * found.value_bound(at),
                0.0,
                &place,
            );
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
    each_sound(1000, false, |seed, rules, oracles| {
        let (way, place) = (WAYS[seed as usize % 2], format!("seed {seed}"));
        let arbitrary = oracles[0].arbitrary_policy(seed);
        let policy = (seed % 3 == 0).then_some(&arbitrary[..]);
        let truth = solved(rules, policy, &options, Backups::Stored, &place);
        let gains = truth.gain.as_ref().unwrap();
        let found = solve_by(rules, policy, &options, way);
        proven += usize::from(found.is_ok());
        let found = match found {
            Err(Error::Uncertified { best, .. }) => *best,
            found => found.unwrap(),
        };
        assert_near(
            found.gain.as_ref().unwrap(),
            gains,
            |_| found.bound + truth.bound,
            BLUR,
            &place,
        );
        if found.bound <= 1e-6 && found.notes.is_empty() {
            let earned =
                solved(rules, policy.or(Some(&found.policy)), &options, Backups::Stored, &place);
            assert_near(earned.gain.as_ref().unwrap(), gains, |_| 4e-6, BLUR, &place);
            assert_near(
                &found.values,
                &earned.values,
                |at| 1e-3 + earned.value_bound(at),
                BLUR,
                &place,
            );
        }
    });
    assert!(proven > 500, "only {proven} had one gain");
}
