//! One HTML file that needs nothing else. All of the user's text travels in it as JSON, which its script
//! shows as text.

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use crate::{Error, Result};

/// Refuses a `path` that is no page's, such as one of the user's data files.
pub fn check_path(path: &Path) -> Result<()> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    if ending == "html" || ending == "htm" {
        return Ok(());
    }
    Err(Error::Input(format!("cannot write {}: its name must end in .html", path.display())))
}

/// Writes the page on which `script` shows `data`.
pub fn write(path: &Path, script: &str, data: &impl Serialize) -> Result<()> {
    check_path(path)?;
    let data = serde_json::to_string(data).map_err(|error| Error::Failed(error.to_string()))?;
    let page = format!(
        include_str!("web/page.html"),
        chart_style = include_str!("web/uplot/uPlot.min.css"),
        style = include_str!("web/page.css"),
        licence = include_str!("web/uplot/LICENSE"),
        charts = include_str!("web/uplot/uPlot.iife.min.js"),
        // Inside a script element, only this letter could begin anything but text.
        data = data.replace('<', "\\u003c"),
        common = include_str!("web/common.js"),
        script = script,
    );
    Ok(valiter_formats::write_atomically(path, |file| file.write_all(page.as_bytes()))?)
}

/// JSON has no infinity, so that is text.
pub fn number(number: f64) -> Value {
    if number.is_infinite() { number.to_string().into() } else { number.into() }
}
