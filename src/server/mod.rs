//! A server as a subject. A lap is HTTP requests, and a reading is asked of the agents in its
//! processes.
//!
//! A run gets a fresh server, but a screen takes one that an earlier run has left, since starting one
//! takes far longer than its laps.

mod agents;
mod books;
mod calls;
mod client;
mod clocks;
mod gauge;
mod history;
mod instance;
mod port;
mod repro;
mod runner;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::readings::Resource;
use crate::requests::Requests;
use crate::schema::Schema;
use crate::subject::{Halt, Patience, RunId, Subject};
use crate::trace::HandleId;
use crate::worker::protocol::{Ready, Reply, Request};
use crate::worker::{Job, Purpose, Variant};
use history::History;
use instance::Instance;
pub(crate) use repro::Repros;

const POLL: Duration = Duration::from_millis(10);
const LEAST_TIME_TO_FINISH: Duration = Duration::from_millis(20);

/// What is checked: a program, and the requests that it serves.
#[derive(Clone)]
pub(crate) struct Service {
    /// With its arguments.
    pub program: Vec<OsString>,
    pub requests: Arc<Requests>,
}

/// All that a run's thread is given.
struct Brief {
    job: Job,
    patience: Patience,
    order_of_destruction: Vec<HandleId>,
    requests: Arc<Requests>,
    history: Arc<History>,
}

impl Brief {
    fn time_of_a_lap(&self) -> Duration {
        self.job.trace.lap_calls().map(|call| self.history.time_of(call.operation)).sum()
    }

    /// The time in which a server should get through what is left of any request of the trace.
    fn time_to_finish(&self) -> Duration {
        let times = self.job.trace.calls().map(|call| self.history.time_of(call.operation));
        LEAST_TIME_TO_FINISH.max(times.max().unwrap_or_default() * 2)
    }
}

/// What the search can tell a run's thread while that is at work.
#[derive(Default)]
struct Signals {
    /// Stop after the request that is in flight.
    cut: AtomicBool,
    /// Stop at once.
    is_ended: AtomicBool,
}

struct Running {
    requests: Sender<Request>,
    signals: Arc<Signals>,
    thread: JoinHandle<Option<Instance>>,
    is_at_work: bool,
    reply: Option<Reply>,
}

type Answered = (RunId, Reply);

pub(crate) struct Servers {
    service: Service,
    schema: Schema,
    /// How long a server may be idle before it listens.
    call_timeout: Duration,
    history: Arc<History>,
    idle: Vec<Instance>,
    runs: BTreeMap<RunId, Running>,
    started: RunId,
    replies: (Sender<Answered>, Receiver<Answered>),
    ready: Ready,
}

impl Servers {
    pub fn new(service: Service, call_timeout: Duration) -> Self {
        Self {
            schema: service.requests.schema(),
            history: Arc::new(History::new(service.requests.all.len())),
            service,
            call_timeout,
            idle: Vec::new(),
            runs: BTreeMap::new(),
            started: 0,
            replies: mpsc::channel(),
            ready: Ready::default(),
        }
    }

    fn server_for(&mut self, job: &Job, within: Duration) -> Result<Instance, String> {
        // One that is not wanted is ended first, since two may not fit in memory, or share a file.
        let is_wanted = |it: &Instance| job.purpose == Purpose::Screen && !it.program.has_ended();
        if let Some(server) = self.idle.pop().filter(is_wanted) {
            return Ok(server);
        }
        let one_arena = job.variant == Some(Variant::OneArena);
        let variables = if one_arena { &[("MALLOC_ARENA_MAX", "1")][..] } else { &[] };
        let server =
            Instance::start((&self.service.program, variables), self.call_timeout, within)?;
        if self.started == 0 {
            let hellos = || server.agents.all.values().map(|agent| &agent.hello);
            let python = hellos().any(|it| it.is_python).then_some(Resource::PythonHeap);
            self.ready = Ready {
                meters: python.into_iter().chain(gauge::RESOURCES).collect(),
                unknown_python: hellos().find_map(|it| it.unknown_python.clone()),
                blind_spots: server.blind_spots(),
                ..Ready::default()
            };
        }
        Ok(server)
    }
}

impl Subject for Servers {
    fn start(&mut self, job: &Job, patience: Patience, within: Duration) -> Result<RunId, String> {
        let server = self.server_for(job, within)?;
        let brief = Brief {
            job: job.clone(),
            patience,
            order_of_destruction: job.trace.order_of_destruction(&self.schema),
            requests: self.service.requests.clone(),
            history: self.history.clone(),
        };
        self.started += 1;
        let (id, replies, signals) =
            (self.started, self.replies.0.clone(), Arc::<Signals>::default());
        let ((requests, inbox), own) = (mpsc::channel(), signals.clone());
        let run =
            move || runner::run((&brief, &own), server, &inbox, &|it| _ = replies.send((id, it)));
        let thread = thread::Builder::new().spawn(run);
        let thread = thread.map_err(|why| format!("a thread cannot be started: {why}"))?;
        self.runs.insert(id, Running { requests, signals, thread, is_at_work: false, reply: None });
        Ok(id)
    }

    fn send(&mut self, run: RunId, request: &Request) {
        let Some(run) = self.runs.get_mut(&run) else { return };
        run.signals.cut.store(false, Relaxed);
        run.is_at_work = run.requests.send(request.clone()).is_ok();
    }

    fn poll(&mut self, runs: &[RunId]) -> Option<usize> {
        let is_ready = |run: &Running| run.reply.is_some() || run.thread.is_finished();
        let first =
            |all: &BTreeMap<_, _>| runs.iter().position(|id| all.get(id).is_none_or(is_ready));
        first(&self.runs).or_else(|| {
            let (id, reply) = self.replies.1.recv_timeout(POLL).ok()?;
            let run = self.runs.get_mut(&id)?;
            (run.reply, run.is_at_work) = (Some(reply), false);
            first(&self.runs)
        })
    }

    fn receive(&mut self, run: RunId) -> Result<Reply, Halt> {
        let reply = self.runs.get_mut(&run).and_then(|run| run.reply.take());
        reply.ok_or(Halt::Error("the thread that sends the requests has ended".into()))
    }

    fn cut(&mut self, run: RunId) {
        self.runs.get(&run).inspect(|run| run.signals.cut.store(true, Relaxed));
    }

    fn end(&mut self, run: RunId) {
        let Some(Running { requests, signals, thread, is_at_work, .. }) = self.runs.remove(&run)
        else {
            return;
        };
        signals.cut.store(is_at_work, Relaxed);
        signals.is_ended.store(is_at_work, Relaxed);
        drop(requests);
        self.idle.extend(thread.join().ok().flatten());
    }

    fn ready(&self) -> Ready {
        self.ready.clone()
    }
}
