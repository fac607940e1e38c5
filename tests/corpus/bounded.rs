//! Things that look like leaks, and must never be findings.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, mpsc};
use std::time::Duration;

use leakproof::{Api, arg};

use crate::engine::{CBlock, Engine, buffer, engine};

/// Returns the notes.
fn clean(declare: impl Fn(&mut Api, Engine)) -> String {
    let report = crate::assert_clean(|api| {
        let engine = engine(api);
        declare(api, engine);
    });
    crate::json(&report)["notes"].to_string()
}

fn count(counter: &AtomicU64) -> u64 {
    counter.fetch_add(1, Relaxed)
}

#[test]
fn lazy_statics() {
    static FIRST: OnceLock<Vec<u8>> = OnceLock::new();
    static LATE: OnceLock<Vec<u8>> = OnceLock::new();
    static ON_ERROR: OnceLock<Vec<u8>> = OnceLock::new();
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let notes = clean(|api, _| {
        api.call("first", (), |()| _ = FIRST.get_or_init(|| buffer(37_000)));
        api.call("late", (), |()| {
            if count(&CALLS) == 2999 {
                LATE.get_or_init(|| buffer(5000));
            }
        });
        api.call("fail", (), |()| Err::<(), _>(ON_ERROR.get_or_init(|| buffer(900)))).may_fail();
    });
    assert!(notes.contains("first keeps 37,000 B of Rust heap from its first use"), "{notes}");
    assert!(
        notes.contains("late keeps up to 5,000 B of Rust heap, reached in lap 3,000"),
        "{notes}"
    );
    assert!(notes.contains("fail keeps 900 B"), "{notes}");
}

#[test]
fn thread_local_scratch() {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    clean(|api, _| {
        api.call("work", arg("size", 1..100_000usize), |size| {
            SCRATCH.with_borrow_mut(|s| s.reserve_exact(size))
        });
    });
}

#[test]
fn a_buffer_sized_by_the_last_input() {
    clean(|api, engine| {
        api.call(
            "work",
            (engine.session.write(), arg("size", 1..20_000usize)),
            |(session, size)| {
                *session.extra() = Vec::<u8>::with_capacity(size);
            },
        );
    });
}

#[derive(Default)]
struct Lru(HashMap<u64, Vec<u8>>, VecDeque<u64>);

impl Lru {
    fn offer(&mut self, key: u64, capacity: usize) {
        if self.0.insert(key, buffer(48)).is_none() {
            self.1.push_back(key);
        }
        if self.1.len() > capacity {
            self.0.remove(&self.1.pop_front().unwrap());
        }
    }
}

#[test]
fn lru_cache_of_1024() {
    let notes = clean(|api, engine| {
        api.call("lookup", (engine.session.write(), arg("key", 0..u64::MAX)), |(session, key)| {
            session.extra::<Lru>().offer(key, 1024);
        });
    });
    assert!(notes.contains("lookup keeps up to"), "{notes}");
}

#[test]
fn cache_that_outlasts_the_horizon() {
    static CACHE: LazyLock<Mutex<Lru>> = LazyLock::new(Mutex::default);
    static KEYS: AtomicU64 = AtomicU64::new(0);
    for seed in crate::seeds() {
        let check = leakproof::Check::new().seed(seed).save(false).cases(0);
        let report = check.run(|api| {
            _ = api.call("lookup", (), |()| CACHE.lock().unwrap().offer(count(&KEYS), 10_000))
        });
        report.assert_clean();
    }
}

#[test]
fn cache_of_1024_slots_with_random_keys() {
    static SLOTS: Mutex<[Option<Vec<u8>>; 1024]> = Mutex::new([const { None }; 1024]);
    clean(|api, _| {
        api.call("lookup", (), |()| {
            SLOTS.lock().unwrap()[RandomState::new().hash_one(()) as usize % 1024] =
                Some(buffer(48))
        });
    });
}

#[test]
fn map_that_runs_out_of_keys() {
    let notes = clean(|api, engine| {
        api.call("prepare", (engine.session.write(), arg("len", 1..=300u64)), |(session, len)| {
            session.extra::<Lru>().offer(len, usize::MAX);
        });
    });
    assert!(notes.contains("as `len` came to the end of its 300 values"), "{notes}");
}

