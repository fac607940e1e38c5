use super::Demise::{Finished, Interrupted, Killed};
use super::Ruling::{Finding, Note, Nothing, Suspect};
use super::*;
use crate::random::Random;

const TICK: Duration = Duration::from_millis(25);
const SECOND: i64 = 40;

/// An amount at each lap.
type Course = fn(i64) -> i64;

const EACH_LAP: Course = |lap| lap;
const BUSY: Course = |lap| lap * 1000;
/// A second of start-up, four of waiting, ten of requests, and then nothing.
const SERVED: Course = |lap| (lap.min(SECOND) + served(lap)) * 1000;

fn served(lap: i64) -> i64 {
    (lap - 5 * SECOND).clamp(0, 10 * SECOND)
}

fn series(laps: u32, mut course: impl FnMut(i64) -> i64) -> Series {
    let mut series = Series::default();
    for lap in 1..=laps {
        series.set(lap, Level { amount: course(lap.into()), blocks: 0 });
        if lap % 1024 == 0 {
            thin_with_age(&mut series, lap);
        }
    }
    series
}

/// The rulings if its blocks are held, and if they are lost. Nothing else is live.
fn rulings(seconds: i64, end: Demise, work: Course, live: Course) -> [Ruling; 2] {
    let laps = (seconds * SECOND) as u32;
    let life = Life {
        laps,
        tick: TICK,
        work: &series(laps, work),
        readings: &series(laps, EACH_LAP),
        end,
    };
    let climb = life.climb(&series(laps, live));
    [false, true].map(|is_lost| climb.map_or(Nothing, |it| life.rule(it, is_lost, false)))
}

