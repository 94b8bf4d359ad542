//! Copies of a Gymnasium environment in worker processes, several in each, behind shared memory.
//!
//! The run keeps each copy's stream, time limit and tally, as it does without workers, and a worker
//! only carries out commands. So the results are the same, and a run whose worker has died can still
//! be saved. `valiter._workers` has the processes, and the semaphores that give each side its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use valiter::env::{self, Action, Environment, Random, Space, Spec, Status, Step, Stream};

use super::bridge::{self, Closing, raised};
use super::gymnasium::{Gymnasium, first_seed};
use super::host::{refusal, refusal_or_foreign};

/// A copy's numbers are a command, a seed, a reward and two flags, and then the figures of its info.
const COMMAND: usize = 0;
const SEED: usize = 1;
const REWARD: usize = 2;
const TERMINATED: usize = 3;
const TRUNCATED: usize = 4;
const FIGURES: usize = 5;

const IDLE: f64 = 0.0;
/// A step that ends its episode is followed by a reset at once, while other workers are still busy.
const STEP: f64 = 1.0;
/// The step at which the time limit will end it.
const LAST_STEP: f64 = 2.0;
const RESET: f64 = 3.0;

/// A worker's share of the memory. For each copy `rows` has an action, and then an observation with
/// its mask twice: after a step, and after a reset.
struct Memory {
    numbers: Py<PyArray1<f64>>,
    rows: Py<PyArray1<f32>>,
    widths: [usize; 2],
    action_width: usize,
}

/// One copy's part of that.
struct Slot<'a> {
    numbers: &'a mut [f64],
    action: &'a mut [f32],
    stepped: &'a mut [f32],
    started: &'a mut [f32],
}

/// How many numbers, and how long a row, each copy needs.
pub fn widths(spec: &Spec, figures: usize) -> [usize; 2] {
    [FIGURES + figures, spec.actions.width() + 2 * (spec.observations.width() + spec.mask_width())]
}

/// What two copies must agree on, in whichever process they are.
pub fn signature(spec: &Spec) -> String {
    format!("{:?}", (&spec.observations, &spec.actions))
}

impl Memory {
    fn new(arrays: &Bound<'_, PyAny>, spec: &Spec, figures: usize) -> PyResult<Self> {
        let (numbers, rows) = arrays.extract()?;
        Ok(Self {
            numbers,
            rows,
            widths: widths(spec, figures),
            action_width: spec.actions.width(),
        })
    }

    fn with<T>(&self, py: Python<'_>, copy: usize, work: impl FnOnce(Slot) -> T) -> env::Result<T> {
        let borrowed = || -> PyResult<T> {
            let mut numbers = self.numbers.bind(py).try_readwrite()?;
            let mut rows = self.rows.bind(py).try_readwrite()?;
            let numbers = &mut numbers.as_slice_mut()?[copy * self.widths[0]..][..self.widths[0]];
            let row = &mut rows.as_slice_mut()?[copy * self.widths[1]..][..self.widths[1]];
            let (action, rest) = row.split_at_mut(self.action_width);
            let (stepped, started) = rest.split_at_mut(rest.len() / 2);
            Ok(work(Slot { numbers, action, stepped, started }))
        };
        borrowed().map_err(raised)
    }
}

/// The run's end of one of the Python class `Worker`.
struct Channel {
    worker: Closing,
    memory: Memory,
    is_busy: AtomicBool,
}

impl Channel {
    fn start(&self, py: Python<'_>) -> env::Result<()> {
        self.is_busy.store(true, Ordering::Relaxed);
        self.worker.0.call_method0(py, intern!(py, "start")).map(drop).map_err(raised)
    }

    fn wait(&self, py: Python<'_>) -> env::Result<()> {
        if !self.is_busy.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let waited = self.worker.0.call_method0(py, intern!(py, "wait"));
        waited.map(drop).map_err(|error| match refusal_or_foreign(py, error) {
            valiter::Error::Foreign(error) => env::Error::Foreign(error),
            other => env::Error::Invalid(other.to_string()),
        })
    }
}

