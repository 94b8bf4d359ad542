//! One number for each state, or for each legal state-action pair.
//!
//! Each row remembers its leader and a bound on the other columns. So choosing an action or taking
//! the maximum is one look-up, and an update scans the row only when the lead may have changed hands.

use std::hint::select_unpredictable as select;
use std::sync::Arc;

use rand::Rng;
use valiter_env::{Archive, Environment, Legal, Random, Space, Spec};

use super::row::{self, larger};
use super::{Approximator, Estimate, Tuning, WeightLayout};
use crate::{Result, Stored, greedy};

/// In [`RowHeader::leaders`], marks a row in which more than two columns tie.
const CROWD: u32 = u32::MAX;

/// Estimates that share nothing between states.
#[derive(Clone, Debug)]
pub struct Table {
    space: Space,
    values: Vec<f64>,
    heads: Vec<RowHeader>,
    /// The state of each value.
    owners: Vec<u32>,
    /// Set where rows hold only the legal actions.
    pairs: Option<Arc<Legal>>,
    /// Whether that makes a column's number differ from its action's.
    ragged: bool,
    /// Whether the environment's masks still have to be applied to the rows.
    masked: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct RowHeader {
    /// No column but the first leader is above this. In a tie it is huge, so that any change is scanned.
    rival: f64,
    /// The best column twice, or the two that tie, or the first of many and [`CROWD`].
    leaders: [u32; 2],
    first: u32,
    length: u32,
}

impl Table {
    /// State values, each `initial`.
    pub fn of_states(spec: &Spec, states: usize, initial: f64) -> Self {
        Self::new(spec, vec![1; states], initial)
    }

    /// Action values, each `initial`.
    pub fn of_pairs(spec: &Spec, states: usize, initial: f64) -> Self {
        match &spec.legal {
            Some(legal) => {
                let lengths = (0..states).map(|state| legal.of(state).len() as u32).collect();
                Self {
                    pairs: Some(legal.clone()),
                    ragged: spec.masked,
                    ..Self::new(spec, lengths, initial)
                }
            }
            None => {
                let lengths = vec![spec.actions.choices() as u32; states];
                Self { masked: spec.masked, ..Self::new(spec, lengths, initial) }
            }
        }
    }

    fn new(spec: &Spec, lengths: Vec<u32>, initial: f64) -> Self {
        let (mut heads, mut owners) = (valiter_memory::room(lengths.len()), Vec::new());
        for (state, length) in (0..).zip(lengths) {
            heads.push(RowHeader { first: owners.len() as u32, length, ..RowHeader::default() });
            owners.extend(std::iter::repeat_n(state, length as usize));
        }
        let values = valiter_memory::collect(std::iter::repeat_n(initial, owners.len()));
        let space = spec.observations.clone();
        let mut table =
            Self { space, values, heads, owners, pairs: None, ragged: false, masked: false };
        table.scan_all();
        table
    }

    fn scan_all(&mut self) {
        self.heads.iter_mut().for_each(|head| head.scan(&self.values));
    }

    /// Sets a value to what `change` makes of it, and returns the old one.
    #[inline(always)]
    fn set(&mut self, state: usize, column: usize, change: impl FnOnce(f64) -> f64) -> f64 {
        let head = &mut self.heads[state];
        let value = &mut self.values[head.first as usize + column];
        let (old, new) = (*value, change(*value));
        *value = new;
        // Exploration and ties defeat branch prediction, so they are looked up, not tested.
        static EXCUSED: [f64; 2] = [0.0, f64::NEG_INFINITY];
        let leads = column == head.leaders[0] as usize;
        head.rival = larger(new + EXCUSED[usize::from(leads)], head.rival);
        if head.rival + EXCUSED[usize::from(new == old)] >= head.best(&self.values) {
            head.scan(&self.values);
        }
        old
    }
}

impl RowHeader {
    #[inline(always)]
    fn row<'a>(&self, values: &'a [f64]) -> &'a [f64] {
        &values[self.first as usize..][..self.length as usize]
    }

    #[inline(always)]
    fn best(&self, values: &[f64]) -> f64 {
        values[self.first as usize + self.leaders[0] as usize]
    }

    #[inline(never)]
    fn scan(&mut self, values: &[f64]) {
        let row = self.row(values);
        let (mut best, mut rival, mut leader) = (f64::NEG_INFINITY, f64::NEG_INFINITY, 0);
        for (column, &value) in (0..).zip(row) {
            leader = select(value > best, column, leader);
            rival = larger(rival, if value < best { value } else { best });
            best = larger(value, best);
        }
        (self.rival, self.leaders) = (rival, [leader; 2]);
        if rival == best {
            self.rival = f64::MAX;
            let mut others = (0..).zip(row).filter(|&(_, &value)| value == best).skip(1);
            let second = others.next().map_or(leader, |(column, _)| column);
            self.leaders[1] = if others.next().is_some() { CROWD } else { second };
        }
    }
}

