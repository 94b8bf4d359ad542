//! The table in docs/settings.md comes from the settings themselves. `UPDATE=1` rewrites it.

use valiter::train::{Algorithm, Config, Settings};

const HEAD: &str = "| Setting | Meaning | Default |\n|---|---|---|\n";

fn row(name: &str, help: &str) -> String {
    let mut defaults: Vec<(String, Vec<&str>)> = Vec::new();
    for &algorithm in Algorithm::ALL {
        let Some(value) = Config::defaults(algorithm).get(name).map(ToString::to_string) else {
            continue;
        };
        match defaults.iter_mut().find(|(other, _)| *other == value) {
            Some((_, takers)) => takers.push(algorithm.name()),
            None => defaults.push((value, vec![algorithm.name()])),
        }
    }
    let cells = defaults.iter().map(|(value, takers)| match takers.len() {
        count if count == Algorithm::ALL.len() => format!("`{value}`"),
        _ => format!("`{value}` ({})", takers.join(", ")),
    });
    format!("| `{name}` | {help} | {} |\n", cells.collect::<Vec<_>>().join("; "))
}

#[test]
fn the_page_lists_every_setting_with_its_defaults() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let page = std::fs::read_to_string(path).unwrap();
    let rows: String = Settings::KEYS.iter().map(|key| row(key.name, key.help)).collect();
    let fresh = [page.split(HEAD).next().unwrap(), HEAD, &rows].concat();
    if std::env::var_os("UPDATE").is_some() {
        return std::fs::write(path, fresh).unwrap();
    }
    assert!(page == fresh, "docs/settings.md is out of date; run this test with UPDATE=1");
}
