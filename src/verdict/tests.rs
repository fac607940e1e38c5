use super::*;
use crate::random::Random;
use crate::readings::Actor;

const HORIZON: u32 = 4096;

type Live = fn(i64) -> i64;

/// A series from the bytes that are live after each lap.
fn series(laps: u32, mut live: impl FnMut(i64) -> i64) -> Series {
    let mut series = Series::default();
    (1..=laps).for_each(|lap| series.set(lap, Level { amount: live(lap.into()), blocks: 0 }));
    series
}

fn doubling(len: i64) -> i64 {
    (len as u64).next_power_of_two().max(8) as i64
}

fn noise(seed: u64, bound: usize) -> impl FnMut(i64) -> i64 {
    let mut random = Random::new(seed);
    move |_| random.below(bound) as i64
}

#[test]
fn growth_is_steady_and_has_its_rate() {
    let table: [(&str, Live, f64); 5] = [
        ("every lap", |lap| 64 * lap, 64.0),
        ("a byte in a doubling buffer", doubling, 1.0),
        ("every 256th", |lap| lap / 256 * 64, 0.25),
        ("on top of a large first use", |lap| (1 << 30) + lap, 1.0),
        ("under an arena that resets", |lap| lap + lap % 2 * 1_000_000, 1.0),
    ];
    for (name, live, per_lap) in table {
        let series = series(HORIZON, live);
        assert_eq!(trend(&series, HORIZON), Trend::Steady, "{name}");
        assert_eq!(rate(&series, HORIZON).amount, per_lap, "{name}");
    }
}

#[test]
fn what_is_bounded_is_never_steady() {
    let table: [(&str, Live, Trend); 8] = [
        ("nothing", |_| 0, Trend::Level),
        ("first use", |_| 37_000, Trend::Level),
        ("a cache of 1,024", |lap| lap.min(1024) * 64, Trend::Level),
        (
            "1,024 random slots",
            |lap| (65_536.0 * (1.0 - (-lap as f64 / 1024.0).exp())) as i64,
            Trend::Level,
        ),
        ("an arena that resets", |lap| lap % 100 * 12, Trend::Level),
        ("a late step", |lap| i64::from(lap > 3000) * 5000, Trend::Level),
        ("a step between windows", |lap| i64::from(lap > 2048) * 5000, Trend::Rising),
        ("a leak that starts late", |lap| (lap - 1500).max(0), Trend::Rising),
    ];
    for (name, live, expected) in table {
        assert_eq!(trend(&series(HORIZON, live), HORIZON), expected, "{name}");
    }
}

#[test]
fn swings_and_high_water_marks_are_never_steady() {
    for seed in 0..200 {
        let (mut draw, mut most) = (noise(seed, 1_000_000), 0);
        let high_water = series(HORIZON, |lap| {
            most = draw(lap).max(most);
            most
        });
        assert_ne!(trend(&high_water, HORIZON), Trend::Steady, "seed {seed}");
        assert_ne!(
            trend(&series(HORIZON, noise(seed, 1_000_000)), HORIZON),
            Trend::Steady,
            "seed {seed}"
        );
    }
}

#[test]
fn blocks_count_where_bytes_do_not() {
    let mut series = Series::default();
    (1..=64).for_each(|lap| series.set(lap, Level { amount: 0, blocks: lap.into() }));
    assert_eq!(trend(&series, 64), Trend::Steady);
    assert_eq!(trend(&series, 7), Trend::Level);
}

fn readings(all: Vec<(bool, Series)>) -> Readings {
    let site = |early| Site {
        resource: Resource::CHeap,
        actor: Actor::Operation(0),
        early,
        stack: Vec::new(),
    };
    Readings {
        laps: HORIZON,
        looped: Vec::new(),
        sites: (1..).zip(all.into_iter().map(|(early, series)| (site(early), series))).collect(),
    }
}

fn steady(readings: &Readings) -> Vec<Vec<u32>> {
    let found = rises(readings, HORIZON, |_| true).into_iter();
    found.filter(|rise| rise.trend == Trend::Steady).map(|rise| rise.sites).collect()
}

#[test]
fn no_other_site_hides_a_leak() {
    let leak = || (false, series(HORIZON, |lap| lap));
    assert_eq!(steady(&readings(vec![leak(), (false, series(HORIZON, noise(1, 1 << 30)))])), [[1]]);
    assert_eq!(steady(&readings(vec![leak(), (true, series(HORIZON, |lap| 9000 - lap))])), [[1]]);
}