#[test]
fn a_high_water_mark_is_not_said_to_grow_on() {
    for seed in crate::seeds() {
        let report = crate::run(seed, |api| {
            static SCRATCH: Mutex<Vec<u8>> = Mutex::new(Vec::new());
            for name in ["a", "b", "c", "d"] {
                api.call(name, arg("len", 1..=1000usize), |len| {
                    let mut scratch = SCRATCH.lock().unwrap();
                    *scratch = buffer(len.max(scratch.len()));
                });
            }
        });
        let text = report.to_string();
        assert!(text.contains("keeps up to 1,000 B") && !text.contains("may grow on"), "{text}");
    }
}

#[test]
fn pool() {
    static POOL: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    clean(|api, _| {
        let lease = api.handle_with("lease", |block| POOL.lock().unwrap().push(block));
        api.create("borrow", lease, (), |()| {
            POOL.lock().unwrap().pop().unwrap_or_else(|| buffer(512))
        });
    });
}

#[test]
fn ring_buffer() {
    static RING: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());
    clean(|api, _| {
        api.call("log", arg("len", 1..200usize), |len| {
            let mut ring = RING.lock().unwrap();
            ring.truncate(499);
            ring.push_front("x".repeat(len));
        });
    });
}

#[test]
fn ring_that_was_full_from_the_start() {
    static RING: LazyLock<Mutex<VecDeque<Vec<u8>>>> =
        LazyLock::new(|| Mutex::new(vec![buffer(32); 40_000].into()));
    for seed in crate::seeds() {
        let report = leakproof::Check::new().seed(seed).save(false).cases(0).run(|api| {
            api.call("rotate", (), |()| {
                let mut ring = RING.lock().unwrap();
                ring.pop_back();
                ring.push_front(buffer(32));
            });
        });
        report.assert_clean();
    }
}

#[test]
fn map_with_churn() {
    static MAP: LazyLock<Mutex<HashMap<u64, u64>>> = LazyLock::new(Mutex::default);
    static KEYS: AtomicU64 = AtomicU64::new(0);
    clean(|api, _| {
        api.call("request", (), |()| {
            let (mut map, key) = (MAP.lock().unwrap(), count(&KEYS));
            map.insert(key, key);
            map.remove(&key.wrapping_sub(100));
        });
    });
}

#[test]
fn arena_that_resets() {
    static ARENA: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    clean(|api, _| {
        api.call("place", (), |()| {
            let mut arena = ARENA.lock().unwrap();
            arena.push(buffer(64));
            if arena.len() == 100 {
                arena.clear();
            }
        });
    });
}

#[test]
fn a_fixed_number_of_lost_blocks() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let notes = clean(|api, _| {
        _ = api.call("register", (), |()| CBlock::new(10).free_unless(count(&CALLS) < 200))
    });
    assert!(notes.contains("register keeps up to 2,000 B of C heap"), "{notes}");
}

#[test]
fn frees_deferred_to_a_thread() {
    static REAPER: LazyLock<mpsc::Sender<Vec<u8>>> = LazyLock::new(|| {
        let (send, doomed) = mpsc::channel();
        std::thread::spawn(move || doomed.iter().for_each(drop));
        send
    });
    clean(|api, _| _ = api.call("release", (), |()| REAPER.send(buffer(700)).unwrap()));
}

#[test]
fn frees_deferred_to_a_timer() {
    static DOOMED: LazyLock<Arc<Mutex<Vec<Vec<u8>>>>> = LazyLock::new(|| {
        let doomed = Arc::<Mutex<Vec<_>>>::default();
        let shared = Arc::clone(&doomed);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(Duration::from_millis(20));
                shared.lock().unwrap().clear();
            }
        });
        doomed
    });
    clean(|api, _| _ = api.call("release", (), |()| DOOMED.lock().unwrap().push(buffer(700))));
}

#[test]
fn thread_pool_started_on_first_use() {
    static POOL: LazyLock<mpsc::Sender<mpsc::Sender<Vec<u8>>>> = LazyLock::new(|| {
        let (send, jobs) = mpsc::channel::<mpsc::Sender<_>>();
        let jobs = Arc::new(Mutex::new(jobs));
        for jobs in std::iter::repeat_n(jobs, 4) {
            std::thread::spawn(move || {
                while let Ok(answer) = { jobs.lock().unwrap().recv() } {
                    _ = answer.send(buffer(256));
                }
            });
        }
        send
    });
    clean(|api, _| {
        api.call("parallel", (), |()| {
            let (answer, answered) = mpsc::channel();
            POOL.send(answer).unwrap();
            answered.recv().map(drop)
        });
    });
}

#[test]
fn printing_and_logging() {
    clean(|api, engine| {
        api.call("report", engine.tensor.read(), |tensor| {
            println!("a tensor of {}", tensor.0.len());
            eprintln!("[debug] a tensor of {}", tensor.0.len());
            unsafe { libc::puts(c"from C".as_ptr()) };
        });
    });
}

