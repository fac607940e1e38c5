//! Colour for a terminal.

const RED: &str = "1;31";
const GREEN: &str = "1;32";
const YELLOW: &str = "1;33";
const FAINT: &str = "2";

/// A line takes its style from how it begins.
#[rustfmt::skip]
const STYLES: [(&str, &str); 14] = [
    ("leakproof: clean", GREEN), ("leakproof: findings", RED), ("leakproof: error", RED),
    ("leakproof: inconclusive", YELLOW), ("leak: ", RED), ("growth: ", RED), ("crash: ", RED),
    ("hang: ", RED), ("panic: ", RED), ("allowed ", YELLOW), ("undecided: ", YELLOW),
    ("warning: ", YELLOW), ("note: ", FAINT), ("== ", "1"),
];

pub fn coloured(text: &str) -> String {
    let paint = |line: &str| match STYLES.iter().find(|(start, _)| line.starts_with(start)) {
        Some((_, style)) => format!("\x1b[{style}m{line}\x1b[0m"),
        None => line.to_owned(),
    };
    text.split('\n').map(paint).collect::<Vec<_>>().join("\n")
}
