//! A learned policy, ready for use.

use std::ops::Range;
use std::path::Path;

use valiter_env::{Entry, Key, Random, Space, Spec, Stream, push_frame};
use valiter_learn::LearnedPolicy;

use super::{folder, policy_file};
use crate::{Error, Result};

/// A policy with its spaces. It checks what it is given, and knows a model's legal actions.
///
/// Observations and actions are flat rows, as [`Space`] describes them.
pub struct Agent {
    algorithm: String,
    spec: Spec,
    policy: Box<dyn LearnedPolicy>,
    entries: Vec<Entry>,
    /// The mask in force.
    mask: Vec<bool>,
    /// The model's state that it was last set for, so that clearing it takes only that state's actions.
    masked_for: Option<usize>,
    /// Where an observation holds a mask, under the key `action_mask`.
    mask_columns: Option<Range<usize>>,
    /// The frames that [`predict`](Self::predict) was given in this episode, if it stacks them.
    frames: Vec<f32>,
    random: Random,
}

impl Agent {
    /// The agent for a `policy` that `algorithm` learned on `spec`.
    pub fn new(algorithm: &str, spec: Spec, policy: Box<dyn LearnedPolicy>) -> Self {
        let choices = spec.actions.choices();
        let mut leaves = spec.frame().leaves().into_iter();
        let mask = leaves.find(|leaf| leaf.keys == [Key::Name("action_mask")]);
        let newest = spec.observations.width() - spec.frame().width();
        let columns = mask.map(|leaf| newest + leaf.columns.start..newest + leaf.columns.end);
        Self {
            mask_columns: columns.filter(|columns| columns.len() == choices),
            frames: Vec::new(),
            algorithm: algorithm.into(),
            policy,
            entries: spec.observations.entries(),
            mask: vec![false; choices],
            masked_for: None,
            random: Stream::Acting.of(0),
            spec,
        }
    }