#[test]
fn a_table_that_moves_between_sites_is_found_as_a_whole() {
    let held_by =
        |turn: u32| move |lap| if doubling(lap).ilog2() % 2 == turn { doubling(lap) } else { 0 };
    let sites = [0, 1].map(|turn| (false, series(HORIZON, held_by(turn))));
    assert_eq!(steady(&readings(sites.into())), [[1, 2]]);
}

#[test]
fn the_teardown_tells_a_leak_from_growth_and_from_a_full_ring() {
    let ending = |live: fn(i64) -> i64, stays: bool| {
        series(HORIZON + 1, move |lap| if lap <= HORIZON.into() || stays { live(lap) } else { 0 })
    };
    assert!(outlives_teardown(&ending(|lap| lap, true), HORIZON));
    assert!(!outlives_teardown(&ending(|lap| lap, false), HORIZON));
    for (new_stay, old_stay, replaces) in
        [(true, true, true), (false, false, true), (true, false, false)]
    {
        let both = readings(vec![
            (false, ending(|lap| lap, new_stay)),
            (true, ending(|lap| 9000 - lap, old_stay)),
        ]);
        assert_eq!(replaces_older_blocks(&both, &[1], HORIZON), replaces);
    }
}

#[test]
fn thinning_a_series_changes_no_window() {
    let random = &mut crate::random::Random::new(1);
    for sparseness in [1, 3, 40] {
        let mut series = Series::default();
        for lap in 1..=1024 {
            let level = Level { amount: random.below(999) as i64, blocks: random.below(99) as i64 };
            if random.below(sparseness) == 0 {
                series.set(lap, level);
            }
        }
        let mut thinned = series.clone();
        thinned.thin(16);
        thinned.thin(32);
        for end in (32..=1024).step_by(32) {
            assert_eq!(thinned.extremes(end - 32, end), series.extremes(end - 32, end));
        }
        assert!(sparseness > 1 || thinned != series);
    }
}

#[test]
fn long_growth_that_stops_is_a_plateau_with_its_rate() {
    let cache = |entries: i64| (false, series(HORIZON, move |lap| lap.min(entries) * 64));
    let arena = || (false, series(HORIZON, |lap| if lap > 512 { 1 << 30 } else { 1 << 20 }));
    for (sites, ran_out, expected) in [
        (vec![cache(700)], false, Some((44_800, 700, 64.0))),
        (vec![cache(700), arena()], false, Some((44_800, 700, 64.0))),
        (vec![cache(64)], false, None),
        (vec![cache(64)], true, Some((4096, 64, 64.0))),
        (vec![arena()], true, None),
    ] {
        let ids: Vec<u32> = (1..=sites.len() as u32).collect();
        let found = plateau(&readings(sites), &ids, |_| ran_out);
        assert_eq!(found.map(|it| (it.bytes, it.peak_lap, it.per_lap)), expected);
    }
}

#[test]
fn a_block_is_late_after_the_first_quarter_of_a_run() {
    for (made_in, laps, is_late) in
        [(50, 64, true), (50, 256, false), (3, 16, false), (7, 8, false)]
    {
        let mut series = Series::default();
        series.set(made_in, Level { amount: 100, blocks: 1 });
        assert_eq!(has_late_blocks(&series, laps), is_late, "{made_in} of {laps}");
    }
}

#[test]
fn sites_that_were_steady_stay_so_while_they_rise() {
    let mut steady = SteadySites::default();
    for (sites, trend, expected) in [
        (vec![1], Trend::Rising, Trend::Rising),
        (vec![1, 2], Trend::Steady, Trend::Steady),
        (vec![1], Trend::Rising, Trend::Steady),
        (vec![2, 3], Trend::Rising, Trend::Rising),
    ] {
        let mut rise = Rise { sites, trend };
        steady.keep_steady(&mut rise);
        assert_eq!(rise.trend, expected, "{rise:?}");
    }
}

#[test]
fn a_check_is_clean_only_with_nothing_against_it() {
    for (findings, error, doubts, expected) in [
        (true, true, true, Outcome::Findings),
        (false, true, true, Outcome::Error),
        (false, false, true, Outcome::Inconclusive),
        (false, false, false, Outcome::Clean),
    ] {
        assert_eq!(outcome(findings, error, doubts), expected);
    }
}
