//! A worker process, which takes one job a line and answers each on a marked line.
//!
//! The end of its input tells it to save and leave, so it outlives neither a sweep nor a killed one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::trial::Job;
use crate::train::{Attachments, Host, Poll, Problem, kwargs_in};
use crate::{Error, Result};

/// Sets an answer apart from whatever an environment prints.
const MARK: &str = "\u{1e}valiter:";
const TIME_TO_SAVE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct JobMessage {
    environment: String,
    job: Job,
}

pub struct WorkerProcess {
    child: Child,
    /// For each job, the message if it failed.
    answers: Receiver<Option<String>>,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("its worker process failed: {cause}"))
}

impl WorkerProcess {
    fn start(mut command: Command) -> Result<Self> {
        command.arg("work").stdin(Stdio::piped()).stdout(Stdio::piped());
        // Ctrl-C is for the sweep, which then lets its workers save.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(failed)?;
        let output = BufReader::new(child.stdout.take().expect("it was piped"));
        let (sender, answers) = mpsc::channel();
        std::thread::spawn(move || {
            for line in output.split(b'\n').map_while(std::io::Result::ok) {
                let line = String::from_utf8_lossy(&line);
                let (printed, answer) = line.split_once(MARK).unwrap_or((&line, ""));
                if !printed.is_empty() {
                    let _ = writeln!(std::io::stderr(), "{printed}");
                }
                if let Ok(answer) = serde_json::from_str(answer) {
                    let _ = sender.send(answer);
                }
            }
        });
        Ok(Self { child, answers })
    }

    /// Has the process in `slot` finish a job on the environment of that name. One is started if
    /// need be, and one that dies or is stopped leaves the slot empty.
    pub(super) fn finish(
        slot: &mut Option<Self>,
        launch: fn() -> Result<Command>,
        (environment, job): (String, Job),
        poll: Poll<'_>,
    ) -> Result<()> {
        let mut process = slot.take().map_or_else(|| Self::start(launch()?), Ok)?;
        // TOML has the infinities that settings may hold, and JSON puts it on one line.
        let order = toml::to_string(&JobMessage { environment, job }).map_err(failed)?;
        let input = process.child.stdin.as_mut().expect("it was piped");
        writeln!(input, "{}", serde_json::json!(order)).map_err(failed)?;
        loop {
            match process.answers.recv_timeout(Duration::from_millis(50)) {
                Ok(failure) => {
                    *slot = Some(process);
                    return failure.map_or(Ok(()), |failure| Err(Error::Failed(failure)));
                }
                Err(RecvTimeoutError::Timeout) => poll()?,
                Err(_) => return Err(process.child.wait().map_or_else(failed, failed)),
            }
        }
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.child.wait();
    }
}

/// Ends the process soon after its sweep has gone, even if its environment hangs.
fn leave_once_orphaned() {
    while writeln!(std::io::stdout()).is_ok() {
        std::thread::sleep(Duration::from_millis(100));
    }
    std::thread::sleep(TIME_TO_SAVE);
    valiter_formats::abandon_writes(|| signal_hook::low_level::exit(1));
}

/// Works through the jobs on standard input. `poll` can stop it too.
pub fn serve(host: &Host, poll: Poll<'_>) -> Result<()> {
    let (sender, orders) = mpsc::channel();
    let lines = || std::io::stdin().lines().map_while(std::io::Result::ok);
    std::thread::spawn(move || {
        let _ = lines().try_for_each(|line| sender.send(line));
        drop(sender);
        leave_once_orphaned();
    });
    let mut problems = HashMap::new();
    while let Ok(line) = orders.recv() {
        let text: String = serde_json::from_str(&line).map_err(failed)?;
        let JobMessage { environment, job } = toml::from_str(&text).map_err(failed)?;
        let mut go_on = || match orders.try_recv() {
            Err(TryRecvError::Empty) => poll(),
            _ => Err(Error::Interrupted),
        };
        let kwargs = kwargs_in(&job.settings, "env_kwargs")?;
        let problem = match problems.entry((environment, kwargs.to_string())) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(new) => {
                Problem::named_with(&new.key().0, &Default::default(), &kwargs, host)
                    .map(|found| new.insert(found))
            }
        };
        let failure = match problem
            .and_then(|problem| job.finish(problem, Attachments::default(), host, &mut go_on))
        {
            Err(Error::Interrupted) => break,
            ending => ending.err(),
        };
        if let (Some(Error::Foreign(error)), Some(explain)) = (&failure, host.explain) {
            explain(&**error);
        }
        let answer = serde_json::json!(failure.map(|error| error.to_string()));
        if writeln!(std::io::stdout(), "{MARK}{answer}").is_err() {
            break;
        }
    }
    Ok(())
}
