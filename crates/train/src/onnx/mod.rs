//! A policy's best action as an ONNX graph, from the environment's observation to its action.

mod graph;
mod ports;

use std::path::Path;

use bytemuck::cast_slice;
use serde::Deserialize;
use valiter_env::{Entry, Space, Spec};
use valiter_learn::Stored;
use valiter_learn::neural::{CLIP, Encoder, Picture, action_units};
use valiter_nn::{Activation, Input, Shape};

use super::Agent;
use crate::{Error, Result};
use graph::{Graph, Kind};
pub use ports::Layout;
use ports::Ports;

/// The most pairs of a state and an action that a table in the file may have.
const MOST_PAIRS: usize = 1 << 28;

impl Agent {
    /// Writes an ONNX model that maps a batch `obs` to a batch `action`. It also takes `action_mask`
    /// with `masked`, and if the agent [needs one](Self::require_masks) that `obs` does not hold.
    pub fn export(&mut self, path: impl AsRef<Path>, masked: bool) -> Result<()> {
        self.export_as(path, masked, Layout::Flat)
    }

    /// The same, with a choice of how a Dict or a Tuple comes in and goes out.
    pub fn export_as(
        &mut self,
        path: impl AsRef<Path>,
        masked: bool,
        layout: Layout,
    ) -> Result<()> {
        // So that a slip of the hand cannot replace the policy itself.
        if !path.as_ref().extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) {
            let path = path.as_ref().display();
            return Err(Error::Input(format!("cannot write {path}: its name must end in .onnx")));
        }
        let (spec, stored, mut graph) =
            (self.spec().clone(), self.policy().store(), Graph::default());
        let choices = spec.actions.choices();
        if masked && choices == 0 {
            return Err(Error::Input(format!(
                "a mask needs discrete actions, not {}",
                spec.actions
            )));
        }
        let inputs = Ports::new("obs", &spec.observations, layout)?;
        let outputs = Ports::new("action", &spec.actions, layout)?;
        let rows = inputs.read(&mut graph);

        let scores = match stored.kind.as_str() {
            "neural" => network(&mut graph, &rows, &spec, &stored)?,
            "squashed" => {
                let outputs = network(&mut graph, &rows, &spec, &stored)?;
                let means = graph.columns(&outputs, 0..spec.actions.width());
                graph.apply("Tanh", &[&means], &[])
            }
            _ => self.table(&mut graph, &rows)?,
        };
        let is_needed = spec.masked && spec.legal.is_none();
        let mut mask = match self.mask_columns().filter(|_| !masked) {
            Some(columns) => {
                let entries = graph.columns(&rows, columns);
                Some(graph.cast(&entries, Kind::Bool))
            }
            None => {
                (masked || is_needed).then(|| graph.input("action_mask", Kind::Bool, &[choices]))
            }
        };
        if let Some(legal) = &spec.legal {
            let mut table = vec![0; pairs(legal.states(), choices)?];
            for (state, row) in table.chunks_exact_mut(choices).enumerate() {
                legal.of(state).iter().for_each(|&action| row[action as usize] = 1);
            }
            let table = graph.constant(Kind::Bool, &[legal.states(), choices], &table);
            let known = look_up(&mut graph, &table, &rows, &spec.observations);
            mask = Some(
                mask.map_or(known.clone(), |given| graph.apply("And", &[&given, &known], &[])),
            );
        }
        let action = choose(&mut graph, &scores, mask.as_deref(), &spec);

        outputs.write(&mut graph, &action, &spec.action_types);
        let stack =
            spec.stack.as_ref().map(|stack| ("frame_stack".into(), stack.count.to_string()));
        let metadata = [inputs.describe(), outputs.describe()].into_iter().chain(stack);
        super::folder::write(path.as_ref(), &graph.finish(metadata))
    }

    /// Each action's rank in each state, which orders them as their `f64` values do.
    fn table(&mut self, graph: &mut Graph, rows: &str) -> Result<String> {
        let (space, choices) = (self.spec().observations.clone(), self.spec().actions.choices());
        let refuse = |what: &str| {
            Error::Input(format!(
                "cannot export {what}; networks and tables of action values can be"
            ))
        };
        let states = space
            .count()
            .ok_or_else(|| refuse("a classical learner's features of continuous observations"))?;
        let (mut ranks, entries) = (Vec::with_capacity(pairs(states, choices)?), space.entries());
        let (mut observation, mut values) = (vec![0.0; entries.len()], vec![0.0; choices]);
        for state in 0..states {
            observation.iter_mut().zip(&entries).rfold(state, |rest, (number, entry)| {
                let count = entry.count().unwrap_or(1);
                *number = (rest % count) as f32;
                rest / count
            });
            if !self.policy().q_values(&observation, &mut values) {
                return Err(refuse("an agent that only predicts"));
            }
            let mut sorted = values.clone();
            sorted.sort_by(f64::total_cmp);
            ranks.extend(
                values.iter().map(|value| sorted.partition_point(|other| other < value) as f32),
            );
        }
        let table = graph.constant(Kind::Float, &[states, choices], cast_slice(&ranks));
        Ok(look_up(graph, &table, rows, &space))
    }
}