impl Approximator for Table {
    type Site = usize;
    const TUNING: Tuning = Tuning::EachRule;

    fn site(&self) -> usize {
        0
    }

    #[inline(always)]
    fn locate(&self, observation: &[f32], site: &mut usize) {
        *site = match self.space {
            Space::Discrete { .. } => observation[0] as usize,
            _ => self.space.index(observation),
        };
    }

    #[inline(always)]
    fn locate_in(&self, environment: &impl Environment, site: &mut usize) {
        *site = environment.state();
    }

    #[inline(always)]
    fn legal<'a>(&self, environment: &'a impl Environment) -> Option<&'a [u32]> {
        if self.masked { environment.legal() } else { None }
    }

    #[inline(always)]
    fn action(&self, &state: &usize, column: usize) -> usize {
        if self.ragged
            && let Some(pairs) = &self.pairs
        {
            return pairs.actions()[self.heads[state].first as usize + column] as usize;
        }
        column
    }

    #[inline(always)]
    fn row(&mut self, &state: &usize) -> &[f64] {
        self.heads[state].row(&self.values)
    }

    #[inline(always)]
    fn best(&mut self, state: &usize, legal: Option<&[u32]>) -> f64 {
        match legal {
            None => self.heads[*state].best(&self.values),
            _ => row::largest(self.row(state), legal),
        }
    }

    #[inline(always)]
    fn choose(
        &mut self,
        &state: &usize,
        legal: Option<&[u32]>,
        epsilon: f64,
        random: &mut Random,
    ) -> (usize, f64) {
        let head = &self.heads[state];
        let column = if legal.is_some() || head.leaders[1] == CROWD {
            row::pick(head.row(&self.values), legal, greedy::explores(epsilon, random), random)
        } else {
            // The high half of one random number says whether to explore, and the low half picks.
            let bits = random.next_u64();
            let explores = bits >> 32 < (epsilon * 2f64.powi(32)) as u64;
            let any = (u64::from(bits as u32) * u64::from(head.length)) >> 32;
            select(explores, any as usize, head.leaders[bits as usize & 1] as usize)
        };
        (column, self.values[head.first as usize + column])
    }

    fn weight_count(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    fn gradient(&mut self, &state: &usize, column: usize, mut visit: impl FnMut(usize, f64)) {
        visit(self.heads[state].first as usize + column, 1.0);
    }

    #[inline]
    fn shift(&mut self, weight: usize, amount: f64) {
        let state = self.owners[weight] as usize;
        self.set(state, weight - self.heads[state].first as usize, |value| value + amount);
    }

    #[inline(always)]
    fn update(&mut self, &state: &usize, column: usize, target: f64, rate: f64) -> f64 {
        target - self.set(state, column, |value| value + rate * (target - value))
    }

    fn estimate(&self) -> Estimate {
        let layout = self.pairs.clone().map_or(WeightLayout::Table, WeightLayout::Pairs);
        Estimate::Weights(layout, self.values.clone())
    }

    fn load(&mut self, stored: &Stored) -> Result<()> {
        let (count, states) = (self.values.len(), self.heads.len());
        let shape = if self.pairs.is_some() { vec![count] } else { vec![states, count / states] };
        self.values.copy_from_slice(&stored.numbers("weights", &shape)?);
        self.scan_all();
        Ok(())
    }

    fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.values);
        if archive.is_restoring() {
            self.scan_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use valiter_env::Stream;

    use super::*;

    #[test]
    fn remembered_leaders_agree_with_a_scan_of_the_row() {
        let mut random = Stream::Sampling.of(0);
        for actions in 1..8 {
            let spec = Spec::new("any", Space::discrete(1), Space::discrete(actions));
            let mut table = Table::of_pairs(&spec, 1, 0.0);
            for _ in 0..2000 {
                // So few distinct values make ties of every size common.
                let target = f64::from(random.random_range(-2..3));
                table.update(&0, random.random_range(0..actions), target, 1.0);
                let best = row::largest(&table.values, None);
                assert_eq!(table.best(&0, None), best);
                let mut chosen = vec![false; actions];
                (0..200).for_each(|_| chosen[table.choose(&0, None, 0.0, &mut random).0] = true);
                assert!(table.values.iter().map(|&value| value == best).eq(chosen));
            }
        }
    }
}
