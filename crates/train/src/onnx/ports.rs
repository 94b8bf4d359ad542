//! How observations enter an ONNX graph, and how actions leave it.

use bytemuck::cast_slice;
use serde_json::json;
use valiter_env::{ActionType, Dtype, Part, Space};

use super::graph::{Graph, Kind};
use crate::{Error, Result};

/// How an ONNX model takes or gives a Dict or a Tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// As one flat row, whose order the model's metadata gives.
    Flat,
    /// As one array for each key, such as `obs.position`.
    PerKey,
}

/// The inputs for an observation, or the outputs for an action.
pub struct Ports<'a> {
    stem: &'static str,
    whole: &'a Space,
    /// Each one's name and contents.
    ports: Vec<(String, Part<'a>)>,
}

impl<'a> Ports<'a> {
    pub fn new(stem: &'static str, whole: &'a Space, layout: Layout) -> Result<Self> {
        let parts = if layout == Layout::Flat { vec![whole.whole()] } else { whole.leaves() };
        let name =
            |part: &Part| part.keys.iter().fold(stem.into(), |to, key| format!("{to}.{key}"));
        let ports: Vec<(String, _)> = parts.into_iter().map(|part| (name(&part), part)).collect();
        let mut names = std::collections::HashSet::new();
        if let Some((name, _)) = ports.iter().find(|(name, _)| !names.insert(name)) {
            return Err(Error::Input(format!(
                "two parts of {whole} would both be called {name}; export it as a flat row"
            )));
        }
        Ok(Self { stem, whole, ports })
    }

    /// Adds the inputs, and returns the flat rows that they make.
    pub fn read(&self, graph: &mut Graph) -> String {
        let read = |(name, Part { space, .. }): &(String, Part)| {
            let input = graph.input(name, Dtype::usual(space).into(), &shape(space));
            let rows = graph.reshape(&input, &[space.width()]);
            let rows = shift(graph, &rows, space, "Sub");
            graph.cast(&rows, Kind::Float)
        };
        let parts: Vec<_> = self.ports.iter().map(read).collect();
        graph.join(&parts)
    }

    /// Adds the outputs for the flat `rows` of actions whose leaves have these `types`.
    pub fn write(&self, graph: &mut Graph, rows: &str, types: &[ActionType]) {
        for (index, (name, Part { columns, space, .. })) in self.ports.iter().enumerate() {
            let is_leaf = !matches!(space, Space::Dict(_) | Space::Tuple(_));
            let own = types.get(index).filter(|_| is_leaf).cloned();
            let ActionType { dtype, fixed } = own.unwrap_or(ActionType::usual(space));
            let part = graph.columns(rows, columns.clone());
            let part = graph.cast(&part, Dtype::usual(space).into());
            let mut part = shift(graph, &part, space, "Add");
            if !fixed.is_empty() {
                let (mut is_fixed, mut values) = (vec![0; columns.len()], vec![0.0; columns.len()]);
                fixed.iter().for_each(|&(at, value)| (is_fixed[at], values[at]) = (1, value));
                let is_fixed = graph.constant(Kind::Bool, &[columns.len()], &is_fixed);
                let values = graph.constant(Kind::Double, &[columns.len()], cast_slice(&values));
                let free = graph.cast(&part, Kind::Double);
                part = graph.apply("Where", &[&is_fixed, &values, &free], &[]);
            }
            graph.output(name, &part, dtype.into(), &shape(space));
        }
    }

    /// An entry of the model's metadata, which says in JSON where each leaf is found.
    pub fn describe(&self) -> (String, String) {
        let describe = |(index, leaf): (usize, &Part)| {
            let (name, port) = self.ports.get(index).unwrap_or(&self.ports[0]);
            let start = leaf.columns.start - port.columns.start;
            json!({
                "keys": leaf.keys, "name": name, "columns": [start, start + leaf.columns.len()],
                "shape": shape(leaf.space), "space": leaf.space.to_string(),
            })
        };
        let leaves: serde_json::Value =
            self.whole.leaves().iter().enumerate().map(describe).collect();
        (self.stem.into(), leaves.to_string())
    }
}

/// The shape of a member of `space`. A Dict or a Tuple is one flat row.
fn shape(space: &Space) -> Vec<usize> {
    match space {
        Space::Discrete { .. } => Vec::new(),
        Space::MultiDiscrete { shape, .. }
        | Space::MultiBinary { shape }
        | Space::Box { shape, .. }
        | Space::Image { shape, .. } => shape.clone(),
        Space::Tuple(_) | Space::Dict(_) => vec![space.width()],
    }
}

/// Adds, or takes off, the number from which each entry of `space` counts.
fn shift(graph: &mut Graph, rows: &str, space: &Space, operator: &str) -> String {
    let starts = |leaf: Part| match leaf.space {
        Space::Discrete { start, .. } => vec![*start],
        Space::MultiDiscrete { starts, .. } => starts.clone(),
        other => vec![0; other.width()],
    };
    let starts: Vec<_> = space.leaves().into_iter().flat_map(starts).collect();
    if starts.iter().all(|&start| start == 0) {
        return rows.into();
    }
    let starts = graph.integers(&starts);
    let starts = graph.cast(&starts, Dtype::usual(space).into());
    graph.apply(operator, &[rows, &starts], &[])
}
