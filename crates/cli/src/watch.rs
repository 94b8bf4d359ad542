//! The progress bar of a long solve.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use valiter_mdp::{Progress, Watch};

/// A watch that asks `go_on` whether to continue and, if `visible`, shows the error falling on
/// standard error. The bar appears only in a terminal, after half a second, and leaves no trace.
pub fn watch(visible: bool, go_on: impl Fn() -> bool + Send + Sync + 'static) -> Watch {
    const LENGTH: f64 = 1000.0;
    let (started, bar) = (Instant::now(), OnceLock::new());
    Arc::new(move |Progress { sweeps, error, share }| {
        if visible && started.elapsed() > Duration::from_millis(500) {
            let bar = bar.get_or_init(|| {
                let style = ProgressStyle::with_template("solving {bar:30} {elapsed} {msg}");
                ProgressBar::new(LENGTH as u64)
                    .with_style(style.expect("the template is valid"))
                    .with_elapsed(started.elapsed())
                    .with_finish(ProgressFinish::AndClear)
            });
            bar.set_position((share * LENGTH) as u64);
            bar.set_message(match error.is_finite() {
                true => format!("sweep {sweeps}, error about {error:.0e}"),
                false => String::new(),
            });
        }
        go_on()
    })
}
