//! The spaces in which a learner sees the variables.

use valiter_env::{Entry, Space, Spec};
use valiter_mdp::Result;

use crate::{Domain, Rules};

/// How a learner sees rules. An observation has a part for each state variable, by its name, and
/// under a horizon one for the stage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct View {
    /// Whether each variable shows its position, as a table needs. Otherwise only labels do, and
    /// the others show their number.
    pub positions: bool,
    /// Whether all action variables are one choice. Otherwise each is its own, where it can be.
    pub flat: bool,
    /// The decisions in an episode.
    pub horizon: Option<usize>,
}

impl View {
    /// The view of `rules` that gave `spec`.
    pub fn of(spec: &Spec, rules: &Rules) -> Self {
        let entries = spec.observations.entries();
        let stages = |entry: &Entry| match *entry {
            Entry::Real { high, .. } => high as usize,
            _ => entry.count().unwrap_or(1) - 1,
        };
        Self {
            positions: entries.iter().all(|entry| entry.count().is_some()),
            flat: matches!(spec.actions, Space::Discrete { .. }),
            horizon: entries.get(rules.states().0.len()).map(stages),
        }
    }

    pub(super) fn spec(self, rules: &Rules, name: &str) -> Result<Spec> {
        let part = |domain: &Domain| match domain {
            Domain::Labels(labels) => Space::discrete(labels.len()),
            _ if self.positions && !domain.is_real() => Space::discrete(domain.len()),
            _ => bounded([domain]),
        };
        let mut parts =
            Vec::from_iter(rules.states().0.iter().map(|it| (it.name.clone(), part(&it.domain))));
        let stages = self.horizon.map(|stages| Domain::range(0..stages as i64 + 1));
        parts.extend(stages.map(|stages| (rules.unused("stage"), part(&stages))));

        let domains = || rules.actions().0.iter().map(|variable| &variable.domain);
        let actions = if self.flat {
            Space::discrete(rules.actions().len())
        } else if domains().all(Domain::is_real) {
            bounded(domains())
        } else if !domains().any(Domain::is_real) {
            let counts: Vec<usize> = domains().map(Domain::len).collect();
            Space::MultiDiscrete {
                shape: vec![counts.len()],
                starts: vec![0; counts.len()],
                counts,
            }
        } else {
            refuse!("the action variables must be all real or none; round a real one in step");
        };
        let spec = Spec {
            masked: rules.definition().allowed.is_some() && !domains().any(Domain::is_real),
            costs: rules.definition().minimize,
            max_episode_steps: self.horizon.map(|stages| stages as u64),
            ..Spec::new(name, Space::Dict(parts), actions)
        };
        spec.observations.check().or_else(|cause| refuse!("{cause}"))?;
        Ok(spec)
    }
}

fn bounded<'a>(domains: impl IntoIterator<Item = &'a Domain>) -> Space {
    let ends = domains.into_iter().map(Domain::ends).map(|(low, high)| (low as f32, high as f32));
    let (low, high): (Vec<f32>, Vec<f32>) = ends.unzip();
    Space::bounded(&low, &high)
}
