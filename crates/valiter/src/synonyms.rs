//! What the books and other libraries call valiter's settings, for messages about an unknown one.

use valiter_mdp::did_you_mean;

/// Their names, and ours. Where we have several, the command in hand takes only one.
const SYNONYMS: &[(&[&str], &[&str])] = &[
    (&["discount", "discount_factor", "beta"], &["gamma"]),
    (&["epsilon", "eps"], &["tol", "exploration_final_eps"]),
    (&["tolerance", "theta", "precision"], &["tol"]),
    (&["max_iter", "max_iterations", "iterations"], &["max_sweeps"]),
    (&["v_init", "v0", "initial_value"], &["initial_values"]),
    (&["policy0"], &["initial_policy"]),
    (&["v_term"], &["final_values"]),
    (&["n", "t"], &["horizon", "n_steps"]),
    (&["alpha", "lr", "step_size"], &["learning_rate"]),
    (&["lambda", "lam", "lmbda"], &["trace_decay", "gae_lambda"]),
    (&["total_timesteps", "n_timesteps", "timesteps", "episodes", "n_iter"], &["steps"]),
    (&["policy_kwargs", "hidden", "layers"], &["net_arch"]),
    (&["activation_fn"], &["activation"]),
    (&["normalize", "norm_obs"], &["normalize_observations"]),
    (&["norm_reward"], &["normalize_rewards"]),
    (&["use_rms_prop", "optimizer_class"], &["optimizer"]),
    (&["rms_prop_eps", "optimizer_kwargs"], &["optimizer_epsilon"]),
    (&["n_stack", "stack_size", "num_stack"], &["frame_stack"]),
    (&["info_keywords", "monitor_kwargs"], &["info_keys"]),
    (&["eval_freq"], &["eval_every"]),
    (&["n_eval_episodes"], &["eval_episodes"]),
    (&["trained_agent", "pretrained", "warm_start"], &["init"]),
    (&["output", "save"], &["out"]),
];

/// Which of the `known` settings is ours for `name`, if any. Dashes count as underscores.
pub fn ours<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.replace('-', "_").trim_matches('_').to_lowercase();
    let (_, ours) = SYNONYMS.iter().find(|(theirs, _)| theirs.contains(&&*name))?;
    known.into_iter().find(|known| ours.contains(&&*known.replace('-', "_")))
}

/// The end of a message about the unknown setting `name`: `; did you mean 'x'?`, or nothing.
pub fn advice<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    did_you_mean(ours(name, known.clone()).unwrap_or(name), known)
}
