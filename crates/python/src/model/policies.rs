//! Policies that carry labels: a data frame, or the policy of another model.

use pyo3::prelude::*;
use valiter::formats;

use super::PyModel;
use super::arrays::GivenColumn;
use crate::error::raise;
use crate::plan::Policies;

#[pyfunction]
pub fn policy_from_columns(
    model: &PyModel,
    names: Vec<String>,
    columns: Vec<GivenColumn<'_>>,
) -> PyResult<Policies> {
    let columns = columns.iter().map(GivenColumn::borrowed).collect::<PyResult<Vec<_>>>()?;
    formats::policy_from_columns(&names, &columns, &model.mdp).map(Policies).map_err(raise)
}

#[pyfunction]
pub fn transfer_policies(
    policies: &Policies,
    source: &PyModel,
    model: &PyModel,
) -> PyResult<Policies> {
    formats::transfer_policies(&policies.0, &source.mdp, &model.mdp).map(Policies).map_err(raise)
}
