//! The numbers that decide a verdict. They count laps, ratios and the subject's own time, which are
//! the same on a busy machine. None of them is a number of bytes that may leak unreported.

use std::time::Duration;

// Whether a series grows.

/// A trend compares four windows, each twice as long as the one before. Fewer laps do not make four.
pub(crate) const FEWEST_LAPS: u32 = 8;

/// Touched pages are not read in the laps of a short run, so their four windows end later.
pub(super) const FEWEST_LAPS_RESIDENT: u32 = 256;

/// A short run, and the least that each operation must get for a clean verdict.
pub(crate) const SCREEN_LAPS: u32 = 16;

/// Growth is steady if its rate in the last window is at least this share of the rate before. A
/// cache with random keys fills ever more slowly, and falls below that.
pub(super) const STEADY_RATE: f64 = 0.5;

/// With at least this share it is still rising, and more laps may tell. Below it, it has levelled
/// off.
pub(super) const RISING_RATE: f64 = 0.25;

/// A last window that rose this many times as fast as the one before is a step, such as an arena's.
pub(super) const STEP_RATE: f64 = 8.0;

/// Growth that stops sooner than this is a warm-up, unless it stopped for want of new values.
pub(super) const LONGEST_WARM_UP: u32 = 100;

/// Touched pages are no finding of their own if allocated memory has risen by this share of their
/// rise. It is less than all, since a buffer is allocated in steps, ahead of its use.
pub(super) const EXPLAINED: f64 = 0.5;

// How far growth is followed.

/// Blocks that are lost in lap after lap need no horizon. They may still be a fixed number, so the
/// run goes on for these laps, and for one of the two times below.
pub(super) const FEWEST_LAPS_LOST: u32 = 32;

/// How long a first run follows lost blocks. It can be brief, since a last run will check it.
pub(super) const LOST_AT_FIRST: Duration = Duration::from_millis(100);

/// How long a last run follows them. So does a first one, once losses have proved to be bounded.
pub(super) const LOST_AT_LAST: Duration = Duration::from_secs(2);

/// Real caches outlast the horizon, so steady growth that is not lost is followed to this many
/// horizons. A cache of half as many entries has levelled off by then.
pub(super) const FURTHEST: u32 = 32;

/// Beyond the horizon, a run doubles its laps only while the subject's own time stays within a
/// budget. The budget is this much for each lap of the horizon, so 40 s for the default of 4,096.
///
/// A cache shows that it is full only in the second half of a run. With calls of 1 ms, the budget
/// allows 32,768 laps, and so clears a cache of up to 16,384 entries.
pub(super) const TIME_PER_LAP: Duration = Duration::from_millis(10);

/// The least that this budget is, so that a short horizon does not make every cache a finding.
pub(super) const LEAST_TIME: Duration = Duration::from_secs(4);

/// A scout is sent only if a lap of the close run costs less than this. A cache is then followed
/// twice, and both runs together stay near the budget above.
pub(super) const DEAREST_TO_SCOUT: Duration = Duration::from_micros(100);

/// A scout goes on to this many horizons, which is a million laps by default.
pub(super) const FURTHEST_SCOUTED: u32 = 256;

/// Beyond [`FURTHEST`] horizons it goes on only while its own time stays within this. A real leak pays
/// for all those laps, and its report must not wait long for them.
pub(super) const SCOUTING: Duration = Duration::from_secs(4);

/// The default limit on what a run may gain. A cache of a gibibyte or two is nothing unusual.
pub(super) const MOST_ROOM: u64 = 4 << 30;

/// On a smaller machine the limit is one of this many equal shares of what is available.
pub(super) const SHARES_OF_THE_MACHINE: u64 = 4;

/// Filling all that room takes seconds, and for lost memory or a known leak it would show nothing
/// new. So a run gets only this much, unless its verdict needs more.
pub(super) const FIRST_ROOM: u64 = 512 << 20;

/// A first run that has cost this much hands its trace to the shrinker. The long run is then made
/// only once, with the minimal trace, whose laps are the cheapest.
pub(super) const HAND_OVER: Duration = Duration::from_secs(1);

// An operation that stops working.