#[test]
fn a_sibling_thread_that_leaks() {
    let (stop, stopped) = mpsc::channel::<()>();
    // A sibling test does not run in a worker, so neither does this stand-in for one.
    let sibling = std::env::var_os("LEAKPROOF_WORKER").is_none().then(|| {
        std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(1))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                std::mem::forget((buffer(100), CBlock::new(100).alias()));
            }
        })
    });
    clean(|_, _| {});
    drop(stop);
    sibling.unwrap().join().unwrap();
}

#[test]
fn a_refused_allocation() {
    clean(|api, _| {
        api.call("reserve_too_much", (), |()| {
            let mut grown = buffer(8);
            assert!(grown.try_reserve(black_box(1 << 60)).is_err());
            assert!(black_box(unsafe { libc::malloc(black_box(1 << 60)) }).is_null());
            black_box(Vec::<u8>::new()).try_reserve(black_box(1 << 60))
        })
        .may_fail();
    });
}

/// Formatting a backtrace keeps megabytes of symbols, once in each process.
#[test]
fn formatted_backtraces() {
    for seed in crate::seeds() {
        let report = leakproof::Check::new().seed(seed).save(false).cases(0).laps(256).run(|api| {
            api.call("fail", (), |()| {
                Err::<(), _>(std::backtrace::Backtrace::force_capture().to_string())
            })
            .may_fail();
        });
        report.assert_clean();
    }
}

#[test]
fn a_subject_that_forks() {
    for seed in crate::seeds() {
        let report = leakproof::Check::new().seed(seed).save(false).cases(0).laps(64).run(|api| {
            api.call("spawn", (), |()| unsafe {
                match libc::fork() {
                    0 => libc::_exit(buffer(64).leak()[0].into()),
                    child => _ = libc::waitpid(child, std::ptr::null_mut(), 0),
                }
            });
        });
        report.assert_clean();
    }
}

/// Blocks pass between more threads than have slots of their own, and outnumber the slots.
#[test]
fn blocks_freed_by_other_threads_are_counted_exactly() {
    for faulty in [false, true] {
        let report =
            leakproof::Check::new().seed(1).save(false).laps(32).replay("repeat {\nwork()\n}").run(
                |api| {
                    api.call("work", (), move |()| {
                        let all_started = std::sync::Barrier::new(40);
                        let make = |count: usize| {
                            let blocks: Vec<_> =
                                (0..count).map(|n| crate::engine::CBlock::new(n % 100)).collect();
                            all_started.wait();
                            blocks
                        };
                        std::thread::scope(|scope| {
                            let counts = [20_000].into_iter().chain([50; 39]);
                            let makers: Vec<_> =
                                counts.map(|count| scope.spawn(move || make(count))).collect();
                            makers
                                .into_iter()
                                .flat_map(|it| it.join().unwrap())
                                .for_each(|block| block.free());
                        });
                        crate::engine::CBlock::new(24).free_unless(faulty);
                    });
                },
            );
        let sizes: Vec<_> =
            report.findings().iter().map(|found| found.per_lap().unwrap()).collect();
        assert_eq!(sizes, &[24.0][..faulty.into()], "{report}");
        assert!(faulty || report.outcome() == leakproof::Outcome::Clean, "{report}");
    }
}

/// Keeps the last `entries` of what `make` gives.
fn ring_of<T: 'static>(api: &mut Api, entries: usize, make: fn() -> T) {
    let ring = api.handle::<VecDeque<T>>("ring");
    api.create("open", ring, (), |()| VecDeque::new());
    api.call("run", ring.write(), move |ring| {
        if ring.len() == entries {
            ring.pop_front();
        }
        ring.push_back(black_box(make()));
    });
}

/// That is to this horizon as a million entries are to the default one.
#[test]
fn caches_of_244_horizons() {
    for seed in crate::seeds() {
        let check = || leakproof::Check::new().seed(seed).save(false).laps(256);
        for report in [
            check().run(|api| ring_of(api, 62_500, || 0u64)),
            check().run(|api| ring_of(api, 62_500, || Box::new(0u64))),
        ] {
            report.assert_clean();
            assert!(report.to_string().contains("levelled off"), "{report}");
        }
    }
}

/// Its blocks are never touched, so this takes little real memory.
#[test]
fn cache_of_600_mebibytes() {
    _ = crate::assert_clean(|api| ring_of(api, 300, || Vec::<u8>::with_capacity(2 << 20)));
}
