//! Numbers and sizes for people.

use crate::readings::Metered;

/// With thousands separators, and decimals only where they matter.
pub fn number(value: f64) -> String {
    if value.abs() < 100.0 && value.fract() != 0.0 {
        let decimals = (1.0 - value.abs().log10().floor()).clamp(1.0, 9.0) as usize;
        let text = format!("{value:.decimals$}");
        return text.trim_end_matches('0').trim_end_matches('.').to_owned();
    }
    let digits = format!("{:.0}", value.abs());
    let mut text = String::from(if value < 0.0 { "-" } else { "" });
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Exact up to a megabyte, so that a size can be matched with a type or a shape.
pub fn bytes(value: f64) -> String {
    const MIB: f64 = 1024.0 * 1024.0;
    match value / MIB {
        ..1.0 => format!("{} B", number(value)),
        mebibytes @ ..1024.0 => format!("{} MiB", number(mebibytes)),
        mebibytes => format!("{} GiB", number(mebibytes / 1024.0)),
    }
}

/// Such as `0.25 s`, `3 min` or `4.3 h`.
pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{} s", number(seconds)),
        ..7200.0 => format!("{} min", number(seconds / 60.0)),
        _ => format!("{} h", number(seconds / 3600.0)),
    }
}

/// `1 lap`, `2 laps`.
pub fn count(value: impl Into<f64>, noun: &str) -> String {
    let number = number(value.into());
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A plot on one line, from the least value to the greatest, or to `least_range` above the least.
pub(crate) fn sparkline(values: &[i64], least_range: i64) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const WIDTH: usize = 32;
    let (low, high) = (values.iter().min().unwrap_or(&0), values.iter().max().unwrap_or(&0));
    let (range, width) =
        (high.saturating_sub(*low).max(least_range).max(1) as f64, values.len().min(WIDTH));
    let value = |column: usize| values[(column + 1) * values.len() / width - 1];
    let bar =
        |column| BARS[((value(column).saturating_sub(*low) as f64 / range * 8.0) as usize).min(7)];
    (0..width).map(bar).collect()
}

pub(super) fn is_memory(resource: &Metered) -> bool {
    resource.wording().is_some_and(|it| it.unit.is_none())
}

pub(super) fn resource_name(resource: &Metered) -> &str {
    resource.wording().map_or(resource.name(), |it| it.label)
}

/// Such as `64 B (1 block) of C heap`, or `2 threads`.
pub(crate) fn amount(resource: &Metered, value: f64, blocks: f64) -> String {
    match resource.wording().map(|it| it.unit) {
        Some(Some(unit)) => count(value, unit),
        None => format!("{} on the gauge `{resource}`", number(value)),
        _ if blocks <= 0.0 => format!("{} of {}", bytes(value), resource_name(resource)),
        _ => {
            format!("{} ({}) of {}", bytes(value), count(blocks, "block"), resource_name(resource))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_well() {
        for (value, text) in [
            (0.0, "0 B"),
            (1.0 / 256.0, "0.0039 B"),
            (0.25, "0.25 B"),
            (29.04, "29 B"),
            (69_632.0, "69,632 B"),
            (35.6 * 1024.0 * 1024.0, "35.6 MiB"),
            (1024f64.powi(3), "1 GiB"),
        ] {
            assert_eq!(bytes(value), text);
        }
    }
}
