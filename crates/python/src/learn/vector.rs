//! A vector environment of Python's as one of ours, under any of the three ways to reset.

use numpy::{Element, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use rand::Rng;
use valiter::env::{
    self, Archive, Entry, Observations, Spec, Status, Step, Stream, Tally, Transitions,
    VectorEnvironment,
};
use valiter::train::check_observation;

use super::bridge::{self, CLOSED_MASK, Closing, NO_MASK, invalid, raised, unpack};
use super::observations;

type Object<'py> = Bound<'py, PyAny>;

/// When a copy whose episode has ended begins the next, in Gymnasium's words.
#[derive(Clone, Copy, PartialEq)]
enum Autoreset {
    NextStep,
    SameStep,
    Disabled,
}

pub struct Vector {
    /// One of the Python class `VectorAdapter`.
    object: Closing,
    spec: Spec,
    entries: Vec<Entry>,
    autoreset: Autoreset,
    info_keys: Vec<String>,
    /// The return and the length of each copy's episode so far.
    episodes: Vec<(f64, u64)>,
    tally: Tally,
    /// The last seed, and the steps since.
    clock: [u64; 2],
    /// The observations and the masks that it returned last; no masks if it had none.
    observations: Vec<f32>,
    masks: Vec<bool>,
    /// The copies whose episodes ended in the last step.
    ended: Vec<usize>,
}

fn refuse<T>(cause: impl Into<String>) -> PyResult<T> {
    Err(PyValueError::new_err(cause.into()))
}

impl Vector {
    pub fn new(spec: Spec, object: &Object<'_>, info_keys: Vec<String>) -> PyResult<Self> {
        let autoreset = match &*object.getattr("autoreset")?.extract::<String>()? {
            "NextStep" => Autoreset::NextStep,
            "SameStep" => Autoreset::SameStep,
            _ => Autoreset::Disabled,
        };
        Ok(Self {
            episodes: vec![(0.0, 0); object.getattr("copies")?.extract()?],
            object: Closing(object.clone().unbind()),
            entries: spec.observations.entries(),
            spec,
            autoreset,
            info_keys,
            tally: Tally::default(),
            clock: [0; 2],
            observations: Vec::new(),
            masks: Vec::new(),
            ended: Vec::new(),
        })
    }

    /// Takes in the observations and the masks of so many `copies`.
    fn read(
        &mut self,
        observations: &Object<'_>,
        masks: &Object<'_>,
        copies: usize,
    ) -> PyResult<()> {
        let (space, width) = (&self.spec.observations, self.entries.len());
        self.observations.clear();
        let count = observations::read(space, observations, &mut self.observations)?.unwrap_or(1);
        if count != copies {
            return refuse(format!("it has {count} observations for {copies} copies"));
        }
        for (copy, row) in self.observations.chunks_exact(width).enumerate() {
            check_observation(space, &self.entries, row).or_else(|cause| {
                if copies > 1 { refuse(format!("in copy {copy}, {cause}")) } else { refuse(cause) }
            })?;
        }
        self.masks = if masks.is_none() { Vec::new() } else { observations::read_masks(masks)? };
        if masks.is_none() || self.masks.len() == copies * self.spec.mask_width() {
            return Ok(());
        }
        let (given, actions) = (self.masks.len() / copies, &self.spec.actions);
        refuse(format!(
            "the action_mask has {given} entries, but {actions} needs {}",
            actions.choices()
        ))
    }

    /// Writes row `from` of what was read to a `copy`'s row. One to act on needs a legal action.
    #[inline]
    fn write(
        &self,
        from: usize,
        (rows, copy): (&mut Observations, usize),
        to_act: bool,
    ) -> PyResult<()> {
        let (observation, mask) = rows.row_mut(copy);
        env::copy(&self.observations[from * observation.len()..][..observation.len()], observation);
        if mask.is_empty() {
            return Ok(());
        }
        match self.masks.get(from * mask.len()..(from + 1) * mask.len()) {
            Some(given) => mask.copy_from_slice(given),
            None if to_act => return refuse(NO_MASK),
            None => mask.fill(true),
        }
        if to_act && !self.spec.actions.is_open(mask) { refuse(CLOSED_MASK) } else { Ok(()) }
    }

    /// Takes in the `result` of resetting these `copies`.
    fn begin(
        &mut self,
        result: &Object<'_>,
        copies: &[usize],
        current: &mut Observations,
    ) -> env::Result<()> {
        let begun = unpack(result, "observations, masks").and_then(|[observations, masks]| {
            self.read(&observations, &masks, self.copies())?;
            copies.iter().try_for_each(|&copy| self.write(copy, (current, copy), true))
        });
        begun.map_err(|error| invalid(result.py(), &self.spec, "reset", error))
    }

    /// Takes in the `result` of a step, but for what only its endings have.
    fn advance(&mut self, result: &Object<'_>, last: &mut Transitions) -> PyResult<()> {
        let [observations, rewards, terminated, truncated, masks] =
            unpack(result, "observations, rewards, terminations, truncations, infos")?;
        let copies = self.copies();
        self.read(&observations, &masks, copies)?;
        let rewards: Vec<f64> = column(&rewards, "rewards", copies)?;
        let terminated = column(&terminated, "terminations", copies)?;
        let truncated = column(&truncated, "truncations", copies)?;
        last.resets.fill(false);
        for copy in self.ended.drain(..) {
            last.resets[copy] = self.autoreset == Autoreset::NextStep;
        }
        for copy in 0..copies {
            let status = Status::from_flags(terminated[copy], truncated[copy]);
            let step = if last.resets[copy] {
                Step::default()
            } else {
                Step { reward: rewards[copy], status }
            };
            if !step.reward.is_finite() {
                return refuse(format!(
                    "in copy {copy}, the reward is {}; it must be finite",
                    step.reward
                ));
            }
            let is_final = step.status.is_over() && self.autoreset != Autoreset::SameStep;
            self.write(copy, (&mut last.current, copy), !is_final)?;
            last.successors.copy(copy, &last.current, copy);
            if is_final {
                // The next action is ignored, but there must be one to draw.
                last.current.row_mut(copy).1.fill(true);
            }
            self.episodes[copy].0 += step.reward;
            self.episodes[copy].1 += u64::from(!last.resets[copy]);
            self.ended.extend(step.status.is_over().then_some(copy));
            last.steps[copy] = step;
        }
        Ok(())
    }

    /// Records the episodes that have ended. `endings` is None, or has for each its final
    /// observation and mask where those were set aside, and its info.
    fn finish(&mut self, endings: &Object<'_>, last: &mut Transitions) -> PyResult<()> {
        for at in 0..self.ended.len() {
            let copy = self.ended[at];
            let (reward, steps) = std::mem::take(&mut self.episodes[copy]);
            self.tally = [self.tally, Tally { episodes: 1, reward, steps }].into_iter().sum();
            let figures = last.recent.push(reward, steps);
            if endings.is_none() {
                continue;
            }
            let ending = endings.get_item(at)?;
            let [observation, mask, info] = unpack(&ending, "observation, mask, info")?;
            bridge::read_info(&info, &self.info_keys, figures)?;
            if !observation.is_none() {
                self.read(&observation, &mask, 1)?;
                self.write(0, (&mut last.successors, copy), false)?;
            } else if self.autoreset == Autoreset::SameStep
                && last.steps[copy].status == Status::Truncated
            {
                return refuse(
                    "it resets in the same step, but a truncated episode has no final observation in its info",
                );
            }
        }
        Ok(())
    }
}

fn column<T: Element + Copy>(object: &Object<'_>, name: &str, copies: usize) -> PyResult<Vec<T>> {
    let numbers = observations::as_array::<T>(object)?.to_vec()?;
    if numbers.len() == copies {
        return Ok(numbers);
    }
    refuse(format!("it has {} {name} for {copies} copies", numbers.len()))
}

impl VectorEnvironment for Vector {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn copies(&self) -> usize {
        self.episodes.len()
    }

    fn reset(&mut self, seed: Option<u64>, current: &mut Observations) -> env::Result<()> {
        self.clock = seed.map_or(self.clock, |seed| [seed, 0]);
        self.episodes.fill((0.0, 0));
        self.ended.clear();
        Python::attach(|py| {
            // Each copy adds its number, and the sum must stay within 31 bits.
            let seed = seed.map(|seed| seed >> 34);
            let result = self.object.0.bind(py).call_method1("reset", (seed,)).map_err(raised)?;
            self.begin(&result, &Vec::from_iter(0..self.copies()), current)
        })
    }

    fn step(&mut self, actions: &[f32], last: &mut Transitions) -> env::Result<()> {
        self.clock[1] += 1;
        Python::attach(|py| {
            let object = self.object.0.bind(py).clone();
            let result = observations::write_actions(py, &self.spec, actions, Some(self.copies()))
                .and_then(|actions| object.call_method1(intern!(py, "step"), (actions,)))
                .map_err(raised)?;
            self.advance(&result, last).map_err(|error| invalid(py, &self.spec, "step", error))?;
            if self.ended.is_empty() {
                return Ok(());
            }
            let endings = object.call_method1(intern!(py, "endings"), (&self.ended,));
            let finished = endings.and_then(|endings| self.finish(&endings, last));
            finished.map_err(|error| invalid(py, &self.spec, "step", error))?;
            if self.autoreset == Autoreset::Disabled {
                let result = object.call_method1("restart", (&self.ended,)).map_err(raised)?;
                self.begin(&result, &self.ended.clone(), &mut last.current)?;
            }
            Ok(())
        })
    }

    fn persist(
        &mut self,
        archive: &mut Archive<'_>,
        current: &mut Observations,
    ) -> env::Result<bool> {
        self.tally.persist(archive);
        archive.value(&mut self.clock);
        if archive.is_restoring() {
            let [seed, steps] = self.clock;
            self.reset(Some(Stream::Environment(steps as usize).of(seed).next_u64()), current)?;
        }
        Ok(!archive.is_restoring())
    }

    fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }
}
