//! Which part a process plays when it comes to a check: parent, worker, or a worker that is on
//! its way to a later check and must get the result that the parent got.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Workers;
use crate::meter::installation;
use crate::meter::process::executable;
use crate::worker::Declaration;
use crate::worker::enter;
use crate::worker::protocol::{Hello, TurnId};
use crate::worker::serve::Connection;

static COUNTS: Mutex<BTreeMap<TurnId, u32>> = Mutex::new(BTreeMap::new());
static RESULTS: Mutex<Vec<(TurnId, Vec<u8>)>> = Mutex::new(Vec::new());
static PARENT: LazyLock<Option<(Hello, Mutex<Option<Connection>>)>> = LazyLock::new(|| {
    Connection::to_parent().map(|(hello, connection)| (hello, Mutex::new(Some(connection))))
});

pub(crate) enum Turn<T> {
    Parent(ParentTurn),
    Earlier(T),
    Worker(WorkerTurn),
}

pub(crate) struct ParentTurn {
    hello: Hello,
}

pub(crate) struct WorkerTurn(Connection);

/// Whether this process was started to serve a check.
#[cfg(any(feature = "cli", feature = "ffi"))]
pub(crate) fn is_worker() -> bool {
    PARENT.is_some()
}

/// The test and the thread that have come to a check.
pub(crate) struct Caller {
    /// The test that a worker must ask libtest for.
    pub test: Option<String>,
    pub thread: Option<String>,
}

impl Caller {
    pub fn in_rust(test_name: Option<&str>) -> Result<Self, String> {
        let thread = std::thread::current().name().map(str::to_owned);
        let test =
            test_name.map_or_else(|| running_test(thread.as_deref()), |n| Ok(Some(n.into())))?;
        Ok(Self { test, thread })
    }
}

pub(crate) fn take_turn<T: DeserializeOwned>(
    Caller { test, thread }: Caller,
    call_site: &dyn Display,
    fingerprint: u64,
) -> Result<Turn<T>, String> {
    let mut id = TurnId { test, thread, call_site: call_site.to_string(), fingerprint, ordinal: 0 };
    let mut counts = COUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    let count = counts.entry(id.clone()).or_default();
    id.ordinal = std::mem::replace(count, *count + 1);
    drop(counts);

    let Some((hello, connection)) = &*PARENT else {
        let mut earlier = RESULTS.lock().unwrap_or_else(PoisonError::into_inner).clone();
        earlier.retain(|(other, _)| other.test == id.test);
        return Ok(Turn::Parent(ParentTurn { hello: Hello { target: id, earlier } }));
    };
    if let Some((_, result)) = hello.earlier.iter().find(|(other, _)| *other == id) {
        return serde_json::from_slice(result)
            .map(Turn::Earlier)
            .map_err(|error| error.to_string());
    }
    let is_on_another_thread = id.thread.is_none() || id.thread != hello.target.thread;
    if id != hello.target && is_on_another_thread {
        // In the parent this check was still running when the target began. It has no result yet.
        loop {
            std::thread::park();
        }
    }
    let connection = connection.lock().unwrap_or_else(PoisonError::into_inner).take();
    let connection = connection.ok_or("a check cannot run inside an operation of another check")?;
    if id != hello.target {
        connection.refuse(format!(
            "the worker came to a check at {} that the parent did not make: the code before a \
             check, and its declaration, must do the same in every run",
            id.call_site
        ));
    }
    Ok(Turn::Worker(WorkerTurn(connection)))
}

/// libtest and nextest name the thread after the test.
fn running_test(thread: Option<&str>) -> Result<Option<String>, String> {
    let program = executable::path();
    let is_test = installation().is_some_and(|installation| installation.is_test)
        || program.parent().is_some_and(|folder| folder.ends_with("deps"));
    match thread {
        _ if !is_test => Ok(None),
        Some("main") => Ok(None),
        Some(name) => Ok(Some(name.to_owned())),
        None => Err("this thread is not named after a test, so no worker can be started for it: \
                     check from the test's own thread, or set `Check::test_name`"
            .into()),
    }
}

impl ParentTurn {
    pub fn workers(&self) -> Workers {
        Workers::new(self.hello.clone())
    }

    pub fn test(&self) -> Option<&str> {
        self.hello.target.test.as_deref()
    }

    /// How many checks of the same test came before.
    pub fn position(&self) -> usize {
        self.hello.earlier.len()
    }

    /// Keeps the result for the workers of later checks.
    pub fn finish<T: Serialize>(self, result: T) -> T {
        let entry =
            (self.hello.target, serde_json::to_vec(&result).expect("a result is plain data"));
        RESULTS.lock().unwrap_or_else(PoisonError::into_inner).push(entry);
        result
    }
}

impl WorkerTurn {
    pub fn serve(self, api: &Declaration) -> ! {
        self.0.serve(api)
    }
}

/// Runs `body` once, in a worker, and gives every process its result.
///
/// It gives an error if the worker has not answered within `limit`. That time includes the code
/// before the check, which the worker runs again.
///
/// Before a risky step, `body` may say what it has so far. If the worker dies in that step, the
/// result is that, and how it died.
pub(crate) fn compute_within<T: Serialize + DeserializeOwned>(
    call_site: &Location<'_>,
    test_name: Option<&str>,
    limit: Duration,
    body: impl FnOnce(&dyn Fn(T)) -> Result<T, String>,
) -> Result<(T, Option<String>), String> {
    match take_turn(Caller::in_rust(test_name)?, call_site, 0)? {
        Turn::Earlier(result) => result,
        Turn::Parent(turn) => {
            let mut workers = turn.workers();
            workers.longest_start = limit;
            turn.finish(workers.greet())
        }
        Turn::Worker(WorkerTurn(connection)) => {
            enter::record_panics();
            let so_far = |value| connection.tell(&Ok((value, false)));
            let result = panic::catch_unwind(AssertUnwindSafe(|| body(&so_far)));
            let result = result.unwrap_or_else(|_| Err(enter::last_panic().1));
            connection.answer(&result.map(|value| (value, true)))
        }
    }
}

/// Runs `body` in the parent alone, and gives its result to the workers too.
#[cfg(feature = "cli")]
#[track_caller]
pub(crate) fn in_parent_only<T: Serialize + DeserializeOwned>(
    body: impl FnOnce() -> Result<T, String>,
) -> Result<T, String> {
    match take_turn(Caller::in_rust(None)?, Location::caller(), 0)? {
        Turn::Earlier(result) => result,
        Turn::Parent(turn) => turn.finish(body()),
        Turn::Worker(_) => Err("no worker is started for this step".into()),
    }
}
