//! The law: stopping, saving, restoring and the number of threads change nothing, bit for bit.

use std::sync::atomic::AtomicBool;

use rand::RngExt;
use valiter::env::{self, Action, Archive, Environment, Random, Space, Spec, Status, Step};
use valiter::train::toml::{self, Table};
use valiter::train::{Algorithm, Config, Hooks, Problem, Run};
use valiter_learn::{Learner, PolicyGradient};

/// Images whose values creep up from step to step, far below their bound.
struct Dawn {
    spec: Spec,
    age: f32,
    image: [f32; 50],
}

impl Environment for Dawn {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, random: &mut Random) -> env::Result<()> {
        self.age += 1.0;
        self.image.fill_with(|| random.random_range(0.0..2.0 + self.age.sqrt()).floor());
        Ok(())
    }

    fn step(&mut self, action: Action<'_>, random: &mut Random) -> env::Result<Step> {
        let reward = f64::from(self.image[action.index()]);
        self.reset(random).map(|()| Step { reward, status: Status::Running })
    }

    fn observation(&self) -> &[f32] {
        &self.image
    }

    fn reseed(&mut self) {
        self.age = 0.0;
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> bool {
        archive.value(&mut self.age);
        archive.slice(&mut self.image);
        true
    }
}

fn problem(name: &str) -> Problem {
    if name == "dawn" {
        let images = Space::Image { shape: vec![5, 5, 2], high: 255 };
        let spec = Spec::new(name, images, Space::discrete(2)).limited_to(9);
        return Problem::custom(move || Dawn { spec: spec.clone(), age: 0.0, image: [0.0; 50] });
    }
    Problem::named(name, &Default::default(), &Default::default()).unwrap()
}

/// All that a run leaves behind but its timings.
fn outcome(run: &Run) -> (Vec<u8>, Vec<u8>, String) {
    let columns: Vec<_> = run.metrics().columns().filter(|column| column.0 != "seconds").collect();
    (
        run.agent().unwrap().to_bytes().unwrap(),
        run.last().to_bytes().unwrap(),
        format!("{columns:?}{:?}", run.verdict()),
    )
}

fn check(algorithm: &str, environment: &str, extra: &str) {
    let given: Table =
        format!("steps = 3000\nseed = 7\nthreads = 16\neval_every = 700\n{extra}").parse().unwrap();
    let mut whole = Run::new(algorithm, problem(environment), &given).unwrap();
    whole.learn(Hooks::default()).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let mut run = Run::new(algorithm, problem(environment), &given).unwrap();
    run.keep_in(folder.path(), false).unwrap();
    for stop in [200.0, 1100.0, 2222.0] {
        let mut go_on = |row: &[(&'static str, f64)]| Ok(row[0].1 < stop);
        run.learn(Hooks { callback: Some(&mut go_on), ..Hooks::default() }).unwrap();
        assert!(run.steps() < 3000);
        drop(run);
        let own = Some(problem(environment)).filter(|problem| problem.source().is_none());
        run = Run::resume(folder.path(), own, &toml::toml! { threads = 1 }, &Default::default())
            .unwrap();
    }
    run.learn(Hooks::default()).unwrap();
    assert!(outcome(&run) == outcome(&whole), "{algorithm} on {environment} with {extra}");
}

#[test]
fn every_algorithm_resumes_on_a_model_with_legal_actions() {
    let discrete = Algorithm::ALL.iter().filter(|algorithm| !algorithm.is_continuous());
    discrete.for_each(|algorithm| check(algorithm.name(), "gambler:goal=20", ""));
}

#[test]
fn every_option_resumes_on_a_built_in_environment() {
    let dqn = "learning_starts = 100\ntrain_freq = 50\ngradient_steps = 4\nbuffer_size = 900\ntarget_update_interval = 170\n";
    for extra in [
        "net_arch = [64, 64]",
        "net_arch = [150, 150]",
        "net_arch = [130, 130, 20]\ndueling = true",
        "net_arch = [9]\nprioritized = true\ndouble = true\nn_steps = 3\nn_envs = 3\ntau = 0.5",
        "net_arch = [9]\nreplay = false\ntarget_network = false\nnormalize_observations = true\nnormalize_rewards = true",
    ] {
        check("dqn", "CartPole-v1", &format!("{dqn}{extra}"));
    }
    let pixels = "convolutions = [[4, 4, 2], [5, 2, 1]]\nbf16 = true\nnet_arch = [200]";
    check("dqn", "catch", &format!("{dqn}n_steps = 3\nn_envs = 2"));
    check("dqn", "catch", &format!("{dqn}{pixels}"));
    check("ppo", "catch", &format!("{pixels}\nn_steps = 20\nn_epochs = 2"));
    check("dqn", "dawn", dqn);
    check("a2c", "dawn", "share_features_extractor = true");
    check(
        "a2c",
        "Pendulum-v1",
        "preset = 'sb3'\nnormalize_rewards = true\noptimizer = 'rmsprop-tf'",
    );
    check("reinforce", "CartPole-v1", "estimator = 'trajectory'");
    check("actor-critic", "CartPole-v1", "critic = 'q'\nn_envs = 2\nmax_episode_steps = 15");
    check("actor-critic", "Acrobot-v1", "criterion = 'average'\neval_episodes = 1");
    let off_policy = "learning_starts = 150\nbuffer_size = 900\nbatch_size = 40\ntrain_freq = 5\n";
    check(
        "sac",
        "Pendulum-v1",
        &format!("{off_policy}gradient_steps = 2\nn_envs = 2\nprioritized = true"),
    );
    let wide = "net_arch = [200, 200]\nlayer_norm = true\nbf16 = true\ngradient_steps = 1";
    check("sac", "Pendulum-v1", &format!("{off_policy}{wide}"));
    check("td3", "Pendulum-v1", &format!("{off_policy}gradient_steps = 3\nframe_stack = 2"));
    check("ppo", "CartPole-v1", "target_kl = 0.001\nn_steps = 50\nframe_stack = 3");
    check("a2c", "Pendulum-v1", "n_steps = 50");
    check("ppo", "Pendulum-v1", "n_steps = 100\nbatch_size = 150\nn_epochs = 2");
}

#[test]
fn a_pause_between_two_updates_changes_nothing() {
    let problem = problem("CartPole-v1");
    let settings =
        Config::new("ppo", &problem, &toml::toml! { n_steps = 64 n_epochs = 20 }).unwrap().settings;
    let fresh = || {
        PolicyGradient::new(Algorithm::Ppo, problem.open(&settings, 2).unwrap(), &settings).unwrap()
    };
    let mut whole = fresh();
    whole.advance(4000, &AtomicBool::new(false)).unwrap();

    let mut learner = fresh();
    loop {
        let pause = AtomicBool::new(false);
        let finished = std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(std::time::Duration::from_micros(300));
                pause.store(true, std::sync::atomic::Ordering::Relaxed);
            });
            learner.advance(4000, &pause).unwrap()
        });
        let mut saved = Vec::new();
        learner.persist(&mut Archive::saving(&mut saved)).unwrap();
        learner = fresh();
        assert!(learner.persist(&mut Archive::restoring(&mut &saved[..])).unwrap());
        if finished {
            break;
        }
    }
    assert_eq!(learner.policy().store(), whole.policy().store());
}
