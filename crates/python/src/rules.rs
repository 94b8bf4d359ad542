//! Models given as rules.

use std::path::{Path, PathBuf};

use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use valiter::mdp::{self, Options, Solution};
use valiter::report;
use valiter::results::digits::{self, Column};
use valiter::results::variables;
use valiter::rules::{self, Definition, Space, Stage};
use valiter::source::{self, Source};

use crate::error::{raise, refused};
use crate::model::PyModel;
use crate::plan::pickling::Parts;
use crate::plan::{options, watched};

/// What a `valiter.MDP` from rules holds.
#[pyclass(module = "valiter._native", frozen, name = "Rules")]
pub struct PyRules(pub rules::Rules);

/// The parts of a solution, and the reason if it falls short.
type RulesAnswer<'py> = (Bound<'py, PyDict>, Option<String>);

#[pymethods]
impl PyRules {
    /// From the JSON of a [`Definition`] whose `tables` come apart.
    #[new]
    fn new(definition: &str, tables: Vec<PyReadonlyArray1<'_, f64>>) -> PyResult<Self> {
        let mut definition: Definition = serde_json::from_str(definition).map_err(refused)?;
        for (table, values) in definition.tables.iter_mut().zip(tables) {
            table.values = values.to_vec()?;
        }
        rules::Rules::new(definition).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn read(path: PathBuf) -> PyResult<Option<Self>> {
        Ok(rules::read(&path).map_err(raise)?.map(Self))
    }

    #[staticmethod]
    fn from_npz(bytes: &[u8]) -> PyResult<Self> {
        rules::from_npz(bytes).map(Self).map_err(raise)
    }

    fn to_npz(&self) -> Vec<u8> {
        rules::to_npz(&self.0)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        rules::write(&self.0, &path).map_err(raise)
    }

    /// All of the definition but its graph and its tables, as JSON.
    fn outline(&self) -> String {
        let Definition { states, actions, start, first, gamma, minimize, fixed, .. } =
            self.0.definition();
        let parameters: Vec<&str> = self.0.parameters().collect();
        let outline = serde_json::json!({
            "states": states, "actions": actions, "start": start, "gamma": gamma,
            "minimize": minimize, "parameters": parameters, "fixed": fixed,
        "measures": Vec::from_iter(self.0.measures()), "uses_stage": self.0.uses_stage(),
            "draws_start": !first.is_empty(),
        });
        outline.to_string()
    }

    fn with_settings(
        &self,
        start: Option<Vec<(Vec<usize>, f64)>>,
        gamma: Option<f64>,
        minimize: bool,
    ) -> PyResult<Self> {
        let mut definition = Definition { gamma, minimize, ..self.0.definition().clone() };
        if let Some(start) = start {
            (definition.start, definition.first) = (start, Vec::new());
        }
        rules::Rules::new(definition).map(Self).map_err(raise)
    }

    fn with_parameter(
        &self,
        name: &str,
        shape: Vec<usize>,
        values: PyReadonlyArray1<'_, f64>,
    ) -> PyResult<Self> {
        self.0.with_parameter(name, &shape, values.as_slice()?).map(Self).map_err(raise)
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.check()).map_err(raise)
    }

    /// The numbers of states and of actions, unless there are too many to list.
    fn sizes(&self) -> PyResult<(usize, usize)> {
        self.0.sizes().map_err(raise)
    }

    fn can_be_solved(&self) -> bool {
        self.0.sizes_to_solve().is_ok()
    }

    /// The position of each variable of the `kind` "state" or "action", from names and texts.
    fn find(&self, kind: &str, given: Vec<(String, String)>) -> PyResult<Vec<usize>> {
        self.space(kind).find(&given).map_err(raise)
    }

    /// The same from one text, such as `stock=3 weather=dry`.
    fn parse(&self, kind: &str, text: &str) -> PyResult<Vec<usize>> {
        self.space(kind).parse(text).map_err(raise)
    }

