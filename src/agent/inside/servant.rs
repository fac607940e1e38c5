//! The agent's thread in a server that is being checked. It reads the meter only when it is told to.

use std::collections::HashSet;
use std::io;
use std::os::unix::net::UnixStream;

use super::companion::{self, Errand};
use super::{errands, python};
use crate::agent::protocol::{Live, Order, Reading};
use crate::meter::clock::Mover;
use crate::meter::touched::Resident;
use crate::meter::{self, Detail, process, served, watched};
use crate::wire::{receive, send};

/// Returns when the command has gone.
pub(super) fn run(socket: &UnixStream) -> io::Result<()> {
    let (mut epoch, mut clock) = (Epoch::default(), Mover::default());
    loop {
        match receive(socket)? {
            Order::Begin(detail) => {
                epoch = Epoch::begin(detail);
                send(socket, &())
            }
            Order::StopCounting => send(socket, &meter::stop()),
            Order::ActAs(actor) => send(socket, &served::act_as(actor)),
            Order::MoveClock(step) => send(socket, &clock.step(step)),
            Order::Trim => send(socket, &process::trim_heap()),
            Order::Collect => send(socket, &collect()),
            Order::Read { lap, is_last } => send(socket, &epoch.read(lap, is_last)),
            Order::Scan { sites, since } => {
                send(socket, &errands::with_python_at_rest(|| watched::scan_now(&sites, since)))
            }
            Order::Holders(clues) => send(socket, &errands::name_holders(&clues)),
            Order::TidySites => send(socket, &meter::tidy_sites(&epoch.described)),
            Order::BusySites => send(socket, &meter::busy_sites()),
            Order::Usage => send(socket, &meter::take_usage()),
            Order::Descriptors => send(socket, &process::descriptor_names()),
            Order::Reservation => send(socket, &epoch.resident.fullest()),
        }?;
    }
}

fn collect() -> Live {
    errands::collect_garbage();
    Live { bytes: meter::live_bytes_now(), blocks: meter::live_blocks() }
}

/// What is kept for the length of one run.
#[derive(Default)]
struct Epoch {
    described: HashSet<u32>,
    resident: Resident,
}

impl Epoch {
    fn begin(detail: Detail) -> Self {
        if python::is_running() && !companion::is_busy() {
            companion::send(Errand::Freeze);
            errands::wait_for_collection();
        }
        served::begin_epoch(detail);
        Self::default()
    }

    fn read(&mut self, lap: u32, is_last: bool) -> Reading {
        let changes = served::read(lap);
        let new = changes.iter().map(|it| it.site).filter(|id| self.described.insert(*id));
        Reading {
            sites: new.map(|id| (id, meter::describe_site(id))).collect(),
            changes,
            touched: Resident::is_due(lap, is_last).then(|| self.resident.read(lap)).flatten(),
            mappings: meter::live_bytes_and_mappings().1,
            descriptors: process::descriptor_count().unwrap_or(0),
            descriptor_limit: process::descriptor_limit(),
            uses_wall_clock: meter::clock::is_wall_clock_used(),
        }
    }
}
