//! The progress bar.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use leakproof::Check;

/// Shows a bar on standard error while `run` lasts, if that is a terminal. A worker's never is.
pub fn shown<T>(check: Check, run: impl FnOnce(Check) -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return run(check);
    }
    let style =
        ProgressStyle::with_template("{spinner} {elapsed:>3} [{bar:24}] {pos}/{len}, {wide_msg}");
    let bar =
        ProgressBar::new(0).with_style(style.expect("the template is valid").progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(100));
    let shared = bar.clone();
    let report = run(check.on_progress(move |activity, done, total| {
        shared.set_length(total.into());
        shared.set_position(done.into());
        shared.set_message(activity.to_owned());
    }));
    bar.finish_and_clear();
    report
}
