//! The settings that earlier releases stored, in today's terms.

use toml::{Table, Value};

use super::Config;

/// A run's `config.toml` holds all of these, and a file that a user wrote does not.
const ALWAYS_STORED: [&str; 6] = [
    "eval_deterministic",
    "grade",
    "max_grad_norm",
    "normalize_rewards",
    "optimizer",
    "use_action_mask",
];

/// If `settings` are all those of a deep run of the first release, makes them say the same today.
pub fn migrate(algorithm: &str, settings: &mut Table) {
    let is_stored = ALWAYS_STORED.iter().all(|&name| settings.contains_key(name));
    let is_old = is_stored && !settings.contains_key("image_scale");
    let (true, Ok(algorithm)) = (is_old, Config::find(algorithm)) else { return };
    // It counted in half-widths of an action's bounds.
    if settings.get("log_std_init") == Some(&Value::Float(0.0)) {
        settings.remove("log_std_init");
    }
    if settings.get("convolutions").and_then(Value::as_array).is_some_and(|all| !all.is_empty()) {
        settings.entry("ortho_init").or_insert(true.into());
    }
    // The later settings' plain defaults are what it did.
    for (name, value) in Config::defaults(algorithm) {
        settings.entry(name).or_insert(value);
    }
}
