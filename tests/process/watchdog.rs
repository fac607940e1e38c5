//! A call that waits for a core is slow, and does not hang.

use std::time::Duration;

use leakproof::Kind;

use crate::quick;
use crate::stage::{self, Stage};

const TIMEOUT: Duration = Duration::from_secs(1);

/// Keeps this thread on one core, beside processes that only spin. Returns their ids.
fn crowd_this_core() -> Vec<i32> {
    // SAFETY: a zeroed set is valid, and the forks touch no memory.
    unsafe {
        let mut core: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut core);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&core), &core), 0);
        let spin = |_| match libc::fork() {
            0 => loop {
                std::hint::spin_loop();
            },
            child => child,
        };
        (0..7).map(spin).inspect(|child| assert!(*child > 0)).collect()
    }
}

fn compute_for(time: Duration) {
    let used = || {
        Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime))
            .unwrap()
    };
    let started = used();
    while used() - started < time {}
}

#[test]
fn a_call_that_waits_for_a_core_is_not_a_hang() {
    if stage::inside().is_none() {
        return assert_eq!(Stage::play().notes(), ["finished"]);
    }
    let report = quick().call_timeout(TIMEOUT).run(|api| {
        api.call("compute", (), |()| {
            if stage::is_first() {
                let crowd = crowd_this_core();
                // With an eighth of a core, this takes twice the limit.
                compute_for(TIMEOUT / 4);
                for child in crowd {
                    // SAFETY: the child has not been waited for, so the id is still its own.
                    unsafe { (libc::kill(child, libc::SIGKILL), libc::waitpid(child, &mut 0, 0)) };
                }
                stage::note("finished");
            }
        });
    });
    assert!(report.findings().is_empty(), "{report}");
}

#[test]
fn a_call_that_spins_or_sleeps_for_good_is_a_hang() {
    let calls: [fn(Duration); 2] = [compute_for, std::thread::sleep];
    for call in calls {
        let report = quick().call_timeout(TIMEOUT / 5).run(|api| {
            api.call("wait", (), move |()| call(Duration::from_secs(1 << 30)));
        });
        assert_eq!(report.findings()[0].kind(), Kind::Hang, "{report}");
    }
}
