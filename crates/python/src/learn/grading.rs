//! Where agents meet models.

use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;
use valiter::train::grading::{self, PolicyTable};

use super::agent::PyAgent;
use crate::error::raise;
use crate::model::PyModel;
use crate::plan::{Policies, PyAnswer, by_action};

fn policy_table_of(
    py: Python<'_>,
    agent: &PyAgent,
    mdp: &valiter::mdp::Mdp,
    best: bool,
) -> PyResult<PolicyTable> {
    let agent = &mut *agent.lock(py);
    py.detach(|| PolicyTable::of(agent, mdp, best)).map_err(raise)
}

/// What `agent` does in each state of `model`.
#[pyfunction]
fn policy_in(py: Python<'_>, agent: &PyAgent, model: &PyModel) -> PyResult<Policies> {
    Ok(Policies(vec![policy_table_of(py, agent, &model.mdp, true)?.policy]))
}

/// The same as an array: of actions, or of states × actions if it mixes them.
#[pyfunction]
fn policy_table<'py>(
    py: Python<'py>,
    agent: &PyAgent,
    model: &PyModel,
    deterministic: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (mdp, learned) = (&model.mdp, policy_table_of(py, agent, &model.mdp, deterministic)?);
    if let Some(actions) = learned.actions(mdp) {
        return Ok(actions.into_pyarray(py).into_any());
    }
    let table = by_action(mdp, learned.policy.weights(), 0.0)?.into_pyarray(py);
    Ok(table.reshape([mdp.states().len(), mdp.actions().len()])?.into_any())
}

/// The first of `policies`, as a list of actions or of rows of probabilities.
#[pyfunction]
fn listed<'py>(
    py: Python<'py>,
    policies: &Policies,
    model: &PyModel,
) -> PyResult<Bound<'py, PyAny>> {
    super::run::object(py, &valiter::train::as_setting(&policies.0[0], &model.mdp))
}

#[pyfunction]
fn regret(own: &PyAnswer, best: &PyAnswer) -> f64 {
    grading::regret(&own.mdp, &own.solution, &best.solution)
}

#[pyfunction]
fn value_error(py: Python<'_>, agent: &PyAgent, own: &PyAnswer, best: &PyAnswer) -> PyResult<f64> {
    Ok(policy_table_of(py, agent, &own.mdp, true)?.value_error(
        &own.mdp,
        &own.solution,
        &best.solution,
    ))
}

register! { functions: policy_in, policy_table, listed, regret, value_error; }
