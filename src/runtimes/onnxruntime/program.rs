//! A trace as a Rust program that uses ONNX Runtime alone.

use super::library::NO_TELEMETRY;
use super::{OnnxRuntime, WHEREABOUTS};
use crate::models::repro::{Project, Script};
use crate::runtimes::native::repro::{Native, set_options};

pub(super) fn project(runtime: &OnnxRuntime, script: &Script<'_>) -> Option<Project> {
    let with_data = runtime.options.with_data.iter();
    let with_data = with_data.map(|name| format!("options.with_data.insert({name:?}.into())"));
    let native = Native {
        whereabouts: &WHEREABOUTS,
        library: runtime.library.path.as_deref(),
        binding: &[
            ("containers", include_str!("containers.rs")),
            ("library", include_str!("library.rs")),
            ("options", include_str!("options.rs")),
            ("session", include_str!("session.rs")),
            ("table", include_str!("table.rs")),
            ("value", include_str!("value.rs")),
        ],
        tensor: "value::Value",
        setup: &[set_options(&runtime.given), with_data.collect()].concat(),
        environment: Some((NO_TELEMETRY, "1")),
        own_statement: |name, a, b| {
            Some(match name {
                "read_metadata" | "new_binding" => format!("{a}.{name}()?"),
                "borrow_inputs" => {
                    format!("each(&{a}, |x| library.borrowed_tensor(&x.to_host()?))?")
                }
                "run_into" | "bind" => format!("{a}.{name}(&refs(&{b}))?"),
                "run_binding" => format!("{a}.run()?"),
                "clear_binding" => format!("{a}.clear()"),
                _ => return None,
            })
        },
    };
    native.project(script)
}
