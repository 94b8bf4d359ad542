//! `valiter sweep` and `valiter report`.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use serde_json::{Map, Value, json};

use super::Interrupt;
use super::output::{self, Table};
use crate::report::{Estimate, FIGURES, Group, Report};
use crate::study::{self, Study, Sweeping};
use crate::train::Host;
use crate::{Error, Result};

const FAILURES_SHOWN: usize = 10;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Run algorithms x settings x seeds on all cores; run it again to finish what is missing
    Sweep {
        /// The study, a TOML file
        study: PathBuf,
        /// The folder for its runs [default: runs/ and the study's name]
        #[arg(long, value_name = "FOLDER")]
        out: Option<PathBuf>,
        /// How many runs go on at once [default: one for each core]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
        workers: Option<u16>,
        /// Run on the Ray cluster at HOST:PORT, ray://HOST:PORT or auto; it needs no shared disk
        #[arg(long, value_name = "ADDRESS")]
        ray: Option<String>,
        /// Print the result as one JSON object
        #[arg(long)]
        json: bool,
        /// Show no progress
        #[arg(long)]
        quiet: bool,
    },
    /// Compare runs over their seeds, in a table and in one HTML page with learning curves
    Report {
        /// Run folders, or folders that hold them
        #[arg(required = true)]
        runs: Vec<PathBuf>,
        /// The page to write
        #[arg(long, value_name = "FILE", default_value = "report.html")]
        out: PathBuf,
        /// Print the table as one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Serve a sweep, as one of its worker processes
    #[command(hide = true)]
    Work,
}

impl Command {
    pub(super) fn run(self, host: &Host, interrupt: &Interrupt) -> Result<()> {
        let listen = || {
            let requested = interrupt.defer()?;
            let go_on = || !requested.load(Ordering::Relaxed);
            Ok::<_, Error>(move || go_on().then_some(()).ok_or(Error::Interrupted))
        };
        match self {
            Self::Work => study::serve(host, &mut listen()?),
            Self::Report { runs, out, json } => {
                interrupt.tidy_on_termination()?;
                let report = Report::read(&runs)?;
                report.write(&out)?;
                output::tell(format_args!("wrote {}", out.display()));
                print(&report.groups, json!({"out": out.display().to_string()}), json)
            }
            Self::Sweep { study, out, workers, ray, json, quiet } => {
                let named = || PathBuf::from("runs").join(study.file_stem().unwrap_or_default());
                let (out, study) = (out.unwrap_or_else(named), Study::read(&study, host)?);
                let cluster = ray.map(|address| study.connect(&address, host)).transpose()?;
                let (workers, poll) = (workers.unwrap_or(0).into(), &mut listen()?);
                let (progress, cluster) = (!quiet, cluster.as_deref());
                let swept = study.sweep(&out, Sweeping { workers, progress, poll, host, cluster });
                if let Err(Error::Interrupted) = swept {
                    output::tell("note: the runs are saved; the same command finishes them");
                }
                let (mut finished, mut failed) = (Vec::new(), Vec::new());
                for (trial, outcome) in swept? {
                    match outcome {
                        Ok(_) => finished.push(trial.folder),
                        Err(cause) => failed.push((trial.folder.display().to_string(), cause)),
                    }
                }
                let failures =
                    failed.iter().map(|(run, cause)| json!({"run": run, "error": cause}));
                let (out, failures) = (out.display().to_string(), Vec::from_iter(failures));
                let facts = json!({"out": out, "finished": finished.len(), "failed": failures});
                print(&Report::read(&finished)?.groups, facts, json)?;
                complain(&failed, finished.len())
            }
        }
    }
}

fn complain(failed: &[(String, String)], finished: usize) -> Result<()> {
    if failed.is_empty() {
        return Ok(());
    }
    let line = |(run, cause): &(String, String)| format!("\n{run}: {}", output::printable(cause));
    let first: String = failed.iter().take(FAILURES_SHOWN).map(line).collect();
    Err(Error::Failed(format!(
        "{} of {} runs failed{first}",
        failed.len(),
        failed.len() + finished
    )))
}

fn print(groups: &[Group], mut facts: Value, json: bool) -> Result<()> {
    if json {
        let describe = |group: &Group| {
            let Group { environment, label, unfinished, .. } = group;
            let figure = |(name, _): (&str, _)| Some((name.into(), group.last(name)?.to_json()));
            let figures: Map<_, _> = FIGURES.into_iter().filter_map(figure).collect();
            json!({
                "environment": environment, "label": label, "seeds": group.seeds(),
                "unfinished": unfinished, "figures": figures,
            })
        };
        facts["groups"] = groups.iter().map(describe).collect();
        return output::print(|output| writeln!(output, "{facts}"));
    }
    let header = ["environment", "algorithm", "seeds", "score", "IQM", "95% from", "to", "seconds"];
    let mut table = Table::new(&header);
    for group in groups {
        let predicts = ["fit", "mc", "td"].contains(&group.label.split(' ').next().unwrap_or(""));
        let scores = ["value_error", "regret", "eval_return", "episode_return"];
        let mut scores = scores.into_iter().skip(usize::from(!predicts));
        let mut row =
            vec![group.environment.clone(), group.label.clone(), group.seeds().to_string()];
        if let Some((name, Estimate { mean, low, high })) =
            scores.find_map(|name| Some((name, group.last(name)?)))
        {
            let places = output::decimals(&[mean, low, high], 0.0).saturating_sub(2).max(1);
            row.push(name.into());
            row.extend([mean, low, high].map(|number| output::number(number, places)));
            row.extend(group.last("seconds").map(|seconds| output::number(seconds.mean, 2)));
        }
        table.push(row);
    }
    output::print(|output| if groups.is_empty() { Ok(()) } else { table.write(output) })
}
