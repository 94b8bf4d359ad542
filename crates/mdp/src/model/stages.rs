//! Data that change with time: pairs that hold at one stage only, in place of those without one.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::terminal::forbidding;
use super::{Builder, Extra, Mdp, Transition};
use crate::error::{Result, refuse};
use crate::graph;
use crate::operator::NONE;

/// A century of hours.
const MOST_STAGES: f64 = 1e6;

/// What a model with stages holds beside one sample of each of its pairs.
#[derive(Clone, Debug, PartialEq)]
pub struct Stages {
    /// Every version of every pair, by state, action and stage. A forbidden one has an infinite reward.
    pub versions: Mdp,
    /// The state and the stage of each of those; [`NONE`] for every other stage.
    places: Vec<(u32, u32)>,
    /// The versions by stage, and where each stage's start. Those without one come last.
    by_stage: (Vec<u32>, Vec<u32>),
    /// Whether each state may have no allowed action at some stage, or after the last.
    has_gap: Vec<bool>,
}

impl Stages {
    fn new(versions: Mdp, places: Vec<(u32, u32)>, count: u32) -> Self {
        let keyed = places.iter().zip(0..).map(|(place, pair)| (place.1.min(count), pair));
        let by_stage = graph::grouped(count as usize + 1, keyed);
        let has_gap = |state: usize| {
            let mut pairs = versions.pairs(state);
            versions.rewards[pairs.clone()].iter().any(|reward| reward.is_infinite())
                || !pairs.is_empty() && pairs.all(|pair| places[pair].1 != NONE)
        };
        let has_gap = (0..versions.states.len()).map(has_gap).collect();
        Self { versions, places, by_stage, has_gap }
    }

    fn count(&self) -> usize {
        self.by_stage.0.len() - 2
    }

    /// The versions that name `stage` or, for the count of stages, none.
    fn naming(&self, stage: usize) -> &[u32] {
        let (starts, versions) = &self.by_stage;
        &versions[starts[stage] as usize..starts[stage + 1] as usize]
    }

    /// The same without the states that are `terminal`.
    pub fn without(&self, terminal: impl Fn(usize) -> bool) -> Self {
        let pairs = self.versions.pairs_of(|state| !terminal(state));
        let places = self.places.iter().copied().filter(|place| !terminal(place.0 as usize));
        let versions = self.versions.copying(&self.versions, pairs);
        Self::new(versions, places.collect(), self.count() as u32)
    }
}

impl Mdp {
    /// The number of stages, if the model changes with them. Its own pairs and outcomes are then
    /// only a sample: [`Mdp::at_stage`] has those that hold.
    pub fn horizon(&self) -> Option<usize> {
        self.stages.as_ref().map(|stages| stages.count())
    }

    /// Whether `state` may have no action at some stages, so that a policy may leave it out there.
    pub fn has_gap(&self, state: usize) -> bool {
        self.stages.as_ref().is_some_and(|stages| stages.has_gap[state])
    }

    pub(crate) fn check_horizon(&self, horizon: usize) -> Result<()> {
        match &self.stages {
            Some(stages)
                if horizon > stages.count() && stages.naming(stages.count()).is_empty() =>
            {
                refuse!(
                    "the horizon is {horizon}, but the model has {} stages, and no rows without one",
                    stages.count()
                )
            }
            _ => Ok(()),
        }
    }

    /// The model that holds at `stage`.
    pub fn at_stage(&self, stage: usize) -> Cow<'_, Self> {
        let Some(stages) = &self.stages else { return Cow::Borrowed(self) };
        let (versions, count) = (&stages.versions, stages.count());
        let mut holding = [stages.naming(stage.min(count)), stages.naming(count)].concat();
        let copied = |&pair: &u32| {
            (stages.places[pair as usize].0, versions.pair_actions[pair as usize], pair)
        };
        // A version with a stage comes before the one without.
        holding.sort();
        holding.dedup_by_key(|pair| (copied(pair).0, copied(pair).1));
        let is_allowed = |pair: &&u32| versions.rewards[**pair as usize].is_finite();
        let mut model = self.copying(versions, holding.iter().filter(is_allowed).map(copied));
        let stranded = holding.iter().map(|pair| copied(pair).0);
        let stranded = stranded.filter(|&state| model.rows.is_terminal(state as usize));
        model.terminal_values.extend(stranded.map(|state| (state, forbidding(self.minimize))));
        model.terminal_values.sort_by_key(|it| it.0);
        model.terminal_values.dedup_by_key(|it| it.0);
        Cow::Owned(model)
    }

    /// For writing: a model with stages as one whose actions repeat, with [`Extra::Stage`].
    #[doc(hidden)]
    pub fn with_all_stages(&self) -> Cow<'_, Self> {
        let Some(Stages { versions, places, .. }) = self.stages.as_deref() else {
            return Cow::Borrowed(self);
        };
        let mut all = self.copying(versions, versions.pairs_of(|_| true));
        let infinite = all.rewards.iter_mut().chain(&mut all.outcome_rewards);
        infinite.filter(|it| it.is_infinite()).for_each(|it| *it = forbidding(self.minimize));
        let stages = places.iter().enumerate().flat_map(|(pair, &(_, stage))| {
            let stage = if stage == NONE { f64::NAN } else { stage.into() };
            std::iter::repeat_n(stage, versions.rows.outcomes(pair).len())
        });
        all.extras.push((Extra::Stage, stages.collect()));
        Cow::Owned(Self { state_sets: self.state_sets.clone(), ..all })
    }
}

