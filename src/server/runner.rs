//! Carries out the search's requests for one trace, on a thread of its own.

use std::collections::BTreeMap;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::books::in_full;
use super::calls::Caller;
use super::gauge::{self, Gauge};
use super::instance::Instance;
use super::{Brief, Signals};
use crate::agent::protocol::Order;
use crate::meter::process::{self, ResidentBytes};
use crate::readings::Site;
use crate::subject::Spent;
use crate::worker::effort::time_without_a_core;
use crate::worker::protocol::{Effort, Progress, Reply, Request, Stop, Timing};
use crate::worker::{Purpose, Variant};

/// Returns the server, if it is fit for another run.
pub(super) fn run(
    (brief, signals): (&Brief, &Signals),
    mut server: Instance,
    requests: &Receiver<Request>,
    reply: &dyn Fn(Reply),
) -> Option<Instance> {
    server.program.forget_output();
    let mut runner = Runner {
        brief,
        gauge: Gauge::new(brief, &mut server),
        caller: Caller::new(brief, signals, server),
        laps: None,
        effort: Effort::default(),
        is_fit: brief.job.purpose != Purpose::Timing && brief.job.variant.is_none(),
    };
    requests.iter().map_while(|request| runner.answer(request)).for_each(reply);
    runner.finish()
}

struct Runner<'a> {
    brief: &'a Brief,
    caller: Caller<'a>,
    gauge: Gauge<'a>,
    /// `None` before the setup.
    laps: Option<u32>,
    effort: Effort,
    is_fit: bool,
}

/// Times one request of the search's.
struct Stopwatch {
    began: Instant,
    excused: Duration,
    running: Duration,
    queued: Duration,
}

