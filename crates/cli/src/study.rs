//! `valiter sweep` and `valiter report`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Interrupt;
use super::output::{self, Table};
use crate::train::Host;
use crate::{Error, Result};
use valiter_study::report::{Failure, Group, Report};
use valiter_study::{self as study, Connect, Study, Sweeping, Trial};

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
        /// Run on the Ray cluster at HOST:PORT or auto; it needs no shared disk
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
    pub(super) fn run(
        self,
        host: &Host,
        connect: Option<Connect>,
        interrupt: &Interrupt,
    ) -> Result<()> {
        match self {
            Self::Work => study::serve(host, &mut interrupt.defer()?),
            Self::Report { runs, out, json } => {
                interrupt.tidy_on_termination()?;
                let report = Report::read(&runs)?;
                report.write(&out)?;
                output::tell(format_args!("wrote {}", out.display()));
                let failures: Vec<_> = report.failures().collect();
                print(&report, json.then(|| facts(&report, &out)), &listed(&failures))
            }
            Self::Sweep { study, out, workers, ray, json, quiet } => {
                let named = || PathBuf::from("runs").join(study.file_stem().unwrap_or_default());
                let (out, study) = (out.unwrap_or_else(named), Study::read(&study, host)?);
                output::notes(&study.notes());
                let cluster = ray.map(|address| study.connect(&address, connect)).transpose()?;
                let (workers, poll) = (workers.unwrap_or(0).into(), &mut interrupt.defer()?);
                let (progress, cluster) = (!quiet, cluster.as_deref());
                let swept = study.sweep(&out, Sweeping { workers, progress, poll, host, cluster });
                if let Err(Error::Interrupted) = swept {
                    output::tell("note: the runs are saved; the same command finishes them");
                }
                let (mut folders, mut failures) = (Vec::new(), Vec::new());
                for (Trial { folder: run, seed, .. }, outcome) in swept? {
                    folders.push(run.clone());
                    failures.extend(outcome.err().map(|cause| Failure {
                        run,
                        seed: Some(seed),
                        cause,
                    }));
                }
                let (planned, report) = (folders.len(), Report::of(folders));
                // The sweep knows of runs that could not write to their folder, and the report of
                // folders that were damaged after their run had finished.
                let known: HashSet<_> = failures.iter().map(|it| it.run.clone()).collect();
                failures.extend(report.failures().filter(|it| !known.contains(&it.run)).cloned());
                let mut facts = facts(&report, &out);
                facts["failed"] = failures.iter().map(Failure::to_json).collect();
                print(&report, json.then_some(facts), "")?;
                let (failed, causes) = (failures.len(), listed(&Vec::from_iter(&failures)));
                match failed {
                    0 => Ok(()),
                    _ => Err(Error::Failed(format!("{failed} of {planned} runs failed{causes}"))),
                }
            }
        }
    }
}

fn facts(report: &Report, out: &Path) -> Value {
    let mut facts = report.to_json();
    facts["out"] = json!(out.display().to_string());
    facts
}

/// The first failures, each after a line break.
fn listed(failures: &[&Failure]) -> String {
    let line = |Failure { run, cause, .. }: &&Failure| {
        format!("\n{}", output::printable(&format!("{}: {cause}", run.display())))
    };
    let mut lines: String = failures.iter().take(FAILURES_SHOWN).map(line).collect();
    if failures.len() > FAILURES_SHOWN {
        lines += &format!("\nand {} more; --json lists all", failures.len() - FAILURES_SHOWN);
    }
    lines
}

/// Prints `json` if there is any, and else the table, the counts and the `failures`.
fn print(report: &Report, json: Option<Value>, failures: &str) -> Result<()> {
    if let Some(json) = json {
        return output::print(|output| writeln!(output, "{json}"));
    }
    let mut table = Table::new(&[
        "environment",
        "algorithm",
        "seeds",
        "score",
        "IQM",
        "95% from",
        "to",
        "seconds",
        "remarks",
    ]);
    report.groups.iter().for_each(|group| table.push(row(group)));
    output::print(|output| {
        table.write(output)?;
        writeln!(output, "\nruns: {}{failures}", report.counts())
    })?;
    output::notes(&report.notes());
    Ok(())
}

fn row(group: &Group) -> [String; 9] {
    let predicts = ["fit", "mc", "td"].contains(&group.label.split(' ').next().unwrap_or(""));
    let scores = ["value_error", "regret", "eval_return", "episode_return"];
    let mut scores = scores.into_iter().skip(usize::from(!predicts));
    let texts = |name| group.last(name).map(|estimate| estimate.texts());
    let (score, [mean, low, high]) =
        scores.find_map(|name| Some((name, texts(name)?))).unwrap_or_default();
    let [seconds, ..] = texts("seconds").unwrap_or_default();
    let (environment, label) = (group.environment.clone(), group.label.clone());
    let seeds = group.seeds().to_string();
    [environment, label, seeds, score.into(), mean, low, high, seconds, group.remarks()]
}
