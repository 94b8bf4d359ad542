//! From settings to the form that the estimates take.

use valiter_env::{Space, Spec};

use super::{Extent, Features, Fourier, Listed, Matrix, SparseRows, Tiles};
use crate::{Error, Result, Settings};

/// The most numbers that a table or a set of linear weights may hold.
const MOST_WEIGHTS: usize = 1 << 27;

/// The form of the estimates.
#[derive(Clone, Debug)]
pub enum Representation {
    /// A table.
    Table,
    /// Linear in these features.
    Linear(Features),
    /// A neural network.
    Network,
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::Input(message))
}

impl Representation {
    /// The form that `settings` ask for, for rows of `columns` estimates.
    pub fn new(settings: &Settings, spec: &Spec, columns: usize) -> Result<Self> {
        let (space, listed) = (&spec.observations, &settings.features);
        if listed.is("table") {
            return if settings.net_arch.is_empty() {
                table(spec, columns)
            } else {
                Ok(Self::Network)
            };
        }
        if !settings.net_arch.is_empty() {
            return refuse("give features or net_arch, not both".into());
        }
        let features = match listed {
            _ if listed.is("tiles") => {
                Tiles::new(settings.tilings, settings.tiles, extents(settings, space)?)
                    .map(Into::into)
            }
            _ if listed.is("aggregation") => {
                Tiles::new(1, settings.groups, extents(settings, space)?).map(Into::into)
            }
            _ if listed.is("fourier") => {
                Fourier::new(settings.order, extents(settings, space)?).map(Into::into)
            }
            Listed::Numbers(groups) => Matrix::new(space, one_hot(groups)?).map(Into::into),
            Listed::Rows(rows) => Matrix::new(space, matrix(rows)?).map(Into::into),
            Listed::Word(word) => Err(format!(
                "features must be table, tiles, aggregation, fourier, a group number for each \
                 state or a row of numbers for each state, not '{word}'"
            )),
        };
        let features: Features = features.map_err(Error::Input)?;
        if features.count().saturating_mul(columns) > MOST_WEIGHTS {
            return refuse(format!(
                "{} features for each of {columns} actions are more than the {MOST_WEIGHTS} \
                 weights allowed; use fewer features",
                features.count()
            ));
        }
        Ok(Self::Linear(features))
    }
}

fn table(spec: &Spec, columns: usize) -> Result<Representation> {
    let (name, space) = (&spec.name, &spec.observations);
    let continuous = !matches!(space, Space::Image { .. })
        && space.entries().iter().any(|entry| entry.count().is_none());
    match space.count() {
        // A model's table holds only the pairs that the model itself holds.
        Some(states) if spec.legal.is_some() || states.saturating_mul(columns) <= MOST_WEIGHTS => {
            Ok(Representation::Table)
        }
        _ => refuse(format!(
            "a table cannot hold the observations of {name}, {space}, which are {}. Choose \
             features (\"tiles\", \"fourier\" or \"aggregation\"), or a network with net_arch",
            if continuous { "continuous" } else { "too many" }
        )),
    }
}

fn extents(settings: &Settings, space: &Space) -> Result<Vec<Extent>> {
    let (bounds, width) = (&settings.feature_bounds, space.width());
    if bounds.is_empty() {
        return Ok(Extent::all_of(space));
    }
    if bounds.len() != width {
        return refuse(format!(
            "feature_bounds has {} pairs, but an observation has {width} numbers",
            bounds.len()
        ));
    }
    let extent = |&[low, high]: &[f64; 2]| match (high - low).is_finite() && low < high {
        true => Ok(Extent::Between(low, high)),
        false => refuse(format!("feature_bounds must be finite and rising, not [{low}, {high}]")),
    };
    bounds.iter().map(extent).collect()
}

/// One feature for each distinct group number.
fn one_hot(groups: &[i64]) -> Result<SparseRows> {
    let mut distinct = groups.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let row = |group| [(distinct.partition_point(|other| other < group), 1.0)];
    SparseRows::from_rows(groups.iter().map(row), distinct.len())
        .ok_or_else(|| Error::Input("features lists too many states".into()))
}

fn matrix(rows: &[Vec<f64>]) -> Result<SparseRows> {
    let width = rows.first().map_or(0, Vec::len).max(1);
    for (state, row) in rows.iter().enumerate() {
        if row.len() != width {
            return refuse(format!("features: row {state} has {} numbers, not {width}", row.len()));
        }
        if let Some(value) = row.iter().find(|value| !value.is_finite()) {
            return refuse(format!("features: row {state} holds {value}; it must be finite"));
        }
    }
    SparseRows::from_rows(rows.iter().map(|row| row.iter().copied().enumerate()), width)
        .ok_or_else(|| Error::Input("features holds too many numbers".into()))
}
