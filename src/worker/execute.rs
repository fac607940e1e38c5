//! Makes a trace's calls, and keeps its handles.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Declaration;
use super::enter::{enter, last_panic, notify};
use super::plan::{Planned, PlannedCall};
use super::protocol::{Job, Purpose, Sample, Stop, Tally, Variant};
use super::pulse::Pulse;
use super::{Bundle, Calls, Event, Failure, Slot, Supply, Tallies};
use crate::meter::{self, FreshThreads};
use crate::readings::{Actor, Clues, Named};
use crate::schema::{Access, NEW};
use crate::trace::Step;

/// All that a lap needs besides handles, which may not be able to cross threads.
struct Program<'a> {
    subject: &'a Calls,
    pulse: &'a Pulse,
    purpose: Purpose,
    samples: Vec<Sample>,
    /// The kind of each slot's handle.
    kinds: Vec<usize>,
    /// The state that it is really in, which a call that failed has not changed.
    states: Vec<&'a str>,
    tallies: Tallies,
}

pub(super) struct Executor<'a> {
    program: Program<'a>,
    setup: Vec<Planned<'a>>,
    lap: Vec<Planned<'a>>,
    new_thread: bool,
    threads: FreshThreads,
    slots: Vec<Slot>,
    /// The slots of a lap's handles, and of all, in the order they are destroyed.
    lap_order: Vec<usize>,
    whole_order: Vec<usize>,
}

