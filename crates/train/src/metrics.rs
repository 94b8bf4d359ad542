//! The log of a run.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use valiter_env::Archive;
use valiter_learn::Settings;

use super::tensorboard;

/// The columns that a log may have had in a checkpoint of version 1, which does not name them.
const FIRST_COLUMNS: &str = "steps seconds episodes episode_return episode_length loss epsilon \
    learning_rate policy_loss entropy value_loss approx_kl average_reward eval_return eval_std \
    eval_length exact_value regret value_error";
const LATER_COLUMNS: &str = "success_rate explained_variance clip_fraction std ent_coef eval_stderr \
    eval_episodes eval_steps eval_success_rate";

/// The columns for the rate of success and for each of the `info_keys`, after a `prefix`. A key that
/// would pass for one of valiter's own figures gets `info_` in front.
pub(super) fn info_columns(prefix: &str, settings: &Settings) -> Vec<&'static str> {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let mut intern = |name: String| {
        let name = names.get(&*name).copied().unwrap_or_else(|| name.leak());
        names.insert(name);
        name
    };
    let is_taken = |key: &str| {
        let mut own = [FIRST_COLUMNS, LATER_COLUMNS].into_iter().flat_map(str::split_whitespace);
        key.starts_with("eval_")
            || own.any(|own| own == key || own.strip_prefix("eval_") == Some(key))
    };
    let column = |key: &String| if is_taken(key) { format!("info_{key}") } else { key.clone() };
    let keys = ["success_rate".into()].into_iter().chain(settings.info_keys.iter().map(column));
    keys.map(|key| intern(format!("{prefix}{key}"))).collect()
}

/// A table of figures, a row for each time that the run stopped to look. NaN stands for none.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    names: Vec<&'static str>,
    numbers: Vec<f64>,
}

impl Metrics {
    pub(super) fn new(names: Vec<&'static str>) -> Self {
        Self { names, numbers: Vec::new() }
    }

    /// Each column, by name.
    pub fn columns(&self) -> impl Iterator<Item = (&'static str, Vec<f64>)> {
        let column = |index| self.rows().map(|row| row[index]).collect();
        self.names.iter().enumerate().map(move |(index, &name)| (name, column(index)))
    }

    fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.numbers.chunks_exact(self.names.len())
    }

    /// Adds a row, and returns it with every column.
    pub(super) fn push(&mut self, figures: &[(&str, f64)]) -> Vec<(&'static str, f64)> {
        let find = |name| {
            figures.iter().find(|figure| figure.0 == name).map_or(f64::NAN, |figure| figure.1)
        };
        let row: Vec<_> = self.names.iter().map(|&name| (name, find(name))).collect();
        self.numbers.extend(row.iter().map(|figure| figure.1));
        row
    }

    pub(super) fn to_events(&self, seconds: f64) -> Vec<u8> {
        let record = |row: &[f64]| {
            let figures: Vec<_> = self.names.iter().copied().zip(row.iter().copied()).collect();
            tensorboard::record(&figures, seconds - row[1])
        };
        tensorboard::header().into_iter().chain(self.rows().flat_map(record)).collect()
    }

    pub(super) fn to_csv(&self) -> String {
        [self.names.join(",") + "\n"].into_iter().chain(self.rows().map(line)).collect()
    }

    pub(super) fn last_line(&self) -> String {
        line(&self.numbers[self.numbers.len() - self.names.len()..])
    }

    /// Saves or restores it. Stored columns are matched by name.
    pub(super) fn persist(&mut self, archive: &mut Archive<'_>) {
        let mut text = self.names.join(",").into_bytes();
        if !archive.optional("columns", |archive| archive.vector(&mut text)) {
            let is_known = |name: &&str| FIRST_COLUMNS.split(' ').any(|it| it == *name);
            text = Vec::from_iter(self.names.iter().copied().filter(is_known)).join(",").into();
        }
        archive.vector(&mut self.numbers);
        if archive.is_restoring() {
            let text = String::from_utf8_lossy(&text);
            let names: Vec<_> = text.split(',').collect();
            for row in std::mem::take(&mut self.numbers).chunks_exact(names.len()) {
                self.push(&Vec::from_iter(names.iter().copied().zip(row.iter().copied())));
            }
        }
    }
}

fn line(row: &[f64]) -> String {
    let cell = |number: &f64| match number.abs() {
        size if size.is_nan() => String::new(),
        size if size == 0.0 || (1e-4..1e16).contains(&size) => number.to_string(),
        _ => format!("{number:e}"),
    };
    row.iter().map(cell).collect::<Vec<_>>().join(",") + "\n"
}
