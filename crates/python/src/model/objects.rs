//! Models from Python's own objects: Gymnasium's nested table, and a user's functions.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use valiter::mdp::{Builder, Labels, Outcome, check_size};

use super::{PyModel, refused};

type Object<'py> = Bound<'py, PyAny>;

/// Reads `(probability, next_state, reward)`, with or without `terminated` after it. The outcome
/// is returned beside its next state, which it does not yet point to.
fn outcome<'py>(item: &Object<'py>) -> Option<(Object<'py>, Outcome)> {
    let fields = match item.cast::<PyTuple>() {
        Ok(fields) => fields.clone(),
        Err(_) => item.cast::<PyList>().ok()?.to_tuple(),
    };
    let number = |index| fields.get_borrowed_item(index).ok()?.extract::<f64>().ok();
    let terminated = match fields.len() {
        3 => false,
        4 => fields.get_borrowed_item(3).ok()?.is_truthy().ok()?,
        _ => return None,
    };
    let outcome = Outcome { next: 0, probability: number(0)?, reward: number(2)?, terminated };
    Some((fields.get_item(1).ok()?, outcome))
}

fn not_an_outcome(place: String, item: &Object<'_>) -> PyErr {
    refused(format!(
        "{place} holds {item:?}; an outcome is (probability, next_state, reward), or that and \
         terminated"
    ))
}

/// The entries of a list, or of a dict whose keys are indices.
fn indexed<'py>(table: &Object<'py>) -> PyResult<Vec<(usize, Object<'py>)>> {
    let Ok(table) = table.cast::<PyDict>() else {
        return table.try_iter()?.enumerate().map(|(index, entry)| Ok((index, entry?))).collect();
    };
    let index = |(key, entry): (Object<'py>, _)| match key.extract::<u32>() {
        Ok(index) => Ok((index as usize, entry)),
        Err(_) => Err(refused(format!(
            "P has the key {key:?}, which is not an index; MDP.from_function takes any states"
        ))),
    };
    table.iter().map(index).collect()
}

/// `shape` is the least number of states and of actions.
#[pyfunction]
pub fn from_gymnasium(table: &Object<'_>, shape: (usize, usize)) -> PyResult<PyModel> {
    let (mut states, mut actions) = shape;
    let mut builder = Builder::new(Labels::default(), Labels::default());
    for (state, choices) in indexed(table)? {
        states = states.max(state + 1);
        for (action, outcomes) in indexed(&choices)? {
            actions = actions.max(action + 1);
            for item in outcomes.try_iter()? {
                let item = item?;
                let numbered = outcome(&item).and_then(|(next, outcome)| {
                    Some(Outcome { next: next.extract().ok()?, ..outcome })
                });
                let place = || not_an_outcome(format!("P[{state}][{action}]"), &item);
                builder.add(state, action, numbered.ok_or_else(place)?);
            }
        }
    }
    check_size(states as f64, 0.0).map_err(refused)?;
    (builder.states, builder.actions) = (Labels::numbered(states), Labels::numbered(actions));
    builder.build().map(PyModel::from).map_err(refused)
}

/// Hashable objects, numbered as they are met.
struct Interner<'py> {
    kind: &'static str,
    numbers: Bound<'py, PyDict>,
    objects: Vec<Object<'py>>,
}

impl<'py> Interner<'py> {
    fn new(py: Python<'py>, kind: &'static str) -> Self {
        Self { kind, numbers: PyDict::new(py), objects: Vec::new() }
    }

    fn number(&mut self, object: &Object<'py>) -> PyResult<usize> {
        let known = self.numbers.get_item(object).map_err(|error| {
            let kind = self.kind;
            refused(format!("the {kind} {object:?} must be hashable, as a tuple is ({error})"))
        })?;
        if let Some(number) = known {
            return number.extract();
        }
        self.numbers.set_item(object, self.objects.len())?;
        self.objects.push(object.clone());
        Ok(self.objects.len() - 1)
    }

    /// Each object's `str`, or its `repr` if that is what tells them apart.
    fn labels(&self) -> PyResult<Labels> {
        let labels = |text: fn(&Object<'py>) -> PyResult<Bound<'py, PyString>>| {
            let names = self.objects.iter().map(|object| text(object)?.extract());
            let names = names.collect::<PyResult<Vec<String>>>()?;
            valiter::formats::label::distinct(self.kind, &names).map_err(refused)
        };
        labels(|object| object.str()).or_else(|_| labels(|object| object.repr()))
    }
}

/// Explores breadth first from `starts`, and returns the model, its states and its actions.
#[pyfunction]
pub fn from_function<'py>(
    starts: Vec<Object<'py>>,
    actions_of: &Object<'py>,
    outcomes_of: &Object<'py>,
    max_states: usize,
    progress: bool,
    minimize: bool,
) -> PyResult<(PyModel, Vec<Object<'py>>, Vec<Object<'py>>)> {
    let py = actions_of.py();
    let (mut states, mut actions) = (Interner::new(py, "state"), Interner::new(py, "action"));
    let mut builder = Builder::new(Labels::default(), Labels::default());
    builder.minimize = minimize;
    let mut queue =
        starts.iter().map(|start| states.number(start)).collect::<PyResult<Vec<_>>>()?;
    // A state that is met only as an episode ends is not explored.
    let mut queued = vec![true; queue.len()];
    let (bar, began) = (ProgressBar::hidden(), Instant::now());
    let template = "exploring {wide_bar} {human_pos} of {human_len} states found so far";
    bar.set_style(ProgressStyle::with_template(template).map_err(refused)?);

    let mut explored = 0;
    while let Some(&state) = queue.get(explored) {
        let object = states.objects[state].clone();
        let choices = actions_of.call1((&object,))?;
        for choice in
            if choices.is_none() { PyList::empty(py).into_any() } else { choices }.try_iter()?
        {
            let choice = choice?;
            let (action, mut count) = (actions.number(&choice)?, 0);
            let place = || format!("outcomes({object:?}, {choice:?})");
            for item in outcomes_of.call1((&object, &choice))?.try_iter()? {
                let item = item?;
                let (next, outcome) =
                    outcome(&item).ok_or_else(|| not_an_outcome(place(), &item))?;
                if outcome.probability == 0.0 {
                    continue;
                }
                let next = states.number(&next)?;
                if states.objects.len() > max_states {
                    return Err(refused(format!(
                        "more than {max_states} states can be reached, such as {:?}; bound the \
                         states, or raise max_states",
                        states.objects[next]
                    )));
                }
                queued.resize(states.objects.len(), false);
                if !outcome.terminated && !std::mem::replace(&mut queued[next], true) {
                    queue.push(next);
                }
                builder.add(state, action, Outcome { next: next as u32, ..outcome });
                count += 1;
            }
            if count == 0 {
                return Err(refused(format!("{} gives nothing that can happen", place())));
            }
        }
        explored += 1;
        if explored % 64 == 0 {
            py.check_signals()?;
            if progress && began.elapsed() > Duration::from_millis(500) {
                if bar.length().is_none() {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                bar.set_length(queue.len() as u64);
                bar.set_position(explored as u64);
            }
        }
    }
    bar.finish_and_clear();
    (builder.states, builder.actions) = (states.labels()?, actions.labels()?);
    let mdp = py.detach(|| builder.build()).map_err(refused)?;
    Ok((mdp.into(), states.objects, actions.objects))
}
