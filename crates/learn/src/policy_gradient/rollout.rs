//! The experience since the last update, and the weight that each step gets.

use valiter_env::{Archive, Status};

use crate::rules;

/// Network inputs, each with its mask and an action.
#[derive(Clone)]
pub struct Samples {
    pub inputs: Vec<f32>,
    pub masks: Vec<bool>,
    pub actions: Vec<f32>,
    input_width: usize,
    mask_width: usize,
    action_width: usize,
}

impl Samples {
    /// `count` blank samples, given the widths of an input, a mask and an action.
    pub fn new([input_width, mask_width, action_width]: [usize; 3], count: usize) -> Self {
        let (inputs, masks) = (vec![0.0; count * input_width], vec![false; count * mask_width]);
        let actions = vec![0.0; count * action_width];
        Self { inputs, masks, actions, input_width, mask_width, action_width }
    }

    #[inline]
    pub fn input(&self, sample: usize) -> &[f32] {
        &self.inputs[sample * self.input_width..][..self.input_width]
    }

    #[inline]
    pub fn input_mut(&mut self, sample: usize) -> &mut [f32] {
        &mut self.inputs[sample * self.input_width..][..self.input_width]
    }

    #[inline]
    pub fn mask(&self, sample: usize) -> Option<&[bool]> {
        (self.mask_width > 0).then(|| &self.masks[sample * self.mask_width..][..self.mask_width])
    }

    #[inline]
    pub fn set_mask(&mut self, sample: usize, mask: Option<&[bool]>) {
        if let Some(mask) = mask {
            self.masks[sample * self.mask_width..][..self.mask_width].copy_from_slice(mask);
        }
    }

    #[inline]
    pub fn action(&self, sample: usize) -> &[f32] {
        &self.actions[sample * self.action_width..][..self.action_width]
    }

    #[inline]
    pub fn action_mut(&mut self, sample: usize) -> &mut [f32] {
        &mut self.actions[sample * self.action_width..][..self.action_width]
    }

    /// Replaces `actions` by those of the samples `picks`.
    pub fn gather_actions(&self, picks: &[usize], actions: &mut Vec<f32>) {
        actions.clear();
        match self.action_width {
            1 => actions.extend(picks.iter().map(|&pick| self.actions[pick])),
            _ => picks.iter().for_each(|&pick| actions.extend_from_slice(self.action(pick))),
        }
    }

    /// Appends the `samples` of `other`.
    #[inline]
    pub fn extend(&mut self, other: &Self, samples: std::ops::Range<usize>) {
        let part = |width: usize| samples.start * width..samples.end * width;
        self.inputs.extend_from_slice(&other.inputs[part(self.input_width)]);
        self.masks.extend_from_slice(&other.masks[part(self.mask_width)]);
        self.actions.extend_from_slice(&other.actions[part(self.action_width)]);
    }

    pub fn truncate(&mut self, count: usize) {
        self.inputs.truncate(count * self.input_width);
        self.masks.truncate(count * self.mask_width);
        self.actions.truncate(count * self.action_width);
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.vector(&mut self.inputs);
        archive.vector(&mut self.actions);
        let mut masks: Vec<u8> = self.masks.iter().map(|&legal| legal.into()).collect();
        archive.vector(&mut masks);
        self.masks = masks.into_iter().map(|legal| legal != 0).collect();
    }
}

/// The rest of what a step left behind.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Record {
    pub reward: f32,
    /// The action's log probability when it was drawn.
    pub log_probability: f32,
    /// γᵗ at step t of an episode, or 1 where that factor is dropped.
    pub discounting: f32,
    pub advantage: f32,
    /// What the critic should have said.
    pub target: f32,
    status: u32,
}

impl Record {
    /// That of a step which only began an episode. It holds its copy's place, and teaches nothing.
    pub const RESET: Self = Self {
        reward: 0.0,
        log_probability: 0.0,
        discounting: 0.0,
        advantage: 0.0,
        target: 0.0,
        status: u32::MAX,
    };

    #[inline]
    pub fn is_reset(&self) -> bool {
        self.status == Self::RESET.status
    }

    #[inline]
    pub fn new(reward: f32, status: Status, log_probability: f32, discounting: f32) -> Self {
        Self { reward, log_probability, discounting, status: status as u32, ..Self::default() }
    }

