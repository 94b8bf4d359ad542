//! Once a learner with networks is under way, its steps and updates allocate nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use valiter::train::{Algorithm, Config, Problem};
use valiter_learn::{Continuous, Dqn, Learner, PolicyGradient};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn steps_and_updates_allocate_nothing() {
    for (algorithm, environment, extra) in [
        (
            "dqn",
            "CartPole-v1",
            "prioritized = true\nn_steps = 3\nnet_arch = [150, 150]\ngradient_steps = 4",
        ),
        ("dqn", "catch", "buffer_size = 50\nnet_arch = [8]\nbatch_size = 4"),
        ("actor-critic", "Pendulum-v1", ""),
        ("sac", "Pendulum-v1", "gradient_steps = 1\ntrain_freq = 20"),
        ("td3", "Pendulum-v1", "gradient_steps = 1\ntrain_freq = 20"),
        ("a2c", "Pendulum-v1", ""),
        ("ppo", "Pendulum-v1", "n_epochs = 1"),
    ] {
        let problem =
            Problem::named(environment, &Default::default(), &Default::default()).unwrap();
        let Config { algorithm, settings, .. } =
            Config::new(algorithm, &problem, &extra.parse().unwrap()).unwrap();
        let copies = problem.open(&settings, settings.n_envs).unwrap();
        let mut learner: Box<dyn Learner> = match algorithm {
            Algorithm::Dqn => Box::new(Dqn::new(copies, &settings).unwrap()),
            Algorithm::Sac | Algorithm::Td3 => {
                Box::new(Continuous::new(algorithm, copies, &settings).unwrap())
            }
            _ => Box::new(PolicyGradient::new(algorithm, copies, &settings).unwrap()),
        };
        learner.advance(10_000, &AtomicBool::new(false)).unwrap();
        let before = ALLOCATIONS.load(Ordering::Relaxed);
        learner.advance(20_000, &AtomicBool::new(false)).unwrap();
        assert_eq!(ALLOCATIONS.load(Ordering::Relaxed), before, "{algorithm:?}");
    }
}
