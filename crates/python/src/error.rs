//! Errors as Python exceptions.

use pyo3::PyErr;
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use valiter::Error;
use valiter::synonyms::with_keywords;

/// The exception for `error`. One that came from Python goes back as it was, traceback included.
pub fn raise(error: impl Into<Error>) -> PyErr {
    match error.into() {
        Error::Input(message) => PyValueError::new_err(with_keywords(&message)),
        Error::Failed(message) => PyRuntimeError::new_err(with_keywords(&message)),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        Error::Foreign(error) => match error.downcast::<PyErr>() {
            Ok(exception) => *exception,
            Err(error) => PyRuntimeError::new_err(error.to_string()),
        },
    }
}

/// A `ValueError`.
pub fn refused(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}
