//! Kinds of heap leak.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, LinkedList};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, mpsc};

use leakproof::{Api, Kind, arg};

use crate::engine::{CBlock, buffer, drop_unless, engine};
use crate::{Expected, heap_twins};

fn per_call(api: &mut Api, faulty: bool) {
    let tensor = engine(api).tensor;
    api.call("upload", tensor.read(), move |_| CBlock::new(96).free_unless(faulty));
}
heap_twins!(
    per_call,
    Expected::lost("c-heap", 96.0, "tensor0 = zeros(batch: 1) repeat { upload(tensor0) }")
);

fn on_overwrite(api: &mut Api, faulty: bool) {
    engine(api);
    let slot =
        api.handle_with("slot", |slot: Option<CBlock>| slot.into_iter().for_each(CBlock::free));
    api.create("new_slot", slot, (), |()| Some(None));
    api.call("copy_in", slot.write(), move |slot| {
        slot.replace(CBlock::new(256)).into_iter().for_each(|old| old.free_unless(faulty));
    });
}
heap_twins!(
    on_overwrite,
    Expected::lost("c-heap", 256.0, "slot0 = new_slot() repeat { copy_in(slot0) }")
);

/// The block that the handle was made with is lost too, and that is the same fault.
fn on_overwrite_of_a_first_block(api: &mut Api, faulty: bool) {
    engine(api);
    let slot = api.handle_with("slot", CBlock::free);
    api.create("new_slot", slot, (), |()| CBlock::new(256));
    api.call("copy_in", slot.write(), move |slot| {
        std::mem::replace(slot, CBlock::new(256)).free_unless(faulty)
    });
}
heap_twins!(
    on_overwrite_of_a_first_block,
    Expected::lost("c-heap", 256.0, "slot0 = new_slot() repeat { copy_in(slot0) }")
);

fn on_an_error_path(api: &mut Api, faulty: bool) {
    let model = engine(api).model;
    api.create("load_damaged", model, (), move |()| {
        CBlock::new(80).free_unless(faulty);
        None
    })
    .may_fail();
}
heap_twins!(on_an_error_path, Expected::lost("c-heap", 80.0, "repeat { model0 = load_damaged() }"));

fn while_a_panic_unwinds(api: &mut Api, faulty: bool) {
    struct Guard(Option<CBlock>, bool);
    impl Drop for Guard {
        fn drop(&mut self) {
            self.0.take().unwrap().free_unless(self.1 && std::thread::panicking());
        }
    }
    let tensor = engine(api).tensor;
    api.call("index", (tensor.read(), arg("at", 0..4usize)), move |(tensor, at)| {
        let _guard = Guard(Some(CBlock::new(40)), faulty);
        assert!(at < tensor.0.len(), "out of range");
    })
    .may_fail();
}
heap_twins!(
    while_a_panic_unwinds,
    Expected::lost("c-heap", 40.0, "tensor0 = zeros(batch: 1) repeat { index(tensor0, at: 1) }")
);

fn if_the_parent_goes_first(api: &mut Api, faulty: bool) {
    engine(api);
    let pool = api.handle::<Rc<()>>("pool");
    let lease = api.handle_with("lease", move |(pool, block): (std::rc::Weak<()>, CBlock)| {
        block.free_unless(faulty && pool.upgrade().is_none());
    });
    api.create("new_pool", pool, (), |()| Rc::new(()));
    api.create("borrow", lease, pool.read(), |pool| (Rc::downgrade(pool), CBlock::new(512)));
}
heap_twins!(
    if_the_parent_goes_first,
    Expected::lost(
        "c-heap",
        512.0,
        "repeat { pool0 = new_pool() lease0 = borrow(pool0) drop pool0 }"
    )
);

/// They must come in order, with no other call on the handle between them.
fn after_three_given_calls(api: &mut Api, faulty: bool) {
    engine(api);
    let stream = api.handle::<u8>("stream");
    api.create("new_stream", stream, (), |()| 0);
    api.call("rewind", stream.write(), |stage| *stage = 0);
    api.call("flush", stream.write(), move |stage| {
        CBlock::new(72).free_unless(faulty && *stage == 2);
        *stage = 0;
    });
    api.call("peek", stream.write(), |stage| *stage = 0);
    api.call("resize", stream.write(), |stage| *stage = if *stage == 1 { 2 } else { 0 });
    api.call("bind", stream.write(), |stage| *stage = 1);
}
heap_twins!(
    after_three_given_calls,
    Expected::lost(
        "c-heap",
        72.0,
        "stream0 = new_stream() repeat { bind(stream0) resize(stream0) flush(stream0) }"
    )
);

