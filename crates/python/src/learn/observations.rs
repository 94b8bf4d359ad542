//! Observations and actions, between Python objects and flat rows.

use numpy::{Element, PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyInt, PyList, PySlice, PyTuple, PyType};
use valiter::env::{ActionType, Dtype, Space, Spec};

/// The size of a batch, or `None` for one member on its own.
pub type Count = Option<usize>;

/// Appends the row of each member in `object`, which is one member of `space` or a batch.
pub fn read(space: &Space, object: &Bound<'_, PyAny>, rows: &mut Vec<f32>) -> PyResult<Count> {
    let refuse =
        |cause: String| PyValueError::new_err(format!("an observation of {space} {cause}"));
    let parts: Vec<(&Space, Bound<'_, PyAny>)> = match space {
        Space::Tuple(_) | Space::Dict(_) if is_list_of_members(space, object) => {
            for member in object.try_iter()? {
                if read(space, &member?, rows)?.is_some() {
                    return Err(refuse("cannot be a batch within a batch".into()));
                }
            }
            return Ok(Some(object.len()?));
        }
        Space::Tuple(parts) if object.len().ok() != Some(parts.len()) => {
            return Err(refuse(format!("must have {} parts", parts.len())));
        }
        Space::Tuple(parts) => {
            let items = parts.iter().zip(object.try_iter()?);
            items.map(|(part, item)| Ok((part, item?))).collect::<PyResult<_>>()?
        }
        Space::Dict(parts) => {
            let item =
                |key| object.get_item(key).map_err(|_| refuse(format!("lacks the key '{key}'")));
            parts.iter().map(|(key, part)| Ok((part, item(key)?))).collect::<PyResult<_>>()?
        }
        _ => return read_array(space, object, rows),
    };
    let (mut columns, mut count) = (Vec::new(), None);
    for (part, item) in parts {
        let mut column = Vec::new();
        let found = read(part, &item, &mut column)?;
        if !columns.is_empty() && found != count {
            return Err(refuse("has parts that differ in the size of their batch".into()));
        }
        count = found;
        columns.push((column, part.width()));
    }
    for row in 0..count.unwrap_or(1) {
        columns.iter().for_each(|(column, width)| rows.extend(&column[row * width..][..*width]));
    }
    Ok(count)
}

/// A batch of tuples or dicts may also come as a list of them, in place of one with arrays in it.
fn is_list_of_members(space: &Space, object: &Bound<'_, PyAny>) -> bool {
    let first = || object.get_item(0).is_ok_and(|first| first.is_instance_of::<PyTuple>());
    object.is_instance_of::<PyList>() && (matches!(space, Space::Dict(_)) || first())
}

fn layout(space: &Space) -> (&[usize], &[i64]) {
    match space {
        Space::Discrete { start, .. } => (&[], std::slice::from_ref(start)),
        Space::MultiDiscrete { shape, starts, .. } => (shape, starts),
        Space::Box { shape, .. } | Space::Image { shape, .. } | Space::MultiBinary { shape } => {
            (shape, &[])
        }
        Space::Tuple(_) | Space::Dict(_) => (&[], &[]),
    }
}

fn read_array(space: &Space, object: &Bound<'_, PyAny>, rows: &mut Vec<f32>) -> PyResult<Count> {
    let (shape, starts) = layout(space);
    let count = |found: &[usize]| match found {
        _ if found == shape || (found.is_empty() && space.width() == 1) => Ok(None),
        [count, rest @ ..] if rest == shape || (shape.is_empty() && rest == [1]) => {
            Ok(Some(*count))
        }
        _ => Err(PyValueError::new_err(format!(
            "an observation has the shape {found:?}, which is neither that of {space} nor of a batch"
        ))),
    };
    if let (&Space::Discrete { start, .. }, true) = (space, object.is_instance_of::<PyInt>()) {
        rows.push((object.extract::<f64>()? - start as f64) as f32);
        return Ok(None);
    }
    let image = matches!(space, Space::Image { .. });
    if image && let Some(array) = as_bytes(object)? {
        // SAFETY: the module requires the GIL, which we hold until the numbers are copied.
        rows.extend(unsafe { array.as_slice() }?.iter().map(|&byte| f32::from(byte)));
        return count(array.shape());
    }
    if let (true, Ok(array)) = (starts.is_empty() && !image, object.cast::<PyArrayDyn<f32>>())
        && array.is_c_contiguous()
        // SAFETY: the module requires the GIL, which we hold until the numbers are copied.
        && let Ok(numbers) = unsafe { array.as_slice() }
    {
        rows.extend_from_slice(numbers);
        return count(array.shape());
    }
    let array = as_array::<f64>(object).map_err(|error| {
        PyValueError::new_err(format!(
            "an observation of {space} is not an array of numbers: {error}"
        ))
    })?;
    let (count, starts) =
        (count(array.shape())?, starts.iter().cycle().chain(std::iter::repeat(&0)));
    let array = array.try_readonly()?;
    let numbers = array.as_slice()?;
    if image && let Some(at) = numbers.iter().position(|&x| f64::from(x as u8) != x) {
        return Err(PyValueError::new_err(format!(
            "entry {} of an observation is {}, but {space} holds whole numbers from 0 to 255",
            at % space.width(),
            numbers[at]
        )));
    }
    rows.extend(numbers.iter().zip(starts).map(|(number, &start)| (number - start as f64) as f32));
    Ok(count)
}