impl Runner<'_> {
    fn answer(&mut self, request: Request) -> Option<Reply> {
        let (server, books) = (&mut self.caller.server, &mut self.gauge.books);
        Some(match request {
            Request::Laps { to, values, allowance, timing, spared } => {
                self.gauge.spared = spared;
                self.measure(|this, watch| this.laps(to, &values, (allowance, watch), timing))
            }
            Request::Teardown => self.measure(|this, _| {
                this.caller.teardown()?;
                this.read(this.laps.map_or(0, |laps| laps + 1), true).or_else(|stop| match stop {
                    Stop::Limit(_) => Ok(()),
                    other => Err(other),
                })
            }),
            Request::Scan { sites, since } => {
                Reply::Scans(books.scan(&mut server.agents, &sites, since))
            }
            Request::Holders { clues, .. } => {
                Reply::Holders(books.name_holders(&mut server.agents, &clues))
            }
            Request::TidySites => {
                let each = server.agents.order::<Vec<Site>>(&Order::TidySites).into_iter();
                let sites = each.flat_map(|(id, all)| all.into_iter().map(move |it| (id, it)));
                Reply::Sites(sites.map(|(id, site)| in_full(site, &server.agents, id)).collect())
            }
            Request::BusySites => Reply::Allocations(busy_sites(server)),
            Request::Examples(resource) => Reply::Examples(gauge::examples(server, resource)),
            Request::Reservation => Reply::Reservation(
                (self.gauge.fullest())
                    .and_then(|agent| self.gauge.books.reservation(&mut server.agents, agent)),
            ),
            Request::Resident => {
                let each = server.family.iter().filter_map(|pid| process::resident(*pid));
                Reply::Resident(each.reduce(|a, b| ResidentBytes {
                    all: a.all + b.all,
                    private: a.private + b.private,
                }))
            }
            Request::End => return None,
        })
    }

    fn stopwatch(&self) -> Stopwatch {
        let (running, queued) = self.caller.server.time_running_and_queued();
        let (excused, queued) = (self.caller.excused, queued + time_without_a_core());
        Stopwatch { began: Instant::now(), excused, running, queued }
    }

    /// With that of the request that began at `start`.
    fn effort_by_now(&self, start: &Stopwatch) -> Effort {
        let now = self.stopwatch();
        let spent = Spent {
            wall: start.began.elapsed().saturating_sub(now.excused - start.excused),
            running: now.running.saturating_sub(start.running),
            queued: now.queued.saturating_sub(start.queued),
        };
        with_more(self.effort, spent)
    }

    fn measure(&mut self, work: impl FnOnce(&mut Self, &Stopwatch) -> Result<(), Stop>) -> Reply {
        let start = self.stopwatch();
        let stop = work(self, &start).err();
        self.effort = self.effort_by_now(&start);
        self.is_fit &= matches!(stop, None | Some(Stop::Spent | Stop::Cut));
        Reply::Progress(Progress {
            laps: self.laps.unwrap_or(0),
            sites: std::mem::take(&mut self.gauge.books.new_sites),
            changes: std::mem::take(&mut self.gauge.books.changes),
            tallies: self.caller.tallies.all(),
            samples: std::mem::take(&mut self.caller.samples),
            allocations: 0,
            effort: self.effort,
            uses_clock: true,
            uses_wall_clock: self.gauge.uses_wall_clock,
            moved: self.gauge.clocks.moved,
            stop,
        })
    }

    fn laps(
        &mut self,
        to: u32,
        values: &str,
        (allowance, start): (Duration, &Stopwatch),
        timing: Timing,
    ) -> Result<(), Stop> {
        if self.laps.is_none() {
            self.caller.setup()?;
            self.read(0, true)?;
        }
        let (done, values) = (*self.laps.get_or_insert(0), &mut values.split('\n'));
        for lap in done + 1..=to {
            self.caller.make_lap(lap, values)?;
            self.laps = Some(lap);
            if let Some(step) = timing.step {
                self.gauge.clocks.step(&mut self.caller.server, step, self.brief.time_to_finish());
            }
            let is_spent = lap < to
                && self.effort.wall + start.began.elapsed() > allowance
                && self.effort_by_now(start).work > allowance;
            // The first lap after a checkpoint has a growing series' lowest reading in its window.
            if lap == to || is_spent || lap == done + 1 || self.gauge.is_due(lap) {
                self.read(lap, lap == to || is_spent)?;
            }
            if is_spent {
                return Err(Stop::Spent);
            }
        }
        Ok(())
    }

    fn read(&mut self, lap: u32, is_last: bool) -> Result<(), Stop> {
        if self.brief.job.variant == Some(Variant::Trim) {
            self.caller.server.agents.tell(&Order::Trim);
        }
        let limit = self.gauge.read((&mut self.caller.server, self.caller.actor), lap, is_last);
        self.caller.is_alive()?;
        limit.map_or(Ok(()), |limit| Err(Stop::Limit(limit)))
    }

    fn finish(mut self) -> Option<Instance> {
        // A request that worked, and now only fails, may have found the server spoilt.
        let (requests, history) = (&self.brief.requests.all, &self.brief.history);
        let is_spoilt = self.caller.tallies.all().iter().enumerate().any(|(at, tally)| {
            let has_stopped = tally.calls > 0 && tally.laps_until_then * 2 < tally.laps;
            has_stopped && history.has_succeeded(at) && !requests[at].may_fail
        });
        let is_fit = self.is_fit && !is_spoilt && !self.caller.server.is_broken;
        (is_fit && self.caller.teardown().is_ok()).then_some(self.caller.server)
    }
}

/// Threads that wait for a core side by side wait longer than the time that passes. So each request
/// is estimated by itself, or its waits would undo the work of those before it.
fn with_more(effort: Effort, spent: Spent) -> Effort {
    let (wall, work) = (effort.wall + spent.wall, effort.work + spent.on_this_machine_if_idle());
    Effort { wall, waited: wall - work, work, own: work }
}

fn busy_sites(server: &mut Instance) -> BTreeMap<Site, (i64, i64)> {
    let mut all = BTreeMap::<Site, (i64, i64)>::new();
    for (agent, sites) in server.agents.order::<BTreeMap<Site, (i64, i64)>>(&Order::BusySites) {
        for (site, (allocations, bytes)) in sites {
            let sum = all.entry(in_full(site, &server.agents, agent)).or_default();
            *sum = (sum.0 + allocations, sum.1 + bytes);
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_spell_takes_nothing_from_the_work_before_it() {
        let [idle, busy] = [[10, 0, 0], [2, 0, 9]].map(|seconds| {
            let [wall, running, queued] = seconds.map(Duration::from_secs);
            Spent { wall, running, queued }
        });
        let Effort { wall, waited, work, own } =
            with_more(with_more(Effort::default(), idle), busy);
        assert_eq!([wall, waited, work, own].map(|it| it.as_secs()), [12, 2, 10, 10]);
    }
}