impl<'a> Executor<'a> {
    pub fn new(api: &'a Declaration, job: &'a Job, pulse: &'a Pulse) -> Self {
        let plan = |step: &'a Step| match step {
            Step::Drop(id) => Planned::Drop(*id as usize),
            Step::Call(call) => Planned::Call(PlannedCall::new(api, call)),
        };
        let operations = &api.schema.operations;
        let kinds: Vec<usize> = job.trace.handles(&api.schema).map(|(_, kind)| kind).collect();
        let whole_order = job.trace.order_of_destruction(&api.schema);
        let whole_order: Vec<usize> = whole_order.into_iter().map(|id| id as usize).collect();
        let first_of_lap = job.trace.setup().iter().flat_map(Step::makes).count();
        Self {
            setup: job.trace.setup().iter().map(plan).collect(),
            lap: job.trace.lap().iter().map(plan).collect(),
            new_thread: job.trace.new_thread,
            threads: FreshThreads::default(),
            slots: kinds.iter().map(|_| None).collect(),
            lap_order: whole_order.iter().copied().filter(|slot| *slot >= first_of_lap).collect(),
            whole_order,
            program: Program {
                subject: match job.variant {
                    Some(Variant::Setting(index)) => &api.variants[index],
                    _ => &api.calls,
                },
                pulse,
                purpose: job.purpose,
                samples: Vec::new(),
                states: vec![NEW; kinds.len()],
                kinds,
                tallies: Tallies::new(operations.len()),
            },
        }
    }

    pub fn tallies(&self) -> Vec<Tally> {
        self.program.tallies.all()
    }

    pub fn take_samples(&mut self) -> Vec<Sample> {
        std::mem::take(&mut self.program.samples)
    }

    /// Each live handle, with the address of its box.
    pub fn live_handles(&self) -> Vec<(u32, usize)> {
        let of_box = self.program.subject.own_box.unwrap_or(|handle| (&raw const *handle).addr());
        let address = |slot: &Slot| slot.as_deref().map(of_box);
        (0..).zip(&self.slots).filter_map(|(id, slot)| Some((id, address(slot)?))).collect()
    }

    pub fn name_holders(
        &self,
        clues: &[Clues],
        names: &BTreeMap<u32, String>,
    ) -> Vec<Option<Named>> {
        let live = names.iter().filter_map(|(id, name)| {
            Some((name.as_str(), self.slots.get(*id as usize)?.as_deref()?))
        });
        let name_holders = self.program.subject.name_holders.as_ref();
        name_holders.map(|it| it(clues, &Vec::from_iter(live))).unwrap_or_default()
    }

    pub fn setup(&mut self) -> Result<(), Stop> {
        self.program.steps(&self.setup, &mut self.slots, 0, &mut "".split('\n'))
    }

    pub fn lap(&mut self, lap: u32, draws: &mut Drawn<'_>) -> Result<(), Stop> {
        self.make_lap(lap, draws)?;
        // Any call may open a library, but most do so early.
        if lap.is_power_of_two() {
            meter::test_opened_libraries().map_err(Stop::Error)?;
        }
        Ok(())
    }

    fn make_lap(&mut self, lap: u32, draws: &mut Drawn<'_>) -> Result<(), Stop> {
        let Self { program, lap: steps, lap_order, slots, threads, .. } = self;
        let (pulse, subject) = (program.pulse, program.subject);
        let mut crossing: Vec<Option<Box<dyn Any + Send>>> = Vec::new();
        if self.new_thread {
            let cross = |(slot, kind): (&mut Slot, &usize)| {
                subject.crossers.get(kind).and_then(|cross| Some(cross(slot.take()?)))
            };
            crossing.extend(slots.iter_mut().zip(&program.kinds).map(cross));
        }
        let mut whole_lap = |program: &mut Program<'a>, slots: &mut [Slot]| {
            program.steps(steps, slots, lap, draws)?;
            program.destroy_all(lap_order, slots)
        };
        if !self.new_thread {
            return whole_lap(program, slots);
        }
        let on_thread = || {
            meter::become_harness();
            let arrive = |handle: &mut Option<Box<dyn Any + Send>>| Some(handle.take()? as _);
            let lent: Vec<bool> = crossing.iter().map(Option::is_some).collect();
            let mut slots: Vec<Slot> = crossing.iter_mut().map(arrive).collect();
            let result = notify(pulse, subject, Event::ThreadBegins)
                .and_then(|()| whole_lap(program, &mut slots))
                .and_then(|()| notify(pulse, subject, Event::ThreadEnds));
            for (slot, handle) in slots.into_iter().enumerate() {
                match subject.crossers.get(&program.kinds[slot]) {
                    Some(cross) if lent[slot] => crossing[slot] = handle.map(cross),
                    // Only a lap that stopped early leaves handles, and `Drop` may be wrong for them.
                    _ => std::mem::forget(handle),
                }
            }
            meter::leave_harness();
            result
        };
        // The thread's own destructors are the subject's too, and can hang or crash.
        pulse.set_actor(Some(Actor::Background));
        let result = match threads.run(on_thread) {
            Ok(result) => result.unwrap_or_else(|| Err(Stop::Error(last_panic().1))),
            Err(error) => Err(Stop::Error(format!("cannot start a thread: {error}"))),
        };
        pulse.set_actor(None);
        for (slot, handle) in slots.iter_mut().zip(crossing) {
            if let Some(handle) = handle {
                *slot = Some(handle);
            }
        }
        result
    }

    pub fn has_garbage(&self) -> bool {
        self.program.subject.on_event.is_some()
    }

    pub fn collect_garbage(&self) -> Result<(), Stop> {
        notify(self.program.pulse, self.program.subject, Event::BeforeReading)
    }

    pub fn teardown(&mut self) -> Result<(), Stop> {
        self.program.destroy_all(&self.whole_order, &mut self.slots)
    }
}

/// The values of `any`, in the order they are needed.
pub(super) type Drawn<'a> = std::str::Split<'a, char>;

