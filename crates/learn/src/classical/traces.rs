//! Eligibility traces: z ← ρ (γλz + ∇estimate), then w ← w + αδz (Sutton and Barto, 2018, chapter 12).
//!
//! Only the weights whose trace still matters are visited, so a step's cost does not grow with a table.

use valiter_env::Archive;

use super::Approximator;

/// A trace is dropped once it has decayed to this fraction of the largest that has been added.
const NEGLIGIBLE: f64 = 1e-5;
const ABSENT: u32 = u32::MAX;

/// The traces of one episode.
pub struct Traces {
    /// γλ.
    decay: f64,
    /// Whether a visit sets a trace, where it would otherwise add to it.
    replacing: bool,
    /// The weights that have a trace, and those traces.
    weights: Vec<u32>,
    traces: Vec<f64>,
    /// For each weight, its place in those lists.
    places: Vec<u32>,
    largest: f64,
}

impl Traces {
    /// No traces yet, for `count` weights.
    pub fn new(count: usize, decay: f64, replacing: bool) -> Self {
        let (weights, traces) = (Vec::with_capacity(count), Vec::with_capacity(count));
        Self { decay, replacing, weights, traces, places: vec![ABSENT; count], largest: 0.0 }
    }

    /// Makes one estimate eligible.
    #[inline]
    pub fn visit<V: Approximator>(&mut self, values: &mut V, site: &V::Site, column: usize) {
        values.gradient(site, column, |weight, slope| {
            self.largest = self.largest.max(slope.abs());
            match self.traces.get_mut(self.places[weight] as usize) {
                Some(trace) => *trace = if self.replacing { slope } else { *trace + slope },
                None => {
                    self.places[weight] = self.weights.len() as u32;
                    self.weights.push(weight as u32);
                    self.traces.push(slope);
                }
            }
        });
    }

    /// Scales the traces by the importance `ratio`, adds `amount` times each to its weight, and lets
    /// them decay, to nothing if the episode is `over`.
    #[inline]
    pub fn credit(&mut self, values: &mut impl Approximator, amount: f64, ratio: f64, over: bool) {
        let (amount, decay) = (amount * ratio, if over { 0.0 } else { self.decay * ratio });
        let (floor, mut place) = (NEGLIGIBLE * self.largest, 0);
        while let Some(trace) = self.traces.get_mut(place) {
            values.shift(self.weights[place] as usize, amount * *trace);
            *trace *= decay;
            if trace.abs() > floor {
                place += 1;
            } else {
                self.places[self.weights[self.weights.len() - 1] as usize] = place as u32;
                self.places[self.weights.swap_remove(place) as usize] = ABSENT;
                self.traces.swap_remove(place);
            }
        }
    }

    /// Forgets the episode.
    pub fn clear(&mut self) {
        self.weights.clear();
        self.traces.clear();
        self.places.fill(ABSENT);
    }

    /// Saves or restores the traces.
    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.vector(&mut self.weights);
        archive.vector(&mut self.traces);
        archive.slice(&mut self.places);
        archive.value(&mut self.largest);
    }
}
