//! Tries settings on a trace, and keeps those that help. A setting that fails, or that there is no
//! time to try, is left out: nothing is offered that was not measured.

use std::collections::HashSet;
use std::time::Duration;

use super::trial::{Conditions, Trial};
use crate::meter::{Detail, Stacks};
use crate::readings::{Resource, Site};
use crate::report::{Cure, Measured, Rung};
use crate::schema::Setting;
use crate::search::tuning::{CURES_OF_A_MARK, CURES_OF_GROWTH, KEPT_FOR_CURES, TIMED};
use crate::search::{Coverage, Findings, Lab};
use crate::trace::Trace;
use crate::verdict::{FEWEST_RUNS, Growth, WORTH_A_CURE, is_a_saving};
use crate::worker::Variant;

/// The laps for measuring growth, the most first. Sizes come in tiers that end at these laps, and
/// an arena grows at the start of a tier, so the laps that are judged are free of that.
const GROWTH_LAPS: [u32; 4] = [512, 128, 32, 8];

/// The time before the deadline that the search leaves for cures.
pub(in crate::search) fn time_needed(lab: &Lab<'_>) -> Duration {
    let share = (lab.settings.deadline() / 8).min(KEPT_FOR_CURES);
    if lab.schema.settings.is_empty() { Duration::ZERO } else { share }
}

fn of_the_subject(lab: &Lab<'_>) -> Vec<(Variant, Setting)> {
    (0..).map(Variant::Setting).zip(lab.schema.settings.iter().cloned()).collect()
}

fn setting(texts: [&str; 4]) -> Setting {
    let [name, purpose, python, c] = texts.map(str::to_owned);
    Setting { name, purpose, python, c, excludes: None }
}

pub(super) fn trim(purpose: &str) -> Setting {
    let python = r#"ctypes.CDLL("libc.so.6").malloc_trim(0)"#;
    setting(["malloc_trim", purpose, python, "malloc_trim(0);"])
}

pub(crate) fn of_the_allocator() -> Vec<(Variant, Setting)> {
    let trim = trim("give free pages back to the system after each run");
    let one_arena = [
        "MALLOC_ARENA_MAX=1",
        "have all threads share one arena of the C library's",
        r#"ctypes.CDLL("libc.so.6").mallopt(-8, 1)  # M_ARENA_MAX, before any thread starts"#,
        "mallopt(M_ARENA_MAX, 1); /* before any thread starts */",
    ];
    vec![(Variant::Trim, trim), (Variant::OneArena, setting(one_arena))]
}

fn run(lab: &Lab<'_>, trace: &Trace, conditions: Conditions, until: Duration) -> Option<Trial> {
    Trial::run(lab, trace, conditions, until).ok().flatten()
}

/// Runs the trace under each setting. One that makes calls fail saves memory too, but is no cure.
fn try_each(
    lab: &Lab<'_>,
    (trace, without): (&Trace, &Trial),
    settings: Vec<(Variant, Setting)>,
    until: Duration,
) -> Vec<(Setting, Trial)> {
    lab.announce("trying settings");
    let tried = settings.into_iter().filter_map(|(variant, setting)| {
        Some((
            setting,
            run(lab, trace, Conditions { variant: Some(variant), ..without.conditions }, until)?,
        ))
    });
    tried.filter(|(_, with)| with.failures <= without.failures).collect()
}

/// The time of a lap. The meter would count against whatever allocates more often, so it is off,
/// unless the laps are so slow that it does not matter.
fn lap_time(lab: &Lab<'_>, trace: &Trace, trial: &Trial, until: Duration) -> Duration {
    let laps = (TIMED.div_duration_f64(trial.lap_time) as u32).min(GROWTH_LAPS[0]);
    let has_stacks = trial.conditions.detail.is_some_and(|it| it.stacks != Stacks::None);
    // With other laps, `any` would give each setting other shapes.
    let laps = if has_stacks { trial.conditions.laps } else { laps };
    let timed = || run(lab, trace, Conditions { laps, detail: None, ..trial.conditions }, until);
    (laps >= FEWEST_RUNS).then(timed).flatten().map_or(trial.lap_time, |it| it.lap_time)
}

fn cure(setting: Setting, with: Measured, without: Measured) -> Cure {
    let Setting { name, purpose, python, c, excludes } = setting;
    let time_ratio = with.seconds_per_lap / without.seconds_per_lap.max(f64::MIN_POSITIVE);
    Cure { setting: name, purpose, with, without, time_ratio, python, c, excludes }
}

/// For memory that is kept between calls. The cure that leaves least resident comes first.
pub(super) fn for_retention(lab: &Lab<'_>, trace: &Trace, without: &Trial) -> Vec<Cure> {
    let until = lab.timer.after(CURES_OF_A_MARK);
    let mut tried = try_each(lab, (trace, without), of_the_subject(lab), until);
    tried.retain(|(_, it)| is_a_saving(without.lasting_bytes() as f64, it.lasting_bytes() as f64));
    tried.sort_by_key(|(_, trial)| trial.resident_bytes.max(trial.lasting_bytes()));
    let measure = |trial: &Trial| Measured {
        retained_bytes: Some(trial.lasting_bytes()),
        resident_bytes: Some(trial.resident_bytes),
        seconds_per_lap: lap_time(lab, trace, trial, until).as_secs_f64(),
        ..Measured::default()
    };
    let before = if tried.is_empty() { Measured::default() } else { measure(without) };
    tried.into_iter().map(|(setting, with)| cure(setting, measure(&with), before)).collect()
}

