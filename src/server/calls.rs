//! Makes a trace's calls as HTTP requests, and keeps its handles.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ureq_proto::http::StatusCode;

use super::client::{Client, Failure, Message, Response};
use super::instance::Instance;
use super::{Brief, Signals};
use crate::agent::protocol::Order;
use crate::meter::Usage;
use crate::readings::{Actor, Cause, Fault};
use crate::requests::{Answers, Filling, Reference};
use crate::trace::{Call, HangUp, Input, Step};
use crate::worker::protocol::Stop;
use crate::worker::{Purpose, Sample, Tallies};

/// How long a server may stay busy after one request, before the next one gets the blame.
const AFTER_A_REQUEST: Duration = Duration::from_millis(10);
/// How long it gets to take a request up, before the client goes away.
const BEFORE_HANGING_UP: Duration = Duration::from_millis(2);
/// A process closes its sockets a moment before its end can be seen.
const TIME_TO_DIE: Duration = Duration::from_secs(2);
const BETWEEN_TRIES: Duration = Duration::from_millis(50);
const LINES_SHOWN: usize = 3;
const CHARACTERS_QUOTED: usize = 200;

/// The values of `any`, in the order they are needed.
pub(super) type Drawn<'a> = std::str::Split<'a, char>;

/// What came of a request that the server has survived. `None` after a hang-up.
type Outcome = Option<Result<Response, String>>;

pub(super) struct Caller<'a> {
    brief: &'a Brief,
    signals: &'a Signals,
    pub server: Instance,
    client: Client,
    /// The handles, each with the request that made it.
    slots: Vec<Option<(usize, Answers)>>,
    pub lap: u32,
    pub actor: Actor,
    pub tallies: Tallies,
    pub samples: Vec<Sample>,
    /// The time that went by while the server said that it was not ready.
    pub excused: Duration,
}

impl<'a> Caller<'a> {
    pub fn new(brief: &'a Brief, signals: &'a Signals, server: Instance) -> Self {
        Self {
            brief,
            signals,
            client: Client::new(server.address),
            server,
            slots: vec![None; brief.order_of_destruction.len()],
            lap: 0,
            actor: Actor::Background,
            tallies: Tallies::new(brief.requests.all.len()),
            samples: Vec::new(),
            excused: Duration::ZERO,
        }
    }

    pub fn setup(&mut self) -> Result<(), Stop> {
        self.steps(self.brief.job.trace.setup(), &mut "".split('\n'))
    }

    pub fn make_lap(&mut self, lap: u32, draws: &mut Drawn<'_>) -> Result<(), Stop> {
        let trace = &self.brief.job.trace;
        self.lap = lap;
        self.steps(trace.lap(), draws)?;
        self.destroy_from(trace.setup().iter().flat_map(Step::makes).count())?;
        if trace.new_thread {
            self.client.disconnect();
        }
        Ok(())
    }

    /// Destroys every handle, and closes the connection.
    pub fn teardown(&mut self) -> Result<(), Stop> {
        self.destroy_from(0).map(|()| self.client.disconnect())
    }

    fn destroy_from(&mut self, first: usize) -> Result<(), Stop> {
        let slots = self.brief.order_of_destruction.iter().map(|id| *id as usize);
        slots.filter(|slot| *slot >= first).try_for_each(|slot| self.destroy(slot))
    }

    fn steps(&mut self, steps: &[Step], draws: &mut Drawn<'_>) -> Result<(), Stop> {
        steps.iter().try_for_each(|step| match step {
            _ if self.signals.cut.load(Relaxed) => Err(Stop::Cut),
            Step::Drop(slot) => self.destroy(*slot as usize),
            Step::Call(call) => self.call(call, draws),
        })
    }

