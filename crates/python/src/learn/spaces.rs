//! Gymnasium's spaces as ours.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use valiter::env::{ActionType, Dtype, Key, Part, Space};

/// Our form of a Gymnasium `space` of observations, without the keys that are `dropped`.
pub fn observations(space: &Bound<'_, PyAny>, dropped: &[String]) -> PyResult<Space> {
    let mut keys = Keys { path: Vec::new(), dropped, met: Vec::new() };
    let ours = translate(space, "observation", &mut keys)?;
    match dropped.iter().find(|key| !keys.met.contains(key)) {
        None => Ok(ours),
        Some(key) => Err(PyValueError::new_err(format!(
            "drop_keys has '{key}', which is no key of the observations, {ours}{}",
            valiter::mdp::did_you_mean(key, &keys.met)
        ))),
    }
}

/// Our form of a Gymnasium `space` of actions.
pub fn actions(space: &Bound<'_, PyAny>) -> PyResult<Space> {
    translate(space, "action", &mut Keys::default())
}

/// The keys of nested Dicts, each joined to those around it by dots.
#[derive(Default)]
struct Keys<'a> {
    path: Vec<String>,
    dropped: &'a [String],
    met: Vec<String>,
}

fn translate(space: &Bound<'_, PyAny>, role: &str, keys: &mut Keys) -> PyResult<Space> {
    let refuse = |cause: String| PyValueError::new_err(format!("the {role} space {cause}"));
    let spaces = space.py().import("gymnasium.spaces")?;
    let is = |kind: &str| space.is_instance(&spaces.getattr(kind)?);
    let shape = || space.getattr("shape")?.extract();
    let ours = if is("Discrete")? {
        Space::Discrete {
            count: space.getattr("n")?.extract()?,
            start: space.getattr("start")?.extract()?,
        }
    } else if role != "action"
        && is("Box")?
        && let Some(image) = as_image(space)?
    {
        image
    } else if is("Box")? {
        if role == "action" && !space.getattr("dtype")?.getattr("kind")?.eq("f")? {
            return Err(refuse(format!(
                "{space} holds whole numbers; use MultiDiscrete for those"
            )));
        }
        let (low, high) = exact_bounds(space)?.into_iter().map(inwards).unzip();
        Space::Box { shape: shape()?, low, high }
    } else if is("MultiDiscrete")? {
        let (counts, starts) =
            (flat(space, "nvec", "int64")?.extract()?, flat(space, "start", "int64")?.extract()?);
        Space::MultiDiscrete { shape: shape()?, counts, starts }
    } else if is("MultiBinary")? {
        Space::MultiBinary { shape: shape()? }
    } else if is("Tuple")? {
        let parts = space.getattr("spaces")?.try_iter()?;
        Space::Tuple(parts.map(|part| translate(&part?, role, keys)).collect::<PyResult<_>>()?)
    } else if is("Dict")? {
        let mut parts = Vec::new();
        for item in space.getattr("spaces")?.call_method0("items")?.try_iter()? {
            let (key, part): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item?.extract()?;
            keys.path.push(key.to_string());
            keys.met.push(keys.path.join("."));
            if !keys.dropped.contains(&keys.path.join(".")) {
                let is_no_text = |_| refuse(format!("has the key {key}, which is not text"));
                parts.push((key.extract().map_err(is_no_text)?, translate(&part, role, keys)?));
            }
            keys.path.pop();
        }
        Space::Dict(parts)
    } else if role != "action" && !keys.path.is_empty() {
        let (kind, key) = (space.get_type().name()?, keys.path.join("."));
        return Err(refuse(format!(
            "holds a {kind} under the key '{key}', which is not supported; leave it out with \
             drop_keys=[\"{key}\"] (in the shell, --drop-keys {key})"
        )));
    } else {
        return Err(refuse(format!(
            "{} is not supported; use Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of these",
            space.get_type().name()?
        )));
    };
    ours.check().map_err(refuse)?;
    Ok(ours)
}

/// The array `name` of `space`, as a list of numbers of this `kind`.
fn flat<'py>(space: &Bound<'py, PyAny>, name: &str, kind: &str) -> PyResult<Bound<'py, PyAny>> {
    let array = space.getattr(name)?.call_method1("astype", (kind,))?;
    array.call_method0("ravel")?.call_method0("tolist")
}

fn exact_bounds(space: &Bound<'_, PyAny>) -> PyResult<Vec<(f64, f64)>> {
    let lows: Vec<f64> = flat(space, "low", "float64")?.extract()?;
    let highs: Vec<f64> = flat(space, "high", "float64")?.extract()?;
    Ok(lows.into_iter().zip(highs).collect())
}

/// Rounds bounds inwards, so that an action at a bound lies in a float64 Box too.
fn inwards((low, high): (f64, f64)) -> (f32, f32) {
    let (near_low, near_high) = (low as f32, high as f32);
    (
        if f64::from(near_low) < low { near_low.next_up() } else { near_low },
        if f64::from(near_high) > high { near_high.next_down() } else { near_high },
    )
}

/// The types of the leaves of a Gymnasium `space` of actions, which is `ours`; none if all are usual.
pub fn action_types(space: &Bound<'_, PyAny>, ours: &Space) -> PyResult<Vec<ActionType>> {
    let of_leaf = |leaf: &Part| {
        let space = leaf.keys.iter().try_fold(space.clone(), |space, key| match *key {
            Key::Name(name) => space.get_item(name),
            Key::Position(position) => space.get_item(position),
        })?;
        let dtype = space.getattr("dtype")?;
        let (kind, bytes) = (dtype.getattr("kind")?.extract()?, dtype.getattr("itemsize")?);
        let dtype = Dtype::of(kind, bytes.extract()?).unwrap_or(Dtype::usual(leaf.space));
        let bounds = if kind == 'f' { exact_bounds(&space)? } else { Vec::new() };
        let mut fixed = Vec::new();
        for (entry, (low, high)) in bounds.into_iter().enumerate() {
            let (least, most) = inwards((low, high));
            if least > most && low < high {
                return Err(PyValueError::new_err(format!(
                    "the action space has the bounds {low} and {high}, and no float32 lies between \
                     them; rescale it, as with gymnasium.wrappers.RescaleAction"
                )));
            }
            fixed.extend((least > most).then_some((entry, low)));
        }
        Ok(ActionType { dtype, fixed })
    };
    let leaves = ours.leaves();
    let types = leaves.iter().map(of_leaf).collect::<PyResult<Vec<_>>>()?;
    let are_usual =
        types.iter().zip(&leaves).all(|(own, leaf)| *own == ActionType::usual(leaf.space));
    Ok(if are_usual { Vec::new() } else { types })
}

/// A Box is a picture if it is a grid of bytes or bits that share one range, from 0.
fn as_image(space: &Bound<'_, PyAny>) -> PyResult<Option<Space>> {
    let shape: Vec<usize> = space.getattr("shape")?.extract()?;
    let kind: String = space.getattr("dtype")?.getattr("name")?.extract()?;
    if !Space::IMAGE_AXES.contains(&shape.len()) || !["uint8", "bool"].contains(&&*kind) {
        return Ok(None);
    }
    let bytes = |name| -> PyResult<Vec<u8>> {
        space.getattr(name)?.call_method1("astype", ("uint8",))?.call_method0("tobytes")?.extract()
    };
    let (lows, highs) = (bytes("low")?, bytes("high")?);
    let high = highs.first().copied().unwrap_or(0);
    let common = high > 0 && lows.iter().zip(&highs).all(|bounds| bounds == (&0, &high));
    Ok(common.then_some(Space::Image { shape, high }))
}
