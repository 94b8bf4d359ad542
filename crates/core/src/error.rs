//! The ways in which a call can fail, sorted by what the user has to do about it.

/// The result of any fallible call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. Each message names the place and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input is at fault: exit 2 in the shell, `ValueError` in Python.
    #[error("{0}")]
    Input(String),
    /// The work began and could not be finished: exit 1, or `RuntimeError`.
    #[error("{0}")]
    Failed(String),
    /// An error from the user's own code, such as an environment, passed on unchanged.
    #[error(transparent)]
    Foreign(Box<dyn std::error::Error + Send + Sync>),
    /// The user asked to stop: exit 130, or `KeyboardInterrupt`.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Whether the user asked to stop, which in Python is an exception like any other.
    #[doc(hidden)]
    pub fn is_interruption(&self) -> bool {
        let is_request = |text: String| {
            ["KeyboardInterrupt", "SystemExit"].iter().any(|name| text.starts_with(name))
        };
        match self {
            Self::Foreign(error) => is_request(error.to_string()),
            other => matches!(other, Self::Interrupted),
        }
    }

    /// The same, but that a fault of the input is said to lie in `place`.
    #[doc(hidden)]
    pub fn within(self, place: &str) -> Self {
        match self {
            Self::Input(cause) => Self::Input(format!("{place}: {cause}")),
            other => other,
        }
    }

    /// The exit status of a command that ends with this error.
    #[doc(hidden)]
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Failed(_) | Self::Foreign(_) => 1,
            Self::Input(_) => 2,
            Self::Interrupted => 130,
        }
    }
}

impl From<valiter_mdp::Error> for Error {
    fn from(error: valiter_mdp::Error) -> Self {
        match error {
            valiter_mdp::Error::Input(message) => Self::Input(message),
            valiter_mdp::Error::Uncertified { message, .. } => Self::Failed(message),
            valiter_mdp::Error::Interrupted => Self::Interrupted,
        }
    }
}

impl From<valiter_formats::Error> for Error {
    fn from(error: valiter_formats::Error) -> Self {
        match error {
            valiter_formats::Error::Input(message) => Self::Input(message),
            valiter_formats::Error::Failed(message) => Self::Failed(message),
        }
    }
}

impl From<valiter_env::Error> for Error {
    fn from(error: valiter_env::Error) -> Self {
        match error {
            valiter_env::Error::Invalid(message) => Self::Input(message),
            valiter_env::Error::Foreign(error) => Self::Foreign(error),
        }
    }
}

#[cfg(feature = "learn")]
impl From<valiter_learn::Error> for Error {
    fn from(error: valiter_learn::Error) -> Self {
        match error {
            valiter_learn::Error::Input(message) => Self::Input(message),
            valiter_learn::Error::Diverged(message) => Self::Failed(message),
            valiter_learn::Error::Environment(error) => error.into(),
        }
    }
}