fn pairs(states: usize, actions: usize) -> Result<usize> {
    let fitting = states.checked_mul(actions).filter(|&pairs| pairs <= MOST_PAIRS);
    fitting.ok_or_else(|| {
        Error::Input(format!(
            "{states} states with {actions} actions are too many for an ONNX file"
        ))
    })
}

/// The row of `table` for each observation of a finite space.
fn look_up(graph: &mut Graph, table: &str, rows: &str, space: &Space) -> String {
    let counts: Vec<i64> =
        space.entries().iter().map(|entry| entry.count().unwrap_or(1) as i64).collect();
    let strides: Vec<i64> =
        (1..=counts.len()).map(|next| counts[next..].iter().product()).collect();
    let (rows, strides) = (graph.cast(rows, Kind::Int64), graph.integers(&strides));
    let states = graph.apply("MatMul", &[&rows, &strides], &[]);
    graph.apply("Gather", &[table, &states], &[])
}

/// The outputs of the actor, or else of the network of action values.
fn network(graph: &mut Graph, rows: &str, spec: &Spec, stored: &Stored) -> Result<String> {
    let (name, shape) = match &stored.description["actor"] {
        serde_json::Value::Null => ("values", &stored.description["values"][0]),
        actor => ("actor", actor),
    };
    let shape = Shape::deserialize(shape).map_err(|error| Error::Failed(error.to_string()))?;
    let array = |graph: &mut Graph, name: String, shape: &[usize]| -> Result<String> {
        let numbers: Vec<f32> =
            stored.numbers(&name, shape)?.into_iter().map(|number| number as f32).collect();
        Ok(graph.constant(Kind::Float, shape, cast_slice(&numbers)))
    };
    let encoder = Encoder::restore(stored, &spec.observations, shape.input)?;
    let ((entries, columns), mut values) = (encoder.numbers(), String::new());
    for (layer, sides) in shape.weight_shapes().enumerate() {
        let weights = array(graph, format!("{name}.{layer}.weight"), &sides)?;
        values = if let (0, Input::OneHot { .. }) = (layer, shape.input) {
            let offsets = entries
                .iter()
                .scan(0, |sum, entry| Some(std::mem::replace(sum, *sum + entry.count()?) as f32));
            let places = graph.by_row("Add", rows, offsets);
            let (places, weights) =
                (graph.cast(&places, Kind::Int64), graph.apply("Transpose", &[&weights], &[]));
            let (picked, axis) =
                (graph.apply("Gather", &[&weights, &places], &[]), graph.integers(&[1]));
            graph.apply("ReduceSum", &[&picked, &axis], &[("keepdims", 0)])
        } else {
            let input = match (layer, shape.input.image()) {
                (0, Some(_)) => {
                    let arranged = |(columns, picture)| {
                        let is_whole = encoder.picture().is_some();
                        let rows =
                            if is_whole { rows.into() } else { graph.columns(rows, columns) };
                        arrange(graph, &rows, picture)
                    };
                    let images: Vec<_> = encoder.images().map(arranged).collect();
                    graph.join(&images)
                }
                (0, None) => encode(graph, rows, entries, stored),
                _ => values,
            };
            let bias = array(graph, format!("{name}.{layer}.bias"), &sides[..1])?;
            if let Some(convolution) = shape.convolutions.get(layer) {
                let strides = [convolution.stride as i64; 2];
                graph.apply_with_list("Conv", &[&input, &weights, &bias], ("strides", &strides))
            } else {
                let beside =
                    if layer == shape.convolutions.len() { shape.input.beside_image() } else { 0 };
                let mut input = graph.reshape(&input, &[sides[1] - beside]);
                if beside > 0 {
                    let numbers = graph.columns(rows, columns.iter().copied());
                    let numbers = encode(graph, &numbers, entries, stored);
                    input = graph.join(&[input, numbers]);
                }
                graph.apply("Gemm", &[&input, &weights, &bias], &[("transB", 1)])
            }
        };
        if shape.layer_norm && (shape.convolutions.len()..shape.last()).contains(&layer) {
            let [gain, bias] = ["weight", "bias"]
                .map(|part| array(graph, format!("{name}.{layer}.norm.{part}"), &sides[..1]));
            values = graph.apply("LayerNormalization", &[&values, &gain?, &bias?], &[]);
        }
        if layer < shape.last() {
            values = graph.apply(
                if shape.activation == Activation::Relu { "Relu" } else { "Tanh" },
                &[&values],
                &[],
            );
        }
    }
    // A dueling network's last output, the state's value, is the same for every action.
    let choices = spec.actions.choices();
    Ok(if (1..shape.outputs).contains(&choices) {
        graph.columns(&values, 0..choices)
    } else {
        values
    })
}