/// For a shape after which much more is resident than is live.
pub(super) fn for_free_pages(lab: &Lab<'_>, trace: &Trace, rung: &Rung) -> Vec<Cure> {
    match rung.resident_bytes > rung.retained_bytes * 2 + WORTH_A_CURE * 4 {
        true => for_resident(lab, trace, FEWEST_RUNS + 1),
        false => Vec::new(),
    }
}

/// For resident memory that grows while live bytes do not.
pub(in crate::search) fn for_resident(lab: &Lab<'_>, trace: &Trace, laps: u32) -> Vec<Cure> {
    let (conditions, until) = (
        Conditions { detail: None, ..Conditions::new(laps, lab.seed) },
        lab.timer.after(CURES_OF_A_MARK),
    );
    let Some(without) = run(lab, trace, conditions, until) else { return Vec::new() };
    let tried = try_each(lab, (trace, &without), of_the_allocator(), until);
    lowering_resident(tried, &without, |trial| trial.resident_bytes)
}

/// The settings among those `tried` that save enough of the bytes that `resident` gives.
pub(super) fn lowering_resident(
    mut tried: Vec<(Setting, Trial)>,
    without: &Trial,
    resident: fn(&Trial) -> u64,
) -> Vec<Cure> {
    tried.retain(|(_, with)| is_a_saving(resident(without) as f64, resident(with) as f64));
    let measure = |trial: &Trial| Measured {
        resident_bytes: Some(resident(trial)),
        seconds_per_lap: trial.lap_time.as_secs_f64(),
        ..Measured::default()
    };
    tried
        .into_iter()
        .map(|(setting, with)| cure(setting, measure(&with), measure(without)))
        .collect()
}

/// Something that grows, and where its cures go.
pub(in crate::search) struct Patient<'a> {
    pub trace: &'a Trace,
    pub resource: Resource,
    /// Its sites, where they are known.
    pub sites: Option<&'a HashSet<Site>>,
    /// How fast it was seen to grow, and for how many laps.
    pub per_lap: f64,
    pub laps: u32,
    pub cures: &'a mut Vec<Cure>,
}

/// For each finding, suspect and note that grows in memory.
pub(super) fn for_growth(lab: &Lab<'_>, coverage: &Coverage<'_>, findings: &mut Findings) {
    if lab.schema.settings.is_empty() {
        return;
    }
    let mut patients = findings.patients();
    while let Some(trace) = patients.first().map(|first| first.trace) {
        let same: Vec<_> = patients.extract_if(.., |other| other.trace == trace).collect();
        let until = lab.timer.after(if patients.is_empty() { 1.0 } else { CURES_OF_GROWTH });
        treat(lab, coverage, same, until);
    }
}

/// The patients have one trace, so each setting is tried once for them all.
fn treat(lab: &Lab<'_>, coverage: &Coverage<'_>, patients: Vec<Patient<'_>>, until: Duration) {
    let (trace, seen) =
        (patients[0].trace, patients.iter().map(|it| it.laps).fold(u32::MAX, u32::min));
    // Each setting, and none, gets a run with stacks, and perhaps one for its time.
    let each = until.saturating_sub(lab.timer.now()) / (3 * lab.schema.settings.len() as u32 + 3);
    let fits = |laps: &u32| *laps <= seen && coverage.estimate(trace, *laps) < each.min(TIMED * 8);
    let laps = GROWTH_LAPS.into_iter().find(fits).unwrap_or(GROWTH_LAPS[3]);
    let detail = Some(Detail { stacks: Stacks::Survivors, for_scan: false });
    let Some(without) =
        run(lab, trace, Conditions { detail, ..Conditions::new(laps, lab.seed) }, until)
    else {
        return;
    };
    let growth = |patient: &Patient<'_>, trial: &Trial| {
        Growth::of(&trial.readings, patient.resource, |site| {
            patient.sites.is_some_and(|own| own.contains(site))
        })
    };
    let (mut patients, mut time_without) = (patients, None);
    for (setting, with) in try_each(lab, (trace, &without), of_the_subject(lab), until) {
        let mut time_with = None;
        for patient in &mut patients {
            let (before, after) = (growth(patient, &without), growth(patient, &with));
            let measure = |growth: Growth, time: &mut Option<Duration>, trial| Measured {
                per_lap: Some(growth.total),
                seconds_per_lap: time
                    .get_or_insert_with(|| lap_time(lab, trace, trial, until))
                    .as_secs_f64(),
                ..Measured::default()
            };
            if before.is_cured_by(after, patient.per_lap) {
                let before = measure(before, &mut time_without, &without);
                patient.cures.push(cure(
                    setting.clone(),
                    measure(after, &mut time_with, &with),
                    before,
                ));
            }
        }
    }
}