fn above_a_threshold(api: &mut Api, faulty: bool) {
    engine(api);
    api.call("reserve", arg("size", 1..=1000usize), move |size| {
        CBlock::new(size).free_unless(faulty && size > 990)
    });
}
heap_twins!(above_a_threshold, Expected::lost("c-heap", 991.0, "repeat { reserve(size: 991) }"));

fn reference_cycle(api: &mut Api, faulty: bool) {
    #[derive(Default)]
    struct Node(RefCell<Option<Rc<Node>>>, RefCell<std::rc::Weak<Node>>);
    engine(api);
    let node = api.handle::<Rc<Node>>("node");
    api.create("new_node", node, (), |()| Rc::default());
    api.call("link", (node.write(), node.read()), move |(from, to)| match faulty {
        true => *from.0.borrow_mut() = Some(Rc::clone(to)),
        false => *from.1.borrow_mut() = Rc::downgrade(to),
    });
}
heap_twins!(
    reference_cycle,
    Expected::lost(
        "rust-heap",
        96.0,
        "repeat { node0 = new_node() node1 = new_node() link(node0, node1) link(node1, node0) }"
    )
);

fn one_byte_per_lap(api: &mut Api, faulty: bool) {
    static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    engine(api);
    api.call("tick", (), move |()| {
        let mut log = LOG.lock().unwrap();
        log.truncate(if faulty { usize::MAX } else { 100 });
        log.push(1);
    });
}
heap_twins!(one_byte_per_lap, Expected::held(Kind::Leak, "rust-heap", 1.0, "repeat { tick() }"));

fn in_every_256th_call(api: &mut Api, faulty: bool) {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let session = engine(api).session;
    api.call("step", session.write(), move |_| {
        CBlock::new(64).free_unless(faulty && CALLS.fetch_add(1, Relaxed) % 256 == 255)
    });
}
heap_twins!(
    in_every_256th_call,
    Expected::lost(
        "c-heap",
        0.25,
        "model0 = load() session0 = open(model0) repeat { step(session0) }"
    )
);

fn map_keyed_by_shape(api: &mut Api, faulty: bool) {
    let session = engine(api).session;
    api.call("prepare", (session.write(), arg("len", 1..1_000_000u64)), move |(session, len)| {
        let plans = session.extra::<BTreeMap<u64, Vec<u8>>>();
        if !faulty && plans.len() >= 64 {
            plans.pop_first();
        }
        plans.entry(len).or_insert_with(|| buffer(1000));
    });
}

mod map_keyed_by_shape {
    use super::*;

    #[test]
    fn is_found() {
        for seed in crate::seeds() {
            let report = crate::run(seed, |api| map_keyed_by_shape(api, true));
            let [found] = report.findings() else { panic!("{report}") };
            let trace =
                "model0 = load() session0 = open(model0) repeat { prepare(session0, len: any) }";
            assert_eq!(
                (found.kind(), found.resource(), &*crate::one_line(found)),
                (Kind::Growth, Some("rust-heap"), trace)
            );
            // A tree's nodes hold 32 B for each entry, and are between half full and full.
            assert!((1032.0..1100.0).contains(&found.per_lap().unwrap()), "{report}");
        }
    }

    #[test]
    #[ignore = "needs Valgrind"]
    fn agrees_with_valgrind() {
        crate::valgrind::compare(|api| map_keyed_by_shape(api, true));
    }

    #[test]
    fn is_clean_when_fixed() {
        _ = crate::assert_clean(|api| map_keyed_by_shape(api, false));
    }
}

