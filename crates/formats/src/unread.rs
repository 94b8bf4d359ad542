//! What a file that we do not read looks like, and what to do about it.

use foldhash::HashSet;
use valiter_mdp::did_you_mean;

use crate::error::listed;
use crate::label::likeness;
use crate::sheet::{Grid, is_number};
use crate::table::layout::{Header, Role, plain};
use crate::{ReadOptions, log};

pub const NO_TABLE: &str = "this is no transition table, matrix or log";
const THROUGH_PYTHON: &str = "load it in Python, and give its arrays to MDP.from_arrays or its \
    table to MDP.from_table";
const LANGUAGE: &str = "this is a program in PRISM's language or JANI; export its model with Storm \
    (--exportbuild model.drn) or PRISM (-exportmodel model.all)";

/// What to do about a file whose name has this `ending`, if we do not read such files.
pub fn ending(ending: &str) -> Option<String> {
    Some(match ending {
        "prism" | "nm" | "pm" | "sm" | "jani" => LANGUAGE.into(),
        "lab" | "sta" | "srew" | "trew" | "rew" | "rews" | "rewt" => {
            "this is one of PRISM's or Storm's explicit files; name the .tra file beside it".into()
        }
        "pexp" | "umb" => {
            "export its model as separate files, with PRISM's -exportmodel model.all".into()
        }
        "py" => "it is a program; name an environment in it as gym:MODULE:CLASS".into(),
        "gz" | "zip" | "bz2" | "xz" | "zst" => "unpack it first".into(),
        "numbers" => "in Numbers, export it to Excel".into(),
        "rds" | "rda" | "rdata" => "this is R's data; there, save it with write.csv".into(),
        "dta" | "sav" | "sas7bdat" => {
            format!("this is a statistics program's data; {THROUGH_PYTHON}")
        }
        "rddl" | "pddl" | "ppddl" | "spudd" => {
            "this is a planning language; write its rules in Python, with MDP.from_rules".into()
        }
        _ => return None,
    })
}

