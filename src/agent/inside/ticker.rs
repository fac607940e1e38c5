//! The agent's thread: sends a reading at each tick, and does what the command asks.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::companion::{self, Errand};
use super::errands::{self, LONGEST_WAIT_FOR_A_COLLECTION, wait_for_companion};
use super::python;
use super::reader::{self, Reader};
use crate::agent::protocol::{Ask, Scanned, TICK, Tell};
use crate::meter::{process, watched};
use crate::wire;

/// The budget for stacks is for this many laps.
const LAPS_BETWEEN_ADAPTATIONS: u32 = 16;

/// Returns when the command has gone.
pub(super) fn run(socket: UnixStream, began: Instant) -> io::Result<()> {
    let mut ticker = Ticker {
        socket,
        began,
        reader: Reader::new(),
        lap: 0,
        next_adaptation: 0,
        next_collection: 0,
        collecting_since: None,
        has_run_python: false,
    };
    loop {
        ticker.tick()?;
        ticker.answer_until_the_next_tick()?;
    }
}

struct Ticker {
    socket: UnixStream,
    began: Instant,
    reader: Reader,
    /// The last lap that was sent.
    lap: u32,
    next_adaptation: u32,
    next_collection: u32,
    /// When the collection under way was asked for, and the companion's processor time then.
    collecting_since: Option<(Instant, Duration)>,
    has_run_python: bool,
}

impl Ticker {
    fn tick(&mut self) -> io::Result<()> {
        self.has_run_python |= python::is_running();
        let is_reading = !python::is_running() || self.has_just_collected();
        self.send_tick(is_reading)?;
        if self.lap >= self.next_adaptation {
            self.next_adaptation = self.lap + LAPS_BETWEEN_ADAPTATIONS;
            watched::adapt_sampling();
            if is_left_alone() {
                companion::send(Errand::Exit);
            }
        }
        Ok(())
    }

    fn send_tick(&mut self, is_reading: bool) -> io::Result<()> {
        self.lap = (self.began.elapsed().div_duration_f64(TICK) as u32).max(self.lap + 1);
        wire::send(&self.socket, &Tell::Tick(self.reader.tick(self.lap, is_reading)))
    }

    /// Garbage that waits for a collection would read as growth, so Python is read only after one.
    fn has_just_collected(&mut self) -> bool {
        if self.collecting_since.is_none()
            && self.lap >= self.next_collection
            && !companion::is_busy()
        {
            self.collecting_since = Some((Instant::now(), companion::processor_time()));
            companion::send(Errand::CollectGarbage);
            wait_for_companion(TICK / 2);
        }
        let Some((asked, time_then)) = self.collecting_since else { return false };
        let cost = companion::processor_time().saturating_sub(time_then);
        if companion::is_busy() {
            // To wait for the lock takes a little time too.
            let has_begun = cost * 20 > asked.elapsed();
            return !has_begun && asked.elapsed() > LONGEST_WAIT_FOR_A_COLLECTION;
        }
        self.next_collection = self.lap + reader::laps_between_collections(self.lap, cost);
        self.collecting_since = None;
        true
    }

    fn answer_until_the_next_tick(&mut self) -> io::Result<()> {
        loop {
            let left = (TICK * (self.lap + 1)).saturating_sub(self.began.elapsed());
            let mut socket = [PollFd::new(&self.socket, PollFlags::IN)];
            match poll(&mut socket, Timespec::try_from(left).ok().as_ref()) {
                Ok(0) => return Ok(()),
                // glibc interrupts every thread when the program changes its user.
                Err(rustix::io::Errno::INTR) => continue,
                ready => _ = ready?,
            }
            match wire::receive(&self.socket)? {
                Ask::Stacks(sites) => watched::take_stacks_at(&sites),
                Ask::Scan { sites, since, names_holders } => {
                    let scanned = self.scan(&sites, since, names_holders)?;
                    wire::send(&self.socket, &Tell::Scanned(scanned))?;
                }
            }
        }
    }

    fn scan(&mut self, sites: &[u32], since: u32, names_holders: bool) -> io::Result<Scanned> {
        errands::collect_garbage();
        self.send_tick(true)?;
        let began = Instant::now();
        let mut scans = match sites {
            [] => Some(Vec::new()),
            _ => errands::with_python_at_rest(|| {
                watched::scan_now(sites, self.reader.ledgers_lap(since))
            }),
        };
        if let Some(scans) = scans.as_mut().filter(|_| names_holders) {
            let paths = Vec::from_iter(scans.iter_mut().filter_map(|scan| scan.path.as_mut()));
            let names = errands::name_holders(&Vec::from_iter(paths.iter().map(|it| it.clues())));
            paths.into_iter().zip(names).for_each(|(path, named)| path.named = named);
        }
        // An interpreter that ends lets go of much that it never frees.
        scans.take_if(|_| self.has_run_python && !python::is_running());
        // Ticks with no reading would look as if the growth had stopped.
        self.began += began.elapsed();
        Ok(Scanned { scans, descriptors: reader::newest_descriptors() })
    }
}

/// Whether the program's first thread has ended with `pthread_exit`, and all its others since.
fn is_left_alone() -> bool {
    process::thread_count() == Some(3) && process::other_threads().iter().any(|it| it.has_ended())
}
