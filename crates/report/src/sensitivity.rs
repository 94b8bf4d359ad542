//! The page on one measure's weight: the trade-off curve, and the decisions that change along it.

use std::path::Path;

use serde_json::json;
use valiter_mdp::{Mdp, Sensitivity};

use super::page;
use crate::Result;
use crate::results::sensitivity::{objective, texts};

/// More rows would only slow the browser down; `--out` holds all.
const MOST_ROWS: usize = 5000;

/// Writes the page for what was `found` in `mdp`, which it calls `name`.
pub fn write_sensitivity(path: &Path, name: &str, mdp: &Mdp, found: &Sensitivity) -> Result<()> {
    let changes: usize = found.breakpoints.iter().map(|it| it.changes.len()).sum();
    let data = json!({
        "name": name,
        "measure": found.measure,
        "objective": objective(mdp),
        "range": found.range,
        "breakpoints": found.breakpoints.len(),
        "corners": Vec::from_iter(found.totals.iter().map(|(own, total)| [total.value, own.value])),
        "rows": Vec::from_iter(texts(mdp, found).take(2 + MOST_ROWS)),
        "more": changes.saturating_sub(MOST_ROWS),
    });
    page::write(path, include_str!("web/sensitivity.js"), &data)
}