/// A copy in a worker process, as the run sees it.
pub struct Remote {
    channel: Arc<Channel>,
    /// Its place in the worker, and whether it is the last there, whose action sets the worker off.
    place: (usize, bool),
    spec: Spec,
    limit: u64,
    length: u64,
    seeded: bool,
    is_announced: bool,
    /// Whether the worker has begun the next episode already.
    has_started: bool,
    observation: Vec<f32>,
    legal: Vec<u32>,
    figures: Vec<f64>,
}

impl Remote {
    /// The copies of a `worker`, whose episodes the run ends at `limit`.
    pub fn all_of(
        worker: &Bound<'_, PyAny>,
        spec: &Spec,
        figures: usize,
        limit: Option<u64>,
    ) -> PyResult<Vec<Box<dyn Environment>>> {
        let memory = Memory::new(&worker.getattr("arrays")?, spec, figures)?;
        let copies: usize = worker.getattr("copies")?.extract()?;
        let channel = Arc::new(Channel {
            worker: Closing(worker.clone().unbind()),
            memory,
            is_busy: false.into(),
        });
        let remote = |place| Self {
            channel: channel.clone(),
            place: (place, place + 1 == copies),
            spec: spec.clone(),
            limit: limit.unwrap_or(u64::MAX),
            length: 0,
            seeded: false,
            is_announced: false,
            has_started: false,
            observation: vec![0.0; spec.observations.width()],
            legal: Vec::new(),
            figures: vec![f64::NAN; figures],
        };
        Ok((0..copies).map(|place| Box::new(remote(place)) as _).collect())
    }
}

fn take(row: &[f32], observation: &mut [f32], legal: &mut Vec<u32>) {
    let (seen, mask) = row.split_at(observation.len());
    observation.copy_from_slice(seen);
    legal.clear();
    legal.extend((0..).zip(mask).filter(|&(_, &open)| open != 0.0).map(|(action, _)| action));
}

fn give(copy: &Gymnasium, row: &mut [f32]) {
    let (seen, mask) = row.split_at_mut(copy.observation().len());
    seen.copy_from_slice(copy.observation());
    mask.fill(0.0);
    copy.legal().into_iter().flatten().for_each(|&action| mask[action as usize] = 1.0);
}

impl Environment for Remote {
    fn is_independent(&self) -> bool {
        false
    }

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, random: &mut Random) -> env::Result<()> {
        let (seed, channel, place) =
            (first_seed(&mut self.seeded, random), &self.channel, self.place.0);
        self.length = 0;
        Python::attach(|py| {
            if !std::mem::take(&mut self.has_started) || seed.is_some() {
                channel.memory.with(py, place, |Slot { numbers, .. }| {
                    (numbers[COMMAND], numbers[SEED]) = (RESET, seed.map_or(f64::NAN, f64::from));
                })?;
                channel.start(py).and_then(|()| channel.wait(py))?;
            }
            channel
                .memory
                .with(py, place, |slot| take(slot.started, &mut self.observation, &mut self.legal))
        })
    }

    fn announce(&mut self, action: Action<'_>) -> env::Result<()> {
        self.is_announced = true;
        Python::attach(|py| {
            self.channel.memory.with(py, self.place.0, |slot| {
                slot.numbers[COMMAND] =
                    if self.length + 1 >= self.limit { LAST_STEP } else { STEP };
                match action {
                    Action::Index(index) => slot.action[0] = index as f32,
                    Action::Row(row) => slot.action.copy_from_slice(row),
                }
            })?;
            if self.place.1 { self.channel.start(py) } else { Ok(()) }
        })
    }

    fn step(&mut self, action: Action<'_>, _: &mut Random) -> env::Result<Step> {
        if !self.is_announced {
            self.announce(action)?;
        }
        (self.is_announced, self.length) = (false, self.length + 1);
        let step = Python::attach(|py| {
            self.channel.wait(py)?;
            self.channel.memory.with(py, self.place.0, |Slot { numbers, stepped, .. }| {
                take(stepped, &mut self.observation, &mut self.legal);
                self.figures.copy_from_slice(&numbers[FIGURES..]);
                let status =
                    Status::from_flags(numbers[TERMINATED] != 0.0, numbers[TRUNCATED] != 0.0);
                Step { reward: numbers[REWARD], status }
            })
        })?;
        self.has_started = step.status.is_over() || self.length >= self.limit;
        Ok(step)
    }

    fn observation(&self) -> &[f32] {
        &self.observation
    }

    fn legal(&self) -> Option<&[u32]> {
        self.spec.masked.then_some(&self.legal)
    }

    fn info(&self, figures: &mut [f64]) -> env::Result<()> {
        figures.copy_from_slice(&self.figures);
        Ok(())
    }

    fn reseed(&mut self) {
        self.seeded = false;
    }
}