    fn read_policy<'py>(
        &self,
        py: Python<'py>,
        path: PathBuf,
        horizon: Option<usize>,
    ) -> PyResult<Option<Bound<'py, PyArray1<i64>>>> {
        let policy = py.detach(|| rules::read_policy(&path, &self.0, horizon)).map_err(raise)?;
        Ok(policy.map(|policy| policy.into_pyarray(py)))
    }

    /// The position of each of `texts` among the values of one variable.
    fn find_values(&self, kind: &str, variable: usize, texts: Vec<String>) -> PyResult<Vec<usize>> {
        let variable =
            self.space(kind).0.get(variable).ok_or_else(|| refused("no such variable"))?;
        texts.iter().map(|text| variable.find(text).map_err(raise)).collect()
    }

    fn stored(&self, py: Python<'_>, horizon: Option<usize>) -> PyResult<PyModel> {
        let mdp = watched(py, Options { horizon, ..Options::default() }, true, |options| {
            self.0.to_mdp(options)
        })?;
        mdp.map(PyModel::from).map_err(raise)
    }

    /// Writes the solution with these `parts` as a table, JSON, arrays or a page called `name`.
    fn save_result(
        &self,
        py: Python<'_>,
        parts: Parts<'_>,
        path: PathBuf,
        name: &str,
    ) -> PyResult<()> {
        let solution = Solution::try_from(parts)?;
        let is_page = report::check_path(&path).is_ok();
        if is_page && solution.policy.is_empty() {
            return Err(refused("a page shows a solution; save an evaluation as .csv or .json"));
        }
        let write = || match is_page {
            true => report::write_rules(&path, name, &self.0, &solution),
            false => variables::write(&path, &self.0, &solution),
        };
        py.detach(write).map_err(raise)
    }

    /// Solves the rules, or evaluates `policy` in them. Unless it `centres`, a bias may be shifted.
    fn answer<'py>(
        &self,
        policy: Option<PyReadonlyArray1<'py, i64>>,
        settings: &Bound<'py, PyDict>,
        progress: bool,
        centres: bool,
    ) -> PyResult<RulesAnswer<'py>> {
        let policy = policy.map(|policy| policy.to_vec()).transpose()?;
        let found = watched(settings.py(), options(settings)?, progress, |options| {
            match (&policy, centres) {
                (_, false) => rules::solve_relative(&self.0, policy.as_deref(), options),
                (Some(policy), true) => rules::evaluate(&self.0, policy, options),
                (None, true) => rules::solve(&self.0, options),
            }
        })?;
        self.take_apart(settings.py(), found)
    }

    /// The answer at stage 0, and the policy of all stages with `width` bytes an action, if any.
    /// All stages go to the table `out`.
    fn first_stage<'py>(
        &self,
        settings: &Bound<'py, PyDict>,
        progress: bool,
        width: usize,
        out: Option<PathBuf>,
    ) -> PyResult<(RulesAnswer<'py>, Bound<'py, PyArray1<u8>>)> {
        let (py, options) = (settings.py(), options(settings)?);
        let (row, stages) = (width.min(4) * self.sizes()?.0, options.horizon.unwrap_or(0));
        mdp::check_memory(row as f64 * stages as f64, || "the policy".into()).map_err(raise)?;
        let mut bytes = vec![0; row * stages];
        let mut keep = |&Stage { stage, policy, .. }: &Stage| {
            let slots = bytes[stage * row..][..row].chunks_mut(width.max(1));
            for (slot, action) in slots.zip(policy) {
                slot.copy_from_slice(&action.to_le_bytes()[..slot.len()]);
            }
        };
        let found = watched(py, options, progress, |options| {
            Ok(match &out {
                Some(path) => variables::stream(path, &self.0, options, keep),
                None => Ok(rules::solve_stages(&self.0, options, |stage| {
                    keep(&stage);
                    Ok(())
                })),
            })
        })?;
        let found = found.map_err(raise)?.map_err(raise)?;
        Ok((self.take_apart(py, found)?, bytes.into_pyarray(py)))
    }
}

impl PyRules {
    fn space(&self, kind: &str) -> Space<'_> {
        if kind == "state" { self.0.states() } else { self.0.actions() }
    }

    /// The large arrays are moved, not copied.
    fn take_apart<'py>(
        &self,
        py: Python<'py>,
        found: mdp::Result<Solution>,
    ) -> PyResult<RulesAnswer<'py>> {
        let (mut solution, shortfall) = match found {
            Ok(solution) => (solution, None),
            Err(mdp::Error::Uncertified { message, best }) => (*best, Some(message)),
            Err(error) => return Err(raise(error)),
        };
        let start = self.0.start_value(&solution);
        let (values, policy) =
            (std::mem::take(&mut solution.values), std::mem::take(&mut solution.policy));
        let gain = solution.gain.take();
        let parts = Parts::of(py, &solution).into_pyobject(py)?;
        parts.set_item("values", values.into_pyarray(py))?;
        parts.set_item("policy", policy.into_pyarray(py))?;
        parts.set_item("gain", gain.map(|gain| gain.into_pyarray(py)))?;
        parts.set_item("start", start)?;
        Ok((parts, shortfall))
    }
}

/// Each of `values` to the digits that its bound proves, and then the largest `bound` rounded up.
#[pyfunction]
fn proved_texts(values: Vec<f64>, bounds: Vec<f64>, bound: f64) -> (Vec<String>, String) {
    let figures = values.into_iter().zip(bounds);
    let column = Column::of(figures.clone());
    (figures.map(|(value, bound)| column.show(value, bound)).collect(), digits::rounded_up(bound))
}

/// The model that the file at `path` calls `name`, for the command line.
pub fn run_file(path: &Path, name: &str) -> valiter::Result<Source> {
    Python::attach(|py| {
        let run = || {
            let found = py.import("valiter._scripts")?.call_method1("model_in", (path, name))?;
            if let Ok(rules) = found.cast::<PyRules>() {
                return Ok(Source::Rules(rules.get().0.clone()));
            }
            let PyModel { mdp, grid, .. } = &*found.cast::<PyModel>()?.borrow();
            let model = source::Model { mdp: mdp::Mdp::clone(mdp), grid: grid.clone() };
            PyResult::Ok(Source::Stored(Box::new(model)))
        };
        run().map_err(|error| valiter::Error::Input(error.value(py).to_string()))
    })
}

register! { classes: PyRules; functions: proved_texts; }