    fn call(&mut self, call: &Call, draws: &mut Drawn<'_>) -> Result<(), Stop> {
        let request = &self.brief.requests.all[call.operation];
        let (mut arguments, mut slots) = (Vec::new(), Vec::new());
        for input in &call.inputs {
            match input {
                Input::Handle(slot) => slots.push(*slot as usize),
                Input::Value(text) => arguments.push(text.as_str()),
                Input::Any => arguments.push(draws.next().unwrap_or_default()),
            }
        }
        let taken = request.inputs.iter().position(|it| Some(*it) == request.destroys);
        let taken = taken.map(|position| slots[position]);
        let handles = slots.iter().map(|slot| Some(self.slots[*slot].as_ref()?.1.clone()));
        let Some(handles) = handles.collect::<Option<Vec<Answers>>>() else {
            return taken.map_or(Ok(()), |slot| self.destroy(slot));
        };
        let mut answers: Answers = handles.into_iter().flatten().collect();
        taken.inspect(|slot| self.slots[*slot] = None);

        let actor = Actor::Operation(call.operation as u16);
        let (outcome, time) =
            self.request_as(actor, (call.operation, &arguments, &answers), call.hang_up)?;
        let Some(response) = outcome else {
            // A hang-up shows no status, so it counts as what the whole request has come to.
            let works = self.brief.history.may_work(call.operation);
            self.tallies.count(call.operation, self.lap, works, time, None);
            return Ok(());
        };
        let error = response.and_then(|response| {
            request.gives.iter().try_for_each(|part| {
                let reference = Reference { request: call.operation, part: part.clone() };
                part.of(&response.headers, &response.body)
                    .map(|it| _ = answers.insert(reference, it))
            })
        });
        if let (Ok(()), &[slot]) = (&error, &call.makes[..]) {
            self.slots[slot as usize] = Some((call.operation, answers));
        }
        self.brief.history.note(call.operation, time, error.is_ok());
        self.tallies.count(call.operation, self.lap, error.is_ok(), time, error.err());
        Ok(())
    }

    /// A handle that no request destroys is only forgotten.
    fn destroy(&mut self, slot: usize) -> Result<(), Stop> {
        let requests = &self.brief.requests;
        let Some((maker, answers)) = self.slots[slot].take() else { return Ok(()) };
        let Some(destructor) = requests.destructor_of(maker) else { return Ok(()) };
        let least = requests.all[destructor].least_arguments();
        let arguments = Vec::from_iter(least.iter().map(String::as_str));
        let actor = Actor::Destroy(requests.makers().take_while(|it| *it != maker).count() as u16);
        self.request_as(actor, (destructor, &arguments, &answers), None).map(drop)
    }

    /// Also returns the time that the request took.
    fn request_as(
        &mut self,
        actor: Actor,
        request: (usize, &[&str], &Answers),
        hang_up: Option<HangUp>,
    ) -> Result<(Outcome, Duration), Stop> {
        let takes_a_sample = self.brief.job.purpose == Purpose::Samples;
        if actor != self.actor {
            self.server.await_idle(AFTER_A_REQUEST);
            self.server.agents.tell(&Order::ActAs(actor));
            self.actor = actor;
        }
        if takes_a_sample {
            self.take_usage();
        }
        let (began, excused) = (Instant::now(), self.excused);
        let outcome = self.request(request, hang_up)?;
        let time = began.elapsed().saturating_sub(self.excused - excused);
        if takes_a_sample {
            let usage = self.take_usage();
            self.samples.push(Sample { actor, lap: self.lap, usage });
        }
        Ok((outcome, time))
    }

    fn take_usage(&mut self) -> Usage {
        self.server.await_idle(AFTER_A_REQUEST);
        self.server.agents.order(&Order::Usage).into_iter().map(|(_, usage)| usage).sum()
    }