/// `object` row by row, if it is an array of bytes or bits.
fn as_bytes<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyArrayDyn<u8>>>> {
    match object.cast::<PyArrayDyn<u8>>() {
        Ok(array) if array.is_c_contiguous() => Ok(Some(array.clone())),
        Err(_) if object.cast::<PyArrayDyn<bool>>().is_err() => Ok(None),
        _ => as_array(object).map(Some),
    }
}

/// `object` as an array of `T`, row by row.
pub fn as_array<'py, T: Element>(
    object: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArrayDyn<T>>> {
    static ASARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    let arguments = (object, numpy::dtype::<T>(py), pyo3::intern!(py, "C"));
    Ok(ASARRAY.import(py, "numpy", "asarray")?.call1(arguments)?.cast_into()?)
}

/// Action masks, one after another. Those of a multi-discrete action may come as a tuple.
pub fn read_masks(object: &Bound<'_, PyAny>) -> PyResult<Vec<bool>> {
    if let Ok(parts) = object.cast::<PyTuple>() {
        return Ok(parts
            .iter()
            .map(|part| read_masks(&part))
            .collect::<PyResult<Vec<_>>>()?
            .concat());
    }
    Ok(as_array::<f64>(object)?
        .try_readonly()?
        .as_slice()?
        .iter()
        .map(|&entry| entry != 0.0)
        .collect())
}

/// The action of the environment `spec`, or the batch of them, whose flat rows are `rows`.
pub fn write_actions<'py>(
    py: Python<'py>,
    spec: &Spec,
    rows: &[f32],
    count: Count,
) -> PyResult<Bound<'py, PyAny>> {
    let step = spec.actions.width();
    write(py, (&spec.actions, &mut spec.action_types.iter()), (rows, step), count)
}

/// The member of `space`, or the batch, whose rows begin every `step` numbers in `rows`. Each leaf
/// takes the next of the `types`, if there are any.
fn write<'py>(
    py: Python<'py>,
    (space, types): (&Space, &mut std::slice::Iter<ActionType>),
    (rows, step): (&[f32], usize),
    count: Count,
) -> PyResult<Bound<'py, PyAny>> {
    static INT64: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let (shape, starts) = layout(space);
    let mut rest = rows;
    let mut part = |part: &Space| {
        let object = write(py, (part, &mut *types), (rest, step), count);
        rest = rest.get(part.width()..).unwrap_or_default();
        object
    };
    let width = space.width();
    let numbers = rows.chunks(step).flat_map(|row| &row[..width]).copied();
    let usual = match space {
        Space::Tuple(parts) => {
            let parts = parts.iter().map(part).collect::<PyResult<Vec<_>>>()?;
            return Ok(PyTuple::new(py, parts)?.into_any());
        }
        Space::Dict(parts) => {
            let dict = PyDict::new(py);
            parts.iter().try_for_each(|(key, space)| dict.set_item(key, part(space)?))?;
            return Ok(dict.into_any());
        }
        Space::Discrete { start, .. } if count.is_none() => {
            INT64.import(py, "numpy", "int64")?.call1((start + rows[0] as i64,))
        }
        Space::Box { .. } | Space::Image { .. } => {
            array(py, &numbers.collect::<Vec<_>>(), count, shape)
        }
        Space::MultiBinary { .. } => {
            array(py, &numbers.map(|bit| bit as i8).collect::<Vec<_>>(), count, shape)
        }
        _ => {
            let choices =
                numbers.zip(starts.iter().cycle()).map(|(choice, start)| start + choice as i64);
            array(py, &choices.collect::<Vec<_>>(), count, shape)
        }
    }?;
    let Some(ActionType { dtype, fixed }) = types.next() else { return Ok(usual) };
    let cast = usual.call_method1(pyo3::intern!(py, "astype"), (numpy_code(*dtype),))?;
    for &(entry, value) in fixed {
        let columns = PySlice::new(py, entry as isize, isize::MAX, width as isize);
        cast.getattr("flat")?.set_item(columns, value)?;
    }
    Ok(cast)
}

fn numpy_code(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::Float16 => "f2",
        Dtype::Float32 => "f4",
        Dtype::Float64 => "f8",
        Dtype::Int8 => "i1",
        Dtype::Int16 => "i2",
        Dtype::Int32 => "i4",
        Dtype::Int64 => "i8",
        Dtype::Uint8 => "u1",
        Dtype::Uint16 => "u2",
        Dtype::Uint32 => "u4",
        Dtype::Uint64 => "u8",
    }
}

/// An array of this `shape`, or a batch of them.
pub fn array<'py, T: Element>(
    py: Python<'py>,
    numbers: &[T],
    count: Count,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    let flat = PyArray1::from_slice(py, numbers);
    if count.iter().len() + shape.len() == 1 {
        return Ok(flat.into_any());
    }
    Ok(flat.reshape(count.iter().chain(shape).copied().collect::<Vec<_>>())?.into_any())
}
