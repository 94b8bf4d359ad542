//! Tables, linear weights and given policies as plain data.

use serde::{Deserialize, Serialize};
use valiter_env::{Legal, Space};

use super::learned::{Evaluated, WeightLayout};
use super::{Estimate, Extent, Features, Fourier, Given, Matrix, SparseRows, Tiles};
use crate::{Error, LearnedPolicy, Numbers, Result, Stored, Tensor};

/// The kind of a stored table or linear policy. Its array `weights` has a row for each state or
/// feature and a column for each action, or one entry for each legal pair.
pub const WEIGHTS: &str = "weights";
/// The kind of a stored given policy, which wraps the stored estimate of its values.
pub const PREDICTION: &str = "prediction";

#[derive(Serialize, Deserialize)]
struct Weights {
    epsilon: f64,
    layout: Described,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Described {
    Table,
    Pairs { count: usize },
    Tiles { tilings: usize, tiles: usize, extents: Vec<Extent> },
    Fourier { order: usize, extents: Vec<Extent> },
    Matrix { entries: usize, width: usize },
}

#[derive(Serialize, Deserialize)]
struct StoredPrediction {
    kind: String,
    values: serde_json::Value,
    /// The size of the array `policy`; a uniform policy has none.
    entries: Option<usize>,
}

pub fn store_weights(
    layout: &WeightLayout,
    weights: &[f64],
    columns: usize,
    epsilon: f64,
) -> Stored {
    let (mut tensors, mut shape) = (Vec::new(), vec![weights.len() / columns, columns]);
    let layout = match layout {
        WeightLayout::Table => Described::Table,
        WeightLayout::Pairs(pairs) => {
            (tensors, shape) = (store_pattern("weights", pairs), vec![weights.len()]);
            Described::Pairs { count: weights.len() }
        }
        WeightLayout::Linear(Features::Tiles(grids)) => {
            let extents = grids.extents().to_vec();
            Described::Tiles { tilings: grids.tilings(), tiles: grids.tiles(), extents }
        }
        WeightLayout::Linear(Features::Fourier(basis)) => {
            Described::Fourier { order: basis.order(), extents: basis.extents().to_vec() }
        }
        WeightLayout::Linear(Features::Matrix(matrix)) => {
            tensors = store_rows("features", matrix.rows());
            Described::Matrix {
                entries: matrix.rows().values().len(),
                width: matrix.rows().width(),
            }
        }
    };
    tensors.push(Tensor { name: "weights".into(), shape, numbers: Numbers::F64(weights.to_vec()) });
    let description = serde_json::json!(Weights { epsilon, layout });
    Stored { kind: WEIGHTS.into(), description, tensors }
}

pub fn restore_weights(
    stored: &Stored,
    space: &Space,
    actions: &Space,
) -> Result<Box<dyn LearnedPolicy>> {
    let (Weights { epsilon, layout }, columns) = (stored.describe()?, columns(actions)?);
    let checked = |extents: Vec<Extent>| {
        (extents.len() == space.width()).then_some(extents).ok_or_else(misfit)
    };
    let linear = |features: std::result::Result<Features, String>| {
        let features = features.map_err(Error::Input)?;
        Ok::<_, Error>((vec![features.count(), columns], WeightLayout::Linear(features)))
    };
    let (shape, layout) = match layout {
        Described::Table => (vec![space.count().ok_or_else(misfit)?, columns], WeightLayout::Table),
        Described::Pairs { count } => {
            let pairs = restore_pattern(stored, "weights", space, count, columns)?;
            (vec![count], WeightLayout::Pairs(pairs.into()))
        }
        Described::Tiles { tilings, tiles, extents } => {
            linear(Tiles::new(tilings, tiles, checked(extents)?).map(Into::into))?
        }
        Described::Fourier { order, extents } => {
            linear(Fourier::new(order, checked(extents)?).map(Into::into))?
        }
        Described::Matrix { entries, width } => {
            let rows = restore_rows(stored, "features", space, entries, width)?;
            linear(Matrix::new(space, rows).map(Into::into))?
        }
    };
    let weights = stored.numbers("weights", &shape)?;
    Ok(Estimate::Weights(layout, weights).into_policy(space, columns, epsilon))
}

pub fn store_prediction(given: &Given, values: Stored) -> Stored {
    let Stored { kind, description: values, mut tensors } = values;
    let mut entries = None;
    if let Given::Table(_, rows) = given {
        tensors.extend(store_rows("policy", rows));
        entries = Some(rows.values().len());
    }
    let description = serde_json::json!(StoredPrediction { kind, values, entries });
    Stored { kind: PREDICTION.into(), description, tensors }
}

pub fn restore_prediction(
    stored: &Stored,
    space: &Space,
    actions: &Space,
) -> Result<Box<dyn LearnedPolicy>> {
    let (StoredPrediction { entries, .. }, actions) = (stored.describe()?, columns(actions)?);
    let given = match entries {
        None => Given::Uniform(actions),
        Some(entries) => {
            let rows = restore_rows(stored, "policy", space, entries, actions)?;
            Given::Table(space.clone(), rows.into())
        }
    };
    let values = crate::restore(&values_of(stored)?, space, &Space::discrete(1))?;
    Ok(Box::new(Evaluated { given, values }))
}

/// The estimates within a `stored` prediction.
pub fn values_of(stored: &Stored) -> Result<Stored> {
    let StoredPrediction { kind, values, .. } = stored.describe()?;
    Ok(Stored { kind, description: values, tensors: stored.tensors.clone() })
}

/// The settings that give the features of `stored` weights, as far as those can be told.
pub fn settings_of(stored: &Stored) -> Result<toml::Table> {
    Ok(match stored.describe::<Weights>()?.layout {
        Described::Tiles { tilings, tiles, .. } => {
            let [tilings, tiles] = [tilings as i64, tiles as i64];
            toml::toml! { features = "tiles" tilings = tilings tiles = tiles }
        }
        Described::Fourier { order, .. } => {
            let order = order as i64;
            toml::toml! { features = "fourier" order = order }
        }
        Described::Table | Described::Pairs { .. } | Described::Matrix { .. } => toml::Table::new(),
    })
}

/// Refuses to take `theirs` for `ours`, unless the two differ only in what was learned.
pub fn check_same_form(ours: &Stored, theirs: &Stored) -> Result<()> {
    let refuse = |cause: &str| Err(Error::Input(cause.into()));
    match [ours, theirs].map(|it| it.kind == PREDICTION) {
        [true, true] => return check_same_form(&values_of(ours)?, &values_of(theirs)?),
        [true, false] => return refuse("it learned a policy, and this run predicts values"),
        [false, true] => return refuse("it only predicts values, and this run learns a policy"),
        [false, false] => {}
    }
    let form = |stored: &Stored| match &stored.description {
        all if stored.kind == WEIGHTS => format!("weights for {}", all["layout"]),
        all if all["actor"].is_null() => format!("the network {}", all["values"][0]),
        _ => "an actor".into(),
    };
    if form(ours) != form(theirs) {
        return refuse(&format!("it has {}, and this run has {}", form(theirs), form(ours)));
    }
    let is_fixed = |tensor: &&Tensor| {
        ["weights.", "features", "observations."].iter().any(|it| tensor.name.starts_with(it))
    };
    let all_in = |these: &Stored, those: &Stored| {
        these.tensors.iter().filter(is_fixed).all(|tensor| those.tensors.contains(tensor))
    };
    if all_in(ours, theirs) && all_in(theirs, ours) {
        return Ok(());
    }
    refuse("it has other features, legal actions or scales of its observations than this run")
}

fn misfit() -> Error {
    Error::Input("its arrays do not fit its spaces".into())
}

fn columns(actions: &Space) -> Result<usize> {
    match *actions {
        Space::Discrete { count: count @ 1..=Space::MOST_CHOICES, .. } => Ok(count),
        _ => Err(misfit()),
    }
}

fn list(name: String, numbers: Vec<f64>) -> Tensor {
    Tensor { name, shape: vec![numbers.len()], numbers: Numbers::F64(numbers) }
}

/// A sparse matrix's pattern, as compressed rows.
fn store_pattern(name: &str, pattern: &Legal) -> Vec<Tensor> {
    let parts = [("first", pattern.first()), ("columns", pattern.actions())];
    let widened = |indices: &[u32]| indices.iter().map(|&index| index.into()).collect();
    parts.map(|(part, indices)| list(format!("{name}.{part}"), widened(indices))).into()
}

fn restore_pattern(
    stored: &Stored,
    name: &str,
    space: &Space,
    entries: usize,
    width: usize,
) -> Result<Legal> {
    let indices = |part: &str, count: usize| {
        let numbers = stored.numbers(&format!("{name}.{part}"), &[count])?;
        Ok::<_, Error>(numbers.into_iter().map(|index| index as u32).collect())
    };
    let first = indices("first", space.count().ok_or_else(misfit)?.saturating_add(1))?;
    Legal::new(first, indices("columns", entries)?, width).ok_or_else(misfit)
}

fn store_rows(name: &str, rows: &SparseRows) -> Vec<Tensor> {
    let mut tensors = store_pattern(name, rows.pattern());
    tensors.push(list(name.into(), rows.values().to_vec()));
    tensors
}

fn restore_rows(
    stored: &Stored,
    name: &str,
    space: &Space,
    entries: usize,
    width: usize,
) -> Result<SparseRows> {
    let pattern = restore_pattern(stored, name, space, entries, width)?;
    SparseRows::new(pattern, stored.numbers(name, &[entries])?, width).ok_or_else(misfit)
}