/// The same by the first bytes of a file.
pub fn contents(head: &[u8]) -> Option<String> {
    const PYTHONS: [(&[u8], &str); 7] = [
        (b"\x93NUMPY", "one NumPy array"),
        (b"\x80\x02", "a pickle, which could run code"),
        (b"\x80\x03", "a pickle, which could run code"),
        (b"\x80\x04", "a pickle, which could run code"),
        (b"\x80\x05", "a pickle, which could run code"),
        (b"\x89HDF", "an HDF5 file"),
        (b"MATLAB", "a MATLAB file"),
    ];
    const OTHERS: [(&[u8], &str); 8] = [
        (b"PK\x03\x04", "a workbook or an npz file; add --format xlsx, or --format npz"),
        (b"\xd0\xcf\x11\xe0", "an Excel workbook; add --format xlsx"),
        (b"PAR1", "a Parquet file; add --format parquet"),
        (b"ARROW1", "an Arrow file; add --format parquet"),
        (b"\x1f\x8b", "a compressed file; unpack it first"),
        (b"SQLite", "a database; export its table as CSV"),
        (b"%PDF", "a PDF; copy its table into a spreadsheet"),
        (b"%%MatrixMarket", "a Matrix Market file; read it with SciPy, for valiter.Chain"),
    ];
    let named =
        |known: &[(&[u8], &'static str)]| Some(known.iter().find(|it| head.starts_with(it.0))?.1);
    if let Some(kind) = named(&PYTHONS) {
        return Some(format!("this looks like {kind}; {THROUGH_PYTHON}"));
    } else if let Some(kind) = named(&OTHERS) {
        return Some(format!("this looks like {kind}"));
    }
    let text = String::from_utf8_lossy(&head[..head.len().min(1 << 14)]);
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let has = |start: &str| lines.iter().any(|line| line.starts_with(start));
    let first = lines.first()?.to_lowercase();
    let kind = match () {
        _ if text.contains("\"jani-version\"") || has("module ") && has("endmodule") => {
            return Some(LANGUAGE.into());
        }
        _ if first == "{"
            || first == "["
            || ["{\"", "[[", "[{"].iter().any(|it| first.starts_with(it)) =>
        {
            return Some(format!("this looks like JSON; {THROUGH_PYTHON}"));
        }
        _ if ["<?xml", "<html", "<!doctype", "<table"].iter().any(|it| first.starts_with(it)) => {
            "a web page or XML; open it in a spreadsheet, and save it as CSV or .xlsx"
        }
        _ if first.starts_with("version https://git-lfs") => "a Git LFS pointer; run git lfs pull",
        _ if has("@type") => "a DRN file; add --format drn",
        _ if has("states:") && has("actions:") => {
            "a file in Cassandra's format; add --format cassandra"
        }
        _ if ["dtmc", "mdp"].contains(&&*first) || first.starts_with("# transitions (") => {
            "one of PRISM's or Storm's explicit files; add --format tra"
        }
        _ => return None,
    };
    Some(format!("this looks like {kind}"))
}

/// The same for a table whose header has `names`. `None` if it may be a transition table or, where
/// the user says so, a log, that only has other names for its columns.
pub fn table(names: &[String], grid: Option<&Grid>, options: &ReadOptions) -> Option<String> {
    let header = Header::new(names, &options.for_labels()).ok()?;
    let has = |role| header.get(role).is_some();
    let is_called = |words: &[&str]| names.iter().any(|name| words.contains(&&*plain(name)));
    let columns = listed(names);
    if options.is_log() || has(Role::Probability) && (has(Role::NextState) || !has(Role::Action)) {
        return None;
    }
    let across: HashSet<_> = names.iter().map(|name| likeness(name)).collect();
    let holds_labels = |grid: &Grid, column| {
        let is_across = |&row: &usize| {
            let cell = grid.cell(row, column);
            !cell.is_empty()
                && !is_number(cell)
                && across.contains(&likeness(&String::from_utf8_lossy(cell)))
        };
        2 * (0..grid.len()).filter(is_across).count() > grid.len().max(4)
    };
    if !has(Role::NextState)
        && grid.is_some_and(|it| (0..names.len()).any(|at| holds_labels(it, at)))
    {
        return Some(format!(
            "this looks like a matrix; the labels of its rows must stand in its first columns, and \
             be written as in its header, which has {columns}"
        ));
    }
    let is_policy = is_called(&["value", "policy"]) || names.len() <= 2;
    Some(match (has(Role::State), has(Role::NextState), has(Role::Action)) {
        _ if log::fits(names, options) => format!(
            "no column is called 'probability'; the header has {columns}{}\nIf each row is one \
             observed step, this is a log: add --format log (in Python, format='log' or MDP.from_log). \
             Otherwise point to the column with --columns probability=NAME or count=NAME",
            did_you_mean("probability", header.unused().map(|at| &names[at]))
        ),
        (true, false, true) if is_policy => format!(
            "this looks like a policy, as its header has {columns}; give it to `valiter evaluate \
             MODEL --policy FILE`"
        ),
        (true, false, _) if names.len() <= 3 && (has(Role::Reward) || has(Role::Cost)) => format!(
            "this looks like a table of rewards, as its header has {columns}; name the file of \
             transitions, and give this one as --reward-file"
        ),
        (true, false, _) if !has(Role::Probability) => format!(
            "no column is called 'next_state' or 'probability'; the header has {columns}\nIf it is \
             a log with a row for each unit and time, add --unit NAME --time NAME. If it is a \
             transition table, point to its columns with --columns next_state=NAME,probability=NAME"
        ),
        (false, false, false) => numbers(grid?)?,
        _ => return None,
    })
}

/// The same for a `grid` that is all numbers but for its sides, and still no matrix.
pub fn numbers(grid: &Grid) -> Option<String> {
    let top = grid.top()?;
    let is_numeric = |row, at| is_number(grid.cell(row, at)) || grid.cell(row, at).is_empty();
    let rows: Vec<_> = (top..grid.len())
        .filter(|&row| grid.width(row) > 1 && (1..grid.width(row)).all(|at| is_numeric(row, at)))
        .collect();
    let has_labels = rows.iter().any(|&row| !is_numeric(row, 0));
    let width = rows.iter().map(|&row| grid.width(row)).max()? - usize::from(has_labels);
    if 2 * rows.len() < grid.len() - top || width < 2 {
        return None;
    } else if has_labels && rows[0] > top {
        let down = rows.iter().map(|&row| String::from_utf8_lossy(grid.cell(row, 0)));
        return Some(format!(
            "this looks like a matrix, but its rows ({}) and its columns ({}) name no state alike; \
             label both sides with the states. If it holds rewards, give it as --reward-file",
            listed(down),
            listed(grid.names(top).iter().skip(1))
        ));
    }
    Some(format!(
        "this is a table of numbers with {} rows and {width} columns, and no header that valiter \
         knows. A matrix is square, unless both its sides have labels. A transition table needs the \
         header state,action,next_state,probability,reward, or --columns to point to its own; a log \
         needs --format log too",
        rows.len()
    ))
}
