//! Gymnasium's spaces as ours.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use valiter::env::Space;

/// Our form of a Gymnasium `space`, which is an environment's `role`.
pub fn translate(space: &Bound<'_, PyAny>, role: &str) -> PyResult<Space> {
    let refuse = |cause: String| PyValueError::new_err(format!("the {role} space {cause}"));
    let spaces = space.py().import("gymnasium.spaces")?;
    let is = |kind: &str| space.is_instance(&spaces.getattr(kind)?);
    let flat = |name: &str, kind: &str| {
        space
            .getattr(name)?
            .call_method1("astype", (kind,))?
            .call_method0("ravel")?
            .call_method0("tolist")
    };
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
        // Rounded inwards, so that an action at a bound lies in a float64 Box too.
        let bounds = |name, inwards: fn(f32, f64) -> f32| -> PyResult<Vec<f32>> {
            let exact: Vec<f64> = flat(name, "float64")?.extract()?;
            Ok(exact.into_iter().map(|bound| inwards(bound as f32, bound)).collect())
        };
        let low = bounds(
            "low",
            |near, exact| if f64::from(near) < exact { near.next_up() } else { near },
        )?;
        let high = bounds(
            "high",
            |near, exact| if f64::from(near) > exact { near.next_down() } else { near },
        )?;
        Space::Box { shape: shape()?, low, high }
    } else if is("MultiDiscrete")? {
        let (counts, starts) =
            (flat("nvec", "int64")?.extract()?, flat("start", "int64")?.extract()?);
        Space::MultiDiscrete { shape: shape()?, counts, starts }
    } else if is("MultiBinary")? {
        Space::MultiBinary { shape: shape()? }
    } else if is("Tuple")? {
        let parts = space.getattr("spaces")?.try_iter()?;
        Space::Tuple(parts.map(|part| translate(&part?, role)).collect::<PyResult<_>>()?)
    } else if is("Dict")? {
        let parts = space.getattr("spaces")?.call_method0("items")?.try_iter()?.map(|item| {
            let (key, part): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item?.extract()?;
            let name = key
                .extract()
                .map_err(|_| refuse(format!("has the key {key}, which is not text")))?;
            Ok((name, translate(&part, role)?))
        });
        Space::Dict(parts.collect::<PyResult<_>>()?)
    } else {
        return Err(refuse(format!(
            "{} is not supported; use Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of these",
            space.get_type().name()?
        )));
    };
    ours.check().map_err(refuse)?;
    Ok(ours)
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