/// Many calls work only once on a handle, such as `start`, and a loop of other calls may take a lap
/// or two to bring that about. So a smaller pool than this is not told from a change of state.
pub(super) const FEWEST_GOOD_LAPS: u32 = 4;

/// Failures in a row are more than bad luck if there are this many times as many as usual.
pub(super) const LONGER_THAN_USUAL: f64 = 8.0;

/// Two runs stop working at about the same lap if neither lasts more than this many times as long.
/// A pool that loses a slot by chance does not run dry at one exact lap.
pub(super) const SAME_LAP: u32 = 2;

// The subject's clock.

/// The clock is left alone for these laps, since most rises are a warm-up.
pub(crate) const FIRST_MOVED_LAP: u32 = 32;

/// How far the clock is moved over one horizon. Entries that expire within a minute then level off
/// by an eighth of the horizon.
pub(super) const PER_HORIZON: Duration = Duration::from_secs(8 * 60);

/// A step of the clock is at least this many times as long as a lap. A slow subject gets through
/// few laps, and its entries must expire within those.
pub(super) const STEP_OVER_LAP: u32 = 16;

/// Each pace is this many times as gentle as the one before.
pub(super) const GENTLER: u32 = 16;

/// Once a gentler step is as small as this, the next pace is the real clock.
pub(super) const LEAST_STEP: Duration = Duration::from_millis(10);

/// A thread that tidies up is woken only every few laps, and so many laps' worth are left for it.
pub(super) const LAPS_BETWEEN_WAKINGS: f64 = 8.0;

// A program that is only watched.

/// Its clock cannot be moved. Entries that expire within a minute level off in the second minute, so
/// growth that is held is a suspect until then.
#[cfg(feature = "cli")]
pub(crate) const LONGEST_EXPIRY: Duration = Duration::from_secs(2 * 60);

/// Blocks that were lost only until the process first fell idle count if that took this long.
#[cfg(feature = "cli")]
pub(super) const LONGEST_LOSING_START_UP: Duration = Duration::from_secs(5);

/// Growth that is held, and began in the last quarter of the watch, must have lasted this long.
#[cfg(feature = "cli")]
pub(super) const SHORTEST_LATE_GROWTH: Duration = Duration::from_secs(5);

/// The shortest stretch that is judged is one of this many parts of the time. That is two minutes
/// of a night.
#[cfg(feature = "cli")]
pub(super) const SHORTEST_STRETCH: u32 = 256;

/// A stretch with fewer readings is not judged.
#[cfg(feature = "cli")]
pub(super) const FEWEST_READINGS: u32 = 6;

/// A process is idle if it uses this many times less of a processor than it did while it grew.
#[cfg(feature = "cli")]
pub(super) const IDLER: f64 = 8.0;

/// A process worked in stages if this many sites each gained more than so many blocks, and only in a
/// part of the time. gcc and its assembler have 18 to 400 such sites, and leaking loops up to 5.
#[cfg(feature = "cli")]
pub(super) const FEWEST_SITES_OF_A_JOB: usize = 10;
#[cfg(feature = "cli")]
pub(super) const FEWEST_BLOCKS_OF_A_STAGE: i64 = 16;

// Memory that is kept between calls.

/// A site that gains fewer blocks in the second half of a run may be an arena.
pub(super) const FEWEST_BLOCKS: i64 = 3;

/// A site gets stacks once a block of its own has outlived a lap, so these first laps have none.
pub(super) const LAPS_WITHOUT_STACKS: f64 = 2.0;

/// A runtime may plan in a shape's first run, and allocate by that plan only in its second. So the
/// third is the first that can repeat one.
pub(crate) const FEWEST_RUNS: u32 = 3;

/// What has not settled after this many runs of one shape never will.
pub(crate) const MOST_RUNS: u32 = 32;

/// A cache of shapes is a note, and no finding, if at its largest it is this many times as small as
/// what was loaded. Nobody sizes a container to within 5%.
pub(super) const SMALLER_THAN_LOADED: f64 = 20.0;

/// A setting is worth a user's while if it leaves at most this share of the memory.
pub(super) const LEFT_BY_A_CURE: f64 = 0.8;

/// Less than this is not worth the time that it takes to try settings. It decides no verdict.
pub(crate) const WORTH_A_CURE: u64 = 4 << 20;
