//! Which estimates learn from a step, and how far they move.

use valiter_env::Archive;

use super::Approximator;
use super::traces::Traces;
use super::window::Window;

/// How far back a reward reaches.
pub enum CreditSpan {
    /// To the step that earned it.
    OneStep,
    /// To the last n steps, or the whole episode.
    Window(Window),
    /// To all earlier steps, fading by γλ.
    Traces(Traces),
}

impl CreditSpan {
    /// Forgets the episode.
    pub fn clear(&mut self) {
        match self {
            Self::OneStep => {}
            Self::Window(window) => window.clear(),
            Self::Traces(traces) => traces.clear(),
        }
    }

    /// Saves or restores what it remembers of the episode.
    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        match self {
            Self::OneStep => {}
            Self::Window(window) => window.persist(archive),
            Self::Traces(traces) => traces.persist(archive),
        }
    }
}

/// What a table may remember of each cell's visits. An empty list turns its rule off.
pub struct Visits {
    /// The total weight of each cell's targets. With it an estimate is their weighted mean, which
    /// off policy is weighted importance sampling.
    pub weights: Vec<f64>,
    /// The step at which each cell last learned. With it only the first visit of an episode counts.
    pub times: Vec<u64>,
}

/// One estimate's backup.
#[derive(Clone, Copy)]
pub struct Backup {
    /// The estimate's column.
    pub column: usize,
    /// What it should be.
    pub target: f64,
    /// The product of the importance ratios behind the target.
    pub weight: f64,
}

impl Visits {
    /// Applies a backup at step `time`, which counts from 1, and returns the estimate's error.
    #[inline]
    pub fn teach<V: Approximator>(
        &mut self,
        values: &mut V,
        site: &V::Site,
        Backup { column, target, weight }: Backup,
        mut rate: f64,
        time: u64,
    ) -> f64 {
        if !self.times.is_empty() {
            let last = &mut self.times[values.cell(site, column)];
            if std::mem::replace(last, time) == time {
                return 0.0;
            }
        }
        if weight == 0.0 {
            return 0.0;
        }
        if !self.weights.is_empty() {
            let total = &mut self.weights[values.cell(site, column)];
            *total += weight;
            rate = total.recip();
        }
        values.update(site, column, target, rate * weight)
    }
}