    /// Opens a policy file, or the one in a run folder. It runs no code.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { &path.join(folder::POLICY) } else { path };
        let bytes = std::fs::read(path).map_err(|error| error.to_string());
        bytes.and_then(|bytes| policy_file::decode(&bytes)).map_err(|cause| {
            Error::Input(format!("cannot load the policy {}: {cause}", path.display()))
        })
    }

    /// Writes a policy file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        folder::write(path.as_ref(), &self.to_bytes()?)
    }

    /// The contents of its policy file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        policy_file::encode(&self.algorithm, &self.spec, self.policy.store()).map_err(Error::Failed)
    }

    /// The agent whose policy file holds `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        policy_file::decode(bytes)
            .map_err(|cause| Error::Input(format!("cannot load the policy: {cause}")))
    }

    /// The algorithm that learned it.
    pub fn algorithm(&self) -> &str {
        &self.algorithm
    }

    /// The environment that it learned on.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The bare policy, which checks nothing, needs masks and speaks in rewards.
    pub fn policy(&mut self) -> &mut dyn LearnedPolicy {
        &mut *self.policy
    }

    pub(super) fn stored(&self) -> valiter_learn::Stored {
        self.policy.store()
    }

    /// Restarts the stream from which actions are drawn.
    pub fn seed(&mut self, seed: u64) {
        self.random = Stream::Acting.of(seed);
    }

    /// Says whether it needs an action mask to act, which it does by default if it learned with them.
    /// An agent of a model always keeps to that model's legal actions.
    pub fn require_masks(&mut self, required: bool) {
        self.spec.masked = required;
    }

    /// Where an observation holds the mask that it needs, if one does.
    pub(super) fn mask_columns(&self) -> Option<Range<usize>> {
        self.mask_columns.clone().filter(|_| self.spec.masked)
    }

    /// The best action. An agent with a `frame_stack` takes a whole stack, or else one frame, which
    /// it adds to those that it was given since the last [`reset`](Self::reset).
    pub fn predict(&mut self, observation: &[f32]) -> Result<Vec<f32>> {
        let mut action = vec![0.0; self.spec.actions.width()];
        if observation.len() * self.spec.frames() != self.entries.len() || self.spec.stack.is_none()
        {
            return self.act(observation, None, true, &mut action).map(|()| action);
        }
        let mut stack = self.frames.clone();
        stack.resize(self.entries.len(), 0.0);
        push_frame(&mut stack, observation, self.frames.is_empty());
        self.act(&stack, None, true, &mut action)?;
        self.frames = stack;
        Ok(action)
    }

    /// Forgets the frames that [`predict`](Self::predict) has stacked, as a new episode begins.
    pub fn reset(&mut self) {
        self.frames.clear();
    }

    /// Writes the best action that `mask` allows, or a draw. At a model's terminal state it is −1.
    pub fn act(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        deterministic: bool,
        action: &mut [f32],
    ) -> Result<()> {
        let masked = self.prepare_input(observation, mask)?;
        self.check_masked(masked)?;
        let is_terminal = self.is_terminal(observation);
        let random = (!deterministic).then_some(&mut self.random);
        if is_terminal {
            action.fill(-1.0);
        } else if let (Some(given), Some(legal), None) =
            (self.policy.given(), &self.spec.legal, mask)
        {
            let legal = legal.of(observation[0] as usize);
            action[0] = given.act(observation, Some(legal), random) as f32;
        } else {
            self.policy.act(observation, masked.then_some(&self.mask), random, action);
        }
        Ok(())
    }

    /// Writes the probability of each discrete choice when [`act`](Self::act) draws.
    pub fn probabilities(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        out: &mut [f64],
    ) -> Result<()> {
        let masked = self.prepare_input(observation, mask)?;
        self.check_masked(masked)?;
        if self.is_terminal(observation) {
            out.fill(0.0);
        } else if !self.policy.probabilities(observation, masked.then_some(&self.mask), out) {
            return Err(self.lacks("probabilities of discrete actions"));
        }
        Ok(())
    }

    /// Writes each action's value, in the environment's units; NaN where it is not legal.
    pub fn q_values(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        out: &mut [f64],
    ) -> Result<()> {
        let masked = self.prepare_input(observation, mask)?;
        if !self.policy.q_values(observation, out) {
            return Err(self.lacks("action values"));
        }
        for (value, &legal) in out.iter_mut().zip(&self.mask) {
            *value = if masked && !legal { f64::NAN } else { self.shown(*value) };
        }
        Ok(())
    }

    /// The value of an observation, in the environment's units.
    pub fn value(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<f64> {
        let masked = self.prepare_input(observation, mask)?;
        // Only a value that comes from action values depends on which actions are legal.
        if let Err(refusal) = self.check_masked(masked)
            && self.policy.q_values(observation, &mut vec![0.0; self.mask.len()])
        {
            return Err(refusal);
        }
        let value = self.policy.value(observation, masked.then_some(&self.mask));
        let value = value.ok_or_else(|| self.lacks("values, for it learned no critic"))?;
        Ok(if self.is_terminal(observation) { 0.0 } else { self.shown(value) })
    }

    /// The entries and the shape of a table or of linear weights, in the environment's units: a row
    /// for each state or feature, or for a model's table of Q one entry for each legal pair.
    pub fn weights(&self) -> Result<(Vec<f64>, Vec<usize>)> {
        let stored = self.policy.store();
        let found = stored.tensors.iter().find(|tensor| tensor.name == "weights");
        let shape = &found.ok_or_else(|| self.lacks("table or linear weights"))?.shape;
        let weights = stored.numbers("weights", shape)?.into_iter().map(|w| self.shown(w));
        Ok((weights.collect(), shape.clone()))
    }

    fn shown(&self, reward: f64) -> f64 {
        if self.spec.costs { 0.0 - reward } else { reward }
    }

    fn lacks(&self, what: &str) -> Error {
        Error::Input(format!("this {} agent has no {what}", self.algorithm))
    }

    /// Illegal actions were never tried, so their scores mean nothing, and often win.
    fn check_masked(&self, has_mask: bool) -> Result<()> {
        if has_mask || !self.spec.masked {
            return Ok(());
        }
        Err(Error::Input(format!(
            "this {} agent learned with action masks, and may choose an illegal action without \
             one; give a mask (in Python, action_masks=), or allow every action with \
             action_masks=False",
            self.algorithm
        )))
    }

    fn is_terminal(&self, observation: &[f32]) -> bool {
        self.spec.legal.as_ref().is_some_and(|legal| legal.of(observation[0] as usize).is_empty())
    }

    /// Checks the arguments and sets the mask in force. Returns whether there is one.
    fn prepare_input(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<bool> {
        check_observation(&self.spec.observations, &self.entries, observation)
            .map_err(Error::Input)?;
        if let Some(mask) = mask.filter(|mask| mask.len() != self.mask.len()) {
            let (given, actions, needed) = (mask.len(), &self.spec.actions, self.mask.len());
            return Err(Error::Input(format!(
                "the action mask has {given} entries, but {actions} needs {needed}"
            )));
        }
        let is_open = match (&self.spec.legal, mask) {
            (None, None) => {
                let Some(columns) = self.mask_columns() else { return Ok(false) };
                let pairs = self.mask.iter_mut().zip(&observation[columns]);
                pairs.for_each(|(legal, &entry)| *legal = entry != 0.0);
                self.spec.actions.is_open(&self.mask)
            }
            (None, Some(mask)) => {
                self.mask.copy_from_slice(mask);
                self.spec.actions.is_open(mask)
            }
            (Some(legal), _) => {
                let of = |state| legal.of(state).iter().map(|&action| action as usize);
                let before = self.masked_for.replace(observation[0] as usize);
                before.into_iter().flat_map(of).for_each(|action| self.mask[action] = false);
                let open =
                    of(observation[0] as usize).filter(|&at| mask.is_none_or(|mask| mask[at]));
                open.clone().for_each(|action| self.mask[action] = true);
                open.count() > 0
            }
        };
        if is_open || self.is_terminal(observation) {
            Ok(true)
        } else {
            Err(Error::Input("the action mask allows no action".into()))
        }
    }
}

/// Says what keeps `observation` out of `space`, whose `entries` are given. Bounds are not checked,
/// as environments often overstep them.
pub fn check_observation(
    space: &Space,
    entries: &[Entry],
    observation: &[f32],
) -> std::result::Result<(), String> {
    if observation.len() != entries.len() {
        return Err(format!(
            "an observation has {} numbers, but {space} has {}",
            observation.len(),
            entries.len()
        ));
    }
    // Pictures are large, and this form of the check runs on vectors.
    let finite = || observation.iter().fold(true, |all, value| all & value.is_finite());
    if matches!(space, Space::Image { .. }) && finite() {
        return Ok(());
    }
    let fits = |(entry, &value): (&Entry, &f32)| match entry.count() {
        Some(count) => (value as u32 as usize) < count && value as u32 as f32 == value,
        None => value.is_finite(),
    };
    match entries.iter().zip(observation).position(|pair| !fits(pair)) {
        None => Ok(()),
        Some(at) if observation[at].is_finite() => {
            Err(format!("entry {at} of an observation lies outside {space}"))
        }
        Some(at) => {
            Err(format!("entry {at} of an observation is {}; it must be finite", observation[at]))
        }
    }
}