impl<'a> Program<'a> {
    fn steps<'v>(
        &mut self,
        steps: &'v [Planned<'a>],
        slots: &mut [Slot],
        lap: u32,
        draws: &'v mut Drawn<'_>,
    ) -> Result<(), Stop> {
        let (mut values, mut moved) = (Vec::new(), Vec::new());
        for step in steps {
            if self.pulse.cut.load(Relaxed) != 0 {
                return Err(Stop::Cut);
            }
            match step {
                Planned::Drop(slot) => self.destroy(*slot, slots)?,
                Planned::Call(call) => {
                    values.clear();
                    for value in &call.values {
                        values.push(value.or_else(|| draws.next()).unwrap_or_default());
                    }
                    self.call(call, slots, &values, &mut moved, lap)?;
                }
            }
        }
        Ok(())
    }

    fn call(
        &mut self,
        call: &PlannedCall<'a>,
        slots: &mut [Slot],
        values: &[&str],
        moved: &mut Vec<Slot>,
        lap: u32,
    ) -> Result<(), Stop> {
        let mut needed = call.shared.iter().chain(call.exclusive.iter().map(|(slot, _)| slot));
        let is_legal = call.terms.iter().all(|(slot, terms)| terms.admit(self.states[*slot]));
        if !is_legal || needed.any(|slot| slots[*slot].is_none()) {
            // Later steps count on a taken handle being gone: its parent may be dropped next.
            let mut taken = call.exclusive.iter().filter(|(_, access)| *access == Access::Take);
            return taken.try_for_each(|(slot, _)| self.destroy(*slot, slots));
        }
        moved.clear();
        for (slot, _) in &call.exclusive {
            moved.push(slots[*slot].take());
        }
        let (shared, exclusive) = (call.shared.iter(), moved.iter_mut());
        let charges_values = self.purpose != Purpose::Samples;
        let (body, quotes_errors) =
            (&self.subject.operations[call.operation], self.purpose == Purpose::Errors);
        let values = values.iter();
        let mut supply = Supply { slots, shared, exclusive, values, charges_values, quotes_errors };
        let (mut made, mut error, started) = (None, None, Instant::now());
        let entered =
            self.enter(Actor::Operation(call.operation as u16), &mut || match body(&mut supply) {
                Ok(handle) => made = Some(handle),
                Err(Failure(Some(why))) if quotes_errors => error = Some(why.to_string()),
                Err(_) => {}
            });
        self.tallies.count(call.operation, lap, made.is_some(), started.elapsed(), error);
        for (index, (slot, _)) in call.exclusive.iter().enumerate() {
            slots[*slot] = moved[index].take();
        }
        let has_succeeded = made.is_some();
        match (&call.makes[..], made.flatten()) {
            (_, None) => {}
            (&[slot], handle) => slots[slot] = handle,
            (several, Some(bundle)) => {
                let handles = bundle.downcast::<Bundle>().into_iter().flat_map(|bundle| *bundle);
                several.iter().zip(handles).for_each(|(slot, handle)| slots[*slot] = Some(handle));
            }
        }
        call.makes.iter().for_each(|slot| self.states[*slot] = NEW);
        if !call.may_fail {
            entered?;
        }
        for &(slot, terms) in &call.terms {
            match (has_succeeded, terms.only_if_ok) {
                (true, true) => slots[slot]
                    .take()
                    .into_iter()
                    .for_each(self.subject.releasers[self.kinds[slot]]),
                (true, false) => {
                    self.states[slot] = terms.then.as_deref().unwrap_or(self.states[slot])
                }
                (false, true) => self.destroy(slot, slots)?,
                (false, false) => {}
            }
        }
        Ok(())
    }

    fn enter(&mut self, actor: Actor, body: &mut dyn FnMut()) -> Result<(), Stop> {
        if self.purpose != Purpose::Samples {
            return enter(self.pulse, actor, body);
        }
        meter::take_usage();
        let result = enter(self.pulse, actor, body);
        self.samples.push(Sample {
            actor,
            usage: meter::take_usage(),
            lap: self.pulse.lap.load(Relaxed),
        });
        result
    }

    fn destroy(&mut self, slot: usize, slots: &mut [Slot]) -> Result<(), Stop> {
        if slots[slot].is_none() {
            return Ok(());
        }
        let (kind, subject) = (self.kinds[slot], self.subject);
        self.enter(Actor::Destroy(kind as u16), &mut || {
            if let Some(handle) = slots[slot].take() {
                subject.destroyers[kind](handle);
            }
        })
    }

    fn destroy_all(&mut self, order: &[usize], slots: &mut [Slot]) -> Result<(), Stop> {
        order.iter().try_for_each(|slot| self.destroy(*slot, slots))
    }
}
