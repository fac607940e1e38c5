//! The progress bar.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::Check;
use crate::plan::News;
use crate::render::printable;

/// Shows a bar on standard error while `run` lasts, if that is a terminal. A worker's never is.
pub fn shown<T>(mut check: Check, run: impl FnOnce(Check) -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return run(check);
    }
    let style =
        ProgressStyle::with_template("{spinner} {elapsed:>3} [{bar:24}] {pos}/{len}, {wide_msg}");
    let bar =
        ProgressBar::new(0).with_style(style.expect("the template is valid").progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(100));
    let shared = bar.clone();
    check.plan.progress = Some(Arc::new(move |news| match news {
        News::Doing { activity, steps: (done, total) } => {
            shared.set_length(total.into());
            shared.set_position(done.into());
            shared.set_message(printable(activity));
        }
        // These are printed above the bar, and stay.
        News::Finding(_) | News::Suspect(_) => shared.println(printable(&news.to_string())),
    }));
    let report = run(check);
    bar.finish_and_clear();
    report
}
