//! `valiter sensitivity`: the weights of one measure at which the decisions change.

use std::path::PathBuf;

use super::question::Question;
use super::show;
use crate::help;
use crate::output::{self, Table};
use crate::results::{self, sensitivity};
use crate::{Result, report};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: Question,
    /// The measure to weigh, such as a further column of the table
    #[arg(help_heading = None)]
    measure: String,
    /// Its least weight
    #[arg(help_heading = None, allow_negative_numbers = true, value_parser = help::number)]
    low: f64,
    /// Its greatest weight
    #[arg(help_heading = None, allow_negative_numbers = true, value_parser = help::number)]
    high: f64,
    /// Write the changes to a .csv, .tsv, .xlsx or .json file
    #[arg(help_heading = None, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also write an HTML page with the trade-off curve
    #[arg(help_heading = None, long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(help_heading = None, long)]
    json: bool,
    /// Print every change, and not just the first 100
    #[arg(help_heading = None, long, conflicts_with = "json")]
    all: bool,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        if let Some(page) = &self.report {
            report::check_path(page).and_then(|()| results::check_folder(page))?;
        }
        self.out.iter().try_for_each(|out| self.question.check_output(out, None))?;
        let (source, options) = self.question.open()?;
        let (model, options) = self.question.stored(source, options)?;
        let mdp = &model.mdp;
        let found = valiter_mdp::sensitivity(mdp, &self.measure, (self.low, self.high), &options)?;
        self.out.iter().try_for_each(|out| sensitivity::write(out, mdp, &found))?;
        if let Some(page) = &self.report {
            report::write_sensitivity(page, &self.question.model, mdp, &found)?;
        }
        if self.json {
            return output::print(|output| {
                writeln!(output, "{}", sensitivity::to_json(mdp, &found))
            });
        }
        let (mut lines, limit) =
            (sensitivity::texts(mdp, &found), if self.all { usize::MAX } else { 100 });
        let header = lines.next().expect("the header comes first");
        let mut table = Table::new(&header.each_ref().map(String::as_str));
        lines.take(limit).for_each(|line| table.push(line));
        let rows = 1 + found.breakpoints.iter().map(|it| it.changes.len()).sum::<usize>();
        output::print(|output| {
            table.write(output).and_then(|()| show::rest(output, rows, limit))?;
            match found.breakpoints.len() {
                0 => {
                    writeln!(output, "\nno decision changes between {} and {}", self.low, self.high)
                }
                _ => writeln!(
                    output,
                    "\nthe totals are from the start, and hold from each weight to the next"
                ),
            }
        })
    }
}
