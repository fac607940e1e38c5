//! Line plots, as SVG.

use askama::Template;

use super::units::number;

const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 210.0;
const LEFT: f64 = 68.0;
const RIGHT: f64 = WIDTH - 28.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 42.0;

#[derive(Clone, Copy)]
pub(super) enum Unit<'a> {
    Bytes,
    Seconds,
    Named(&'a str),
}

/// An axis from zero, with round ticks.
struct Axis {
    label: String,
    /// The values that one shown unit stands for.
    scale: f64,
    step: f64,
    ticks: u32,
}

impl Axis {
    fn new(unit: Unit<'_>, values: impl Iterator<Item = f64>) -> Self {
        let most = values.fold(1.0, f64::max);
        let units: &[(&str, f64)] = match unit {
            Unit::Bytes => {
                &[("bytes", 1.0), ("KiB", 1024.0), ("MiB", 1_048_576.0), ("GiB", 1_073_741_824.0)]
            }
            Unit::Seconds => &[("seconds", 1.0), ("minutes", 60.0), ("hours", 3600.0)],
            Unit::Named(name) => &[(name, 1.0)],
        };
        let (label, scale) =
            *units.iter().rfind(|(_, scale)| most >= scale * 4.0).unwrap_or(&units[0]);
        let rough = (most / scale / 5.0).max(1.0);
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|n| n * power).into_iter().find(|step| *step >= rough);
        let step = step.unwrap_or(power * 10.0);
        Self { label: label.to_owned(), scale, step, ticks: (most / scale / step).ceil() as u32 }
    }

    /// How far along the axis a value is, from 0 to 1.
    fn share(&self, value: f64) -> f64 {
        (value / self.scale / self.step / f64::from(self.ticks)).max(0.0)
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        (0..=self.ticks).map(|tick| {
            (f64::from(tick) / f64::from(self.ticks), number(f64::from(tick) * self.step))
        })
    }
}

/// It draws nothing if there is no line to draw. Places are in the picture's own units.
#[derive(Template)]
#[template(path = "plot.html")]
pub(super) struct Plot {
    caption: String,
    x_label: String,
    y_label: String,
    /// Each tick's place along its axis, and its label.
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    points: Vec<(f64, f64)>,
}

impl Plot {
    pub fn new(caption: &str, (across, up): (Unit<'_>, Unit<'_>), points: &[(f64, f64)]) -> Self {
        let across = Axis::new(across, points.iter().map(|point| point.0));
        let up = Axis::new(up, points.iter().map(|point| point.1));
        let x = |share: f64| LEFT + (RIGHT - LEFT) * share;
        let y = |share: f64| BOTTOM - (BOTTOM - TOP) * share;
        Self {
            caption: caption.to_owned(),
            x_ticks: across.ticks().map(|(share, label)| (x(share).round(), label)).collect(),
            y_ticks: up.ticks().map(|(share, label)| (y(share).round(), label)).collect(),
            points: points.iter().map(|at| (x(across.share(at.0)), y(up.share(at.1)))).collect(),
            x_label: across.label,
            y_label: up.label,
        }
    }
}