/// Builds a model whose extra at `column` is the stage. Each action of each stage is checked as an
/// action of its own.
pub fn build(mut builder: Builder, column: usize) -> Result<Mdp> {
    let (rows, line_word) = (builder.take_transitions(), builder.line_word);
    builder.extras.remove(column);
    let mut declared = Vec::new();
    let stage_of = |Transition { line, .. }, extras: &[f64]| match extras[column] {
        stage if stage.is_nan() => Ok(NONE),
        stage if stage.fract() == 0.0 && (0.0..MOST_STAGES).contains(&stage) => Ok(stage as u32),
        stage => refuse!(
            "{line_word} {line}: the stage is {stage}; it must be a whole number from 0 to \
             {MOST_STAGES}, or empty"
        ),
    };
    for (transition, extras) in rows.iter() {
        declared.push((transition.state, transition.action, stage_of(transition, extras)?));
    }
    declared.sort_unstable();
    declared.dedup();
    let kinds = Vec::from_iter(declared.iter().map(|it| (it.1, it.2)).collect::<BTreeSet<_>>());
    let kind = |action: u32, stage: u32| kinds.partition_point(|&it| it < (action, stage));
    let actions = std::mem::take(&mut builder.actions);
    if let Some((action, _)) = kinds.last().filter(|it| it.0 as usize >= actions.len()) {
        refuse!("action {action} lies outside the model's {} actions", actions.len());
    }
    // A message puts an action's name in quotes.
    let name = |&(action, stage): &(u32, u32)| match actions.get(action as usize) {
        action if stage == NONE => action,
        action => format!("{action}', stage '{stage}").into(),
    };
    builder.actions = kinds.iter().map(name).collect();
    for (transition, extras) in rows.iter() {
        let action = kind(transition.action, stage_of(transition, extras)?) as u32;
        let rest = extras.iter().enumerate().filter(|it| it.0 != column).map(|it| *it.1);
        builder.push_with(Transition { action, ..transition }, rest);
    }
    drop(rows);

    let mut built = builder.build()?;
    let (notes, named) = (std::mem::take(&mut built.notes), kinds.iter().map(|it| it.1));
    let named: BTreeSet<u32> = named.collect();
    let count = named.range(..NONE).next_back().map_or(0, |last| last + 1);
    if let Some(stage) = (0..count).find(|it| !named.contains(it) && !named.contains(&NONE)) {
        refuse!("no row holds at stage {stage}; stages are numbered from 0, without gaps");
    }
    let copied = declared.iter().map(|&(state, action, stage)| {
        let pair = built.pair(state as usize, kind(action, stage));
        (state, action, pair.map_or(NONE, |pair| pair as u32))
    });
    let (versions, mut sample) = (built.copying(&built, copied.clone()), Vec::from_iter(copied));
    sample.retain(|it| it.2 != NONE);
    sample.dedup_by_key(|it| (it.0, it.1));
    let mut mdp = Mdp { actions, notes, ..built.copying(&built, sample.into_iter()) };
    if count > 0 {
        let places = declared.iter().map(|&(state, _, stage)| (state, stage)).collect();
        let versions = Mdp { actions: mdp.actions.clone(), ..versions };
        mdp.stages = Some(Arc::new(Stages::new(versions, places, count)));
        mdp.notes.extend(note_on_gaps(&mdp));
    }
    Ok(mdp)
}

/// Names the first state that can be entered at a stage for which it has no rows.
fn note_on_gaps(mdp: &Mdp) -> Option<String> {
    let stages = mdp.stages.as_ref().filter(|stages| stages.has_gap.contains(&true))?;
    let mut before = mdp.at_stage(0);
    (1..stages.count()).find_map(|stage| {
        let now = mdp.at_stage(stage);
        let mut entered = before.rows.successors.iter().map(|&state| state as usize);
        let state = entered.find(|&state| {
            !mdp.rows.is_terminal(state)
                && now.rows.is_terminal(state)
                && now.terminal_value(state) == 0.0
        });
        before = now;
        let name = mdp.states.get(state?);
        Some(format!("a state is terminal at a stage without rows for it, as '{name}' at {stage}"))
    })
}