/// Followed beyond the horizon these would level off, but only as the shapes run out.
#[test]
fn a_map_keyed_by_shape_is_growth_if_the_shapes_outlast_the_horizon() {
    for (heights, widths) in [(1u32, 4096u32), (1, 10_000), (1, 20_000), (100, 100)] {
        let report = leakproof::Check::new().seed(1).save(false).cases(0).run(|api| {
            let session = api.handle::<BTreeMap<(u32, u32), Vec<u8>>>("session");
            let shape = (arg("height", 1..=heights), arg("width", 1..=widths));
            api.create("open", session, (), |()| BTreeMap::new());
            api.call("run", (session.write(), shape), |(plans, shape)| {
                _ = plans.insert(shape, buffer(64))
            });
        });
        let kinds: Vec<Kind> = report.findings().iter().map(|found| found.kind()).collect();
        assert_eq!(kinds, [Kind::Growth], "{heights} by {widths}\n{report}");
    }
}

fn list_owned_by_a_session(api: &mut Api, faulty: bool) {
    let session = engine(api).session;
    api.call("profile", session.write(), move |session| {
        let events = session.extra::<LinkedList<[u64; 4]>>();
        events.push_back([7; 4]);
        if !faulty && events.len() > 8 {
            events.pop_front();
        }
    });
}
heap_twins!(
    list_owned_by_a_session,
    Expected::held(
        Kind::Growth,
        "rust-heap",
        48.0,
        "model0 = load() session0 = open(model0) repeat { profile(session0) }"
    )
);

fn once_per_thread(api: &mut Api, faulty: bool) {
    struct Context(Cell<Option<CBlock>>, Cell<bool>);
    impl Drop for Context {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(|block| block.free_unless(self.1.get()));
        }
    }
    thread_local!(static CONTEXT: Context = const { Context(Cell::new(None), Cell::new(false)) });
    engine(api);
    api.call("warm_up", (), move |()| {
        CONTEXT.with(|context| {
            context.0.set(context.0.take().or_else(|| Some(CBlock::new(2048))));
            context.1.set(faulty);
        });
    });
}
heap_twins!(
    once_per_thread,
    Expected::lost("c-heap", 2048.0, "repeat on a new thread { warm_up() }")
);

fn on_the_subjects_own_thread(api: &mut Api, faulty: bool) {
    static QUEUE: LazyLock<mpsc::Sender<bool>> = LazyLock::new(|| {
        let (send, jobs) = mpsc::channel();
        std::thread::spawn(move || jobs.iter().for_each(|faulty| drop_unless(faulty, buffer(120))));
        send
    });
    engine(api);
    api.call("submit", (), move |()| QUEUE.send(faulty).unwrap());
}
heap_twins!(on_the_subjects_own_thread, Expected::lost("rust-heap", 120.0, "repeat { submit() }"));

/// Every call frees as much as it leaks, until long after the horizon.
fn hidden_by_older_blocks(api: &mut Api, faulty: bool) {
    static BACKLOG: LazyLock<Mutex<Vec<CBlock>>> =
        LazyLock::new(|| Mutex::new((0..6000).map(|_| CBlock::new(64)).collect()));
    engine(api);
    api.call("drain", (), move |()| {
        BACKLOG.lock().unwrap().pop().into_iter().for_each(CBlock::free);
        CBlock::new(64).free_unless(faulty);
    });
}
heap_twins!(hidden_by_older_blocks, Expected::lost("c-heap", 64.0, "repeat { drain() }"));

/// The rare leak is in an operation that fails unless another came first.
fn rarely_and_only_in_a_state(api: &mut Api, faulty: bool) {
    static STEPS: AtomicU32 = AtomicU32::new(0);
    engine(api);
    let decoder = api.handle::<bool>("decoder");
    api.create("new_decoder", decoder, (), |()| false);
    api.call("step", decoder.read(), move |has_begun| {
        let is_due = *has_begun && STEPS.fetch_add(1, Relaxed) % 256 == 255;
        CBlock::new(512).free_unless(faulty && is_due);
        has_begun.then_some(()).ok_or("not begun")
    });
    api.call("begin", decoder.write(), |has_begun| *has_begun = true);
}
heap_twins!(
    rarely_and_only_in_a_state,
    Expected::lost(
        "c-heap",
        2.0,
        "decoder0 = new_decoder() begin(decoder0) repeat { step(decoder0) }"
    )
);
