//! The classical learners' guarantees that only Rust can see.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;

use valiter::env::{Archive, Space};
use valiter::mdp::Simulator;
use valiter::train::{Config, Problem};
use valiter_learn::Learner;
use valiter_learn::classical::{
    Approximator, Estimate, Linear, Matrix, Numbered, Plan, Prediction, SparseRows,
};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const STEPS: u64 = 20_000;
static NEVER: AtomicBool = AtomicBool::new(false);

/// Every rule and every form of estimate, at least once.
const CASES: &[(&str, &str, &str)] = &[
    ("q-learning", "taxi", ""),
    ("q-learning", "gambler", "double = true"),
    ("q-learning", "frozen-lake", "sample_average = true"),
    ("sarsa", "cliff", ""),
    ("sarsa", "gambler", "n_steps = 5"),
    ("sarsa", "windy-grid", "trace_decay = 0.9"),
    ("expected-sarsa", "blackjack", ""),
    ("mc-control", "frozen-lake", "first_visit = true"),
    ("mc", "random-walk", "first_visit = true"),
    ("mc", "forest", "policy = [0, 0, 1]\nbehavior = 'uniform'\nmax_episode_steps = 7"),
    ("td", "random-walk", "features = 'aggregation'\ngroups = 3\nn_steps = 3"),
    ("td", "forest", "features = [[1, 0], [1, 1], [0, 2]]\ntrace_decay = 0.5"),
    ("td", "student", "net_arch = [8]\ntrace_decay = 0.5"),
    ("sarsa", "MountainCar-v0", "features = 'tiles'"),
    ("q-learning", "CartPole-v1", "features = 'tiles'\ntilings = 5\ndouble = true"),
    ("expected-sarsa", "MountainCar-v0", "features = 'fourier'\ntrace_decay = 0.8"),
    ("q-learning", "CartPole-v1", "net_arch = [16, 16]"),
];

fn learner(&(algorithm, name, settings): &(&str, &str, &str)) -> Box<dyn Learner> {
    let problem = Problem::named(name, &Default::default(), &Default::default()).unwrap();
    let given = format!("steps = {STEPS}\n{settings}").parse().unwrap();
    let Config { algorithm, settings, .. } = Config::new(algorithm, &problem, &given).unwrap();
    let plan = |spec| {
        let task =
            algorithm.predicts().then(|| Prediction::new(&settings, spec, &Numbered).unwrap());
        Plan::new(algorithm, &settings, spec, task).unwrap()
    };
    let environment = problem.open(&settings, 1).unwrap().remove(0);
    let plan = plan(environment.spec());
    match &problem {
        Problem::Model { mdp, .. } => {
            plan.start_finite(Simulator::new(mdp, name).unwrap()).unwrap()
        }
        _ => plan.start(environment).unwrap(),
    }
}

#[test]
fn no_step_allocates() {
    for case in CASES {
        let mut learner = learner(case);
        // The choice of vector instructions reads the environment variables once.
        learner.advance(1, &NEVER).unwrap();
        let before = ALLOCATIONS.get();
        learner.advance(STEPS, &NEVER).unwrap();
        assert_eq!(ALLOCATIONS.get() - before, 0, "{case:?}");
    }
}

#[test]
fn saving_and_restoring_anywhere_changes_no_bit() {
    for case in CASES {
        let (mut whole, mut broken) = (learner(case), learner(case));
        whole.advance(STEPS, &NEVER).unwrap();
        for stop in [1, 2, 777, 4096, 12_345, STEPS] {
            broken.advance(stop, &NEVER).unwrap();
            let mut saved = Vec::new();
            broken.persist(&mut Archive::saving(&mut saved)).unwrap();
            broken = learner(case);
            let mut input = &saved[..];
            let mut archive = Archive::restoring(&mut input);
            assert!(broken.persist(&mut archive).unwrap());
            archive.finish().unwrap();
        }
        assert!(whole.policy().store() == broken.policy().store(), "{case:?}");
        assert_eq!(whole.report(), broken.report(), "{case:?}");
    }
}

/// Sutton and Barto's figure 11.2, on the right: all seven states learn at once, from their
/// expected targets under the policy that always goes to the lower state.
#[test]
fn expected_updates_give_bairds_weights() {
    let rows = (0..7).map(|s| if s < 6 { [(s, 2.0), (7, 1.0)] } else { [(6, 1.0), (7, 2.0)] });
    let features = Matrix::new(&Space::discrete(7), SparseRows::from_rows(rows, 8).unwrap());
    let mut values = Linear::new(features.unwrap(), 1, |at| if at == 6 { 10.0 } else { 1.0 });
    let mut sites = vec![values.site(); 7];
    (0..7).for_each(|state| values.locate(&[state as f32], &mut sites[state]));
    for _ in 0..1000 {
        let (target, mut shifts) = (0.99 * values.value(&sites[6], 0), Vec::new());
        for site in &sites {
            let step = 0.01 / 7.0 * (target - values.value(site, 0));
            values.gradient(site, 0, |weight, slope| shifts.push((weight, step * slope)));
        }
        shifts.into_iter().for_each(|(weight, amount)| values.shift(weight, amount));
    }
    let Estimate::Weights(_, weights) = values.estimate() else { panic!("they are linear") };
    let published = [114.433716; 6].into_iter().chain([6.850030, 335.001209]);
    for (weight, published) in weights.iter().zip(published) {
        assert!((weight - published).abs() < 1e-6, "{weights:?}");
    }
}
