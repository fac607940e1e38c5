//! Lines on standard error, for a check that has no progress bar and is taking a while.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::plan::{Goal, News, Plan};
use crate::render::printable;
use crate::subject::{Clock, SystemClock};

/// What the thread that prints is sent.
enum Line {
    Doing(String),
    Found(String),
}

/// Runs `check`. Unless the plan has a way of its own to show progress, each finding is
/// printed as it is confirmed, and what the search is doing is printed now and then.
pub(super) fn shown<T>(
    mut plan: Plan,
    deadline: Duration,
    subject: &str,
    check: impl FnOnce(&Plan) -> T,
) -> T {
    if plan.progress.is_some() || matches!(plan.goal, Goal::Soak { .. }) {
        return check(&plan);
    }
    let interval = (deadline / 12).clamp(Duration::from_secs(1), Duration::from_secs(60));
    let (tell, activities) = mpsc::channel();
    plan.progress = Some(Arc::new(move |news| {
        let line = if let News::Doing { .. } = news { Line::Doing } else { Line::Found };
        _ = tell.send(line(news.to_string()));
    }));
    let print = move || {
        let (clock, mut due, mut doing) = (SystemClock::start(), interval, "starting".to_owned());
        let line = |text: &str| printable(&format!("leakproof: {subject}: {text}\n"));
        // A test harness holds back what `eprint!` prints, which suits only a check that is quick.
        let say = |text: &str| _ = io::stderr().write_all(line(text).as_bytes());
        loop {
            match activities.recv_timeout(due.saturating_sub(clock.now())) {
                Ok(Line::Doing(news)) => doing = news,
                Ok(Line::Found(news)) if due > interval => say(&news),
                Ok(Line::Found(news)) => eprint!("{}", line(&news)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if clock.now() >= due {
                say(&format!("{} s: {doing}", clock.now().as_secs()));
                due = clock.now() + interval;
            }
        }
    };
    std::thread::scope(|scope| {
        // Without the thread there is no progress to see, but the check is as good.
        _ = std::thread::Builder::new().spawn_scoped(scope, print);
        // The plan holds the sender, so the thread ends when it is dropped.
        check(&{ plan })
    })
}