/// Scales images, and puts their channels first.
fn arrange(graph: &mut Graph, rows: &str, Picture { image, depth, scale }: Picture) -> String {
    let rows = graph.by_row("Mul", rows, [scale]);
    let pixels = graph.reshape(&rows, &[image.channels / depth, image.area(), depth]);
    let planes = graph.apply_with_list("Transpose", &[&pixels], ("perm", &[0, 1, 3, 2]));
    graph.reshape(&planes, &[image.channels, image.height, image.width])
}

/// Normalises the real numbers, and makes the choices one-hot.
fn encode(graph: &mut Graph, rows: &str, entries: &[Entry], stored: &Stored) -> String {
    let mut rows = rows.to_string();
    let maps = ["shift", "scale"]
        .map(|name| stored.numbers(&format!("observations.{name}"), &[entries.len()]));
    if let [Ok(shifts), Ok(scales)] = maps {
        let limits = |limit: f32| vec![limit.into(); entries.len()];
        let steps = [
            ("Sub", shifts, 0.0),
            ("Mul", scales, 1.0),
            ("Min", limits(CLIP), f32::MAX),
            ("Max", limits(-CLIP), f32::MIN),
        ];
        for (operator, numbers, neutral) in steps {
            let row = entries.iter().zip(numbers).map(|(entry, number)| {
                if entry.count().is_none() { number as f32 } else { neutral }
            });
            rows = graph.by_row(operator, &rows, row);
        }
    }
    // Each input's entry, and the choice that it stands for.
    let inputs: Vec<(usize, Option<usize>)> = (entries.iter().enumerate())
        .flat_map(|(index, entry)| match *entry {
            Entry::Choice(count) => (0..count).map(|choice| (index, Some(choice))).collect(),
            _ => vec![(index, None)],
        })
        .collect();
    if inputs.iter().all(|input| input.1.is_none()) {
        return rows;
    }
    let spread = graph.columns(&rows, inputs.iter().map(|input| input.0));
    let hot =
        graph.by_row("Equal", &spread, inputs.iter().map(|input| input.1.unwrap_or(0) as f32));
    let hot = graph.cast(&hot, Kind::Float);
    let is_choice: Vec<u8> = inputs.iter().map(|input| u8::from(input.1.is_some())).collect();
    let is_choice = graph.constant(Kind::Bool, &[inputs.len()], &is_choice);
    graph.apply("Where", &[&is_choice, &hot, &spread], &[])
}

/// The flat row of the best action.
fn choose(graph: &mut Graph, scores: &str, mask: Option<&str>, spec: &Spec) -> String {
    let entries = spec.actions.entries();
    if spec.actions.choices() == 0 {
        let numbers = |entry: &Entry| match *entry {
            Entry::Real { low, high } => (action_units(low, high), [low, high]),
            _ => ((0.0, 1.0), [0.0; 2]),
        };
        let all = || entries.iter().map(numbers);
        let action = graph.by_row("Mul", scores, all().map(|((_, unit), _)| unit));
        let action = graph.by_row("Add", &action, all().map(|((centre, _), _)| centre));
        let action = graph.by_row("Max", &action, all().map(|(_, [low, _])| low));
        return graph.by_row("Min", &action, all().map(|(_, [_, high])| high));
    }
    let scores = mask.map_or(scores.into(), |mask| {
        let lowest = graph.floats(&[f32::MIN]);
        graph.apply("Where", &[mask, scores, &lowest], &[])
    });
    let (mut first, mut choices) = (0, Vec::new());
    for count in entries.into_iter().filter_map(Entry::count) {
        let mut group = graph.columns(&scores, first..first + count);
        // A column in front wins only where nothing is legal, as at a model's terminal state.
        let (pads, barely) = (graph.integers(&[0, 1, 0, 0]), graph.floats(&[f32::MIN / 2.0]));
        group = graph.apply("Pad", &[&group, &pads, &barely], &[]);
        choices.push(graph.apply("ArgMax", &[&group], &[("axis", 1)]));
        first += count;
    }
    let choices = graph.join(&choices);
    let one = graph.integers(&[1]);
    graph.apply("Sub", &[&choices, &one], &[])
}
