//! The log of a run.

use valiter_env::Archive;

use super::tensorboard;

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

    pub(super) fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.vector(&mut self.numbers);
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
