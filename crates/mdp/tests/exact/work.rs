//! The path that `auto` takes, and the work that it does on it. The bound would hide a slow one.

use valiter_mdp::{Criterion, Mdp, Options, solve};

use crate::large::{model, shapes_among};

/// Checks that the explanation has these `steps` in order, and at most so many `passes`.
fn takes(mdp: &Mdp, options: Options, steps: &[&str], passes: u32) {
    let notes = solve(mdp, &Options { explain: true, ..options }).unwrap().notes;
    let mut lines = notes.iter();
    let work: u32 = notes.last().unwrap().split(' ').find_map(|word| word.parse().ok()).unwrap();
    let has_steps = steps.iter().all(|step| lines.any(|line| line.contains(step)));
    assert!(has_steps && work <= passes, "{steps:?} within {passes}, but {notes:#?}");
}

/// The shape in its natural order, and shuffled.
fn shape(name: &str, states: usize) -> [Mdp; 2] {
    let mut found = shapes_among(states, 8, &[name]).into_iter();
    [(); 2].map(|()| found.next().unwrap().1)
}

#[test]
fn no_cycle_takes_one_pass() {
    for mdp in shape("acyclic", 10_000) {
        takes(&mdp, Options::with_gamma(0.999), &["one pass"], 2);
    }
}

#[test]
fn fast_mixing_takes_modified_policy_iteration() {
    let [mdp, _] = shape("random", 20_000);
    takes(&mdp, Options::with_gamma(0.999), &["modified policy iteration"], 25);
}

#[test]
fn a_distant_goal_takes_the_wavefront() {
    for (mdp, gamma) in shape("goal", 22_500).iter().zip([0.999, 1.0]) {
        takes(mdp, Options::with_gamma(gamma), &["distant goal", "wavefront"], 45);
    }
}

#[test]
fn a_line_goes_straight_to_krylov() {
    let [mdp, _] = shape("ageing", 40_000);
    takes(&mdp, Options::with_gamma(0.999), &["along a line", "krylov on"], 9);
}

#[test]
fn slow_mixing_gives_way_to_krylov() {
    let [mdp, shuffled] = shape("diffusion", 40_000);
    takes(&mdp, Options::with_gamma(0.9999), &["it foresees", "krylov on"], 1200);
    takes(
        &shuffled,
        Options::with_gamma(0.9999),
        &["it foresees", "renumbered", "krylov on"],
        1200,
    );
}

#[test]
fn many_actions_take_few_backups() {
    let [mdp, _] = shape("many actions", 2500);
    takes(&mdp, Options::with_gamma(0.99), &["modified policy iteration"], 20);
}

#[test]
fn a_boundary_that_moves_slowly_is_solved_alone() {
    let [mdp, _] = shape("stock", 40_000);
    takes(&mdp, Options::with_gamma(0.9999), &["states alone"], 43);
}

#[test]
fn a_policy_that_oscillates_restarts_from_shorter_horizons() {
    let [mdp, _] = shape("stock", 10_000);
    let average = Options { criterion: Some(Criterion::Average), ..Options::default() };
    takes(&mdp, average, &["shorter horizons"], 46);
}

#[test]
fn a_goal_that_only_a_few_states_are_far_from_gets_a_late_wavefront() {
    let (hall, goal) = (16_000, 19_999);
    let mdp = model(goal + 1, |state| {
        let step = |by: isize| state.saturating_add_signed(by).clamp(hall, goal);
        let action = |by: isize| match state < hall {
            true => (-1.0, vec![(goal, 0.75), ((7 * state + usize::from(by > 0)) % goal, 0.25)]),
            false => (-1.0, vec![(step(by), 0.75), (step(-by), 0.25)]),
        };
        [-1, 1].into_iter().filter(|_| state != goal).map(action).collect()
    });
    takes(&mdp, Options::with_gamma(0.999), &["as krylov is slow"], 460);
}