#[test]
fn growth_is_told_from_start_up_caches_and_saws() {
    const RUNNING: Demise = Demise::None;
    const NIGHT: i64 = 8 * 3600;
    type Case = (&'static str, i64, Demise, Course, Course, [Ruling; 2]);
    #[rustfmt::skip]
    let cases: [Case; 18] = [
        ("steady", 30, RUNNING, BUSY, |lap| lap, [Suspect, Finding]),
        ("steady for minutes", 130, RUNNING, BUSY, |lap| lap, [Finding, Finding]),
        ("too briefly to be sure", 1, RUNNING, BUSY, |lap| lap, [Suspect, Suspect]),
        ("a buffer that doubles", 30, RUNNING, BUSY, |lap| 1 << lap.ilog2(), [Suspect, Finding]),
        ("after a long start-up", 30, RUNNING, BUSY, |lap| lap.min(600) * 1000 + lap, [Suspect, Finding]),
        ("in the last minutes of a night", NIGHT, Killed, BUSY, |lap| (lap - (NIGHT - 300) * SECOND).max(0), [Finding, Finding]),
        ("freed as it ends", 30, Interrupted, BUSY, |lap| lap * i64::from(lap < 1170), [Suspect, Finding]),
        ("all its life, and then it is done", 30, Finished, BUSY, |lap| lap, [Suspect, Finding]),
        ("under a load that ends", 60, RUNNING, SERVED, served, [Suspect, Finding]),
        ("freed slowly as it ends", 30, Finished, BUSY, |lap| lap.min((1200 - lap) * 5), [Suspect, Finding]),
        ("a cache that is freed as it ends", 30, Finished, BUSY, |lap| lap.min(700) * i64::from(lap < 1170), [Nothing, Nothing]),
        ("start-up", 30, RUNNING, BUSY, |lap| lap.min(120), [Nothing, Nothing]),
        ("start-up, and then nothing", 30, RUNNING, |lap| lap.min(120) * 1000, |lap| lap.min(120), [Nothing, Nothing]),
        ("a pause, a start-up, and light work", 60, RUNNING, |lap| SERVED(lap) + (lap - 15 * SECOND).max(0) * 50, served, [Nothing, Finding]),
        ("a cache", 30, RUNNING, BUSY, |lap| lap.min(600), [Nothing, Nothing]),
        ("a cache under a load that ends", 60, RUNNING, SERVED, |lap| served(lap).min(150), [Nothing, Nothing]),
        ("a quick saw", 30, RUNNING, BUSY, |lap| lap % 7, [Nothing, Nothing]),
        ("a moment at the end", 60, RUNNING, BUSY, |lap| (lap - 2360).max(0), [Nothing, Nothing]),
    ];
    for (name, seconds, end, work, live, expected) in cases {
        assert_eq!(rulings(seconds, end, work, live), expected, "{name}");
    }
}

#[test]
fn a_job_in_stages_is_told_from_a_loop_that_ends() {
    let was_a_job = |end: Demise, blocks: fn(i64, i64) -> i64| {
        let family = |site: i64| {
            let mut series = Series::default();
            (1..=800).for_each(|lap| {
                series.set(lap, Level { amount: 0, blocks: blocks(site, lap.into()) })
            });
            series
        };
        let life = Life {
            laps: 800,
            tick: TICK,
            work: &series(800, BUSY),
            readings: &series(800, EACH_LAP),
            end,
        };
        life.was_a_job(Vec::from_iter((0..40).map(family)).iter())
    };
    let in_turn = |site: i64, lap: i64| (lap - site * 20).clamp(0, 100);
    assert!(was_a_job(Finished, in_turn));
    assert!(!was_a_job(Killed, in_turn));
    assert!(!was_a_job(Finished, |site, lap| site * lap), "a leak at many sites");
    assert!(!was_a_job(Finished, |site, lap| site * lap.min(600)), "and then a wait");
    assert!(
        !was_a_job(Finished, |site, lap| if site == 0 { lap } else { lap.min(300) }),
        "after a start-up"
    );

    let life = Life {
        laps: 800,
        tick: TICK,
        work: &series(800, BUSY),
        readings: &series(800, EACH_LAP),
        end: Finished,
    };
    let climb = life.climb(&series(800, |lap| lap)).unwrap();
    assert_eq!([false, true].map(|is_lost| life.rule(climb, is_lost, true)), [Note, Finding]);
}

#[test]
fn growth_after_a_start_up_shows_however_few_readings_fall() {
    let (laps, work) = (1200, series(1200, BUSY));
    for (gap, phase) in
        [40, 70, 95].into_iter().flat_map(|gap| (0..gap).map(move |phase| (gap, phase)))
    {
        let read_at = |lap: i64| lap - (lap + phase) % gap;
        let readings = series(laps, |lap| (lap + phase) / gap);
        let life = Life { laps, tick: TICK, work: &work, readings: &readings, end: Demise::None };
        let stands_out = |course: Course| {
            life.climb(&series(laps, |lap| course(read_at(lap)))).is_some_and(|it| it.stands_out)
        };
        assert!(
            life.was_read_enough() && stands_out(|lap| lap.min(300) * 1000 + lap),
            "{gap}, {phase}"
        );
        assert!(
            !stands_out(|lap| lap.min(300)) && !stands_out(|lap| (lap / 1000).min(1)),
            "{gap}, {phase}"
        );
    }
    let readings = series(laps, |lap| lap / 200);
    assert!(
        !Life { laps, tick: TICK, work: &work, readings: &readings, end: Finished }
            .was_read_enough()
    );
}

#[test]
fn a_slow_saw_is_no_growth_wherever_the_watch_ends() {
    for seconds in 12..60 {
        let [held, _] = rulings(seconds, Demise::None, BUSY, |lap| lap % (5 * SECOND));
        assert_eq!(held, Nothing, "{seconds} s");
    }
}

#[test]
fn none_of_many_swinging_sites_stands_out() {
    let (work, readings) = (series(800, BUSY), series(800, |lap| lap / 20));
    let life = Life { laps: 800, tick: TICK, work: &work, readings: &readings, end: Interrupted };
    let mut random = Random::new(1);
    for site in 0..1000 {
        // As in Python, which is read only now and then.
        let mut level = 0;
        let swings = series(800, |lap| {
            level = if lap % 20 == 0 { random.below(1000) as i64 } else { level };
            level
        });
        assert!(life.climb(&swings).is_none_or(|it| !it.stands_out), "site {site}");
    }
}

#[test]
fn a_series_takes_no_more_room_as_it_gets_older() {
    let room = |minutes: u32| {
        let laps = minutes * 60 * SECOND as u32;
        let mut swings = series(laps, |lap| lap * 7919 % 1000);
        thin_with_age(&mut swings, laps);
        (1..=laps).filter(|lap| swings.at(*lap) != swings.at(lap - 1)).count()
    };
    // Widths are powers of two, so it is compared with itself eight times as late.
    assert!(room(640) <= room(80) * 11 / 10, "{} and {}", room(80), room(640));
}
