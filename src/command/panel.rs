//! The lines at the foot of a terminal that show a watched program's memory.
//!
//! The program writes to the same terminal, and leakproof never sees that. So the terminal is told to
//! scroll only the lines above, and each drawing puts the cursor back where it was.

use std::fmt::Write as _;
use std::io::{IsTerminal, Write, stderr};

use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp, tcgetwinsize};

use crate::render::{amount, bytes, duration, printable};
use crate::watch::Glance;

const ROWS: u16 = 4;

const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// Moves down a row, or scrolls, and keeps the column.
const INDEX: &str = "\x1bD";

pub struct Panel {
    /// The terminal's height, while its last rows are set aside.
    height: Option<u16>,
}

impl Panel {
    pub fn open() -> Option<Self> {
        let is_capable = std::env::var_os("TERM").is_some_and(|name| name != "dumb");
        (stderr().is_terminal() && is_capable).then_some(Self { height: None })
    }

    pub fn show(&mut self, glance: &Glance) {
        let Some((height, width)) = room() else { return self.close() };
        let (mut text, above) = (String::new(), height - ROWS);
        if self.height.replace(height) != Some(height) {
            _ = write!(text, "{}\x1b[{ROWS}A", INDEX.repeat(ROWS.into()));
        }
        _ = write!(text, "{SAVE_CURSOR}\x1b[1;{above}r\x1b[0;2m");
        let mut lines = lines(glance).into_iter();
        for row in above + 1..=height {
            let line = printable(&lines.next().unwrap_or_default()).replace('\n', " ");
            let fitting: String = line.chars().take(usize::from(width) - 1).collect();
            _ = write!(text, "\x1b[{row};1H\x1b[2K{fitting}");
        }
        // In one write, so that none of the program's output comes between.
        _ = stderr().write_all((text + RESTORE_CURSOR).as_bytes());
    }

    fn close(&mut self) {
        if let Some(first) = self.height.take().map(|height| height - ROWS + 1) {
            let text = format!("{SAVE_CURSOR}\x1b[r\x1b[{first};1H\x1b[J{RESTORE_CURSOR}");
            _ = stderr().write_all(text.as_bytes());
        }
    }
}

impl Drop for Panel {
    fn drop(&mut self) {
        self.close();
    }
}

/// The terminal's height and width. `None` while it is too small or another job's, and while the
/// program reads single keys, as one does that draws the whole screen.
fn room() -> Option<(u16, u16)> {
    let is_ours = tcgetpgrp(stderr()).ok()? == rustix::process::getpgrp();
    let reads_lines = tcgetattr(stderr()).ok()?.local_modes.contains(LocalModes::ICANON);
    let size = tcgetwinsize(stderr()).ok().filter(|it| it.ws_row > ROWS * 2 && it.ws_col > 1)?;
    (is_ours && reads_lines).then_some((size.ws_row, size.ws_col))
}

fn lines(glance: &Glance) -> Vec<String> {
    let [live, resident] = [glance.live_bytes, glance.resident_bytes].map(|it| bytes(it as f64));
    let time = duration(glance.seconds.floor());
    let mut lines = vec![format!("leakproof: {time}, {live} live, {resident} resident")];
    for rising in &glance.rising {
        let rate = amount(&rising.resource, rising.per_second, 0.0);
        let place = rising.frame.as_ref().map(|frame| format!(", at {}", frame.place()));
        lines.push(format!(
            "  rising in process {}: {rate} per second{}",
            rising.pid,
            place.unwrap_or_default()
        ));
    }
    lines
}
