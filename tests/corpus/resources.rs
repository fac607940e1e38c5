//! Mappings, descriptors, threads and gauges.

use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;

use leakproof::{Api, Kind, Reachability};

use crate::engine::{buffer, drop_unless, engine};
use crate::{Expected, twins};

fn mapping(api: &mut Api, faulty: bool) {
    let model = engine(api).model;
    api.call("map_weights", model.read(), move |_| unsafe {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let start = libc::mmap(std::ptr::null_mut(), 1 << 17, access, flags, -1, 0);
        libc::munmap(start, if faulty { 1 << 16 } else { 1 << 17 });
    });
}
twins!(mapping, Expected::lost("mmap", 65_536.0, "model0 = load() repeat { map_weights(model0) }"));

fn descriptor(api: &mut Api, faulty: bool) {
    engine(api);
    api.call("read_config", (), move |()| {
        File::open("/dev/zero").map(|file| drop_unless(faulty, file))
    });
}
twins!(descriptor, Expected::count("fd", "repeat { read_config() }"));

fn thread(api: &mut Api, faulty: bool) {
    engine(api);
    let server = api.handle_with(
        "server",
        move |(stop, thread): (mpsc::Sender<()>, std::thread::JoinHandle<()>)| {
            drop_unless(faulty, stop);
            if !faulty {
                thread.join().unwrap();
            }
        },
    );
    api.create("serve", server, (), |()| {
        let (stop, stopped) = mpsc::channel();
        (stop, std::thread::spawn(move || _ = stopped.recv()))
    });
}
twins!(thread, Expected::count("thread", "repeat { server0 = serve() }"));

/// The setup holds far more of the gauge than the laps ever leak.
fn gauge(api: &mut Api, faulty: bool) {
    static DEVICE: AtomicU64 = AtomicU64::new(0);
    engine(api);
    let context = api.handle_with("context", |()| _ = DEVICE.fetch_sub(1 << 30, Relaxed));
    api.create("new_context", context, (), |()| _ = DEVICE.fetch_add(1 << 30, Relaxed));
    api.call("launch", context.read(), move |()| _ = DEVICE.fetch_add(faulty.into(), Relaxed));
    api.gauge("device", || DEVICE.load(Relaxed));
}
twins!(gauge, Expected::count("device", "context0 = new_context() repeat { launch(context0) }"));

#[test]
fn descriptors_that_a_session_keeps_are_growth() {
    let report = crate::run(1, |api| {
        let session = engine(api).session;
        api.call("attach", session.write(), |session| {
            File::open("/dev/zero")
                .map(|file| session.extra::<std::collections::LinkedList<File>>().push_back(file))
        });
    });
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!((found.kind(), found.reachability()), (Kind::Growth, Reachability::Reachable));
    assert_eq!(crate::json(&report)["findings"][0]["other_resources"]["fd"], 1.0);
}

#[test]
fn memory_that_takes_a_descriptor_with_it_is_one_finding() {
    let report = crate::run(1, |api| {
        engine(api);
        api.call("open_log", (), |()| {
            File::open("/dev/zero").map(|file| drop_unless(true, (file, buffer(300))))
        });
    });
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!((found.resource(), found.per_lap()), (Some("rust-heap"), Some(300.0)));
    let found = &crate::json(&report)["findings"][0];
    assert_eq!(found["other_resources"]["fd"], 1.0);
    assert_eq!(found["examples"][0], "/dev/zero");
}
