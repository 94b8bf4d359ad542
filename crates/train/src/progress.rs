//! What a run shows while it works: a bar in a terminal, and elsewhere a line now and then.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

const BETWEEN_LINES: Duration = Duration::from_secs(5);
/// The figures to show, and what to call them.
const SHOWN: [(&str, &str); 3] =
    [("episode_return", "return"), ("eval_return", "evaluation"), ("regret", "regret")];

pub struct RunProgress {
    bar: ProgressBar,
    latest: [f64; SHOWN.len()],
    printed: Instant,
}

impl RunProgress {
    pub fn new(done: u64, steps: u64) -> Self {
        let style =
            ProgressStyle::with_template("{bar:24} {human_pos}/{human_len} steps, {eta} left{msg}");
        let bar = ProgressBar::new(steps)
            .with_style(style.expect("a valid template"))
            .with_position(done);
        bar.reset_eta();
        Self { bar, latest: [f64::NAN; SHOWN.len()], printed: Instant::now() }
    }

    pub fn note(&mut self, row: &[(&str, f64)]) {
        for ((name, _), latest) in SHOWN.iter().zip(&mut self.latest) {
            let found = row.iter().find(|figure| figure.0 == *name && !figure.1.is_nan());
            *latest = found.map_or(*latest, |figure| figure.1);
        }
    }

    pub fn show(&mut self, steps: u64) {
        let known = SHOWN.iter().zip(self.latest).filter(|(_, number)| !number.is_nan());
        let message: String =
            known.map(|((_, label), number)| format!(", {label} {number:.2}")).collect();
        if self.bar.is_hidden() && self.printed.elapsed() > BETWEEN_LINES {
            let total = self.bar.length().unwrap_or(steps);
            let _ = writeln!(std::io::stderr(), "{steps}/{total} steps{message}");
            self.printed = Instant::now();
        }
        self.bar.set_position(steps);
        self.bar.set_message(message);
    }
}

impl Drop for RunProgress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
