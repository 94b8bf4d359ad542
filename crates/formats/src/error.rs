//! Why a file could not be read or written.

use std::path::Path;

/// The result of reading or writing.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a file could not be read or written. Each message names the place and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file, its path or an option is at fault.
    #[error("{0}")]
    Input(String),
    /// The system failed part of the way, as on a full disk.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// The same error, with `path` at its head.
    pub fn in_file(self, path: &Path) -> Self {
        let headed = |message: String| match message.contains('\n') {
            true => format!("{}:\n  {}", path.display(), message.replace('\n', "\n  ")),
            false => format!("{}: {message}", path.display()),
        };
        match self {
            Self::Input(message) => Self::Input(headed(message)),
            Self::Failed(message) => Self::Failed(headed(message)),
        }
    }

    /// The same error in a workbook's `sheet`, which has rows where a file has lines.
    pub(crate) fn in_sheet(self, sheet: Option<&str>) -> Self {
        let (Self::Input(message), Some(sheet)) = (&self, sheet) else { return self };
        if message.starts_with("sheet ") {
            return self;
        }
        let by_rows =
            format!("\n{message}").replace("\nline ", "\nrow ").replace(": line ", ": row ");
        Self::Input(by_rows[1..].into()).in_file(format!("sheet {}", quoted(sheet)).as_ref())
    }
}

impl From<valiter_mdp::Error> for Error {
    fn from(error: valiter_mdp::Error) -> Self {
        Self::Input(error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Input(format!("cannot be read: {error}"))
    }
}

/// Returns early with an [`Error::Input`].
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error::Input(format!($($message)*))) };
}
pub(crate) use refuse;

/// The first several faults of a file, so that they can be mended in one go.
#[derive(Default)]
pub(crate) struct Faults(Vec<(u32, String)>);

impl Faults {
    const SHOWN: usize = 8;

    #[cold]
    pub fn add(&mut self, line: u32, message: impl Into<String>) {
        self.0.push((line, message.into()));
    }

    /// Whether there are more than a message shows, so that reading may as well stop.
    pub fn is_full(&self) -> bool {
        self.0.len() > Self::SHOWN
    }

    pub fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// An error that lists the faults, if there are any. It calls a line a `line_word`.
    pub fn finish(mut self, line_word: &str) -> Result<()> {
        self.0.sort_by_key(|fault| fault.0);
        let describe = |(line, message): &(u32, String)| format!("{line_word} {line}: {message}");
        let mut lines: Vec<_> = self.0.iter().take(Self::SHOWN).map(describe).collect();
        lines.extend(self.is_full().then(|| "and more after these".into()));
        if lines.is_empty() { Ok(()) } else { Err(Error::Input(lines.join("\n"))) }
    }
}

/// A user's text as a message shows it: in quotes, on one line, and not too long.
pub(crate) fn quoted(text: impl AsRef<[u8]>) -> String {
    const LONGEST: usize = 60;
    let text = text.as_ref();
    let text = String::from_utf8_lossy(&text[..text.len().min(5 * LONGEST)]);
    let visible = |character: char| if character.is_control() { ' ' } else { character };
    let shown: String = text.chars().take(LONGEST).map(visible).collect();
    format!("'{shown}{}'", if text.chars().count() > LONGEST { "…" } else { "" })
}

/// The first few of `names`, quoted, and how many more there are.
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(8).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