    #[inline]
    pub fn status(&self) -> Status {
        Status::from_flags(
            self.status == Status::Terminated as u32,
            self.status != Status::Running as u32,
        )
    }

    pub fn truncate(&mut self) {
        self.status = Status::Truncated as u32;
    }
}

/// Steps in order of time, the copies side by side.
pub struct Rollout {
    pub samples: Samples,
    pub records: Vec<Record>,
    /// Successors that are no later sample: those of a time limit, and of the last step.
    pub frontier: Samples,
    /// The sample that each of those follows.
    pub owners: Vec<usize>,
}

/// How returns are estimated.
pub struct Returns {
    pub gamma: f64,
    pub lambda: f64,
    /// The reward that counts as 1.
    pub unit: f64,
    /// The largest size of a reward in that unit.
    pub largest: f64,
    /// What is taken off each reward, under the average criterion.
    pub average_reward: f64,
}

/// The count of some samples, and the sums and sums of squares of their targets and the critic's errors.
#[derive(Default)]
pub struct ExplainedVariance(pub [f64; 5]);

impl ExplainedVariance {
    pub fn add(&mut self, records: &[Record]) {
        for record in records.iter().filter(|record| !record.is_reset()) {
            let (target, error) = (f64::from(record.target), f64::from(record.advantage));
            let terms = [1.0, target, target * target, error, error * error];
            self.0 = std::array::from_fn(|at| self.0[at] + terms[at]);
        }
    }

    /// The share of the targets' variance that the critic foresaw.
    pub fn share(&self) -> f64 {
        let variance = |at: usize| self.0[at + 1] - self.0[at].powi(2) / self.0[0];
        let varies = variance(1) > 1e-12 * self.0[2];
        if varies { 1.0 - variance(3).max(0.0) / variance(1) } else { f64::NAN }
    }
}

impl Rollout {
    pub fn new(widths: [usize; 3]) -> Self {
        let (samples, frontier) = (Samples::new(widths, 0), Samples::new(widths, 0));
        Self { samples, records: Vec::new(), frontier, owners: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Keeps the first `count` samples, which end with an episode unless there are none.
    pub fn truncate(&mut self, count: usize) {
        self.samples.truncate(count);
        self.records.truncate(count);
        self.owners.retain(|&owner| owner < count);
        self.frontier.truncate(self.owners.len());
    }

    /// Sets each advantage and target, from the critic's `values` for the samples and then the
    /// frontier. Returns the mean TD error.
    pub fn estimate(&mut self, copies: usize, values: &[f32], returns: &Returns) -> f64 {
        let (values, frontier) = values.split_at(self.len());
        // Each target holds the successor's value until its turn comes.
        self.records
            .iter_mut()
            .zip(values.iter().skip(copies))
            .for_each(|(at, &value)| at.target = value);
        self.owners.iter().zip(frontier).for_each(|(&at, &value)| self.records[at].target = value);
        let (mut errors, per_unit) = (0.0, returns.unit.recip());
        for sample in (0..self.len()).rev() {
            let later = self.records.get(sample + copies).map_or(0.0, |later| later.advantage);
            let record = &mut self.records[sample];
            let reward = (f64::from(record.reward) - returns.average_reward) * per_unit;
            let reward = reward.clamp(-returns.largest, returns.largest);
            let discount = rules::discount(returns.gamma, record.status());
            let error =
                rules::target(reward, discount, record.target.into()) - f64::from(values[sample]);
            let trace = returns.gamma * returns.lambda;
            record.advantage = rules::advantage(error, trace, record.status(), later.into()) as f32;
            record.target = record.advantage + values[sample];
            errors += error;
        }
        errors / self.len() as f64
    }

    /// Gives every step its episode's first advantage, for one copy.
    pub fn credit_whole_episodes(&mut self) {
        for episode in self.records.split_inclusive_mut(|record| record.status().is_over()) {
            let whole = episode[0].advantage;
            episode
                .iter_mut()
                .for_each(|record| (record.advantage, record.discounting) = (whole, 1.0));
        }
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        self.samples.persist(archive);
        archive.vector(&mut self.records);
        self.frontier.persist(archive);
        archive.vector(&mut self.owners);
    }
}
