//! The settings that earlier releases stored, in today's terms.

use toml::{Table, Value};

use super::{Algorithm, Config};

/// A run's `config.toml` holds all of these, and a file that a user wrote does not.
const ALWAYS_STORED: [&str; 6] = [
    "eval_deterministic",
    "grade",
    "max_grad_norm",
    "normalize_rewards",
    "optimizer",
    "use_action_mask",
];

/// The settings that only say how a run is measured. A run of the first release has none of them, and
/// obeyed `eval_every` and `eval_episodes` as one does today that is given those.
pub const MEASUREMENT_SETTINGS: [&str; 3] = ["eval_budget", "final_episodes", "stats_window_size"];

/// If `settings` are all those of a deep run of the first release, makes them say the same today.
pub fn migrate(algorithm: &str, settings: &mut Table) {
    let is_stored = ALWAYS_STORED.iter().all(|&name| settings.contains_key(name));
    let is_old = is_stored && !settings.contains_key("image_scale");
    let (true, Ok(algorithm)) = (is_old, Config::find(algorithm)) else { return };
    // It counted in half-widths of an action's bounds.
    if let Some(Value::Float(log)) = settings.remove("log_std_init")
        && log != 0.0
    {
        settings.insert("log_std_init".into(), toml::toml! { half_widths = log }.into());
    }
    if settings.get("convolutions").and_then(Value::as_array).is_some_and(|all| !all.is_empty()) {
        settings.entry("ortho_init").or_insert(true.into());
    }
    add_later(algorithm, settings);
}

/// Adds the settings that came after these were stored, with the values that say what the run did.
pub fn add_later(algorithm: Algorithm, settings: &mut Table) {
    let mut unlike_today = toml::toml! { loss = "huber"
        embedding_std = 0.0
        desired_kl = 0.0
    };
    for (name, value) in Config::defaults(algorithm) {
        if !MEASUREMENT_SETTINGS.contains(&name.as_str()) {
            let value = unlike_today.remove(&name).unwrap_or(value);
            settings.entry(name).or_insert(value);
        }
    }
}