    fn request(
        &mut self,
        (position, arguments, answers): (usize, &[&str], &Answers),
        hang_up: Option<HangUp>,
    ) -> Result<Outcome, Stop> {
        let (request, limit) = (&self.brief.requests.all[position], self.brief.patience.call);
        let filling = Filling { port: self.server.address.port(), arguments, answers };
        let began = Instant::now();
        loop {
            let message = match Message::new(request, &filling) {
                Ok(message) => message,
                Err(why) => return Ok(Some(Err(format!("it cannot be sent: {why}")))),
            };
            let (tried, was_connected) = (Instant::now(), self.client.is_connected());
            let failure = match self.try_once(message, hang_up) {
                Ok(Some(response))
                    if response.status == StatusCode::SERVICE_UNAVAILABLE
                        && self.server.may_be_loading
                        && !request.may_fail
                        && began.elapsed() < limit =>
                {
                    std::thread::sleep(BETWEEN_TRIES);
                    self.excused += tried.elapsed();
                    continue;
                }
                Ok(response) => {
                    self.server.may_be_loading &= response.is_none() || request.may_fail;
                    return Ok(response.map(judge));
                }
                Err(failure) => failure,
            };
            self.look_for_a_fault(&failure)?;
            match failure {
                // A server may close a connection that it has kept, just as a request is sent on it.
                Failure::Unanswered(_) if was_connected => {}
                Failure::Unanswered(why) => return Ok(Some(Err(format!("no response: {why}")))),
                Failure::Broken(why) => return Ok(Some(Err(why))),
                Failure::GivenUp => return Err(Stop::Cut),
            }
        }
    }

    fn try_once(
        &mut self,
        message: Message,
        hang_up: Option<HangUp>,
    ) -> Result<Option<Response>, Failure> {
        let (began, limit, signals) = (Instant::now(), self.brief.patience.call, self.signals);
        let go_on = || !signals.is_ended.load(Relaxed) && began.elapsed() < limit;
        let Some(moment) = hang_up else { return self.client.exchange(message, &go_on).map(Some) };
        let connection = self.client.begin(message, moment, &go_on)?;
        if moment != HangUp::Reading {
            self.server.await_idle(BEFORE_HANGING_UP);
        }
        drop(connection);
        // A client that does not wait would outrun the server, and its backlog would read as growth.
        self.server.await_idle(self.brief.time_to_finish());
        Ok(None)
    }

    /// Tells a server that has died or hangs from one that has only dropped a connection.
    fn look_for_a_fault(&mut self, failure: &Failure) -> Result<(), Stop> {
        if let Failure::GivenUp = failure {
            self.server.is_broken = true;
            self.is_alive()?;
            let message = format!("the response did not end within {:?}", self.brief.patience.call);
            return Err(self.fault(Cause::Hang, message));
        }
        self.server.await_idle(TIME_TO_DIE);
        let is_refused = |why: &std::io::Error| why.kind() == std::io::ErrorKind::ConnectionRefused;
        let is_refused = matches!(failure, Failure::Unanswered(why) if is_refused(why));
        let has_lost_a_worker = self.server.has_lost_a_listener();
        let began = Instant::now();
        while (is_refused || has_lost_a_worker) && began.elapsed() < TIME_TO_DIE {
            self.is_alive()?;
            std::thread::sleep(AFTER_A_REQUEST);
        }
        self.is_alive()?;
        let what = match (has_lost_a_worker, is_refused) {
            (true, _) => "a process of the server died",
            (_, true) => "the server stopped listening",
            _ => return Ok(()),
        };
        Err(self.crash(what.into()))
    }

    pub fn is_alive(&mut self) -> Result<(), Stop> {
        if !self.server.program.has_ended() {
            return Ok(());
        }
        let ending = self.server.program.finish();
        Err(self.crash(format!("the server {ending}")))
    }

    fn crash(&mut self, what: String) -> Stop {
        self.server.is_broken = true;
        self.fault(Cause::Crash, what + &self.server.program.last_words(LINES_SHOWN))
    }

    fn fault(&self, cause: Cause, message: String) -> Stop {
        let actor = Some(self.actor).filter(|it| *it != Actor::Background);
        Stop::Fault(Fault { cause, actor, lap: self.lap, message, stack: Vec::new() })
    }
}

/// A status of 400 or more is a failed call.
fn judge(response: Response) -> Result<Response, String> {
    if response.status.as_u16() < 400 {
        return Ok(response);
    }
    let text = String::from_utf8_lossy(&response.body);
    let words = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    let quoted: String = words.take(CHARACTERS_QUOTED).collect();
    Err(format!("{}{}{quoted}", response.status, if quoted.is_empty() { "" } else { ":" }))
}
