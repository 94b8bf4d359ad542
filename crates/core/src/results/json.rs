//! An exact answer as one JSON object, streamed so that a large one takes no memory.

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};
use valiter_mdp::{Mdp, Solution};

use super::FITS;

/// Writes `solution`, and the named `figures`, on one line. Under a horizon, each list of states
/// becomes a list of such lists, stage 0 first.
pub fn write_json(
    mut output: impl Write,
    mdp: &Mdp,
    solution: &Solution,
    figures: &[(&str, f64)],
) -> io::Result<()> {
    solution.check_fits(mdp).map_err(io::Error::other)?;
    let mut serializer = serde_json::Serializer::new(&mut output);
    let mut map = serializer.serialize_map(None)?;
    let action = |action: usize| mdp.actions().get(action);
    let choices = |stage| solution.choices(mdp, stage).expect(FITS);
    let horizon = solution.horizon;

    map.serialize_entry("states", &Staged(None, |_| mdp.states().iter()))?;
    add_values(&mut map, solution)?;
    if !solution.policy.is_empty() {
        let chosen = |&index: &i64| index.try_into().ok().map(action);
        let policy = |stage| solution.policy_at(stage).expect(FITS).iter().map(chosen);
        let tied = |stage| choices(stage).map(|it| Vec::from_iter(it.tied.into_iter().map(action)));
        let next = |stage| choices(stage).map(|it| it.next_best.map(|next| action(next.0)));
        let cost = |stage| choices(stage).map(|it| it.next_best.map(|next| Number(next.1)));
        map.serialize_entry("policy", &Staged(horizon, policy))?;
        map.serialize_entry("tied_actions", &Staged(horizon, tied))?;
        map.serialize_entry("next_best_action", &Staged(horizon, next))?;
        map.serialize_entry("next_best_cost", &Staged(horizon, cost))?;
    }
    if solution.randomises() {
        let of_stage = |stage| {
            let shares = solution.probabilities(mdp, stage).expect(FITS);
            (0..mdp.states().len()).map(move |state| {
                let drawn = mdp.pairs(state).filter(|&pair| shares[pair] > 0.0);
                Object(drawn.map(|pair| (action(mdp.action(pair)), shares[pair])).collect())
            })
        };
        map.serialize_entry("probabilities", &Staged(horizon, of_stage))?;
    }
    super::uncertainty::add_to_json(&mut map, mdp, solution)?;
    let (bounds, states) = (solution.bounds(), mdp.states().len());
    let bounds = |stage: usize| bounds[stage * states..][..states].iter().copied().map(Number);
    map.serialize_entry("bounds", &Staged(horizon, bounds))?;
    add_summary(&mut map, solution)?;
    let (figures, groups) = super::measures::grouped(figures);
    figures.iter().try_for_each(|&(name, figure)| map.serialize_entry(name, &Number(figure)))?;
    groups.into_iter().try_for_each(|(name, group)| map.serialize_entry(name, &Object(group)))?;
    map.serialize_entry("notes", &[&mdp.notes[..], &solution.notes].concat())?;
    map.end()?;
    writeln!(output)
}

/// The values, and the gains if there are any.
pub(super) fn add_values<M: SerializeMap>(
    map: &mut M,
    solution: &Solution,
) -> Result<(), M::Error> {
    let values = |stage| solution.values_at(stage).expect(FITS).iter().copied().map(Number);
    map.serialize_entry("values", &Staged(solution.horizon, values))?;
    let Some(gain) = &solution.gain else { return Ok(()) };
    map.serialize_entry("gain", &Staged(None, |_| gain.iter().copied().map(Number)))
}

/// The bound, the method and what was asked.
pub(super) fn add_summary<M: SerializeMap>(
    map: &mut M,
    solution: &Solution,
) -> Result<(), M::Error> {
    map.serialize_entry("bound", &Number(solution.bound))?;
    map.serialize_entry("method", solution.method)?;
    map.serialize_entry("criterion", solution.criterion.name())?;
    map.serialize_entry("gamma", &solution.gamma)?;
    map.serialize_entry("horizon", &solution.horizon)?;
    map.serialize_entry("minimize", &solution.minimize)
}

/// A float, which is `"inf"` or `"-inf"` where JSON has no number for it.
pub(super) struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f64::INFINITY => serializer.serialize_str("inf"),
            f64::NEG_INFINITY => serializer.serialize_str("-inf"),
            number => serializer.serialize_f64(number + 0.0),
        }
    }
}

/// Numbers by name.
struct Object<K>(Vec<(K, f64)>);

impl<K: Serialize> Serialize for Object<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, number)| (name, Number(*number))))
    }
}

/// The list that a function gives for stage 0 or, with a number of stages, a list of such lists.
pub(super) struct Staged<F: Fn(usize) -> I, I>(pub Option<usize>, pub F);

impl<F: Fn(usize) -> I, I: Iterator<Item: Serialize>> Serialize for Staged<F, I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            None => serializer.collect_seq(self.1(0)),
            Some(stages) => {
                serializer.collect_seq((0..stages).map(|at| Vec::from_iter(self.1(at))))
            }
        }
    }
}