/// The copies in a worker process, as the worker sees them.
#[pyclass(unsendable, module = "valiter._native")]
pub struct Shard {
    copies: Vec<Gymnasium>,
    memory: Memory,
    figures: Vec<f64>,
    action: Vec<f32>,
}

#[pymethods]
impl Shard {
    /// The `facts` are the name, whether there are masks, the keys to drop, those to read in an
    /// info, and the [`signature`] that the run expects.
    #[new]
    fn new(
        copies: Vec<Bound<'_, PyAny>>,
        arrays: &Bound<'_, PyAny>,
        facts: (String, bool, Vec<String>, Vec<String>, String),
    ) -> PyResult<Self> {
        let (name, masked, dropped, info_keys, expected) = facts;
        let open = |copy| {
            let spec = bridge::bare_spec(&name, copy, masked, &dropped)?;
            if signature(&spec) != expected {
                return Err(PyValueError::new_err(format!(
                    "the copies of {name} differ in their spaces"
                )));
            }
            Gymnasium::new(spec, copy, info_keys.clone())
        };
        let copies = copies.iter().map(open).collect::<PyResult<Vec<_>>>()?;
        let memory = Memory::new(arrays, copies[0].spec(), info_keys.len())?;
        let (figures, action) = (vec![0.0; info_keys.len()], vec![0.0; memory.action_width]);
        Ok(Self { copies, memory, figures, action })
    }

    /// Carries out each copy's command.
    fn work(&mut self, py: Python<'_>) -> PyResult<()> {
        (0..self.copies.len()).try_for_each(|place| self.execute(py, place)).map_err(|error| {
            match error {
                env::Error::Invalid(message) => refusal(py, message),
                other => crate::error::raise(other),
            }
        })
    }

    /// Closes the environments.
    fn close(&mut self) {
        self.copies.clear();
    }
}

impl Shard {
    fn execute(&mut self, py: Python<'_>, place: usize) -> env::Result<()> {
        let Self { copies, memory, figures, action } = self;
        let (command, seed) = memory.with(py, place, |slot| {
            action.copy_from_slice(slot.action);
            (std::mem::replace(&mut slot.numbers[COMMAND], IDLE), slot.numbers[SEED])
        })?;
        let (copy, mut resets) = (&mut copies[place], command == RESET);
        if command == STEP || command == LAST_STEP {
            let discrete = matches!(copy.spec().actions, Space::Discrete { .. });
            let action =
                if discrete { Action::Index(action[0] as usize) } else { Action::Row(action) };
            // The environment has its own generator, and never looks at this one.
            let Step { reward, status } = copy.step(action, &mut Stream::Acting.of(0))?;
            resets = status.is_over() || command == LAST_STEP;
            // The learner may cut an episode at any step, so each has its figures ready.
            figures.fill(f64::NAN);
            copy.info(figures).or_else(|error| if resets { Err(error) } else { Ok(()) })?;
            memory.with(py, place, |Slot { numbers, stepped, .. }| {
                give(copy, stepped);
                numbers[REWARD] = reward;
                numbers[TERMINATED] = f64::from(status == Status::Terminated);
                numbers[TRUNCATED] = f64::from(status == Status::Truncated);
                numbers[FIGURES..].copy_from_slice(figures);
            })?;
        }
        if resets {
            copy.reset_with((command == RESET && !seed.is_nan()).then_some(seed as u32))?;
            memory.with(py, place, |slot| give(copy, slot.started))?;
        }
        Ok(())
    }
}
