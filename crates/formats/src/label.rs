//! Labels on their way into a spreadsheet and back.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::RandomState;
use unicode_normalization::{UnicodeNormalization, is_nfc};
use valiter_mdp::Labels;

use crate::error::{Result, quoted, refuse};

/// `names` as labels, if no two are the same. The error calls each a `kind`, such as "state".
pub fn distinct(kind: &str, names: &[impl AsRef<str>]) -> Result<Labels> {
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    // Sorting a million hashes is quicker than filling a set, which waits for memory at each name.
    let (hasher, mut seen) = (RandomState::default(), HashSet::default());
    let mut hashes: Vec<u64> = names.iter().map(|name| hasher.hash_one(tidy(name))).collect();
    hashes.sort_unstable();
    let may_repeat = hashes.windows(2).any(|pair| pair[0] == pair[1]);
    match names.iter().find(|name| may_repeat && !seen.insert(tidy(name))) {
        Some(name) => refuse!("more than one {kind} has the label {}", quoted(name)),
        None if names.iter().any(|name| name.contains('\0')) => {
            refuse!("the label of one {kind} has a zero byte, which an npz file cannot hold")
        }
        None if (0..).zip(&names).all(|(index, name)| integer(name) == Some(index)) => {
            Ok(Labels::numbered(names.len()))
        }
        None => Ok(names.iter().collect()),
    }
}

/// `label` as a cell that a spreadsheet keeps as text: with an apostrophe in front, if it would
/// otherwise run as a formula, turn into a date or another number, or pass for a remark.
pub fn to_cell(label: Cow<'_, str>) -> Cow<'_, str> {
    if needs_apostrophe(&label) { format!("'{label}").into() } else { label }
}

/// The label in `cell`, which undoes [`to_cell`].
pub fn from_cell(cell: &str) -> Cow<'_, str> {
    let cell = cell.trim();
    tidy(cell.strip_prefix('\'').filter(|label| needs_apostrophe(label)).unwrap_or(cell))
}

/// `label` without what cannot be seen: the spaces around it, and how its accents are encoded.
pub fn tidy(label: &str) -> Cow<'_, str> {
    let label = label.trim();
    if label.is_ascii() || is_nfc(label) { label.into() } else { label.nfc().collect() }
}

/// What `cell` would hold without the `#` at its head, if it has one.
pub(crate) fn uncommented(cell: &[u8]) -> Option<&[u8]> {
    match cell.strip_prefix(b"#")?.trim_ascii_start() {
        [b'"', quoted @ .., b'"'] => Some(quoted),
        rest => Some(rest),
    }
}

/// Whether `cell` starts with a `#` that is not part of a word, as it is in `#1` or `#N/A`.
pub(crate) fn starts_as_remark(cell: &[u8]) -> bool {
    matches!(cell, [b'#', b' ' | b'\t' | b'#', ..])
}

fn needs_apostrophe(label: &str) -> bool {
    let label = label.trim_start_matches('\'').trim_start();
    let numeric = |byte: u8| byte.is_ascii_digit() || b".,-+/:%eE ".contains(&byte);
    let reads_back = || {
        label.len() <= 15
            && (integer(label).is_some()
                || label.parse().is_ok_and(|x: f64| x.is_finite() && x.to_string() == label))
    };
    match label.bytes().next() {
        Some(b'=' | b'+' | b'@' | b'-') => !reads_back(),
        Some(b'#') => true,
        Some(b'0'..=b'9') => label.bytes().all(numeric) && !reads_back(),
        _ => false,
    }
}

/// The integer that `label` is the usual spelling of.
pub fn integer(label: &str) -> Option<i64> {
    let digits = label.strip_prefix('-').unwrap_or(label);
    (label == "0" || !digits.starts_with(['0', '+'])).then(|| label.parse().ok())?
}

/// What two labels share if they differ only in case, in spaces or in how a whole number is
/// spelled.
pub fn likeness(label: &str) -> String {
    let visible = |c: &char| !c.is_whitespace() && !matches!(c, '\u{200b}' | '\u{feff}');
    let folded: String = label.chars().filter(visible).flat_map(char::to_lowercase).collect();
    let whole = folded.strip_suffix(".0").or_else(|| folded.strip_suffix(",0"));
    match whole.filter(|whole| integer(whole).is_some()) {
        Some(whole) => whole.into(),
        None => folded,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn risky_labels_get_an_apostrophe_and_lose_it_again() {
        for label in ["=1+1", "@x", "-a", "+1", "007", "1-5", "1/4", "1e5", "'=x", "''007", "-inf"]
        {
            assert_eq!(to_cell(label.into()), format!("'{label}"));
            assert_eq!(from_cell(&to_cell(label.into())), label);
        }
        for label in ["good", "0", "-3", "2.5", "90000000000", "'tis", "1st", "été"] {
            assert_eq!(to_cell(label.into()), label);
            assert_eq!(from_cell(label), label);
        }
    }
}
