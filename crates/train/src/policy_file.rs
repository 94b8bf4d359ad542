//! `policy.safetensors`: the arrays of a policy, and one JSON header with all else about it.

use std::collections::HashMap;
use std::sync::Arc;

use bytemuck::{cast_slice, pod_collect_to_vec};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use valiter_env::{ActionType, FrameStack, Legal, Space, Spec};
use valiter_learn::{Numbers, Stored, Tensor};

use super::Agent;

const VERSION: u64 = 1;
const KEY: &str = "valiter";
const RULES: &str = "rules";
const LEGAL: [&str; 2] = ["legal.first", "legal.actions"];

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    algorithm: String,
    environment: String,
    observations: Space,
    actions: Space,
    masked: bool,
    costs: bool,
    max_episode_steps: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    own_limit: Option<u64>,
    labels: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    action_types: Vec<ActionType>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    altered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    frame_stack: Option<FrameStack>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    env_kwargs: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    drop_keys: Vec<String>,
    kind: String,
    policy: serde_json::Value,
}

pub fn encode(algorithm: &str, spec: &Spec, stored: Stored) -> Result<Vec<u8>, String> {
    let Spec { name: environment, observations, actions, masked, costs, max_episode_steps, .. } =
        spec.clone();
    let Stored { kind, description: policy, tensors } = stored;
    let algorithm = algorithm.into();
    let header = Header {
        version: VERSION,
        algorithm,
        environment,
        observations,
        actions,
        masked,
        costs,
        max_episode_steps,
        own_limit: spec.own_limit.filter(|&own| Some(own) != max_episode_steps),
        labels: spec.labels,
        action_types: spec.action_types.clone(),
        altered: spec.altered,
        frame_stack: spec.stack.clone(),
        env_kwargs: spec.kwargs.clone(),
        drop_keys: spec.dropped_keys.clone(),
        kind,
        policy,
    };
    let mut arrays = Vec::new();
    for Tensor { name, shape, numbers } in &tensors {
        arrays.push(match numbers {
            Numbers::F32(numbers) => (&name[..], Dtype::F32, shape.clone(), cast_slice(numbers)),
            Numbers::F64(numbers) => (&name[..], Dtype::F64, shape.clone(), cast_slice(numbers)),
        });
    }
    if let Some(legal) = &spec.legal {
        let parts = LEGAL.into_iter().zip([legal.first(), legal.actions()]);
        arrays.extend(
            parts.map(|(name, part)| (name, Dtype::U32, vec![part.len()], cast_slice(part))),
        );
    }
    arrays.extend(spec.rules.iter().map(|file| (RULES, Dtype::U8, vec![file.len()], &file[..])));
    let views = arrays
        .into_iter()
        .map(|(name, kind, shape, bytes)| Ok((name, TensorView::new(kind, shape, bytes)?)));
    let metadata = HashMap::from([(KEY.into(), serde_json::json!(header).to_string())]);
    views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize(views, Some(metadata)))
        .map_err(|error| format!("cannot store the policy: {error}"))
}

pub fn decode(bytes: &[u8]) -> Result<Agent, String> {
    let damaged = |error: &dyn std::fmt::Display| {
        format!("it is damaged, or no policy of valiter's ({error})")
    };
    let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(|error| damaged(&error))?;
    let text = metadata
        .metadata()
        .as_ref()
        .and_then(|all| all.get(KEY))
        .ok_or("valiter did not write it")?;
    let header: serde_json::Value = serde_json::from_str(text).map_err(|error| damaged(&error))?;
    if let Some(version) = header["version"].as_u64().filter(|&version| version > VERSION) {
        return Err(format!(
            "its format, version {version}, is newer than this valiter; upgrade valiter"
        ));
    }
    let header = Header::deserialize(header).map_err(|error| damaged(&error))?;
    header.observations.check().and(header.actions.check()).map_err(|error| damaged(&error))?;
    if !ActionType::fit(&header.action_types, &header.actions) {
        return Err(damaged(&"its types do not fit its actions"));
    }
    let is_sound = |stack: &FrameStack| {
        stack.frame.check().is_ok()
            && stack.frame.width().checked_mul(stack.count) == Some(header.observations.width())
            && stack.space() == header.observations
    };
    if !header.frame_stack.iter().all(is_sound) {
        return Err(damaged(&"its stack of frames does not fit its observations"));
    }

    let file = SafeTensors::deserialize(bytes).map_err(|error| damaged(&error))?;
    let tensors = file.iter().filter_map(|(name, view)| {
        let numbers = match view.dtype() {
            Dtype::F32 => Numbers::F32(pod_collect_to_vec(view.data())),
            Dtype::F64 => Numbers::F64(pod_collect_to_vec(view.data())),
            _ => return None,
        };
        Some(Tensor { name: name.into(), shape: view.shape().into(), numbers })
    });
    let stored =
        Stored { kind: header.kind, description: header.policy, tensors: tensors.collect() };
    let legal =
        match LEGAL.map(|name| file.tensor(name).map(|view| pod_collect_to_vec(view.data()))) {
            [Ok(first), Ok(actions)] => {
                let legal = Legal::new(first, actions, header.actions.choices());
                let fits = |legal: &Legal| header.observations == Space::discrete(legal.states());
                Some(Arc::new(
                    legal.filter(fits).ok_or_else(|| damaged(&"its legal actions do not fit"))?,
                ))
            }
            _ => None,
        };
    let policy = valiter_learn::restore(&stored, &header.observations, &header.actions);
    let Header {
        masked, costs, labels, max_episode_steps, own_limit, action_types, altered, ..
    } = header;
    let spec = Spec::new(header.environment, header.observations, header.actions);
    let spec = Spec {
        masked,
        costs,
        labels,
        max_episode_steps,
        own_limit,
        legal,
        action_types,
        altered,
        stack: header.frame_stack,
        rules: file.tensor(RULES).ok().map(|view| view.data().into()),
        kwargs: header.env_kwargs,
        dropped_keys: header.drop_keys,
        ..spec
    };
    Ok(Agent::new(&header.algorithm, spec, policy.map_err(|error| error.to_string())?))
}
