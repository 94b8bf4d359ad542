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
    (&["action_noise", "noise_type"], &["noise_std", "noise_color"]),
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

/// The flags that a message may name, by what they take.
const SWITCHES: [&str; 4] = ["as-exact", "minimize", "must-end", "underlying-mdp"];
const MAPPINGS: [&str; 3] = ["columns", "select", "terminal"];
const OTHERS: &[&str] = &[
    "criterion",
    "format",
    "gamma",
    "horizon",
    "reach",
    "reward",
    "reward-file",
    "start",
    "sheet",
    "time",
    "time-step",
    "unit",
];

/// `message` with Python's keywords in place of the shell's flags.
pub fn with_keywords(message: &str) -> String {
    let mut pieces = message.split("--");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        // A label in quotes may hold anything.
        let is_flag = text.is_empty() || text.ends_with([' ', '(', '\n']);
        text += &as_keyword(piece).filter(|_| is_flag).unwrap_or_else(|| format!("--{piece}"));
    }
    text
}

/// `piece` starts with the name of a flag.
fn as_keyword(piece: &str) -> Option<String> {
    let end = piece.find(|c: char| !(c.is_ascii_lowercase() || c == '-')).unwrap_or(piece.len());
    let (flag, rest) = piece.split_at(end);
    if let Some((keyword, rest)) =
        rest.strip_prefix(" (in Python, ").and_then(|it| it.split_once(')'))
    {
        return Some(format!("{keyword}{rest}"));
    }
    let (keyword, words) = (flag.replace('-', "_"), rest.strip_prefix(' ').unwrap_or_default());
    let (value, after) = first_value(words);
    // A value is a number or a placeholder, or else one of a few names.
    let has_value = !value.is_empty()
        && (!value.contains(char::is_lowercase) || ["criterion", "format"].contains(&flag));
    Some(match entry(words).filter(|_| MAPPINGS.contains(&flag)) {
        _ if SWITCHES.contains(&flag) => format!("{keyword}=True{rest}"),
        _ if !OTHERS.contains(&flag) && !MAPPINGS.contains(&flag) => return None,
        Some((mut entries, mut rest)) => {
            while let Some((next, later)) =
                rest.strip_prefix(',').filter(|it| !it.starts_with(' ')).and_then(entry)
            {
                (entries, rest) = (format!("{entries}, {next}"), later);
            }
            format!("{keyword}={{{entries}}}{rest}")
        }
        None if rest.starts_with(':') => format!("{keyword}{rest}"),
        None if has_value => format!("{keyword}={}{after}", literal(value)),
        None => format!("{keyword}={rest}"),
    })
}

/// The `KEY=VALUE` at the head of `words` as an item of a dict, and what follows it.
fn entry(words: &str) -> Option<(String, &str)> {
    let (key, rest) = words.split_once('=').filter(|(key, _)| !key.contains([';', '\n']))?;
    let (value, rest) = first_value(rest);
    Some((format!("'{key}': {}", literal(value)), rest))
}

fn first_value(words: &str) -> (&str, &str) {
    let end = words.find([' ', ',', ';', ')', '\n']).unwrap_or(words.len());
    words.split_at(words[..end].trim_end_matches('.').len())
}

fn literal(value: &str) -> String {
    if value.parse::<f64>().is_ok() { value.into() } else { format!("'{value}'") }
}
